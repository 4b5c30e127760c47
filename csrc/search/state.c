/* The model that a search holds, and its copies. */
#include <string.h>

#include "search/search.h"

void doa_search_lay_out(const doa_manifold *manifold, doa_search *search, doa_arena *arena) {
    const int m = manifold->sensors, k = search->problem.capacity;
    const int n = k * (manifold->geometry.angles + 1);
    doa_hypothesis *models[3] = {&search->model, &search->kept, &search->best};
    /* The long columns come first, where they keep the arena's alignment. */
    search->whitening.matrix = DOA_TAKE(arena, m * m, doa_complex);
    search->fit.steering = DOA_TAKE(arena, m * k, doa_complex);
    search->fit.dual = DOA_TAKE(arena, m * k, doa_complex);
    search->fit.cross = DOA_TAKE(arena, m * k, doa_complex);
    search->fit.unmixing = DOA_TAKE(arena, k * k, doa_complex);
    search->fit.explained = DOA_TAKE(arena, k * k, doa_complex);
    search->fit.powers = DOA_TAKE(arena, k, float);
    search->fit.following = DOA_TAKE(arena, k, float);
    search->fit.beside = DOA_TAKE(arena, k, float);
    search->fit.variances = DOA_TAKE(arena, k, float);
    search->whitening.diagonal = DOA_TAKE(arena, m, float);
    search->whitening.powers = DOA_TAKE(arena, m, float);
    search->curvature.factor = DOA_TAKE(arena, n * (n + 1) / 2, float);
    search->curvature.step = DOA_TAKE(arena, n, float);
    search->problem.prices = DOA_TAKE(arena, k, doa_price);
    for (int i = 0; i < 3; i++) {
        models[i]->waves = DOA_TAKE(arena, k, doa_wave);
        models[i]->weights = DOA_TAKE(arena, DOA_WEIGHT_OWN + m, float);
    }
    /* No step needs two of these at once. */
    const int bytes =
        doa_more(k * (int)sizeof(doa_peak), (DOA_WEIGHT_OWN + m) * (int)sizeof(float));
    search->factors = doa_arena_take(arena, (size_t)bytes, 1);
    search->peaks = (void *)search->factors;
    search->before = (void *)search->factors;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* The most that any step takes: a residual or the slopes, and what is done with them. */
size_t doa_search_spare_bytes(const doa_manifold *manifold, int capacity) {
    const size_t m = (size_t)manifold->sensors, k = (size_t)capacity, pair = sizeof(doa_complex);
    const size_t each = (size_t)manifold->geometry.angles + 1,
                 j = (size_t)doa_most_moving(capacity);
    const size_t reader = doa_reader_bytes(manifold->sensors, (int)j);
    const size_t reading = reader + (m + DOA_BLOCK) * k * pair;
    const size_t patches = (2 * DOA_PATCHES + 3 * m) * sizeof(float) + doa_lag_bytes(manifold);
    const size_t with_residual =
        m * m * pair + larger(larger(doa_scan_bytes(manifold), patches), reading);
    const size_t with_slopes = (m * (each + 2) + (each + 1) * k) * k * pair + 3 * m * pair;
    const size_t with_motion =
        reader + (m * (each + 1) + larger(j, DOA_BLOCK) + 3 * each + 6) * j * pair;
    return larger(larger(with_residual, with_slopes),
                  larger(with_motion, reading + m * DOA_BLOCK * pair));
}

void doa_reshape(doa_search *search) {
    search->model.shape = ++search->stamps;
}

void doa_assess(doa_search *search) {
    doa_hypothesis *model = &search->model;
    const doa_problem *problem = &search->problem;
    int is_possible = 1;
    if (search->bin->moving != model->moving) {
        search->bin->moving = model->moving;
        doa_gather(search->bin, problem->work, problem->spare);
        search->whitened = -1;
    }
    if (search->whitened != model->shape || doa_is_unrelated(model)) {
        is_possible = doa_whiten(problem, model, &search->whitening);
        search->whitened = is_possible ? model->shape : -1;
    }
    (doa_is_unrelated(model) ? doa_fit_unrelated : doa_fit_model)(problem, model,
                                                                  &search->whitening, &search->fit);
    search->curvature.is_valid = 0;
    model->serial = ++search->stamps;
    search->is_steady = search->fit.noise > model->noise / 2;
    model->waveforms = search->fit.waveforms;
    model->doubt = 0;
    if (model->terms & DOA_NOISE_AMBIENT) { /* the misfit is a share of the noise's colour */
        model->doubt = doa_source_price(problem, 1)->source * search->bin->snapshots /
                       DOA_TRUSTED_SNAPSHOTS * doa_clamp(20 * search->whitening.colour, 0, 1);
    }
    model->noise = search->fit.noise;
    model->score =
        is_possible && doa_is_finite(search->fit.score) ? search->fit.score : FLT_MAX / 2;
}

static void copy_model(int sensors, const doa_hypothesis *from, doa_hypothesis *to) {
    doa_hypothesis copy = *from;
    copy.waves = memcpy(to->waves, from->waves, sizeof(doa_wave) * (size_t)from->count);
    copy.weights = memcpy(to->weights, from->weights,
                          from->terms ? sizeof(float) * (size_t)(DOA_WEIGHT_OWN + sensors) : 0);
    *to = copy;
}

void doa_keep(const doa_search *search, doa_hypothesis *copy) {
    copy_model(search->bin->manifold->sensors, &search->model, copy);
}

void doa_restore(doa_search *search, const doa_hypothesis *copy) {
    if (search->model.serial != copy->serial) {
        copy_model(search->bin->manifold->sensors, copy, &search->model);
        doa_assess(search);
        search->model.serial = copy->serial;
    }
}

/* Once ambient noise has been found, a source must also stand above the patches' misfit. */
int doa_is_better(const doa_search *search, const doa_hypothesis *than) {
    const doa_hypothesis *model = &search->model;
    const int more = model->waveforms - than->waveforms;
    const float doubt = doa_is_unrelated(model) ? 0 : than->doubt;
    return model->serial != than->serial &&
           model->score +
                   doubt * (float)(model->terms & DOA_NOISE_AMBIENT ? more : doa_more(more, 0)) <
               than->score;
}

int doa_settle(doa_search *search, doa_hypothesis *copy) {
    const int is_better = doa_is_better(search, copy);
    if (is_better) {
        doa_keep(search, copy);
    } else {
        doa_restore(search, copy);
    }
    return is_better;
}

void doa_remove(doa_search *search, uint32_t waves) {
    doa_hypothesis *model = &search->model;
    int count = 0;
    for (int k = 0; k < model->count; k++) {
        if (!(waves >> k & 1)) {
            model->waves[count++] = model->waves[k];
        }
    }
    model->count = count;
    doa_assess(search);
}

const doa_curvature *doa_curvature_of(doa_search *search) {
    if (!search->curvature.is_valid && doa_is_unrelated(&search->model)) {
        doa_unrelated_curvature(&search->problem, &search->model, &search->whitening, &search->fit,
                                &search->curvature);
    }
    if (!search->curvature.is_valid) {
        doa_arena spare = search->problem.spare;
        doa_find_curvature(&search->problem, &search->model, &search->whitening, &search->fit,
                           &search->curvature, &spare);
    }
    return &search->curvature;
}

int doa_room(const doa_search *search) {
    return doa_fewer(search->problem.capacity, search->bin->active - 1) - search->model.count;
}
