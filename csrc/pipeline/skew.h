/* Brings complex channels that were read in turn to one instant.
 *
 * Their receiver has taken the carrier off, so a channel's delay shows only in how far its signal
 * has moved on, at whatever frequency that has. So each channel is interpolated. All pass the same
 * band, which ends short of half the rate, where no short filter could delay exactly. */
#ifndef DOA_SKEW_H
#define DOA_SKEW_H

#include "arena.h"
#include "doa/common.h"

#define DOA_SKEW_TAPS 32

typedef struct {
    float *taps;       /* DOA_SKEW_TAPS for each channel */
    doa_complex *ring; /* the latest length samples */
    int32_t *first;    /* of those, the one that each channel's first tap takes */
    float delay;       /* from one channel to the next, in samples */
    int channel_count;
    int length; /* samples that one output is made of; it belongs to the middle of them */
    int oldest; /* the ring's row that the next sample replaces */
    int held;
} doa_skew;

void doa_skew_carve(doa_skew *skew, doa_arena *arena, int channel_count, float delay);
void doa_skew_write_taps(doa_skew *skew);
void doa_skew_reset(doa_skew *skew);

/* Takes one sample of every channel. Returns whether it has put an aligned one in its place. */
int doa_skew_step(doa_skew *skew, doa_complex *sample);

#endif
