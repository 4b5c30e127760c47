/* A model of a frame, its fit to a bin, and the one score that every decision compares.
 *
 * The model is the covariance s N + A P A^H: K waves with steering vectors A and any covariance P,
 * in noise of the shape N and the power s. W is the inverse of N. The score is the negative
 * log-likelihood at the best P and s, plus the price of everything that the model has.
 */
#ifndef DOA_MODEL_H
#define DOA_MODEL_H

#include "model/frame.h"
#include "model/tuning.h"

/* What the noise has beside a white or a recorded part. */
enum { DOA_NOISE_UNEVEN = 1, DOA_NOISE_AMBIENT = 2, DOA_NOISE_BANDS = 4, DOA_NOISE_SOURCES = 8 };

/* The noise's weights are those of the patches, of the recording, and of each sensor's own. */
enum { DOA_WEIGHT_RECORDED = DOA_PATCHES, DOA_WEIGHT_OWN };

typedef struct {
    int count;
    int waveforms;  /* of its last fit */
    int moving;     /* the bin's courses that it takes out */
    unsigned terms; /* of the noise; without any, the weights are not used */
    int shape;      /* a number that changes whenever the noise does */
    int serial;     /* the same for the whole model */
    int is_paused;  /* whether the learning loop has more to add */
    float noise;    /* s at the last fit, which sets the prior on the sources' amplitudes */
    float score;
    float doubt; /* what one more source must gain beside its price, for the patches' misfit */
    doa_wave *waves;
    float *weights;
} doa_hypothesis;

static inline int doa_is_unrelated(const doa_hypothesis *model) {
    return (model->terms & DOA_NOISE_SOURCES) != 0;
}

typedef struct {
    int reachable; /* whether noise would leave anything once so many sources are fitted */
    float ratio;   /* the threshold, over the noise power */
    float source, path;
} doa_price;

/* All that is constant while models are compared, with the counter of the work. */
typedef struct {
    const doa_bin *bin;
    const doa_complex *recorded; /* the noise recording's covariance, or null */
    float recorded_snapshots;    /* in it; 0 where it is exact */
    float false_alarm;
    int capacity;      /* the most waves in a model */
    doa_price *prices; /* for each count, worked out when first needed */
    doa_work *work;
    doa_arena spare;
} doa_problem;

/* W, which is zero at the sensors that are left out. */
typedef struct {
    float *diagonal;
    doa_complex *matrix;
    int is_dense, is_identity; /* the matrix is used only if it is dense */
    float *powers;             /* the diagonal of W R */
    float total, length;       /* tr W R and tr W */
    float log_det;             /* of N */
    float level;               /* the mean of N's diagonal */
    float colour; /* the mean of N_mm W_mm, less 1: zero where the sensors' noise is unrelated */
} doa_whitening;

/* The span of A has the basis Z = A T^H, orthonormal under W, in which the waveforms are
 * uncorrelated. H = I - Z Z^H W takes the waves out, and leaves the residual E = H R H^H. */
typedef struct {
    int count;
    doa_complex *steering;  /* A */
    doa_complex *unmixing;  /* T */
    doa_complex *dual;      /* W Z */
    doa_complex *cross;     /* H R W Z: what the residual shares with each waveform */
    doa_complex *explained; /* Z^H W R W Z, the waveforms' covariance, which is all but diagonal */
    float *powers;          /* of the waveforms, in falling order */
    float *following;       /* the residual's energy that follows each */
    float *beside;          /* its other power in that direction, or 0 if that was not measured */
    float *variances;       /* of that part, over the noise's; 1 without channel errors */
    int waveforms;          /* those that pass the threshold; the other waves are paths */
    int is_precise;         /* whether the residual is too small to be taken from R */
    float ridge;            /* s over the prior power of an amplitude */
    float correlation;      /* the most that is left between two waveforms */
    float left;             /* tr W E */
    float floor;            /* the noise power that the arithmetic itself amounts to */
    float noise;            /* s */
    float error;            /* the relative power of the signatures' errors */
    float blur;             /* by how much rounding may move the score */
    float cost, score;      /* without the prices, and with them */
} doa_fit;

/* The nats that a more general noise is forecast to gain, less what it would by chance. */
typedef struct {
    float uneven;    /* a power for each sensor */
    float rank;      /* the number of equal sources that would leave as uneven a residual */
    int is_coloured; /* whether the residual is further from white than chance takes it */
} doa_whiteness;

/* The Cholesky factor of the score's Hessian in the waves' parameters, packed by rows, and the
 * Gauss-Newton step. */
typedef struct {
    int size, is_valid;
    float *factor, *step;
    float gain; /* that the step forecasts */
} doa_curvature;

/* price.c */
float doa_snapshots_worth(const doa_problem *problem);
const doa_price *doa_source_price(const doa_problem *problem, int count);
float doa_path_price(const doa_problem *problem, int count);

/* whitening.c. Returns whether N is positive definite. */
int doa_whiten(const doa_problem *problem, const doa_hypothesis *model, doa_whitening *whitening);
/* out = W in, for that many columns. It gives in itself where W is the identity. */
const doa_complex *doa_weigh(const doa_problem *problem, const doa_whitening *whitening,
                             int columns, const doa_complex *in, doa_complex *out);
/* The two columns whose outer products are a wave's term in N. */
void doa_band_edges(const doa_bin *bin, const doa_wave *wave, doa_complex *columns);

/* fit.c */
void doa_fit_model(const doa_problem *problem, const doa_hypothesis *model,
                   const doa_whitening *whitening, doa_fit *fit);
/* Z, which may be taken from the spare memory. */
const doa_complex *doa_basis(const doa_problem *problem, const doa_whitening *whitening,
                             const doa_fit *fit, doa_arena *spare);
/* The criterion's forms, with the residual in the spare memory. What follows the waveforms is
 * either kept, as an echo does, or weighed down as channel errors. */
doa_forms doa_residual_forms(const doa_problem *problem, const doa_whitening *whitening,
                             const doa_fit *fit, int keep_following, doa_arena *spare);

/* noise.c */
/* Gives a model's noise one more term, with weights to start from. */
void doa_add_term(const doa_problem *problem, const doa_fit *fit, unsigned term,
                  doa_hypothesis *model);
doa_whiteness doa_test_whiteness(const doa_problem *problem, const doa_whitening *whitening,
                                 const doa_fit *fit, const doa_forms *forms, doa_arena spare);
/* One step of the weights toward the best. factors holds the last step of each weight, and is
 * updated. */
void doa_step_noise(const doa_problem *problem, const doa_whitening *whitening, const doa_fit *fit,
                    float *factors, doa_hypothesis *model);

/* unrelated.c: these stand in for doa_fit_model and doa_find_curvature where the sources are terms
 * of the noise. */
void doa_fit_unrelated(const doa_problem *problem, const doa_hypothesis *model,
                       const doa_whitening *whitening, doa_fit *fit);
void doa_unrelated_curvature(const doa_problem *problem, const doa_hypothesis *model,
                             const doa_whitening *whitening, const doa_fit *fit,
                             doa_curvature *curvature);

/* score.c */
void doa_score(const doa_problem *problem, const doa_hypothesis *model,
               const doa_whitening *whitening, doa_fit *fit);
float doa_uneven_price(const doa_problem *problem);
/* Whether enough snapshots are left over to tell channel errors from noise. */
int doa_errors_show(const doa_bin *bin, int count);

/* waves.c: what a fit says of single waves. */
/* Element (k, l) of the fitted waveforms' covariance, and the noise in wave k's, over s. */
doa_complex doa_wave_covariance(const doa_fit *fit, int k, int l);
float doa_wave_variance(const doa_fit *fit, int k);
/* The energy that only wave k explains, and the part of it that no other's waveform predicts. */
float doa_own_energy(const doa_fit *fit, int k);
/* That is never under the weakest waveform's power, which is given instead if it is enough. */
float doa_novel_energy(const doa_problem *problem, const doa_fit *fit, int k, float enough);
/* The squared correlation of two waves' steering vectors. */
float doa_likeness(const doa_problem *problem, const doa_fit *fit, int k, int l);
int doa_share_waveform(const doa_fit *fit, int k, int l);
/* The largest squared correlation of two waves' waveforms. */
float doa_most_coherence(const doa_fit *fit);
/* The filters that give each wave's waveform from a snapshot, a column each. */
void doa_wave_filters(const doa_problem *problem, const doa_fit *fit, doa_complex *filters);

/* curvature.c. Gives W H times the steering vectors' slopes, in the spare memory. */
const doa_complex *doa_find_curvature(const doa_problem *problem, const doa_hypothesis *model,
                                      const doa_whitening *whitening, const doa_fit *fit,
                                      doa_curvature *curvature, doa_arena *spare);
/* The waveforms' weights in the gradient, as a K x K matrix that takes the place of T. */
void doa_weighted_unmixing(const doa_fit *fit, doa_complex *matrix);
/* Factorises a packed Hessian in place, with as much damping as that needs. */
void doa_curvature_factorise(doa_curvature *curvature);
/* Turns a gradient into a step in place, and returns the gain that it forecasts. */
float doa_curvature_solve(const doa_curvature *curvature, float *values);
/* The covariance of count parameters from the first on. */
void doa_parameter_covariance(const doa_curvature *curvature, int first, int count,
                              float covariance[DOA_MOST_PARAMETERS][DOA_MOST_PARAMETERS],
                              doa_arena spare);

#endif
