"""What a pipeline says of one frame or one ping."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

from pydoa._native import ffi, lib
from pydoa.errors import check, status_text
from pydoa.results import Sources


class Track(NamedTuple):
    """Angles are in degrees. Rates are a second, or a frame if there is no sample rate."""

    id: int
    source: int | None  # the index in the report's sources, or None while the track coasts
    azimuth: float
    elevation: float
    azimuth_std: float
    elevation_std: float
    azimuth_rate: float
    elevation_rate: float
    power: float


class Report:
    """A view of one `doa_report`, which it owns."""

    def __init__(self, report: Any) -> None:
        self._c = report

    @classmethod
    def from_c(cls, report: Any) -> Report:
        """Copies a `doa_report *`."""
        return cls(ffi.new("doa_report *", report[0]))

    @classmethod
    def of(
        cls,
        frame: int,
        sources: Sources | None,
        status: int = 0,
        sample: int = 0,
        span: int = 0,
        sample_rate: float | None = None,
    ) -> Report:
        """A report on an estimate that was made outside a pipeline."""
        report = ffi.new("doa_report *")
        report.number, report.status, report.snr = frame, status, math.nan
        report.sample, report.span, report.snapshots = sample, span, span
        report.sample_rate = sample_rate or 0.0
        if sources is not None:
            ffi.buffer(ffi.addressof(report, "result"))[:] = sources.record.tobytes()
        return cls(report)

    def to_c(self) -> Any:
        return self._c

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (ffi.buffer(self._c)[:],)

    @property
    def frame(self) -> int:
        """The number of the frame or ping, from 0."""
        return int(self._c.number)

    @property
    def sample(self) -> int:
        """The index of the frame's start or the ping's onset, less the filter's delay."""
        return int(self._c.sample)

    @property
    def time(self) -> float | None:
        """The same in seconds, if there is a sample rate."""
        return self._c.sample / self._c.sample_rate if self._c.sample_rate else None

    @property
    def duration(self) -> float | None:
        """The seconds that the estimate stands for."""
        return self._c.span / self._c.sample_rate if self._c.sample_rate else None

    @property
    def snapshots(self) -> int:
        return int(self._c.snapshots)

    @property
    def status(self) -> int:
        return int(self._c.status)

    @property
    def error(self) -> str | None:
        """Why a bad frame has no sources."""
        return status_text(self.status) if self.status else None

    @property
    def snr_db(self) -> float | None:
        """A ping's power over the noise floor, in the band."""
        return None if math.isnan(self._c.snr) else float(self._c.snr)

    @property
    def overruns(self) -> int:
        """The frames that a device has lost so far by processing too slowly."""
        return int(self._c.overruns)

    @cached_property
    def sources(self) -> Sources:
        return Sources.from_c(ffi.addressof(self._c, "result"))

    @property
    def tracks(self) -> tuple[Track, ...]:
        return tuple(
            Track(
                track.id,
                None if track.source < 0 else track.source,
                *(getattr(track, name) for name in Track._fields[2:]),
            )
            for track in self._c.tracks.tracks[0 : self._c.tracks.count]
        )

    @property
    def warnings(self) -> list[str]:
        """Sentences for the user."""
        overload = "clipped channels had to be used: lower the gain"
        return [*self.sources.warnings, *([overload] if self._c.overload else [])]

    def nmea(self) -> str:
        """The report's NMEA 0183 sentences, each ending in CR LF."""
        text, sentences = ffi.new("char[]", lib.DOA_NMEA_BYTES), []
        for index in range(lib.doa_nmea_count(self._c)):
            check(lib.doa_nmea_write(self._c, index, text, len(text)))
            sentences.append(ffi.string(text).decode())
        return "".join(sentences)

    def __repr__(self) -> str:
        return f"<Report of frame {self.frame}: {self.error or self.sources}>"


def _from_bytes(data: bytes) -> Report:
    report = ffi.new("doa_report *")
    ffi.buffer(report)[:] = data
    return Report(report)
