/* Each stage gathers one block of inputs, as many as it decimates by, and adds their share to all
 * the outputs that they reach: one small matrix product. So a stage stores partial sums rather than
 * old samples, and its arithmetic is the same wherever the stream was cut.
 *
 * The first stage's taps carry the carrier, so the mixer runs at its output rate. From there on a
 * sample is a row of real parts and a row of imaginary parts, which real taps treat alike.
 * Complex input needs no mixer, and its parts stay side by side. */
#include "doa/demodulator.h"

#include <math.h>
#include <string.h>

#include "arena.h"
#include "complex_math.h"
#include "pipeline/clipping.h"
#include "pipeline/filter_plan.h"
#include "pipeline/skew.h"
#include "vector/vector.h"

#define LAGS 8 /* beyond which snapshots are as good as uncorrelated */
#define RESERVED_BYTES 640

typedef struct {
    float *taps;  /* decimation x rows; the first rows finish an output, the last start one */
    float *block; /* decimation x width */
    float *sums;  /* (rows + parts) x width; the last parts rows stay zero */
    int parts;    /* rows of taps for one output: 2 where they carry the carrier, else 1 */
    int width;
    int phases; /* outputs that a block reaches */
    int filled; /* inputs in the block */
    int warmup; /* blocks still to come before the sums are whole */
} stage;

struct doa_demodulator {
    const doa_vector *vector;
    doa_filter_plan plan;
    stage stages[DOA_MAX_STAGES];
    doa_clipping clipping;   /* of real samples */
    doa_skew skew;           /* of complex ones, unless its length is 0 */
    doa_complex *deskew;     /* each channel's turn for its delay in a multiplexed ADC */
    float correlation[LAGS]; /* squared, of white noise, between snapshots 1 to LAGS apart */
    uint64_t phase, step;    /* of the mixer, in 2^-64 cycles */
    uint64_t made;           /* snapshots since the reset */
    int channel_count;
    doa_format format;
};
DOA_FITS(doa_demodulator, RESERVED_BYTES);

static int is_real(const doa_demodulator *self) {
    return self->format != DOA_FORMAT_COMPLEX;
}

static int format_bits(doa_format format) {
    return format == DOA_FORMAT_INT16 ? 16 : format == DOA_FORMAT_COMPLEX ? 0 : 32;
}

static float full_scale(const doa_demodulator_config *config) {
    if (config->bits == 0 && config->format >= DOA_FORMAT_FLOAT) {
        return 1.0f;
    }
    return (
        float)((uint32_t)1 << ((config->bits ? config->bits : format_bits(config->format)) - 1));
}

/* The fraction in units of 2^-64, by long division, each step of which is exact in floats. */
static uint64_t fixed_fraction(float numerator, float denominator) {
    uint64_t bits = 0;
    for (int bit = 0; bit < 64; bit++) {
        numerator *= 2.0f;
        bits *= 2;
        if (numerator >= denominator) {
            numerator -= denominator;
            bits++;
        }
    }
    return bits;
}

/* exp(-j 2 pi phase / 2^64) */
static doa_complex mixer(uint64_t phase) {
    const float angle = (float)(int32_t)(uint32_t)(phase >> 32) * (DOA_PI / 2147483648.0f);
    return (doa_complex){cosf(angle), -sinf(angle)};
}

static doa_status lay_out(const doa_demodulator_config *config, doa_arena *arena,
                          doa_demodulator *self) {
    if (!config || config->channel_count < 1 || (unsigned)config->format > DOA_FORMAT_COMPLEX ||
        config->bits < 0 || config->bits > format_bits(config->format) ||
        !doa_is_within(config->channel_delay * config->sample_rate, -1.0f, 1.0f)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (config->channel_count > DOA_MAX_SENSORS) {
        return DOA_ERROR_LIMIT;
    }
    const doa_status status = doa_plan_filter(config, &self->plan);
    if (status != DOA_OK) {
        return status;
    }
    self->channel_count = config->channel_count;
    self->format = config->format;
    self->vector = doa_vector_for(config->backend);
    if (!self->vector) {
        return DOA_ERROR_BACKEND;
    }
    for (int k = 0; k < self->plan.stage_count; k++) {
        const int decimation = (int)self->plan.stages[k].decimation;
        stage *s = &self->stages[k];
        s->parts = k == 0 && is_real(self) ? 2 : 1;
        s->width = 2 * config->channel_count / s->parts;
        s->phases = ((int)self->plan.stages[k].length + decimation - 1) / decimation;
        const size_t rows = (size_t)s->phases * (size_t)s->parts, width = (size_t)s->width;
        s->taps = doa_arena_take(arena, rows * (size_t)decimation, sizeof(float));
        s->block = doa_arena_take(arena, (size_t)decimation * width, sizeof(float));
        s->sums = doa_arena_take(arena, (rows + (size_t)s->parts) * width, sizeof(float));
    }
    self->skew.length = 0;
    if (is_real(self)) {
        self->deskew = doa_arena_take(arena, (size_t)config->channel_count, sizeof(doa_complex));
        doa_clipping_carve(&self->clipping, arena, config->channel_count);
    } else if (config->channel_delay != 0.0f) {
        doa_skew_carve(&self->skew, arena, config->channel_count,
                       config->channel_delay * config->sample_rate);
        self->plan.band.length += self->skew.length - 1;
    }
    return DOA_OK;
}

doa_status doa_demodulator_size(const doa_demodulator_config *config, size_t *bytes,
                                doa_band *band) {
    doa_arena arena = doa_arena_over(NULL);
    doa_demodulator draft;
    doa_arena_take(&arena, 1, RESERVED_BYTES);
    const doa_status status = bytes ? lay_out(config, &arena, &draft) : DOA_ERROR_ARGUMENT;
    if (status == DOA_OK) {
        *bytes = doa_arena_bytes(&arena);
        if (band) {
            *band = draft.plan.band;
        }
    }
    return status;
}

/* Zeros come before the first tap, to fill the first block. */
static int padding(const doa_stage_plan *plan, const stage *s) {
    return (int)(s->phases * plan->decimation - plan->length);
}

static void write_taps(const doa_stage_plan *plan, stage *s, float gain, uint64_t carrier) {
    const int decimation = (int)plan->decimation, pad = padding(plan, s);
    float sum = 0.0f;
    for (int i = 0; i < plan->length; i++) {
        sum += doa_stage_tap(plan, i);
    }
    for (int i = 0; i < s->phases * decimation; i++) {
        const float tap = i < pad ? 0.0f : doa_stage_tap(plan, i - pad) * gain / sum;
        const doa_complex turn = mixer(carrier * (uint64_t)(i - pad));
        const int at = (i % decimation * s->phases + s->phases - 1 - i / decimation) * s->parts;
        s->taps[at] = tap * turn.re;
        if (s->parts == 2) {
            s->taps[at + 1] = tap * turn.im;
        }
    }
}

/* The autocorrelation of a stage's taps, a whole number of outputs apart. */
static float overlap(const doa_stage_plan *plan, int lag) {
    const int shift = lag * (int)plan->decimation;
    float sum = 0.0f;
    for (int i = shift; i < plan->length; i++) {
        sum += doa_stage_tap(plan, i) * doa_stage_tap(plan, i - shift);
    }
    return sum;
}

static void prepare_for_real(const doa_demodulator_config *config, doa_demodulator *self) {
    const doa_stage_plan *plan = &self->plan.stages[0];
    const uint64_t carrier = fixed_fraction(config->carrier, config->sample_rate);
    self->step = carrier * (uint64_t)plan->decimation;
    /* Half of a real signal is at the negative frequency. */
    write_taps(plan, &self->stages[0], 2.0f / full_scale(config), carrier);
    for (int c = 0; c < config->channel_count; c++) {
        const float angle = 2.0f * DOA_PI * config->carrier * config->channel_delay * (float)c;
        self->deskew[c] = (doa_complex){cosf(angle), -sinf(angle)};
    }
    self->clipping.full_scale = full_scale(config);
    self->clipping.has_bits = config->bits != 0;
}

doa_status doa_demodulator_init(const doa_demodulator_config *config, void *memory, size_t bytes,
                                doa_demodulator **demodulator) {
    size_t needed = 0;
    const doa_status status =
        memory && demodulator ? doa_demodulator_size(config, &needed, NULL) : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK || bytes < needed) {
        return status != DOA_OK ? status : DOA_ERROR_WORKSPACE;
    }
    doa_arena arena = doa_arena_over(memory);
    doa_demodulator *self = doa_arena_take(&arena, 1, RESERVED_BYTES);
    lay_out(config, &arena, self);

    const doa_stage_plan *plans = self->plan.stages;
    const int last = (int)self->plan.stage_count - 1;
    if (is_real(self)) {
        prepare_for_real(config, self);
    } else if (self->skew.length) {
        doa_skew_write_taps(&self->skew);
    }
    for (int k = is_real(self) ? 1 : 0; k <= last; k++) {
        write_taps(&plans[k], &self->stages[k], 1.0f, 0);
    }
    const float energy = overlap(&plans[last], 0);
    for (int lag = 1; lag <= LAGS; lag++) {
        const float correlation = overlap(&plans[last], lag) / energy;
        self->correlation[lag - 1] = correlation * correlation;
    }
    doa_demodulator_reset(self);
    *demodulator = self;
    return DOA_OK;
}

void doa_demodulator_reset(doa_demodulator *self) {
    for (int k = 0; k < self->plan.stage_count; k++) {
        stage *s = &self->stages[k];
        s->filled = padding(&self->plan.stages[k], s);
        s->warmup = s->phases - 1;
        for (int i = 0; i < s->filled * s->width; i++) {
            s->block[i] = 0.0f;
        }
        for (int i = 0; i < (s->phases + 1) * s->parts * s->width; i++) {
            s->sums[i] = 0.0f;
        }
    }
    if (is_real(self)) {
        doa_clipping_reset(&self->clipping);
    }
    doa_skew_reset(&self->skew);
    self->phase = 0;
    self->made = 0;
}

static void to_floats(doa_format format, const void *samples, size_t first, size_t count,
                      float *restrict floats) {
    if (format == DOA_FORMAT_INT16) {
        const int16_t *restrict from = (const int16_t *)samples + first;
        for (size_t i = 0; i < count; i++) {
            floats[i] = (float)from[i];
        }
    } else if (format == DOA_FORMAT_INT32) {
        const int32_t *restrict from = (const int32_t *)samples + first;
        for (size_t i = 0; i < count; i++) {
            floats[i] = (float)from[i];
        }
    } else {
        const float *restrict from = (const float *)samples + first;
        for (size_t i = 0; i < count; i++) {
            floats[i] = from[i];
        }
    }
}

/* The first snapshot that holds none of the samples taken so far. */
static uint64_t reach(const doa_demodulator *self) {
    return self->made + (uint64_t)(self->plan.band.length / self->plan.band.decimation) + 1;
}

/* Runs the stages whose blocks are full. Returns whether that made a snapshot. */
static int run_stages(doa_demodulator *self, doa_complex *snapshot) {
    const int count = self->channel_count;
    for (int k = 0;; k++) {
        stage *s = &self->stages[k];
        const int decimation = (int)self->plan.stages[k].decimation;
        if (s->filled < decimation) {
            return 0;
        }
        /* Each output's sums move up one place as the block's share is added to them. */
        self->vector->filter(&(doa_filter_block){s->phases * s->parts, decimation, s->width,
                                                 s->parts, s->taps, s->block, s->sums});
        s->filled = 0;
        if (s->warmup > 0) {
            s->warmup--;
            return 0;
        }
        const int is_last = k == self->plan.stage_count - 1;
        if (!is_real(self)) {
            memcpy(is_last ? (float *)snapshot : s[1].block + s[1].filled++ * s[1].width, s->sums,
                   sizeof(float) * (size_t)s->width);
            if (is_last) {
                return 1;
            }
            continue;
        }
        doa_complex turn = {1.0f, 0.0f};
        if (k == 0) {
            turn = mixer(self->phase);
            self->phase += self->step;
        }
        const float *restrict re = s->sums, *restrict im = s->sums + count;
        if (is_last) {
            for (int c = 0; c < count; c++) {
                snapshot[c] = c_mul(c_mul(c_make(re[c], im[c]), turn), self->deskew[c]);
            }
            self->made++;
            return 1;
        }
        float *restrict next = s[1].block + s[1].filled++ * s[1].width;
        for (int c = 0; c < count; c++) {
            next[c] = re[c] * turn.re - im[c] * turn.im;
            next[count + c] = re[c] * turn.im + im[c] * turn.re;
        }
    }
}

doa_status doa_demodulate(doa_demodulator *self, const void *samples, size_t count, size_t *used,
                          doa_complex *snapshot) {
    if (!self || (!samples && count) || !used || !snapshot) {
        return DOA_ERROR_ARGUMENT;
    }
    stage *first = &self->stages[0];
    const size_t width = (size_t)first->width;
    for (*used = 0; *used < count;) {
        const size_t room =
            self->skew.length ? 1 : (size_t)(self->plan.stages[0].decimation - first->filled);
        const size_t taken = count - *used < room ? count - *used : room;
        float *rows = first->block + (size_t)first->filled * width;
        to_floats(self->format, samples, *used * width, taken * width, rows);
        *used += taken;
        if (is_real(self)) {
            doa_clipping_watch(&self->clipping, rows, (int)taken, reach(self));
        } else if (self->skew.length && !doa_skew_step(&self->skew, (doa_complex *)rows)) {
            continue;
        }
        first->filled += (int)taken;
        if (run_stages(self, snapshot)) {
            return DOA_OK;
        }
    }
    return DOA_PENDING;
}

/* The count that gives a mean of powers its true variance: n^2 over the sum of all the squared
 * correlations between n snapshots. */
float doa_demodulator_independent(const doa_demodulator *self, int snapshot_count) {
    const float count = (float)snapshot_count;
    float spread = 1.0f;
    for (int lag = 1; lag <= LAGS && lag < snapshot_count; lag++) {
        spread += 2.0f * (1.0f - (float)lag / count) * self->correlation[lag - 1];
    }
    return count / spread;
}

int doa_demodulator_clipped(doa_demodulator *self, int snapshot_count, doa_mask *clipped) {
    const uint64_t count = (uint64_t)snapshot_count;
    if (!is_real(self)) {
        *clipped = (doa_mask){{0}};
        return 0;
    }
    return doa_clipping_find(&self->clipping, self->made > count ? self->made - count : 0,
                             reach(self), clipped);
}
