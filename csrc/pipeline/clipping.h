/* Finds clipped channels. An amplifier or a short ADC word clips below full scale, so the sign is
 * not a level but a pile of samples at a channel's very highest or lowest value. */
#ifndef DOA_CLIPPING_H
#define DOA_CLIPPING_H

#include "arena.h"
#include "doa/common.h"

/* The two most extreme values seen on one side of one channel, and how often each came. */
typedef struct {
    float top, next;
    int32_t top_hits, next_hits;
} doa_rail;

typedef struct {
    doa_rail *rails;   /* the upper and the negated lower one of each channel */
    uint64_t *spoiled; /* for each channel, the first snapshot that no clipping is known to reach */
    float full_scale;
    int has_bits; /* whether the samples are the counts of a shorter ADC, signed or not */
    float step;   /* the least difference between two values that has been seen */
    int channel_count;
    int seen;        /* samples looked at since the rails were cleared */
    int skip;        /* samples to pass over before the next look */
    uint32_t random; /* looks come at irregular steps, so that no tone can hide between them */
} doa_clipping;

void doa_clipping_carve(doa_clipping *clipping, doa_arena *arena, int channel_count);
void doa_clipping_reset(doa_clipping *clipping);

/* Takes count samples of every channel, which reach the snapshots before number reach. */
void doa_clipping_watch(doa_clipping *clipping, const float *samples, int count, uint64_t reach);

/* Gives the channels whose clipping reaches snapshot number first or a later one, and their count.
 */
int doa_clipping_find(doa_clipping *clipping, uint64_t first, uint64_t reach, doa_mask *clipped);

#endif
