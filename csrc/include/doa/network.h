/* The int8 network for single snapshots of a line array: its layers, its model file, and the bare
 * network. To get sources, give the model to an estimator instead (doa/estimator.h), which also
 * checks the network's answer against the data.
 *
 * Weights are read in place, from flash or anywhere else. Nothing needs alignment, though a model
 * at a multiple of 64 bytes is read fastest. Nothing here keeps state, so all is safe in threads.
 */
#ifndef DOA_NETWORK_H
#define DOA_NETWORK_H

#include "doa/common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_INT8_TILE 16
#define DOA_INT8_MAX_WIDTH 4096
#define DOA_MODEL_MAX_BYTES 16777216
#define DOA_MODEL_MAX_SENSORS 128
#define DOA_MODEL_MAX_SOURCES 8
#define DOA_MODEL_MAX_LAYERS 16
#define DOA_MODEL_MAX_OUTPUTS 48

/* A fully connected layer, with any batch normalisation folded in. Its data is
 *     int8_t  weights[outputs / 16][inputs / 16][16 outputs][16 inputs];
 *     int32_t bias[outputs], multiplier[outputs];
 * Activations, which a layer's inputs are too, run from 0 to 127. Every processor's signed and
 * unsigned byte products then agree, and none saturates. */
typedef struct {
    int inputs, outputs; /* multiples of DOA_INT8_TILE, up to DOA_INT8_MAX_WIDTH */
    const void *data;
} doa_int8_layer;

/* sum = bias + weights . input, modulo 2^32, for count inputs that lie one after another. */
doa_status doa_int8_sums(doa_backend backend, const doa_int8_layer *layer, int count,
                         const int8_t *inputs, int32_t *sums);

/* activation = floor(sum x multiplier / 2^32 + 1/2), clamped to 0..127. The product is exact, so
 * this is the only rounding, and every back end gives the same bits. */
doa_status doa_int8_activations(doa_backend backend, const doa_int8_layer *layer, int count,
                                const int8_t *inputs, int8_t *activations);

/* Layers one after another. */
typedef struct {
    int layer_count;
    int widest;         /* the most inputs of any layer */
    const void *scales; /* unaligned floats: what one step of each of the last sums stands for */
    doa_int8_layer layers[DOA_MODEL_MAX_LAYERS];
} doa_int8_stack;

/* Runs one of an open model's stacks on count inputs, and gives the last layer's sums. The scratch
 * holds at least 2 x widest bytes; a batch is fastest with 24 times that. */
doa_status doa_int8_forward(doa_backend backend, const doa_int8_stack *stack, int count,
                            const int8_t *inputs, void *scratch, size_t scratch_bytes,
                            int32_t *sums);

/* A view of a model file, which must stay where it is. The pointers are to unaligned floats. */
typedef struct {
    int sensor_count;
    int max_sources;
    int beams, points, line_count; /* sizes of the features; all 0 if the snapshot is the input */
    float field[2];                /* degrees from broadside, toward the ascending positions */
    const void *positions;         /* along the line, in wavelengths from their mean, ascending */
    const void *interpolation;     /* [line_count][sensor_count] */
    doa_int8_stack network;
    doa_int8_stack judge; /* picks the count for DOA_METHOD_HYBRID; it may have no layers */
} doa_model;

/* Checks the file's version, length, checksum and every size in it. Reads all of it once. */
doa_status doa_model_open(const void *file, size_t bytes, doa_model *model);

/* A model with the tables that make its inputs from a snapshot. */
typedef struct doa_network doa_network;

doa_status doa_network_size(const doa_model *model, size_t *table_bytes, size_t *scratch_bytes);

doa_status doa_network_init(doa_backend backend, const doa_model *model, void *memory, size_t bytes,
                            doa_network **network);

/* Writes a score for each count from 1 to max_sources (a log probability, but for a constant), then
 * the angle for one source, the two angles for two, and so on, in degrees from broadside. That is
 * at most DOA_MODEL_MAX_OUTPUTS values. The snapshot is in the order of the model's positions, and
 * may have any scale and common phase. */
doa_status doa_network_run(const doa_network *network, const doa_complex *snapshot, void *scratch,
                           size_t scratch_bytes, float *outputs);

#ifdef __cplusplus
}
#endif
#endif
