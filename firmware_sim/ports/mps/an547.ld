/* The tightly coupled memories are too small for a model, which goes in the SRAMs. */
MEMORY {
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    CONSTANTS (r) : ORIGIN = 0x01000000, LENGTH = 2M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
    POOL (rw) : ORIGIN = 0x21000000, LENGTH = 4M
}
INCLUDE sections.ld
