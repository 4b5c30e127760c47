"""Single snapshots of a line array, as in the second paper, and its measures of success."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.network.model import Design


@dataclass(frozen=True)
class ChannelErrors:
    """Standard deviations of the errors, which are drawn anew for each snapshot."""

    phase: float = 0.0  # degrees
    gain: float = 0.0  # dB
    crosstalk: float | None = None  # dB by which each leak is below the channel it comes from


PERFECT = ChannelErrors()


class Scenes(NamedTuple):
    snapshots: NDArray[np.complex64]  # (scenes, sensors)
    counts: NDArray[np.int64]
    angles: NDArray[np.float32]  # (scenes, largest count), ascending and padded with NaN


def _complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.complex64]:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5


def draw(
    rng: np.random.Generator,
    positions: NDArray[np.float64],
    field: tuple[float, float],
    counts: NDArray[np.int64],
    snr: ArrayLike,
    errors: ChannelErrors = PERFECT,
    spread: float = 0.5,
    uneven: float = 0.0,
) -> Scenes:
    """Sources anywhere in the field, with amplitudes within `spread` of 1 and any phase.

    Positions are in wavelengths, angles in degrees from broadside, and `snr` is 1 over the noise
    power, in dB. In the share `uneven` of the scenes, all sources but one are up to 40 dB weaker,
    and in twice that share the amplitudes fade, by Rayleigh's law.
    """
    present = np.arange(counts.max()) < counts[:, None]
    angles = np.sort(np.where(present, rng.uniform(*field, present.shape), np.nan)).astype("f")
    sines = np.sin(np.radians(np.nan_to_num(angles)))[..., None]
    phases = 2 * np.pi * (sines * positions.astype("f") + rng.random(sines.shape, np.float32))
    amplitudes = (present * rng.uniform(1 - spread, 1 + spread, present.shape)).astype("f")[:, None]
    if uneven:
        loss = np.where(present, rng.uniform(0, 40, present.shape), 40)
        weak = amplitudes[:, 0] * 10 ** ((loss - loss.min(axis=1, keepdims=True)) / -20)
        faded = present * rng.rayleigh(0.5**0.5, present.shape)
        lot = rng.random((len(counts), 1)) / uneven
        amplitudes[:, 0] = np.select([lot < 1, lot < 3], [weak, faded], amplitudes[:, 0])
    y = (amplitudes @ np.cos(phases) + 1j * (amplitudes @ np.sin(phases)))[:, 0]
    y += 10 ** (np.reshape(snr, (-1, 1)) / -20) * _complex_normal(rng, y.shape)
    if errors != PERFECT:
        # The sum of a channel's independent Gaussian leaks is one Gaussian.
        others = np.sum(np.abs(y) ** 2, axis=1, keepdims=True) - np.abs(y) ** 2
        y *= 10 ** (rng.normal(0, errors.gain, y.shape) / 20)
        y *= np.exp(1j * np.radians(rng.normal(0, errors.phase, y.shape)))
        if errors.crosstalk is not None:
            y += np.sqrt(others * 10 ** (errors.crosstalk / -10)) * _complex_normal(rng, y.shape)
    return Scenes(y, counts, angles)


def nearest_error(angles: NDArray[np.floating], others: NDArray[np.floating]) -> float:
    """The RMS distance from each angle to the nearest of its scene's others.

    From the true angles to the estimates, this is the paper's (3).
    """
    squares = (angles[:, :, None] - others[:, None, :]) ** 2
    return float(np.sqrt(np.mean(np.nanmin(squares, axis=2))))


def evaluate(
    design: Design,
    outputs: Callable[[NDArray[np.complex64]], NDArray[np.floating]],
    snr: float,
    errors: ChannelErrors = PERFECT,
    seed: int = 0,
    size: int = 2000,
) -> tuple[float, float, float]:
    """The share of right counts, and for the most sources, the error (3) and its reverse."""
    rng = np.random.default_rng([seed, 0, 1])  # no block of training has this seed
    mixed, full = (
        draw(rng, design.positions, design.field, counts, snr, errors)
        for counts in (1 + rng.integers(design.sources, size=size), np.full(size, design.sources))
    )
    right = np.mean(design.decode(outputs(mixed.snapshots)) == mixed.counts)
    angles = design.decode(outputs(full.snapshots), design.sources)
    return float(right), nearest_error(full.angles, angles), nearest_error(angles, full.angles)
