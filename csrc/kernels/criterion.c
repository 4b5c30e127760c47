#include <math.h>

#include "kernels/kernels.h"

void doa_criterion_values(const doa_vector *vector, int sensor_count, const doa_complex *residual,
                          int source_count, const doa_complex *basis, int point_count,
                          const doa_complex *steering, doa_complex *scratch, float *values) {
    const doa_product product =
        doa_times(sensor_count, point_count, sensor_count, residual, steering, scratch);
    vector->multiply(&product);
    vector->dots(point_count, sensor_count, steering, scratch, values);
    vector->inner(source_count, point_count, sensor_count, basis, steering, scratch, source_count,
                  0);
    for (int point = 0; point < point_count; point++) {
        const doa_complex *a = steering + point * sensor_count;
        float length, spanned = 0;
        vector->dots(1, sensor_count, a, a, &length);
        for (int k = 0; k < source_count; k++) {
            spanned += c_norm(scratch[point * source_count + k]);
        }
        values[point] = doa_criterion(values[point], length - spanned, length);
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
