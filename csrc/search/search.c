/* The one loop over moves. Each move turns the best model so far into a new start, the learning
 * loop runs from there, and the better of the two models stays. */
#include <string.h>

#include "search/search.h"

/* A move returns 1 for a new start, 0 if the model gives it no cause, or -1 if it found nothing. */
typedef struct {
    int (*start)(doa_search *search, int argument);
    int8_t argument;
    uint8_t doubts; /* that it can settle, for which the learning loop pauses until it is tried */
} move;

static int resume(doa_search *search, int unused) {
    (void)unused;
    return search->best.is_paused;
}

static const move moves[] = {
    {doa_start_from_unrelated, 0, 0},
    {doa_allow_bands, 0, 0},
    {doa_allow_uneven, 0, 0},
    {doa_allow_motion, 0, DOA_CROWDED},
    {doa_allow_ambient, 0, DOA_WEAK},
    {resume, 0, 0},
    {doa_trade_for_uneven, 0, 0},
    {doa_start_from_unrelated, 1, 0},
    {doa_drop_noise, DOA_NOISE_AMBIENT, 0},
    {doa_drop_noise, DOA_NOISE_UNEVEN, 0},
    {doa_start_from_fault, 0, 0},
    {doa_start_from_pairs, 1, 0},
    {doa_start_from_peak, 1, 0},
    {doa_start_from_pairs, 2, 0},
    {doa_start_from_pairs, -3, 0},
    {doa_start_without, 0, 0},
    {doa_start_from_pairs, -2, 0},
    {doa_start_from_peak, 2, 0},
    {doa_start_from_pairs, -1, 0},
    {doa_start_from_pairs, 3, 0},
    {doa_start_without, 1, 0},
    {doa_start_from_peak, 3, 0},
    {doa_start_from_pairs, -4, 0},
    {doa_start_from_peak, 4, 0},
};
enum { MOVES = sizeof moves / sizeof *moves, AMBIENT = 4, RESUME = 5, FIRST_RESTART = 11 };

/* Runs the learning loop, pausing for the doubts that an untried move can settle. */
static void grow(doa_search *search, uint32_t tried) {
    unsigned doubts = 0;
    for (int n = 0; n < RESUME && search->bin->snapshots >= DOA_FEW_SNAPSHOTS; n++) {
        doubts |= tried >> n & 1 ? 0 : moves[n].doubts;
    }
    const int is_paused = !doa_is_unrelated(&search->model) && !doa_grow(search, doubts);
    search->model.is_paused = is_paused;
}

static void try_moves(doa_search *search) {
    uint32_t tried = (uint32_t)search->is_recalled << AMBIENT;
    int repeats = 0; /* restarts that found the best model again */
    grow(search, tried);
    doa_keep(search, &search->best);
    for (int n = 0; n < MOVES && !doa_is_over(search) && !doa_is_unrelated(&search->best); n++) {
        if (tried >> n & 1) {
            continue;
        }
        if (n >= FIRST_RESTART && doa_is_convincing(search, repeats)) {
            return;
        }
        const int outcome = moves[n].start(search, moves[n].argument);
        tried |=
            (uint32_t)(n != RESUME && (outcome != 0 || search->model.serial != search->best.serial))
            << n;
        if (outcome <= 0) {
            doa_restore(search, &search->best);
            continue;
        }
        grow(search, n < RESUME ? tried : UINT32_MAX);
        const int is_same =
            search->model.count == search->best.count &&
            fabsf(search->model.score - search->best.score) < 0.5f + search->fit.blur;
        repeats +=
            n >= FIRST_RESTART && (is_same || (search->best.waveforms == search->best.count &&
                                               search->best.score < search->model.score));
        search->best.is_paused &= n != RESUME;
        if (doa_settle(search, &search->best) && !is_same) {
            repeats = 0;
            n = -1; /* the new model may give cause to a move that was passed over */
        }
    }
}

/* Leaves out the sensors that the model has a fault for. Returns whether there were any. */
static int leave_out_faults(doa_search *search) {
    uint32_t faults = 0;
    for (int k = 0; k < search->model.count; k++) {
        const doa_wave *wave = &search->model.waves[k];
        if (wave->kind == DOA_WAVE_FAULT) {
            search->bin->states[wave->sensor] = DOA_SENSOR_SUSPECT;
            search->bin->active--;
            faults |= (uint32_t)1 << k;
        }
    }
    if (faults) {
        memset(search->problem.prices, 0, sizeof(doa_price) * (size_t)search->problem.capacity);
        doa_reshape(search);
        doa_remove(search, faults);
    }
    return faults != 0;
}

void doa_search_all(doa_search *search) {
    do {
        doa_refine(search, NULL);
        if (!search->is_recalled) {
            doa_refine_noise(search, NULL);
        }
        if (search->problem.false_alarm < 1) {
            try_moves(search);
        } else {
            doa_grow(search, 0);
        }
    } while (leave_out_faults(search));
    doa_polish(search);
    doa_keep(search, &search->best);
}
