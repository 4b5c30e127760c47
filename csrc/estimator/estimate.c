/* One estimate from start to end: condition, learn, attend to the sensors, report. */
#include <math.h>
#include <string.h>

#include "estimator/work.h"
#include "network/method.h"

#define MOST_PASSES 6

static void clear(doa_result *result) {
    memset(result, 0, offsetof(doa_result, sources));
    result->fit = 1;
    result->suspects[0] = result->suspects[1] = -1;
}

/* Why a frame's power came out as zero, tiny, huge or NaN. DOA_PENDING stands for a frame of zeros.
 */
static doa_status explain_power(const doa_work *work, float power) {
    const doa_estimator *estimator = work->estimator;
    const doa_complex *snapshot = work->frame.snapshots;
    int silent = doa_is_within(power, 0, 0);
    for (int t = 0; t < work->frame.snapshot_count; t++, snapshot += estimator->channel_count) {
        for (int m = 0; m < work->sensors; m++) {
            const int channel = estimator->channels[m];
            const doa_complex value = channel < 0 ? c_make(0, 0) : snapshot[channel];
            if (!doa_is_finite(value.re) || !doa_is_finite(value.im)) {
                return DOA_ERROR_NOT_FINITE;
            }
            silent = silent && value.re == 0 && value.im == 0;
        }
    }
    return silent ? DOA_PENDING : DOA_ERROR_RANGE;
}

/* Sets the gain, a power of two so that scaling the data changes no rounding. */
static doa_status normalise(doa_work *work) {
    float power = 0;
    for (int m = 0; m < work->sensors; m++) {
        const float own =
            work->covariance[m * work->sensors + m].re * c_norm(work->estimator->corrections[m]);
        power += work->states[m] == DOA_SENSOR_WORKING ? own : 0;
    }
    power /= (float)work->sensors;
    if (!doa_is_within(power, 1e-30f, 1e30f)) {
        return explain_power(work, power);
    }
    work->gain = 1;
    if (power < 1e-4f || power > 1e4f) {
        int exponent = 0;
        (void)frexpf(power, &exponent);
        work->gain = ldexpf(1, -exponent / 2);
    }
    return DOA_OK;
}

static doa_status learn_afresh(doa_work *work, int gathered) {
    if (!gathered) {
        doa_gather(work);
    }
    const doa_status status = doa_condition(work);
    if (status == DOA_OK) {
        work->model.count = 0;
        (!DOA_SMALL && work->estimator->proposer_bytes ? doa_learn_from_proposal : doa_learn)(work);
    }
    return status;
}

/* On a small array a reversed sensor leaves no outlier: the fit bends to it, or a few coherent
 * sources absorb it. So each is tried, and one must stand out. */
static doa_status try_reversals(doa_work *work) {
    if (!doa_may_be_reversed(work)) {
        return DOA_OK;
    }
    const float before = doa_distortion(work);
    float best = 1, second = 1;
    int culprit = -1;
    for (int m = 0; m < work->sensors; m++) {
        work->reversed = m;
        if (work->states[m] == DOA_SENSOR_WORKING && learn_afresh(work, 0) == DOA_OK) {
            const float distortion = doa_distortion(work);
            second = doa_min(doa_max(distortion, best), second);
            culprit = distortion < best ? m : culprit;
            best = doa_min(distortion, best);
        }
    }
    work->reversed = best < before / 3 && 2 * best + 0.01f < second ? culprit : -1;
    return learn_afresh(work, 0);
}

/* Reports, and adds the best directions in view, significant or not, until a known count is met. */
static void complete(doa_work *work, doa_result *result) {
    const doa_estimator *estimator = work->estimator;
    const int most = doa_fewer(estimator->capacity, work->active - 1);
    int outside = doa_write_result(work, result);
    for (int round = 0; result->count < estimator->sources && round < 3 * most; round++) {
        const int count = result->count;
        doa_wave wave;
        if (work->model.count == most) {
            doa_remove_wave(&work->model, outside);
        }
        doa_fit(work);
        doa_residual(work);
        if (!doa_find_peak_in_view(work, &wave)) {
            float u[3];
            doa_view_sample(estimator, round, u);
            wave = doa_wave_from(u);
        }
        work->model.waves[work->model.count++] = wave;
        doa_copy_waves(&work->model, &work->kept);
        doa_settle(work);
        outside = doa_write_result(work, result);
        if (result->count <= count) { /* refining took a source out of view, or deleted it */
            doa_copy_waves(&work->kept, &work->model);
            doa_fit(work);
            doa_residual(work);
            doa_assess(work);
            outside = doa_write_result(work, result);
        }
    }
}

static doa_status estimate(doa_work *work, doa_result *result) {
    doa_gather(work);
    doa_status status = normalise(work);
    if (status == DOA_OK) {
        doa_screen_sensors(work);
        status = normalise(work); /* again: a sensor that was left out may have been the loud one */
    }
    if (status != DOA_OK) {
        return status == DOA_PENDING ? DOA_OK : status;
    }
    if (!DOA_SMALL && work->estimator->proposer_bytes) {
        doa_propose(work);
    }
    status = learn_afresh(work, 1);
    for (int pass = 1; status == DOA_OK && pass < MOST_PASSES; pass++) {
        if (!doa_leave_out_outliers(work) && !doa_equalise(work)) {
            break;
        }
        status = learn_afresh(work, 0);
    }
    status = status == DOA_OK ? try_reversals(work) : status;
    if (status != DOA_OK || work->estimator->sources >= work->active) {
        return status != DOA_OK ? status : DOA_ERROR_TOO_MANY_SOURCES;
    }
    if (work->model.count < work->estimator->sources) {
        complete(work, result);
    }
    if (work->frame.rate > 0 && work->frame.snapshot_count > 1 && work->model.count > 0) {
        doa_measure_frequencies(work);
    }
    complete(work, result);
    doa_diagnose_sensors(work, result);
    return DOA_OK;
}

doa_status doa_estimate(const doa_estimator *estimator, const doa_frame *frame, void *scratch,
                        size_t scratch_bytes, doa_result *result) {
    if (!result) {
        return DOA_ERROR_ARGUMENT;
    }
    clear(result);
    const doa_status status = doa_check_call(estimator, frame, scratch, scratch_bytes);
    if (status != DOA_OK) {
        return status;
    }
    doa_work *work = doa_work_open(estimator, scratch);
    const float count = (float)frame->snapshot_count;
    work->frame = *frame;
    work->snapshots = frame->independent > 0 ? doa_clamp(frame->independent, 1, count) : count;
    return estimate(work, result);
}

doa_status doa_estimate_covariance(const doa_estimator *estimator, const doa_complex *covariance,
                                   float snapshots, void *scratch, size_t scratch_bytes,
                                   doa_result *result) {
    if (!result) {
        return DOA_ERROR_ARGUMENT;
    }
    clear(result);
    const doa_frame frame = {covariance, 1, snapshots, 0, 0, NULL};
    doa_status status = doa_check_call(estimator, &frame, scratch, scratch_bytes);
    if (status != DOA_OK || snapshots < 1) {
        return status != DOA_OK ? status : DOA_ERROR_ARGUMENT;
    }
    doa_work *work = doa_work_open(estimator, scratch);
    work->given = covariance;
    /* Past this many, the noise's scatter is below the rounding of single precision. */
    work->snapshots = doa_min(snapshots, DOA_MAX_SNAPSHOTS);
    status = doa_check_covariance(estimator, covariance, work->square);
    return status != DOA_OK ? status : estimate(work, result);
}
