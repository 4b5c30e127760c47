"""What an estimator finds, for one frame and for many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa._native import ffi, lib
from pydoa.errors import status_text

Floats = NDArray[np.float64]

MISFITS = None, "unknown", "reversed", "swapped", "speed"  # in the order of doa_misfit

SOURCE = np.dtype(
    [(name, np.float32) for name in ("azimuth", "elevation", "azimuth_std", "elevation_std")]
    + [("direction", np.float32, 3), ("power", np.float32), ("frequency_offset", np.float32)]
    + [("alias_count", np.int32), ("range", np.float32), ("range_std", np.float32)]
    + [("echo_of", np.int32)]
)
RESULT = np.dtype(
    [("count", np.int32), ("noise_power", np.float32), ("fit", np.float32), ("misfit", np.int32)]
    + [("suspects", np.int32, 2), ("cut_short", np.int32), ("work", np.float32)]
    + [(name, np.uint32, lib.DOA_MASK_WORDS) for name in ("dead", "clipped")]
    + [("sources", SOURCE, lib.DOA_MAX_SOURCES)]
)


def mask(members: Iterable[int]) -> NDArray[np.uint32]:
    """The words of a doa_mask."""
    bits = np.zeros(32 * lib.DOA_MASK_WORDS, bool)
    bits[list(members)] = True
    return np.packbits(bits, bitorder="little").view("<u4").astype(np.uint32)


def _members(words: NDArray[np.uint32]) -> tuple[int, ...]:
    bits = int.from_bytes(words.tobytes(), "little")
    return tuple(n for n in range(bits.bit_length()) if bits >> n & 1)


def _sensors(members: tuple[int, ...]) -> str:
    return f"sensor{'s' * (len(members) > 1)} {', '.join(map(str, members))}"


class _EachSource:
    """A field of doa_source as a float64 array, made when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, found: Any, owner: type | None = None) -> Floats:
        if found is None:
            return self  # type: ignore[return-value]
        values: Floats = found._column(self.name)
        found.__dict__[self.name] = values
        return values


class _Found:
    """Angles and their standard errors are in degrees; a line's unmeasured one is NaN."""

    azimuth = _EachSource()
    elevation = _EachSource()
    azimuth_std = _EachSource()
    elevation_std = _EachSource()
    direction = _EachSource()  # unit vectors toward the sources
    power = _EachSource()  # at one sensor
    frequency_offset = _EachSource()  # in Hz, where the snapshots' rate is known
    range = _EachSource()  # metres from the array's centre; infinite where it cannot be measured
    range_std = _EachSource()


class Sources(_Found):
    """The sources in one frame, strongest first."""

    _memory: Any  # a doa_result, which becomes a record only if it is read

    def __init__(self, record: Any) -> None:
        self.__dict__["record"] = record

    @classmethod
    def from_c(cls, result: Any) -> Sources:
        """A copy of a `doa_result *`."""
        return cls(np.frombuffer(bytearray(ffi.buffer(result, RESULT.itemsize)), RESULT)[0])

    @classmethod
    def owning(cls, result: Any) -> Sources:
        """Takes over a `doa_result *` that nothing else will write to."""
        found = cls.__new__(cls)
        found._memory = result
        return found

    @cached_property
    def record(self) -> Any:
        return np.frombuffer(ffi.buffer(self._memory), RESULT)[0]

    def to_c(self) -> Any:
        return ffi.from_buffer("doa_result *", bytearray(self.record.tobytes()))

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return Sources, (self.record,)

    def __len__(self) -> int:
        return int(self.record["count"])

    def _column(self, name: str) -> Floats:
        values: Floats = self.record["sources"][name][: len(self)].astype(np.float64)
        return values

    @property
    def alias_count(self) -> NDArray[np.int64]:
        """How many other directions in view would give the same data as each source."""
        return self._column("alias_count").astype(np.int64)

    @property
    def echo_of(self) -> NDArray[np.int64]:
        """For each source, the stronger one whose waveform it shares, or -1."""
        return self._column("echo_of").astype(np.int64)

    @property
    def cut_short(self) -> bool:
        """Whether the bound on work was reached, so that this is the best model so far."""
        return bool(self.record["cut_short"])

    @property
    def work(self) -> float:
        """What the frame took, in the units of the bound."""
        return float(self.record["work"])

    @property
    def noise_power(self) -> float:
        return float(self.record["noise_power"])

    @property
    def fit(self) -> float:
        """The share of the signal, 0 to 1, that the sources explain."""
        return float(self.record["fit"])

    @property
    def misfit(self) -> str | None:
        """Why the array does not fit the data, if it does not."""
        return MISFITS[int(self.record["misfit"])]

    @property
    def suspects(self) -> tuple[int, ...]:
        """The sensors that the misfit is put down to."""
        return tuple(sensor for sensor in self.record["suspects"].tolist() if sensor >= 0)

    @property
    def dead(self) -> tuple[int, ...]:
        return _members(self.record["dead"])

    @property
    def clipped(self) -> tuple[int, ...]:
        return _members(self.record["clipped"])

    @property
    def warnings(self) -> list[str]:
        """What the user should know about the array, worded alike from frame to frame."""
        suspects = _sensors(self.suspects) if self.suspects else ""
        misfits = {
            "reversed": f"{suspects} has reversed polarity and was left out: check its wiring",
            "swapped": f"{suspects} have each other's channel and were left out: map the channels",
            "speed": "the array does not fit the data: check the sound speed and the frequency",
            "unknown": f"{suspects} does not fit the others and was left out: check it"
            if suspects
            else "the array does not fit the data: check the channel order, the positions "
            "and the calibration",
        }
        warnings = [misfits[self.misfit]] if self.misfit else []
        if self.dead:
            warnings.append(f"{_sensors(self.dead)}: dead or stuck, and left out")
        if self.clipped:
            warnings.append(f"{_sensors(self.clipped)}: clipped; lower the gain")
        if self.alias_count.any():
            warnings.append(
                "the sensor spacing makes a direction ambiguous: narrow the field of view"
            )
        if self.cut_short:
            warnings.append("the search was cut short by its bound on work: raise the effort")
        return warnings

    def __repr__(self) -> str:
        pairs = zip(self.azimuth, self.elevation, strict=True)
        return f"<Sources: {', '.join(f'({a:.2f}, {e:.2f})' for a, e in pairs) or 'none'}>"


class Batch(_Found):
    """The sources in many frames, shaped (frames, max_sources) and padded with NaN.

    A bad frame has no sources, and its `status` is not 0. `batch[i]` is one frame's `Sources`.
    """

    def __init__(self, records: NDArray[Any], status: NDArray[np.int32], max_sources: int) -> None:
        self.records, self.status, self.max_sources = records, status, max_sources

    @classmethod
    def concatenate(cls, batches: Iterable[Batch]) -> Batch:
        parts = list(batches)
        records = np.concatenate([part.records for part in parts])
        return cls(records, np.concatenate([part.status for part in parts]), parts[0].max_sources)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, frame: int) -> Sources:
        return Sources(self.records[frame])

    def __iter__(self) -> Iterator[Sources]:
        return map(Sources, self.records)

    def _column(self, name: str) -> Floats:
        values: Floats = self.records["sources"][name][:, : self.max_sources].astype(np.float64)
        values[np.arange(self.max_sources) >= self.count[:, None]] = np.nan
        return values

    @cached_property
    def count(self) -> NDArray[np.int64]:
        return self.records["count"].astype(np.int64)

    @property
    def echo_of(self) -> NDArray[np.int64]:
        """As for `Sources`, padded with -1."""
        return np.nan_to_num(self._column("echo_of"), nan=-1).astype(np.int64)

    @property
    def cut_short(self) -> NDArray[np.bool_]:
        return self.records["cut_short"].astype(bool)

    @property
    def work(self) -> Floats:
        return self.records["work"].astype(np.float64)

    @property
    def noise_power(self) -> Floats:
        return np.where(self.status == 0, self.records["noise_power"].astype(np.float64), np.nan)

    @property
    def fit(self) -> Floats:
        return np.where(self.status == 0, self.records["fit"].astype(np.float64), np.nan)

    @property
    def errors(self) -> dict[int, str]:
        """What is wrong with each bad frame."""
        return {int(n): status_text(self.status[n]) for n in np.flatnonzero(self.status)}

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} frames, {len(self.errors)} of them bad>"
