#include "doa/common.h"

const char *doa_status_text(doa_status status) {
    switch (status) {
    case DOA_OK:
        return "success";
    case DOA_PENDING:
        return "there is no result yet";
    case DOA_ERROR_ARGUMENT:
        return "an argument is null or outside its range: see the header for the legal values";
    case DOA_ERROR_WORKSPACE:
        return "the workspace is too short: ask for its size, and pass at least that many bytes";
    case DOA_ERROR_LIMIT:
        return "past a limit: too many sensors or snapshots, or an array too many wavelengths "
               "wide; check that positions are in metres, and the frequency and the speed";
    case DOA_ERROR_NOT_FINITE:
        return "the input holds NaN or infinity: remove or repair those samples";
    case DOA_ERROR_NOT_POSITIVE:
        return "the matrix is not positive definite: it is singular, indefinite or holds NaN";
    case DOA_ERROR_NOT_COVARIANCE:
        return "the matrix is no covariance: it must be Hermitian and positive semidefinite, "
               "as y y^H is";
    case DOA_ERROR_COINCIDENT_SENSORS:
        return "two sensors are coincident: each needs a position of its own";
    case DOA_ERROR_TOO_MANY_SOURCES:
        return "too many sources: the limit is one less than the working sensors, and 32";
    case DOA_ERROR_FACING:
        return "facing lies in the array's own plane or line: point it toward one side";
    case DOA_ERROR_FIELD_OF_VIEW:
        return "the field of view is empty, out of range or behind the array: give (low, high) "
               "in degrees, or change facing";
    case DOA_ERROR_CHANNELS:
        return "the channels do not do: each sensor needs one of its own, and two must work";
    case DOA_ERROR_CALIBRATION:
        return "a calibration gain is zero or not finite: leave that sensor out instead";
    case DOA_ERROR_NOT_RECTANGULAR:
        return "zoom-fft needs a rectangular array or a uniform line: use auto or dichotomy";
    case DOA_ERROR_NO_FFT:
        return "zoom-fft needs KISS FFT, which this build lacks: build again with "
               "KISSFFT_SOURCE_DIR set to its sources, or use another method";
    case DOA_ERROR_BAND:
        return "the band does not fit between zero and half the sample rate: check the "
               "frequency, the bandwidth and the sample rate";
    case DOA_ERROR_OVERRUN:
        return "samples came faster than they were processed, and some were dropped";
    case DOA_ERROR_MODEL_MISSING:
        return "this method needs a model for the array: train one, or use another method";
    case DOA_ERROR_MODEL_DAMAGED:
        return "the model is damaged, or is not a model file: copy or train it again";
    case DOA_ERROR_MODEL_VERSION:
        return "the model has a format version that this release does not know: upgrade";
    case DOA_ERROR_MODEL_MISMATCH:
        return "the model was trained for another array, wavelength, field of view or count: train "
               "one";
    case DOA_ERROR_MESSAGE:
        return "the message is malformed";
    case DOA_ERROR_PROTOCOL_VERSION:
        return "the two ends speak different protocol versions: upgrade the older one";
    case DOA_ERROR_NOT_CONFIGURED:
        return "the device has no configuration yet: send one first";
    case DOA_ERROR_BACKEND:
        return "this build or processor lacks the back end: use the default one";
    case DOA_ERROR_RANGE:
        return "the data's power is outside 1e-30 to 1e30, which single precision needs: scale it";
    case DOA_ERROR_METHOD:
        return "this build has only the method auto: build it without DOA_SMALL";
    }
    return "unknown status";
}
