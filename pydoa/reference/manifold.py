"""The array in its own frame: its shape and aliases, the waves that it hears, and its sky.

The own frame has its origin at the centroid and its axes along the principal axes, the widest
first. The last axis of a line or flat array is the side that it faces. Lengths are in wavelengths.
"""

from __future__ import annotations

from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial.legendre import leggauss, legval, legvander
from scipy.spatial.transform import Rotation

from pydoa.reference.kernels import Matrix
from pydoa.settings import Settings

THIN = 0.05
SCAN_RADIUS, FIT_RADIUS, SPEED_RANGE = 1.15, 1.3, 1.1
LOBE, BAND = 0.46, 0.19  # the standard deviations of the patches of noise, in radians
PLANE, SPHERICAL, OFF_SPEED, FAULT = range(4)  # a fault is a wave that only one sensor hears
WAVE = np.dtype("3f8, f8, f8, i8, i8")
WAVE.names = "u", "curvature", "stretch", "kind", "sensor"


def waves_at(directions: Matrix, kind: int = PLANE, sensor: int = -1) -> Matrix:
    """Curvature is the array's radius over the range. Stretch is frequency over the carrier's."""
    return np.array([(u, 0, 1, kind, sensor) for u in np.reshape(directions, (-1, 3))], WAVE)


def unit(vectors: Matrix) -> Matrix:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def lifted(cosines: Matrix) -> Matrix:
    """Directions on the facing side, from their first two components."""
    height = np.sqrt(np.maximum(1 - np.sum(cosines[..., :2] ** 2, axis=-1, keepdims=True), 0))
    return np.concatenate([cosines[..., :2], height], axis=-1)


def _sphere(rings: int) -> tuple[Matrix, Matrix]:
    """The directions and weights of Gauss's quadrature for a mean over the sphere."""
    z, weights = (np.repeat(part, 2 * rings) for part in leggauss(rings))
    around = np.sqrt(1 - z**2) * np.exp(1j * np.pi * np.arange(len(z)) / rings)
    return np.c_[around.real, around.imag, z], weights / weights.sum()


def _blob(cosines: Matrix, width: float, degree: int) -> Matrix:
    """The Legendre series of a ring about an axis, blurred by a width in radians."""
    n = np.arange(degree + 1)
    return (legvander(cosines, degree) * (2 * n + 1) * np.exp(-n * (n + 1) * width**2 / 2)).T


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
        self.radius = np.linalg.norm(self.positions[self.working], axis=1).max()
        self.period, self.aliases = np.inf, np.zeros((0, 3))
        self._find_aliases()
        self.size = self._search_size()
        steps = np.minimum(0.08 / np.maximum(self.spread, 1e-9), 0.2) / (1 + (len(centred) < 10))
        if self.dimensions == 3:
            self.grid = _sphere(int(np.pi / steps[0]))[0]
        else:
            ticks = [np.arange(-(1.1 // step), 1.1 / step) * step for step in steps[: self.angles]]
            points = np.array(list(product(*[*ticks, [0]][:2])))
            self.grid = lifted(points[np.hypot(*points.T) < SCAN_RADIUS])
        self.grid_steering = np.exp(2j * np.pi * self.positions @ self.grid.T)

    def _orient_line(self) -> str:
        along = self.axes[0] * np.sign(_largest(self.axes[0]))
        level = np.hypot(*along[:2])
        line = "horizontal" if abs(along[2]) < THIN else "vertical" if level < THIN else "tilted"
        broadside = unit(np.cross(along, np.eye(3)[1 if line == "vertical" else 2]))
        self.axes = np.stack([along, np.cross(broadside, along), broadside])
        return line

    def _find_aliases(self) -> None:
        """From the shortest independent baselines. Noise on a full lattice also has a period."""
        offsets = self.positions[self.working] - self.positions[self.working][0]
        pairs = (offsets[:, None] - offsets)[np.triu_indices(len(offsets), 1)]
        pairs = pairs[np.argsort(np.linalg.norm(pairs, axis=1), kind="stable")]
        pairs[:, self.dimensions :] = 0
        baselines = np.eye(3)
        for n in range(self.dimensions):
            rest = pairs - pairs @ np.linalg.pinv(baselines[:n]) @ baselines[:n]
            independent = np.sum(rest**2, axis=1) >= 0.01 * np.sum(pairs**2, axis=1)
            if not independent.any():
                return
            baselines[n] = pairs[np.argmax(independent)]
        duals = np.linalg.inv(baselines).T
        if self.dimensions < 3 and self.spread[self.dimensions] >= 0.01:
            return

        reach = 2 * SCAN_RADIUS * SPEED_RANGE
        most = (reach * np.linalg.norm(baselines[: self.dimensions], axis=1)).astype(int)
        if np.prod(2.0 * most + 1) < 1e6:
            waves = list(product(*(range(-n, n + 1) for n in most))) @ duals[: self.dimensions]
            waves = waves[waves.any(axis=1) & (np.linalg.norm(waves, axis=1) <= reach)]
            cycles = waves @ offsets.T
            self.aliases = waves[np.all(abs(cycles - np.round(cycles)) <= 0.02, axis=1)]

        places = np.round(offsets @ duals[:2].T)
        miss = np.linalg.norm(offsets - places @ baselines[:2], axis=1).max()
        dense = np.prod(np.ptp(places, axis=0) + 1) <= 4 * len(offsets)
        if self.dimensions < 3 and dense and miss <= min(0.005, self.spread[self.angles - 1] / 100):
            self.period = abs(np.linalg.det(duals))

    def _search_size(self) -> tuple[float, float]:
        """Half the perimeter and the area, in the metric where noise decorrelates at unit rate."""
        s = 2 * np.pi * self.spread
        if self.dimensions == 3:
            return 0, 4 * np.pi * np.sqrt(np.mean((s * np.roll(s, 1)) ** 2))
        size = min(2 * SCAN_RADIUS if self.line else np.pi * SCAN_RADIUS**2, self.period)
        if self.line:
            return size * s[0], 0
        return np.sqrt(np.pi * size) * (s[0] + s[1]) / 2, size * s[0] * s[1]

    @cached_property
    def patches(self) -> Matrix:
        """The covariances of noise from the whole sphere, 24 lobes and 36 leaning bands."""
        sky, weights = _sphere(int(2.2 * np.pi * self.radius) + 16)
        heights, turns = (np.arange(12) + 0.5) / 12, -np.pi * (3 - np.sqrt(5)) * np.arange(12)
        around = np.sqrt(1 - heights**2) * np.exp(1j * turns)
        centres = np.c_[around.real, around.imag, heights]
        lobes = legval(np.r_[centres, -centres] @ sky.T, _blob(np.ones(1), LOBE, 8)[:, 0])
        bands = legval(sky[:, 2], _blob(np.sin(np.radians(13.5 * np.arange(-4, 5))), BAND, 17))
        leaning = [band * (1 + x) for band in bands for x in (*sky.T[:2], *-sky.T[:2])]
        a = np.exp(2j * np.pi * self.positions @ self.axes @ sky.T)
        return np.array([a * (weights * f).clip(0) @ a.conj().T for f in (1, *lobes, *leaning)])

    @cached_property
    def contrast(self) -> float:
        """About how far a lobe or a band can raise one beam above the others."""
        beams = np.prod(np.hypot(1, 2 * np.pi * LOBE * self.spread[: self.angles]))
        return (self.working.sum() - 1) / max(beams - 1, 1e-3) + 1 / (2 * BAND) ** 2

    def steer(self, waves: Matrix) -> Matrix:
        """A column for each wave. A sensor's distance from a source is taken over its range."""
        bend, squares = waves["curvature"] / self.radius, np.sum(self.positions**2, 1)[:, None]
        lead = 2 * self.positions @ waves["u"].T - bend * squares
        distance = np.sqrt(np.maximum(1 - bend * lead, 0.01))
        a = np.exp(2j * np.pi * waves["stretch"] * lead / (1 + distance)) / distance
        fault = np.sqrt(len(a)) * (np.arange(len(a))[:, None] == waves["sensor"])
        return np.where(waves["kind"] == FAULT, fault, a)

    def parameters(self, waves: Matrix) -> Matrix:
        """Which of its two angles and its curvature or speed each wave is free in."""
        free = np.array([[1, self.angles > 1, 0], *[[1, self.angles > 1, 1]] * 2, [0, 0, 0]])
        return free[waves["kind"]]

    def slopes(self, waves: Matrix) -> Matrix:
        """Three columns for each wave, by central differences, and zero where it is not free."""
        changes = np.zeros((len(waves), 3, 4))
        changes[:, :2, :3] = self.tangents(waves["u"]).swapaxes(0, 1)
        changes[:, 2] = np.c_[
            waves["u"] * (waves["kind"] == OFF_SPEED)[:, None], waves["kind"] == SPHERICAL
        ]
        changes = 1e-6 * (changes * self.parameters(waves)[:, :, None]).reshape(-1, 4)
        both = np.tile(waves.repeat(3), 2)
        both["u"] += np.concatenate([changes, -changes])[:, :3]
        both["curvature"] += np.concatenate([changes, -changes])[:, 3]
        return np.subtract(*np.hsplit(self.steer(both), 2)) / 2e-6

    def tangents(self, u: Matrix, lift: float = 0.2) -> Matrix:
        """The change of each direction along each local coordinate: (2, sources, 3)."""
        if self.dimensions == 3:
            first = unit(np.cross(np.where(abs(u[:, 2:]) > 0.9, (1, 0, 0), (0, 0, 1)), u))
            return np.stack([first, np.cross(u, first)])
        tangents = np.repeat(np.eye(3)[:2, None], len(u), axis=1)
        tangents[:, :, 2] = -u[:, :2].T / np.maximum(u[:, 2], lift)
        return tangents

    def move(self, waves: Matrix, steps: Matrix, share: float = 1) -> Matrix:
        """Moves each wave by a share of its step, which is first cut to stay in its main lobe."""
        rates = np.maximum(9 * self.spread[[0, int(self.dimensions == 2), 0]] * (1, 1, 0.3), 2)
        steps = share * steps / np.linalg.norm(steps * rates, axis=1, keepdims=True).clip(1)
        waves, u, kinds = waves.copy(), waves["u"], waves["kind"]
        waves["curvature"] = (waves["curvature"] + steps[:, 2] * (kinds == SPHERICAL)).clip(0, 0.8)
        if self.dimensions == 3:
            length = np.linalg.norm(u, axis=1) * (1 + steps[:, 2])
            length = np.where(kinds == OFF_SPEED, length.clip(1 / FIT_RADIUS, FIT_RADIUS), 1)
            u = u + np.sum(steps.T[:2, :, None] * self.tangents(u), axis=0)
            waves["u"] = unit(u) * length[:, None]
        else:
            u = u[:, :2] + steps[:, :2]
            waves["u"] = lifted(u / (np.linalg.norm(u, axis=1, keepdims=True) / FIT_RADIUS).clip(1))
        return waves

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
