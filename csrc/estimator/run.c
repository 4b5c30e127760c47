/* The scratch and the budget of one estimate. */
#include <string.h>

#include "estimator/tables.h"

static void lay_out(const doa_estimator *estimator, doa_arena *arena, doa_run *run) {
    const doa_manifold *manifold = &estimator->manifold;
    const int sensors = manifold->sensors;
    run->bin.covariance = DOA_TAKE(arena, sensors * sensors, doa_complex);
    run->search.problem.capacity = estimator->capacity;
    doa_search_lay_out(manifold, &run->search, arena);
    run->bin.courses = DOA_TAKE(arena, doa_most_moving(estimator->capacity), doa_course);
    run->bin.states = DOA_TAKE(arena, sensors, uint8_t);
    run->proposal = doa_arena_take(arena, estimator->proposal_bytes, 1);
    arena->used += (0u - arena->used) % (DOA_ARENA_START / 2);
    run->search.problem.spare = *arena;
    doa_arena_take(arena, doa_search_spare_bytes(manifold, estimator->capacity), 1);
}

size_t doa_run_bytes(const doa_estimator *estimator) {
    doa_arena arena = doa_arena_over(NULL);
    doa_run run;
    lay_out(estimator, &arena, &run);
    return doa_arena_bytes(&arena);
}

/* The work of the steps that a search repeats, for a full model. */
typedef struct {
    float pass; /* over the snapshots */
    float fit, noise, scan;
} step_costs;

static step_costs costs_of(const doa_estimator *estimator, int snapshot_count) {
    const doa_manifold *manifold = &estimator->manifold;
    const float m = (float)manifold->sensors, k = (float)estimator->capacity;
    const doa_forms forms = {.count = estimator->capacity};
    const step_costs costs = {DOA_PRODUCT_WORK * m * (m + 4) / 2 * (float)(snapshot_count + 2),
                              DOA_PRODUCT_WORK * k * (m * (2 * m + 14 * k) + 24 * k * k) + 40000,
                              DOA_PRODUCT_WORK * (m * m * m + doa_patches_cost(manifold) / 2),
                              DOA_PRODUCT_WORK * doa_scan_cost(manifold, &forms)};
    return costs;
}

/* The covariance, and enough for the hardest scenes that the search can solve. The paper's
 * refinement takes far more steps, and so do sources that outnumber the sensors. */
static float budget(const doa_estimator *estimator, step_costs costs) {
    const int outnumbers = estimator->capacity >= estimator->manifold.geometry.working;
    const float fits = (float)estimator->capacity * (doa_follows_paper(estimator->method) ? 100.0f
                                                     : outnumbers                         ? 40.0f
                                                                                          : 3.0f);
    const float network =
        !DOA_SMALL && estimator->proposer_bytes ? doa_proposer_work(estimator->proposer) : 0;
    return costs.pass + network +
           estimator->effort *
               (1.2e7f + 2 * costs.pass + fits * costs.fit + 45 * costs.noise + 40 * costs.scan);
}

/* Once the budget is spent, the search ends its step, goes back to the best model and reports it.
 * At a high SNR each of those fits reads the snapshots, and a known count may take more of them. */
float doa_estimator_work_bound(const doa_estimator *estimator, int snapshot_count) {
    if (!estimator || snapshot_count < 0) {
        return 0;
    }
    const step_costs costs = costs_of(estimator, snapshot_count);
    const float reading = DOA_PRODUCT_WORK * (float)estimator->capacity *
                          (float)estimator->manifold.sensors * 4 * (float)snapshot_count;
    const float fits = (float)(5 + 6 * estimator->sources),
                sweep = doa_follows_paper(estimator->method) ? 40 * costs.noise : 0;
    return budget(estimator, costs) + 2 * costs.pass + fits * (costs.fit + reading) +
           8 * costs.noise + 3 * costs.scan + sweep;
}

void doa_run_open(const doa_estimator *estimator, const doa_frame *frame, void *scratch,
                  doa_run *run) {
    doa_arena arena = doa_arena_over(scratch);
    doa_bin *bin = &run->bin;
    doa_problem *problem = &run->search.problem;
    const float most = frame->snapshot_count ? (float)frame->snapshot_count : DOA_MAX_SNAPSHOTS;
    memset(run, 0, sizeof *run);
    lay_out(estimator, &arena, run);
    run->work.budget = budget(estimator, costs_of(estimator, frame->snapshot_count));

    bin->manifold = &estimator->manifold;
    bin->wiring = &estimator->wiring;
    bin->data = frame->snapshots;
    bin->count = frame->snapshot_count;
    bin->snapshots = frame->independent > 0 ? doa_clamp(frame->independent, 1, most) : most;
    bin->half_band = doa_min(frame->bandwidth / estimator->view.frequency / 2, 0.5f);
    bin->gain = 1;
    bin->active = estimator->manifold.geometry.working;
    for (int m = 0; m < estimator->manifold.sensors; m++) {
        bin->states[m] =
            estimator->wiring.channels[m] < 0 ? DOA_SENSOR_EXCLUDED : DOA_SENSOR_WORKING;
    }

    problem->bin = run->search.bin = bin;
    problem->work = &run->work;
    problem->recorded = estimator->noise;
    problem->recorded_snapshots = estimator->noise_snapshots;
    problem->false_alarm = estimator->false_alarm;
    memset(problem->prices, 0, sizeof(doa_price) * (size_t)problem->capacity);
    run->search.method = estimator->method;
}

static int is_amount(float value) {
    return doa_is_within(value, 0, FLT_MAX);
}

doa_status doa_check_call(const doa_estimator *estimator, const doa_frame *frame,
                          const void *scratch, size_t scratch_bytes) {
    if (!estimator || !scratch || !frame || !frame->snapshots || frame->snapshot_count < 1 ||
        !is_amount(frame->independent) || !is_amount(frame->rate) || !is_amount(frame->bandwidth)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (frame->snapshot_count > DOA_MAX_SNAPSHOTS) {
        return DOA_ERROR_LIMIT;
    }
    return scratch_bytes < estimator->scratch_bytes ? DOA_ERROR_WORKSPACE : DOA_OK;
}
