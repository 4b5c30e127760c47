/* What a stream's frames hand on to each other, and the estimate that uses it. */
#ifndef DOA_HISTORY_H
#define DOA_HISTORY_H

#include "doa/estimator.h"

#define DOA_MOST_REMEMBERED 8

/* Zeros are an empty history. */
typedef struct {
    int32_t steady_only; /* whether sources that sound for a moment are fitted but not reported */
    uint32_t terms;      /* of the last frame's noise, if it was ambient */
    int32_t count;
    float directions[DOA_MOST_REMEMBERED][3];
    float weights[];
} doa_history;

size_t doa_history_bytes(int sensor_count);

/* doa_estimate, which starts from the history if there is one, and updates it. */
doa_status doa_estimate_after(const doa_estimator *estimator, const doa_frame *frame,
                              doa_history *history, void *scratch, size_t scratch_bytes,
                              doa_result *result);

#endif
