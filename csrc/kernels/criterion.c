#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#define STRIP (DOA_CRITERION_SCRATCH - 4)

/* The vectors run along the points, so no sum crosses their lanes. */
void doa_criterion_values(const doa_vector *vector, int sensor_count, const doa_complex *residual,
                          int source_count, const doa_complex *basis, int point_count,
                          const doa_complex *steering, doa_complex *scratch, int sides,
                          float *values) {
    doa_complex *even = scratch, *odd = even + point_count, *length = odd + point_count;
    doa_complex *spanned = length + point_count, *strip = spanned + point_count;
    memset(scratch, 0, 3 * sizeof *scratch * (size_t)point_count);
    vector->forms(point_count, sensor_count, steering, residual, even, odd);
    vector->row_dots(point_count, sensor_count, steering, steering, length);
    for (int side = 0; side < sides; side++, values += point_count) {
        memset(spanned, 0, sizeof *spanned * (size_t)point_count);
        for (int first = 0; first < source_count; first += STRIP) {
            const int width = doa_fewer(STRIP, source_count - first);
            doa_product product = doa_times(point_count, width, sensor_count, steering,
                                            basis + first * sensor_count, strip);
            product.kind = side ? DOA_PRODUCT_COMPLEX : DOA_PRODUCT_CONJUGATE;
            vector->multiply(&product);
            vector->row_dots(point_count, width, strip, strip, spanned);
        }
        const float sign = side ? -1 : 1;
        for (int n = 0; n < point_count; n++) {
            const float whole = length[n].re + length[n].im;
            const float energy = 2 * (even[n].re + even[n].im + sign * (odd[n].re + odd[n].im));
            values[n] = doa_criterion(energy, whole - spanned[n].re - spanned[n].im, whole);
        }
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
                         scratch, 1, values);
    for (int point = 0; point < point_count; point++) {
        if (!doa_is_finite(values[point])) {
            return DOA_ERROR_NOT_FINITE;
        }
    }
    return DOA_OK;
}
