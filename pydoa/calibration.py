"""Each sensor's gain and phase, measured from a source at known directions."""

from __future__ import annotations

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.array import Array, real_array
from pydoa.files import output
from pydoa.files.text import json_number, read_json
from pydoa.simulate import direction

FORMAT, VERSION = "pydoa-calibration", 1

_ROUNDS = 50  # of the rank-one fit
_DEAD = 0.03  # of the median gain: 30 dB down, a sensor measures its noise and not the source
_DISAGREEMENT = 20.0  # degrees rms between recordings, beyond which a direction must be wrong
_RETUNED = 0.1  # the change of wavelength beyond which phases no longer hold

Complex = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class Calibration:
    """Pass it to an estimator as `calibration=`. Each sensor's data is divided by its gain."""

    gains: Complex
    positions: NDArray[np.float64]  # of the array that it was made for
    wavelength: float

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self.gains, dtype)

    @property
    def gain_db(self) -> NDArray[np.float64]:
        return 20 * np.log10(np.abs(self.gains))

    @property
    def phase(self) -> NDArray[np.float64]:
        """In degrees."""
        return np.degrees(np.angle(self.gains))

    def check(self, array: Array, wavelength: float) -> None:
        """Refuses another array, and warns of another wavelength."""
        if len(array) != len(self.gains):
            raise ValueError(f"the calibration is for {len(self.gains)} sensors, not {len(array)}")
        moved = array.positions - self.positions
        moved = np.linalg.norm(moved - np.median(moved, axis=0), axis=1)
        if moved.max() > wavelength / 100:
            raise ValueError(
                f"the calibration is for another geometry: sensor {moved.argmax()} was "
                f"{moved.max():.3g} m from where it is now"
            )
        if abs(wavelength / self.wavelength - 1) > _RETUNED:
            message = f"the calibration was made at a wavelength of {self.wavelength:.4g} m"
            warnings.warn(f"{message}, and may not hold at {wavelength:.4g} m", stacklevel=2)

    def save(self, path: str | Path) -> None:
        columns = self.positions.tolist(), self.gain_db.round(4), self.phase.round(3)
        sensors = [
            {"position": position, "gain_db": gain, "phase": phase}
            for position, gain, phase in zip(*columns, strict=True)
        ]
        header = json.dumps({"format": FORMAT, "version": VERSION, "wavelength": self.wavelength})
        lines = ",\n  ".join(map(json.dumps, sensors))  # one a sensor, for people who edit it
        with output(path) as partial:
            partial.write_text(f'{header[:-1]}, "sensors": [\n  {lines}\n]}}\n', "utf-8")

    @classmethod
    def load(cls, path: str | Path) -> Calibration:
        try:
            return cls._from_json(read_json(Path(path)))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def _from_json(cls, document: Any) -> Calibration:
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("this is not a calibration file, as `pydoa calibrate` writes")
        if (version := json_number(document.get("version"), "the version")) != VERSION:
            raise ValueError(f"its version is {version:g}, and this pydoa reads version {VERSION}")
        wavelength = json_number(document.get("wavelength"), "the wavelength")
        sensors = document.get("sensors")
        if wavelength <= 0 or not sensors or not isinstance(sensors, list):
            raise ValueError("it needs a positive wavelength and a list of sensors")
        rows = []
        for n, sensor in enumerate(sensors):
            match sensor:
                case {"position": [x, y, z], "gain_db": gain_db, "phase": phase}:
                    fields = {"x": x, "y": y, "z": z, "gain_db": gain_db, "phase": phase}
                    rows.append(
                        [json_number(v, f"{key} of sensor {n}") for key, v in fields.items()]
                    )
                case _:
                    raise ValueError(f"sensor {n} needs a position [x, y, z], gain_db and phase")
        table = np.array(rows)
        gains = 10 ** (table[:, 3] / 20) * np.exp(1j * np.radians(table[:, 4]))
        return cls(gains, table[:, :3], wavelength)


def calibrate(
    array: Array,
    recordings: Sequence[ArrayLike],
    azimuth: ArrayLike,
    elevation: ArrayLike = 0.0,
    *,
    wavelength: ArrayLike,
    covariance: bool = False,
) -> Calibration:
    """Measures the gains from recordings that each hold one far source.

    A recording is complex snapshots, (sensors, snapshots), or with `covariance` their covariance.
    The angles, in the array's own frame, and the wavelength hold one value a recording, or one for
    all. The gains come out with a mean of 0 dB and 0 degrees.
    """
    given = {"azimuth": azimuth, "elevation": elevation, "wavelength": wavelength}
    values = [real_array(value, name).ravel() for name, value in given.items()]
    if not len(recordings) or {len(value) for value in values} - {1, len(recordings)}:
        raise ValueError("give one or more recordings, and a direction for each")
    azimuths, elevations, wavelengths = (np.resize(value, len(recordings)) for value in values)
    if wavelengths.min() <= 0:
        raise ValueError("the wavelength must be positive")

    # With the known steering taken off, each covariance is g g' and noise, whatever the direction.
    turns = direction(azimuths, elevations) @ array.positions.T / wavelengths[:, None]
    aligned = [
        _covariance(recording, n, len(array), covariance) * np.outer(steering.conj(), steering)
        for n, (recording, steering) in enumerate(
            zip(recordings, np.exp(2j * np.pi * turns), strict=True)
        )
    ]
    gains = _common_part(np.mean(aligned, axis=0))
    live = np.abs(gains) > _DEAD * np.median(np.abs(gains))
    _check_agreement([matrix[np.ix_(live, live)] for matrix in aligned], gains[live])
    if not live.all():
        dead = ", ".join(map(str, np.flatnonzero(~live)))
        warnings.warn(f"no signal on sensor {dead}: its gain is left at 1", stacklevel=2)

    level = np.exp(np.log(np.abs(gains[live])).mean())
    gains /= level * np.exp(1j * np.angle(np.sum(gains[live] / np.abs(gains[live]))))
    return Calibration(np.where(live, gains, 1), array.positions, float(wavelengths.mean()))


def _covariance(recording: ArrayLike, number: int, sensors: int, is_covariance: bool) -> Complex:
    """Scaled to a trace of 1, so that a loud recording does not drown the others."""
    data = np.asarray(recording)
    shaped = data.ndim == 2 and len(data) == sensors and data.size
    if not shaped or (data.shape[1] != sensors if is_covariance else data.dtype.kind != "c"):
        expected = f"({sensors}, {sensors})" if is_covariance else f"complex ({sensors}, snapshots)"
        raise ValueError(f"recording {number} must be {expected}, not {data.dtype} {data.shape}")
    if not np.isfinite(data).all() or not data.any():
        raise ValueError(f"recording {number} holds NaN or infinity, or only zeros")
    data = data.astype(np.complex128)
    matrix = data if is_covariance else data @ data.conj().T

    scale = np.sqrt(np.abs(np.diag(matrix)))
    heard = np.flatnonzero(scale)
    levels = np.linalg.eigvalsh(matrix[np.ix_(heard, heard)] / np.outer(scale[heard], scale[heard]))
    if len(levels) < 2 or levels[-1] < 3 * levels[-2]:
        raise ValueError(
            f"recording {number} has no one source that stands out from noise and other sources"
        )
    return matrix / np.trace(matrix).real


def _common_part(matrix: Complex) -> Complex:
    """The g whose g g' best fits the matrix off its diagonal, where channels' own noise lies."""
    matrix = matrix.copy()
    powers, vectors = np.linalg.eigh(matrix)
    gains = vectors[:, -1] * np.sqrt(powers[-1])
    for _ in range(_ROUNDS):
        np.fill_diagonal(matrix, np.abs(gains) ** 2)
        gains = (gains + matrix @ gains / np.vdot(gains, gains).real) / 2
    return gains


def _check_agreement(aligned: list[Complex], gains: Complex) -> None:
    ratios = np.array([_common_part(matrix) / gains for matrix in aligned])
    phases = np.degrees(np.angle(ratios * ratios.sum(axis=1, keepdims=True).conj()))
    spread = np.sqrt(np.mean(phases**2, axis=1))
    if spread.max() > _DISAGREEMENT:
        raise ValueError(
            f"the phases of recording {spread.argmax()} differ from the others' by "
            f"{spread.max():.0f} degrees rms: check the directions, the geometry and the speed"
        )
