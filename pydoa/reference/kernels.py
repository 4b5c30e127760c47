"""The first paper's steps, under its equation numbers. doa/kernels.h says what each one takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[Any]


def adjoint(matrix: Matrix) -> Matrix:
    return matrix.conj().T


def multiply(a: Matrix, b: Matrix) -> Matrix:
    return a @ b


def inner(a: Matrix, b: Matrix) -> Matrix:
    return adjoint(a) @ b


def covariance(snapshots: Matrix) -> Matrix:
    return snapshots @ adjoint(snapshots) / snapshots.shape[1]


def cholesky(matrix: Matrix) -> Matrix:
    return np.linalg.cholesky(matrix)


def cholesky_solve(factor: Matrix, b: Matrix) -> Matrix:
    return np.linalg.solve(adjoint(factor), np.linalg.solve(factor, b))


def cholesky_invert(factor: Matrix) -> Matrix:
    return np.linalg.inv(factor)


def posterior(steering: Matrix, ridge: Matrix) -> tuple[Matrix, Matrix]:
    """(9), as the root and the basis."""
    root = cholesky_invert(cholesky(inner(steering, steering) + np.diag(ridge)))
    return root, steering @ adjoint(root)


def _ratio(energy: Matrix, free_length: Matrix, length: Any) -> Matrix:
    return np.where(free_length > 1e-3 * length, energy / np.maximum(free_length, 1e-300), 0)


def grid_criterion(residual: Matrix, basis: Matrix, steering: Matrix) -> Matrix:
    """(15), for each column of steering."""
    length = np.sum(abs(steering) ** 2, axis=0)
    energy = np.sum(steering.conj() * (residual @ steering), axis=0).real
    return _ratio(energy, length - np.sum(abs(inner(basis, steering)) ** 2, axis=0), length)


def dichotomy(
    objective: Callable[[Matrix], Matrix], point: Any, reach: Any, iterations: int
) -> tuple[Matrix, float]:
    """(17)-(21). The objective takes points shaped (n, 2). Returns the best and its value."""
    box = np.array([(x, y) for y in (0, -1, 1) for x in (0, -1, 1)]) * np.asarray(reach, float)
    best = np.asarray(point, float)
    for halvings in range(iterations):
        points = best + box / 2**halvings
        best = points[np.argmax(objective(points))]
    return best, float(objective(best[None])[0])


def lag_sums(matrix: Matrix, places: Matrix) -> Matrix:
    """The sums of a matrix over each lag, for whole-number places shaped (sensors, 2)."""
    width, height = np.ptp(places, axis=0) + 1
    across, up = (places[:, None] - places).transpose(2, 0, 1)
    lags = np.zeros((width, 2 * height - 1), complex)
    np.add.at(lags, (across[across >= 0], up[across >= 0] + height - 1), matrix[across >= 0])
    return lags


def zoom_fft(residual_lags: Matrix, projector_lags: Matrix, reach: Any) -> tuple[Matrix, float]:
    """(31). The FFT's bins are evaluated as plain sums here, as the points between them are."""
    width, height = len(residual_lags), (residual_lags.shape[1] + 1) // 2

    def polynomial(lags: Matrix, points: Matrix) -> Matrix:
        across = np.exp(-2j * np.pi * np.outer(points[:, 0], np.arange(width)))
        up = np.exp(-2j * np.pi * np.outer(points[:, 1], np.arange(1 - height, height)))
        across[:, 1:] *= 2
        return np.sum(across @ lags * up, axis=1).real

    def criterion(points: Matrix) -> Matrix:
        length = projector_lags[0, height - 1].real
        return _ratio(polynomial(residual_lags, points), polynomial(projector_lags, points), length)

    sizes = [max(16, 2 ** int(np.ceil(np.log2(4 * n)))) if n > 1 else 1 for n in (width, height)]
    bins = np.stack(np.meshgrid(*map(np.fft.fftfreq, sizes), indexing="ij"), -1).reshape(-1, 2)
    bins = bins[np.all(abs(bins) <= reach, axis=1)]
    half_bin = [0.5 / size if size > 1 else 0 for size in sizes]
    return dichotomy(criterion, bins[np.argmax(criterion(bins))], half_bin, 8)
