#include "vector/vector.h"

#ifdef DOA_HAVE_HELIUM
#include <arm_mve.h>

typedef float32x4_t vec;
#define VEC_FLOATS 4
#define VEC_TILE (DOA_SMALL ? 1 : 2)
#define VEC_FEW_REGISTERS /* eight */
#define VEC_FUNCTION
#define VEC_TABLE doa_vector_helium

#define vec_splat vdupq_n_f32
#define vec_add vaddq_f32
#define vec_sub vsubq_f32
#define vec_mul vmulq_f32
#define vec_fma(a, b, c) vfmaq_f32(c, a, b)
#define vec_fma_scalar(a, x, c) vfmaq_n_f32(c, a, x)
#define vec_round vrndnq_f32

static inline vec vec_load(const float *p, int n) {
    return n == VEC_FLOATS ? vld1q_f32(p) : vldrwq_z_f32(p, vctp32q((uint32_t)n));
}

static inline void vec_store(float *p, vec v, int n) {
    if (n == VEC_FLOATS) {
        vst1q_f32(p, v);
    } else {
        vstrwq_p_f32(p, v, vctp32q((uint32_t)n));
    }
}

static inline vec vec_pair(float re, float im) {
    return (vec){re, im, re, im}; /* GCC 12 miscompiles a select under a constant predicate */
}

static inline vec vec_turn(vec a, int back) {
    return back ? vcaddq_rot270_f32(vec_splat(0), a) : vcaddq_rot90_f32(vec_splat(0), a);
}

#define VEC_HAS_COMPLEX_FMA
static inline vec vec_fma_complex(vec a, const float *z, int conjugate, vec c) {
    const uint32x4_t twice = {0, 1, 0, 1};
    const vec both = vldrwq_gather_shifted_offset_f32(z, twice);
    const vec half = vcmlaq_f32(c, both, a);
    return conjugate ? vcmlaq_rot270_f32(half, both, a) : vcmlaq_rot90_f32(half, both, a);
}

typedef vec vec_dot;
#define vec_dot_zero() vec_splat(0)

static inline vec vec_dot_add(vec a, vec b, vec sum) {
    return vcmlaq_rot270_f32(vcmlaq_f32(sum, a, b), a, b);
}

static inline doa_complex vec_dot_total(vec sum) {
    return (doa_complex){sum[0] + sum[2], sum[1] + sum[3]};
}

static inline float vec_sum(vec a) {
    return (vgetq_lane_f32(a, 0) + vgetq_lane_f32(a, 1)) +
           (vgetq_lane_f32(a, 2) + vgetq_lane_f32(a, 3));
}

#include "vector/primitives.inc"
#endif
