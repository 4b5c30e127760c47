/* Lays out the scratch of one estimate. */
#include <math.h>
#include <string.h>

#include "estimator/work.h"

#define WORK_BYTES 576
DOA_FITS(doa_work, WORK_BYTES);

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static void lay_out(const doa_estimator *estimator, doa_arena *arena, doa_work *work) {
    const size_t m = (size_t)estimator->sensor_count, k = (size_t)estimator->capacity;
    const size_t n = k * (size_t)estimator->geometry.angles, pair = sizeof(doa_complex);
    /* The long columns come first, where they keep the arena's alignment. */
    work->covariance = doa_arena_take(arena, m * m, pair);
    work->square = doa_arena_take(arena, m * m, pair);
    work->whitener = estimator->whitens ? doa_arena_take(arena, m * m, pair) : NULL;
    work->steering = doa_arena_take(arena, m * k, pair);
    work->basis = doa_arena_take(arena, m * k, pair);
    work->cross = doa_arena_take(arena, m * k, pair);
    work->column = doa_arena_take(arena, m, pair);
    work->factors = doa_arena_take(arena, m, pair);

    const size_t for_slopes = 2 * m * k + larger(m, n) * k + k * k;
    const size_t for_blocks =
        larger((2 * m + k) * DOA_BLOCK + k, doa_probe_values(estimator, DOA_BLOCK));
    const size_t bytes = larger(larger(for_slopes, for_blocks) * pair, doa_scan_bytes(estimator));
    work->temporary = doa_arena_take(arena, bytes, 1);

    work->curvature = doa_arena_take(arena, n * n, pair);
    work->root = doa_arena_take(arena, k * k, pair);
    work->explained = doa_arena_take(arena, k * k, pair);
    work->waveform = doa_arena_take(arena, k * k, pair);
    work->decorrelator = doa_arena_take(arena, k * k, pair);
    work->model.waves = doa_arena_take(arena, k, sizeof(doa_wave));
    work->best.waves = doa_arena_take(arena, k, sizeof(doa_wave));
    work->kept.waves = doa_arena_take(arena, k, sizeof(doa_wave));
    work->before_step.waves = doa_arena_take(arena, k, sizeof(doa_wave));
    work->peaks = doa_arena_take(arena, k, sizeof(doa_peak));
    work->ridges = doa_arena_take(arena, k, sizeof(float));
    work->variances = doa_arena_take(arena, k, sizeof(float));
    work->levels = doa_arena_take(arena, k, sizeof(float));
    work->speed_leaks = doa_arena_take(arena, k, sizeof(float));
    work->weights = doa_arena_take(arena, m, sizeof(float));
    work->coherent = doa_arena_take(arena, m, sizeof(float));
    work->values = doa_arena_take(arena, larger(m, 2 * k), sizeof(float));
    work->proposal = doa_arena_take(arena, estimator->proposal_bytes, 1);
    work->states = doa_arena_take(arena, m, 1);
}

size_t doa_work_bytes(const doa_estimator *estimator) {
    doa_arena arena = doa_arena_over(NULL);
    doa_work work;
    doa_arena_take(&arena, 1, WORK_BYTES);
    lay_out(estimator, &arena, &work);
    return doa_arena_bytes(&arena);
}

doa_work *doa_work_open(const doa_estimator *estimator, void *scratch) {
    doa_arena arena = doa_arena_over(scratch);
    doa_work *work = doa_arena_take(&arena, 1, WORK_BYTES);
    memset(work, 0, sizeof *work);
    lay_out(estimator, &arena, work);
    work->estimator = estimator;
    work->vector = estimator->vector;
    work->sensors = estimator->sensor_count;
    work->reversed = -1;
    work->gain = 1;
    for (int m = 0; m < work->sensors; m++) {
        work->weights[m] = 1;
        work->states[m] = estimator->channels[m] < 0 ? DOA_SENSOR_EXCLUDED : DOA_SENSOR_WORKING;
    }
    return work;
}

static int is_amount(float value) {
    return value >= 0 && doa_is_finite(value);
}

doa_status doa_check_call(const doa_estimator *estimator, const doa_frame *frame,
                          const void *scratch, size_t scratch_bytes) {
    if (!estimator || !scratch || !frame || !frame->snapshots || frame->snapshot_count < 1 ||
        !is_amount(frame->independent) || !is_amount(frame->rate) || !is_amount(frame->bandwidth)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (frame->snapshot_count > DOA_MAX_SNAPSHOTS) {
        return DOA_ERROR_LIMIT;
    }
    return scratch_bytes < estimator->scratch_bytes ? DOA_ERROR_WORKSPACE : DOA_OK;
}
