/* Fits the waveforms of given waves in given noise, and finds what is left. */
#include <string.h>

#include "model/model.h"

#define LEAST_RIDGE 1e-6f   /* of a steering vector's energy: keeps coincident waves apart */
#define ROUNDING 1e-7f      /* of R's energy, in what is taken from it */
#define PRECISE_BELOW 5e-6f /* the noise power, over that energy, at which rounding shows in it */

const doa_complex *doa_basis(const doa_problem *problem, const doa_whitening *whitening,
                             const doa_fit *fit, doa_arena *spare) {
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    if (whitening->is_identity) {
        return fit->dual;
    }
    doa_complex *basis = DOA_TAKE(spare, sensors * count, doa_complex);
    const doa_product product =
        doa_times_adjoint(sensors, count, count, fit->steering, fit->unmixing, basis);
    problem->bin->manifold->vector->multiply(&product);
    doa_spend(problem->work, (float)(sensors * count * count));
    return basis;
}

/* The posterior (9): T is the inverse Cholesky factor of A^H W A + ridge. The prior gives each wave
 * the whole frame's power, which is just enough to keep a pair from cancelling. */
static void find_posterior(const doa_problem *problem, const doa_hypothesis *model,
                           const doa_whitening *whitening, doa_fit *fit) {
    const doa_manifold *manifold = problem->bin->manifold;
    const int sensors = manifold->sensors, count = fit->count;
    doa_arena spare = problem->spare;
    for (int k = 0; k < count; k++) {
        doa_steer(manifold, &model->waves[k], fit->steering + k * sensors);
        doa_spend(problem->work, (float)(sensors * (model->waves[k].curvature > 0 ? 25 : 5)));
    }
    const doa_complex *weighed = doa_weigh(problem, whitening, count, fit->steering,
                                           DOA_TAKE(&spare, sensors * count, doa_complex));
    fit->ridge = model->noise * whitening->length / (whitening->total * problem->bin->snapshots);
    float least = LEAST_RIDGE * whitening->length;
    for (int attempt = 0; attempt < 5; attempt++) {
        manifold->vector->inner(count, count, sensors, fit->steering, weighed, fit->unmixing, count,
                                1);
        for (int k = 0; k < count; k++) {
            fit->unmixing[k * count + k].re += doa_max(fit->ridge, least);
        }
        if (doa_factorise(manifold->vector, count, fit->unmixing, fit->unmixing) == DOA_OK) {
            break;
        }
        least *= 100;
    }
    doa_cholesky_invert(count, fit->unmixing, fit->unmixing);
    const doa_product product =
        doa_times_adjoint(sensors, count, count, weighed, fit->unmixing, fit->dual);
    manifold->vector->multiply(&product);
}

/* Sets the waveforms' covariance, the cross term and what is left, from R. The last is summed
 * sensor by sensor, and to second order in Z, so that little of R's rounding reaches it. */
static void project_covariance(const doa_problem *problem, const doa_whitening *whitening,
                               doa_fit *fit, doa_complex *explained, doa_arena spare) {
    const doa_vector *vector = problem->bin->manifold->vector;
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    doa_complex *seen = DOA_TAKE(&spare, sensors * count, doa_complex);
    doa_complex *sums = DOA_TAKE(&spare, sensors, doa_complex);
    doa_product product =
        doa_times(sensors, count, sensors, problem->bin->covariance, fit->dual, seen);
    vector->multiply(&product);
    vector->inner(count, count, sensors, fit->dual, seen, explained, count, 1);
    doa_mirror(count, explained);
    product = doa_times(sensors, count, count, doa_basis(problem, whitening, fit, &spare),
                        explained, fit->cross);
    product.add = seen;
    product.scale = -1;
    vector->multiply(&product);
    memset(sums, 0, sizeof *sums * (size_t)sensors);
    vector->row_dots(sensors, count, fit->cross, fit->dual, sums);
    vector->row_dots(sensors, count, seen, fit->dual, sums);
    fit->left = 0;
    for (int m = 0; m < sensors; m++) {
        fit->left += whitening->powers[m] - sums[m].re - sums[m].im;
    }
    doa_spend(problem->work, (float)(sensors * count * (sensors + 2 * count + 2)));
}

/* Sets a block's waveforms in parts, and what they leave of it in rest. */
static void take_out_waves(const doa_problem *problem, const doa_fit *fit, const doa_complex *basis,
                           const doa_reader *reader, doa_complex *parts, doa_complex *rest) {
    const doa_vector *vector = problem->bin->manifold->vector;
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    vector->inner(count, reader->count, sensors, fit->dual, reader->block, parts, count, 0);
    doa_product product = doa_times(sensors, reader->count, count, basis, parts, rest);
    product.add = reader->block;
    product.scale = -1;
    vector->multiply(&product);
    doa_spend(problem->work, (float)(3 * sensors * count * reader->count));
}

/* The same from the snapshots. */
static void project_snapshots(const doa_problem *problem, const doa_whitening *whitening,
                              doa_fit *fit, doa_complex *explained, doa_arena spare) {
    const doa_bin *bin = problem->bin;
    const doa_vector *vector = bin->manifold->vector;
    const int sensors = bin->manifold->sensors, count = fit->count;
    const float scale = 1 / (float)bin->count;
    const doa_complex *basis = doa_basis(problem, whitening, fit, &spare);
    doa_complex *parts = DOA_TAKE(&spare, count * DOA_BLOCK, doa_complex);
    doa_complex *weighed = DOA_TAKE(&spare, sensors * DOA_BLOCK, doa_complex);
    fit->left = 0;
    for (doa_reader reader = doa_reader_open(bin, problem->work, &spare); doa_read(&reader);) {
        doa_complex *rest = reader.copy;
        float energy = 0;
        take_out_waves(problem, fit, basis, &reader, parts, rest);
        doa_add_outer(vector, count, reader.count, parts, scale, reader.first == 0, explained);
        doa_product product =
            doa_times_adjoint(sensors, count, reader.count, rest, parts, fit->cross);
        product.add = reader.first ? fit->cross : NULL;
        product.scale = scale;
        vector->multiply(&product);
        vector->dots(1, sensors * reader.count, rest,
                     doa_weigh(problem, whitening, reader.count, rest, weighed), &energy);
        fit->left += scale * energy;
    }
    doa_mirror(count, explained);
}

/* Turns the basis to the eigenvectors of the waveforms' covariance. A correlation that is left
 * blurs what follows the waveforms, so it must be the smaller the more of that there is. */
static void decorrelate(const doa_problem *problem, const doa_whitening *whitening, float noise,
                        doa_fit *fit, doa_complex *explained, doa_arena spare) {
    const doa_vector *vector = problem->bin->manifold->vector;
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    doa_complex *turn = DOA_TAKE(&spare, count * count, doa_complex);
    doa_complex *before = DOA_TAKE(&spare, sensors * count, doa_complex);
    float following = FLT_MIN;
    vector->dots(count, sensors, fit->cross, fit->cross, fit->following);
    for (int i = 0; i < count; i++) {
        following += fit->following[i] / (fabsf(explained[i * count + i].re) + fit->floor);
    }
    following *= problem->bin->snapshots * whitening->length / (float)sensors;
    const float loosest = sqrtf(10 * DOA_TOLERANCE / problem->bin->snapshots);
    fit->correlation = doa_max(noise < loosest * following ? noise / following : loosest, ROUNDING);
    doa_diagonalise(count, explained, fit->correlation * fit->correlation, turn);
    if (count == 1) {
        return;
    }
    memcpy(before, fit->unmixing, sizeof *before * (size_t)(count * count));
    vector->inner(count, count, count, turn, before, fit->unmixing, count, 0);
    for (int i = 0; i < 2; i++) {
        doa_complex *columns = i ? fit->cross : fit->dual;
        const doa_product product = doa_times(sensors, count, count, before, turn, columns);
        memcpy(before, columns, sizeof *before * (size_t)(sensors * count));
        vector->multiply(&product);
    }
    doa_spend(problem->work, (float)(count * count * (4 * sensors + 12 * count + 30)));
}

/* Sets the power that the residual has along each cross term, less what follows the waveforms. */
static void measure_beside(const doa_problem *problem, const doa_complex *weighed, doa_fit *fit,
                           doa_arena spare) {
    const doa_vector *vector = problem->bin->manifold->vector;
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    doa_complex *seen = DOA_TAKE(&spare, sensors * count, doa_complex),
                *overlaps = DOA_TAKE(&spare, count, doa_complex);
    const doa_product product =
        doa_times(sensors, count, sensors, problem->bin->covariance, weighed, seen);
    vector->multiply(&product);
    vector->dots(count, sensors, weighed, seen, fit->beside);
    for (int i = 0; i < count; i++) {
        vector->inner(count, 1, sensors, fit->cross, weighed + i * sensors, overlaps, count, 0);
        for (int j = 0; j < count; j++) {
            fit->beside[i] -= c_norm(overlaps[j]) / fit->powers[j];
        }
        fit->beside[i] = doa_max(fit->beside[i] / (overlaps[i].re + 1e-30f), fit->floor);
    }
    doa_spend(problem->work, (float)(sensors * count * (sensors + count + 1)));
}

/* Fits the waveforms in the basis that the fit has, and turns it. Returns the energy that is left
 * and follows no waveform. */
static float measure(const doa_problem *problem, const doa_whitening *whitening, float noise,
                     doa_fit *fit) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors, count = fit->count;
    doa_arena spare = problem->spare;
    doa_complex *explained = fit->explained;
    (fit->is_precise || doa_snapshots_are_cheaper(bin) ? project_snapshots : project_covariance)(
        problem, whitening, fit, explained, spare);
    decorrelate(problem, whitening, noise, fit, explained, spare);
    const doa_complex *weighed = doa_weigh(problem, whitening, count, fit->cross,
                                           DOA_TAKE(&spare, sensors * count, doa_complex));
    bin->manifold->vector->dots(count, sensors, fit->cross, weighed, fit->following);
    float rest = fit->left, turn = 0;
    for (int i = 0; i < count; i++) {
        fit->powers[i] = doa_max(explained[i * count + i].re, 0) + fit->floor;
        fit->following[i] /= fit->powers[i];
        turn += fit->following[i] / fit->powers[i];
        fit->beside[i] = 0;
        rest -= doa_errors_show(bin, count) ? fit->following[i] : 0;
    }
    if (turn * bin->snapshots > 1 && !fit->is_precise && !doa_snapshots_are_cheaper(bin)) {
        measure_beside(problem, weighed, fit, spare);
    }
    return rest;
}

void doa_fit_model(const doa_problem *problem, const doa_hypothesis *model,
                   const doa_whitening *whitening, doa_fit *fit) {
    const doa_bin *bin = problem->bin;
    const int count = fit->count = model->count;
    const float dimensions = (float)(bin->active - count);
    fit->floor = whitening->total * ROUNDING * (bin->count > 0 ? 0.01f : 2);
    fit->left = whitening->total;
    fit->ridge = 0;
    fit->is_precise = 0;
    if (count > 0) {
        find_posterior(problem, model, whitening, fit);
        fit->is_precise = measure(problem, whitening, model->noise, fit) <
                              PRECISE_BELOW * whitening->total * dimensions &&
                          bin->count > 0;
    }
    if (fit->is_precise) { /* in the turned basis, each waveform's power has its own precision */
        measure(problem, whitening, 0, fit);
    }
    fit->left = doa_max(fit->left, 0) + fit->floor * dimensions;
    doa_score(problem, model, whitening, fit);
    const float rounded = fit->is_precise
                              ? sqrtf(whitening->total / fit->noise)
                              : whitening->total / fit->noise * (bin->count > 0 ? 0.4f : 6);
    fit->blur = bin->snapshots * ROUNDING * (rounded + 20 * fit->left / fit->noise);
    for (int i = 1; i < count && fit->error > 0; i++) {
        fit->blur += bin->snapshots * fit->correlation *
                     sqrtf(fit->following[0] * fit->following[i]) / (4 * fit->noise);
    }
    fit->score += fit->blur * (float)count;
}

/* E = R - Z C^H - C Z^H, with C the cross term plus half of Z times the waveforms' covariance. */
static void residual_from_covariance(const doa_problem *problem, const doa_fit *fit,
                                     const doa_complex *basis, doa_complex *residual,
                                     doa_arena spare) {
    const int sensors = problem->bin->manifold->sensors, count = fit->count;
    doa_complex *half = DOA_TAKE(&spare, sensors * count, doa_complex);
    doa_product product = doa_times(sensors, count, count, basis, fit->explained, half);
    product.add = fit->cross;
    product.scale = 0.5f;
    problem->bin->manifold->vector->multiply(&product);
    for (int side = 0; side < 2; side++) {
        product = doa_times_adjoint(sensors, sensors, count, side ? half : basis,
                                    side ? basis : half, residual);
        product.add = side ? residual : problem->bin->covariance;
        product.scale = -1;
        product.lower = 1;
        problem->bin->manifold->vector->multiply(&product);
    }
    doa_spend(problem->work, (float)(sensors * (sensors + 6) * (count + 1)));
}

static void residual_from_snapshots(const doa_problem *problem, const doa_fit *fit,
                                    const doa_complex *basis, doa_complex *residual,
                                    doa_arena spare) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors;
    doa_complex *parts = DOA_TAKE(&spare, fit->count * DOA_BLOCK, doa_complex);
    for (doa_reader reader = doa_reader_open(bin, problem->work, &spare); doa_read(&reader);) {
        take_out_waves(problem, fit, basis, &reader, parts, reader.copy);
        doa_add_outer(bin->manifold->vector, sensors, reader.count, reader.copy,
                      1 / (float)bin->count, reader.first == 0, residual);
        doa_spend(problem->work, (float)(sensors * sensors * (reader.count + 2)) / 2);
    }
}

/* Replaces the lower triangle of E by that of W E W. */
static void weigh_residual(const doa_problem *problem, const doa_whitening *whitening,
                           doa_complex *residual, doa_arena spare) {
    const int sensors = problem->bin->manifold->sensors;
    if (!whitening->is_dense) {
        for (int n = 0; n < sensors; n++, residual += sensors) {
            for (int m = n; m < sensors; m++) {
                residual[m] = c_scale(residual[m], whitening->diagonal[m] * whitening->diagonal[n]);
            }
        }
        doa_spend(problem->work, (float)(sensors * sensors));
        return;
    }
    doa_complex *block = DOA_TAKE(&spare, sensors * DOA_BLOCK, doa_complex);
    doa_mirror(sensors, residual);
    for (int first = 0; first < sensors; first += DOA_BLOCK) {
        const int width = doa_fewer(DOA_BLOCK, sensors - first);
        doa_weigh(problem, whitening, width, residual + first * sensors, block);
        memcpy(residual + first * sensors, block, sizeof *block * (size_t)(sensors * width));
    }
    for (int first = 0; first < sensors; first += DOA_BLOCK) {
        const int height = doa_fewer(DOA_BLOCK, sensors - first), width = first + height;
        doa_product product =
            doa_times(height, width, sensors, residual + first, whitening->matrix, block);
        product.a_across = sensors;
        problem->bin->manifold->vector->multiply(&product);
        for (int n = 0; n < width; n++) {
            memcpy(residual + n * sensors + first, block + n * height,
                   sizeof *block * (size_t)height);
        }
        doa_spend(problem->work, (float)(height * width * (sensors + 4)));
    }
}

doa_forms doa_residual_forms(const doa_problem *problem, const doa_whitening *whitening,
                             const doa_fit *fit, int keep_following, doa_arena *spare) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors, count = fit->count;
    doa_complex *residual = DOA_TAKE(spare, sensors * sensors, doa_complex);
    doa_forms forms = {sensors,
                       count,
                       residual,
                       fit->dual,
                       whitening->is_dense ? whitening->matrix : NULL,
                       whitening->length};
    if (count == 0 && whitening->is_identity) {
        forms.residual = bin->covariance;
        return forms;
    }
    if (count == 0) {
        memcpy(residual, bin->covariance, sizeof *residual * (size_t)(sensors * sensors));
    } else {
        const int few = doa_snapshots_are_cheaper(bin) && bin->count <= count;
        doa_arena rest = *spare;
        const doa_complex *basis = doa_basis(problem, whitening, fit, &rest);
        (fit->is_precise || few ? residual_from_snapshots
                                : residual_from_covariance)(problem, fit, basis, residual, rest);
    }
    for (int i = 0; i < count && !keep_following && fit->variances[i] > 1; i++) {
        doa_add_outer(bin->manifold->vector, sensors, 1, fit->cross + i * sensors,
                      (1 / fit->variances[i] - 1) / fit->powers[i], 0, residual);
        doa_spend(problem->work, (float)(sensors * sensors));
    }
    if (!whitening->is_identity) {
        weigh_residual(problem, whitening, residual, *spare);
    }
    return forms;
}
