/* Checks a pipeline's configuration, fills in its defaults and lays its parts out in memory. */
#include <math.h>
#include <string.h>

#include "arena.h"
#include "complex_math.h"
#include "mask.h"
#include "pipeline/state.h"

#define FRAME_SNAPSHOTS 50
#define PING_SNAPSHOTS 16
#define PING_SHARE 0.2f      /* of the carrier: the filter then stops at half the carrier */
#define PING_MIN_BAND 6000.f /* in Hz: the filter is then shorter than half a millisecond */
#define PING_FALSE_ALARM 0.3f
#define MAX_BUFFER_BYTES ((uint64_t)1 << 30)
#define RESERVED_BYTES 640

DOA_FITS(doa_pipeline, RESERVED_BYTES);

/* Where the parts lie that have an initialisation of their own. */
typedef struct {
    doa_config estimator;
    doa_demodulator_config demodulator;
    int tracks;
    void *estimator_memory, *demodulator_memory, *tracker_memory;
    size_t estimator_bytes, demodulator_bytes, tracker_bytes;
} parts;

/* A tenth of the inverse of the array's crossing time, within which a source is narrowband. */
static float narrow_bandwidth(const doa_config *array) {
    float longest = 0.0f;
    for (int i = 0; i < array->sensor_count; i++) {
        for (int j = 0; j < i; j++) {
            const float *a = array->positions + 3 * i, *b = array->positions + 3 * j;
            const float x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
            longest = doa_max(longest, x * x + y * y + z * z);
        }
    }
    return 0.1f * array->speed / sqrtf(longest);
}

static float default_bandwidth(const doa_pipeline_config *config) {
    const doa_config *array = &config->estimator;
    if (config->format == DOA_FORMAT_COMPLEX) {
        return config->sample_rate;
    }
    const float widest =
        doa_demodulator_widest(config->sample_rate, array->frequency, config->pings);
    if (config->pings) {
        return doa_min(widest, doa_max(PING_SHARE * array->frequency, PING_MIN_BAND));
    }
    return doa_min(widest, narrow_bandwidth(array));
}

static doa_status check(const doa_pipeline_config *config) {
    if (!config || (unsigned)config->format > DOA_FORMAT_FRAMES || config->snapshots < 0 ||
        config->overlap < 0 || config->queue < 0 || !doa_is_finite(config->sample_rate) ||
        config->sample_rate < 0.0f || !doa_is_finite(config->bandwidth) ||
        config->bandwidth < 0.0f ||
        config->overlap >= (config->snapshots ? config->snapshots : FRAME_SNAPSHOTS) ||
        (config->pings && (config->overlap || config->format == DOA_FORMAT_FRAMES)) ||
        !doa_is_finite(config->channel_delay) ||
        (config->format >= DOA_FORMAT_COMPLEX && config->bits) ||
        (config->format == DOA_FORMAT_FRAMES && config->channel_delay != 0.0f)) {
        return DOA_ERROR_ARGUMENT;
    }
    return config->snapshots > DOA_MAX_SNAPSHOTS || config->queue > DOA_MAX_QUEUE ? DOA_ERROR_LIMIT
                                                                                  : DOA_OK;
}

/* The gate has done the detecting and has left the echoes out. But a ping may come from outside a
 * field of view, and a known count would then make up a source inside it. */
static void expect_one_source(doa_config *estimator) {
    estimator->max_sources = 1;
    if (estimator->azimuth[0] == estimator->azimuth[1] &&
        estimator->elevation[0] == estimator->elevation[1]) {
        estimator->sources = 1;
    } else {
        estimator->false_alarm = PING_FALSE_ALARM;
    }
}

static doa_status plan_band(const doa_pipeline_config *config, doa_pipeline *self, parts *part) {
    part->demodulator_bytes = 0;
    const int is_complex = config->format == DOA_FORMAT_COMPLEX;
    if (config->format == DOA_FORMAT_FRAMES ||
        (is_complex && config->bandwidth == 0.0f && config->channel_delay == 0.0f)) {
        const float rate = config->sample_rate > 0.0f ? config->sample_rate : 1.0f;
        self->band = (doa_band){rate, rate, rate, 1, 1};
        return DOA_OK;
    }
    part->demodulator = (doa_demodulator_config){
        .channel_count = self->channel_count,
        .format = config->format,
        .sample_rate = config->sample_rate,
        .carrier = config->estimator.frequency,
        .bandwidth = config->bandwidth > 0.0f ? config->bandwidth : default_bandwidth(config),
        .channel_delay = config->channel_delay,
        .pulses = config->pings,
        .backend = config->estimator.backend,
        .bits = config->bits};
    return doa_demodulator_size(&part->demodulator, &part->demodulator_bytes, &self->band);
}

/* What the estimator is told of a stream's frequencies. The rate of complex samples with no band
 * may be far more than their sources fill. */
static void describe_sources(const doa_pipeline_config *config, doa_pipeline *self) {
    const int is_complex = config->format == DOA_FORMAT_COMPLEX;
    if (is_complex && (config->sample_rate == 0.0f || config->wavelength_only)) {
        return;
    }
    self->source_rate = self->band.rate;
    self->source_bandwidth = self->band.noise_bandwidth;
    if (is_complex && self->band.bandwidth >= config->sample_rate) {
        self->source_bandwidth =
            doa_min(self->source_bandwidth, narrow_bandwidth(&config->estimator));
    }
}

static doa_status lay_out(const doa_pipeline_config *config, doa_arena *arena, doa_pipeline *self,
                          parts *part) {
    doa_status status = check(config);
    if (status != DOA_OK) {
        return status;
    }
    *self = (doa_pipeline){.format = config->format,
                           .sample_rate = config->sample_rate,
                           .snapshots = config->snapshots,
                           .overlap = config->overlap,
                           .pings = config->pings != 0};
    doa_config *estimator = &part->estimator;
    *estimator = config->estimator;
    if (config->pings && estimator->sources == 0) {
        expect_one_source(estimator);
    }
    status = doa_estimator_size(estimator, &part->estimator_bytes, &self->scratch_bytes);
    self->channel_count =
        estimator->channel_count ? estimator->channel_count : estimator->sensor_count;
    if (status != DOA_OK || (status = plan_band(config, self, part)) != DOA_OK) {
        return status;
    }
    if (self->snapshots == 0) {
        self->snapshots = config->pings ? PING_SNAPSHOTS : FRAME_SNAPSHOTS;
    }
    self->capacity = self->snapshots + (config->pings ? DOA_GATE_RISE : 0);
    if (config->format != DOA_FORMAT_FRAMES) {
        self->slot_count = config->queue ? (uint32_t)config->queue + 1 : 2;
    }
    const uint64_t values =
        (uint64_t)self->slot_count * (uint64_t)self->capacity * (uint64_t)self->channel_count;
    if (values * sizeof(doa_complex) > MAX_BUFFER_BYTES) {
        return DOA_ERROR_LIMIT;
    }
    part->tracker_bytes = 0;
    if (config->track) {
        /* Room for each source's track, and for one that is being born or is coasting. */
        const int most = config->estimator.max_sources ? config->estimator.max_sources : 8;
        part->tracks = 2 * doa_fewer(doa_more(estimator->sources, most), DOA_MAX_TRACKS / 2);
        doa_tracker_size(part->tracks, &part->tracker_bytes);
    }
    self->buffers = doa_arena_take(arena, (size_t)values, sizeof(doa_complex));
    self->slots = doa_arena_take(arena, self->slot_count, sizeof(slot));
    self->scratch = doa_arena_take(arena, self->scratch_bytes, 1);
    if (config->format == DOA_FORMAT_COMPLEX && !config->pings) {
        self->dependence = doa_dependence_carve(arena, self->snapshots);
    }
    if (is_stream(self) && !config->pings) {
        self->history = doa_arena_take(arena, doa_history_bytes(estimator->sensor_count), 1);
    }
    part->estimator_memory = doa_arena_take(arena, part->estimator_bytes, 1);
    part->demodulator_memory = doa_arena_take(arena, part->demodulator_bytes, 1);
    part->tracker_memory = doa_arena_take(arena, part->tracker_bytes, 1);
    return DOA_OK;
}

doa_status doa_pipeline_size(const doa_pipeline_config *config, size_t *bytes, doa_band *band) {
    doa_arena arena = doa_arena_over(NULL);
    doa_pipeline draft;
    parts part;
    doa_arena_take(&arena, 1, RESERVED_BYTES);
    const doa_status status = bytes ? lay_out(config, &arena, &draft, &part) : DOA_ERROR_ARGUMENT;
    if (status == DOA_OK) {
        *bytes = doa_arena_bytes(&arena);
        if (band) {
            *band = draft.band;
        }
    }
    return status;
}

doa_status doa_pipeline_init(const doa_pipeline_config *config, void *memory, size_t bytes,
                             doa_pipeline **pipeline) {
    size_t needed = 0;
    doa_status status =
        memory && pipeline ? doa_pipeline_size(config, &needed, NULL) : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK || bytes < needed) {
        return status != DOA_OK ? status : DOA_ERROR_WORKSPACE;
    }
    doa_arena arena = doa_arena_over(memory);
    doa_pipeline *self = doa_arena_take(&arena, 1, RESERVED_BYTES);
    parts part = {0};
    lay_out(config, &arena, self, &part);

    status = doa_estimator_init(&part.estimator, part.estimator_memory, part.estimator_bytes,
                                &self->estimator);
    if (status == DOA_OK && part.demodulator_bytes) {
        status = doa_demodulator_init(&part.demodulator, part.demodulator_memory,
                                      part.demodulator_bytes, &self->demodulator);
    }
    if (status == DOA_OK && part.tracker_bytes) {
        status =
            doa_tracker_init(part.tracks, part.tracker_memory, part.tracker_bytes, &self->tracker);
    }
    if (status != DOA_OK) {
        return status;
    }
    for (int sensor = 0; sensor < part.estimator.sensor_count; sensor++) {
        const int channel = part.estimator.channels ? part.estimator.channels[sensor] : sensor;
        if (channel >= 0) {
            doa_mask_add(&self->used, channel);
        }
    }
    if (self->dependence) {
        doa_dependence_init(self->dependence, doa_vector_for(part.estimator.backend), &self->used,
                            self->channel_count);
    }
    if (self->history) {
        memset(self->history, 0, sizeof *self->history);
        self->history->steady_only = config->track;
    }
    describe_sources(config, self);
    doa_gate_init(&self->gate, &self->used, self->channel_count, self->snapshots, &self->band);
    *pipeline = self;
    return DOA_OK;
}

doa_estimator *doa_pipeline_estimator(doa_pipeline *self) {
    return self ? self->estimator : NULL;
}
