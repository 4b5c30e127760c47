#include "vector/vector.h"

#ifdef DOA_HAVE_X86
#include <immintrin.h>

typedef __m512 vec;
#define VEC_FLOATS 16
#define VEC_TILE 3
#define VEC_WIDE
#define VEC_FUNCTION __attribute__((target("avx512f,avx2,fma")))
#define VEC_TABLE doa_vector_avx512

#define FIRST(n) ((__mmask16)((1u << (n)) - 1))
#define vec_load(p, n) _mm512_maskz_loadu_ps(FIRST(n), p)
#define vec_store(p, v, n) _mm512_mask_storeu_ps(p, FIRST(n), v)
#define vec_splat _mm512_set1_ps
#define vec_pair(re, im) _mm512_set4_ps(im, re, im, re)
#define vec_add _mm512_add_ps
#define vec_sub _mm512_sub_ps
#define vec_mul _mm512_mul_ps
#define vec_fma _mm512_fmadd_ps
#define vec_fma_scalar(a, x, c) vec_fma(a, vec_splat(x), c)
#define vec_round(a) _mm512_cvtepi32_ps(_mm512_cvt_roundps_epi32(a, _MM_FROUND_NO_EXC))
#define vec_sum _mm512_reduce_add_ps

/* The sign's mask is made from integers, because -ffast-math takes -0.0 for 0.0. */
VEC_FUNCTION static inline vec vec_turn(vec a, int back) {
    const __m512i sign = _mm512_set1_epi64(back ? INT64_MIN : (int64_t)1 << 31);
    const __m512i swapped = _mm512_castps_si512(_mm512_shuffle_ps(a, a, 0xB1));
    return _mm512_castsi512_ps(_mm512_xor_si512(swapped, sign));
}

#include "vector/primitives.inc"
#endif
