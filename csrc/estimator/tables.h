/* The constant part of an estimator: the array's shape, the grid, and what follows from them. */
#ifndef DOA_TABLES_H
#define DOA_TABLES_H

#include <math.h>

#include "doa/estimator.h"
#include "kernels/kernels.h"

/* A flat array's fit may leave the unit disc, as it must for a source on the rim when the speed or
 * the frequency is a little off. These bound the direction cosines of a new and a fitted source. */
#define DOA_SCAN_RADIUS 1.15f
#define DOA_FIT_RADIUS 1.3f
#define DOA_SPEED_RANGE 1.1f

typedef enum { DOA_LINE_HORIZONTAL, DOA_LINE_VERTICAL, DOA_LINE_TILTED } doa_line;

/* The array's own frame has its origin at the centroid and its axes along the principal axes, the
 * widest first. The last axis of a line or a flat array is the side that it faces. */
typedef struct {
    int dimensions;                         /* 1 for a line, 2 for a flat array, or 3 */
    int angles;                             /* that it measures for each source */
    int working;                            /* sensors that have a channel */
    int32_t line;                           /* a doa_line */
    float turn[3][3];                       /* the mounting */
    float axes[3][3], centre[3], spread[3]; /* spread: the standard deviations, in metres */
    float baselines[3][3], duals[3][3]; /* the shortest independent ones; dual_i . b_j = [i = j] */
    int periodic;                       /* whether the baselines describe the array's phases */
    int places[2]; /* the extent of the lattice that the sensors lie on, or zero */
} doa_geometry;

/* Point (i, j) lies at (i - columns / 2) step.x, (j - rows / 2) step.y. */
typedef enum {
    DOA_GRID_LATTICE, /* in cycles along each baseline */
    DOA_GRID_COSINES, /* in direction cosines */
    DOA_GRID_ANGLES   /* in radians, about the second axis and from it */
} doa_grid_kind;

typedef struct {
    int32_t kind;
    int columns, rows;
    doa_point step;
} doa_grid;

struct doa_estimator {
    const doa_vector *vector;
    doa_backend backend;
    doa_method method;
    int sensor_count, channel_count;
    int sources, max_sources;
    int capacity; /* sources that are fitted, which may be more than are reported */
    float false_alarm, frequency, configured_speed;
    float wavenumber; /* cycles a metre */
    float view[2][2]; /* azimuth and elevation: the middle and half the width, in degrees */
    float search[2];  /* half the perimeter and the area searched, in radians of phase */
    float noise_snapshots;
    doa_geometry geometry;
    doa_grid grid;
    int mapped, calibrated, whitens;
    size_t scratch_bytes, zoom_plan_bytes, zoom_scratch_bytes;

    doa_places places; /* in the array's own frame, in metres */
    int16_t *channels;
    doa_complex *corrections; /* one over each sensor's gain */
    doa_complex *noise;       /* the recorded noise's covariance, or null */
    float *diffuse;           /* isotropic noise's covariance, unless noise is recorded */
    float diffuse_bound;      /* on its largest eigenvalue */
    int32_t *lag_keys;        /* two sensors' keys differ by the index of their lag */
    int lag_period;           /* the least shift of the sensors' order that keeps all their lags */
    doa_complex *column_phasors, *row_phasors;
    doa_zoom_plan *zoom;
    struct doa_proposer *proposer; /* of the methods that have a model, and its sizes */
    size_t proposer_bytes, proposal_bytes;
    int alias_count;
    float (*aliases)[3]; /* wave vectors, in cycles a metre, that no sensor can tell from zero */
};

static inline int doa_follows_paper(const doa_estimator *estimator) {
    return !DOA_SMALL &&
           (estimator->method == DOA_METHOD_DICHOTOMY || estimator->method == DOA_METHOD_ZOOM_FFT);
}

static inline float doa_dot(const float a[3], const float b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static inline void doa_cross(const float a[3], const float b[3], float c[3]) {
    c[0] = a[1] * b[2] - a[2] * b[1];
    c[1] = a[2] * b[0] - a[0] * b[2];
    c[2] = a[0] * b[1] - a[1] * b[0];
}

static inline int doa_has_channel(const doa_config *config, int sensor) {
    return !config->channels || config->channels[sensor] >= 0;
}

static inline int doa_mask_has(const doa_mask *mask, int member) {
    return (mask->words[member / 32] >> (member % 32) & 1) != 0;
}

static inline void doa_mask_add(doa_mask *mask, int member) {
    mask->words[member / 32] |= (uint32_t)1 << (member % 32);
}

static inline void doa_grid_direction(const doa_estimator *estimator, doa_point point, float u[3]) {
    const doa_geometry *geometry = &estimator->geometry;
    if (estimator->grid.kind == DOA_GRID_ANGLES) {
        u[0] = cosf(point.y) * sinf(point.x);
        u[1] = sinf(point.y);
        u[2] = cosf(point.y) * cosf(point.x);
        return;
    }
    u[0] = point.x;
    u[1] = point.y;
    for (int i = 0; i < 2 && estimator->grid.kind == DOA_GRID_LATTICE; i++) {
        u[i] = (point.x * geometry->duals[0][i] + point.y * geometry->duals[1][i]) /
               estimator->wavenumber;
    }
    u[2] = sqrtf(doa_max(1 - u[0] * u[0] - u[1] * u[1], 0));
}

/* geometry.c */
doa_status doa_geometry_find(const doa_config *config, doa_geometry *geometry);
void doa_own_position(const doa_config *config, const doa_geometry *geometry, int sensor,
                      float position[3]);
void doa_normalise(float vector[3]);

/* lattice.c */
doa_status doa_lattice_find(const doa_config *config, doa_geometry *geometry);
/* Returns the number of aliases, and writes them unless the table is null. */
int doa_aliases_find(const doa_config *config, const doa_geometry *geometry, float (*aliases)[3]);
void doa_lattice_tables(const doa_config *config, doa_estimator *estimator);

/* grid.c */
doa_status doa_grid_choose(const doa_config *config, doa_estimator *estimator);
void doa_grid_measure(doa_estimator *estimator);

/* view.c */
doa_status doa_view_set(const doa_config *config, doa_estimator *estimator);
/* Fills in the direction and the angles of u, which is in the array's own frame. */
void doa_view_describe(const doa_estimator *estimator, const float u[3], doa_source *source);
/* Whether the source is in view, or within its error of the edge; it is then moved onto the edge.
 */
int doa_view_admit(const doa_estimator *estimator, doa_source *source);
/* Moves u to its alias nearest the facing side. */
void doa_view_fold(const doa_estimator *estimator, float stretch, float u[3]);
/* Describes u or, where that is out of view, the alias in view that is nearest the facing side.
 * The source's errors and frequency offset must be set. Returns whether there is one. */
int doa_view_choose(const doa_estimator *estimator, const float u[3], doa_source *source);
void doa_view_own_direction(const doa_estimator *estimator, const doa_source *source, float u[3]);
/* A direction in view; each index gives another. */
void doa_view_sample(const doa_estimator *estimator, int index, float u[3]);

/* threshold.c: how many times the noise power a source must explain. The noise has the given
 * number of dimensions beside the source's, and others sources were fitted before it. */
#define DOA_UNREACHABLE 1e20f
float doa_threshold(const doa_estimator *estimator, float snapshots, float dimensions, int others);

#endif
