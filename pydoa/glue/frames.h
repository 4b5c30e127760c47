/* Runs the estimator over NumPy's frames, so that Python makes one call and no copy. */
#ifndef PYDOA_FRAMES_H
#define PYDOA_FRAMES_H

#include "doa/estimator.h"

typedef enum {
    PYDOA_ROWS_DOUBLE, /* complex128, a row of snapshots for each channel */
    PYDOA_ROWS_FLOAT,  /* complex64, the same way */
    PYDOA_INTERLEAVED  /* complex64, the channel index fastest */
} pydoa_layout;

/* Estimates frame_count frames that lie one after another. details, which may be null, gives the
 * last four fields of each frame. Unless statuses is null it gets each frame's. Returns the last.
 */
doa_status pydoa_estimate(const doa_estimator *estimator, const void *frames, pydoa_layout layout,
                          size_t frame_count, int snapshot_count, const doa_frame *details,
                          doa_result *results, int32_t *statuses);

#endif
