/* Arm's MPS2 and MPS3 boards, as QEMU models them. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

#if defined(BOARD_AN547)
#define UART_BASE 0x49303000u
#define UART_RECEIVE_IRQ 33
#define UART_HZ 25000000u
#define COUNTER REGISTER(0x49302018u)
#define COUNTER_HZ 20000000u
#define TIMER_HZ 32000000u
#elif defined(BOARD_AN505)
#define UART_BASE 0x40200000u
#define UART_RECEIVE_IRQ 32
#define UART_HZ 20000000u
#define COUNTER REGISTER(0x40302018u)
#define COUNTER_HZ 20000000u
#define TIMER_HZ 20000000u
#else
#define UART_BASE 0x40004000u
#define UART_RECEIVE_IRQ 0
#define UART_HZ 25000000u
#define COUNTER REGISTER(0x40028018u)
#define COUNTER_HZ 25000000u
#define TIMER_HZ 25000000u
#endif

#endif
