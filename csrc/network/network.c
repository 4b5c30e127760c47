/* From a snapshot to the network's outputs. The inputs are the beamformer's spectrum and two Capon
 * spectra, which show close sources far better than the snapshot does, within the 7 bits that an
 * input has. pydoa/reference/network.py has the same steps as formulas. */
#include <float.h>
#include <math.h>

#include "arena.h"
#include "complex_math.h"
#include "network/model.h"

#define NETWORK_BYTES 640

struct doa_network {
    doa_model model;
    doa_backend backend;
    size_t scratch_bytes;
    /* One product gives the beams, then the uniform line. A model without spectra has the sensors
     * in their place. Either way the field is turned to be centred on broadside. */
    doa_complex *front;
    float *steering; /* [window][points], folded as the windows are */
};
DOA_FITS(doa_network, NETWORK_BYTES);

typedef struct {
    doa_complex *snapshot, *front, *overlaps;
    float *roots, *steering, *spectrum;
    int8_t *inputs, *activations;
    int32_t *sums;
} work;

static int front_rows(const doa_model *model) {
    return model->beams ? model->beams + model->line_count : model->sensor_count;
}

/* Sensors in a window of the smoothing: about two thirds of the line, and even. */
static int window_size(const doa_model *model) {
    return 2 * ((model->line_count + 1) / 3);
}

static int folded_count(const doa_model *model) {
    return 2 * (model->line_count - window_size(model) + 1);
}

#define TAKE(type, count) ((type *)doa_arena_take(arena, (size_t)(count), sizeof(type)))

static doa_network *lay_out_tables(const doa_model *model, doa_arena *arena) {
    doa_network *network = (doa_network *)doa_arena_take(arena, 1, NETWORK_BYTES);
    doa_complex *front = TAKE(doa_complex, front_rows(model) * model->sensor_count);
    float *steering = TAKE(float, window_size(model) * model->points);
    if (network) {
        network->front = front;
        network->steering = steering;
    }
    return network;
}

static work lay_out_work(const doa_model *model, doa_arena *arena) {
    const int size = window_size(model);
    work w;
    w.activations = TAKE(int8_t, 2 * model->network.widest);
    w.inputs = TAKE(int8_t, model->network.layers[0].inputs);
    w.sums = TAKE(int32_t, DOA_MODEL_MAX_OUTPUTS);
    w.spectrum = TAKE(float, model->points);
    w.snapshot = TAKE(doa_complex, model->sensor_count);
    w.front = TAKE(doa_complex, front_rows(model));
    w.overlaps = TAKE(doa_complex, size);
    w.roots = TAKE(float, (folded_count(model) + size) * size);
    w.steering = TAKE(float, model->points *size);
    return w;
}

doa_status doa_network_size(const doa_model *model, size_t *table_bytes, size_t *scratch_bytes) {
    if (!model || model->network.layer_count < 1 || !table_bytes || !scratch_bytes) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_arena tables = doa_arena_over(NULL), scratch = doa_arena_over(NULL);
    lay_out_tables(model, &tables);
    lay_out_work(model, &scratch);
    *table_bytes = doa_arena_bytes(&tables);
    *scratch_bytes = doa_arena_bytes(&scratch);
    return DOA_OK;
}

static doa_complex phasor(float turns) {
    const float phase = 2 * DOA_PI * (turns - floorf(turns + 0.5f));
    return c_make(cosf(phase), sinf(phase));
}

/* From -1 to 1. */
static float grid(int index, int count) {
    return (float)(2 * index - count + 1) / (float)(count - 1);
}

static void fill_tables(doa_network *network) {
    const doa_model *model = &network->model;
    const int sensors = model->sensor_count, half = window_size(model) / 2;
    const float low = sinf(model->field[0] * DOA_DEGREE), high = sinf(model->field[1] * DOA_DEGREE);
    const float centre = (low + high) / 2;
    for (int n = 0; n < sensors; n++) {
        doa_complex *column = network->front + n * front_rows(model);
        const float position = doa_float_at(model->positions, n);
        const doa_complex turn = phasor(-position * centre);
        for (int beam = 0; beam < model->beams; beam++) {
            const float sine = centre + 0.6f * (high - low) * grid(beam, model->beams);
            column[beam] = c_scale(phasor(-position * sine), 1 / (float)sensors);
        }
        for (int i = 0; i < model->line_count; i++) {
            const float weight = doa_float_at(model->interpolation, i * sensors + n);
            column[model->beams + i] = c_scale(turn, weight);
        }
        if (!model->beams) {
            column[n] = turn;
        }
    }
    const float length =
        doa_float_at(model->positions, sensors - 1) - doa_float_at(model->positions, 0);
    for (int i = 0; i < half; i++) {
        const float offset = ((float)i + 0.5f) * length / (float)(model->line_count - 1);
        for (int point = 0; point < model->points; point++) {
            const doa_complex a =
                phasor(offset * 0.525f * (high - low) * grid(point, model->points));
            network->steering[i * model->points + point] = sqrtf(2) * a.re;
            network->steering[(half + i) * model->points + point] = sqrtf(2) * a.im;
        }
    }
}

doa_status doa_network_init(doa_backend backend, const doa_model *model, void *memory, size_t bytes,
                            doa_network **network) {
    size_t table_bytes, scratch_bytes;
    if (doa_network_size(model, &table_bytes, &scratch_bytes) != DOA_OK || !memory || !network ||
        !doa_backend_available(backend)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (bytes < table_bytes) {
        return DOA_ERROR_WORKSPACE;
    }
    memset(memory, 0, table_bytes);
    doa_arena arena = doa_arena_over(memory);
    *network = lay_out_tables(model, &arena);
    (*network)->model = *model;
    (*network)->backend = backend;
    (*network)->scratch_bytes = scratch_bytes;
    fill_tables(*network);
    return DOA_OK;
}

/* Scales y to a mean power of 1, unless it is zero. Returns 0 if it is not finite. */
static int to_unit_power(int count, doa_complex *y) {
    float peak = FLT_MIN, power = 0;
    for (int i = 0; i < count; i++) {
        peak = doa_max(doa_max(fabsf(y[i].re), fabsf(y[i].im)), peak);
    }
    for (int i = 0; i < count; i++) {
        y[i] = c_scale(y[i], 1 / peak);
        power += c_norm(y[i]);
    }
    const float scale = 1 / sqrtf(doa_max(power, FLT_MIN) / (float)count);
    for (int i = 0; i < count; i++) {
        y[i] = c_scale(y[i], scale);
    }
    return doa_is_finite(power);
}

static void raw_inputs(const doa_model *model, const work *w) {
    const float phase = atan2f(w->front[0].im, w->front[0].re);
    const doa_complex back = c_make(cosf(phase), -sinf(phase));
    memset(w->inputs, doa_level(0.5f), (size_t)model->network.layers[0].inputs);
    for (int n = 0; n < model->sensor_count; n++) {
        const doa_complex y = c_mul(w->front[n], back);
        w->inputs[2 * n] = doa_level(0.5f + y.re / 5);
        w->inputs[2 * n + 1] = doa_level(0.5f + y.im / 5);
    }
    w->inputs[1] =
        doa_level(0.5f); /* zero, which rounding errors must not tip to the level below */
}

/* Columns whose inner products are the loaded covariance of forward-backward smoothing. Sums and
 * differences of mirrored sensors make it all real. */
static void find_roots(const doa_model *model, const doa_complex *line, float loading,
                       float *roots) {
    const int size = window_size(model), half = size / 2, count = folded_count(model);
    const int depth = count + size;
    const float scale = 1 / sqrtf((float)count);
    memset(roots, 0, sizeof(float) * (size_t)(depth * size));
    for (int i = 0; i < half; i++) {
        float *sums = roots + i * depth, *differences = sums + half * depth;
        for (int start = 0; 2 * start < count; start++) {
            const doa_complex upper = line[start + half + i], lower = line[start + half - 1 - i];
            sums[2 * start] = scale * (upper.re + lower.re);
            sums[2 * start + 1] = scale * (upper.im + lower.im);
            differences[2 * start] = scale * (upper.im - lower.im);
            differences[2 * start + 1] = scale * (lower.re - upper.re);
        }
        sums[count + i] = differences[count + half + i] = sqrtf(loading);
    }
}

/* Good to single precision, in a form that compilers vectorise. */
static float quick_log2(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const float exponent = (float)((int32_t)(bits >> 23) - 127);
    bits = (bits & 0x7FFFFFu) | 0x3F800000u;
    memcpy(&value, &bits, sizeof value);
    const float t = (value - 1) / (value + 1), s = t * t;
    const float tail = 0.577078f + s * (0.412199f + s * 0.35f);
    return exponent + t * (2.885390f + s * (0.961797f + s * tail));
}

/* Takes from each later column its overlap with the first, over the first's with itself. */
static void eliminate(const doa_vector *vector, int rows, int later, const doa_complex *overlaps,
                      float *columns) {
    doa_product update = doa_times(rows, later, 1, NULL, overlaps + 1, NULL);
    update.kind = DOA_PRODUCT_REAL;
    update.a = columns;
    update.b_across = 2;
    update.add = update.c = columns + rows;
    update.scale = -1 / overlaps->re;
    vector->multiply(&update);
}

/* log a^T covariance^-1 a for each steering vector a, as a share of its range. Gram-Schmidt on the
 * roots, with the steering vectors carried along, keeps digits that the covariance would lose. */
static void capon_inputs(const doa_network *network, const doa_vector *vector, const work *w,
                         float loading, int8_t *inputs) {
    const doa_model *model = &network->model;
    const int size = window_size(model), depth = folded_count(model) + size, points = model->points;
    float *spectrum = w->spectrum;
    find_roots(model, w->front + model->beams, loading, w->roots);
    memcpy(w->steering, network->steering, sizeof(float) * (size_t)(size * points));
    memset(spectrum, 0, sizeof(float) * (size_t)points);
    for (int i = 0; i < size; i++) {
        float *root = w->roots + i * depth, *steering = w->steering + i * points;
        const doa_complex *pairs = (const doa_complex *)root; /* Re a^H b is the real product */
        vector->inner(size - i, 1, depth / 2, pairs, pairs, w->overlaps, size, 0);
        const float inverse = 1 / w->overlaps->re;
        for (int point = 0; point < points; point++) {
            spectrum[point] += steering[point] * steering[point] * inverse;
        }
        if (i + 1 < size) {
            eliminate(vector, depth, size - i - 1, w->overlaps, root);
            eliminate(vector, points, size - i - 1, w->overlaps, steering);
        }
    }
    const float per_range = 1 / quick_log2((float)size / loading);
    for (int point = 0; point < points; point++) {
        spectrum[point] = quick_log2(spectrum[point]) * per_range;
    }
    for (int point = 0; point < points; point++) {
        inputs[point] = doa_level(spectrum[point]);
    }
}

doa_status doa_network_run(const doa_network *network, const doa_complex *snapshot, void *scratch,
                           size_t scratch_bytes, float *outputs) {
    if (!network || !snapshot || !scratch || !outputs) {
        return DOA_ERROR_ARGUMENT;
    }
    if (scratch_bytes < network->scratch_bytes) {
        return DOA_ERROR_WORKSPACE;
    }
    const doa_model *model = &network->model;
    const doa_vector *vector = doa_vector_for(network->backend);
    doa_arena arena = doa_arena_over(scratch);
    const work w = lay_out_work(model, &arena);

    memcpy(w.snapshot, snapshot, sizeof *snapshot * (size_t)model->sensor_count);
    if (!to_unit_power(model->sensor_count, w.snapshot)) {
        return DOA_ERROR_NOT_FINITE;
    }
    const doa_product front =
        doa_times(front_rows(model), 1, model->sensor_count, network->front, w.snapshot, w.front);
    vector->multiply(&front);
    if (model->beams) {
        for (int beam = 0; beam < model->beams; beam++) {
            w.inputs[beam] = doa_level(sqrtf(c_norm(w.front[beam])));
        }
        to_unit_power(model->line_count, w.front + model->beams);
        /* One loading for a high SNR and one for a low. */
        capon_inputs(network, vector, &w, 1e-4f, w.inputs + model->beams);
        capon_inputs(network, vector, &w, 1e-2f, w.inputs + model->beams + model->points);
    } else {
        raw_inputs(model, &w);
    }

    const doa_status status =
        doa_int8_forward(network->backend, &model->network, 1, w.inputs, w.activations,
                         2 * (size_t)model->network.widest, w.sums);
    for (int i = 0; status == DOA_OK && i < doa_output_count(model); i++) {
        outputs[i] = (float)w.sums[i] * doa_float_at(model->network.scales, i);
    }
    return status;
}
