"""Interleaved samples: audio files, SigMF, and raw bytes from a file or standard input."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tarfile import TarError

import numpy as np
from numpy.typing import NDArray

from pydoa.files.recording import Recording, as_samples, block_length, sample_format, warn_truncated
from pydoa.files.text import read_json

STANDARD_INPUT = Path("-")
RAW_TYPES: dict[str, np.dtype] = {
    "int8": np.dtype("i1"),
    "uint8": np.dtype("u1"),
    "int16": np.dtype("<i2"),
    "uint16": np.dtype("<u2"),
    "int24": np.dtype("V3"),
    "int32": np.dtype("<i4"),
    "float32": np.dtype("<f4"),
    "float64": np.dtype("<f8"),
    "cint16": np.dtype("<i2,<i2"),
    "complex64": np.dtype("<c8"),
    "complex128": np.dtype("<c16"),
}
_SUBTYPES = {
    "PCM_S8": "int8",
    "PCM_U8": "uint8",
    "PCM_16": "int16",
    "PCM_24": "int24",
    "PCM_32": "int32",
    "FLOAT": "float32",
    "DOUBLE": "float64",
}
# libsndfile reads a short file without complaint, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|RIFF|Riff size) *: (\d+) \(should be (\d+)\)", re.M)


def _name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _format(raw: str) -> str:
    return "int32" if raw == "int24" else sample_format(RAW_TYPES[raw])


def open_audio(path: Path) -> Recording:
    import soundfile

    def connect() -> soundfile.SoundFile:
        try:
            piped = path == STANDARD_INPUT
            return soundfile.SoundFile(sys.stdin.fileno() if piped else path, closefd=not piped)
        except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: named *.raw
            raise ValueError(
                "this is no WAV, FLAC, NPY, NPZ, MAT, HDF5, SigMF or CSV file that can be read "
                f"({getattr(error, 'error_string', 'It has no header.')}) "
                "For bare interleaved samples, give their type with --raw"
            ) from None

    # A pipe can be opened only once; a file is reopened, so that many can wait their turn.
    sound = connect()
    channels, rate = sound.channels, sound.samplerate
    length = sound.frames if path.is_file() else None
    raw = _SUBTYPES.get(sound.subtype)
    form = _format(raw or "float32")
    if length is not None:
        if any(int(said) > int(real) + 8 for said, real in _SHORT_CHUNK.findall(sound.extra_info)):
            warn_truncated(path)
        sound.close()
    if length == 0 and raw:
        # A recorder that loses power leaves the size at zero, with all the samples behind it.
        with path.open("rb") as file:
            header, chunk, _ = file.read(2**16).partition(b"data\0\0\0\0")
        if chunk:
            warn_truncated(path, "its header was never finished, and all that follows is used")
            return replace(open_raw(path, channels, raw, len(header + chunk)), rate=rate)

    def blocks() -> Iterator[NDArray]:
        # A decoder that fails loses the block that it was in, so compressed blocks are short.
        with connect() if sound.closed else sound as source:
            size = 4096 if source.format == "FLAC" else block_length(channels)
            try:
                while len(block := source.read(size, form, always_2d=True)):
                    yield block
            except soundfile.LibsndfileError as error:
                warn_truncated(path, f"it is read up to the damage ({error.error_string})")

    return Recording(_name(path), [path], form, channels, length, rate, blocks)


def open_raw(path: Path, channels: int, raw: str, offset: int = 0) -> Recording:
    if raw not in RAW_TYPES:
        raise ValueError(f"the type of raw samples is one of {', '.join(RAW_TYPES)}, not {raw!r}")
    dtype = RAW_TYPES[raw]
    stride = channels * dtype.itemsize

    def decode(data: bytes) -> NDArray:
        if raw != "int24":
            return as_samples(np.frombuffer(data, dtype))
        words = np.zeros((len(data) // 3, 4), np.uint8)
        words[:, 1:] = np.frombuffer(data, np.uint8).reshape(-1, 3)
        return as_samples(words.view("<i4"))

    def blocks() -> Iterator[NDArray]:
        held = b""
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as source:
            source.read(offset)
            # read1 returns what a live source has sent so far, rather than wait for a whole block.
            while data := source.read1(block_length(channels) * stride):  # type: ignore[union-attr]
                held += data
                if whole := len(held) - len(held) % stride:
                    yield decode(held[:whole]).reshape(-1, channels)
                    held = held[whole:]
        if held:
            detail = f"{len(held)} bytes are left over. Is it {channels} channels of {raw}?"
            warn_truncated(_name(path), detail)

    length = (path.stat().st_size - offset) // stride if path.is_file() else None
    return Recording(_name(path), [path], _format(raw), channels, length, None, blocks)


def open_sigmf(path: Path) -> Recording:
    from sigmf import error, sigmffile

    meta, data = path.with_suffix(".sigmf-meta"), path.with_suffix(".sigmf-data")
    try:
        if path in (meta, data) and data.exists():
            source = sigmffile.SigMFFile(read_json(meta))
            stride = source.get_sample_size() * source.get_global_field("core:num_channels", 1)
            size = data.stat().st_size
            if size % stride:
                warn_truncated(data)
            source.set_data_file(data, skip_checksum=True, size_bytes=size - size % stride)
        else:  # an archive, or data in a file of another kind
            source = sigmffile.fromfile(str(path), skip_checksum=True)
        if not source.sample_count:
            raise ValueError("there is no data file with samples in it")
    except (error.SigMFError, KeyError, TypeError, AttributeError, TarError) as problem:
        raise ValueError(f"this is not valid SigMF: {problem}") from None
    if any(capture.get("core:header_bytes") for capture in source.get_captures()[1:]):
        raise ValueError("SigMF data with headers between its captures is not read")
    channels, length = source.get_global_field("core:num_channels", 1), source.sample_count
    step = block_length(channels)

    def blocks() -> Iterator[NDArray]:
        for start in range(0, length, step):
            block = source.read_samples(start, min(step, length - start))
            yield as_samples(block.reshape(-1, channels))

    form = "complex64" if source.get_global_field("core:datatype")[0] == "c" else "float32"
    rate = source.get_global_field("core:sample_rate")
    return Recording(str(path), [path, meta, data], form, channels, length, rate, blocks)
