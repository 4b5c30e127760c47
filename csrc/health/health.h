/* The sensors' health: which are left out before the search, and what is wrong with them. */
#ifndef DOA_HEALTH_H
#define DOA_HEALTH_H

#include "model/model.h"

/* Leaves out the sensors that are clipped, stuck or silent, and counts the others. R must be set.
 */
void doa_screen_sensors(doa_bin *bin, const doa_mask *clipped, doa_arena spare);

/* Names the fault of each sensor that was left out. */
void doa_diagnose_sensors(const doa_bin *bin, const doa_fit *fit, float noise,
                          const doa_mask *clipped, doa_result *result);

#endif
