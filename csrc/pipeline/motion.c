#include "pipeline/motion.h"

#include <math.h>

#include "complex_math.h"

#define FIRST_SPEED 5.0f   /* the standard deviation of a new source's speed, in degrees a step */
#define CALMEST 0.001f     /* acceleration, as a share of a sighting's standard error */
#define WILDEST 2.0f       /* acceleration, in degrees a step squared */
#define TO_NEIGHBOUR 3e-3f /* chance a step that a source changes to the next model, */
#define TO_WILDER 1e-4f    /* and that it jumps to one far wilder */
#define MIN_STD 1e-3f      /* well above the rounding of a unit vector */
#define MAX_STD 60.0f

static float dot(const float a[3], const float b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static doa_tangent tangent_at(const float u[3]) {
    const float level = sqrtf(u[0] * u[0] + u[1] * u[1]), size = 1.0f / sqrtf(dot(u, u));
    const float c = level > 0.0f ? u[0] / level : 1.0f, s = level > 0.0f ? u[1] / level : 0.0f;
    const float height = u[2] * size;
    return (doa_tangent){{u[0] * size, u[1] * size, height},
                         {{-s, c, 0.0f}, {-height * c, -height * s, level * size}}};
}

void doa_tangent_place(const doa_tangent *plane, const float direction[3], float place[2]) {
    const float east = dot(plane->axes[0], direction), north = dot(plane->axes[1], direction);
    const float sine = sqrtf(east * east + north * north);
    const float arc = atan2f(sine, dot(plane->up, direction)) / DOA_DEGREE;
    place[0] = sine > 0.0f ? arc * east / sine : arc;
    place[1] = sine > 0.0f ? arc * north / sine : 0.0f;
}

void doa_tangent_direction(const doa_tangent *plane, const float place[2], float direction[3]) {
    const float arc = sqrtf(place[0] * place[0] + place[1] * place[1]);
    const float along = cosf(arc * DOA_DEGREE), across = arc > 0 ? sinf(arc * DOA_DEGREE) / arc : 0;
    for (int i = 0; i < 3; i++) {
        direction[i] = along * plane->up[i] +
                       across * (place[0] * plane->axes[0][i] + place[1] * plane->axes[1][i]);
    }
}

doa_sighting doa_sighting_of(const doa_source *source, float doubt) {
    doa_sighting sighting = {
        .measured = {doa_is_finite(source->azimuth), doa_is_finite(source->elevation)},
        .power = doa_max(source->power, 1e-37f)};
    const float azimuth = sighting.measured[0] ? source->azimuth * DOA_DEGREE : 0.0f;
    const float elevation = sighting.measured[1] ? source->elevation * DOA_DEGREE : 0.0f;
    const float level = cosf(elevation);
    const float errors[2] = {source->azimuth_std * fabsf(level), source->elevation_std};
    sighting.direction[0] = level * cosf(azimuth);
    sighting.direction[1] = level * sinf(azimuth);
    sighting.direction[2] = sinf(elevation);
    for (int axis = 0; axis < 2; axis++) {
        const float error =
            doa_is_finite(errors[axis]) ? doa_clamp(errors[axis], MIN_STD, MAX_STD) : MAX_STD;
        sighting.variance[axis] = doubt * error * error;
    }
    return sighting;
}

static float best_error(const doa_sighting *sighting) {
    return sqrtf(doa_min(sighting->variance[0], sighting->variance[1]));
}

void doa_motion_start(doa_motion *motion, const doa_sighting *sighting) {
    motion->plane = tangent_at(sighting->direction);
    motion->noise = best_error(sighting);
    for (int m = 0; m < DOA_MODELS; m++) {
        motion->weights[m] = 1.0f / DOA_MODELS;
        for (int axis = 0; axis < 2; axis++) {
            motion->filters[m][axis] =
                (doa_kalman){.pp = sighting->variance[axis], .vv = FIRST_SPEED * FIRST_SPEED};
        }
    }
}

/* The models' accelerations are spread evenly, by ratio, from the calmest to the wildest. */
static void predict(const doa_motion *motion, float t, doa_kalman filters[DOA_MODELS][2]) {
    const float calmest = CALMEST * motion->noise, ratio = sqrtf(WILDEST / calmest);
    float q = calmest * calmest;
    for (int m = 0; m < DOA_MODELS; m++) {
        for (int axis = 0; axis < 2; axis++) {
            const doa_kalman f = motion->filters[m][axis];
            filters[m][axis] = (doa_kalman){f.position + t * f.velocity, f.velocity,
                                            f.pp + t * (2 * f.pv + t * (f.vv + t * q / 3)),
                                            f.pv + t * (f.vv + t * q / 2), f.vv + t * q};
        }
        q *= ratio;
    }
}

/* The one Gaussian that has the mean and the covariance of a weighted set. */
static doa_kalman blend(doa_kalman filters[DOA_MODELS][2], int axis, const float *weights) {
    doa_kalman sum = {0};
    for (int m = 0; m < DOA_MODELS; m++) {
        sum.position += weights[m] * filters[m][axis].position;
        sum.velocity += weights[m] * filters[m][axis].velocity;
    }
    for (int m = 0; m < DOA_MODELS; m++) {
        const doa_kalman *f = &filters[m][axis];
        const float p = f->position - sum.position, v = f->velocity - sum.velocity;
        sum.pp += weights[m] * (f->pp + p * p);
        sum.pv += weights[m] * (f->pv + p * v);
        sum.vv += weights[m] * (f->vv + v * v);
    }
    return sum;
}

void doa_motion_forecast(const doa_motion *motion, float steps, doa_forecast *forecast) {
    doa_kalman filters[DOA_MODELS][2];
    predict(motion, steps, filters);
    for (int axis = 0; axis < 2; axis++) {
        const doa_kalman all = blend(filters, axis, motion->weights);
        forecast->mean[axis] = all.position;
        forecast->spread[axis] = all.pp;
        for (int m = 0; m < DOA_MODELS; m++) {
            forecast->position[m][axis] = filters[m][axis].position;
            forecast->variance[m][axis] = filters[m][axis].pp;
        }
    }
}

/* Each model's weight times its density at the sighting. Returns their sum. */
static float weigh(const doa_motion *motion, const doa_forecast *forecast,
                   const doa_sighting *sighting, const float place[2], float *shares) {
    float sum = 0.0f;
    for (int m = 0; m < DOA_MODELS; m++) {
        float distance = 0.0f, volume = 1.0f;
        for (int axis = 0; axis < 2; axis++) {
            if (sighting->measured[axis]) {
                const float miss = place[axis] - forecast->position[m][axis];
                const float variance = forecast->variance[m][axis] + sighting->variance[axis];
                distance += miss * miss / variance;
                volume *= 2 * DOA_PI * variance;
            }
        }
        shares[m] = distance < 80 ? motion->weights[m] * expf(-distance / 2) / sqrtf(volume) : 0;
        sum += shares[m];
    }
    return sum;
}

float doa_motion_score(const doa_motion *motion, const doa_forecast *forecast,
                       const doa_sighting *sighting) {
    float place[2], shares[DOA_MODELS];
    doa_tangent_place(&motion->plane, sighting->direction, place);
    return logf(doa_max(weigh(motion, forecast, sighting, place, shares), 1e-30f));
}

static void correct(doa_kalman *f, float place, float variance) {
    const float total = f->pp + variance, miss = (place - f->position) / total;
    /* Rounding must not take more from vv than an exact sighting could. */
    const float vv = doa_max(f->vv - f->pv * f->pv / total, f->vv * variance / total);
    *f = (doa_kalman){f->position + f->pp * miss, f->velocity + f->pv * miss,
                      f->pp * variance / total, f->pv * variance / total, vv};
}

static float chance_of_change(int from, int to) {
    return to == from                         ? 1.0f
           : to == from + 1 || to == from - 1 ? TO_NEIGHBOUR
           : to > from                        ? TO_WILDER
                                              : 0.0f;
}

/* Lets each model take over the states from which the source may change to it. */
static void interact(doa_motion *motion, doa_kalman filters[DOA_MODELS][2], const float *weights) {
    float total = 0.0f;
    for (int to = 0; to < DOA_MODELS; to++) {
        float origins[DOA_MODELS], sum = 0.0f;
        for (int from = 0; from < DOA_MODELS; from++) {
            sum += origins[from] = doa_max(weights[from], 1e-20f) * chance_of_change(from, to);
        }
        for (int from = 0; from < DOA_MODELS; from++) {
            origins[from] /= sum;
        }
        for (int axis = 0; axis < 2; axis++) {
            motion->filters[to][axis] = blend(filters, axis, origins);
        }
        total += motion->weights[to] = sum;
    }
    for (int m = 0; m < DOA_MODELS; m++) {
        motion->weights[m] /= total;
    }
}

/* Moves the plane to a place in it. Returns the turn that takes the old axes to the new ones. */
static doa_complex move_plane(doa_tangent *plane, const float place[2]) {
    const doa_tangent old = *plane;
    float up[3];
    doa_tangent_direction(&old, place, up);
    *plane = tangent_at(up);
    const doa_complex turn =
        c_make(dot(old.axes[0], plane->axes[0]) + dot(old.axes[1], plane->axes[1]),
               dot(old.axes[0], plane->axes[1]) - dot(old.axes[1], plane->axes[0]));
    return c_norm(turn) > 0.0f ? c_scale(turn, 1.0f / sqrtf(c_norm(turn))) : c_make(1, 0);
}

void doa_motion_update(doa_motion *motion, float steps, float stretch,
                       const doa_sighting *sighting) {
    doa_forecast forecast;
    doa_kalman filters[DOA_MODELS][2];
    float place[2], weights[DOA_MODELS], centre[2];
    doa_motion_forecast(motion, steps, &forecast);
    doa_tangent_place(&motion->plane, sighting->direction, place);
    const float sum = weigh(motion, &forecast, sighting, place, weights);
    predict(motion, steps, filters);
    for (int m = 0; m < DOA_MODELS; m++) {
        weights[m] /= sum; /* the sighting passed the gate, so the sum is not zero */
        correct(&filters[m][0], place[0], sighting->variance[0]);
        correct(&filters[m][1], place[1], sighting->variance[1]);
    }
    centre[0] = blend(filters, 0, weights).position;
    centre[1] = blend(filters, 1, weights).position;

    const doa_complex turn = move_plane(&motion->plane, centre);
    for (int m = 0; m < DOA_MODELS; m++) {
        const doa_kalman e = filters[m][0], n = filters[m][1];
        const doa_complex p = c_mul(turn, c_make(e.position - centre[0], n.position - centre[1]));
        const doa_complex v = c_scale(c_mul(turn, c_make(e.velocity, n.velocity)), stretch);
        filters[m][0] = (doa_kalman){p.re, v.re, e.pp, e.pv * stretch, e.vv * stretch * stretch};
        filters[m][1] = (doa_kalman){p.im, v.im, n.pp, n.pv * stretch, n.vv * stretch * stretch};
    }
    interact(motion, filters, weights);
    motion->noise += 0.1f * (best_error(sighting) - motion->noise);
}

void doa_motion_describe(const doa_motion *motion, float steps, doa_track *track) {
    doa_kalman filters[DOA_MODELS][2];
    doa_tangent plane = motion->plane;
    predict(motion, steps, filters);
    const doa_kalman east = blend(filters, 0, motion->weights);
    const doa_kalman north = blend(filters, 1, motion->weights);
    const doa_complex turn = move_plane(&plane, (float[]){east.position, north.position});
    const doa_complex velocity = c_mul(turn, c_make(east.velocity, north.velocity));
    const float level = doa_max(plane.axes[1][2], 1e-6f);
    const float azimuth = atan2f(plane.up[1], plane.up[0]) / DOA_DEGREE;
    track->azimuth = azimuth <= -180.0f ? 180.0f : doa_min(azimuth, 180.0f);
    track->elevation = doa_clamp(atan2f(plane.up[2], level) / DOA_DEGREE, -90.0f, 90.0f);
    track->azimuth_std = doa_min(sqrtf(east.pp) / level, 180.0f);
    track->elevation_std = doa_min(sqrtf(north.pp), 180.0f);
    track->azimuth_rate = velocity.re / level;
    track->elevation_rate = velocity.im;
}
