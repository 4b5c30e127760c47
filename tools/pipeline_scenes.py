"""Pings, and sources that move, worked out from time delays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.signal import fftconvolve

from pydoa.array import Array
from pydoa.pipeline import PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import benchmark, direction

SPEED = 1500.0


@dataclass(frozen=True)
class Pinger:
    """A tone burst of unit amplitude at a half-wavelength 2 x 2 array. Times are in seconds."""

    frequency: float = 30e3
    sample_rate: float = 192e3
    length: float = 4e-3
    ramp: float = 0.0
    offset: float = 0.0  # of the tone from the frequency that the pipeline is given
    snr_db: float = 30.0  # in the pipeline's band
    echo_db: float = -3.0
    echo_delay: float = 1e-3
    reverberation: float = 0.1  # the time in which it falls by 30 dB
    reverberation_db: float = -10.0  # at its start, which is the echo's

    @property
    def array(self) -> Array:
        return Array.ura(2, 2, SPEED / self.frequency / 2)

    def settings(self, track: bool = False) -> PipelineSettings:
        estimator = Settings(self.array, frequency=self.frequency, speed=SPEED)
        return PipelineSettings(estimator, "float32", self.sample_rate, pings=True, track=track)

    def noise(self, rng: Generator, seconds: float) -> NDArray[np.float32]:
        share = 4 * self.settings().band.noise_bandwidth / self.sample_rate
        shape = round(seconds * self.sample_rate), 4
        return rng.standard_normal(shape, np.float32) * float(
            10 ** (-self.snr_db / 20) / share**0.5
        )

    def burst(self, time: NDArray[np.float64]) -> NDArray[np.complex128]:
        envelope = np.clip(np.minimum(time, self.length - time) / max(self.ramp, 1e-12), 0, 1)
        return envelope * np.exp(2j * np.pi * (self.frequency + self.offset) * time)

    def record(
        self, rng: Generator, azimuth: float, elevation: float, onset: float, seconds: float
    ) -> NDArray[np.float32]:
        """One ping that reaches the array's centre at `onset`, with its echo from the surface."""
        samples = self.noise(rng, seconds)
        time = np.arange(len(samples))[:, None] / self.sample_rate - onset
        positions = self.array.positions - self.array.positions.mean(axis=0)
        echo = 10 ** (self.echo_db / 20) * np.exp(2j * np.pi * rng.random())
        mirrored = elevation + rng.uniform(5, 40)
        field = self.burst(time + positions @ direction(azimuth, elevation) / SPEED)
        field += echo * self.burst(
            time - self.echo_delay + positions @ direction(azimuth, mirrored) / SPEED
        )
        if self.reverberation:
            field += self._reverberation(rng, time[:, 0] - self.echo_delay, positions)
        return samples + field.real.astype(np.float32)

    def _reverberation(
        self, rng: Generator, time: NDArray[np.float64], positions: NDArray[np.float64]
    ) -> NDArray[np.complex128]:
        """Copies of the burst from six directions, at all delays, each with a random weight."""
        burst = self.burst(np.arange(self.length * self.sample_rate) / self.sample_rate)
        level = self.reverberation_db - 30 * np.maximum(time, 0) / self.reverberation
        envelope = (time >= 0) * 10 ** (level / 20) / np.sqrt(12 * len(burst))
        weights = rng.standard_normal((len(time), 12)).view(complex) * envelope[:, None]
        waves = fftconvolve(weights, burst[:, None], axes=0)[: len(time)]
        towards = direction(rng.uniform(-90, 90, 6), rng.uniform(-60, 60, 6))
        return waves @ np.exp(2j * np.pi * self.frequency * towards @ positions.T / SPEED)


def moving(
    rng: Generator, azimuth: ArrayLike, elevation: ArrayLike, **changes: object
) -> Iterator[NDArray[np.complex64]]:
    """Blocks of 50 snapshots at the benchmark's array, for angles shaped (frames, sources)."""
    for az, el in zip(*np.broadcast_arrays(azimuth, elevation), strict=True):
        scene = benchmark(azimuth=az, elevation=el, **changes)
        yield scene.snapshots(rng).T.astype(np.complex64)
