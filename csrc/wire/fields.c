/* Messages: a run of fields, each a tag, a length and a value padded to four bytes. */
#include <string.h>

#include "doa/wire.h"
#include "wire/little_endian.h"

#define FIELD_HEAD_BYTES 8

static size_t padded(size_t bytes) {
    return (bytes + 3) / 4 * 4;
}

doa_status doa_wire_read(doa_wire_reader *reader, doa_wire_field *field) {
    if (!reader || !field || (uintptr_t)reader->next % 4) {
        return DOA_ERROR_ARGUMENT;
    }
    if (reader->left == 0) {
        return DOA_PENDING;
    }
    if (reader->left < FIELD_HEAD_BYTES || reader->left % 4) {
        return DOA_ERROR_MESSAGE;
    }
    field->tag = doa_load32(reader->next);
    field->bytes = doa_load32(reader->next + 4);
    field->value = reader->next + FIELD_HEAD_BYTES;
    if (field->bytes > reader->left - FIELD_HEAD_BYTES) {
        return DOA_ERROR_MESSAGE;
    }
    reader->next += FIELD_HEAD_BYTES + padded(field->bytes);
    reader->left -= FIELD_HEAD_BYTES + padded(field->bytes);
    return DOA_OK;
}

doa_status doa_wire_find(doa_wire_reader message, const uint8_t *tags, int count,
                         doa_wire_field *fields) {
    if (!tags || !fields || count < 0) {
        return DOA_ERROR_ARGUMENT;
    }
    for (int i = 0; i < count; i++) {
        fields[i] = (doa_wire_field){tags[i], 0, NULL};
    }
    doa_wire_field field;
    doa_status status;
    while ((status = doa_wire_read(&message, &field)) == DOA_OK) {
        int i = 0;
        while (i < count && tags[i] != field.tag) {
            i++;
        }
        if (i == count || fields[i].value) {
            return DOA_ERROR_MESSAGE;
        }
        fields[i] = field;
    }
    return status == DOA_PENDING ? DOA_OK : status;
}

void *doa_wire_reserve(doa_wire_writer *writer, uint32_t tag, size_t bytes) {
    const size_t room = writer->capacity - writer->used;
    if (bytes > room || FIELD_HEAD_BYTES + padded(bytes) > room) {
        writer->overflowed = 1;
        return NULL;
    }
    uint8_t *field = writer->buffer + writer->used;
    doa_store32(field, tag);
    doa_store32(field + 4, (uint32_t)bytes);
    writer->used += FIELD_HEAD_BYTES + padded(bytes);
    return memset(field + FIELD_HEAD_BYTES, 0, padded(bytes));
}

void doa_wire_write(doa_wire_writer *writer, uint32_t tag, const void *value, size_t bytes) {
    void *place = doa_wire_reserve(writer, tag, bytes);
    if (place && bytes) {
        memcpy(place, value, bytes);
    }
}
