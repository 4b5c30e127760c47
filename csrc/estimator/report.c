/* Turns the settled model into the result: angles, powers and standard errors. */
#include <math.h>

#include "estimator/work.h"

#define PHASE_SHARE                                                                                \
    0.75f              /* of channel errors, taken to be in phase, which alone moves a bearing     \
                        */
#define PAST_RIM 0.03f /* of direction cosine, beside four standard errors */

/* The covariance of source k's local coordinates, from the inverse factor of the curvature. Noise
 * averages over the snapshots; channel errors do not, and move each source whatever its power. */
static void local_covariance(const doa_work *work, const doa_complex *inverse, int k,
                             float covariance[2][2]) {
    const int count = work->model.count, angles = work->estimator->geometry.angles;
    const int size = count * angles;
    const float signal = doa_max((work->total - work->left) / (float)work->active, work->rounding);
    const float noise = doa_max(work->levels[k] - work->misfit, 0);
    const float leak =
        2 * PHASE_SHARE * work->misfit * doa_min(work->waveform[k * count + k].re / signal, 1);
    /* Each fitted angle has taken half a snapshot's worth of noise out of the residual. */
    const float worth = work->snapshots * (float)(work->active - count);
    const float unbias = worth / doa_max(worth - (float)size / 2, 0.5f);
    const float scale = (unbias * noise / work->snapshots / doa_signal_share(work, k) + leak) / 2;
    covariance[0][1] = covariance[1][0] = covariance[1][1] = 0;
    for (int i = 0; i < angles; i++) {
        for (int j = 0; j <= i; j++) {
            const doa_complex *a = inverse + (i * count + k) * size,
                              *b = inverse + (j * count + k) * size;
            float sum = 0;
            for (int row = i * count + k; row < size; row++) {
                sum += a[row].re * b[row].re;
            }
            covariance[i][j] = covariance[j][i] = sum * scale;
        }
    }
}

/* The standard error, in degrees, of the angle that grows along the given vector. */
static float angle_error(float covariance[2][2], float tangents[2][3], const float along[3]) {
    const float a = doa_dot(tangents[0], along), b = doa_dot(tangents[1], along);
    const float variance =
        a * a * covariance[0][0] + 2 * a * b * covariance[0][1] + b * b * covariance[1][1];
    return doa_min(sqrtf(doa_max(variance, 0)) / DOA_DEGREE, 180);
}

static void set_errors(const doa_estimator *estimator, float covariance[2][2], const doa_wave *wave,
                       doa_source *source) {
    const doa_geometry *geometry = &estimator->geometry;
    /* On the rim the angle goes with the root of the direction cosine, and so does its error. */
    const float lift = doa_max(sqrtf(sqrtf(covariance[0][0] + covariance[1][1]) / 2), 1e-4f);
    if (geometry->dimensions == 1) {
        const float error =
            doa_min(sqrtf(covariance[0][0]) / doa_max(wave->u[2], lift) / DOA_DEGREE, 180);
        source->azimuth_std = geometry->line == DOA_LINE_VERTICAL ? doa_nan() : error;
        source->elevation_std = geometry->line == DOA_LINE_VERTICAL ? error : doa_nan();
        return;
    }
    const float up[3] = {geometry->axes[0][2], geometry->axes[1][2], geometry->axes[2][2]};
    float tangents[2][3], east[3], north[3];
    doa_tangents(estimator, wave, lift, tangents);
    doa_cross(up, wave->u, east);
    const float level = sqrtf(doa_dot(east, east));
    if (level < 1e-6f) { /* straight up or down, where any azimuth will do */
        source->azimuth_std = 180;
        source->elevation_std = doa_min(sqrtf(covariance[0][0]) / DOA_DEGREE, 180);
        return;
    }
    doa_normalise(east);
    doa_cross(wave->u, east, north);
    source->azimuth_std = doa_min(angle_error(covariance, tangents, east) / level, 180);
    source->elevation_std = angle_error(covariance, tangents, north);
}

/* The posterior mean's power, less its noise, and with the prior's shrinkage undone. */
static float source_power(const doa_work *work, int k) {
    const float fitted = work->waveform[k * work->model.count + k].re;
    const float kept = doa_max(1 - work->ridges[k] * work->variances[k], 0.5f);
    const float noise = work->left / (float)(work->active - work->model.count) * work->variances[k];
    return doa_max(fitted - noise * kept, 0.1f * fitted) / (kept * kept * work->gain * work->gain);
}

static void insert(const doa_estimator *estimator, const doa_source *source, doa_result *result) {
    const int most = estimator->sources ? estimator->sources : estimator->max_sources;
    int place = result->count;
    for (; place > 0 && result->sources[place - 1].power < source->power; place--) {
        if (place < most) {
            result->sources[place] = result->sources[place - 1];
        }
    }
    if (place < most) {
        result->sources[place] = *source;
    }
    result->count = doa_fewer(result->count + 1, most);
}

/* A solid array sees a wrong speed as misfit along each source's derivative in frequency. */
static int misfit_is_radial(doa_work *work) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *shared = work->temporary, *radial = shared + sensors * count;
    const doa_product product = doa_times(sensors, count, count, work->cross, work->root, shared);
    float pull = 0, stiffness = 0;
    work->vector->multiply(&product);
    for (int k = 0; k < count; k++) {
        const doa_wave *wave = &work->model.waves[k];
        float along = 0, length = 0;
        doa_slope(work, wave, wave->u, work->steering + k * sensors, radial);
        work->vector->dots(1, sensors, radial, shared + k * sensors, &along);
        work->vector->dots(1, sensors, radial, radial, &length);
        pull += along;
        stiffness += length * work->waveform[k * count + k].re;
    }
    const float error = pull / stiffness;
    return fabsf(error) > 0.02f &&
           pull * error > 0.4f * work->misfit * (float)(work->active - count);
}

int doa_write_result(doa_work *work, doa_result *result) {
    const doa_estimator *estimator = work->estimator;
    const int count = work->model.count, solid = estimator->geometry.dimensions == 3;
    int outside = -1;
    result->count = 0;
    result->fit = doa_fit_figure(work);
    result->noise_power = doa_max(work->left / (float)(work->active - count) - work->misfit, 0) *
                          work->noise_scale / (work->gain * work->gain);
    result->misfit = doa_fits_poorly(work) ? DOA_MISFIT_UNKNOWN : DOA_MISFIT_NONE;
    if (count == 0) {
        return outside;
    }
    if (solid && work->active - count >= 6 && work->misfit > 0 && result->fit < 0.995f &&
        misfit_is_radial(work)) {
        result->misfit = DOA_MISFIT_SPEED;
    }
    if (work->curvature_count != count) {
        doa_newton_step(work);
    }
    const int known = doa_cholesky_invert(count * estimator->geometry.angles, work->curvature,
                                          work->curvature) == DOA_OK;
    work->curvature_count = -1;
    for (int k = 0; k < count; k++) {
        doa_wave wave = work->model.waves[k];
        doa_source source = {.range = doa_infinity(), .range_std = doa_infinity(), .echo_of = -1};
        float covariance[2][2] = {{1, 0}, {0, 1}};
        if (known) {
            local_covariance(work, work->curvature, k, covariance);
        }
        doa_view_fold(estimator, wave.stretch, wave.u);
        const float past_rim = sqrtf(doa_dot(wave.u, wave.u)) - 1;
        if (past_rim > PAST_RIM + 4 * sqrtf(covariance[0][0] + covariance[1][1])) {
            result->misfit = DOA_MISFIT_SPEED;
        }
        source.power = source_power(work, k);
        source.frequency_offset = (wave.stretch - 1) * estimator->frequency;
        set_errors(estimator, covariance, &wave, &source);
        if (!doa_view_choose(estimator, wave.u, &source)) {
            outside = k;
            continue;
        }
        if (estimator->alias_count > 0 && !solid) { /* an alias has errors of its own */
            doa_view_own_direction(estimator, &source, wave.u);
            set_errors(estimator, covariance, &wave, &source);
        }
        insert(estimator, &source, result);
    }
    return outside;
}
