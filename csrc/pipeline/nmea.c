#include "doa/nmea.h"

#include <math.h>

#include "complex_math.h"

static char *put_text(char *at, const char *text) {
    while (*text) {
        *at++ = *text++;
    }
    return at;
}

static char *put_digits(char *at, uint32_t value, int least) {
    int count = 1;
    for (uint32_t rest = value / 10; rest > 0; rest /= 10) {
        count++;
    }
    count = doa_more(count, least);
    for (int i = count - 1; i >= 0; i--, value /= 10) {
        at[i] = (char)('0' + value % 10);
    }
    return at + count;
}

static char *put_whole(char *at, uint32_t value) {
    return put_digits(put_text(at, ","), value, 1);
}

/* The limits keep a sentence within the standard's length, whatever the report holds. */
static char *put_real(char *at, float value, int decimals, float low, float high) {
    at = put_text(at, ",");
    if (doa_is_nan(value)) {
        return at;
    }
    const uint32_t scale = decimals == 1 ? 10 : 100;
    value = doa_clamp(value, low, high);
    const uint32_t steps = (uint32_t)(fabsf(value) * (float)scale + 0.5f);
    at = put_digits(put_text(at, value < 0.0f && steps > 0 ? "-" : ""), steps / scale, 1);
    return put_digits(put_text(at, "."), steps % scale, decimals);
}

/* sample / rate by long division, since a float cannot count microseconds for even a minute. */
static char *put_time(char *at, uint64_t sample, float rate) {
    at = put_text(at, ",");
    if (!doa_is_within(rate, 1e-4f, 1e12f)) {
        return at;
    }
    int exponent = 0;
    uint64_t divisor = (uint32_t)(frexpf(rate, &exponent) * 16777216.0f);
    for (; exponent > 24; exponent--) {
        divisor *= 2;
    }
    uint64_t seconds = sample / divisor % 100000000, rest = sample % divisor;
    for (; exponent < 24; exponent++) {
        seconds = (2 * seconds + 2 * rest / divisor) % 100000000;
        rest = 2 * rest % divisor;
    }
    at = put_digits(at, (uint32_t)seconds, 1);
    return put_digits(put_text(at, "."), (uint32_t)(rest * 1000000 / divisor), 6);
}

static char *put_head(char *at, const char *name, const doa_report *report, int count, int index) {
    at = put_time(put_text(at, name), report->sample, report->sample_rate);
    at = put_whole(at, (uint32_t)(report->number % 10000));
    return put_whole(put_whole(at, (uint32_t)count), count ? (uint32_t)index + 1 : 0);
}

static char *put_bearing(char *at, float azimuth, float elevation, float azimuth_std,
                         float elevation_std) {
    at = put_real(at, azimuth <= -179.995f ? 180.0f : azimuth, 2, -180.0f, 180.0f);
    at = put_real(at, elevation, 2, -90.0f, 90.0f);
    return put_real(put_real(at, azimuth_std, 2, 0.0f, 99.99f), elevation_std, 2, 0.0f, 99.99f);
}

static char *put_source(char *at, const doa_report *report, int index) {
    at = put_head(at, "$PDOAS", report, (int)report->result.count, index);
    if (report->result.count == 0) {
        at = put_text(at, ",,,,,");
    } else {
        const doa_source *s = &report->result.sources[index];
        at = put_bearing(at, s->azimuth, s->elevation, s->azimuth_std, s->elevation_std);
        at = put_real(at, 10.0f * log10f(s->power), 1, -999.9f, 999.9f);
    }
    at = put_real(at, report->snr, 1, -99.9f, 999.9f);
    return put_text(at, report->status == DOA_OK ? ",A" : ",V");
}

static char *put_track(char *at, const doa_report *report, int index) {
    const doa_track *t = &report->tracks.tracks[index];
    at = put_head(at, "$PDOAT", report, (int)report->tracks.count, index);
    at = put_bearing(at, t->azimuth, t->elevation, t->azimuth_std, t->elevation_std);
    return put_text(put_whole(at, t->id % 1000000), t->source >= 0 ? ",A" : ",C");
}

static char *put_range(char *at, const doa_report *report, int index) {
    const doa_source *s = &report->result.sources[index];
    const int exists = report->result.count > 0;
    at = put_head(at, "$PDOAR", report, (int)report->result.count, index);
    if (exists && doa_is_finite(s->range)) {
        at = put_real(put_real(at, s->range, 2, 0.0f, 99999.0f), s->range_std, 2, 0.0f, 99999.0f);
    } else {
        at = put_text(at, ",,");
    }
    at = exists && s->echo_of >= 0 ? put_whole(at, (uint32_t)s->echo_of + 1) : put_text(at, ",");
    return put_text(at, report->result.cut_short ? ",S" : ",A");
}

/* $PDOAS has no room for these facts, and most reports have none of them. */
static int needs_ranges(const doa_result *result) {
    int needed = result->cut_short != 0;
    for (int i = 0; i < result->count; i++) {
        needed =
            needed || doa_is_finite(result->sources[i].range) || result->sources[i].echo_of >= 0;
    }
    return needed;
}

int doa_nmea_count(const doa_report *report) {
    if (!report || (uint32_t)report->result.count > DOA_MAX_SOURCES ||
        (uint32_t)report->tracks.count > DOA_MAX_TRACKS) {
        return 0;
    }
    const int rows = doa_more((int)report->result.count, 1);
    return rows + (int)report->tracks.count + (needs_ranges(&report->result) ? rows : 0);
}

doa_status doa_nmea_write(const doa_report *report, int index, char *text, size_t bytes) {
    if (!text || index < 0 || index >= doa_nmea_count(report)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (bytes < DOA_NMEA_BYTES) {
        return DOA_ERROR_WORKSPACE;
    }
    const int first_track = doa_more((int)report->result.count, 1);
    const int first_range = first_track + (int)report->tracks.count;
    char *end = index < first_track   ? put_source(text, report, index)
                : index < first_range ? put_track(text, report, index - first_track)
                                      : put_range(text, report, index - first_range);
    unsigned sum = 0;
    for (const char *at = text + 1; at < end; at++) {
        sum ^= (unsigned char)*at;
    }
    const char *hex = "0123456789ABCDEF";
    const char tail[] = {'*', hex[sum >> 4], hex[sum & 15], '\r', '\n', 0};
    *put_text(end, tail) = 0;
    return DOA_OK;
}
