/* What the kernels share with each other and with the estimator. */
#ifndef DOA_KERNELS_INTERNAL_H
#define DOA_KERNELS_INTERNAL_H

#include "complex_math.h"
#include "doa/kernels.h"
#include "vector/vector.h"

/* A steering vector with less than this share of its energy outside the basis is no candidate:
 * the criterion there is a ratio of rounding errors. */
#define DOA_LEAST_FREE_SHARE 1e-3f

/* The criterion (15) from a^H residual a, a^H H a and a^H a. */
static inline float doa_criterion(float energy, float free_length, float length) {
    return free_length <= DOA_LEAST_FREE_SHARE * length ? 0 : energy / free_length;
}

static inline float doa_trace(int size, const doa_complex *matrix) {
    float sum = 0;
    for (int m = 0; m < size; m++) {
        sum += matrix[m * size + m].re;
    }
    return sum;
}

/* sum = scale y y^H on and below the diagonal, added to what is there unless first is set. */
void doa_add_outer(const doa_vector *vector, int size, int count, const doa_complex *y, float scale,
                   int first, doa_complex *sum);

/* Fills the upper triangle of a Hermitian matrix from the lower. */
void doa_mirror(int size, doa_complex *matrix);

/* The criterion (15) in noise of any shape. With W the inverse of the noise's covariance, it is
 * a^H residual a / a^H (W - basis basis^H) a. Both matrices are read on and below the diagonal. */
typedef struct {
    int sensors, count; /* the rows and columns of the basis */
    const doa_complex *residual, *basis;
    const doa_complex *precision; /* W, or null where it is diagonal */
    float length;                 /* its trace */
} doa_forms;

/* Element (m, n) of the denominator's matrix. Without a precision it must be off the diagonal. */
static inline doa_complex doa_denominator(const doa_forms *forms, int m, int n) {
    doa_complex sum = forms->precision ? forms->precision[n * forms->sensors + m] : c_make(0, 0);
    for (int k = 0; k < forms->count; k++) {
        const doa_complex *column = forms->basis + k * forms->sensors;
        sum = c_sub(sum, c_mul_conj(column[m], column[n]));
    }
    return sum;
}

/* doa_grid_criterion without the checks. With two sides, the values of the steering vectors'
 * conjugates follow, at little more cost. */
void doa_criterion_values(const doa_vector *vector, const doa_forms *forms, int point_count,
                          const doa_complex *steering, doa_complex *scratch, int sides,
                          float *values);

/* doa_cholesky without the checks, on the given back end. */
doa_status doa_factorise(const doa_vector *vector, int size, const doa_complex *matrix,
                         doa_complex *factor);

/* Diagonalises a Hermitian matrix in place by Jacobi's rotations, with its eigenvalues in falling
 * order, and sets the eigenvectors as columns. An element is left if its square is that negligible
 * beside the product of the two on its diagonal. The elements' squares must not overflow. */
void doa_diagonalise(int size, doa_complex *matrix, float negligible, doa_complex *vectors);

#endif
