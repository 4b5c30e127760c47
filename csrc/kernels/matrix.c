#include "kernels/kernels.h"

/* Sums of this many snapshots stay in the cache, and keep the rounding of a long sum small. */
#define OUTER_BLOCK 256

static int is_product(int rows, int columns, int depth, const void *a, const void *b,
                      const void *c) {
    return rows > 0 && columns > 0 && depth > 0 && a && b && c;
}

doa_status doa_matrix_multiply(doa_backend backend, int rows, int columns, int depth,
                               const doa_complex *a, const doa_complex *b, doa_complex *c) {
    const doa_vector *vector = doa_vector_for(backend);
    if (!vector || !is_product(rows, columns, depth, a, b, c)) {
        return vector ? DOA_ERROR_ARGUMENT : DOA_ERROR_BACKEND;
    }
    const doa_product product = doa_times(rows, columns, depth, a, b, c);
    vector->multiply(&product);
    return DOA_OK;
}

doa_status doa_matrix_inner(doa_backend backend, int rows, int columns, int depth,
                            const doa_complex *a, const doa_complex *b, doa_complex *c) {
    const doa_vector *vector = doa_vector_for(backend);
    if (!vector || !is_product(rows, columns, depth, a, b, c)) {
        return vector ? DOA_ERROR_ARGUMENT : DOA_ERROR_BACKEND;
    }
    vector->inner(rows, columns, depth, a, b, c, rows, 0);
    return DOA_OK;
}

void doa_add_outer(const doa_vector *vector, int size, int count, const doa_complex *y, float scale,
                   int first, doa_complex *sum) {
    for (int done = 0; done < count; done += OUTER_BLOCK) {
        const doa_complex *block = y + (ptrdiff_t)done * size;
        const int depth = doa_fewer(count - done, OUTER_BLOCK);
        doa_product product = doa_times_adjoint(size, size, depth, block, block, sum);
        product.add = first && !done ? NULL : sum;
        product.scale = scale;
        product.lower = 1;
        vector->multiply(&product);
    }
}

void doa_mirror(int size, doa_complex *matrix) {
    for (int j = 0; j < size; j++) {
        doa_complex *column = matrix + j * size;
        const doa_complex *row = matrix + j;
        for (int i = 0; i < j; i++, row += size) {
            column[i] = c_conj(*row);
        }
        column[j].im = 0;
    }
}

doa_status doa_covariance(doa_backend backend, int sensor_count, int snapshot_count,
                          const doa_complex *y, doa_complex *covariance) {
    const doa_vector *vector = doa_vector_for(backend);
    if (!vector || !is_product(sensor_count, sensor_count, snapshot_count, y, y, covariance)) {
        return vector ? DOA_ERROR_ARGUMENT : DOA_ERROR_BACKEND;
    }
    doa_add_outer(vector, sensor_count, snapshot_count, y, 1 / (float)snapshot_count, 1,
                  covariance);
    doa_mirror(sensor_count, covariance);
    return DOA_OK;
}
