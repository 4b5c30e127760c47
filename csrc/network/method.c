/* The methods network and hybrid. A network is silently wrong on what it was not trained for, so
 * in both, the search's model stands wherever the score shows that it is needed. */
#include "network/method.h"

#define MOST_MISSED 0.02f /* of the energy, that the network may leave and the search explain */
#define WIDEST_POWERS 14  /* strongest over weakest; a network is trained on up to 9 */

static int is_uneven(const doa_fit *fit) {
    float weakest = FLT_MAX, strongest = 0;
    for (int k = 0; k < fit->count; k++) {
        weakest = doa_min(doa_wave_covariance(fit, k, k).re, weakest);
        strongest = doa_max(doa_wave_covariance(fit, k, k).re, strongest);
    }
    return strongest / WIDEST_POWERS > weakest;
}

/* The whole search, and then one more move, whose start is the network's directions. */
static void search_with_seed(doa_search *search, const doa_proposer *proposer,
                             const doa_proposal *proposal, int count) {
    doa_search_all(search);
    if (!doa_is_over(search) && search->bin->active == proposer->model.sensor_count) {
        doa_take_proposal(search, proposer, proposal, count);
        doa_refine(search, NULL);
        doa_grow(search, 0);
        doa_polish(search);
        doa_settle(search, &search->best);
    }
}

/* The network's own count and directions, if the learning loop finds nothing against them. */
static void network_alone(doa_search *search, const doa_proposer *proposer,
                          const doa_proposal *proposal, int count, int known) {
    const int is_single = search->bin->snapshots < 2;
    if (!is_single) {
        search_with_seed(search, proposer, proposal, count);
    }
    doa_take_proposal(search, proposer, proposal, count);
    const float proposed_left = search->fit.left;
    if (is_single) {
        doa_refine(search, NULL);
        doa_grow(search, 0);
    } else {
        doa_restore(search, &search->best);
    }
    const doa_hypothesis *check = &search->model;
    const float missed = doa_max(proposed_left - search->fit.left, 0);
    const float bar = search->fit.noise * doa_source_price(&search->problem, 1)->ratio;
    const int is_backed = is_single ? known || check->count > 0
                                    : check->count == count && !check->terms && !check->moving;
    const int is_untrained = doa_leaves_field(search->bin->manifold, proposer, check) ||
                             (!known && is_uneven(&search->fit));
    if (is_backed && !is_untrained && missed <= MOST_MISSED * search->whitening.total + bar) {
        doa_take_proposal(search, proposer, proposal, count);
        /* What the network misses of the best fit is all error in its directions, not noise. */
        search->missed = 2 * search->bin->snapshots * missed / ((float)count * search->fit.noise);
    } else if (is_single) {
        doa_remove(search, UINT32_MAX);
        search_with_seed(search, proposer, proposal, count);
    }
}

static void sort_along_line(doa_hypothesis *model) {
    for (int k = 1; k < model->count; k++) {
        const doa_wave wave = model->waves[k];
        int place = k;
        for (; place > 0 && model->waves[place - 1].u[0] > wave.u[0]; place--) {
            model->waves[place] = model->waves[place - 1];
        }
        model->waves[place] = wave;
    }
}

/* Holds the better fit for this count, the network's refined or the search's. Returns the share
 * that the network's own directions leave. */
static float fit_count(doa_search *search, const doa_proposer *proposer,
                       const doa_proposal *proposal, int count) {
    const doa_manifold *manifold = search->bin->manifold;
    const doa_hypothesis *best = &search->best;
    doa_take_proposal(search, proposer, proposal, count);
    const float proposed_left = doa_share_left(search);
    doa_polish(search);
    if (best->count == count && best->score < search->model.score &&
        !doa_leaves_field(manifold, proposer, best)) {
        memcpy(search->model.waves, best->waves, sizeof(doa_wave) * (size_t)count);
    } else if (doa_leaves_field(manifold, proposer, &search->model)) {
        doa_take_proposal(search, proposer, proposal, count); /* a spare source has wandered off */
    }
    sort_along_line(&search->model);
    doa_hold(search);
    return proposed_left;
}

/* One snapshot shows the count poorly, so the judge's count is given a start on the score. Whether
 * anything is there at all is left to the false-alarm rate. */
static void choose_count(doa_search *search, const doa_proposer *proposer, doa_proposal *proposal,
                         int known) {
    const doa_hypothesis *best = &search->best;
    const int most = known ? known : proposer->model.max_sources;
    float fewer_left = 1;
    for (int count = known ? known : 1; count <= most; count++) {
        if (doa_is_over(search) || count > search->problem.capacity) {
            doa_restore(search, best);
            return;
        }
        const float proposed_left = fit_count(search, proposer, proposal, count);
        doa_record_evidence(search, proposer, proposal, proposed_left, fewer_left);
        fewer_left = doa_share_left(search);
        memcpy(proposal->fits + count * (count - 1) / 2, search->model.waves,
               sizeof(doa_wave) * (size_t)count);
    }
    const int count = search->model.count = known ? known : doa_judge(proposer, proposal);
    memcpy(search->model.waves, proposal->fits + count * (count - 1) / 2,
           sizeof(doa_wave) * (size_t)count);
    doa_hold(search);
    const int is_outside = doa_leaves_field(search->bin->manifold, proposer, best);
    const float start = best->count == 0 || is_outside ? 0 : DOA_JUDGE_WEIGHT;
    if (!(known > best->count && !is_outside) && search->model.score > best->score + start) {
        doa_restore(search, best);
    }
}

void doa_search_from_network(doa_search *search, const doa_proposer *proposer,
                             doa_proposal *proposal, int known) {
    if (search->bin->active < proposer->model.sensor_count) {
        doa_search_all(search); /* the network would see a sensor that is left out */
        return;
    }
    const int proposed = doa_run_network(search, proposer, proposal),
              count = known ? known : proposed;
    if (search->method == DOA_METHOD_NETWORK) {
        network_alone(search, proposer, proposal, count, known);
        return;
    }
    /* The fits for the judge get a third of the work that is left. */
    doa_work *work = search->problem.work;
    const float budget = work->budget;
    work->budget -= search->bin->snapshots < 2 ? (budget - work->spent) / 3 : 0;
    search_with_seed(search, proposer, proposal, count);
    if (search->bin->snapshots < 2) {
        work->budget = budget;
        choose_count(search, proposer, proposal, known);
    }
}
