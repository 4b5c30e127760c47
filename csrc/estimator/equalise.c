/* Weighs each sensor by its noise. Unequal noise makes ghosts, which then take up the noise that
 * would show them, so it is measured without the sources that could be such ghosts. */
#include <math.h>

#include "estimator/work.h"

#define UNEVEN 0.03f /* relative spread of the noise powers that is worth weighting for */
#define ROUGH 0.2f   /* their relative variance, from which one pass leaves the weights unsure */
#define FEW_SPARE 4  /* snapshots beyond the sources, below which the noise powers do not show */

/* Scales the values to a mean of one over the working sensors, and returns their variance. */
static float relative_variance(const doa_work *work, float *values, float *mean) {
    float sum = 0, variance = 0;
    for (int m = 0; m < work->sensors; m++) {
        sum += doa_is_working(work, m) ? values[m] : 0;
    }
    *mean = sum / (float)work->active;
    const float scale = 1 / *mean;
    for (int m = 0; m < work->sensors; m++) {
        values[m] = doa_is_working(work, m) ? values[m] * scale : 1;
        variance += (values[m] - 1) * (values[m] - 1);
    }
    return variance / (float)(work->active - 1);
}

/* H spreads each sensor's noise over the others: diag E = |H|^2 noise. Multiplicative steps undo
 * that, and keep the noise positive. They take longer the more of the array the sources fill. */
static void unmix(const doa_work *work, const float *seen, float *noise, float *mixed) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *h = work->square;
    doa_product product = doa_times_adjoint(sensors, sensors, count, work->basis, work->basis, h);
    work->vector->multiply(&product);
    for (int m = 0; m < sensors; m++) {
        h[m * sensors + m].re -= 1;
    }
    for (int i = 0; i < sensors * sensors; i++) {
        ((float *)h)[i] = c_norm(h[i]);
    }
    product = doa_times(sensors, 1, sensors, h, NULL, NULL);
    product.kind = DOA_PRODUCT_REAL;
    product.b = noise;
    product.c = mixed;
    for (int steps = 2 + 64 * count / (work->active - count); steps > 0; steps--) {
        work->vector->multiply(&product);
        for (int m = 0; m < sensors; m++) {
            noise[m] *= seen[m] / mixed[m];
        }
    }
}

/* The noise is the residual that follows no source's waveform. Returns whether it is uneven. */
static int reweigh(doa_work *work) {
    const int sensors = work->sensors;
    const float spare = work->snapshots - (float)work->model.count, active = (float)work->active;
    float *noise = work->values, *seen = work->temporary, *freedom = seen + sensors, mean = 0;
    if (spare < FEW_SPARE || work->active - work->model.count < 2) {
        return 0;
    }
    doa_find_freedom(work, freedom);
    for (int m = 0; m < sensors; m++) {
        const float own = work->residual[m * sensors + m].re - work->coherent[m];
        seen[m] = doa_max(own, 10 * work->rounding * freedom[m]);
        noise[m] = seen[m] / freedom[m];
    }
    const float variance = relative_variance(work, noise, &mean);
    const float by_chance = (1 + sqrtf(32 / active) + 2 / active) / spare;
    if (variance < by_chance + UNEVEN * UNEVEN || work->spread > 3 * mean * active) {
        return 0;
    }
    if (work->model.count > 0) {
        unmix(work, seen, noise, freedom);
        (void)relative_variance(work, noise, &mean);
    }
    const float trust = 1 - 1 / (spare * variance);
    for (int m = 0; m < sensors; m++) {
        work->weights[m] /= sqrtf(trust * noise[m] + 1 - trust);
    }
    work->trusted = work->model.count + (variance < ROUGH);
    return 1;
}

/* The energy up to which each source could be unequal noise, left in values. A sensor's noise is at
 * most its residual over the square of its freedom. */
static const float *find_bars(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *filters = work->temporary, *weighed = filters + sensors * count;
    float *most = work->values;
    doa_find_freedom(work, most);
    for (int m = 0; m < sensors; m++) {
        const float seen = work->residual[m * sensors + m].re;
        most[m] = doa_max(seen, work->level * most[m]) / (most[m] * most[m]);
    }
    const doa_product product = doa_times(sensors, count, count, work->basis, work->root, filters);
    work->vector->multiply(&product);
    for (int k = 0; k < count; k++) {
        for (int m = 0; m < sensors; m++) {
            weighed[k * sensors + m] = c_scale(filters[k * sensors + m], most[m]);
        }
    }
    float *bars = work->values;
    work->vector->dots(count, sensors, filters, weighed, bars);
    for (int k = 0; k < count; k++) {
        bars[k] *= doa_white_threshold(work, count) / work->variances[k];
    }
    return bars;
}

/* Takes out the source that unequal noise could best account for. Returns whether there is one. */
static int set_aside(doa_work *work) {
    const float *bars = find_bars(work);
    float lowest = 1;
    int ghost = -1;
    for (int k = 0; k < work->model.count; k++) {
        const float margin = doa_own_energy(work, k) / bars[k];
        ghost = margin < lowest ? k : ghost;
        lowest = doa_min(margin, lowest);
    }
    if (ghost < 0) {
        ghost = doa_weakest_crowded(work);
        return ghost >= 0 && doa_merge(work, ghost, bars[ghost]);
    }
    doa_remove_wave(&work->model, ghost);
    doa_settle(work);
    return 1;
}

/* A real source that is set aside bends the weights. It is found in spite of them, and one more
 * source is trusted each time, so the next weights are right. */
int doa_equalise(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const int count = work->model.count;
    const int doubts = estimator->false_alarm < 1 && estimator->method != DOA_METHOD_NETWORK;
    const float noise = work->noise;
    if (work->whitener || work->snapshots < FEW_SPARE) {
        return 0;
    }
    doa_copy_waves(&work->model, &work->best);
    for (int trusted = doubts ? doa_fewer(work->trusted, count) : count; trusted <= count;) {
        while (work->model.count > trusted && set_aside(work)) {
        }
        const int kept = work->model.count;
        if (reweigh(work)) {
            return 1;
        }
        if (kept == count) {
            break;
        }
        doa_copy_waves(&work->best, &work->model);
        work->noise = noise;
        doa_settle(work);
        trusted = doa_more(work->weighted ? kept : count - 1, trusted) + 1;
    }
    return 0;
}
