/* The move that puts a source's close neighbours down to its own motion during the frame.
 *
 * A covariance cannot tell a moving source from a close pair, but the snapshots can: only motion
 * leaves a residual that is the source's own waveform times a smooth function of time. Weighting
 * the score's gradient by a polynomial in time gives a Gauss-Newton step for that polynomial.
 */
#include <string.h>

#include "search/search.h"

#define MOST_ROUNDS 5
#define TERMS (DOA_ORDERS + 1) /* with the constant */
#define PAIRS (TERMS * (TERMS + 1) / 2)

/* Sets a gradient for each polynomial, curvature.size values apart, and for each wave the products
 * of the polynomials, weighted by its waveform's power and packed by rows. */
static void find_gradients(doa_search *search, const doa_complex *slopes, float *gradients,
                           float *products, doa_arena spare) {
    const doa_bin *bin = search->bin;
    const doa_vector *vector = bin->manifold->vector;
    const int sensors = bin->manifold->sensors, count = search->model.count,
              size = search->curvature.size;
    doa_complex *filters = DOA_TAKE(&spare, sensors * count, doa_complex);
    doa_complex *waveforms = DOA_TAKE(&spare, count * doa_more(count, DOA_BLOCK), doa_complex);
    doa_complex *offsets = DOA_TAKE(&spare, size, doa_complex);
    doa_weighted_unmixing(&search->fit, waveforms);
    doa_product product = doa_times(sensors, count, count, search->fit.dual, waveforms, filters);
    product.scale = bin->snapshots / (float)bin->count;
    vector->multiply(&product);
    memset(gradients, 0, sizeof *gradients * (size_t)(DOA_ORDERS * size));
    memset(products, 0, sizeof *products * (size_t)(PAIRS * count));
    for (doa_reader reader = doa_reader_open(bin, search->problem.work, &spare);
         doa_read(&reader);) {
        vector->inner(count, reader.count, sensors, filters, reader.block, waveforms, count, 0);
        for (int t = 0; t < reader.count; t++) {
            float shapes[TERMS] = {1};
            doa_polynomials(bin, (float)(reader.first + t), shapes + 1);
            vector->inner(size, 1, sensors, slopes, reader.block + t * sensors, offsets, size, 0);
            for (int k = 0, i = 0; k < count; k++) {
                const doa_complex waveform = waveforms[t * count + k];
                for (const int end = i + doa_parameters(bin->manifold, &search->model.waves[k]);
                     i < end; i++) {
                    const float pull = c_mul_conj(offsets[i], waveform).re;
                    for (int order = 0; order < DOA_ORDERS; order++) {
                        gradients[order * size + i] += shapes[order + 1] * pull;
                    }
                }
                for (int p = 0, at = k * PAIRS; p < TERMS; p++) {
                    for (int q = 0; q <= p; q++) {
                        products[at++] += shapes[p] * shapes[q] * c_norm(waveform);
                    }
                }
            }
        }
        doa_spend(search->problem.work,
                  (float)(reader.count * ((count + size) * (sensors + 8) + 25 * count)));
    }
}

/* Steps a course along its first polynomials, from the gradients and the steps that each would give
 * alone at unit mean square. Returns the gain that it forecasts; it steps only if told to. */
static float step_course(const doa_search *search, int k, const float *gradients,
                         const float *alone, float *products, int orders, int steps) {
    const doa_manifold *manifold = search->bin->manifold;
    const doa_curvature time = {orders + 1, 1, products, NULL, 0};
    doa_course *course = &search->bin->courses[k];
    doa_wave *wave = &search->model.waves[k];
    float gain = 0, shift[2] = {0};
    for (int i = 0; i < manifold->geometry.angles; i++) {
        const float most = 1 / doa_phase_rate(manifold, wave, i);
        float rates[TERMS] = {0};
        for (int order = 0; order < orders; order++) {
            rates[order + 1] = alone[order * search->curvature.size + i];
        }
        doa_curvature_solve(&time, rates);
        for (int order = 0; order < orders; order++) {
            gain += rates[order + 1] * gradients[order * search->curvature.size + i];
            course->rates[order][i] += steps ? doa_clamp(rates[order + 1], -most, most) : 0;
        }
        shift[i] = doa_clamp(rates[0] - rates[2] / 2, -most, most); /* to the frame's middle */
    }
    if (steps) {
        course->orders = orders;
        doa_move(manifold, wave, manifold->geometry.angles, shift);
    }
    return gain;
}

/* Steps each course along as many polynomials as are worth their price. Returns the gain. */
static float step_courses(doa_search *search) {
    const doa_manifold *manifold = search->bin->manifold;
    const int count = search->model.count;
    doa_arena spare = search->problem.spare;
    float total = 0;
    /* The motion itself passes for channel errors, which must not weigh it down. */
    for (int i = 0; i < count; i++) {
        search->fit.variances[i] = 1;
    }
    const doa_complex *slopes =
        doa_find_curvature(&search->problem, &search->model, &search->whitening, &search->fit,
                           &search->curvature, &spare);
    const int size = search->curvature.size;
    float *gradients = DOA_TAKE(&spare, DOA_ORDERS * size, float),
          *products = DOA_TAKE(&spare, PAIRS * count, float);
    find_gradients(search, slopes, gradients, products, spare);
    float *alone = memcpy(DOA_TAKE(&spare, DOA_ORDERS * size, float), gradients,
                          sizeof *gradients * (size_t)(DOA_ORDERS * size));
    for (int order = 0; order < DOA_ORDERS; order++) {
        doa_curvature_solve(&search->curvature, alone + order * size);
    }
    for (int k = 0, first = 0; k < count;
         first += doa_parameters(manifold, &search->model.waves[k++]), products += PAIRS) {
        doa_curvature time = {TERMS, 1, products, NULL, 0};
        for (int i = PAIRS - 1; i >= 0; i--) {
            products[i] /= products[0] + FLT_MIN;
        }
        doa_curvature_factorise(&time);
        int orders = search->bin->courses[k].orders;
        float gain = step_course(search, k, gradients + first, alone + first, products, orders, 0);
        for (int more = orders + 1;
             more <= DOA_ORDERS && search->model.waves[k].kind != DOA_WAVE_FAULT; more++) {
            const float higher =
                step_course(search, k, gradients + first, alone + first, products, more, 0);
            if (higher - gain >
                doa_max(DOA_FREEDOM_PRICE, gain / DOA_FREEDOM_PRICE) * (float)(more - orders)) {
                orders = more;
                gain = higher;
            }
        }
        total += orders
                     ? step_course(search, k, gradients + first, alone + first, products, orders, 1)
                     : 0;
    }
    return total;
}

int doa_allow_motion(doa_search *search, int unused) {
    doa_bin *bin = search->bin;
    doa_hypothesis *model = &search->model;
    (void)unused;
    if (bin->count < DOA_FEW_SNAPSHOTS || model->moving || !doa_doubtful(search, DOA_CROWDED)) {
        return 0;
    }
    doa_shed(search, DOA_CROWDED | DOA_WEAK, 1);
    if (model->count > doa_most_moving(search->problem.capacity)) {
        return -1;
    }
    memset(bin->courses, 0, sizeof *bin->courses * (size_t)model->count);
    /* A round reads all the snapshots twice, so it starts only if there is work left for it. */
    const int sensors = bin->manifold->sensors;
    const float round_cost = (float)bin->count * (float)(sensors * (sensors + 20 * model->count));
    for (int round = 0; round < MOST_ROUNDS && doa_can_afford(search->problem.work, round_cost);
         round++) {
        const float cost = search->fit.cost, gain = step_courses(search);
        /* Chance gains as much as the residual along the slopes has of power, over the noise's. */
        const float chance =
            round ? 1 : doa_min((model->score - search->best.score) / bin->snapshots, 2);
        if (gain < DOA_FREEDOM_PRICE * doa_max(chance, 1)) {
            doa_assess(search);
            break;
        }
        for (int k = 0; k < model->count; k++) {
            bin->courses[k].wave = model->waves[k];
        }
        model->moving = model->count;
        bin->moving = -1; /* R is out of date */
        doa_assess(search);
        doa_refine(search, NULL);
        if (round == 0 && search->fit.cost > cost - gain / DOA_FORECAST_MARGIN) {
            return -1;
        }
        /* A step leaves a small part of its gain, which is then too little for a ghost. */
        if (cost - search->fit.cost < bin->snapshots) {
            break;
        }
    }
    if (model->moving) {
        doa_refine_noise(search, NULL);
    }
    return model->moving ? 1 : -1;
}
