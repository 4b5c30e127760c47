/* The methods network and hybrid, as the estimator calls them, and what they share. */
#ifndef DOA_NETWORK_METHOD_H
#define DOA_NETWORK_METHOD_H

#include "estimator/work.h"
#include "network/model.h"

/* In the estimator's tables, followed by the network's own. */
struct doa_proposer {
    doa_model model;
    doa_network *network;
    float wavenumber;                       /* at which the array is the model's, exactly */
    float field[2];                         /* the sines of the model's field */
    int16_t sensors[DOA_MODEL_MAX_SENSORS]; /* the array's, in the model's order */
};

/* In its scratch, followed by the network's own. */
struct doa_proposal {
    float outputs[DOA_MODEL_MAX_OUTPUTS];
    doa_wave looped[DOA_MAX_SOURCES];
    doa_wave fits[DOA_MODEL_MAX_OUTPUTS - DOA_MODEL_MAX_SOURCES]; /* for one source, two, ... */
    int8_t evidence[DOA_MOST_EVIDENCE];
};

/* match.c: checks that the model fits the array, limits the view to its field, sets the sizes. */
doa_status doa_proposer_describe(const doa_config *config, doa_estimator *estimator);
void doa_proposer_init(const doa_config *config, doa_estimator *estimator);
/* Which of the view's angles a line array measures, whether that is limited, and its value. */
int doa_measured_angle(const doa_estimator *estimator);
int doa_has_view(const doa_estimator *estimator);
float doa_reported_angle(const doa_estimator *estimator, float from_broadside);

/* proposal.c: runs the network on the gathered covariance. */
void doa_propose(doa_work *work);
int doa_proposed_count(const doa_work *work);
/* Puts the network's directions for that count in the model. */
void doa_take_proposal(doa_work *work, int count);
/* Fits and assesses the model, and leaves its directions as they are. */
void doa_hold(doa_work *work);
/* How many beamwidths source k lies above the low edge of the trained field. */
float doa_place_in_field(const doa_work *work, int k);
float doa_field_beamwidths(const doa_work *work);
int doa_leaves_field(const doa_work *work);
/* The share of the frame's energy that the assessed model leaves. */
float doa_share_left(const doa_work *work);
/* Whether the model as a whole explains more of one snapshot than it would of noise. */
int doa_stands_out(const doa_work *work);

/* judge.c: adds the settled model to the evidence, given the shares left by the network's own
 * directions and by one source fewer. */
void doa_record_evidence(doa_work *work, float proposed_left, float fewer_left);
/* The count that the evidence of every fit points to. */
int doa_judge(doa_work *work);

/* method.c: takes the place of doa_learn. */
void doa_learn_from_proposal(doa_work *work);

#endif
