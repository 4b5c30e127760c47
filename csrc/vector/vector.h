/* The few primitives that all floating-point vector code is confined to. Matrices are column-major.
 * Nothing is read or written past a column's last row, and nothing needs alignment. */
#ifndef DOA_VECTOR_H
#define DOA_VECTOR_H

#include "doa/common.h"

/* 1 keeps only the method auto and the best back end, so that the linker drops the others. */
#ifndef DOA_SMALL
#define DOA_SMALL 0
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define DOA_HAVE_X86
#elif defined(__ARM_NEON) && defined(__aarch64__)
#define DOA_HAVE_NEON
#elif defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define DOA_HAVE_HELIUM
#endif

typedef enum { DOA_PRODUCT_COMPLEX, DOA_PRODUCT_CONJUGATE, DOA_PRODUCT_REAL } doa_product_kind;

/* c = add + scale a b, in complex numbers, with b conjugated, or in real numbers. Sizes and steps
 * count elements of that type. b may be laid out either way: b[k, j] is at k b_down + j b_across.
 */
typedef struct {
    doa_product_kind kind;
    int rows, columns, depth; /* the depth is 1 or more */
    const void *a;
    int a_across;
    const void *b;
    int b_down, b_across;
    const void *add; /* laid out as c, which it may be; null for zero */
    void *c;
    int c_across;
    float scale;
    int lower; /* only the diagonal and below is needed; some of the rest is overwritten */
} doa_product;

/* Points in space, with each coordinate stored twice so that it lines up with complex values. */
typedef struct {
    int count;
    const doa_complex *axis[3];
} doa_places;

/* One block of a polyphase filter, on rows of width floats, for each row j in rising order:
 * sums[j] = sums[j + shift] + the sum over k < depth of taps[k rows + j] inputs[k]. */
typedef struct {
    int rows, depth, width, shift;
    const float *taps, *inputs;
    float *sums;
} doa_filter_block;

typedef struct {
    void (*multiply)(const doa_product *product);

    /* c[i + j c_across] = a_i^H b_j, for columns a_i and b_j of the given depth. With lower set,
     * only for i >= j. */
    void (*inner)(int rows, int columns, int depth, const doa_complex *a, const doa_complex *b,
                  doa_complex *c, int c_across, int lower);

    /* sums[j] = Re a_j^H b_j */
    void (*dots)(int columns, int depth, const doa_complex *a, const doa_complex *b, float *sums);

    /* sums[i] += a[i] */
    void (*accumulate)(int count, const doa_complex *a, doa_complex *sums);

    /* sums[i] += a_ij b_ij over the columns j, for the real and the imaginary parts apart */
    void (*row_dots)(int rows, int columns, const doa_complex *a, const doa_complex *b,
                     doa_complex *sums);

    /* For each row a of a rows x size matrix, and a Hermitian h that is read on and below its
     * diagonal: adds to even and odd. With the real and imaginary part of each summed,
     * a^H h a = 2 (even + odd), and the conjugate of a gives 2 (even - odd). */
    void (*forms)(int rows, int size, const doa_complex *a, const doa_complex *h, doa_complex *even,
                  doa_complex *odd);

    /* a[m, n] = exp(j 2 pi place_m . wave_n). Which of the two are sensors makes no difference. */
    void (*steer)(const doa_places *places, const doa_places *waves, doa_complex *a);

    /* d[m] = j (place_m . change) a[m] */
    void (*slope)(const doa_places *places, const float change[3], const doa_complex *a,
                  doa_complex *d);

    void (*filter)(const doa_filter_block *block);
} doa_vector;

/* The primitives of a back end, or null where it is not available. */
const doa_vector *doa_vector_for(doa_backend backend);

extern const doa_vector doa_vector_portable, doa_vector_avx2, doa_vector_avx512, doa_vector_neon,
    doa_vector_helium;

/* The product c = a b of dense complex matrices, for the caller to adjust and run. */
static inline doa_product doa_times(int rows, int columns, int depth, const doa_complex *a,
                                    const doa_complex *b, doa_complex *c) {
    const doa_product product = {
        DOA_PRODUCT_COMPLEX, rows, columns, depth, a, rows, b, 1, depth, NULL, c, rows, 1, 0};
    return product;
}

/* The same for c = a b^H, where b is columns x depth. */
static inline doa_product doa_times_adjoint(int rows, int columns, int depth, const doa_complex *a,
                                            const doa_complex *b, doa_complex *c) {
    doa_product product = doa_times(rows, columns, depth, a, b, c);
    product.kind = DOA_PRODUCT_CONJUGATE;
    product.b_down = columns;
    product.b_across = 1;
    return product;
}

#endif
