"""The carrier of each recording, where files say what their receiver was tuned to."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pydoa.files.recording import Recording


def _holds(recording: Recording, frequency: float) -> bool:
    is_known = recording.format == "complex64" and recording.carrier
    return bool(is_known and 2 * abs(frequency - (recording.carrier or 0)) < (recording.rate or 0))


def _centred(recording: Recording, frequency: float) -> Recording:
    """With that frequency mixed down to 0."""
    cycles = ((recording.carrier or 0) - frequency) / (recording.rate or 1)

    def pieces() -> Iterator[NDArray]:
        count = 0
        for block in recording.pieces():
            turns = np.exp(2j * np.pi * cycles * np.arange(count, count := count + len(block)))
            yield block * turns.astype(np.complex64)[:, None] if len(block) else block

    return replace(recording, carrier=frequency, pieces=pieces)


def tuned(recordings: list[Recording], frequency: float, has_band: bool) -> list[Recording]:
    """The recordings for a user who has named a frequency. One with no `carrier` takes that.

    Each capture has its own carrier. A frequency that lies within a capture names a station there,
    which a band is centred on. One that lies in none replaces what the first capture says.
    """
    centres = [recording.carrier for recording in recordings if recording.carrier]
    if not centres or any(math.isclose(frequency, centre, rel_tol=1e-9) for centre in centres):
        return recordings
    if any(_holds(recording, frequency) for recording in recordings):
        return [
            _centred(r, frequency) if has_band and _holds(r, frequency) else r for r in recordings
        ]
    if all(recording.format != "complex64" for recording in recordings):
        return [replace(recording, carrier=None) for recording in recordings]
    message = f"the recording's own frequency, {centres[0]:.10g} Hz, is taken as {frequency:.10g}"
    warnings.warn(message, stacklevel=1)
    return [
        replace(r, carrier=r.carrier and r.carrier - centres[0] + frequency) for r in recordings
    ]
