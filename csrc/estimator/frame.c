/* Conditions the input: maps channels to sensors, calibrates, and weighs or whitens them. */
#include <math.h>
#include <string.h>

#include "estimator/work.h"

/* Of the power at a sensor: a few roundings of single precision. */
#define ROUNDING 1e-6f

/* The lower triangle of the sensors' covariance, from the channels' in the public layout. */
static void gather_matrix(const doa_estimator *estimator, const doa_complex *given,
                          doa_complex *matrix) {
    const int count = estimator->sensor_count;
    for (int j = 0; j < count; j++) {
        for (int i = j; i < count; i++) {
            const int row = estimator->channels[i], column = estimator->channels[j];
            const int known = row >= 0 && column >= 0;
            matrix[j * count + i] =
                known ? given[row * estimator->channel_count + column] : c_make(0, 0);
        }
    }
}

static float trace(int size, const doa_complex *matrix) {
    float sum = 0;
    for (int m = 0; m < size; m++) {
        sum += matrix[m * size + m].re;
    }
    return sum;
}

doa_status doa_check_covariance(const doa_estimator *estimator, const doa_complex *given,
                                doa_complex *spare) {
    const int count = estimator->sensor_count;
    gather_matrix(estimator, given, spare);
    const float total = trace(count, spare);
    float asymmetry = 0;
    for (int j = 0; j < count; j++) {
        for (int i = j; i < count; i++) {
            const int row = estimator->channels[i], column = estimator->channels[j];
            if (row < 0 || column < 0) {
                continue;
            }
            const doa_complex lower = spare[j * count + i];
            const doa_complex miss =
                c_sub(lower, c_conj(given[column * estimator->channel_count + row]));
            if (!doa_is_finite(miss.re) || !doa_is_finite(miss.im)) {
                return DOA_ERROR_NOT_FINITE;
            }
            asymmetry = doa_max(fabsf(miss.re) + fabsf(miss.im), asymmetry);
            spare[j * count + i] = c_scale(lower, 1 / doa_max(total, 1e-35f));
        }
        /* A covariance of few snapshots is singular, and one read from text has few digits. */
        spare[j * count + j].re += 1e-4f;
    }
    if (!doa_is_finite(total)) {
        return DOA_ERROR_RANGE;
    }
    const int valid = asymmetry <= 1e-4f * total && doa_cholesky(count, spare, spare) == DOA_OK;
    return valid ? DOA_OK : DOA_ERROR_NOT_COVARIANCE;
}

doa_status doa_noise_store(doa_estimator *estimator, const doa_complex *noise) {
    const int count = estimator->sensor_count;
    const doa_status status = doa_check_covariance(estimator, noise, estimator->noise);
    gather_matrix(estimator, noise, estimator->noise);
    const float power = trace(count, estimator->noise) / (float)estimator->geometry.working;
    if (status != DOA_OK || !(power > 1e-35f)) {
        return status != DOA_OK ? status : DOA_ERROR_NOT_POSITIVE;
    }
    for (int j = 0; j < count; j++) {
        doa_complex *column = estimator->noise + j * count;
        for (int i = j; i < count; i++) {
            column[i] = c_scale(column[i], 1 / power);
        }
        /* A channel that was dead in the recording must not pass for a perfect one. */
        column[j].re = column[j].re < ROUNDING ? 1 : column[j].re * (1 + 4 * ROUNDING);
    }
    return DOA_OK;
}

static void gather_block(const doa_work *work, int first, int count, const doa_complex *factors,
                         doa_complex *block) {
    const doa_estimator *estimator = work->estimator;
    const int sensors = work->sensors, channels = estimator->channel_count;
    const doa_complex *snapshot = work->frame.snapshots + (ptrdiff_t)first * channels;
    for (int t = 0; t < count; t++, snapshot += channels, block += sensors) {
        for (int m = 0; m < sensors; m++) {
            const int channel = estimator->channels[m];
            const doa_complex value = channel < 0 ? c_make(0, 0) : snapshot[channel];
            block[m] = factors ? c_mul(value, factors[m]) : value;
        }
    }
}

void doa_gather(doa_work *work) {
    const int count = work->frame.snapshot_count;
    if (work->given) {
        gather_matrix(work->estimator, work->given, work->covariance);
        return;
    }
    const int block = work->estimator->mapped ? 2 * DOA_BLOCK : count;
    for (int first = 0; first < count; first += block) {
        const int taken = doa_fewer(block, count - first);
        const doa_complex *snapshots = work->frame.snapshots;
        if (work->estimator->mapped) {
            gather_block(work, first, taken, NULL, work->temporary);
            snapshots = work->temporary;
        }
        doa_add_outer(work->vector, work->sensors, taken, snapshots, 1 / (float)count, first == 0,
                      work->covariance);
    }
}

void doa_apply_factors(const doa_work *work, doa_complex *matrix) {
    const int sensors = work->sensors;
    const doa_complex *factors = work->factors;
    for (int j = 0; j < sensors; j++, matrix += sensors) {
        const doa_complex right = factors[j];
        for (int i = j; i < sensors; i++) {
            matrix[i] = c_mul_conj(c_mul(matrix[i], factors[i]), right);
        }
    }
}

/* The inverse Cholesky factor of the working sensors' noise, scaled to keep steering vectors'
 * length. */
static doa_status prepare_whitener(doa_work *work) {
    const int sensors = work->sensors;
    doa_complex *whitener = work->whitener;
    memcpy(whitener, work->estimator->noise, sizeof *whitener * (size_t)(sensors * sensors));
    doa_apply_factors(work, whitener);
    const float power = trace(sensors, whitener) / (float)work->active;
    for (int m = 0; m < sensors; m++) {
        whitener[m * sensors + m].re += work->weights[m] > 0 ? ROUNDING * power : power;
    }
    const doa_status status = doa_cholesky(sensors, whitener, whitener);
    if (status != DOA_OK) {
        return status;
    }
    doa_cholesky_invert(sensors, whitener, whitener);
    for (int m = 0; m < sensors; m++) {
        whitener[m * sensors + m].re *= work->weights[m];
    }
    float length = 0;
    work->vector->dots(1, sensors * sensors, whitener, whitener, &length);
    const float scale = sqrtf((float)work->active / length);
    for (int i = 0; i < sensors * sensors; i++) {
        whitener[i] = c_scale(whitener[i], scale);
    }
    work->noise_scale = power / (scale * scale);
    return DOA_OK;
}

doa_status doa_prepare(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    float length = 0;
    work->active = work->weighted = 0;
    for (int m = 0; m < work->sensors; m++) {
        const float weight = work->states[m] == DOA_SENSOR_WORKING ? work->weights[m] : 0;
        work->weights[m] = weight;
        work->active += weight > 0;
        work->weighted |= weight != 1;
        length += weight * weight;
    }
    memset(work->thresholds, 0, sizeof work->thresholds);
    work->factored =
        work->weighted || estimator->calibrated || work->reversed >= 0 || work->gain != 1;
    work->noise_scale = 1;
    if (work->active < 2) {
        return DOA_ERROR_CHANNELS;
    }
    if (!work->factored && !work->whitener) {
        return DOA_OK;
    }
    const float scale = sqrtf((float)work->active / length);
    work->noise_scale = 0;
    for (int m = 0; m < work->sensors; m++) {
        const float weight = work->weights[m] *= scale;
        work->factors[m] =
            c_scale(estimator->corrections[m], m == work->reversed ? -weight : weight);
        work->noise_scale += weight > 0 ? 1 / (weight * weight * (float)work->active) : 0;
    }
    const doa_status status = work->whitener ? prepare_whitener(work) : DOA_OK;
    for (int m = 0; m < work->sensors; m++) {
        work->factors[m] = c_scale(work->factors[m], work->gain);
    }
    return status;
}

doa_status doa_condition(doa_work *work) {
    const int sensors = work->sensors;
    const doa_status status = doa_prepare(work);
    if (status != DOA_OK) {
        return status;
    }
    if (work->factored) {
        doa_apply_factors(work, work->covariance);
    }
    if (!doa_snapshots_are_cheaper(work)) {
        doa_mirror(sensors, work->covariance);
    }
    work->total = trace(sensors, work->covariance);
    work->rounding = ROUNDING * work->total / (float)work->active;
    if (work->whitener) {
        doa_product product =
            doa_times(sensors, sensors, sensors, work->whitener, work->covariance, work->square);
        work->vector->multiply(&product);
        product = doa_times_adjoint(sensors, sensors, sensors, work->square, work->whitener,
                                    work->covariance);
        product.lower = 1;
        work->vector->multiply(&product);
        doa_mirror(sensors, work->covariance);
        work->total = doa_max(trace(sensors, work->covariance), work->rounding);
    }
    return DOA_OK;
}

const doa_complex *doa_block(const doa_work *work, int first, int count) {
    doa_complex *block = work->temporary, *whitened = block + work->sensors * DOA_BLOCK;
    if (!work->factored && !work->estimator->mapped && !work->whitener) {
        return work->frame.snapshots + (ptrdiff_t)first * work->sensors;
    }
    gather_block(work, first, count, work->factored ? work->factors : NULL, block);
    if (!work->whitener) {
        return block;
    }
    const doa_product product =
        doa_times(work->sensors, count, work->sensors, work->whitener, block, whitened);
    work->vector->multiply(&product);
    return whitened;
}
