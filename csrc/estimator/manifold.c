/* Steering vectors, their derivatives, and small moves over the directions. A line or a flat array
 * moves in direction cosines, which unlike angles are regular at the poles and the rim. */
#include <math.h>

#include "estimator/work.h"

doa_wave doa_wave_from(const float u[3]) {
    const doa_wave wave = {{u[0], u[1], u[2]}, 1, 0};
    return wave;
}

static void steer_plainly(const doa_work *work, const doa_wave *wave, doa_complex *a) {
    const float k = work->estimator->wavenumber * wave->stretch;
    const doa_complex vector[3] = {{k * wave->u[0], 0}, {k * wave->u[1], 0}, {k * wave->u[2], 0}};
    const doa_places one = {1, {vector, vector + 1, vector + 2}};
    work->vector->steer(&work->estimator->places, &one, a);
}

static void whiten_column(const doa_work *work, doa_complex *whitened) {
    const doa_product product =
        doa_times(work->sensors, 1, work->sensors, work->whitener, work->column, whitened);
    work->vector->multiply(&product);
}

void doa_steer(const doa_work *work, const doa_wave *wave, doa_complex *a) {
    if (work->whitener) {
        steer_plainly(work, wave, work->column);
        whiten_column(work, a);
        return;
    }
    steer_plainly(work, wave, a);
    for (int m = 0, end = work->weighted ? work->sensors : 0; m < end; m++) {
        a[m] = c_scale(a[m], work->weights[m]);
    }
}

size_t doa_probe_values(const doa_estimator *estimator, int most) {
    const size_t sensors = (size_t)estimator->sensor_count;
    return (size_t)most * (3 + DOA_CRITERION_SCRATCH + (estimator->whitens ? 2 : 1) * sensors);
}

void doa_probe_evaluate(const doa_work *work, doa_probe *probe, float *values) {
    const int sensors = work->sensors, count = probe->count;
    doa_complex *axis = probe->memory, *scratch = axis + 3 * probe->most;
    doa_complex *steering = scratch + DOA_CRITERION_SCRATCH * probe->most;
    const doa_places waves = {count, {axis, axis + probe->most, axis + 2 * probe->most}};
    work->vector->steer(&waves, &work->estimator->places, steering);
    if (work->whitener) {
        doa_product product = doa_times_adjoint(count, sensors, sensors, steering, work->whitener,
                                                steering + count * sensors);
        product.kind = DOA_PRODUCT_COMPLEX; /* the transpose */
        work->vector->multiply(&product);
        steering += count * sensors;
    } else if (work->weighted) {
        for (int m = 0; m < sensors; m++) {
            const float weight = work->weights[m];
            for (int i = m * count; i < (m + 1) * count; i++) {
                steering[i] = c_scale(steering[i], weight);
            }
        }
    }
    doa_criterion_values(work->vector, sensors, work->residual, work->model.count, work->basis,
                         count, steering, scratch, probe->sides, values);
    probe->count = 0;
}

void doa_slope(const doa_work *work, const doa_wave *wave, const float change[3],
               const doa_complex *a, doa_complex *d) {
    const float k = 2 * DOA_PI * work->estimator->wavenumber * wave->stretch;
    const float vector[3] = {k * change[0], k * change[1], k * change[2]};
    if (work->whitener) {
        steer_plainly(work, wave, work->column);
        work->vector->slope(&work->estimator->places, vector, work->column, work->column);
        whiten_column(work, d);
    } else {
        work->vector->slope(&work->estimator->places, vector, a, d);
    }
}

void doa_tangents(const doa_estimator *estimator, const doa_wave *wave, float lift,
                  float tangents[2][3]) {
    const float *u = wave->u;
    if (estimator->geometry.dimensions == 3) {
        const float pole[3] = {fabsf(u[2]) > 0.9f ? 1.0f : 0.0f, 0,
                               fabsf(u[2]) > 0.9f ? 0.0f : 1.0f};
        doa_cross(pole, u, tangents[0]);
        doa_normalise(tangents[0]);
        doa_cross(u, tangents[0], tangents[1]);
        return;
    }
    const float fall = -1 / doa_max(u[2], lift);
    for (int i = 0; i < 2; i++) {
        tangents[i][i] = 1;
        tangents[i][1 - i] = 0;
        tangents[i][2] = u[i] * fall;
    }
}

void doa_move(const doa_estimator *estimator, doa_wave *wave, doa_point step) {
    float *u = wave->u;
    if (estimator->geometry.dimensions == 3) {
        float tangents[2][3];
        doa_tangents(estimator, wave, 1, tangents);
        for (int i = 0; i < 3; i++) {
            u[i] += step.x * tangents[0][i] + step.y * tangents[1][i];
        }
        doa_normalise(u);
        return;
    }
    u[0] += step.x;
    u[1] += step.y;
    const float square = u[0] * u[0] + u[1] * u[1];
    u[2] = sqrtf(doa_max(1 - square, 0));
    if (square > DOA_FIT_RADIUS * DOA_FIT_RADIUS) {
        const float shrink = DOA_FIT_RADIUS / sqrtf(square);
        u[0] *= shrink;
        u[1] *= shrink;
    }
}
