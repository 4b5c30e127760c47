/* An RV32 core from reset to the application, in machine mode. */
#include "emulated.h"

#define TIME ((volatile uint32_t *)0x0200BFF8u)
#define TIME_COMPARE ((volatile uint32_t *)0x02004000u)
#define FINISHER (*(volatile uint32_t *)0x00100000u)

/* The assembler takes these instructions only as an extension, whose name would keep the compiler
 * from finding its C library. */
#define CSR(instruction) ".option push\n .option arch, +zicsr\n" instruction "\n .option pop\n"

#define TIMER_ENABLE (1u << 7)
#define TIMER_CAUSE 0x80000007u

void reset_handler(void);
void handle_trap(void);

static uint32_t period;

void board_reset(void) {
    FINISHER = 0x7777u;
    for (;;) {
    }
}

void board_sleep(void) {
    __asm__ volatile("wfi" ::: "memory");
}

static void set_next_tick(void) {
    uint64_t due;
    do {
        due = (uint64_t)TIME[1] << 32;
        due |= TIME[0];
    } while (due >> 32 != TIME[1]);
    due += period;
    TIME_COMPARE[1] = UINT32_MAX; /* so that the half-written value cannot be due */
    TIME_COMPARE[0] = (uint32_t)due;
    TIME_COMPARE[1] = (uint32_t)(due >> 32);
}

void timer_start(uint32_t ticks) {
    period = ticks;
    set_next_tick();
    __asm__ volatile(CSR("csrs mie, %0") : : "r"(TIMER_ENABLE) : "memory");
}

void timer_stop(void) {
    __asm__ volatile(CSR("csrc mie, %0") : : "r"(TIMER_ENABLE) : "memory");
}

__attribute__((interrupt, aligned(4), used)) void handle_trap(void) {
    uint32_t cause;
    __asm__ volatile(CSR("csrr %0, mcause") : "=r"(cause));
    if (cause != TIMER_CAUSE) {
        board_reset();
    }
    timer_interrupt();
    set_next_tick();
}

/* The debugger knows the call by the two idle shifts around the breakpoint, all in one page. */
uintptr_t semihosting_call(uintptr_t operation, uintptr_t *arguments) {
    register uintptr_t a0 __asm__("a0") = operation;
    register uintptr_t *a1 __asm__("a1") = arguments;
    __asm__ volatile(".balign 16\n .option push\n .option norvc\n"
                     "slli zero, zero, 31\n ebreak\n srai zero, zero, 7\n .option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

uint32_t port_clock(void) {
    return TIME[0];
}

uint32_t port_stack_used(void) {
    return 0;
}

/* The status register turns on interrupts and, where there is one, the floating-point unit. */
__attribute__((naked, section(".vectors"))) void reset_handler(void) {
    __asm__("la sp, stack_top\n la t0, handle_trap\n li t1, 0x2008\n" CSR(
        "csrw mtvec, t0\n csrs mstatus, t1") "tail emulated_main");
}
