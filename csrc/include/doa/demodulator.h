/* The demodulator: from interleaved samples to complex snapshots of one band.
 *
 * A signal Re{y exp(+j 2 pi carrier t)} gives the snapshot y, with t = 0 at the first sample and
 * integers scaled so that full scale is 1. The band, carrier +- bandwidth / 2, is flat within
 * 0.4 dB. All that lies a bandwidth or more from the carrier is down by 110 dB, and so are DC and
 * mains hum. Snapshots come at twice the bandwidth or a little faster, so nothing aliases.
 *
 * Complex samples are taken to be centred on the carrier, and are only filtered. A band from 0.9 of
 * their rate up to all of it is no filter.
 *
 * A snapshot is made only where the whole filter lies on samples, because a filter that ran off
 * the end of a recording would turn DC and other loud signals into a click on every channel.
 * Memory grows with the logarithm of sample_rate / bandwidth, and the cost of a sample is bounded.
 */
#ifndef DOA_DEMODULATOR_H
#define DOA_DEMODULATOR_H

#include "doa/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What one channel's sample is. A demodulator takes the first four. */
typedef enum {
    DOA_FORMAT_INT16 = 0,
    DOA_FORMAT_INT32,
    DOA_FORMAT_FLOAT,
    DOA_FORMAT_COMPLEX, /* doa_complex: I/Q samples, or a stream of snapshots */
    DOA_FORMAT_FRAMES   /* no stream: the caller brings whole frames or covariances */
} doa_format;

typedef struct {
    int channel_count; /* 1 to DOA_MAX_SENSORS */
    doa_format format;
    float sample_rate;   /* of one channel, in Hz */
    float carrier;       /* in Hz; for real samples, below half the sample rate */
    float bandwidth;     /* in Hz, at least a ten-millionth of the sample rate */
    float channel_delay; /* seconds by which a multiplexed ADC takes each channel after the last */
    int pulses; /* nonzero for a short filter that does not ring: it is 3 dB down at the band's
                 * edges and 110 dB down from 2.5 bandwidths off the carrier. A band of real samples
                 * that is wider than doa_demodulator_widest is narrowed to that. */
    doa_backend backend;
    int bits; /* of an ADC whose counts, signed or unsigned, are the low bits of real samples:
               * full scale is then 2^(bits - 1). 0 for the format's own full scale. */
} doa_demodulator_config;

/* Snapshot n is made of the samples from n * decimation on, and belongs to the middle of them. */
typedef struct {
    float bandwidth;       /* in Hz */
    float noise_bandwidth; /* of the ideal filter that passes as much white noise, in Hz */
    float rate;            /* snapshots a second */
    int32_t decimation;    /* samples from one snapshot to the next */
    int32_t length;        /* samples in one snapshot */
} doa_band;

typedef struct doa_demodulator doa_demodulator;

/* The widest band that leaves the filter its usual room beside DC and half the sample rate. */
float doa_demodulator_widest(float sample_rate, float carrier, int pulses);

/* Checks the configuration, and gives the exact size and, unless band is null, the band. */
doa_status doa_demodulator_size(const doa_demodulator_config *config, size_t *bytes,
                                doa_band *band);

doa_status doa_demodulator_init(const doa_demodulator_config *config, void *memory, size_t bytes,
                                doa_demodulator **demodulator);

/* Takes up to count samples of every channel, and stops early once it has written a snapshot of
 * channel_count values: DOA_OK then, and DOA_PENDING when the samples ran out first. *used is the
 * number taken. The snapshots do not depend, to the bit, on how the stream is cut. */
doa_status doa_demodulate(doa_demodulator *demodulator, const void *samples, size_t count,
                          size_t *used, doa_complex *snapshot);

/* Forgets all samples, as after a gap. */
void doa_demodulator_reset(doa_demodulator *demodulator);

/* How many independent snapshots a run of snapshot_count is worth, in white noise. */
float doa_demodulator_independent(const doa_demodulator *demodulator, int snapshot_count);

/* Finds the real channels that were clipped, at full scale or at any other level, within the
 * samples of the latest snapshot_count snapshots. Returns how many they are. */
int doa_demodulator_clipped(doa_demodulator *demodulator, int snapshot_count, doa_mask *clipped);

#ifdef __cplusplus
}
#endif
#endif
