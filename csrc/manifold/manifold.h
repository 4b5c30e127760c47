/* What a wave looks like at the sensors. Nothing outside this folder knows that a phase is k.p.
 *
 * Directions are in the array's own frame, which has its origin at the centroid and its axes along
 * the principal axes, the widest first. The last axis of a line or a flat array is the side that
 * it faces. A function that takes spare memory keeps nothing in it. */
#ifndef DOA_MANIFOLD_H
#define DOA_MANIFOLD_H

#include <math.h>

#include "arena.h"
#include "doa/estimator.h"
#include "kernels/kernels.h"

/* A flat array's fit may leave the unit disc, as it must for a source on the rim when the speed or
 * the frequency is a little off. These bound the direction cosines of a new and a fitted source. */
#define DOA_SCAN_RADIUS 1.15f
#define DOA_FIT_RADIUS 1.3f
#define DOA_SPEED_RANGE 1.1f

#define DOA_BLOCK 8    /* snapshots or columns that are taken at once */
#define DOA_PATCHES 62 /* broad parts of the sky, whose sum is any smooth ambient noise */

typedef enum { DOA_LINE_HORIZONTAL, DOA_LINE_VERTICAL, DOA_LINE_TILTED } doa_line;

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

typedef struct {
    const doa_vector *vector;
    int sensors;
    float wavenumber; /* cycles a metre */
    float radius;     /* from the centroid to the farthest sensor */
    float contrast;   /* the most energy that a patch can put in one beam, over what it leaves */
    float search[2];  /* half the perimeter and the area searched, in radians of phase */
    doa_geometry geometry;
    doa_grid grid;
    doa_places places; /* in metres */
    int32_t *lag_keys; /* on a lattice, two sensors' keys differ by the index of their lag */
    int lag_period;    /* the least shift of the sensors' order that keeps all their lags */
    doa_complex *column_phasors, *row_phasors;
    int16_t *patches; /* their covariances on the first doa_stored_baselines */
    doa_zoom_plan *zoom;
    size_t zoom_scratch_bytes;
    int alias_count;
    float (*aliases)[3]; /* wave vectors, in cycles a metre, that no sensor can tell from zero */
} doa_manifold;

/* Beside its angles, a wave may have one more free parameter. */
typedef enum {
    DOA_WAVE_PLANE,
    DOA_WAVE_SPHERICAL, /* its curvature */
    DOA_WAVE_OFF_SPEED, /* the length of u, which only a solid array can measure */
    DOA_WAVE_FAULT      /* no wave at all, but whatever one sensor has beside the waves */
} doa_wave_kind;

#define DOA_MOST_PARAMETERS 3

typedef struct {
    float u[3];      /* the direction */
    float curvature; /* one over the range */
    float stretch;   /* the source's frequency over the carrier's */
    float weight;    /* of its own term in the noise, where the model gives it one */
    int16_t kind, sensor;
} doa_wave;

typedef struct {
    doa_wave wave;
    float energy; /* that a source there would explain */
} doa_peak;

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

static inline int doa_parameters(const doa_manifold *manifold, const doa_wave *wave) {
    return wave->kind == DOA_WAVE_FAULT ? 0 : manifold->geometry.angles + (wave->kind != 0);
}

/* Whether the wave is slower than any of the configured speed, by more than small errors make it.
 */
static inline int doa_is_past_rim(const doa_wave *wave) {
    return doa_dot(wave->u, wave->u) > 1.1f;
}

/* The lags of a lattice that come after lag zero. As many again come before it. */
static inline int doa_lag_count(const doa_geometry *geometry) {
    return (2 * geometry->places[0] - 1) * (2 * geometry->places[1] - 1) / 2;
}

/* geometry.c */
doa_status doa_geometry_find(const doa_config *config, doa_geometry *geometry);
void doa_own_position(const doa_config *config, const doa_geometry *geometry, int sensor,
                      float position[3]);
void doa_normalise(float vector[3]);

/* lattice.c */
doa_status doa_lattice_find(const doa_config *config, doa_geometry *geometry);
void doa_lattice_tables(const doa_config *config, doa_manifold *manifold);
/* How many different baselines there are, counted up to the given number. */
int doa_distinct_baselines(const doa_config *config, const doa_geometry *geometry, int most);
/* Returns the number of aliases, and writes them unless the table is null. */
int doa_aliases_find(const doa_config *config, const doa_geometry *geometry, float (*aliases)[3]);
/* Adds alias number index to u. Returns by how much the result misses the directions that exist. */
float doa_alias_shift(const doa_manifold *manifold, const float u[3], float stretch, int index,
                      float alias[3]);
/* Moves u to its alias nearest the facing side. */
void doa_fold(const doa_manifold *manifold, float stretch, float u[3]);

/* grid.c */
doa_status doa_grid_choose(const doa_config *config, doa_manifold *manifold);
void doa_grid_measure(doa_manifold *manifold);
void doa_grid_direction(const doa_manifold *manifold, doa_point point, float u[3]);

/* wave.c */
doa_wave doa_wave_from(const float u[3]);
doa_wave doa_fault_at(int sensor);
void doa_steer(const doa_manifold *manifold, const doa_wave *wave, doa_complex *a);
/* The derivatives of the wave's steering vector a, a column for each parameter. */
void doa_slopes(const doa_manifold *manifold, const doa_wave *wave, const doa_complex *a,
                doa_complex *slopes);
/* The change of direction for each angle. lift bounds it on a flat array's rim. */
void doa_tangents(const doa_manifold *manifold, const doa_wave *wave, float lift,
                  float tangents[2][3]);
/* The root mean square over the sensors of the radians that a unit of the parameter adds. */
float doa_phase_rate(const doa_manifold *manifold, const doa_wave *wave, int parameter);
/* Adds a step to the wave's first count parameters. */
void doa_move(const doa_manifold *manifold, doa_wave *wave, int count, const float *step);

/* scan.c: the criterion (15), in the forms that a fit leaves. */
size_t doa_scan_bytes(const doa_manifold *manifold);
size_t doa_lag_bytes(const doa_manifold *manifold);
/* The complex multiplications of one scan, about. */
float doa_scan_cost(const doa_manifold *manifold, const doa_forms *forms);
/* Its value at each grid point. */
const float *doa_scan(const doa_manifold *manifold, const doa_forms *forms, doa_arena *spare);
/* Its values for up to DOA_BLOCK waves, taken as plane. */
void doa_probe(const doa_manifold *manifold, const doa_forms *forms, int count,
               const doa_wave *waves, float *values, doa_arena spare);
/* Its peak by the zoom-FFT. Returns whether there is one. */
int doa_scan_by_zoom(const doa_manifold *manifold, const doa_forms *forms, doa_peak *peak,
                     doa_arena spare);
/* On a lattice, the sums over each lag of its numerator and denominator, pointing at lag zero. */
void doa_sum_lags(const doa_manifold *manifold, const doa_forms *forms, const doa_complex *sums[2],
                  doa_arena *spare);

/* peaks.c: sets up to the wanted number of a scan's peaks, highest first, and returns how many.
 * They pass the least energy, and have the given share of the highest one's rise over the level. */
int doa_find_peaks(const doa_manifold *manifold, const float *map, float level, float least,
                   float share, int wanted, doa_peak *peaks);

/* patches.c. Each patch has unit power at a sensor. */
int doa_stored_baselines(const doa_manifold *manifold);
void doa_patches_store(doa_manifold *manifold);
float doa_patches_cost(const doa_manifold *manifold);
/* Sets the lower triangle of the patches' weighted sum. */
void doa_patches_sum(const doa_manifold *manifold, const float *weights, doa_complex *covariance,
                     doa_arena spare);
/* The criterion for each patch in place of a wave. */
void doa_patches_scan(const doa_manifold *manifold, const doa_forms *forms, float *values,
                      doa_arena spare);

#endif
