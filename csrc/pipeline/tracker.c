/* Which sighting belongs to which track, and when tracks are born and expire. */
#include "doa/tracker.h"

#include <math.h>

#include "arena.h"
#include "complex_math.h"
#include "pipeline/motion.h"

#define BIRTH 3          /* sightings */
#define PATIENCE 8.5f    /* usual intervals for which a track coasts, */
#define TRIAL_PATIENCE 3 /* and frames in a row for which one that is not yet reported does */
#define GATE (-14.0f)    /* the log of the density below which a sighting is another source */
#define SECOND_GATE                                                                                \
    (-17.0f)         /* after one miss: an outlier would have gone, but a sharp turn stays */
#define CROWDED 7.0f /* standard errors within which a neighbour biases a sighting */
#define MAX_DOUBT 30.0f
#define MERGE_BIAS                                                                                 \
    2.0f                  /* in favour of a merge over one source alone, and twice that once begun \
                           */
#define MERGE_REACH 20.0f /* degrees within which two sources may be seen as one */
#define MERGE_PATIENCE 200 /* frames for which they may */
#define RESERVED_BYTES 40
#define NONE (-1)

typedef struct {
    doa_motion motion;
    doa_forecast forecast; /* for this frame */
    float since;           /* time since the last sighting, */
    float absent;          /* and since the last sign of it, which may be a merged sighting */
    float interval;        /* the usual time between sightings; 0 until there have been two */
    float power;
    uint32_t id; /* 0 until the track is reported */
    int32_t sightings, misses;
    int32_t source; /* this frame's, or NONE */
    int32_t measured[2];
} track;

struct doa_tracker {
    track *tracks;
    doa_sighting *sightings; /* this frame's */
    float *scores;           /* a row of DOA_MAX_SOURCES for each track */
    int capacity, count;
    uint32_t last_id;
};
DOA_FITS(doa_tracker, RESERVED_BYTES);

static doa_tracker lay_out(int capacity, doa_arena *arena) {
    doa_tracker self = {.capacity = capacity};
    doa_arena_take(arena, 1, RESERVED_BYTES);
    self.tracks = doa_arena_take(arena, (size_t)capacity, sizeof(track));
    self.sightings = doa_arena_take(arena, DOA_MAX_SOURCES, sizeof(doa_sighting));
    self.scores = doa_arena_take(arena, (size_t)capacity * DOA_MAX_SOURCES, sizeof(float));
    return self;
}

doa_status doa_tracker_size(int capacity, size_t *bytes) {
    if (capacity < 1 || capacity > DOA_MAX_TRACKS || !bytes) {
        return DOA_ERROR_ARGUMENT;
    }
    doa_arena arena = doa_arena_over(NULL);
    lay_out(capacity, &arena);
    *bytes = doa_arena_bytes(&arena);
    return DOA_OK;
}

doa_status doa_tracker_init(int capacity, void *memory, size_t bytes, doa_tracker **tracker) {
    size_t needed = 0;
    if (!memory || !tracker || doa_tracker_size(capacity, &needed) != DOA_OK) {
        return DOA_ERROR_ARGUMENT;
    }
    if (bytes < needed) {
        return DOA_ERROR_WORKSPACE;
    }
    doa_arena arena = doa_arena_over(memory);
    *tracker = (doa_tracker *)(void *)arena.base;
    **tracker = lay_out(capacity, &arena);
    return DOA_OK;
}

static float steps_of(const track *t) {
    return t->interval > 0.0f ? doa_min(t->since / t->interval, 1e4f) : 1.0f;
}

static float *score(const doa_tracker *self, int track_index, int source) {
    return &self->scores[track_index * DOA_MAX_SOURCES + source];
}

/* Power helps to tell two tracks apart, but it fades and flares, so it cannot overrule a place. */
static float power_penalty(float expected, float seen) {
    const float change = logf(seen / expected);
    return doa_min(2.0f * change * change, 3.0f);
}

/* Two sources at the limit of resolution are told apart only in the frames where noise pushes them
 * apart. Tracks that believed those would slow down before crossing, and bounce. */
static void take_sightings(doa_tracker *self, const doa_result *result) {
    for (int s = 0; s < result->count; s++) {
        const doa_source *a = &result->sources[s];
        float doubt = 1.0f;
        for (int other = 0; other < result->count; other++) {
            const doa_source *b = &result->sources[other];
            const float turn = fabsf(a->azimuth - b->azimuth);
            const float east = doa_min(turn, 360 - turn) / a->azimuth_std;
            const float north = (a->elevation - b->elevation) / a->elevation_std;
            const float crowding =
                CROWDED * CROWDED / (doa_max(east * east, 0) + doa_max(north * north, 0));
            doubt =
                other == s ? doubt : doa_max(doubt, 1 + doa_min(crowding * crowding, MAX_DOUBT));
        }
        self->sightings[s] = doa_sighting_of(a, doubt);
    }
}

static void score_all(doa_tracker *self, const doa_result *result) {
    for (int s = 0; s < result->count; s++) {
        const doa_sighting *sighting = &self->sightings[s];
        for (int i = 0; i < self->count; i++) {
            const track *t = &self->tracks[i];
            const float fit = doa_motion_score(&t->motion, &t->forecast, sighting);
            const float gate = t->misses == 1 ? SECOND_GATE : GATE;
            *score(self, i, s) =
                fit > gate ? fit - power_penalty(t->power, sighting->power) : -FLT_MAX;
        }
    }
}

/* Pairs tracks with the sources not yet taken, the best pair first. Returns those taken. */
static uint32_t pair_up(doa_tracker *self, int source_count, uint32_t taken, int reported) {
    for (int round = 0; round < source_count; round++) {
        float best = -FLT_MAX;
        int best_track = NONE, best_source = NONE;
        for (int i = 0; i < self->count; i++) {
            const track *t = &self->tracks[i];
            for (int s = 0; s < source_count && t->source == NONE && (t->id != 0) == reported;
                 s++) {
                if (!(taken >> s & 1) && *score(self, i, s) > best) {
                    best = *score(self, i, s);
                    best_track = i;
                    best_source = s;
                }
            }
        }
        if (best_track == NONE) {
            break;
        }
        self->tracks[best_track].source = best_source;
        taken |= (uint32_t)1 << best_source;
    }
    return taken;
}

/* The best pair can leave its neighbour a bad one, so two tracks exchange where both gain in sum.
 */
static void exchange(doa_tracker *self) {
    for (int i = 0; i < self->count; i++) {
        for (int j = 0; j < i; j++) {
            const int a = (int)self->tracks[i].source, b = (int)self->tracks[j].source;
            if (a != NONE && b != NONE &&
                *score(self, i, b) + *score(self, j, a) > *score(self, i, a) + *score(self, j, b)) {
                self->tracks[i].source = b;
                self->tracks[j].source = a;
            }
        }
    }
}

/* The log density of a sighting if it is two tracks' sources seen as one, which lies near their
 * centre of power. */
static float merged_score(const track *a, const track *b, const doa_sighting *sighting) {
    float direction[3], other[2], place[2], fit = 0.0f;
    doa_tangent_direction(&b->motion.plane, b->forecast.mean, direction);
    doa_tangent_place(&a->motion.plane, direction, other);
    doa_tangent_place(&a->motion.plane, sighting->direction, place);
    const float share = b->power / (a->power + b->power);
    for (int axis = 0; axis < 2; axis++) {
        const float apart = other[axis] - a->forecast.mean[axis];
        const float miss = place[axis] - a->forecast.mean[axis] - share * apart;
        const float wander = 0.4f * share * (1 - share) * apart;
        const float variance = sighting->variance[axis] + wander * wander +
                               (1 - share) * (1 - share) * a->forecast.spread[axis] +
                               share * share * b->forecast.spread[axis];
        if (!doa_is_within(apart, -MERGE_REACH, MERGE_REACH)) {
            return -FLT_MAX;
        }
        if (sighting->measured[axis]) {
            fit -= 0.5f * (miss * miss / variance + logf(2 * DOA_PI * variance));
        }
    }
    return fit - power_penalty(a->power + b->power, sighting->power);
}

/* Two sources that cross are seen as one for a while. That sighting would bend one track and leave
 * the other to expire, so both coast through it instead. Returns the sightings so explained. */
static uint32_t find_merges(doa_tracker *self, const doa_result *result, uint32_t taken) {
    uint32_t merged = 0;
    for (int i = 0; i < self->count; i++) {
        track *lost = &self->tracks[i];
        if (!lost->id || lost->source != NONE || lost->misses >= MERGE_PATIENCE) {
            continue;
        }
        const float bias = lost->absent < lost->since ? 2 * MERGE_BIAS : MERGE_BIAS;
        for (int s = 0; s < result->count; s++) {
            const doa_sighting *sighting = &self->sightings[s];
            for (int j = 0; j < self->count; j++) {
                track *other = &self->tracks[j];
                const int is_free = other->source == NONE && !(taken >> s & 1);
                if (j == i || !other->id || (other->source != s && !is_free) ||
                    merged_score(lost, other, sighting) <
                        (is_free ? GATE : *score(self, j, s) - bias)) {
                    continue;
                }
                merged |= (uint32_t)1 << s;
                other->source = NONE;
                /* If the power is not that of both, one of them may have fallen silent. */
                const float weaker = doa_min(lost->power, other->power);
                if (sighting->power > lost->power + other->power - 0.4f * weaker) {
                    lost->absent = other->absent = 0.0f;
                } else {
                    (*score(self, j, s) >= *score(self, i, s) ? other : lost)->absent = 0.0f;
                }
            }
        }
    }
    return merged;
}

static void take(doa_tracker *self, track *t, const doa_sighting *sighting) {
    const float steps = steps_of(t);
    const float stretch = 1.0f + 0.2f * (doa_min(steps, 2.0f) - 1.0f);
    doa_motion_update(&t->motion, steps, stretch, sighting);
    t->interval = t->interval > 0.0f ? t->interval * stretch : t->since;
    t->since = t->absent = 0.0f;
    t->misses = 0;
    t->sightings += t->sightings < 10;
    t->power += (sighting->power - t->power) / (float)t->sightings;
    if (!t->id && t->sightings >= BIRTH) {
        t->id = ++self->last_id;
    }
}

/* Ages the tracks, and drops those that have been unseen for too long. */
static void age(doa_tracker *self, float elapsed) {
    int kept = 0;
    for (int i = 0; i < self->count; i++) {
        track *t = &self->tracks[i];
        t->since += elapsed;
        t->absent += elapsed;
        t->source = NONE;
        if (t->id ? t->absent <= PATIENCE * t->interval : t->misses < TRIAL_PATIENCE) {
            doa_motion_forecast(&t->motion, steps_of(t), &t->forecast);
            if (kept++ != i) {
                self->tracks[kept - 1] = *t;
            }
        }
    }
    self->count = kept;
}

static void describe(const track *t, doa_track *out) {
    doa_motion_describe(&t->motion, steps_of(t), out);
    out->id = t->id;
    out->source = t->source;
    out->power = t->power;
    out->azimuth_rate /= t->interval;
    out->elevation_rate /= t->interval;
    if (!t->measured[0]) {
        out->azimuth = out->azimuth_std = out->azimuth_rate = doa_nan();
    }
    if (!t->measured[1]) {
        out->elevation = out->elevation_std = out->elevation_rate = doa_nan();
    }
}

static doa_status check(const doa_result *result) {
    if ((uint32_t)result->count > DOA_MAX_SOURCES) {
        return DOA_ERROR_ARGUMENT;
    }
    for (int s = 0; s < result->count; s++) {
        const doa_source *source = &result->sources[s];
        if (!doa_is_finite(source->power) ||
            !(doa_is_finite(source->azimuth) || doa_is_finite(source->elevation))) {
            return DOA_ERROR_NOT_FINITE;
        }
    }
    return DOA_OK;
}

doa_status doa_tracker_update(doa_tracker *self, const doa_result *result, float elapsed,
                              doa_tracks *tracks) {
    if (!self || !result || !tracks || !doa_is_positive(elapsed)) {
        return DOA_ERROR_ARGUMENT;
    }
    tracks->count = 0;
    const doa_status status = check(result);
    if (status != DOA_OK) {
        return status;
    }
    age(self, elapsed);
    take_sightings(self, result);
    score_all(self, result);
    uint32_t taken = pair_up(self, (int)result->count, 0, 1);
    exchange(self);
    taken |= find_merges(self, result, taken);
    taken = pair_up(self, (int)result->count, taken, 0);

    for (int i = 0; i < self->count; i++) {
        track *t = &self->tracks[i];
        if (t->source == NONE) {
            t->misses += t->misses < MERGE_PATIENCE;
        } else {
            take(self, t, &self->sightings[t->source]);
        }
        if (t->id) {
            describe(t, &tracks->tracks[tracks->count++]);
        }
    }
    for (int s = 0; s < result->count && self->count < self->capacity; s++) {
        if (!(taken >> s & 1)) {
            const doa_sighting *sighting = &self->sightings[s];
            track *t = &self->tracks[self->count++];
            *t = (track){.power = sighting->power,
                         .sightings = 1,
                         .measured = {sighting->measured[0], sighting->measured[1]}};
            doa_motion_start(&t->motion, sighting);
        }
    }
    return DOA_OK;
}
