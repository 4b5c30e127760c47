"""The methods network and hybrid: the network proposes, and the likelihood has the last word."""

from __future__ import annotations

import numpy as np

from pydoa.network.choice import shipped
from pydoa.network.model import TOP
from pydoa.reference import network
from pydoa.reference.frame import Frame, Noise
from pydoa.reference.kernels import Matrix
from pydoa.reference.manifold import lifted, waves_at
from pydoa.reference.model import Model
from pydoa.reference.search import deletions, descend, refine, search, sources
from pydoa.reference.view import View

EDGE = 0.05  # beamwidths past the trained field that still count as in it
MOST_MISSED = 0.02  # of the energy, that the network may leave and the search explain
WIDEST_POWERS = 14  # strongest over weakest; a network is trained on up to 9
JUDGE_WEIGHT = 7  # the most that the judge may add to a count's score


def _share_left(model: Model) -> float:
    return float(np.clip(model.left / model.noise.total, 1e-6, 1))


def _splitting(model: Model) -> Matrix:
    """A close pair leaves a residual along its steering vector's first two derivatives."""
    noise = _share_left(model) * model.noise.total / model.freedom
    phases = 2j * np.pi * model.frame.manifold.positions[model.frame.used, :1]

    def along(slopes: Matrix) -> Matrix:
        whole = np.sum(abs(slopes) ** 2, axis=0)
        length = np.sum(slopes.conj() * (model.projector @ slopes), 0).real.clip(1e-4 * whole)
        shared = np.sum(slopes.conj() * (model.cross @ model.root), axis=0)
        return shared / np.sqrt(length * noise * model.powers)

    tilt, bend = along(phases * model.steering), along(phases**2 * model.steering)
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
            u = np.array([np.sin(middle), 0, np.cos(middle)])
            view.middle[angle] = view.describe(u)[0][angle]
            view.half[angle] = np.ptp(design.field) / 2

    def _places(self, model: Model) -> Matrix:
        """In beamwidths above the field's low edge."""
        return (model.waves["u"][:, 0] / self.scale - self.low) * self.length

    def _outside(self, model: Model) -> bool:
        places = self._places(model)
        return bool(np.any((places < -EDGE) | (places > self.beamwidths + EDGE)))

    def _proposal(self, frame: Frame, outputs: Matrix, count: int) -> Model:
        angles = np.clip(self.design.decode(outputs, count), *self.design.field)
        sines = np.clip(np.sin(np.radians(angles)) * self.scale, -1, 1)
        return Model(Noise.of(frame), waves_at(lifted(np.outer(sines, [1, 0]))))

    def search(self, frame: Frame) -> tuple[Model, float]:
        """The model, and the factor on its variances for what a network's own directions miss."""
        best, known, is_single = search(frame), self.settings.sources, frame.snapshots < 2
        if best.frame.active < len(self.sensors):
            return best, 0
        column = frame.raw[self.sensors, np.argmax(np.diag(frame.raw).real)]
        outputs = network.outputs(self.model, column[None])[0]
        proposed = self._proposal(frame, outputs, known or int(self.design.decode(outputs)))
        seeded = refine(descend(refine(proposed), (sources, deletions)), 1e-7)
        best = seeded if seeded.beats(best) else best
        if self.settings.method == "hybrid":
            return self._choose_count(outputs, best) if is_single else best, 0

        check = seeded if is_single else best
        agrees = check.count == proposed.count and not check.noise.is_shaped
        is_backed = known or check.count if is_single else agrees
        is_uneven = check.count and check.powers.max() > WIDEST_POWERS * check.powers.min()
        missed = max(proposed.left - check.left, 0)
        is_close = missed <= MOST_MISSED * check.noise.total + check.s * frame.ratio(1)
        if is_backed and is_close and not self._outside(check) and (known or not is_uneven):
            return proposed, 2 * frame.snapshots * missed / (proposed.count * proposed.s)
        return best, 0

    def _fit(self, proposed: Model, best: Model) -> Model:
        """The better fit for the count: the network's refined, or the search's."""
        fit = refine(proposed, 1e-7)
        if best.count == fit.count and not self._outside(best) and best.score < fit.score:
            fit = best
        elif self._outside(fit):
            fit = proposed
        return Model(fit.noise, fit.waves[np.argsort(fit.waves["u"][:, 0])])

    def _judge(self, scores: Matrix, proposals: list[Model], fits: list[Model]) -> int:
        if not self.model.judge.layers:
            return int(np.argmax(scores))
        shares, fewer_left = [], 1.0
        for score, proposed, model in zip(scores, proposals, fits, strict=True):
            left, sensors = _share_left(model), model.frame.active
            gains = np.log(np.array([fewer_left, _share_left(proposed)]) / left)
            shares += [1 + np.log(left) / 14, *(gains + 0.5) / 4, (scores.max() - score) / 10]
            gaps = np.diff([-0.25, *self._places(model), self.beamwidths + 0.25])
            gaps = np.sqrt(np.maximum(gaps, 0)) / 2
            powers = (np.log(np.maximum(model.powers * sensors / model.noise.total, 1e-3)) + 6) / 8
            obscured = np.log(model.variances * sensors) / 8
            shares += [*np.c_[gaps[:-1], powers, obscured, _splitting(model)].flat, gaps[-1]]
            fewer_left = left
        inputs = TOP * np.pad(np.clip(shares, 0, 1), (0, self.design.evidence - len(shares)))
        sums = network.forward(self.model.judge, network.quantise(inputs))
        return int(np.argmax((sums * self.model.judge.scales)[: len(fits)]))

    def _choose_count(self, outputs: Matrix, best: Model) -> Model:
        """One snapshot shows the count poorly, so the judge's count has a start on the score."""
        known, most = self.settings.sources or 0, self.design.sources
        counts = [known] if known else range(1, most + 1)
        proposals = [self._proposal(best.frame, outputs, count) for count in counts]
        fits = [self._fit(proposed, best) for proposed in proposals]
        fit = fits[0 if known else self._judge(outputs[:most], proposals, fits)]
        is_inside = not self._outside(best)
        start = JUDGE_WEIGHT if best.count and is_inside else 0
        return (
            fit if (known > best.count and is_inside) or fit.score <= best.score + start else best
        )
