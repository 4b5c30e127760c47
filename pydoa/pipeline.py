"""From samples to timed bearings, through the same C pipeline that firmware runs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa._native import ffi, lib
from pydoa.demodulator import (
    FORMATS,
    REAL_FORMATS,
    Band,
    Demodulator,
    Gap,
    as_block,
    channels_in,
    check_band,
    check_bits,
)
from pydoa.errors import check
from pydoa.estimator import aliases_of
from pydoa.frames import as_covariance, as_frame
from pydoa.report import Report
from pydoa.results import Sources
from pydoa.settings import Settings, positive, whole

FRAME_SNAPSHOTS = 50


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


@dataclass(frozen=True, eq=False)
class PipelineSettings:
    """What a pipeline takes and does. The estimator's frequency is the carrier.

    `length` is the number of samples in the recording, if that is known. One that is too short for
    the band's filter then gets a wider band.
    """

    estimator: Settings
    format: str = "float32"  # "int16", "int32", "complex64", or "frames" for whole frames
    sample_rate: float | None = None
    bandwidth: float | None = None
    snapshots: int | None = None  # in a frame, default 50; or at most in a ping, default 16
    overlap: int = 0  # snapshots that a frame shares with the one before
    pings: bool = False
    track: bool = False
    channel_delay: float = 0.0  # seconds from one channel to the next in a multiplexed ADC
    length: int | None = None
    bits: int | None = None  # of an ADC whose counts, signed or not, come in a wider type

    def __post_init__(self) -> None:
        _require(
            self.format in FORMATS,
            f"format must be one of {', '.join(FORMATS)}, not {self.format!r}",
        )
        for name in "sample_rate", "bandwidth":
            if getattr(self, name) is not None:
                positive(getattr(self, name), name)
        snapshots = FRAME_SNAPSHOTS if self.snapshots is None else self.snapshots
        whole(snapshots, "snapshots", 1, lib.DOA_MAX_SNAPSHOTS)
        whole(self.overlap, "the overlap, in snapshots,", 0, snapshots - 1)
        _require(not (self.pings and self.overlap), "pings cannot overlap: leave the overlap out")
        _require(
            not (self.pings and self.format == "frames"),
            "pings are found in a stream of samples, not in separate frames or covariances",
        )
        check_bits(self.bits, self.format)
        if self.format == "frames":
            _require(
                not (self.channel_delay or self.bandwidth or self.overlap),
                "a bandwidth, a channel delay and an overlap apply to a stream of samples, "
                "not to separate frames or covariances",
            )
        elif self.is_filtered:
            _require(
                self.sample_rate, "real samples, a band and a channel delay need their sample rate"
            )
            period = 1 / (self.sample_rate or 1)
            _require(
                abs(self.channel_delay) <= period,
                f"the channel delay is in seconds, and at most a sample's {period:g}, "
                f"not {self.channel_delay}",
            )
            _require(
                self.format in REAL_FORMATS or (self.bandwidth or 0) <= (self.sample_rate or 0),
                f"a band of {self.bandwidth} Hz is wider than the sample rate, {1 / period:g} Hz",
            )
        _ = self.band

    @property
    def is_filtered(self) -> bool:
        """Whether the samples go through the demodulator."""
        return bool(self.format in REAL_FORMATS or self.bandwidth or self.channel_delay)

    @property
    def channel_count(self) -> int:
        return int(self.estimator.channel_count or 0)

    @property
    def carrier(self) -> float:
        return float(self.estimator.frequency or 0)

    @cached_property
    def wanted_band(self) -> Band:
        """The band for a recording of any length."""
        return self._plan(self.bandwidth)[1]

    @cached_property
    def band(self) -> Band:
        """The band in use."""
        band = self.wanted_band
        if self.length is None or not self.is_filtered or self.pings:
            return band
        # A band that was asked for is kept if it gives any snapshot at all.
        room = max(self.length, 1) / (1 if self.bandwidth else 2)
        if band.length <= room:
            return band
        widest = self.sample_rate or 0.0
        if self.format in REAL_FORMATS:
            widest = lib.doa_demodulator_widest(self.sample_rate, self.carrier, False)
        needed = 1.02 * band.bandwidth * band.length / room
        if needed > widest / 2 and self.format not in REAL_FORMATS:
            needed = widest  # past half the rate, a wider band only has a sharper edge
        return self._plan(min(needed, widest))[1] if widest > band.bandwidth else band

    @property
    def workspace_bytes(self) -> int:
        return self._plan(self._resolved_bandwidth)[0]

    def to_c(self) -> Any:
        """A `doa_pipeline_config *` that keeps its arrays alive."""
        return self._config(self._resolved_bandwidth)

    def demodulator(self) -> Demodulator:
        """One like the pipeline's own, as for a recording of noise or of a calibration source."""
        return Demodulator(
            self.channel_count,
            self.sample_rate or math.nan,
            self.carrier,
            self.band.bandwidth,
            self.format,
            self.pings,
            self.channel_delay,
            self.estimator.backend,
            self.bits,
        )

    @property
    def _resolved_bandwidth(self) -> float | None:
        return self.band.bandwidth if self.is_filtered else None

    def _config(self, bandwidth: float | None) -> Any:
        estimator = self.estimator.to_c()
        fields = {
            "estimator": estimator[0],
            "format": FORMATS[self.format],
            "sample_rate": self.sample_rate or 0.0,
            "bandwidth": bandwidth or 0.0,
            "channel_delay": self.channel_delay,
            "snapshots": self.snapshots or 0,
            "overlap": self.overlap,
            "pings": bool(self.pings),
            "track": bool(self.track),
            "bits": self.bits or 0,
            "wavelength_only": not self.estimator.knows_carrier,
        }
        # The destructor's closure holds the estimator's arrays for as long as the pointer lives.
        return ffi.gc(ffi.new("doa_pipeline_config *", fields), lambda _: estimator)

    def _plan(self, bandwidth: float | None) -> tuple[int, Band]:
        size, band = ffi.new("size_t *"), ffi.new("doa_band *")
        status = lib.doa_pipeline_size(self._config(bandwidth), size, band)
        check_band(status, self.sample_rate or math.nan, self.carrier, bandwidth)
        return size[0], Band.from_c(band)


class Pipeline:
    """Takes blocks of any length and gives the same reports however they were cut.

    It keeps the stream's history, so it serves one thread at a time.
    """

    def __init__(self, settings: PipelineSettings) -> None:
        self.settings = settings
        self._channel_count = settings.channel_count
        self._config = settings.to_c()  # a network's model is read in place
        self._memory = ffi.new("char[]", settings.workspace_bytes)
        handle = ffi.new("doa_pipeline **")
        check(lib.doa_pipeline_init(self._config, self._memory, len(self._memory), handle))
        self._c = handle[0]
        self._estimator = lib.doa_pipeline_estimator(self._c)

    def push(self, samples: ArrayLike) -> list[Report]:
        """Takes (samples, channels), and reports on each frame or ping that they complete."""
        _require(self.settings.format != "frames", 'the format "frames" takes estimate, not push')
        if isinstance(samples, Gap):
            return self.gap(samples.missing)
        block = as_block(samples, self._channel_count, self.settings.format, self.settings.bits)
        start, step = ffi.from_buffer(block), block.itemsize * self._channel_count
        used, taken = ffi.new("size_t *"), 0
        reports: list[Report] = []
        while True:
            report = ffi.new("doa_report *")
            if lib.doa_pipeline_feed(
                self._c, start + taken * step, len(block) - taken, used, report
            ):
                return reports
            reports.append(Report(report))
            taken += used[0]

    def gap(self, missing: int) -> list[Report]:
        """Says that the stream breaks, and skips samples. Reports on the unfinished frame."""
        whole(missing, "the count of missing samples", 0, 2**62)
        check(lib.doa_pipeline_gap(self._c, missing))
        report = ffi.new("doa_report *")
        return [] if lib.doa_pipeline_process(self._c, report) else [Report(report)]

    def flush(self) -> list[Report]:
        """Ends a recording, or one triggered capture."""
        return self.gap(0)

    def run(self, blocks: Iterable[ArrayLike]) -> Iterator[Report]:
        """Pushes each block, then flushes."""
        for block in blocks:
            yield from self.push(block)
        yield from self.flush()

    def estimate(self, snapshots: ArrayLike) -> Report:
        """Reports on one whole frame, shaped (channels, snapshots)."""
        self._require_frames()
        data = np.require(as_frame(snapshots, self._channel_count).T, np.complex64, ["C", "A"])
        frame = ffi.new("doa_frame *", [ffi.from_buffer("doa_complex[]", data), len(data)])
        report = ffi.new("doa_report *")
        check(lib.doa_pipeline_frame(self._c, frame, report))
        return Report(report)

    def estimate_covariance(self, matrix: ArrayLike, snapshots: float = FRAME_SNAPSHOTS) -> Report:
        """Reports on the mean of y y^H over that many independent snapshots."""
        self._require_frames()
        covariance = as_covariance(matrix, self._channel_count, snapshots)
        data = ffi.from_buffer("doa_complex[]", np.ascontiguousarray(covariance, np.complex64))
        report, count = ffi.new("doa_report *"), min(snapshots, lib.DOA_MAX_SNAPSHOTS)
        check(lib.doa_pipeline_covariance(self._c, data, count, report))
        return Report(report)

    def _require_frames(self) -> None:
        _require(self.settings.format == "frames", 'whole frames need the format "frames"')

    def set_speed(self, speed: float) -> None:
        """Changes the sound speed from the next report on."""
        configured = self.settings.estimator.speed
        if lib.doa_estimator_set_speed(self._estimator, positive(speed, "speed")):
            raise ValueError(f"the speed may move 10% from {configured:g} m/s, not to {speed:g}")

    def calibrate(self, gains: ArrayLike | None) -> None:
        """Replaces each sensor's complex gain from the next report on."""
        config = replace(self.settings.estimator, calibration=gains).to_c()
        check(lib.doa_estimator_set_calibration(self._estimator, config.calibration))

    def aliases(self, found: Sources) -> list[NDArray[np.float64]]:
        """For each source, the azimuth and elevation of its aliases in view: (aliases, 2)."""
        return aliases_of(self._estimator, found)

    def last_snapshots(self) -> NDArray[np.complex64] | None:
        """The frame behind the latest report on a stream, shaped (channels, snapshots)."""
        frame = ffi.new("doa_frame *")
        if lib.doa_pipeline_last_frame(self._c, frame):
            return None
        size = frame.snapshot_count * self._channel_count * ffi.sizeof("doa_complex")
        values = np.frombuffer(ffi.buffer(frame.snapshots, size), np.complex64)
        return values.reshape(-1, self._channel_count).T.copy()

    def last_details(self) -> dict[str, Any]:
        """What the estimator was told of that frame, as keywords of `Estimator.estimate`."""
        frame = ffi.new("doa_frame *")
        if lib.doa_pipeline_last_frame(self._c, frame):
            return {}
        details = {name: getattr(frame, name) for name in ("independent", "rate", "bandwidth")}
        return details | {"clipped": channels_in(frame.clipped, self._channel_count)}


class Tracker:
    """The C tracker alone, for reports that were made outside a pipeline."""

    def __init__(self, capacity: int = 16) -> None:
        size, handle = ffi.new("size_t *"), ffi.new("doa_tracker **")
        _require(
            lib.doa_tracker_size(capacity, size) == lib.DOA_OK,
            f"a tracker holds 1 to {lib.DOA_MAX_TRACKS} tracks, not {capacity}",
        )
        self._memory = ffi.new("char[]", size[0])
        check(lib.doa_tracker_init(capacity, self._memory, size[0], handle))
        self._c = handle[0]

    def update(self, report: Report, elapsed: float = 1.0) -> None:
        """Fills in the report's tracks. `elapsed` is the time since the report before."""
        positive(elapsed, "the elapsed time")
        c = report.to_c()
        result, tracks = ffi.addressof(c, "result"), ffi.addressof(c, "tracks")
        check(lib.doa_tracker_update(self._c, result, elapsed, tracks))
