#include "wire/stream.h"

#define PACKETS_A_SECOND 10 /* at the least, so that a slow ADC's samples do not wait for long */

/* The heads of two fields, the STREAM record, and the padding of the samples. */
#define MESSAGE_OVERHEAD (16 + sizeof(doa_wire_stream) + 2)

size_t doa_adc_sample_bytes(const doa_adc *adc) {
    if (adc->channel_count < 1 || adc->channel_count > DOA_MAX_SENSORS || adc->sample_rate == 0) {
        return 0;
    }
    const int is_wide = adc->format == DOA_FORMAT_INT32 || adc->format == DOA_FORMAT_FLOAT;
    const size_t value_bytes = adc->format == DOA_FORMAT_INT16 ? 2 : is_wide ? 4 : 0;
    return (size_t)adc->channel_count * value_bytes;
}

uint32_t doa_adc_rate(const doa_adc *adc) {
    return adc->divider ? adc->sample_rate / adc->divider : adc->sample_rate;
}

void doa_stream_init(doa_stream *stream, const doa_adc *adc, void *memory, size_t bytes) {
    *stream = (doa_stream){.state = {.adc = *adc}};
    doa_ring_init(&stream->ring, memory, bytes, doa_adc_sample_bytes(adc));
}

static size_t fewer(size_t a, size_t b) {
    return a < b ? a : b;
}

uint32_t doa_stream_packet_samples(const doa_stream *stream, size_t message_bytes) {
    const size_t sample_bytes = stream->ring.sample_bytes;
    const size_t room = message_bytes - fewer(message_bytes, MESSAGE_OVERHEAD);
    const size_t wanted = fewer(DOA_SENDER_DATA_BYTES / sample_bytes,
                                doa_adc_rate(&stream->state.adc) / PACKETS_A_SECOND);
    return (uint32_t)fewer(fewer(wanted ? wanted : 1, room / sample_bytes),
                           stream->ring.capacity / 2);
}

void doa_stream_begin(doa_stream *stream, uint64_t sample, doa_wire_writer *message) {
    stream->state.sample = sample;
    message->used = 0;
    message->overflowed = 0;
    doa_wire_write(message, DOA_TAG_STREAM, &stream->state, sizeof stream->state);
}

int doa_stream_take(doa_stream *stream, int last, doa_wire_writer *message) {
    doa_ring *ring = &stream->ring;
    const uint32_t full = doa_stream_packet_samples(stream, message->capacity);
    const uint64_t end = doa_ring_end(ring), start = doa_ring_start(ring);
    if (stream->next < start) {
        /* The oldest samples would be overwritten as they were sent, and the runs would be too
         * short to use. So a line that is too slow goes on from the newest. */
        const int overflowed = start + ring->capacity <= end;
        stream->next = overflowed ? end - full : start;
    }
    const uint64_t waiting = end > stream->next ? end - stream->next : 0;
    const uint32_t count = waiting < full ? (uint32_t)waiting : full;
    if (count == 0 || (count < full && !last)) {
        return 0;
    }
    doa_stream_begin(stream, stream->next, message);
    void *samples = doa_wire_reserve(message, DOA_TAG_DATA, (size_t)count * ring->sample_bytes);
    if (!doa_ring_copy(ring, stream->next, count, samples)) {
        return 0;
    }
    stream->next += count;
    return 1;
}

doa_wire_packet doa_stream_packet(doa_stream *stream, const doa_wire_writer *message) {
    const uint32_t bytes = (uint32_t)message->used;
    return (doa_wire_packet){DOA_WIRE_HEARD, 0, stream->sequence++, bytes, 0, bytes,
                             message->buffer};
}
