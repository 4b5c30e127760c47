/* The grid of directions that a scan visits. */
#include <math.h>

#include "manifold/manifold.h"

#define POINTS_A_BEAMWIDTH 3
#define DIRECT_POINTS 2.5f /* the same where each point costs a matrix product */
#define LEAST_HALF_POINTS 4
#define PAPER_STEP 2.0f /* degrees */

/* The step that gives the wanted points a beamwidth along an axis. A few sensors have sidelobes
 * nearly as high as the main lobe, and need the heights of their peaks more exactly. */
static float beam_step(const doa_manifold *manifold, int axis) {
    const float points = manifold->geometry.working < 10 ? 5 : DIRECT_POINTS;
    const float width = sqrtf(12) * manifold->geometry.spread[axis] * manifold->wavenumber;
    return doa_min(1 / (points * width), 1.0f / LEAST_HALF_POINTS);
}

doa_status doa_grid_choose(const doa_config *config, doa_manifold *manifold) {
    const doa_geometry *geometry = &manifold->geometry;
    const int paper = config->method == DOA_METHOD_DICHOTOMY;
    doa_grid *grid = &manifold->grid;
    float half[2] = {0}, step[2] = {0};
    grid->kind = paper || geometry->dimensions == 3 ? DOA_GRID_ANGLES
                 : geometry->places[0]              ? DOA_GRID_LATTICE
                                                    : DOA_GRID_COSINES;
    for (int axis = 0; axis < geometry->angles; axis++) {
        if (grid->kind == DOA_GRID_LATTICE) {
            const float *baseline = geometry->baselines[axis];
            const float cycles = sqrtf(doa_dot(baseline, baseline)) * manifold->wavenumber;
            const float reach = doa_min(DOA_SCAN_RADIUS * DOA_SPEED_RANGE * cycles, 0.5f);
            const float points = reach * POINTS_A_BEAMWIDTH * (float)geometry->places[axis];
            half[axis] = ceilf(doa_max(points, LEAST_HALF_POINTS));
            step[axis] = reach / half[axis];
        } else if (grid->kind == DOA_GRID_COSINES) {
            step[axis] = beam_step(manifold, axis);
            half[axis] = ceilf(1 / step[axis]);
        } else {
            const float asked = config->grid_step > 0 ? config->grid_step : PAPER_STEP;
            const float reach = geometry->dimensions == 3 && axis == 0 ? DOA_PI : DOA_PI / 2;
            /* A grid coarser than the beam would miss sources, whatever was asked for. */
            const float wanted = doa_min(paper ? asked * DOA_DEGREE : 1, beam_step(manifold, 0));
            half[axis] = ceilf(reach / wanted - 1e-3f);
            step[axis] = reach / half[axis];
        }
    }
    if (!doa_is_within((2 * half[0] + 1) * (2 * half[1] + 1), 0, DOA_MAX_GRID_POINTS)) {
        return DOA_ERROR_LIMIT;
    }
    grid->columns = 2 * (int)half[0] + 1;
    grid->rows = 2 * (int)half[1] + 1;
    grid->step.x = step[0];
    grid->step.y = step[1];
    return DOA_OK;
}

/* The size of the search, in the metric in which noise decorrelates at unit rate. */
void doa_grid_measure(doa_manifold *manifold) {
    const doa_geometry *geometry = &manifold->geometry;
    float s[3];
    for (int i = 0; i < 3; i++) {
        s[i] = 2 * DOA_PI * manifold->wavenumber * geometry->spread[i];
    }
    float size =
        geometry->angles == 1 ? 2 * DOA_SCAN_RADIUS : DOA_PI * DOA_SCAN_RADIUS * DOA_SCAN_RADIUS;
    if (geometry->places[0]) { /* beyond one period, a lattice sees the same noise again */
        const float cell = geometry->duals[0][0] * geometry->duals[1][1] -
                           geometry->duals[0][1] * geometry->duals[1][0];
        const float unit = geometry->angles == 1 ? 1 : manifold->wavenumber;
        size = doa_min(size, fabsf(cell) / (unit * manifold->wavenumber));
    }
    if (geometry->dimensions == 1) {
        manifold->search[0] = size * s[0];
        manifold->search[1] = 0;
    } else if (geometry->dimensions == 2) {
        manifold->search[0] = sqrtf(DOA_PI * size) * (s[0] + s[1]) / 2;
        manifold->search[1] = size * s[0] * s[1];
    } else {
        const float products[3] = {s[0] * s[1], s[0] * s[2], s[1] * s[2]};
        manifold->search[0] = 0;
        manifold->search[1] = 4 * DOA_PI * sqrtf(doa_dot(products, products) / 3);
    }
}

void doa_grid_direction(const doa_manifold *manifold, doa_point point, float u[3]) {
    const doa_geometry *geometry = &manifold->geometry;
    if (manifold->grid.kind == DOA_GRID_ANGLES) {
        u[0] = cosf(point.y) * sinf(point.x);
        u[1] = sinf(point.y);
        u[2] = cosf(point.y) * cosf(point.x);
        return;
    }
    u[0] = point.x;
    u[1] = point.y;
    for (int i = 0; i < 2 && manifold->grid.kind == DOA_GRID_LATTICE; i++) {
        u[i] = (point.x * geometry->duals[0][i] + point.y * geometry->duals[1][i]) /
               manifold->wavenumber;
    }
    u[2] = sqrtf(doa_max(1 - u[0] * u[0] - u[1] * u[1], 0));
}
