"""From a settled model to the sources in view, with their frequencies, powers and errors."""

from __future__ import annotations

import numpy as np

from pydoa.reference.detect import Model
from pydoa.reference.fit import Fit, waves_at
from pydoa.reference.kernels import Matrix, inner
from pydoa.reference.learn import capacity, settle
from pydoa.reference.search import scan
from pydoa.reference.view import View
from pydoa.results import SOURCE


def measure_frequencies(model: Model, rate: float) -> Model:
    """Gives each source the frequency at which its waveform turns, if that is like a tone's."""
    fit, frame, manifold = model.fit, model.frame, model.frame.manifold
    assert frame.data is not None
    x = inner(fit.basis @ fit.root, frame.conditioner @ frame.data)
    turns = np.mean(x[:, 1:] * x[:, :-1].conj(), axis=1)
    offsets = (
        np.minimum(abs(turns / (0.8 * fit.powers)) ** 2, 1) * np.angle(turns) * rate / 2 / np.pi
    )
    waves = fit.waves.copy()
    waves["stretch"] = np.clip(1 + offsets / frame.settings.frequency, 0.5, 2)
    if manifold.dimensions < 3:
        waves["u"] = manifold.move(waves["u"] / waves["stretch"][:, None], np.zeros((fit.count, 2)))
    return settle(frame, waves, fit.noise)


def _local_covariances(model: Model) -> Matrix:
    """Noise averages over the snapshots; channel errors do not."""
    fit, frame, angles = model.fit, model.frame, model.frame.manifold.angles
    worth = frame.snapshots * fit.freedom
    noise = (
        np.maximum(model.levels - model.misfit, 0)
        * worth
        / max(worth - angles * fit.count / 2, 0.5)
    )
    leak = 1.5 * model.misfit * np.minimum(fit.powers / max(model.signal, frame.rounding), 1)
    inverse = np.linalg.inv(fit.newton()[1]).reshape(angles, fit.count, angles, fit.count)
    return np.einsum("ikjk,k->kij", inverse, noise / frame.snapshots / fit.signal_shares + leak) / 2


def wrong_speed(model: Model) -> bool:
    """A flat array sees it as a source past the rim, and a solid one as a radial misfit."""
    fit, u = model.fit, model.fit.waves["u"]
    if not fit.count:
        return False
    if model.frame.manifold.dimensions < 3:
        folded = [model.frame.manifold.fold(wave["u"], wave["stretch"]) for wave in fit.waves]
        errors = np.sqrt(np.trace(_local_covariances(model), axis1=1, axis2=2))
        return bool(np.any(np.linalg.norm(folded, axis=1) - 1 > 0.03 + 4 * errors))
    radial = model.frame.slopes(fit.waves, u)
    pull = np.vdot(radial, fit.cross @ fit.root).real
    error = pull / np.sum(abs(radial) ** 2 @ fit.powers)
    noticed = (
        fit.freedom >= 6 and model.misfit > 0 and model.fit_figure < 0.995 and abs(error) > 0.02
    )
    return noticed and pull * error > 0.4 * model.misfit * fit.freedom


def sources_in_view(model: Model, view: View) -> tuple[Matrix, list[int]]:
    """Records of the sources, strongest first, and the numbers of those out of view."""
    fit, manifold, settings = model.fit, view.manifold, model.frame.settings
    kept = np.maximum(1 - fit.ridges * fit.variances, 0.5)
    noise = fit.left / fit.freedom * fit.variances
    powers = np.maximum(fit.powers - noise * kept, 0.1 * fit.powers) / kept**2
    sources, outside = [], []
    for k, covariance in enumerate(_local_covariances(model) if fit.count else ()):
        stretch = fit.waves["stretch"][k]
        u = manifold.fold(fit.waves["u"][k], stretch)
        errors = view.errors(u, covariance)
        if not (sighting := view.choose(u, errors, stretch)):
            outside.append(k)
            continue
        angles, direction = sighting
        aliases = len(view.aliases(manifold.axes @ direction, errors, stretch))
        errors = (
            view.errors(manifold.axes @ direction, covariance)
            if len(manifold.aliases) and manifold.dimensions < 3
            else errors
        )
        offset = (stretch - 1) * settings.frequency
        sources.append(
            (*angles, *errors, direction, powers[k], offset, aliases, np.inf, np.inf, -1)
        )
    records = np.array(sources, SOURCE)
    strongest = np.argsort(-records["power"], kind="stable")
    return records[strongest[: settings.sources or settings.max_sources]], outside


def _best_in_view(model: Model, view: View, attempt: int) -> Matrix:
    manifold, values = view.manifold, scan(model.fit).ravel()
    directions = manifold.grid_direction(manifold.grid).reshape(-1, 3)
    for point in np.argsort(-values, kind="stable")[: np.sum(values > 0)]:
        u = manifold.fold(directions[point])
        if np.hypot(*u[:2]) <= 1 and view.choose(u, np.zeros(2)):
            return u
    return view.sample(attempt)


def complete(model: Model, view: View) -> Model:
    """Adds the best directions in view, significant or not, until a known count is met."""
    frame = model.frame
    most = min(capacity(frame), frame.active - 1)
    for attempt in range(3 * most if frame.settings.sources else 0):
        sources, outside = sources_in_view(model, view)
        if len(sources) == frame.settings.sources:
            break
        waves, noise = model.fit.waves, model.fit.noise
        if model.count == most:
            waves = np.delete(waves, outside[-1])
        extra = _best_in_view(Model(Fit(frame, waves, noise)), view, attempt)
        waves = np.concatenate([waves, waves_at(extra)])
        model = settle(frame, waves, noise)
        if len(sources_in_view(model, view)[0]) <= len(sources):
            model = Model(Fit(frame, waves, model.fit.noise))
    return model
