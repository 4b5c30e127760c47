#include <float.h>
#include <math.h>

#include "kernels/kernels.h"

/* From this many earlier columns on, a call into the vector code pays for itself. */
#define LONG_SUM 12

/* The part of column j from the diagonal down, less what the earlier columns account for. */
static void reduce_column(const doa_vector *vector, int size, int j, const doa_complex *matrix,
                          doa_complex *factor) {
    const int corner = j * size + j;
    if (j >= LONG_SUM) {
        doa_product product =
            doa_times_adjoint(size - j, 1, j, factor + j, factor + j, factor + corner);
        product.a_across = product.b_down = size;
        product.add = matrix + corner;
        product.scale = -1;
        vector->multiply(&product);
        return;
    }
    for (int i = j; i < size; i++) {
        doa_complex sum = matrix[j * size + i];
        for (int k = 0; k < j; k++) {
            sum = c_sub(sum, c_mul_conj(factor[k * size + i], factor[k * size + j]));
        }
        factor[j * size + i] = sum;
    }
}

doa_status doa_factorise(const doa_vector *vector, int size, const doa_complex *matrix,
                         doa_complex *factor) {
    for (int j = 0; j < size; j++) {
        doa_complex *column = factor + j * size;
        const float diagonal = matrix[j * size + j].re;
        reduce_column(vector, size, j, matrix, factor);
        /* A pivot within rounding of zero is a singular matrix. */
        if (!doa_is_finite(column[j].re) || column[j].re <= 4 * FLT_EPSILON * fabsf(diagonal)) {
            return DOA_ERROR_NOT_POSITIVE;
        }
        const float pivot = sqrtf(column[j].re), inverse = 1 / pivot;
        for (int i = 0; i < j; i++) {
            column[i] = c_make(0, 0);
        }
        column[j] = c_make(pivot, 0);
        for (int i = j + 1; i < size; i++) {
            column[i] = c_scale(column[i], inverse);
        }
    }
    return DOA_OK;
}

doa_status doa_cholesky(int size, const doa_complex *matrix, doa_complex *factor) {
    return size < 1 || !matrix || !factor
               ? DOA_ERROR_ARGUMENT
               : doa_factorise(doa_vector_for(DOA_BACKEND_BEST), size, matrix, factor);
}

static doa_status check_factor(int size, const doa_complex *factor) {
    if (size < 1 || !factor) {
        return DOA_ERROR_ARGUMENT;
    }
    for (int j = 0; j < size; j++) {
        if (!doa_is_positive(factor[j * size + j].re)) {
            return DOA_ERROR_NOT_POSITIVE;
        }
    }
    return DOA_OK;
}

/* Solves factor x = b in place, for rows first and below; x is zero above them. */
static void substitute(int size, const doa_complex *factor, int first, doa_complex *x) {
    for (int j = first; j < size; j++) {
        const doa_complex *column = factor + j * size;
        const doa_complex value = c_scale(x[j], 1 / column[j].re);
        x[j] = value;
        for (int i = j + 1; i < size; i++) {
            x[i] = c_sub(x[i], c_mul(column[i], value));
        }
    }
}

doa_status doa_cholesky_solve(int size, const doa_complex *factor, int columns,
                              const doa_complex *b, doa_complex *x) {
    const doa_status status =
        columns > 0 && b && x ? check_factor(size, factor) : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK) {
        return status;
    }
    for (int column = 0; column < columns; column++, b += size, x += size) {
        for (int i = 0; i < size; i++) {
            x[i] = b[i];
        }
        substitute(size, factor, 0, x);
        for (int j = size - 1; j >= 0; j--) {
            doa_complex sum = x[j];
            for (int i = size - 1; i > j; i--) {
                sum = c_sub(sum, c_mul_conj(x[i], factor[j * size + i]));
            }
            x[j] = c_scale(sum, 1 / factor[j * size + j].re);
        }
        /* Every input flows into the first unknown. */
        if (!doa_is_finite(x[0].re) || !doa_is_finite(x[0].im)) {
            return DOA_ERROR_NOT_FINITE;
        }
    }
    return DOA_OK;
}

doa_status doa_cholesky_invert(int size, const doa_complex *factor, doa_complex *inverse) {
    const doa_status status = inverse ? check_factor(size, factor) : DOA_ERROR_ARGUMENT;
    if (status != DOA_OK) {
        return status;
    }
    /* Column j needs only the factor's later columns, so it can replace the factor's own. */
    for (int j = 0; j < size; j++) {
        doa_complex *column = inverse + j * size;
        const float reciprocal = 1 / factor[j * size + j].re;
        for (int i = 0; i < j; i++) {
            column[i] = c_make(0, 0);
        }
        column[j] = c_make(reciprocal, 0);
        for (int i = j + 1; i < size; i++) {
            column[i] = c_scale(factor[j * size + i], -reciprocal);
        }
        substitute(size, factor, j + 1, column);
    }
    return DOA_OK;
}
