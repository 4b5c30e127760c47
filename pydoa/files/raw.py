"""Bare interleaved samples, which also lie inside audio and SigMF files."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pydoa.files.recording import Recording, name_of, sample_format, warn_truncated
from pydoa.files.source import Input

# An encoding is NumPy's name for a type, or one of those that NumPy lacks.
_DECODED = {"<i3": "i4", ">i3": "i4", "ULAW": "i2", "ALAW": "i2"}
RAW_TYPES = {
    "int8": "i1",
    "uint8": "u1",
    "int16": "<i2",
    "uint16": "<u2",
    "int24": "<i3",
    "int32": "<i4",
    "uint32": "<u4",
    "float32": "<f4",
    "float64": "<f8",
    "cint16": "<i2,<i2",
    "complex64": "<c8",
    "complex128": "<c16",
}


def format_of(encoding: str) -> str:
    return sample_format(_DECODED.get(encoding, encoding))


def bytes_of(encoding: str) -> int:
    if encoding in _DECODED:
        return 3 if encoding.endswith("3") else 1
    return np.dtype(encoding).itemsize


@cache
def _companded(law: str) -> NDArray[np.int16]:
    """The value of each byte."""
    import soundfile

    codes = io.BytesIO(bytes(range(256)))
    options = {"samplerate": 8000, "channels": 1, "format": "RAW", "subtype": law}
    return soundfile.read(codes, dtype="int16", **options)[0]


def _decode(data: bytes | bytearray, encoding: str) -> NDArray:
    if encoding not in _DECODED:
        return np.frombuffer(data, encoding)
    codes = np.frombuffer(data, np.uint8)
    if bytes_of(encoding) == 1:
        return _companded(encoding)[codes]
    words = np.zeros((len(data) // 3, 4), np.uint8)
    words[:, 1:] = codes.reshape(-1, 3)[:, :: 1 if encoding[0] == "<" else -1]
    return words.view("<i4")


def decode(
    chunks: Iterable[bytes | bytearray], channels: int, encoding: str, name: str | None = None
) -> Iterator[NDArray]:
    """Blocks from bytes that are cut anywhere. With a name, an unfinished sample gets a warning."""
    stride, held = channels * bytes_of(encoding), b""
    for chunk in chunks:
        data = held + chunk if held else chunk
        whole = len(data) - len(data) % stride
        held = bytes(data[whole:])
        if whole:
            yield _decode(data[:whole] if held else data, encoding).reshape(-1, channels)
    if held and name:
        warn_truncated(name, f"{len(held)} bytes are left over. Has it {channels} such channels?")


def open_raw(path: Path, channels: int, raw: str) -> Recording:
    if raw not in RAW_TYPES:
        raise ValueError(f"the type of raw samples is one of {', '.join(RAW_TYPES)}, not {raw!r}")
    encoding, file, name = RAW_TYPES[raw], Input(path), name_of(path)

    def chunks() -> Iterator[bytearray]:
        with file.open() as source:
            while held := source.fill(1):
                yield source.take(held)

    def blocks() -> Iterator[NDArray]:
        return decode(chunks(), channels, encoding, name)

    length = path.stat().st_size // (channels * bytes_of(encoding)) if file.is_file else None
    return Recording(name, [path], format_of(encoding), channels, length, None, blocks)
