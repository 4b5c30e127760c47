#include "model/frame.h"

#include <string.h>

void doa_map_covariance(const doa_wiring *wiring, const doa_complex *given, doa_complex *matrix) {
    const int count = wiring->sensors;
    for (int j = 0; j < count; j++) {
        for (int i = j; i < count; i++) {
            const int row = wiring->channels[i], column = wiring->channels[j];
            const int known = row >= 0 && column >= 0;
            matrix[j * count + i] =
                known ? given[row * wiring->channel_count + column] : c_make(0, 0);
        }
    }
}

doa_status doa_check_covariance(const doa_vector *vector, const doa_wiring *wiring,
                                const doa_complex *given, doa_complex *spare) {
    const int count = wiring->sensors;
    doa_map_covariance(wiring, given, spare);
    const float total = doa_trace(count, spare);
    float asymmetry = 0;
    for (int j = 0; j < count; j++) {
        for (int i = j; i < count; i++) {
            const int row = wiring->channels[i], column = wiring->channels[j];
            if (row < 0 || column < 0) {
                continue;
            }
            const doa_complex lower = spare[j * count + i];
            const doa_complex miss =
                c_sub(lower, c_conj(given[column * wiring->channel_count + row]));
            if (!doa_is_finite(miss.re) || !doa_is_finite(miss.im)) {
                return DOA_ERROR_NOT_FINITE;
            }
            asymmetry = doa_max(fabsf(miss.re) + fabsf(miss.im), asymmetry);
            spare[j * count + i] = c_scale(lower, 1 / doa_max(total, 1e-35f));
        }
        /* A covariance of few snapshots is singular, and one read from text has few digits. */
        spare[j * count + j].re += 1e-4f;
    }
    if (!doa_is_finite(total)) {
        return DOA_ERROR_RANGE;
    }
    const int valid =
        asymmetry <= 1e-4f * total && doa_factorise(vector, count, spare, spare) == DOA_OK;
    return valid ? DOA_OK : DOA_ERROR_NOT_COVARIANCE;
}

void doa_calibrate(const doa_wiring *wiring, float gain, doa_complex *matrix) {
    const int sensors = wiring->sensors;
    for (int j = 0; j < sensors && (wiring->calibrated || gain != 1); j++, matrix += sensors) {
        const doa_complex right = c_scale(wiring->corrections[j], gain);
        for (int i = j; i < sensors; i++) {
            matrix[i] = c_mul_conj(c_mul(matrix[i], c_scale(wiring->corrections[i], gain)), right);
        }
    }
}

float doa_mean_power(const doa_bin *bin) {
    const int sensors = bin->manifold->sensors;
    float sum = 0;
    for (int m = 0; m < sensors; m++) {
        sum += doa_is_working(bin, m) ? bin->covariance[m * sensors + m].re : 0;
    }
    return sum / (float)bin->active;
}

void doa_gather(doa_bin *bin, doa_work *work, doa_arena spare) {
    const doa_vector *vector = bin->manifold->vector;
    const int sensors = bin->manifold->sensors;
    const float scale = 1 / (float)doa_more(bin->count, 1);
    doa_spend(work, (float)(sensors * (sensors + 4)) * (float)(bin->count + 2) / 2);
    if (bin->count == 0) {
        doa_map_covariance(bin->wiring, bin->data, bin->covariance);
        doa_calibrate(bin->wiring, bin->gain, bin->covariance);
    } else if (!bin->wiring->mapped && !bin->moving) {
        doa_add_outer(vector, sensors, bin->count, bin->data, scale, 1, bin->covariance);
        doa_calibrate(bin->wiring, bin->gain, bin->covariance);
    } else {
        for (doa_reader reader = doa_reader_open(bin, work, &spare); doa_read(&reader);) {
            doa_add_outer(vector, sensors, reader.count, reader.block, scale, reader.first == 0,
                          bin->covariance);
        }
    }
    if (!doa_snapshots_are_cheaper(bin)) {
        doa_mirror(sensors, bin->covariance);
    }
}

size_t doa_reader_bytes(int sensors, int capacity) {
    return (size_t)(sensors * (DOA_BLOCK + 1 + 3 * capacity) + 2 * capacity * DOA_BLOCK) *
           sizeof(doa_complex);
}

float doa_reading_cost(const doa_bin *bin) {
    const int sensors = bin->manifold->sensors;
    const int copies =
        bin->wiring->mapped || bin->wiring->calibrated || bin->gain != 1 || bin->moving;
    return (float)bin->count *
           (float)(3 * sensors * copies +
                   bin->moving * ((bin->count < 16 * DOA_BLOCK ? 10 : 8) * sensors + 40));
}

/* The filters give the moving sources' waveforms by least squares. */
doa_reader doa_reader_open(const doa_bin *bin, doa_work *work, doa_arena *spare) {
    const doa_vector *vector = bin->manifold->vector;
    const int sensors = bin->manifold->sensors, count = bin->moving;
    doa_reader reader = {.bin = bin, .copy = DOA_TAKE(spare, sensors * DOA_BLOCK, doa_complex)};
    doa_spend(work, doa_reading_cost(bin));
    if (count == 0) {
        return reader;
    }
    reader.still = DOA_TAKE(spare, sensors, doa_complex);
    reader.filters = DOA_TAKE(spare, sensors * count, doa_complex);
    reader.shifts = DOA_TAKE(spare, 2 * sensors * count, doa_complex);
    reader.waveforms = DOA_TAKE(spare, 2 * count * DOA_BLOCK, doa_complex);
    doa_complex *gram = reader.shifts;
    for (int k = 0; k < count; k++) {
        doa_steer(bin->manifold, &bin->courses[k].wave, reader.still);
        for (int m = 0; m < sensors; m++) {
            reader.filters[k * sensors + m] =
                c_scale(reader.still[m], (float)doa_is_working(bin, m));
        }
    }
    vector->inner(count, count, sensors, reader.filters, reader.filters, gram, count, 1);
    for (int k = 0; k < count; k++) {
        gram[k * count + k].re += 1e-4f * (float)sensors;
    }
    doa_factorise(vector, count, gram, gram);
    for (int m = 0; m < sensors; m++) {
        for (int k = 0; k < count; k++) {
            reader.waveforms[k] = c_conj(reader.filters[k * sensors + m]);
        }
        doa_cholesky_solve(count, gram, 1, reader.waveforms, reader.waveforms);
        for (int k = 0; k < count; k++) {
            reader.filters[k * sensors + m] = c_conj(reader.waveforms[k]);
        }
    }
    return reader;
}

void doa_polynomials(const doa_bin *bin, float t, float values[DOA_ORDERS]) {
    const float x = (2 * t + 1) / (float)bin->count - 1;
    values[0] = x;
    values[1] = 1.5f * x * x - 0.5f;
    values[2] = (2.5f * x * x - 1.5f) * x;
}

/* Sets what must be added to each source's steering vector at time t to put it at the middle. */
static void find_shifts(const doa_reader *reader, float t, doa_complex *shifts) {
    const doa_bin *bin = reader->bin;
    const int sensors = bin->manifold->sensors;
    float shapes[DOA_ORDERS];
    doa_polynomials(bin, t, shapes);
    shapes[1] += 0.5f;
    for (int k = 0; k < bin->moving; k++, shifts += sensors) {
        const doa_course *course = &bin->courses[k];
        doa_wave wave = course->wave;
        float step[2];
        for (int i = 0; i < 2; i++) {
            step[i] = shapes[0] * course->rates[0][i] + shapes[1] * course->rates[1][i] +
                      shapes[2] * course->rates[2][i];
        }
        doa_steer(bin->manifold, &wave, reader->still);
        doa_move(bin->manifold, &wave, bin->manifold->geometry.angles, step);
        doa_steer(bin->manifold, &wave, shifts);
        for (int m = 0; m < sensors; m++) {
            shifts[m] = c_sub(reader->still[m], shifts[m]);
        }
    }
}

/* Puts each moving source back where it is at the frame's middle, with shifts that are exact at the
 * ends of a piece of the frame and linear between. The first round's waveforms are off by the
 * motion itself, and the second takes out what that left. */
static void take_out_motion(const doa_reader *reader, int first, int length) {
    const doa_bin *bin = reader->bin;
    const doa_vector *vector = bin->manifold->vector;
    const int sensors = bin->manifold->sensors, count = bin->moving, start = reader->first + first;
    doa_complex *snapshots = reader->copy + first * sensors;
    doa_complex *taken = reader->waveforms, *change = taken + count * DOA_BLOCK;
    if (start > 0) {
        memcpy(reader->shifts, reader->shifts + sensors * count,
               sizeof *taken * (size_t)(sensors * count));
    } else {
        find_shifts(reader, -0.5f, reader->shifts);
    }
    find_shifts(reader, (float)(start + length) - 0.5f, reader->shifts + sensors * count);
    vector->inner(count, length, sensors, reader->filters, snapshots, taken, count, 0);
    for (int pass = 0; pass < 4; pass++) {
        const int end = pass % 2;
        if (pass == 2) {
            vector->inner(count, length, sensors, reader->filters, snapshots, change, count, 0);
            for (int i = 0; i < count * length; i++) {
                taken[i] = c_sub(change[i], taken[i]);
            }
        }
        for (int t = 0; t < length; t++) {
            const float late = ((float)t + 0.5f) / (float)length;
            for (int i = t * count; i < (t + 1) * count; i++) {
                change[i] = c_scale(taken[i], end ? late : 1 - late);
            }
        }
        doa_product product = doa_times(sensors, length, count,
                                        reader->shifts + end * sensors * count, change, snapshots);
        product.add = snapshots;
        vector->multiply(&product);
    }
}

int doa_read(doa_reader *reader) {
    const doa_bin *bin = reader->bin;
    const doa_wiring *wiring = bin->wiring;
    const int sensors = wiring->sensors;
    reader->first += reader->count;
    reader->count = doa_fewer(DOA_BLOCK, bin->count - reader->first);
    const doa_complex *given = bin->data + (ptrdiff_t)reader->first * wiring->channel_count;
    const int as_given = !wiring->mapped && !wiring->calibrated && bin->gain == 1 && !bin->moving;
    reader->block = as_given ? given : reader->copy;
    for (int t = 0; t < reader->count && !as_given; t++, given += wiring->channel_count) {
        doa_complex *snapshot = reader->copy + t * sensors;
        for (int m = 0; m < sensors; m++) {
            const int channel = wiring->channels[m];
            const doa_complex value = channel < 0 ? c_make(0, 0) : given[channel];
            /* NOLINTNEXTLINE(*NullDereference): only an arena that measures gives no memory */
            snapshot[m] = c_scale(c_mul(value, wiring->corrections[m]), bin->gain);
        }
    }
    const int piece = bin->count < 4 * DOA_BLOCK ? 2 : bin->count < 16 * DOA_BLOCK ? 4 : DOA_BLOCK;
    for (int first = 0; first < reader->count && bin->moving; first += piece) {
        take_out_motion(reader, first, doa_fewer(piece, reader->count - first));
    }
    return reader->count > 0;
}
