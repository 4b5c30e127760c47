/* The learning loop: scan, add, refine, update the noise, delete. */
#include "estimator/work.h"

/* A peak is tried when it reaches this far from the noise to the threshold: refining raises it. */
#define PROMISING 0.85f
#define MOST_HIDDEN 4 /* sources beyond those found; two more while few are found */

static void refine(doa_work *work) {
    if (doa_follows_paper(work->estimator)) {
        doa_refine_by_dichotomy(work);
    } else {
        doa_refine_jointly(work);
    }
    doa_residual(work);
    doa_assess(work);
}

void doa_settle(doa_work *work) {
    doa_fit(work);
    refine(work);
}

static void prune(doa_work *work, int strict) {
    for (int k = doa_weakest(work, strict); k >= 0; k = doa_weakest(work, strict)) {
        doa_remove_wave(&work->model, k);
        doa_settle(work);
    }
}

/* Two sources that share a beam can each seem needed until the other may move into its place. */
int doa_merge(doa_work *work, int k, float price) {
    const float limit = work->left + price, noise = work->noise;
    doa_copy_waves(&work->model, &work->kept);
    doa_remove_wave(&work->model, k);
    doa_settle(work);
    if (work->left <= limit) {
        return 1;
    }
    doa_copy_waves(&work->kept, &work->model);
    work->noise = noise;
    doa_settle(work);
    return 0;
}

/* How many more sources the frame can hold. */
static int room(doa_work *work) {
    const int count = work->model.count;
    const int free = doa_fewer(work->estimator->capacity, work->active - 1) - count;
    return free > 0 && doa_white_threshold(work, count + 1) < DOA_UNREACHABLE ? free : 0;
}

/* Sources not yet found pass for noise. With few snapshots or sensors, J equal ones hide each
 * other: each has only d / (J - 1) times the level of the rest. Returns how many failed tests to
 * look past. */
static int hidden(doa_work *work) {
    const int count = work->model.count + 1;
    const int others = doa_fewer(room(work), doa_more(MOST_HIDDEN, MOST_HIDDEN + 3 - count)) - 1;
    const float dimensions = (float)(work->active - count);
    return others > 0 && dimensions < (float)others * doa_white_threshold(work, count) ? others : 0;
}

/* Drops the peaks that follow a fitted source's waveform and are too low to be one of a few
 * echoes. They are channel errors, and fitting them only to delete them is slow. */
static int skip_leaks(doa_work *work, int found, float ratio) {
    const float lowest_echo =
        work->misfit * (float)(work->active - work->model.count) / (MOST_HIDDEN + 1);
    int kept = 0;
    for (int n = 0; n < found; n++) {
        const doa_peak peak = work->peaks[n];
        if (peak.energy >= lowest_echo ||
            doa_unshared_energy(work, &peak.wave) > ratio * (work->level - work->misfit)) {
            work->peaks[kept++] = peak;
        }
    }
    return kept;
}

/* The weakest peak of a group must pass with all the others taken out of the noise. */
static int trim_group(doa_work *work, int found) {
    float left = work->left;
    for (int n = 0; n < found; n++) {
        left -= work->peaks[n].energy;
    }
    for (; found > 1; found--) {
        const int count = work->model.count + found;
        const float level = doa_max(left / (float)(work->active - count), doa_least_level(work));
        if (work->peaks[found - 1].energy / level > doa_white_threshold(work, count)) {
            break;
        }
        left += work->peaks[found - 1].energy;
    }
    return found;
}

/* Sets the peaks to add. The paper takes one a scan, under its own posterior. */
static int propose(doa_work *work, int regardless) {
    const int count = work->model.count + 1;
    const float ratio = 1 + PROMISING * (doa_white_threshold(work, count) - 1);
    const float level = work->left / ((float)(work->active - count) + ratio);
    const float least = regardless ? 0 : ratio * doa_max(level, doa_least_level(work));
    if (doa_follows_paper(work->estimator)) {
        doa_fit_with_priors(work);
        doa_residual(work);
        const int found = doa_find_peaks(work, 1, least) && work->peaks[0].energy > least;
        doa_fit(work);
        doa_residual(work);
        return found;
    }
    return trim_group(work, skip_leaks(work, doa_find_peaks(work, room(work), least), ratio));
}

/* Adds the highest peak, and those others that it cannot account for as a sidelobe, an alias or a
 * sum of coherent sidelobes. Returns how many stayed. */
static int add(doa_work *work, int found) {
    const int first = work->model.count, count = first + found;
    const float noise = work->noise;
    for (int n = 0; n < found; n++) {
        work->model.waves[work->model.count++] = work->peaks[n].wave;
    }
    doa_fit(work);
    uint32_t doubtful = 0;
    for (int k = first + 1; k < count; k++) {
        const float energy = work->explained[k * count + k].re;
        const float overlap = c_norm(work->root[k * count + k]) * (float)work->active;
        if (energy < 0.6f * work->peaks[k - first].energy + 0.4f * work->level || overlap > 2 ||
            doa_echoes(work, k)) {
            doubtful |= (uint32_t)1 << k;
        }
    }
    for (int k = count - 1; k > first; k--) {
        if (doubtful >> k & 1) {
            doa_remove_wave(&work->model, k);
        }
    }
    if (doubtful) {
        work->noise = noise;
        doa_fit(work);
    }
    return work->model.count - first;
}

void doa_grow(doa_work *work) {
    int failures = 0, allowed = 0;
    float left = work->left;
    for (int round = 0; round < 2 * work->estimator->capacity && room(work); round++) {
        if (failures == 0) {
            doa_copy_waves(&work->model, &work->kept);
            allowed = hidden(work);
        }
        const int before = work->model.count, found = propose(work, failures < allowed);
        left = failures ? doa_min(work->left, left) : work->left;
        if (!found) {
            break;
        }
        const int added = add(work, found);
        refine(work);
        const int count = work->model.count;
        const float bar = count ? doa_model_threshold(work) * work->levels[count - 1] : left;
        if (added == 1 && !(left - work->left > bar)) {
            if (++failures > allowed) {
                break;
            }
            continue;
        }
        failures = 0;
        /* A source that has only just passed must not be lost while others may still hide it. */
        if (count > before && hidden(work)) {
            continue;
        }
        prune(work, 0);
        if (work->model.count <= before && !(left - work->left > bar)) {
            break;
        }
    }
    if (failures > 0) {
        doa_copy_waves(&work->kept, &work->model);
        doa_settle(work);
    }
    int k;
    do {
        prune(work, 1);
        k = work->estimator->false_alarm < 1 ? doa_weakest_crowded(work) : -1;
    } while (k >= 0 && doa_merge(work, k, doa_price(work, k)));
}
