/* What the device does with a whole request. session.c brings them, in order and once each. */
#ifndef DEVICE_H
#define DEVICE_H

#include "doa/wire.h"
#include "listener.h"

typedef struct {
    const port_description *port;
    const uint32_t *dropped;
    /* The CONFIGURE request stays at the start of the memory, since its model is read in place.
     * The workspace follows it, and other requests arrive in what is left. */
    pool memory, left;
    doa_report *report;
    doa_pipeline *pipeline; /* null until configured */
    size_t sensor_count, channel_count;
    doa_format format;
    device_listener listener;
    uint32_t ticks, stack; /* that the library has used on this request */
} device;

void device_init(device *d, const port_description *port, pool memory, const uint32_t *dropped);

/* Where a request is to be put together, or null if it is too long. Any request ends the
 * listening, and HELLO and CONFIGURE give up the present configuration. */
uint8_t *device_request_memory(device *d, uint8_t type, size_t bytes);

/* A null request is one that was too long. */
void device_handle(device *d, uint8_t type, const uint8_t *request, size_t bytes,
                   doa_wire_writer *reply);

#endif
