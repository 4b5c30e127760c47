#include "player.h"

#include "wire/stream.h"

#define MOST_SAMPLES 64     /* in a block */
#define BLOCKS_A_SECOND 100 /* at the least */

static uint32_t block[2 * DOA_MAX_SENSORS];
static uint32_t block_samples;
static size_t sample_bytes;
static struct { uint32_t missing, count; } run;

static uint32_t fewer(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

uint32_t player_open(doa_adc *adc) {
    sample_bytes = player_read(adc, sizeof *adc) ? doa_adc_sample_bytes(adc) : 0;
    if (sample_bytes == 0) {
        return 0;
    }
    run.count = 0;
    block_samples = fewer(MOST_SAMPLES, (uint32_t)(sizeof block / sample_bytes));
    block_samples = fewer(block_samples, doa_adc_rate(adc) / BLOCKS_A_SECOND + 1);
    return block_samples;
}

void player_play(device_listener *listener) {
    if (run.count == 0 && player_read(&run, sizeof run) && run.missing > 0) {
        device_hear_gap(listener, run.missing);
        return;
    }
    const uint32_t count = fewer(run.count, block_samples);
    if (count > 0 && player_read(block, count * sample_bytes)) {
        run.count -= count;
        device_hear(listener, block, count);
    } else {
        device_hear_end(listener);
    }
}
