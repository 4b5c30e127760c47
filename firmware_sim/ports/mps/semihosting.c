/* The link over the debugger's standard input and output. It is far faster than the emulated UART
 * and takes no interrupts, so instruction counts and stack depths are exact. */
#include "board.h"
#include "port.h"

enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6 };
enum { FOR_READING = 1, FOR_WRITING = 5 };

static uintptr_t input, output;

static uintptr_t call(uintptr_t operation, uintptr_t first, uintptr_t second, uintptr_t third) {
    const uintptr_t arguments[3] = {first, second, third};
    register uintptr_t r0 __asm__("r0") = operation;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

uint32_t link_start(void) {
    input = call(SYS_OPEN, (uintptr_t) ":tt", FOR_READING, 3);
    output = call(SYS_OPEN, (uintptr_t) ":tt", FOR_WRITING, 3);
    return 0; /* nothing is read during a write, so the host must wait for each answer */
}

void link_interrupt(void) {}

/* Reads and writes return the count that is left over. */
size_t port_read(uint8_t *bytes, size_t capacity) {
    return capacity - call(SYS_READ, input, (uintptr_t)bytes, capacity);
}

void port_write(const uint8_t *bytes, size_t count) {
    while (count > 0) {
        const size_t left = call(SYS_WRITE, output, (uintptr_t)bytes, count);
        if (left >= count) {
            return;
        }
        bytes += count - left;
        count = left;
    }
}
