"""Screens the sensors before the search, and says what is wrong with those that were left out."""

from __future__ import annotations

import numpy as np

from pydoa.reference.frame import Frame
from pydoa.reference.kernels import Matrix, adjoint
from pydoa.reference.model import Model

BY_CHANCE = 4  # snapshots, below which a sound sensor can be quiet or constant


def screen(frame: Frame, clipped: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The sensors to use, those that are stuck, and those that were left out for being silent."""

    def minority(marks: Matrix, among: Matrix) -> Matrix:
        return marks & among & (2 * np.sum(marks & among) < among.sum())

    used, stuck = frame.used & ~minority(clipped, frame.used), np.zeros_like(clipped)
    if frame.data is not None and frame.data.shape[1] >= BY_CHANCE:
        stuck = minority(np.all(frame.data == frame.data[:, :1], axis=1), used)
    used, powers = used & ~stuck, np.diag(frame.raw).real
    share = 1e-8 if frame.snapshots < BY_CHANCE else 0.01 if frame.active > 4 else 0.001
    silent = used & (powers <= share * np.sort(powers[used])[used.sum() // 2])
    silent &= used.sum() - silent.sum() >= 2
    return used & ~silent, stuck, silent


def diagnose(model: Model, suspects: list[int]) -> tuple[list[int], list[tuple[str, list[int]]]]:
    """The dead suspects, and the faults of the others, from what the rest predict at each place."""
    frame, raw, used = model.frame, model.frame.raw, model.frame.used
    predictor = frame.manifold.steer(model.waves) @ model.filters() @ np.eye(len(used))[used]
    predicted = np.diag(predictor @ raw @ adjoint(predictor)).real
    gains = raw @ adjoint(predictor) / np.maximum(predicted, model.floor)  # m's, as sensor n
    noise, powers, dead, faults = model.s * model.noise.level, np.diag(raw).real, [], []
    for m in suspects:
        gain = gains[m, m]
        unexplained = max(powers[m] - abs(gain) ** 2 * predicted[m], noise)
        telling = predicted[m] * frame.snapshots > 30 * unexplained and abs(gain - 1) >= 0.5
        twins = [n for n in suspects if max(abs(gains[m, n] - 1), abs(gains[n, m] - 1)) < 0.5]
        if predicted[m] + noise <= 0.25 * powers[used].mean():  # a sound sensor in a null
            continue
        is_deaf = telling and not twins and abs(gain) ** 2 < 0.1
        if is_deaf or powers[m] < 0.1 * (predicted[m] + noise):
            dead.append(m)
        elif telling:
            name = "swapped" if twins else "reversed" if abs(gain + 1) < 0.5 else "unknown"
            faults.append((name, [m, *twins[:1]]))
    return dead, sorted(faults, key=lambda fault: fault[0] == "unknown")
