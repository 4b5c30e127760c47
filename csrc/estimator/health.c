/* Finds the sensors that are dead, stuck, miswired or noisier than the rest. */
#include <math.h>

#include "estimator/work.h"

#define SILENT 0.01f    /* of the median sensor's power */
#define OUTLIER 20      /* times the median sensor's misfit, and */
#define GROSS 0.4f      /* this share of the signal's power */
#define UNEVEN 0.1f     /* relative spread of the noise powers that is worth weighting for */
#define FEW_SNAPSHOTS 4 /* below which a sensor can be quiet or constant by chance */

static int is_working(const doa_work *work, int m) {
    return work->states[m] == DOA_SENSOR_WORKING;
}

static float median(const doa_work *work, const float *values) {
    float middle = INFINITY;
    for (int m = 0; m < work->sensors; m++) {
        int balance = 0;
        for (int n = 0; n < work->sensors && is_working(work, m) && values[m] < middle; n++) {
            balance += is_working(work, n) ? (values[n] <= values[m] ? 1 : -1) : 0;
        }
        middle = balance > 0 ? values[m] : middle;
    }
    return middle;
}

static int is_constant(const doa_work *work, int m) {
    const ptrdiff_t channels = work->estimator->channel_count;
    const doa_complex *first = work->frame.snapshots + work->estimator->channels[m];
    for (int t = 1; t < work->frame.snapshot_count; t++) {
        if (first[t * channels].re != first->re || first[t * channels].im != first->im) {
            return 0;
        }
    }
    return 1;
}

/* A fault is one of a few sensors. Where it is most of them, they are all there is to go by. */
static void leave_out(doa_work *work, const float *marks, doa_sensor_state state) {
    int marked = 0, working = 0;
    for (int m = 0; m < work->sensors; m++) {
        working += is_working(work, m);
        marked += is_working(work, m) && marks[m] > 0;
    }
    const int few = state == DOA_SENSOR_SUSPECT ? working - marked >= 2 : 2 * marked < working;
    for (int m = 0; m < work->sensors && marked && few; m++) {
        work->states[m] = is_working(work, m) && marks[m] > 0 ? (uint8_t)state : work->states[m];
    }
}

void doa_screen_sensors(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const int sensors = work->sensors;
    float *values = work->values, least = INFINITY, most = 0;
    if (work->frame.clipped) {
        for (int m = 0; m < sensors; m++) {
            const int channel = estimator->channels[m];
            values[m] = channel >= 0 && doa_mask_has(work->frame.clipped, channel) ? 1 : 0;
        }
        leave_out(work, values, DOA_SENSOR_CLIPPED);
    }
    if (work->frame.snapshot_count >= FEW_SNAPSHOTS) {
        for (int m = 0; m < sensors; m++) {
            values[m] = is_working(work, m) && is_constant(work, m) ? 1 : 0;
        }
        leave_out(work, values, DOA_SENSOR_STUCK);
    }
    for (int m = 0; m < sensors; m++) {
        values[m] = work->covariance[m * sensors + m].re * c_norm(estimator->corrections[m]);
        least = is_working(work, m) ? doa_min(values[m], least) : least;
        most = doa_max(values[m], most);
    }
    const float share = work->snapshots >= FEW_SNAPSHOTS ? SILENT : 1e-8f;
    if (least <= share * most) {
        const float silent = share * median(work, values);
        for (int m = 0; m < sensors; m++) {
            values[m] = values[m] <= silent ? 1 : 0;
        }
        leave_out(work, values, DOA_SENSOR_SUSPECT);
    }
}

/* The diagonal of H: the share of a sensor's own error that stays in its residual. */
static void find_freedom(const doa_work *work, float *freedom) {
    const int sensors = work->sensors;
    for (int m = 0; m < sensors; m++) {
        freedom[m] = 1;
    }
    for (int k = 0; k < work->model.count; k++) {
        for (int m = 0; m < sensors; m++) {
            freedom[m] -= c_norm(work->basis[k * sensors + m]);
        }
    }
    for (int m = 0; m < sensors; m++) {
        freedom[m] = doa_max(freedom[m], 0.05f);
    }
}

static int leave_out_outliers(doa_work *work, const float *freedom) {
    const float gross = GROSS * (work->total - work->left) / (float)work->active;
    float *errors = work->values, worst = 0;
    for (int m = 0; m < work->sensors; m++) {
        errors[m] = work->coherent[m] / (freedom[m] * freedom[m]);
        worst = doa_max(errors[m], worst);
    }
    if (work->model.count == 0 || worst <= gross || work->active - work->model.count < 4) {
        return 0;
    }
    const float bar = doa_max(OUTLIER * median(work, errors), gross);
    for (int m = 0; m < work->sensors; m++) {
        errors[m] = errors[m] > bar ? 1 : 0;
    }
    leave_out(work, errors, DOA_SENSOR_SUSPECT);
    return worst > bar;
}

/* Weighs each sensor by its noise: the residual that follows no source's waveform. */
static int equalise(doa_work *work, const float *freedom) {
    const int sensors = work->sensors;
    const float active = (float)work->active, spare = work->snapshots - (float)work->model.count;
    float *noise = work->values, mean = 0, variance = 0;
    if (work->whitener || spare < FEW_SNAPSHOTS || work->active - work->model.count < 3) {
        return 0;
    }
    for (int m = 0; m < sensors; m++) {
        const float own = work->residual[m * sensors + m].re - work->coherent[m];
        noise[m] = is_working(work, m) ? doa_max(own / freedom[m], 10 * work->rounding) : 0;
        mean += noise[m] / active;
    }
    for (int m = 0; m < sensors; m++) {
        variance += is_working(work, m) ? (noise[m] - mean) * (noise[m] - mean) : 0;
    }
    variance /= mean * mean * (active - 1);
    const float chance = (1 + sqrtf(32 / active) + 10 / active) / spare;
    if (variance < chance + UNEVEN * UNEVEN || work->spread > 3 * mean * active) {
        return 0;
    }
    const float trust = 1 - 1 / (spare * variance);
    for (int m = 0; m < sensors; m++) {
        work->weights[m] /= sqrtf(trust * noise[m] / mean + 1 - trust);
    }
    return 1;
}

int doa_reweigh_sensors(doa_work *work) {
    float *freedom = work->temporary;
    find_freedom(work, freedom);
    return leave_out_outliers(work, freedom) || equalise(work, freedom);
}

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
    /* Coherent sources can cancel at a sensor, which is then quiet and sound. */
    const int expected = predicted + noise > 1e-3f * power;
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
