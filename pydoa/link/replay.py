"""Keeps a stream of samples whole across a restart of the device."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from pydoa.link.wire import field
from pydoa.pipeline import FRAME_SNAPSHOTS, PipelineSettings

_TRACK_MEMORY = 8  # frames, after which tracks are reported again
_PING_MEMORY = 4096  # snapshots, over which the gate learns the noise and remembers echoes
_PING_MARGIN = 32  # snapshots of a ping's leading edge


def gap_field(missing: int) -> bytes:
    return field("gap", missing.to_bytes(8, "little"))


def frame_hop(settings: PipelineSettings) -> int:
    """The samples from one frame to the next."""
    snapshots = settings.snapshots or FRAME_SNAPSHOTS
    return (snapshots - settings.overlap) * max(settings.band.decimation, 1)


class Replay:
    """The latest samples that the device has taken, and what it has reported of them.

    A restarted device is sent those samples again, on the same grid of frames. Reports that it
    makes twice are dropped, and its new tracks get identities that were not used before.
    """

    def __init__(self, settings: PipelineSettings) -> None:
        self._blocks: deque[NDArray[Any]] = deque()
        self._origin = self._start = self._end = 0  # of the frames' grid, and of the blocks
        self._reported = self._fresh_from = 0  # the least sample index that a new report can have
        self._number = self._last_track = self._track_base = 0

        self._is_stream = settings.format != "frames"
        snapshots = settings.snapshots or FRAME_SNAPSHOTS
        decimation = max(settings.band.decimation, 1)
        self.hop = frame_hop(settings)
        # A report comes at most this many samples after its own index.
        self._delay = (snapshots + _PING_MARGIN) * decimation + settings.band.length + self.hop
        warm_up = _PING_MEMORY * decimation if settings.pings else _TRACK_MEMORY * self.hop
        self._keep = self._delay + (warm_up if settings.pings or settings.track else 0)

    def taken(self, block: NDArray[Any]) -> None:
        self._blocks.append(block)
        self._end += len(block)
        while self._end - self._start - len(self._blocks[0]) >= self._keep:
            self._start += len(self._blocks.popleft())

    def ended(self, missing: int) -> None:
        self._blocks.clear()
        self._end += missing
        self._origin = self._start = self._end

    def messages(self) -> Iterator[bytes]:
        """The SAMPLES requests that bring a new pipeline to where the old one was."""
        self._track_base = self._last_track
        self._fresh_from = max(self._reported, self._end - self._delay)
        skip = (self._origin - self._start) % self.hop
        if self._start:
            yield gap_field(self._start + skip)
        for block in self._blocks:
            if len(block) > skip:
                yield field("data", block[skip:].tobytes())
            skip = max(skip - len(block), 0)

    def admit(self, report: Any) -> bool:
        """Says whether a doa_report is new, and if so numbers it and its tracks."""
        if report.sample < self._fresh_from:
            return False
        self._reported = report.sample + max(min(report.span, self.hop // 2), 1)
        if not self._is_stream:
            self._origin = self._start = self._end = report.sample + report.span
        report.number, self._number = self._number, self._number + 1
        for track in report.tracks.tracks[0 : report.tracks.count]:
            track.id += self._track_base
            self._last_track = max(self._last_track, track.id)
        return True
