/* From directions in the array's own frame to the user's angles: the field of view and aliases. */
#include <math.h>

#include "report/view.h"

#define EDGE_ERRORS 3      /* standard errors by which a source may be out of view... */
#define MOST_EDGE_MARGIN 5 /* ...and degrees */
#define ALIAS_MARGIN 0.02f /* by which an alias may miss the unit sphere */

static float wrap(float degrees) {
    return degrees - 360 * ceilf((degrees - 180) / 360);
}

void doa_view_describe(const doa_view *view, const float u[3], doa_source *source) {
    const doa_geometry *geometry = &view->manifold->geometry;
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

void doa_view_own_direction(const doa_view *view, const doa_source *source, float u[3]) {
    for (int i = 0; i < 3; i++) {
        u[i] = doa_dot(view->manifold->geometry.axes[i], source->direction);
    }
}

/* The inverse of doa_view_describe. */
static void direction_at(const doa_view *view, float azimuth, float elevation, float u[3]) {
    const doa_geometry *geometry = &view->manifold->geometry;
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

static int is_behind(const doa_view *view, const float u[3]) {
    return view->manifold->geometry.dimensions < 3 && u[2] < -1e-6f;
}

/* Point number index of a sequence that spreads evenly over the view, from its middle. */
static void spread_over_view(const doa_view *view, int index, float u[3]) {
    static const float strides[2] = {0.754877666f, 0.569840291f};
    float angles[2];
    for (int i = 0; i < 2; i++) {
        const float share = (float)index * strides[i];
        angles[i] = view->field[i][0] + 2 * view->field[i][1] * (share - roundf(share));
    }
    direction_at(view, angles[0], angles[1], u);
}

void doa_view_sample(const doa_view *view, int index, float u[3]) {
    for (int trial = 0; trial < 1024; trial++) {
        spread_over_view(view, (index + trial * DOA_MAX_SOURCES / 2 + trial) % 1024, u);
        if (!is_behind(view, u)) {
            return;
        }
    }
}

doa_status doa_view_set(const doa_config *config, const doa_manifold *manifold, doa_view *view) {
    view->manifold = manifold;
    view->frequency = config->frequency;
    for (int i = 0; i < 2; i++) {
        const float *range = i ? config->elevation : config->azimuth, limit = i ? 90 : 360;
        const int whole = range[0] == 0 && range[1] == 0;
        float width = whole ? 360 - 180 * (float)i : range[1] - range[0];
        width += i == 0 && width < 0 ? 360 : 0;
        if (!doa_is_within(range[0], -limit, limit) || !doa_is_within(range[1], -limit, limit) ||
            width <= 0 || width > 360) {
            return DOA_ERROR_FIELD_OF_VIEW;
        }
        view->field[i][0] = whole ? 0 : range[0] + width / 2;
        view->field[i][1] = width / 2;
    }
    float u[3];
    doa_view_sample(view, 0, u);
    return is_behind(view, u) ? DOA_ERROR_FIELD_OF_VIEW : DOA_OK;
}

/* Whether the source is in view, or within its error of the edge, onto which it is then moved. */
static int admit(const doa_view *view, doa_source *source) {
    float angles[2] = {source->azimuth, source->elevation};
    const float errors[2] = {source->azimuth_std, source->elevation_std};
    int moved = 0;
    for (int i = 0; i < 2; i++) {
        const float half = view->field[i][1];
        if (half >= 180 - 90 * (float)i || doa_is_nan(angles[i])) {
            continue;
        }
        const float offset = wrap(angles[i] - view->field[i][0]);
        if (fabsf(offset) > half + doa_clamp(EDGE_ERRORS * errors[i], 1e-3f, MOST_EDGE_MARGIN)) {
            return 0;
        }
        if (fabsf(offset) > half) {
            angles[i] = wrap(view->field[i][0] + (offset > 0 ? half : -half));
            moved = 1;
        }
    }
    if (moved) {
        float u[3];
        direction_at(view, angles[0], angles[1], u);
        doa_view_describe(view, u, source);
        source->azimuth = angles[0];
        source->elevation = angles[1];
    }
    return 1;
}

/* Describes alias number index of u, if it exists and is in view. */
static int alias_in_view(const doa_view *view, const float u[3], int index, doa_source *source,
                         float *miss) {
    float alias[3];
    *miss = doa_alias_shift(view->manifold, u, 1 + source->frequency_offset / view->frequency,
                            index, alias);
    if (*miss > ALIAS_MARGIN) {
        return 0;
    }
    doa_view_describe(view, alias, source);
    return admit(view, source);
}

int doa_view_aliases(const doa_view *view, const doa_source *source, int wanted,
                     doa_source *alias) {
    float u[3], miss = 0;
    int count = 0;
    *alias = *source;
    doa_view_own_direction(view, source, u);
    for (int i = 0; i < view->manifold->alias_count && count <= wanted; i++) {
        count += alias_in_view(view, u, i, alias, &miss);
    }
    return count;
}

int doa_view_choose(const doa_view *view, const float u[3], doa_source *source) {
    doa_source alias = *source;
    float nearest = FLT_MAX, miss = 0;
    doa_view_describe(view, u, source);
    const int in_view = admit(view, source);
    for (int i = 0; i < view->manifold->alias_count && !in_view; i++) {
        if (alias_in_view(view, u, i, &alias, &miss) && miss < nearest) {
            nearest = miss;
            *source = alias;
        }
    }
    source->alias_count = doa_view_aliases(view, source, view->manifold->alias_count, &alias);
    return in_view || nearest < FLT_MAX;
}
