#include "vector/int8.h"

#ifdef DOA_HAVE_X86
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define VNNI __attribute__((target("avx512f,avx512vnni")))
#define INLINE __attribute__((always_inline)) static inline
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 8")
#endif
#define HALF ((int64_t)1 << 31)
#define TOGETHER 6 /* inputs whose sums fit in AVX-512's registers */

AVX2 INLINE __m256i load256(const void *bytes) {
    return _mm256_loadu_si256((const __m256i_u *)bytes);
}

/* Each of the four vectors holds two outputs, each in four parts. */
AVX2 INLINE void finish_eight(const doa_strip *strip, int n, int first, const __m256i parts[4]) {
    __m256i sum = _mm256_hadd_epi32(_mm256_hadd_epi32(parts[0], parts[1]),
                                    _mm256_hadd_epi32(parts[2], parts[3]));
    sum = _mm256_permutevar8x32_epi32(sum, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    sum = _mm256_add_epi32(sum, load256(strip->bias + 4 * first));
    const int place = n * strip->across + first;
    if (strip->sums) {
        _mm256_storeu_si256((__m256i_u *)(strip->sums + place), sum);
        return;
    }
    const __m256i multiplier = load256(strip->multiplier + 4 * first);
    const __m256i half = _mm256_set1_epi64x(HALF);
    const __m256i even = _mm256_add_epi64(_mm256_mul_epi32(sum, multiplier), half);
    const __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(sum, 32), _mm256_srli_epi64(multiplier, 32)), half);
    const __m256i level = _mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
    __m128i small =
        _mm_packs_epi32(_mm256_castsi256_si128(level), _mm256_extracti128_si256(level, 1));
    small = _mm_max_epi8(_mm_packs_epi16(small, small), _mm_setzero_si128());
    _mm_storel_epi64((__m128i_u *)(strip->activations + place), small);
}

AVX2 void doa_strip_avx2(const doa_strip *strip) {
    const __m256i ones = _mm256_set1_epi16(1);
    for (int n = 0; n < strip->count; n++) {
        const int8_t *input = strip->inputs + n * strip->depth;
        __m256i parts[8] = {{0}};
        for (int i = 0; i < strip->depth; i += DOA_INT8_TILE) {
            const int8_t *tile = strip->weights + i * DOA_INT8_TILE;
            const __m256i x =
                _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)(input + i)));
            UNROLL for (int k = 0; k < 8; k++) {
                const __m256i pairs = _mm256_maddubs_epi16(x, load256(tile + 32 * k));
                parts[k] = _mm256_add_epi32(parts[k], _mm256_madd_epi16(pairs, ones));
            }
        }
        finish_eight(strip, n, 0, parts);
        finish_eight(strip, n, 8, parts + 4);
    }
}

/* Each of the four vectors holds four outputs, each in four parts. */
VNNI INLINE __m512i add_parts(const __m512i parts[4]) {
    const __m512i low = _mm512_add_epi32(_mm512_unpacklo_epi32(parts[0], parts[1]),
                                         _mm512_unpackhi_epi32(parts[0], parts[1]));
    const __m512i high = _mm512_add_epi32(_mm512_unpacklo_epi32(parts[2], parts[3]),
                                          _mm512_unpackhi_epi32(parts[2], parts[3]));
    const __m512i first =
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 16, 20, 24, 28, 17, 21, 25, 29);
    const __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(2));
    return _mm512_add_epi32(_mm512_permutex2var_epi32(low, first, high),
                            _mm512_permutex2var_epi32(low, second, high));
}

VNNI INLINE void finish_sixteen(const doa_strip *strip, int n, __m512i sum) {
    sum = _mm512_add_epi32(sum, _mm512_loadu_si512(strip->bias));
    if (strip->sums) {
        _mm512_storeu_si512(strip->sums + n * strip->across, sum);
        return;
    }
    const __m512i multiplier = _mm512_loadu_si512(strip->multiplier);
    const __m512i half = _mm512_set1_epi64(HALF);
    const __m512i even = _mm512_add_epi64(_mm512_mul_epi32(sum, multiplier), half);
    const __m512i odd = _mm512_add_epi64(
        _mm512_mul_epi32(_mm512_srli_epi64(sum, 32), _mm512_srli_epi64(multiplier, 32)), half);
    const __m512i level = _mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
    _mm_storeu_si128((__m128i_u *)(strip->activations + n * strip->across),
                     _mm512_cvtsepi32_epi8(_mm512_max_epi32(level, _mm512_setzero_si512())));
}

VNNI INLINE void some_inputs(const doa_strip *strip, int first, int count) {
    __m512i dots[TOGETHER], parts[TOGETHER][4];
    UNROLL for (int n = 0; n < count; n++) {
        parts[n][0] = parts[n][1] = parts[n][2] = parts[n][3] = _mm512_setzero_si512();
    }
    const ptrdiff_t depth = strip->depth;
    const int8_t *tile = strip->weights, *input = strip->inputs + first * depth;
    const int8_t *end = input + depth;
    do {
        __m512i weights[4];
        UNROLL for (int k = 0; k < 4; k++) {
            weights[k] = _mm512_loadu_si512(tile + 64 * k);
        }
        UNROLL for (int n = 0; n < count; n++) {
            const __m512i x =
                _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i_u *)(input + n * depth)));
            UNROLL for (int k = 0; k < 4; k++) {
                /* With the intrinsic, GCC copies each sum to another register and back. */
                __asm__("vpdpbusd %2, %1, %0" : "+v"(parts[n][k]) : "v"(x), "v"(weights[k]));
            }
        }
        tile += DOA_TILE_BYTES;
        input += DOA_INT8_TILE;
    } while (input < end);
    UNROLL for (int n = 0; n < count; n++) {
        dots[n] = add_parts(parts[n]);
        __asm__ volatile("" : "+v"(dots[n])); /* frees the parts' registers before any branch */
    }
    UNROLL for (int n = 0; n < count; n++) {
        finish_sixteen(strip, first + n, dots[n]);
    }
}

/* Apart, so that a single input does not pay for its set-up. */
VNNI __attribute__((noinline)) static void many_inputs(const doa_strip *strip, int count) {
    const doa_strip own = *strip; /* which no store of a result can change */
    for (int n = 0; n < count; n += TOGETHER) {
        some_inputs(&own, n, TOGETHER);
    }
}

VNNI void doa_strip_vnni(const doa_strip *strip) {
    int n = strip->count / TOGETHER * TOGETHER;
    if (n > 0) {
        many_inputs(strip, n);
    }
    for (; n < strip->count; n++) {
        some_inputs(strip, n, 1);
    }
}
#endif
