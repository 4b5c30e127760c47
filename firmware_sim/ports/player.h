/* An ADC that plays a file, for the simulator and the emulated boards. docs/live.md has the file's
 * layout, which `pydoa listen --adc` writes. */
#ifndef PLAYER_H
#define PLAYER_H

#include "port.h"

/* The port's way to the file. Says whether it has read all the bytes. */
int player_read(void *bytes, size_t count);

/* Reads the file's start, and gives the samples in one block, or 0 if the file is not valid. */
uint32_t player_open(doa_adc *adc);

/* Gives the next block to the listener. */
void player_play(device_listener *listener);

#endif
