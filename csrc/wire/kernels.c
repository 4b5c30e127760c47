/* The KERNEL request, by which a host checks each kernel on the target that will run it. */
#include <string.h>

#include "doa/kernels.h"
#include "doa/network.h"
#include "doa/wire.h"

#define LARGEST_SIZE 4096 /* so that no product of two sizes overflows */

typedef struct {
    doa_backend backend;
    int a, b, c; /* the sizes, in the order of the kernel's arguments */
    doa_wire_reader request;
    doa_wire_writer *reply;
    uint8_t *scratch;
    size_t scratch_bytes;
    doa_status status; /* of taking the arguments */
} job;

static const void *input(job *j, int count, size_t item_bytes) {
    doa_wire_field field;
    if (doa_wire_read(&j->request, &field) != DOA_OK || field.tag != DOA_TAG_DATA ||
        field.bytes != (size_t)count * item_bytes) {
        j->status = DOA_ERROR_MESSAGE;
        return NULL;
    }
    return field.value;
}

static void *output(job *j, int count, size_t item_bytes) {
    const size_t bytes = (size_t)count * item_bytes + DOA_KERNEL_GUARD;
    void *place = doa_wire_reserve(j->reply, DOA_TAG_DATA, bytes);
    if (!place) {
        j->status = DOA_ERROR_LIMIT;
        return NULL;
    }
    return memset(place, 0xFF, bytes);
}

static const doa_complex *complex_input(job *j, int count) {
    return (const doa_complex *)input(j, count, sizeof(doa_complex));
}

static doa_complex *complex_output(job *j, int count) {
    return (doa_complex *)output(j, count, sizeof(doa_complex));
}

static void *scratch(job *j, size_t bytes) {
    const size_t skip = (0u - (uintptr_t)j->scratch) % sizeof(float);
    if (j->scratch_bytes < skip || j->scratch_bytes - skip < bytes) {
        j->status = DOA_ERROR_WORKSPACE;
        return NULL;
    }
    j->scratch += skip + bytes;
    j->scratch_bytes -= skip + bytes;
    return j->scratch - bytes;
}

static doa_status product(job *j, int conjugate) {
    const doa_complex *a = complex_input(j, j->a * j->c), *b = complex_input(j, j->c * j->b);
    doa_complex *c = complex_output(j, j->a * j->b);
    return j->status   ? j->status
           : conjugate ? doa_matrix_inner(j->backend, j->a, j->b, j->c, a, b, c)
                       : doa_matrix_multiply(j->backend, j->a, j->b, j->c, a, b, c);
}

static doa_status covariance(job *j) {
    const doa_complex *y = complex_input(j, j->a * j->b);
    doa_complex *r = complex_output(j, j->a * j->a);
    return j->status ? j->status : doa_covariance(j->backend, j->a, j->b, y, r);
}

static doa_status triangle(job *j, int invert) {
    const doa_complex *from = complex_input(j, j->a * j->a);
    doa_complex *to = complex_output(j, j->a * j->a);
    return j->status ? j->status
           : invert  ? doa_cholesky_invert(j->a, from, to)
                     : doa_cholesky(j->a, from, to);
}

static doa_status solve(job *j) {
    const doa_complex *factor = complex_input(j, j->a * j->a), *b = complex_input(j, j->a * j->b);
    doa_complex *x = complex_output(j, j->a * j->b);
    return j->status ? j->status : doa_cholesky_solve(j->a, factor, j->b, b, x);
}

static doa_status posterior(job *j) {
    const doa_complex *steering = complex_input(j, j->a * j->b);
    const float *ridge = (const float *)input(j, j->b, sizeof(float));
    doa_complex *root = complex_output(j, j->b * j->b), *basis = complex_output(j, j->a * j->b);
    return j->status ? j->status
                     : doa_posterior(j->backend, j->a, j->b, steering, ridge, root, basis);
}

static doa_status criterion(job *j) {
    const doa_complex *residual = complex_input(j, j->a * j->a);
    const doa_complex *basis = complex_input(j, j->a * j->b);
    const doa_complex *steering = complex_input(j, j->a * j->c);
    doa_complex *spare =
        (doa_complex *)scratch(j, (size_t)j->c * DOA_CRITERION_SCRATCH * sizeof(doa_complex));
    float *values = (float *)output(j, j->c, sizeof(float));
    return j->status ? j->status
                     : doa_grid_criterion(j->backend, j->a, residual, j->b, basis, j->c, steering,
                                          spare, values);
}

/* A tilted dome, whose top is the context. */
static void dome(void *context, int count, const doa_point *points, float *values) {
    const doa_point *top = (const doa_point *)context;
    for (int i = 0; i < count; i++) {
        const float x = points[i].x - top->x, y = points[i].y - top->y;
        values[i] = -(2 * x * x + x * y + 3 * y * y);
    }
}

static doa_status dichotomy(job *j) {
    const doa_point *given = (const doa_point *)input(j, 3, sizeof(doa_point));
    doa_point *point = (doa_point *)output(j, 1, sizeof(doa_point));
    if (j->status) {
        return j->status;
    }
    doa_point top = given[0];
    float value;
    *point = given[1];
    return doa_dichotomy(dome, &top, given[2], j->a, point, &value);
}

static doa_status zoom_fft(job *j) {
    size_t plan_bytes, spare_bytes;
    doa_status status = doa_zoom_size(j->a, j->b, &plan_bytes, &spare_bytes);
    if (status != DOA_OK) {
        return status;
    }
    const doa_complex *residual = complex_input(j, j->a * (2 * j->b - 1));
    const doa_complex *projector = complex_input(j, j->a * (2 * j->b - 1));
    const doa_point *reach = (const doa_point *)input(j, 1, sizeof(doa_point));
    doa_point *peak = (doa_point *)output(j, 1, sizeof(doa_point));
    float *value = (float *)output(j, 1, sizeof(float));
    void *memory = scratch(j, plan_bytes), *spare = scratch(j, spare_bytes);
    doa_zoom_plan *plan = NULL;
    status = j->status ? j->status : doa_zoom_init(j->a, j->b, memory, plan_bytes, &plan);
    return status
               ? status
               : doa_zoom_fft(plan, residual, projector, *reach, spare, spare_bytes, peak, value);
}

static doa_status int8_layer(job *j) {
    const doa_int8_layer layer = {j->a, j->b, input(j, j->b, (size_t)j->a + 2 * sizeof(int32_t))};
    const int8_t *inputs = (const int8_t *)input(j, j->a * j->c, 1);
    int32_t *sums = (int32_t *)output(j, j->b * j->c, sizeof(int32_t));
    int8_t *activations = (int8_t *)output(j, j->b * j->c, 1);
    const doa_status status =
        j->status ? j->status : doa_int8_sums(j->backend, &layer, j->c, inputs, sums);
    return status ? status : doa_int8_activations(j->backend, &layer, j->c, inputs, activations);
}

/* Takes b samples of a channels, and gives c snapshots. */
static doa_status demodulate(job *j) {
    const float *band = (const float *)input(j, 3, sizeof(float));
    const int16_t *samples = (const int16_t *)input(j, j->a * j->b, sizeof(int16_t));
    doa_complex *snapshots = complex_output(j, j->a * j->c);
    if (j->status) {
        return j->status;
    }
    const doa_demodulator_config config = {.channel_count = j->a,
                                           .sample_rate = band[0],
                                           .carrier = band[1],
                                           .bandwidth = band[2],
                                           .backend = j->backend};
    doa_demodulator *demodulator = NULL;
    doa_status status = doa_demodulator_init(&config, j->scratch, j->scratch_bytes, &demodulator);
    for (size_t made = 0, at = 0, used = 0; made < (size_t)j->c && !status; made++, at += used) {
        status = doa_demodulate(demodulator, samples + at * (size_t)j->a, (size_t)j->b - at, &used,
                                snapshots + made * (size_t)j->a);
    }
    return status;
}

doa_status doa_wire_run_kernel(doa_wire_reader request, void *memory, size_t bytes,
                               doa_wire_writer *reply) {
    if (!memory || !reply || (uintptr_t)reply->buffer % sizeof(float)) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_wire_field field;
    uint32_t words[5];
    if (doa_wire_read(&request, &field) != DOA_OK || field.tag != DOA_TAG_KERNEL ||
        field.bytes != sizeof words) {
        return DOA_ERROR_MESSAGE;
    }
    memcpy(words, field.value, sizeof words);
    if (words[1] > DOA_BACKEND_HELIUM) {
        return DOA_ERROR_BACKEND;
    }
    if (words[2] > LARGEST_SIZE || words[3] > LARGEST_SIZE || words[4] > LARGEST_SIZE) {
        return DOA_ERROR_LIMIT;
    }
    job j = {(doa_backend)words[1], (int)words[2], (int)words[3], (int)words[4], request, reply,
             (uint8_t *)memory,     bytes,         DOA_OK};
    switch (words[0]) {
    case DOA_KERNEL_MULTIPLY:
    case DOA_KERNEL_INNER:
        return product(&j, words[0] == DOA_KERNEL_INNER);
    case DOA_KERNEL_COVARIANCE:
        return covariance(&j);
    case DOA_KERNEL_CHOLESKY:
    case DOA_KERNEL_INVERT:
        return triangle(&j, words[0] == DOA_KERNEL_INVERT);
    case DOA_KERNEL_SOLVE:
        return solve(&j);
    case DOA_KERNEL_POSTERIOR:
        return posterior(&j);
    case DOA_KERNEL_CRITERION:
        return criterion(&j);
    case DOA_KERNEL_DICHOTOMY:
        return dichotomy(&j);
    case DOA_KERNEL_ZOOM_FFT:
        return zoom_fft(&j);
    case DOA_KERNEL_INT8_LAYER:
        return int8_layer(&j);
    case DOA_KERNEL_DEMODULATE:
        return demodulate(&j);
    default:
        return DOA_ERROR_MESSAGE;
    }
}
