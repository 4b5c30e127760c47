#include "pipeline/clipping.h"

#include <float.h>

#include "pipeline/mask.h"

#define ROUND 256   /* looks that are judged together */
#define MIN_PILE 10 /* of those, below full scale */

static void clear_rails(doa_clipping *clipping) {
    for (int i = 0; i < 2 * clipping->channel_count; i++) {
        clipping->rails[i] = (doa_rail){-FLT_MAX, -FLT_MAX, 0, 0};
    }
    clipping->seen = 0;
}

void doa_clipping_carve(doa_clipping *clipping, doa_arena *arena, int channel_count) {
    clipping->channel_count = channel_count;
    clipping->rails = doa_arena_take(arena, 2 * (size_t)channel_count, sizeof(doa_rail));
    clipping->spoiled = doa_arena_take(arena, (size_t)channel_count, sizeof(uint64_t));
}

void doa_clipping_reset(doa_clipping *clipping, float full_scale) {
    clear_rails(clipping);
    for (int c = 0; c < clipping->channel_count; c++) {
        clipping->spoiled[c] = 0;
    }
    clipping->full_scale = full_scale;
    clipping->skip = 0;
    clipping->random = 1;
}

static void rank(doa_rail *rail, float value) {
    if (value > rail->top) {
        *rail = (doa_rail){value, rail->top, 1, rail->top_hits};
    } else if (value == rail->top) {
        rail->top_hits++;
    } else if (value > rail->next) {
        rail->next = value;
        rail->next_hits = 1;
    } else {
        rail->next_hits++;
    }
}

/* A value that a channel holds most of the time is no rail: the channel is stuck or dead. */
static int is_stuck(const doa_clipping *clipping, const doa_rail *rail) {
    return 4 * rail->top_hits > 3 * clipping->seen;
}

static int is_tied(const doa_clipping *clipping, const doa_rail *rail) {
    return rail->top_hits >= 2 && !is_stuck(clipping, rail);
}

static int is_at_full_scale(const doa_clipping *clipping, const doa_rail *rail) {
    return rail->top >= 0.999f * clipping->full_scale && rail->top <= clipping->full_scale;
}

/* Coarse steps also make ties, but then the next value is about as common as the top one. */
static int is_piled(const doa_rail *rail) {
    return rail->top_hits >= MIN_PILE && rail->top_hits > 5 * rail->next_hits;
}

static void judge(doa_clipping *clipping, uint64_t reach) {
    const int rail_count = 2 * clipping->channel_count;
    int live = 0, tied = 0, tied_at_full_scale = 0;
    for (int i = 0; i < rail_count; i++) {
        const doa_rail *rail = &clipping->rails[i];
        live += !is_stuck(clipping, rail);
        tied += is_tied(clipping, rail);
        tied_at_full_scale += is_tied(clipping, rail) && is_at_full_scale(clipping, rail);
    }
    /* A periodic signal with no noise repeats its peaks too, but it does so on every channel. */
    if (2 * (tied - tied_at_full_scale) > live) {
        return;
    }
    for (int i = 0; i < rail_count; i++) {
        const doa_rail *rail = &clipping->rails[i];
        if (is_tied(clipping, rail) && (is_at_full_scale(clipping, rail) || is_piled(rail))) {
            clipping->spoiled[i / 2] = reach;
        }
    }
}

void doa_clipping_watch(doa_clipping *clipping, const float *samples, int count, uint64_t reach) {
    const int channel_count = clipping->channel_count;
    while (clipping->skip < count) {
        const float *sample = samples + clipping->skip * channel_count;
        doa_rail *rail = clipping->rails;
        for (int c = 0; c < channel_count; c++, rail += 2) {
            if (sample[c] >= rail[0].next) {
                rank(&rail[0], sample[c]);
            }
            if (-sample[c] >= rail[1].next) {
                rank(&rail[1], -sample[c]);
            }
        }
        if (++clipping->seen == ROUND) {
            judge(clipping, reach);
            clear_rails(clipping);
        }
        clipping->random = clipping->random * 1664525u + 1013904223u;
        clipping->skip += 1 + (int)(clipping->random >> 28);
    }
    clipping->skip -= count;
}

int doa_clipping_find(doa_clipping *clipping, uint64_t first, uint64_t reach, doa_mask *clipped) {
    int count = 0;
    if (clipping->seen >= ROUND / 8) {
        judge(clipping, reach);
    }
    *clipped = (doa_mask){{0}};
    for (int c = 0; c < clipping->channel_count; c++) {
        if (clipping->spoiled[c] > first) {
            doa_mask_add(clipped, c);
            count++;
        }
    }
    return count;
}
