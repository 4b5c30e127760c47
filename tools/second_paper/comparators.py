"""The second paper's comparators, for many single snapshots at once, each a row.

The grid is in degrees. Those that smooth need a uniform line.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

WINDOW = 8  # sensors in each of the paper's nine sub-arrays
SWEEPS = 10  # of alternating projections


class Comparators:
    def __init__(self, positions: NDArray, field: tuple[float, float], step: float = 0.1) -> None:
        self.grid = np.arange(field[0], field[1] + step / 2, step)
        self.steering = np.exp(2j * np.pi * np.outer(positions, np.sin(np.radians(self.grid))))
        self.sensors = len(positions)

    def maximum_likelihood(self, snapshots: NDArray, count: int) -> NDArray:
        """Tries every pair of grid points."""
        if count != 2:
            raise ValueError("the exhaustive search is for two sources")
        i, j = np.triu_indices(len(self.grid), 1)
        overlap = (self.steering.conj().T @ self.steering)[i, j]
        best = []
        for b in snapshots @ self.steering.conj():
            power = np.abs(b) ** 2
            both = self.sensors * (power[i] + power[j]) - 2 * (b[i].conj() * overlap * b[j]).real
            best.append(np.argmax(both / (self.sensors**2 - np.abs(overlap) ** 2)))
        return self.grid[np.column_stack([i[best], j[best]])]

    def _best_beside(self, snapshots: NDArray, others: NDArray, normalised: bool) -> NDArray:
        """The grid point that best matches what the others leave of each snapshot."""
        basis = np.linalg.qr(self.steering.T[others].swapaxes(1, 2))[0]
        adjoint = basis.conj().swapaxes(1, 2)
        residual = snapshots - (basis @ (adjoint @ snapshots[..., None]))[..., 0]
        match = np.abs(residual @ self.steering.conj()) ** 2
        if normalised:
            free = self.sensors - np.sum(np.abs(adjoint @ self.steering) ** 2, axis=1)
            match /= np.where(free > 1e-9, free, np.inf)
        return np.argmax(match, axis=1)

    def _greedy(self, snapshots: NDArray, count: int, normalised: bool) -> NDArray:
        points = np.zeros((len(snapshots), count), int)
        for k in range(count):
            points[:, k] = self._best_beside(snapshots, points[:, :k], normalised)
        return points

    def orthogonal_matching_pursuit(self, snapshots: NDArray, count: int) -> NDArray:
        return self.grid[self._greedy(snapshots, count, normalised=False)]

    def alternating_projections(self, snapshots: NDArray, count: int) -> NDArray:
        points = self._greedy(snapshots, count, normalised=True)
        for k in list(range(count)) * SWEEPS:
            points[:, k] = self._best_beside(snapshots, np.delete(points, k, axis=1), True)
        return self.grid[points]

    def music(self, snapshots: NDArray, count: int) -> NDArray:
        """The highest peaks of the smoothed spectrum; a missing one repeats the highest."""
        noise = np.linalg.eigh(_smoothed(snapshots))[1][..., :-count]
        nulls = np.sum(np.abs(noise.conj().swapaxes(1, 2) @ self.steering[:WINDOW]) ** 2, axis=1)
        padded = np.pad(nulls, [(0, 0), (1, 1)], constant_values=np.inf)
        nulls = np.where((nulls <= padded[:, :-2]) & (nulls < padded[:, 2:]), nulls, np.inf)
        points = np.argsort(nulls, axis=1)[:, :count]
        exists = np.isfinite(np.take_along_axis(nulls, points, axis=1))
        return self.grid[np.where(exists, points, points[:, :1])]


def _smoothed(snapshots: NDArray) -> NDArray:
    windows = sliding_window_view(snapshots.astype(complex), WINDOW, axis=1)
    return windows.swapaxes(1, 2) @ windows.conj() / windows.shape[1]


def information_count(snapshots: NDArray, criterion: str, most: int = 4) -> NDArray:
    """The count from 1 to `most` by "MDL" or "AIC", from the smoothed covariance's eigenvalues."""
    values = np.maximum(np.linalg.eigvalsh(_smoothed(snapshots)), 1e-300)
    windows = snapshots.shape[1] - WINDOW + 1
    weight = {"MDL": np.log(windows) / 2, "AIC": 1}[criterion]
    costs = []
    for k in range(1, most + 1):
        noise = values[:, :-k]
        unevenness = np.log(noise.mean(axis=1)) - np.log(noise).mean(axis=1)
        costs.append(windows * (WINDOW - k) * unevenness + weight * k * (2 * WINDOW - k))
    return 1 + np.argmin(costs, axis=0)
