"""From values as a file stores them to samples as the pipeline takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pydoa.demodulator import REAL_FORMATS, Gap, as_block, check_bits
from pydoa.files.recording import Recording, to_complex


def _width(values: NDArray) -> int:
    return 8 * values.dtype.itemsize


def _varies(block: NDArray) -> bool:
    return bool((block != block[0]).any())


class _FullScale:
    """Integers keep their type's full scale, with unsigned ones centred.

    The counts of a short ADC lie at the very bottom of an unsigned type. Centring would put them
    on an offset that single precision cannot resolve them from, so it waits until they are seen
    to reach the middle.
    """

    def __init__(self, format: str) -> None:
        self.target, self.is_centred = np.dtype(format), False

    def __call__(self, block: NDArray) -> NDArray:
        if self.target.kind == "i" and block.dtype != self.target:
            width = _width(block)
            if block.dtype.kind == "u":
                self.is_centred = self.is_centred or width == 8 or block.max() >= 2 ** (width - 2)
            centred = block.astype(np.int64) - self.is_centred * 2 ** (width - 1)
            block = centred << (8 * self.target.itemsize - width)
        with np.errstate(over="ignore", invalid="ignore"):  # infinity marks the frame as bad
            return np.ascontiguousarray(to_complex(block), self.target)


class _Counts:
    """The counts of an ADC with so many bits, from the top of a word or from its bottom."""

    def __init__(self, format: str, bits: int) -> None:
        self.format, self.bits = format, bits
        self.shift: int | None = None

    def __call__(self, block: NDArray) -> NDArray:
        if block.dtype.kind == "f":
            if (np.modf(block[np.isfinite(block)])[0]).any():
                raise ValueError("--bits is for an ADC's counts, and these are not whole numbers")
        elif spare := max(_width(block) - self.bits, 0):
            # A 24-bit word lies 8 bits up in its 32.
            used = int(np.bitwise_or.reduce(block, axis=None))
            shift = max(n for n in (0, min(8, spare), spare) if not used % 2**n)
            if self.shift is None and _varies(block):
                self.shift = shift
            is_beyond = abs(block[0].astype(np.int64)).max() >= 2**self.bits
            block = block >> (shift * is_beyond if self.shift is None else self.shift)
        return as_block(block, block.shape[1], self.format, self.bits)


class _Pairs:
    """Complex samples from channels in pairs, I and then Q, with full scale at 1."""

    def __init__(self, format: str, bits: int | None) -> None:
        self.bits = bits
        self.counts = _Counts(format, bits) if bits else None
        self.middle: float | None = None

    def __call__(self, block: NDArray) -> NDArray:
        is_unsigned = block.dtype.kind == "u"
        bits = self.bits or (1 if block.dtype.kind == "f" else _width(block))
        values = (self.counts(block) if self.counts else block).astype(np.float64, order="C")
        # An offset would be a source at broadside, so unsigned counts lose their ADC's mid-scale.
        if self.middle is None and values.any():
            is_offset = (is_unsigned or bool(self.bits)) and values.min() >= 0
            self.middle = 2.0 ** np.round(np.log2(values.mean())) if is_offset else 0.0
        with np.errstate(over="ignore"):
            scaled = (values - (self.middle or 0.0)) / 2.0 ** (bits - 1)
            return scaled.astype(np.float32).view(np.complex64)


def as_samples(stored: Recording, bits: int | None, iq: bool) -> Recording:
    """The recording with its blocks in their format. With `iq`, its real channels are in pairs."""
    check_bits(bits, stored.format)
    if stored.format == "frames":
        return stored
    if bits == 8 * np.dtype(stored.format).itemsize and stored.format != "float32":
        bits = None
    recording, is_paired = replace(stored, bits=bits), iq and stored.format in REAL_FORMATS
    if is_paired:
        if stored.channels % 2:
            raise ValueError(f"I and Q come in pairs, and it has {stored.channels} channels")
        recording = replace(stored, format="complex64", channels=stored.channels // 2)

    def blocks() -> Iterator[NDArray]:
        convert: Callable[[NDArray], NDArray] = _FullScale(stored.format)
        if is_paired:
            convert = _Pairs(stored.format, bits)
        elif bits:
            convert = _Counts(stored.format, bits)
        for block in stored.pieces():
            if isinstance(block, Gap):
                yield Gap.of(block.missing, recording.channels, recording.format)
            elif len(block):
                yield convert(block)

    return replace(recording, pieces=blocks)
