/* The sender: frames an ADC's samples for `pydoa listen`, on a board that only samples.
 *
 * It only transmits, and uses no floating-point arithmetic. Each packet has a checksum and says
 * which samples it holds, so what the line loses becomes a gap of known length.
 *
 * One context, such as a DMA handler, may call push and gap while one other calls next, with no
 * lock. Counts of samples are for one channel: a "sample" holds a value from each.
 */
#ifndef DOA_SENDER_H
#define DOA_SENDER_H

#include "doa/demodulator.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_SENDER_STATE_BYTES 128   /* of the memory; the rest holds samples */
#define DOA_SENDER_DATA_BYTES 1024   /* of samples in a packet, unless one sample is longer */
#define DOA_SENDER_PACKET_BYTES 1116 /* on the line, for a packet with that many */

typedef struct {
    int32_t channel_count; /* 1 to DOA_MAX_SENSORS */
    int32_t format;        /* DOA_FORMAT_INT16, DOA_FORMAT_INT32 or DOA_FORMAT_FLOAT */
    uint32_t sample_rate;  /* of one channel, in Hz, once divided by the next */
    uint32_t divider;      /* so that a timer's clock and period give the rate exactly; default 1 */
} doa_adc;

typedef struct doa_sender doa_sender;

/* Builds the sender in the caller's memory. Samples wait in a ring there, whose length is the
 * largest power of two that fits. It should hold two of the ADC's blocks and two packets. */
doa_status doa_sender_init(const doa_adc *adc, void *memory, size_t bytes, doa_sender **sender);

/* Copies count interleaved samples into the ring, over the oldest. It costs one memcpy of them. */
void doa_sender_push(doa_sender *sender, const void *samples, size_t count);

/* Says that the ADC has lost samples, fewer than 2^31. Those that still wait are lost with them. */
void doa_sender_gap(doa_sender *sender, uint32_t missing);

/* DOA_OK with *bytes to transmit in the buffer, or DOA_PENDING if too few samples wait. A buffer
 * below DOA_SENDER_PACKET_BYTES gives shorter packets, and DOA_ERROR_WORKSPACE if it cannot hold
 * one sample. If the ring has overflowed, the packet goes on from the newest samples. */
doa_status doa_sender_next(doa_sender *sender, uint8_t *buffer, size_t capacity, size_t *bytes);

#ifdef __cplusplus
}
#endif
#endif
