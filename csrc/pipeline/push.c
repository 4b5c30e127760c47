/* The side of a pipeline that may run in a handler: from samples to finished frames. */
#include <math.h>

#include "finite.h"
#include "mask.h"
#include "pipeline/state.h"

static void copy_values(doa_complex *to, const doa_complex *from, size_t count) {
    for (size_t i = 0; i < count; i++) { /* upward, for the two may overlap */
        to[i] = from[i];
    }
}

/* Clipping keeps the phase of a lone tone, so a ping's channels are all used. So are a frame's, if
 * leaving out the clipped ones would take most of the array. */
static void find_clipped(doa_pipeline *self, slot *frame, int snapshot_count) {
    int used = 0, clipped = 0;
    if (doa_demodulator_clipped(self->demodulator, snapshot_count, &frame->clipped) == 0) {
        return;
    }
    for (int c = 0; c < self->channel_count; c++) {
        used += doa_mask_has(&self->used, c);
        clipped += doa_mask_has(&self->used, c) && doa_mask_has(&frame->clipped, c);
    }
    if (self->pings || 2 * clipped > used || used - clipped < 3) {
        frame->overload = clipped;
        frame->clipped = (doa_mask){{0}};
    }
}

/* Hands the slot over to the processing side. Times are in snapshots from the slot's first. */
static doa_status publish(doa_pipeline *self, const doa_ping *cut) {
    const doa_band *band = &self->band;
    const uint32_t next = (self->head + 1) % self->slot_count;
    slot *frame = &self->slots[self->head];
    const uint64_t start = self->position - (uint64_t)cut->held * (uint64_t)band->decimation;
    const float offset = cut->onset * (float)band->decimation + 0.5f * (float)(band->length - 1);
    /* No onset lies further back than the gate remembers, so this fits 32 bits. */
    const int32_t whole = (int32_t)floorf(offset + 0.5f);
    *frame = (slot){.number = self->number++,
                    .sample = whole < 0 && start < (uint64_t)-whole ? 0 : start + (uint64_t)whole,
                    .span = (uint64_t)cut->count * (uint64_t)band->decimation,
                    .first = cut->first,
                    .count = cut->count,
                    .independent = (float)cut->count,
                    .rate = self->source_rate,
                    .bandwidth = self->source_bandwidth,
                    .snr = cut->snr};
    if (self->demodulator) {
        frame->independent = doa_demodulator_independent(self->demodulator, cut->count);
        find_clipped(self, frame, cut->held);
    }
    if (next == LOAD(self->tail)) {
        STORE(self->overruns, self->overruns + 1);
        return DOA_ERROR_OVERRUN;
    }
    STORE(self->head, next);
    return DOA_OK;
}

static doa_status close_frame(doa_pipeline *self, int kept) {
    const doa_complex *shared = snapshot_in(self, self->head, self->filled - kept);
    const doa_status status =
        publish(self, &(doa_ping){.count = self->filled, .held = self->filled, .snr = doa_nan()});
    copy_values(snapshot_in(self, self->head, 0), shared,
                (size_t)kept * (size_t)self->channel_count);
    self->filled = kept;
    self->fresh = 0;
    return status;
}

/* Takes samples, adding their number to *used, until they end or a frame does. */
static doa_status advance(doa_pipeline *self, const void *samples, size_t count, size_t *used) {
    static const unsigned char value_bytes[] = {2, 4, 4, 8};
    const size_t width = (size_t)self->channel_count;
    while (*used < count) {
        const void *rest = (const char *)samples + *used * width * value_bytes[self->format];
        const int index = self->pings ? self->gate.held : self->filled;
        doa_complex *snapshot = snapshot_in(self, self->head, index);
        doa_status status = DOA_OK;
        size_t taken = 1;
        if (self->demodulator) {
            status = doa_demodulate(self->demodulator, rest, count - *used, &taken, snapshot);
        } else {
            copy_values(snapshot, rest, width);
        }
        *used += taken;
        self->pushed += taken;
        if (status != DOA_OK) {
            break;
        }
        self->position += (uint64_t)self->band.decimation;
        if (self->pings) {
            doa_ping ping;
            if (doa_gate_step(&self->gate, snapshot_in(self, self->head, 0), &ping)) {
                return publish(self, &ping);
            }
        } else {
            self->fresh++;
            if (++self->filled == self->snapshots) {
                return close_frame(self, self->overlap);
            }
        }
    }
    return DOA_OK;
}

doa_status doa_pipeline_push(doa_pipeline *self, const void *samples, size_t count) {
    if (!is_stream(self) || (!samples && count)) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_status status = DOA_OK;
    for (size_t used = 0; used < count;) {
        if (advance(self, samples, count, &used) != DOA_OK) {
            status = DOA_ERROR_OVERRUN;
        }
    }
    return status;
}

doa_status doa_pipeline_gap(doa_pipeline *self, uint64_t missing) {
    if (!self) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_status status = DOA_OK;
    doa_ping ping;
    if (self->pings && doa_gate_finish(&self->gate, snapshot_in(self, self->head, 0), &ping)) {
        status = publish(self, &ping);
    } else if (self->fresh > 0) {
        status = close_frame(self, 0);
    }
    if (self->demodulator) {
        doa_demodulator_reset(self->demodulator);
    }
    self->filled = 0;
    self->pushed += missing;
    self->position = self->pushed;
    return status;
}

doa_status doa_pipeline_feed(doa_pipeline *self, const void *samples, size_t count, size_t *used,
                             doa_report *report) {
    if (!is_stream(self) || (!samples && count) || !used || !report) {
        return DOA_ERROR_ARGUMENT;
    }
    *used = 0;
    if (self->tail == self->head) {
        advance(self, samples, count, used);
    }
    return doa_pipeline_process(self, report);
}
