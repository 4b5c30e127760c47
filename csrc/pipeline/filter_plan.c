#include "pipeline/filter_plan.h"

#include <math.h>

#include "complex_math.h"

#define MAX_OVERSAMPLING 1e7f /* sample rate over bandwidth */
#define MAX_STAGE_DECIMATION 32
#define ALL_PASS 0.9f /* of a complex stream's rate: a wider band leaves no room for an edge */
#define MAINS_HIGH 60.0f
#define MAINS_LOW 50.0f

/* Each filter is designed for 118 dB or more: a real signal at DC comes through twice. */
#define GUARD_BETA 16.5f /* an anti-alias stage: its first null is at 0.89 of its output rate */
#define GUARD_PHASES 6
#define EDGE_BETA 12.05f
#define EDGE_LENGTH 7.8f  /* duration times transition width */
#define EDGE_SPREAD 1.25f /* the transition starts inside the band, where it is still flat */
#define PULSE_BETA 15.5f
#define PULSE_LENGTH 2.05f /* duration times bandwidth */
#define PULSE_STOP 2.5f    /* bandwidths from the carrier */

/* Rounds down. The margin keeps round ratios off the step, so that all targets plan alike. */
static int32_t whole(float value) {
    return (int32_t)(value * 1.0001f);
}

static float bessel_i0(float x) {
    float term = 1.0f, sum = 1.0f;
    for (int k = 1; k < 30; k++) {
        const float ratio = x / (float)(2 * k);
        term *= ratio * ratio;
        sum += term;
    }
    return sum;
}

float doa_stage_response(const doa_stage_plan *stage, float offset) {
    const float position = 2.0f * offset / (float)stage->length;
    const float angle = 2.0f * DOA_PI * stage->cutoff * offset;
    const float window = bessel_i0(stage->beta * sqrtf(doa_max(1.0f - position * position, 0.0f)));
    return angle == 0.0f ? window : window * sinf(angle) / angle;
}

float doa_stage_tap(const doa_stage_plan *stage, int index) {
    return doa_stage_response(stage, (float)index - 0.5f * (float)(stage->length - 1));
}

float doa_demodulator_widest(float sample_rate, float carrier, int pulses) {
    const float stop = pulses ? PULSE_STOP : 1.0f;
    const float below = carrier > 2.0f * MAINS_HIGH ? carrier - MAINS_HIGH : carrier;
    /* The band's own image lies this far above the carrier, less half a bandwidth. */
    const float image = sample_rate - 2.0f * carrier;
    return doa_min(below / stop, image / (stop + 0.5f));
}

/* How far from the carrier the stop band starts: nearer than usual if something must be kept out.
 * Hum that is in the band, or too near it for any reasonable filter, is signal. */
static float stop_offset(const doa_demodulator_config *config, float bandwidth) {
    if (config->format == DOA_FORMAT_COMPLEX) {
        return doa_min(bandwidth, 0.5f * config->sample_rate);
    }
    const float hum[] = {MAINS_LOW, MAINS_HIGH};
    const float image = config->sample_rate - 2.0f * config->carrier - 0.5f * bandwidth;
    float stop = doa_min(bandwidth, doa_min(config->carrier, image));
    for (int i = 0; i < 2; i++) {
        const float distance = fabsf(config->carrier - hum[i]);
        if (distance >= 0.6f * bandwidth && hum[i] < 0.5f * config->sample_rate) {
            stop = doa_min(stop, distance);
        }
    }
    return stop;
}

/* The last stage takes five or more inputs a snapshot, which keeps the band in the flat part of the
 * stages before it. Of those choices, this one leaves the least of the decimation unused. */
static int32_t last_decimation(int32_t total) {
    if (total < 16) {
        return total;
    }
    int32_t best = 5;
    for (int32_t choice = 6; choice <= 8; choice++) {
        if (total % choice < total % best && total < 200) {
            best = choice;
        }
    }
    return best;
}

static void add_stage(doa_filter_plan *plan, doa_stage_plan stage) {
    plan->stages[plan->stage_count++] = stage;
    plan->band.length += (stage.length - 1) * plan->band.decimation;
    plan->band.decimation *= stage.decimation;
}

static float noise_share(const doa_stage_plan *stage) {
    float sum = 0.0f, squares = 0.0f;
    for (int i = 0; i < stage->length; i++) {
        const float tap = doa_stage_tap(stage, i);
        sum += tap;
        squares += tap * tap;
    }
    return squares / (sum * sum);
}

doa_status doa_plan_filter(const doa_demodulator_config *config, doa_filter_plan *plan) {
    const float sample_rate = config->sample_rate;
    if (!doa_is_finite(sample_rate) || !doa_is_finite(config->carrier) ||
        !doa_is_finite(config->bandwidth) || sample_rate <= 0.0f || config->carrier <= 0.0f) {
        return DOA_ERROR_ARGUMENT;
    }
    const int is_complex = config->format == DOA_FORMAT_COMPLEX;
    float bandwidth = config->bandwidth;
    if (is_complex && bandwidth >= ALL_PASS * sample_rate && bandwidth <= sample_rate) {
        *plan = (doa_filter_plan){.band = {sample_rate, sample_rate, sample_rate, 1, 1}};
        add_stage(plan, (doa_stage_plan){.decimation = 1, .length = 1});
        return DOA_OK;
    }
    if (config->pulses && !is_complex) {
        bandwidth = doa_min(bandwidth, doa_demodulator_widest(sample_rate, config->carrier, 1));
    }
    const float stop = stop_offset(config, bandwidth);
    if (bandwidth <= 0.0f || stop < 0.55f * bandwidth) {
        return DOA_ERROR_BAND;
    }
    if (sample_rate / bandwidth > MAX_OVERSAMPLING) {
        return DOA_ERROR_LIMIT;
    }

    *plan = (doa_filter_plan){.band = {.bandwidth = bandwidth, .decimation = 1, .length = 1}};
    const int32_t total =
        doa_more((int)whole(sample_rate / bandwidth / (config->pulses ? 3.0f : 2.0f)), 1);
    doa_stage_plan last = {.decimation = last_decimation(total)};
    for (int32_t left = total / last.decimation; left > 1;) {
        const int32_t rest = (left + MAX_STAGE_DECIMATION - 1) / MAX_STAGE_DECIMATION;
        const int32_t decimation = left / rest;
        add_stage(plan, (doa_stage_plan){decimation, GUARD_PHASES * decimation, GUARD_BETA, 0.0f});
        left = rest;
    }

    const float input_rate = sample_rate / (float)plan->band.decimation;
    if (config->pulses) {
        last.beta = PULSE_BETA;
        last.length = whole(PULSE_LENGTH * input_rate / bandwidth) + 1;
    } else {
        const float transition = EDGE_SPREAD * (stop - 0.5f * bandwidth);
        last.beta = EDGE_BETA;
        last.length = whole(EDGE_LENGTH * input_rate / transition) + 1;
        last.cutoff = (stop - 0.5f * transition) / input_rate;
    }
    add_stage(plan, last);
    plan->band.rate = sample_rate / (float)plan->band.decimation;
    plan->band.noise_bandwidth = input_rate * noise_share(&last);
    return DOA_OK;
}
