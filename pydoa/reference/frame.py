"""A frame of data, the prices that its size sets, and the shapes that its noise may have."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln

from pydoa.reference.kernels import Matrix, adjoint
from pydoa.reference.manifold import Manifold

UNREACHABLE = 1e4  # nats, the price of a wave that would let the model fit any data


@lru_cache(maxsize=1024)
def _threshold(a: float, b: float, edge: float, area: float, chance: float) -> float:
    """The level that the peak of a beta-prime field passes with the given chance.

    That chance is close to the expected Euler characteristic of the set above the level.
    """

    def miss(y: float) -> float:
        x, n = np.exp(y) * a / b, a + b
        terms = 1 / (b * x - a + 1) + edge / np.sqrt(np.pi * (n - 0.75) * x)
        terms += area * max(2 * (b * x - a) + 1 - x, 0) / (2 * np.pi * (n - 1) * x)
        return a * np.log(x) - (n - 1) * np.log1p(x) - betaln(a, b) + np.log(terms / chance)

    low, high = np.sqrt(1 / a + 1 / b) / 2, 30
    y = low if miss(low) < 0 else high if miss(high) > 0 else brentq(miss, low, high)
    return np.exp(y) * a / b


@dataclass
class Frame:
    manifold: Manifold
    raw: Matrix  # the calibrated covariance R
    snapshots: float  # the independent ones, L
    used: Matrix  # whether each sensor is in the fit
    data: Matrix | None = None  # the snapshots themselves, if they were given

    def __post_init__(self) -> None:
        settings = self.settings = self.manifold.settings
        self.active = int(self.used.sum())
        self.is_strict = settings.false_alarm < 1  # otherwise the paper's rule, p > s, decides
        self.recorded = np.inf if settings.noise is None else float(settings.noise_snapshots or 0)
        self.worth = max(self.snapshots / (1 + self.snapshots / self.recorded), 1)

    def _ratio(self, snapshots: float, count: int) -> float:
        half, left = self.manifold.angles / 2, self.active - count
        b, chance = snapshots * left - half * (count - 1), self.settings.false_alarm
        if b - half < 0.49:
            return np.inf
        return left * _threshold(snapshots, b, *self.manifold.size, chance) if chance < 1 else 1

    def ratio(self, count: int) -> float:
        """How many times the noise power the last of so many sources must explain."""
        return self._ratio(self.worth, count) / (1 - self.active / self.recorded)

    def source_price(self, count: int) -> float:
        """The likelihood that a source gains when it just reaches that ratio."""
        ratio, n = self.ratio(count), self.active - count + 1
        if ratio == np.inf:
            return UNREACHABLE
        return self.snapshots * (n * np.log1p((ratio - 1) / n) - np.log(ratio))

    def path_price(self, count: int) -> float:
        """A path brings only a new signature, which is one snapshot of evidence."""
        nats = (self.active - 1) * np.log1p(self._ratio(1, count) / max(self.active - count, 1))
        return min(nats, UNREACHABLE) * self.is_strict

    def recording(self) -> Matrix:
        """The recorded noise's covariance, in which a dead channel is not a perfect one."""
        channels, gains = self.settings.channel_map[self.used], self.settings.calibration
        noise = self.settings.noise[np.ix_(channels, channels)]
        noise = noise / np.diag(noise).real.mean()
        power = np.diag(noise).real
        noise = noise + np.diag(np.where(power < 1e-6, 1, 4e-6 * power + 1e-6))
        gains = np.ones(self.active) if gains is None else gains[self.used]
        return noise / np.outer(gains, gains.conj())


@dataclass
class Noise:
    """The shape N of the noise: a weighted sum of shared terms, and each sensor's own."""

    frame: Frame
    terms: Matrix  # the covariances of the recording and the patches, at the sensors in use
    weights: Matrix
    own: Matrix
    is_uneven: bool = False
    is_ambient: bool = False

    @classmethod
    def of(cls, frame: Frame, uneven: bool = False, ambient: bool = False) -> Noise:
        """White or recorded noise, or a start for the weights of a more general one."""
        terms = [] if frame.settings.noise is None else [frame.recording()]
        own, weights = 0.01 * (uneven or ambient) if terms else 1.0, [1.0] * len(terms)
        if ambient:
            patches = frame.manifold.patches[:, frame.used][:, :, frame.used]
            terms, weights = [*terms, *patches], weights + [own / len(patches)] * len(patches)
        stack = np.reshape(terms, (-1, frame.active, frame.active))
        return cls(frame, stack, np.array(weights), np.full(frame.active, own), uneven, ambient)

    def __post_init__(self) -> None:
        used = self.frame.used
        shape = np.tensordot(self.weights, self.terms, 1) + np.diag(self.own)
        factor = np.linalg.cholesky(shape)
        self.is_shaped = self.is_uneven or self.is_ambient
        self.whitener = np.linalg.inv(factor)
        self.whitened = self.whitener @ self.frame.raw[np.ix_(used, used)] @ adjoint(self.whitener)
        self.total = np.trace(self.whitened).real
        self.length = np.sum(abs(self.whitener) ** 2)  # of a whitened steering vector, squared
        self.log_det = 2 * np.log(np.diag(factor).real).sum()
        self.level = np.diag(shape).real.mean()
