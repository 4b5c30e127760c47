/* Any bytes are refused as a model, or run within their memory and give finite outputs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../../csrc/crc32.h"
#include "doa/estimator.h"
#include "doa/network.h"

/* Both methods, on the array that the model says it is for. */
static void estimate(const doa_model *model, const void *file, size_t bytes,
                     const doa_complex *snapshot) {
    float positions[DOA_MODEL_MAX_SENSORS][3] = {{0}};
    for (int n = 0; n < model->sensor_count; n++) {
        memcpy(&positions[n][1], (const char *)model->positions + 4 * n, 4);
    }
    doa_config config = {model->sensor_count, positions[0], 1, 1, .model = file};
    config.model_bytes = bytes;
    config.method = ((const uint8_t *)file)[12] % 2 ? DOA_METHOD_NETWORK : DOA_METHOD_HYBRID;
    size_t table_bytes, scratch_bytes;
    if (doa_estimator_size(&config, &table_bytes, &scratch_bytes) != DOA_OK ||
        table_bytes + scratch_bytes > 100000) {
        return; /* a line thousands of wavelengths long is only slow */
    }
    void *tables = malloc(table_bytes), *scratch = malloc(scratch_bytes);
    const doa_frame frame = {snapshot, 1};
    doa_estimator *estimator;
    doa_result result;
    if (doa_estimator_init(&config, tables, table_bytes, &estimator) != DOA_OK ||
        doa_estimate(estimator, &frame, scratch, scratch_bytes, &result) != DOA_OK ||
        (result.count > 0 && !isfinite(result.sources[0].azimuth))) {
        abort();
    }
    free(tables);
    free(scratch);
}

static void run(const doa_model *model, const void *file, size_t bytes) {
    size_t table_bytes, scratch_bytes;
    doa_network *network;
    doa_complex snapshot[DOA_MODEL_MAX_SENSORS];
    float outputs[DOA_MODEL_MAX_OUTPUTS] = {0};
    for (int n = 0; n < model->sensor_count; n++) {
        snapshot[n] = (doa_complex){cosf((float)n), sinf((float)n)};
    }
    if (doa_network_size(model, &table_bytes, &scratch_bytes) != DOA_OK) {
        abort();
    }
    void *tables = malloc(table_bytes), *scratch = malloc(scratch_bytes);
    if (doa_network_init(DOA_BACKEND_BEST, model, tables, table_bytes, &network) != DOA_OK ||
        doa_network_run(network, snapshot, scratch, scratch_bytes, outputs) != DOA_OK) {
        abort();
    }
    for (int i = 0; i < DOA_MODEL_MAX_OUTPUTS; i++) {
        if (!isfinite(outputs[i])) {
            abort();
        }
    }
    free(tables);
    free(scratch);
    estimate(model, file, bytes, snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    doa_model model;
    (void)doa_model_open(data, bytes, &model);
    if (bytes >= 16) {
        /* Again with the length and checksum right, or no mutation would get past them. */
        uint8_t *sealed = memcpy(malloc(bytes), data, bytes);
        const uint32_t seal[2] = {(uint32_t)bytes, doa_crc32(data + 16, bytes - 16)};
        memcpy(sealed + 8, seal, sizeof seal);
        if (doa_model_open(sealed, bytes, &model) == DOA_OK) {
            run(&model, sealed, bytes);
        }
        free(sealed);
    }
    return 0;
}
