/* The board has megabytes, but the locator gets what a small part has, or the link fails. The stack
 * is lowest in RAM, so that an overflow is a fault and cannot reach the data. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text* .rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .stack (NOLOAD) : { . += 4K; stack_top = .; } > RAM
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss* COMMON) bss_end = .; } > RAM
}
