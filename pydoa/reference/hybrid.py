"""The methods network and hybrid: the network proposes, and the likelihood has the last word."""

from __future__ import annotations

import numpy as np

from pydoa.network.choice import shipped
from pydoa.network.model import TOP
from pydoa.reference import network
from pydoa.reference.detect import Model
from pydoa.reference.fit import Fit, Frame, waves_at
from pydoa.reference.kernels import Matrix
from pydoa.reference.learn import NO_WAVES, grow, learn, settle
from pydoa.reference.manifold import lifted
from pydoa.reference.view import View

EDGE = 0.05  # beamwidths past the trained field that still count as in it
MOST_MISSED = 0.02  # of the energy, that the network may leave and the loop explain
WIDEST_POWERS = 12  # strongest over weakest; a network is trained on up to 9
CLEAN_FIT, LEAST_GAIN = 4e-4, 1.28


def _hold(frame: Frame, waves: Matrix) -> Model:
    return Model(Fit(frame, waves, Fit(frame, waves, 0).noise))


def _share_left(model: Model) -> float:
    return float(np.clip(model.left / model.frame.total, 1e-6, 1))


def _bar(model: Model) -> float:
    """The energy that one of its sources must explain."""
    return model.threshold * max(model.level, model.frame.rounding) if model.count else 0


def _beats(a: Model, b: Model, least: int) -> bool:
    return b.left - a.left > _bar(a) * max(a.count - b.count, least)


def _splitting(model: Model) -> Matrix:
    """A close pair leaves a residual along its steering vector's first two derivatives."""
    fit, frame = model.fit, model.frame
    noise = _share_left(model) * frame.total / fit.freedom
    phases = 2j * np.pi * frame.manifold.positions[:, :1]

    def along(slopes: Matrix) -> Matrix:
        whole = np.sum(abs(slopes) ** 2, axis=0)
        length = np.maximum(np.sum(slopes.conj() * (fit.projector @ slopes), 0).real, 1e-4 * whole)
        shared = np.sum(slopes.conj() * (fit.cross @ fit.root), axis=0)
        return shared / np.sqrt(length * noise * fit.powers)

    tilt, bend = along(phases * fit.steering), along(phases**2 * fit.steering)
    return np.c_[abs(tilt.imag) / 4, (bend.real + 4) / 8, abs(bend.imag) / 4]


class Proposer:
    """A model on an array that fits it. The model's field becomes the view, if there is none."""

    def __init__(self, view: View) -> None:
        manifold = view.manifold
        self.settings = manifold.settings
        self.model = self.settings.model or shipped()
        self.design = design = self.model.design
        along, working = manifold.positions[:, 0], np.flatnonzero(manifold.working)
        self.sensors = working[np.argsort(along[working])]
        self.scale = np.ptp(design.positions) / np.ptp(along[working])  # of the model's sines
        self.length = np.sqrt(12) * manifold.spread[0] * self.scale
        self.low, high = np.sin(np.radians(design.field))
        self.beamwidths = (high - self.low) * self.length
        angle = int(manifold.line == "vertical")
        if view.half[angle] >= (180, 90)[angle]:
            middle = np.radians(np.mean(design.field))
            view.middle[angle] = view.describe(np.array([np.sin(middle), 0, np.cos(middle)]))[0][
                angle
            ]
            view.half[angle] = np.ptp(design.field) / 2

    def _places(self, model: Model) -> Matrix:
        """In beamwidths above the field's low edge."""
        return (model.fit.waves["u"][:, 0] / self.scale - self.low) * self.length

    def _outside(self, model: Model) -> bool:
        places = self._places(model)
        return bool(np.any((places < -EDGE) | (places > self.beamwidths + EDGE)))

    def _stands_out(self, model: Model) -> bool:
        """Chernoff's bound on the share of noise that such a model explains, wherever it lies."""
        n, left = model.frame.active, _share_left(model)
        a, b = 1.5 * model.count, n - 1.5 * model.count
        if left * n >= b:
            return False
        ways = np.maximum((1 + self.beamwidths) / np.arange(1, model.count + 1), 1).prod()
        chance = (n * (1 - left) / a) ** a * (n * left / b) ** b * ways
        return bool(chance < self.settings.false_alarm)

    def _better_of_two_starts(self, first: Model) -> Model:
        frame = first.frame
        second = grow(settle(frame, NO_WAVES))
        if frame.snapshots >= 2 or self._outside(second):
            second = learn(frame, second.fit.waves)
        more, fewer = (first, second) if first.count > second.count else (second, first)
        return more if _beats(more, fewer, 0) else fewer

    def _proposal(self, outputs: Matrix, count: int) -> Matrix:
        angles = np.clip(self.design.decode(outputs, count), *self.design.field)
        sines = np.clip(np.sin(np.radians(angles)) * self.scale, -1, 1)
        return waves_at(lifted(np.outer(sines, [1, 0])))

    def learn(self, frame: Frame) -> Model:
        if frame.active < len(self.sensors):
            return learn(frame)
        column = frame.raw[self.sensors, np.argmax(np.diag(frame.raw).real)]
        outputs = network.outputs(self.model, column[None])[0]
        waves = self._proposal(outputs, self.settings.sources or int(self.design.decode(outputs)))
        if self.settings.method == "network":
            return self._alone(_hold(frame, waves))
        looped = self._better_of_two_starts(grow(settle(frame, waves)))
        if frame.snapshots < 2:
            looped = self._choose_count(outputs, looped)
        return _hold(frame, looped.fit.waves)

    def _alone(self, proposed: Model) -> Model:
        frame, single = proposed.frame, proposed.frame.snapshots < 2
        check = grow(settle(frame, proposed.fit.waves))
        if single:
            backed = bool(self.settings.sources or self._stands_out(proposed) or check.count)
        else:
            check = self._better_of_two_starts(check)
            backed = check.count == proposed.count
        missed = max(proposed.left - check.left, 0)
        uneven = check.count and check.fit.powers.max() > WIDEST_POWERS * check.fit.powers.min()
        untrained = self._outside(check) or (uneven and not self.settings.sources)
        if not backed or untrained or missed > MOST_MISSED * frame.total + _bar(check):
            return _hold(frame, (self._better_of_two_starts(check) if single else check).fit.waves)
        proposed.levels += 2 * frame.snapshots * missed / proposed.count
        return proposed

    def _fit(self, proposed: Model, looped: Model) -> Model:
        """The better fit for the count: the network's refined, or the loop's."""
        fit = settle(proposed.frame, proposed.fit.waves, proposed.fit.noise)
        if looped.count == fit.count and not self._outside(looped) and looped.left < fit.left:
            fit = looped
        elif self._outside(fit):
            fit = proposed
        return _hold(fit.frame, fit.fit.waves[np.argsort(fit.fit.waves["u"][:, 0])])

    def _judge(self, scores: Matrix, proposals: list[Model], fits: list[Model]) -> int:
        if not self.model.judge.layers:
            return int(np.argmax(scores))
        shares, fewer_left = [], 1.0
        for score, proposed, model in zip(scores, proposals, fits, strict=True):
            left, fit, sensors = _share_left(model), model.fit, model.frame.active
            gains = np.log(np.array([fewer_left, _share_left(proposed)]) / left)
            shares += [1 + np.log(left) / 14, *(gains + 0.5) / 4, (scores.max() - score) / 10]
            gaps = np.diff([-0.25, *self._places(model), self.beamwidths + 0.25])
            gaps = np.sqrt(np.maximum(gaps, 0)) / 2
            powers = (np.log(np.maximum(fit.powers * sensors / model.frame.total, 1e-3)) + 6) / 8
            obscured = np.log(fit.variances * sensors) / 8
            shares += [*np.c_[gaps[:-1], powers, obscured, _splitting(model)].flat, gaps[-1]]
            fewer_left = left
        inputs = TOP * np.pad(np.clip(shares, 0, 1), (0, self.design.evidence - len(shares)))
        sums = network.forward(self.model.judge, network.quantise(inputs))
        return int(np.argmax((sums * self.model.judge.scales)[: len(fits)]))

    def _choose_count(self, outputs: Matrix, looped: Model) -> Model:
        known, most = self.settings.sources, self.design.sources
        counts = [known] if known else range(1, most + 1)
        proposals = [_hold(looped.frame, self._proposal(outputs, count)) for count in counts]
        fits = [self._fit(proposed, looped) for proposed in proposals]
        n = 0 if known else self._judge(outputs[:most], proposals, fits)
        # Where the fit is clean enough to show that a strong source is a pair, it must.
        while n and _share_left(fits[n - 1]) < min(CLEAN_FIT, LEAST_GAIN * _share_left(fits[n])):
            n -= 1
        fit = fits[n]
        if self._outside(looped) and looped.count <= fit.count:
            stands = _beats(fit, looped, 1)
        elif looped.count >= (known or 1):
            stands = not _beats(looped, fit, 1)
        else:
            stands = bool(known) or self._stands_out(fit)
        return fit if stands else looped
