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
