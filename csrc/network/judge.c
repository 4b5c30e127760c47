/* The judge is a second, small network that picks the count from the fits for every count.
 *
 * A source that only fits noise lowers the residual as much as one of a close pair does, but the
 * two differ in amplitude and place. No threshold on the residual can see that.
 */
#include <math.h>

#include "network/method.h"

static int8_t level_between(float value, float low, float high) {
    return doa_level((value - low) / (high - low));
}

/* A source that is really a close pair leaves a residual along its steering vector's first two
 * derivatives. Gives that part's amplitude over the noise's, in the phase of the source. */
static doa_complex residual_along(const doa_work *work, int k, const doa_complex *slope,
                                  doa_complex *parts) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex shared = c_make(0, 0);
    float length = 0;
    work->vector->dots(1, sensors, slope, slope, &length);
    const float least = 1e-4f * length;
    work->vector->inner(1, count, sensors, slope, work->basis, parts, 1, 0);
    work->vector->inner(1, count, sensors, slope, work->cross, parts + count, 1, 0);
    for (int l = 0; l < count; l++) {
        length -= c_norm(parts[l]);
        shared = c_add(shared, c_mul(parts[count + l], work->root[k * count + l]));
    }
    const float noise = doa_share_left(work) * work->total / (float)(work->active - count);
    return c_scale(shared,
                   1 / sqrtf(doa_max(length, least) * noise * work->waveform[k * count + k].re));
}

static int8_t *record_splitting(const doa_work *work, int k, int8_t *next) {
    static const float along[3] = {1, 0, 0};
    const doa_wave *wave = &work->model.waves[k];
    doa_complex *slope = work->temporary, *parts = slope + work->sensors;
    doa_slope(work, wave, along, work->steering + k * work->sensors, slope);
    *next++ = level_between(fabsf(residual_along(work, k, slope, parts).im), 0, 4);
    doa_slope(work, wave, along, slope, slope);
    const doa_complex bend = residual_along(work, k, slope, parts);
    *next++ = level_between(bend.re, -4, 4);
    *next++ = level_between(fabsf(bend.im), 0, 4);
    return next;
}

void doa_record_evidence(doa_work *work, float proposed_left, float fewer_left) {
    const int count = work->model.count;
    const float *scores = work->proposal->outputs, sensors = (float)work->active;
    const float left = doa_share_left(work);
    int8_t *next = work->proposal->evidence + doa_evidence_count(count - 1);
    *next++ = level_between(logf(left), -14, 0);
    *next++ = level_between(logf(fewer_left / left), -0.5f, 3.5f);
    *next++ = level_between(logf(proposed_left / left), -0.5f, 3.5f);
    *next++ = level_between(scores[doa_proposed_count(work) - 1] - scores[count - 1], 0, 10);
    /* Along the line: each gap, then a source's power and how far its neighbours obscure it. The
     * first and last gaps reach a little past the field, as a fit may. */
    float last = -0.25f;
    for (int k = 0; k < count; k++) {
        const float place = doa_place_in_field(work, k);
        const float power = work->waveform[k * count + k].re * sensors / work->total;
        *next++ = level_between(sqrtf(doa_max(place - last, 0)), 0, 2);
        *next++ = level_between(logf(doa_max(power, 1e-3f)), -6, 2);
        *next++ = level_between(logf(work->variances[k] * sensors), 0, 8);
        next = record_splitting(work, k, next);
        last = place;
    }
    *next = level_between(sqrtf(doa_max(doa_field_beamwidths(work) + 0.25f - last, 0)), 0, 2);
}

int doa_judge(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const doa_model *model = &estimator->proposer->model;
    const int filled = doa_evidence_count(model->max_sources);
    int32_t sums[DOA_INT8_TILE];
    float scores[DOA_MODEL_MAX_SOURCES];
    memset(work->proposal->evidence + filled, 0, (size_t)(DOA_MOST_EVIDENCE - filled));
    if (model->judge.layer_count == 0) {
        return doa_proposed_count(work);
    }
    doa_int8_forward(estimator->backend, &model->judge, 1, work->proposal->evidence,
                     work->proposal + 1, estimator->proposal_bytes - sizeof *work->proposal, sums);
    for (int i = 0; i < model->max_sources; i++) {
        scores[i] = (float)sums[i] * doa_float_at(model->judge.scales, i);
    }
    return doa_likeliest(scores, model->max_sources);
}
