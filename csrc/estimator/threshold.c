/* The detection threshold.
 *
 * In white noise, the energy that one more direction takes, over the energy that it leaves, is a
 * field x(u) with a beta-prime distribution: a = L over b = L d, less half a unit for each angle
 * already fitted. The chance that its peak passes x is close to the expected Euler characteristic
 * of the set above x, which is D(x) (1 + x) times a sum over the search's point, edge and area,
 * with D = x^a (1 + x)^-(a + b) / Beta(a, b). Newton's method solves that for the false-alarm rate.
 */
#include <math.h>

#include "estimator/tables.h"

float doa_threshold(const doa_estimator *estimator, float snapshots, float dimensions, int others) {
    const float half_angles = (float)estimator->geometry.angles / 2;
    const float a = snapshots, b = snapshots * dimensions - half_angles * (float)others, n = a + b;
    if (b - half_angles < 0.49f) {
        return DOA_UNREACHABLE; /* the sources would fit any data exactly */
    }
    if (estimator->false_alarm >= 1) {
        return 1; /* the paper's rule, p > s */
    }
    /* By Stirling's formula, D = peak exp(-deviance). y is the logarithm of x over its mode a / b.
     */
    const float peak = sqrtf(a * b / (2 * DOA_PI * n)) * (1 - (1 / a + 1 / b - 1 / n) / 12.5f);
    const float edge = estimator->search[0] / sqrtf(DOA_PI * (n - 0.75f));
    const float area = estimator->search[1] / (2 * DOA_PI * (n - 1));
    const float deviation = sqrtf(1 / a + 1 / b);
    float y = 4.5f * deviation / (1 + 1.5f / sqrtf(a) / 2.5f), excess = expm1f(y);
    for (int iteration = 0; iteration < 12; iteration++) {
        const float x = (1 + excess) * a / b, past_mode = a * excess;
        const float deviance = n * log1pf(past_mode / n) - a * y;
        const float sum =
            1 / (past_mode + 1) + edge / sqrtf(x) + area * doa_max(2 * past_mode + 1 - x, 0) / x;
        const float miss = logf(peak * (1 + x) * sum / estimator->false_alarm) - deviance;
        const float slope = doa_max((past_mode - half_angles * x) / (1 + x), 0.5f / deviation);
        const float step = miss / slope;
        y = doa_clamp(y + step, y / 2, 30);
        excess = expm1f(y);
        if (fabsf(step) < 0.02f * doa_min(y, 1)) {
            break;
        }
    }
    return (1 + excess) * a / b * dimensions;
}
