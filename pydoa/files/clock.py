"""A sample rate and gaps from time stamps, which may be rounded or may jitter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pydoa.demodulator import Gap

_LEAP = 2.5  # times the longest usual step, from where a step is a gap however the stamps jitter
_STEADY = 0.01  # the share by which the rate may wander

Times = NDArray[np.float64]


def _resolution(times: Times) -> float:
    """The coarsest power of ten that the stamps at either end are rounded to."""
    distinct = times[1:][np.diff(times) != 0]
    units = 10.0 ** np.arange(3, -16, -1)

    def of(values: Times) -> float:
        steps = values[:, None] / units
        is_whole = (abs(steps - steps.round()) <= 1e-6 + 4e-16 * abs(steps)).all(axis=0)
        return float(units[(is_whole & (units <= np.ptp(times)))].max(initial=0))

    return max(of(distinct[:20]), of(distinct[-20:]))


def _slope(counts: NDArray, times: Times) -> tuple[float, float]:
    """Of the line through the stamps, and the most by which one is off it."""
    x, y = counts - counts.mean(), times - times[0]
    slope = float(x @ y / (x @ x))
    return slope, float(np.ptp(y - slope * x) / 2)


@dataclass(frozen=True)
class Clock:
    period: float  # from one sample to the next, in the stamps' unit

    @classmethod
    def of(cls, times: Times, digits: float = math.inf, period: float | None = None) -> Clock:
        """From the first stamps. `digits` is the value of the last digit that they were printed
        with, and `period` is what the file or the user says, to settle a doubt."""
        steps = np.diff(times)
        if np.count_nonzero(steps > 0) <= np.count_nonzero(steps < 0):
            raise ValueError("the time does not rise from row to row, so it gives no sample rate")
        usual = max(np.quantile(steps, 0.99, method="lower"), np.median(steps[steps > 0]))
        leaps = np.flatnonzero((steps > _LEAP * usual) | (steps < -_LEAP * usual))
        times = max(np.split(times, leaps + 1), key=lambda run: len(run) * (np.ptp(run) > 0))
        steps, unit = np.diff(times), min(_resolution(times), digits)

        # Either every row is there and the stamps are rounded, or the steps are whole periods.
        even, miss = _slope(np.arange(len(times)), times)
        readings = [even] if miss <= 0.6 * unit else []
        short = steps[steps <= np.median(steps) + 1.01 * unit * (np.median(steps) > 1.5 * unit)]
        short = steps[steps <= 1.3 * np.median(steps)] if unit < 0.1 * short.mean() else short
        if short.mean() > 0:
            counts = (steps / short.mean()).round()
            counted, _ = _slope(np.cumsum([0, *counts]), times)
            if counts.min() >= 1 and abs(steps - counts * counted).max() <= max(
                unit, 0.3 * counted
            ):
                readings.append(counted)
        if len(readings) == 2 and readings[0] > 1.002 * readings[1]:
            if not period:
                raise ValueError(
                    f"the times fit a rate of {1 / readings[0]:.6g} with rounding, and one of "
                    f"{1 / readings[1]:.6g} with rows missing: give the right one with --rate"
                )
            return cls(min(readings, key=lambda reading: abs(reading - period)))
        if not readings and miss > 2 * _LEAP * usual:
            raise ValueError("the times are not evenly spaced: resample the recording first")
        return cls(readings[-1] if readings else even)

    def _longest_step(self, times: Times, steps: Times) -> float:
        """That is no gap. A gap shortens no step, so the short ones show the jitter."""
        shortest, middle = np.quantile(steps, [0.01, 0.5], method="higher")
        slack = max(
            self.period / 2, 0.99 * _resolution(times), 2 * (self.period - max(shortest, 0))
        )
        if middle < self.period / 2 and (ticks := steps[steps > self.period]).size:
            slack = max(slack, _LEAP * float(np.median(ticks)))  # rows share a stamp
        return self.period + slack

    def cut(self, pieces: Iterable[tuple[Times, NDArray]]) -> Iterator[NDArray]:
        """The blocks, with a gap wherever their stamps jump."""
        last = None
        for times, block in pieces:
            if not len(times):
                continue
            times = np.concatenate([[times[0] - self.period if last is None else last], times])
            steps, last = np.diff(times), times[-1]
            if abs(steps - self.period).max() < _STEADY * self.period:
                yield block
                continue
            longest = self._longest_step(times, steps)
            jumps = np.flatnonzero((steps > longest) | (steps < -longest))
            missing = np.maximum((steps[jumps] / self.period).round() - 1, 0)
            forward = steps[steps >= -longest]
            expected = (len(forward) + missing.sum()) * self.period
            if abs(forward.sum() - expected) > _STEADY * len(steps) * self.period + 2 * longest:
                raise ValueError(f"the sample rate changes, before the time {last:g}")
            for n, run in enumerate(np.split(block, jumps)):
                if n:
                    yield Gap.of(missing[n - 1], block.shape[1], block.dtype)
                yield run
