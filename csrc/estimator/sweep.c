/* The paper's refinement, steps 4 to 6: each source in turn is taken out, moved by the dichotomy
 * to the peak of the criterion that the others leave, and re-estimated (14) or deleted. */
#include <math.h>

#include "estimator/work.h"

#define MOST_SWEEPS 50
#define HALVINGS 15
#define TOLERANCE 0.01f /* of log-likelihood gained in a sweep */

typedef struct {
    doa_work *work;
    doa_wave start;
} neighbourhood;

static void evaluate(void *context, int count, const doa_point *points, float *values) {
    const neighbourhood *near = context;
    const doa_work *work = near->work;
    doa_probe probe = {work->temporary, DOA_BLOCK, 1, 0};
    for (int n = 0; n < count; n++) {
        doa_wave wave = near->start;
        doa_move(work->estimator, &wave, points[n]);
        doa_probe_add(work, &probe, &wave);
    }
    doa_probe_evaluate(work, &probe, values);
}

void doa_fit_with_priors(doa_work *work) {
    const float noise = work->noise;
    for (int k = 0; k < work->model.count; k++) {
        work->ridges[k] = work->model.waves[k].prior;
    }
    doa_fit_with_ridges(work);
    work->noise = noise;
}

/* Half a grid step, in the local coordinates. */
static doa_point first_reach(const doa_estimator *estimator) {
    const doa_geometry *geometry = &estimator->geometry;
    float reach[2] = {0};
    for (int i = 0; i < geometry->angles; i++) {
        reach[i] = estimator->grid.kind == DOA_GRID_ANGLES
                       ? estimator->grid.step.x / 2
                       : doa_min(0.03f / (estimator->wavenumber * geometry->spread[i]), 0.1f);
    }
    const doa_point point = {reach[0], reach[1]};
    return point;
}

/* Takes the first source out and puts it back last, unless p <= s. Returns the energy gained. */
static float renew_first(doa_work *work) {
    neighbourhood near = {work, work->model.waves[0]};
    doa_point best = {0, 0};
    float before = 0, energy = 0;
    doa_remove_wave(&work->model, 0);
    doa_fit_with_priors(work);
    doa_residual(work);
    evaluate(&near, 1, &best, &before);
    doa_dichotomy(evaluate, &near, first_reach(work->estimator), HALVINGS, &best, &energy);
    if (energy > work->noise) {
        doa_move(work->estimator, &near.start, best);
        near.start.prior =
            work->noise * doa_free_length(work, &near.start) / (energy - work->noise);
        work->model.waves[work->model.count++] = near.start;
    }
    return energy - before;
}

void doa_refine_by_dichotomy(doa_work *work) {
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        const float noise = work->noise;
        float gain = 0;
        for (int turns = work->model.count; turns > 0; turns--) {
            gain += renew_first(work);
        }
        doa_fit(work);
        /* The criterion's own rounding is all that is left to gain at a very high SNR. */
        const float negligible = TOLERANCE * work->noise / work->snapshots + 2e-7f * work->total;
        if (gain < negligible && fabsf(work->noise - noise) < 0.1f * noise) {
            return;
        }
    }
}
