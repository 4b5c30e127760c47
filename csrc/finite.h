/* NaN and infinity, made and recognised by their bits.
 *
 * Firmware is often built with -ffast-math, under which a compiler assumes that neither exists: it
 * drops isfinite, and a comparison with NaN may come out either way. So the library tests with
 * these functions before it compares, and starts a search for a minimum from FLT_MAX. The unions
 * are volatile because a compiler that can follow the bits folds these tests away too. */
#ifndef DOA_FINITE_H
#define DOA_FINITE_H

#include <float.h>
#include <stdint.h>

#define DOA_INFINITY_BITS 0x7F800000u

typedef union {
    float value;
    uint32_t bits;
} doa_float_bits;

static inline uint32_t doa_magnitude_bits(float value) {
    const volatile doa_float_bits both = {.value = value};
    return both.bits & 0x7FFFFFFFu;
}

static inline int doa_is_finite(float value) {
    return doa_magnitude_bits(value) < DOA_INFINITY_BITS;
}

static inline int doa_is_nan(float value) {
    return doa_magnitude_bits(value) > DOA_INFINITY_BITS;
}

/* These two are false for NaN and infinity. */
static inline int doa_is_positive(float value) {
    return doa_is_finite(value) && value > 0;
}

static inline int doa_is_within(float value, float low, float high) {
    return doa_is_finite(value) && value >= low && value <= high;
}

/* These two are for storing in a result. Nothing may be computed from them. */
static inline float doa_nan(void) {
    const volatile doa_float_bits both = {.bits = DOA_INFINITY_BITS | 0x00400000u};
    return both.value;
}

static inline float doa_infinity(void) {
    const volatile doa_float_bits both = {.bits = DOA_INFINITY_BITS};
    return both.value;
}

#endif
