/* Steering vectors, their derivatives, and small moves of their parameters. A line or a flat array
 * moves in direction cosines, which unlike angles are regular at the poles and the rim. The
 * parameter of a spherical wave is its curvature times the array's radius. */
#include <string.h>

#include "manifold/manifold.h"

#define MOST_CURVATURE 0.8f /* keeps a source outside the array */
#define RIM_LIFT 0.2f

doa_wave doa_wave_from(const float u[3]) {
    const doa_wave wave = {{u[0], u[1], u[2]}, 0, 1, 0, DOA_WAVE_PLANE, -1};
    return wave;
}

doa_wave doa_fault_at(int sensor) {
    const doa_wave wave = {{0, 0, 1}, 0, 1, 0, DOA_WAVE_FAULT, (int16_t)sensor};
    return wave;
}

/* Sensor m is lead / (1 + distance) metres nearer the source than the centroid is. */
typedef struct {
    float place[3], square, lead;
    float distance; /* from the source, over the range */
} spherical_path;

static spherical_path path_to(const doa_manifold *manifold, const doa_wave *wave, int m) {
    const doa_complex *const *axis = manifold->places.axis;
    spherical_path path = {{axis[0][m].re, axis[1][m].re, axis[2][m].re}, 0, 0, 0};
    path.square = doa_dot(path.place, path.place);
    path.lead = 2 * doa_dot(path.place, wave->u) - wave->curvature * path.square;
    path.distance = sqrtf(doa_max(1 - wave->curvature * path.lead, 0.01f));
    return path;
}

void doa_steer(const doa_manifold *manifold, const doa_wave *wave, doa_complex *a) {
    const float k = manifold->wavenumber * wave->stretch;
    doa_complex vector[3] = {{k * wave->u[0], 0}, {k * wave->u[1], 0}, {k * wave->u[2], 0}};
    const doa_places one = {1, {vector, vector + 1, vector + 2}};
    if (wave->kind == DOA_WAVE_FAULT) {
        memset(a, 0, sizeof *a * (size_t)manifold->sensors);
        a[wave->sensor].re = sqrtf((float)manifold->sensors);
        return;
    }
    if (wave->curvature == 0) {
        manifold->vector->steer(&manifold->places, &one, a);
        return;
    }
    const doa_places leads = {manifold->sensors, {a, a, a}};
    for (int m = 0; m < manifold->sensors; m++) {
        const spherical_path path = path_to(manifold, wave, m);
        a[m].re = a[m].im = path.lead / (1 + path.distance);
    }
    vector[0].re = k;
    vector[1].re = vector[2].re = 0;
    manifold->vector->steer(&leads, &one, a);
    for (int m = 0; m < manifold->sensors; m++) {
        a[m] = c_scale(a[m], 1 / path_to(manifold, wave, m).distance);
    }
}

void doa_slopes(const doa_manifold *manifold, const doa_wave *wave, const doa_complex *a,
                doa_complex *slopes) {
    const int sensors = manifold->sensors, angles = manifold->geometry.angles > 1 ? 2 : 1;
    const float k = 2 * DOA_PI * manifold->wavenumber * wave->stretch, c = wave->curvature;
    float tangents[2][3];
    doa_tangents(manifold, wave, RIM_LIFT, tangents);
    if (wave->kind != DOA_WAVE_SPHERICAL) {
        for (int i = 0; i < doa_parameters(manifold, wave); i++) {
            const float *along = i < angles ? tangents[i] : wave->u;
            const float change[3] = {k * along[0], k * along[1], k * along[2]};
            manifold->vector->slope(&manifold->places, change, a, slopes + i * sensors);
        }
        return;
    }
    for (int m = 0; m < sensors; m++) {
        const spherical_path path = path_to(manifold, wave, m);
        const float near = 1 / path.distance, sum = 1 + path.distance;
        for (int i = 0; i < angles; i++) {
            const float gain = doa_dot(path.place, tangents[i]) * near;
            slopes[i * sensors + m] = c_mul(a[m], c_make(c * gain * near, k * gain));
        }
        const float closing = (path.lead - c * path.square) / 2 * near;
        const float gain = (path.lead * closing / sum - path.square) / sum;
        slopes[angles * sensors + m] =
            c_scale(c_mul(a[m], c_make(closing * near, k * gain)), 1 / manifold->radius);
    }
}

void doa_tangents(const doa_manifold *manifold, const doa_wave *wave, float lift,
                  float tangents[2][3]) {
    const float *u = wave->u;
    if (manifold->geometry.dimensions == 3) {
        const float pole[3] = {fabsf(u[2]) > 0.6f ? 1.0f : 0.0f, 0,
                               fabsf(u[2]) > 0.6f ? 0.0f : 1.0f};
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

float doa_phase_rate(const doa_manifold *manifold, const doa_wave *wave, int parameter) {
    const doa_geometry *geometry = &manifold->geometry;
    const int second = parameter == 1 && geometry->dimensions == 2;
    const float rate = 2 * DOA_PI * manifold->wavenumber * geometry->spread[second];
    const int bends = wave->kind == DOA_WAVE_SPHERICAL && parameter == geometry->angles;
    return bends ? rate * geometry->spread[0] / (2 * manifold->radius) : rate;
}

void doa_move(const doa_manifold *manifold, doa_wave *wave, int count, const float *step) {
    const int angles = manifold->geometry.angles;
    const float extra = count > angles ? step[angles] : 0;
    float *u = wave->u;
    if (wave->kind == DOA_WAVE_SPHERICAL) {
        const float radius = manifold->radius;
        wave->curvature = doa_clamp(wave->curvature * radius + extra, 0, MOST_CURVATURE) / radius;
    }
    if (manifold->geometry.dimensions == 3) {
        const float length =
            wave->kind == DOA_WAVE_OFF_SPEED
                ? doa_clamp(sqrtf(doa_dot(u, u)) * (1 + extra), 1 / DOA_FIT_RADIUS, DOA_FIT_RADIUS)
                : 1;
        float tangents[2][3];
        doa_tangents(manifold, wave, 1, tangents);
        for (int i = 0; i < 3 && count > 0; i++) {
            u[i] += step[0] * tangents[0][i] + step[1] * tangents[1][i];
        }
        const float scale = length / sqrtf(doa_dot(u, u));
        for (int i = 0; i < 3; i++) {
            u[i] *= scale;
        }
        return;
    }
    for (int i = 0; i < doa_fewer(count, angles); i++) {
        u[i] += step[i];
    }
    const float square = u[0] * u[0] + u[1] * u[1];
    u[2] = sqrtf(doa_max(1 - square, 0));
    if (square > DOA_FIT_RADIUS * DOA_FIT_RADIUS) {
        const float shrink = DOA_FIT_RADIUS / sqrtf(square);
        u[0] *= shrink;
        u[1] *= shrink;
    }
}
