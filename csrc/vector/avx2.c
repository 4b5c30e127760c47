#include "vector/vector.h"

#ifdef DOA_HAVE_X86
#include <immintrin.h>

typedef __m256 vec;
#define VEC_FLOATS 8
#define VEC_TILE 2
#define VEC_WIDE
#define VEC_FUNCTION __attribute__((target("avx2,fma")))
#define VEC_TABLE doa_vector_avx2

#define vec_splat _mm256_set1_ps
#define vec_pair(re, im) _mm256_setr_ps(re, im, re, im, re, im, re, im)
#define vec_add _mm256_add_ps
#define vec_sub _mm256_sub_ps
#define vec_mul _mm256_mul_ps
#define vec_fma _mm256_fmadd_ps
#define vec_fma_scalar(a, x, c) vec_fma(a, vec_splat(x), c)
#define vec_round(a) _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)

VEC_FUNCTION static inline __m256i first(int n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

VEC_FUNCTION static inline vec vec_load(const float *p, int n) {
    return n == VEC_FLOATS ? _mm256_loadu_ps(p) : _mm256_maskload_ps(p, first(n));
}

VEC_FUNCTION static inline void vec_store(float *p, vec v, int n) {
    if (n == VEC_FLOATS) {
        _mm256_storeu_ps(p, v);
    } else {
        _mm256_maskstore_ps(p, first(n), v);
    }
}

/* The sign's mask is made from integers, because -ffast-math takes -0.0 for 0.0. */
VEC_FUNCTION static inline vec vec_turn(vec a, int back) {
    const __m256i sign = _mm256_set1_epi64x(back ? INT64_MIN : (int64_t)1 << 31);
    const __m256i swapped = _mm256_castps_si256(_mm256_shuffle_ps(a, a, 0xB1));
    return _mm256_castsi256_ps(_mm256_xor_si256(swapped, sign));
}

VEC_FUNCTION static inline float vec_sum(vec a) {
    __m128 sum = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
    return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

#define vec_sums both_sums
VEC_FUNCTION static inline doa_complex both_sums(vec re, vec im) {
    const vec pairs = vec_add(_mm256_unpacklo_ps(re, im), _mm256_unpackhi_ps(re, im));
    __m128 sum = _mm_add_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1));
    sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
    return (doa_complex){sum[0], sum[1]};
}

#include "vector/primitives.inc"
#endif
