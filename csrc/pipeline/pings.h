/* The ping gate: finds the onset of a tone burst and cuts out its first arrival. */
#ifndef DOA_PINGS_H
#define DOA_PINGS_H

#include "doa/demodulator.h"

#define DOA_GATE_HISTORY 16 /* snapshots whose power is remembered; a power of two */
#define DOA_GATE_RISE 26    /* snapshots held beside the first arrival, for its leading edge */

typedef struct {
    float onset; /* in snapshots from the first one held; it may be negative */
    int first;   /* of the snapshots held, those of the first arrival */
    int count;
    int held;
    float snr; /* in dB */
} doa_ping;

typedef struct {
    const doa_mask *used; /* the channels that are sensors */
    int channel_count;
    int window;        /* the most snapshots in a first arrival */
    float filter_rise; /* snapshots that the filter adds to a leading edge */
    float max_turn;    /* radians a snapshot, of a tone at the band's edge */
} doa_gate_rules;

typedef struct {
    doa_gate_rules rules;
    float history[DOA_GATE_HISTORY]; /* powers, of the snapshots before those held */
    uint32_t seen;                   /* entries written there */
    int unlearnt;                    /* the latest of them, which are not yet in the floor */
    int averaged;                    /* snapshots in the floor */
    float floor;                     /* the power of the noise */
    float echo;                      /* the power that the last ping's echoes may still have */
    float echo_floor;                /* the floor under that ping, which falls with the gain */
    float clutter;                   /* the same for a burst that was no ping, while it rings */
    int hold;                        /* snapshots until that starts to decay */
    float level;                     /* the mean power of late, reverberation included */
    float last;                      /* the last ping's power, until the level has fallen */
    int astray;                      /* snapshots for which the level has been far from the floor:
                                      * positive above it, negative below */
    float astray_sum;                /* of their powers */
    float threshold;                 /* that the snapshots held have passed */
    int held;
    int was_finite;
} doa_gate;

void doa_gate_init(doa_gate *gate, const doa_mask *used, int channel_count, int window,
                   const doa_band *band);

/* Looks at a new snapshot, which the caller has put at number gate->held in a buffer with room for
 * window + DOA_GATE_RISE. Returns whether the buffer now holds a ping. A snapshot that is not
 * finite comes out as a ping, so that the estimator reports it. */
int doa_gate_step(doa_gate *gate, const doa_complex *buffer, doa_ping *ping);

/* Ends the stream: returns whether what is held is a ping, and starts afresh. */
int doa_gate_finish(doa_gate *gate, const doa_complex *buffer, doa_ping *ping);

#endif
