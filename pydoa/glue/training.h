/* What training needs from inside the estimator. */
#ifndef PYDOA_TRAINING_H
#define PYDOA_TRAINING_H

#include "doa/estimator.h"

/* Gives the sensors' positions along a line array, in metres, and the field of view in degrees from
 * broadside, or NaN if it has none. Other arrays give DOA_ERROR_MODEL_MISMATCH. */
doa_status pydoa_line(const doa_estimator *estimator, float *positions, float *field);

/* Runs a hybrid estimator on count single snapshots, and writes the width inputs that its judge has
 * for each. */
doa_status pydoa_evidence(const doa_estimator *estimator, int count, const doa_complex *snapshots,
                          int width, int8_t *evidence);

#endif
