/* The model in which P is diagonal: C = s (I + sum p a a^H), for sources with unrelated waveforms.
 *
 * It has fewer local minima where sources are crowded, and it can hold more of them than there are
 * sensors. The sources are then terms of the noise, so W is the inverse of all of C / s. Each
 * parameter changes C by x a^H + a x^H, where x is p times a slope of a, or p a / 2 for log p.
 */
#include <string.h>

#include "model/model.h"

/* The fit is that of the posterior means, each taken apart from the others. */
void doa_fit_unrelated(const doa_problem *problem, const doa_hypothesis *model,
                       const doa_whitening *whitening, doa_fit *fit) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors, count = fit->count = fit->waveforms = model->count;
    const float active = (float)bin->active;
    fit->noise = doa_max(whitening->total / active, FLT_MIN);
    fit->left = fit->noise * doa_max(active - (float)count, 1);
    fit->ridge = fit->error = fit->floor = 0;
    fit->blur = 1e-7f * bin->snapshots * active * doa_mean_power(bin) / fit->noise;
    fit->cost = bin->snapshots * (active * logf(fit->noise) + whitening->log_det);
    fit->score = fit->cost + (float)count * doa_source_price(problem, 1)->source;
    for (int k = 0; k < count; k++) {
        doa_steer(bin->manifold, &model->waves[k], fit->steering + k * sensors);
    }
    doa_weigh(problem, whitening, count, fit->steering, fit->dual);
    bin->manifold->vector->dots(count, sensors, fit->steering, fit->dual, fit->powers);
    memset(fit->unmixing, 0, sizeof *fit->unmixing * (size_t)(count * count));
    memset(fit->cross, 0, sizeof *fit->cross * (size_t)(count * sensors));
    for (int k = 0; k < count; k++) {
        const float power = doa_max(model->waves[k].weight, 1e-6f);
        const float variance = power * doa_max(1 - power * fit->powers[k], 1e-6f);
        for (int m = 0; m < sensors; m++) {
            fit->dual[k * sensors + m] =
                c_scale(fit->dual[k * sensors + m], power / sqrtf(variance));
        }
        fit->unmixing[k * count + k].re = sqrtf(variance);
        fit->powers[k] = fit->noise * (1 + power / variance);
        fit->following[k] = 0;
        fit->variances[k] = 1;
    }
    doa_spend(problem->work, (float)(count * (8 * sensors + 30)));
}

static doa_complex dot(const doa_manifold *manifold, const doa_complex *a, const doa_complex *b) {
    doa_complex sum;
    manifold->vector->inner(1, 1, manifold->sensors, a, b, &sum, 1, 0);
    return sum;
}

/* Fisher's scoring, with s at its best. The angles come first, and then the powers' logarithms. */
void doa_unrelated_curvature(const doa_problem *problem, const doa_hypothesis *model,
                             const doa_whitening *whitening, const doa_fit *fit,
                             doa_curvature *curvature) {
    const doa_bin *bin = problem->bin;
    const doa_manifold *manifold = bin->manifold;
    const int sensors = manifold->sensors, count = model->count, angles = manifold->geometry.angles;
    const int size = curvature->size = count * (angles + 1), powers = count * angles;
    doa_arena spare = problem->spare;
    doa_complex *x = DOA_TAKE(&spare, sensors * size, doa_complex);
    doa_complex *weighed = DOA_TAKE(&spare, 3 * sensors, doa_complex), *own = weighed + sensors,
                *seen = own + sensors;
    float *traces = DOA_TAKE(&spare, size, float);
    for (int i = 0; i < size; i++) {
        const int k = i < powers ? i / angles : i - powers;
        const doa_complex *a = fit->steering + k * sensors;
        doa_complex *column = x + i * sensors;
        if (i < powers && i % angles == 0) {
            doa_slopes(manifold, &model->waves[k], a, column);
        }
        for (int m = 0; m < sensors; m++) {
            column[m] =
                c_scale(i < powers ? column[m] : c_scale(a[m], 0.5f), model->waves[k].weight);
        }
        doa_weigh(problem, whitening, 1, column, weighed);
        doa_weigh(problem, whitening, 1, a, own);
        const doa_product product = doa_times(sensors, 1, sensors, bin->covariance, own, seen);
        manifold->vector->multiply(&product);
        traces[i] = dot(manifold, a, weighed).re;
        curvature->step[i] =
            bin->snapshots * (dot(manifold, seen, weighed).re / fit->noise - traces[i]);
        for (int j = 0; j <= i; j++) {
            const doa_complex *other =
                fit->steering + (j < powers ? j / angles : j - powers) * sensors;
            const float information =
                c_mul_conj(dot(manifold, x + j * sensors, weighed), dot(manifold, other, own)).re +
                c_mul(dot(manifold, other, weighed), dot(manifold, own, x + j * sensors)).re;
            curvature->factor[i * (i + 1) / 2 + j] =
                bin->snapshots * (information - 2 * traces[i] * traces[j] / (float)bin->active) +
                (i == j ? 0.1f : 0);
        }
    }
    doa_curvature_factorise(curvature);
    curvature->gain = doa_curvature_solve(curvature, curvature->step);
    curvature->is_valid = 1;
    doa_spend(problem->work, (float)(size * (sensors * sensors + size * (2 * sensors + 30))));
}
