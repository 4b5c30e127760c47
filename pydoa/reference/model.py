"""A model of a frame, and the one score that every decision compares.

M sensors give L snapshots. The model's covariance is s N + A P A^H: K waves with steering vectors A
and any covariance P, in noise of the shape N and the power s. Everything here is whitened by N. The
span of A has the basis Z = A T^H, in which the waveforms are uncorrelated and have the powers p,
and H = I - Z Z^H takes the waves out. Where each signature is off by a random error of relative
power e, the residual that follows a waveform has v = 1 + e L (p / s - 1) / M times the variance of
noise. The score is the negative log-likelihood in nats, plus the price of all that the model has.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pydoa.reference.frame import Noise
from pydoa.reference.kernels import Matrix, adjoint, inner, posterior
from pydoa.reference.manifold import OFF_SPEED, SPHERICAL

FREEDOM = 7  # the price of a range, a speed or a shape of the noise
PAIR = 2  # the price of the correlation between two sources
USUAL_ERROR, MOST_ERROR = 0.01, 0.15  # the e that costs one nat, and the e that holds an echo
SMOOTH_DIMENSIONS, CLEAR_ERROR = 3, 3  # errors well above the noise have this few dimensions
TRUSTED_SNAPSHOTS = 100  # the patches match real noise about as well as these measure it


class Model:
    def __init__(self, noise: Noise, waves: Matrix) -> None:
        frame = self.frame = noise.frame
        self.noise, self.waves, self.count = noise, waves, len(waves)
        self.freedom = frame.active - self.count
        self.errors_show = frame.snapshots >= self.count + 2
        # Single precision's floor is kept, so that noiseless data is judged alike.
        self.floor = noise.total * (2e-7 if frame.data is None else 1e-9)
        self.steering = noise.whitener @ frame.manifold.steer(waves)[frame.used]
        self.s = self.error = 0.0
        for _ in range(2):  # the first fit finds the s that sets the prior of the second
            self._project()
        self.cost = self._likelihood(self.s, 0)
        surprise = np.maximum(frame.snapshots * self.following / self.s - frame.active + 1, 0)
        if self.errors_show and frame.is_strict and surprise.sum() > FREEDOM / 2:
            s, error = self._fit_errors()
            if (cost := self._likelihood(s, error) + FREEDOM / 2) < self.cost:
                self.s, self.error, self.cost = s, error, cost
        self.v = 1 + self.error * self._exposure(self.s)
        self.powers = self.p @ abs(self.root) ** 2  # of each wave's fitted waveform
        self.variances = np.sum(abs(self.root) ** 2, axis=0)  # the noise in those, over s
        self.cost += frame.snapshots * noise.log_det + sum(self.powers) * noise.length / noise.total

    def _project(self) -> None:
        """The prior gives each wave the whole frame's power, which keeps a pair from cancelling."""
        noise, r = self.noise, self.noise.whitened
        self.ridge = noise.length * max(self.s / (noise.total * self.frame.snapshots), 1e-6)
        root, basis = posterior(self.steering, np.full(self.count, self.ridge))
        p, turn = (part[..., ::-1] for part in np.linalg.eigh(inner(basis, r @ basis)))
        self.p = np.maximum(p, 0) + self.floor
        self.root, self.basis = inner(turn, root), basis @ turn
        self.projector = np.eye(len(r)) - self.basis @ adjoint(self.basis)
        rest = self.projector @ r
        self.cross = rest @ self.basis  # what the residual shares with each waveform
        self.following = np.sum(abs(self.cross) ** 2, axis=0) / self.p
        self.left = max(np.vdot(self.projector, rest).real, 0) + self.floor * self.freedom
        self.s = self._noise_power(self.left)

    def _noise_power(self, energy: float) -> float:
        """The best s. A waveform that is weaker than it counts as noise."""
        totals = energy + np.append(0, np.cumsum(self.p[::-1]))
        return np.min(totals / (self.freedom + np.arange(self.count + 1)))

    def _exposure(self, s: float) -> Matrix:
        return self.frame.snapshots * np.maximum(self.p / s - 1, 0) / self.frame.active

    def energy(self, s: float, error: float) -> float:
        """What stays noise when the errors take their share of what follows the waveforms."""
        taken = self.following @ (1 - 1 / (1 + error * self._exposure(s)))
        return max(self.left - taken, self.floor * self.freedom, 1e-6 * self.left)

    def _cost_of_errors(self, s: float, error: float) -> float:
        excess, n = error * self._exposure(s), self.frame.active - 1
        spared = max(n - SMOOTH_DIMENSIONS, 0) * np.log1p(excess / (1 + CLEAR_ERROR))
        return error / USUAL_ERROR + np.sum(n * np.log1p(excess) - spared)

    def _likelihood(self, s: float, error: float) -> float:
        each = self.energy(s, error) / s + self.frame.active * (np.log(s) - 1)
        each += np.sum(np.log(np.maximum(self.p / s, 1)) + np.minimum(self.p / s, 1))
        if not error:
            return self.frame.snapshots * each
        # An error turns a signature out of the span, where the noise may be less than s.
        turn = (1 - 1 / (1 + error * self._exposure(s))) ** 2 * self.following / self.p
        rest = self.noise.whitened - self.cross / self.p @ adjoint(self.cross)
        beside = np.diag(inner(self.cross, rest @ self.cross)).real / (self.following * self.p)
        each += np.maximum(np.log1p(turn) - turn / (1 + turn) * beside.clip(0) / s, 0).sum()
        return self.frame.snapshots * each + self._cost_of_errors(s, error)

    def _fit_errors(self) -> tuple[float, float]:
        """Alternates between e and s, from the noise that is left if all that follows is error."""
        seen = self.frame.snapshots * self.following / (self.frame.active - 1)
        s = self._noise_power(self.energy(self.s, 1e3))
        error = seen[0] / s / (self._exposure(s)[0] + 1e-6)
        for _ in range(4):
            slopes = self._exposure(s)
            weights = slopes / (1 + error * slopes) ** 2
            error = min(max(weights @ (seen / s - 1) / (weights @ slopes + 1e-20), 0), 1e3)
            s = self._noise_power(self.energy(s, error))
        return s, error

    @cached_property
    def waveforms(self) -> int:
        """How many pass the threshold. The other waves are paths of these."""
        later = range(1, self.count)
        return next((i for i in later if self.p[i] <= self.s * self.frame.ratio(i + 1)), self.count)

    @property
    def signal(self) -> Matrix:
        """P, the covariance of the waves less the noise in it."""
        return adjoint(self.root) * np.maximum(self.p - self.s, 0) @ self.root

    @cached_property
    def score(self) -> float:
        frame, count, sources, kinds = self.frame, self.count, self.waveforms, self.waves["kind"]
        sensors, angles = frame.active, frame.manifold.angles
        price = sum(frame.source_price(k + 1) for k in range(sources))
        for k in range(sources, count):
            most = self._cost_of_errors(self.s, MOST_ERROR) if self.errors_show else np.inf
            price += min(frame.path_price(k + 1), max(most, 2 * frame.source_price(1)))
        if frame.is_strict and sources > 1:
            price += PAIR * (sources - 1) * (count - sources / 2)
            if 2 * self.freedom <= angles * count:  # errors then show only as a correlation
                shared = np.triu(abs(self.signal) ** 2, 1) / np.outer(self.powers, self.powers)
                price += (sensors - 1) * np.log(max(frame.snapshots * shared.max() / 3, 1))
        if frame.is_strict and count > 1 and not self.errors_show:
            # The residual may be all errors, so a path that they could make gives back its gain.
            is_faint = self.powers < min(2 * self.s, 3 * USUAL_ERROR * self.p[0] / sensors)
            own = (self.powers / self.variances)[is_faint]
            price += frame.snapshots * (sensors - 1) * np.log1p(own / self.left).sum()
        is_odd = (kinds == SPHERICAL) | (np.sum(self.waves["u"] ** 2, axis=1) > 1.1)
        price += FREEDOM * np.where(kinds == OFF_SPEED, 2, is_odd).sum()
        shapes = self.noise.is_uneven * ((sensors - 1) / 2 + np.sqrt(sensors - 1))
        shapes += self.noise.is_ambient * (FREEDOM + (angles - 1) * min(sensors / 3, FREEDOM))
        return self.cost + price + shapes * frame.snapshots / frame.worth

    def beats(self, other: Model, margin: float = 0.01) -> bool:
        """Once ambient noise has been found, a source must also stand above the patches' misfit."""
        more = self.waveforms - other.waveforms
        if other.noise.is_ambient and (more > 0 or self.noise.is_ambient):
            margin += more * self.frame.source_price(1) * self.frame.snapshots / TRUSTED_SNAPSHOTS
        return self.score + margin < other.score

    def residual(self, keep_following: bool = False) -> Matrix:
        """H R H, less the channel errors unless they are to be searched for an echo."""
        errors = self.cross * (0 if keep_following else (1 - 1 / self.v) / self.p)
        return self.projector @ self.noise.whitened @ self.projector - errors @ adjoint(self.cross)

    def newton(self) -> tuple[Matrix, float, Matrix]:
        """The Gauss-Newton step shaped (K, 3), the gain it forecasts, and the covariance."""
        frame, share = self.frame, np.maximum(1 - self.s / self.p, 0)
        slopes = self.noise.whitener @ frame.manifold.slopes(self.waves)[frame.used]
        pulls = self.cross * (frame.snapshots * share / self.v / self.s) @ self.root
        gradient = np.sum(slopes.conj() * np.repeat(pulls, 3, axis=1), axis=0).real
        weights = frame.snapshots * (self.p / self.s * share * share.clip(0.3) + 1e-4) / self.v
        information = (adjoint(self.root) * weights @ self.root).repeat(3, 0).repeat(3, 1)
        hessian = (inner(slopes, self.projector @ slopes) * information.T).real
        inverse = np.linalg.inv(hessian + np.diag(1e-9 * np.diag(hessian) + 1e-10))
        step = inverse @ gradient
        return step.reshape(-1, 3), step @ gradient, inverse / 2

    def filters(self) -> Matrix:
        """The rows that give each wave's waveform from a snapshot of the sensors in use."""
        return inner(self.basis @ self.root, self.noise.whitener)
