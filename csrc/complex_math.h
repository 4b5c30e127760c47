/* Arithmetic on doa_complex. C99's own complex type is optional in later standards, and its
 * product calls a slow library routine. */
#ifndef DOA_COMPLEX_MATH_H
#define DOA_COMPLEX_MATH_H

#include "doa/common.h"
#include "finite.h"

#define DOA_PI 3.14159265f
#define DOA_DEGREE (DOA_PI / 180)

static inline doa_complex c_make(float re, float im) {
    doa_complex z;
    z.re = re;
    z.im = im;
    return z;
}

static inline doa_complex c_conj(doa_complex a) {
    return c_make(a.re, -a.im);
}

static inline doa_complex c_add(doa_complex a, doa_complex b) {
    return c_make(a.re + b.re, a.im + b.im);
}

static inline doa_complex c_sub(doa_complex a, doa_complex b) {
    return c_make(a.re - b.re, a.im - b.im);
}

static inline doa_complex c_scale(doa_complex a, float factor) {
    return c_make(a.re * factor, a.im * factor);
}

static inline doa_complex c_mul(doa_complex a, doa_complex b) {
    return c_make(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* a conj(b) */
static inline doa_complex c_mul_conj(doa_complex a, doa_complex b) {
    return c_make(a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im);
}

/* |a|^2 */
static inline float c_norm(doa_complex a) {
    return a.re * a.re + a.im * a.im;
}

/* fminf and fmaxf are library calls on most targets. Neither argument may be NaN. */
static inline float doa_min(float a, float b) {
    return a < b ? a : b;
}

static inline float doa_max(float a, float b) {
    return a > b ? a : b;
}

static inline float doa_clamp(float value, float low, float high) {
    return doa_min(doa_max(value, low), high);
}

static inline int doa_fewer(int a, int b) {
    return a < b ? a : b;
}

static inline int doa_more(int a, int b) {
    return a > b ? a : b;
}

#endif
