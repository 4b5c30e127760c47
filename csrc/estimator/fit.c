/* Fits the sources' waveforms for given directions, and finds what is left. */
#include <math.h>
#include <string.h>

#include "estimator/work.h"

/* Of a steering vector's energy: keeps even coincident sources positive definite. */
#define LEAST_RIDGE 1e-6f

/* E is taken from the snapshots once the noise's own scatter is within this many roundings of R. */
#define ROUNDINGS_OF_SCATTER 20

/* Bounds how much of a sensor's noise is taken to hide in the sources: 17 dB. */
#define LEAST_FREEDOM 0.02f

void doa_copy_waves(const doa_waves *from, doa_waves *to) {
    to->count = from->count;
    memcpy(to->waves, from->waves, sizeof(doa_wave) * (size_t)from->count);
}

void doa_remove_wave(doa_waves *waves, int index) {
    waves->count--;
    memmove(waves->waves + index, waves->waves + index + 1,
            sizeof(doa_wave) * (size_t)(waves->count - index));
}

void doa_find_posterior(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    float least = LEAST_RIDGE * (float)work->active;
    for (int k = 0; k < count; k++) {
        doa_steer(work, &work->model.waves[k], work->steering + k * sensors);
    }
    for (int attempt = 0; attempt < 4; attempt++) {
        for (int k = 0; k < count; k++) {
            work->ridges[k] = doa_max(work->ridges[k], least);
        }
        if (doa_posterior(work->estimator->backend, sensors, count, work->steering, work->ridges,
                          work->root, work->basis) == DOA_OK) {
            return;
        }
        least *= 100;
    }
}

/* waveform = root^H explained root. Returns the energy that the ridges add to the cost. */
static float find_waveform_covariance(doa_work *work) {
    const int count = work->model.count;
    const doa_complex *root = work->root;
    doa_complex *half = work->temporary;
    const doa_product product = doa_times(count, count, count, work->explained, root, half);
    work->vector->multiply(&product);
    work->vector->inner(count, count, count, root, half, work->waveform, count, 1);
    work->vector->dots(count, count, root, root, work->variances);
    float penalty = 0;
    for (int k = 0; k < count; k++) {
        float *power = &work->waveform[k * count + k].re;
        *power = doa_max(*power, 1e-6f * work->rounding); /* rounding can leave it negative */
        penalty += work->ridges[k] * *power;
    }
    return penalty;
}

/* cross = R Z, which is also Y (Y^H Z) / L. */
static void correlate(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    const int total = work->frame.snapshot_count;
    if (!doa_snapshots_are_cheaper(work)) {
        const doa_product product =
            doa_times(sensors, count, sensors, work->covariance, work->basis, work->cross);
        work->vector->multiply(&product);
        return;
    }
    doa_complex *parts = (doa_complex *)work->temporary + 2 * sensors * DOA_BLOCK;
    for (int first = 0; first < total; first += DOA_BLOCK) {
        const int taken = doa_fewer(DOA_BLOCK, total - first);
        const doa_complex *block = doa_block(work, first, taken);
        work->vector->inner(taken, count, sensors, block, work->basis, parts, taken, 0);
        doa_product product = doa_times(sensors, count, taken, block, parts, work->cross);
        product.add = first ? work->cross : NULL;
        product.scale = 1 / (float)total;
        work->vector->multiply(&product);
    }
}

void doa_fit_with_ridges(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    float penalty = 0;
    work->cost = work->total;
    work->curvature_count = -1;
    if (count > 0) {
        doa_find_posterior(work);
        correlate(work);
        work->vector->inner(count, count, sensors, work->basis, work->cross, work->explained, count,
                            0);
        doa_product product =
            doa_times(sensors, count, count, work->basis, work->explained, work->cross);
        product.add = work->cross;
        product.scale = -1;
        work->vector->multiply(&product);
        for (int k = 0; k < count; k++) {
            work->cost -= work->explained[k * count + k].re;
        }
        penalty = find_waveform_covariance(work);
    }
    work->noise = doa_max((work->cost - penalty) / (float)(work->active - count), work->rounding);
}

/* The prior gives each source the whole frame's power. A prior that takes the sources for
 * uncorrelated biases coherent ones, so it weakens as the snapshots average the noise away. */
void doa_fit(doa_work *work) {
    const float power = work->total / (float)work->active;
    for (int k = 0; k < work->model.count; k++) {
        work->ridges[k] =
            work->noise / (power * sqrtf(work->snapshots)) + work->stiffness * (float)work->active;
    }
    doa_fit_with_ridges(work);
}

float doa_free_length(const doa_work *work, const doa_wave *wave) {
    doa_complex *a = work->temporary, *parts = a + work->sensors;
    float length = 0;
    doa_steer(work, wave, a);
    work->vector->dots(1, work->sensors, a, a, &length);
    work->vector->inner(work->model.count, 1, work->sensors, work->basis, a, parts, 1, 0);
    for (int k = 0; k < work->model.count; k++) {
        length -= c_norm(parts[k]);
    }
    return length;
}

void doa_find_freedom(const doa_work *work, float *freedom) {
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
        freedom[m] = doa_max(freedom[m], LEAST_FREEDOM);
    }
}

int doa_echoes(const doa_work *work, int k) {
    const int count = work->model.count;
    const doa_complex *power = work->waveform;
    int echoes = 0;
    for (int l = 0; l < k; l++) {
        echoes |=
            2 * c_norm(power[l * count + k]) > power[l * count + l].re * power[k * count + k].re;
    }
    return echoes;
}

/* E = R - [T Z] [Z T]^H, with T = H R Z + Z explained / 2. */
static void residual_from_covariance(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count, size = sensors * count;
    doa_complex *t = work->temporary;
    doa_product product = doa_times(sensors, count, count, work->basis, work->explained, t);
    product.add = work->cross;
    product.scale = 0.5f;
    work->vector->multiply(&product);
    for (int i = 0; i < size; i++) {
        t[size + i] = work->basis[i];
        t[2 * size + i] = t[i];
    }
    product = doa_times_adjoint(sensors, sensors, 2 * count, t, t + size, work->residual);
    product.add = work->covariance;
    product.scale = -1;
    product.lower = 1;
    work->vector->multiply(&product);
}

static void residual_from_snapshots(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    const int total = work->frame.snapshot_count;
    doa_complex *rest = work->temporary, *parts = rest + 2 * sensors * DOA_BLOCK;
    for (int first = 0; first < total; first += DOA_BLOCK) {
        const int taken = doa_fewer(DOA_BLOCK, total - first);
        const doa_complex *block = doa_block(work, first, taken);
        work->vector->inner(count, taken, sensors, work->basis, block, parts, count, 0);
        doa_product product = doa_times(sensors, taken, count, work->basis, parts, rest);
        product.add = block;
        product.scale = -1;
        work->vector->multiply(&product);
        doa_add_outer(work->vector, sensors, taken, rest, 1 / (float)total, first == 0,
                      work->residual);
    }
}

void doa_residual(doa_work *work) {
    const int sensors = work->sensors;
    const float scatter = work->noise / sqrtf(work->snapshots);
    work->residual = work->model.count > 0 ? work->square : work->covariance;
    if (work->model.count > 0) {
        const int few =
            doa_snapshots_are_cheaper(work) && work->frame.snapshot_count <= work->model.count;
        if (few || (!work->given && scatter < ROUNDINGS_OF_SCATTER * work->rounding)) {
            residual_from_snapshots(work);
        } else {
            residual_from_covariance(work);
        }
    }
    float left = 0;
    for (int m = 0; m < sensors; m++) {
        left += work->residual[m * sensors + m].re;
    }
    work->left = doa_max(left, 0);
}
