/* The HEARD packets of a live ADC, which the sender and the device application both make. */
#ifndef DOA_STREAM_H
#define DOA_STREAM_H

#include "doa/wire.h"
#include "wire/ring.h"

typedef struct {
    doa_wire_stream state;
    doa_ring ring;
    uint64_t next;     /* the first sample that has been neither sent nor given up */
    uint32_t sequence; /* of the next packet */
} doa_stream;

/* The bytes in a sample of all channels, or 0 if the description is not valid. */
size_t doa_adc_sample_bytes(const doa_adc *adc);

/* The samples in a second, rounded down. */
uint32_t doa_adc_rate(const doa_adc *adc);

/* The ADC must be valid. The memory is the ring's. */
void doa_stream_init(doa_stream *stream, const doa_adc *adc, void *memory, size_t bytes);

/* The samples that make a packet, if a message may be this long. */
uint32_t doa_stream_packet_samples(const doa_stream *stream, size_t message_bytes);

/* Starts a message with its STREAM field. */
void doa_stream_begin(doa_stream *stream, uint64_t sample, doa_wire_writer *message);

/* Writes a message with the ring's next samples, and says whether it did. It waits until they fill
 * a packet, unless they are the last. */
int doa_stream_take(doa_stream *stream, int last, doa_wire_writer *message);

/* The next packet of the stream, which holds the message. */
doa_wire_packet doa_stream_packet(doa_stream *stream, const doa_wire_writer *message);

#endif
