/* The network's answer as a model that the estimator can fit, and the tests of such a model. */
#include "network/method.h"

#define EDGE 0.05f /* beamwidths past the trained field that still count as in it */

float doa_proposer_work(const doa_proposer *proposer) {
    const doa_model *model = &proposer->model;
    const float sensors = (float)model->sensor_count;
    return 4 * (float)proposer->weight_count + 100 * sensors * sensors * (sensors + 16);
}

/* The network sees the covariance's column at the strongest sensor. For one snapshot, or coherent
 * sources, that is the snapshot but for a factor. Otherwise each source has its power in it. */
int doa_run_network(const doa_search *search, const doa_proposer *proposer,
                    doa_proposal *proposal) {
    const doa_complex *lower = search->bin->covariance;
    const int size = search->bin->manifold->sensors;
    doa_arena spare = search->problem.spare;
    doa_complex *column = DOA_TAKE(&spare, size, doa_complex);
    int j = 0;
    for (int m = 1; m < size; m++) {
        j = lower[m * size + m].re > lower[j * size + j].re ? m : j;
    }
    for (int n = 0; n < proposer->model.sensor_count; n++) {
        const int i = proposer->sensors[n];
        column[n] = i >= j ? lower[j * size + i] : c_conj(lower[i * size + j]);
    }
    /* The power is finite and the scratch was checked, so this cannot fail. */
    doa_network_run(proposer->network, column, proposal + 1, proposer->scratch_bytes,
                    proposal->outputs);
    search->problem.work->spent += doa_proposer_work(proposer);
    return doa_likeliest(proposal->outputs, proposer->model.max_sources);
}

void doa_take_proposal(doa_search *search, const doa_proposer *proposer,
                       const doa_proposal *proposal, int count) {
    const doa_model *model = &proposer->model;
    const float *angles = proposal->outputs + doa_first_angle(model, count);
    const float scale = proposer->wavenumber / search->bin->manifold->wavenumber;
    search->model.count = doa_fewer(count, search->problem.capacity);
    for (int k = 0; k < search->model.count; k++) {
        const float angle = doa_clamp(angles[k], model->field[0], model->field[1]);
        const float sine = doa_clamp(sinf(angle * DOA_DEGREE) * scale, -1, 1);
        const float u[3] = {sine, 0, sqrtf(1 - sine * sine)};
        search->model.waves[k] = doa_wave_from(u);
    }
    if (search->model.terms) {
        search->model.terms = 0;
        doa_reshape(search);
    }
    doa_hold(search);
}

void doa_hold(doa_search *search) {
    search->model.noise = 0;
    doa_assess(search); /* finds the noise, which sets the next fit's prior */
    doa_assess(search);
}

/* A uniform line is the root of 12 times as long as the spread of its positions. */
static float beamwidths_to(const doa_manifold *manifold, const doa_proposer *proposer, float sine) {
    const float length = sqrtf(12) * manifold->geometry.spread[0] * proposer->wavenumber;
    return (sine - proposer->field[0]) * length;
}

float doa_place_in_field(const doa_manifold *manifold, const doa_proposer *proposer,
                         const doa_wave *wave) {
    return beamwidths_to(manifold, proposer,
                         wave->u[0] * manifold->wavenumber / proposer->wavenumber);
}

float doa_field_beamwidths(const doa_manifold *manifold, const doa_proposer *proposer) {
    return beamwidths_to(manifold, proposer, proposer->field[1]);
}

int doa_leaves_field(const doa_manifold *manifold, const doa_proposer *proposer,
                     const doa_hypothesis *model) {
    for (int k = 0; k < model->count; k++) {
        const float place = doa_place_in_field(manifold, proposer, &model->waves[k]);
        if (place < -EDGE || place > doa_field_beamwidths(manifold, proposer) + EDGE) {
            return 1;
        }
    }
    return 0;
}

float doa_share_left(const doa_search *search) {
    return doa_clamp(search->fit.left / search->whitening.total, 1e-6f, 1);
}
