/* Finds the sensors that are clipped, stuck or silent. */
#include "health/health.h"

#define BY_CHANCE 4 /* snapshots, below which a sound sensor can be quiet or constant */

static float median(const doa_bin *bin, const float *values) {
    float middle = FLT_MAX;
    for (int m = 0; m < bin->wiring->sensors; m++) {
        int balance = 0;
        for (int n = 0; n < bin->wiring->sensors && doa_is_working(bin, m) && values[m] < middle;
             n++) {
            balance += doa_is_working(bin, n) ? (values[n] <= values[m] ? 1 : -1) : 0;
        }
        middle = balance > 0 ? values[m] : middle;
    }
    return middle;
}

static int is_constant(const doa_bin *bin, int m) {
    const ptrdiff_t channels = bin->wiring->channel_count;
    const doa_complex *first = bin->data + bin->wiring->channels[m];
    for (int t = 1; t < bin->count; t++) {
        if (first[t * channels].re != first->re || first[t * channels].im != first->im) {
            return 0;
        }
    }
    return 1;
}

/* A fault is one of a few sensors. Where it is most of them, they are all there is to go by. */
static void leave_out(doa_bin *bin, const float *marks, doa_sensor_state state) {
    const int working = bin->active;
    int marked = 0;
    for (int m = 0; m < bin->wiring->sensors; m++) {
        marked += doa_is_working(bin, m) && marks[m] > 0;
    }
    const int few = state == DOA_SENSOR_SUSPECT ? working - marked >= 2 : 2 * marked < working;
    for (int m = 0; m < bin->wiring->sensors && marked && few; m++) {
        if (doa_is_working(bin, m) && marks[m] > 0) {
            bin->states[m] = (uint8_t)state;
            bin->active--;
        }
    }
}

void doa_screen_sensors(doa_bin *bin, const doa_mask *clipped, doa_arena spare) {
    const int sensors = bin->wiring->sensors;
    float *values = DOA_TAKE(&spare, sensors, float), least = FLT_MAX, most = 0;
    if (clipped) {
        for (int m = 0; m < sensors; m++) {
            const int channel = bin->wiring->channels[m];
            values[m] = channel >= 0 && doa_mask_has(clipped, channel) ? 1 : 0;
        }
        leave_out(bin, values, DOA_SENSOR_CLIPPED);
    }
    if (bin->count >= BY_CHANCE) {
        for (int m = 0; m < sensors; m++) {
            values[m] = doa_is_working(bin, m) && is_constant(bin, m) ? 1 : 0;
        }
        leave_out(bin, values, DOA_SENSOR_STUCK);
    }
    for (int m = 0; m < sensors; m++) {
        values[m] = bin->covariance[m * sensors + m].re;
        least = doa_is_working(bin, m) ? doa_min(values[m], least) : least;
        most = doa_max(values[m], most);
    }
    /* Three or four sensors cannot show afterwards whether a quiet one merely sat in a null. */
    const float quiet = bin->manifold->geometry.working > 4 ? DOA_SILENT : DOA_SILENT / 10;
    const float share = bin->snapshots >= BY_CHANCE ? quiet : 1e-8f;
    if (least <= share * most) {
        const float silent = share * median(bin, values);
        for (int m = 0; m < sensors; m++) {
            values[m] = values[m] <= silent ? 1 : 0;
        }
        leave_out(bin, values, DOA_SENSOR_SUSPECT);
    }
}
