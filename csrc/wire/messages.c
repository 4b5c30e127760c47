/* The configuration and the report as fields. */
#include <string.h>

#include "doa/wire.h"

/* The wire has these members as they lie in memory, so their layout is part of the protocol.
 * Each record is a field of its own, so it may grow at its end within a version. */
#define REPORT_BYTES 48
#define RESULT_BYTES 32
typedef char layout_is_the_protocols[offsetof(doa_report, result) == REPORT_BYTES &&
                                             offsetof(doa_result, dead) == RESULT_BYTES &&
                                             sizeof(doa_source) == 52 && sizeof(doa_track) == 36 &&
                                             sizeof(doa_wire_stream) == 40 && sizeof(int) == 4
                                         ? 1
                                         : -1];

#define PLAIN(tag, member)                                                                         \
    { tag, offsetof(doa_pipeline_config, member), sizeof(((doa_pipeline_config *)0)->member) }

/* The members that are copied as they come. */
static const struct {
    uint8_t tag, offset, bytes;
} plain[] = {
    PLAIN(DOA_TAG_FREQUENCY, estimator.frequency),
    PLAIN(DOA_TAG_SPEED, estimator.speed),
    PLAIN(DOA_TAG_SOURCES, estimator.sources),
    PLAIN(DOA_TAG_MAX_SOURCES, estimator.max_sources),
    PLAIN(DOA_TAG_FALSE_ALARM, estimator.false_alarm),
    PLAIN(DOA_TAG_AZIMUTH, estimator.azimuth),
    PLAIN(DOA_TAG_ELEVATION, estimator.elevation),
    PLAIN(DOA_TAG_FACING, estimator.facing),
    PLAIN(DOA_TAG_MOUNTING, estimator.mounting),
    PLAIN(DOA_TAG_GRID_STEP, estimator.grid_step),
    PLAIN(DOA_TAG_CHANNEL_COUNT, estimator.channel_count),
    PLAIN(DOA_TAG_NOISE_SNAPSHOTS, estimator.noise_snapshots),
    PLAIN(DOA_TAG_EFFORT, estimator.effort),
    PLAIN(DOA_TAG_SAMPLE_RATE, sample_rate),
    PLAIN(DOA_TAG_BANDWIDTH, bandwidth),
    PLAIN(DOA_TAG_CHANNEL_DELAY, channel_delay),
    PLAIN(DOA_TAG_SNAPSHOTS, snapshots),
    PLAIN(DOA_TAG_OVERLAP, overlap),
    PLAIN(DOA_TAG_QUEUE, queue),
    PLAIN(DOA_TAG_PINGS, pings),
    PLAIN(DOA_TAG_TRACK, track),
    PLAIN(DOA_TAG_BITS, bits),
    PLAIN(DOA_TAG_WAVELENGTH_ONLY, wavelength_only),
};

/* The others, then the plain ones, index the fields that are found. */
enum { POSITIONS, CHANNELS, CALIBRATION, NOISE, MODEL, METHOD, BACKEND, FORMAT, OTHERS };
#define FIELD_COUNT (OTHERS + (int)(sizeof plain / sizeof *plain))

static int is_absent_or(const doa_wire_field *field, size_t bytes) {
    return !field->value || field->bytes == bytes;
}

/* An enumeration may be narrower than its four bytes on the wire. Gives -1 if it is out of range.
 */
static int choice(const doa_wire_field *field, uint32_t last) {
    uint32_t value = 0;
    if (field->bytes == sizeof value) {
        memcpy(&value, field->value, sizeof value);
    }
    return is_absent_or(field, sizeof value) && value <= last ? (int)value : -1;
}

static doa_status read_arrays(const doa_wire_field *fields, doa_config *config) {
    const size_t sensors = fields[POSITIONS].bytes / (3 * sizeof(float));
    const size_t channels = config->channel_count ? (size_t)config->channel_count : sensors;
    if (sensors > DOA_MAX_SENSORS || channels > DOA_MAX_SENSORS) {
        return DOA_ERROR_LIMIT;
    }
    if (!is_absent_or(&fields[POSITIONS], sensors * 3 * sizeof(float)) ||
        !is_absent_or(&fields[CHANNELS], sensors * sizeof(int16_t)) ||
        !is_absent_or(&fields[CALIBRATION], sensors * sizeof(doa_complex)) ||
        !is_absent_or(&fields[NOISE], channels * channels * sizeof(doa_complex))) {
        return DOA_ERROR_MESSAGE;
    }
    config->sensor_count = (int)sensors;
    config->positions = (const float *)fields[POSITIONS].value;
    config->channels = (const int16_t *)fields[CHANNELS].value;
    config->calibration = (const doa_complex *)fields[CALIBRATION].value;
    config->noise = (const doa_complex *)fields[NOISE].value;
    config->model = fields[MODEL].value;
    config->model_bytes = fields[MODEL].bytes;
    return DOA_OK;
}

doa_status doa_wire_read_config(doa_wire_reader message, doa_pipeline_config *config) {
    if (!config) {
        return DOA_ERROR_ARGUMENT;
    }
    uint8_t tags[FIELD_COUNT] = {DOA_TAG_POSITIONS, DOA_TAG_CHANNELS, DOA_TAG_CALIBRATION,
                                 DOA_TAG_NOISE,     DOA_TAG_MODEL,    DOA_TAG_METHOD,
                                 DOA_TAG_BACKEND,   DOA_TAG_FORMAT};
    for (int i = OTHERS; i < FIELD_COUNT; i++) {
        tags[i] = plain[i - OTHERS].tag;
    }
    doa_wire_field fields[FIELD_COUNT];
    const doa_status status = doa_wire_find(message, tags, FIELD_COUNT, fields);
    if (status != DOA_OK) {
        return status;
    }
    memset(config, 0, sizeof *config);
    for (int i = OTHERS; i < FIELD_COUNT; i++) {
        if (!is_absent_or(&fields[i], plain[i - OTHERS].bytes)) {
            return DOA_ERROR_MESSAGE;
        }
        if (fields[i].value) {
            memcpy((uint8_t *)config + plain[i - OTHERS].offset, fields[i].value, fields[i].bytes);
        }
    }
    const int method = choice(&fields[METHOD], DOA_METHOD_HYBRID);
    const int format = choice(&fields[FORMAT], DOA_FORMAT_FRAMES);
    const int backend = choice(&fields[BACKEND], DOA_BACKEND_HELIUM);
    if (method < 0 || backend < 0 || format < 0) {
        return DOA_ERROR_MESSAGE;
    }
    config->estimator.method = (doa_method)method;
    config->estimator.backend = (doa_backend)backend;
    config->format = (doa_format)format;
    return read_arrays(fields, &config->estimator);
}

static void write_mask(doa_wire_writer *writer, uint32_t tag, const doa_mask *mask) {
    int32_t words = DOA_MASK_WORDS;
    while (words > 0 && mask->words[words - 1] == 0) {
        words--;
    }
    if (words > 0) {
        doa_wire_write(writer, tag, mask->words, (size_t)words * sizeof *mask->words);
    }
}

void doa_wire_write_report(doa_wire_writer *writer, const doa_report *report) {
    const doa_result *result = &report->result;
    doa_wire_write(writer, DOA_TAG_REPORT, report, REPORT_BYTES);
    doa_wire_write(writer, DOA_TAG_RESULT, result, RESULT_BYTES);
    write_mask(writer, DOA_TAG_DEAD, &result->dead);
    write_mask(writer, DOA_TAG_CLIPPED, &result->clipped);
    for (int i = 0; i < result->count; i++) {
        doa_wire_write(writer, DOA_TAG_FOUND, &result->sources[i], sizeof(doa_source));
    }
    for (int i = 0; i < report->tracks.count; i++) {
        doa_wire_write(writer, DOA_TAG_TRACKS, &report->tracks.tracks[i], sizeof(doa_track));
    }
}
