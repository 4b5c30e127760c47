/* The serial protocol's packets, fields and messages. docs/protocol.md gives every byte.
 *
 * A message is a run of tagged fields. It travels in one or more packets, each with a CRC-32 and
 * framed by COBS. Nothing here reads or writes a port, and nothing trusts its input.
 */
#ifndef DOA_WIRE_H
#define DOA_WIRE_H

#include "doa/pipeline.h"
#include "doa/sender.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_WIRE_VERSION 2
#define DOA_WIRE_WINDOW 2 /* requests that may await their replies */
#define DOA_WIRE_HEADER_BYTES 20
#define DOA_WIRE_MAX_PART 16777216

/* The buffers that a packet with a part of this length needs: to decode it, and to encode it. */
#define DOA_WIRE_PACKET_BYTES(length) (DOA_WIRE_HEADER_BYTES + (size_t)(length) + 4)
#define DOA_WIRE_ENCODED_BYTES(length)                                                             \
    (DOA_WIRE_PACKET_BYTES(length) + DOA_WIRE_PACKET_BYTES(length) / 254 + 3)

typedef enum {
    DOA_WIRE_HELLO = 1,
    DOA_WIRE_CONFIGURE = 2,
    DOA_WIRE_ADJUST = 3,
    DOA_WIRE_FRAME = 4,
    DOA_WIRE_SAMPLES = 5,
    DOA_WIRE_COUNTERS = 6,
    DOA_WIRE_KERNEL = 7,
    DOA_WIRE_LISTEN = 8,
    DOA_WIRE_STATUS = 9, /* these two are outside the sequence, and HEARD answers them */
    DOA_WIRE_STOP = 10,
    DOA_WIRE_REPLY = 128,     /* added to a request's type, it gives the reply's */
    DOA_WIRE_HEARD = 253,     /* from a live ADC, sent without being asked */
    DOA_WIRE_POSITION = 254,  /* the device expects this sequence number, from this offset */
    DOA_WIRE_NO_SESSION = 255 /* the device has had no HELLO since it started */
} doa_wire_type;

typedef enum {
    /* The members of doa_config and doa_pipeline_config with these names. */
    DOA_TAG_POSITIONS = 1,
    DOA_TAG_FREQUENCY = 2,
    DOA_TAG_SPEED = 3,
    DOA_TAG_METHOD = 4,
    DOA_TAG_SOURCES = 5,
    DOA_TAG_MAX_SOURCES = 6,
    DOA_TAG_FALSE_ALARM = 7,
    DOA_TAG_AZIMUTH = 8,
    DOA_TAG_ELEVATION = 9,
    DOA_TAG_FACING = 10,
    DOA_TAG_MOUNTING = 11,
    DOA_TAG_GRID_STEP = 12,
    DOA_TAG_CHANNEL_COUNT = 13,
    DOA_TAG_CHANNELS = 14,
    DOA_TAG_CALIBRATION = 15,
    DOA_TAG_NOISE = 16,
    DOA_TAG_NOISE_SNAPSHOTS = 17,
    DOA_TAG_MODEL = 18,
    DOA_TAG_BACKEND = 19,
    DOA_TAG_EFFORT = 20,
    DOA_TAG_FORMAT = 32,
    DOA_TAG_SAMPLE_RATE = 33,
    DOA_TAG_BANDWIDTH = 34,
    DOA_TAG_CHANNEL_DELAY = 35,
    DOA_TAG_SNAPSHOTS = 36,
    DOA_TAG_OVERLAP = 37,
    DOA_TAG_QUEUE = 38,
    DOA_TAG_PINGS = 39,
    DOA_TAG_TRACK = 40,
    DOA_TAG_BITS = 48,
    DOA_TAG_WAVELENGTH_ONLY = 49,
    /* Other requests. */
    DOA_TAG_DATA = 64,
    DOA_TAG_DATA_INT16 = 65,
    DOA_TAG_SCALE = 66,
    DOA_TAG_COVARIANCE = 67,
    DOA_TAG_INDEPENDENT = 68,
    DOA_TAG_GAP = 69,
    DOA_TAG_KERNEL = 70,
    DOA_TAG_SEND = 71,
    DOA_TAG_LENGTH = 72,
    DOA_TAG_AROUND = 73,
    /* Replies. */
    DOA_TAG_OUTCOME = 128,
    DOA_TAG_NAME = 129,
    DOA_TAG_CAPABILITIES = 130,
    DOA_TAG_MODEL_CRC = 131,
    DOA_TAG_MEMORY = 132,
    DOA_TAG_DROPPED = 133,
    DOA_TAG_REPORT = 134,
    DOA_TAG_RESULT = 135,
    DOA_TAG_DEAD = 136,
    DOA_TAG_CLIPPED = 137,
    DOA_TAG_FOUND = 138,
    DOA_TAG_TRACKS = 139,
    DOA_TAG_ADC = 140,
    DOA_TAG_STREAM = 141
} doa_wire_tag;

/* What LISTEN asks for, as bits. */
typedef enum {
    DOA_SEND_REPORTS = 1,
    DOA_SEND_SAMPLES = 2,
    DOA_SEND_PINGS = 4 /* only the samples around each ping */
} doa_wire_send;

typedef enum {
    DOA_STREAM_ENDED = 1, /* nothing follows */
    DOA_STREAM_SENDER = 2 /* from a sender, which takes no requests */
} doa_wire_stream_flag;

/* The STREAM field, with which every HEARD message starts. Its 32-bit counts wrap. */
typedef struct {
    uint64_t sample;  /* the index of the message's first or, if it has none, of the ADC's next */
    uint32_t reports; /* sent so far, with this message's */
    uint32_t skipped; /* pings so far whose samples could not be sent */
    uint32_t missed;  /* samples that the ADC has lost so far; a sender leaves it 0 */
    uint32_t flags;   /* bits of doa_wire_stream_flag */
    doa_adc adc;
} doa_wire_stream;

/* Why a packet was dropped. The decoder counts the first five, and the application the others. */
typedef enum {
    DOA_DROP_FRAMING = 0, /* not COBS, or shorter than a header */
    DOA_DROP_OVERSIZE,    /* longer than the buffer */
    DOA_DROP_CHECKSUM,
    DOA_DROP_VERSION,
    DOA_DROP_LENGTH, /* the header's lengths do not fit the packet */
    DOA_DROP_ORDER,  /* not the part that was expected */
    DOA_DROP_REPEAT, /* of a request that was handled; its reply was sent again */
    DOA_DROP_CAUSES
} doa_wire_drop;

typedef struct {
    uint8_t type;      /* a doa_wire_type */
    uint16_t ticket;   /* the host's mark on this packet, which the answer to it carries back */
    uint32_t sequence; /* of the request */
    uint32_t total;    /* bytes in the whole message */
    uint32_t offset, length; /* of this part of it */
    const uint8_t *part;
} doa_wire_packet;

typedef struct {
    uint32_t dropped[DOA_DROP_CAUSES];
    uint8_t *buffer; /* the rest is private */
    size_t capacity, used;
    uint8_t block_code, block_left, overflowed;
} doa_wire_decoder;

void doa_wire_decoder_init(doa_wire_decoder *decoder, void *buffer, size_t bytes);

/* Takes input, cut anywhere, up to the end of a packet, and sets *taken. DOA_OK gives a packet,
 * valid until the next call; DOA_PENDING says that the input ran out; DOA_ERROR_MESSAGE and
 * DOA_ERROR_PROTOCOL_VERSION say that a packet was dropped. Call again with the rest. */
doa_status doa_wire_decode(doa_wire_decoder *decoder, const uint8_t *input, size_t bytes,
                           size_t *taken, doa_wire_packet *packet);

/* Gives the bytes to send. The capacity is at least DOA_WIRE_ENCODED_BYTES(packet->length). The
 * part may lie in the output. */
doa_status doa_wire_encode(const doa_wire_packet *packet, uint8_t *output, size_t capacity,
                           size_t *bytes);

/* Values are used where they lie, so a message must start at a multiple of four bytes. */
typedef struct {
    const uint8_t *next;
    size_t left;
} doa_wire_reader;

typedef struct {
    uint32_t tag, bytes;
    const void *value;
} doa_wire_field;

/* DOA_OK with the next field, DOA_PENDING at the message's end, or DOA_ERROR_MESSAGE. */
doa_status doa_wire_read(doa_wire_reader *reader, doa_wire_field *field);

/* Finds the fields with the given tags; one that is absent gets a null value. Any other tag, or
 * one that comes twice, is DOA_ERROR_MESSAGE, since to ignore it would change the answer. */
doa_status doa_wire_find(doa_wire_reader message, const uint8_t *tags, int count,
                         doa_wire_field *fields);

typedef struct {
    uint8_t *buffer;
    size_t capacity, used;
    int overflowed; /* a field did not fit and was left out */
} doa_wire_writer;

/* Adds a field and gives the place of its value, which is zeroed, or null if it does not fit. */
void *doa_wire_reserve(doa_wire_writer *writer, uint32_t tag, size_t bytes);
void doa_wire_write(doa_wire_writer *writer, uint32_t tag, const void *value, size_t bytes);

/* Reads a CONFIGURE request. The configuration points into the message, and each array is as long
 * as the counts say. The values are for doa_pipeline_size to check. */
doa_status doa_wire_read_config(doa_wire_reader message, doa_pipeline_config *config);

void doa_wire_write_report(doa_wire_writer *writer, const doa_report *report);

typedef enum {
    DOA_KERNEL_MULTIPLY = 0,
    DOA_KERNEL_INNER,
    DOA_KERNEL_COVARIANCE,
    DOA_KERNEL_CHOLESKY,
    DOA_KERNEL_SOLVE,
    DOA_KERNEL_INVERT,
    DOA_KERNEL_POSTERIOR,
    DOA_KERNEL_CRITERION,
    DOA_KERNEL_DICHOTOMY,
    DOA_KERNEL_ZOOM_FFT,
    DOA_KERNEL_INT8_LAYER,
    DOA_KERNEL_DEMODULATE
} doa_kernel;

#define DOA_KERNEL_GUARD 16 /* bytes of 0xFF after each output, which show a write past its end */

/* Runs the kernel that a KERNEL request names, with the memory as scratch, and writes its outputs
 * as the fields of a reply that starts at a multiple of four bytes. */
doa_status doa_wire_run_kernel(doa_wire_reader request, void *memory, size_t bytes,
                               doa_wire_writer *reply);

#ifdef __cplusplus
}
#endif
#endif
