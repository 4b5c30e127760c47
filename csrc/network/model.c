/* Reads a model file in place. docs/network.md gives its layout. */
#include "network/model.h"

#include <math.h>

#include "complex_math.h"
#include "crc32.h"

#define FORMAT_VERSION 1
#define LAYER_ALIGNMENT 64
#define FARTHEST                                                                                   \
    1e4f /* bounds positions, interpolation and scales, so that no result overflows                \
          */

/* The header's words. Each layer's outputs follow, the network's and then the judge's. */
enum { MAGIC, VERSION, LENGTH, CRC, SENSORS, SOURCES, BEAMS, POINTS, LINE, LAYERS, JUDGES, FIELD };
#define WIDTHS (FIELD + 2)
#define WORD_BYTES(words) (4 * (size_t)(words))

static int within(int value, int low, int high) {
    return value >= low && value <= high;
}

static int whole_tiles(int count) {
    return (count + DOA_INT8_TILE - 1) / DOA_INT8_TILE * DOA_INT8_TILE;
}

static doa_status check_envelope(const void *file, size_t bytes) {
    if (bytes < WORD_BYTES(WIDTHS) || memcmp(file, "DOAN", 4) != 0) {
        return DOA_ERROR_MODEL_DAMAGED;
    }
    if (doa_word_at(file, VERSION) != FORMAT_VERSION) {
        return DOA_ERROR_MODEL_VERSION;
    }
    if (bytes > DOA_MODEL_MAX_BYTES) {
        return DOA_ERROR_LIMIT;
    }
    const size_t start = WORD_BYTES(CRC + 1);
    const int whole =
        doa_word_at(file, LENGTH) == (int32_t)bytes &&
        (uint32_t)doa_word_at(file, CRC) == doa_crc32((const char *)file + start, bytes - start);
    return whole ? DOA_OK : DOA_ERROR_MODEL_DAMAGED;
}

static int read_sizes(const void *file, doa_model *model) {
    model->sensor_count = (int)doa_word_at(file, SENSORS);
    model->max_sources = (int)doa_word_at(file, SOURCES);
    model->beams = (int)doa_word_at(file, BEAMS);
    model->points = (int)doa_word_at(file, POINTS);
    model->line_count = (int)doa_word_at(file, LINE);
    model->network.layer_count = (int)doa_word_at(file, LAYERS);
    model->judge.layer_count = (int)doa_word_at(file, JUDGES);
    model->field[0] = doa_float_at(file, FIELD);
    model->field[1] = doa_float_at(file, FIELD + 1);
    const int raw = model->beams == 0 && model->points == 0 && model->line_count == 0;
    const int spectra = within(model->beams, 2, DOA_INT8_MAX_WIDTH) &&
                        within(model->points, 2, DOA_INT8_MAX_WIDTH) &&
                        within(model->line_count, 2, model->sensor_count);
    if (!within(model->sensor_count, 2, DOA_MODEL_MAX_SENSORS)) {
        return 0;
    }
    const int supported = 2 * (model->sensor_count - 1) / 3; /* and leave some of a snapshot over */
    return (raw || spectra) &&
           within(model->max_sources, 1, doa_fewer(DOA_MODEL_MAX_SOURCES, supported)) &&
           within(model->network.layer_count, 1, DOA_MODEL_MAX_LAYERS) &&
           within(model->judge.layer_count, 0, DOA_MODEL_MAX_LAYERS) && model->field[0] >= -90 &&
           model->field[0] < model->field[1] && model->field[1] <= 90;
}

typedef struct {
    const char *file;
    size_t bytes, next; /* where the next layer starts */
    int next_width;
} reader;

static int is_width(int width) {
    return within(width, 1, DOA_INT8_MAX_WIDTH) && width == whole_tiles(width);
}

static int read_stack(reader *from, int width, int outputs, doa_int8_stack *stack) {
    stack->widest = 0;
    for (int i = 0; i < stack->layer_count; i++) {
        doa_int8_layer *layer = &stack->layers[i];
        stack->widest = doa_more(stack->widest, width);
        layer->inputs = width;
        layer->outputs = width = (int)doa_word_at(from->file, from->next_width++);
        if (!is_width(layer->inputs) || !is_width(layer->outputs) || from->next > from->bytes) {
            return 0;
        }
        layer->data = from->file + from->next;
        from->next += (size_t)width * ((size_t)layer->inputs + WORD_BYTES(2));
    }
    return stack->layer_count == 0 || width == outputs;
}

static int read_body(const char *file, size_t bytes, doa_model *model) {
    const int positions = WIDTHS + model->network.layer_count + model->judge.layer_count;
    const int interpolation = positions + model->sensor_count;
    const int scales = interpolation + model->line_count * model->sensor_count;
    const int outputs = whole_tiles(doa_output_count(model));
    const int end = scales + outputs + (model->judge.layer_count ? DOA_INT8_TILE : 0);
    const size_t start =
        (WORD_BYTES(end) + LAYER_ALIGNMENT - 1) / LAYER_ALIGNMENT * LAYER_ALIGNMENT;
    if (start > bytes) {
        return 0;
    }
    for (int i = positions; i < end; i++) {
        const float value = doa_float_at(file, i);
        const int is_later_position = i > positions && i < interpolation;
        if (!doa_is_within(value, -FARTHEST, FARTHEST) ||
            (is_later_position && value <= doa_float_at(file, i - 1))) {
            return 0;
        }
    }
    model->positions = file + WORD_BYTES(positions);
    model->interpolation = file + WORD_BYTES(interpolation);
    model->network.scales = file + WORD_BYTES(scales);
    model->judge.scales = file + WORD_BYTES(scales + outputs);
    const int inputs =
        model->beams ? model->beams + 2 * model->points : whole_tiles(2 * model->sensor_count);
    const int evidence = whole_tiles(doa_evidence_count(model->max_sources));
    reader from = {file, bytes, start, WIDTHS};
    return read_stack(&from, inputs, outputs, &model->network) &&
           read_stack(&from, evidence, DOA_INT8_TILE, &model->judge) && from.next == bytes;
}

int doa_model_read(const void *file, size_t bytes, doa_model *model) {
    return read_sizes(file, model) && read_body((const char *)file, bytes, model);
}

doa_status doa_model_open(const void *file, size_t bytes, doa_model *model) {
    if (!model) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_status status = file ? check_envelope(file, bytes) : DOA_ERROR_MODEL_MISSING;
    if (status == DOA_OK && !doa_model_read(file, bytes, model)) {
        status = DOA_ERROR_MODEL_DAMAGED;
    }
    if (status != DOA_OK) {
        memset(model, 0, sizeof *model); /* which no other function accepts */
    }
    return status;
}
