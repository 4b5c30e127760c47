/* The pipeline: samples in, timed bearings out, in one workspace.
 *
 *     samples -> demodulator -> frames or pings -> estimator -> tracker -> reports
 *     `------------ doa_pipeline_push ---------'  `---- doa_pipeline_process ----'
 *
 * One context, such as a DMA handler, may call push and gap while one other calls process, with no
 * lock. A program that has the samples at hand calls feed instead, which never loses a frame.
 * Counts and indices of samples are for one channel: a "sample" holds a value from each.
 */
#ifndef DOA_PIPELINE_H
#define DOA_PIPELINE_H

#include "doa/demodulator.h"
#include "doa/estimator.h"
#include "doa/tracker.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_MAX_QUEUE 64

/* A field left at zero takes its default. Real samples, a band and a channel delay need the sample
 * rate. */
typedef struct {
    doa_config estimator; /* its frequency is the carrier */
    doa_format format;
    float sample_rate;   /* in Hz */
    float bandwidth;     /* in Hz; default a tenth of the inverse of the array's crossing time,
                          * or all that complex samples hold */
    float channel_delay; /* seconds by which a multiplexed ADC takes each channel after the last */
    int snapshots;       /* in a frame, default 50; or at most in a ping, default 16 */
    int overlap;         /* snapshots that a frame shares with the one before; not for pings */
    int queue;           /* frames that may wait for process, to DOA_MAX_QUEUE; default 1 */
    int pings;           /* nonzero: one report a ping, from its first arrival, in a wider band */
    int track;           /* nonzero: reports hold tracks */
    int bits;            /* of an ADC whose counts are the low bits of real samples; default all */
    int wavelength_only; /* nonzero: only speed / frequency is known, so the frequencies within
                          * a complex stream say nothing of its sources' wavelengths */
} doa_pipeline_config;

/* One frame's or one ping's outcome. It holds no pointer, and its layout is the same everywhere. */
typedef struct {
    uint64_t number;   /* of the frame or ping, from 0; one lost to an overrun leaves a hole */
    uint64_t sample;   /* index of the frame's start or the ping's onset, less the filter's delay */
    uint64_t span;     /* samples from there that the estimate stands for */
    float sample_rate; /* as configured: the time is sample / sample_rate, unless it is 0 */
    int32_t status;    /* a doa_status: why this frame has no sources, if it is not DOA_OK */
    int32_t snapshots; /* that went into the estimate */
    uint32_t overruns; /* frames lost so far because process came too late */
    int32_t overload;  /* channels that were clipped and used anyway, as too few others remain */
    float snr;         /* of a ping over the noise floor, in the band, in dB; NaN for a frame */
    doa_result result;
    doa_tracks tracks; /* rates are in degrees a second, or a frame if there is no sample rate */
} doa_report;

typedef struct doa_pipeline doa_pipeline;

/* Checks the configuration and gives the exact size, which is the same on every target. Unless
 * band is null it gets the band, with the default filled in. */
doa_status doa_pipeline_size(const doa_pipeline_config *config, size_t *bytes, doa_band *band);

/* Builds the pipeline in the caller's memory, which must then stay where it is. */
doa_status doa_pipeline_init(const doa_pipeline_config *config, void *memory, size_t bytes,
                             doa_pipeline **pipeline);

/* For doa_estimator_set_speed, doa_estimator_set_calibration and doa_alias. Call those from the
 * context that calls process; pushing may go on meanwhile. */
doa_estimator *doa_pipeline_estimator(doa_pipeline *pipeline);

/* Takes all count samples, interleaved, at a bounded cost each. The reports do not depend on how
 * the stream is cut. DOA_ERROR_OVERRUN says that a frame found the queue full and was lost. */
doa_status doa_pipeline_push(doa_pipeline *pipeline, const void *samples, size_t count);

/* Says that the stream breaks here and that missing samples, which may be 0, will never come. The
 * unfinished frame or ping is queued as it is, so this is also how a recording ends. */
doa_status doa_pipeline_gap(doa_pipeline *pipeline, uint64_t missing);

/* Estimates the oldest waiting frame: DOA_OK with a report, or DOA_PENDING if none waits. A bad
 * frame gives DOA_OK too, and a report whose status names the cause. */
doa_status doa_pipeline_process(doa_pipeline *pipeline, doa_report *report);

/* Pushes and processes in turn, up to the next report: DOA_OK with one, or DOA_PENDING when the
 * samples ran out first. *used is the number taken. Call it with the rest until DOA_PENDING. */
doa_status doa_pipeline_feed(doa_pipeline *pipeline, const void *samples, size_t count,
                             size_t *used, doa_report *report);

/* After feed, the frame behind the latest report, as for doa_waveforms. Its snapshots stay until
 * the next call of push or gap, or the next report. DOA_PENDING if there has been no report. */
doa_status doa_pipeline_last_frame(const doa_pipeline *pipeline, doa_frame *frame);

/* With DOA_FORMAT_FRAMES, these report on a frame of any length where it lies. Their arguments are
 * those of doa_estimate and doa_estimate_covariance, and their statuses those of process. */
doa_status doa_pipeline_frame(doa_pipeline *pipeline, const doa_frame *frame, doa_report *report);
doa_status doa_pipeline_covariance(doa_pipeline *pipeline, const doa_complex *covariance,
                                   float snapshots, doa_report *report);

#ifdef __cplusplus
}
#endif
#endif
