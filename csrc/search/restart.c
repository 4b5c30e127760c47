/* The moves that start again from elsewhere. The sidelobes of coherent or crowded sources add up to
 * false peaks, from which adding and deleting one wave at a time may not recover. */
#include "search/search.h"

int doa_is_convincing(doa_search *search, int repeats) {
    const doa_fit *fit = &search->fit;
    const int has_paths = fit->waveforms < fit->count;
    if (fit->count == 0 || doa_follows_paper(search->method)) {
        return 1;
    }
    if (!doa_errors_show(search->bin, fit->count)) { /* the noise may be all misfit */
        const int explains = fit->left < (1 - DOA_ALIKE) * search->whitening.total;
        return fit->count == 1 ? explains : repeats > (doa_doubtful(search, DOA_CROWDED) ? 2 : 0);
    }
    if (fit->error > 0 &&
        (has_paths || fit->error > DOA_USUAL_ERROR * doa_min((float)search->bin->active / 4,
                                                             DOA_FREEDOM_PRICE))) {
        return repeats > (int)doa_min(has_paths ? fit->error / DOA_USUAL_ERROR
                                                : 1 + 2 * fit->error / DOA_MOST_ERROR,
                                      2 * DOA_MOST_HIDDEN);
    }
    return repeats > 0 || !has_paths ||
           (fit->count - fit->waveforms < 2 && 4 * fit->count < search->bin->active &&
            !doa_doubtful(search, DOA_CROWDED));
}

static void start_from(doa_search *search, int count) {
    search->model.count = count;
    doa_assess(search);
    doa_refine(search, NULL);
}

int doa_start_from_peak(doa_search *search, int rank) {
    start_from(search, 0);
    if (rank >= search->problem.capacity || doa_propose(search, 1, 0, 0, rank + 1) <= rank) {
        return -1;
    }
    search->model.waves[0] = search->peaks[rank].wave;
    start_from(search, 1);
    return 1;
}

/* The first peak is the likeliest to be false, and with few sensors the others hold it in place. */
int doa_start_without(doa_search *search, int k) {
    if (k >= search->model.count || search->model.count < 2) {
        return -1;
    }
    doa_add_path(search);
    doa_refine(search, NULL);
    doa_remove(search, (uint32_t)1 << k);
    doa_refine(search, NULL);
    return 1;
}

/* Two coherent sources in one beam taper the amplitude across the array along the line that joins
 * them. Sets a step of about half a beam along that line. */
static void find_split(const doa_search *search, int k, float step[2]) {
    const doa_manifold *manifold = search->bin->manifold;
    const doa_fit *fit = &search->fit;
    const doa_wave *wave = &search->model.waves[k];
    const int sensors = manifold->sensors, angles = manifold->geometry.angles;
    doa_arena spare = search->problem.spare;
    doa_complex *pull = DOA_TAKE(&spare, sensors, doa_complex), tapers[2] = {{0, 0}, {0, 0}};
    doa_complex *slopes = DOA_TAKE(&spare, sensors * DOA_MOST_PARAMETERS, doa_complex);
    const doa_product product =
        doa_times(sensors, 1, fit->count, fit->cross, fit->unmixing + k * fit->count, pull);
    manifold->vector->multiply(&product);
    doa_slopes(manifold, wave, fit->steering + k * sensors, slopes);
    manifold->vector->inner(angles, 1, sensors, slopes, pull, tapers, 2, 0);
    const float angle = atan2f(tapers[1].im / doa_phase_rate(manifold, wave, angles - 1),
                               tapers[0].im / doa_phase_rate(manifold, wave, 0));
    step[0] = cosf(angle) * doa_min(1 / doa_phase_rate(manifold, wave, 0), 0.7f);
    step[1] = sinf(angle) * doa_min(1 / doa_phase_rate(manifold, wave, angles - 1), 0.7f);
    doa_spend(search->problem.work, (float)(sensors * (fit->count + 8)));
}

/* One peak may be two sources. Keeps the first few waves alone, each as a pair. A negative count
 * splits them along the array's widest axis, for pairs that are too even to show a taper. */
int doa_start_from_pairs(doa_search *search, int signed_count) {
    const doa_manifold *manifold = search->bin->manifold;
    const int count = signed_count < 0 ? -signed_count : signed_count;
    doa_wave *waves = search->model.waves;
    if (count > search->model.count || 2 * count > search->problem.capacity ||
        4 * count > search->bin->active || (signed_count > 0 && manifold->geometry.angles == 1)) {
        return -1;
    }
    start_from(search, count);
    for (int k = 0; k < count; k++) {
        float step[2] = {doa_min(1 / doa_phase_rate(manifold, &waves[k], 0), 0.5f), 0};
        if (signed_count > 0 && waves[k].kind != DOA_WAVE_FAULT) {
            find_split(search, k, step);
        }
        const float back[2] = {-step[0], -step[1]};
        waves[k] = waves[count + k] = doa_wave_from(waves[k].u);
        doa_move(manifold, &waves[k], 2, step);
        doa_move(manifold, &waves[count + k], 2, back);
    }
    start_from(search, 2 * count);
    return 1;
}

/* Adds the highest peak of the paper's criterion, with the power that it gives. */
static int add_unrelated(doa_search *search) {
    const doa_manifold *manifold = search->bin->manifold;
    doa_hypothesis *model = &search->model;
    if (model->count == search->problem.capacity || doa_is_over(search) ||
        !doa_propose(search, 1, 0, 0, 1)) {
        return 0;
    }
    const int k = model->count++;
    const float excess = doa_max(search->peaks[0].energy / search->fit.noise - 1, 0.01f);
    model->waves[k] = search->peaks[0].wave;
    doa_arena spare = search->problem.spare;
    doa_complex *a = DOA_TAKE(&spare, 2 * manifold->sensors, doa_complex);
    float length = 0;
    doa_steer(manifold, &model->waves[k], a);
    manifold->vector->dots(
        1, manifold->sensors, a,
        doa_weigh(&search->problem, &search->whitening, 1, a, a + manifold->sensors), &length);
    model->waves[k].weight = excess / doa_max(length, 1e-6f * search->whitening.length);
    doa_assess(search);
    doa_refine(search, &search->kept);
    return 1;
}

/* Grows a model of unrelated sources. It stays as it is only where they outnumber what the other
 * model can hold. */
int doa_start_from_unrelated(doa_search *search, int outnumber) {
    const doa_bin *bin = search->bin;
    const doa_fit *fit = &search->fit;
    doa_hypothesis *model = &search->model;
    const int is_crowded = fit->waveforms >= 3 && 2 * fit->waveforms >= bin->active &&
                           (fit->error > 0 || doa_room(search) < 2);
    const int may_outnumber = search->problem.capacity >= bin->manifold->geometry.working &&
                              (model->terms || 2 * fit->count >= bin->active);
    if (bin->snapshots < (float)(2 * bin->active) || search->problem.recorded ||
        !(outnumber ? may_outnumber : is_crowded && bin->active > 5)) {
        return 0;
    }
    model->terms = 0;
    doa_add_term(&search->problem, fit, DOA_NOISE_SOURCES, model);
    doa_reshape(search);
    start_from(search, 0);
    doa_keep(search, &search->kept);
    for (int failures = 0; failures < 2 && add_unrelated(search);) {
        failures += !doa_is_better(search, &search->kept);
        if (doa_is_better(search, &search->kept)) {
            doa_keep(search, &search->kept);
        }
    }
    doa_restore(search, &search->kept);
    do {
        int weakest = 0;
        doa_refine(search, NULL);
        doa_keep(search, &search->kept);
        for (int k = 1; k < model->count; k++) {
            weakest = model->waves[k].weight < model->waves[weakest].weight ? k : weakest;
        }
        doa_remove(search, (uint32_t)1 << weakest);
        doa_refine(search, &search->kept);
    } while (doa_settle(search, &search->kept) && model->count > 0 && !doa_is_over(search));
    if (model->count < bin->active - outnumber) {
        model->terms = 0;
        doa_reshape(search);
        start_from(search, model->count);
    }
    return outnumber || !doa_is_unrelated(model) ? 1 : -1;
}

/* On a small array the fit bends toward a faulty sensor and hides it, so each is tried. */
int doa_start_from_fault(doa_search *search, int unused) {
    const doa_bin *bin = search->bin;
    const int waveforms = search->fit.waveforms;
    (void)unused;
    if (bin->active > 3 * DOA_MOST_HIDDEN || waveforms + 2 >= bin->active || !doa_can_blame(bin) ||
        !doa_errors_show(bin, waveforms + 1) ||
        (search->fit.error < 2 * DOA_USUAL_ERROR &&
         search->fit.count - waveforms < (bin->active < 6 ? 1 : 2))) {
        return 0;
    }
    search->kept.score = FLT_MAX;
    for (int m = 0; m < bin->manifold->sensors && !doa_is_over(search); m++) {
        if (doa_is_working(bin, m)) {
            search->model.waves[0] = doa_fault_at(m);
            start_from(search, 1);
            while (search->model.count <= waveforms && doa_add_path(search)) {
                doa_refine(search, NULL);
            }
            if (search->model.score < search->kept.score) {
                doa_keep(search, &search->kept);
            }
        }
    }
    if (search->kept.score == FLT_MAX) {
        return -1;
    }
    doa_restore(search, &search->kept);
    return 1;
}
