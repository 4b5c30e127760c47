#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#define STRIP (DOA_CRITERION_SCRATCH - 3)

/* strip = steering conj(matrix), over the given rows and columns of the matrix. */
static doa_product project(int sensor_count, int point_count, const doa_complex *steering,
                           const doa_complex *matrix, int row, int rows, int columns,
                           doa_complex *strip) {
    doa_product product =
        doa_times(point_count, columns, rows, steering + row * point_count, matrix + row, strip);
    product.kind = DOA_PRODUCT_CONJUGATE;
    product.b_across = sensor_count;
    return product;
}

/* The vectors run along the points, so no sum crosses their lanes. The residual is Hermitian, so
 * each strip of its columns needs only its block on the diagonal, and twice what lies below. */
void doa_criterion_values(const doa_vector *vector, int sensor_count, const doa_complex *residual,
                          int source_count, const doa_complex *basis, int point_count,
                          const doa_complex *steering, doa_complex *scratch, float *values) {
    doa_complex *energy = scratch, *length = energy + point_count, *spanned = length + point_count;
    doa_complex *strip = spanned + point_count;
    memset(scratch, 0, 3 * sizeof *scratch * (size_t)point_count);
    for (int first = 0; first < sensor_count; first += STRIP) {
        const int width = doa_fewer(STRIP, sensor_count - first), below = first + width;
        const doa_complex *columns = residual + first * sensor_count;
        const doa_complex *own = steering + first * point_count;
        doa_product product =
            project(sensor_count, point_count, steering, columns, first, width, width, strip);
        vector->multiply(&product);
        if (below < sensor_count) {
            product = project(sensor_count, point_count, steering, columns, below,
                              sensor_count - below, width, strip);
            product.add = strip;
            product.scale = 2;
            vector->multiply(&product);
        }
        vector->row_dots(point_count, width, own, strip, energy);
        vector->row_dots(point_count, width, own, own, length);
    }
    for (int first = 0; first < source_count; first += STRIP) {
        const int width = doa_fewer(STRIP, source_count - first);
        const doa_product product =
            project(sensor_count, point_count, steering, basis + first * sensor_count, 0,
                    sensor_count, width, strip);
        vector->multiply(&product);
        vector->row_dots(point_count, width, strip, strip, spanned);
    }
    for (int n = 0; n < point_count; n++) {
        const float whole = length[n].re + length[n].im;
        values[n] = doa_criterion(energy[n].re + energy[n].im,
                                  whole - spanned[n].re - spanned[n].im, whole);
    }
}

doa_status doa_grid_criterion(doa_backend backend, int sensor_count, const doa_complex *residual,
                              int source_count, const doa_complex *basis, int point_count,
                              const doa_complex *steering, doa_complex *scratch, float *values) {
    const doa_vector *vector = doa_vector_for(backend);
    if (!vector) {
        return DOA_ERROR_BACKEND;
    }
    if (source_count < 0 || source_count >= sensor_count || point_count < 1 || !residual ||
        (source_count && !basis) || !steering || !scratch || !values) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_criterion_values(vector, sensor_count, residual, source_count, basis, point_count, steering,
                         scratch, values);
    for (int point = 0; point < point_count; point++) {
        if (!isfinite(values[point])) {
            return DOA_ERROR_NOT_FINITE;
        }
    }
    return DOA_OK;
}
