#include "training.h"

#include <math.h>
#include <stdlib.h>

#include "estimator/tables.h"

doa_status pydoa_line(const doa_estimator *estimator, float *positions, float *field) {
    if (estimator->manifold.geometry.dimensions != 1) {
        return DOA_ERROR_MODEL_MISMATCH;
    }
    for (int sensor = 0; sensor < estimator->manifold.sensors; sensor++) {
        positions[sensor] = estimator->manifold.places.axis[0][sensor].re;
    }
    const float *view = estimator->view.field[doa_measured_angle(&estimator->view)];
    const float broadside = doa_reported_angle(&estimator->view, 0);
    const float sense = remainderf(doa_reported_angle(&estimator->view, 45) - broadside, 360) / 45;
    const float middle =
        doa_has_view(&estimator->view) ? remainderf(view[0] - broadside, 360) : doa_nan();
    field[0] = roundf(sense) * middle - view[1];
    field[1] = roundf(sense) * middle + view[1];
    return DOA_OK;
}

doa_status pydoa_evidence(const doa_estimator *estimator, int count, const doa_complex *snapshots,
                          int width, int8_t *evidence) {
    void *scratch = calloc(estimator->scratch_bytes, 1);
    doa_status status = scratch ? DOA_OK : DOA_ERROR_WORKSPACE;
    for (int n = 0; n < count && status == DOA_OK; n++) {
        const doa_frame frame = {snapshots, 1, 0, 0, 0, NULL};
        doa_result result;
        status = doa_estimate(estimator, &frame, scratch, estimator->scratch_bytes, &result);
        doa_run run;
        doa_run_open(estimator, &frame, scratch, &run);
        memcpy(evidence, run.proposal->evidence, (size_t)width);
        snapshots += estimator->wiring.channel_count;
        evidence += width;
    }
    free(scratch);
    return status;
}
