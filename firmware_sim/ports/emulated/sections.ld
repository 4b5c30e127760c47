/* There is no heap. The stack is lowest in RAM, so that an overflow cannot reach the data. */
ENTRY(reset_handler)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) } > CODE
    .ARM.exidx : { *(.ARM.exidx*) } > CODE
    .rodata : { *(.rodata* .srodata*) } > CONSTANTS
    .stack (NOLOAD) : { stack_bottom = .; . += 16K; stack_top = .; } > RAM
    .data : ALIGN(8) { data_start = .; *(.data* .sdata*) data_end = .; } > RAM AT > CODE
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : ALIGN(8) { bss_start = .; *(.bss* .sbss*) *(COMMON) bss_end = .; } > RAM
    .pool (NOLOAD) : ALIGN(8) { pool_start = .; . += 8; } > POOL
    pool_end = ORIGIN(POOL) + LENGTH(POOL);
}
