"""Which fitted sources are real. docs/methods.md gives the reasons for each allowance."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, betaln, gammaln

from pydoa.reference.fit import Fit, Frame
from pydoa.reference.kernels import Matrix, adjoint, inner

PLAUSIBLE_MISFIT, HIGHEST_GHOST, SMOOTH_GHOST, DIFFUSE_MARGIN = 0.03, 14, 2, 1.3


@lru_cache(maxsize=4096)
def _peak_ratio(a: float, b: float, edge: float, area: float, false_alarm: float) -> float:
    """The x that a beta-prime field passes with that chance, by its Euler characteristic."""

    def excess(log_x: float) -> float:
        x, n = np.exp(log_x), a + b
        density = np.exp(a * log_x - (n - 1) * np.log1p(x) - betaln(a, b))
        along = edge * np.exp(gammaln(n - 0.5) - gammaln(n)) / np.sqrt(np.pi * x)
        across = area * max((2 * b - 1) * x - (2 * a - 1), 0) / (2 * np.pi * (n - 1) * x)
        return betainc(b, a, 1 / (1 + x)) + density * (along + across) - false_alarm

    low, high = np.log(a / b), np.log(a / b) + 30
    return float(
        np.exp(low if excess(low) < 0 else high if excess(high) > 0 else brentq(excess, low, high))
    )


def threshold(frame: Frame, snapshots: float, dimensions: float, others: int) -> float:
    """How many times the noise power a source must explain, after others were fitted."""
    settings, half_angles = frame.settings, frame.manifold.angles / 2
    recorded = np.inf if settings.noise is None else settings.noise_snapshots or np.inf
    a = max(snapshots / (1 + snapshots / recorded), 1)
    b = a * dimensions - half_angles * others
    if b - half_angles < 0.49:
        return np.inf
    ratio = 1.0
    if settings.false_alarm < 1:
        ratio = dimensions * _peak_ratio(a, b, *frame.manifold.search_size(), settings.false_alarm)
    return ratio / (1 - frame.active / recorded)


def white_threshold(frame: Frame, count: int) -> float:
    return threshold(frame, frame.snapshots, frame.active - count, count - 1)


def least_level(frame: Frame) -> float:
    if frame.follows_paper:
        return frame.rounding * frame.active
    return frame.rounding * (1 if frame.data is None else 1e-3 * frame.active)


class Model:
    """A fit, with the levels of noise and misfit that its sources must stand out from."""

    def __init__(self, fit: Fit) -> None:
        frame = fit.frame
        self.fit, self.frame, self.count, self.left = fit, frame, fit.count, fit.left
        self.guarded = frame.settings.false_alarm < 1
        self.level = max(fit.left / fit.freedom, least_level(frame))
        self.levels = np.full(fit.count, self.level)
        self.dimensions: float = fit.freedom
        self.signal = max(frame.total - fit.left, 0) / frame.active
        self.spread, self.speed_leaks = 0.0, np.zeros(fit.count)
        # A neighbour would move to fill a source's place, and win up to half of its energy back.
        apart = np.minimum(1 / (fit.variances * frame.active), 1) if self.guarded else 1
        self.energies = fit.powers / fit.variances
        self.energies -= np.maximum(self.energies - self.level, 0) * (1 - apart) / 2
        self._find_misfit()
        if self.guarded and fit.count:
            if frame.settings.noise is None:
                self._allow_for_diffuse()
            self._allow_for_stretch()

    def _find_misfit(self) -> None:
        """Regresses the residual on the waveforms. By chance they take K of its L snapshots."""
        fit, snapshots = self.fit, self.frame.snapshots
        loaded = fit.explained + self.frame.rounding * self.frame.active * np.eye(fit.count)
        self.decorrelator = np.linalg.inv(np.linalg.cholesky(loaded))
        self.shared = fit.cross @ adjoint(self.decorrelator)
        self.coherent = np.sum(abs(self.shared) ** 2, axis=1)
        self.misfit_shows = snapshots >= fit.count + 2
        self.misfit = 0.0
        if self.misfit_shows:
            white = (
                max(fit.left - self.coherent.sum(), 0) / (1 - fit.count / snapshots) / fit.freedom
            )
            scatter = white * np.sqrt(fit.count / fit.freedom) / snapshots
            self.misfit = max(fit.left / fit.freedom - white - 2 * scatter, 0)
        self.suspected = self.misfit if self.misfit_shows else self.level

    def _allow_for_diffuse(self) -> None:
        """Fits the residual with white noise and a multiple of isotropic noise."""
        fit, frame, positions = self.fit, self.frame, self.frame.manifold.positions
        diffuse = np.sinc(2 * np.linalg.norm(positions[:, None] - positions, axis=-1))
        bound = abs(diffuse).sum(axis=0).max()
        bar = fit.left * bound * white_threshold(frame, fit.count)
        if (
            np.all(frame.weights == 1)
            and self.energies.min() * (frame.active - bound * fit.count) > bar
        ):
            return
        diffuse *= np.outer(frame.weights, frame.weights)
        outside = fit.projector @ diffuse
        mean = np.trace(outside).real / fit.freedom
        variation = np.trace(outside @ outside).real - fit.freedom * mean**2
        excess = np.sum(diffuse * fit.residual).real - fit.left * mean
        least, most = 1e-5 * np.sum(diffuse**2), self.level / max(mean, 1e-6)
        power = np.clip(excess / max(variation, least), -most, most)
        if variation >= least and excess >= 2 * self.level * np.sqrt(variation / frame.snapshots):
            self.dimensions /= 1 + power**2 * variation / (self.level**2 * fit.freedom)
        filters = fit.basis @ fit.root
        louder = np.maximum(
            np.diag(inner(filters, diffuse @ filters)).real / fit.variances - mean, 0
        )
        # A ghost can take up all that would show such noise, so the fit's own error counts too.
        scatter = self.level * (1 - 1 / white_threshold(frame, fit.count))
        doubt = scatter * (np.sqrt(1 + louder**2 / max(variation, least)) - 1)
        self.levels += np.clip(DIFFUSE_MARGIN * power * louder + doubt, 0, most * louder)

    def _allow_for_stretch(self) -> None:
        """Another frequency or speed leaves a residual along each steering vector's derivative."""
        fit, frame = self.fit, self.frame
        edge = frame.bandwidth / float(frame.settings.frequency or 0) / 2
        radial = frame.slopes(fit.waves, fit.waves["u"])
        leaks = abs(inner(fit.basis @ fit.root, radial)) ** 2 @ fit.powers / fit.variances
        self.spread = edge**2 * np.sum(abs(radial) ** 2 @ fit.powers)
        self.levels += edge**2 * leaks
        self.speed_leaks = 0.15**2 * leaks * (frame.manifold.dimensions == 3)

    @property
    def threshold(self) -> float:
        white = white_threshold(self.frame, self.count)
        if self.dimensions >= self.fit.freedom:
            return white
        coloured = threshold(self.frame, self.frame.snapshots, self.dimensions, 0)
        return max(coloured, white) if coloured < np.inf else white

    @property
    def fit_figure(self) -> float:
        signal = self.signal - self.level * self.count / self.frame.active
        return signal / (signal + self.suspected) if self.count and signal > 0 else 1

    @property
    def fits_poorly(self) -> bool:
        return self.misfit > 0.05 * self.level and self.fit_figure < 0.85

    def unshared_energies(self, waves: Matrix) -> Matrix:
        """The part of the criterion at each wave that follows no fitted source's waveform."""
        shared = np.sum(abs(inner(self.shared, self.frame.steering(waves))) ** 2, axis=0)
        return self.fit.criterion(waves) - shared / self.fit.free_length(waves)

    def _leaks(self) -> Matrix:
        """What a source that has another's waveform must explain beyond the noise."""
        most = HIGHEST_GHOST * max(self.misfit, PLAUSIBLE_MISFIT * self.signal)
        frozen = threshold(self.frame, 1, self.fit.freedom, self.count - 1)
        if frozen < np.inf:
            hidden = 3 * self.level / self.frame.snapshots * self.misfit_shows  # by the noise
            most = np.clip((frozen - self.threshold) * (self.suspected + hidden), 0, most)
        return np.minimum(self.speed_leaks, 0.1 * self.signal * self.frame.active) + most

    def _independence(self) -> Matrix:
        """How many times over each source passes with the others' waveforms projected out."""
        fit, frame, others = self.fit, self.frame, self.count - 1
        if not self.misfit_shows:
            return np.zeros(self.count)
        spare = frame.snapshots - others
        half = self.decorrelator @ inner(fit.basis, fit.steering)
        filters = inner(self.decorrelator, half)
        own = np.sum(abs(half) ** 2, axis=0) / np.sum(abs(filters) ** 2, axis=0)
        noise = np.maximum(self.levels - self.misfit, frame.rounding) * spare / frame.snapshots
        bar = threshold(frame, spare, fit.freedom, others) * noise
        return (own - frame.rounding * frame.active) / bar

    @property
    def prices(self) -> Matrix:
        """The least energy that each source must explain."""
        own = (self.count < 2) | (self._independence() >= 1)
        return self.threshold * self.levels + np.where(own, 0, self._leaks())

    def _strict_margins(self) -> Matrix:
        """A source must be too strong for a leak of channel errors, or have its own waveform."""
        ghost = min(SMOOTH_GHOST * self.suspected, PLAUSIBLE_MISFIT * self.signal)
        loudness = self.fit.powers / max(ghost, 1e-20 * self.frame.rounding)
        strength = self.energies / (self.threshold * self.levels + self._leaks())
        return np.maximum(np.minimum(loudness, strength), self._independence())

    def weakest(self, strict: bool) -> int | None:
        """The source that fails its test by most."""
        if not self.count:
            return None
        bars = self.threshold * self.levels
        margins = self.energies / bars
        if strict and self.count > 1 and self.guarded:
            margins = np.where(margins >= 1, self._strict_margins(), margins)
        return int(np.argmin(margins)) if margins.min() < 1 else None

    def weakest_crowded(self) -> int | None:
        """The weakest of the sources that share a beam with others."""
        crowded = self.fit.variances * self.frame.active > 2
        return int(np.argmin(np.where(crowded, self.energies, np.inf))) if crowded.any() else None
