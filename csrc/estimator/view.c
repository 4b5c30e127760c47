/* From directions in the array's own frame to the user's angles: the field of view and aliases. */
#include <math.h>
#include <string.h>

#include "estimator/tables.h"

#define EDGE_ERRORS 3      /* standard errors by which a source may be out of view... */
#define MOST_EDGE_MARGIN 5 /* ...and degrees */
#define ALIAS_MARGIN 0.02f /* by which an alias may miss the unit sphere */

static float wrap(float degrees) {
    return degrees - 360 * ceilf((degrees - 180) / 360);
}

void doa_view_describe(const doa_estimator *estimator, const float u[3], doa_source *source) {
    const doa_geometry *geometry = &estimator->geometry;
    float *d = source->direction;
    for (int i = 0; i < 3; i++) {
        d[i] =
            u[0] * geometry->axes[0][i] + u[1] * geometry->axes[1][i] + u[2] * geometry->axes[2][i];
    }
    doa_normalise(d);
    source->azimuth = source->elevation = doa_nan();
    if (geometry->dimensions > 1 || geometry->line == DOA_LINE_HORIZONTAL) {
        const float azimuth = atan2f(d[1], d[0]) / DOA_DEGREE;
        source->azimuth = azimuth <= -180 ? 180 : doa_min(azimuth, 180);
    }
    if (geometry->dimensions > 1) {
        source->elevation = atan2f(d[2], sqrtf(d[0] * d[0] + d[1] * d[1])) / DOA_DEGREE;
    } else if (geometry->line != DOA_LINE_HORIZONTAL) {
        float *cone = geometry->line == DOA_LINE_VERTICAL ? &source->elevation : &source->azimuth;
        *cone = atan2f(u[0], u[2]) / DOA_DEGREE;
    }
}

void doa_view_own_direction(const doa_estimator *estimator, const doa_source *source, float u[3]) {
    for (int i = 0; i < 3; i++) {
        u[i] = doa_dot(estimator->geometry.axes[i], source->direction);
    }
}

/* The inverse of doa_view_describe. */
static void direction_at(const doa_estimator *estimator, float azimuth, float elevation,
                         float u[3]) {
    const doa_geometry *geometry = &estimator->geometry;
    const int line = geometry->dimensions == 1;
    if (line && geometry->line != DOA_LINE_HORIZONTAL) {
        const float cone = geometry->line == DOA_LINE_VERTICAL ? elevation : azimuth;
        u[0] = sinf(cone * DOA_DEGREE);
        u[1] = 0;
        u[2] = cosf(cone * DOA_DEGREE);
        return;
    }
    const float a = azimuth * DOA_DEGREE, e = line ? 0 : elevation * DOA_DEGREE;
    const float direction[3] = {cosf(e) * cosf(a), cosf(e) * sinf(a), sinf(e)};
    for (int i = 0; i < 3; i++) {
        u[i] = line && i == 1 ? 0 : doa_dot(geometry->axes[i], direction);
    }
}

static int is_behind(const doa_estimator *estimator, const float u[3]) {
    return estimator->geometry.dimensions < 3 && u[2] < -1e-6f;
}

/* Point number index of a sequence that spreads evenly over the view, from its middle. */
static void spread_over_view(const doa_estimator *estimator, int index, float u[3]) {
    static const float strides[2] = {0.754877666f, 0.569840291f};
    float angles[2];
    for (int i = 0; i < 2; i++) {
        const float share = (float)index * strides[i];
        angles[i] = estimator->view[i][0] + 2 * estimator->view[i][1] * (share - roundf(share));
    }
    direction_at(estimator, angles[0], angles[1], u);
}

void doa_view_sample(const doa_estimator *estimator, int index, float u[3]) {
    for (int trial = 0; trial < 1024; trial++) {
        spread_over_view(estimator, (index + trial * DOA_MAX_SOURCES / 2 + trial) % 1024, u);
        if (!is_behind(estimator, u)) {
            return;
        }
    }
}

doa_status doa_view_set(const doa_config *config, doa_estimator *estimator) {
    for (int i = 0; i < 2; i++) {
        const float *range = i ? config->elevation : config->azimuth, limit = i ? 90 : 360;
        const int whole = range[0] == 0 && range[1] == 0;
        float width = whole ? 360 - 180 * (float)i : range[1] - range[0];
        width += i == 0 && width < 0 ? 360 : 0;
        if (!doa_is_within(range[0], -limit, limit) || !doa_is_within(range[1], -limit, limit) ||
            width <= 0 || width > 360) {
            return DOA_ERROR_FIELD_OF_VIEW;
        }
        estimator->view[i][0] = whole ? 0 : range[0] + width / 2;
        estimator->view[i][1] = width / 2;
    }
    float u[3];
    doa_view_sample(estimator, 0, u);
    return is_behind(estimator, u) ? DOA_ERROR_FIELD_OF_VIEW : DOA_OK;
}

int doa_view_admit(const doa_estimator *estimator, doa_source *source) {
    float angles[2] = {source->azimuth, source->elevation};
    const float errors[2] = {source->azimuth_std, source->elevation_std};
    int moved = 0;
    for (int i = 0; i < 2; i++) {
        const float half = estimator->view[i][1];
        if (half >= 180 - 90 * (float)i || doa_is_nan(angles[i])) {
            continue;
        }
        const float offset = wrap(angles[i] - estimator->view[i][0]);
        if (fabsf(offset) > half + doa_clamp(EDGE_ERRORS * errors[i], 1e-3f, MOST_EDGE_MARGIN)) {
            return 0;
        }
        if (fabsf(offset) > half) {
            angles[i] = wrap(estimator->view[i][0] + (offset > 0 ? half : -half));
            moved = 1;
        }
    }
    if (moved) {
        float u[3];
        direction_at(estimator, angles[0], angles[1], u);
        doa_view_describe(estimator, u, source);
        source->azimuth = angles[0];
        source->elevation = angles[1];
    }
    return 1;
}

/* Adds alias number index to u. Returns by how much the result misses the directions that exist. */
static float shift(const doa_estimator *estimator, const float u[3], float stretch, int index,
                   float alias[3]) {
    const float wavelength = 1 / (estimator->wavenumber * stretch);
    for (int i = 0; i < 3; i++) {
        alias[i] = u[i] + estimator->aliases[index][i] * wavelength;
    }
    if (estimator->geometry.dimensions == 3) {
        return fabsf(sqrtf(doa_dot(alias, alias)) - 1);
    }
    const float radius = alias[0] * alias[0] + alias[1] * alias[1];
    alias[2] = sqrtf(doa_max(1 - radius, 0));
    return sqrtf(radius) - 1;
}

void doa_view_fold(const doa_estimator *estimator, float stretch, float u[3]) {
    const float start[3] = {u[0], u[1], u[2]};
    float nearest = sqrtf(u[0] * u[0] + u[1] * u[1]) - 1;
    for (int i = 0; i < estimator->alias_count && estimator->geometry.dimensions < 3; i++) {
        float alias[3];
        const float miss = shift(estimator, start, stretch, i, alias);
        if (miss < nearest) {
            nearest = miss;
            memcpy(u, alias, sizeof alias);
        }
    }
}

/* Describes alias number index of u, if it exists and is in view. */
static int alias_in_view(const doa_estimator *estimator, const float u[3], int index,
                         doa_source *source, float *miss) {
    float alias[3];
    *miss = shift(estimator, u, 1 + source->frequency_offset / estimator->frequency, index, alias);
    if (*miss > ALIAS_MARGIN) {
        return 0;
    }
    doa_view_describe(estimator, alias, source);
    return doa_view_admit(estimator, source);
}

/* Counts the source's aliases in view, stopping at number wanted, which it leaves in alias. */
static int count_aliases(const doa_estimator *estimator, const doa_source *source, int wanted,
                         doa_source *alias) {
    float u[3], miss = 0;
    int count = 0;
    *alias = *source;
    doa_view_own_direction(estimator, source, u);
    for (int i = 0; i < estimator->alias_count && count <= wanted; i++) {
        count += alias_in_view(estimator, u, i, alias, &miss);
    }
    return count;
}

int doa_view_choose(const doa_estimator *estimator, const float u[3], doa_source *source) {
    doa_source alias = *source;
    float nearest = FLT_MAX, miss = 0;
    doa_view_describe(estimator, u, source);
    const int in_view = doa_view_admit(estimator, source);
    for (int i = 0; i < estimator->alias_count && !in_view; i++) {
        if (alias_in_view(estimator, u, i, &alias, &miss) && miss < nearest) {
            nearest = miss;
            *source = alias;
        }
    }
    source->alias_count = count_aliases(estimator, source, estimator->alias_count, &alias);
    return in_view || nearest < FLT_MAX;
}

doa_status doa_alias(const doa_estimator *estimator, const doa_source *source, int index,
                     doa_source *alias) {
    if (!estimator || !source || !alias || alias == source || index < 0) {
        return DOA_ERROR_ARGUMENT;
    }
    return count_aliases(estimator, source, index, alias) > index ? DOA_OK : DOA_ERROR_ARGUMENT;
}
