/* Plain C, with the DSP instructions of the Cortex-M4 and M7 where the compiler has them. */
#include "vector/int8.h"

#define ROWS 4

#if defined(__ARM_FEATURE_SIMD32) && defined(__GNUC__)
#include <arm_acle.h>

/* Compilers do not merge a rotation into __sxtb16. */
static inline int32_t odd_bytes(int32_t word) {
    int32_t halves;
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(halves) : "r"(word));
    return halves;
}

static inline void add_tile(const int8_t *weights, const int8_t *input, int32_t dots[ROWS]) {
#pragma GCC unroll 4
    for (int word = 0; word < 4; word++) {
        const int32_t x = doa_word_at(input, word), even = __sxtb16(x), odd = odd_bytes(x);
#pragma GCC unroll 4
        for (int row = 0; row < ROWS; row++) {
            const int32_t w = doa_word_at(weights, 4 * row + word);
            dots[row] = __smlad(odd_bytes(w), odd, __smlad(__sxtb16(w), even, dots[row]));
            __asm__ volatile("" : "+r"(dots[row])::"memory"); /* early loads would spill */
        }
    }
}
#else
static inline void add_tile(const int8_t *weights, const int8_t *input, int32_t dots[ROWS]) {
    for (int row = 0; row < ROWS; row++) {
#pragma GCC unroll 1 /* GCC vectorises this only while it is a loop */
        for (int i = 0; i < DOA_INT8_TILE; i++) {
            dots[row] += weights[DOA_INT8_TILE * row + i] * input[i];
        }
    }
}
#endif

static int8_t activation(int32_t sum, int32_t multiplier) {
    const int64_t scaled = (int64_t)sum * multiplier + ((int64_t)1 << 31);
    const int32_t level = scaled < 0 ? 0 : (int32_t)(scaled >> 32);
    return (int8_t)(level < DOA_INT8_TOP ? level : DOA_INT8_TOP);
}

static void some_rows(const doa_strip *strip, int n, int first) {
    const int8_t *weights = strip->weights + first * DOA_INT8_TILE;
    const int8_t *input = strip->inputs + n * strip->depth, *end = input + strip->depth;
    int32_t dots[ROWS] = {0};
    for (; input < end; input += DOA_INT8_TILE, weights += DOA_TILE_BYTES) {
        add_tile(weights, input, dots);
    }
    const int32_t totals[ROWS] = {dots[0], dots[1], dots[2], dots[3]}; /* dots stay in registers */
    for (int row = first; row < first + ROWS; row++) {
        const int32_t sum =
            (int32_t)((uint32_t)totals[row - first] + (uint32_t)doa_word_at(strip->bias, row));
        const int place = n * strip->across + row;
        if (strip->sums) {
            strip->sums[place] = sum;
        } else {
            strip->activations[place] = activation(sum, doa_word_at(strip->multiplier, row));
        }
    }
}

void doa_strip_portable(const doa_strip *strip) {
    for (int n = 0; n < strip->count; n++) {
        for (int first = 0; first < DOA_INT8_TILE; first += ROWS) {
            some_rows(strip, n, first);
        }
    }
}
