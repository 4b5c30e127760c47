/* The demodulator's filter as a chain of decimating low-pass stages.
 *
 * The last stage sets the band's edge, at a rate low enough to make its many taps cheap. Those
 * before it only keep aliases out of the band, for which a plain Kaiser window is enough. */
#ifndef DOA_FILTER_PLAN_H
#define DOA_FILTER_PLAN_H

#include "doa/demodulator.h"

#define DOA_MAX_STAGES 6

typedef struct {
    int32_t decimation;
    int32_t length; /* taps */
    float beta;     /* of the Kaiser window */
    float cutoff;   /* of the sinc, in cycles a sample; 0 for the window alone */
} doa_stage_plan;

typedef struct {
    int32_t stage_count;
    doa_stage_plan stages[DOA_MAX_STAGES];
    doa_band band;
} doa_filter_plan;

doa_status doa_plan_filter(const doa_demodulator_config *config, doa_filter_plan *plan);

/* A stage's impulse response, offset samples from its middle, before scaling to unit gain. */
float doa_stage_response(const doa_stage_plan *stage, float offset);

/* The same for tap number index. */
float doa_stage_tap(const doa_stage_plan *stage, int index);

#endif
