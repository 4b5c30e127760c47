#include "kernels/kernels.h"

doa_status doa_posterior(doa_backend backend, int sensor_count, int source_count,
                         const doa_complex *steering, const float *ridge, doa_complex *root,
                         doa_complex *basis) {
    const doa_vector *vector = doa_vector_for(backend);
    if (!vector || sensor_count < 1 || source_count < 1 || !steering || !ridge || !root || !basis) {
        return vector ? DOA_ERROR_ARGUMENT : DOA_ERROR_BACKEND;
    }
    vector->inner(source_count, source_count, sensor_count, steering, steering, root, source_count,
                  1);
    for (int k = 0; k < source_count; k++) {
        root[k * source_count + k].re += ridge[k];
    }
    const doa_status status = doa_factorise(vector, source_count, root, root);
    if (status != DOA_OK) {
        return status;
    }
    doa_cholesky_invert(source_count, root, root);
    const doa_product product =
        doa_times_adjoint(sensor_count, source_count, source_count, steering, root, basis);
    vector->multiply(&product);
    return DOA_OK;
}
