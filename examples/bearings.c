/* Bearings from one frame of a 2 x 2 hydrophone array, in static memory alone. */
#include <doa/estimator.h>
#include <stdio.h>

static const float positions[] = {0, 0, 0, 0, 0, 0.125f, 0, 0.125f, 0, 0, 0.125f, 0.125f};
/* Two snapshots of a wave from 30 degrees to the left: there it is a quarter of a cycle early. */
static const doa_complex snapshots[] = {{1, 0}, {1, 0}, {0, 1},  {0, 1},
                                        {0, 1}, {0, 1}, {-1, 0}, {-1, 0}};
static char tables[2048], scratch[4096]; /* doa_estimator_size gives the exact sizes */
static doa_result result;

int main(void) {
    const doa_config config = {
        .sensor_count = 4, .positions = positions, .frequency = 6000, .speed = 1500};
    const doa_frame frame = {.snapshots = snapshots, .snapshot_count = 2};
    doa_estimator *estimator;
    doa_status status = doa_estimator_init(&config, tables, sizeof tables, &estimator);
    if (status == DOA_OK) {
        status = doa_estimate(estimator, &frame, scratch, sizeof scratch, &result);
    }
    for (int k = 0; k < result.count; k++) {
        printf("azimuth %.1f, elevation %.1f\n", (double)result.sources[k].azimuth,
               (double)result.sources[k].elevation);
    }
    return status == DOA_OK ? 0 : puts(doa_status_text(status)) >= 0;
}
