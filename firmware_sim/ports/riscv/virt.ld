/* The board has only RAM, and starts at its first address. */
MEMORY {
    CODE (rx) : ORIGIN = 0x80000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x80400000, LENGTH = 4M
}
REGION_ALIAS("CONSTANTS", CODE);
REGION_ALIAS("POOL", RAM);
INCLUDE sections.ld
