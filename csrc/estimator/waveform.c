/* The sources' waveforms, and the frequencies that they show. */
#include <math.h>

#include "estimator/work.h"

/* The correlation of neighbouring snapshots from which a waveform counts as one tone. */
#define TONAL 0.8f

/* Overwrites the cross term with the filters Z root, which give the posterior means. */
static void make_filters(doa_work *work) {
    const int count = work->model.count;
    const doa_product product =
        doa_times(work->sensors, count, count, work->basis, work->root, work->cross);
    work->vector->multiply(&product);
}

/* Filters the block that starts at the given snapshot, and returns its length. */
static int filter_block(const doa_work *work, int first, doa_complex *waveforms) {
    const int count = work->model.count;
    const int taken = doa_fewer(DOA_BLOCK, work->frame.snapshot_count - first);
    work->vector->inner(count, taken, work->sensors, work->cross, doa_block(work, first, taken),
                        waveforms, count, 0);
    return taken;
}

void doa_measure_frequencies(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const int count = work->model.count, total = work->frame.snapshot_count;
    doa_complex *last = (doa_complex *)work->temporary + 2 * work->sensors * DOA_BLOCK;
    doa_complex *block = last + count, *turns = (doa_complex *)work->values;
    const doa_point still = {0, 0};
    make_filters(work);
    for (int k = 0; k < count; k++) {
        turns[k] = last[k] = c_make(0, 0);
    }
    for (int first = 0; first < total; first += DOA_BLOCK) {
        const int taken = filter_block(work, first, block);
        for (int k = 0; k < count; k++) {
            for (int t = 0; t < taken; t++) {
                turns[k] = c_add(turns[k], c_mul_conj(block[t * count + k], last[k]));
                last[k] = block[t * count + k];
            }
        }
    }
    for (int k = 0; k < count; k++) {
        /* A source that fills the band has a turn that is mostly chance, and no offset. */
        const float tone = TONAL * work->waveform[k * count + k].re * (float)(total - 1);
        const float trust = doa_min(c_norm(c_scale(turns[k], 1 / tone)), 1);
        const float offset =
            trust * atan2f(turns[k].im, turns[k].re) / (2 * DOA_PI) * work->frame.rate;
        doa_wave *wave = &work->model.waves[k];
        const float stretch = doa_clamp(1 + offset / estimator->frequency, 0.5f, 2);
        for (int i = 0; i < 2 && estimator->geometry.dimensions < 3; i++) {
            wave->u[i] *= wave->stretch / stretch;
        }
        wave->stretch = stretch;
        doa_move(estimator, wave, still);
    }
    /* A flat array's steering vectors stay as they were, but for its thickness. */
    if (estimator->geometry.dimensions == 3 || !estimator->geometry.periodic) {
        doa_settle(work);
    } else {
        doa_fit_with_ridges(work);
    }
}

static void restore_model(doa_work *work, const doa_result *result) {
    const doa_estimator *estimator = work->estimator;
    for (int m = 0; m < work->sensors; m++) {
        if (doa_mask_has(&result->dead, m) || m == result->suspects[0] ||
            m == result->suspects[1]) {
            work->states[m] = DOA_SENSOR_SUSPECT;
        }
    }
    work->model.count = result->count;
    for (int k = 0; k < result->count; k++) {
        const doa_source *source = &result->sources[k];
        doa_view_own_direction(estimator, source, work->model.waves[k].u);
        work->model.waves[k].stretch = 1 + source->frequency_offset / estimator->frequency;
        work->ridges[k] = doa_min(result->noise_power / source->power, 1e6f);
    }
}

/* The steering vectors have their phase at the centroid; the waveforms have it at the origin. */
static void refer_to_origin(doa_work *work) {
    const doa_geometry *geometry = &work->estimator->geometry;
    for (int k = 0; k < work->model.count; k++) {
        const doa_wave *wave = &work->model.waves[k];
        float metres = 0;
        for (int i = 0; i < 3; i++) {
            for (int j = 0; j < 3; j++) {
                metres += wave->u[i] * doa_dot(geometry->axes[i], geometry->turn[j]) *
                          geometry->centre[j];
            }
        }
        const float cycles = metres * work->estimator->wavenumber * wave->stretch;
        const float angle = 2 * DOA_PI * (cycles - roundf(cycles));
        const doa_complex turn = c_make(cosf(angle), sinf(angle));
        for (int m = 0; m < work->sensors; m++) {
            work->cross[k * work->sensors + m] = c_mul(work->cross[k * work->sensors + m], turn);
        }
    }
}

doa_status doa_waveforms(const doa_estimator *estimator, const doa_frame *frame,
                         const doa_result *result, void *scratch, size_t scratch_bytes,
                         doa_complex *waveforms) {
    doa_status status = doa_check_call(estimator, frame, scratch, scratch_bytes);
    if (status != DOA_OK || !result || result->count < 0 || result->count > estimator->capacity ||
        (result->count > 0 && !waveforms)) {
        return status != DOA_OK ? status : DOA_ERROR_ARGUMENT;
    }
    if (result->count == 0) {
        return DOA_OK;
    }
    doa_work *work = doa_work_open(estimator, scratch);
    work->frame = *frame;
    restore_model(work, result);
    status = doa_prepare(work);
    if (status != DOA_OK) {
        return status;
    }
    for (int k = 0; k < result->count; k++) {
        work->ridges[k] /= work->noise_scale;
    }
    doa_find_posterior(work);
    make_filters(work);
    refer_to_origin(work);
    for (int first = 0; first < frame->snapshot_count; first += DOA_BLOCK) {
        doa_complex *block = waveforms + (ptrdiff_t)first * result->count;
        for (int i = filter_block(work, first, block) * result->count - 1; i >= 0; i--) {
            status = doa_is_finite(block[i].re) && doa_is_finite(block[i].im)
                         ? status
                         : DOA_ERROR_NOT_FINITE;
        }
    }
    return status;
}
