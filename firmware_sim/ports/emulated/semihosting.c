/* The link over the debugger's standard input and output. It is far faster than the emulated UART
 * and takes no interrupts, so instruction counts and stack depths are exact. */
#include "emulated.h"

static uintptr_t input, output;

uint32_t link_start(void) {
    input = SEMIHOSTING(SYS_OPEN, (uintptr_t) ":tt", FOR_READING, 3);
    output = SEMIHOSTING(SYS_OPEN, (uintptr_t) ":tt", FOR_WRITING, 3);
    return 0; /* nothing is read during a write, so the host must wait for each answer */
}

void link_interrupt(void) {}

/* There is no way to look without waiting, so requests are read once the ADC has ended. */
int link_has_input(void) {
    return 0;
}

/* Reads and writes return the count that is left over. */
size_t port_read(uint8_t *bytes, size_t capacity) {
    return capacity - SEMIHOSTING(SYS_READ, input, (uintptr_t)bytes, capacity);
}

void port_write(const uint8_t *bytes, size_t count) {
    while (count > 0) {
        const size_t left = SEMIHOSTING(SYS_WRITE, output, (uintptr_t)bytes, count);
        if (left >= count) {
            return;
        }
        bytes += count - left;
        count = left;
    }
}
