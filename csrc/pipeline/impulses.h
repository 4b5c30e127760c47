#ifndef DOA_IMPULSES_H
#define DOA_IMPULSES_H

#include "doa/common.h"

/* Zeroes the snapshots that an impulse has struck, and scales the others to keep the frame's power.
 * Returns the share that it kept. */
float doa_blank_impulses(doa_complex *snapshots, int count, int channels);

#endif
