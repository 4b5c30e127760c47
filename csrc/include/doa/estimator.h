/* The estimator: from a frame of complex snapshots, or its covariance, to the sources in it.
 *
 * The frame of reference is right-handed: x forward, y left, z up. Azimuth runs from +x toward +y,
 * elevation rises from the x-y plane, and both are in degrees. A source in the direction u gives
 * a sensor at p the phase +2 pi p.u / wavelength.
 *
 * An estimator is constant tables. Each call also borrows scratch memory, so any number of threads
 * may share one estimator, each with scratch of its own. Memory needs no alignment, and the sizes
 * are the same on every target.
 */
#ifndef DOA_ESTIMATOR_H
#define DOA_ESTIMATOR_H

#include "doa/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    DOA_METHOD_AUTO = 0,  /* a coarse scan, then joint Gauss-Newton steps; any array */
    DOA_METHOD_DICHOTOMY, /* a fine grid, then a box that halves around each source; any array */
    DOA_METHOD_ZOOM_FFT,  /* a 2D FFT, then the same box; rectangular arrays and uniform lines */
    DOA_METHOD_NETWORK,   /* the int8 network alone; line arrays */
    DOA_METHOD_HYBRID     /* the network's proposals, refined by the likelihood; line arrays */
} doa_method;

/* A field left at zero takes its default; only the first four have none. Initialisation copies
 * what the pointers refer to, but for the model, which is read in place and must stay. */
typedef struct {
    int sensor_count;       /* 2 to DOA_MAX_SENSORS */
    const float *positions; /* x, y, z of each sensor, in metres */
    float frequency;        /* of the carrier, in Hz */
    float speed;            /* of the wave, in m/s */

    doa_method method;
    int sources;        /* the count, if it is known */
    int max_sources;    /* default 8; sources outnumber sensors only if this allows it */
    float false_alarm;  /* chance that a frame reports a source which is not there; default 1e-3 */
    float azimuth[2];   /* field of view, low and high; it may cross 180, as 170 to -170 does */
    float elevation[2]; /* field of view, low and high */
    float facing[3];    /* toward the side that a flat or line array looks at, in its own frame */
    float mounting[3];  /* yaw, pitch and roll: right-handed turns about z, the new y, the new x */
    float grid_step;    /* of DOA_METHOD_DICHOTOMY; default 2 degrees */
    doa_backend backend;

    int channel_count;              /* values in a snapshot; default sensor_count */
    const int16_t *channels;        /* each sensor's channel, or -1 to leave the sensor out */
    const doa_complex *calibration; /* each sensor's gain, which its data is divided by */
    const doa_complex *noise;       /* covariance of the channels in a recording of noise alone */
    float noise_snapshots;          /* independent snapshots in that covariance; default exact */

    const void *model; /* a model file, for DOA_METHOD_NETWORK and DOA_METHOD_HYBRID */
    size_t model_bytes;

    float effort; /* scales the bound on a frame's work; default 1 */
} doa_config;

/* The input of one estimate. A demodulator fills in the last four; they may be left at zero. */
typedef struct {
    const doa_complex *snapshots; /* snapshot_count x channel_count, the channel index fastest */
    int snapshot_count;           /* 1 to DOA_MAX_SNAPSHOTS */
    float independent;            /* how many independent snapshots they are worth; default all */
    float rate;                   /* snapshots a second: each source's frequency is then measured */
    float bandwidth;              /* in Hz: a source's spread over it is then taken for no other */
    const doa_mask *clipped;      /* channels to leave out of this frame */
} doa_frame;

/* A line array measures one angle. The other one and its standard error are NaN. */
typedef struct {
    float azimuth, elevation;
    float azimuth_std, elevation_std; /* standard errors, which allow for the misfit seen */
    float direction[3];               /* the unit vector toward the source */
    float power;                      /* at one sensor: a wave of unit amplitude has power 1 */
    float frequency_offset;           /* from the carrier, in Hz; 0 unless the frame has a rate */
    int32_t alias_count;              /* other directions in view that would give the same data */
    float range,
        range_std;   /* metres from the array's centre; infinite where it cannot be measured */
    int32_t echo_of; /* index of the stronger source whose waveform this one shares, or -1 */
} doa_source;

/* Why the array does not fit the data, where it does not. */
typedef enum {
    DOA_MISFIT_NONE = 0,
    DOA_MISFIT_UNKNOWN,  /* look at the channel order, the positions and the calibration */
    DOA_MISFIT_REVERSED, /* suspects[0] has its polarity reversed */
    DOA_MISFIT_SWAPPED,  /* the two suspects have each other's channel */
    DOA_MISFIT_SPEED     /* the wave is slower than the configured speed allows */
} doa_misfit;

typedef struct {
    int32_t count;
    float noise_power;   /* at one sensor */
    float fit;           /* the share of the signal, 0 to 1, that the sources explain */
    int32_t misfit;      /* a doa_misfit */
    int32_t suspects[2]; /* sensors, or -1 */
    int32_t cut_short;   /* the bound on work was reached; this is the best model so far */
    float work;          /* that the frame took, in the units of the bound */
    doa_mask dead;       /* sensors left out because they carry no signal */
    doa_mask clipped;    /* sensors left out because their channel was clipped */
    doa_source sources[DOA_MAX_SOURCES]; /* the first count of them, strongest first */
} doa_result;

typedef struct doa_estimator doa_estimator;

/* Checks the configuration and gives the exact sizes of the tables and of one call's scratch. */
doa_status doa_estimator_size(const doa_config *config, size_t *table_bytes, size_t *scratch_bytes);

/* Builds the tables in the caller's memory, which must then stay where it is. */
doa_status doa_estimator_init(const doa_config *config, void *memory, size_t bytes,
                              doa_estimator **estimator);

/* The most sources that a result can hold: max_sources, lowered to what the array supports. */
int doa_estimator_max_sources(const doa_estimator *estimator);

/* The most work that a frame of that many snapshots can take, in units of about one instruction
 * of a Cortex-M4F. A covariance counts as none. */
float doa_estimator_work_bound(const doa_estimator *estimator, int snapshot_count);

/* These two change the tables, so no estimate may be running. The speed may move within 10% of
 * the configured one. A null calibration is unit gains. On an error nothing changes. */
doa_status doa_estimator_set_speed(doa_estimator *estimator, float speed);
doa_status doa_estimator_set_calibration(doa_estimator *estimator, const doa_complex *calibration);

/* Finds the sources in a frame. On an error, and for a frame of zeros, the result holds none. */
doa_status doa_estimate(const doa_estimator *estimator, const doa_frame *frame, void *scratch,
                        size_t scratch_bytes, doa_result *result);

/* The same from a covariance, channel_count square, whose element [i * channel_count + j] is the
 * mean of y[i] conj(y[j]) over the given number of independent snapshots. Single precision
 * cannot hold noise more than about 50 dB below the signal; snapshots have no such limit. */
doa_status doa_estimate_covariance(const doa_estimator *estimator, const doa_complex *covariance,
                                   float snapshots, void *scratch, size_t scratch_bytes,
                                   doa_result *result);

/* The sources' waveforms (the posterior mean) in the frame that gave the result. Writes
 * snapshot_count x result->count values, the source index fastest, with the phase at the origin. */
doa_status doa_waveforms(const doa_estimator *estimator, const doa_frame *frame,
                         const doa_result *result, void *scratch, size_t scratch_bytes,
                         doa_complex *waveforms);

/* Gives a source's alias number index, from 0 to below its alias_count. */
doa_status doa_alias(const doa_estimator *estimator, const doa_source *source, int index,
                     doa_source *alias);

#ifdef __cplusplus
}
#endif
#endif
