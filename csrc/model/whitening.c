/* The noise's covariance from its terms, and its inverse. */
#include <string.h>

#include "model/model.h"

/* Two tones this far out spread a signature as a flat band does: their squared offset is the
 * variance of the band's squared offset over its mean. The mean itself follows the waveform. */
#define BAND_EDGE 0.516f

void doa_band_edges(const doa_bin *bin, const doa_wave *wave, doa_complex *columns) {
    const int sensors = bin->manifold->sensors;
    for (int side = 0; side < 3; side++) {
        doa_wave tone = *wave;
        tone.stretch *= 1 + (side == 0 ? BAND_EDGE : side == 1 ? -BAND_EDGE : 0) * bin->half_band;
        doa_steer(bin->manifold, &tone, columns + side * sensors);
    }
    for (int m = 0; m < 2 * sensors; m++) {
        columns[m] = c_sub(columns[m], columns[2 * sensors + m % sensors]);
    }
}

/* Sets the lower triangle of N, but for each sensor's own noise. */
static void sum_shared_terms(const doa_problem *problem, const doa_hypothesis *model,
                             doa_complex *noise, doa_arena spare) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors;
    memset(noise, 0, sizeof *noise * (size_t)(sensors * sensors));
    if (model->terms & DOA_NOISE_AMBIENT) {
        doa_patches_sum(bin->manifold, model->weights, noise, spare);
        doa_spend(problem->work, doa_patches_cost(bin->manifold) / 2);
    }
    doa_complex *columns = DOA_TAKE(&spare, 3 * sensors, doa_complex);
    for (int k = 0; k < model->count && model->terms & (DOA_NOISE_BANDS | DOA_NOISE_SOURCES); k++) {
        const int is_band = (model->terms & DOA_NOISE_BANDS) != 0;
        if (is_band) {
            doa_band_edges(bin, &model->waves[k], columns);
        } else {
            doa_steer(bin->manifold, &model->waves[k], columns);
        }
        doa_add_outer(bin->manifold->vector, sensors, 1 + is_band, columns, model->waves[k].weight,
                      0, noise);
        doa_spend(problem->work, (float)(sensors * (sensors + 20)));
    }
    const float weight = model->terms ? model->weights[DOA_WEIGHT_RECORDED] : 1;
    for (int j = 0; j < sensors && problem->recorded; j++) {
        const doa_complex *corrections = bin->wiring->corrections;
        const doa_complex right = c_scale(corrections[j], weight);
        for (int i = j, at = j * sensors + j; i < sensors; i++, at++) {
            noise[at] =
                c_add(noise[at], c_mul_conj(c_mul(problem->recorded[at], corrections[i]), right));
        }
    }
}

static int invert_dense(const doa_problem *problem, const doa_hypothesis *model,
                        doa_whitening *whitening) {
    const doa_bin *bin = problem->bin;
    const doa_vector *vector = bin->manifold->vector;
    const int sensors = bin->manifold->sensors;
    doa_arena spare = problem->spare;
    doa_complex *noise = DOA_TAKE(&spare, sensors * sensors, doa_complex);
    sum_shared_terms(problem, model, noise, spare);
    for (int m = 0; m < sensors; m++) {
        doa_complex *own = &noise[m * sensors + m];
        own->re += model->terms ? model->weights[DOA_WEIGHT_OWN + m] : 0;
        whitening->diagonal[m] = own->re;
        whitening->level += doa_is_working(bin, m) ? own->re / (float)bin->active : 0;
        for (int n = 0; n < sensors && !doa_is_working(bin, m); n++) {
            noise[m * sensors + n] = noise[n * sensors + m] = c_make((float)(n == m), 0);
        }
    }
    doa_spend(problem->work, (float)(sensors * sensors) * ((float)sensors * 1.2f + 8));
    if (doa_factorise(vector, sensors, noise, noise) != DOA_OK) {
        return 0;
    }
    doa_cholesky_invert(sensors, noise, noise);
    for (int m = 0; m < sensors; m++) {
        whitening->log_det -= 2 * logf(noise[m * sensors + m].re);
        noise[m * sensors + m].re *= (float)doa_is_working(bin, m);
    }
    vector->inner(sensors, sensors, sensors, noise, noise, whitening->matrix, sensors, 1);
    doa_mirror(sensors, whitening->matrix);
    doa_mirror(sensors, bin->covariance);
    vector->dots(sensors, sensors, whitening->matrix, bin->covariance, whitening->powers);
    return 1;
}

int doa_whiten(const doa_problem *problem, const doa_hypothesis *model, doa_whitening *whitening) {
    const doa_bin *bin = problem->bin;
    const int sensors = bin->manifold->sensors;
    whitening->total = whitening->length = whitening->log_det = whitening->level =
        whitening->colour = 0;
    const int is_dense = problem->recorded || model->terms > DOA_NOISE_UNEVEN;
    whitening->is_dense = is_dense && invert_dense(problem, model, whitening);
    whitening->is_identity = !is_dense && !model->terms && bin->active == sensors;
    doa_spend(problem->work, (float)(model->terms ? 20 : 3) * (float)sensors);
    for (int m = 0; m < sensors; m++) {
        const int at = m * sensors + m, working = doa_is_working(bin, m);
        const float own = model->terms && !is_dense ? model->weights[DOA_WEIGHT_OWN + m] : 1;
        if (whitening->is_dense) {
            whitening->colour += working ? (whitening->diagonal[m] * whitening->matrix[at].re - 1) /
                                               (float)bin->active
                                         : 0;
            whitening->diagonal[m] = whitening->matrix[at].re;
        } else {
            whitening->diagonal[m] = working ? 1 / own : 0;
            whitening->powers[m] = working ? bin->covariance[at].re / own : 0;
            whitening->log_det += working && own != 1 ? logf(own) : 0;
            whitening->level += working ? own / (float)bin->active : 0;
        }
        whitening->total += whitening->powers[m];
        whitening->length += whitening->diagonal[m];
    }
    if (model->terms & (DOA_NOISE_BANDS | DOA_NOISE_SOURCES) &&
        !problem->recorded) { /* sources are not noise */
        whitening->level = model->weights[DOA_WEIGHT_OWN];
        for (int j = 0; j < DOA_PATCHES; j++) {
            whitening->level += model->weights[j];
        }
    }
    return whitening->is_dense == is_dense;
}

const doa_complex *doa_weigh(const doa_problem *problem, const doa_whitening *whitening,
                             int columns, const doa_complex *in, doa_complex *out) {
    const int sensors = problem->bin->manifold->sensors;
    if (whitening->is_identity) {
        return in;
    }
    doa_spend(problem->work,
              (float)(columns * sensors) * (whitening->is_dense ? (float)sensors : 1.5f));
    if (whitening->is_dense) {
        const doa_product product =
            doa_times(sensors, columns, sensors, whitening->matrix, in, out);
        problem->bin->manifold->vector->multiply(&product);
        return out;
    }
    for (int j = 0; j < columns; j++) {
        for (int m = 0; m < sensors; m++) {
            out[j * sensors + m] = c_scale(in[j * sensors + m], whitening->diagonal[m]);
        }
    }
    return out;
}
