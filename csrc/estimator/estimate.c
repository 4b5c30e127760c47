/* One estimate from start to end: condition, search, report. */
#include <string.h>

#include "estimator/tables.h"
#include "health/health.h"

size_t doa_history_bytes(int sensor_count) {
    return sizeof(doa_history) + sizeof(float) * (size_t)(DOA_WEIGHT_OWN + sensor_count);
}

static void clear(doa_result *result) {
    memset(result, 0, offsetof(doa_result, sources));
    result->fit = 1;
    result->suspects[0] = result->suspects[1] = -1;
}

/* Why a frame's power came out as zero, tiny, huge or NaN. DOA_PENDING stands for a frame of zeros.
 */
static doa_status explain_power(const doa_bin *bin, float power) {
    const doa_wiring *wiring = bin->wiring;
    const doa_complex *snapshot = bin->data;
    int silent = doa_is_within(power, 0, 0);
    for (int t = 0; t < bin->count; t++, snapshot += wiring->channel_count) {
        for (int m = 0; m < wiring->sensors; m++) {
            const int channel = wiring->channels[m];
            const doa_complex value = channel < 0 ? c_make(0, 0) : snapshot[channel];
            if (!doa_is_finite(value.re) || !doa_is_finite(value.im)) {
                return DOA_ERROR_NOT_FINITE;
            }
            silent = silent && value.re == 0 && value.im == 0;
        }
    }
    return silent ? DOA_PENDING : DOA_ERROR_RANGE;
}

/* Sets R, screens the sensors, and brings the power of those that work near 1. */
static doa_status condition(doa_run *run, const doa_mask *clipped) {
    doa_bin *bin = &run->bin;
    const int sensors = bin->manifold->sensors;
    doa_gather(bin, &run->work, run->search.problem.spare);
    float power = doa_mean_power(bin);
    if (doa_is_within(power, 1e-30f, 1e30f)) {
        doa_screen_sensors(bin, clipped, run->search.problem.spare);
        power = doa_mean_power(bin); /* a sensor that was left out may have been the loud one */
    }
    if (!doa_is_within(power, 1e-30f, 1e30f)) {
        return explain_power(bin, power);
    }
    if (power < 1e-3f || power > 1e4f) {
        int exponent = 0;
        (void)frexpf(power, &exponent);
        bin->gain = ldexpf(1, -exponent / 2);
        for (int j = 0; j < sensors; j++) {
            for (int i = doa_snapshots_are_cheaper(bin) ? j : 0; i < sensors; i++) {
                doa_complex *element = &bin->covariance[j * sensors + i];
                *element = c_scale(*element, bin->gain * bin->gain);
            }
        }
        doa_spend(&run->work, (float)(sensors * sensors));
    }
    return bin->active < 2 ? DOA_ERROR_CHANNELS : DOA_OK;
}

/* Ambient noise changes slowly and takes many steps to fit, so the last frame's is a start, with
 * its sources, for as long as it does better than white noise. */
static void recall(doa_search *search, const doa_history *history) {
    doa_hypothesis *model = &search->model;
    model->count = doa_fewer(history->count, doa_room(search));
    for (int k = 0; k < model->count; k++) {
        model->waves[k] = doa_wave_from(history->directions[k]);
    }
    doa_assess(search);
    const float white = model->score;
    model->terms = history->terms;
    memcpy(model->weights, history->weights,
           sizeof(float) * (size_t)(DOA_WEIGHT_OWN + search->bin->manifold->sensors));
    doa_reshape(search);
    doa_assess(search);
    search->is_recalled = model->score < white;
    if (!search->is_recalled) {
        model->terms = 0;
        doa_reshape(search);
        doa_remove(search, UINT32_MAX);
    }
}

/* Noise that was recalled takes one step a frame, which only the next frame uses. */
static void remember(doa_search *search, doa_history *history) {
    doa_hypothesis *model = &search->model;
    if (search->is_recalled && !doa_is_unrelated(model) && !doa_is_over(search)) {
        for (int j = 0; j < DOA_WEIGHT_OWN + search->bin->manifold->sensors; j++) {
            search->factors[j] = 1;
        }
        doa_step_noise(&search->problem, &search->whitening, &search->fit, search->factors, model);
    }
    history->terms =
        model->terms & DOA_NOISE_AMBIENT ? model->terms & ~(unsigned)DOA_NOISE_BANDS : 0;
    history->count = doa_fewer(model->count, DOA_MOST_REMEMBERED);
    for (int k = 0; k < history->count; k++) {
        memcpy(history->directions[k], model->waves[k].u, sizeof model->waves[k].u);
    }
    for (int j = 0; j < DOA_WEIGHT_OWN + search->bin->manifold->sensors && history->terms; j++) {
        history->weights[j] = model->weights[j] / search->whitening.level;
    }
}

/* Leaves the best model in the run's search. */
static doa_status find_model(const doa_estimator *estimator, doa_run *run, const doa_mask *clipped,
                             const doa_history *history) {
    doa_search *search = &run->search;
    const doa_status status = condition(run, clipped);
    if (status != DOA_OK) {
        return status;
    }
    doa_reshape(search);
    if (history && history->terms) {
        recall(search, history);
    } else {
        doa_assess(search);
    }
    if (!DOA_SMALL && estimator->proposer_bytes) {
        doa_search_from_network(search, estimator->proposer, run->proposal, estimator->sources);
    } else {
        doa_search_all(search);
    }
    return estimator->sources < run->bin.active ? DOA_OK : DOA_ERROR_TOO_MANY_SOURCES;
}

/* The highest peak in view or, if there is none, any direction there. */
static doa_wave wave_in_view(doa_search *search, const doa_view *view, int round) {
    const int found =
        doa_is_over(search) ? 0 : doa_propose(search, 1, 0, 0, search->problem.capacity);
    float u[3];
    for (int n = 0; n < found; n++) {
        doa_source source = {0};
        if (doa_view_choose(view, search->peaks[n].wave.u, &source)) {
            return search->peaks[n].wave;
        }
    }
    doa_view_sample(view, round, u);
    return doa_wave_from(u);
}

/* Reports, and adds directions in view, significant or not, until a known count is met. */
static void report(const doa_estimator *estimator, doa_run *run, doa_result *result) {
    doa_search *search = &run->search;
    doa_hypothesis *model = &search->model;
    const doa_view *view = &estimator->view;
    const int most = estimator->sources ? estimator->sources : estimator->max_sources;
    int outside = doa_write_result(search, view, most, result);
    for (int round = 0; result->count < estimator->sources && round < 3 * estimator->capacity;
         round++) {
        const int count = result->count;
        if (doa_room(search) < 1 && outside < 0) {
            break;
        }
        if (doa_room(search) < 1) {
            doa_remove(search, (uint32_t)1 << outside);
        }
        const doa_wave wave = wave_in_view(search, view, round);
        model->waves[model->count++] = wave;
        doa_assess(search);
        doa_keep(search, &search->kept);
        doa_polish(search);
        outside = doa_write_result(search, view, most, result);
        if (result->count <= count) { /* refining took a source out of view */
            doa_restore(search, &search->kept);
            outside = doa_write_result(search, view, most, result);
        }
    }
}

static doa_status estimate(const doa_estimator *estimator, doa_run *run, const doa_frame *frame,
                           doa_history *history, doa_result *result) {
    doa_search *search = &run->search;
    const doa_status status = find_model(estimator, run, frame->clipped, history);
    if (status != DOA_OK) {
        return status == DOA_PENDING ? DOA_OK : status;
    }
    result->cut_short = doa_is_over(search);
    if (history) {
        remember(search, history);
    }
    if (search->model.count < estimator->sources) {
        report(estimator, run, result);
    }
    if (frame->rate > 0 && frame->snapshot_count > 1 && search->model.count > 0) {
        doa_measure_frequencies(search, frame->rate / estimator->view.frequency);
    }
    if (history && history->steady_only && !estimator->sources &&
        run->bin.count >= 2 * DOA_FEW_SNAPSHOTS) {
        search->unreported = doa_find_impulses(search);
    }
    report(estimator, run, result);
    doa_diagnose_sensors(&run->bin, &search->fit, search->fit.noise * search->whitening.level,
                         frame->clipped, result);
    result->work = run->work.spent;
    return DOA_OK;
}

doa_status doa_estimate_after(const doa_estimator *estimator, const doa_frame *frame,
                              doa_history *history, void *scratch, size_t scratch_bytes,
                              doa_result *result) {
    if (!result) {
        return DOA_ERROR_ARGUMENT;
    }
    clear(result);
    const doa_status status = doa_check_call(estimator, frame, scratch, scratch_bytes);
    if (status != DOA_OK) {
        return status;
    }
    doa_run run;
    doa_run_open(estimator, frame, scratch, &run);
    return estimate(estimator, &run, frame, history, result);
}

doa_status doa_estimate(const doa_estimator *estimator, const doa_frame *frame, void *scratch,
                        size_t scratch_bytes, doa_result *result) {
    return doa_estimate_after(estimator, frame, NULL, scratch, scratch_bytes, result);
}

doa_status doa_estimate_covariance(const doa_estimator *estimator, const doa_complex *covariance,
                                   float snapshots, void *scratch, size_t scratch_bytes,
                                   doa_result *result) {
    if (!result) {
        return DOA_ERROR_ARGUMENT;
    }
    clear(result);
    doa_frame frame = {.snapshots = covariance, .snapshot_count = 1, .independent = snapshots};
    doa_status status = doa_check_call(estimator, &frame, scratch, scratch_bytes);
    if (status != DOA_OK || snapshots < 1) {
        return status != DOA_OK ? status : DOA_ERROR_ARGUMENT;
    }
    frame.snapshot_count = 0;
    doa_run run;
    doa_run_open(estimator, &frame, scratch, &run);
    status = doa_check_covariance(estimator->manifold.vector, &estimator->wiring, covariance,
                                  run.bin.covariance);
    return status != DOA_OK ? status : estimate(estimator, &run, &frame, NULL, result);
}

/* A result holds too little of its model, so the search runs again. */
doa_status doa_waveforms(const doa_estimator *estimator, const doa_frame *frame,
                         const doa_result *result, void *scratch, size_t scratch_bytes,
                         doa_complex *waveforms) {
    doa_status status = doa_check_call(estimator, frame, scratch, scratch_bytes);
    if (status != DOA_OK || !result || result->count < 0 || result->count > estimator->capacity ||
        (result->count > 0 && !waveforms)) {
        return status != DOA_OK ? status : DOA_ERROR_ARGUMENT;
    }
    if (result->count == 0) {
        return DOA_OK;
    }
    doa_mask clipped = {{0}};
    for (int m = 0; m < estimator->wiring.sensors; m++) {
        if (doa_mask_has(&result->clipped, m) && estimator->wiring.channels[m] >= 0) {
            doa_mask_add(&clipped, estimator->wiring.channels[m]);
        }
    }
    doa_run run;
    doa_run_open(estimator, frame, scratch, &run);
    status = find_model(estimator, &run, &clipped, NULL);
    if (status == DOA_PENDING) {
        memset(waveforms, 0,
               sizeof *waveforms * (size_t)result->count * (size_t)frame->snapshot_count);
        return DOA_OK;
    }
    return status != DOA_OK ? status
                            : doa_write_waveforms(&run.search, &estimator->view, result, waveforms);
}

doa_status doa_alias(const doa_estimator *estimator, const doa_source *source, int index,
                     doa_source *alias) {
    if (!estimator || !source || !alias || alias == source || index < 0) {
        return DOA_ERROR_ARGUMENT;
    }
    return doa_view_aliases(&estimator->view, source, index, alias) > index ? DOA_OK
                                                                            : DOA_ERROR_ARGUMENT;
}
