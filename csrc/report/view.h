/* The user's angles, the field of view, and the aliases in it. */
#ifndef DOA_VIEW_H
#define DOA_VIEW_H

#include "manifold/manifold.h"

typedef struct {
    const doa_manifold *manifold;
    float frequency;
    float field[2][2]; /* azimuth and elevation: the middle and half the width, in degrees */
} doa_view;

doa_status doa_view_set(const doa_config *config, const doa_manifold *manifold, doa_view *view);
/* Fills in the direction and the angles of u, which is in the array's own frame. */
void doa_view_describe(const doa_view *view, const float u[3], doa_source *source);
/* Describes u or, where that is out of view, the alias in view that is nearest the facing side.
 * The source's errors and frequency offset must be set. Returns whether there is one. */
int doa_view_choose(const doa_view *view, const float u[3], doa_source *source);
/* Counts the source's aliases in view, stopping at number wanted, which it leaves in alias. */
int doa_view_aliases(const doa_view *view, const doa_source *source, int wanted, doa_source *alias);
void doa_view_own_direction(const doa_view *view, const doa_source *source, float u[3]);
/* A direction in view; each index gives another. */
void doa_view_sample(const doa_view *view, int index, float u[3]);

#endif
