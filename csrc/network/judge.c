/* The judge is a second, small network that picks the count from the fits for every count.
 *
 * A source that only fits noise lowers the residual as much as one of a close pair does, but the
 * two differ in amplitude and place. No threshold on the residual can see that.
 */
#include "network/method.h"

static int8_t level_between(float value, float low, float high) {
    return doa_level((value - low) / (high - low));
}

/* A source that is really a close pair leaves a residual along its steering vector's first two
 * derivatives. Gives that part's amplitude over the noise's, in the phase of the source. */
static doa_complex residual_along(const doa_search *search, int k, const doa_complex *slope,
                                  doa_complex *parts) {
    const doa_vector *vector = search->bin->manifold->vector;
    const doa_fit *fit = &search->fit;
    const int sensors = search->bin->manifold->sensors, count = fit->count;
    doa_complex shared = c_make(0, 0);
    float length = 0;
    vector->dots(1, sensors, slope, slope, &length);
    const float least = 1e-4f * length;
    vector->inner(1, count, sensors, slope, fit->dual, parts, 1, 0);
    vector->inner(1, count, sensors, slope, fit->cross, parts + count, 1, 0);
    for (int l = 0; l < count; l++) {
        length -= c_norm(parts[l]);
        shared = c_add(shared, c_mul(parts[count + l], fit->unmixing[k * count + l]));
    }
    const float noise =
        doa_share_left(search) * search->whitening.total / (float)(search->bin->active - count);
    return c_scale(shared,
                   1 / sqrtf(doa_max(length, least) * noise * doa_wave_covariance(fit, k, k).re));
}

static int8_t *record_splitting(const doa_search *search, int k, int8_t *next) {
    const doa_manifold *manifold = search->bin->manifold;
    const doa_wave *wave = &search->model.waves[k];
    doa_arena spare = search->problem.spare;
    doa_complex *slope = DOA_TAKE(&spare, manifold->sensors, doa_complex);
    doa_complex *parts = DOA_TAKE(&spare, 2 * search->fit.count, doa_complex);
    doa_slopes(manifold, wave, search->fit.steering + k * manifold->sensors, slope);
    *next++ = level_between(fabsf(residual_along(search, k, slope, parts).im), 0, 4);
    doa_slopes(manifold, wave, slope, slope);
    const doa_complex bend = residual_along(search, k, slope, parts);
    *next++ = level_between(bend.re, -4, 4);
    *next++ = level_between(fabsf(bend.im), 0, 4);
    return next;
}

void doa_record_evidence(const doa_search *search, const doa_proposer *proposer,
                         doa_proposal *proposal, float proposed_left, float fewer_left) {
    const doa_manifold *manifold = search->bin->manifold;
    const doa_fit *fit = &search->fit;
    const int count = fit->count;
    const float *scores = proposal->outputs, sensors = (float)search->bin->active;
    const float left = doa_share_left(search);
    int8_t *next = proposal->evidence + doa_evidence_count(count - 1);
    *next++ = level_between(logf(left), -14, 0);
    *next++ = level_between(logf(fewer_left / left), -0.5f, 3.5f);
    *next++ = level_between(logf(proposed_left / left), -0.5f, 3.5f);
    *next++ = level_between(
        scores[doa_likeliest(scores, proposer->model.max_sources) - 1] - scores[count - 1], 0, 10);
    /* Along the line: each gap, then a source's power and how far its neighbours obscure it. The
     * first and last gaps reach a little past the field, as a fit may. */
    float last = -0.25f;
    for (int k = 0; k < count; k++) {
        const float place = doa_place_in_field(manifold, proposer, &search->model.waves[k]);
        const float power = doa_wave_covariance(fit, k, k).re * sensors / search->whitening.total;
        *next++ = level_between(sqrtf(doa_max(place - last, 0)), 0, 2);
        *next++ = level_between(logf(doa_max(power, 1e-3f)), -6, 2);
        *next++ = level_between(logf(doa_wave_variance(fit, k) * sensors), 0, 8);
        next = record_splitting(search, k, next);
        last = place;
        doa_spend(search->problem.work, sensors * (float)(4 * count + 12));
    }
    *next = level_between(
        sqrtf(doa_max(doa_field_beamwidths(manifold, proposer) + 0.25f - last, 0)), 0, 2);
}

int doa_judge(const doa_proposer *proposer, doa_proposal *proposal) {
    const doa_model *model = &proposer->model;
    const int filled = doa_evidence_count(model->max_sources);
    int32_t sums[DOA_INT8_TILE];
    float scores[DOA_MODEL_MAX_SOURCES];
    memset(proposal->evidence + filled, 0, (size_t)(DOA_MOST_EVIDENCE - filled));
    if (model->judge.layer_count == 0) {
        return doa_likeliest(proposal->outputs, model->max_sources);
    }
    doa_int8_forward(proposer->backend, &model->judge, 1, proposal->evidence, proposal + 1,
                     proposer->scratch_bytes, sums);
    for (int i = 0; i < model->max_sources; i++) {
        scores[i] = (float)sums[i] * doa_float_at(model->judge.scales, i);
    }
    return doa_likeliest(scores, model->max_sources);
}
