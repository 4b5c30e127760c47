/* The paper's refinement, steps 4 to 6: each source in turn is taken out, and moved by the
 * dichotomy to the peak of the criterion that the others leave. */
#include "search/search.h"

#define MOST_SWEEPS 50
#define HALVINGS 15

typedef struct {
    const doa_problem *problem;
    doa_forms forms;
    doa_wave start;
    doa_arena spare;
} neighbourhood;

static doa_wave wave_at(const neighbourhood *near, doa_point point) {
    const doa_manifold *manifold = near->problem->bin->manifold;
    const float step[2] = {point.x, point.y};
    doa_wave wave = near->start;
    doa_move(manifold, &wave, manifold->geometry.angles, step);
    return wave;
}

static void evaluate(void *context, int count, const doa_point *points, float *values) {
    const neighbourhood *near = context;
    const int sensors = near->forms.sensors;
    doa_wave waves[DOA_BLOCK];
    for (int n = 0; n < count; n++) {
        waves[n] = wave_at(near, points[n]);
    }
    doa_probe(near->problem->bin->manifold, &near->forms, count, waves, values, near->spare);
    const int products = count * (sensors * (sensors / 2 + near->forms.count + 6) + 40);
    doa_spend(near->problem->work, (float)products);
}

/* Half a grid step, in the local coordinates. */
static doa_point first_reach(const doa_manifold *manifold, const doa_wave *wave) {
    float reach[2] = {0};
    for (int i = 0; i < manifold->geometry.angles; i++) {
        reach[i] = manifold->grid.kind == DOA_GRID_ANGLES
                       ? manifold->grid.step.x / 2
                       : doa_min(0.2f / doa_phase_rate(manifold, wave, i), 0.1f);
    }
    const doa_point point = {reach[0], reach[1]};
    return point;
}

/* Takes the first source out and puts it back last. Returns the energy gained. */
static float renew_first(doa_search *search) {
    const float noise = search->model.noise;
    neighbourhood near = {&search->problem, {0}, search->model.waves[0], search->problem.spare};
    doa_point best = {0, 0};
    float before = 0, energy = 0;
    doa_remove(search, 1);
    search->model.noise = noise;
    near.forms =
        doa_residual_forms(&search->problem, &search->whitening, &search->fit, 1, &near.spare);
    evaluate(&near, 1, &best, &before);
    doa_dichotomy(evaluate, &near, first_reach(search->bin->manifold, &near.start), HALVINGS, &best,
                  &energy);
    search->model.waves[search->model.count++] = wave_at(&near, best);
    return energy - before;
}

void doa_refine_by_dichotomy(doa_search *search) {
    for (int sweep = 0; sweep < MOST_SWEEPS && search->model.count > 0 && !doa_is_over(search);
         sweep++) {
        const float noise = search->model.noise;
        float gain = 0;
        for (int turns = search->model.count; turns > 0 && !doa_is_over(search); turns--) {
            gain += renew_first(search);
        }
        doa_assess(search);
        /* The criterion's own rounding is all that is left to gain at a very high SNR. */
        const float negligible = 5 * DOA_TOLERANCE * search->fit.noise / search->bin->snapshots +
                                 2e-7f * search->whitening.total;
        if (gain < negligible && search->fit.noise > noise / 2) {
            return;
        }
    }
}
