/* The estimator's kernels, callable on their own. Equation numbers are those of "A Fast
 * Two-Dimensional Direction-of-Arrival Estimator Using Array Manifold Matrix Learning".
 *
 * Matrices are dense and column-major, as a frame of snapshots is: the row index runs fastest.
 * They need no padding and no alignment. Outputs must not overlap inputs unless a function says
 * that they may. No kernel keeps state, so all are safe in threads.
 */
#ifndef DOA_KERNELS_H
#define DOA_KERNELS_H

#include "doa/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* c = a b, where a is rows x depth and b is depth x columns. */
doa_status doa_matrix_multiply(doa_backend backend, int rows, int columns, int depth,
                               const doa_complex *a, const doa_complex *b, doa_complex *c);

/* c = a^H b, where a is depth x rows and b is depth x columns. */
doa_status doa_matrix_inner(doa_backend backend, int rows, int columns, int depth,
                            const doa_complex *a, const doa_complex *b, doa_complex *c);

/* covariance = y y^H / snapshot_count, where y is sensor_count x snapshot_count. */
doa_status doa_covariance(doa_backend backend, int sensor_count, int snapshot_count,
                          const doa_complex *y, doa_complex *covariance);

/* The lower triangular factor with matrix = factor factor^H. Reads the lower triangle alone, and
 * may work in place. A matrix that is singular to single precision, indefinite or not finite gives
 * DOA_ERROR_NOT_POSITIVE. */
doa_status doa_cholesky(int size, const doa_complex *matrix, doa_complex *factor);

/* Solves factor factor^H x = b for the given number of columns. x may be b. */
doa_status doa_cholesky_solve(int size, const doa_complex *factor, int columns,
                              const doa_complex *b, doa_complex *x);

/* inverse = factor^-1, which is lower triangular too. It may be the factor itself. */
doa_status doa_cholesky_invert(int size, const doa_complex *factor, doa_complex *inverse);

/* The posterior (9) in square-root form, for the steering vectors A of source_count sources. With
 * ridge = the noise power over each source's prior power, and A^H A + diag(ridge) = F F^H:
 *     root = F^-1,   basis = A root^H.
 * The posterior covariance is noise_power root^H root, the posterior mean of a snapshot y is
 * root^H basis^H y, and H = I - basis basis^H takes the sources out of a snapshot. */
doa_status doa_posterior(doa_backend backend, int sensor_count, int source_count,
                         const doa_complex *steering, const float *ridge, doa_complex *root,
                         doa_complex *basis);

/* The grid criterion (15), a^H residual a / a^H H a, for steering vectors a that are the rows of a
 * point_count x sensor_count matrix.
 * The residual is H R H for the frame's covariance R; only its lower triangle is read. The value is
 * the energy that a source at a would explain, and p / s times the noise power. It is 0 where a is
 * all but spanned by the basis. The scratch holds DOA_CRITERION_SCRATCH values for each point. */
#define DOA_CRITERION_SCRATCH 8
doa_status doa_grid_criterion(doa_backend backend, int sensor_count, const doa_complex *residual,
                              int source_count, const doa_complex *basis, int point_count,
                              const doa_complex *steering, doa_complex *scratch, float *values);

typedef struct {
    float x, y;
} doa_point;

/* Gives the value of a function at each of count points, which are at most nine. */
typedef void (*doa_objective)(void *context, int count, const doa_point *points, float *values);

/* The dichotomy (17)-(21): moves *point to the best of the nine points of a box, halves the box,
 * and repeats. reach is half the first box; reach.y = 0 searches along x alone. */
doa_status doa_dichotomy(doa_objective objective, void *context, doa_point reach, int iterations,
                         doa_point *point, float *value);

/* The 2D zoom-FFT (31) for an array on a lattice of width x height places. There, with
 * a[m] = exp(j 2 pi (x i_m + y j_m)), a^H B a is a polynomial in the sums of B over each lag:
 *     lags[(i_m - i_n) * (2 height - 1) + j_m - j_n + height - 1] += B[m, n],   for i_m >= i_n.
 * Without KISS FFT in the build, these give DOA_ERROR_NO_FFT. */
typedef struct doa_zoom_plan doa_zoom_plan;

doa_status doa_zoom_size(int width, int height, size_t *plan_bytes, size_t *scratch_bytes);
doa_status doa_zoom_init(int width, int height, void *memory, size_t bytes, doa_zoom_plan **plan);

/* Finds the (x, y), in cycles a place and within reach of zero, where the criterion is largest,
 * from the lags of the residual and of H: an FFT of each, then eight halvings around the peak. */
doa_status doa_zoom_fft(const doa_zoom_plan *plan, const doa_complex *residual_lags,
                        const doa_complex *projector_lags, doa_point reach, void *scratch,
                        size_t scratch_bytes, doa_point *peak, float *value);

#ifdef __cplusplus
}
#endif
#endif
