"""A conditioned frame, and the fit of given directions to it.

M sensors give L snapshots with covariance R. K sources have the steering vectors A. Z is the basis
of the posterior (9), H = I - Z Z^H takes the sources out, and E = H R H is the residual.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pydoa.reference.kernels import Matrix, adjoint, grid_criterion, inner, posterior
from pydoa.reference.manifold import Manifold

WAVE = np.dtype([("u", float, 3), ("stretch", float), ("prior", float)])
ROUNDING = 1e-6  # single precision's floors are kept, so that noiseless data is judged alike


def waves_at(directions: Matrix) -> Matrix:
    """stretch is a source's frequency over the carrier's; prior, the noise power over its own."""
    return np.array([(u, 1, 0) for u in np.reshape(directions, (-1, 3))], WAVE)


@dataclass
class Frame:
    """The sensors' calibrated data, and the weights by which it is conditioned."""

    manifold: Manifold
    raw: Matrix  # the covariance
    snapshots: float  # independent ones
    weights: Matrix  # zero for a sensor that is left out
    signs: Matrix
    data: Matrix | None = None  # the snapshots themselves, if they were given
    bandwidth: float = 0
    trusted: int = 0  # sources that the noise is next measured with, at least

    def __post_init__(self) -> None:
        settings = self.settings = self.manifold.settings
        self.follows_paper = settings.method in ("dichotomy", "zoom-fft")
        self.used = self.weights > 0
        self.active = int(self.used.sum())
        self.weights = self.weights * np.sqrt(self.active / np.sum(self.weights**2))
        self.whitener = np.diag(self.weights).astype(complex)
        self.noise_scale = np.mean(self.weights[self.used] ** -2.0)
        if settings.noise is not None:
            self._whiten()
        self.conditioner = self.whitener * self.signs
        self.covariance = self.conditioner @ self.raw @ adjoint(self.conditioner)
        self.total = np.trace(self.covariance).real
        self.rounding = ROUNDING * np.diag(self.raw).real @ self.weights**2 / self.active

    def _whiten(self) -> None:
        channels, gains = self.settings.channel_map, self.settings.calibration
        noise = self.settings.noise[np.ix_(channels, channels)]
        power = np.diag(noise).real
        mean = power[self.manifold.working].mean()
        noise = noise + np.diag(np.where(power < ROUNDING * mean, mean, 4 * ROUNDING * power))
        factors = (self.signs / (1 if gains is None else np.where(self.used, gains, 1)))[self.used]
        noise = np.outer(factors, factors.conj()) * noise[np.ix_(self.used, self.used)]
        power = np.diag(noise).real.mean()
        inverse = np.linalg.inv(np.linalg.cholesky(noise + ROUNDING * power * np.eye(self.active)))
        scale = np.sqrt(self.active) / np.linalg.norm(inverse)
        self.whitener[np.ix_(self.used, self.used)] = scale * inverse
        self.noise_scale = power / scale**2

    def plain_steering(self, waves: Matrix) -> Matrix:
        return np.exp(2j * np.pi * self.manifold.positions @ waves["u"].T * waves["stretch"])

    def steering(self, waves: Matrix) -> Matrix:
        return self.whitener @ self.plain_steering(waves)

    def slopes(self, waves: Matrix, changes: Matrix) -> Matrix:
        """The derivative of each steering vector along a change of its direction."""
        phases = 2 * np.pi * self.manifold.positions @ changes.T * waves["stretch"]
        return self.whitener @ (1j * phases * self.plain_steering(waves))


class Fit:
    """By default the prior is just strong enough to keep pairs of sources from cancelling."""

    def __init__(
        self, frame: Frame, waves: Matrix, noise: float, ridges: Matrix | float | None = None
    ) -> None:
        self.frame, self.waves, self.count = frame, waves, len(waves)
        ridges = self.ridge(frame, noise) if ridges is None else ridges
        self.ridges = np.maximum(ridges, np.full(self.count, ROUNDING * frame.active))
        self.steering = frame.steering(waves)
        self.root, self.basis = posterior(self.steering, self.ridges)
        self.projector = np.eye(len(self.basis)) - self.basis @ adjoint(self.basis)
        self.explained = inner(self.basis, frame.covariance @ self.basis)
        self.cross = self.projector @ frame.covariance @ self.basis
        self.waveform = inner(self.root, self.explained @ self.root)  # of the posterior means
        self.powers = np.maximum(np.diag(self.waveform).real, 1e-6 * frame.rounding)
        self.variances = np.sum(abs(self.root) ** 2, axis=0)
        self.cost = frame.total - np.trace(self.explained).real
        self.freedom = frame.active - self.count
        self.noise = max((self.cost - self.ridges @ self.powers) / self.freedom, frame.rounding)

    @staticmethod
    def ridge(frame: Frame, noise: float) -> float:
        return float(noise * frame.active / (frame.total * np.sqrt(frame.snapshots)))

    @cached_property
    def residual(self) -> Matrix:
        return self.projector @ self.frame.covariance @ self.projector

    @cached_property
    def left(self) -> float:
        return max(np.trace(self.residual).real, 0)

    @property
    def sensor_freedom(self) -> Matrix:
        """The share of each sensor's own error that stays in its residual."""
        return np.maximum(np.diag(self.projector).real, 0.02)

    @property
    def signal_shares(self) -> Matrix:
        """Of each fitted waveform's power, what is not noise."""
        return np.maximum(1 - self.noise * self.variances / self.powers, 0.3)

    @property
    def echoes(self) -> Matrix:
        """Whether each source's waveform is much like an earlier source's."""
        alike = 2 * abs(self.waveform) ** 2 > np.outer(self.powers, self.powers)
        return np.tril(alike, -1).sum(axis=1) > 0

    def criterion(self, waves: Matrix) -> Matrix:
        return grid_criterion(self.residual, self.basis, self.frame.steering(waves))

    def free_length(self, waves: Matrix) -> Matrix:
        a = self.frame.steering(waves)
        return np.sum(a.conj() * (self.projector @ a), axis=0).real

    def newton(self) -> tuple[Matrix, Matrix]:
        """Half the cost's descent and Hessian. Coordinate i of source k is number i K + k."""
        angles = self.frame.manifold.angles
        tangents = self.frame.manifold.tangents(self.waves["u"])[:angles]
        slopes = np.hstack([self.frame.slopes(self.waves, tangent) for tangent in tangents])
        descent = np.sum(slopes.conj() * np.tile(self.cross @ self.root, angles), axis=0).real
        signal = self.waveform * np.sqrt(np.outer(self.signal_shares, self.signal_shares))
        outside = self.projector @ slopes
        hessian = (inner(outside, outside) * np.tile(signal.T, (angles, angles))).real
        return descent, hessian + 1e-6 * np.diag(np.diag(hessian) + 1e-3 * self.frame.rounding)
