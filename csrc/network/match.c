/* Fits a model to an estimator's array and field of view, or refuses it. */
#include <math.h>

#include "network/method.h"

#define SCALE_TOLERANCE 0.03f    /* of the array's size in wavelengths; the sines scale with it */
#define POSITION_TOLERANCE 0.01f /* wavelengths */
#define VIEW_TOLERANCE 0.01f     /* degrees */

#define PROPOSER_BYTES 960
DOA_FITS(doa_proposer, PROPOSER_BYTES);

static float along(const doa_config *config, const doa_manifold *manifold, int sensor) {
    float position[3];
    doa_own_position(config, &manifold->geometry, sensor, position);
    return position[0];
}

/* Sorts the sensors along the line, and compares their positions with the model's. */
static int match_sensors(const doa_config *config, const doa_manifold *manifold,
                         doa_proposer *proposer) {
    const doa_model *model = &proposer->model;
    const int last = model->sensor_count - 1;
    int16_t *sensors = proposer->sensors;
    if (manifold->geometry.dimensions != 1 || manifold->geometry.working != last + 1) {
        return 0;
    }
    for (int sensor = 0, sorted = 0; sensor < config->sensor_count; sensor++) {
        if (doa_has_channel(config, sensor)) {
            const float position = along(config, manifold, sensor);
            int place = sorted++;
            for (; place > 0 && along(config, manifold, sensors[place - 1]) > position; place--) {
                sensors[place] = sensors[place - 1];
            }
            sensors[place] = (int16_t)sensor;
        }
    }
    proposer->wavenumber =
        (doa_float_at(model->positions, last) - doa_float_at(model->positions, 0)) /
        (along(config, manifold, sensors[last]) - along(config, manifold, sensors[0]));
    int matches = fabsf(manifold->wavenumber / proposer->wavenumber - 1) <= SCALE_TOLERANCE;
    for (int n = 0; n <= last; n++) {
        const float position = along(config, manifold, sensors[n]) * proposer->wavenumber;
        matches &= fabsf(position - doa_float_at(model->positions, n)) <= POSITION_TOLERANCE;
    }
    return matches;
}

int doa_measured_angle(const doa_view *view) {
    return view->manifold->geometry.line == DOA_LINE_VERTICAL;
}

int doa_has_view(const doa_view *view) {
    const int angle = doa_measured_angle(view);
    return view->field[angle][1] < (angle ? 90.0f : 180.0f);
}

float doa_reported_angle(const doa_view *view, float from_broadside) {
    const float u[3] = {sinf(from_broadside * DOA_DEGREE), 0, cosf(from_broadside * DOA_DEGREE)};
    doa_source source;
    doa_view_describe(view, u, &source);
    return doa_measured_angle(view) ? source.elevation : source.azimuth;
}

/* The model's field is the default view, and the widest. */
static int match_view(const doa_model *model, doa_view *view) {
    const float half = (model->field[1] - model->field[0]) / 2;
    const float centre = doa_reported_angle(view, model->field[0] + half);
    float *field = view->field[doa_measured_angle(view)];
    if (!doa_has_view(view)) {
        field[0] = centre;
        field[1] = half;
    }
    const float turns = (field[0] - centre) / 360;
    return 360 * fabsf(turns - floorf(turns + 0.5f)) + field[1] <= half + VIEW_TOLERANCE;
}

doa_status doa_proposer_describe(const doa_config *config, doa_view *view, size_t *proposer_bytes,
                                 size_t *proposal_bytes) {
    doa_proposer proposer;
    const doa_model *model = &proposer.model;
    const doa_status status = doa_model_open(config->model, config->model_bytes, &proposer.model);
    if (status != DOA_OK) {
        return status;
    }
    if (!match_sensors(config, view->manifold, &proposer) || !match_view(model, view) ||
        config->sources > model->max_sources) {
        return DOA_ERROR_MODEL_MISMATCH;
    }
    doa_network_size(model, proposer_bytes, proposal_bytes);
    *proposer_bytes += PROPOSER_BYTES;
    *proposal_bytes += sizeof(doa_proposal) + 2 * (size_t)model->judge.widest;
    return DOA_OK;
}

void doa_proposer_init(const doa_config *config, const doa_manifold *manifold,
                       doa_proposer *proposer, size_t proposer_bytes, size_t proposal_bytes) {
    proposer->backend = config->backend;
    proposer->weight_count = config->model_bytes;
    proposer->scratch_bytes = proposal_bytes - sizeof(doa_proposal);
    doa_model_read(config->model, config->model_bytes, &proposer->model);
    match_sensors(config, manifold, proposer);
    for (int i = 0; i < 2; i++) {
        proposer->field[i] = sinf(proposer->model.field[i] * DOA_DEGREE);
    }
    doa_network_init(config->backend, &proposer->model, (char *)proposer + PROPOSER_BYTES,
                     proposer_bytes - PROPOSER_BYTES, &proposer->network);
}
