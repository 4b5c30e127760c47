/* The criterion (15) over the whole grid.
 *
 * Any array can be scanned point by point. On a lattice, a^H B a is a trigonometric polynomial in
 * the sums of B over each lag, so two small transforms, or an FFT, give every point at once.
 */
#include <string.h>

#include "manifold/manifold.h"

#define BATCH 16 /* grid points at once: whole tiles of a product on every back end */

static int lag_span(const doa_manifold *manifold) {
    return 2 * manifold->geometry.places[1] - 1;
}

static int map_floats(const doa_manifold *manifold) {
    return (manifold->grid.columns * manifold->grid.rows + 1) / 2 * 2;
}

/* A few sensors take half a batch, to keep their workspace small. */
static int batch_size(const doa_manifold *manifold) {
    return manifold->sensors > DOA_BLOCK ? BATCH : DOA_BLOCK;
}

size_t doa_lag_bytes(const doa_manifold *manifold) {
    const int sensors = manifold->sensors, columns = sensors * (doa_fewer(DOA_BLOCK, sensors) + 1);
    const int values = 4 * doa_lag_count(&manifold->geometry) + 2 + columns;
    return manifold->geometry.places[0] ? (size_t)values * sizeof(doa_complex) : 0;
}

size_t doa_scan_bytes(const doa_manifold *manifold) {
    const int batch = batch_size(manifold) * (3 + DOA_CRITERION_SCRATCH + manifold->sensors);
    if (manifold->grid.kind != DOA_GRID_LATTICE) {
        return (size_t)(map_floats(manifold) / 2 + batch) * sizeof(doa_complex);
    }
    const int transform = (manifold->grid.rows + lag_span(manifold)) * manifold->geometry.places[0];
    const int values =
        map_floats(manifold) + transform + (manifold->zoom_scratch_bytes ? batch : 0);
    return doa_lag_bytes(manifold) + (size_t)values * sizeof(doa_complex) +
           manifold->zoom_scratch_bytes;
}

float doa_scan_cost(const doa_manifold *manifold, const doa_forms *forms) {
    const float sensors = (float)manifold->sensors, count = (float)forms->count;
    const float points = (float)map_floats(manifold), matrices = forms->precision ? 2 : 1;
    if (manifold->grid.kind == DOA_GRID_LATTICE) {
        return sensors * sensors * (count / 2 + matrices + 1) +
               points * (float)(manifold->geometry.places[0] * 2 + 8);
    }
    return points * (sensors * (matrices * sensors / 4 + count + 4) + 30);
}

/* Adds a matrix's columns into lags, each from the diagonal down. Columns one period apart have
 * the same lags there, so they are added up first. Without a matrix, -basis basis^H is added. */
static void add_lags(const doa_manifold *manifold, const doa_forms *forms,
                     const doa_complex *matrix, doa_complex *zero, doa_arena spare) {
    const int sensors = manifold->sensors, period = manifold->lag_period;
    doa_complex *sums = DOA_TAKE(&spare, sensors, doa_complex);
    doa_complex *block = DOA_TAKE(&spare, sensors * doa_fewer(DOA_BLOCK, sensors), doa_complex);
    for (int first = 0; first < period; first++) {
        memset(sums, 0, sizeof *sums * (size_t)(sensors - first));
        for (int n = first, slot = 0; n < sensors; n += period, slot = (slot + 1) % DOA_BLOCK) {
            if (!matrix && slot == 0) {
                const int count = doa_fewer(DOA_BLOCK, (sensors - 1 - n) / period + 1);
                doa_product product =
                    doa_times_adjoint(sensors - n, count, forms->count, forms->basis + n,
                                      forms->basis + n, block + n);
                product.a_across = product.b_down = product.c_across = sensors;
                product.b_across = period;
                product.scale = -1;
                manifold->vector->multiply(&product);
            }
            const doa_complex *column = matrix ? matrix + n * sensors : block + slot * sensors;
            manifold->vector->accumulate(sensors - n, column + n, sums);
        }
        const int32_t *keys = manifold->lag_keys + first;
        doa_complex *lags = zero - keys[0];
        zero->re += sums[0].re / 2; /* folding doubles it */
        for (int i = 1; i < sensors - first; i++) {
            lags[keys[i]] = c_add(lags[keys[i]], sums[i]);
        }
    }
}

/* Lags are summed with both signs, since sensors come in any order, and then folded. */
void doa_sum_lags(const doa_manifold *manifold, const doa_forms *forms, const doa_complex *sums[2],
                  doa_arena *spare) {
    const int reach = doa_lag_count(&manifold->geometry), count = 2 * reach + 1;
    doa_complex *memory = DOA_TAKE(spare, 2 * count, doa_complex);
    doa_complex *zeros[2] = {memory + reach, memory + count + reach};
    memset(memory, 0, sizeof *memory * (size_t)(2 * count));
    add_lags(manifold, forms, forms->residual, zeros[0], *spare);
    if (forms->precision) {
        add_lags(manifold, forms, forms->precision, zeros[1], *spare);
    } else {
        zeros[1]->re = forms->length / 2;
    }
    if (forms->count > 0) {
        add_lags(manifold, forms, NULL, zeros[1], *spare);
    }
    for (int i = 0; i < 2; i++) {
        const int last = i == 0 || forms->precision || forms->count > 0 ? reach : 0;
        for (int lag = 0; lag <= last; lag++) {
            const doa_complex sum = c_add(zeros[i][lag], c_conj(zeros[i][-lag]));
            zeros[i][-lag] = c_conj(sum);
            zeros[i][lag] = sum;
        }
        sums[i] = zeros[i];
    }
}

/* First along y for each lag along x, then along x, where only the real part is needed. */
static void transform(const doa_manifold *manifold, const doa_complex *zero, float *map,
                      doa_arena spare) {
    const int width = manifold->geometry.places[0], span = lag_span(manifold);
    const int columns = manifold->grid.columns, rows = manifold->grid.rows;
    const doa_complex *lags = zero - span / 2;
    doa_complex *transposed = DOA_TAKE(&spare, width * span, doa_complex);
    doa_complex *half = DOA_TAKE(&spare, width * rows, doa_complex);
    for (int i = 0; i < width; i++) {
        for (int j = 0; j < span; j++) {
            transposed[j * width + i] = *lags++;
        }
    }
    doa_product product =
        doa_times_adjoint(width, rows, span, transposed, manifold->row_phasors, half);
    manifold->vector->multiply(&product);
    product = doa_times(columns, rows, 2 * width, manifold->column_phasors, half, NULL);
    product.kind = DOA_PRODUCT_REAL;
    product.c = map;
    manifold->vector->multiply(&product);
}

static const float *scan_lattice(const doa_manifold *manifold, const doa_forms *forms,
                                 doa_arena *spare) {
    const int points = manifold->grid.columns * manifold->grid.rows;
    const float length = forms->length;
    const doa_complex *sums[2];
    doa_sum_lags(manifold, forms, sums, spare);
    float *map = DOA_TAKE(spare, points, float), *lengths = DOA_TAKE(spare, points, float);
    transform(manifold, sums[0], map, *spare);
    if (forms->count == 0 && !forms->precision) {
        for (int point = 0; point < points; point++) {
            map[point] *= 1 / length;
        }
        return map;
    }
    transform(manifold, sums[1], lengths, *spare);
    for (int point = 0; point < points; point++) {
        map[point] = doa_criterion(map[point], lengths[point], length);
    }
    return map;
}

/* Stores wave vector number n of a batch. */
static void set_wave(const doa_manifold *manifold, const doa_wave *wave, doa_complex *axes,
                     int most, int n) {
    for (int i = 0; i < 3; i++) {
        const float k = manifold->wavenumber * wave->stretch * wave->u[i];
        axes[i * most + n] = c_make(k, k);
    }
}

static void evaluate(const doa_manifold *manifold, const doa_forms *forms, const doa_complex *axes,
                     int most, int count, int sides, float *values, doa_arena spare) {
    doa_complex *scratch = DOA_TAKE(&spare, DOA_CRITERION_SCRATCH * count, doa_complex);
    doa_complex *steering = DOA_TAKE(&spare, manifold->sensors * count, doa_complex);
    const doa_places waves = {count, {axes, axes + most, axes + 2 * most}};
    manifold->vector->steer(&waves, &manifold->places, steering);
    doa_criterion_values(manifold->vector, forms, count, steering, scratch, sides, values);
}

void doa_probe(const doa_manifold *manifold, const doa_forms *forms, int count,
               const doa_wave *waves, float *values, doa_arena spare) {
    doa_complex *axes = DOA_TAKE(&spare, 3 * count, doa_complex);
    for (int n = 0; n < count; n++) {
        set_wave(manifold, &waves[n], axes, count, n);
    }
    evaluate(manifold, forms, axes, count, count, 1, values, spare);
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

/* Opposite directions have conjugate steering vectors, so half of the grid gives all of it. An
 * array that is quite flat has that for the opposite direction cosines. */
static void scan_points(const doa_manifold *manifold, const doa_forms *forms, float *map,
                        doa_arena spare) {
    const doa_grid *grid = &manifold->grid;
    const int solid = manifold->geometry.dimensions == 3, half = grid->columns / 2;
    const int paired = solid || manifold->geometry.spread[2] * manifold->wavenumber < 1e-4f;
    const int most = batch_size(manifold);
    doa_complex *axes = DOA_TAKE(&spare, 3 * most, doa_complex);
    int32_t points[2][BATCH];
    float values[2 * BATCH];
    memset(map, 0, (size_t)map_floats(manifold) * sizeof *map);
    for (int row = 0, count = 0, middle = grid->rows / 2; row < grid->rows; row++) {
        doa_point point = {0, (float)(row - middle) * grid->step.y};
        const int reach = row_reach(grid, point.y);
        for (int column = paired ? !solid && row < middle : -reach; column <= reach; column++) {
            doa_wave wave = {.stretch = 1};
            point.x = (float)column * grid->step.x;
            doa_grid_direction(manifold, point, wave.u);
            points[0][count] = row * grid->columns + half + column;
            points[1][count] =
                (2 * middle - row) * grid->columns + (solid ? column : half - column);
            set_wave(manifold, &wave, axes, most, count++);
            if (count == most || (row == grid->rows - 1 && column == reach)) {
                evaluate(manifold, forms, axes, most, count, 1 + paired, values, spare);
                for (int n = 0; n < count; n++) {
                    map[points[0][n]] = values[n];
                    map[points[paired][n]] = values[paired * count + n];
                }
                count = 0;
            }
        }
    }
}

const float *doa_scan(const doa_manifold *manifold, const doa_forms *forms, doa_arena *spare) {
    if (manifold->grid.kind == DOA_GRID_LATTICE) {
        return scan_lattice(manifold, forms, spare);
    }
    float *map = DOA_TAKE(spare, map_floats(manifold), float);
    scan_points(manifold, forms, map, *spare);
    return map;
}

int doa_scan_by_zoom(const doa_manifold *manifold, const doa_forms *forms, doa_peak *peak,
                     doa_arena spare) {
    const doa_grid *grid = &manifold->grid;
    const int half_columns = grid->columns / 2, half_rows = grid->rows / 2;
    const int before = lag_span(manifold) / 2;
    const doa_point reach = {(float)half_columns * grid->step.x * 1.001f,
                             (float)half_rows * grid->step.y * 1.001f};
    const doa_complex *sums[2];
    doa_point point;
    float u[3];
    doa_sum_lags(manifold, forms, sums, &spare);
    if (doa_zoom_fft(manifold->zoom, sums[0] - before, sums[1] - before, reach,
                     doa_arena_take(&spare, 0, 0), manifold->zoom_scratch_bytes, &point,
                     &peak->energy) != DOA_OK) {
        return 0;
    }
    doa_grid_direction(manifold, point, u);
    doa_fold(manifold, 1, u);
    peak->wave = doa_wave_from(u);
    return u[0] * u[0] + u[1] * u[1] <= DOA_SCAN_RADIUS * DOA_SCAN_RADIUS;
}
