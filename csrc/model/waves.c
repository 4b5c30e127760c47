/* What a fit says of single waves. The fitted waveforms have the covariance T^H diag(powers) T. */
#include "model/model.h"

static doa_complex weighted_product(const doa_fit *fit, int k, int l, float noise) {
    const doa_complex *first = fit->unmixing + k * fit->count,
                      *second = fit->unmixing + l * fit->count;
    doa_complex sum = {0, 0};
    for (int i = 0; i < fit->count; i++) {
        sum = c_add(sum,
                    c_scale(c_mul_conj(second[i], first[i]), doa_max(fit->powers[i] - noise, 0)));
    }
    return sum;
}

doa_complex doa_wave_covariance(const doa_fit *fit, int k, int l) {
    return weighted_product(fit, k, l, 0);
}

float doa_wave_variance(const doa_fit *fit, int k) {
    float sum = 0;
    for (int i = 0; i < fit->count; i++) {
        sum += c_norm(fit->unmixing[k * fit->count + i]);
    }
    return sum;
}

float doa_own_energy(const doa_fit *fit, int k) {
    return doa_wave_covariance(fit, k, k).re / doa_wave_variance(fit, k);
}

/* With v = Z^H W a, the filter v / powers passes that part and nothing else. */
float doa_novel_energy(const doa_problem *problem, const doa_fit *fit, int k, float enough) {
    const doa_manifold *manifold = problem->bin->manifold;
    if (fit->powers[fit->count - 1] > enough) {
        return fit->powers[fit->count - 1];
    }
    doa_arena spare = problem->spare;
    doa_complex *v = DOA_TAKE(&spare, fit->count, doa_complex);
    float energy = 0, length = FLT_MIN;
    manifold->vector->inner(fit->count, 1, manifold->sensors, fit->dual,
                            fit->steering + k * manifold->sensors, v, fit->count, 0);
    for (int i = 0; i < fit->count; i++) {
        const float share = fit->noise / fit->powers[i];
        energy += c_norm(v[i]) * share;
        length += c_norm(v[i]) * share * share;
    }
    doa_spend(problem->work, (float)(fit->count * manifold->sensors));
    return fit->noise * energy / length;
}

float doa_likeness(const doa_problem *problem, const doa_fit *fit, int k, int l) {
    const doa_manifold *manifold = problem->bin->manifold;
    const int sensors = manifold->sensors;
    doa_complex overlap;
    manifold->vector->inner(1, 1, sensors, fit->steering + k * sensors, fit->steering + l * sensors,
                            &overlap, 1, 0);
    doa_spend(problem->work, 0);
    return c_norm(overlap) / (float)(sensors * sensors);
}

/* Element (k, l) of the waveforms' covariance, less the noise in it. */
static doa_complex signal_covariance(const doa_fit *fit, int k, int l) {
    return weighted_product(fit, k, l, fit->noise);
}

int doa_share_waveform(const doa_fit *fit, int k, int l) {
    const float signals = signal_covariance(fit, k, k).re * signal_covariance(fit, l, l).re;
    return fit->waveforms < fit->count &&
           c_norm(signal_covariance(fit, k, l)) > DOA_ALIKE * signals;
}

float doa_most_coherence(const doa_fit *fit) {
    float most = 0;
    for (int k = 1; k < fit->count; k++) {
        for (int l = 0; l < k; l++) {
            const float powers =
                doa_wave_covariance(fit, k, k).re * doa_wave_covariance(fit, l, l).re;
            most = doa_max(c_norm(signal_covariance(fit, k, l)) / powers, most);
        }
    }
    return most;
}

void doa_wave_filters(const doa_problem *problem, const doa_fit *fit, doa_complex *filters) {
    const doa_manifold *manifold = problem->bin->manifold;
    const doa_product product =
        doa_times(manifold->sensors, fit->count, fit->count, fit->dual, fit->unmixing, filters);
    manifold->vector->multiply(&product);
}
