/* The score's gradient and Hessian in the waves' parameters, with the waveforms projected out.
 *
 * A waveform of power p counts with the weight w = (1 - s / p) / v. With D the slopes of A, half
 * the gradient is -(L / s) Re diag(D^H W cross diag(w) T), and half the Hessian is about
 * (L / s) Re (D^H W H D) o (T^H diag(w (p - s)) T)^T.
 */
#include <string.h>

#include "model/model.h"

#define LEAST_SHARE 0.3f /* of a waveform that is taken for signal, so that steps stay short */

void doa_weighted_unmixing(const doa_fit *fit, doa_complex *matrix) {
    const int count = fit->count;
    for (int i = 0; i < count; i++) {
        const float weight = doa_max(1 - fit->noise / fit->powers[i], 0) / fit->variances[i];
        for (int k = 0; k < count; k++) {
            matrix[k * count + i] = c_scale(fit->unmixing[k * count + i], weight / fit->noise);
        }
    }
}

/* Sets the K x K weights of the Hessian. */
static void find_information(const doa_problem *problem, const doa_fit *fit,
                             doa_complex *information, doa_arena spare) {
    const int count = fit->count;
    doa_complex *scaled = DOA_TAKE(&spare, count * count, doa_complex);
    for (int i = 0; i < count; i++) {
        const float ratio = fit->powers[i] / fit->noise, share = doa_max(1 - 1 / ratio, 0);
        const float weight =
            (ratio * share * doa_max(share, LEAST_SHARE) + 1e-4f) / fit->variances[i];
        for (int k = 0; k < count; k++) {
            scaled[k * count + i] =
                c_scale(fit->unmixing[k * count + i], weight * problem->bin->snapshots);
        }
    }
    problem->bin->manifold->vector->inner(count, count, count, fit->unmixing, scaled, information,
                                          count, 1);
}

static void find_gradient(const doa_problem *problem, const doa_whitening *whitening,
                          const doa_fit *fit, const doa_complex *slopes, const uint8_t *owners,
                          doa_curvature *curvature, doa_arena spare) {
    const doa_vector *vector = problem->bin->manifold->vector;
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    doa_complex *weights = DOA_TAKE(&spare, count * count, doa_complex);
    doa_complex *pulls = DOA_TAKE(&spare, 2 * sensors * count, doa_complex);
    doa_weighted_unmixing(fit, weights);
    doa_product product = doa_times(sensors, count, count, fit->cross, weights, pulls);
    product.scale = problem->bin->snapshots;
    vector->multiply(&product);
    const doa_complex *weighed =
        doa_weigh(problem, whitening, count, pulls, pulls + sensors * count);
    for (int i = 0; i < curvature->size; i++) {
        vector->dots(1, sensors, slopes + i * sensors, weighed + owners[i] * sensors,
                     &curvature->step[i]);
    }
}

/* Replaces D by H D. */
static void project(const doa_problem *problem, const doa_whitening *whitening, const doa_fit *fit,
                    int size, doa_complex *slopes, doa_arena spare) {
    const doa_vector *vector = problem->bin->manifold->vector;
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    doa_complex *parts = DOA_TAKE(&spare, count * size, doa_complex);
    vector->inner(count, size, sensors, fit->dual, slopes, parts, count, 0);
    doa_product product =
        doa_times(sensors, size, count, doa_basis(problem, whitening, fit, &spare), parts, slopes);
    product.add = slopes;
    product.scale = -1;
    vector->multiply(&product);
}

const doa_complex *doa_find_curvature(const doa_problem *problem, const doa_hypothesis *model,
                                      const doa_whitening *whitening, const doa_fit *fit,
                                      doa_curvature *curvature, doa_arena *spare) {
    const doa_manifold *manifold = problem->bin->manifold;
    const int sensors = manifold->sensors, count = fit->count;
    uint8_t owners[DOA_MOST_PARAMETERS * DOA_MAX_SOURCES];
    int size = 0;
    for (int k = 0; k < count; k++) {
        for (int i = doa_parameters(manifold, &model->waves[k]); i > 0; i--) {
            owners[size++] = (uint8_t)k;
        }
    }
    doa_complex *slopes = DOA_TAKE(spare, sensors * size, doa_complex);
    curvature->size = size;
    curvature->gain = 0;
    curvature->is_valid = 1;
    if (size == 0) {
        return slopes;
    }
    for (int i = 0; i < size; i += doa_parameters(manifold, &model->waves[owners[i]])) {
        const doa_wave *wave = &model->waves[owners[i]];
        doa_slopes(manifold, wave, fit->steering + owners[i] * sensors, slopes + i * sensors);
        doa_spend(problem->work, (float)(sensors * (wave->kind == DOA_WAVE_SPHERICAL ? 25 : 5)));
    }
    find_gradient(problem, whitening, fit, slopes, owners, curvature, *spare);
    project(problem, whitening, fit, size, slopes, *spare);

    doa_arena rest = *spare;
    doa_complex *information = DOA_TAKE(&rest, count * count, doa_complex);
    find_information(problem, fit, information, rest);
    doa_complex *products = DOA_TAKE(&rest, size, doa_complex),
                *column = DOA_TAKE(&rest, sensors, doa_complex);
    for (int j = 0; j < size; j++) {
        doa_complex *slope = slopes + j * sensors;
        const doa_complex *weighed = doa_weigh(problem, whitening, 1, slope, column);
        manifold->vector->inner(size - j, 1, sensors, slope, weighed, products, size, 0);
        for (int i = j; i < size; i++) {
            curvature->factor[i * (i + 1) / 2 + j] =
                c_mul_conj(products[i - j], information[owners[j] * count + owners[i]]).re;
        }
        if (weighed != slope) {
            memcpy(slope, weighed, sizeof *slope * (size_t)sensors);
        }
    }
    doa_curvature_factorise(curvature);
    curvature->gain = doa_curvature_solve(curvature, curvature->step);
    const int operations = sensors * (count * count + size * (2 * count + size / 2 + 2)) +
                           size * size * (size / 6 + 8);
    doa_spend(problem->work, (float)operations);
    return slopes;
}

/* A pivot that rounding has cancelled is raised, which damps the step along it. */
void doa_curvature_factorise(doa_curvature *curvature) {
    for (int i = 0; i < curvature->size; i++) {
        float *row = curvature->factor + i * (i + 1) / 2;
        const float *above = curvature->factor;
        const float least = 1e-5f * fabsf(row[i]) + 1e-10f;
        for (int j = 0; j <= i; above += ++j) {
            float sum = row[j];
            for (int l = 0; l < j; l++) {
                sum -= row[l] * above[l];
            }
            row[j] = j < i ? sum * above[j] : 1 / sqrtf(doa_max(fabsf(sum), least));
        }
    }
}

/* Solves factor x = values in place, where the values before the first are zero. Returns |x|^2.
 * The factor holds the inverse of its diagonal. */
static float substitute(const doa_curvature *curvature, int first, float *values) {
    float length = 0;
    for (int i = first; i < curvature->size; i++) {
        const float *row = curvature->factor + i * (i + 1) / 2;
        float sum = values[i];
        for (int j = first; j < i; j++) {
            sum -= row[j] * values[j];
        }
        values[i] = sum * row[i];
        length += values[i] * values[i];
    }
    return length;
}

float doa_curvature_solve(const doa_curvature *curvature, float *values) {
    const float gain = substitute(curvature, 0, values);
    for (int i = curvature->size - 1; i >= 0; i--) {
        const float *row = curvature->factor + i * (i + 1) / 2;
        values[i] *= row[i];
        for (int j = 0; j < i; j++) {
            values[j] -= row[j] * values[i];
        }
    }
    if (!doa_is_finite(gain) || !doa_is_finite(values[0])) {
        memset(values, 0, sizeof *values * (size_t)curvature->size);
        return 0;
    }
    return gain;
}

void doa_parameter_covariance(const doa_curvature *curvature, int first, int count,
                              float covariance[DOA_MOST_PARAMETERS][DOA_MOST_PARAMETERS],
                              doa_arena spare) {
    const int size = curvature->size;
    float *columns = DOA_TAKE(&spare, count * size, float);
    memset(covariance, 0, DOA_MOST_PARAMETERS * sizeof *covariance);
    memset(columns, 0, sizeof *columns * (size_t)(count * size));
    for (int i = 0; i < count; i++) {
        columns[i * size + first + i] = 1;
        substitute(curvature, first + i, columns + i * size);
        for (int j = 0; j <= i; j++) {
            float sum = 0;
            for (int row = first + i; row < size; row++) {
                sum += columns[i * size + row] * columns[j * size + row];
            }
            covariance[i][j] = covariance[j][i] = doa_is_finite(sum) ? sum / 2 : (float)(i == j);
        }
    }
}
