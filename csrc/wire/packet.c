/* Packets: a header, a part of a message and a CRC-32, in COBS between two zero bytes. */
#include <string.h>

#include "crc32.h"
#include "doa/wire.h"
#include "wire/little_endian.h"

#define CRC_BYTES 4
#define FULL_BLOCK 255 /* the COBS code of 254 bytes with no zero after them */

void doa_wire_decoder_init(doa_wire_decoder *decoder, void *buffer, size_t bytes) {
    memset(decoder, 0, sizeof *decoder);
    decoder->buffer = (uint8_t *)buffer;
    decoder->capacity = bytes;
}

static void append(doa_wire_decoder *decoder, const uint8_t *bytes, size_t count) {
    if (count > decoder->capacity - decoder->used) {
        decoder->overflowed = 1;
        return;
    }
    memcpy(decoder->buffer + decoder->used, bytes, count);
    decoder->used += count;
}

static doa_wire_drop check(const doa_wire_decoder *decoder) {
    if (decoder->overflowed) {
        return DOA_DROP_OVERSIZE;
    }
    if (decoder->block_left || decoder->used < DOA_WIRE_HEADER_BYTES + CRC_BYTES) {
        return DOA_DROP_FRAMING;
    }
    const size_t covered = decoder->used - CRC_BYTES;
    if (doa_crc32(decoder->buffer, covered) != doa_load32(decoder->buffer + covered)) {
        return DOA_DROP_CHECKSUM;
    }
    if (decoder->buffer[0] != DOA_WIRE_VERSION) {
        return DOA_DROP_VERSION;
    }
    const uint32_t total = doa_load32(decoder->buffer + 8);
    const uint32_t offset = doa_load32(decoder->buffer + 12);
    const uint32_t length = doa_load32(decoder->buffer + 16);
    if (length != covered - DOA_WIRE_HEADER_BYTES || offset > total || length > total - offset) {
        return DOA_DROP_LENGTH;
    }
    return DOA_DROP_CAUSES;
}

static doa_status finish(doa_wire_decoder *decoder, doa_wire_packet *packet) {
    const doa_wire_drop cause = check(decoder);
    decoder->used = 0;
    decoder->block_code = decoder->block_left = decoder->overflowed = 0;
    if (cause != DOA_DROP_CAUSES) {
        decoder->dropped[cause]++;
        return cause == DOA_DROP_VERSION ? DOA_ERROR_PROTOCOL_VERSION : DOA_ERROR_MESSAGE;
    }
    const uint8_t *header = decoder->buffer;
    packet->type = header[1];
    packet->ticket = (uint16_t)(doa_load32(header) >> 16);
    packet->sequence = doa_load32(header + 4);
    packet->total = doa_load32(header + 8);
    packet->offset = doa_load32(header + 12);
    packet->length = doa_load32(header + 16);
    packet->part = header + DOA_WIRE_HEADER_BYTES;
    return DOA_OK;
}

doa_status doa_wire_decode(doa_wire_decoder *decoder, const uint8_t *input, size_t bytes,
                           size_t *taken, doa_wire_packet *packet) {
    static const uint8_t zero = 0;
    if (!decoder || !decoder->buffer || !input || !taken || !packet) {
        return DOA_ERROR_ARGUMENT;
    }
    for (size_t at = 0; at < bytes;) {
        if (input[at] == 0) {
            at++;
            if (decoder->block_code) {
                *taken = at;
                return finish(decoder, packet);
            }
        } else if (decoder->block_left) {
            size_t run = bytes - at < decoder->block_left ? bytes - at : decoder->block_left;
            const uint8_t *delimiter = (const uint8_t *)memchr(input + at, 0, run);
            run = delimiter ? (size_t)(delimiter - (input + at)) : run;
            append(decoder, input + at, run);
            decoder->block_left = (uint8_t)(decoder->block_left - run);
            at += run;
        } else {
            if (decoder->block_code && decoder->block_code != FULL_BLOCK) {
                append(decoder, &zero, 1);
            }
            decoder->block_code = input[at++];
            decoder->block_left = (uint8_t)(decoder->block_code - 1);
        }
    }
    *taken = bytes;
    return DOA_PENDING;
}

/* COBS adds a byte for each 254, so the packet is laid out at the end of the output and encoded
 * toward the start without being overtaken. */
doa_status doa_wire_encode(const doa_wire_packet *packet, uint8_t *output, size_t capacity,
                           size_t *bytes) {
    if (!packet || !output || !bytes || (packet->length && !packet->part)) {
        return DOA_ERROR_ARGUMENT;
    }
    if (packet->length > DOA_WIRE_MAX_PART || capacity < DOA_WIRE_ENCODED_BYTES(packet->length)) {
        return DOA_ERROR_WORKSPACE;
    }
    const size_t covered = DOA_WIRE_HEADER_BYTES + packet->length;
    uint8_t *plain = output + capacity - 1 - CRC_BYTES - covered;
    if (packet->length) {
        memmove(plain + DOA_WIRE_HEADER_BYTES, packet->part, packet->length);
    }
    doa_store32(plain,
                DOA_WIRE_VERSION | (uint32_t)packet->type << 8 | (uint32_t)packet->ticket << 16);
    doa_store32(plain + 4, packet->sequence);
    doa_store32(plain + 8, packet->total);
    doa_store32(plain + 12, packet->offset);
    doa_store32(plain + 16, packet->length);
    doa_store32(plain + covered, doa_crc32(plain, covered));

    size_t code_at = 1, end = 2;
    output[0] = 0;
    for (size_t i = 0; i < covered + CRC_BYTES; i++) {
        const uint8_t byte = plain[i];
        if (byte) {
            output[end++] = byte;
        }
        if (!byte || end - code_at == FULL_BLOCK) {
            output[code_at] = (uint8_t)(end - code_at);
            code_at = end++;
        }
    }
    output[code_at] = (uint8_t)(end - code_at);
    output[end++] = 0;
    *bytes = end;
    return DOA_OK;
}
