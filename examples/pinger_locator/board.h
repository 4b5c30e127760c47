/* What the locator needs of a board. qemu_board.c is one; write the same for yours. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/* Starts the ADC, whose handler calls locator_take with each block of interleaved samples. */
void board_start(void);

/* Sleeps until the next interrupt. Gives 0 once the ADC has ended, which a real one never does. */
int board_wait(void);

void board_print(const char *text);

void locator_take(const int16_t *samples, size_t count);

#endif
