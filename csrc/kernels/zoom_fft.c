#include <math.h>
#include <string.h>

#include "arena.h"
#include "kernels/kernels.h"

#ifdef DOA_HAVE_KISSFFT
#include <doa_kiss_fft.h>

#define HALVINGS 8
#define PLAN_BYTES 64

struct doa_zoom_plan {
    int places[2], points[2];
    kiss_fft_cfg fft[2]; /* null for one point, which KISS FFT cannot do without a heap */
};
DOA_FITS(doa_zoom_plan, PLAN_BYTES);

typedef struct {
    const doa_zoom_plan *plan;
    const doa_complex *residual, *projector;
    float length; /* the mean of a^H H a */
} lag_sums;

/* Four points or more a beamwidth: 32 x 16 for the paper's array. */
static int fft_points(int places) {
    int points = places > 1 ? 16 : 1;
    while (places > 1 && points < 4 * places) {
        points *= 2;
    }
    return points;
}

static size_t fft_bytes(int points) {
    size_t bytes = 0;
    (void)kiss_fft_alloc(points, 0, NULL, &bytes);
    return bytes;
}

static size_t scratch_needed(int columns, int rows) {
    const size_t values = (size_t)columns * (size_t)rows + (size_t)doa_more(columns, rows);
    return values * sizeof(doa_complex) + DOA_ARENA_START;
}

doa_status doa_zoom_size(int width, int height, size_t *plan_bytes, size_t *scratch_bytes) {
    if (width < 2 || height < 1 || !plan_bytes || !scratch_bytes) {
        return DOA_ERROR_ARGUMENT;
    }
    if (width > 4 * DOA_MAX_SENSORS / height) {
        return DOA_ERROR_LIMIT;
    }
    const int columns = fft_points(width), rows = fft_points(height);
    *plan_bytes = DOA_ARENA_START + PLAN_BYTES + fft_bytes(columns) + fft_bytes(rows);
    *scratch_bytes = scratch_needed(columns, rows);
    return DOA_OK;
}

doa_status doa_zoom_init(int width, int height, void *memory, size_t bytes, doa_zoom_plan **plan) {
    size_t needed = 0, scratch = 0;
    const doa_status status =
        memory && plan ? doa_zoom_size(width, height, &needed, &scratch) : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK || bytes < needed) {
        return status != DOA_OK ? status : DOA_ERROR_WORKSPACE;
    }
    doa_arena arena = doa_arena_over(memory);
    doa_zoom_plan *made = doa_arena_take(&arena, 1, PLAN_BYTES);
    for (int axis = 0; axis < 2; axis++) {
        made->places[axis] = axis ? height : width;
        const int points = made->points[axis] = fft_points(made->places[axis]);
        size_t room = fft_bytes(points);
        void *place = doa_arena_take(&arena, 1, room);
        made->fft[axis] = points > 1 ? kiss_fft_alloc(points, 0, place, &room) : NULL;
    }
    *plan = made;
    return DOA_OK;
}

/* Both polynomials are real, so one complex FFT gives the residual's as its real part and the
 * projector's as its imaginary part. The spectrum has y fastest. */
static void transform(const lag_sums *sums, doa_complex *spectrum, doa_complex *line) {
    const doa_zoom_plan *plan = sums->plan;
    const int columns = plan->points[0], rows = plan->points[1], reach = plan->places[1] - 1;
    /* Alike in size, so that neither is lost in the other's rounding. */
    const float scale = sums->length / doa_max(sums->residual[reach].re, 1e-30f);
    memset(spectrum, 0, sizeof *spectrum * (size_t)(columns * rows));
    for (int i = 0, lag = 0; i < plan->places[0]; i++) {
        for (int j = -reach; j <= reach; j++, lag++) {
            const doa_complex r = c_scale(sums->residual[lag], scale), p = sums->projector[lag];
            spectrum[i * rows + (rows + j) % rows] = c_make(r.re - p.im, r.im + p.re);
            if (i > 0) {
                spectrum[(columns - i) * rows + (rows - j) % rows] =
                    c_make(r.re + p.im, p.re - r.im);
            }
        }
    }
    for (int i = 0; i < columns && plan->fft[1]; i++) {
        if (i < plan->places[0] || columns - i < plan->places[0]) {
            kiss_fft(plan->fft[1], (const kiss_fft_cpx *)spectrum + i * rows, (kiss_fft_cpx *)line);
            memcpy(spectrum + i * rows, line, sizeof *line * (size_t)rows);
        }
    }
    for (int j = 0; j < rows; j++) {
        kiss_fft_stride(plan->fft[0], (const kiss_fft_cpx *)spectrum + j, (kiss_fft_cpx *)line,
                        rows);
        for (int i = 0; i < columns; i++) {
            spectrum[i * rows + j] = line[i];
        }
    }
}

static doa_complex turn(float cycles) {
    return c_make(cosf(2 * DOA_PI * cycles), sinf(2 * DOA_PI * cycles));
}

/* The polynomial by Horner's rule, given exp(-j 2 pi x), exp(-j 2 pi y) and the lowest lag's turn.
 */
static float polynomial(const doa_zoom_plan *plan, const doa_complex *lags, doa_complex x,
                        doa_complex y, doa_complex lowest) {
    const int span = 2 * plan->places[1] - 1;
    doa_complex sum = c_make(0, 0);
    for (int i = plan->places[0] - 1; i >= 0; i--) {
        doa_complex row = c_make(0, 0);
        for (int j = span - 1; j >= 0; j--) {
            row = c_add(c_mul(row, y), lags[i * span + j]);
        }
        sum = c_add(c_mul(sum, x), c_scale(row, i ? 2 : 1));
    }
    return c_mul(sum, lowest).re;
}

static void interpolate(void *context, int count, const doa_point *points, float *values) {
    const lag_sums *sums = context;
    for (int n = 0; n < count; n++) {
        const doa_complex x = turn(-points[n].x), y = turn(-points[n].y);
        const doa_complex lowest = turn(points[n].y * (float)(sums->plan->places[1] - 1));
        values[n] =
            doa_criterion(polynomial(sums->plan, sums->residual, x, y, lowest),
                          polynomial(sums->plan, sums->projector, x, y, lowest), sums->length);
    }
}

static float bin_cycles(int bin, int points) {
    return (float)(2 * bin < points ? bin : bin - points) / (float)points;
}

doa_status doa_zoom_fft(const doa_zoom_plan *plan, const doa_complex *residual_lags,
                        const doa_complex *projector_lags, doa_point reach, void *scratch,
                        size_t scratch_bytes, doa_point *peak, float *value) {
    if (!plan || !residual_lags || !projector_lags || !scratch || !peak || !value) {
        return DOA_ERROR_ARGUMENT;
    }
    const int columns = plan->points[0], rows = plan->points[1];
    if (scratch_bytes < scratch_needed(columns, rows)) {
        return DOA_ERROR_WORKSPACE;
    }
    lag_sums sums = {plan, residual_lags, projector_lags, projector_lags[plan->places[1] - 1].re};
    doa_complex *spectrum = (doa_complex *)doa_arena_over(scratch).base;
    transform(&sums, spectrum, spectrum + columns * rows);

    float best = 0;
    peak->x = peak->y = 0;
    for (int i = 0; i < columns; i++) {
        for (int j = 0; j < rows; j++) {
            const doa_complex both = spectrum[i * rows + j];
            const float criterion = doa_criterion(both.re, both.im, sums.length);
            const doa_point bin = {bin_cycles(i, columns), bin_cycles(j, rows)};
            if (criterion > best && fabsf(bin.x) <= reach.x && fabsf(bin.y) <= reach.y) {
                best = criterion;
                *peak = bin;
            }
        }
    }
    const doa_point half_bin = {0.5f / (float)columns, rows > 1 ? 0.5f / (float)rows : 0};
    return doa_dichotomy(interpolate, &sums, half_bin, HALVINGS, peak, value);
}

#else
/* NOLINTBEGIN(readability-non-const-parameter): the signatures are the header's. */

doa_status doa_zoom_size(int width, int height, size_t *plan_bytes, size_t *scratch_bytes) {
    (void)width, (void)height, (void)plan_bytes, (void)scratch_bytes;
    return DOA_ERROR_NO_FFT;
}

doa_status doa_zoom_init(int width, int height, void *memory, size_t bytes, doa_zoom_plan **plan) {
    (void)width, (void)height, (void)memory, (void)bytes, (void)plan;
    return DOA_ERROR_NO_FFT;
}

doa_status doa_zoom_fft(const doa_zoom_plan *plan, const doa_complex *residual_lags,
                        const doa_complex *projector_lags, doa_point reach, void *scratch,
                        size_t scratch_bytes, doa_point *peak, float *value) {
    (void)plan, (void)residual_lags, (void)projector_lags, (void)reach;
    (void)scratch, (void)scratch_bytes, (void)peak, (void)value;
    return DOA_ERROR_NO_FFT;
}

/* NOLINTEND(readability-non-const-parameter) */
#endif
