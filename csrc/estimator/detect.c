/* Decides which of the fitted sources are real.
 *
 * A source must explain more energy than a search through noise would. Channel errors also leak a
 * source into other directions. That leak has its parent's waveform, so it does not average over
 * snapshots, and it vanishes once that waveform is projected out.
 */
#include "estimator/work.h"

/* Channel errors leak up to this share of the signal's power into one dimension of the residual
 * (about 10 degrees), and the highest of their ghosts has up to this many times the mean. */
#define PLAUSIBLE_MISFIT 0.03f
#define HIGHEST_GHOST 14
#define SMOOTH_GHOST 2 /* its power, over the misfit that remains */

#define SPEED_GHOST 0.1f /* of the signal: the most that is put down to a wrong speed */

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

int doa_misfit_shows(const doa_work *work) {
    return work->snapshots >= (float)work->model.count + 2;
}

static float suspected_misfit(const doa_work *work) {
    return doa_misfit_shows(work) ? work->misfit : work->level;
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

/* The energy that the fit would lose without source k. A neighbour would move to fill the gap,
 * which for two that nearly coincide wins back half of its excess. */
float doa_own_energy(const doa_work *work, int k) {
    const float energy = work->waveform[k * work->model.count + k].re / work->variances[k];
    const float apart = doa_min(1 / (work->variances[k] * (float)work->active), 1);
    const float regained = doa_max(energy - work->level, 0) * (1 - apart) / 2;
    return work->estimator->false_alarm < 1 ? energy - regained : energy;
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
    doa_probe probe = {work->temporary, 1, 1, 0};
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
    /* Enough ghosts fit the misfit down to what the noise can hide, so that much is suspected. */
    const float hidden = doa_misfit_shows(work) ? 3 * work->level / work->snapshots : 0;
    const float most = highest_ghost(work);
    const float likely = (frozen - white) * (suspected_misfit(work) + hidden);
    return speed_leak(work, k) + (frozen < DOA_UNREACHABLE ? doa_clamp(likely, 0, most) : most);
}

/* How many times over source k passes with the others' waveforms projected out. */
static float independence(const doa_work *work, int k) {
    const int count = work->model.count;
    const float spare = work->snapshots - (float)(count - 1);
    if (!doa_misfit_shows(work)) {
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
        if (doa_is_nan(margin) || margin < lowest) {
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
