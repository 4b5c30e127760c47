"""What every reader gives."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

BLOCK_VALUES = 2**18  # read at a time, which keeps a block in the cache and memory constant


@dataclass
class Recording:
    """An open file, read piece by piece.

    `format` is "int16", "int32" or "float32" for real samples and "complex64" for a stream of
    snapshots: `pieces()` then yields blocks shaped (samples, channels). For "frames" it yields
    whole frames, shaped (channels, snapshots), or covariances.
    """

    name: str
    files: list[Path]
    format: str
    channels: int
    length: int | None  # samples or frames; None for a pipe
    rate: float | None  # samples a second, if it is known
    pieces: Callable[[], Iterator[NDArray]]

    def read(self) -> NDArray:
        """All of it at once: (samples, channels), or (frames, channels, snapshots)."""
        if not (pieces := list(self.pieces())):
            raise ValueError(f"{self.name} holds no samples that can be read")
        return np.stack(pieces) if self.format == "frames" else np.concatenate(pieces)


def block_length(channels: int) -> int:
    return max(BLOCK_VALUES // channels, 1)


def warn_truncated(name: object, detail: str = "what it holds is used") -> None:
    warnings.warn(f"{name} is truncated: {detail}", stacklevel=1)


def sample_format(dtype: DTypeLike) -> str:
    """The format in which values of this type go to the C library."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c" or dtype.names:
        return "complex64"
    if dtype.kind in "iu" and dtype.itemsize <= 4:
        return "int32" if dtype.itemsize == 4 else "int16"
    return "float32"


def to_complex(values: NDArray) -> NDArray:
    """MATLAB and radios store a complex number as a pair of fields."""
    if not values.dtype.names:
        return values
    real, imaginary = (values[name] for name in values.dtype.names)
    return real + 1j * imaginary


def as_samples(values: NDArray) -> NDArray:
    """A contiguous block in its sample format. Integers keep their full scale."""
    target = np.dtype(sample_format(values.dtype))
    if target.kind == "i" and values.dtype != target:
        bits = 8 * values.dtype.itemsize
        centred = values.astype(np.int64) - (2 ** (bits - 1) if values.dtype.kind == "u" else 0)
        values = centred << (8 * target.itemsize - bits)
    with np.errstate(over="ignore"):  # infinity marks the frame as bad
        return np.ascontiguousarray(to_complex(values), target)


def regroup(blocks: Iterable[NDArray], length: int) -> Iterator[NDArray]:
    """The same rows in blocks of the given length, and then the remainder."""
    held = None
    for block in blocks:
        held = block if held is None or not len(held) else np.concatenate([held, block])
        whole = len(held) - len(held) % length
        yield from (held[start : start + length] for start in range(0, whole, length))
        held = held[whole:]
    if held is not None and len(held):
        yield held
