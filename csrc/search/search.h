/* The search for the model with the least score.
 *
 * A search always holds one model together with its whitening and its fit. Whatever changes the
 * model ends with doa_assess. Every loop stops when the work is spent, so the work passes its
 * budget by one step at most.
 */
#ifndef DOA_SEARCH_H
#define DOA_SEARCH_H

#include "model/model.h"

typedef struct {
    doa_problem problem;
    doa_bin *bin; /* the problem's, for the moves that take out motion or leave out sensors */
    doa_method method;
    doa_hypothesis model;
    doa_whitening whitening;
    doa_fit fit;
    doa_curvature curvature;   /* of the fit, if it says that it is valid */
    doa_hypothesis kept, best; /* the best of one growth, and of the whole search */
    doa_whiteness whiteness;   /* of the model whose serial is tested */
    int tested, whitened;      /* that serial, and the shape that the whitening is for */
    int stepped, swept;        /* the serials that the last step and the last sweep ended at */
    float last_gain;           /* that was forecast for that step */
    int stamps;                /* the last serial or shape that was given out */
    int is_steady;             /* whether the fit left the noise that its prior assumed */
    int is_recalled;           /* whether the noise came from the last frame */
    uint32_t unreported;       /* waves that are left out of the result, a bit each */
    float missed;              /* the nats by which each wave is left short of the best fit */
    doa_wave *before;          /* the waves before a step */
    doa_peak *peaks;
    float *factors; /* the noise weights' last steps */
} doa_search;

static inline int doa_follows_paper(doa_method method) {
    return !DOA_SMALL && (method == DOA_METHOD_DICHOTOMY || method == DOA_METHOD_ZOOM_FFT);
}

static inline int doa_is_over(const doa_search *search) {
    return doa_is_spent(search->problem.work);
}

/* state.c */
/* Takes a search's arrays from the arena, for a problem whose capacity is set. */
void doa_search_lay_out(const doa_manifold *manifold, doa_search *search, doa_arena *arena);
size_t doa_search_spare_bytes(const doa_manifold *manifold, int capacity);
/* Fits and scores the model. doa_reshape comes first if its noise or the sensors have changed. */
void doa_assess(doa_search *search);
void doa_reshape(doa_search *search);
void doa_keep(const doa_search *search, doa_hypothesis *copy);
void doa_restore(doa_search *search, const doa_hypothesis *copy);
int doa_is_better(const doa_search *search, const doa_hypothesis *than);
/* Keeps the model if it is better than the copy, and otherwise goes back. Returns which. */
int doa_settle(doa_search *search, doa_hypothesis *copy);
/* Takes out the waves whose bits are set. */
void doa_remove(doa_search *search, uint32_t waves);
const doa_curvature *doa_curvature_of(doa_search *search);
/* How many more waves the model can hold. */
int doa_room(const doa_search *search);

/* refine.c. The waves' refinement gives up once it cannot reach the score of a rival, if given. */
void doa_refine(doa_search *search, const doa_hypothesis *rival);
/* The same to the precision that is reported. */
void doa_polish(doa_search *search);
void doa_refine_noise(doa_search *search, const doa_hypothesis *rival);

/* sweep.c: the paper's refinement. */
void doa_refine_by_dichotomy(doa_search *search);

/* grow.c */
/* Sets the highest peaks of the criterion, as doa_find_peaks does, and returns how many. */
int doa_propose(doa_search *search, int keep_following, float least, float share, int wanted);
/* Adds the highest peak of the whole residual, if there is room. Returns whether it did. */
int doa_add_path(doa_search *search);

/* A sensor can be blamed only if the others have a phase to spare, beyond a direction's angles. */
static inline int doa_can_blame(const doa_bin *bin) {
    return bin->active - 2 > bin->manifold->geometry.angles;
}
doa_whiteness doa_whiteness_of(doa_search *search);
/* The learning loop: adds and deletes waves for as long as that lowers the score. Ghosts are slow
 * to fit, so it pauses when its sources give cause for the given doubts, and then returns 0. */
int doa_grow(doa_search *search, unsigned doubts);

/* The moves. Each changes the best model into a start for the learning loop, and returns whether it
 * applied. explain.c, motion.c and restart.c hold them. */
typedef enum { DOA_WEAK = 1, DOA_CROWDED = 2, DOA_ECHO = 4 } doa_doubt;
/* The waves that are open to any of the doubts, a bit each. */
uint32_t doa_doubtful(const doa_search *search, unsigned doubts);
/* Takes them out, and refines the rest. */
void doa_shed(doa_search *search, unsigned doubts, int least);
int doa_allow_uneven(doa_search *search, int unused);
int doa_trade_for_uneven(doa_search *search, int unused);
int doa_allow_ambient(doa_search *search, int unused);
int doa_allow_bands(doa_search *search, int unused);
int doa_drop_noise(doa_search *search, int term);
int doa_start_from_fault(doa_search *search, int unused);
int doa_allow_motion(doa_search *search, int unused);
int doa_start_from_peak(doa_search *search, int rank);
int doa_start_without(doa_search *search, int k);
int doa_start_from_pairs(doa_search *search, int count);
int doa_start_from_unrelated(doa_search *search, int unused);
/* Whether the fit leaves no sign that a quite different model might be better. */
int doa_is_convincing(doa_search *search, int repeats);

/* search.c: the whole search, from the model that is held, which it replaces by the best. */
void doa_search_all(doa_search *search);

#endif
