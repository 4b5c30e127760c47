/* One frequency bin of a frame, as the sensors saw it: mapped from the channels, calibrated, scaled
 * to about unit power, and with the sources' motion taken out.
 *
 * The formulas in this folder use M sensors, and L independent snapshots y with covariance R. */
#ifndef DOA_FRAME_H
#define DOA_FRAME_H

#include "manifold/manifold.h"
#include "mask.h"

#define DOA_ORDERS 3 /* the Legendre polynomials in time that describe a motion */

/* The one counter of work. Its unit is about one instruction of a Cortex-M4F. */
typedef struct {
    float spent, budget;
} doa_work;

#define DOA_PRODUCT_WORK 8.7f /* of one complex multiplication, with its loads and its sum */

/* Counts a step of that many complex multiplications. */
static inline void doa_spend(doa_work *work, float multiplications) {
    work->spent += 1400 + DOA_PRODUCT_WORK * multiplications;
}

static inline int doa_is_spent(const doa_work *work) {
    return work->spent >= work->budget;
}

/* Whether there is work left for a long step. If there is not, the search is over. */
static inline int doa_can_afford(doa_work *work, float multiplications) {
    if (work->spent + DOA_PRODUCT_WORK * multiplications > work->budget) {
        work->budget = work->spent;
    }
    return !doa_is_spent(work);
}

/* How channels become sensors. */
typedef struct {
    int sensors, channel_count;
    int mapped, calibrated;   /* whether the next two change anything */
    int16_t *channels;        /* each sensor's, or -1 */
    doa_complex *corrections; /* one over each sensor's gain */
} doa_wiring;

typedef enum {
    DOA_SENSOR_WORKING,
    DOA_SENSOR_EXCLUDED,
    DOA_SENSOR_CLIPPED,
    DOA_SENSOR_STUCK,
    DOA_SENSOR_SUSPECT /* left out until the other sensors' sources show what is wrong with it */
} doa_sensor_state;

/* A moving wave: where it is at the frame's middle, and each polynomial's size in each angle. */
typedef struct {
    doa_wave wave;
    float rates[DOA_ORDERS][2];
    int32_t orders; /* of the polynomials that are used */
} doa_course;

typedef struct {
    const doa_manifold *manifold;
    const doa_wiring *wiring;
    const doa_complex *data; /* the channels' snapshots, or their covariance */
    int count;               /* of those snapshots; 0 for a covariance */
    float snapshots;         /* L */
    float half_band;         /* over the carrier */
    float gain;              /* a power of two, so that scaling the data changes no rounding */
    uint8_t *states;         /* of the sensors; R holds those that are left out too */
    int active;              /* the working ones */
    int moving;              /* the courses that are taken out */
    doa_course *courses;
    doa_complex *covariance; /* R */
} doa_bin;

static inline int doa_is_working(const doa_bin *bin, int m) {
    return bin->states[m] == DOA_SENSOR_WORKING;
}

/* Whether a product with R costs less through the snapshots. R is then kept only on and below its
 * diagonal. Summing a vector's lanes costs as much as about 40 products. */
static inline int doa_snapshots_are_cheaper(const doa_bin *bin) {
    const int sensors = bin->manifold->sensors;
    return bin->count > 0 && !bin->moving && bin->count < sensors * sensors / (3 * sensors + 40);
}

/* The lower triangle of the sensors' covariance, from the channels' in the public layout. */
void doa_map_covariance(const doa_wiring *wiring, const doa_complex *given, doa_complex *matrix);
/* Whether a matrix in the public layout is a covariance. The spare holds M x M values. */
doa_status doa_check_covariance(const doa_vector *vector, const doa_wiring *wiring,
                                const doa_complex *given, doa_complex *spare);
/* Multiplies the lower triangle of a covariance by the corrections and the gain. */
void doa_calibrate(const doa_wiring *wiring, float gain, doa_complex *matrix);

/* Of R's diagonal, over the working sensors. */
float doa_mean_power(const doa_bin *bin);
/* Sets R. */
void doa_gather(doa_bin *bin, doa_work *work, doa_arena spare);

/* Gives the bin's snapshots, DOA_BLOCK at a time. */
typedef struct {
    const doa_bin *bin;
    int first, count; /* of the block that was read last */
    const doa_complex *block;
    doa_complex *copy, *still, *filters, *shifts, *waveforms;
} doa_reader;

/* The sources whose motion there is room for: six of the usual eight. */
static inline int doa_most_moving(int capacity) {
    return doa_more(3 * capacity / 4, 1);
}

size_t doa_reader_bytes(int sensors, int capacity);
float doa_reading_cost(const doa_bin *bin);
doa_reader doa_reader_open(const doa_bin *bin, doa_work *work, doa_arena *spare);
/* Returns whether there was another block. */
int doa_read(doa_reader *reader);

/* The Legendre polynomials at snapshot t. */
void doa_polynomials(const doa_bin *bin, float t, float values[DOA_ORDERS]);

#endif
