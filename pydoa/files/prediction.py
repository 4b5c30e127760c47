"""Continues a recording into a hole.

A hole of constant value spreads every sound over all frequencies. So loud sounds outside the band
would become ghosts in it, and so would each source's negative frequency, at the mirrored bearing.
Only what the prediction misses spreads. All channels share one predictor, which keeps the bearings.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

_ORDER = 16
_MEMORY = 1024  # samples that the predictor is fitted to


def _burg(rows: NDArray) -> NDArray:
    """The weights of the last samples, oldest first. Burg's method gives a stable predictor."""
    forward, backward, filter_ = rows[1:], rows[:-1], np.ones(1, rows.dtype)
    for _ in range(min(_ORDER, len(rows) // 2)):
        energy = np.vdot(forward, forward).real + np.vdot(backward, backward).real
        turn = -2 * np.vdot(backward, forward) / energy if energy else 0
        forward, backward = (
            (forward + turn * backward)[1:],
            (backward + np.conj(turn) * forward)[:-1],
        )
        filter_ = np.append(filter_, 0)
        filter_ = filter_ + turn * filter_[::-1].conj()
    return -filter_[:0:-1]


class Predictor:
    def __init__(self, channels: int) -> None:
        self.recent: NDArray = np.zeros((0, channels))
        self.weights: NDArray = np.zeros(0)
        self.fitted = self.fresh = 0  # samples that the weights saw, and those since

    def hear(self, rows: NDArray) -> None:
        self.recent = np.concatenate([self.recent, rows[-_MEMORY:]])[-_MEMORY:]
        self.fresh += len(rows)

    def predict(self, count: int, level: NDArray) -> NDArray:
        """The next samples, where the channels have the offsets in `level`."""
        if 4 * self.fresh > self.fitted:
            self.weights = _burg(np.nan_to_num(self.recent - level, posinf=0, neginf=0))
            self.fitted, self.fresh = len(self.recent), 0
        order = len(self.weights)
        known = np.nan_to_num(self.recent[len(self.recent) - order :] - level, posinf=0, neginf=0)
        rows = np.concatenate([known, np.zeros((count, len(level)))])
        for n in range(count):
            rows[n + order] = self.weights @ rows[n : n + order]
        return rows[order:] + level
