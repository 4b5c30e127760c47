/* The core starts in its secure state, where the memories have these addresses. */
MEMORY {
    CODE (rx) : ORIGIN = 0x10000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x38000000, LENGTH = 4M
}
REGION_ALIAS("CONSTANTS", CODE);
REGION_ALIAS("POOL", RAM);
INCLUDE sections.ld
