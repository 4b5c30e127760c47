/* Works out from the residual what each source must stand out from: white noise, the misfit that
 * follows the sources' waveforms, isotropic noise, and other sources' spread in frequency. */
#include <math.h>

#include "estimator/work.h"

#define SPEED_ERROR 0.15f   /* the most that is allowed for */
#define DIFFUSE_MARGIN 1.3f /* channel errors and unequal noise bend isotropic noise's pattern */

/* Regresses the residual on the waveforms. By chance they take K of its L snapshots. */
static void find_misfit(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *factor = work->decorrelator, *shared = work->temporary;
    float loading = work->rounding * (float)work->active, energy = 0;
    for (int attempt = 0; attempt < 4; attempt++) {
        for (int i = 0; i < count * count; i++) {
            factor[i] = work->explained[i];
        }
        for (int k = 0; k < count; k++) {
            factor[k * count + k].re += loading;
        }
        if (doa_cholesky(count, factor, factor) == DOA_OK) {
            break;
        }
        loading *= 100;
    }
    doa_cholesky_invert(count, factor, factor);
    const doa_product product =
        doa_times_adjoint(sensors, count, count, work->cross, factor, shared);
    work->vector->multiply(&product);
    for (int k = 0; k < count; k++) {
        for (int m = 0; m < sensors; m++) {
            work->coherent[m] += c_norm(shared[k * sensors + m]);
        }
    }
    for (int m = 0; m < sensors; m++) {
        energy += work->coherent[m];
    }
    if (doa_misfit_shows(work)) {
        const float chance = (float)count / work->snapshots;
        const float white = doa_max(work->left - energy, 0) / (1 - chance) / work->dimensions;
        const float scatter = white * sqrtf((float)count / work->dimensions) / work->snapshots;
        work->misfit = doa_max(work->left / work->dimensions - white - 2 * scatter, 0);
    }
}

/* Whether every source stands above the loudest that isotropic noise could be in any direction. */
static int outshines_diffuse(doa_work *work) {
    const float bound = work->estimator->diffuse_bound;
    const float room = (float)work->active - bound * (float)work->model.count;
    const float bar = work->left * bound * doa_white_threshold(work, work->model.count);
    for (int k = 0; k < work->model.count; k++) {
        if (work->weighted || doa_own_energy(work, k) * room <= bar) {
            return 0;
        }
    }
    return 1;
}

/* product = G Z, for the weighted covariance G of isotropic noise. */
static void multiply_diffuse(const doa_work *work, doa_complex *product, float *planes) {
    const int sensors = work->sensors, count = work->model.count;
    for (int k = 0; k < count; k++) {
        for (int m = 0; m < sensors; m++) {
            product[k * sensors + m] = c_scale(work->basis[k * sensors + m], work->weights[m]);
        }
    }
    for (int part = 0; part < 2; part++) {
        doa_product real = doa_times(sensors, count, sensors, NULL, NULL, NULL);
        real.kind = DOA_PRODUCT_REAL;
        real.a = work->estimator->diffuse;
        real.b = (const float *)product + part;
        real.b_down = 2;
        real.b_across = 2 * sensors;
        real.c = planes + part * sensors * count;
        work->vector->multiply(&real);
    }
    for (int k = 0; k < count; k++) {
        for (int m = 0, i = k * sensors; m < sensors; m++, i++) {
            product[i] = c_scale(c_make(planes[i], planes[sensors * count + i]), work->weights[m]);
        }
    }
}

/* Fits E with white noise and a multiple of H G H by least squares. On a small array a ghost can
 * take up all that would show such noise, so the fit's own error adds to the noise's scatter. */
static void allow_for_diffuse(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    const float *weights = work->weights, dimensions = work->dimensions;
    doa_complex *spread = work->temporary, *seen = spread + 2 * sensors * count;
    multiply_diffuse(work, spread, (float *)(spread + sensors * count));
    work->vector->inner(count, count, sensors, work->basis, spread, seen, count, 0);

    float match = 0, square = 0, mean = (float)work->active, outside = 0, inside = 0;
    for (int n = 0; n < sensors; n++) {
        for (int m = n; m < sensors; m++) {
            const float g = work->estimator->diffuse[n * sensors + m] * weights[m] * weights[n];
            const float both = m > n ? 2 * g : g;
            match += both * work->residual[n * sensors + m].re;
            square += both * g;
        }
    }
    work->vector->dots(1, sensors * count, spread, spread, &outside);
    work->vector->dots(1, count * count, seen, seen, &inside);
    for (int k = 0; k < count; k++) {
        mean -= seen[k * count + k].re;
    }
    mean /= dimensions;
    const float variation = square - 2 * outside + inside - dimensions * mean * mean;
    const float excess = match - work->left * mean, least = 1e-5f * square;
    const float all = work->level / doa_max(mean, 1e-6f);
    const float power = doa_clamp(excess / doa_max(variation, least), -all, all);
    if (variation >= least && excess >= 2 * work->level * sqrtf(variation / work->snapshots)) {
        work->dimensions /=
            1 + power * power * variation / (work->level * work->level * dimensions);
    }
    const float scatter = work->level * (1 - 1 / doa_white_threshold(work, count));
    const doa_product product = doa_times(count, count, count, seen, work->root, spread);
    work->vector->multiply(&product);
    work->vector->dots(count, count, work->root, spread, work->values);
    for (int k = 0; k < count; k++) {
        const float louder = doa_max(work->values[k] / work->variances[k] - mean, 0);
        const float doubt = scatter * (sqrtf(1 + louder * louder / doa_max(variation, least)) - 1);
        work->levels[k] += doa_clamp(DIFFUSE_MARGIN * power * louder + doubt, 0, all * louder);
    }
}

/* A source at another frequency, or in a medium of another speed, leaves a residual along the
 * derivative of its steering vector. At worst it lies wholly at the band's edge. */
static void allow_for_stretch(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    const float edge = work->frame.bandwidth / work->estimator->frequency / 2;
    doa_complex *radial = work->temporary, *parts = radial + sensors, *leaks = parts + count;
    for (int j = 0; j < count; j++) {
        const doa_wave *wave = &work->model.waves[j];
        const float power = work->waveform[j * count + j].re;
        float length = 0;
        doa_slope(work, wave, wave->u, work->steering + j * sensors, radial);
        work->vector->dots(1, sensors, radial, radial, &length);
        work->spread += power * edge * edge * length;
        work->vector->inner(count, 1, sensors, work->basis, radial, parts, count, 0);
        work->vector->inner(count, 1, count, work->root, parts, leaks, count, 0);
        for (int k = 0; k < count; k++) {
            const float leak = power * c_norm(leaks[k]) / work->variances[k];
            work->levels[k] += edge * edge * leak;
            /* A flat array takes a wrong speed for another direction, and is left with nothing. */
            work->speed_leaks[k] +=
                work->estimator->geometry.dimensions == 3 ? SPEED_ERROR * SPEED_ERROR * leak : 0;
        }
    }
}

/* The noise that the arithmetic adds: that of R, or the far smaller one of the steering vectors.
 * A search that compares values finds a peak only to the root of their precision. */
float doa_least_level(const doa_work *work) {
    if (doa_follows_paper(work->estimator)) {
        return work->rounding * (float)work->active;
    }
    return work->given ? work->rounding : 1e-3f * work->rounding * (float)work->active;
}

void doa_assess(doa_work *work) {
    const int count = work->model.count;
    work->dimensions = (float)(work->active - count);
    work->level = doa_max(work->left / work->dimensions, doa_least_level(work));
    work->misfit = work->spread = 0;
    for (int m = 0; m < work->sensors; m++) {
        work->coherent[m] = 0;
    }
    for (int k = 0; k < count; k++) {
        work->levels[k] = work->level;
        work->speed_leaks[k] = 0;
    }
    if (count == 0) {
        return;
    }
    find_misfit(work);
    if (work->estimator->false_alarm < 1 && !work->whitener && !outshines_diffuse(work)) {
        allow_for_diffuse(work);
    }
    if (work->estimator->false_alarm < 1 &&
        (work->frame.bandwidth > 0 || work->estimator->geometry.dimensions == 3)) {
        allow_for_stretch(work);
    }
}
