/* One source's motion on the sphere: interacting constant-velocity Kalman filters that differ in
 * how much acceleration they expect. The sightings weigh them, so no one has to say how agile the
 * source is. All angles are in degrees of arc, along the east and north axes of a tangent plane. */
#ifndef DOA_MOTION_H
#define DOA_MOTION_H

#include "doa/tracker.h"

#define DOA_MODELS 5

/* A place on the sphere and the axes of the plane that touches it there. */
typedef struct {
    float up[3], axes[2][3];
} doa_tangent;

typedef struct {
    float direction[3];
    float variance[2]; /* east and north */
    int measured[2];   /* a line array measures only one of the two */
    float power;
} doa_sighting;

typedef struct {
    float position, velocity;
    float pp, pv, vv; /* their covariance */
} doa_kalman;

/* The state as of the last sighting. Its unit of time is the usual interval between sightings. */
typedef struct {
    doa_tangent plane;
    doa_kalman filters[DOA_MODELS][2];
    float weights[DOA_MODELS];
    float noise; /* a sighting's usual standard error, which sets the calmest model */
} doa_motion;

/* Where a motion is expected after some steps of its time. */
typedef struct {
    float position[DOA_MODELS][2], variance[DOA_MODELS][2];
    float mean[2], spread[2]; /* over the models: the position and its variance */
} doa_forecast;

/* doubt, 1 or more, multiplies the variances. */
doa_sighting doa_sighting_of(const doa_source *source, float doubt);

/* A direction's place in the plane, at its true distance from the point of contact, and back. */
void doa_tangent_place(const doa_tangent *plane, const float direction[3], float place[2]);
void doa_tangent_direction(const doa_tangent *plane, const float place[2], float direction[3]);

void doa_motion_start(doa_motion *motion, const doa_sighting *sighting);
void doa_motion_forecast(const doa_motion *motion, float steps, doa_forecast *forecast);

/* The log of the forecast's probability density, a square degree, at the sighting. */
float doa_motion_score(const doa_motion *motion, const doa_forecast *forecast,
                       const doa_sighting *sighting);

/* Takes a sighting made steps after the last one. The unit of time then grows by stretch. */
void doa_motion_update(doa_motion *motion, float steps, float stretch,
                       const doa_sighting *sighting);

/* Fills in the angles, their standard errors, and their rates in degrees a step. */
void doa_motion_describe(const doa_motion *motion, float steps, doa_track *track);

#endif
