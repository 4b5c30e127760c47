/* The link over the CMSDK UART. An interrupt fills a ring, so that the next request arrives while
 * this one is computed. */
#include "emulated.h"

#define UART_DATA REGISTER(UART_BASE)
#define UART_STATE REGISTER(UART_BASE + 4)
#define UART_CONTROL REGISTER(UART_BASE + 8)
#define UART_INTERRUPT_CLEAR REGISTER(UART_BASE + 12)
#define UART_DIVIDER REGISTER(UART_BASE + 16)
#define NVIC_ENABLE REGISTER(0xE000E100u + UART_RECEIVE_IRQ / 32 * 4)

enum { TRANSMIT = 1, RECEIVE = 2, RECEIVE_INTERRUPT = 8 };

#define BAUD 115200u
#define RING_BYTES 16384u /* a power of two, so that the counts may wrap */

static volatile uint8_t ring[RING_BYTES];
static volatile uint32_t arrived, consumed;

uint32_t link_start(void) {
    UART_DIVIDER = UART_HZ / BAUD;
    UART_CONTROL = TRANSMIT | RECEIVE | RECEIVE_INTERRUPT;
    NVIC_ENABLE = 1u << UART_RECEIVE_IRQ % 32;
    (void)UART_DATA; /* QEMU offers input again only after a read */
    return RING_BYTES;
}

/* A byte that finds the ring full is lost; its packet fails the checksum and is sent again. */
void link_interrupt(void) {
    UART_INTERRUPT_CLEAR = RECEIVE;
    while (UART_STATE & RECEIVE) {
        const uint8_t byte = (uint8_t)UART_DATA;
        if (arrived - consumed < RING_BYTES) {
            ring[arrived % RING_BYTES] = byte;
            arrived++;
        }
    }
}

int link_has_input(void) {
    return arrived != consumed;
}

size_t port_read(uint8_t *bytes, size_t capacity) {
    /* Interrupts are masked from the test to the sleep, or a byte in between would not wake us. */
    while (arrived == consumed) {
        __asm__ volatile("cpsid i" ::: "memory");
        if (arrived == consumed) {
            board_sleep();
        }
        __asm__ volatile("cpsie i\n isb" ::: "memory");
    }
    size_t count = 0;
    for (; count < capacity && consumed != arrived; consumed++) {
        bytes[count++] = ring[consumed % RING_BYTES];
    }
    return count;
}

void port_write(const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        while (UART_STATE & TRANSMIT) {
        }
        UART_DATA = bytes[i];
    }
}
