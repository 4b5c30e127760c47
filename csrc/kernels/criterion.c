#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#define STRIP (DOA_CRITERION_SCRATCH - 4)

static float form_value(doa_complex even, doa_complex odd, int side) {
    return 2 * (even.re + even.im + (side ? -1.0f : 1.0f) * (odd.re + odd.im));
}

/* The vectors run along the points, so no sum crosses their lanes. */
void doa_criterion_values(const doa_vector *vector, const doa_forms *forms, int point_count,
                          const doa_complex *steering, doa_complex *scratch, int sides,
                          float *values) {
    const int sensors = forms->sensors;
    const float mean_weight = forms->length / (float)sensors;
    doa_complex *even = scratch, *odd = even + point_count;
    doa_complex *spanned = odd + point_count, *strip = spanned + point_count;
    memset(scratch, 0, 2 * sizeof *scratch * (size_t)point_count);
    vector->forms(point_count, sensors, steering, forms->residual, even, odd);
    for (int side = 0; side < sides; side++) {
        for (int n = 0; n < point_count; n++) {
            values[side * point_count + n] = form_value(even[n], odd[n], side);
        }
    }
    memset(scratch, 0, 2 * sizeof *scratch * (size_t)point_count);
    if (forms->precision) {
        vector->forms(point_count, sensors, steering, forms->precision, even, odd);
    } else {
        vector->row_dots(point_count, sensors, steering, steering, even);
    }
    const float scale = forms->precision ? 1 : mean_weight / 2;
    for (int side = 0; side < sides; side++, values += point_count) {
        memset(spanned, 0, sizeof *spanned * (size_t)point_count);
        for (int first = 0; first < forms->count; first += STRIP) {
            const int width = doa_fewer(STRIP, forms->count - first);
            doa_product product = doa_times(point_count, width, sensors, steering,
                                            forms->basis + first * sensors, strip);
            product.kind = side ? DOA_PRODUCT_COMPLEX : DOA_PRODUCT_CONJUGATE;
            vector->multiply(&product);
            vector->row_dots(point_count, width, strip, strip, spanned);
        }
        for (int n = 0; n < point_count; n++) {
            const float whole = scale * form_value(even[n], odd[n], side);
            values[n] = doa_criterion(values[n], whole - spanned[n].re - spanned[n].im, whole);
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
    const doa_forms forms = {sensor_count, source_count, residual,
                             basis,        NULL,         (float)sensor_count};
    doa_criterion_values(vector, &forms, point_count, steering, scratch, 1, values);
    for (int point = 0; point < point_count; point++) {
        if (!doa_is_finite(values[point])) {
            return DOA_ERROR_NOT_FINITE;
        }
    }
    return DOA_OK;
}
