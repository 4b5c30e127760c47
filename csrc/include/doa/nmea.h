/* Reports as NMEA 0183 sentences, written without stdio. A report gives one $PDOAS sentence for
 * each source, or one with empty fields if it has none, and then one $PDOAT for each track:
 *
 *   $PDOAS,time,frame,count,number,azimuth,elevation,azimuth std,elevation std,power,SNR,A|V*hh
 *   $PDOAT,time,frame,count,number,azimuth,elevation,azimuth std,elevation std,id,A|C*hh
 *
 * The time is in seconds from the first sample, modulo 1e8, the frame is modulo 10,000 and the id
 * modulo 1e6. The azimuth runs from +x toward +y, so anticlockwise seen from above. Power and SNR
 * are in dB. V marks a frame with an error, and C a coasting track. What is unknown is left empty.
 */
#ifndef DOA_NMEA_H
#define DOA_NMEA_H

#include "doa/pipeline.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_NMEA_BYTES 83 /* the standard's longest sentence, with its CR LF, and a NUL */

/* How many sentences the report gives. */
int doa_nmea_count(const doa_report *report);

/* Writes sentence number index, from 0, into text of at least DOA_NMEA_BYTES. */
doa_status doa_nmea_write(const doa_report *report, int index, char *text, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
