/* Gauss-Newton steps on all directions at once, with the waveforms projected out.
 *
 * With D the derivatives of A and P the waveforms' covariance, half the cost's gradient is
 * -Re diag(D^H H R Z root), and half its Hessian is about Re (D^H H D) o P^T.
 */
#include <math.h>

#include "estimator/work.h"

#define MOST_STEPS 30
#define MOST_HALVINGS 4
#define TOLERANCE 0.002f   /* of log-likelihood still to gain: a sixteenth of a standard error */
#define LONGEST_PHASE 0.7f /* radians, root mean square over the sensors, in one step */
#define RIM_LIFT 0.2f

/* Coordinate i of source k is number i K + k. Leaves the gradient in values. */
static void find_slopes(doa_work *work, doa_complex *slopes, doa_complex *spare) {
    const int sensors = work->sensors, count = work->model.count;
    const int angles = work->estimator->geometry.angles;
    doa_product product = doa_times(sensors, count, count, work->cross, work->root, spare);
    work->vector->multiply(&product);
    for (int k = 0; k < count; k++) {
        float tangents[2][3];
        doa_tangents(work->estimator, &work->model.waves[k], RIM_LIFT, tangents);
        for (int i = 0; i < angles; i++) {
            doa_slope(work, &work->model.waves[k], tangents[i], work->steering + k * sensors,
                      slopes + (i * count + k) * sensors);
        }
    }
    for (int i = 0; i < angles; i++) {
        work->vector->dots(count, sensors, slopes + i * count * sensors, spare,
                           work->values + i * count);
    }
    work->vector->inner(count, angles * count, sensors, work->basis, slopes, spare, count, 0);
    product = doa_times(sensors, angles * count, count, work->basis, spare, slopes);
    product.add = slopes;
    product.scale = -1;
    work->vector->multiply(&product);
}

float doa_signal_share(const doa_work *work, int k) {
    const float power = work->waveform[k * work->model.count + k].re;
    return doa_max(1 - work->noise * work->variances[k] / power, 0.3f);
}

static doa_status find_curvature(doa_work *work, const doa_complex *slopes, float *shares,
                                 float damping) {
    const int count = work->model.count, size = count * work->estimator->geometry.angles;
    doa_complex *curvature = work->curvature;
    /* The noise in a waveform does not curve the cost; counting it would slow weak sources. */
    for (int k = 0; k < count; k++) {
        shares[k] = sqrtf(doa_signal_share(work, k));
    }
    work->vector->inner(size, size, work->sensors, slopes, slopes, curvature, size, 1);
    for (int j = 0; j < size; j++) {
        const int l = j < count ? j : j - count;
        for (int i = j; i < size; i++) {
            const int k = i < count ? i : i - count;
            const doa_complex power =
                k >= l ? work->waveform[l * count + k] : c_conj(work->waveform[k * count + l]);
            const float value = c_mul_conj(curvature[j * size + i], power).re;
            curvature[j * size + i] = c_make(value * shares[k] * shares[l], 0);
        }
        doa_complex *diagonal = &curvature[j * size + j];
        diagonal->re += damping * (fabsf(diagonal->re) + 1e-3f * work->rounding);
    }
    return doa_cholesky(size, curvature, curvature);
}

float doa_newton_step(doa_work *work) {
    const int count = work->model.count, size = count * work->estimator->geometry.angles;
    doa_complex *slopes = work->temporary, *spare = slopes + size * work->sensors;
    float damping = 1e-6f, gain = 0;
    find_slopes(work, slopes, spare);
    for (int attempt = 0; attempt < 5; attempt++) {
        if (find_curvature(work, slopes, (float *)spare, damping) == DOA_OK) {
            break;
        }
        damping *= 100;
    }
    for (int i = 0; i < size; i++) {
        spare[i] = c_make(work->values[i], 0);
    }
    const int solved = doa_cholesky_solve(size, work->curvature, 1, spare, spare) == DOA_OK;
    for (int i = 0; i < size; i++) {
        gain += solved ? work->values[i] * spare[i].re : 0;
        work->values[i] = solved ? spare[i].re : 0;
    }
    work->curvature_count = count;
    return gain;
}

/* Moves each source from where it was before, by a share of its step, within its main lobe. */
static void take_step(doa_work *work, float share) {
    const doa_estimator *estimator = work->estimator;
    const doa_geometry *geometry = &estimator->geometry;
    const int count = work->model.count;
    const float k_max = 2 * DOA_PI * estimator->wavenumber / LONGEST_PHASE;
    const float cost_x = doa_max(k_max * geometry->spread[0], 2);
    const float cost_y =
        geometry->dimensions == 3 ? cost_x : doa_max(k_max * geometry->spread[1], 2);
    for (int k = 0; k < count; k++) {
        doa_point step = {work->values[k], geometry->angles > 1 ? work->values[count + k] : 0};
        const float length = sqrtf(c_norm(c_make(step.x * cost_x, step.y * cost_y)));
        const float scale = share / doa_max(length, 1);
        step.x *= scale;
        step.y *= scale;
        work->model.waves[k] = work->before_step.waves[k];
        doa_move(estimator, &work->model.waves[k], step);
    }
}

/* Takes the step, halved until it lowers the cost. Returns whether it did. */
static int descend(doa_work *work) {
    const float limit = work->cost + work->rounding * (float)work->active, noise = work->noise;
    doa_copy_waves(&work->model, &work->before_step);
    for (int halving = 0; halving <= MOST_HALVINGS; halving++) {
        take_step(work, halving < MOST_HALVINGS ? 1 / (float)(1 << halving) : 0);
        work->noise = noise;
        doa_fit(work);
        if (work->cost <= limit) {
            return halving < MOST_HALVINGS;
        }
    }
    return 0;
}

static int is_negligible(const doa_work *work, float gain) {
    return gain * work->snapshots < TOLERANCE * work->noise;
}

void doa_refine_jointly(doa_work *work) {
    float previous = 0;
    int steady = 0; /* the noise, which sets the prior */
    for (int step = 0; step < MOST_STEPS && work->model.count > 0; step++) {
        const float gain = doa_newton_step(work), noise = work->noise;
        if (steady && is_negligible(work, gain)) {
            return;
        }
        const int descended = descend(work);
        /* The steps shrink geometrically, so the last two tell what remains. */
        const float remaining = gain < previous ? gain * gain / previous : gain;
        steady = work->noise > noise / 2;
        if (!descended || (steady && is_negligible(work, remaining))) {
            work->curvature_count = work->model.count;
            return;
        }
        previous = gain;
    }
}
