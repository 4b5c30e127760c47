/* The state of one estimate, which lives in the caller's scratch, and the steps that change it.
 *
 * The formulas in this folder use: M sensors, L snapshots y with covariance R, and K sources with
 * steering vectors A. All three are conditioned: mapped, calibrated, and weighted or whitened.
 * Z = A root^H is the basis of doa_posterior, H = I - Z Z^H takes the sources out, and E = H R H.
 */
#ifndef DOA_WORK_H
#define DOA_WORK_H

#include "arena.h"
#include "estimator/tables.h"

#define DOA_BLOCK 8 /* snapshots or grid points that are taken at once */

typedef struct {
    float u[3];    /* the direction, in the array's own frame */
    float stretch; /* the source's frequency over the carrier's */
    float prior;   /* the paper's methods: the noise power over the source's */
} doa_wave;

typedef struct {
    int count;
    doa_wave *waves;
} doa_waves;

typedef struct {
    doa_wave wave;
    float energy; /* that a source there would explain */
} doa_peak;

typedef enum {
    DOA_SENSOR_WORKING,
    DOA_SENSOR_EXCLUDED,
    DOA_SENSOR_CLIPPED,
    DOA_SENSOR_STUCK,
    DOA_SENSOR_SUSPECT /* left out until the other sensors' sources show what is wrong with it */
} doa_sensor_state;

typedef struct {
    const doa_estimator *estimator;
    const doa_vector *vector;
    int sensors, active; /* all of them, and those that are working */

    /* The input: snapshots in the frame, or a covariance. */
    doa_frame frame;
    const doa_complex *given;
    float snapshots; /* independent ones */

    /* The conditioning. */
    uint8_t *states;
    float *weights;         /* of each sensor, in the data and in the steering vectors alike */
    doa_complex *factors;   /* of each sensor's data: the weight, the calibration and the gain */
    doa_complex *whitener;  /* applied after the factors; null without recorded noise */
    int reversed;           /* a sensor whose data is negated, or -1 */
    int trusted;            /* sources that the noise is next measured with, at least */
    int weighted, factored; /* whether any weight, and any factor, differs from one */
    float gain;             /* a power of two that brings the data near unit power */
    float noise_scale;      /* the noise power at a sensor, over that after conditioning */
    doa_complex *covariance;
    float total;    /* tr R */
    float rounding; /* the least noise power that R can show */

    /* The model, and its fit. */
    doa_waves model, best, kept, before_step;
    doa_peak *peaks;
    struct doa_proposal *proposal; /* of the methods that have a model */
    float *ridges;
    float stiffness; /* an extra ridge, as a share of a steering vector's energy */
    doa_complex *steering, *root, *basis;
    doa_complex *explained; /* Z^H R Z */
    doa_complex *cross;     /* H R Z: what the residual shares with the sources' waveforms */
    doa_complex *waveform;  /* the covariance of the posterior means */
    float *variances;       /* diag(root^H root): the posterior's, over the noise power */
    float cost;             /* tr H R, which the fit minimises */
    float noise;            /* (22) */
    doa_complex *curvature; /* Cholesky factor of half the cost's Hessian in the directions */
    int curvature_count;    /* the sources that it holds for, or -1 */

    /* The residual, and what it shows. */
    doa_complex *residual;     /* E, on and below the diagonal */
    float left;                /* tr E */
    float level;               /* the noise and misfit in each of its dimensions */
    float misfit;              /* the part of that which follows the sources' waveforms */
    float dimensions;          /* of the residual, allowing for a noise that is not white */
    float spread;              /* the most energy that the sources' bandwidth can leave in it */
    float *levels;             /* of noise and misfit that each source must stand out from */
    float *speed_leaks;        /* the most that a wrong speed could leak into each source */
    float *coherent;           /* the residual at each sensor that follows the waveforms */
    doa_complex *decorrelator; /* the inverse Cholesky factor of explained */
    float thresholds[DOA_MAX_SOURCES + 1]; /* in white noise, by the source count; 0 until needed */

    doa_complex *square; /* M x M values, where the residual of a model with sources lies */
    doa_complex *column; /* M values that the manifold alone uses */
    float *values;       /* M or 2 K values, and */
    void *temporary;     /* more, that hold nothing from one step to the next */
} doa_work;

static inline int doa_is_working(const doa_work *work, int m) {
    return work->states[m] == DOA_SENSOR_WORKING;
}

/* Whether a product with R costs less through the snapshots. R is then kept only on and below its
 * diagonal. Summing a vector's lanes costs as much as about 40 products. */
static inline int doa_snapshots_are_cheaper(const doa_work *work) {
    const int sensors = work->sensors, each = (work->factored ? 4 : 2) * sensors + 40;
    return !work->given && !work->whitener && work->frame.snapshot_count < sensors * sensors / each;
}

/* work.c */
doa_status doa_check_call(const doa_estimator *estimator, const doa_frame *frame,
                          const void *scratch, size_t scratch_bytes);
size_t doa_work_bytes(const doa_estimator *estimator);
doa_work *doa_work_open(const doa_estimator *estimator, void *scratch);

/* manifold.c: all that the learning loop knows of the array. */
doa_wave doa_wave_from(const float u[3]);
void doa_steer(const doa_work *work, const doa_wave *wave, doa_complex *a);
/* The criterion (15) for a batch of waves, from the residual. The memory holds doa_probe_values.
 * With two sides, the values for the opposite wave vectors follow; not under a whitener.
 * Evaluating empties the batch. */
typedef struct {
    doa_complex *memory;
    int most, sides, count;
} doa_probe;
size_t doa_probe_values(const doa_estimator *estimator, int most);
void doa_probe_evaluate(const doa_work *work, doa_probe *probe, float *values);

static inline void doa_probe_add(const doa_work *work, doa_probe *probe, const doa_wave *wave) {
    const float k = work->estimator->wavenumber * wave->stretch;
    for (int i = 0; i < 3; i++) {
        probe->memory[i * probe->most + probe->count] = c_make(k * wave->u[i], k * wave->u[i]);
    }
    probe->count++;
}

/* The derivative of the wave's steering vector a along a change of direction. */
void doa_slope(const doa_work *work, const doa_wave *wave, const float change[3],
               const doa_complex *a, doa_complex *d);
/* The change of direction for each local coordinate. lift bounds it on a flat array's rim. */
void doa_tangents(const doa_estimator *estimator, const doa_wave *wave, float lift,
                  float tangents[2][3]);
void doa_move(const doa_estimator *estimator, doa_wave *wave, doa_point step);

/* frame.c: conditioning. */
/* Whether a matrix in the public layout is a covariance. The spare holds M x M values. */
doa_status doa_check_covariance(const doa_estimator *estimator, const doa_complex *given,
                                doa_complex *spare);
doa_status doa_noise_store(doa_estimator *estimator, const doa_complex *noise);
/* Sets the lower triangle of R from the input, mapped to sensors but not yet conditioned. */
void doa_gather(doa_work *work);
/* Sets the factors and the whitener from the sensors' states and weights. */
doa_status doa_prepare(doa_work *work);
/* Multiplies the lower triangle of a covariance by the factors. */
void doa_apply_factors(const doa_work *work, doa_complex *matrix);
/* Prepares, and conditions the gathered R. */
doa_status doa_condition(doa_work *work);
/* Up to DOA_BLOCK conditioned snapshots. They may use the first 2 M DOA_BLOCK of the temporary. */
const doa_complex *doa_block(const doa_work *work, int first, int count);

/* fit.c */
void doa_copy_waves(const doa_waves *from, doa_waves *to);
void doa_remove_wave(doa_waves *waves, int index);
/* The steering vectors, root and basis for the model's directions, under the ridges that are set.
 */
void doa_find_posterior(doa_work *work);
/* That posterior, and all else of the fit. */
void doa_fit_with_ridges(doa_work *work);
/* The same under a prior just strong enough to keep pairs of sources from cancelling. */
void doa_fit(doa_work *work);
/* a^H H a. Leaves the wave's steering vector a at the start of the temporary. */
float doa_free_length(const doa_work *work, const doa_wave *wave);
/* The diagonal of H: the share of a sensor's own error that stays in its residual. */
void doa_find_freedom(const doa_work *work, float *freedom);
/* Whether source k's waveform is much like an earlier source's. */
int doa_echoes(const doa_work *work, int k);
/* Sets the residual of the last fit, and left. */
void doa_residual(doa_work *work);

/* refine.c and sweep.c: each moves the directions of a fitted model, and leaves it fitted. */
void doa_refine_jointly(doa_work *work);
void doa_refine_by_dichotomy(doa_work *work);
/* The paper's posterior, under each source's own prior. */
void doa_fit_with_priors(doa_work *work);
/* Sets the curvature at the last fit. Leaves the Gauss-Newton step in values; returns its gain. */
float doa_newton_step(doa_work *work);
/* The share of a fitted waveform's power that is not noise, kept well above zero. */
float doa_signal_share(const doa_work *work, int k);

/* scan.c and peaks.c */
size_t doa_scan_bytes(const doa_estimator *estimator);
/* The criterion (15) at each grid point, from the residual, at the start of the temporary. */
const float *doa_scan(doa_work *work);
/* The criterion's peak by the zoom-FFT. Returns whether there is one. */
int doa_scan_by_zoom(doa_work *work, doa_peak *peak);
/* Sets up to the wanted number of peaks above the least energy, highest first, and returns how
 * many. */
int doa_find_peaks(doa_work *work, int wanted, float least);
/* The best grid point in view. Returns whether there is one. */
int doa_find_peak_in_view(doa_work *work, doa_wave *wave);

/* assess.c */
/* The noise power that the arithmetic itself amounts to. */
float doa_least_level(const doa_work *work);
/* Works out from the residual what the sources must stand out from. */
void doa_assess(doa_work *work);

/* detect.c */
/* The threshold for source number count in white noise. */
float doa_white_threshold(doa_work *work, int count);
/* Whether enough snapshots are left over to tell misfit from noise. */
int doa_misfit_shows(const doa_work *work);
/* The threshold for the assessed model. */
float doa_model_threshold(doa_work *work);
/* The part of the criterion at a direction that follows no fitted source's waveform. */
float doa_unshared_energy(const doa_work *work, const doa_wave *wave);
/* The energy that the fit would lose without source k, and the least that it must be. */
float doa_own_energy(const doa_work *work, int k);
float doa_price(doa_work *work, int k);
/* The source that fails its test by most, or -1. A strict test also allows for channel errors. */
int doa_weakest(doa_work *work, int strict);
/* The weakest of the sources that share a beam with others, or -1. */
int doa_weakest_crowded(const doa_work *work);
/* The share of the signal that the model explains. */
float doa_fit_figure(const doa_work *work);
int doa_fits_poorly(const doa_work *work);

/* learn.c */
/* Refines the model's directions, then sets its residual and assesses it. */
void doa_settle(doa_work *work);
/* Takes source k out, unless the refitted model then leaves more than the price. Returns whether it
 * did. */
int doa_merge(doa_work *work, int k, float price);
/* The learning loop, from one settled model to another. */
void doa_grow(doa_work *work);

/* retry.c: the whole search. It starts from the directions in the model, and leaves it settled. */
void doa_learn(doa_work *work);

/* health.c */
/* Leaves out the sensors that the gathered R or the frame shows to be of no use. */
void doa_screen_sensors(doa_work *work);
/* Leaves out the sensors that the settled model shows up. Returns whether there were any. */
int doa_leave_out_outliers(doa_work *work);
/* The share of the signal that is misfit, or that only coherent sources explain. */
float doa_distortion(const doa_work *work);
int doa_may_be_reversed(const doa_work *work);

/* equalise.c: weighs the sensors by the noise that the settled model leaves. Returns whether that
 * changed the weights, which ends the use of the fit. */
int doa_equalise(doa_work *work);

/* diagnose.c: this ends the use of the fit. */
void doa_diagnose_sensors(doa_work *work, doa_result *result);

/* waveform.c: measures each source's frequency, and moves it to the direction that goes with it. */
void doa_measure_frequencies(doa_work *work);

/* report.c: writes the settled model's sources that are in view, and how well they fit. Returns
 * the last source that is out of view, or -1. */
int doa_write_result(doa_work *work, doa_result *result);

#endif
