"""Finds the sensors that are dead, stuck or miswired."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pydoa.reference.detect import Model
from pydoa.reference.equalise import equalise
from pydoa.reference.fit import Fit, Frame
from pydoa.reference.kernels import Matrix, adjoint

FEW_SNAPSHOTS = 4


def _median(values: Matrix) -> float:
    return float(np.sort(values)[len(values) // 2])


def _distortion(model: Model) -> float:
    """The share of the signal that is misfit, or that only coherent sources explain."""
    energies = np.maximum(np.diag(model.fit.explained).real - model.level, 0)
    waves = energies[~model.fit.echoes].sum()
    return 1 - waves / (energies.sum() + model.misfit * model.fit.freedom) if waves > 0 else 1


def _may_be_reversed(model: Model) -> bool:
    frame = model.frame
    small = 3 + frame.manifold.angles <= frame.active <= 12
    if (
        not (small and frame.snapshots >= FEW_SNAPSHOTS and model.count)
        or _distortion(model) < 0.15
    ):
        return False
    powers = np.diag(frame.covariance).real[frame.used] / frame.weights[frame.used] ** 2
    return model.fits_poorly or np.mean(powers**2) < 1.25 * np.mean(powers) ** 2


@dataclass
class Faults:
    dead: list[int] = field(default_factory=list)
    misfit: str | None = None
    suspects: list[int] = field(default_factory=list)

    def blame(self, misfit: str, *sensors: int) -> None:
        if not self.suspects or (self.misfit == "unknown" and misfit != "unknown"):
            self.misfit, self.suspects = misfit, list(sensors)


class Sensors:
    """The state of each sensor during one estimate."""

    def __init__(self, frame: Frame, clipped: Matrix) -> None:
        self.clipped = clipped
        self.weights = frame.manifold.working.astype(float)
        self.stuck = self.suspect = np.zeros(len(clipped), bool)
        self._leave_out(clipped, minority=True)
        if frame.data is not None and frame.data.shape[1] >= FEW_SNAPSHOTS:
            self.stuck = self._leave_out(np.all(frame.data == frame.data[:, :1], axis=1), True)
        powers = np.diag(frame.raw).real
        quiet = 0.01 if frame.manifold.working.sum() > 4 else 0.001
        share = quiet if frame.snapshots >= FEW_SNAPSHOTS else 1e-8
        self.suspect = self._leave_out(powers <= share * _median(powers[self.weights > 0]), False)

    def _leave_out(self, marks: Matrix, minority: bool) -> Matrix:
        marks, working = marks & (self.weights > 0), np.sum(self.weights > 0)
        marks &= 2 * marks.sum() < working if minority else working - marks.sum() >= 2
        self.weights = np.where(marks, 0, self.weights)
        return marks

    def _without_outliers(self, model: Model) -> Frame | None:
        errors = model.coherent / model.fit.sensor_freedom**2
        outliers = errors > max(20 * _median(errors[model.frame.used]), 0.4 * model.signal)
        if not (model.count and model.fit.freedom >= 4 and outliers.any()):
            return None
        self.weights = model.frame.weights
        self.suspect = self.suspect | self._leave_out(outliers, minority=False)
        return replace(model.frame, weights=self.weights)

    def learn(self, frame: Frame, learn: Callable[[Frame], Model]) -> Model:
        """Learns a model, and again for as long as it shows up more sensors."""
        model = learn(replace(frame, weights=self.weights))
        for _ in range(5):
            if not (better := self._without_outliers(model) or equalise(model)):
                break
            model = learn(better)
        if not _may_be_reversed(model):
            return model
        signs = 1 - 2 * np.eye(len(self.weights))[model.frame.used]
        trials = sorted((learn(replace(model.frame, signs=s)) for s in signs), key=_distortion)
        best, second = map(_distortion, trials[:2])
        return trials[0] if best < _distortion(model) / 3 and 2 * best + 0.01 < second else model

    def diagnose(self, model: Model, faults: Faults) -> None:
        """Compares each suspect with what the other sensors predict at its place."""
        frame = model.frame
        faults.dead += np.flatnonzero(self.stuck).tolist()
        for sensor in np.flatnonzero(frame.signs < 0).tolist():
            faults.blame("reversed", sensor)
        if not self.suspect.any():
            return
        plain = replace(frame)
        plain.whitener = np.diag(frame.used).astype(complex)
        fit = Fit(plain, model.fit.waves, 0, model.fit.ridges)
        predictor = frame.plain_steering(fit.waves) @ adjoint(fit.basis @ fit.root)
        raw = np.outer(frame.signs, frame.signs) * frame.raw
        predicted = np.diag(predictor @ raw @ adjoint(predictor)).real
        gains = raw @ adjoint(predictor) / np.maximum(predicted, frame.rounding)  # m's, as sensor n
        noise, suspects = model.level * frame.noise_scale, np.flatnonzero(self.suspect).tolist()
        for m in suspects:
            gain, observed = gains[m, m], raw[m, m].real
            unexplained = max(observed - abs(gain) ** 2 * predicted[m], noise)
            telling = predicted[m] * frame.snapshots > 30 * unexplained and abs(gain - 1) >= 0.5
            twins = [n for n in suspects if max(abs(gains[m, n] - 1), abs(gains[n, m] - 1)) < 0.5]
            if predicted[m] + noise <= 0.25 * frame.total / frame.active:
                continue
            if observed < 0.1 * (predicted[m] + noise) or (
                telling and not twins and abs(gain) ** 2 < 0.1
            ):
                faults.dead.append(m)
            elif telling and twins:
                faults.blame("swapped", m, twins[0])
            elif telling:
                faults.blame("reversed" if abs(gain + 1) < 0.5 else "unknown", m)
