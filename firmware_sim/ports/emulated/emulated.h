/* What the parts of an image for QEMU give each other: a core's startup.c, a link, and main.c. */
#ifndef EMULATED_H
#define EMULATED_H

#include "board.h"
#include "port.h"

/* Each core has these, port_clock and port_stack_used. */
void board_reset(void);           /* under QEMU's -no-reboot, this ends the emulator */
void board_sleep(void);           /* until an interrupt is pending */
void timer_start(uint32_t ticks); /* of TIMER_HZ, from one call of timer_interrupt to the next */
void timer_stop(void);

/* Asks the debugger, which is QEMU, for a service. Gives -1 if there is no debugger. */
enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6, SYS_SEEK = 10, SYS_GET_CMDLINE = 21 };
enum { FOR_READING = 1, FOR_WRITING = 5 };
uintptr_t semihosting_call(uintptr_t operation, uintptr_t *arguments);
#define SEMIHOSTING(operation, ...) semihosting_call(operation, (uintptr_t[]){__VA_ARGS__})

/* Each way of reaching the host, uart.c or semihosting.c, has these, port_read and port_write. */
uint32_t link_start(void); /* gives the port's receive room */
void link_interrupt(void);
int link_has_input(void);

/* From main.c. */
void emulated_main(void);
void timer_interrupt(void);

#endif
