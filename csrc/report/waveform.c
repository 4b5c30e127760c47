/* The sources' waveforms, and the frequencies that they show. */
#include <string.h>

#include "report/report.h"

/* The correlation of neighbouring snapshots from which a waveform counts as one tone. */
#define TONAL 0.8f

/* Sums over a waveform: of each value times the last one's conjugate, and of its power's square. */
typedef struct {
    doa_complex last, turn;
    float squares;
    int32_t kept; /* the values that were not blanked */
} waveform_sums;

static const waveform_sums *sum_waveforms(const doa_search *search, doa_arena spare) {
    const doa_bin *bin = search->bin;
    const int sensors = bin->manifold->sensors, count = search->model.count;
    waveform_sums *sums =
        memset(DOA_TAKE(&spare, count, waveform_sums), 0, sizeof *sums * (size_t)count);
    doa_complex *filters = DOA_TAKE(&spare, sensors * count, doa_complex);
    doa_complex *block = DOA_TAKE(&spare, count * DOA_BLOCK, doa_complex);
    doa_wave_filters(&search->problem, &search->fit, filters);
    for (doa_reader reader = doa_reader_open(bin, search->problem.work, &spare);
         doa_read(&reader);) {
        bin->manifold->vector->inner(count, reader.count, sensors, filters, reader.block, block,
                                     count, 0);
        for (int i = 0; i < count * reader.count; i++) {
            waveform_sums *own = &sums[i % count];
            own->turn = c_add(own->turn, c_mul_conj(block[i], own->last));
            own->squares += c_norm(block[i]) * c_norm(block[i]);
            own->kept += c_norm(block[i]) > 0;
            own->last = block[i];
        }
        doa_spend(search->problem.work, (float)(count * reader.count * (sensors + 4)));
    }
    return sums;
}

uint32_t doa_find_impulses(const doa_search *search) {
    const waveform_sums *sums =
        search->model.count ? sum_waveforms(search, search->problem.spare) : NULL;
    uint32_t impulses = 0;
    for (int k = 0; k < search->model.count; k++) {
        const float energy = doa_wave_covariance(&search->fit, k, k).re * (float)search->bin->count;
        impulses |=
            (uint32_t)(sums[k].squares * (float)sums[k].kept > DOA_IMPULSIVE * energy * energy)
            << k;
    }
    return impulses;
}

void doa_measure_frequencies(doa_search *search, float rate) {
    const doa_manifold *manifold = search->bin->manifold;
    const int solid = manifold->geometry.dimensions == 3;
    const waveform_sums *sums = sum_waveforms(search, search->problem.spare);
    int is_changed = solid || !manifold->geometry.periodic;
    for (int k = 0; k < search->model.count; k++) {
        /* A source that fills the band has a turn that is mostly chance, and no offset. */
        const float tone =
            TONAL * doa_wave_covariance(&search->fit, k, k).re * (float)(search->bin->count - 1);
        const float trust = doa_min(c_norm(c_scale(sums[k].turn, 1 / tone)), 1);
        const float stretch = doa_clamp(
            1 + trust * atan2f(sums[k].turn.im, sums[k].turn.re) / (2 * DOA_PI) * rate, 0.5f, 2);
        doa_wave *wave = &search->model.waves[k];
        for (int i = 0; i < 3 && (!solid || wave->kind == DOA_WAVE_OFF_SPEED); i++) {
            wave->u[i] /= stretch;
        }
        wave->stretch = stretch;
        doa_move(manifold, wave, 0, NULL);
        is_changed |= wave->kind != DOA_WAVE_PLANE;
    }
    /* A flat array's steering vectors stay as they were, but for its thickness. */
    if (is_changed) {
        doa_assess(search);
        doa_polish(search);
    }
}

static doa_wave wave_of(const doa_view *view, const doa_source *source) {
    doa_wave wave = doa_wave_from(source->direction);
    doa_view_own_direction(view, source, wave.u);
    wave.stretch = 1 + source->frequency_offset / view->frequency;
    if (doa_is_positive(source->range)) {
        wave.kind = DOA_WAVE_SPHERICAL;
        wave.curvature = 1 / source->range;
    }
    return wave;
}

/* The fitted wave, not yet taken, that is most like the given one, or -1 if none shares its beam.
 * Sets the overlap of the two. */
static int match(const doa_search *search, const doa_wave *wave, uint32_t taken,
                 doa_complex *overlap, doa_arena spare) {
    const doa_manifold *manifold = search->bin->manifold;
    const int sensors = manifold->sensors;
    doa_complex *columns = DOA_TAKE(&spare, 2 * sensors, doa_complex), each;
    float most = DOA_ALIKE * (float)(sensors * sensors);
    int best = -1;
    doa_steer(manifold, wave, columns);
    for (int k = 0; k < search->model.count; k++) {
        doa_steer(manifold, &search->model.waves[k], columns + sensors);
        manifold->vector->inner(1, 1, sensors, columns + sensors, columns, &each, 1, 0);
        if (!(taken >> k & 1) && c_norm(each) > most) {
            most = c_norm(each);
            *overlap = each;
            best = k;
        }
    }
    return best;
}

/* The steering vectors have their phase at the centroid; the waveforms have it at the origin. */
static doa_complex phase_at_centroid(const doa_manifold *manifold, const doa_wave *wave) {
    const doa_geometry *geometry = &manifold->geometry;
    float metres = 0;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) {
            metres +=
                wave->u[i] * doa_dot(geometry->axes[i], geometry->turn[j]) * geometry->centre[j];
        }
    }
    const float cycles = metres * manifold->wavenumber * wave->stretch;
    const float angle = 2 * DOA_PI * (cycles - roundf(cycles));
    return c_make(cosf(angle), sinf(angle));
}

doa_status doa_write_waveforms(doa_search *search, const doa_view *view, const doa_result *result,
                               doa_complex *waveforms) {
    const doa_bin *bin = search->bin;
    const int sensors = bin->manifold->sensors, count = result->count;
    doa_hypothesis *model = &search->model;
    doa_complex factors[DOA_MAX_SOURCES];
    int8_t waves[DOA_MAX_SOURCES];
    uint32_t taken = 0;
    if (count >= bin->active && !doa_is_unrelated(model)) {
        return DOA_ERROR_TOO_MANY_SOURCES;
    }
    for (int n = 0; n < count; n++) {
        const doa_wave wave = wave_of(view, &result->sources[n]);
        doa_complex overlap = {1, 0};
        int k = match(search, &wave, taken, &overlap, search->problem.spare);
        if (k < 0) {
            const int has_room =
                doa_room(search) > 0 || (doa_is_unrelated(model) && model->count < count);
            k = has_room ? model->count++ : model->count - 1;
            while ((unsigned)k < DOA_MAX_SOURCES && taken >> k & 1) {
                k--;
            }
            if ((unsigned)k >= DOA_MAX_SOURCES) {
                return DOA_ERROR_TOO_MANY_SOURCES;
            }
            model->waves[k] = wave;
        }
        taken |= (uint32_t)1 << k;
        waves[n] = (int8_t)k;
        factors[n] = c_scale(c_mul(overlap, phase_at_centroid(bin->manifold, &wave)),
                             1 / (sqrtf(c_norm(overlap)) * bin->gain));
    }
    doa_assess(search);

    doa_arena spare = search->problem.spare;
    doa_complex *filters = DOA_TAKE(&spare, sensors * model->count, doa_complex);
    doa_complex *block = DOA_TAKE(&spare, model->count * DOA_BLOCK, doa_complex);
    int is_finite = 1;
    doa_wave_filters(&search->problem, &search->fit, filters);
    for (doa_reader reader = doa_reader_open(bin, search->problem.work, &spare);
         doa_read(&reader);) {
        bin->manifold->vector->inner(model->count, reader.count, sensors, filters, reader.block,
                                     block, model->count, 0);
        for (int t = 0; t < reader.count; t++) {
            for (int n = 0; n < count; n++, waveforms++) {
                *waveforms = c_mul_conj(block[t * model->count + waves[n]], factors[n]);
                is_finite &= doa_is_finite(waveforms->re) && doa_is_finite(waveforms->im);
            }
        }
    }
    return is_finite ? DOA_OK : DOA_ERROR_NOT_FINITE;
}
