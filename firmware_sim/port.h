/* What a board gives the device application. docs/firmware.md walks through a port. */
#ifndef PORT_H
#define PORT_H

#include "doa/sender.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct device_listener device_listener;

/* The board's own ADC, for `pydoa listen`. */
typedef struct {
    doa_adc samples;
    /* From start until stop returns, the ADC's handler gives each block to device_hear. */
    void (*start)(device_listener *listener);
    void (*stop)(void);
    /* Says whether port_read would return at once. If idle is nonzero, the application has nothing
     * to do, and this may first sleep until the next interrupt. */
    int (*poll)(int idle);
} port_adc;

/* For the ADC's handler. It costs one doa_pipeline_push and one copy of the interleaved samples. */
void device_hear(device_listener *listener, const void *samples, size_t count);

/* For the same handler: the ADC has lost samples, fewer than 2^31; or it has no more. */
void device_hear_gap(device_listener *listener, uint32_t missing);
void device_hear_end(device_listener *listener);

typedef struct {
    const char *name;
    uint32_t clock_hz;     /* of port_clock */
    uint32_t receive_room; /* bytes that can arrive, and be kept, while the application computes */
    uint32_t part_bytes;   /* the longest part of a request that a packet may carry */
    uint32_t reply_bytes;  /* the longest reply */
    void *memory;          /* all that the application uses: buffers, workspace and requests */
    size_t memory_bytes;
    const port_adc *adc; /* or null */
} port_description;

/* Waits for input and gives from 1 to capacity bytes, or 0 if the link is gone for good. */
size_t port_read(uint8_t *bytes, size_t capacity);

/* Returns when the bytes are sent or copied. */
void port_write(const uint8_t *bytes, size_t count);

/* A free-running count that wraps at 2^32. */
uint32_t port_clock(void);

/* How far below the caller the stack has reached since the last call, or 0 if unknown. */
uint32_t port_stack_used(void);

/* The application, which a port's main calls. It returns when port_read gives 0, or at once if the
 * memory cannot hold the buffers. */
void device_run(const port_description *port);

#ifdef __cplusplus
}
#endif
#endif
