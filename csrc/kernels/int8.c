/* Fully connected int8 layers, one at a time and as a whole model. */
#include "vector/int8.h"
#include "complex_math.h"

#define BATCH 24 /* inputs that pass a strip of weights together, all within the first cache */

doa_strip_function *doa_strip_for(doa_backend backend) {
    if (!doa_backend_available(backend)) {
        return NULL;
    }
    switch (backend == DOA_BACKEND_BEST ? doa_backend_best() : backend) {
#if defined(DOA_HAVE_X86)
    case DOA_BACKEND_AVX512:
        return __builtin_cpu_supports("avx512vnni") ? doa_strip_vnni : doa_strip_avx2;
    case DOA_BACKEND_AVX2:
        return doa_strip_avx2;
#elif defined(DOA_HAVE_NEON)
    case DOA_BACKEND_NEON:
        return doa_strip_neon;
#elif defined(DOA_HAVE_HELIUM)
    case DOA_BACKEND_HELIUM:
        return doa_strip_helium;
#endif
    default:
        return doa_strip_portable;
    }
}

static int is_width(int width) {
    return width > 0 && width <= DOA_INT8_MAX_WIDTH && width % DOA_INT8_TILE == 0;
}

static int can_run(const doa_int8_layer *layer, int count, const int8_t *inputs) {
    if (!layer || !layer->data || !is_width(layer->inputs) || !is_width(layer->outputs) ||
        !inputs || count < 0) {
        return 0;
    }
    uint8_t lanes[DOA_INT8_TILE] = {0}; /* compilers make one vector of these */
    const int8_t *end = inputs + (size_t)count * (size_t)layer->inputs;
    for (; inputs < end; inputs += DOA_INT8_TILE) {
        for (int i = 0; i < DOA_INT8_TILE; i++) {
            lanes[i] |= (uint8_t)inputs[i];
        }
    }
    const int32_t bits = doa_word_at(lanes, 0) | doa_word_at(lanes, 1) | doa_word_at(lanes, 2) |
                         doa_word_at(lanes, 3);
    return ((uint32_t)bits & 0x80808080u) == 0;
}

static void run_layer(doa_strip_function *run, const doa_int8_layer *layer, int count,
                      const int8_t *inputs, int32_t *sums, int8_t *activations) {
    const int8_t *weights = (const int8_t *)layer->data;
    const int8_t *bias = weights + layer->inputs * layer->outputs;
    doa_strip strip;
    strip.depth = layer->inputs;
    strip.across = layer->outputs;
    for (int done = 0; done < count; done += strip.count) {
        strip.count = doa_fewer(count - done, BATCH);
        strip.inputs = inputs + (size_t)done * (size_t)layer->inputs;
        for (int first = 0; first < layer->outputs; first += DOA_INT8_TILE) {
            const size_t place = (size_t)done * (size_t)layer->outputs + (size_t)first;
            strip.weights = weights + first * layer->inputs;
            strip.bias = bias + 4 * first;
            strip.multiplier = strip.bias + 4 * layer->outputs;
            strip.sums = sums ? sums + place : NULL;
            strip.activations = sums ? NULL : activations + place;
            run(&strip);
        }
    }
}

static doa_status checked_layer(doa_backend backend, const doa_int8_layer *layer, int count,
                                const int8_t *inputs, int32_t *sums, int8_t *activations) {
    doa_strip_function *run = doa_strip_for(backend);
    if (!run || !can_run(layer, count, inputs) || !(sums || activations)) {
        return DOA_ERROR_ARGUMENT;
    }
    run_layer(run, layer, count, inputs, sums, activations);
    return DOA_OK;
}

doa_status doa_int8_sums(doa_backend backend, const doa_int8_layer *layer, int count,
                         const int8_t *inputs, int32_t *sums) {
    return checked_layer(backend, layer, count, inputs, sums, NULL);
}

doa_status doa_int8_activations(doa_backend backend, const doa_int8_layer *layer, int count,
                                const int8_t *inputs, int8_t *activations) {
    return checked_layer(backend, layer, count, inputs, NULL, activations);
}

doa_status doa_int8_forward(doa_backend backend, const doa_int8_stack *stack, int count,
                            const int8_t *inputs, void *scratch, size_t scratch_bytes,
                            int32_t *sums) {
    doa_strip_function *run = doa_strip_for(backend);
    if (!run || !stack || stack->layer_count < 1 || !can_run(stack->layers, count, inputs) ||
        !scratch || !sums) {
        return DOA_ERROR_ARGUMENT;
    }
    const size_t room = scratch_bytes / (2 * (size_t)stack->widest);
    if (room == 0) {
        return DOA_ERROR_WORKSPACE;
    }
    const int batch = room < BATCH ? (int)room : BATCH;
    const doa_int8_layer *last = &stack->layers[stack->layer_count - 1];
    for (int left = count; left > 0; left -= batch) {
        const int now = doa_fewer(left, batch);
        const int8_t *from = inputs;
        for (int i = 0; i < stack->layer_count - 1; i++) {
            int8_t *to = (int8_t *)scratch + i % 2 * batch * stack->widest;
            run_layer(run, &stack->layers[i], now, from, NULL, to);
            from = to;
        }
        run_layer(run, last, now, from, sums, NULL);
        inputs += now * stack->layers[0].inputs;
        sums += now * last->outputs;
    }
    return DOA_OK;
}
