/* What the users of a model share. */
#ifndef DOA_NETWORK_MODEL_H
#define DOA_NETWORK_MODEL_H

#include "complex_math.h"
#include "vector/int8.h"

#define DOA_MOST_EVIDENCE 256 /* inputs of a judge for DOA_MODEL_MAX_SOURCES */

/* doa_model_open without the checksum, which is the slow part. Returns whether the sizes agree. */
int doa_model_read(const void *file, size_t bytes, doa_model *model);

static inline float doa_float_at(const void *floats, int index) {
    float value;
    memcpy(&value, (const char *)floats + sizeof value * (size_t)index, sizeof value);
    return value;
}

/* Where the angles for this count of sources start among the outputs. */
static inline int doa_first_angle(const doa_model *model, int count) {
    return model->max_sources + count * (count - 1) / 2;
}

static inline int doa_output_count(const doa_model *model) {
    return doa_first_angle(model, model->max_sources + 1);
}

/* The judge's inputs for the fits of up to this count of sources. */
static inline int doa_evidence_count(int count) {
    return 5 * count + 3 * count * (count + 1);
}

/* An input, from a share of its range. */
static inline int8_t doa_level(float share) {
    return (int8_t)(DOA_INT8_TOP * doa_clamp(share, 0, 1) + 0.5f);
}

/* The count, from 1, with the highest score. */
static inline int doa_likeliest(const float *scores, int most) {
    int count = 1;
    for (int k = 2; k <= most; k++) {
        count = scores[k - 1] > scores[count - 1] ? k : count;
    }
    return count;
}

#endif
