"""What every reader gives."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pydoa.demodulator import Gap

BLOCK_VALUES = 2**18  # read at a time, which keeps a block in the cache and memory constant
STANDARD_INPUT = Path("-")


@dataclass
class Recording:
    """A file that is read piece by piece. It holds nothing open until then, unless it is a pipe.

    `format` is "int16", "int32" or "float32" for real samples and "complex64" for complex ones:
    `pieces()` then yields blocks shaped (samples, channels), and an empty `Gap` where samples are
    missing. For "frames" it yields whole frames, shaped (channels, snapshots), or covariances.
    """

    name: str
    files: list[Path]
    format: str
    channels: int
    length: int | None  # samples or frames; None for a pipe, and an estimate for a long table
    rate: float | None  # samples a second, if it is known
    pieces: Callable[[], Iterator[NDArray]]
    carrier: float | None = None  # in Hz, where the file says what its receiver was tuned to
    bits: int | None = None  # of the ADC, where the samples are its counts in a wider type

    def read(self) -> NDArray:
        """All of it, less the gaps: (samples, channels), or (frames, channels, snapshots)."""
        if not (pieces := [piece for piece in self.pieces() if len(piece)]):
            raise ValueError(f"{self.name} holds no samples that can be read")
        return np.stack(pieces) if self.format == "frames" else np.concatenate(pieces)


def name_of(path: Path) -> str:
    """Text that can be printed, whatever bytes the file system has for the name."""
    if path == STANDARD_INPUT:
        return "standard input"
    return os.fsencode(path).decode(errors="backslashreplace")


def by_number(name: object) -> list[Any]:
    """The key that sorts ch2 before ch10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(name)))]


def block_length(channels: int) -> int:
    return max(BLOCK_VALUES // channels, 1)


def warn_truncated(name: object, detail: str = "what it holds is used") -> None:
    warnings.warn(f"{name} is truncated: {detail}", stacklevel=1)


@contextmanager
def as_damage(kind: str) -> Iterator[None]:
    """Around another library's parser, which may raise anything on bytes that it did not write."""
    try:
        yield
    except (MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(f"the {kind} is damaged or truncated: {error}") from None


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


def regroup(blocks: Iterable[NDArray], length: int) -> Iterator[NDArray]:
    """The same rows in blocks of the given length, with the remainder before a gap or the end."""
    held = None
    for block in blocks:
        if isinstance(block, Gap):
            yield from [block] if held is None else [held, block]
            held = None
            continue
        held = block if held is None else np.concatenate([held, block])
        whole = len(held) - len(held) % length
        yield from (held[start : start + length] for start in range(0, whole, length))
        held = held[whole:] if whole < len(held) else None
    if held is not None:
        yield held
