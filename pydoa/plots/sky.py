"""The directions that an array looks in, and its response to them."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.settings import Settings
from pydoa.simulate import direction

Real = NDArray[np.float64]


def _turn(axis: int, degrees: float) -> Real:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], axis, axis=(0, 1))


def _positive(vector: Real) -> Real:
    return vector * np.sign(vector[np.abs(vector).argmax()])


class Sky:
    """The sensors in use, in the vehicle's frame, and the ranges of the angles that they measure.

    The range of an angle that a line array does not measure is None.
    """

    def __init__(self, settings: Settings) -> None:
        self.sensors = np.flatnonzero(settings.channel_map >= 0)
        self.channels = settings.channel_map[self.sensors]
        self.gains = np.ones(len(self.sensors), complex)
        if settings.calibration is not None:
            self.gains = settings.calibration[self.sensors]
        self.wavelength = float(settings.wavelength or 0)
        yaw, pitch, roll = settings.mounting or (0, 0, 0)
        mounting = _turn(2, yaw) @ _turn(1, pitch) @ _turn(0, roll)

        own = settings.array.positions[self.sensors]
        self.centre: Real = mounting @ own.mean(axis=0)
        own = own - own.mean(axis=0)
        axes = np.linalg.eigh(own.T @ own)[1].T[::-1]  # the longest first
        extents = np.ptp(own @ axes.T, axis=0)
        self.dimensions = int(np.sum(extents >= extents.max() / 20))
        self.beamwidth = float(np.degrees(self.wavelength / extents.max()))
        self.positions: Real = own @ mounting.T
        self.axes: Real = np.array([_positive(axis) for axis in axes @ mounting.T])

        given = np.zeros(3) if settings.array.facing is None else settings.array.facing
        if self.dimensions == 1:
            side = given if given.any() else np.eye(3)[int(abs(axes[0, 0]) > abs(axes[0, 1]))]
            front = side - axes[0] * (side @ axes[0])
        elif self.dimensions == 2:
            front = axes[2] * np.sign(given @ axes[2]) if given.any() else _positive(axes[2])
        else:
            front = mounting[0]  # so that it comes out as the vehicle's +x
        self.front: Real = mounting @ front / np.linalg.norm(front)
        self.azimuth, self.elevation = self._reach()
        if self.azimuth and settings.azimuth:
            low, high = settings.azimuth
            self.azimuth = low, high + 360 * (high < low)
        if self.elevation and settings.elevation:
            self.elevation = settings.elevation[0], settings.elevation[1]

    @property
    def is_tilted_line(self) -> bool:
        """Such a line reports the angle from its own broadside as the azimuth."""
        return self.dimensions == 1 and 0.05 < abs(self.axes[0, 2]) < 0.998

    def unwrap(self, azimuth: ArrayLike) -> Real:
        """Azimuths within half a turn of the middle of their range."""
        middle = np.mean(self.azimuth or 0.0)
        return (np.asarray(azimuth) - middle + 180) % 360 - 180 + middle

    def directions(self, azimuth: ArrayLike, elevation: ArrayLike) -> Real:
        if self.is_tilted_line:
            return direction(azimuth, 0.0)[..., :2] @ np.array([self.front, self.axes[0]])
        return direction(azimuth, elevation)

    def steering(self, directions: Real) -> NDArray[np.complex128]:
        return np.exp(2j * np.pi / self.wavelength * (directions @ self.positions.T))

    def _reach(self) -> tuple[tuple[float, float] | None, tuple[float, float] | None]:
        x, y, z = self.front
        heading = round(float(np.degrees(np.arctan2(y, x))), 3)
        ahead, around, upright = (heading - 90, heading + 90), (-180.0, 180.0), (-90.0, 90.0)
        if self.is_tilted_line:
            return upright, None
        if self.dimensions == 1:
            return (None, upright) if abs(self.axes[0, 2]) > 0.5 else (ahead, None)
        if self.dimensions == 3:
            return around, upright
        if abs(z) < 0.05:
            return ahead, upright
        dip = round(float(np.degrees(np.arccos(min(abs(z), 1)))))
        return around, (-dip, 90) if z > 0 else (-90, dip)
