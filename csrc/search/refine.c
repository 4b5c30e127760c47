/* Moves a model to the nearest minimum of the score: its waves by Gauss-Newton steps on all of them
 * at once, and its noise by multiplicative steps. */
#include <string.h>

#include "search/search.h"

#define MOST_STEPS 30
#define MOST_HALVINGS 2
#define LONGEST_PHASE 0.7f /* radians, root mean square over the sensors, in one step */

/* Moves each wave from where it was before, by a share of its step, within its main lobe. */
static void take_step(doa_search *search, const doa_wave *before, float share) {
    const doa_manifold *manifold = search->bin->manifold;
    const float *steps = search->curvature.step;
    for (int k = 0; k < search->model.count; k++) {
        doa_wave *wave = &search->model.waves[k];
        const int count = doa_parameters(manifold, wave);
        float step[DOA_MOST_PARAMETERS], length = 0;
        for (int i = 0; i < count; i++) {
            const float phase =
                steps[i] * doa_max(doa_phase_rate(manifold, wave, i) / LONGEST_PHASE, 2);
            length += phase * phase;
        }
        for (int i = 0; i < count; i++) {
            step[i] = *steps++ * share / (length > 1 ? sqrtf(length) : 1);
        }
        *wave = before[k];
        doa_move(manifold, wave, count, step);
        if (doa_is_unrelated(&search->model)) {
            const float growth =
                search->curvature.step[search->curvature.size - search->model.count + k];
            wave->weight *=
                growth > 0 ? 1 + share * doa_min(growth, 9) : doa_max(1 + share * growth, 0.2f);
        }
    }
}

/* Takes the step, halved until it lowers the score. Returns whether it did. */
static int descend(doa_search *search) {
    const float limit = search->fit.cost + search->fit.blur + DOA_TOLERANCE,
                noise = search->model.noise;
    memcpy(search->before, search->model.waves, sizeof(doa_wave) * (size_t)search->model.count);
    for (int halving = 0; halving < MOST_HALVINGS && !doa_is_over(search); halving++) {
        search->model.noise = noise;
        take_step(search, search->before, 1 / (float)(1 << 2 * halving));
        doa_assess(search);
        if (search->fit.cost <= limit) {
            return 1;
        }
    }
    search->model.noise = noise;
    take_step(search, search->before, 0);
    doa_assess(search);
    return 0;
}

static int is_plain(const doa_hypothesis *model) {
    int plain = !model->terms;
    for (int k = 0; k < model->count; k++) {
        plain &= model->waves[k].kind == DOA_WAVE_PLANE;
    }
    return plain;
}

/* Steps until the next would gain less than the tolerance or, where the pace of the last two is
 * known, leave less than DOA_TOLERANCE. Returns whether that next step is worth taking. */
static int refine(doa_search *search, const doa_hypothesis *rival, float tolerance) {
    if (doa_follows_paper(search->method) && is_plain(&search->model)) {
        if (search->swept != search->model.serial) {
            doa_refine_by_dichotomy(search);
        }
        search->swept = search->model.serial;
        if (search->fit.error == 0) {
            return 0;
        }
    }
    for (int step = 0; step < MOST_STEPS && search->model.count > 0 && !doa_is_over(search);
         step++) {
        const float gain = doa_curvature_of(search)->gain, cost = search->fit.cost;
        const float previous = search->stepped == search->model.serial ? search->last_gain : 0;
        const int is_last =
            gain < tolerance || (gain < 1 && gain * gain < DOA_TOLERANCE * previous);
        const int is_hopeless =
            rival && gain < DOA_FREEDOM_PRICE / (search->fit.error > 0 ? 10.0f : 2.0f) &&
            search->model.score - (float)(MOST_STEPS - step) / 4 * gain > rival->score;
        /* A model that has won will be refined again, with whatever is added to it. */
        const int has_won = rival && step >= DOA_MOST_HIDDEN - 1 &&
                            search->model.count > rival->count && doa_is_better(search, rival);
        if (search->is_steady && (is_last || is_hopeless || has_won)) {
            return is_last;
        }
        /* A step that gains nothing of what it forecast has met a bound of its parameters. */
        if (!descend(search) || (search->is_steady && cost - search->fit.cost + search->fit.blur <
                                                          doa_min(gain / 10, tolerance))) {
            break;
        }
        search->stepped = search->model.serial;
        search->last_gain = gain;
    }
    return 0;
}

void doa_refine(doa_search *search, const doa_hypothesis *rival) {
    refine(search, rival, DOA_FREEDOM_PRICE / 50);
}

/* The last step is too small to change the fit, which is not made again. */
void doa_polish(doa_search *search) {
    if (refine(search, NULL, DOA_TOLERANCE)) {
        take_step(search, search->model.waves, 1);
        memset(search->curvature.step, 0, sizeof(float) * (size_t)search->curvature.size);
    }
}

/* A step that raises the score has overshot, and the next starts without momentum. The weights
 * need only be good to a small part of a source's price. */
void doa_refine_noise(doa_search *search, const doa_hypothesis *rival) {
    const int count = DOA_WEIGHT_OWN + search->bin->manifold->sensors;
    const float patience = search->problem.work->spent + 1.3e6f;
    float gain = -1;
    for (int step = 0; step < 2 * MOST_STEPS && search->model.terms &&
                       !doa_is_unrelated(&search->model) && !doa_is_over(search);
         step++) {
        const float cost = search->fit.cost, previous = gain;
        for (int j = 0; j < count && gain < 0; j++) {
            search->factors[j] = 1;
        }
        doa_step_noise(&search->problem, &search->whitening, &search->fit, search->factors,
                       &search->model);
        doa_reshape(search);
        doa_assess(search);
        gain = cost - search->fit.cost;
        const float pace = fabsf(gain) + fabsf(previous);
        if (rival && step > 0 && search->problem.work->spent > patience &&
            doa_is_better(search, rival)) {
            return;
        }
        const float enough = (search->problem.work->spent < patience
                                  ? 0.1f
                                  : 1 + search->bin->snapshots / DOA_TRUSTED_SNAPSHOTS) *
                             DOA_FREEDOM_PRICE / 40;
        if (step > 0 &&
            ((gain < 0 && previous < 0 && step > 1) || pace < 2 * (enough + search->fit.blur) ||
             (rival && search->model.score - 2 * DOA_MOST_HIDDEN * pace > rival->score))) {
            break;
        }
    }
    if (search->model.terms) {
        doa_refine(search, rival);
    }
}
