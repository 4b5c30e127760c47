/* The one score.
 *
 * With the waveforms' powers p and the noise power s, the negative log-likelihood of a snapshot is
 * log det s N + left / s, plus 1 + log(p / s) for each waveform above the noise and p / s for the
 * others. Where each signature is off by a fixed random error of relative power e, the residual
 * that follows a waveform has the variance v = 1 + e L (p / s - 1) / M in place of 1.
 */
#include "model/model.h"

typedef struct {
    float noise, error, score;
} likelihood;

int doa_errors_show(const doa_bin *bin, int count) {
    return bin->snapshots >= (float)count + 2;
}

/* The variance v that an error of unit power would add for waveform i. */
static float exposure(const doa_bin *bin, const doa_fit *fit, float noise, int i) {
    return bin->snapshots * doa_max(fit->powers[i] / noise - 1, 0) / (float)bin->active;
}

/* The best s, given the energy that is noise outside the waves' span. */
static float noise_power(const doa_bin *bin, const doa_fit *fit, float energy) {
    float dimensions = (float)(bin->active - fit->count);
    for (int i = fit->count - 1; i >= 0 && fit->powers[i] * dimensions <= energy; i--) {
        energy += fit->powers[i];
        dimensions++;
    }
    return energy / dimensions;
}

/* The energy that stays noise when the errors take their share of what follows the waveforms. */
static float energy_beside(const doa_bin *bin, const doa_fit *fit, float noise, float error) {
    float energy = fit->left;
    for (int i = 0; i < fit->count && error > 0; i++) {
        energy -= fit->following[i] * (1 - 1 / (1 + error * exposure(bin, fit, noise, i)));
    }
    return doa_max(energy,
                   doa_max(fit->floor * (float)(bin->active - fit->count), 1e-6f * fit->left));
}

/* What errors of that power cost, beside the energy that they take. */
static float cost_of_errors(const doa_bin *bin, const doa_fit *fit, float noise, float error) {
    const float dimensions = (float)(bin->active - 1);
    const float smooth = doa_max(dimensions - DOA_ERROR_DIMENSIONS, 0);
    float sum = error / DOA_USUAL_ERROR;
    for (int i = 0; i < fit->count && error > 0; i++) {
        const float excess = error * exposure(bin, fit, noise, i);
        sum += dimensions * log1pf(excess) - smooth * log1pf(excess / (1 + DOA_CLEAR_ERROR));
    }
    return sum;
}

static likelihood evaluate(const doa_bin *bin, const doa_fit *fit, float noise, float error) {
    const float sensors = (float)bin->active;
    float sum = energy_beside(bin, fit, noise, error) / noise + sensors * (logf(noise) - 1);
    for (int i = 0; i < fit->count; i++) {
        const float ratio = fit->powers[i] / noise;
        sum += ratio > 1 ? logf(ratio) + 1 : ratio;
        /* An error turns the signature out of the span, which gives it more of the waveform and of
         * the noise there. The two cancel where that noise is s; where it is less, a wave would
         * otherwise gain by pointing wrongly. */
        if (error > 0 && fit->beside[i] > 0) {
            const float share = 1 - 1 / (1 + error * exposure(bin, fit, noise, i));
            const float turn = share * share * fit->following[i] / fit->powers[i];
            sum += doa_max(log1pf(turn) - turn / (1 + turn) * fit->beside[i] / noise, 0);
        }
    }
    const likelihood result = {noise, error,
                               bin->snapshots * sum + cost_of_errors(bin, fit, noise, error)};
    return result;
}

/* Alternates between e and s, from the noise that is left if all that follows is error. */
static likelihood with_errors(const doa_bin *bin, const doa_fit *fit, float white) {
    const float dimensions = (float)(bin->active - 1);
    float noise = noise_power(bin, fit, energy_beside(bin, fit, white, 1e3f));
    float error = bin->snapshots * fit->following[0] / noise / dimensions /
                  (exposure(bin, fit, noise, 0) + 1e-6f);
    for (int round = 0; round < 4; round++) {
        float seen = 0, weight = 1e-20f;
        for (int i = 0; i < fit->count; i++) {
            const float slope = exposure(bin, fit, noise, i), share = 1 / (1 + error * slope);
            seen += slope * share * share *
                    (bin->snapshots * fit->following[i] / noise / dimensions - 1);
            weight += slope * share * slope * share;
        }
        const float before = error;
        error = doa_clamp(seen / weight, 0, 1e3f);
        noise = noise_power(bin, fit, energy_beside(bin, fit, noise, error));
        if (round > 0 && fabsf(error - before) < before / 50) {
            break;
        }
    }
    likelihood result = evaluate(bin, fit, noise, error);
    result.score += DOA_FREEDOM_PRICE / 2;
    return result;
}

float doa_uneven_price(const doa_problem *problem) {
    const float sensors = (float)problem->bin->active;
    return (sensors - 1) / 2 + sqrtf(sensors - 1);
}

/* With too few snapshots to tell errors from noise, the residual may be all errors, and smooth ones
 * put most of their energy into a few ghosts. So a path that errors could make, and that is hardly
 * louder than what remains, gives back what it gained. */
static float price_of_faint_paths(const doa_bin *bin, const doa_fit *fit) {
    const float sensors = (float)bin->active;
    const float faint = doa_min(2 * fit->noise, 3 * DOA_USUAL_ERROR * fit->powers[0] / sensors);
    float sum = 0;
    for (int k = 0; k < fit->count; k++) {
        if (doa_wave_covariance(fit, k, k).re < faint) {
            sum += bin->snapshots * (sensors - 1) * log1pf(doa_own_energy(fit, k) / fit->left);
        }
    }
    return sum;
}

static float price(const doa_problem *problem, const doa_hypothesis *model, const doa_fit *fit) {
    const int count = fit->count, waveforms = fit->waveforms;
    const int pairs = waveforms * (waveforms - 1) / 2 + (count - waveforms) * (waveforms - 1);
    float sum = problem->false_alarm < 1 ? DOA_PAIR_PRICE * (float)pairs : 0;
    /* On a few sensors two paths fit any signature, so that no threshold exists. */
    const float most = count > waveforms && doa_errors_show(problem->bin, count)
                           ? cost_of_errors(problem->bin, fit, fit->noise, DOA_MOST_ERROR)
                           : FLT_MAX;
    const float sensors = (float)problem->bin->active;
    const int angles = problem->bin->manifold->geometry.angles;
    /* Where the waves can fit any signature, its errors show only as a correlation of their
     * waveforms, which then pays what those errors would. */
    if (waveforms > 1 && 2 * (problem->bin->active - count) <= angles * count &&
        problem->false_alarm < 1) {
        sum +=
            (sensors - 1) * logf(doa_max(problem->bin->snapshots * doa_most_coherence(fit) / 3, 1));
    }
    if (count > 1 && !doa_errors_show(problem->bin, count) && problem->false_alarm < 1) {
        sum += price_of_faint_paths(problem->bin, fit);
    }
    for (int k = 0; k < count; k++) {
        const int kind = model->waves[k].kind;
        sum += k < waveforms ? doa_source_price(problem, k + 1)->source
                             : doa_min(doa_path_price(problem, k + 1),
                                       doa_max(most, 2 * doa_source_price(problem, 1)->source));
        sum += DOA_FREEDOM_PRICE *
               (kind == DOA_WAVE_OFF_SPEED                                        ? 2.0f
                : kind == DOA_WAVE_SPHERICAL || doa_is_past_rim(&model->waves[k]) ? 1.0f
                                                                                  : 0.0f);
    }
    const float shapes = (model->terms & DOA_NOISE_UNEVEN ? doa_uneven_price(problem) : 0) +
                         (model->terms & DOA_NOISE_AMBIENT
                              ? DOA_FREEDOM_PRICE + (float)(angles - 1) * doa_min((sensors - 3) / 3,
                                                                                  DOA_FREEDOM_PRICE)
                              : 0);
    /* A band is free, since the frame says that it is there, and so is the small error that it
     * makes in a signature by smearing it. A close pair would fit the smear's shape as well, so the
     * band is credited with that freedom. */
    if (model->terms & DOA_NOISE_BANDS) {
        sum -= DOA_FREEDOM_PRICE + cost_of_errors(problem->bin, fit, fit->noise,
                                                  doa_min(fit->error, DOA_USUAL_ERROR / 10));
    }
    for (int k = 0; k < model->moving; k++) {
        sum += DOA_FREEDOM_PRICE * (float)problem->bin->courses[k].orders;
    }
    return sum + shapes * problem->bin->snapshots / doa_snapshots_worth(problem);
}

void doa_score(const doa_problem *problem, const doa_hypothesis *model,
               const doa_whitening *whitening, doa_fit *fit) {
    const doa_bin *bin = problem->bin;
    const int count = fit->count;
    float prior = 0, surprise = 0;
    for (int k = 0; k < count; k++) {
        prior += doa_wave_covariance(fit, k, k).re * whitening->length / whitening->total;
    }
    likelihood best = evaluate(bin, fit, noise_power(bin, fit, fit->left), 0);
    for (int i = 0; i < count; i++) {
        const float following = bin->snapshots * fit->following[i] / best.noise;
        surprise += doa_max(following - (float)(bin->active - 1), 0);
    }
    if (surprise > DOA_FREEDOM_PRICE / 2 && doa_errors_show(bin, count) &&
        problem->false_alarm < 1) {
        const likelihood other = with_errors(bin, fit, best.noise);
        best = other.score < best.score ? other : best;
        doa_spend(problem->work, (float)(150 * count));
    }
    fit->noise = best.noise;
    fit->error = best.error;
    fit->waveforms = doa_fewer(count, 1);
    for (int i = 0; i < count; i++) {
        fit->variances[i] = 1 + best.error * exposure(bin, fit, best.noise, i);
        fit->waveforms += i == fit->waveforms &&
                          fit->powers[i] > best.noise * doa_source_price(problem, i + 1)->ratio;
    }
    fit->cost = best.score + prior + bin->snapshots * whitening->log_det;
    fit->score = fit->cost + price(problem, model, fit);
    doa_spend(problem->work, (float)(count * (60 + 4 * count)));
}
