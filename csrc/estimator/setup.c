/* Checks a configuration, and builds an estimator's tables from it. */
#include <math.h>
#include <string.h>

#include "estimator/tables.h"

#define ESTIMATOR_BYTES 576
#define DEFAULT_MAX_SOURCES 8
#define DEFAULT_FALSE_ALARM 1e-3f
#define MOST_ALIASES 4096
#define FARTHEST 1e9f /* metres from the origin, so that no square of a position overflows */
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
    const float numbers[] = {config->frequency, config->speed, config->effort};
    if (!all_finite(config->positions, 3 * config->sensor_count) ||
        !all_finite(config->facing, 3) || !all_finite(config->mounting, 3) ||
        !all_finite(numbers, 3) ||
        (config->noise && !all_finite((const float *)config->noise, 2 * channels * channels))) {
        return DOA_ERROR_NOT_FINITE;
    }
    for (int i = 0; i < 3 * config->sensor_count; i++) {
        if (fabsf(config->positions[i]) > FARTHEST) {
            return DOA_ERROR_LIMIT;
        }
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
    const doa_geometry *geometry = &estimator->manifold.geometry;
    int supported = doa_fewer(geometry->working - 1, DOA_MAX_SOURCES);
    if (config->sources > supported) {
        return DOA_ERROR_TOO_MANY_SOURCES;
    }
    /* Unrelated sources can outnumber the sensors. Each baseline gives two numbers, and each source
     * takes its angles and its power. */
    if (config->max_sources > supported && supported < DOA_MAX_SOURCES && !config->noise) {
        const int most = doa_fewer(config->max_sources, DOA_MAX_SOURCES),
                  each = geometry->angles + 1;
        const int baselines = doa_distinct_baselines(config, geometry, most * each);
        supported = doa_more(doa_fewer(2 * baselines / each, most), supported);
    }
    const int asked = config->max_sources ? config->max_sources : DEFAULT_MAX_SOURCES;
    estimator->sources = config->sources;
    estimator->max_sources = doa_fewer(doa_more(asked, config->sources), supported);
    const int wanted = doa_more(DEFAULT_MAX_SOURCES, config->sources + 2);
    estimator->capacity = doa_more(doa_fewer(wanted, supported), estimator->max_sources);
    return DOA_OK;
}

static doa_status describe_manifold(const doa_config *config, doa_manifold *manifold) {
    manifold->vector = doa_vector_for(config->backend);
    manifold->sensors = manifold->places.count = config->sensor_count;
    manifold->wavenumber = config->frequency / config->speed;
    const doa_status status = doa_geometry_find(config, &manifold->geometry);
    /* Single precision cannot hold the phases of a wider array, nor the squares of a smaller. */
    const float size = manifold->geometry.spread[0] * manifold->wavenumber;
    return status != DOA_OK || doa_is_within(size, 1e-6f, 1e4f) ? status : DOA_ERROR_LIMIT;
}

/* Everything but the tables. */
static doa_status describe(const doa_config *config, doa_estimator *estimator) {
    doa_manifold *manifold = &estimator->manifold;
    doa_status status = check_config(config);
    if (status != DOA_OK) {
        return status;
    }
    memset(estimator, 0, sizeof *estimator);
    estimator->backend = config->backend ? config->backend : doa_backend_best();
    estimator->method = config->method;
    estimator->wiring.sensors = config->sensor_count;
    estimator->wiring.channel_count =
        config->channel_count ? config->channel_count : config->sensor_count;
    estimator->false_alarm = config->false_alarm > 0 ? config->false_alarm : DEFAULT_FALSE_ALARM;
    estimator->effort = config->effort > 0 ? doa_min(config->effort, 1e6f) : 1;
    estimator->configured_speed = config->speed;
    estimator->has_noise = config->noise != NULL;
    estimator->noise_snapshots = config->noise ? config->noise_snapshots : 0;

    status = describe_manifold(config, manifold);
    status = status != DOA_OK ? status : count_sources(config, estimator);
    status = status != DOA_OK ? status : doa_view_set(config, manifold, &estimator->view);
    status = status != DOA_OK ? status : doa_grid_choose(config, manifold);
    if (status != DOA_OK) {
        return status;
    }
    manifold->alias_count = doa_aliases_find(config, &manifold->geometry, NULL);
    if (manifold->alias_count > MOST_ALIASES) {
        return DOA_ERROR_LIMIT;
    }
    if (DOA_SMALL) {
        return config->method == DOA_METHOD_AUTO ? DOA_OK : DOA_ERROR_METHOD;
    }
    if (config->method >= DOA_METHOD_NETWORK) {
        return doa_proposer_describe(config, &estimator->view, &estimator->proposer_bytes,
                                     &estimator->proposal_bytes);
    }
    if (config->method != DOA_METHOD_ZOOM_FFT) {
        return DOA_OK;
    }
    const int *places = manifold->geometry.places;
    return places[0] ? doa_zoom_size(places[0], places[1], &estimator->zoom_plan_bytes,
                                     &manifold->zoom_scratch_bytes)
                     : DOA_ERROR_NOT_RECTANGULAR;
}

static void lay_out_tables(doa_estimator *estimator, doa_arena *arena) {
    doa_manifold *manifold = &estimator->manifold;
    const int sensors = manifold->sensors, *places = manifold->geometry.places;
    for (int i = 0; i < 3; i++) {
        manifold->places.axis[i] = DOA_TAKE(arena, sensors, doa_complex);
    }
    estimator->wiring.corrections = DOA_TAKE(arena, sensors, doa_complex);
    if (estimator->has_noise) {
        estimator->noise = DOA_TAKE(arena, sensors * sensors, doa_complex);
    }
    if (manifold->grid.kind == DOA_GRID_LATTICE) {
        manifold->column_phasors = DOA_TAKE(arena, manifold->grid.columns * places[0], doa_complex);
        manifold->row_phasors =
            DOA_TAKE(arena, manifold->grid.rows * (2 * places[1] - 1), doa_complex);
    }
    manifold->lag_keys = DOA_TAKE(arena, places[0] ? sensors : 0, int32_t);
    manifold->patches = DOA_TAKE(arena, doa_stored_baselines(manifold) * DOA_PATCHES, int16_t);
    estimator->wiring.channels = DOA_TAKE(arena, sensors, int16_t);
    manifold->aliases = doa_arena_take(arena, (size_t)manifold->alias_count, 3 * sizeof(float));
    estimator->proposer = doa_arena_take(arena, estimator->proposer_bytes, 1);
    manifold->zoom = doa_arena_take(arena, estimator->zoom_plan_bytes, 1);
}

/* Returns the size of the tables, and sets that of the scratch. */
static size_t measure(doa_estimator *estimator) {
    doa_arena tables = doa_arena_over(NULL);
    doa_arena_take(&tables, 1, ESTIMATOR_BYTES);
    lay_out_tables(estimator, &tables);
    estimator->scratch_bytes = doa_run_bytes(estimator);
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

static void fill_sensors(const doa_config *config, doa_estimator *estimator, doa_complex *places) {
    doa_manifold *manifold = &estimator->manifold;
    doa_wiring *wiring = &estimator->wiring;
    const int count = config->sensor_count;
    wiring->mapped = wiring->channel_count != count;
    for (int sensor = 0; sensor < count; sensor++) {
        float position[3];
        doa_own_position(config, &manifold->geometry, sensor, position);
        for (int i = 0; i < 3; i++) {
            places[i * count + sensor] = c_make(position[i], position[i]);
        }
        if (doa_has_channel(config, sensor)) {
            manifold->radius = doa_max(sqrtf(doa_dot(position, position)), manifold->radius);
        }
        wiring->channels[sensor] = (int16_t)(config->channels ? config->channels[sensor] : sensor);
        wiring->mapped |= wiring->channels[sensor] != sensor;
    }
}

/* Keeps the recorded noise's covariance, scaled to unit power and a few roundings from singular. */
static doa_status store_noise(doa_estimator *estimator, const doa_complex *noise) {
    const int count = estimator->manifold.sensors;
    const doa_status status = doa_check_covariance(estimator->manifold.vector, &estimator->wiring,
                                                   noise, estimator->noise);
    doa_map_covariance(&estimator->wiring, noise, estimator->noise);
    const float power =
        doa_trace(count, estimator->noise) / (float)estimator->manifold.geometry.working;
    if (status != DOA_OK || !doa_is_within(power, 1e-35f, FLT_MAX)) {
        return status != DOA_OK ? status : DOA_ERROR_NOT_POSITIVE;
    }
    for (int j = 0; j < count; j++) {
        doa_complex *column = estimator->noise + j * count;
        for (int i = j; i < count; i++) {
            column[i] = c_scale(column[i], 1 / power);
        }
        /* A channel that was dead in the recording must not pass for a perfect one. */
        column[j].re = column[j].re < 1e-6f ? 1 : column[j].re * (1 + 4e-6f) + 1e-6f;
    }
    return DOA_OK;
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
    doa_manifold *manifold = &made->manifold;
    doa_complex *places = doa_arena_take(&arena, 0, 0); /* the first three tables */
    lay_out_tables(made, &arena);
    fill_sensors(config, made, places);
    doa_aliases_find(config, &manifold->geometry, manifold->aliases);
    doa_estimator_set_speed(made, config->speed);
    doa_estimator_set_calibration(made, config->calibration);
    if (manifold->geometry.places[0]) {
        doa_lattice_tables(config, manifold);
    }
    if (!DOA_SMALL && made->proposer_bytes) {
        doa_proposer_init(config, manifold, made->proposer, made->proposer_bytes,
                          made->proposal_bytes);
    }
    if (made->has_noise) {
        status = store_noise(made, config->noise);
    }
    if (!DOA_SMALL && status == DOA_OK && made->method == DOA_METHOD_ZOOM_FFT) {
        status = doa_zoom_init(manifold->geometry.places[0], manifold->geometry.places[1],
                               manifold->zoom, made->zoom_plan_bytes, &manifold->zoom);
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
    estimator->manifold.wavenumber = estimator->view.frequency / speed;
    doa_grid_measure(&estimator->manifold);
    doa_patches_store(&estimator->manifold);
    return DOA_OK;
}

doa_status doa_estimator_set_calibration(doa_estimator *estimator, const doa_complex *calibration) {
    const doa_status status = estimator ? check_calibration(calibration, estimator->wiring.channels,
                                                            estimator->wiring.sensors)
                                        : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK) {
        return status;
    }
    estimator->wiring.calibrated = calibration != NULL;
    for (int sensor = 0; sensor < estimator->wiring.sensors; sensor++) {
        const int given = calibration && estimator->wiring.channels[sensor] >= 0;
        const doa_complex gain = given ? calibration[sensor] : c_make(1, 0);
        estimator->wiring.corrections[sensor] = c_scale(c_conj(gain), 1 / c_norm(gain));
    }
    return DOA_OK;
}
