"""The array in its own frame: its shape, lattice, aliases and grid, and moves over directions.

The own frame has its origin at the centroid and its axes along the principal axes, the widest
first. The last axis of a line or flat array is the side that it faces. Lengths are in wavelengths.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from pydoa.reference.kernels import Matrix
from pydoa.settings import Settings

THIN = 0.05
SCAN_RADIUS, FIT_RADIUS, SPEED_RANGE = 1.15, 1.3, 1.1


def unit(vectors: Matrix) -> Matrix:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def lifted(cosines: Matrix) -> Matrix:
    """Directions on the facing side, from their first two components."""
    height = np.sqrt(np.maximum(1 - np.sum(cosines[..., :2] ** 2, axis=-1, keepdims=True), 0))
    return np.concatenate([cosines[..., :2], height], axis=-1)


def _largest(vector: Matrix) -> float:
    return float(vector[np.argmax(abs(vector) - 1e-4 * np.arange(3))])


class Manifold:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.working = settings.channel_map >= 0
        turn = Rotation.from_euler("ZYX", settings.mounting or (0, 0, 0), degrees=True).as_matrix()
        positions = settings.positions @ turn.T / float(settings.wavelength or 0)
        self.centre = positions[self.working].mean(axis=0)
        centred = positions[self.working] - self.centre
        self.axes = np.linalg.eigh(centred.T @ centred)[1].T[::-1].copy()

        length, width, depth = np.ptp(centred @ self.axes.T, axis=0)
        is_line, is_flat = width < min(THIN * length, 0.1), depth < min(THIN * length, width / 4)
        self.dimensions = 1 if is_line else 2 if is_flat else 3
        self.angles = min(self.dimensions, 2)
        self.line = self._orient_line() if is_line else None
        if self.dimensions < 3:
            facing, front = settings.array.facing, turn.T @ self.axes[2]
            self.axes[2] *= -1 if (_largest(front) if facing is None else facing @ front) < 0 else 1
        self.positions = (positions - self.centre) @ self.axes.T
        self.spread = self.positions[self.working].std(axis=0)
        self._find_lattice()
        self._choose_grid()

    def _orient_line(self) -> str:
        along = self.axes[0] * np.sign(_largest(self.axes[0]))
        level = np.hypot(*along[:2])
        line = "horizontal" if abs(along[2]) < THIN else "vertical" if level < THIN else "tilted"
        broadside = unit(np.cross(along, np.eye(3)[1 if line == "vertical" else 2]))
        self.axes = np.stack([along, np.cross(broadside, along), broadside])
        return line

    def _find_lattice(self) -> None:
        """Sets the shortest independent baselines, and from them the places and the aliases."""
        offsets = self.positions[self.working] - self.positions[self.working][0]
        pairs = (offsets[:, None] - offsets)[np.triu_indices(len(offsets), 1)]
        pairs = pairs[np.argsort(np.linalg.norm(pairs, axis=1), kind="stable")]
        pairs[:, self.dimensions :] = 0
        self.baselines, self.places, self.aliases = np.eye(3), None, np.zeros((0, 3))
        for n in range(self.dimensions):
            rest = pairs - pairs @ np.linalg.pinv(self.baselines[:n]) @ self.baselines[:n]
            independent = np.sum(rest**2, axis=1) >= 0.01 * np.sum(pairs**2, axis=1)
            if not independent.any():
                return
            self.baselines[n] = pairs[np.argmax(independent)]
        self.duals = np.linalg.inv(self.baselines).T
        if self.dimensions < 3 and self.spread[self.dimensions] >= 0.01:
            return

        reach = 2 * SCAN_RADIUS * SPEED_RANGE
        most = (reach * np.linalg.norm(self.baselines[: self.dimensions], axis=1)).astype(int)
        if np.prod(2.0 * most + 1) < 1e6:
            waves = list(product(*(range(-n, n + 1) for n in most))) @ self.duals[: self.dimensions]
            waves = waves[waves.any(axis=1) & (np.linalg.norm(waves, axis=1) <= reach)]
            cycles = waves @ offsets.T
            self.aliases = waves[np.all(abs(cycles - np.round(cycles)) <= 0.02, axis=1)]

        places = np.round(offsets @ self.duals[:2].T)
        miss = np.linalg.norm(offsets - places @ self.baselines[:2], axis=1).max()
        dense = np.prod(np.ptp(places, axis=0) + 1) <= 4 * len(offsets)
        if self.dimensions < 3 and dense and miss <= min(0.005, self.spread[self.angles - 1] / 100):
            self.places = np.zeros((len(self.positions), 2), int)
            self.places[self.working] = places

    def _choose_grid(self) -> None:
        paper, measured = self.settings.method == "dichotomy", slice(self.angles)
        points = 5 if self.working.sum() < 10 else 2.5  # a beamwidth
        beam = np.minimum(1 / (points * np.sqrt(12) * self.spread[measured]), 0.25)
        if paper or self.dimensions == 3:
            self.grid_kind = "angles"
            reach = np.array([np.pi if self.dimensions == 3 else np.pi / 2, np.pi / 2])[measured]
            wanted = min(np.radians(self.settings.grid_step) if paper else 1, beam[0])
            half = np.ceil(reach / wanted - 1e-3)
        elif self.places is not None:
            self.grid_kind = "lattice"
            cycles = np.linalg.norm(self.baselines[measured], axis=1)
            reach = np.minimum(SCAN_RADIUS * SPEED_RANGE * cycles, 0.5)
            half = np.ceil(np.maximum(reach * 3 * (np.ptp(self.places, axis=0) + 1)[measured], 4))
        else:
            self.grid_kind = "cosines"
            half = np.ceil(1 / beam)
            reach = half * beam
        self.step = np.append(reach / half, 0)[:2]
        ticks = [np.arange(-n, n + 1) for n in np.append(half, 0)[:2]]
        self.grid = np.stack(np.meshgrid(*ticks), axis=-1) * self.step  # (rows, columns, 2)

    def grid_direction(self, points: Matrix) -> Matrix:
        if self.grid_kind == "angles":
            x, y = np.moveaxis(points, -1, 0)
            return np.stack([np.cos(y) * np.sin(x), np.sin(y), np.cos(y) * np.cos(x)], axis=-1)
        return lifted(points @ self.duals[:2] if self.grid_kind == "lattice" else points)

    def search_size(self) -> tuple[float, float]:
        """Half the perimeter and the area, in the metric where noise decorrelates at unit rate."""
        s = 2 * np.pi * self.spread
        if self.dimensions == 3:
            return 0, 4 * np.pi * np.sqrt(np.mean((s * np.roll(s, 1)) ** 2))
        size = 2 * SCAN_RADIUS if self.line else np.pi * SCAN_RADIUS**2
        if self.places is not None:
            size = min(size, abs(np.linalg.det(self.duals)))
        if self.line:
            return size * s[0], 0
        return np.sqrt(np.pi * size) * (s[0] + s[1]) / 2, size * s[0] * s[1]

    def tangents(self, u: Matrix, lift: float = 0.2) -> Matrix:
        """The change of each direction along each local coordinate: (2, sources, 3)."""
        if self.dimensions == 3:
            first = unit(np.cross(np.where(abs(u[:, 2:]) > 0.9, (1, 0, 0), (0, 0, 1)), u))
            return np.stack([first, np.cross(u, first)])
        tangents = np.repeat(np.eye(3)[:2, None], len(u), axis=1)
        tangents[:, :, 2] = -u[:, :2].T / np.maximum(u[:, 2], lift)
        return tangents

    def move(self, u: Matrix, steps: Matrix) -> Matrix:
        if self.dimensions == 3:
            return unit(u + np.sum(steps.T[:, :, None] * self.tangents(u), axis=0))
        cosines = u[:, :2] + steps
        radius = np.linalg.norm(cosines, axis=1, keepdims=True)
        return lifted(cosines / np.maximum(radius / FIT_RADIUS, 1))

    def with_aliases(self, u: Matrix, stretch: float = 1) -> tuple[Matrix, Matrix]:
        """A direction and then its aliases, and by how much each misses those that exist."""
        shifted = np.vstack([u, u + self.aliases / stretch])
        if self.dimensions == 3:
            return shifted, abs(np.linalg.norm(shifted, axis=1) - 1)
        return lifted(shifted), np.linalg.norm(shifted[:, :2], axis=1) - 1

    def fold(self, u: Matrix, stretch: float = 1) -> Matrix:
        """The alias nearest the facing side."""
        directions, misses = self.with_aliases(u, stretch)
        return u if self.dimensions == 3 else directions[np.argmin(misses)]
