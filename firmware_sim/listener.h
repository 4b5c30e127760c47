/* The device's own ADC: its handler pushes samples, and the main loop makes messages of them. */
#ifndef LISTENER_H
#define LISTENER_H

#include "pool.h"
#include "port.h"
#include "wire/stream.h"

typedef struct {
    uint32_t send;   /* bits of doa_wire_send */
    uint64_t length; /* samples after which to end, or 0 for no end */
    struct {
        uint32_t before, after; /* samples around a ping's onset */
        uint32_t step;          /* that the index of the first is a multiple of */
    } around;
} listener_order;

struct device_listener {
    const port_adc *adc;
    listener_order order;
    doa_pipeline *pipeline; /* null if only samples are sent */
    doa_report *report;
    doa_stream stream;

    /* The handler's. */
    uint64_t left;   /* samples of the order's length */
    uint32_t missed; /* samples in the gaps */
    uint32_t over;   /* nonzero once it takes no more */

    /* The main loop's. */
    enum { LISTENER_IDLE, LISTENER_RUNNING, LISTENER_DRAINING, LISTENER_FLUSHED } phase;
    uint64_t due;  /* the samples before this one go out before the next report */
    uint64_t told; /* the ADC's place when the last message went out */
    struct {
        uint8_t *samples;
        uint64_t first, next, end;
    } excerpt; /* of the last ping, kept apart since the ring moves on while a slow line sends it */
};

/* Starts the ADC. The pipeline, if the order needs one, takes its samples. */
doa_status listener_start(device_listener *l, const port_adc *adc, const listener_order *order,
                          doa_pipeline *pipeline, doa_report *report, pool memory);

/* Stops the ADC. What it has heard is still sent. */
void listener_finish(device_listener *l);

/* Stops the ADC and sends nothing more, so that the memory is free. */
void listener_abandon(device_listener *l);

/* Does one piece of work, and says whether it has written a message. */
int listener_step(device_listener *l, doa_wire_writer *message);

/* Writes a message that only says where the ADC is. */
void listener_status(device_listener *l, doa_wire_writer *message);

#endif
