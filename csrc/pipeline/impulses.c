/* Snapping shrimp and the like put most of a frame's energy into a few of its snapshots. */
#include "pipeline/impulses.h"

#include <math.h>
#include <string.h>

#include "complex_math.h"

#define MOST_SAMPLED 64
#define FEWEST 16 /* snapshots from which their usual energy can be told */

/* The limit lies this many times as far above the median as the lower quartile is below it. One
 * Gaussian source, whose energy varies most, passes that in about one snapshot of 10,000. */
#define SPREADS 25

static float energy_of(const doa_complex *snapshot, int channels) {
    float sum = 0;
    for (int m = 0; m < channels; m++) {
        const float energy = c_norm(snapshot[m]);
        sum +=
            doa_is_finite(energy) ? energy : 0; /* a channel that is not used may hold anything */
    }
    return sum;
}

static float find_limit(const doa_complex *snapshots, int count, int channels) {
    const int sampled = doa_fewer(count, MOST_SAMPLED);
    float sorted[MOST_SAMPLED] = {0};
    for (int n = 0; n < sampled; n++) {
        const ptrdiff_t t = (ptrdiff_t)n * (count / sampled) + n * (count % sampled) / sampled;
        const float energy = energy_of(snapshots + t * channels, channels);
        int place = n;
        for (; place > 0 && sorted[place - 1] > energy; place--) {
            sorted[place] = sorted[place - 1];
        }
        sorted[place] = energy;
    }
    const float median = sorted[sampled / 2];
    return doa_max(median + SPREADS * (median - sorted[sampled / 4]), 2 * median);
}

float doa_blank_impulses(doa_complex *snapshots, int count, int channels) {
    const float limit = count < FEWEST ? 0 : find_limit(snapshots, count, channels);
    int kept = count;
    for (ptrdiff_t t = 0; t < count && limit > 0; t++) {
        if (energy_of(snapshots + t * channels, channels) > limit) {
            memset(snapshots + t * channels, 0, sizeof *snapshots * (size_t)channels);
            kept--;
        }
    }
    const float share = (float)kept / (float)count, scale = 1 / sqrtf(share);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count * channels && kept < count; i++) {
        snapshots[i] = c_scale(snapshots[i], scale);
    }
    return share;
}
