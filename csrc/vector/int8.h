/* The one primitive that all int8 vector code is confined to: 16 outputs of a layer. */
#ifndef DOA_VECTOR_INT8_H
#define DOA_VECTOR_INT8_H

#include <string.h>

#include "doa/network.h"
#include "vector/vector.h"

#define DOA_INT8_TOP 127
#define DOA_TILE_BYTES 256

typedef struct {
    int depth;             /* values in an input */
    const int8_t *weights; /* depth / 16 tiles */
    const int8_t *bias, *multiplier;
    int count; /* of inputs */
    const int8_t *inputs;
    int across;          /* from one input's results to the next one's */
    int32_t *sums;       /* where the results go, */
    int8_t *activations; /* or here, if sums is null */
} doa_strip;

typedef void doa_strip_function(const doa_strip *strip);

/* The primitive of a back end, or null where it is not available. */
doa_strip_function *doa_strip_for(doa_backend backend);

doa_strip_function doa_strip_portable, doa_strip_avx2, doa_strip_vnni, doa_strip_neon,
    doa_strip_helium;

static inline int32_t doa_word_at(const void *words, int index) {
    int32_t word;
    memcpy(&word, (const char *)words + sizeof word * (size_t)index, sizeof word);
    return word;
}

#endif
