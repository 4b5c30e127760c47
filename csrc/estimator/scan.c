/* The criterion (15) over the whole grid.
 *
 * Any array can be scanned point by point. On a lattice, a^H B a is a trigonometric polynomial in
 * the sums of B over each lag, so two small transforms, or an FFT, give every point at once.
 */
#include <math.h>
#include <string.h>

#include "estimator/work.h"

#define BATCH 24 /* grid points at once: a whole tile of a product on every back end */

static int lag_span(const doa_estimator *estimator) {
    return 2 * estimator->geometry.places[1] - 1;
}

/* Lags are summed with both signs, since sensors come in any order, and then folded. */
static int signed_lag_count(const doa_estimator *estimator) {
    return (2 * estimator->geometry.places[0] - 1) * lag_span(estimator);
}

static size_t map_floats(const doa_estimator *estimator) {
    return ((size_t)estimator->grid.columns * (size_t)estimator->grid.rows + 15) / 16 * 16;
}

size_t doa_scan_bytes(const doa_estimator *estimator) {
    const size_t map = map_floats(estimator) * sizeof(float), pair = sizeof(doa_complex);
    const size_t block = (size_t)estimator->sensor_count * (DOA_BLOCK + 1) * pair;
    if (estimator->grid.kind != DOA_GRID_LATTICE || estimator->whitens) {
        return map + doa_probe_values(estimator, BATCH) * pair;
    }
    const size_t lags = (size_t)signed_lag_count(estimator) * pair;
    const size_t half =
        (size_t)((estimator->grid.rows + lag_span(estimator)) * estimator->geometry.places[0]) *
        pair;
    const size_t direct = 2 * map + lags + (half > block ? half : block);
    const size_t zoomed = 2 * lags + block + estimator->zoom_scratch_bytes;
    return estimator->zoom_scratch_bytes && zoomed > direct ? zoomed : direct;
}

/* Columns first, first + period, ... of H - I = -Z Z^H, from row first down. */
static void projector_columns(const doa_work *work, int first, int count, doa_complex *block) {
    const int sensors = work->sensors;
    doa_product product =
        doa_times_adjoint(sensors - first, count, work->model.count, work->basis + first,
                          work->basis + first, block + first);
    product.a_across = product.b_down = product.c_across = sensors;
    product.b_across = work->estimator->lag_period;
    product.scale = -1;
    work->vector->multiply(&product);
}

/* Adds column n from the diagonal down. */
static void add_column(const doa_work *work, const doa_complex *restrict column, int n,
                       doa_complex *restrict sums) {
    const float *weights = work->weights + n;
    const int length = work->sensors - n;
    column += n;
    if (work->weighted) {
        for (int i = 0; i < length; i++) {
            sums[i] = c_add(sums[i], c_scale(column[i], weights[i] * weights[0]));
        }
    } else {
        work->vector->accumulate(length, column, sums);
    }
}

/* Sums the residual or H over each lag, and returns the sums in the layout of doa_zoom_fft.
 * Columns one period apart have the same lags below the diagonal, so they are added up first. */
static const doa_complex *sum_lags(const doa_work *work, int projector, doa_complex *memory,
                                   doa_complex *sums) {
    const doa_estimator *estimator = work->estimator;
    const int sensors = work->sensors, period = estimator->lag_period;
    const int reach = signed_lag_count(estimator) / 2;
    doa_complex *zero = memory + reach, *block = sums + sensors;
    memset(memory, 0, sizeof *memory * (size_t)(2 * reach + 1));
    zero->re = projector ? (float)work->active / 2 : 0;
    for (int first = 0; first < period && (!projector || work->model.count > 0); first++) {
        memset(sums, 0, sizeof *sums * (size_t)(sensors - first));
        for (int n = first, slot = 0; n < sensors; n += period, slot = (slot + 1) % DOA_BLOCK) {
            if (projector && slot == 0) {
                projector_columns(work, n, doa_fewer(DOA_BLOCK, (sensors - 1 - n) / period + 1),
                                  block);
            }
            add_column(work, projector ? block + slot * sensors : work->residual + n * sensors, n,
                       sums);
        }
        const int32_t *keys = estimator->lag_keys + first;
        doa_complex *lags = zero - keys[0];
        zero->re += sums[0].re / 2; /* folding doubles it */
        for (int i = 1; i < sensors - first; i++) {
            lags[keys[i]] = c_add(lags[keys[i]], sums[i]);
        }
    }
    for (int lag = 0; lag <= reach; lag++) {
        const doa_complex sum = c_add(zero[lag], c_conj(zero[-lag]));
        zero[-lag] = c_conj(sum);
        zero[lag] = sum;
    }
    return zero - lag_span(estimator) / 2;
}

/* First along y for each lag along x, then along x, where only the real part is needed. */
static void transform(const doa_work *work, const doa_complex *lags, doa_complex *spare,
                      float *map) {
    const doa_estimator *estimator = work->estimator;
    const int width = estimator->geometry.places[0], span = lag_span(estimator);
    const int columns = estimator->grid.columns, rows = estimator->grid.rows;
    doa_complex *transposed = spare, *half = spare + width * span;
    for (int i = 0; i < width; i++) {
        for (int j = 0; j < span; j++) {
            transposed[j * width + i] = *lags++;
        }
    }
    doa_product product =
        doa_times_adjoint(width, rows, span, transposed, estimator->row_phasors, half);
    work->vector->multiply(&product);
    product = doa_times(columns, rows, 2 * width, estimator->column_phasors, half, NULL);
    product.kind = DOA_PRODUCT_REAL;
    product.c = map;
    work->vector->multiply(&product);
}

static void scan_lattice(const doa_work *work, float *map) {
    const doa_estimator *estimator = work->estimator;
    const int points = estimator->grid.columns * estimator->grid.rows;
    const float length = (float)work->active;
    float *lengths = map + map_floats(estimator);
    doa_complex *lags = (doa_complex *)(lengths + map_floats(estimator));
    doa_complex *spare = lags + signed_lag_count(estimator);
    transform(work, sum_lags(work, 0, lags, spare), spare, map);
    if (work->model.count == 0) {
        for (int point = 0; point < points; point++) {
            map[point] *= 1 / length;
        }
        return;
    }
    transform(work, sum_lags(work, 1, lags, spare), spare, lengths);
    for (int point = 0; point < points; point++) {
        map[point] = doa_criterion(map[point], lengths[point], length);
    }
}

/* The columns of a row, on either side of the middle, that hold directions which exist. */
static int row_reach(const doa_grid *grid, float y) {
    if (grid->kind != DOA_GRID_COSINES) {
        return grid->columns / 2;
    }
    const float inner = doa_max(fabsf(y) - grid->step.y / 2, 0);
    const float x = sqrtf(doa_max(1 - inner * inner, 0));
    return doa_fewer((int)(x / grid->step.x + 0.5f), grid->columns / 2);
}

static void flush(const doa_work *work, doa_probe *probe, int32_t points[2][BATCH], float *map) {
    float values[2 * BATCH];
    const int count = probe->count;
    doa_probe_evaluate(work, probe, values);
    for (int side = 0; side < probe->sides; side++) {
        for (int n = 0; n < count; n++) {
            map[points[side][n]] = values[side * count + n];
        }
    }
}

/* Opposite directions have conjugate steering vectors, so half of the grid gives all of it. An
 * array that is quite flat has that for the opposite direction cosines. */
static void scan_points(const doa_work *work, float *map) {
    const doa_estimator *estimator = work->estimator;
    const doa_grid *grid = &estimator->grid;
    const int solid = estimator->geometry.dimensions == 3, half = grid->columns / 2;
    const int flat = estimator->geometry.spread[2] * estimator->wavenumber < 1e-4f;
    const int paired = !work->whitener && (solid || flat);
    doa_probe probe = {(doa_complex *)(map + map_floats(estimator)), BATCH, 1 + paired, 0};
    int32_t points[2][BATCH];
    memset(map, 0, map_floats(estimator) * sizeof *map);
    for (int row = 0, middle = grid->rows / 2; row < grid->rows; row++) {
        doa_point point = {0, (float)(row - middle) * grid->step.y};
        const int reach = row_reach(grid, point.y);
        for (int column = paired ? !solid && row < middle : -reach; column <= reach; column++) {
            doa_wave wave = {{0}, 1, 0};
            point.x = (float)column * grid->step.x;
            doa_grid_direction(estimator, point, wave.u);
            points[0][probe.count] = row * grid->columns + half + column;
            points[1][probe.count] =
                (2 * middle - row) * grid->columns + (solid ? column : half - column);
            doa_probe_add(work, &probe, &wave);
            if (probe.count == BATCH) {
                flush(work, &probe, points, map);
            }
        }
    }
    if (probe.count > 0) {
        flush(work, &probe, points, map);
    }
}

const float *doa_scan(doa_work *work) {
    if (work->estimator->grid.kind == DOA_GRID_LATTICE && !work->whitener) {
        scan_lattice(work, work->temporary);
    } else {
        scan_points(work, work->temporary);
    }
    return work->temporary;
}

int doa_scan_by_zoom(doa_work *work, doa_peak *peak) {
    const doa_estimator *estimator = work->estimator;
    const doa_grid *grid = &estimator->grid;
    doa_complex *first = work->temporary, *second = first + signed_lag_count(estimator);
    doa_complex *block = second + signed_lag_count(estimator);
    const int half_columns = grid->columns / 2, half_rows = grid->rows / 2;
    const doa_point reach = {(float)half_columns * grid->step.x * 1.001f,
                             (float)half_rows * grid->step.y * 1.001f};
    doa_point point;
    float u[3];
    if (doa_zoom_fft(estimator->zoom, sum_lags(work, 0, first, block),
                     sum_lags(work, 1, second, block), reach,
                     block + work->sensors * (DOA_BLOCK + 1), estimator->zoom_scratch_bytes, &point,
                     &peak->energy) != DOA_OK) {
        return 0;
    }
    doa_grid_direction(estimator, point, u);
    doa_view_fold(estimator, 1, u);
    peak->wave = doa_wave_from(u);
    return u[0] * u[0] + u[1] * u[1] <= DOA_SCAN_RADIUS * DOA_SCAN_RADIUS;
}
