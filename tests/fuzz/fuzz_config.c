/* libFuzzer's way into the configuration decoder. The message and the workspace each have a heap
 * block of their exact size, so that AddressSanitizer sees a byte too many. */
#include <stdlib.h>

#include "doa/wire.h"

#define LARGEST_WORKSPACE 200000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    doa_pipeline_config config;
    size_t bytes;
    if (doa_wire_read_config((doa_wire_reader){data, size}, &config) == DOA_OK &&
        doa_pipeline_size(&config, &bytes, NULL) == DOA_OK && bytes <= LARGEST_WORKSPACE) {
        void *workspace = malloc(bytes);
        doa_pipeline *pipeline;
        if (doa_pipeline_init(&config, workspace, bytes, &pipeline) == DOA_ERROR_WORKSPACE) {
            abort();
        }
        free(workspace);
    }
    return 0;
}
