/* Turns the model into the result: angles, ranges, powers and standard errors. */
#include "report/report.h"

#include <string.h>

#define PAST_RIM 0.03f /* of direction cosine, beside four standard errors */

/* The noise power without the bias of the likelihood's own. */
static float unbiased_noise(const doa_search *search) {
    const doa_fit *fit = &search->fit;
    float energy = fit->left;
    for (int i = 0; i < fit->count; i++) {
        energy -= fit->following[i] * (1 - 1 / fit->variances[i]);
    }
    return doa_max(energy / (float)doa_more(search->bin->active - fit->count, 1), fit->floor);
}

/* What wave k's variances must be multiplied by. Each parameter has taken half a snapshot's worth
 * of noise out of the residual. Channel errors are measured on the few phases that the directions
 * leave, and may lie wholly in phase, which alone moves a bearing; that is Student's allowance. */
static float allowance(const doa_search *search, int k) {
    const doa_fit *fit = &search->fit;
    const float sensors = (float)search->bin->active,
                dimensions = doa_max(sensors - (float)fit->count, 1);
    const float size = (float)search->curvature.size, worth = search->bin->snapshots * dimensions;
    const float noise =
        unbiased_noise(search) / fit->noise * worth / doa_max(worth - size / 2, 0.5f);
    float weighed = 0;
    for (int i = 0; i < fit->count; i++) {
        weighed += c_norm(fit->unmixing[k * fit->count + i]) * fit->powers[i] / fit->variances[i];
    }
    const float noise_share = weighed / doa_wave_covariance(fit, k, k).re;
    const float phases = doa_max(dimensions * (float)fit->waveforms - size, 1);
    const float student = 1 + (1.2f + 2 / phases) / phases;
    const float errors = 1.9f * (sensors - 1) * (float)fit->waveforms / phases * student * student;
    /* A course that bends leaves the direction at its middle with 9 / 4 of the variance. */
    float bend = 1;
    for (int n = 0; n < search->model.moving; n++) {
        bend = search->bin->courses[n].orders > 1 ? 2.25f : bend;
    }
    return bend * noise * noise_share + errors * (1 - noise_share);
}

/* The standard error, in degrees, of the angle that grows along the given vector. */
static float angle_error(float covariance[][DOA_MOST_PARAMETERS], float tangents[2][3],
                         const float along[3]) {
    const float a = doa_dot(tangents[0], along), b = doa_dot(tangents[1], along);
    const float variance =
        a * a * covariance[0][0] + 2 * a * b * covariance[0][1] + b * b * covariance[1][1];
    return doa_min(sqrtf(doa_max(variance, 0)) / DOA_DEGREE, 180);
}

static void set_errors(const doa_manifold *manifold, float covariance[][DOA_MOST_PARAMETERS],
                       const doa_wave *wave, doa_source *source) {
    const doa_geometry *geometry = &manifold->geometry;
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
    doa_tangents(manifold, wave, lift, tangents);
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
static float source_power(const doa_search *search, int k) {
    const doa_fit *fit = &search->fit;
    const doa_complex *column = fit->unmixing + k * fit->count;
    const float variance = doa_wave_variance(fit, k);
    float fitted = doa_wave_covariance(fit, k, k).re;
    for (int j = 0; j < fit->count && !doa_is_unrelated(&search->model); j++) {
        for (int i = j + 1; i < fit->count; i++) { /* what is left of the waveforms' correlation */
            fitted +=
                2 * c_mul_conj(c_mul(fit->explained[j * fit->count + i], column[j]), column[i]).re;
        }
    }
    fitted = doa_max(fitted, fit->floor * variance);
    const float kept = doa_max(1 - fit->ridge * variance, 0.5f), gain = search->bin->gain;
    return doa_max(fitted - unbiased_noise(search) * variance * kept, 0.1f * fitted) /
           (kept * kept * gain * gain);
}

/* Describes wave k, whose parameters start at the given one. Returns whether it is in view. */
static int describe(doa_search *search, const doa_view *view, int k, int first, doa_source *source,
                    doa_result *result) {
    const doa_manifold *manifold = view->manifold;
    const int angles = manifold->geometry.angles, solid = manifold->geometry.dimensions == 3;
    doa_wave wave = search->model.waves[k];
    float covariance[DOA_MOST_PARAMETERS][DOA_MOST_PARAMETERS];
    const int count = doa_parameters(manifold, &wave);
    doa_parameter_covariance(doa_curvature_of(search), first, count, covariance,
                             search->problem.spare);
    const float scale = allowance(search, k) + search->missed;
    const float extra = count > angles ? sqrtf(covariance[angles][angles] * scale) : 0;
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++) {
            covariance[i][j] *= i < angles && j < angles ? scale : 0;
        }
    }
    doa_fold(manifold, wave.stretch, wave.u);
    const float past_rim = fabsf(sqrtf(doa_dot(wave.u, wave.u)) - 1);
    if (past_rim > PAST_RIM + 4 * (solid ? extra : sqrtf(covariance[0][0] + covariance[1][1]))) {
        result->misfit = DOA_MISFIT_SPEED;
    }
    source->power = doa_max(source_power(search, k), FLT_MIN);
    source->frequency_offset = (wave.stretch - 1) * view->frequency;
    source->range = source->range_std = doa_infinity();
    if (wave.curvature > 0) {
        source->range = 1 / wave.curvature;
        source->range_std = extra / manifold->radius / (wave.curvature * wave.curvature);
    }
    set_errors(manifold, covariance, &wave, source);
    if (!doa_view_choose(view, wave.u, source)) {
        return 0;
    }
    if (manifold->alias_count > 0 && !solid) { /* an alias has errors of its own */
        doa_view_own_direction(view, source, wave.u);
        set_errors(manifold, covariance, &wave, source);
    }
    return 1;
}

static void insert(const doa_source *source, int most, doa_result *result) {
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

/* Each source's echo_of holds the number of its wave, until this gives it its meaning. */
static void find_echoes(const doa_search *search, doa_result *result) {
    const int can_tell = doa_errors_show(search->bin, search->fit.count);
    for (int n = result->count - 1; n >= 0; n--) {
        const int k = result->sources[n].echo_of;
        int parent = 0;
        while (parent < n &&
               !doa_share_waveform(&search->fit, k, result->sources[parent].echo_of)) {
            parent++;
        }
        result->sources[n].echo_of = can_tell && parent < n ? parent : -1;
    }
}

/* With too few snapshots to tell them apart, the noise counts against the fit as errors do. */
static float fit_figure(const doa_search *search) {
    const doa_fit *fit = &search->fit;
    const float noise = unbiased_noise(search);
    const float signal = (search->whitening.total - fit->left - noise * (float)fit->count) /
                         (float)search->bin->active;
    if (doa_errors_show(search->bin, fit->count) || fit->count == 0 || signal <= 0) {
        return 1 / (1 + fit->error);
    }
    return signal / (signal + noise);
}

int doa_write_result(doa_search *search, const doa_view *view, int most, doa_result *result) {
    const doa_fit *fit = &search->fit;
    const float gain = search->bin->gain;
    int outside = -1;
    result->count = 0;
    result->fit = fit_figure(search);
    result->noise_power =
        (unbiased_noise(search) - fit->floor) * search->whitening.level / (gain * gain);
    /* Errors far below the noise are as likely the many faint sources of a real sky or sea. */
    const int is_poor = fit->error > 0 && result->fit < DOA_POOR_FIT &&
                        fit->variances[0] > 1 + search->bin->snapshots / 20;
    result->misfit = is_poor ? DOA_MISFIT_UNKNOWN : DOA_MISFIT_NONE;
    for (int k = 0, first = 0; k < fit->count; k++) {
        doa_source source = {.echo_of = k};
        if (!(search->unreported >> k & 1) && describe(search, view, k, first, &source, result)) {
            insert(&source, most, result);
        } else {
            outside = k;
        }
        first += doa_parameters(view->manifold, &search->model.waves[k]);
        doa_spend(search->problem.work,
                  (float)(400 + fit->count * fit->count * 4 + 10 * view->manifold->alias_count));
    }
    find_echoes(search, result);
    return outside;
}
