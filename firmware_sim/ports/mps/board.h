/* Arm's MPS2 and MPS3 boards, as QEMU models them. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

#ifdef BOARD_MPS3
#define UART_BASE 0x49303000u
#define UART_RECEIVE_IRQ 33
#define COUNTER REGISTER(0x49302018u)
#define COUNTER_HZ 20000000u
#else
#define UART_BASE 0x40004000u
#define UART_RECEIVE_IRQ 0
#define COUNTER REGISTER(0x40028018u)
#define COUNTER_HZ 25000000u
#endif

/* Each way of reaching the host, uart.c or semihosting.c, has these, port_read and port_write.
 * link_start gives the port's receive room. */
uint32_t link_start(void);
void link_interrupt(void);

/* Resets the board. Under QEMU's -no-reboot, that ends the emulator. */
void board_reset(void);

#endif
