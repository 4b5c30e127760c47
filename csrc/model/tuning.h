/* Every tuned constant of the estimator's decisions. Scores and prices are in nats. A source's
 * price is not here: it follows from the configured false-alarm rate. */
#ifndef DOA_TUNING_H
#define DOA_TUNING_H

/* The price of a range, a speed, a motion, a bandwidth or a shape of the noise. One parameter gains
 * this much by chance in one frame of 5,000, and it is under a source's price, which settles ties
 * against the source. */
#define DOA_FREEDOM_PRICE 7.0f

/* The price of the correlation between two sources. It gains 1 by chance, but its tail adds to that
 * of a ghost, and this much keeps the false-alarm rate beside other sources as it is without. */
#define DOA_PAIR_PRICE 2.0f

/* A signature that is further than this from one wave's holds an echo, on any array. */
#define DOA_MOST_ERROR 0.15f

/* The relative power of a signature's error that costs one nat: about 6 degrees of phase. */
#define DOA_USUAL_ERROR 0.01f

/* Coupling and bent frames make errors that are smooth across the array, so a ghost can take much
 * of them. Errors that are well above the noise count as having at most this many dimensions. */
#define DOA_ERROR_DIMENSIONS 3.0f

/* The variance of such errors, over the noise's, from which they count as well above it. */
#define DOA_CLEAR_ERROR 3.0f

/* The patches match real ambient noise about as closely as this many snapshots measure it. More
 * snapshots would show their misfit as sources, so a source's price there grows with the count. */
#define DOA_TRUSTED_SNAPSHOTS 100.0f

/* A source that is this many times the contrast of a patch above the noise cannot be made of it.
 * The margin covers a flat array's rim, where patches look narrower. */
#define DOA_OUTSTANDING 2.5f

/* A cheap forecast must come within this factor of a price for the move to be tried in full. */
#define DOA_FORECAST_MARGIN 2.5f

/* A peak is tried when it reaches this far from the noise to the threshold: refining raises it. */
#define DOA_PROMISING 0.85f

/* Peaks with this share of the highest one's rise are added with it. Sidelobes stay below it. */
#define DOA_COMPARABLE 0.35f

/* The failed additions to look past where sources not yet found can hide each other. */
#define DOA_MOST_HIDDEN 4

/* The squared correlation from which two sources share a beam, or share a waveform. */
#define DOA_ALIKE 0.5f

/* A refinement stops when it would gain less, which leaves a sixteenth of a standard error. */
#define DOA_TOLERANCE 0.002f

/* The share of its last step that a noise weight keeps. It cuts the steps by about its inverse. */
#define DOA_MOMENTUM 0.7f

/* Fewer snapshots than this show neither the shape of the noise nor a motion. */
#define DOA_FEW_SNAPSHOTS 8

/* The kurtosis from which a waveform is an impulse. A tone has 1, and Gaussian noise 2. */
#define DOA_IMPULSIVE 4.0f

/* A sensor with under this share of the median one's power is left out before the search. */
#define DOA_SILENT 0.01f

/* A fit figure under this is named as a misfit. Errors of 20 degrees stay above it. */
#define DOA_POOR_FIT 0.85f

/* The most that the judge of the method hybrid may add to a count's score. */
#define DOA_JUDGE_WEIGHT 14.0f

#endif
