/* The weights of the noise's terms.
 *
 * For a term B, the criterion tr(B W E W) / tr(B W H) is the power that the residual shows in it,
 * over the power that the model gives it. Multiplying each weight by that ratio raises the
 * likelihood and keeps the weights positive, which is what stops patches from imitating a source.
 */
#include <string.h>

#include "model/model.h"

#define LEAST_WEIGHT 1e-4f /* of the noise: a patch can grow back, and N stays well conditioned */

void doa_add_term(const doa_problem *problem, const doa_fit *fit, unsigned term,
                  doa_hypothesis *model) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors;
    float *weights = model->weights, own = 0;
    for (int j = 0; j < DOA_WEIGHT_OWN + sensors && !model->terms; j++) {
        weights[j] = j < DOA_PATCHES            ? 0
                     : j == DOA_WEIGHT_RECORDED ? (float)(problem->recorded != NULL)
                     : problem->recorded        ? 0.01f
                                                : 1;
    }
    for (int m = 0; m < sensors; m++) {
        own += doa_is_working(bin, m) ? 1 / (weights[DOA_WEIGHT_OWN + m] * (float)bin->active) : 0;
    }
    for (int j = 0; j < DOA_PATCHES && term == DOA_NOISE_AMBIENT; j++) {
        weights[j] = 1 / (own * DOA_PATCHES);
    }
    for (int k = 0; k < model->count && term == DOA_NOISE_BANDS; k++) {
        model->waves[k].weight = doa_wave_covariance(fit, k, k).re / (4 * fit->noise);
    }
    model->terms |= term;
}

/* The diagonal of W H: how much of a sensor's own noise the residual can show. */
static float freedom(const doa_whitening *whitening, const doa_forms *forms, int m) {
    float length = whitening->diagonal[m];
    for (int k = 0; k < forms->count; k++) {
        length -= c_norm(forms->basis[k * forms->sensors + m]);
    }
    return doa_max(length, 1e-4f * whitening->diagonal[m]);
}

/* In white noise of d dimensions, L |E / s - I|^2 has a mean of about d^2, and twice that variance.
 * For any other noise its diagonal stands in for W, which tests less sharply. */
doa_whiteness doa_test_whiteness(const doa_problem *problem, const doa_whitening *whitening,
                                 const doa_fit *fit, const doa_forms *forms, doa_arena spare) {
    const doa_bin *bin = problem->bin;
    const int sensors = forms->sensors;
    const float snapshots = doa_snapshots_worth(problem),
                dimensions = (float)(bin->active - fit->count);
    float squares = 0, trace = FLT_MIN, uneven = 0;
    float *scales = DOA_TAKE(&spare, sensors, float);
    doa_complex *spanned =
        memset(DOA_TAKE(&spare, sensors, doa_complex), 0, sizeof *spanned * (size_t)sensors);
    if (forms->count > 0) {
        bin->manifold->vector->row_dots(sensors, forms->count, forms->basis, forms->basis, spanned);
    }
    for (int m = 0; m < sensors; m++) {
        scales[m] = doa_is_working(bin, m) ? 1 / (fit->noise * whitening->diagonal[m]) : 0;
    }
    for (int n = 0; n < sensors; n++) {
        const doa_complex *column = forms->residual + n * sensors;
        const float own = column[n].re * scales[n];
        const float miss =
            own - (whitening->diagonal[n] - spanned[n].re - spanned[n].im) * fit->noise * scales[n];
        float below = 0;
        for (int m = n + 1; m < sensors; m++) {
            below += c_norm(column[m]) * scales[m];
        }
        squares += own * own + 2 * below * scales[n];
        trace += own;
        uneven += miss * miss;
    }
    const float excess = snapshots * dimensions * (dimensions * squares / (trace * trace) - 1) -
                         dimensions * dimensions;
    const float share = dimensions / (float)bin->active;
    const doa_whiteness whiteness = {
        snapshots * uneven / (2 * share * share), trace * trace / (squares + FLT_MIN),
        excess > 2 * (DOA_FREEDOM_PRICE + dimensions * sqrtf(DOA_FREEDOM_PRICE))};
    const int products = sensors * (sensors / 2 + fit->count + 8);
    doa_spend(problem->work, (float)products);
    return whiteness;
}

/* Keeps a power of the last factor: the fraction has the slope DOA_MOMENTUM at 1, and is bounded.
 */
static float next_factor(float ratio, float *factor) {
    const float most = (1 + DOA_MOMENTUM) / (1 - DOA_MOMENTUM);
    return *factor = doa_clamp(ratio, 1e-2f, 1e3f) * (1 + most * *factor) / (most + *factor);
}

/* Re tr(B X), for matrices that are given on and below their diagonals. */
static float lower_trace(const doa_problem *problem, const doa_complex *x,
                         const doa_complex *column, int n) {
    const doa_complex *corrections = problem->bin->wiring->corrections;
    float sum = 0;
    for (int m = n; m < problem->bin->manifold->sensors; m++) {
        const doa_complex term = c_mul_conj(c_mul(column[m], corrections[m]), corrections[n]);
        sum += (m == n ? 1.0f : 2.0f) * c_mul_conj(term, x[m]).re;
    }
    return sum;
}

static float recorded_ratio(const doa_problem *problem, const doa_forms *forms, doa_arena spare) {
    const int sensors = forms->sensors;
    doa_complex *free = DOA_TAKE(&spare, sensors, doa_complex);
    float energy = 0, length = FLT_MIN;
    for (int n = 0; n < sensors; n++) {
        for (int m = n; m < sensors; m++) {
            free[m] = doa_denominator(forms, m, n);
        }
        energy +=
            lower_trace(problem, forms->residual + n * sensors, problem->recorded + n * sensors, n);
        length += lower_trace(problem, free, problem->recorded + n * sensors, n);
    }
    doa_spend(problem->work, (float)(sensors * sensors * (4 + forms->count)));
    return energy / length;
}

static float band_ratio(const doa_problem *problem, const doa_forms *forms, const doa_wave *wave,
                        doa_arena spare) {
    const int sensors = forms->sensors;
    doa_complex *columns = DOA_TAKE(&spare, 3 * sensors, doa_complex);
    float energy = 0;
    doa_band_edges(problem->bin, wave, columns);
    for (int m = 0; m < sensors; m++) {
        columns[m] = c_sub(columns[m], columns[sensors + m]);
    }
    doa_criterion_values(problem->bin->manifold->vector, forms, 1, columns,
                         DOA_TAKE(&spare, DOA_CRITERION_SCRATCH, doa_complex), 1, &energy);
    doa_spend(problem->work, (float)(sensors * (2 * sensors + 20)));
    return energy;
}

/* One imagined snapshot of the sensors' typical noise keeps a sensor's own from going to zero. */
static void step_own(const doa_problem *problem, const doa_whitening *whitening,
                     const doa_forms *forms, float noise, float least, float *factors,
                     doa_hypothesis *model) {
    const doa_bin *bin = problem->bin;
    const int sensors = forms->sensors;
    float *own = model->weights + DOA_WEIGHT_OWN, inverse = 0, energy = 0, length = 0;
    for (int m = 0; m < sensors; m++) {
        inverse += doa_is_working(bin, m) ? 1 / (own[m] * (float)bin->active) : 0;
        energy += forms->residual[m * sensors + m].re / noise;
        length += freedom(whitening, forms, m);
    }
    for (int m = 0; m < sensors; m++) {
        const float seen = own[m] * bin->snapshots * forms->residual[m * sensors + m].re / noise;
        const float ratio = model->terms & DOA_NOISE_UNEVEN
                                ? (seen + 1 / (inverse * own[m])) /
                                      (own[m] * bin->snapshots * freedom(whitening, forms, m) + 1)
                                : energy / length;
        own[m] = doa_max(own[m] * next_factor(ratio, &factors[m]), least);
    }
    doa_spend(problem->work, (float)(sensors * (2 * forms->count + 15)));
}

void doa_step_noise(const doa_problem *problem, const doa_whitening *whitening, const doa_fit *fit,
                    float *factors, doa_hypothesis *model) {
    const doa_manifold *manifold = problem->bin->manifold;
    doa_arena spare = problem->spare;
    const doa_forms forms = doa_residual_forms(problem, whitening, fit, 0, &spare);
    float *weights = model->weights, shared = 0;
    if (model->terms & DOA_NOISE_AMBIENT) {
        float *values = DOA_TAKE(&spare, DOA_PATCHES, float);
        doa_patches_scan(manifold, &forms, values, spare);
        for (int j = 0; j < DOA_PATCHES; j++) {
            weights[j] = doa_max(weights[j] * next_factor(values[j] / fit->noise, &factors[j]),
                                 LEAST_WEIGHT / whitening->length);
            shared += weights[j];
        }
        doa_spend(problem->work,
                  doa_patches_cost(manifold) +
                      (float)(manifold->sensors * manifold->sensors * fit->count) / 2 + 500);
    }
    if (problem->recorded) {
        const float ratio = recorded_ratio(problem, &forms, spare) / fit->noise;
        weights[DOA_WEIGHT_RECORDED] *= next_factor(ratio, &factors[DOA_WEIGHT_RECORDED]);
    }
    /* A source that lies wholly at its band's edges has the most weight that a band can. One
     * dimension's ratio is the whole step, which momentum would overshoot. */
    for (int k = 0; k < model->count && (model->terms & DOA_NOISE_BANDS); k++) {
        doa_wave *wave = &model->waves[k];
        const float ratio = wave->kind == DOA_WAVE_FAULT
                                ? 0
                                : band_ratio(problem, &forms, wave, spare) / fit->noise;
        const float most = doa_wave_covariance(fit, k, k).re / fit->noise;
        wave->weight = doa_clamp(wave->weight * ratio, LEAST_WEIGHT * most, most);
    }
    step_own(problem, whitening, &forms, fit->noise, 10 * LEAST_WEIGHT * shared + 1e-12f,
             factors + DOA_WEIGHT_OWN, model);
    if (model->terms & DOA_NOISE_AMBIENT) {
        const float forecast = doa_test_whiteness(problem, whitening, fit, &forms, spare).uneven;
        model->terms |=
            forecast > doa_uneven_price(problem) + DOA_FREEDOM_PRICE ? DOA_NOISE_UNEVEN : 0;
    }
}
