/* What every part of the library shares: the status, the complex type and the limits. */
#ifndef DOA_COMMON_H
#define DOA_COMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DOA_MAX_SENSORS 1024
#define DOA_MAX_SOURCES 32
#define DOA_MAX_SNAPSHOTS 16777216 /* in one frame */
#define DOA_MAX_GRID_POINTS 4194304
#define DOA_MASK_WORDS 32 /* DOA_MAX_SENSORS bits */

/* The layout of C's float _Complex, NumPy's complex64 and std::complex<float>. */
typedef struct {
    float re, im;
} doa_complex;

/* A set of channels or sensors: member n is bit n % 32 of word n / 32. */
typedef struct {
    uint32_t words[DOA_MASK_WORDS];
} doa_mask;

/* The values travel over the serial link, so new ones go at the end. */
typedef enum {
    DOA_OK = 0,
    DOA_PENDING, /* not an error: there is no result yet */
    DOA_ERROR_ARGUMENT,
    DOA_ERROR_WORKSPACE,
    DOA_ERROR_LIMIT,
    DOA_ERROR_NOT_FINITE,
    DOA_ERROR_NOT_POSITIVE,
    DOA_ERROR_NOT_COVARIANCE,
    DOA_ERROR_COINCIDENT_SENSORS,
    DOA_ERROR_TOO_MANY_SOURCES,
    DOA_ERROR_FACING,
    DOA_ERROR_FIELD_OF_VIEW,
    DOA_ERROR_CHANNELS,
    DOA_ERROR_CALIBRATION,
    DOA_ERROR_NOT_RECTANGULAR,
    DOA_ERROR_NO_FFT,
    DOA_ERROR_BAND,
    DOA_ERROR_OVERRUN,
    DOA_ERROR_MODEL_MISSING,
    DOA_ERROR_MODEL_DAMAGED,
    DOA_ERROR_MODEL_VERSION,
    DOA_ERROR_MODEL_MISMATCH,
    DOA_ERROR_MESSAGE,
    DOA_ERROR_PROTOCOL_VERSION,
    DOA_ERROR_NOT_CONFIGURED,
    DOA_ERROR_BACKEND,
    DOA_ERROR_RANGE,
    DOA_ERROR_METHOD
} doa_status;

/* One sentence that names the cause and the remedy. The text is constant. */
const char *doa_status_text(doa_status status);

/* The instructions that the inner loops use. x86 has its choice at run time, Arm at compile time.
 */
typedef enum {
    DOA_BACKEND_BEST = 0,
    DOA_BACKEND_PORTABLE,
    DOA_BACKEND_AVX2,
    DOA_BACKEND_AVX512,
    DOA_BACKEND_NEON,
    DOA_BACKEND_HELIUM
} doa_backend;

/* Whether this build, on this processor, can run the back end. */
int doa_backend_available(doa_backend backend);

/* The one that DOA_BACKEND_BEST stands for. */
doa_backend doa_backend_best(void);

#ifdef __cplusplus
}
#endif
#endif
