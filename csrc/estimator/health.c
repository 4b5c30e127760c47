/* Finds the sensors that are dead, stuck, miswired or noisier than the rest. */
#include <math.h>

#include "estimator/work.h"

#define SILENT 0.01f    /* of the median sensor's power */
#define OUTLIER 20      /* times the median sensor's misfit, and */
#define GROSS 0.4f      /* this share of the signal's power */
#define UNEVEN 0.03f    /* relative spread of the noise powers that is worth weighting for */
#define FEW_SNAPSHOTS 4 /* below which a sensor can be quiet or constant by chance */
#define SMALL_ARRAY 12  /* sensors, up to which a reversed one can bend the whole fit */
#define DISTORTED 0.15f

/* The most that unequal noise makes a ghost explain, over the noise: at first, and once weighted.
 */
#define WEAK 10
#define FAINT 1.5f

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

static int leave_out_outliers(doa_work *work) {
    const float gross = GROSS * (work->total - work->left) / (float)work->active;
    float *errors = work->values, *freedom = work->temporary, worst = 0;
    find_freedom(work, freedom);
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

/* Scales the values to a mean of one over the working sensors, and returns their variance. */
static float relative_variance(const doa_work *work, float *values, float *mean) {
    float variance = 0;
    *mean = 0;
    for (int m = 0; m < work->sensors; m++) {
        *mean += is_working(work, m) ? values[m] / (float)work->active : 0;
    }
    for (int m = 0; m < work->sensors; m++) {
        values[m] = is_working(work, m) ? values[m] / *mean : 1;
        variance += (values[m] - 1) * (values[m] - 1);
    }
    return variance / (float)(work->active - 1);
}

/* Whether powers that were each averaged over so many snapshots differ by more than chance. */
static int is_uneven(const doa_work *work, float variance, float snapshots) {
    const float active = (float)work->active;
    return variance >= (1 + sqrtf(32 / active) + 2 / active) / snapshots + UNEVEN * UNEVEN;
}

/* H spreads each sensor's noise over the others: diag E = |H|^2 noise. A few multiplicative
 * steps undo that, and keep the noise positive. */
static void unmix(const doa_work *work, const float *seen, float *noise, float *ratios) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *h = work->square;
    if (count == 0 || work->active > 8 * count) {
        return; /* the spread is then too small to matter */
    }
    doa_product product = doa_times_adjoint(sensors, sensors, count, work->basis, work->basis, h);
    work->vector->multiply(&product);
    for (int m = 0; m < sensors; m++) {
        h[m * sensors + m].re -= 1;
    }
    for (int step = 0; step < 8; step++) {
        for (int m = 0; m < sensors; m++) {
            float mixed = 0;
            for (int n = 0; n < sensors; n++) {
                mixed += c_norm(h[m * sensors + n]) * noise[n];
            }
            ratios[m] = seen[m] / mixed;
        }
        for (int m = 0; m < sensors; m++) {
            noise[m] *= ratios[m];
        }
    }
}

/* Weighs each sensor by its noise: the residual that follows no source's waveform. */
static int equalise(doa_work *work) {
    const int sensors = work->sensors;
    const float spare = work->snapshots - (float)work->model.count;
    float *noise = work->values, *seen = work->temporary, *freedom = seen + sensors, mean = 0;
    if (spare < FEW_SNAPSHOTS || work->active - work->model.count < 3) {
        return 0;
    }
    find_freedom(work, freedom);
    for (int m = 0; m < sensors; m++) {
        const float own = work->residual[m * sensors + m].re - work->coherent[m];
        seen[m] = doa_max(own, 10 * work->rounding * freedom[m]);
        noise[m] = seen[m] / freedom[m];
    }
    const float variance = relative_variance(work, noise, &mean);
    if (!is_uneven(work, variance, spare) || work->spread > 3 * mean * (float)work->active) {
        return 0;
    }
    unmix(work, seen, noise, freedom);
    (void)relative_variance(work, noise, &mean);
    const float trust = 1 - 1 / (spare * variance);
    for (int m = 0; m < sensors; m++) {
        work->weights[m] /= sqrtf(trust * noise[m] + 1 - trust);
    }
    return 1;
}

/* Unequal noise makes weak ghosts, which then hide it. So where the sensors' powers differ, the
 * noise is measured without the weak sources. Returns whether there were any. */
static int set_aside_weak_sources(doa_work *work, float weak) {
    const int count = work->model.count;
    float strongest = 0, mean = 0;
    for (int k = 0; k < count; k++) {
        strongest = doa_max(doa_own_energy(work, k), strongest);
    }
    const float bar = doa_min(weak * work->level, strongest);
    int kept = 0;
    for (int k = 0; k < count; k++) {
        if (doa_own_energy(work, k) >= bar) {
            work->kept.waves[kept++] = work->model.waves[k];
        }
    }
    if (kept == count || work->snapshots < (float)(kept + FEW_SNAPSHOTS)) {
        return 0;
    }
    for (int m = 0; m < work->sensors; m++) {
        work->values[m] = work->covariance[m * work->sensors + m].re;
    }
    if (relative_variance(work, work->values, &mean) * work->snapshots < 1.5f) {
        return 0;
    }
    work->kept.count = kept;
    doa_copy_waves(&work->model, &work->best);
    doa_copy_waves(&work->kept, &work->model);
    doa_settle(work);
    return 1;
}

int doa_reweigh_sensors(doa_work *work, int pass) {
    if (leave_out_outliers(work)) {
        return 1;
    }
    if (work->whitener) {
        return 0;
    }
    const float noise = work->noise;
    const int set_aside = set_aside_weak_sources(work, pass > 1 ? FAINT : WEAK);
    if (equalise(work)) {
        return 1;
    }
    if (set_aside) {
        doa_copy_waves(&work->best, &work->model);
        work->noise = noise;
        doa_settle(work);
    }
    return 0;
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
        const float plain = is_working(work, m) ? power / (weight * weight) : 0;
        sum += plain;
        squares += plain * plain;
    }
    return doa_fits_poorly(work) || squares * (float)work->active < 1.25f * sum * sum;
}
