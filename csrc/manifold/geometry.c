/* Finds the array's own frame: whether it is a line, flat or solid, and which way it faces. */
#include <math.h>
#include <string.h>

#include "manifold/manifold.h"

#define THIN 0.05f /* a thickness under this share of the width counts as none */

void doa_normalise(float vector[3]) {
    const float scale = 1 / sqrtf(doa_dot(vector, vector));
    for (int i = 0; i < 3; i++) {
        vector[i] *= scale;
    }
}

/* Turns the pair of vectors within their plane. */
static void rotate(float a[3], float b[3], float cosine, float sine) {
    for (int i = 0; i < 3; i++) {
        const float first = a[i];
        a[i] = cosine * first + sine * b[i];
        b[i] = cosine * b[i] - sine * first;
    }
}

static void set_identity(float matrix[3][3]) {
    memset(matrix, 0, 9 * sizeof(float));
    matrix[0][0] = matrix[1][1] = matrix[2][2] = 1;
}

/* turn[i] is where the mounting takes axis i. */
static void find_turn(const float mounting[3], float turn[3][3]) {
    set_identity(turn);
    for (int n = 0; n < 3; n++) {
        const float angle = mounting[n] * DOA_DEGREE;
        rotate(turn[(3 - n) % 3], turn[(4 - n) % 3], cosf(angle), sinf(angle));
    }
}

static void mount(const doa_geometry *geometry, const float vector[3], float mounted[3]) {
    for (int i = 0; i < 3; i++) {
        mounted[i] = vector[0] * geometry->turn[0][i] + vector[1] * geometry->turn[1][i] +
                     vector[2] * geometry->turn[2][i];
    }
}

void doa_own_position(const doa_config *config, const doa_geometry *geometry, int sensor,
                      float position[3]) {
    float centred[3], mounted[3];
    for (int i = 0; i < 3; i++) {
        centred[i] = config->positions[3 * sensor + i] - geometry->centre[i];
    }
    mount(geometry, centred, mounted);
    for (int i = 0; i < 3; i++) {
        position[i] = doa_dot(geometry->axes[i], mounted);
    }
}

static float moment(const doa_config *config, const doa_geometry *geometry, int i, int j) {
    float sum = 0;
    for (int sensor = 0; sensor < config->sensor_count; sensor++) {
        float position[3];
        doa_own_position(config, geometry, sensor, position);
        sum += doa_has_channel(config, sensor) ? position[i] * position[j] : 0;
    }
    return sum / (float)geometry->working;
}

/* Jacobi's rotations, each of which also puts the wider axis of its pair first. */
static void find_axes(const doa_config *config, doa_geometry *geometry) {
    set_identity(geometry->axes);
    for (int round = 0; round < 15; round++) {
        const int i = round % 3 == 2, j = round % 3 ? 2 : 1;
        const float first = moment(config, geometry, i, i), second = moment(config, geometry, j, j);
        const float mixed = moment(config, geometry, i, j);
        /* A round or square array has no principal axes, and keeps those that it has. */
        if (fabsf(mixed) + second - doa_min(first, second) > 1e-6f * (first + second) ||
            fabsf(mixed) > 1e-8f * fabsf(first - second) + 1e-6f * second) {
            const float angle = atan2f(2 * mixed, first - second) / 2;
            rotate(geometry->axes[i], geometry->axes[j], cosf(angle), sinf(angle));
        }
    }
    doa_normalise(geometry->axes[0]);
    doa_cross(geometry->axes[0], geometry->axes[1], geometry->axes[2]);
    doa_normalise(geometry->axes[2]);
    doa_cross(geometry->axes[2], geometry->axes[0], geometry->axes[1]);
}

static int count_dimensions(const doa_config *config, const doa_geometry *geometry) {
    float low[3] = {0}, high[3] = {0};
    for (int sensor = 0; sensor < config->sensor_count; sensor++) {
        float position[3];
        doa_own_position(config, geometry, sensor, position);
        for (int i = 0; i < 3 && doa_has_channel(config, sensor); i++) {
            low[i] = doa_min(low[i], position[i]);
            high[i] = doa_max(high[i], position[i]);
        }
    }
    const float length = high[0] - low[0], width = high[1] - low[1], depth = high[2] - low[2];
    /* Two long rows are thin too, but they do measure a second angle. */
    if (width < THIN * length && width * config->frequency < 0.1f * config->speed) {
        return 1;
    }
    return depth < THIN * length && depth < width / 4 ? 2 : 3;
}

static void scale_vector(float vector[3], float factor) {
    for (int i = 0; i < 3; i++) {
        vector[i] *= factor;
    }
}

/* The largest component of the vector along the given axes; the first wins a tie. */
static float largest_component(const float vector[3], float axes[3][3]) {
    float largest = 0;
    for (int i = 0; i < 3; i++) {
        const float component = doa_dot(vector, axes[i]);
        largest = fabsf(component) > fabsf(largest) + 1e-4f ? component : largest;
    }
    return largest;
}

/* A line's last axis is its horizontal broadside. */
static void orient_line(doa_geometry *geometry) {
    float vehicle[3][3], *along = geometry->axes[0];
    set_identity(vehicle);
    scale_vector(along, largest_component(along, vehicle) < 0 ? -1 : 1);
    const float level = sqrtf(along[0] * along[0] + along[1] * along[1]);
    geometry->line = fabsf(along[2]) < THIN ? DOA_LINE_HORIZONTAL
                     : level < THIN         ? DOA_LINE_VERTICAL
                                            : DOA_LINE_TILTED;
    doa_cross(along, vehicle[geometry->line == DOA_LINE_VERTICAL ? 1 : 2], geometry->axes[2]);
    doa_normalise(geometry->axes[2]);
    doa_cross(geometry->axes[2], along, geometry->axes[1]);
}

static doa_status face(const doa_config *config, doa_geometry *geometry) {
    float facing[3], *front = geometry->axes[2];
    mount(geometry, config->facing, facing);
    float side = largest_component(front, geometry->turn);
    if (doa_dot(facing, facing) > 0) {
        doa_normalise(facing);
        side = doa_dot(facing, front);
        /* Only a horizontal line reports a side, so the others can face any way but along. */
        const int sided = geometry->dimensions == 2 || geometry->line == DOA_LINE_HORIZONTAL;
        if (sided ? fabsf(side) < 1e-3f : fabsf(doa_dot(facing, geometry->axes[0])) > 0.99999f) {
            return DOA_ERROR_FACING;
        }
    }
    scale_vector(front, side < 0 ? -1 : 1);
    return DOA_OK;
}

doa_status doa_geometry_find(const doa_config *config, doa_geometry *geometry) {
    memset(geometry, 0, sizeof *geometry);
    for (int sensor = 0; sensor < config->sensor_count; sensor++) {
        if (doa_has_channel(config, sensor)) {
            geometry->working++;
            for (int i = 0; i < 3; i++) {
                const float offset = config->positions[3 * sensor + i] - geometry->centre[i];
                geometry->centre[i] += offset / (float)geometry->working;
            }
        }
    }
    if (geometry->working < 2) {
        return DOA_ERROR_CHANNELS;
    }
    find_turn(config->mounting, geometry->turn);
    find_axes(config, geometry);
    geometry->dimensions = count_dimensions(config, geometry);
    geometry->angles = doa_fewer(geometry->dimensions, 2);
    if (geometry->dimensions == 1) {
        orient_line(geometry);
    }
    for (int i = 0; i < 3; i++) {
        geometry->spread[i] = sqrtf(moment(config, geometry, i, i));
    }
    const doa_status status = doa_lattice_find(config, geometry);
    return status != DOA_OK || geometry->dimensions == 3 ? status : face(config, geometry);
}
