#include "vector/int8.h"

#if defined(DOA_HAVE_NEON)
#include <arm_neon.h>

static inline int32x4_t add_products(int32x4_t parts, int8x16_t weights, int8x16_t x) {
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(parts, weights, x);
#else
    const int16x8_t low = vmull_s8(vget_low_s8(weights), vget_low_s8(x));
    return vpadalq_s16(parts, vmlal_high_s8(low, weights, x));
#endif
}

/* Each of the four vectors holds one output, in four parts. */
static inline void finish_four(const doa_strip *strip, int n, int first, const int32x4_t parts[4]) {
    int32x4_t sum = vpaddq_s32(vpaddq_s32(parts[0], parts[1]), vpaddq_s32(parts[2], parts[3]));
    sum = vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(sum),
                                          vreinterpretq_u32_s8(vld1q_s8(strip->bias + 4 * first))));
    const int place = n * strip->across + first;
    if (strip->sums) {
        vst1q_s32(strip->sums + place, sum);
        return;
    }
    const int32x4_t multiplier = vreinterpretq_s32_s8(vld1q_s8(strip->multiplier + 4 * first));
    const int32x2_t low = vrshrn_n_s64(vmull_s32(vget_low_s32(sum), vget_low_s32(multiplier)), 32);
    const int16x4_t level = vqmovn_s32(vrshrn_high_n_s64(low, vmull_high_s32(sum, multiplier), 32));
    const int8x8_t small = vmax_s8(vqmovn_s16(vcombine_s16(level, level)), vdup_n_s8(0));
    const int32_t four = vget_lane_s32(vreinterpret_s32_s8(small), 0);
    memcpy(strip->activations + place, &four, sizeof four);
}

void doa_strip_neon(const doa_strip *strip) {
    for (int n = 0; n < strip->count; n++) {
        int32x4_t parts[DOA_INT8_TILE] = {{0}};
        for (int i = 0; i < strip->depth; i += DOA_INT8_TILE) {
            const int8x16_t x = vld1q_s8(strip->inputs + n * strip->depth + i);
#pragma GCC unroll 16
            for (int row = 0; row < DOA_INT8_TILE; row++) {
                const int8x16_t weights = vld1q_s8(strip->weights + (i + row) * DOA_INT8_TILE);
                parts[row] = add_products(parts[row], weights, x);
            }
        }
#pragma GCC unroll 4
        for (int first = 0; first < DOA_INT8_TILE; first += 4) {
            finish_four(strip, n, first, parts + first);
        }
    }
}

#elif defined(DOA_HAVE_HELIUM)
#include <arm_mve.h>

#define INLINE __attribute__((always_inline)) static inline

/* Each sum needs an even register (Te), and the loop's count takes the last of them. From
 * intrinsics, GCC moves sums in and out of odd registers and does not use the loads' offsets. */
#define ROW(sum, offset)                                                                           \
    "vldrb.8 q1, [%[weights], #" #offset "]\n vmladava.s8 %[" #sum "], q1, q0\n"
#define FIVE_ROWS ROW(a, 0) ROW(b, 16) ROW(c, 32) ROW(d, 48) ROW(e, 64)
#define FOR_EACH_TILE(rows, ...)                                                                   \
    __asm__("dls lr, %[tiles]\n 1: vldrb.8 q0, [%[input]], #16\n" rows                             \
            "add %[weights], #256\n le lr, 1b"                                                     \
            : [a] "+Te"(a), [b] "+Te"(b), [c] "+Te"(c), [d] "+Te"(d), [e] "+Te"(e), __VA_ARGS__    \
            : [tiles] "r"(tiles)                                                                   \
            : "lr", "q0", "q1", "memory")

/* The stores are volatile, or the sums would be shuffled into a vector first. */
INLINE void some_rows(const int8_t *weights, const int8_t *input, unsigned tiles, int rows,
                      volatile int32_t *dots) {
    int32_t a = 0, b = 0, c = 0, d = 0, e = 0, f = 0;
    if (rows == 6) {
        FOR_EACH_TILE(
            FIVE_ROWS ROW(f, 80), [f] "+Te"(f), [weights] "+r"(weights), [input] "+r"(input));
        dots[5] = f;
    } else {
        FOR_EACH_TILE(FIVE_ROWS, [weights] "+r"(weights), [input] "+r"(input));
    }
    dots[0] = a;
    dots[1] = b;
    dots[2] = c;
    dots[3] = d;
    dots[4] = e;
}

__attribute__((noinline)) static void all_rows(const int8_t *weights, const int8_t *input,
                                               unsigned tiles, int32_t dots[DOA_INT8_TILE]) {
    some_rows(weights, input, tiles, 6, dots);
    some_rows(weights + 6 * DOA_INT8_TILE, input, tiles, 5, dots + 6);
    some_rows(weights + 11 * DOA_INT8_TILE, input, tiles, 5, dots + 11);
}

INLINE int32x4_t load_words(const int8_t *bytes, int first) {
    return vreinterpretq_s32_s8(vldrbq_s8(bytes + 4 * first));
}

void doa_strip_helium(const doa_strip *strip) {
    for (int n = 0; n < strip->count; n++) {
        int32_t dots[DOA_INT8_TILE];
        all_rows(strip->weights, strip->inputs + n * strip->depth,
                 (unsigned)strip->depth / DOA_INT8_TILE, dots);
        const int8_t *bias = strip->bias, *multiplier = strip->multiplier;
        if (strip->sums) {
            for (int first = 0; first < DOA_INT8_TILE; first += 4) {
                const int32x4_t sum = vaddq_s32(vldrwq_s32(dots + first), load_words(bias, first));
                vstrwq_s32(strip->sums + n * strip->across + first, sum);
            }
            continue;
        }
        int8_t *activations = strip->activations + n * strip->across;
        const int32x4_t zero = vdupq_n_s32(0), top = vdupq_n_s32(DOA_INT8_TOP);
#pragma GCC unroll 4
        for (int first = 0; first < DOA_INT8_TILE; first += 4) {
            const int32x4_t sum = vaddq_s32(vldrwq_s32(dots + first), load_words(bias, first));
            const int32x4_t level = vrmulhq_s32(sum, load_words(multiplier, first));
            vstrbq_s32(activations + first, vminq_s32(vmaxq_s32(level, zero), top));
        }
    }
}
#endif
