"""A plain search for the lowest score: try every small change, and keep one that does better."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from pydoa.reference.frame import Frame, Noise
from pydoa.reference.kernels import Matrix, grid_criterion, inner
from pydoa.reference.manifold import FAULT, OFF_SPEED, PLANE, SPHERICAL, waves_at
from pydoa.reference.model import FREEDOM, MOST_ERROR, Model

FEW_SNAPSHOTS = 8  # fewer than these do not show the shape of the noise
FEW_SENSORS = 12  # on these, sources hide each other and a fault can hide a source
LOOK_AHEAD = 4
NO_WAVES = waves_at(np.zeros((0, 3)))


def refine(model: Model, tolerance: float = 0.01) -> Model:
    """Takes Gauss-Newton steps on all the waves, shortened until they lower the cost."""
    for _ in range(40 if model.count else 0):
        step, gain, _ = model.newton()
        shares = (1, 1 / 4, 1 / 16) if gain > tolerance else ()
        moved = (model.frame.manifold.move(model.waves, step, share) for share in shares)
        trials = (Model(model.noise, waves) for waves in moved)
        if not (better := next((t for t in trials if t.cost < model.cost + 1e-3), None)):
            break
        model, gain = better, model.cost - better.cost
        if abs(gain) < tolerance / 10:
            break
    return model


def _noise_ratios(model: Model) -> Matrix:
    """The power that the residual shows in each term of the noise, over the model's there."""
    noise, n = model.noise, model.frame.snapshots * model.noise.own
    forms = [
        inner(noise.whitener, form @ noise.whitener)
        for form in (model.residual() / model.s, model.projector)
    ]
    shown, given = (np.tensordot(noise.terms, form.conj(), 2).real for form in forms)
    seen, free = (np.diag(form).real for form in forms)
    # One imagined snapshot of typical noise keeps a sensor's own from going to zero.
    each = (n * seen + 1 / (noise.own * np.mean(1 / noise.own))) / (n * free + 1)
    return np.r_[shown / given, each if noise.is_uneven else 0 * each + seen.sum() / free.sum()]


def settle(noise: Noise, waves: Matrix) -> Model:
    """Refines the waves, and multiplies the noise's weights by their ratios, with momentum."""
    model, factors = refine(Model(noise, waves)), None
    for step in range(100 if noise.is_shaped else 0):
        noise, ratios = model.noise, _noise_ratios(model).clip(0.01, 1e3)
        factors, is_fresh = (ratios, True) if factors is None else (ratios * factors**0.7, False)
        weights, own = np.split(np.r_[noise.weights, noise.own] * factors, [len(noise.weights)])
        least = 1e-3 * weights.sum() * noise.is_ambient * (model.frame.settings.noise is None)
        noise = replace(
            noise, weights=weights.clip(1e-4 / noise.length), own=own.clip(least + 1e-9)
        )
        trial = Model(noise, model.waves)
        gain = model.cost - trial.cost
        if gain > 0:
            model = refine(trial) if step % 8 == 7 else trial
        if gain < 0.01 and is_fresh:
            break
        factors = factors if gain > 0.01 else None
    return refine(model) if noise.is_shaped else model


def room(model: Model) -> int:
    settings = model.frame.settings
    most = max(8, settings.max_sources or 0, (settings.sources or 0) + 2)
    return min(most, 32, model.frame.active - 1) - model.count


def peaks(model: Model, keep_following: bool = False) -> Iterator[Matrix]:
    """The grid's directions, in the order of the energy that one more wave there would take."""
    manifold = model.frame.manifold
    steering = model.noise.whitener @ manifold.grid_steering[model.frame.used]
    energies = grid_criterion(model.residual(keep_following), model.basis, steering)
    return (manifold.fold(manifold.grid[n]) for n in np.argsort(-energies))


def _added(model: Model, most: int, keep_following: bool = False) -> Iterator[Model]:
    """The model with one more wave, with two more, and so on."""
    for _ in range(min(most, room(model))):
        peak = waves_at(next(peaks(model, keep_following)))
        yield (model := settle(model.noise, np.append(model.waves, peak)))


def sources(model: Model) -> Iterator[Model]:
    frame = model.frame
    may_hide = frame.snapshots < FEW_SNAPSHOTS or frame.active <= FEW_SENSORS
    trials = _added(model, LOOK_AHEAD if may_hide else 1)
    return (trial for trial in trials if trial.waveforms > model.waveforms or not model.error)


def _with_kind(model: Model, chosen: Matrix, kind: int) -> Model:
    waves = model.waves.copy()
    waves["kind"][chosen], waves["curvature"][chosen] = kind, 0
    return settle(model.noise, model.frame.manifold.move(waves, np.zeros((model.count, 3))))


def explanations(model: Model) -> Iterator[Model]:
    """What looks like channel errors may be a range, a wrong speed, echoes or a faulty sensor."""
    if not model.error:
        return
    frame, plane = model.frame, np.flatnonzero(model.waves["kind"] == PLANE)
    is_solid = frame.manifold.dimensions == 3 and model.freedom > LOOK_AHEAD
    for kind in (SPHERICAL, OFF_SPEED) if is_solid else (SPHERICAL,):
        for chosen in [*plane[:, None], plane] if len(plane) > 1 else [plane]:
            yield _with_kind(model, chosen, kind)
    yield from _added(model, LOOK_AHEAD if model.error > MOST_ERROR / 3 else 1, True)
    following = model.cross / (model.p * model.v) @ model.cross.conj().T
    worst = np.argmax(grid_criterion(following, model.basis, model.noise.whitener))
    # A sensor can be blamed only if the others have a phase to spare, beyond a direction's angles.
    can_blame = room(model) > 0 and frame.active - 2 > frame.manifold.angles
    for n, sensor in enumerate(np.flatnonzero(frame.used).tolist() if can_blame else ()):
        fault = waves_at(np.array([0, 0, 1]), kind=FAULT, sensor=sensor)
        if n == worst:
            yield settle(model.noise, np.append(model.waves, fault))
        if frame.active <= FEW_SENSORS and model.error > MOST_ERROR / 3:
            yield from _added(Model(model.noise, fault), model.waveforms, True)


def deletions(model: Model) -> Iterator[Model]:
    for k, kind in enumerate(model.waves["kind"]):
        yield settle(model.noise, np.delete(model.waves, k))
        if kind in (SPHERICAL, OFF_SPEED):
            yield _with_kind(model, np.array([k]), PLANE)


def restarts(model: Model) -> Iterator[Model]:
    """Coherent waves have false minima, so each is split in two and each pair is found anew."""
    manifold = model.frame.manifold
    if model.frame.snapshots >= FEW_SNAPSHOTS and model.waveforms == model.count:
        return
    for k in range(model.count if room(model) > 0 else 0):
        for axis in np.eye(3)[: manifold.angles]:
            pair = manifold.move(model.waves[[k, k]], np.array([axis, -axis]))
            yield settle(model.noise, np.append(np.delete(model.waves, k), pair))
    for both in combinations(range(model.count), 2):
        yield from _added(Model(model.noise, np.delete(model.waves, both)), 2, True)


def descend(model: Model, moves: tuple = (sources, explanations, deletions, restarts)) -> Model:
    """Takes the best outcome of the first kind of move that has a better one, until none has."""
    for _ in range(64):
        outcomes = ([trial for trial in move(model) if trial.beats(model)] for move in moves)
        if not (better := next(filter(None, outcomes), None)):
            break
        model = min(better, key=lambda trial: trial.score)
    return model


def _weak(model: Model) -> Matrix:
    """The waves that do not stand clear of what a patch of noise can put in one beam."""
    is_weak = model.powers / model.variances < 2.5 * model.frame.manifold.contrast * model.s
    return is_weak & (model.waves["kind"] != FAULT)


def _is_coloured(model: Model) -> bool:
    """In white noise of d dimensions, L |E / s - I|^2 has the mean d^2 and twice that variance."""
    residual, d = model.residual(), model.freedom
    spread = np.sum(abs(d * residual / np.trace(residual) - model.projector) ** 2)
    return model.frame.worth * spread - d**2 > 2 * (FREEDOM + d * np.sqrt(FREEDOM))


def search(frame: Frame, start: Matrix = NO_WAVES) -> Model:
    """The best model in each shape of noise, and again without any sensor that it finds faulty."""
    best = descend(settle(Noise.of(frame), start))
    shapes = [(True, False), (False, True), (True, True)]
    for uneven, ambient in shapes if frame.snapshots >= FEW_SNAPSHOTS and frame.is_strict else ():
        is_weak = _weak(best)
        # A shape can pay its price by chance, so it also needs a cause in the data, or a margin.
        if ambient and not (is_weak.any() or best.noise.is_ambient or _is_coloured(best)):
            continue
        margin = 2 * FREEDOM * (uneven and not is_weak.any() and not best.noise.is_uneven)
        trial = settle(Noise.of(frame, uneven, ambient), best.waves[~is_weak])
        if is_weak.any() or trial.beats(best, margin):
            trial = descend(trial)
        best = trial if trial.beats(best, margin) else best
    is_fault = best.waves["kind"] == FAULT
    if is_fault.any():
        used = frame.used & ~np.isin(np.arange(len(frame.used)), best.waves["sensor"][is_fault])
        return search(replace(frame, used=used), best.waves[~is_fault])
    return refine(best, 1e-7)
