"""Where the sensors are."""

from __future__ import annotations

from numbers import Integral
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_SENSORS = 1024  # DOA_MAX_SENSORS
# No array is this sparse, while half a wavelength in centimetres reads as 50 wavelengths.
_SUSPECT_SPACING = 20  # wavelengths from a sensor to its nearest neighbour

Number = TypeVar("Number", np.float64, np.complex128)


def finite_array(value: ArrayLike, name: str, dtype: type[Number]) -> NDArray[Number]:
    """A read-only, finite copy, or a ValueError that names the argument."""
    try:
        array = np.asarray(value).astype(dtype, order="C", casting="same_kind")
    except (TypeError, ValueError) as error:
        kind = "complex" if dtype is np.complex128 else "real"
        raise ValueError(f"{name} must hold {kind} numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with no NaN or infinity")
    array.flags.writeable = False
    return array


def real_array(value: ArrayLike, name: str) -> NDArray[np.float64]:
    return finite_array(value, name, np.float64)


def _check_count(sensors: int) -> None:
    if not 2 <= sensors <= MAX_SENSORS:
        raise ValueError(f"an array has 2 to {MAX_SENSORS} sensors, not {sensors}")


class Array:
    """Sensor positions in metres, shaped (sensors, 3): x forward, y left, z up.

    A flat or line array cannot tell front from back. `facing` is a vector toward its front.
    """

    has_unit = True  # False where the positions come from a file that states none

    def __init__(self, positions: ArrayLike, facing: ArrayLike | None = None) -> None:
        self.positions = real_array(positions, "positions")
        if self.positions.ndim != 2 or self.positions.shape[1] != 3:
            raise ValueError(
                f"positions must be shaped (sensors, 3), not {self.positions.shape}: "
                "give one row of x, y, z for each sensor"
            )
        _check_count(len(self))
        first_at: dict[tuple[float, ...], int] = {}
        for sensor, position in enumerate(self.positions.tolist()):
            if (first := first_at.setdefault(tuple(position), sensor)) != sensor:
                raise ValueError(
                    f"sensors {first} and {sensor} are coincident, at {tuple(position)}: "
                    "each needs a position of its own"
                )
        self.facing = None if facing is None else real_array(facing, "facing")
        if self.facing is not None and (self.facing.shape != (3,) or not self.facing.any()):
            raise ValueError("facing must be a vector (x, y, z) that is not zero")

    def question_unit(self, wavelength: float) -> None:
        """Refuses positions that were only assumed to be in metres, and look like millimetres."""
        if self.has_unit:
            return
        spacing = np.sort(np.linalg.norm(self.positions[:, None] - self.positions, axis=-1))[
            :, 1
        ].min()
        if spacing > _SUSPECT_SPACING * wavelength:
            raise ValueError(
                f"the closest sensors are {spacing:g} m apart, which is {spacing / wavelength:.0f} "
                "wavelengths. Are they in millimetres, or is the frequency or speed wrong? "
                'State the unit, be it mm, cm or m: as "x (mm)" in a header, "unit": "mm" in JSON, '
                "or ula:8:125mm"
            )

    @classmethod
    def ura(cls, columns: int, rows: int, spacing: float) -> Array:
        """A rectangular array in the y-z plane, from the origin, with the z index fastest."""
        if not all(isinstance(count, Integral) and count > 0 for count in (columns, rows)):
            raise ValueError("the sensor count along each axis must be a positive whole number")
        _check_count(columns * rows)
        if not real_array(spacing, "spacing") > 0:
            raise ValueError(f"spacing must be positive, not {spacing}")
        return cls([(0.0, y * spacing, z * spacing) for y in range(columns) for z in range(rows)])

    @classmethod
    def ula(cls, sensors: int, spacing: float) -> Array:
        """A uniform line along y, from the origin."""
        return cls.ura(sensors, 1, spacing)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"<Array of {len(self)} sensors>"
