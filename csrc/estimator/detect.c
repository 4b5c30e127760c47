/* Decides which of the fitted sources are real.
 *
 * A source must explain more energy than a search through noise would. Three things beside white
 * noise look like sources, and each raises the bar only where it can act:
 *   - isotropic noise is louder in some directions than in others;
 *   - a source of some bandwidth spreads along the derivative of its steering vector in frequency;
 *   - channel errors leak a source into other directions. The leak has its parent's waveform, so it
 *     does not average over snapshots, and it vanishes once that waveform is projected out.
 */
#include <math.h>

#include "estimator/work.h"

/* Channel errors leak up to this share of the signal's power into one dimension of the residual
 * (about 10 degrees), and the highest of their ghosts has up to this many times the mean. */
#define PLAUSIBLE_MISFIT 0.03f
#define HIGHEST_GHOST 14
#define SMOOTH_GHOST 2 /* its power, over the misfit that remains */

/* A wrong speed is allowed for up to this error, and up to this share of the signal in a ghost. */
#define SPEED_ERROR 0.15f
#define SPEED_GHOST 0.1f

#define POOR_FIT 0.85f
#define CROWDED 2 /* a source's posterior variance, over what it would have alone */

/* A whitener made from N snapshots adds its own scatter, and leaves M / N more noise on a peak. */
static float threshold(const doa_work *work, float snapshots, float dimensions, int others) {
    const float recorded = work->estimator->noise_snapshots;
    if (recorded == 0) {
        return doa_threshold(work->estimator, snapshots, dimensions, others);
    }
    const float worth = doa_max(snapshots / (1 + snapshots / recorded), 1);
    return doa_threshold(work->estimator, worth, dimensions, others) /
           (1 - (float)work->active / recorded);
}

float doa_white_threshold(doa_work *work, int count) {
    if (work->thresholds[count] == 0) {
        work->thresholds[count] =
            threshold(work, work->snapshots, (float)(work->active - count), count - 1);
    }
    return work->thresholds[count];
}

float doa_model_threshold(doa_work *work) {
    const int count = work->model.count;
    const float white = doa_white_threshold(work, count);
    if (work->dimensions >= (float)(work->active - count)) {
        return white;
    }
    /* Noise that is not white has fewer dimensions to measure its level by, but no fewer unknowns.
     */
    const float coloured = threshold(work, work->snapshots, work->dimensions, 0);
    return coloured < DOA_UNREACHABLE ? doa_max(coloured, white) : white;
}

/* Whether enough snapshots are left over to tell misfit from noise. */
static int misfit_shows(const doa_work *work) {
    return work->snapshots >= (float)work->model.count + 2;
}

static float suspected_misfit(const doa_work *work) {
    return misfit_shows(work) ? work->misfit : work->level;
}

static float signal_power(const doa_work *work) {
    return doa_max((work->total - work->left) / (float)work->active, 0);
}

float doa_fit_figure(const doa_work *work) {
    const float signal =
        signal_power(work) - work->level * (float)work->model.count / (float)work->active;
    const float unexplained = suspected_misfit(work);
    return work->model.count > 0 && signal > 0 ? signal / (signal + unexplained) : 1;
}

/* A misfit far below the noise is as likely the many faint sources of a real sky or sea. */
int doa_fits_poorly(const doa_work *work) {
    return work->misfit > 0.05f * work->level && doa_fit_figure(work) < POOR_FIT;
}

/* Regresses the residual on the waveforms. By chance they take K of its L snapshots. */
static void find_misfit(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *factor = work->decorrelator, *shared = work->temporary;
    float loading = work->rounding * (float)work->active, energy = 0;
    for (int attempt = 0; attempt < 4; attempt++, loading *= 100) {
        for (int i = 0; i < count * count; i++) {
            factor[i] = work->explained[i];
        }
        for (int k = 0; k < count; k++) {
            factor[k * count + k].re += loading;
        }
        if (doa_cholesky(count, factor, factor) == DOA_OK) {
            break;
        }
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
    if (misfit_shows(work)) {
        const float chance = (float)count / work->snapshots;
        const float white = doa_max(work->left - energy, 0) / (1 - chance) / work->dimensions;
        const float scatter = white * sqrtf((float)count / work->dimensions) / work->snapshots;
        work->misfit = doa_max(work->left / work->dimensions - white - 2 * scatter, 0);
    }
}

/* The energy that the fit would lose without source k. A neighbour would move to fill the gap,
 * which for two that nearly coincide wins back half of its excess. */
float doa_own_energy(const doa_work *work, int k) {
    const float energy = work->waveform[k * work->model.count + k].re / work->variances[k];
    const float apart = doa_min(1 / (work->variances[k] * (float)work->active), 1);
    const float regained = doa_max(energy - work->level, 0) * (1 - apart) / 2;
    return work->estimator->false_alarm < 1 ? energy - regained : energy;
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

/* Fits E with white noise and a multiple of H G H by least squares. */
static void allow_for_diffuse(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    const float *weights = work->weights, dimensions = work->dimensions;
    doa_complex *spread = work->temporary, *seen = spread + 2 * sensors * count;
    multiply_diffuse(work, spread, (float *)(spread + sensors * count));
    work->vector->inner(count, count, sensors, work->basis, spread, seen, count, 0);

    float match = 0, square = 0, unevenness = 0, mean = (float)work->active, outside = 0,
          inside = 0;
    for (int n = 0; n < sensors; n++) {
        for (int m = n; m < sensors; m++) {
            const float g = work->estimator->diffuse[n * sensors + m] * weights[m] * weights[n];
            match += (m > n ? 2 : 1) * g * work->residual[n * sensors + m].re;
            square += (m > n ? 2 : 1) * g * g;
            unevenness += (m > n ? 2 : 0) * g * g;
        }
    }
    work->vector->dots(1, sensors * count, spread, spread, &outside);
    work->vector->dots(1, count * count, seen, seen, &inside);
    for (int k = 0; k < count; k++) {
        mean -= seen[k * count + k].re;
    }
    mean /= dimensions;
    const float variation = square - 2 * outside + inside - dimensions * mean * mean;
    const float excess = match - work->left * mean;
    const int shows = variation >= 1e-5f * square &&
                      excess >= 2 * work->level * sqrtf(variation / work->snapshots);
    /* On a small array a ghost can take up all that would show such noise. */
    if (!shows && variation >= 0.25f * unevenness) {
        return;
    }
    const float all = work->level / doa_max(mean, 1e-6f),
                power = shows ? doa_min(excess / variation, all) : all;
    const float most = shows ? DOA_UNREACHABLE : work->level / 2;
    work->dimensions /=
        shows ? 1 + power * power * variation / (work->level * work->level * dimensions) : 1;
    const doa_product product = doa_times(count, count, count, seen, work->root, spread);
    work->vector->multiply(&product);
    work->vector->dots(count, count, work->root, spread, work->values);
    for (int k = 0; k < count; k++) {
        work->levels[k] +=
            doa_clamp(power * (work->values[k] / work->variances[k] - mean), 0, most);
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

/* The energy in what the other sources' waveforms do not predict of source k's. With S = explained
 * and v = Z^H a, the filter S^-1 v passes it and nothing else. */
static float independent_energy(const doa_work *work, int k) {
    const int count = work->model.count;
    doa_complex *v = work->temporary, *half = v + count, *filter = half + count;
    float energy = 0, length = 0;
    work->vector->inner(count, 1, work->sensors, work->basis, work->steering + k * work->sensors, v,
                        count, 0);
    const doa_product product = doa_times(count, 1, count, work->decorrelator, v, half);
    work->vector->multiply(&product);
    work->vector->inner(count, 1, count, work->decorrelator, half, filter, count, 0);
    work->vector->dots(1, count, half, half, &energy);
    work->vector->dots(1, count, filter, filter, &length);
    return energy / length - work->rounding * (float)work->active;
}

float doa_unshared_energy(const doa_work *work, const doa_wave *wave) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *a = work->temporary, *parts = a + sensors, *shared = parts + count;
    float energy = 0;
    doa_probe probe = {work->temporary, 1, 0};
    doa_mirror(sensors, work->residual);
    doa_probe_add(work, &probe, wave);
    doa_probe_evaluate(work, &probe, &energy);
    const float length = doa_free_length(work, wave);
    work->vector->inner(count, 1, sensors, work->cross, a, parts, count, 0);
    const doa_product product = doa_times(count, 1, count, work->decorrelator, parts, shared);
    work->vector->multiply(&product);
    for (int k = 0; k < count; k++) {
        energy -= c_norm(shared[k]) / length;
    }
    return energy;
}

/* The most that channel errors could leak into a ghost. */
static float highest_ghost(const doa_work *work) {
    return HIGHEST_GHOST * doa_max(work->misfit, PLAUSIBLE_MISFIT * signal_power(work));
}

static float speed_leak(const doa_work *work, int k) {
    return doa_min(work->speed_leaks[k], SPEED_GHOST * signal_power(work) * (float)work->active);
}

/* What a source that has another's waveform must explain beyond the noise. The leak of channel
 * errors is one snapshot of noise, however many snapshots there are. */
static float leak(doa_work *work, int k, float white) {
    const int count = work->model.count;
    const float frozen = threshold(work, 1, (float)(work->active - count), count - 1);
    const float most = highest_ghost(work), likely = (frozen - white) * suspected_misfit(work);
    return speed_leak(work, k) + (frozen < DOA_UNREACHABLE ? doa_clamp(likely, 0, most) : most);
}

/* How many times over source k passes with the others' waveforms projected out. */
static float independence(const doa_work *work, int k) {
    const int count = work->model.count;
    const float spare = work->snapshots - (float)(count - 1);
    if (!misfit_shows(work)) {
        return 0;
    }
    const float noise =
        doa_max(work->levels[k] - work->misfit, work->rounding) * spare / work->snapshots;
    return independent_energy(work, k) /
           (threshold(work, spare, (float)(work->active - count), count - 1) * noise);
}

float doa_price(doa_work *work, int k) {
    const float white = doa_model_threshold(work);
    const int own = work->model.count < 2 || independence(work, k) >= 1;
    return white * work->levels[k] + (own ? 0 : leak(work, k, white));
}

/* A source must be too strong for a leak, or have its own waveform. */
static float strict_margin(doa_work *work, int k, float white) {
    const float energy = doa_own_energy(work, k), bar = white * work->levels[k];
    /* Smooth errors, such as a bent array's, put most of their leak into a few ghosts. */
    const float loudness =
        work->waveform[k * work->model.count + k].re /
        doa_min(SMOOTH_GHOST * suspected_misfit(work), PLAUSIBLE_MISFIT * signal_power(work));
    if (loudness >= 1 && energy >= bar + speed_leak(work, k) + highest_ghost(work)) {
        return 1;
    }
    return doa_max(independence(work, k), doa_min(loudness, energy / (bar + leak(work, k, white))));
}

int doa_weakest(doa_work *work, int strict) {
    const int count = work->model.count;
    const float white = count > 0 ? doa_model_threshold(work) : 0;
    float lowest = 1;
    int weakest = -1;
    for (int k = 0; k < count; k++) {
        float margin = doa_own_energy(work, k) / (white * work->levels[k]);
        if (strict && margin >= 1 && count > 1 && work->estimator->false_alarm < 1) {
            margin = strict_margin(work, k, white);
        }
        if (!(margin >= lowest)) {
            lowest = margin;
            weakest = k;
        }
    }
    return weakest;
}

int doa_weakest_crowded(const doa_work *work) {
    int weakest = -1;
    for (int k = 0; k < work->model.count; k++) {
        if (work->variances[k] * (float)work->active > CROWDED &&
            (weakest < 0 || doa_own_energy(work, k) < doa_own_energy(work, weakest))) {
            weakest = k;
        }
    }
    return weakest;
}
