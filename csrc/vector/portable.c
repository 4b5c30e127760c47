/* The primitives in plain C: a vector is one complex number. */
#include <math.h>

#include "complex_math.h"
#include "vector/vector.h"

typedef doa_complex vec;
#define VEC_FLOATS 2
#if DOA_SMALL
#define VEC_TILE 1 /* smaller tiles are slower, and take less flash */
#define VEC_FEW_REGISTERS
#else
#define VEC_TILE 2 /* with four columns, this fills the 32 registers of a Cortex-M's FPU */
#endif
#define VEC_FUNCTION
#define VEC_TABLE doa_vector_portable

#define vec_pair c_make
#define vec_add c_add
#define vec_sub c_sub

static inline vec vec_load(const float *p, int n) {
    return c_make(p[0], n > 1 ? p[1] : 0);
}

static inline void vec_store(float *p, vec v, int n) {
    p[0] = v.re;
    if (n > 1) {
        p[1] = v.im;
    }
}

static inline vec vec_splat(float x) {
    return c_make(x, x);
}

static inline vec vec_mul(vec a, vec b) {
    return c_make(a.re * b.re, a.im * b.im);
}

static inline vec vec_fma(vec a, vec b, vec c) {
    return c_make(a.re * b.re + c.re, a.im * b.im + c.im);
}

static inline vec vec_fma_scalar(vec a, float x, vec c) {
    return vec_fma(a, vec_splat(x), c);
}

/* A Cortex-M4 has no rounding instruction, and -ffast-math would cancel the usual trick of adding
 * and subtracting a large number. The value must be finite and less than 2^31 in size. */
static inline float nearest_whole(float value) {
    return (float)(int32_t)(value + copysignf(0.5f, value));
}

static inline vec vec_round(vec a) {
    return c_make(nearest_whole(a.re), nearest_whole(a.im));
}

static inline vec vec_turn(vec a, int back) {
    return back ? c_make(a.im, -a.re) : c_make(-a.im, a.re);
}

static inline float vec_sum(vec a) {
    return a.re + a.im;
}

#include "vector/primitives.inc"
