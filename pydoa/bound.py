"""The stochastic Cramér-Rao bound: the least error that an unbiased estimator can have."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.simulate import Scene, direction


@dataclass(frozen=True)
class Bound:
    """Standard deviations in degrees, one for each source. A line's unmeasured angle is NaN."""

    azimuth: NDArray[np.float64]
    elevation: NDArray[np.float64]
    angle: NDArray[np.float64]  # along the great circle

    @property
    def rms(self) -> float:
        """The great-circle bound as one figure, to set beside a root mean square error."""
        return float(np.sqrt(np.mean(self.angle**2)))


def cramer_rao(scene: Scene, snapshots: float = 50, covariance: ArrayLike | None = None) -> Bound:
    """The bound for the scene's sources on a perfect array in white noise.

    `covariance` is that of the sources' waveforms; by default they are uncorrelated. For coherent
    sources the bound depends on their phases: pass the outer product of their complex amplitudes.
    """
    sources, sensors = len(scene.power), len(scene.array)
    if not (0 < sources < sensors and snapshots > 0 and scene.noise_power > 0):
        raise ValueError(f"the bound needs 1 to {sensors - 1} sources, snapshots and some noise")
    waveforms = np.diag(scene.power) if covariance is None else np.asarray(covariance)
    unmeasured = np.full(sources, np.nan)

    positions = scene.array.positions
    _, extents, axes = np.linalg.svd(positions - positions.mean(axis=0), full_matrices=False)
    if extents[1] < 1e-6 * extents[0]:
        sine = scene.direction @ axes[0]  # of the angle from broadside
        turns = np.sqrt(np.maximum(1 - sine**2, 1e-30))[:, None] * axes[0]
        (cone,) = _deviations(scene, waveforms, snapshots, turns[None])
        vertical = abs(axes[0, 2]) > 1 - 1e-6
        return Bound(unmeasured, cone, cone) if vertical else Bound(cone, unmeasured, cone)

    sideways = direction(np.add(scene.azimuth, 90), 0)
    upward = direction(scene.azimuth, np.add(scene.elevation, 90))
    across, elevation = _deviations(scene, waveforms, snapshots, np.stack([sideways, upward]))
    azimuth = across / np.cos(np.radians(scene.elevation))
    return Bound(azimuth, elevation, np.hypot(across, elevation))


def _deviations(
    scene: Scene, waveforms: NDArray, snapshots: float, turns: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`turns` is how each direction moves for one radian of each angle: (angles, sources, 3).

    With steering A, its derivatives D, the projector Q away from A, source covariance P and data
    covariance R, the Fisher information is 2 L / noise * Re[(D' Q D) .* (P A' inv(R) A P)^T].
    """
    a, angles = scene.steering, len(turns)
    slopes = scene.array.positions @ turns.reshape(-1, 3).T * (2 * np.pi / scene.wavelength)
    d = 1j * slopes * np.tile(a, angles)
    outside = d - a @ np.linalg.lstsq(a, d, rcond=None)[0]
    gram = a.conj().T @ a @ waveforms
    signal = waveforms @ np.linalg.solve(gram + scene.noise_power * np.eye(len(gram)), gram)
    information = (d.conj().T @ outside * np.tile(signal.T, (angles, angles))).real
    variances = np.diag(np.linalg.inv(information)) * scene.noise_power / (2 * snapshots)
    return np.degrees(np.sqrt(np.abs(variances))).reshape(angles, -1)
