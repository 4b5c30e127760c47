#include "wire/ring.h"

#include <string.h>

#include "handover.h"

#define MOST_SAMPLES ((uint32_t)1 << 30)

void doa_ring_init(doa_ring *ring, void *memory, size_t bytes, size_t sample_bytes) {
    uint32_t capacity = MOST_SAMPLES;
    while (capacity > bytes / sample_bytes) {
        capacity /= 2;
    }
    *ring = (doa_ring){
        .data = (uint8_t *)memory, .capacity = capacity, .sample_bytes = (uint32_t)sample_bytes};
}

/* Where a sample lies. Of the bytes from there on, *before_wrap gets those up to the ring's end. */
static uint8_t *place(const doa_ring *ring, uint32_t index, size_t bytes, size_t *before_wrap) {
    const size_t slot = index & (ring->capacity - 1);
    const size_t room = (ring->capacity - slot) * ring->sample_bytes;
    *before_wrap = bytes < room ? bytes : room;
    return ring->data + slot * ring->sample_bytes;
}

void doa_ring_push(doa_ring *ring, const void *samples, size_t count) {
    const uint32_t end = ring->written + (uint32_t)count;
    const size_t kept = count < ring->capacity ? count : ring->capacity;
    if (end - ring->oldest > ring->capacity) {
        doa_release(&ring->oldest, end - ring->capacity);
        doa_barrier(); /* the reader must learn of the loss before the samples change */
    }
    if (kept > 0) {
        const uint8_t *from = (const uint8_t *)samples + (count - kept) * ring->sample_bytes;
        const size_t bytes = kept * ring->sample_bytes;
        size_t part;
        uint8_t *to = place(ring, end - (uint32_t)kept, bytes, &part);
        memcpy(to, from, part);
        memcpy(ring->data, from + part, bytes - part);
    }
    doa_release(&ring->written, end);
}

void doa_ring_gap(doa_ring *ring, uint32_t missing) {
    doa_release(&ring->oldest, ring->written + missing);
    doa_release(&ring->written, ring->oldest);
}

uint64_t doa_ring_end(doa_ring *ring) {
    ring->end += (uint32_t)(doa_acquire(&ring->written) - (uint32_t)ring->end);
    return ring->end;
}

uint64_t doa_ring_start(const doa_ring *ring) {
    return ring->end + (uint64_t)(int32_t)(doa_acquire(&ring->oldest) - (uint32_t)ring->end);
}

int doa_ring_copy(const doa_ring *ring, uint64_t first, uint32_t count, void *samples) {
    if (first < doa_ring_start(ring)) {
        return 0;
    }
    const size_t bytes = (size_t)count * ring->sample_bytes;
    size_t part;
    const uint8_t *from = place(ring, (uint32_t)first, bytes, &part);
    memcpy(samples, from, part);
    memcpy((uint8_t *)samples + part, ring->data, bytes - part);
    doa_barrier();
    return first >= doa_ring_start(ring);
}
