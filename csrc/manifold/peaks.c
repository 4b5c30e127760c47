/* Picks the candidates for new sources from a scan. */
#include <math.h>

#include "manifold/manifold.h"

static doa_point grid_point(const doa_grid *grid, int column, int row) {
    const int x = column - grid->columns / 2, y = row - grid->rows / 2;
    const doa_point point = {(float)x * grid->step.x, (float)y * grid->step.y};
    return point;
}

static int is_peak(const doa_grid *grid, const float *at, int column, int row) {
    const int left = column > 0 ? -1 : 0, right = column + 1 < grid->columns;
    const int up = row > 0 ? -grid->columns : 0, down = row + 1 < grid->rows ? grid->columns : 0;
    const float across = doa_max(at[left], at[right]);
    const float above = doa_max(doa_max(at[up + left], at[up]), at[up + right]);
    const float below = doa_max(doa_max(at[down + left], at[down]), at[down + right]);
    return *at >= doa_max(across, doa_max(above, below));
}

/* The top of the parabola through a peak and its neighbours, in steps. Adds its rise to *energy. */
static float interpolate(const float *at, int stride, float *energy) {
    const float before = at[-stride], after = at[stride], bend = 2 * *at - before - after;
    if (!(before > 0 && after > 0 && bend > 0)) {
        return 0;
    }
    const float offset = (after - before) / (2 * bend);
    *energy += (after - before) * offset / 4;
    return offset;
}

/* Returns whether the peak is a direction that exists, or nearly. */
static int locate(const doa_manifold *manifold, const float *at, int column, int row,
                  doa_peak *peak) {
    const doa_grid *grid = &manifold->grid;
    doa_point point = grid_point(grid, column, row);
    float u[3];
    peak->energy = *at;
    if (column > 0 && column + 1 < grid->columns) {
        point.x += grid->step.x * interpolate(at, 1, &peak->energy);
    }
    if (row > 0 && row + 1 < grid->rows) {
        point.y += grid->step.y * interpolate(at, grid->columns, &peak->energy);
    }
    doa_grid_direction(manifold, point, u);
    if (u[0] * u[0] + u[1] * u[1] > 1) {
        doa_fold(manifold, 1, u);
    }
    peak->wave = doa_wave_from(u);
    return grid->kind != DOA_GRID_LATTICE ||
           u[0] * u[0] + u[1] * u[1] <= DOA_SCAN_RADIUS * DOA_SCAN_RADIUS;
}

static int insert(doa_peak *peaks, int count, int wanted, const doa_peak *peak) {
    int place = count;
    for (; place > 0 && peaks[place - 1].energy < peak->energy; place--) {
        if (place < wanted) {
            peaks[place] = peaks[place - 1];
        }
    }
    if (place < wanted) {
        peaks[place] = *peak;
    }
    return doa_fewer(count + 1, wanted);
}

int doa_find_peaks(const doa_manifold *manifold, const float *map, float level, float least,
                   float share, int wanted, doa_peak *peaks) {
    const doa_grid *grid = &manifold->grid;
    const int columns = grid->columns, points = columns * grid->rows;
    /* A peak between grid points stands up to a third higher above the noise than they do. */
    const float noise = doa_min(level, least);
    float bar = least, entry = 0.75f * least + 0.25f * noise;
    int count = 0;
    for (int point = 0; point < points; point++) {
        doa_peak peak;
        if (map[point] > entry && is_peak(grid, map + point, point % columns, point / columns) &&
            locate(manifold, map + point, point % columns, point / columns, &peak) &&
            peak.energy > bar) {
            count = insert(peaks, count, wanted, &peak);
            bar = doa_max(noise + share * (peaks[0].energy - noise), least);
            entry = 0.75f * bar + 0.25f * noise;
        }
    }
    while (count > 0 && peaks[count - 1].energy < bar) {
        count--;
    }
    return count;
}
