/* A thin shell around one pipeline: each request is a call or two of the library. */
#include "device.h"

#include <string.h>

#include "crc32.h"

#ifdef DEVICE_EXPORT /* a header from pydoa export, whose model then need not be sent */
#include DEVICE_EXPORT
static const doa_config *const built_in = &doa_export_config.estimator;
#else
static const doa_config *const built_in = &(const doa_config){0};
#endif

/* Runs one call of the library between two readings of the clock and the stack. */
#define MEASURED(d, call)                                                                          \
    do {                                                                                           \
        (void)port_stack_used();                                                                   \
        const uint32_t started = port_clock();                                                     \
        call;                                                                                      \
        (d)->ticks += port_clock() - started;                                                      \
        const uint32_t depth = port_stack_used();                                                  \
        (d)->stack = depth > (d)->stack ? depth : (d)->stack;                                      \
    } while (0)

void device_init(device *d, const port_description *port, pool memory, const uint32_t *dropped) {
    memset(d, 0, sizeof *d);
    d->port = port;
    d->dropped = dropped;
    d->report = (doa_report *)pool_take(&memory, sizeof(doa_report));
    (void)pool_take(&memory, 0);
    d->memory = d->left = memory;
}

uint8_t *device_request_memory(device *d, uint8_t type, size_t bytes) {
    listener_abandon(&d->listener);
    if (type == DOA_WIRE_HELLO || type == DOA_WIRE_CONFIGURE) {
        d->pipeline = NULL;
        d->left = d->memory;
    }
    return bytes <= d->left.bytes ? d->left.start : NULL;
}

/* Copies a field that may be absent; gives 0 if it has the wrong length. */
static int get(const doa_wire_field *field, void *value, size_t bytes) {
    if (field->value && field->bytes == bytes) {
        memcpy(value, field->value, bytes);
    }
    return !field->value || field->bytes == bytes;
}

static uint32_t methods(void) {
    static const float line[] = {0, 0, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0};
    doa_config probe = {.sensor_count = 4, .positions = line, .frequency = 750, .speed = 1500};
    uint32_t bits = 0;
    for (int method = DOA_METHOD_AUTO; method <= DOA_METHOD_HYBRID; method++) {
        size_t table_bytes, scratch_bytes;
        probe.method = (doa_method)method;
        const doa_status status = doa_estimator_size(&probe, &table_bytes, &scratch_bytes);
        bits |= (uint32_t)(status != DOA_ERROR_NO_FFT && status != DOA_ERROR_METHOD) << method;
    }
    return bits;
}

static uint32_t backends(void) {
    uint32_t bits = 0;
    for (int backend = DOA_BACKEND_PORTABLE; backend <= DOA_BACKEND_HELIUM; backend++) {
        bits |= (uint32_t)doa_backend_available((doa_backend)backend) << backend;
    }
    return bits;
}

static doa_status hello(const device *d, doa_wire_writer *reply) {
    const port_description *port = d->port;
    const uint32_t capabilities[] = {
        port->part_bytes, port->receive_room, port->reply_bytes, (uint32_t)d->memory.bytes,
        port->clock_hz,   methods(),          backends(),        DOA_MAX_SENSORS,
        DOA_MAX_SOURCES};
    doa_wire_write(reply, DOA_TAG_NAME, port->name, strlen(port->name));
    doa_wire_write(reply, DOA_TAG_CAPABILITIES, capabilities, sizeof capabilities);
    if (port->adc) {
        doa_wire_write(reply, DOA_TAG_ADC, &port->adc->samples, sizeof port->adc->samples);
    }
    if (built_in->model) {
        const uint32_t crc = doa_crc32(built_in->model, built_in->model_bytes);
        doa_wire_write(reply, DOA_TAG_MODEL_CRC, &crc, sizeof crc);
    }
    return DOA_OK;
}

static doa_status configure(device *d, doa_wire_reader request, pool spare,
                            doa_wire_writer *reply) {
    doa_pipeline_config config;
    doa_config *array = &config.estimator;
    doa_status status = doa_wire_read_config(request, &config);
    if (status != DOA_OK) {
        return status;
    }
    if (array->model && array->model_bytes == 0) {
        array->model = built_in->model;
        array->model_bytes = built_in->model_bytes;
    }
    size_t bytes;
    status = doa_pipeline_size(&config, &bytes, NULL);
    if (status != DOA_OK) {
        return status;
    }
    void *workspace = pool_take(&spare, bytes);
    (void)pool_take(&spare, 0);
    const uint32_t memory[] = {(uint32_t)bytes, (uint32_t)spare.bytes};
    doa_wire_write(reply, DOA_TAG_MEMORY, memory, sizeof memory);
    if (!workspace) {
        return DOA_ERROR_WORKSPACE;
    }
    doa_pipeline *pipeline;
    MEASURED(d, status = doa_pipeline_init(&config, workspace, bytes, &pipeline));
    if (status == DOA_OK) {
        d->pipeline = pipeline;
        d->left = spare;
        d->format = config.format;
        d->sensor_count = (size_t)array->sensor_count;
        d->channel_count = array->channel_count ? (size_t)array->channel_count : d->sensor_count;
    }
    return status;
}

static doa_status adjust(device *d, doa_wire_reader request) {
    static const uint8_t tags[] = {DOA_TAG_SPEED, DOA_TAG_CALIBRATION};
    doa_wire_field fields[sizeof tags];
    const doa_wire_field *gains = &fields[1];
    float speed = 0;
    if (doa_wire_find(request, tags, sizeof tags, fields) != DOA_OK ||
        !fields[0].value == !gains->value || !get(&fields[0], &speed, sizeof speed) ||
        (gains->bytes && gains->bytes != d->sensor_count * sizeof(doa_complex))) {
        return DOA_ERROR_MESSAGE;
    }
    doa_estimator *estimator = doa_pipeline_estimator(d->pipeline);
    const doa_complex *calibration = gains->bytes ? (const doa_complex *)gains->value : NULL;
    doa_status status;
    MEASURED(d, status = gains->value ? doa_estimator_set_calibration(estimator, calibration)
                                      : doa_estimator_set_speed(estimator, speed));
    return status;
}

static const doa_complex *widen(const doa_wire_field *pairs, float scale, pool *spare) {
    const int16_t *parts = (const int16_t *)pairs->value;
    const size_t count = pairs->bytes / (2 * sizeof *parts);
    doa_complex *values = (doa_complex *)pool_take(spare, count * sizeof *values);
    for (size_t i = 0; values && i < count; i++) {
        values[i] = (doa_complex){(float)parts[2 * i] * scale, (float)parts[2 * i + 1] * scale};
    }
    return values;
}

static doa_status frame(device *d, doa_wire_reader request, pool spare, doa_wire_writer *reply) {
    enum { FLOATS, INTEGERS, COVARIANCE, SCALE, INDEPENDENT, RATE, BANDWIDTH, CLIPPED };
    static const uint8_t tags[] = {DOA_TAG_DATA,      DOA_TAG_DATA_INT16,  DOA_TAG_COVARIANCE,
                                   DOA_TAG_SCALE,     DOA_TAG_INDEPENDENT, DOA_TAG_SAMPLE_RATE,
                                   DOA_TAG_BANDWIDTH, DOA_TAG_CLIPPED};
    doa_wire_field fields[sizeof tags];
    doa_frame input = {0};
    float scale = 1.0f / 32768;
    if (doa_wire_find(request, tags, sizeof tags, fields) != DOA_OK ||
        !!fields[FLOATS].value + !!fields[INTEGERS].value + !!fields[COVARIANCE].value != 1 ||
        !get(&fields[SCALE], &scale, sizeof scale) ||
        !get(&fields[INDEPENDENT], &input.independent, sizeof input.independent) ||
        !get(&fields[RATE], &input.rate, sizeof input.rate) ||
        !get(&fields[BANDWIDTH], &input.bandwidth, sizeof input.bandwidth) ||
        (fields[CLIPPED].value && fields[CLIPPED].bytes != sizeof(doa_mask))) {
        return DOA_ERROR_MESSAGE;
    }
    const size_t row = d->channel_count * sizeof(doa_complex);
    const size_t bytes = fields[FLOATS].bytes + 2 * (size_t)fields[INTEGERS].bytes;
    doa_status status;
    if (fields[COVARIANCE].value && fields[COVARIANCE].bytes == row * d->channel_count) {
        const doa_complex *matrix = (const doa_complex *)fields[COVARIANCE].value;
        MEASURED(d, status =
                        doa_pipeline_covariance(d->pipeline, matrix, input.independent, d->report));
    } else if (bytes > 0 && bytes % row == 0) {
        input.snapshot_count = (int)(bytes / row);
        input.clipped = (const doa_mask *)fields[CLIPPED].value;
        input.snapshots = fields[FLOATS].value ? (const doa_complex *)fields[FLOATS].value
                                               : widen(&fields[INTEGERS], scale, &spare);
        if (!input.snapshots) {
            return DOA_ERROR_LIMIT;
        }
        MEASURED(d, status = doa_pipeline_frame(d->pipeline, &input, d->report));
    } else {
        return DOA_ERROR_MESSAGE;
    }
    if (status == DOA_OK) {
        doa_wire_write_report(reply, d->report);
    }
    return status;
}

static doa_status samples(device *d, doa_wire_reader request, doa_wire_writer *reply) {
    static const uint8_t tags[] = {DOA_TAG_DATA, DOA_TAG_GAP};
    const size_t value_bytes = d->format == DOA_FORMAT_INT16     ? 2
                               : d->format == DOA_FORMAT_COMPLEX ? 8
                                                                 : 4;
    const size_t row = d->channel_count * value_bytes;
    doa_wire_field fields[sizeof tags];
    uint64_t missing = 0;
    if (doa_wire_find(request, tags, sizeof tags, fields) != DOA_OK || fields[0].bytes % row ||
        !get(&fields[1], &missing, sizeof missing)) {
        return DOA_ERROR_MESSAGE;
    }
    const uint8_t *next = (const uint8_t *)fields[0].value;
    doa_status status = next ? DOA_OK : DOA_PENDING;
    for (size_t left = fields[0].bytes / row, used = 0; status == DOA_OK; left -= used) {
        MEASURED(d, status = doa_pipeline_feed(d->pipeline, next, left, &used, d->report));
        next += used * row;
        if (status == DOA_OK) {
            doa_wire_write_report(reply, d->report);
        }
    }
    if (status == DOA_PENDING && fields[1].value) {
        MEASURED(d, status = doa_pipeline_gap(d->pipeline, missing));
    }
    while (status == DOA_OK) {
        MEASURED(d, status = doa_pipeline_process(d->pipeline, d->report));
        if (status == DOA_OK) {
            doa_wire_write_report(reply, d->report);
        }
    }
    return status == DOA_PENDING ? DOA_OK : status;
}

static doa_status listen_to_adc(device *d, doa_wire_reader request, pool spare) {
    static const uint8_t tags[] = {DOA_TAG_SEND, DOA_TAG_LENGTH, DOA_TAG_AROUND};
    doa_wire_field fields[sizeof tags];
    listener_order order = {0, 0, {0, 0, 0}};
    const uint32_t either = DOA_SEND_SAMPLES | DOA_SEND_PINGS;
    if (doa_wire_find(request, tags, sizeof tags, fields) != DOA_OK ||
        !get(&fields[0], &order.send, sizeof order.send) ||
        !get(&fields[1], &order.length, sizeof order.length) ||
        !get(&fields[2], &order.around, sizeof order.around) || order.send == 0 ||
        order.send >= either || (order.send & DOA_SEND_PINGS && order.around.step == 0)) {
        return DOA_ERROR_MESSAGE;
    }
    const port_adc *adc = d->port->adc;
    if (!adc || doa_adc_sample_bytes(&adc->samples) == 0) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_pipeline *pipeline = order.send == DOA_SEND_SAMPLES ? NULL : d->pipeline;
    if (order.send != DOA_SEND_SAMPLES && !pipeline) {
        return DOA_ERROR_NOT_CONFIGURED;
    }
    if (pipeline && ((int32_t)d->format != adc->samples.format ||
                     d->channel_count != (size_t)adc->samples.channel_count)) {
        return DOA_ERROR_CHANNELS;
    }
    return listener_start(&d->listener, adc, &order, pipeline, d->report, spare);
}

static doa_status kernel(device *d, doa_wire_reader request, pool spare, doa_wire_writer *reply) {
    doa_status status;
    MEASURED(d, status = doa_wire_run_kernel(request, spare.start, spare.bytes, reply));
    return status;
}

static doa_status dispatch(device *d, uint8_t type, doa_wire_reader request,
                           doa_wire_writer *reply) {
    pool spare = d->left;
    (void)pool_take(&spare, request.left);
    switch (type) {
    case DOA_WIRE_HELLO:
        return hello(d, reply);
    case DOA_WIRE_CONFIGURE:
        return configure(d, request, spare, reply);
    case DOA_WIRE_ADJUST:
        return d->pipeline ? adjust(d, request) : DOA_ERROR_NOT_CONFIGURED;
    case DOA_WIRE_FRAME:
        return d->pipeline ? frame(d, request, spare, reply) : DOA_ERROR_NOT_CONFIGURED;
    case DOA_WIRE_SAMPLES:
        return d->pipeline ? samples(d, request, reply) : DOA_ERROR_NOT_CONFIGURED;
    case DOA_WIRE_COUNTERS:
        doa_wire_write(reply, DOA_TAG_DROPPED, d->dropped, DOA_DROP_CAUSES * sizeof *d->dropped);
        return DOA_OK;
    case DOA_WIRE_KERNEL:
        return kernel(d, request, spare, reply);
    case DOA_WIRE_LISTEN:
        return listen_to_adc(d, request, spare);
    default:
        return DOA_ERROR_MESSAGE;
    }
}

void device_handle(device *d, uint8_t type, const uint8_t *request, size_t bytes,
                   doa_wire_writer *reply) {
    reply->used = 0;
    reply->overflowed = 0;
    d->ticks = d->stack = 0;
    const doa_status status =
        request ? dispatch(d, type, (doa_wire_reader){request, bytes}, reply) : DOA_ERROR_LIMIT;
    uint32_t outcome[] = {status, d->ticks, d->stack};
    doa_wire_write(reply, DOA_TAG_OUTCOME, outcome, sizeof outcome);
    if (reply->overflowed) {
        reply->used = 0;
        outcome[0] = DOA_ERROR_LIMIT;
        doa_wire_write(reply, DOA_TAG_OUTCOME, outcome, sizeof outcome);
    }
}
