#include "pipeline/skew.h"

#include <math.h>

#include "complex_math.h"
#include "pipeline/filter_plan.h"

/* The band is flat to 0.38 of the rate either way, and 60 dB down at half the rate. */
static const doa_stage_plan interpolator = {1, DOA_SKEW_TAPS, 6.0f, 0.44f};

void doa_skew_carve(doa_skew *skew, doa_arena *arena, int channel_count, float delay) {
    const size_t channels = (size_t)channel_count;
    skew->delay = delay;
    skew->channel_count = channel_count;
    skew->length = DOA_SKEW_TAPS + 1 + (int)(fabsf(delay) * (float)(channel_count - 1));
    skew->taps = doa_arena_take(arena, channels * DOA_SKEW_TAPS, sizeof(float));
    skew->ring = doa_arena_take(arena, channels * (size_t)skew->length, sizeof(doa_complex));
    skew->first = doa_arena_take(arena, channels, sizeof(int32_t));
}

void doa_skew_write_taps(doa_skew *skew) {
    for (int c = 0; c < skew->channel_count; c++) {
        /* Where the common instant lies among this channel's samples, from the oldest held. */
        const float later = ((float)c - 0.5f * (float)(skew->channel_count - 1)) * skew->delay;
        const float instant = 0.5f * (float)(skew->length - 1) - later;
        const int first = (int)instant + 1 - DOA_SKEW_TAPS / 2;
        float *taps = skew->taps + c * DOA_SKEW_TAPS;
        skew->first[c] = first;
        for (int k = 0; k < DOA_SKEW_TAPS; k++) {
            const float offset = (float)(first + k) - instant;
            taps[k] = 2.0f * interpolator.cutoff * doa_stage_response(&interpolator, offset) /
                      doa_stage_response(&interpolator, 0.0f);
        }
    }
}

void doa_skew_reset(doa_skew *skew) {
    skew->oldest = skew->held = 0;
}

int doa_skew_step(doa_skew *skew, doa_complex *sample) {
    const int channels = skew->channel_count;
    for (int c = 0; c < channels; c++) {
        skew->ring[skew->oldest * channels + c] = sample[c];
    }
    skew->oldest = (skew->oldest + 1) % skew->length;
    skew->held = doa_fewer(skew->held + 1, skew->length);
    if (skew->held < skew->length) {
        return 0;
    }
    for (int c = 0; c < channels; c++) {
        const float *taps = skew->taps + c * DOA_SKEW_TAPS;
        doa_complex sum = {0.0f, 0.0f};
        for (int k = 0, row = skew->oldest + (int)skew->first[c]; k < DOA_SKEW_TAPS; k++, row++) {
            row -= row >= skew->length ? skew->length : 0;
            sum = c_add(sum, c_scale(skew->ring[row * channels + c], taps[k]));
        }
        sample[c] = sum;
    }
    return 1;
}
