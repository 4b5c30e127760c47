"""What a device's ADC gives, and the file that a simulated one plays."""

from __future__ import annotations

import struct
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pydoa._native import lib
from pydoa.demodulator import FORMATS, REAL_FORMATS, Gap
from pydoa.files import Recording
from pydoa.link.wire import LinkError

_RECORD = struct.Struct("<iiII")  # doa_adc
_RUN = struct.Struct("<II")  # samples that are missing, and samples that follow
_LONGEST_GAP = 2**28  # that the ADC tells of at once
_FORMAT_NAMES = {FORMATS[name]: name for name in REAL_FORMATS}


class Adc(NamedTuple):
    channels: int
    format: str
    rate: float  # in Hz

    @classmethod
    def from_bytes(cls, record: bytes) -> Adc:
        if len(record) >= _RECORD.size:
            channels, code, clock, divider = _RECORD.unpack_from(record)
            if 0 < channels <= lib.DOA_MAX_SENSORS and code in _FORMAT_NAMES and clock:
                return cls(channels, _FORMAT_NAMES[code], clock / (divider or 1))
        raise LinkError("the device's ADC has no valid count of channels, format and rate")

    def to_bytes(self) -> bytes:
        rate = Fraction(self.rate).limit_denominator(int((2**32 - 1) / (self.rate + 1)))
        return _RECORD.pack(self.channels, FORMATS[self.format], *rate.as_integer_ratio())

    @property
    def sample_bytes(self) -> int:
        return self.channels * np.dtype(self.format).itemsize

    def __str__(self) -> str:
        return f"{self.channels} channels of {self.format} at {self.rate:,.10g} Hz"


def write_played(recording: Recording, path: Path) -> None:
    """Writes a recording as the ADC of the simulator and of the emulated boards reads it."""
    if recording.format not in REAL_FORMATS or not 0 < (recording.rate or 0) < 2**31:
        raise ValueError(f"an ADC gives real samples at a known rate; {recording.name} has none")
    with path.open("wb") as file:
        file.write(Adc(recording.channels, recording.format, recording.rate or 0).to_bytes())
        for piece in recording.pieces():
            missing = piece.missing if isinstance(piece, Gap) else 0
            for done in range(0, missing, _LONGEST_GAP):
                file.write(_RUN.pack(min(missing - done, _LONGEST_GAP), 0))
            if len(piece):
                file.writelines([_RUN.pack(0, len(piece)), piece.tobytes()])
