/* Words at any alignment. Field values are used in place, so the target must be little-endian. */
#ifndef DOA_LITTLE_ENDIAN_H
#define DOA_LITTLE_ENDIAN_H

#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the wire protocol needs a little-endian target"
#endif

static inline uint32_t doa_load32(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline void doa_store32(uint8_t *bytes, uint32_t word) {
    memcpy(bytes, &word, sizeof word);
}

#endif
