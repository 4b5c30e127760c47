#include "vector/vector.h"

#ifdef DOA_HAVE_NEON
#include <arm_neon.h>

typedef float32x4_t vec;
#define VEC_FLOATS 4
#define VEC_TILE 3
#define VEC_WIDE
#define VEC_FUNCTION
#define VEC_TABLE doa_vector_neon

#define vec_splat vdupq_n_f32
#define vec_add vaddq_f32
#define vec_sub vsubq_f32
#define vec_mul vmulq_f32
#define vec_fma(a, b, c) vfmaq_f32(c, a, b)
#define vec_fma_scalar(a, x, c) vfmaq_n_f32(c, a, x)
#define vec_round vrndnq_f32
#define vec_sum vaddvq_f32

static inline vec vec_load(const float *p, int n) {
    if (n == VEC_FLOATS) {
        return vld1q_f32(p);
    }
    const float lanes[VEC_FLOATS] = {p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0};
    return vld1q_f32(lanes);
}

static inline void vec_store(float *p, vec v, int n) {
    if (n == VEC_FLOATS) {
        vst1q_f32(p, v);
        return;
    }
    float lanes[VEC_FLOATS];
    vst1q_f32(lanes, v);
    for (int i = 0; i < n; i++) {
        p[i] = lanes[i];
    }
}

static inline vec vec_pair(float re, float im) {
    const float lanes[VEC_FLOATS] = {re, im, re, im};
    return vld1q_f32(lanes);
}

static inline vec vec_turn(vec a, int back) {
    return vmulq_f32(vrev64q_f32(a), back ? vec_pair(1, -1) : vec_pair(-1, 1));
}

#include "vector/primitives.inc"
#endif
