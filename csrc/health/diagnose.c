/* Says what is wrong with each sensor that was left out, from what the others predict for it. */
#include "health/health.h"

/* Regresses sensor m's data on what the others predict at sensor n's place. Gives the power of
 * that prediction, and returns the gain. */
static doa_complex gain_as(const doa_bin *bin, const doa_fit *fit, int m, int n, float *predicted) {
    const int sensors = bin->manifold->sensors, count = fit->count;
    doa_complex shared = c_make(0, 0);
    *predicted = FLT_MIN;
    for (int i = 0; i < count; i++) {
        doa_complex own = c_make(0, 0), other = c_make(0, 0);
        for (int k = 0; k < count; k++) {
            own = c_add(own,
                        c_mul_conj(fit->steering[k * sensors + m], fit->unmixing[k * count + i]));
            other = c_add(other,
                          c_mul_conj(fit->steering[k * sensors + n], fit->unmixing[k * count + i]));
        }
        const doa_complex seen = c_add(fit->cross[i * sensors + m], c_scale(own, fit->powers[i]));
        shared = c_add(shared, c_mul_conj(seen, other));
        *predicted += c_norm(other) * fit->powers[i];
    }
    return c_scale(shared, 1 / *predicted);
}

static int is_near(doa_complex gain, float value) {
    return c_norm(c_make(gain.re - value, gain.im)) < 0.25f;
}

static int swapped_with(const doa_bin *bin, const doa_fit *fit, int m) {
    float predicted = 0;
    for (int n = 0; n < bin->manifold->sensors; n++) {
        if (n != m && bin->states[n] == DOA_SENSOR_SUSPECT &&
            is_near(gain_as(bin, fit, m, n, &predicted), 1) &&
            is_near(gain_as(bin, fit, n, m, &predicted), 1)) {
            return n;
        }
    }
    return -1;
}

static void blame(doa_result *result, doa_misfit misfit, int sensor, int other) {
    if (result->suspects[0] < 0 ||
        (result->misfit == DOA_MISFIT_UNKNOWN && misfit != DOA_MISFIT_UNKNOWN)) {
        result->misfit = (int32_t)misfit;
        result->suspects[0] = sensor;
        result->suspects[1] = other;
    }
}

static void diagnose(const doa_bin *bin, const doa_fit *fit, int m, float noise, float power,
                     doa_result *result) {
    float predicted = 0;
    const doa_complex gain = gain_as(bin, fit, m, m, &predicted);
    const float observed = bin->covariance[m * bin->manifold->sensors + m].re;
    /* Coherent sources can cancel at a sensor, which is then quiet, sound and hard to predict. */
    const int expected = predicted + noise > 0.25f * power;
    const float unexplained = doa_max(observed - c_norm(gain) * predicted, noise);
    const float signal = predicted - noise * (float)fit->count / (float)bin->active;
    /* A signal far below the noise says less of the sensor than of faint sources not fitted. */
    const int telling = signal * doa_min(bin->snapshots, 600) > 30 * unexplained;
    if (expected && observed < 0.1f * (predicted + noise)) {
        doa_mask_add(&result->dead, m);
    } else if (expected && telling && !is_near(gain, 1)) {
        const int other = swapped_with(bin, fit, m);
        if (other >= 0) {
            blame(result, DOA_MISFIT_SWAPPED, m, other);
        } else if (is_near(gain, -1)) {
            blame(result, DOA_MISFIT_REVERSED, m, -1);
        } else if (c_norm(gain) < 0.1f) {
            doa_mask_add(&result->dead, m);
        } else {
            blame(result, DOA_MISFIT_UNKNOWN, m, -1);
        }
    }
}

void doa_diagnose_sensors(const doa_bin *bin, const doa_fit *fit, float noise,
                          const doa_mask *clipped, doa_result *result) {
    const int sensors = bin->manifold->sensors;
    const float power = bin->active < sensors ? doa_mean_power(bin) : 0;
    for (int m = 0; m < sensors; m++) {
        const int channel = bin->wiring->channels[m];
        if (clipped && channel >= 0 && doa_mask_has(clipped, channel)) {
            doa_mask_add(&result->clipped, m);
        } else if (bin->states[m] == DOA_SENSOR_STUCK) {
            doa_mask_add(&result->dead, m);
        } else if (bin->states[m] == DOA_SENSOR_SUSPECT) {
            diagnose(bin, fit, m, noise, power, result);
        }
    }
}
