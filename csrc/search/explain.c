/* The moves that put doubtful sources down to the noise, or to a faulty sensor. */
#include "search/search.h"

uint32_t doa_doubtful(const doa_search *search, unsigned doubts) {
    const doa_fit *fit = &search->fit;
    const doa_wave *waves = search->model.waves;
    const float outstanding = DOA_OUTSTANDING * search->bin->manifold->contrast * fit->noise;
    uint32_t doubtful = 0;
    doubts &= fit->count == 0 ? 0
                              : ~((fit->powers[fit->count - 1] > outstanding ? DOA_WEAK : 0u) |
                                  (fit->waveforms == fit->count ? DOA_ECHO : 0u));
    for (int k = 0; k < fit->count && doubts; k++) {
        const float variance = doa_wave_variance(fit, k);
        const int is_crowded =
            doubts & DOA_CROWDED && variance * search->whitening.length * (1 - DOA_ALIKE / 5) > 1;
        if (!is_crowded && doubts == DOA_CROWDED) {
            continue;
        }
        const float power = doa_wave_covariance(fit, k, k).re;
        int is_doubtful = doubts & DOA_WEAK && power < outstanding * variance;
        for (int l = 0; l < fit->count && (is_crowded || doubts & DOA_ECHO); l++) {
            if (l != k && waves[l].kind != DOA_WAVE_FAULT &&
                doa_wave_covariance(fit, l, l).re > power) {
                const int is_strong = doa_wave_covariance(fit, l, l).re * search->whitening.length >
                                      outstanding / DOA_OUTSTANDING;
                is_doubtful |=
                    (is_crowded && is_strong &&
                     doa_likeness(&search->problem, fit, k, l) >
                         DOA_ALIKE *
                             doa_max(sqrtf(power / doa_wave_covariance(fit, l, l).re), 0.2f)) ||
                    (doubts & DOA_ECHO && doa_share_waveform(fit, k, l));
            }
        }
        doubtful |= (uint32_t)(is_doubtful && waves[k].kind != DOA_WAVE_FAULT) << k;
    }
    return doubtful;
}

/* The wave with the least energy of its own, if that is under so many times a patch's, or -1. */
static int weakest(const doa_search *search, float margin) {
    float lowest = margin * search->bin->manifold->contrast * search->fit.noise;
    int found = -1;
    for (int k = 0; k < search->model.count; k++) {
        const float energy = search->model.waves[k].kind == DOA_WAVE_FAULT
                                 ? lowest
                                 : doa_own_energy(&search->fit, k);
        found = energy < lowest ? k : found;
        lowest = doa_min(energy, lowest);
    }
    return found;
}

/* Weak waves go one at a time, since each leaves more to its neighbours, and more noise. Those that
 * are weak only by the margin stay, and can be deleted later. */
void doa_shed(doa_search *search, unsigned doubts, int least) {
    const doa_fit *fit = &search->fit;
    const int count = search->model.count;
    const uint32_t doubtful = doa_doubtful(search, doubts & ~(unsigned)DOA_WEAK);
    if (doubtful) {
        doa_remove(search, doubtful);
    }
    const float margin = search->bin->active > 3 * DOA_MOST_HIDDEN ? 1 : DOA_OUTSTANDING;
    while (doubts & DOA_WEAK && fit->count > least && !doa_is_over(search)) {
        const int k = weakest(search, fit->count > 1 ? margin : 1 / DOA_OUTSTANDING);
        if (k < 0) {
            break;
        }
        doa_remove(search, (uint32_t)1 << k);
    }
    if (search->model.count < count) {
        doa_refine(search, NULL);
    }
}

static int fit_term(doa_search *search, unsigned term, const doa_hypothesis *rival) {
    doa_add_term(&search->problem, &search->fit, term, &search->model);
    doa_reshape(search);
    doa_assess(search);
    doa_refine_noise(search, rival);
    return 1;
}

static int lacks(const doa_search *search, unsigned term) {
    return !(search->model.terms & term) && search->bin->snapshots >= DOA_FEW_SNAPSHOTS;
}

/* Ghosts take up the uneven noise that would show them, so it is measured without weak waves. */
int doa_allow_uneven(doa_search *search, int unused) {
    const int count = search->model.count;
    const float price = doa_uneven_price(&search->problem);
    (void)unused;
    if (!lacks(search, DOA_NOISE_UNEVEN) || search->model.terms & DOA_NOISE_AMBIENT) {
        return 0;
    }
    const int is_weak = doa_doubtful(search, DOA_WEAK) != 0;
    const int is_hidden = is_weak && (DOA_MOST_HIDDEN * count >= search->bin->active ||
                                      doa_whiteness_of(search).uneven > price);
    if (is_hidden) {
        doa_shed(search, DOA_WEAK, 1);
    }
    if (doa_whiteness_of(search).uneven < price + (is_weak ? 0 : 2 * DOA_FREEDOM_PRICE) &&
        !(is_hidden && count == 1)) {
        return 0;
    }
    fit_term(search, DOA_NOISE_UNEVEN, NULL);
    return search->best.is_paused && doa_whiteness_of(search).is_coloured ? -1 : 1;
}

/* A model that fills the array leaves nothing to measure the noise by, so one wave makes way. */
int doa_trade_for_uneven(doa_search *search, int unused) {
    (void)unused;
    if (search->model.count < 2 || search->model.count < search->bin->active - 1 ||
        search->bin->snapshots < DOA_FEW_SNAPSHOTS) {
        return 0;
    }
    doa_remove(search, (uint32_t)1 << doa_more(weakest(search, 1e9f), 0));
    doa_refine(search, NULL);
    return fit_term(search, DOA_NOISE_UNEVEN, NULL);
}

/* Where the sources leave white noise, ambient noise must be able to stand in for the weakest. */
int doa_allow_ambient(doa_search *search, int unused) {
    const doa_fit *fit = &search->fit;
    (void)unused;
    if (!lacks(search, DOA_NOISE_AMBIENT)) {
        return 0;
    }
    if (doa_whiteness_of(search).is_coloured) {
        doa_shed(search, DOA_WEAK, 0);
        return fit_term(search, DOA_NOISE_AMBIENT, NULL);
    }
    const int is_small = DOA_MOST_HIDDEN * fit->count >= search->bin->active;
    const int k = weakest(search, is_small ? DOA_OUTSTANDING : 1);
    if (k < 0) {
        return 0;
    }
    if (is_small && fit->count > 1) {
        doa_shed(search, DOA_WEAK, 1);
        return fit_term(search, DOA_NOISE_AMBIENT, NULL);
    }
    doa_remove(search, (uint32_t)1 << k);
    doa_refine(search, NULL);
    fit_term(search, DOA_NOISE_AMBIENT, &search->best);
    if (!doa_is_better(search, &search->best)) {
        return -1;
    }
    doa_refine_noise(search, NULL);
    return 1;
}

int doa_allow_bands(doa_search *search, int unused) {
    (void)unused;
    if (search->model.terms & DOA_NOISE_BANDS || search->bin->half_band == 0 ||
        !doa_doubtful(search, DOA_CROWDED)) {
        return 0;
    }
    doa_shed(search, DOA_CROWDED, 1);
    return fit_term(search, DOA_NOISE_BANDS, NULL);
}

/* Sources that the noise has taken for its own may do better without that term. */
int doa_drop_noise(doa_search *search, int term) {
    if (!(search->model.terms & (unsigned)term) || search->is_recalled ||
        (term == DOA_NOISE_UNEVEN && search->model.terms == DOA_NOISE_UNEVEN)) {
        return 0;
    }
    search->model.terms &= ~(unsigned)term;
    for (int m = 0; m < search->bin->manifold->sensors && term == DOA_NOISE_UNEVEN; m++) {
        search->model.weights[DOA_WEIGHT_OWN + m] = search->best.weights[DOA_WEIGHT_OWN];
    }
    doa_reshape(search);
    doa_assess(search);
    doa_refine(search, &search->best);
    doa_refine_noise(search, &search->best);
    return doa_is_better(search, &search->best) ? 1 : -1;
}
