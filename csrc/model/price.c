/* What a source must pay: the likelihood that the detection threshold stands for.
 *
 * In white noise, the energy that one more direction takes, over the energy that it leaves, is a
 * field x(u) with a beta-prime distribution: a = L over b = L d, less half a unit for each angle
 * already fitted. The chance that its peak passes x is close to the expected Euler characteristic
 * of the set above x, which is D(x) (1 + x) times a sum over the search's point, edge and area,
 * with D = x^a (1 + x)^-(a + b) / Beta(a, b). Newton's method solves that for the false-alarm rate.
 */
#include "model/model.h"

#define UNREACHABLE 1e20f

/* How many times the noise power a source must explain. The noise has the given number of
 * dimensions beside the source's, and others sources were fitted before it. The start is a
 * threshold near this one, or 0. */
static float threshold(const doa_problem *problem, float snapshots, float dimensions, int others,
                       float start) {
    const doa_manifold *manifold = problem->bin->manifold;
    const float half_angles = (float)manifold->geometry.angles / 2;
    const float a = snapshots, b = snapshots * dimensions - half_angles * (float)others, n = a + b;
    if (b - half_angles < 0.49f) {
        return UNREACHABLE; /* the sources would fit any data exactly */
    }
    if (problem->false_alarm >= 1) {
        return 1; /* the paper's rule, p > s */
    }
    /* By Stirling's formula, D = peak exp(-deviance). y is the logarithm of x over its mode a / b.
     */
    const float peak = sqrtf(a * b / (2 * DOA_PI * n)) * (1 - (1 / a + 1 / b - 1 / n) / 12.5f);
    const float edge = manifold->search[0] / sqrtf(DOA_PI * (n - 0.75f));
    const float area = manifold->search[1] / (2 * DOA_PI * (n - 1));
    const float deviation = sqrtf(1 / a + 1 / b);
    float y =
        start > 1 ? logf(start * b / (a * dimensions)) : 4.5f * deviation / (1 + 0.6f / sqrtf(a));
    y = doa_max(y, deviation);
    float excess = expm1f(y);
    for (int iteration = 0; iteration < 12; iteration++) {
        const float x = (1 + excess) * a / b, past_mode = a * excess;
        const float deviance = n * log1pf(past_mode / n) - a * y;
        const float sum =
            1 / (past_mode + 1) + edge / sqrtf(x) + area * doa_max(2 * past_mode + 1 - x, 0) / x;
        const float miss = logf(peak * (1 + x) * sum / problem->false_alarm) - deviance;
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

/* A recording of N snapshots adds its own scatter, and leaves M / N more noise on a peak. */
float doa_snapshots_worth(const doa_problem *problem) {
    const float snapshots = problem->bin->snapshots, recorded = problem->recorded_snapshots;
    return recorded > 0 ? doa_max(snapshots / (1 + snapshots / recorded), 1) : snapshots;
}

const doa_price *doa_source_price(const doa_problem *problem, int count) {
    doa_price *price = &problem->prices[count - 1];
    if (price->ratio > 0) {
        return price;
    }
    const float active = (float)problem->bin->active, left = active - (float)count;
    const float recorded = problem->recorded_snapshots;
    const float ratio =
        threshold(problem, doa_snapshots_worth(problem), left, count - 1,
                  recorded > 0 || count == 1 ? 0 : doa_min(problem->prices[0].ratio, 1e3f));
    price->reachable = ratio < UNREACHABLE;
    price->ratio = price->reachable && recorded > 0 ? ratio / (1 - active / recorded) : ratio;
    price->source =
        price->reachable
            ? problem->bin->snapshots *
                  ((left + 1) * log1pf((price->ratio - 1) / (left + 1)) - logf(price->ratio))
            : 1e4f;
    doa_spend(problem->work, 200);
    return price;
}

/* A path brings only a new signature for a waveform that is known, which is one snapshot of
 * evidence however many snapshots there are. */
float doa_path_price(const doa_problem *problem, int count) {
    doa_price *price = &problem->prices[count - 1];
    if (price->path == 0 && problem->false_alarm < 1) {
        const float active = (float)problem->bin->active, left = active - (float)count;
        const float ratio = threshold(problem, 1, left, count - 1, 0);
        const float nats = (active - 1) * log1pf(ratio / doa_max(left, 1));
        price->path = ratio < UNREACHABLE ? nats : 1e4f;
        doa_spend(problem->work, 200);
    }
    return price->path;
}
