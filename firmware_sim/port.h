/* What a board gives the device application. docs/firmware.md walks through a port. */
#ifndef PORT_H
#define PORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *name;
    uint32_t clock_hz;     /* of port_clock */
    uint32_t receive_room; /* bytes that can arrive, and be kept, while the application computes */
    uint32_t part_bytes;   /* the longest part of a request that a packet may carry */
    uint32_t reply_bytes;  /* the longest reply */
    void *memory;          /* all that the application uses: buffers, workspace and requests */
    size_t memory_bytes;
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

#endif
