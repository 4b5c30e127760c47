/* From reset to the application, and the parts of the port that do not depend on the link. */
#include <string.h>

#include "board.h"
#include "port.h"

#define CPACR REGISTER(0xE000ED88u)
#define AIRCR REGISTER(0xE000ED0Cu)

/* From the linker script. */
extern uint32_t stack_top[];
extern uint8_t data_image[], data_start[], data_end[], bss_start[], bss_end[];
extern uint8_t pool_start[], pool_end[];

void reset_handler(void);

void board_reset(void) {
    AIRCR = 0x05FA0004u;
    for (;;) {
    }
}

uint32_t port_clock(void) {
    return COUNTER;
}

/* Finds the lowest word that has lost its paint, and paints again. It is in assembly because it
 * must use no stack itself. */
__attribute__((naked)) uint32_t port_stack_used(void) {
    __asm__("    ldr r1, =stack_bottom\n"
            "    ldr r2, =0xC5A3D00D\n"
            "1:  ldr r3, [r1]\n"
            "    cmp r3, r2\n"
            "    bne 2f\n"
            "    adds r1, #4\n"
            "    cmp sp, r1\n"
            "    bhi 1b\n"
            "2:  sub r0, sp, r1\n"
            "3:  cmp sp, r1\n"
            "    it ls\n"
            "    bxls lr\n"
            "    str r2, [r1], #4\n"
            "    b 3b\n"
            "    .ltorg\n");
}

/* Apart from reset_handler, so that no floating-point register is touched before the FPU is on. */
__attribute__((noinline)) static void run(void) {
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    device_run(&(port_description){.name = BOARD_NAME,
                                   .clock_hz = COUNTER_HZ,
                                   .receive_room = link_start(),
                                   .part_bytes = 4096,
                                   .reply_bytes = 32768,
                                   .memory = pool_start,
                                   .memory_bytes = (size_t)(pool_end - pool_start)});
}

void reset_handler(void) {
    CPACR |= 0xFu << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");
    run();
    board_reset();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*faults[5])(void), (*system[9])(void);
    void (*interrupts[UART_RECEIVE_IRQ + 1])(void);
} vectors = {.stack = stack_top,
             .reset = reset_handler,
             .faults = {board_reset, board_reset, board_reset, board_reset, board_reset},
             .interrupts = {[UART_RECEIVE_IRQ] = link_interrupt}};
