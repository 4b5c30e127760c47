/* A pinger locator: four hydrophones in, and NMEA sentences for each ping and its track out. */
#include "board.h"
#include "sonar.h" /* from pydoa export; docs/firmware.md has the commands */

static unsigned char workspace[DOA_EXPORT_WORKSPACE_BYTES];
static doa_pipeline *pipeline;
static doa_report report;

/* A ping that finds the last one still waiting is lost, and counted in report.overruns. */
void locator_take(const int16_t *samples, size_t count) {
    (void)doa_pipeline_push(pipeline, samples, count);
}

static void print_reports(void) {
    char sentence[DOA_NMEA_BYTES];
    while (doa_pipeline_process(pipeline, &report) == DOA_OK) {
        for (int i = 0; doa_nmea_write(&report, i, sentence, sizeof sentence) == DOA_OK; i++) {
            board_print(sentence);
        }
    }
}

int main(void) {
    const doa_status status =
        doa_pipeline_init(&doa_export_config, workspace, sizeof workspace, &pipeline);
    if (status != DOA_OK) {
        board_print(doa_status_text(status));
        return 1;
    }
    board_start();
    while (board_wait()) {
        print_reports();
    }
    (void)doa_pipeline_gap(pipeline, 0);
    print_reports();
    return 0;
}
