/* Broad patches of sky, and the covariance that noise from each has on a baseline.
 *
 * There is the whole sphere, 24 lobes, and bands at nine elevations that lean to each of four
 * sides. A patch that is a series of Legendre polynomials about an axis c has the covariance
 * sum (2 l + 1) h_l j^l j_l(k d) P_l(c . d / |d|), with the spherical Bessel functions j_l. Patches
 * come in opposite pairs, whose covariances are conjugate, so one complex number stands for both.
 */
#include <string.h>

#include "manifold/manifold.h"

#define LOBES 12 /* pairs */
#define LOBE_DEGREE 8
#define LOBE_WIDTH 0.46f /* the standard deviation, in radians */
#define BANDS 4          /* above the horizon */
#define BAND_DEGREE 18
#define BAND_WIDTH 0.19f
#define BAND_STEP (13.5f * DOA_DEGREE)

#define UNIT 32000.0f  /* of a stored covariance */
#define MOST_STORED 96 /* baselines; the others are worked out when they are needed */

/* terms[l] = j^l j_l(x), less the factor j of the odd ones. The recurrence is stable upward only
 * for l < x. Downward it runs on j_l (2 l + 1)!! / x^l, which stays near 1. */
static void find_bessels(float cycles, float terms[BAND_DEGREE + 1]) {
    const float x = 2 * DOA_PI * doa_max(cycles, 1e-6f),
                angle = 2 * DOA_PI * (cycles - roundf(cycles));
    const float first = x < 0.01f ? 1 : sinf(angle) / x, second = (first - cosf(angle)) / x;
    terms[0] = first;
    terms[1] = second;
    for (int l = 1; l < BAND_DEGREE; l++) { /* for small x, the loop below replaces these */
        terms[l + 1] = (float)(2 * l + 1) / doa_max(x, BAND_DEGREE) * terms[l] - terms[l - 1];
    }
    float above = 0, here = 1;
    for (int l = BAND_DEGREE + 12; l > 0 && x <= BAND_DEGREE; l--) {
        const float below = here - x * x / (float)((2 * l + 1) * (2 * l + 3)) * above;
        above = here;
        terms[doa_fewer(l - 1, BAND_DEGREE)] = here = below;
    }
    float scale = x > BAND_DEGREE                         ? 1
                  : fabsf(first) > fabsf(second) || x < 1 ? first / terms[0]
                                                          : 3 * second / (x * terms[1]);
    for (int l = 0; l <= BAND_DEGREE; l++) {
        terms[l] *= l & 2 ? -scale : scale;
        scale *= x > BAND_DEGREE ? 1 : x / (float)(2 * l + 3);
    }
}

/* values[l] = P_l(x) exp(-l (l + 1) width^2 / 2), where blur is exp(-width^2). */
static void find_legendres(float x, float blur, int degree, float *values) {
    float below = 0, here = 1, factor = 1, ratio = 1;
    for (int l = 0; l <= degree; l++) {
        const float above = x * here + (x * here - below) * (float)l / (float)(l + 1);
        values[l] = here * factor;
        below = here;
        here = above;
        ratio *= blur;
        factor *= ratio;
    }
}

static int16_t *put(int16_t *next, float re, float im) {
    next[0] = (int16_t)(UNIT * re + (re < 0 ? -0.5f : 0.5f));
    next[1] = (int16_t)(UNIT * im + (im < 0 ? -0.5f : 0.5f));
    return next + 2;
}

/* A band f(z) that leans is f(z) (1 + x). Its second term is a series in x P'_l(z). */
static int16_t *put_bands(const float d[3], const float *bessels, int16_t *next) {
    const float blur = expf(-BAND_WIDTH * BAND_WIDTH);
    float own[BAND_DEGREE + 1], band[BAND_DEGREE + 3] = {0};
    find_legendres(d[2], 1, BAND_DEGREE, own);
    for (int n = 0; n <= BANDS; n++) {
        float level[2] = {0}, lean[2] = {0}, slopes[2] = {0};
        find_legendres(sinf((float)n * BAND_STEP), blur, BAND_DEGREE - 1, band + 1);
        for (int l = 0; l <= BAND_DEGREE; l++) {
            level[l & 1] += bessels[l] * (float)(2 * l + 1) * band[l + 1] * own[l];
            lean[l & 1] += bessels[l] * (band[l] - band[l + 2]) * slopes[l & 1];
            slopes[~l & 1] += (float)(2 * l + 1) * own[l];
        }
        for (int side = 0; side < (n ? 4 : 2); side++) {
            const float toward = side < 2 ? d[side] : -d[side - 2];
            next = put(next, level[0] + toward * lean[0], level[1] + toward * lean[1]);
        }
    }
    return next;
}

static void find_patches(const doa_manifold *manifold, const float baseline[3], int16_t *next) {
    const float(*axes)[3] = manifold->geometry.axes;
    const float length = sqrtf(doa_dot(baseline, baseline)) + 1e-18f; /* tiny squares vanish */
    const float blur = expf(-LOBE_WIDTH * LOBE_WIDTH);
    const doa_complex golden_turn = {-0.737368878f, 0.675490294f};
    float d[3], bessels[BAND_DEGREE + 1], lobe[LOBE_DEGREE + 1];
    for (int i = 0; i < 3; i++) {
        d[i] = (baseline[0] * axes[0][i] + baseline[1] * axes[1][i] + baseline[2] * axes[2][i]) /
               length;
    }
    find_bessels(length * manifold->wavenumber, bessels);
    next = put_bands(d, bessels, put(next, bessels[0], 0));
    doa_complex around = {d[0], d[1]};
    for (int n = 0; n < LOBES; n++, around = c_mul(around, golden_turn)) {
        const float height = ((float)n + 0.5f) / LOBES;
        float sums[2] = {0};
        find_legendres(height * d[2] + sqrtf(1 - height * height) * around.re, blur, LOBE_DEGREE,
                       lobe);
        for (int l = 0; l <= LOBE_DEGREE; l++) {
            sums[l & 1] += (float)(2 * l + 1) * bessels[l] * lobe[l];
        }
        next = put(next, sums[0], sums[1]);
    }
}

/* On a lattice the baselines are its lags. Otherwise they are the pairs of sensors m > n. */
typedef struct {
    int index, m, n;
    const int16_t *patches;
    int16_t found[DOA_PATCHES];
} baseline_walk;

static int baseline_count(const doa_manifold *manifold) {
    const doa_geometry *geometry = &manifold->geometry;
    return geometry->places[0] ? doa_lag_count(geometry)
                               : manifold->sensors * (manifold->sensors - 1) / 2;
}

int doa_stored_baselines(const doa_manifold *manifold) {
    return doa_fewer(baseline_count(manifold), MOST_STORED);
}

/* Steps to the next baseline, whose index counts from 1. Returns whether there is one. */
static int walk(const doa_manifold *manifold, int stored, baseline_walk *at) {
    const doa_geometry *geometry = &manifold->geometry;
    if (at->index++ == baseline_count(manifold)) {
        return 0;
    }
    if (++at->m == manifold->sensors) {
        at->m = ++at->n + 1;
    }
    if (at->index <= stored) {
        at->patches = manifold->patches + (at->index - 1) * DOA_PATCHES;
        return 1;
    }
    const int span = 2 * geometry->places[1] - 1, across = (at->index + span / 2) / span;
    float baseline[3];
    for (int i = 0; i < 3; i++) {
        const doa_complex *places = manifold->places.axis[i];
        baseline[i] = geometry->places[0]
                          ? (float)across * geometry->baselines[0][i] +
                                (float)(at->index - across * span) * geometry->baselines[1][i]
                          : places[at->m].re - places[at->n].re;
    }
    find_patches(manifold, baseline, at->found);
    at->patches = at->found;
    return 1;
}

/* A lobe's wavefronts differ across the array by a phase whose variance gives the share of its
 * energy that one beam holds. Bands, and lobes at a flat array's rim, are narrower and add to it.
 */
static float find_contrast(const doa_manifold *manifold) {
    const doa_geometry *geometry = &manifold->geometry;
    float beams = 1;
    for (int i = 0; i < geometry->angles; i++) {
        const float phase = 2 * DOA_PI * manifold->wavenumber * geometry->spread[i] * LOBE_WIDTH;
        beams *= sqrtf(1 + phase * phase);
    }
    return (float)(geometry->working - 1) / doa_max(beams - 1, 1e-3f) +
           1 / (4 * BAND_WIDTH * BAND_WIDTH);
}

void doa_patches_store(doa_manifold *manifold) {
    manifold->contrast = find_contrast(manifold);
    baseline_walk at = {0};
    while (at.index < doa_stored_baselines(manifold) && walk(manifold, 0, &at)) {
        memcpy(manifold->patches + (at.index - 1) * DOA_PATCHES, at.found, sizeof at.found);
    }
}

float doa_patches_cost(const doa_manifold *manifold) {
    const float all = (float)baseline_count(manifold), sensors = (float)manifold->sensors;
    return 2 * sensors * sensors + 100 * all + 1000 * (all - (float)doa_stored_baselines(manifold));
}

void doa_patches_sum(const doa_manifold *manifold, const float *weights, doa_complex *covariance,
                     doa_arena spare) {
    const int sensors = manifold->sensors, lattice = manifold->geometry.places[0] > 0;
    doa_complex *mixed = DOA_TAKE(&spare, DOA_PATCHES / 2, doa_complex);
    doa_complex *lags = DOA_TAKE(&spare, lattice ? baseline_count(manifold) + 1 : 1, doa_complex);
    lags[0] = c_make(0, 0);
    for (int j = 0; j < DOA_PATCHES; j += 2) {
        mixed[j / 2] =
            c_make((weights[j] + weights[j + 1]) / UNIT, (weights[j] - weights[j + 1]) / UNIT);
        lags[0].re += weights[j] + weights[j + 1];
    }
    for (baseline_walk at = {0}; walk(manifold, doa_stored_baselines(manifold), &at);) {
        doa_complex sum = {0, 0};
        for (int j = 0; j < DOA_PATCHES / 2; j++) {
            sum.re += mixed[j].re * (float)at.patches[2 * j];
            sum.im += mixed[j].im * (float)at.patches[2 * j + 1];
        }
        *(lattice ? &lags[at.index] : &covariance[at.n * sensors + at.m]) = sum;
    }
    for (int n = 0; n < sensors; n++, covariance += sensors) {
        covariance[n] = lags[0];
        for (int m = n + 1; m < sensors && lattice; m++) {
            const int lag = manifold->lag_keys[m] - manifold->lag_keys[n];
            covariance[m] = lag < 0 ? c_conj(lags[-lag]) : lags[lag];
        }
    }
}

void doa_patches_scan(const doa_manifold *manifold, const doa_forms *forms, float *values,
                      doa_arena spare) {
    const int sensors = manifold->sensors, lattice = manifold->geometry.places[0] > 0;
    float *restrict energies = values, *restrict lengths = DOA_TAKE(&spare, DOA_PATCHES, float);
    float traces[2] = {0, 0};
    const doa_complex *sums[2] = {NULL, NULL};
    memset(energies, 0, DOA_PATCHES * sizeof *energies);
    memset(lengths, 0, DOA_PATCHES * sizeof *lengths);
    if (lattice) {
        doa_sum_lags(manifold, forms, sums, &spare);
    }
    for (baseline_walk at = {0}; walk(manifold, doa_stored_baselines(manifold), &at);) {
        doa_complex elements[2];
        if (lattice) {
            elements[0] = sums[0][at.index];
            elements[1] = sums[1][at.index];
        } else {
            elements[0] = forms->residual[at.n * sensors + at.m];
            elements[1] = doa_denominator(forms, at.m, at.n);
        }
        for (int j = 0; j < DOA_PATCHES; j += 2) {
            const float re = (float)at.patches[j], im = (float)at.patches[j + 1];
            energies[j] += elements[0].re * re;
            energies[j + 1] += elements[0].im * im;
            lengths[j] += elements[1].re * re;
            lengths[j + 1] += elements[1].im * im;
        }
    }
    manifold->vector->dots(1, sensors * forms->count, forms->basis, forms->basis, &traces[1]);
    traces[1] = forms->length - traces[1];
    for (int m = 0; m < sensors; m++) {
        traces[0] += forms->residual[m * sensors + m].re;
    }
    for (int j = 0; j < DOA_PATCHES; j += 2) {
        const float energy[2] = {energies[j] + energies[j + 1], energies[j] - energies[j + 1]};
        const float length[2] = {lengths[j] + lengths[j + 1], lengths[j] - lengths[j + 1]};
        for (int i = 0; i < 2; i++) {
            values[j + i] = doa_max(traces[0] + 2 / UNIT * energy[i], 0) /
                            doa_max(traces[1] + 2 / UNIT * length[i], 1e-5f * forms->length);
        }
    }
}
