/* Runs one int8 layer on an emulated core, for tools/int8_cores.py. It reads the layer's inputs,
 * outputs and input count, its data and the inputs. It writes the sums, the activations, the back
 * end, and the clock ticks of each timed call. */
#include "doa/kernels.h"
#include "doa/network.h"
#include "port.h"

#ifdef WITH_CMSIS
#include "dsp/matrix_functions.h"
#endif

#define SIZE 16 /* of the complex matrices */

static void read_all(void *memory, size_t bytes) {
    for (size_t done = 0, got = 1; done < bytes && got; done += got) {
        got = port_read((uint8_t *)memory + done, bytes - done);
    }
}

#define TIMED(call) (start = port_clock(), (void)(call), port_clock() - start)

void device_run(const port_description *port) {
    int32_t sizes[3];
    read_all(sizes, sizeof sizes);
    const int count = (int)sizes[2];
    const size_t results = (size_t)(count * sizes[1]);
    const size_t data_bytes = (size_t)(sizes[1] * (sizes[0] + 8));
    int32_t *sums = (int32_t *)port->memory;
    int8_t *data = (int8_t *)(sums + results) + 1; /* nothing needs alignment */
    int8_t *inputs = data + data_bytes, *activations = inputs + count * sizes[0];
    read_all(data, data_bytes + (size_t)(count * sizes[0]));

    const doa_int8_layer layer = {(int)sizes[0], (int)sizes[1], data};
    uint32_t report[5] = {doa_backend_best()}, start;
    doa_int8_sums(DOA_BACKEND_BEST, &layer, count, inputs, sums);
    report[1] = TIMED(doa_int8_activations(DOA_BACKEND_BEST, &layer, count, inputs, activations));
    port_write((const uint8_t *)sums, results * sizeof *sums);
    port_write((const uint8_t *)activations, results);

#ifdef WITH_CMSIS
    static doa_complex a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];
    const arm_matrix_instance_q7 weights = {(uint16_t)sizes[1], (uint16_t)sizes[0], data};
    const arm_matrix_instance_f32 left = {SIZE, SIZE, &a->re}, right = {SIZE, SIZE, &b->re};
    arm_matrix_instance_f32 product = {SIZE, SIZE, &c->re};
    report[2] = TIMED(arm_mat_vec_mult_q7(&weights, inputs, activations));
    report[3] = TIMED(doa_matrix_multiply(DOA_BACKEND_BEST, SIZE, SIZE, SIZE, a, b, c));
    report[4] = TIMED(arm_mat_cmplx_mult_f32(&left, &right, &product));
#endif
    port_write((const uint8_t *)report, sizeof report);
}

#ifdef __linux__
#include <stdio.h>

size_t port_read(uint8_t *bytes, size_t capacity) {
    return fread(bytes, 1, capacity, stdin);
}

void port_write(const uint8_t *bytes, size_t count) {
    fwrite(bytes, 1, count, stdout);
}

uint32_t port_clock(void) {
    return 0;
}

int main(void) {
    static int32_t memory[1 << 20];
    device_run(&(port_description){.memory = memory});
    return 0;
}
#else
#include "player.h"

/* This board has no ADC. */
uint32_t player_open(doa_adc *adc) {
    (void)adc;
    return 0;
}

void player_play(device_listener *listener) {
    (void)listener;
}
#endif
