/* The tracker: gives sources lasting identities and smoothed bearings, in fixed memory.
 *
 * It has no settings. Each estimate is weighted by its own standard errors, and each track learns
 * how much its source manoeuvres. A track is reported from its third sighting, coasts while its
 * source is unseen, and then expires. It moves on the sphere, so no angle has a seam.
 */
#ifndef DOA_TRACKER_H
#define DOA_TRACKER_H

#include "doa/estimator.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_MAX_TRACKS 32

/* An angle that the array does not measure is NaN, with its standard error and its rate. */
typedef struct {
    uint32_t id;    /* from 1, and never used again */
    int32_t source; /* the index in the result of this frame's sighting, or -1 while coasting */
    float azimuth, elevation;
    float azimuth_std, elevation_std;
    float azimuth_rate, elevation_rate; /* degrees in one unit of elapsed time */
    float power;                        /* smoothed */
} doa_track;

typedef struct {
    int32_t count;
    doa_track tracks[DOA_MAX_TRACKS]; /* the first count of them, oldest first */
} doa_tracks;

typedef struct doa_tracker doa_tracker;

/* capacity, 1 to DOA_MAX_TRACKS, includes the tracks that are not yet reported. */
doa_status doa_tracker_size(int capacity, size_t *bytes);
doa_status doa_tracker_init(int capacity, void *memory, size_t bytes, doa_tracker **tracker);

/* Takes one frame's sources. elapsed is the time since the last frame, above zero, in any unit. */
doa_status doa_tracker_update(doa_tracker *tracker, const doa_result *result, float elapsed,
                              doa_tracks *tracks);

#ifdef __cplusplus
}
#endif
#endif
