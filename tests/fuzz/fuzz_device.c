/* libFuzzer's way into the whole device application.
 *
 * An input whose first byte is even is bytes on the line, which tries the packet decoder. Any other
 * is a list of packets without their framing, so that a mutation is not stopped by the checksum:
 * for each a type, a byte of lies to tell in the header, a 16-bit length and the part. The ADC
 * plays a few pings with a gap, and the rest of the input arrives in the middle of them. */
#include <stdlib.h>
#include <string.h>

#include "doa/wire.h"
#include "port.h"

#define MEMORY_BYTES 120000
#define LONGEST_PART 65535
#define BLOCK_SAMPLES 64
#define MOST_BLOCKS 16

static uint8_t line[4 * DOA_WIRE_ENCODED_BYTES(LONGEST_PART)];
static size_t line_start, line_end, cut;

size_t port_read(uint8_t *bytes, size_t capacity) {
    size_t count = line_end - line_start;
    count = count < capacity ? count : capacity;
    count = count < cut ? count : cut;
    memcpy(bytes, line + line_start, count);
    line_start += count;
    return count;
}

/* Whatever came in, what goes out is one good packet of whole fields. */
void port_write(const uint8_t *bytes, size_t count) {
    static uint32_t buffer[LONGEST_PART / 4];
    doa_wire_decoder decoder;
    doa_wire_packet packet;
    size_t taken;
    doa_wire_decoder_init(&decoder, buffer, sizeof buffer);
    if (doa_wire_decode(&decoder, bytes, count, &taken, &packet) != DOA_OK || taken != count) {
        abort();
    }
    doa_wire_reader reader = {packet.part, packet.length};
    doa_wire_field field;
    doa_status status;
    while ((status = doa_wire_read(&reader, &field)) == DOA_OK) {
    }
    if (status != DOA_PENDING) {
        abort();
    }
}

uint32_t port_clock(void) {
    return 0;
}

uint32_t port_stack_used(void) {
    return 0;
}

static device_listener *listener;
static int blocks_played;

static void start(device_listener *to) {
    if (listener) {
        abort();
    }
    listener = to;
}

static void stop(void) {
    listener = NULL;
}

static int poll_line(int idle) {
    static const int16_t wave[8] = {0, 7, 10, 7, 0, -7, -10, -7};
    int16_t block[BLOCK_SAMPLES][4];
    if (!idle || !listener) {
        return 0;
    }
    blocks_played++;
    for (int i = 0; i < BLOCK_SAMPLES * 4; i++) {
        const int loudness = blocks_played % 8 == 4 ? 1000 : 0;
        block[i / 4][i % 4] = (int16_t)(loudness * wave[(i / 4 * 3 + i % 2) % 8] + i * i % 13);
    }
    if (blocks_played > MOST_BLOCKS) {
        device_hear_end(listener);
    } else if (blocks_played == MOST_BLOCKS / 2 + 1) {
        device_hear_gap(listener, 1000);
    } else {
        device_hear(listener, block, BLOCK_SAMPLES);
    }
    return blocks_played % 5 == 0 && line_start < line_end;
}

static const port_adc adc = {{4, DOA_FORMAT_INT16, 16000, 1}, start, stop, poll_line};

static void frame_packets(const uint8_t *data, size_t size) {
    for (uint32_t sequence = 0; size >= 4; sequence++) {
        const uint8_t lies = data[1];
        const uint32_t asked = data[2] | (uint32_t)data[3] << 8;
        const uint32_t length = asked < size - 4 ? asked : (uint32_t)(size - 4);
        sequence -= lies & 3;
        const uint32_t offset = (lies >> 2 & 7) * 4u, rest = (uint32_t)(lies >> 5) << (lies >> 4);
        const doa_wire_packet packet = {data[0], 0,      sequence, offset + length + rest,
                                        offset,  length, data + 4};
        size_t bytes;
        if (DOA_WIRE_ENCODED_BYTES(length) > sizeof line - line_end ||
            doa_wire_encode(&packet, line + line_end, DOA_WIRE_ENCODED_BYTES(length), &bytes)) {
            return;
        }
        line_end += bytes;
        data += 4 + length;
        size -= 4 + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 1 || size > sizeof line) {
        return 0;
    }
    line_start = line_end = 0;
    blocks_played = 0;
    cut = data[0] / 2u + 1;
    if (data[0] % 2) {
        frame_packets(data + 1, size - 1);
    } else {
        memcpy(line, data + 1, line_end = size - 1);
    }
    uint8_t *memory = malloc(MEMORY_BYTES);
    device_run(&(port_description){"fuzz", 1, 0, 4096, 4096, memory + 1, MEMORY_BYTES - 1, &adc});
    if (listener) {
        abort();
    }
    free(memory);
    return 0;
}
