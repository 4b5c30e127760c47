"""Decides which holes in a recording break its stream.

A break costs a filter's length of samples, and makes no click. That is right for a hole that
stands alone. Holes that come closer together than the filter is long would leave nothing, so they
are bridged with a prediction.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.demodulator import Gap
from pydoa.files.prediction import Predictor
from pydoa.files.recording import block_length
from pydoa.pipeline import PipelineSettings

_DROPOUT = 32  # silent samples in a row, on every channel
_ALONE = 3  # filter lengths without another hole, on one side of a hole that stands alone


@dataclass
class _Hole:
    missing: int
    silence: float | None = None  # the value that a dropout holds; a gap holds none


def _is_silent(rows: NDArray) -> NDArray[np.bool_]:
    """Zeros in an unsigned file have become the lowest value."""
    lowest = np.iinfo(rows.dtype).min if rows.dtype.kind == "i" else 0
    silent = (rows[:, 0] == 0) | (rows[:, 0] == lowest)
    silent[silent] = (rows[silent] == rows[silent, :1]).all(axis=1)
    return silent


def _holes(blocks: Iterable[NDArray], with_dropouts: bool) -> Iterator[NDArray | _Hole]:
    """Silence at a block's end waits for the next block, so that the cuts make no difference."""
    held: list[NDArray] = []
    is_dropping = False
    for block in blocks:
        if isinstance(block, Gap):
            yield from held
            yield _Hole(block.missing)
            held, is_dropping = [], False
        elif not with_dropouts:
            yield block
        else:
            rows = np.concatenate([*held, block]) if held else block
            edges = np.flatnonzero(np.diff(_is_silent(rows), prepend=False, append=False))
            starts, ends, done = edges[::2], edges[1::2], 0
            is_long = (ends - starts >= _DROPOUT) | ((starts == 0) & is_dropping)
            for start, end in zip(starts[is_long], ends[is_long], strict=True):
                yield from [rows[done:start]] if start > done else []
                yield _Hole(int(end - start), rows[start, 0])
                done = end
            is_dropping = done == len(rows)
            end = starts[-1] if len(ends) and ends[-1] == len(rows) > done else len(rows)
            yield from [rows[done:end]] if end > done else []
            held = [rows[end:]] if end < len(rows) else []
    yield from held


class _Mender:
    def __init__(self, settings: PipelineSettings) -> None:
        self.channels, self.format = settings.channel_count, settings.format
        self.length, self.pings = settings.band.length, settings.pings
        self.alone = _ALONE * self.length
        self.hole: _Hole | None = None  # whose fate depends on the samples after it
        self.after: list[NDArray] = []
        self.predictor = Predictor(self.channels)
        self.run = 0  # samples since the last hole
        self.has_broken = False  # at that hole
        self.level, self.averaged = np.zeros(self.channels, np.result_type(self.format, float)), 0

    def take(self, item: NDArray | _Hole) -> Iterator[NDArray]:
        if not isinstance(item, _Hole):
            self.run += len(item)
            self.after.append(item)
            if self.hole is None or self.run >= self.alone:
                yield from self.release(bridge=False)
        elif self.hole and not self.run and self.hole.silence == item.silence:
            self.hole.missing += item.missing
        else:
            yield from self.release(bridge=True)
            # A break makes the ping gate forget the noise, so it is spared those of a few samples.
            is_brief = self.pings and item.missing <= self.length
            is_alone = (self.run >= self.alone and not is_brief) or (
                self.has_broken and not self.run
            )
            self.hole, self.run, self.has_broken = item, 0, False
            if is_alone:
                yield from self.release(bridge=False)
        if self.hole and self.hole.silence is not None and self.hole.missing >= self.alone:
            yield from self._filling(self.hole.missing, self.hole.silence)  # a live source is mute
            self.hole.missing = 0

    def release(self, bridge: bool) -> Iterator[NDArray]:
        hole, after = self.hole, self.after
        self.hole, self.after = None, []
        if hole:
            is_brief = 0 < hole.missing <= self.length // (1 if self.pings else 4)
            is_short = 0 < hole.missing <= 2 * self.run or is_brief
            if bridge and hole.silence is not None:
                yield from self._filling(hole.missing, hole.silence)
            elif (bridge and is_short) or (self.pings and is_brief):
                yield self._bridge(hole.missing, self._level(after))
            else:
                self.has_broken, self.predictor = True, Predictor(self.channels)
                yield Gap.of(hole.missing, self.channels, self.format)
        for block in after:
            self.predictor.hear(block)
            yield block

    def _bridge(self, count: int, level: NDArray) -> NDArray:
        rows = self.predictor.predict(count, level)
        self.predictor.hear(rows)
        if self.format.startswith("int"):
            rows = rows.round().clip(np.iinfo(self.format).min, np.iinfo(self.format).max)
        return rows.astype(self.format)

    def _level(self, blocks: list[NDArray]) -> NDArray:
        """Each channel's offset. A hole at any other level would click."""
        for block in blocks:
            self.averaged = min(self.averaged + len(block), max(16 * self.length, len(block)))
            self.level += (
                np.nan_to_num(block.mean(axis=0) - self.level) * len(block) / self.averaged
            )
        return self.level

    def _filling(self, count: int, value: ArrayLike) -> Iterator[NDArray]:
        step = block_length(self.channels)
        for start in range(0, count, step):
            yield np.full((min(step, count - start), self.channels), value, self.format)


def mended(blocks: Iterable[NDArray], settings: PipelineSettings) -> Iterator[NDArray]:
    """The blocks, with a Gap for each lone gap or dropout, and the other holes filled."""
    if not settings.is_filtered:
        yield from blocks
        return
    mender = _Mender(settings)
    for item in _holes(blocks, with_dropouts=not settings.pings):
        yield from mender.take(item)
    yield from mender.release(bridge=True)
