/* Reports as NMEA 0183 sentences, written without stdio. A report gives one $PDOAS sentence for
 * each source, or one with empty fields if it has none, and then one $PDOAT for each track. If
 * a source has a range or is an echo, or the search was cut short, a $PDOAR follows for each
 * $PDOAS:
 *
 *   $PDOAS,time,frame,count,number,azimuth,elevation,azimuth std,elevation std,power,SNR,A|V*hh
 *   $PDOAT,time,frame,count,number,azimuth,elevation,azimuth std,elevation std,id,A|C*hh
 *   $PDOAR,time,frame,count,number,range,range std,number of the source that it echoes,A|S*hh
 *
 * The time is in seconds from the first sample, modulo 1e8, the frame is modulo 10,000 and the id
 * modulo 1e6. The azimuth runs from +x toward +y, so anticlockwise seen from above. Power and SNR
 * are in dB. Ranges are in metres. V marks a frame with an error, C a coasting track, and S a
 * search that was cut short. What is unknown is left empty.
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
