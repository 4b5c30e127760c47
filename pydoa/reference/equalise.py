"""Weighs each sensor by its noise, measured without the sources that could be ghosts of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pydoa.reference.detect import Model, white_threshold
from pydoa.reference.fit import Frame
from pydoa.reference.learn import without

FEW_SPARE = 4  # snapshots beyond the sources, below which the noise powers do not show


def _reweighed(model: Model) -> Frame | None:
    """The noise is the residual that follows no source's waveform."""
    fit, frame, used = model.fit, model.frame, model.frame.used
    spare = frame.snapshots - fit.count
    if spare < FEW_SPARE or fit.freedom < 2:
        return None
    freedom = fit.sensor_freedom[used]
    seen = (np.diag(fit.residual).real - model.coherent)[used]
    seen = np.maximum(seen, 10 * frame.rounding * freedom)
    noise = seen / freedom
    variance = np.var(noise / noise.mean(), ddof=1)
    by_chance = (1 + np.sqrt(32 / frame.active) + 2 / frame.active) / spare
    if variance < by_chance + 0.03**2 or model.spread > 3 * noise.sum():
        return None
    mixing = abs(fit.projector[np.ix_(used, used)]) ** 2
    for _ in range(2 + 64 * fit.count // fit.freedom):  # solves diag E = |H|^2 noise
        noise *= seen / (mixing @ noise)
    trust, weights = 1 - 1 / (spare * variance), frame.weights.copy()
    weights[used] /= np.sqrt(trust * noise / noise.mean() + 1 - trust)
    return replace(frame, weights=weights, trusted=fit.count + int(variance < 0.2))


def _set_aside(model: Model, trusted: int) -> Model:
    """A sensor's noise is at most its residual over the square of its freedom."""
    fit, freedom = model.fit, model.fit.sensor_freedom
    if fit.count <= trusted:
        return model
    most = np.maximum(np.diag(fit.residual).real, model.level * freedom) / freedom**2
    heard = most @ abs(fit.basis @ fit.root) ** 2 / fit.variances
    bars = white_threshold(model.frame, fit.count) * heard
    if min(margins := model.energies / bars) < 1:
        return _set_aside(without(model, int(np.argmin(margins))), trusted)
    if (source := model.weakest_crowded()) is None:
        return model
    fewer = without(model, source)
    return _set_aside(fewer, trusted) if fewer.left <= model.left + bars[source] else model


def equalise(model: Model) -> Frame | None:
    """The frame under new weights, unless its noise is even."""
    frame = model.frame
    if frame.settings.noise is not None or frame.snapshots < FEW_SPARE:
        return None
    doubts = model.guarded and frame.settings.method != "network"
    trusted = frame.trusted if doubts else model.count
    while (fewer := _set_aside(model, trusted)) is not model:
        if weighed := _reweighed(fewer):
            return weighed
        trusted = max(fewer.count, trusted) + 1 if np.any(frame.weights != 1) else model.count
    return _reweighed(model)
