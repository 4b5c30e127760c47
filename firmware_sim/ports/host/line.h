/* The simulator's line to the host. posix.c and windows.c each have these, and port.h's port_read,
 * port_write and port_clock. */
#ifndef LINE_H
#define LINE_H

#include <stdio.h>

#define RECEIVE_ROOM (256u << 10)
#define CLOCK_HZ 10000000u

/* Takes standard input and output, or else makes a pseudo-terminal and prints its path. Says
 * whether it could. */
int line_open(int is_standard);

/* Says whether port_read would return at once. */
int line_has_input(void);

/* The file that PYDOA_ADC names, or null. */
FILE *line_open_played(void);

#endif
