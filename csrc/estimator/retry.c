/* Runs the learning loop, more than once where the sources are coherent.
 *
 * The sidelobes of coherent sources add up to false peaks, from which a greedy search may not
 * recover. So the loop starts again from elsewhere, until a convincing model is repeated.
 */
#include <math.h>

#include "estimator/work.h"

#define ECHOES_LEFT 0.6f /* a fit that is worse than one miswired sensor makes it */

typedef enum { FROM_PEAK, SPREAD_OUT, SPLIT } start_kind;

static const struct {
    uint8_t kind, rank;
} starts[] = {{FROM_PEAK, 1}, {SPLIT, 3},     {SPLIT, 2}, {SPREAD_OUT, 0}, {FROM_PEAK, 2},
              {SPLIT, 1},     {FROM_PEAK, 3}, {SPLIT, 4}, {FROM_PEAK, 4},  {SPREAD_OUT, 0}};

static void settle_anew(doa_work *work) {
    work->noise = work->total / (float)work->active;
    doa_settle(work);
}

static int start_from_peak(doa_work *work, int rank) {
    work->model.count = 0;
    settle_anew(work);
    if (rank >= work->estimator->capacity || doa_find_peaks(work, rank + 1, 0) <= rank) {
        return 0;
    }
    work->model.waves[work->model.count++] = work->peaks[rank].wave;
    settle_anew(work);
    return 1;
}

/* A strong prior pushes apart two sources that cancel, and their neighbours along with them. */
static void spread_out(doa_work *work) {
    static const float stiffness[] = {0.3f, 0.06f, 0.012f};
    for (int stage = 0; stage < 3; stage++) {
        work->stiffness = stiffness[stage];
        doa_fit(work);
        doa_refine_jointly(work);
    }
    work->stiffness = 0;
}

/* One peak may be two sources. Keeps the first few alone, each as a pair a beam apart. */
static int split(doa_work *work, int count) {
    const doa_estimator *estimator = work->estimator;
    const doa_point step = {doa_min(0.15f / (estimator->wavenumber * estimator->geometry.spread[0]),
                                    0.5f),
                            0},
                    back = {-step.x, 0};
    doa_wave *waves = work->model.waves;
    if (count > work->model.count || 2 * count > estimator->capacity || 4 * count > work->active) {
        return 0;
    }
    for (int k = 0; k < count; k++) {
        waves[count + k] = waves[k];
        doa_move(estimator, &waves[k], step);
        doa_move(estimator, &waves[count + k], back);
    }
    work->model.count = 2 * count;
    return 1;
}

static int start(doa_work *work, int kind, int rank, float level) {
    if (kind == FROM_PEAK) {
        return start_from_peak(work, rank);
    }
    doa_copy_waves(&work->best, &work->model);
    work->noise = level;
    if (kind == SPREAD_OUT) {
        spread_out(work);
    } else if (!split(work, rank)) {
        return 0;
    }
    doa_settle(work);
    return 1;
}

static float last_price(doa_work *work) {
    return doa_price(work, work->model.count - 1);
}

/* A misfit may be the array's or a wrong model's, and a wrong model often has a crowded beam. */
static int is_convincing(const doa_work *work, int repeats) {
    const int fits = work->misfit == 0 || (repeats > 3 && doa_fit_figure(work) > 0.985f);
    return fits && doa_weakest_crowded(work) < 0;
}

static void retry(doa_work *work) {
    float left = work->left, level = work->level, price = last_price(work);
    int repeats = 0;
    doa_copy_waves(&work->model, &work->best);
    for (size_t n = 0; n < sizeof starts / sizeof *starts; n++) {
        if (!start(work, starts[n].kind, starts[n].rank, level)) {
            continue;
        }
        doa_grow(work);
        /* Each source more must earn the energy that the threshold asks of it. */
        const int more = work->model.count - work->best.count;
        const float noise = doa_min(level, work->level);
        const float gain = left - work->left - (float)more * (more > 0 ? last_price(work) : price);
        if (more == 0 &&
            fabsf(gain) < 0.1f * noise / work->snapshots + 1e-3f * doa_max(left, noise)) {
            if (is_convincing(work, ++repeats)) {
                return;
            }
        } else if (gain > 0 && work->model.count > 0) {
            repeats = 0;
            left = work->left;
            level = work->level;
            price = last_price(work);
            doa_copy_waves(&work->model, &work->best);
        }
    }
    doa_copy_waves(&work->best, &work->model);
    work->noise = level;
    doa_settle(work);
}

void doa_learn(doa_work *work) {
    settle_anew(work);
    doa_grow(work);
    /* From a false first peak, the echoes may all be left over as misfit. */
    const int may_echo = !doa_misfit_shows(work) || work->misfit > work->level / 2;
    int coherent = may_echo && doa_fit_figure(work) < ECHOES_LEFT;
    for (int k = 1; k < work->model.count; k++) {
        coherent |= doa_echoes(work, k);
    }
    if (coherent && !doa_follows_paper(work->estimator) && work->estimator->false_alarm < 1) {
        retry(work);
    }
}
