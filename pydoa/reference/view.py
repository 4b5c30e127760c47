"""From directions in the array's own frame to the user's angles, within the field of view."""

from __future__ import annotations

import numpy as np

from pydoa.reference.kernels import Matrix
from pydoa.reference.manifold import Manifold, unit

Sighting = tuple[Matrix, Matrix]  # azimuth and elevation, and the unit vector


def _wrap(degrees: Matrix) -> Matrix:
    return degrees - 360 * np.ceil((degrees - 180) / 360)


class View:
    def __init__(self, manifold: Manifold) -> None:
        self.manifold = manifold
        settings = manifold.settings
        low, high = np.transpose([settings.azimuth or (-180, 180), settings.elevation or (-90, 90)])
        self.half = (high - low + 360 * (high < low)) / 2
        self.middle = low + self.half

    def describe(self, u: Matrix) -> Sighting:
        x, y, z = direction = unit(u @ self.manifold.axes)
        cone, azimuth = np.arctan2(u[0], u[2]), np.arctan2(y, x)
        angles = {
            None: (azimuth, np.arctan2(z, np.hypot(x, y))),
            "horizontal": (azimuth, np.nan),
            "vertical": (np.nan, cone),
            "tilted": (cone, np.nan),
        }[self.manifold.line]
        return _wrap(np.degrees(angles)), direction

    def direction_at(self, angles: Matrix) -> Matrix:
        line, (a, e) = self.manifold.line, np.radians(angles)
        if line in ("vertical", "tilted"):
            cone = e if line == "vertical" else a
            return np.array([np.sin(cone), 0, np.cos(cone)])
        e = 0 if line else e
        u = self.manifold.axes @ [np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)]
        return u * (1, 0, 1) if line else u

    def sample(self, index: int) -> Matrix:
        """A direction in view; each index gives another."""
        shares = np.outer((index + 17 * np.arange(1024)) % 1024, (0.754877666, 0.569840291))
        directions = map(self.direction_at, self.middle + 2 * self.half * (shares - shares.round()))
        return next(u for u in directions if self.manifold.dimensions == 3 or u[2] >= -1e-6)

    def admit(self, u: Matrix, errors: Matrix) -> Sighting | None:
        """The direction if it is in view, moved onto the edge if it is within its error of it."""
        angles, direction = self.describe(u)
        offsets = _wrap(angles - self.middle)
        if np.any(abs(offsets) > self.half + np.clip(3 * errors, 1e-3, 5)):
            return None
        if np.any(abs(offsets) > self.half):
            angles = _wrap(self.middle + np.clip(offsets, -self.half, self.half))
            direction = self.describe(self.direction_at(angles))[1]
        return angles, direction

    def aliases(self, u: Matrix, errors: Matrix, stretch: float) -> list[Sighting]:
        """Those in view, the nearest to the facing side first."""
        directions, misses = (part[1:] for part in self.manifold.with_aliases(u, stretch))
        seen = [self.admit(directions[n], errors) for n in np.argsort(misses) if misses[n] <= 0.02]
        return [sighting for sighting in seen if sighting]

    def choose(self, u: Matrix, errors: Matrix, stretch: float = 1) -> Sighting | None:
        return self.admit(u, errors) or next(iter(self.aliases(u, errors, stretch)), None)

    def errors(self, u: Matrix, covariance: Matrix) -> Matrix:
        """The standard errors of the angles, from the covariance of the local coordinates."""
        lift = max(np.sqrt(np.sqrt(np.trace(covariance)) / 2), 1e-4)
        if line := self.manifold.line:
            error = np.sqrt(covariance[0, 0]) / max(u[2], lift)
            errors = np.array([np.nan, error] if line == "vertical" else [error, np.nan])
        elif (level := np.linalg.norm(east := np.cross(self.manifold.axes[:, 2], u))) < 1e-6:
            errors = np.array([np.pi, np.sqrt(covariance[0, 0])])
        else:
            tangents = self.manifold.tangents(u[None], lift)[:, 0]
            slopes = np.stack([east / level**2, np.cross(u, east) / level]) @ tangents.T
            errors = np.sqrt(np.diag(slopes @ covariance @ slopes.T))
        return np.minimum(np.degrees(errors), 180)
