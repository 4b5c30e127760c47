/* Checks a configuration, and builds an estimator's tables from it. */
#include <math.h>
#include <string.h>

#include "estimator/work.h"
#include "network/method.h"

#define ESTIMATOR_BYTES 512
#define DEFAULT_MAX_SOURCES 8
#define DEFAULT_FALSE_ALARM 1e-3f
#define MOST_ALIASES 4096
DOA_FITS(doa_estimator, ESTIMATOR_BYTES);

static int all_finite(const float *values, int count) {
    for (int i = 0; i < count; i++) {
        if (!doa_is_finite(values[i])) {
            return 0;
        }
    }
    return 1;
}

static doa_status check_channels(const doa_config *config, int channel_count) {
    doa_mask used = {{0}};
    for (int sensor = 0; sensor < config->sensor_count; sensor++) {
        const int channel = config->channels ? config->channels[sensor] : sensor;
        if (channel < -1 || channel >= channel_count ||
            (channel >= 0 && doa_mask_has(&used, channel))) {
            return DOA_ERROR_CHANNELS;
        }
        if (channel >= 0) {
            doa_mask_add(&used, channel);
        }
    }
    return DOA_OK;
}

static doa_status check_calibration(const doa_complex *gains, const int16_t *channels, int count) {
    for (int sensor = 0; gains && sensor < count; sensor++) {
        const float power = c_norm(gains[sensor]);
        if ((!channels || channels[sensor] >= 0) && !doa_is_within(power, 1e-20f, 1e20f)) {
            return DOA_ERROR_CALIBRATION;
        }
    }
    return DOA_OK;
}

static doa_status check_config(const doa_config *config) {
    if (!config || !config->positions || config->sensor_count < 2 || config->channel_count < 0 ||
        config->sources < 0 || config->max_sources < 0 ||
        (unsigned)config->method > DOA_METHOD_HYBRID || !(config->frequency > 0) ||
        !(config->speed > 0) || config->effort < 0 ||
        !doa_is_within(config->grid_step, 0, FLT_MAX) ||
        !doa_is_within(config->false_alarm, 0, 1) || doa_is_nan(config->noise_snapshots) ||
        !(config->noise_snapshots == 0 ||
          config->noise_snapshots >= 2 * (float)config->sensor_count)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (config->sensor_count > DOA_MAX_SENSORS || config->channel_count > DOA_MAX_SENSORS) {
        return DOA_ERROR_LIMIT;
    }
    const int channels = config->channel_count ? config->channel_count : config->sensor_count;
    if (!all_finite(config->positions, 3 * config->sensor_count) ||
        !all_finite(config->facing, 3) || !all_finite(config->mounting, 3) ||
        !doa_is_finite(config->frequency) || !doa_is_finite(config->speed) ||
        !doa_is_finite(config->effort) ||
        (config->noise && !all_finite((const float *)config->noise, 2 * channels * channels))) {
        return DOA_ERROR_NOT_FINITE;
    }
    if (!doa_backend_available(config->backend)) {
        return DOA_ERROR_BACKEND;
    }
    const doa_status status = check_channels(config, channels);
    return status != DOA_OK
               ? status
               : check_calibration(config->calibration, config->channels, config->sensor_count);
}

/* More sources are fitted than reported, since one that is left out makes ghosts and bias. */
static doa_status count_sources(const doa_config *config, doa_estimator *estimator) {
    const int supported = doa_fewer(estimator->geometry.working - 1, DOA_MAX_SOURCES);
    if (config->sources > supported) {
        return DOA_ERROR_TOO_MANY_SOURCES;
    }
    const int asked = config->max_sources ? config->max_sources : DEFAULT_MAX_SOURCES;
    estimator->sources = config->sources;
    estimator->max_sources = doa_fewer(doa_more(asked, config->sources), supported);
    const int wanted = doa_more(DEFAULT_MAX_SOURCES, config->sources + 2);
    estimator->capacity = doa_more(doa_fewer(wanted, supported), estimator->max_sources);
    return DOA_OK;
}

/* Everything but the tables. */
static doa_status describe(const doa_config *config, doa_estimator *estimator) {
    doa_status status = check_config(config);
    if (status != DOA_OK) {
        return status;
    }
    memset(estimator, 0, sizeof *estimator);
    estimator->backend = config->backend ? config->backend : doa_backend_best();
    estimator->vector = doa_vector_for(estimator->backend);
    estimator->method = config->method;
    estimator->sensor_count = estimator->places.count = config->sensor_count;
    estimator->channel_count = config->channel_count ? config->channel_count : config->sensor_count;
    estimator->false_alarm = config->false_alarm > 0 ? config->false_alarm : DEFAULT_FALSE_ALARM;
    estimator->frequency = config->frequency;
    estimator->configured_speed = config->speed;
    estimator->wavenumber = config->frequency / config->speed;
    estimator->whitens = config->noise != NULL;
    estimator->noise_snapshots = config->noise ? config->noise_snapshots : 0;

    status = doa_geometry_find(config, &estimator->geometry);
    /* Single precision cannot hold the phases of a wider array, nor the squares of a smaller. */
    const float size = estimator->geometry.spread[0] * estimator->wavenumber;
    status = status != DOA_OK || (size > 1e-6f && size < 1e4f) ? status : DOA_ERROR_LIMIT;
    status = status != DOA_OK ? status : count_sources(config, estimator);
    status = status != DOA_OK ? status : doa_view_set(config, estimator);
    status = status != DOA_OK ? status : doa_grid_choose(config, estimator);
    if (status != DOA_OK) {
        return status;
    }
    estimator->alias_count = doa_aliases_find(config, &estimator->geometry, NULL);
    if (estimator->alias_count > MOST_ALIASES) {
        return DOA_ERROR_LIMIT;
    }
    if (DOA_SMALL) {
        return config->method == DOA_METHOD_AUTO ? DOA_OK : DOA_ERROR_METHOD;
    }
    if (config->method >= DOA_METHOD_NETWORK) {
        return doa_proposer_describe(config, estimator);
    }
    if (config->method != DOA_METHOD_ZOOM_FFT) {
        return DOA_OK;
    }
    const int *places = estimator->geometry.places;
    return places[0] ? doa_zoom_size(places[0], places[1], &estimator->zoom_plan_bytes,
                                     &estimator->zoom_scratch_bytes)
                     : DOA_ERROR_NOT_RECTANGULAR;
}

static void lay_out_tables(doa_estimator *estimator, doa_arena *arena) {
    const size_t sensors = (size_t)estimator->sensor_count, pair = sizeof(doa_complex);
    for (int i = 0; i < 3; i++) {
        estimator->places.axis[i] = doa_arena_take(arena, sensors, pair);
    }
    estimator->corrections = doa_arena_take(arena, sensors, pair);
    if (estimator->whitens) {
        estimator->noise = doa_arena_take(arena, sensors * sensors, pair);
    } else {
        estimator->diffuse = doa_arena_take(arena, sensors * sensors, sizeof(float));
    }
    if (estimator->grid.kind == DOA_GRID_LATTICE) {
        const int *places = estimator->geometry.places;
        estimator->column_phasors =
            doa_arena_take(arena, (size_t)estimator->grid.columns * (size_t)places[0], pair);
        estimator->row_phasors =
            doa_arena_take(arena, (size_t)estimator->grid.rows * (size_t)(2 * places[1] - 1), pair);
        estimator->lag_keys = doa_arena_take(arena, sensors, sizeof(int32_t));
    }
    estimator->channels = doa_arena_take(arena, sensors, sizeof(int16_t));
    estimator->aliases = doa_arena_take(arena, (size_t)estimator->alias_count, 3 * sizeof(float));
    estimator->proposer = doa_arena_take(arena, estimator->proposer_bytes, 1);
    estimator->zoom = doa_arena_take(arena, estimator->zoom_plan_bytes, 1);
}

/* Returns the size of the tables, and sets that of the scratch. */
static size_t measure(doa_estimator *estimator) {
    doa_arena tables = doa_arena_over(NULL);
    doa_arena_take(&tables, 1, ESTIMATOR_BYTES);
    lay_out_tables(estimator, &tables);
    estimator->scratch_bytes = doa_work_bytes(estimator);
    return doa_arena_bytes(&tables);
}

doa_status doa_estimator_size(const doa_config *config, size_t *table_bytes,
                              size_t *scratch_bytes) {
    doa_estimator estimator;
    const doa_status status =
        table_bytes && scratch_bytes ? describe(config, &estimator) : DOA_ERROR_ARGUMENT;
    if (status == DOA_OK) {
        *table_bytes = measure(&estimator);
        *scratch_bytes = estimator.scratch_bytes;
    }
    return status;
}

/* Isotropic noise has the covariance sinc(2 distance / wavelength). */
static void fill_diffuse(doa_estimator *estimator) {
    const int count = estimator->sensor_count;
    const doa_complex *const *axis = estimator->places.axis;
    estimator->diffuse_bound = 0;
    for (int m = 0; m < count; m++) {
        float *column = estimator->diffuse + m * count, sum = 0;
        for (int n = m; n < count; n++) {
            const float apart[3] = {axis[0][m].re - axis[0][n].re, axis[1][m].re - axis[1][n].re,
                                    axis[2][m].re - axis[2][n].re};
            const float cycles = estimator->wavenumber * sqrtf(doa_dot(apart, apart));
            const float sine = sinf(2 * DOA_PI * (cycles - roundf(cycles)));
            column[n] = cycles > 0 ? sine / (2 * DOA_PI * cycles) : 1;
            estimator->diffuse[n * count + m] = column[n];
        }
        for (int n = 0; n < count; n++) {
            sum += fabsf(column[n]);
        }
        estimator->diffuse_bound = doa_max(sum, estimator->diffuse_bound);
    }
}

static void fill_sensors(const doa_config *config, doa_estimator *estimator, doa_complex *places) {
    const int count = config->sensor_count;
    estimator->mapped = estimator->channel_count != count;
    for (int sensor = 0; sensor < count; sensor++) {
        float position[3];
        doa_own_position(config, &estimator->geometry, sensor, position);
        for (int i = 0; i < 3; i++) {
            places[i * count + sensor] = c_make(position[i], position[i]);
        }
        estimator->channels[sensor] =
            (int16_t)(config->channels ? config->channels[sensor] : sensor);
        estimator->mapped |= estimator->channels[sensor] != sensor;
    }
}

doa_status doa_estimator_init(const doa_config *config, void *memory, size_t bytes,
                              doa_estimator **estimator) {
    if (!memory || !estimator) {
        return DOA_ERROR_ARGUMENT;
    }
    *estimator = NULL;
    if (bytes < DOA_ARENA_START + ESTIMATOR_BYTES) {
        return DOA_ERROR_WORKSPACE;
    }
    doa_arena arena = doa_arena_over(memory);
    doa_estimator *made = doa_arena_take(&arena, 1, ESTIMATOR_BYTES);
    doa_status status = describe(config, made);
    if (status != DOA_OK || bytes < measure(made)) {
        return status != DOA_OK ? status : DOA_ERROR_WORKSPACE;
    }
    doa_complex *places = doa_arena_take(&arena, 0, 0); /* the first three tables */
    lay_out_tables(made, &arena);
    fill_sensors(config, made, places);
    doa_aliases_find(config, &made->geometry, made->aliases);
    doa_estimator_set_speed(made, config->speed);
    doa_estimator_set_calibration(made, config->calibration);
    if (made->grid.kind == DOA_GRID_LATTICE) {
        doa_lattice_tables(config, made);
    }
    if (!DOA_SMALL && made->proposer_bytes) {
        doa_proposer_init(config, made);
    }
    if (made->whitens) {
        status = doa_noise_store(made, config->noise);
    }
    if (!DOA_SMALL && status == DOA_OK && made->method == DOA_METHOD_ZOOM_FFT) {
        status = doa_zoom_init(made->geometry.places[0], made->geometry.places[1], made->zoom,
                               made->zoom_plan_bytes, &made->zoom);
    }
    *estimator = status == DOA_OK ? made : NULL;
    return status;
}

int doa_estimator_max_sources(const doa_estimator *estimator) {
    return estimator ? estimator->max_sources : 0;
}

doa_status doa_estimator_set_speed(doa_estimator *estimator, float speed) {
    if (!estimator ||
        !doa_is_within(fabsf(speed / estimator->configured_speed - 1), 0, DOA_SPEED_RANGE - 1)) {
        return DOA_ERROR_ARGUMENT;
    }
    estimator->wavenumber = estimator->frequency / speed;
    doa_grid_measure(estimator);
    if (!estimator->whitens) {
        fill_diffuse(estimator);
    }
    return DOA_OK;
}

doa_status doa_estimator_set_calibration(doa_estimator *estimator, const doa_complex *calibration) {
    const doa_status status =
        estimator ? check_calibration(calibration, estimator->channels, estimator->sensor_count)
                  : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK) {
        return status;
    }
    estimator->calibrated = calibration != NULL;
    for (int sensor = 0; sensor < estimator->sensor_count; sensor++) {
        const int given = calibration && estimator->channels[sensor] >= 0;
        const doa_complex gain = given ? calibration[sensor] : c_make(1, 0);
        estimator->corrections[sensor] = c_scale(c_conj(gain), 1 / c_norm(gain));
    }
    return DOA_OK;
}
