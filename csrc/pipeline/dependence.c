/* A tone is correlated at every lag, but that makes its noise no less independent. So the sources
 * are taken out first: the inverse of the covariance weighs each spatial direction by the inverse
 * of its power, which leaves the noise. A few sensors are enough for that. The receiver's filter
 * stays as it is, so the correlations are averaged over many frames. */
#include "pipeline/dependence.h"

#include <math.h>

#include "kernels/kernels.h"
#include "mask.h"

#define SENSORS 8
#define LONGEST 4096 /* snapshots of a frame that are looked at */
#define LAGS 36      /* which reach past half of those */
#define COVARIANCE_MEMORY                                                                          \
    400.0f /* snapshots; an inverse from few would whiten the noise in time too */
#define CORRELATION_MEMORY 1024.0f
#define LOADING 1e-4f      /* keeps a covariance with no noise invertible */
#define CHANCE 12.0f       /* over the products averaged: white noise seldom has a larger square */
#define LEAST_SQUARE 0.01f /* a weak tone leaks as much into every lag */
#define SURE_TURN 10.0f    /* standard deviations of what independent snapshots give */
#define PLAIN_TURN 0.5f    /* of what a pure tone gives, which is enough however few they are */
#define TAIL 1.15f         /* makes up for the lags that those two leave out */

struct doa_dependence {
    const doa_vector *vector;
    doa_complex *chosen, *noise; /* the frame on the chosen sensors, and with no sources */
    doa_complex covariance[SENSORS * SENSORS];
    doa_complex lagged[SENSORS * SENSORS]; /* the same, of each snapshot with the one before */
    doa_complex sums[LAGS];                /* of the correlations, each times its number of pairs */
    float pairs[LAGS];
    float averaged; /* snapshots in the covariance */
    int channels[SENSORS];
    int sensors, channel_count;
};
#define RESERVED_BYTES 1664
DOA_FITS(doa_dependence, RESERVED_BYTES);

doa_dependence *doa_dependence_carve(doa_arena *arena, int snapshots) {
    const size_t values = SENSORS * (size_t)doa_fewer(snapshots, LONGEST);
    doa_dependence *self = doa_arena_take(arena, 1, RESERVED_BYTES);
    doa_complex *room = doa_arena_take(arena, 2 * values, sizeof(doa_complex));
    if (self) {
        *self = (doa_dependence){.chosen = room, .noise = room + values};
    }
    return self;
}

void doa_dependence_init(doa_dependence *self, const doa_vector *vector, const doa_mask *used,
                         int channel_count) {
    self->vector = vector;
    self->channel_count = channel_count;
    for (int c = 0; c < channel_count && self->sensors < SENSORS; c++) {
        if (doa_mask_has(used, c)) {
            self->channels[self->sensors++] = c;
        }
    }
}

/* Each lag stands for those up to the next. */
static int next_lag(int lag) {
    return lag + doa_more(lag / 4, 1);
}

/* Adds the chosen sensors to the covariance. A frame that is silent or not finite is refused. */
static int gather(doa_dependence *self, const doa_complex *snapshots, int count) {
    const int sensors = self->sensors;
    float energy = 0.0f;
    for (int t = 0; t < count; t++, snapshots += self->channel_count) {
        for (int m = 0; m < sensors; m++) {
            self->chosen[t * sensors + m] = snapshots[self->channels[m]];
        }
    }
    self->vector->dots(1, sensors * count, self->chosen, self->chosen, &energy);
    if (!doa_is_within(energy, 1e-30f, 1e30f)) {
        return 0;
    }
    const float kept = doa_max(1.0f - (float)count / COVARIANCE_MEMORY, 0.0f);
    for (int i = 0; i < sensors * sensors; i++) {
        self->covariance[i] = c_scale(self->covariance[i], kept);
        self->lagged[i] = c_scale(self->lagged[i], kept);
    }
    doa_product product = doa_times_adjoint(sensors, sensors, count - 1, self->chosen + sensors,
                                            self->chosen, self->lagged);
    product.add = self->lagged;
    self->vector->multiply(&product);
    doa_add_outer(self->vector, sensors, count, self->chosen, 1.0f, 0, self->covariance);
    self->averaged = kept * self->averaged + (float)count;
    return 1;
}

/* The sensors are brought to one level first, or a dead one would pass for the noise. */
static int remove_sources(doa_dependence *self, int count) {
    const int sensors = self->sensors;
    doa_complex factor[SENSORS * SENSORS], inverse[SENSORS * SENSORS];
    float scales[SENSORS];
    for (int m = 0; m < sensors; m++) {
        scales[m] = 1.0f / sqrtf(doa_max(self->covariance[m * sensors + m].re, 1e-35f));
    }
    for (int j = 0; j < sensors; j++) {
        for (int i = 0; i < sensors; i++) {
            const int at = j * sensors + i;
            factor[at] = i == j ? c_make(1.0f + LOADING, 0.0f)
                                : c_scale(self->covariance[at], scales[i] * scales[j]);
            inverse[at] = c_make(i == j ? scales[j] : 0.0f, 0.0f);
        }
    }
    if (doa_cholesky(sensors, factor, factor) != DOA_OK ||
        doa_cholesky_solve(sensors, factor, sensors, inverse, inverse) != DOA_OK) {
        return 0;
    }
    const doa_product product =
        doa_times(sensors, count, sensors, inverse, self->chosen, self->noise);
    self->vector->multiply(&product);
    return 1;
}

static void correlate(doa_dependence *self, int count) {
    const int sensors = self->sensors;
    const float kept = CORRELATION_MEMORY / (CORRELATION_MEMORY + (float)count);
    float energy = 0.0f;
    self->vector->dots(1, sensors * count, self->noise, self->noise, &energy);
    for (int i = 0, lag = 1; i < LAGS && lag < count && energy > 1e-30f; i++, lag = next_lag(lag)) {
        doa_complex sum;
        self->vector->inner(1, 1, sensors * (count - lag), self->noise, self->noise + lag * sensors,
                            &sum, 1, 0);
        self->sums[i] = c_add(c_scale(self->sums[i], kept), c_scale(sum, (float)count / energy));
        self->pairs[i] = kept * self->pairs[i] + (float)(count - lag);
    }
}

/* The sum of all the squared correlations between count snapshots, over count. */
static float spread(const doa_dependence *self, int count) {
    float sum = 0.0f;
    for (int i = 0, lag = 1; i < LAGS && lag < count && self->pairs[i] > 0.0f;
         i++, lag = next_lag(lag)) {
        const float square = c_norm(c_scale(self->sums[i], 1.0f / self->pairs[i]));
        if (square > doa_max(CHANCE / (self->pairs[i] * (float)self->sensors), LEAST_SQUARE)) {
            sum += square * (float)(next_lag(lag) - lag) * (1.0f - (float)lag / (float)count);
        }
    }
    return doa_min(1.0f + 2.0f * TAIL * sum, (float)count);
}

int doa_dependence_has_turn(const doa_dependence *self) {
    const int sensors = self->sensors;
    float trace = FLT_MIN, together = 0.0f, lagged = 0.0f; /* the last two are squared norms */
    for (int m = 0; m < sensors; m++) {
        trace += self->covariance[m * sensors + m].re;
    }
    for (int j = 0; j < sensors; j++) {
        for (int i = 0; i < sensors; i++) {
            const int lower = doa_fewer(i, j) * sensors + doa_more(i, j);
            together += c_norm(c_scale(self->covariance[lower], 1.0f / trace));
            lagged += c_norm(c_scale(self->lagged[j * sensors + i], 1.0f / trace));
        }
    }
    return lagged * self->averaged > 1.0f + SURE_TURN * together || lagged > PLAIN_TURN * together;
}

float doa_dependence_measure(doa_dependence *self, const doa_complex *snapshots, int count) {
    const int looked_at = doa_fewer(count, LONGEST);
    /* Too few snapshots cannot tell the sources' directions from the noise's. */
    if (count > 1 && gather(self, snapshots, looked_at) &&
        self->averaged >= 2.0f * (float)self->sensors && remove_sources(self, looked_at)) {
        correlate(self, looked_at);
    }
    return spread(self, count);
}
