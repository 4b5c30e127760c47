/* libFuzzer's way into the sender. The input's first three bytes give the channels, the ring and
 * the rate. Each pair after them is a push, a gap or a call of next. Every sample holds its own
 * index, so each packet can be checked against the place that it claims. */
#include <stdlib.h>
#include <string.h>

#include "doa/wire.h"

#define MOST_CHANNELS 8

static int16_t value_at(uint64_t sample, int channel) {
    return (int16_t)(sample * 11 + (sample >> 32) + (uint64_t)channel);
}

/* Gives the index after the packet's last sample. */
static uint64_t check(const uint8_t *line, size_t bytes, int channels, uint64_t from, uint64_t to) {
    static const uint8_t tags[] = {DOA_TAG_STREAM, DOA_TAG_DATA};
    uint32_t buffer[DOA_SENDER_PACKET_BYTES / 4];
    doa_wire_decoder decoder;
    doa_wire_packet packet;
    doa_wire_field fields[2];
    doa_wire_stream stream;
    size_t taken;
    doa_wire_decoder_init(&decoder, buffer, sizeof buffer);
    if (doa_wire_decode(&decoder, line, bytes, &taken, &packet) != DOA_OK || taken != bytes ||
        doa_wire_find((doa_wire_reader){packet.part, packet.length}, tags, 2, fields) != DOA_OK) {
        abort();
    }
    memcpy(&stream, fields[0].value, sizeof stream);
    const int count = (int)fields[1].bytes / 2;
    for (int i = 0; i < count; i++) {
        if (((const int16_t *)fields[1].value)[i] !=
            value_at(stream.sample + (uint64_t)(i / channels), i % channels)) {
            abort();
        }
    }
    const uint64_t end = stream.sample + (uint64_t)(count / channels);
    if (count == 0 || count % channels || stream.sample < from || end > to) {
        abort();
    }
    return end;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 3 || size > 200) {
        return 0;
    }
    const doa_adc adc = {data[0] % MOST_CHANNELS + 1, DOA_FORMAT_INT16, data[2] * 50u,
                         data[0] / 64u};
    const size_t memory_bytes = data[1] * 20u + 1;
    uint8_t *memory = malloc(memory_bytes);
    doa_sender *sender;
    uint64_t pushed = 0, sent = 0;
    const int is_made = doa_sender_init(&adc, memory + 1, memory_bytes - 1, &sender) == DOA_OK;
    for (size_t at = 3; is_made && at + 1 < size; at += 2) {
        const int amount = data[at + 1];
        if (data[at] % 4 == 0) {
            int16_t block[255 * MOST_CHANNELS];
            for (int i = 0; i < amount * adc.channel_count; i++) {
                block[i] =
                    value_at(pushed + (uint64_t)(i / adc.channel_count), i % adc.channel_count);
            }
            doa_sender_push(sender, block, (size_t)amount);
            pushed += (uint64_t)amount;
        } else if (data[at] % 4 == 1) {
            doa_sender_gap(sender, (uint32_t)amount << data[at] / 16);
            pushed += (uint32_t)amount << data[at] / 16;
        } else {
            size_t bytes;
            uint8_t *line = malloc(5 * (size_t)amount);
            if (doa_sender_next(sender, line, 5 * (size_t)amount, &bytes) == DOA_OK) {
                sent = check(line, bytes, adc.channel_count, sent, pushed);
            }
            free(line);
        }
    }
    free(memory);
    return 0;
}
