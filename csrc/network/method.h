/* The methods network and hybrid, as the estimator calls them, and what they share. */
#ifndef DOA_NETWORK_METHOD_H
#define DOA_NETWORK_METHOD_H

#include "network/model.h"
#include "report/view.h"
#include "search/search.h"

/* In the estimator's tables, followed by the network's own. */
typedef struct {
    doa_model model;
    doa_network *network;
    doa_backend backend;
    size_t scratch_bytes; /* of the network and the judge */
    size_t weight_count;
    float wavenumber;                       /* at which the array is the model's, exactly */
    float field[2];                         /* the sines of the model's field */
    int16_t sensors[DOA_MODEL_MAX_SENSORS]; /* the array's, in the model's order */
} doa_proposer;

/* In its scratch, followed by the network's own. */
typedef struct {
    float outputs[DOA_MODEL_MAX_OUTPUTS];
    doa_wave fits[DOA_MODEL_MAX_OUTPUTS - DOA_MODEL_MAX_SOURCES]; /* for one source, two, ... */
    int8_t evidence[DOA_MOST_EVIDENCE];
} doa_proposal;

/* match.c: checks that the model fits the array, limits the view to its field, gives the sizes. */
doa_status doa_proposer_describe(const doa_config *config, doa_view *view, size_t *proposer_bytes,
                                 size_t *proposal_bytes);
void doa_proposer_init(const doa_config *config, const doa_manifold *manifold,
                       doa_proposer *proposer, size_t proposer_bytes, size_t proposal_bytes);
/* Which of the view's angles a line array measures, whether that is limited, and its value. */
int doa_measured_angle(const doa_view *view);
int doa_has_view(const doa_view *view);
float doa_reported_angle(const doa_view *view, float from_broadside);

/* proposal.c */
/* The work of the network and the judge together. */
float doa_proposer_work(const doa_proposer *proposer);
/* Runs the network on the bin, and returns its count. */
int doa_run_network(const doa_search *search, const doa_proposer *proposer, doa_proposal *proposal);
/* Makes the search's model the network's directions for that count, in the plainest noise. */
void doa_take_proposal(doa_search *search, const doa_proposer *proposer,
                       const doa_proposal *proposal, int count);
/* Fits the model, and leaves its directions as they are. */
void doa_hold(doa_search *search);
/* How many beamwidths a wave lies above the low edge of the trained field. */
float doa_place_in_field(const doa_manifold *manifold, const doa_proposer *proposer,
                         const doa_wave *wave);
float doa_field_beamwidths(const doa_manifold *manifold, const doa_proposer *proposer);
int doa_leaves_field(const doa_manifold *manifold, const doa_proposer *proposer,
                     const doa_hypothesis *model);
/* The share of the frame's energy that the fit leaves. */
float doa_share_left(const doa_search *search);

/* judge.c: adds the fit to the evidence, given the shares left by the network's own directions and
 * by one source fewer. */
void doa_record_evidence(const doa_search *search, const doa_proposer *proposer,
                         doa_proposal *proposal, float proposed_left, float fewer_left);
/* The count that the evidence of every fit points to. */
int doa_judge(const doa_proposer *proposer, doa_proposal *proposal);

/* method.c: takes the place of doa_search_all. known is the configured count, or 0. */
void doa_search_from_network(doa_search *search, const doa_proposer *proposer,
                             doa_proposal *proposal, int known);

#endif
