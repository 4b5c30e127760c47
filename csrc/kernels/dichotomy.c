#include <math.h>

#include "kernels/kernels.h"

doa_status doa_dichotomy(doa_objective objective, void *context, doa_point reach, int iterations,
                         doa_point *point, float *value) {
    /* The centre's value is known, so each round takes the other eight, those along x first. */
    static const int8_t around[8][2] = {{-1, 0},  {1, 0},  {0, -1}, {0, 1},
                                        {-1, -1}, {1, -1}, {-1, 1}, {1, 1}};
    if (!objective || !point || !value || iterations < 0 || !doa_is_positive(reach.x) ||
        !doa_is_within(reach.y, 0, FLT_MAX)) {
        return DOA_ERROR_ARGUMENT;
    }
    const int count = reach.y > 0 ? 8 : 2;
    objective(context, 1, point, value);
    for (int iteration = 0; iteration < iterations; iteration++) {
        doa_point box[8];
        float values[8];
        for (int i = 0; i < count; i++) {
            box[i].x = point->x + reach.x * (float)around[i][0];
            box[i].y = point->y + reach.y * (float)around[i][1];
        }
        objective(context, count, box, values);
        for (int i = 0; i < count; i++) {
            if (values[i] > *value) {
                *value = values[i];
                *point = box[i];
            }
        }
        reach.x /= 2;
        reach.y /= 2;
    }
    return doa_is_finite(*value) ? DOA_OK : DOA_ERROR_NOT_FINITE;
}
