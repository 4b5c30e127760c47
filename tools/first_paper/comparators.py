"""The first paper's comparators, rebuilt from descriptions. Neither is its authors' code.

Each takes a frame, (sensors, snapshots), and gives azimuths and elevations, strongest first.
Positions are in wavelengths, in the y-z plane.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter
from scipy.optimize import minimize

from pydoa.simulate import direction

Angles = tuple[NDArray, NDArray]


class SamvRelax:
    """A sparse spectrum on a grid (SAMV-2), whose peaks RELAX then refines one at a time."""

    ROUNDS, SAMV_TOLERANCE, RELAX_TOLERANCE, PEAK_DB = 50, 1e-3, 1e-2, -5  # the paper's settings

    def __init__(self, positions: NDArray, grid_step: float = 2) -> None:
        self.phases, self.step = 2 * np.pi * positions, grid_step
        axes = np.arange(-90, 90.01, grid_step), np.arange(-60, 60.01, grid_step)
        self.grid = np.stack(np.meshgrid(*axes), axis=-1)
        self.manifold = self.steering(self.grid.reshape(-1, 2)).astype(np.complex64)

    def steering(self, angles: NDArray) -> NDArray:
        return np.exp(1j * (direction(angles[..., 0], angles[..., 1]) @ self.phases.T))

    def __call__(self, frame: NDArray) -> Angles:
        spectrum = self.samv(frame).reshape(self.grid.shape[:2])
        peaks = (spectrum == maximum_filter(spectrum, 3)) & (
            spectrum > spectrum.max() * 10 ** (self.PEAK_DB / 10)
        )
        angles = self.relax(frame, self.grid[peaks][np.argsort(-spectrum[peaks])])
        return angles[:, 0], angles[:, 1]

    def samv(self, frame: NDArray) -> NDArray:
        a, conjugate, sensors = self.manifold, self.manifold.conj(), len(frame)
        sample = frame @ frame.conj().T / frame.shape[1]

        def form(matrix: NDArray) -> NDArray:
            """a' matrix a for each point of the grid."""
            turned = a @ matrix.T.astype(np.complex64)
            return np.einsum("gm,gm->g", a.view(np.float32), turned.view(np.float32))

        power, noise = form(sample) / sensors**2, np.trace(sample).real / sensors
        for _ in range(self.ROUNDS):
            inverse = np.linalg.inv((a.T * power) @ conjugate + noise * np.eye(sensors))
            weighted = inverse @ sample @ inverse
            previous, power = power, power * form(weighted) / form(inverse)
            power = np.maximum(power, 1e-12 * power.max())  # denormal numbers are slow
            noise = np.trace(weighted).real / np.trace(inverse @ inverse).real
            if np.linalg.norm(power - previous) < self.SAMV_TOLERANCE * np.linalg.norm(previous):
                break
        return power

    def relax(self, frame: NDArray, angles: NDArray) -> NDArray:
        a = self.steering(angles)
        waveforms = np.linalg.lstsq(a.T, frame, rcond=None)[0]
        residual = frame - a.T @ waveforms
        for _ in range(self.ROUNDS):
            before = np.linalg.norm(residual) ** 2
            for k in range(len(angles)):
                alone = residual + np.outer(a[k], waveforms[k])
                simplex = angles[k] + self.step / 2 * np.array([(0, 0), (1, 0), (0, 1)])
                angles[k] = minimize(
                    lambda x, y: -np.linalg.norm(self.steering(x).conj() @ y),
                    angles[k],
                    args=(alone,),
                    method="Nelder-Mead",
                    options={"initial_simplex": simplex, "xatol": 1e-3},
                ).x
                a[k] = self.steering(angles[k])
                waveforms[k] = a[k].conj() @ alone / len(frame)
                residual = alone - np.outer(a[k], waveforms[k])
            if before - np.linalg.norm(residual) ** 2 < self.RELAX_TOLERANCE * before:
                break
        return angles


class Fgml:
    """A weighted least-squares fit of a two-level Toeplitz covariance, then 2D ESPRIT.

    It needs a half-wavelength rectangular array, and is told the count of sources.
    """

    def __init__(self, positions: NDArray, sources: int) -> None:
        self.sources = sources
        steps = np.rint(2 * positions[:, 1:]).astype(int)
        lags = (steps[:, None] - steps).reshape(-1, 2)
        lag = np.unique(lags, axis=0, return_inverse=True)[1].reshape(len(steps), -1)
        self.basis = (lag == np.arange(lag.max() + 1)[:, None, None]).astype(complex)
        # For each axis, the sensors that have a neighbour one step on, and those neighbours.
        self.shifts = [
            np.nonzero((steps - steps[:, None] == step).all(axis=-1)) for step in np.eye(2)
        ]

    def __call__(self, frame: NDArray) -> Angles:
        sensors, snapshots = frame.shape
        sample = frame @ frame.conj().T / snapshots
        # The weight is the sample's inverse. With fewer snapshots than sensors it has none, and
        # its least eigenvalue that is not zero stands in for those that are.
        loading = np.linalg.eigvalsh(sample)[-snapshots] if snapshots < sensors else 0
        weight = np.linalg.inv(sample + loading * np.eye(sensors))
        flat = self.basis.reshape(len(self.basis), -1)
        normal = flat @ (weight @ self.basis @ weight).reshape(flat.shape).T
        lags = np.linalg.solve(normal, flat @ (weight @ sample @ weight).ravel())
        signal = np.linalg.eigh((lags @ flat).reshape(sample.shape))[1][:, -self.sources :]

        turns = [np.linalg.lstsq(signal[a], signal[b], rcond=None)[0] for a, b in self.shifts]
        pairing = np.linalg.eig(turns[0] + 0.7j * turns[1])[1]  # any mix that keeps sources apart
        y, z = (np.angle(np.diag(np.linalg.solve(pairing, t @ pairing))) / np.pi for t in turns)
        x = np.sqrt(np.maximum(1 - y**2 - z**2, 0))
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z))
