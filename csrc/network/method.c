/* The methods network and hybrid. A network is silently wrong on what it was not trained for, so
 * in both, the learning loop's model stands wherever the data shows that it is needed. */
#include "network/method.h"

#include <math.h>

#define MOST_MISSED 0.02f /* of the energy, that the network may leave and the loop explain */
#define WIDEST_POWERS 12  /* strongest over weakest; a network is trained on up to 9 */
#define CLEAN_FIT 4e-4f   /* the share of the energy left, below which */
#define LEAST_GAIN 1.28f  /* one more source must divide it by this */

typedef struct {
    doa_waves waves;
    float left;
    float bar; /* the energy that one of its sources must explain */
    int outside, stands_out, uneven;
} candidate;

static int is_uneven(const doa_work *work) {
    const int count = work->model.count;
    float weakest = FLT_MAX, strongest = 0;
    for (int k = 0; k < count; k++) {
        weakest = doa_min(work->waveform[k * count + k].re, weakest);
        strongest = doa_max(work->waveform[k * count + k].re, strongest);
    }
    return strongest > WIDEST_POWERS * weakest;
}

/* Notes the assessed model, with its directions in the given place. */
static candidate note(doa_work *work, doa_wave *place) {
    candidate noted = {{0, place}, work->left, 0, doa_leaves_field(work), 0, is_uneven(work)};
    doa_copy_waves(&work->model, &noted.waves);
    if (work->model.count > 0) {
        noted.bar = doa_model_threshold(work) * doa_max(work->level, work->rounding);
        noted.stands_out = doa_stands_out(work);
    }
    return noted;
}

static void restore(doa_work *work, const candidate *chosen) {
    doa_copy_waves(&chosen->waves, &work->model);
    doa_hold(work);
}

/* Whether a explains more than b by the bar for each source that it adds, and for so many at least.
 */
static int beats(const candidate *a, const candidate *b, int least) {
    return b->left - a->left > a->bar * (float)doa_more(a->waves.count - b->waves.count, least);
}

static int is_single(const doa_work *work) {
    return work->snapshots < 2;
}

static void grow(doa_work *work) {
    work->noise = work->total / (float)work->active;
    doa_settle(work);
    doa_grow(work);
}

/* The loop has run from the network's start. Runs it from nothing too, and gives the better. */
static candidate better_of_two_starts(doa_work *work) {
    const candidate first = note(work, work->proposal->looped);
    work->model.count = 0;
    grow(work);
    if (!is_single(work) || doa_leaves_field(work)) {
        doa_learn(work); /* the full search, where the network's start is of less help */
    }
    const candidate second = note(work, work->proposal->fits);
    const int first_wins = first.waves.count > second.waves.count    ? beats(&first, &second, 0)
                           : first.waves.count == second.waves.count ? first.left < second.left
                                                                     : !beats(&second, &first, 0);
    return first_wins ? first : note(work, work->proposal->looped);
}

/* The network's own count and directions, if the loop finds nothing against them. */
static void network_alone(doa_work *work, int count) {
    doa_hold(work);
    const candidate proposed = note(work, work->proposal->fits);
    grow(work);
    const candidate check =
        is_single(work) ? note(work, work->proposal->looped) : better_of_two_starts(work);
    const float missed = doa_max(proposed.left - check.left, 0);
    const int backed = is_single(work)
                           ? work->estimator->sources || proposed.stands_out || check.waves.count
                           : check.waves.count == count;
    const int untrained = check.outside || (check.uneven && !work->estimator->sources);
    if (!backed || untrained || missed > MOST_MISSED * work->total + check.bar) {
        const candidate looped = is_single(work) ? better_of_two_starts(work) : check;
        restore(work, &looped);
        return;
    }
    doa_take_proposal(work, count);
    doa_hold(work);
    /* What the network misses of the best fit is all error in its directions, not noise. */
    for (int k = 0; k < count; k++) {
        work->levels[k] += 2 * work->snapshots * missed / (float)count;
    }
}

static void sort_along_line(doa_waves *waves) {
    for (int k = 1; k < waves->count; k++) {
        const doa_wave wave = waves->waves[k];
        int place = k;
        for (; place > 0 && waves->waves[place - 1].u[0] > wave.u[0]; place--) {
            waves->waves[place] = waves->waves[place - 1];
        }
        waves->waves[place] = wave;
    }
}

/* The better fit for this count, the network's refined or the loop's. */
static candidate fit_count(doa_work *work, int count, const candidate *looped, float *shares) {
    doa_take_proposal(work, count);
    doa_hold(work);
    const float proposed_left = doa_share_left(work);
    doa_settle(work);
    if (looped->waves.count == count && !looped->outside && looped->left < work->left) {
        doa_copy_waves(&looped->waves, &work->model);
    } else if (doa_leaves_field(work)) {
        doa_take_proposal(work, count); /* a spare source has wandered off after noise */
    }
    sort_along_line(&work->model);
    doa_hold(work);
    doa_record_evidence(work, proposed_left, shares[count - 1]);
    shares[count] = doa_share_left(work);
    return note(work, work->proposal->fits + count * (count - 1) / 2);
}

/* The judge takes a source that is far stronger than the rest for two that coincide. Where the fit
 * is clean enough to show such a pair, it must. */
static int undo_splits(int count, const float *shares) {
    while (shares[count - 1] < CLEAN_FIT && shares[count - 1] < LEAST_GAIN * shares[count]) {
        count--;
    }
    return count;
}

/* On one snapshot false_alarm decides only whether anything is there; the count is the likeliest.
 */
static void choose_count(doa_work *work, const candidate *looped) {
    const int known = work->estimator->sources;
    const int most = known ? known : work->estimator->proposer->model.max_sources;
    candidate fits[DOA_MODEL_MAX_SOURCES];
    float shares[DOA_MODEL_MAX_SOURCES + 1] = {1}; /* that each count leaves */
    for (int count = known ? known : 1; count <= most; count++) {
        fits[count - 1] = fit_count(work, count, looped, shares);
    }
    const candidate *fit = &fits[(known ? known : undo_splits(doa_judge(work), shares)) - 1];
    int stands = known || fit->stands_out;
    if (looped->outside && looped->waves.count <= fit->waves.count) {
        stands = beats(fit, looped, 1);
    } else if (looped->waves.count >= doa_more(known, 1)) {
        stands = !beats(looped, fit, 1);
    }
    restore(work, stands ? fit : looped);
}

void doa_learn_from_proposal(doa_work *work) {
    const doa_estimator *estimator = work->estimator;
    const int count = estimator->sources ? estimator->sources : doa_proposed_count(work);
    if (work->active < estimator->proposer->model.sensor_count) {
        doa_learn(work); /* the network has seen a sensor that is now left out */
        return;
    }
    doa_take_proposal(work, count);
    if (estimator->method == DOA_METHOD_NETWORK) {
        network_alone(work, count);
        return;
    }
    grow(work);
    const candidate looped = better_of_two_starts(work);
    if (is_single(work)) {
        choose_count(work, &looped);
    } else {
        restore(work, &looped); /* more snapshots let the loop count */
    }
}
