#include "frames.h"

#include <stdlib.h>

#include "arena.h"
#include "estimator/tables.h"

#define STRIP 64 /* snapshots that are transposed at once, to stay in the cache */

static void interleave(const void *frame, pydoa_layout layout, size_t channels, size_t snapshots,
                       doa_complex *restrict to) {
    for (size_t first = 0; first < snapshots; first += STRIP) {
        const size_t end = first + STRIP < snapshots ? first + STRIP : snapshots;
        for (size_t m = 0; m < channels; m++) {
            if (layout == PYDOA_ROWS_FLOAT) {
                const doa_complex *row = (const doa_complex *)frame + m * snapshots;
                for (size_t t = first; t < end; t++) {
                    to[t * channels + m] = row[t];
                }
            } else {
                const double *row = (const double *)frame + 2 * m * snapshots;
                for (size_t t = first; t < end; t++) {
                    to[t * channels + m] = c_make((float)row[2 * t], (float)row[2 * t + 1]);
                }
            }
        }
    }
}

/* Whether narrowing turned a finite value into infinity, or one that is not zero into zero. */
static int was_out_of_range(const double *wide, const float *narrow, size_t count) {
    double largest = 0;
    int vanished = 1;
    for (size_t i = 0; i < count; i++) {
        const double size = wide[i] < 0 ? -wide[i] : wide[i];
        if (size - size != 0) {
            return 0;
        }
        largest = size > largest ? size : largest;
        vanished = vanished && narrow[i] == 0;
    }
    return largest > 1e38 || (vanished && largest > 0);
}

doa_status pydoa_estimate(const doa_estimator *estimator, const void *frames, pydoa_layout layout,
                          size_t frame_count, int snapshot_count, const doa_frame *details,
                          doa_result *results, int32_t *statuses) {
    const size_t channels = (size_t)estimator->wiring.channel_count;
    const size_t values = channels * (size_t)snapshot_count;
    const size_t copy_bytes = layout == PYDOA_INTERLEAVED ? 0 : values * sizeof(doa_complex);
    const size_t frame_bytes = values * sizeof(doa_complex) * (layout == PYDOA_ROWS_DOUBLE ? 2 : 1);
    unsigned char *memory = malloc(DOA_ARENA_START + copy_bytes + estimator->scratch_bytes);
    unsigned char *copy = doa_arena_over(memory).base;
    doa_frame frame = {NULL, 0, 0, 0, 0, NULL};
    doa_status status = DOA_OK;
    if (!memory) {
        return DOA_ERROR_WORKSPACE;
    }
    frame = details ? *details : frame;
    frame.snapshot_count = snapshot_count;
    for (size_t n = 0; n < frame_count; n++) {
        const void *data = (const unsigned char *)frames + n * frame_bytes;
        frame.snapshots = copy_bytes ? (doa_complex *)copy : data;
        if (copy_bytes) {
            interleave(data, layout, channels, (size_t)snapshot_count, (doa_complex *)copy);
        }
        status = doa_estimate(estimator, &frame, copy + copy_bytes, estimator->scratch_bytes,
                              &results[n]);
        if (layout == PYDOA_ROWS_DOUBLE && results[n].count == 0 && results[n].noise_power == 0 &&
            was_out_of_range(data, (const float *)copy, 2 * values)) {
            status = DOA_ERROR_RANGE;
        }
        if (statuses) {
            statuses[n] = (int32_t)status;
        }
    }
    free(memory);
    return status;
}
