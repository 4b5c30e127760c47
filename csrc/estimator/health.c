/* Finds the sensors that are dead, stuck or miswired. */
#include <math.h>

#include "estimator/work.h"

#define SILENT 0.01f    /* of the median sensor's power */
#define OUTLIER 20      /* times the median sensor's misfit, and */
#define GROSS 0.4f      /* this share of the signal's power */
#define FEW_SNAPSHOTS 4 /* below which a sensor can be quiet or constant by chance */
#define SMALL_ARRAY 12  /* sensors, up to which a reversed one can bend the whole fit */
#define DISTORTED 0.15f

static float median(const doa_work *work, const float *values) {
    float middle = FLT_MAX;
    for (int m = 0; m < work->sensors; m++) {
        int balance = 0;
        for (int n = 0; n < work->sensors && doa_is_working(work, m) && values[m] < middle; n++) {
            balance += doa_is_working(work, n) ? (values[n] <= values[m] ? 1 : -1) : 0;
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
        working += doa_is_working(work, m);
        marked += doa_is_working(work, m) && marks[m] > 0;
    }
    const int few = state == DOA_SENSOR_SUSPECT ? working - marked >= 2 : 2 * marked < working;
    for (int m = 0; m < work->sensors && marked && few; m++) {
        work->states[m] =
            doa_is_working(work, m) && marks[m] > 0 ? (uint8_t)state : work->states[m];
    }
}

void doa_screen_sensors(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const int sensors = work->sensors;
    float *values = work->values, least = FLT_MAX, most = 0;
    if (work->frame.clipped) {
        for (int m = 0; m < sensors; m++) {
            const int channel = estimator->channels[m];
            values[m] = channel >= 0 && doa_mask_has(work->frame.clipped, channel) ? 1 : 0;
        }
        leave_out(work, values, DOA_SENSOR_CLIPPED);
    }
    if (work->frame.snapshot_count >= FEW_SNAPSHOTS) {
        for (int m = 0; m < sensors; m++) {
            values[m] = doa_is_working(work, m) && is_constant(work, m) ? 1 : 0;
        }
        leave_out(work, values, DOA_SENSOR_STUCK);
    }
    for (int m = 0; m < sensors; m++) {
        values[m] = work->covariance[m * sensors + m].re * c_norm(estimator->corrections[m]);
        least = doa_is_working(work, m) ? doa_min(values[m], least) : least;
        most = doa_max(values[m], most);
    }
    /* Three or four sensors cannot show afterwards whether a quiet one merely sat in a null. */
    const float quiet = estimator->geometry.working > 4 ? SILENT : SILENT / 10;
    const float share = work->snapshots >= FEW_SNAPSHOTS ? quiet : 1e-8f;
    if (least <= share * most) {
        const float silent = share * median(work, values);
        for (int m = 0; m < sensors; m++) {
            values[m] = values[m] <= silent ? 1 : 0;
        }
        leave_out(work, values, DOA_SENSOR_SUSPECT);
    }
}

int doa_leave_out_outliers(doa_work *work) {
    const float gross = GROSS * (work->total - work->left) / (float)work->active;
    float *errors = work->values, *freedom = work->temporary, worst = 0;
    doa_find_freedom(work, freedom);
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

float doa_distortion(const doa_work *work) {
    const int count = work->model.count;
    float waves = 0, rest = work->misfit * (float)(work->active - count);
    for (int k = 0; k < count; k++) {
        const float energy = doa_max(work->explained[k * count + k].re - work->level, 0);
        *(doa_echoes(work, k) ? &rest : &waves) += energy;
    }
    return waves > 0 ? rest / (rest + waves) : 1;
}

int doa_may_be_reversed(const doa_work *work) {
    const int spare = work->active - 1 - work->estimator->geometry.angles;
    if (spare < 2 || work->active > SMALL_ARRAY || work->snapshots < FEW_SNAPSHOTS ||
        work->model.count == 0 || doa_distortion(work) < DISTORTED) {
        return 0;
    }
    /* True echoes interfere, and make some sensors louder than others. */
    float sum = 0, squares = 0;
    for (int m = 0; m < work->sensors; m++) {
        const float weight = work->weights[m], power = work->covariance[m * work->sensors + m].re;
        const float plain = doa_is_working(work, m) ? power / (weight * weight) : 0;
        sum += plain;
        squares += plain * plain;
    }
    return doa_fits_poorly(work) || squares * (float)work->active < 1.25f * sum * sum;
}
