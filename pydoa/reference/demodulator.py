"""The demodulator in float64: one long low-pass filter on the mixed-down samples."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

Real = NDArray[np.float64]


def _whole(value: float) -> int:
    return int(value * 1.0001)  # the margin keeps round ratios off the step


def _kaiser(length: int, beta: float, cutoff: float = 0.0) -> Real:
    offset = np.arange(length) - (length - 1) / 2
    taps = np.i0(beta * np.sqrt(1 - (2 * offset / length) ** 2)) * np.sinc(2 * cutoff * offset)
    return taps / taps.sum()


def _decimations(total: int) -> list[int]:
    """Stages of at most 32, then one of 5 to 8 that sets the band's edge."""
    last = total if total < 16 else min(range(5, 9 if total < 200 else 6), key=lambda d: total % d)
    stages, left = [], total // last
    while left > 1:
        rest = math.ceil(left / 32)
        stages.append(left // rest)
        left = rest
    return [*stages, last]


class Demodulator:
    """Like `pydoa.demodulator.Demodulator`, but it takes a whole recording at once.

    The channel delay is that of real samples.
    """

    def __init__(
        self,
        sample_rate: float,
        carrier: float,
        bandwidth: float,
        pulses: bool = False,
        channel_delay: float = 0.0,
        real: bool = True,
    ) -> None:
        self.real = real
        self.sample_rate, self.carrier, self.channel_delay = sample_rate, carrier, channel_delay
        image = sample_rate - 2 * carrier
        if pulses and real:
            bandwidth = min(bandwidth, (carrier - 60 * (carrier > 120)) / 2.5, image / 3)
        hum = [abs(carrier - mains) for mains in (50, 60) if mains < sample_rate / 2]
        nearest_hum = min((d for d in hum if d >= 0.6 * bandwidth), default=math.inf)
        stop = min(bandwidth, carrier, image - bandwidth / 2, nearest_hum)
        if not real:
            stop = min(bandwidth, sample_rate / 2)
        if not stop >= 0.55 * bandwidth > 0:
            raise ValueError("the band does not fit between 0 and half the sample rate")

        *early, last = _decimations(_whole(sample_rate / bandwidth / (3 if pulses else 2)) or 1)
        rate = sample_rate / math.prod(early)
        if pulses:
            edge = _kaiser(_whole(2.05 * rate / bandwidth) + 1, 15.5)
        else:
            transition = 1.25 * (stop - bandwidth / 2)
            edge = _kaiser(
                _whole(7.8 * rate / transition) + 1, 12.05, (stop - transition / 2) / rate
            )

        # A filter after a decimation by d equals one before it with its taps d apart.
        self.taps, self.decimation = np.ones(1), 1
        for taps, decimation in [*((_kaiser(6 * d, 16.5), d) for d in early), (edge, last)]:
            combined = np.zeros(len(self.taps) + (len(taps) - 1) * self.decimation)
            for index, tap in enumerate(taps):
                combined[index * self.decimation :][: len(self.taps)] += tap * self.taps
            self.taps, self.decimation = combined, self.decimation * decimation

    def demodulate(self, samples: ArrayLike) -> NDArray[np.complex128]:
        """From (samples, channels) to (channels, snapshots)."""
        x = np.asarray(samples)
        x = x / (-float(np.iinfo(x.dtype).min) if x.dtype.kind == "i" else 1.0)
        if len(x) < len(self.taps):
            return np.zeros((x.shape[1], 0), complex)
        time = np.arange(len(x)) / self.sample_rate
        time = time + self.channel_delay * np.arange(x.shape[1])[:, None]
        mixed = 2 * x.T * np.exp(-2j * np.pi * self.carrier * time) if self.real else x.T
        return sliding_window_view(mixed, len(self.taps), axis=1)[:, :: self.decimation] @ self.taps

    def independent(self, snapshots: int) -> float:
        """n^2 over the sum of the squared correlations between n snapshots of white noise."""
        lags = np.arange(1, snapshots)
        shifts = lags[lags * self.decimation < len(self.taps)] * self.decimation
        overlaps = np.array([self.taps[shift:] @ self.taps[:-shift] for shift in shifts])
        squares = (overlaps / (self.taps @ self.taps)) ** 2
        return float(snapshots / (1 + 2 * (1 - lags[: len(shifts)] / snapshots) @ squares))
