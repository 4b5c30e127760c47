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

/* sum = scale y y^H on and below the diagonal, added to what is there unless first is set. */
void doa_add_outer(const doa_vector *vector, int size, int count, const doa_complex *y, float scale,
                   int first, doa_complex *sum);

/* Fills the upper triangle of a Hermitian matrix from the lower. */
void doa_mirror(int size, doa_complex *matrix);

/* doa_grid_criterion without the checks. With two sides, the values of the steering vectors'
 * conjugates follow, at little more cost. */
void doa_criterion_values(const doa_vector *vector, int sensor_count, const doa_complex *residual,
                          int source_count, const doa_complex *basis, int point_count,
                          const doa_complex *steering, doa_complex *scratch, int sides,
                          float *values);

#endif
