/* From the model that a search holds to what the user is told. */
#ifndef DOA_REPORT_H
#define DOA_REPORT_H

#include "report/view.h"
#include "search/search.h"

/* report.c: writes the strongest sources in view, and how well the model fits. Returns the last
 * wave that is out of view, or -1. */
int doa_write_result(doa_search *search, const doa_view *view, int most, doa_result *result);

/* waveform.c: measures each source's frequency, and moves it to the direction that goes with it.
 * The rate is that of the snapshots over the carrier. */
void doa_measure_frequencies(doa_search *search, float rate);
/* The waves that sound for only a moment of the frame, a bit each. */
uint32_t doa_find_impulses(const doa_search *search);
/* Writes the waveforms of a result's sources, which join the model if it lacks them. */
doa_status doa_write_waveforms(doa_search *search, const doa_view *view, const doa_result *result,
                               doa_complex *waveforms);

#endif
