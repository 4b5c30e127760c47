/* Measures how far the noise of a complex stream is correlated from snapshot to snapshot.
 *
 * A receiver's filter is seldom as wide as its rate. Its snapshots are then worth fewer than they
 * count, and a threshold that took them all for independent would report noise as sources. */
#ifndef DOA_DEPENDENCE_H
#define DOA_DEPENDENCE_H

#include "arena.h"
#include "vector/vector.h"

typedef struct doa_dependence doa_dependence;

/* Lays out one for frames of up to that many snapshots. It is null in an arena over no memory. */
doa_dependence *doa_dependence_carve(doa_arena *arena, int snapshots);

void doa_dependence_init(doa_dependence *dependence, const doa_vector *vector, const doa_mask *used,
                         int channel_count);

/* Learns from a frame, and gives the number of its snapshots that are worth one independent one. */
float doa_dependence_measure(doa_dependence *dependence, const doa_complex *snapshots, int count);

/* Whether the frames of late hold anything that lasts from one snapshot to the next. If not, they
 * show no frequency: their turn is chance, and a source would get a wrong wavelength from it. */
int doa_dependence_has_turn(const doa_dependence *dependence);

#endif
