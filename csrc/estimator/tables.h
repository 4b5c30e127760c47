/* The constant part of an estimator, and the steps of one estimate. */
#ifndef DOA_TABLES_H
#define DOA_TABLES_H

#include "estimator/history.h"
#include "network/method.h"
#include "report/report.h"

struct doa_estimator {
    doa_manifold manifold;
    doa_view view;
    doa_wiring wiring;
    doa_backend backend;
    doa_method method;
    int sources, max_sources;
    int capacity; /* sources that are fitted, which may be more than are reported */
    float false_alarm, effort, configured_speed;
    int has_noise;
    doa_complex *noise; /* the recorded noise's covariance */
    float noise_snapshots;
    size_t scratch_bytes, zoom_plan_bytes;
    doa_proposer *proposer; /* of the methods that have a model, and its sizes */
    size_t proposer_bytes, proposal_bytes;
};

/* The state of one estimate, whose arrays are in the scratch. */
typedef struct {
    doa_work work;
    doa_bin bin;
    doa_search search;
    doa_proposal *proposal;
} doa_run;

/* run.c */
size_t doa_run_bytes(const doa_estimator *estimator);
doa_status doa_check_call(const doa_estimator *estimator, const doa_frame *frame,
                          const void *scratch, size_t scratch_bytes);
/* Prepares the estimate of a frame of snapshots or, if it has none, of a covariance. */
void doa_run_open(const doa_estimator *estimator, const doa_frame *frame, void *scratch,
                  doa_run *run);

#endif
