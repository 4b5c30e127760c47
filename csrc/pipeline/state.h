/* The pushing side fills one slot of a ring with snapshots while the processing side works on the
 * others. Each side writes one index of the ring, and they share nothing else that changes. */
#ifndef DOA_PIPELINE_STATE_H
#define DOA_PIPELINE_STATE_H

#include "doa/pipeline.h"
#include "estimator/history.h"
#include "handover.h"
#include "pipeline/dependence.h"
#include "pipeline/pings.h"

#define LOAD(index) doa_acquire(&(index))
#define STORE(index, value) doa_release(&(index), value)

/* A finished frame. */
typedef struct {
    uint64_t number, sample, span;
    int32_t first, count; /* of the slot's snapshots */
    int32_t overload;
    float independent, rate, bandwidth, snr;
    int32_t unused; /* makes the size the same however a target aligns 64 bits */
    doa_mask clipped;
} slot;

struct doa_pipeline {
    /* Constant. */
    doa_estimator *estimator;
    doa_demodulator *demodulator; /* null for complex input that is taken as it comes */
    doa_dependence *dependence;   /* for frames of complex input, or null */
    doa_history *history;         /* for the frames of a stream, or null */
    doa_tracker *tracker;         /* or null */
    void *scratch;
    size_t scratch_bytes;
    slot *slots;
    doa_complex *buffers; /* capacity snapshots for each slot */
    doa_band band;
    doa_mask used; /* the channels that are sensors */
    doa_format format;
    float sample_rate;
    int channel_count, snapshots, overlap, capacity, pings;
    float source_rate;      /* of the snapshots, or 0 if their turn says nothing of wavelengths */
    float source_bandwidth; /* over which a source may be spread */
    uint32_t slot_count;

    /* The pushing side's. */
    doa_gate gate;
    uint64_t pushed;   /* samples, with those missing */
    uint64_t position; /* the first sample of the next snapshot */
    uint64_t number;
    int filled; /* snapshots in the slot, */
    int fresh;  /* and those of them that no frame has had */
    uint32_t head, overruns;

    /* The processing side's. */
    uint32_t tail;
    int has_reported;
    uint64_t last_middle; /* of the last frame, in half samples */
};

static inline doa_complex *snapshot_in(const doa_pipeline *self, uint32_t slot_index, int index) {
    const size_t row = (size_t)slot_index * (size_t)self->capacity + (size_t)index;
    return self->buffers + row * (size_t)self->channel_count;
}

static inline int is_stream(const doa_pipeline *self) {
    return self && self->format != DOA_FORMAT_FRAMES;
}

#endif
