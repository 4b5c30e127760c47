#include "listener.h"

#include "handover.h"

#define STATUSES_A_SECOND 4 /* while there is nothing else to send */
#define RING_SECONDS 2
#define RING_SAMPLES 4096 /* at the least, where the memory allows */

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Counts samples against the order's length, and gives how many of them are within it. */
static uint64_t admit(device_listener *l, uint64_t count) {
    count = smaller(count, l->left);
    l->left -= count;
    return count;
}

void device_hear(device_listener *l, const void *samples, size_t count) {
    if (l->left > 0) {
        count = (size_t)admit(l, count);
        doa_ring_push(&l->stream.ring, samples, count);
        if (l->pipeline) { /* a frame that is lost here is counted in the later reports */
            (void)doa_pipeline_push(l->pipeline, samples, count);
        }
        doa_release(&l->over, l->left == 0);
    }
}

void device_hear_gap(device_listener *l, uint32_t missing) {
    if (l->left > 0) {
        missing = (uint32_t)admit(l, missing);
        doa_release(&l->missed, l->missed + missing);
        doa_ring_gap(&l->stream.ring, missing);
        if (l->pipeline) {
            (void)doa_pipeline_gap(l->pipeline, missing);
        }
        doa_release(&l->over, l->left == 0);
    }
}

void device_hear_end(device_listener *l) {
    l->left = 0;
    doa_release(&l->over, 1);
}

doa_status listener_start(device_listener *l, const port_adc *adc, const listener_order *order,
                          doa_pipeline *pipeline, doa_report *report, pool memory) {
    const size_t sample_bytes = doa_adc_sample_bytes(&adc->samples);
    const uint64_t excerpt =
        order->send & DOA_SEND_PINGS
            ? (uint64_t)order->around.before + order->around.after + order->around.step
            : 0;
    if (excerpt * sample_bytes > memory.bytes / 2) {
        return DOA_ERROR_WORKSPACE;
    }
    *l = (device_listener){.adc = adc,
                           .order = *order,
                           .pipeline = pipeline,
                           .report = report,
                           .left = order->length ? order->length : UINT64_MAX};
    l->excerpt.samples = (uint8_t *)pool_take(&memory, (size_t)excerpt * sample_bytes);
    const uint64_t wanted =
        RING_SAMPLES + 4 * excerpt + (uint64_t)RING_SECONDS * doa_adc_rate(&adc->samples);
    const int keeps_samples = (order->send & (DOA_SEND_SAMPLES | DOA_SEND_PINGS)) != 0;
    const uint64_t ring_bytes = keeps_samples ? smaller(wanted * sample_bytes, memory.bytes) : 0;
    doa_stream_init(&l->stream, &adc->samples, memory.start, (size_t)ring_bytes);
    if (keeps_samples && l->stream.ring.capacity < excerpt + 2) {
        return DOA_ERROR_WORKSPACE;
    }
    l->phase = LISTENER_RUNNING;
    doa_barrier();
    adc->start(l);
    return DOA_OK;
}

void listener_finish(device_listener *l) {
    if (l->phase == LISTENER_RUNNING) {
        l->adc->stop();
        l->phase = LISTENER_DRAINING;
    }
}

void listener_abandon(device_listener *l) {
    listener_finish(l);
    l->phase = LISTENER_IDLE;
}

void listener_status(device_listener *l, doa_wire_writer *message) {
    l->stream.state.flags = l->phase == LISTENER_IDLE ? DOA_STREAM_ENDED : 0;
    l->told = doa_ring_end(&l->stream.ring);
    l->stream.state.missed = doa_acquire(&l->missed);
    doa_stream_begin(&l->stream, l->told, message);
}

/* Copies the samples around the reported ping, and says whether it could. */
static int keep_excerpt(device_listener *l) {
    doa_ring *ring = &l->stream.ring;
    const uint64_t onset = l->report->sample;
    const uint64_t end = smaller(onset + l->order.around.after, doa_ring_end(ring));
    const uint64_t start = doa_ring_start(ring);
    uint64_t first = onset - smaller(onset, l->order.around.before);
    first -= first % l->order.around.step;
    first = first > l->excerpt.end ? first : l->excerpt.end;
    first = first > start ? first : start;
    if (l->excerpt.next < l->excerpt.end || onset < start || first >= end ||
        !doa_ring_copy(ring, first, (uint32_t)(end - first), l->excerpt.samples)) {
        return 0;
    }
    l->excerpt.first = l->excerpt.next = first;
    l->excerpt.end = end;
    return 1;
}

static int send_excerpt(device_listener *l, doa_wire_writer *message) {
    const size_t sample_bytes = l->stream.ring.sample_bytes;
    const size_t count = (size_t)smaller(l->excerpt.end - l->excerpt.next,
                                         doa_stream_packet_samples(&l->stream, message->capacity));
    if (count > 0) {
        const size_t sent = (size_t)(l->excerpt.next - l->excerpt.first);
        doa_stream_begin(&l->stream, l->excerpt.next, message);
        doa_wire_write(message, DOA_TAG_DATA, l->excerpt.samples + sent * sample_bytes,
                       count * sample_bytes);
        l->excerpt.next += count;
    }
    return count > 0;
}

static int send_samples(device_listener *l, doa_wire_writer *message) {
    return l->order.send & DOA_SEND_SAMPLES
               ? doa_stream_take(&l->stream, l->phase != LISTENER_RUNNING, message)
               : send_excerpt(l, message);
}

static int send_report(device_listener *l, doa_wire_writer *message) {
    if (!l->pipeline || doa_pipeline_process(l->pipeline, l->report) != DOA_OK) {
        return 0;
    }
    if (l->order.send & DOA_SEND_PINGS && !keep_excerpt(l)) {
        l->stream.state.skipped++;
    }
    const int is_wanted = (l->order.send & DOA_SEND_REPORTS) != 0;
    l->stream.state.reports += (uint32_t)is_wanted;
    listener_status(l, message);
    if (is_wanted) {
        const size_t status_bytes = message->used;
        doa_wire_write_report(message, l->report);
        message->used = message->overflowed ? status_bytes : message->used;
    }
    l->due = l->order.send & DOA_SEND_SAMPLES ? l->told : 0;
    return 1;
}

int listener_step(device_listener *l, doa_wire_writer *message) {
    if (doa_acquire(&l->over)) {
        listener_finish(l);
    }
    /* Neither a slow estimator nor a slow line may starve the other's messages. */
    if ((l->stream.next < l->due && send_samples(l, message)) || send_report(l, message)) {
        return 1;
    }
    if (l->phase == LISTENER_DRAINING) { /* the queue now has room for the unfinished frame */
        l->phase = LISTENER_FLUSHED;
        if (l->pipeline && doa_pipeline_gap(l->pipeline, 0) == DOA_OK && send_report(l, message)) {
            return 1;
        }
    }
    const uint64_t end = doa_ring_end(&l->stream.ring);
    if (send_samples(l, message)) {
        l->told = end;
        return 1;
    }
    if (l->phase == LISTENER_FLUSHED) {
        l->phase = LISTENER_IDLE;
    } else if (end - l->told <= doa_adc_rate(&l->adc->samples) / STATUSES_A_SECOND) {
        return 0;
    }
    listener_status(l, message);
    return 1;
}
