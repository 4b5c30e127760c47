/* Puts requests together from packets, in order, and has each one handled exactly once. Every good
 * packet gets one answer, and all retries are the host's. Only a live ADC's packets go out unasked.
 */
#include <string.h>

#include "device.h"

#define INPUT_BYTES 4096

typedef struct {
    int kept;
    uint8_t type;
    uint32_t sequence;
    doa_wire_writer message;
} reply;

typedef struct {
    device device;
    doa_wire_decoder decoder;
    uint8_t *output;
    size_t output_bytes;
    reply replies[DOA_WIRE_WINDOW]; /* at the index sequence % DOA_WIRE_WINDOW */

    int greeted;
    uint32_t sequence, total, received; /* of the request that is expected */
    uint8_t type;
} session;

static void transmit(session *s, const doa_wire_packet *packet) {
    size_t bytes;
    if (doa_wire_encode(packet, s->output, s->output_bytes, &bytes) == DOA_OK) {
        port_write(s->output, bytes);
    }
}

static void send_position(session *s, uint16_t ticket) {
    const uint8_t type = s->greeted ? DOA_WIRE_POSITION : DOA_WIRE_NO_SESSION;
    const doa_wire_packet packet = {type, ticket, s->sequence, s->received, s->received, 0, NULL};
    transmit(s, &packet);
}

static void send_reply(session *s, const reply *r, uint16_t ticket) {
    const uint8_t type = r->type | DOA_WIRE_REPLY;
    const uint32_t bytes = (uint32_t)r->message.used;
    const doa_wire_packet packet = {type, ticket, r->sequence, bytes, 0, bytes, r->message.buffer};
    transmit(s, &packet);
}

/* The message is made in the output's own buffer, so listening takes no memory for it. */
static doa_wire_writer heard_message(const session *s) {
    return (doa_wire_writer){s->output, s->device.port->reply_bytes, 0, 0};
}

static void send_heard(session *s, const doa_wire_writer *message) {
    const doa_wire_packet packet = doa_stream_packet(&s->device.listener.stream, message);
    transmit(s, &packet);
}

/* Works on the ADC's samples until there is input, or the listening has ended. */
static void listen_until_input(session *s) {
    device_listener *listener = &s->device.listener;
    while (listener->phase != LISTENER_IDLE) {
        doa_wire_writer message = heard_message(s);
        const int worked = listener_step(listener, &message);
        if (worked) {
            send_heard(s, &message);
        }
        if (listener->adc->poll(!worked)) {
            return;
        }
    }
}

/* STATUS and STOP do no harm if they come twice, so they need no place in the sequence. */
static void attend_to_listener(session *s, uint8_t type) {
    doa_wire_writer message = heard_message(s);
    if (type == DOA_WIRE_STOP) {
        listener_finish(&s->device.listener);
    }
    listener_status(&s->device.listener, &message);
    send_heard(s, &message);
}

static void greet(session *s, uint32_t sequence) {
    s->greeted = 1;
    s->sequence = sequence;
    s->received = 0;
    for (int i = 0; i < DOA_WIRE_WINDOW; i++) {
        s->replies[i].kept = 0;
    }
}

static int continues_request(const session *s, const doa_wire_packet *packet) {
    return s->greeted && packet->sequence == s->sequence && packet->offset <= s->received &&
           (s->received == 0 || (packet->type == s->type && packet->total == s->total));
}

static void receive(session *s, const doa_wire_packet *packet) {
    reply *r = &s->replies[packet->sequence % DOA_WIRE_WINDOW];
    if (packet->type & DOA_WIRE_REPLY) { /* an echo of our own, which must not be answered */
        s->decoder.dropped[DOA_DROP_ORDER]++;
        return;
    }
    if (s->greeted && (packet->type == DOA_WIRE_STATUS || packet->type == DOA_WIRE_STOP)) {
        attend_to_listener(s, packet->type);
        return;
    }
    if (r->kept && r->sequence == packet->sequence && r->type == packet->type) {
        s->decoder.dropped[DOA_DROP_REPEAT]++;
        send_reply(s, r, packet->ticket);
        return;
    }
    if (packet->type == DOA_WIRE_HELLO) {
        greet(s, packet->sequence);
    }
    if (!continues_request(s, packet)) {
        s->decoder.dropped[DOA_DROP_ORDER]++;
        send_position(s, packet->ticket);
        return;
    }
    s->type = packet->type;
    s->total = packet->total;
    uint8_t *request = device_request_memory(&s->device, s->type, s->total);
    if (request) {
        memcpy(request + packet->offset, packet->part, packet->length);
        if (packet->offset + packet->length > s->received) {
            s->received = packet->offset + packet->length;
        }
        if (s->received < s->total) {
            send_position(s, packet->ticket);
            return;
        }
    }
    r->kept = 1;
    r->type = s->type;
    r->sequence = s->sequence++;
    s->received = 0;
    device_handle(&s->device, s->type, request, s->total, &r->message);
    send_reply(s, r, packet->ticket);
}

void device_run(const port_description *port) {
    session s;
    memset(&s, 0, sizeof s);
    pool memory = {(uint8_t *)port->memory, port->memory_bytes};
    const size_t packet_bytes = DOA_WIRE_PACKET_BYTES(port->part_bytes);
    const size_t input_bytes = port->part_bytes < INPUT_BYTES ? port->part_bytes : INPUT_BYTES;
    uint8_t *input = pool_take(&memory, input_bytes);
    doa_wire_decoder_init(&s.decoder, pool_take(&memory, packet_bytes), packet_bytes);
    for (int i = 0; i < DOA_WIRE_WINDOW; i++) {
        s.replies[i].message.capacity = port->reply_bytes;
        s.replies[i].message.buffer = pool_take(&memory, port->reply_bytes);
    }
    s.output_bytes = DOA_WIRE_ENCODED_BYTES(port->reply_bytes);
    s.output = pool_take(&memory, s.output_bytes);
    device_init(&s.device, port, memory, s.decoder.dropped);
    if (!s.device.report) { /* which is taken last */
        return;
    }

    for (size_t count; (count = port_read(input, input_bytes)) > 0;) {
        for (size_t at = 0, taken = 0; at < count; at += taken) {
            doa_wire_packet packet;
            const doa_status status =
                doa_wire_decode(&s.decoder, input + at, count - at, &taken, &packet);
            if (status == DOA_OK) {
                receive(&s, &packet);
            } else if (status == DOA_ERROR_PROTOCOL_VERSION) {
                send_position(&s, 0); /* which tells the host our version */
            }
        }
        listen_until_input(&s);
    }
    listener_abandon(&s.device.listener);
}
