#include "doa/sender.h"

#include "wire/stream.h"

#define STATE_ALIGNMENT 8
#define RING_START (DOA_SENDER_STATE_BYTES - STATE_ALIGNMENT)

struct doa_sender {
    doa_stream stream;
};

typedef char state_fits[sizeof(doa_sender) <= RING_START ? 1 : -1];

doa_status doa_sender_init(const doa_adc *adc, void *memory, size_t bytes, doa_sender **sender) {
    if (!adc || !memory || !sender || doa_adc_sample_bytes(adc) == 0) {
        return DOA_ERROR_ARGUMENT;
    }
    if (bytes < DOA_SENDER_STATE_BYTES + 2 * doa_adc_sample_bytes(adc)) {
        return DOA_ERROR_WORKSPACE;
    }
    uint8_t *start = (uint8_t *)memory + (0u - (uintptr_t)memory) % STATE_ALIGNMENT;
    *sender = (doa_sender *)(void *)start;
    doa_stream_init(&(*sender)->stream, adc, start + RING_START, bytes - DOA_SENDER_STATE_BYTES);
    (*sender)->stream.state.flags = DOA_STREAM_SENDER;
    return DOA_OK;
}

void doa_sender_push(doa_sender *sender, const void *samples, size_t count) {
    doa_ring_push(&sender->stream.ring, samples, count);
}

void doa_sender_gap(doa_sender *sender, uint32_t missing) {
    doa_ring_gap(&sender->stream.ring, missing);
}

doa_status doa_sender_next(doa_sender *sender, uint8_t *buffer, size_t capacity, size_t *bytes) {
    if (!sender || !buffer || !bytes) {
        return DOA_ERROR_ARGUMENT;
    }
    const size_t framing = DOA_WIRE_ENCODED_BYTES(capacity) - capacity;
    doa_wire_writer message = {buffer, capacity > framing ? capacity - framing : 0, 0, 0};
    if (doa_stream_packet_samples(&sender->stream, message.capacity) == 0) {
        return DOA_ERROR_WORKSPACE;
    }
    if (!doa_stream_take(&sender->stream, 0, &message)) {
        return DOA_PENDING;
    }
    const doa_wire_packet packet = doa_stream_packet(&sender->stream, &message);
    return doa_wire_encode(&packet, buffer, capacity, bytes);
}
