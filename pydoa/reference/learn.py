"""The learning loop: scan, add, refine, update the noise, delete."""

from __future__ import annotations

import numpy as np

from pydoa.reference.detect import Model, least_level, white_threshold
from pydoa.reference.fit import Fit, Frame, waves_at
from pydoa.reference.kernels import Matrix
from pydoa.reference.search import find_peaks, refine_by_dichotomy, refine_jointly

MOST_HIDDEN = 4
STARTS = [("peak", 1), ("split", 3), ("split", 2), ("spread", 0), ("peak", 2), ("split", 1)]
STARTS += [("peak", 3), ("split", 4), ("peak", 4), ("spread", 0)]
NO_WAVES = waves_at(np.zeros((0, 3)))


def capacity(frame: Frame) -> int:
    """How many sources are fitted, which may be more than are reported."""
    settings = frame.settings
    wanted = max(8, settings.max_sources, (settings.sources or 0) + 2)
    return min(wanted, 32, int(frame.manifold.working.sum()) - 1)


def refine(fit: Fit) -> Model:
    return Model(refine_by_dichotomy(fit) if fit.frame.follows_paper else refine_jointly(fit))


def settle(frame: Frame, waves: Matrix, noise: float | None = None) -> Model:
    return refine(Fit(frame, waves, frame.total / frame.active if noise is None else noise))


def without(model: Model, source: int) -> Model:
    return settle(model.frame, np.delete(model.fit.waves, source), model.fit.noise)


def _prune(model: Model, strict: bool) -> Model:
    while (source := model.weakest(strict)) is not None:
        model = without(model, source)
    return model


def _merge(model: Model) -> Model:
    """Prunes strictly, and takes out a source whose place a neighbour can fill."""
    model = _prune(model, strict=True)
    if not model.guarded or (source := model.weakest_crowded()) is None:
        return model
    fewer = without(model, source)
    return _merge(fewer) if fewer.left <= model.left + model.prices[source] else model


def _room(model: Model) -> int:
    free = min(capacity(model.frame), model.frame.active - 1) - model.count
    return free if free > 0 and white_threshold(model.frame, model.count + 1) < np.inf else 0


def _hidden(model: Model) -> int:
    """How many failed tests to look past, where sources not yet found can hide each other."""
    others = min(_room(model), max(MOST_HIDDEN, MOST_HIDDEN + 2 - model.count)) - 1
    masked = model.fit.freedom - 1 < others * white_threshold(model.frame, model.count + 1)
    return others if masked else 0


def _propose(model: Model, regardless: bool) -> tuple[Matrix, Matrix]:
    fit, frame = model.fit, model.frame
    ratio = 1 + 0.85 * (white_threshold(frame, fit.count + 1) - 1)
    level = max(fit.left / (fit.freedom - 1 + ratio), least_level(frame))
    least = 0 if regardless else ratio * level
    if frame.follows_paper:
        waves, energies = find_peaks(
            Fit(frame, fit.waves, 0, fit.waves["prior"]), 1, least, model.level
        )
        return waves[energies > least], energies[energies > least]
    waves, energies = find_peaks(fit, _room(model), least, model.level)
    may_echo = energies >= model.misfit * fit.freedom / (MOST_HIDDEN + 1)
    kept = may_echo | (model.unshared_energies(waves) > ratio * (model.level - model.misfit))
    waves, energies = waves[kept], energies[kept]
    while (found := len(waves)) > 1:
        level = max((fit.left - energies.sum()) / (fit.freedom - found), least_level(frame))
        if energies[-1] / level > white_threshold(frame, fit.count + found):
            break
        waves, energies = waves[:-1], energies[:-1]
    return waves, energies


def _add(model: Model, peaks: Matrix, energies: Matrix) -> Fit:
    """Adds the highest peak, and those others that are no sidelobes or aliases."""
    frame, first = model.frame, model.count
    fit = Fit(frame, np.concatenate([model.fit.waves, peaks]), model.fit.noise)
    doubtful = fit.echoes | (abs(np.diag(fit.root)) ** 2 * frame.active > 2)
    doubtful[first:] |= np.diag(fit.explained).real[first:] < 0.6 * energies + 0.4 * model.level
    doubtful[: first + 1] = False
    return Fit(frame, fit.waves[~doubtful], model.fit.noise)


def grow(model: Model) -> Model:
    kept, failures, allowed, left = model, 0, 0, model.left
    for _ in range(2 * capacity(model.frame)):
        if not _room(model):
            break
        allowed = allowed if failures else _hidden(model)
        peaks, energies = _propose(model, regardless=failures < allowed)
        if not len(peaks):
            break
        before, left = model.count, min(model.left, left) if failures else model.left
        model = refine(fit := _add(model, peaks, energies))
        bar = model.threshold * model.levels[-1] if model.count else left
        if fit.count == before + 1 and left - model.left <= bar:
            failures += 1
            if failures > allowed:
                break
            continue
        failures = 0
        if model.count > before and _hidden(model):  # it may have only just passed
            kept = model
            continue
        kept = model = _prune(model, strict=False)
        if model.count <= before and left - model.left <= bar:
            break
    return _merge(kept)


def _restart(best: Model, kind: str, rank: int) -> Model | None:
    frame, waves = best.frame, best.fit.waves
    if kind == "peak":
        peaks = find_peaks(Fit(frame, NO_WAVES, 0), rank + 1, 0, 0)[0][rank:]
        return settle(frame, peaks) if len(peaks) and rank < capacity(frame) else None
    if kind == "split":
        if rank > best.count or 2 * rank > capacity(frame) or 4 * rank > frame.active:
            return None
        pairs, step = np.tile(waves[:rank], 2), min(0.15 / frame.manifold.spread[0], 0.5)
        pairs["u"] = frame.manifold.move(pairs["u"], np.repeat([(step, 0), (-step, 0)], rank, 0))
        return settle(frame, pairs, best.level)
    fit = best.fit
    for stiffness in 0.3, 0.06, 0.012:
        ridge = Fit.ridge(frame, fit.noise) + stiffness * frame.active
        fit = refine_jointly(Fit(frame, waves, fit.noise, ridge), stiffness)
        waves = fit.waves
    return settle(frame, waves, fit.noise)


def learn(frame: Frame, waves: Matrix = NO_WAVES) -> Model:
    """Grows a model; with coherent sources again from elsewhere, until the best is repeated."""
    best, repeats = grow(settle(frame, waves)), 0
    echoes_left = best.suspected > best.level / 2 and best.fit_figure < 0.6
    if frame.follows_paper or not best.guarded or not (best.fit.echoes.any() or echoes_left):
        return best
    for kind, rank in STARTS:
        if (start := _restart(best, kind, rank)) is None:
            continue
        model = grow(start)
        more, noise = model.count - best.count, min(best.level, model.level)
        gain = best.left - model.left - more * (model if more > 0 else best).prices[-1]
        if not more and abs(gain) < 0.1 * noise / frame.snapshots + 1e-3 * max(best.left, noise):
            repeats += 1
            fits = model.misfit == 0 or (repeats > 3 and model.fit_figure > 0.985)
            if fits and model.weakest_crowded() is None:
                return model
        elif gain > 0 and model.count:
            best, repeats = model, 0
    return best
