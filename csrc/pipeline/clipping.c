#include "pipeline/clipping.h"

#include "complex_math.h"
#include "mask.h"

#define ROUND 256   /* looks that are judged together */
#define MIN_PILE 10 /* of those, below full scale */
#define FEW_STEPS 64.0f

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

void doa_clipping_reset(doa_clipping *clipping) {
    clear_rails(clipping);
    for (int c = 0; c < clipping->channel_count; c++) {
        clipping->spoiled[c] = 0;
    }
    clipping->step = FLT_MAX;
    clipping->skip = 0;
    clipping->random = 1;
}

static void rank(doa_rail *rail, float value, int32_t hits) {
    if (value > rail->top) {
        *rail = (doa_rail){value, rail->top, hits, rail->top_hits};
    } else if (value == rail->top) {
        rail->top_hits += hits;
    } else if (value > rail->next) {
        rail->next = value;
        rail->next_hits = hits;
    } else if (value == rail->next) {
        rail->next_hits += hits;
    }
}

/* A value that a channel holds most of the time is no rail: the channel is stuck or dead. */
static int is_stuck(const doa_clipping *clipping, const doa_rail *rail) {
    return 4 * rail->top_hits > 3 * clipping->seen;
}

static int is_tied(const doa_clipping *clipping, const doa_rail *rail) {
    return rail->top_hits >= 2 && !is_stuck(clipping, rail);
}

/* From the lowest to the highest value of the channel that has rail number index. */
static float span(const doa_clipping *clipping, int index) {
    return clipping->rails[index].top + clipping->rails[index ^ 1].top;
}

static int is_at_full_scale(const doa_clipping *clipping, int index) {
    const float top = clipping->rails[index].top, full = clipping->full_scale;
    if (!clipping->has_bits) {
        return top >= 0.999f * full && top <= full;
    }
    const float middle = clipping->rails[index | 1].top > 0.0f ? 0.0f : full; /* if unsigned */
    const float limit = index % 2 ? full - middle : full + middle - 1.0f;
    return top == limit && 4.0f * span(clipping, index) > full;
}

/* Coarse steps also make ties, but then the next value is about as common as the top one. */
static int is_piled(const doa_rail *rail) {
    return rail->top_hits >= MIN_PILE && rail->top_hits > 5 * rail->next_hits;
}

/* A weak channel with few distinct values piles up on one of them by chance. */
static int is_faint(const doa_clipping *clipping, int index, float widest) {
    const float own = span(clipping, index);
    return own / FEW_STEPS < clipping->step && 4.0f * own < widest;
}

/* One ADC clips all of its channels at one value. Together they show that in fewer looks, and
 * whether or not the signal is periodic. */
static void judge_together(doa_clipping *clipping, int side, uint64_t reach) {
    const int rail_count = 2 * clipping->channel_count;
    doa_rail all = {-FLT_MAX, -FLT_MAX, 0, 0};
    for (int i = side; i < rail_count; i += 2) {
        const doa_rail *rail = &clipping->rails[i];
        if (!is_stuck(clipping, rail)) {
            rank(&all, rail->top, rail->top_hits);
            rank(&all, rail->next, rail->next_hits);
        }
    }
    for (int i = side; i < rail_count && is_piled(&all); i += 2) {
        const doa_rail *rail = &clipping->rails[i];
        if (is_tied(clipping, rail) && rail->top == all.top && rail->top_hits < all.top_hits) {
            clipping->spoiled[i / 2] = reach;
        }
    }
}

static void judge(doa_clipping *clipping, uint64_t reach) {
    const int rail_count = 2 * clipping->channel_count;
    int live = 0, tied = 0, piled = 0;
    float widest = 0.0f;
    for (int i = 0; i < rail_count; i++) {
        const doa_rail *rail = &clipping->rails[i];
        const int is_suspect = is_tied(clipping, rail) && !is_at_full_scale(clipping, i);
        live += !is_stuck(clipping, rail);
        tied += is_suspect;
        piled += is_suspect && is_piled(rail);
        widest = doa_max(widest, span(clipping, i));
        clipping->step =
            rail->next_hits ? doa_min(clipping->step, rail->top - rail->next) : clipping->step;
    }
    judge_together(clipping, 0, reach);
    judge_together(clipping, 1, reach);
    /* A periodic signal with no noise repeats its peaks on every channel, but few of them pile. */
    if (2 * tied > live && 2 * piled < tied) {
        return;
    }
    for (int i = 0; i < rail_count; i++) {
        const doa_rail *rail = &clipping->rails[i];
        if (is_tied(clipping, rail) &&
            (is_at_full_scale(clipping, i) || (is_piled(rail) && !is_faint(clipping, i, widest)))) {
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
                rank(&rail[0], sample[c], 1);
            }
            if (-sample[c] >= rail[1].next) {
                rank(&rail[1], -sample[c], 1);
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
