/* The network's answer as a model that the estimator can fit, and the tests of such a model. */
#include <math.h>

#include "network/method.h"

#define EDGE 0.05f /* beamwidths past the trained field that still count as in it */

/* The network sees the covariance's column at the strongest sensor. For one snapshot, or coherent
 * sources, that is the snapshot but for a factor. Otherwise each source has its power in it. */
void doa_propose(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const struct doa_proposer *proposer = estimator->proposer;
    const doa_complex *lower = work->covariance;
    const int size = work->sensors;
    int j = 0;
    for (int m = 1; m < size; m++) {
        j = lower[m * size + m].re > lower[j * size + j].re ? m : j;
    }
    for (int n = 0; n < proposer->model.sensor_count; n++) {
        const int i = proposer->sensors[n];
        const doa_complex value = i >= j ? lower[j * size + i] : c_conj(lower[i * size + j]);
        work->column[n] = c_mul(c_scale(value, work->gain), estimator->corrections[i]);
    }
    /* The power is finite and the scratch was checked, so this cannot fail. */
    doa_network_run(proposer->network, work->column, work->proposal + 1,
                    estimator->proposal_bytes - sizeof *work->proposal, work->proposal->outputs);
}

int doa_proposed_count(const doa_work *work) {
    return doa_likeliest(work->proposal->outputs, work->estimator->proposer->model.max_sources);
}

/* From a sine that the model sees to the array's. */
static float sine_scale(const doa_work *work) {
    return work->estimator->proposer->wavenumber / work->estimator->wavenumber;
}

void doa_take_proposal(doa_work *work, int count) {
    const doa_model *model = &work->estimator->proposer->model;
    const float *angles = work->proposal->outputs + doa_first_angle(model, count);
    for (int k = 0; k < count; k++) {
        const float angle = doa_clamp(angles[k], model->field[0], model->field[1]);
        const float sine = doa_clamp(sinf(angle * DOA_DEGREE) * sine_scale(work), -1, 1);
        const float u[3] = {sine, 0, sqrtf(1 - sine * sine)};
        work->model.waves[k] = doa_wave_from(u);
    }
    work->model.count = count;
}

void doa_hold(doa_work *work) {
    work->noise = 0;
    doa_fit(work); /* finds the noise, which sets the next fit's prior */
    doa_fit(work);
    doa_residual(work);
    doa_assess(work);
}

/* A uniform line is the root of 12 times as long as the spread of its positions. */
static float beamwidths_to(const doa_work *work, float sine) {
    const struct doa_proposer *proposer = work->estimator->proposer;
    const float length = sqrtf(12) * work->estimator->geometry.spread[0] * proposer->wavenumber;
    return (sine - proposer->field[0]) * length;
}

float doa_place_in_field(const doa_work *work, int k) {
    return beamwidths_to(work, work->model.waves[k].u[0] / sine_scale(work));
}

float doa_field_beamwidths(const doa_work *work) {
    return beamwidths_to(work, work->estimator->proposer->field[1]);
}

int doa_leaves_field(const doa_work *work) {
    for (int k = 0; k < work->model.count; k++) {
        const float place = doa_place_in_field(work, k);
        if (place < -EDGE || place > doa_field_beamwidths(work) + EDGE) {
            return 1;
        }
    }
    return 0;
}

float doa_share_left(const doa_work *work) {
    return doa_clamp(work->left / work->total, 1e-6f, 1);
}

/* In noise, the share that K given sources explain is Beta(a, M - a), with a = 3 K / 2 for their
 * amplitudes and angles. This is Chernoff's bound on its tail, times the ways to place them. */
int doa_stands_out(const doa_work *work) {
    const float n = (float)work->active, a = 1.5f * (float)work->model.count, b = n - a;
    const float left = doa_share_left(work), places = 1 + doa_field_beamwidths(work);
    if (left * n >= b) {
        return 0;
    }
    float log_chance = a * logf(n * (1 - left) / a) + b * logf(n * left / b);
    for (int k = 1; k <= work->model.count; k++) {
        log_chance += logf(doa_max(places / (float)k, 1));
    }
    return log_chance < logf(work->estimator->false_alarm);
}
