/* Says what is wrong with each sensor that was left out, from what the others predict for it. */
#include "estimator/work.h"

/* Fits the model again with plain weights, against an R that still has the sensors left out. */
static void fit_beside_suspects(doa_work *work) {
    work->whitener = NULL;
    for (int m = 0; m < work->sensors; m++) {
        work->weights[m] = 1;
    }
    doa_prepare(work);
    for (int m = 0; m < work->sensors; m++) {
        const float sign = m == work->reversed ? -1 : 1;
        work->factors[m] = c_scale(work->estimator->corrections[m], sign * work->gain);
    }
    doa_gather(work);
    doa_apply_factors(work, work->covariance);
    doa_mirror(work->sensors, work->covariance);
    doa_fit_with_ridges(work);
    work->weighted = 0;
    for (int k = 0; k < work->model.count; k++) {
        doa_steer(work, &work->model.waves[k], work->steering + k * work->sensors);
    }
}

/* Regresses sensor m's data on what the others predict at sensor n's place. Gives the power of
 * that prediction, and returns the gain. */
static doa_complex gain_as(const doa_work *work, int m, int n, float *predicted) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *row = work->temporary, shared = c_make(0, 0);
    *predicted = 0;
    for (int k = 0; k < count; k++) {
        row[k] = c_make(0, 0);
        for (int l = 0; l <= k; l++) {
            row[k] = c_add(row[k],
                           c_mul_conj(work->steering[l * sensors + n], work->root[l * count + k]));
        }
        shared = c_add(shared, c_mul_conj(work->cross[k * sensors + m], row[k]));
    }
    for (int k = 0; k < count; k++) {
        for (int l = 0; l < count; l++) {
            *predicted += c_mul_conj(c_mul(row[k], work->explained[l * count + k]), row[l]).re;
        }
    }
    return c_scale(shared, 1 / doa_max(*predicted, work->rounding));
}

static int is_near(doa_complex gain, float value) {
    return c_norm(c_make(gain.re - value, gain.im)) < 0.25f;
}

static int swapped_with(const doa_work *work, int m) {
    float predicted = 0;
    for (int n = 0; n < work->sensors; n++) {
        if (n != m && work->states[n] == DOA_SENSOR_SUSPECT &&
            is_near(gain_as(work, m, n, &predicted), 1) &&
            is_near(gain_as(work, n, m, &predicted), 1)) {
            return n;
        }
    }
    return -1;
}

static void blame(doa_result *result, doa_misfit misfit, int sensor, int other) {
    if (result->suspects[0] < 0 ||
        (result->misfit == DOA_MISFIT_UNKNOWN && misfit != DOA_MISFIT_UNKNOWN)) {
        result->misfit = (int32_t)misfit;
        result->suspects[0] = sensor;
        result->suspects[1] = other;
    }
}

static void diagnose(const doa_work *work, int m, float noise, doa_result *result) {
    float predicted = 0;
    const doa_complex gain = gain_as(work, m, m, &predicted);
    const float observed = work->covariance[m * work->sensors + m].re;
    const float power = work->total / (float)work->active;
    /* Coherent sources can cancel at a sensor, which is then quiet, sound and hard to predict. */
    const int expected = predicted + noise > 0.25f * power;
    const float unexplained = doa_max(observed - c_norm(gain) * predicted, noise);
    const int telling = predicted * work->snapshots > 30 * unexplained;
    if (expected && observed < 0.1f * (predicted + noise)) {
        doa_mask_add(&result->dead, m);
    } else if (expected && telling && !is_near(gain, 1)) {
        const int other = swapped_with(work, m);
        if (other >= 0) {
            blame(result, DOA_MISFIT_SWAPPED, m, other);
        } else if (is_near(gain, -1)) {
            blame(result, DOA_MISFIT_REVERSED, m, -1);
        } else if (c_norm(gain) < 0.1f) {
            doa_mask_add(&result->dead, m);
        } else {
            blame(result, DOA_MISFIT_UNKNOWN, m, -1);
        }
    }
}

void doa_diagnose_sensors(doa_work *work, doa_result *result) {
    const float noise = work->level * work->noise_scale;
    int fitted = 0;
    if (work->reversed >= 0) {
        blame(result, DOA_MISFIT_REVERSED, work->reversed, -1);
    }
    for (int m = 0; m < work->sensors; m++) {
        const int channel = work->estimator->channels[m];
        if (work->frame.clipped && channel >= 0 && doa_mask_has(work->frame.clipped, channel)) {
            doa_mask_add(&result->clipped, m);
        } else if (work->states[m] == DOA_SENSOR_STUCK) {
            doa_mask_add(&result->dead, m);
        } else if (work->states[m] == DOA_SENSOR_SUSPECT) {
            if (!fitted++) {
                fit_beside_suspects(work);
            }
            diagnose(work, m, noise, result);
        }
    }
}
