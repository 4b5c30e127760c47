/* The learning loop: scan, add, refine, update the noise, delete. */
#include "search/search.h"

int doa_propose(doa_search *search, int keep_following, float least, float share, int wanted) {
    const doa_problem *problem = &search->problem;
    const doa_manifold *manifold = search->bin->manifold;
    doa_arena spare = problem->spare;
    const doa_fit none = {0}, *fit = doa_is_unrelated(&search->model) ? &none : &search->fit;
    const doa_forms forms =
        doa_residual_forms(problem, &search->whitening, fit, keep_following, &spare);
    doa_spend(problem->work, doa_scan_cost(manifold, &forms));
    int found = 0;
    /* The FFT's peak can lie where no direction does; the grid then finds the best that exists. */
    if (!DOA_SMALL && search->method == DOA_METHOD_ZOOM_FFT && wanted == 1 &&
        doa_scan_by_zoom(manifold, &forms, search->peaks, spare)) {
        doa_spend(problem->work, 5 * doa_scan_cost(manifold, &forms));
        found = search->peaks[0].energy > least;
    } else {
        doa_arena rest = spare;
        const float *map = doa_scan(manifold, &forms, &rest);
        found =
            doa_find_peaks(manifold, map, search->fit.noise, least, share, wanted, search->peaks);
    }
    if (!found && !keep_following) {
        search->whiteness =
            doa_test_whiteness(problem, &search->whitening, &search->fit, &forms, spare);
        search->tested = search->model.serial;
    }
    return found;
}

doa_whiteness doa_whiteness_of(doa_search *search) {
    if (search->tested != search->model.serial) {
        const doa_problem *problem = &search->problem;
        doa_arena spare = problem->spare;
        const doa_forms forms =
            doa_residual_forms(problem, &search->whitening, &search->fit, 0, &spare);
        search->whiteness =
            doa_test_whiteness(problem, &search->whitening, &search->fit, &forms, spare);
        search->tested = search->model.serial;
    }
    return search->whiteness;
}

/* Sources not yet found pass for noise. With few snapshots or sensors, J equal ones hide each
 * other: each has only d / (J - 1) times the level of the rest. Returns how many failed additions
 * to look past. */
static int hidden(doa_search *search) {
    const int count = search->model.count + 1;
    const int others =
        doa_fewer(doa_room(search), doa_more(DOA_MOST_HIDDEN, DOA_MOST_HIDDEN + 3 - count)) - 1;
    if (others < 1 || search->model.terms & DOA_NOISE_AMBIENT ||
        (float)(search->bin->active - count) >
            (float)others * doa_source_price(&search->problem, count)->ratio) {
        return 0;
    }
    return search->bin->snapshots < DOA_FEW_SNAPSHOTS || doa_whiteness_of(search).is_coloured
               ? others
               : 0;
}

/* The weakest peak of a group must pass with all the others taken out of the noise. */
static int trim_group(const doa_search *search, float left, int found) {
    for (int n = 0; n < found; n++) {
        left -= search->peaks[n].energy;
    }
    for (; found > 1; found--) {
        const int count = search->model.count + found;
        const float level = doa_max(left / (float)(search->bin->active - count), search->fit.floor);
        if (search->peaks[found - 1].energy / level >
            doa_source_price(&search->problem, count)->ratio) {
            break;
        }
        left += search->peaks[found - 1].energy;
    }
    return found;
}

/* Adds the highest peak, and those others that prove to be no sidelobe, alias or echo. */
static void add_peaks(doa_search *search, int found) {
    doa_hypothesis *model = &search->model;
    const int first = model->count;
    const float level = search->fit.noise;
    uint32_t doubtful = 0;
    for (int n = 0; n < found; n++) {
        model->waves[model->count++] = search->peaks[n].wave;
    }
    doa_assess(search);
    for (int n = 1; n < found; n++) {
        const float least = (search->peaks[n].energy + doa_min(level, search->fit.noise)) / 2;
        const int is_own =
            search->fit.waveforms == model->count &&
            doa_novel_energy(&search->problem, &search->fit, first + n, least) > least;
        doubtful |= (uint32_t)!is_own << (first + n);
    }
    if (doubtful) {
        doa_remove(search, doubtful);
    }
    doa_refine(search, &search->kept);
    doa_refine_noise(search, &search->kept);
}

/* Adds the peaks that are likely to pass or, if told to, the highest. Returns whether it did. */
static int add_sources(doa_search *search, int regardless) {
    const doa_fit *fit = &search->fit;
    const int count = fit->count + 1;
    if (doa_room(search) < 1 || !doa_source_price(&search->problem, count)->reachable) {
        return 0;
    }
    const float ratio = 1 + DOA_PROMISING * (doa_source_price(&search->problem, count)->ratio - 1);
    float left = fit->left;
    for (int i = 0; i < fit->count; i++) {
        left -= fit->following[i] * (1 - 1 / fit->variances[i]);
    }
    const float least =
        regardless
            ? 0
            : ratio * doa_max(left / ((float)(search->bin->active - count) + ratio), fit->floor);
    const int wanted = doa_follows_paper(search->method) || regardless
                           ? 1
                           : doa_fewer(doa_room(search), doa_more(search->bin->active / 3, 1));
    const int found =
        trim_group(search, left, doa_propose(search, 0, least, DOA_COMPARABLE, wanted));
    if (found) {
        add_peaks(search, found);
    }
    return found;
}

int doa_add_path(doa_search *search) {
    if (doa_room(search) < 1 || doa_is_over(search) || !doa_propose(search, 1, 0, 0, 1)) {
        return 0;
    }
    search->model.waves[search->model.count++] = search->peaks[0].wave;
    doa_assess(search);
    return 1;
}

/* Adds the path that takes most of what follows the waveforms. Echoes hide each other, so it looks
 * further for as long as the errors are too large to be the array's. */
static int add_echo(doa_search *search) {
    for (int n = 0; n < DOA_MOST_HIDDEN && doa_add_path(search); n++) {
        doa_refine(search, &search->kept);
        if (doa_is_better(search, &search->kept) || search->fit.error < DOA_MOST_ERROR / 3) {
            break;
        }
    }
    return doa_settle(search, &search->kept);
}

/* Adds a fault at the sensor where it would take most of what follows the waveforms. */
static int add_fault(doa_search *search) {
    const doa_fit *fit = &search->fit;
    const int sensors = search->bin->manifold->sensors;
    float most = 0;
    int worst = -1;
    for (int i = 0; i < fit->count; i++) {
        most += fit->following[i] / fit->variances[i] *
                doa_min(2 * DOA_FORECAST_MARGIN / (float)sensors, 0.5f);
    }
    for (int m = 0; m < sensors; m++) {
        const float weight = search->whitening.diagonal[m];
        float energy = 0, free = weight;
        for (int i = 0; i < fit->count; i++) {
            energy += c_norm(fit->cross[i * sensors + m]) / (fit->powers[i] * fit->variances[i]);
            free -= c_norm(fit->dual[i * sensors + m]);
        }
        if (free > 0.01f * weight && energy * weight * weight > most * free) {
            most = energy * weight * weight / free;
            worst = m;
        }
    }
    doa_spend(search->problem.work, (float)(3 * sensors * fit->count));
    if (worst < 0 || doa_room(search) < 1 || !doa_can_blame(search->bin)) {
        return 0;
    }
    search->model.waves[search->model.count++] = doa_fault_at(worst);
    doa_assess(search);
    doa_refine(search, &search->kept);
    return doa_settle(search, &search->kept);
}

/* The nats that each wave's extra parameter is worth, from its size over its standard error, after
 * the next step if asked. Makes the waves plane where that is under the least. Returns how many of
 * the others there are, or -1 if it changed none. */
static int restrain(doa_search *search, int after_step, float least) {
    const doa_manifold *manifold = search->bin->manifold;
    const int angles = manifold->geometry.angles;
    int free = 0, changed = 0;
    for (int k = 0, at = 0; k < search->model.count; k++) {
        doa_wave *wave = &search->model.waves[k];
        const int count = doa_parameters(manifold, wave);
        float covariance[DOA_MOST_PARAMETERS][DOA_MOST_PARAMETERS];
        at += count;
        if (count <= angles) {
            continue;
        }
        doa_parameter_covariance(doa_curvature_of(search), at - 1, 1, covariance,
                                 search->problem.spare);
        const float step = after_step ? search->curvature.step[at - 1] : 0;
        const float size = wave->kind == DOA_WAVE_SPHERICAL
                               ? doa_max(wave->curvature * manifold->radius + step, 0)
                               : sqrtf(doa_dot(wave->u, wave->u)) - 1 + step;
        if (size * size > 2 * least * covariance[0][0]) {
            free++;
            continue;
        }
        changed = 1;
        wave->kind = DOA_WAVE_PLANE;
        wave->curvature = 0;
        doa_move(manifold, wave, 0, NULL);
    }
    if (changed) {
        doa_assess(search);
    }
    return changed ? free : -1;
}

/* Gives the plane waves a range or a speed, and keeps those that pay. */
static int free_waves(doa_search *search, int16_t kind) {
    int freed = 0, before = 0;
    for (int k = 0; k < search->model.count; k++) {
        doa_wave *wave = &search->model.waves[k];
        before += wave->kind == DOA_WAVE_SPHERICAL || wave->kind == DOA_WAVE_OFF_SPEED;
        if (wave->kind == DOA_WAVE_PLANE) {
            wave->kind = kind;
            freed++;
        }
    }
    if (!freed) {
        return 0;
    }
    doa_assess(search);
    /* The errors that a range would explain also widen its standard error, so little is asked. */
    const int free = restrain(search, 1,
                              doa_min(DOA_FREEDOM_PRICE, (float)(search->bin->active - 1) / 2) /
                                  DOA_FORECAST_MARGIN);
    if (free < 0 || free > before) {
        doa_refine(search, NULL);
        if (restrain(search, 0, DOA_FREEDOM_PRICE) >= 0) {
            doa_refine(search, &search->kept);
        }
    }
    return search->model.score < search->kept.score - DOA_TOLERANCE * 100
               ? doa_settle(search, &search->kept)
               : (doa_restore(search, &search->kept), 0);
}

/* A residual that follows the waveforms is the array's errors, unless one of these does better. */
static int explain_errors(doa_search *search) {
    return search->fit.error > 0 && (add_fault(search) || free_waves(search, DOA_WAVE_SPHERICAL) ||
                                     (search->bin->manifold->geometry.dimensions == 3 &&
                                      search->bin->active - search->model.count > DOA_MOST_HIDDEN &&
                                      free_waves(search, DOA_WAVE_OFF_SPEED)) ||
                                     add_echo(search));
}

/* A forecast of what the score would lose without wave k, over its price. The others would move to
 * fill its place, so a wave in a crowded beam is always worth trying without. */
static float need(doa_search *search, int k) {
    const doa_problem *problem = &search->problem;
    const doa_fit *fit = &search->fit;
    const float snapshots = search->bin->snapshots,
                dimensions = (float)(search->bin->active - fit->count);
    const float energy = doa_own_energy(fit, k) / fit->noise;
    const float novel = doa_max(doa_novel_energy(problem, fit, k, FLT_MAX) / fit->noise, 1);
    const float as_noise =
        snapshots * ((dimensions + 1) * log1pf(doa_max(energy - 1, 0) / (dimensions + 1)) -
                     logf(doa_max(energy, 1)));
    float loss = snapshots * (novel - 1 - logf(novel)),
          price = doa_source_price(problem, fit->waveforms)->source;
    if (fit->waveforms < fit->count) {
        loss +=
            DOA_ERROR_DIMENSIONS * log1pf(snapshots * energy / (fit->variances[0] * dimensions));
        price = doa_path_price(problem, fit->count);
    }
    price += search->model.doubt;
    const float apart = 1 / (doa_wave_variance(fit, k) * search->whitening.length);
    const float forecast =
        (doa_errors_show(search->bin, fit->count) ? doa_min(loss, as_noise) : as_noise) /
        (price + DOA_PAIR_PRICE * (float)fit->count);
    const int may_be_noise = search->model.terms & DOA_NOISE_AMBIENT && !search->is_recalled &&
                             energy < search->bin->manifold->contrast;
    return apart < DOA_ALIKE || may_be_noise ? doa_min(forecast, 1) : forecast;
}

static int remove_if_better(doa_search *search, uint32_t waves) {
    doa_remove(search, waves);
    doa_refine(search, &search->kept);
    doa_refine_noise(search, &search->kept);
    return doa_settle(search, &search->kept);
}

static void prune(doa_search *search) {
    if (!doa_doubtful(search, DOA_WEAK | DOA_CROWDED) &&
        search->fit.waveforms == search->fit.count && search->bin->snapshots >= DOA_FEW_SNAPSHOTS) {
        return;
    }
    int patience = search->model.terms & DOA_NOISE_AMBIENT ? 1 : 2;
    for (uint32_t tried = 0; patience > 0 && !doa_is_over(search);) {
        float least = DOA_FORECAST_MARGIN;
        int weakest = -1;
        for (int k = 0; k < search->model.count; k++) {
            const float forecast = tried >> k & 1 ? least : need(search, k);
            weakest = forecast < least ? k : weakest;
            least = doa_min(forecast, least);
        }
        if (weakest < 0) {
            return;
        }
        const int is_gone = remove_if_better(search, (uint32_t)1 << weakest);
        tried = is_gone ? 0 : tried | (uint32_t)1 << weakest;
        patience -= !is_gone;
    }
}

/* Adds one source or a group, looking past those that fail where others may hide them. */
static int add_best(doa_search *search) {
    const int has_errors = search->fit.error > 0;
    if (add_sources(search, 0) &&
        (!has_errors || search->model.waveforms > search->kept.waveforms) &&
        doa_settle(search, &search->kept)) {
        return 1;
    }
    doa_restore(search, &search->kept);
    const int others = hidden(search);
    for (int n = 0; n <= others && others > 0 && !doa_is_over(search) && add_sources(search, 1);
         n++) {
        if (doa_is_better(search, &search->kept)) {
            break;
        }
    }
    return doa_settle(search, &search->kept);
}

/* Whether the residual is neither white nor a few more sources. */
static int is_diffuse(doa_search *search) {
    const doa_whiteness whiteness = doa_whiteness_of(search);
    const float few =
        doa_min((float)doa_room(search), (float)(search->bin->active - search->model.count) / 2);
    return whiteness.is_coloured && whiteness.rank > few;
}

static int count_bits(uint32_t bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) {
        count++;
    }
    return count;
}

int doa_grow(doa_search *search, unsigned doubts) {
    const int shape = search->model.shape;
    doa_keep(search, &search->kept);
    for (int round = 0; round < 3 * search->problem.capacity && !doa_is_over(search); round++) {

        const int is_echo =
            search->fit.error > DOA_MOST_ERROR && !doa_whiteness_of(search).is_coloured;
        if (is_echo ? !explain_errors(search) && !add_best(search)
                    : !add_best(search) && !explain_errors(search)) {
            break;
        }

        if (count_bits(doa_doubtful(search, doubts & DOA_WEAK)) >= DOA_MOST_HIDDEN - 1
                ? is_diffuse(search)
                : 0) {
            return 0;
        }
        if (doa_doubtful(search, doubts & DOA_CROWDED)) {
            return 0;
        }
    }
    doa_refine(search, NULL);
    if (search->model.shape != shape) {
        doa_refine_noise(search, NULL);
    }
    doa_keep(search, &search->kept);
    const int count = search->model.count;
    prune(search);
    if (search->model.count < count && search->model.terms) {
        doa_refine_noise(search, NULL);
        doa_keep(search, &search->kept);
    }
    if (restrain(search, 0, DOA_FREEDOM_PRICE) >= 0) {
        doa_refine(search, NULL);
        doa_settle(search, &search->kept);
    }
    return 1;
}
