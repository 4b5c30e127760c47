/* The criterion (15) over the whole grid.
 *
 * Any array can be scanned point by point. On a lattice, a^H B a is a trigonometric polynomial in
 * the sums of B over each lag, so two small transforms, or an FFT, give every point at once.
 */
#include <math.h>
#include <string.h>

#include "estimator/work.h"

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
    const size_t block = (size_t)estimator->sensor_count * DOA_BLOCK * pair;
    if (estimator->grid.kind != DOA_GRID_LATTICE || estimator->whitens) {
        return map + 2 * block;
    }
    const size_t lags = (size_t)signed_lag_count(estimator) * pair;
    const size_t half = (size_t)estimator->grid.rows * (size_t)estimator->geometry.places[0] * pair;
    const size_t direct = 2 * map + lags + (half > block ? half : block);
    const size_t zoomed = 2 * lags + block + estimator->zoom_scratch_bytes;
    return estimator->zoom_scratch_bytes && zoomed > direct ? zoomed : direct;
}

/* Adds columns first to first + count of a Hermitian matrix, from below the diagonal, to the lags
 * around zero. The diagonal counts half, as folding doubles it. */
static void add_lags(const doa_work *work, const doa_complex *columns, int first, int count,
                     doa_complex *zero) {
    const int32_t *keys = work->estimator->lag_keys;
    const float *weights = work->weights;
    const int sensors = work->sensors;
    float diagonal = 0;
    for (int n = first; n < first + count; n++, columns += sensors) {
        doa_complex *lags = zero - keys[n];
        diagonal += columns[n].re * weights[n] * weights[n];
        if (work->weighted) {
            for (int m = n + 1; m < sensors; m++) {
                lags[keys[m]] = c_add(lags[keys[m]], c_scale(columns[m], weights[m] * weights[n]));
            }
        } else {
            for (int m = n + 1; m < sensors; m++) {
                lags[keys[m]] = c_add(lags[keys[m]], columns[m]);
            }
        }
    }
    zero->re += diagonal / 2;
}

static doa_complex *clear_lags(const doa_work *work, doa_complex *memory) {
    const int count = signed_lag_count(work->estimator);
    memset(memory, 0, sizeof *memory * (size_t)count);
    return memory + count / 2;
}

/* Returns the lags in the layout of doa_zoom_fft. */
static const doa_complex *fold_lags(const doa_work *work, doa_complex *zero) {
    for (int lag = 0, end = signed_lag_count(work->estimator) / 2; lag <= end; lag++) {
        const doa_complex sum = c_add(zero[lag], c_conj(zero[-lag]));
        zero[-lag] = c_conj(sum);
        zero[lag] = sum;
    }
    return zero - lag_span(work->estimator) / 2;
}

static const doa_complex *residual_lags(const doa_work *work, doa_complex *memory) {
    doa_complex *zero = clear_lags(work, memory);
    add_lags(work, work->residual, 0, work->sensors, zero);
    return fold_lags(work, zero);
}

/* Those of H = I - Z Z^H, a block of columns at a time. */
static const doa_complex *projector_lags(const doa_work *work, doa_complex *memory,
                                         doa_complex *block) {
    const int sensors = work->sensors, count = work->model.count;
    doa_complex *zero = clear_lags(work, memory);
    for (int first = 0; first < sensors && count > 0; first += DOA_BLOCK) {
        const int taken = doa_fewer(DOA_BLOCK, sensors - first);
        doa_product product = doa_times_adjoint(sensors - first, taken, count, work->basis + first,
                                                work->basis + first, block + first);
        product.a_across = product.b_down = product.c_across = sensors;
        product.scale = -1;
        work->vector->multiply(&product);
        add_lags(work, block, first, taken, zero);
    }
    zero->re += (float)work->active / 2;
    return fold_lags(work, zero);
}

static void transform(const doa_work *work, const doa_complex *lags, doa_complex *half,
                      float *map) {
    const doa_estimator *estimator = work->estimator;
    const int width = estimator->geometry.places[0];
    const int columns = estimator->grid.columns, rows = estimator->grid.rows;
    doa_product product =
        doa_times(rows, width, lag_span(estimator), estimator->row_phasors, lags, half);
    work->vector->multiply(&product);
    for (int part = 0; part < 2; part++) {
        product = doa_times(columns, rows, width, NULL, NULL, NULL);
        product.kind = DOA_PRODUCT_REAL;
        product.a = (const float *)estimator->column_phasors + part * columns;
        product.a_across = 2 * columns;
        product.b = (const float *)half + part;
        product.b_down = 2 * rows;
        product.b_across = 2;
        product.add = part ? map : NULL;
        product.c = map;
        work->vector->multiply(&product);
    }
}

static void scan_lattice(const doa_work *work, float *map) {
    const doa_estimator *estimator = work->estimator;
    const int points = estimator->grid.columns * estimator->grid.rows;
    const float length = (float)work->active;
    float *lengths = map + map_floats(estimator);
    doa_complex *lags = (doa_complex *)(lengths + map_floats(estimator));
    doa_complex *spare = lags + signed_lag_count(estimator);
    transform(work, residual_lags(work, lags), spare, map);
    if (work->model.count == 0) {
        for (int point = 0; point < points; point++) {
            map[point] *= 1 / length;
        }
        return;
    }
    transform(work, projector_lags(work, lags, spare), spare, lengths);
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

static void scan_points(const doa_work *work, float *map) {
    const doa_estimator *estimator = work->estimator;
    const doa_grid *grid = &estimator->grid;
    const int sensors = work->sensors, middle = grid->rows / 2;
    doa_complex *steering = (doa_complex *)(map + map_floats(estimator));
    doa_mirror(sensors, work->residual);
    memset(map, 0, map_floats(estimator) * sizeof *map);
    for (int row = 0; row < grid->rows; row++) {
        doa_point point = {0, (float)(row - middle) * grid->step.y};
        const int reach = row_reach(grid, point.y);
        for (int first = -reach; first <= reach; first += DOA_BLOCK) {
            const int taken = doa_fewer(DOA_BLOCK, reach + 1 - first);
            for (int n = 0; n < taken; n++) {
                doa_wave wave = {{0}, 1, 0};
                point.x = (float)(first + n) * grid->step.x;
                doa_grid_direction(estimator, point, wave.u);
                doa_steer(work, &wave, steering + n * sensors);
            }
            doa_criterion_values(work->vector, sensors, work->residual, work->model.count,
                                 work->basis, taken, steering, steering + DOA_BLOCK * sensors,
                                 map + row * grid->columns + grid->columns / 2 + first);
        }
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
    if (doa_zoom_fft(estimator->zoom, residual_lags(work, first),
                     projector_lags(work, second, block), reach, block + work->sensors * DOA_BLOCK,
                     estimator->zoom_scratch_bytes, &point, &peak->energy) != DOA_OK) {
        return 0;
    }
    doa_grid_direction(estimator, point, u);
    doa_view_fold(estimator, 1, u);
    peak->wave = doa_wave_from(u);
    return u[0] * u[0] + u[1] * u[1] <= DOA_SCAN_RADIUS * DOA_SCAN_RADIUS;
}
