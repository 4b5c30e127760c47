/* The side of a pipeline that runs in the main loop: from frames to reports. */
#include <math.h>

#include "complex_math.h"
#include "pipeline/impulses.h"
#include "pipeline/state.h"

static void begin_report(doa_pipeline *self, const slot *frame, doa_report *report) {
    report->number = frame->number;
    report->sample = frame->sample;
    report->span = frame->span;
    report->sample_rate = self->sample_rate;
    report->snapshots = frame->count;
    report->overruns = LOAD(self->overruns);
    report->overload = frame->overload;
    report->snr = frame->snr;
    report->tracks.count = 0;
}

/* A frame's bearing belongs to its middle. Without a sample rate, time is counted in frames. */
static void follow(doa_pipeline *self, doa_report *report) {
    const uint64_t middle = 2 * report->sample + report->span;
    if (self->tracker) {
        const uint64_t halves = middle > self->last_middle ? middle - self->last_middle : 1;
        const float unit = self->sample_rate > 0.0f ? self->sample_rate
                           : is_stream(self)        ? (float)(self->snapshots - self->overlap)
                                                    : (float)report->span;
        doa_tracker_update(self->tracker, &report->result, 0.5f * (float)halves / unit,
                           &report->tracks);
    }
    self->last_middle = middle;
}

static doa_frame frame_in(const doa_pipeline *self, uint32_t slot_index) {
    const slot *frame = &self->slots[slot_index];
    return (doa_frame){.snapshots = snapshot_in(self, slot_index, (int)frame->first),
                       .snapshot_count = (int)frame->count,
                       .independent = frame->independent,
                       .rate = frame->rate,
                       .bandwidth = frame->bandwidth,
                       .clipped = &frame->clipped};
}

/* A complex stream has been through its receiver's filter, which may be narrower than ours. */
static void measure_dependence(doa_pipeline *self, uint32_t slot_index) {
    slot *frame = &self->slots[slot_index];
    const float spread = doa_dependence_measure(self->dependence, snapshot_in(self, slot_index, 0),
                                                (int)frame->count);
    frame->independent = doa_min(frame->independent, (float)frame->count / spread);
    frame->bandwidth = doa_min(frame->bandwidth, self->band.rate / spread);
    frame->rate = doa_dependence_has_turn(self->dependence) ? frame->rate : 0.0f;
}

doa_status doa_pipeline_process(doa_pipeline *self, doa_report *report) {
    if (!self || !report) {
        return DOA_ERROR_ARGUMENT;
    }
    if (self->tail == LOAD(self->head)) {
        return DOA_PENDING;
    }
    if (self->dependence) {
        measure_dependence(self, self->tail);
    }
    if (self->history && self->tracker) {
        slot *struck = &self->slots[self->tail];
        struck->independent *= doa_blank_impulses(snapshot_in(self, self->tail, (int)struck->first),
                                                  (int)struck->count, self->channel_count);
    }
    const doa_frame frame = frame_in(self, self->tail);
    begin_report(self, &self->slots[self->tail], report);
    report->status =
        (int32_t)doa_estimate_after(self->estimator, &frame, self->history, self->scratch,
                                    self->scratch_bytes, &report->result);
    STORE(self->tail, (self->tail + 1) % self->slot_count);
    self->has_reported = 1;
    follow(self, report);
    return DOA_OK;
}

doa_status doa_pipeline_last_frame(const doa_pipeline *self, doa_frame *frame) {
    if (!self || !frame) {
        return DOA_ERROR_ARGUMENT;
    }
    if (!self->has_reported) {
        return DOA_PENDING;
    }
    *frame = frame_in(self, (self->tail + self->slot_count - 1) % self->slot_count);
    return DOA_OK;
}

/* Reports on a frame that the caller brought, once the estimator has been at it. */
static doa_status report_whole(doa_pipeline *self, doa_status status, int32_t snapshot_count,
                               doa_report *report) {
    const slot frame = {.number = self->number++,
                        .sample = self->pushed,
                        .span = (uint64_t)(snapshot_count > 1 ? snapshot_count : 1),
                        .count = snapshot_count,
                        .snr = doa_nan()};
    self->pushed += frame.span;
    begin_report(self, &frame, report);
    report->status = (int32_t)status;
    follow(self, report);
    return DOA_OK;
}

doa_status doa_pipeline_frame(doa_pipeline *self, const doa_frame *frame, doa_report *report) {
    if (!self || is_stream(self) || !frame || !report) {
        return DOA_ERROR_ARGUMENT;
    }
    const doa_status status =
        doa_estimate(self->estimator, frame, self->scratch, self->scratch_bytes, &report->result);
    return report_whole(self, status, frame->snapshot_count, report);
}

doa_status doa_pipeline_covariance(doa_pipeline *self, const doa_complex *covariance,
                                   float snapshots, doa_report *report) {
    if (!self || is_stream(self) || !covariance || !report) {
        return DOA_ERROR_ARGUMENT;
    }
    const doa_status status =
        doa_estimate_covariance(self->estimator, covariance, snapshots, self->scratch,
                                self->scratch_bytes, &report->result);
    const float count = doa_is_positive(snapshots) ? doa_min(snapshots, 2e9f) : 0.0f;
    return report_whole(self, status, (int32_t)count, report);
}
