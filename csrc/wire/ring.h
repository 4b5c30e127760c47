/* The latest samples of an ADC, between the handler that pushes and the loop that reads. A push
 * never waits: it overwrites, and the reader finds out afterwards whether its copy is whole. */
#ifndef DOA_RING_H
#define DOA_RING_H

#include "doa/common.h"

typedef struct {
    uint8_t *data;
    uint32_t capacity; /* in samples: a power of two, or 0 for a ring that only counts */
    uint32_t sample_bytes;
    uint32_t oldest, written; /* the pushing side's indices, which wrap */
    uint64_t end;             /* the reading side's last sight of written, which does not */
} doa_ring;

void doa_ring_init(doa_ring *ring, void *memory, size_t bytes, size_t sample_bytes);
void doa_ring_push(doa_ring *ring, const void *samples, size_t count);
void doa_ring_gap(doa_ring *ring, uint32_t missing);

/* The index after the newest sample. The reader must ask at least once in 2^31 samples. */
uint64_t doa_ring_end(doa_ring *ring);

/* The index of the oldest sample. */
uint64_t doa_ring_start(const doa_ring *ring);

/* Copies samples from before the end. Gives 0 if the ring no longer holds them all. */
int doa_ring_copy(const doa_ring *ring, uint64_t first, uint32_t count, void *samples);

#endif
