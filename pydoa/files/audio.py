"""Audio files and pipes. Every sample that is there is read, whatever length the header claims."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from numpy.typing import NDArray

from pydoa.demodulator import Gap
from pydoa.files import raw
from pydoa.files.audio_headers import Header, read_header, trailer_bytes
from pydoa.files.compressed import open_compressed
from pydoa.files.recording import Recording, name_of, warn_truncated
from pydoa.files.source import Input, Source

_WRAP = 2**32  # a size of 32 bits may be short by any multiple of this
_LIST_BYTES = 512  # at the most, in a list of tags


def _headers(source: Source) -> Iterator[Header]:
    """Passes each header in turn. arecord starts a new one every 2 GiB, and so does cat."""
    first = header = read_header(source)
    while first and header:
        if (header.channels, header.rate, header.encoding) != (
            first.channels,
            first.rate,
            first.encoding,
        ):
            raise ValueError("a second recording follows the first, and it has another format")
        source.fill(header.start)
        source.take(header.start)
        yield header
        header = read_header(source)


def _stretches(source: Source, header: Header) -> Iterator[int]:
    """Yields counts of bytes that are samples, if they are there. The caller passes over each."""
    start, size = source.position, header.size
    while True:
        end = source.position + size
        yield size
        if source.position < end:
            return
        if (trailer := trailer_bytes(source, header, source.position - start)) is not None:
            source.take(trailer)
            return
        size = _WRAP


def _chunks(source: Source, header: Header) -> Iterator[bytes | bytearray]:
    """The last bytes are held back: a writer that cannot seek appends its header, or a list."""
    tail = min(header.start, 4096) + _LIST_BYTES
    for left in _stretches(source, header):
        while left and (held := source.fill(min(left, tail + 1))):
            if held < left and held <= tail:
                yield re.split(b"LIST|" + re.escape(header.magic), source.take(held))[0]
                return
            yield (chunk := source.take(left if left <= held else held - tail))
            left -= len(chunk)


def _measure(source: Source, name: str, stride: int) -> int:
    """The samples in a file, with a warning where that is not what it claims."""
    sizes = [
        (header, sum(map(source.leap, _stretches(source, header)))) for header in _headers(source)
    ]
    header, size = max(sizes, key=lambda pair: pair[1])
    if size and not header.size:
        warn_truncated(name, "its header was never finished, and all that follows is used")
    elif size < header.size:
        warn_truncated(name)
    elif size - header.size >= stride and (size - header.size) % _WRAP:
        claimed, held = (f"{count / stride / header.rate:.6g} s" for count in (header.size, size))
        warnings.warn(
            f"{name} claims {claimed} and holds {held}, all of which is used", stacklevel=1
        )
    return sum(size // stride for _, size in sizes)


def open_audio(path: Path) -> Recording:
    file, name, length = Input(path), name_of(path), None
    with file.open() as source:
        if not (first := read_header(source)):
            return open_compressed(file)
        channels, encoding = first.channels, first.encoding
        if file.is_file:
            length = _measure(source, name, channels * raw.bytes_of(encoding))

    def blocks() -> Iterator[NDArray]:
        has_begun = False
        with file.open() as source:
            for header in _headers(source):
                # Nothing says whether the next file's samples join up.
                pending = [Gap.of(0, channels, "float32")] if has_begun else []
                for block in raw.decode(_chunks(source, header), channels, encoding):
                    yield from [*pending, block]
                    pending, has_begun = [], True

    return Recording(name, [path], raw.format_of(encoding), channels, length, first.rate, blocks)
