"""From a model to the sources in view, with their frequencies, powers and standard errors."""

from __future__ import annotations

import numpy as np

from pydoa.reference.kernels import Matrix
from pydoa.reference.manifold import OFF_SPEED, waves_at
from pydoa.reference.model import Model
from pydoa.reference.search import peaks, refine, room
from pydoa.reference.view import View
from pydoa.results import SOURCE


def measure_frequencies(model: Model, data: Matrix, rate: float) -> Model:
    """Gives each wave the frequency at which its waveform turns, if that is like a tone's."""
    manifold, x, waves = model.frame.manifold, model.filters() @ data, model.waves.copy()
    turns = np.mean(x[:, 1:] * x[:, :-1].conj(), axis=1)
    cycles = np.minimum(abs(turns / (0.8 * model.powers)) ** 2, 1) * np.angle(turns) / (2 * np.pi)
    waves["stretch"] = np.clip(1 + cycles * rate / manifold.settings.frequency, 0.5, 2)
    scaled = (manifold.dimensions < 3) | (waves["kind"] == OFF_SPEED)
    waves["u"][scaled] /= waves["stretch"][scaled, None]
    return refine(Model(model.noise, manifold.move(waves, np.zeros((model.count, 3)))), 1e-7)


def unbiased_noise(model: Model) -> float:
    return model.energy(model.s, model.error) / model.freedom


def fit_figure(model: Model) -> float:
    """With too few snapshots to tell them apart, the noise counts against the fit as errors do."""
    noise = unbiased_noise(model)
    signal = (model.noise.total - model.left - noise * model.count) / model.frame.active
    is_told = model.errors_show or not model.count or signal <= 0
    return 1 / (1 + model.error) if is_told else signal / (signal + noise)


def _allowances(model: Model) -> Matrix:
    """The factors on each wave's variances, for the noise and errors that the fit has taken up."""
    frame, size = model.frame, model.frame.manifold.parameters(model.waves).sum()
    worth = frame.snapshots * model.freedom
    noise = unbiased_noise(model) / model.s * worth / max(worth - size / 2, 0.5)
    phases = max(model.freedom * model.waveforms - size, 1)
    student = 1 + (1.2 + 2 / phases) / phases
    errors = 1.9 * (frame.active - 1) * model.waveforms / phases * student**2
    share = model.p / model.v @ abs(model.root) ** 2 / model.powers
    return noise * share + errors * (1 - share)


def describe(model: Model, view: View, missed: float = 0) -> tuple[Matrix, list[int], bool]:
    """The sources in view, strongest first, their waves, and whether the speed must be wrong."""
    manifold, settings, is_off_speed = view.manifold, model.frame.settings, False
    kept = np.maximum(1 - model.ridge * model.variances, 0.5)
    noise = unbiased_noise(model) * model.variances * kept
    powers = np.maximum(model.powers - noise, 0.1 * model.powers) / kept**2
    covariances, scales, signal = model.newton()[2], _allowances(model) + missed, abs(model.signal)
    is_echo = signal**2 > np.outer(np.diag(signal), np.diag(signal)) / 2
    is_echo &= model.errors_show and model.waveforms < model.count
    sources: list[tuple] = []
    seen: list[int] = []
    for k in np.argsort(-powers, kind="stable"):
        u, curvature, stretch, kind, _ = model.waves[k]
        block = covariances[3 * k : 3 * k + 3, 3 * k : 3 * k + 3] * scales[k]
        local, extra = block[:2, :2] * (np.arange(2) < manifold.angles), np.sqrt(block[2, 2])
        u, radial = (
            manifold.fold(u, stretch),
            extra if kind == OFF_SPEED else np.trace(local) ** 0.5,
        )
        is_off_speed |= abs(np.linalg.norm(u) - 1) > 0.03 + 4 * radial
        if not (sighting := view.choose(u, errors := view.errors(u, local), stretch)):
            continue
        aliases = len(view.aliases(u := manifold.axes @ sighting[1], errors, stretch))
        if len(manifold.aliases) and manifold.dimensions < 3:  # an alias has errors of its own
            errors = view.errors(u, local)
        metres = manifold.radius * settings.wavelength / curvature if curvature else np.inf
        ranges = metres, metres * extra / (curvature or 1)
        parent = next((n for n, other in enumerate(seen) if is_echo[k, other]), -1)
        rest = powers[k], (stretch - 1) * settings.frequency, aliases, *ranges, parent
        sources.append((*sighting[0], *errors, sighting[1], *rest))
        seen.append(k)
    return np.array(sources, SOURCE), seen, is_off_speed


def complete(model: Model, view: View) -> Model:
    """Adds the best directions in view, significant or not, until a known count is met."""
    known = model.frame.settings.sources or 0
    for attempt in range(3 * known):
        if len(seen := describe(model, view)[1]) >= known:
            break
        if room(model) < 1:
            outside = np.setdiff1d(np.arange(model.count), seen)
            model = Model(model.noise, np.delete(model.waves, outside[-1]))
        real = (u for u in peaks(model, True) if np.hypot(*u[:2]) <= 1)
        u = next((u for u in real if view.choose(u, np.zeros(2))), view.sample(attempt))
        model = Model(model.noise, np.append(model.waves, waves_at(u)))
        refined = refine(model, 1e-7)
        model = refined if len(describe(refined, view)[1]) > len(seen) else model
    return model
