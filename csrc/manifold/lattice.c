/* Finds what is periodic about an array: the lattice that its sensors lie on, and its aliases. */
#include <math.h>
#include <string.h>

#include "manifold/manifold.h"

#define LATTICE_TOLERANCE 0.005f /* wavelengths */
#define ALIAS_TOLERANCE 0.02f    /* cycles */
#define TOUCHING 1e-6f           /* of the array's spread */
#define MOST_ALIAS_TRIALS 1e6f

static int first_working(const doa_config *config) {
    int sensor = 0;
    while (!doa_has_channel(config, sensor)) {
        sensor++;
    }
    return sensor;
}

static void baseline(const doa_config *config, const doa_geometry *geometry, int from, int to,
                     float difference[3]) {
    float start[3];
    doa_own_position(config, geometry, from, start);
    doa_own_position(config, geometry, to, difference);
    for (int i = 0; i < 3; i++) {
        difference[i] -= start[i];
    }
}

/* The squared length of what the first count baselines leave of the vector. */
static float independent_part(const doa_geometry *geometry, int count, const float vector[3]) {
    float normal[3];
    if (count == 0) {
        return doa_dot(vector, vector);
    }
    doa_cross(geometry->baselines[0], count == 1 ? vector : geometry->baselines[1], normal);
    if (count == 1) {
        return doa_dot(normal, normal) / doa_dot(geometry->baselines[0], geometry->baselines[0]);
    }
    return doa_dot(normal, vector) * doa_dot(normal, vector) / doa_dot(normal, normal);
}

/* Sets baseline number index to the shortest one that leaves the span of those before it.
 * Returns its squared length. */
static float find_baseline(const doa_config *config, doa_geometry *geometry, int index) {
    const float touching = TOUCHING * geometry->spread[0];
    float shortest = FLT_MAX;
    for (int to = 1; to < config->sensor_count; to++) {
        for (int from = 0; from < to && doa_has_channel(config, to); from++) {
            float vector[3];
            for (int i = 0; i < 3; i++) {
                vector[i] = config->positions[3 * to + i] - config->positions[3 * from + i];
            }
            const float length = doa_dot(vector, vector);
            if (!(length < 0.999f * shortest) || !doa_has_channel(config, from)) {
                continue;
            }
            baseline(config, geometry, from, to, vector);
            for (int i = geometry->dimensions; i < 3; i++) {
                vector[i] = 0;
            }
            if (length <= touching * touching ||
                independent_part(geometry, index, vector) >= 0.01f * length) {
                shortest = length;
                memcpy(geometry->baselines[index], vector, sizeof vector);
            }
        }
    }
    return shortest;
}

/* A sensor's whole-number place from the first sensor. Returns its distance from there, squared. */
static float lattice_place(const doa_config *config, const doa_geometry *geometry, int sensor,
                           float place[2]) {
    float offset[3];
    baseline(config, geometry, first_working(config), sensor, offset);
    for (int axis = 0; axis < 2; axis++) {
        place[axis] = roundf(doa_dot(geometry->duals[axis], offset));
    }
    for (int i = 0; i < 3; i++) {
        offset[i] -= place[0] * geometry->baselines[0][i] + place[1] * geometry->baselines[1][i];
    }
    return doa_dot(offset, offset);
}

static void find_extent(const doa_config *config, doa_geometry *geometry) {
    const float tolerance = LATTICE_TOLERANCE * config->speed / config->frequency;
    float low[2] = {0}, high[2] = {0};
    for (int sensor = 0; sensor < config->sensor_count; sensor++) {
        float place[2];
        if (!doa_has_channel(config, sensor)) {
            continue;
        }
        /* The second bound keeps a small irregular array from passing for a lattice. */
        const float distance = sqrtf(lattice_place(config, geometry, sensor, place));
        if (distance > doa_min(tolerance, 0.01f * geometry->spread[geometry->angles - 1])) {
            return;
        }
        for (int axis = 0; axis < 2; axis++) {
            low[axis] = doa_min(low[axis], place[axis]);
            high[axis] = doa_max(high[axis], place[axis]);
        }
    }
    const float width = high[0] - low[0] + 1, height = high[1] - low[1] + 1;
    if (width * height <= 4 * (float)geometry->working) { /* a sparser one saves nothing */
        geometry->places[0] = (int)width;
        geometry->places[1] = (int)height;
    }
}

doa_status doa_lattice_find(const doa_config *config, doa_geometry *geometry) {
    const float wavelength = config->speed / config->frequency;
    for (int index = 0; index < 3; index++) {
        if (index >= geometry->dimensions) {
            geometry->baselines[index][index] = 1;
            continue;
        }
        const float shortest = find_baseline(config, geometry, index);
        if (sqrtf(shortest) <= TOUCHING * geometry->spread[0] || !(geometry->spread[0] > 0)) {
            return DOA_ERROR_COINCIDENT_SENSORS;
        }
        if (shortest == FLT_MAX) {
            return DOA_OK;
        }
    }
    for (int i = 0; i < 3; i++) {
        float *dual = geometry->duals[i];
        doa_cross(geometry->baselines[(i + 1) % 3], geometry->baselines[(i + 2) % 3], dual);
        const float volume = doa_dot(dual, geometry->baselines[i]);
        for (int j = 0; j < 3; j++) {
            dual[j] /= volume;
        }
    }
    /* A flat array's thickness tells its aliases apart. */
    geometry->periodic = geometry->dimensions == 3 ||
                         geometry->spread[geometry->dimensions] < ALIAS_TOLERANCE / 2 * wavelength;
    if (geometry->periodic && geometry->dimensions < 3) {
        find_extent(config, geometry);
    }
    return DOA_OK;
}

static int is_alias(const doa_config *config, const doa_geometry *geometry, const float wave[3]) {
    for (int sensor = 0, first = first_working(config); sensor < config->sensor_count; sensor++) {
        float offset[3];
        baseline(config, geometry, first, sensor, offset);
        const float cycles = doa_dot(wave, offset);
        if (doa_has_channel(config, sensor) && fabsf(cycles - roundf(cycles)) > ALIAS_TOLERANCE) {
            return 0;
        }
    }
    return 1;
}

/* An alias has whole cycles along every baseline, so it is a whole-number sum of the duals. */
int doa_aliases_find(const doa_config *config, const doa_geometry *geometry, float (*aliases)[3]) {
    const float reach = 2 * DOA_SCAN_RADIUS * DOA_SPEED_RANGE * config->frequency / config->speed;
    float most[3] = {0}, trials = 1;
    for (int i = 0; i < geometry->dimensions; i++) {
        most[i] = floorf(reach * sqrtf(doa_dot(geometry->baselines[i], geometry->baselines[i])));
        trials *= 2 * most[i] + 1;
    }
    int count = 0;
    for (int trial = 0; geometry->periodic && trials < MOST_ALIAS_TRIALS && trial < (int)trials;
         trial++) {
        float wave[3] = {0};
        for (int i = 0, rest = trial; i < 3; i++) {
            const int choices = 2 * (int)most[i] + 1;
            for (int j = 0; j < 3; j++) {
                wave[j] += ((float)(rest % choices) - most[i]) * geometry->duals[i][j];
            }
            rest /= choices;
        }
        const float length = doa_dot(wave, wave);
        if (length > 0 && length <= reach * reach && is_alias(config, geometry, wave)) {
            if (aliases) {
                memcpy(aliases[count], wave, sizeof wave);
            }
            count++;
        }
    }
    return count;
}

float doa_alias_shift(const doa_manifold *manifold, const float u[3], float stretch, int index,
                      float alias[3]) {
    const float wavelength = 1 / (manifold->wavenumber * stretch);
    for (int i = 0; i < 3; i++) {
        alias[i] = u[i] + manifold->aliases[index][i] * wavelength;
    }
    if (manifold->geometry.dimensions == 3) {
        return fabsf(sqrtf(doa_dot(alias, alias)) - 1);
    }
    const float radius = alias[0] * alias[0] + alias[1] * alias[1];
    alias[2] = sqrtf(doa_max(1 - radius, 0));
    return sqrtf(radius) - 1;
}

void doa_fold(const doa_manifold *manifold, float stretch, float u[3]) {
    const float start[3] = {u[0], u[1], u[2]};
    float nearest = sqrtf(u[0] * u[0] + u[1] * u[1]) - 1;
    for (int i = 0; i < manifold->alias_count && manifold->geometry.dimensions < 3; i++) {
        float alias[3];
        const float miss = doa_alias_shift(manifold, start, stretch, i, alias);
        if (miss < nearest) {
            nearest = miss;
            memcpy(u, alias, sizeof alias);
        }
    }
}

static int is_repeated(const doa_config *config, const doa_geometry *geometry, int from, int to) {
    const float tolerance = LATTICE_TOLERANCE * config->speed / config->frequency;
    const float *p = config->positions;
    for (int m = 1; m <= to; m++) {
        for (int n = 0; n < (m < to ? m : from) && doa_has_channel(config, m); n++) {
            float misses[2] = {0};
            for (int i = 0; i < 3; i++) {
                const float ours = p[3 * to + i] - p[3 * from + i],
                            other = p[3 * m + i] - p[3 * n + i];
                misses[0] += fabsf(ours - other);
                misses[1] += fabsf(ours + other);
            }
            if (doa_has_channel(config, n) &&
                doa_min(misses[0], misses[1]) < doa_min(tolerance, 0.01f * geometry->spread[0])) {
                return 1;
            }
        }
    }
    return 0;
}

int doa_distinct_baselines(const doa_config *config, const doa_geometry *geometry, int most) {
    int count = 0;
    for (int to = 1; to < config->sensor_count; to++) {
        for (int from = 0; from < to && count < most && doa_has_channel(config, to); from++) {
            count += doa_has_channel(config, from) && !is_repeated(config, geometry, from, to);
        }
    }
    return count;
}

/* table[point, lag] = exp(j 2 pi x lag), where x is the grid's coordinate. */
static void fill_phasors(int points, float step, int first_lag, int lags, ptrdiff_t lag_step,
                         ptrdiff_t part_step, float *table) {
    const ptrdiff_t point_step = part_step == 1 ? 2 : 1;
    for (int lag = 0; lag < lags; lag++) {
        for (int point = 0, middle = points / 2; point < points; point++) {
            const float cycles = (float)((point - middle) * (first_lag + lag)) * step;
            const float angle = 2 * DOA_PI * (cycles - roundf(cycles));
            float *element = table + lag * lag_step + point * point_step;
            element[0] = cosf(angle);
            element[part_step] = sinf(angle);
        }
    }
}

static int find_period(const int32_t *keys, int count) {
    int period = 1;
    for (int m = 1; m + period < count; m++) {
        if (keys[m + period] - keys[m] != keys[period] - keys[0]) {
            period++;
            m = 0;
        }
    }
    return period;
}

void doa_lattice_tables(const doa_config *config, doa_manifold *manifold) {
    const doa_geometry *geometry = &manifold->geometry;
    const doa_grid *grid = &manifold->grid;
    const int width = geometry->places[0], span = 2 * geometry->places[1] - 1;
    for (int sensor = 0; sensor < config->sensor_count; sensor++) {
        float place[2] = {0};
        if (doa_has_channel(config, sensor)) {
            lattice_place(config, geometry, sensor, place);
        }
        manifold->lag_keys[sensor] = (int32_t)place[0] * span + (int32_t)place[1];
    }
    manifold->lag_period = find_period(manifold->lag_keys, config->sensor_count);
    if (grid->kind != DOA_GRID_LATTICE) {
        return;
    }
    fill_phasors(grid->rows, grid->step.y, -span / 2, span, 2 * (ptrdiff_t)grid->rows, 1,
                 (float *)manifold->row_phasors);

    /* The last transform needs only a real part, and a lag stands for its opposite too. So this
     * table is real: for each lag a column of 2 cos and a column of 2 sin. */
    float *table = (float *)manifold->column_phasors;
    fill_phasors(grid->columns, grid->step.x, 0, width, 2 * (ptrdiff_t)grid->columns, grid->columns,
                 table);
    for (int i = 2 * grid->columns; i < 2 * grid->columns * width; i++) {
        table[i] *= 2;
    }
}
