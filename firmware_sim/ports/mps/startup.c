/* A Cortex-M from reset to the application. The assembly keeps to what an M0+ has. */
#include "emulated.h"

#define SYST_CSR REGISTER(0xE000E010u)
#define SYST_RVR REGISTER(0xE000E014u)
#define SYST_CVR REGISTER(0xE000E018u)
#define AIRCR REGISTER(0xE000ED0Cu)
#define CCR REGISTER(0xE000ED14u)
#define CPACR REGISTER(0xE000ED88u)

#define SEMIHOSTING_BREAKPOINT 0xBEABu

extern uint32_t stack_top[]; /* from the linker script */

void reset_handler(void);
void handle_fault(uintptr_t *stacked);

void board_reset(void) {
    AIRCR = 0x05FA0004u;
    for (;;) {
    }
}

void board_sleep(void) {
    __asm__ volatile("wfi" ::: "memory");
}

void timer_start(uint32_t ticks) {
    SYST_RVR = ticks - 1;
    SYST_CVR = 0;
    SYST_CSR = 7; /* on, with its interrupt, from the core's clock */
}

void timer_stop(void) {
    SYST_CSR = 0;
}

uintptr_t semihosting_call(uintptr_t operation, uintptr_t *arguments) {
    register uintptr_t r0 __asm__("r0") = operation;
    register uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* With no debugger the breakpoint above is a fault, from which the call returns -1. */
__attribute__((used)) void handle_fault(uintptr_t *stacked) {
    enum { R0 = 0, PC = 6 };
    if (*(const uint16_t *)stacked[PC] != SEMIHOSTING_BREAKPOINT) {
        board_reset();
    }
    stacked[R0] = (uintptr_t)-1;
    stacked[PC] += 2;
}

__attribute__((naked)) static void hard_fault(void) {
    __asm__("mov r0, sp\n ldr r1, =handle_fault\n bx r1\n .ltorg");
}

uint32_t port_clock(void) {
    return COUNTER;
}

/* Finds the lowest word that has lost its paint, and paints again. It is in assembly because it
 * must use no stack itself. */
__attribute__((naked)) uint32_t port_stack_used(void) {
    __asm__("    .syntax unified\n"
            "    ldr r1, =stack_bottom\n"
            "    ldr r2, =0xC5A3D00D\n"
            "1:  ldr r3, [r1]\n"
            "    cmp r3, r2\n"
            "    bne 2f\n"
            "    adds r1, #4\n"
            "    cmp sp, r1\n"
            "    bhi 1b\n"
            "2:  mov r0, sp\n"
            "    subs r0, r0, r1\n"
            "    b 4f\n"
            "3:  stmia r1!, {r2}\n"
            "4:  cmp sp, r1\n"
            "    bhi 3b\n"
            "    bx lr\n"
            "    .ltorg\n");
}

void reset_handler(void) {
#ifdef __ARM_FP
    CPACR |= 0xFu << 20;
#endif
#ifndef __ARM_FEATURE_UNALIGNED
    CCR |= 1u << 3; /* an M0+'s code runs on an emulated M3, which must then fault as an M0+ does */
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    /* Through a pointer, so that no floating-point register is touched before the FPU is on. */
    void (*volatile run)(void) = emulated_main;
    run();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*faults[5])(void), (*system[8])(void), (*tick)(void);
    void (*interrupts[UART_RECEIVE_IRQ + 1])(void);
} vectors = {.stack = stack_top,
             .reset = reset_handler,
             .faults = {board_reset, hard_fault, board_reset, board_reset, board_reset},
             .tick = timer_interrupt,
             .interrupts = {[UART_RECEIVE_IRQ] = link_interrupt}};
