"""Where the samples lie in WAV, RF64, W64, AIFF, CAF and AU, and what they are.

libsndfile believes the lengths in a header, and seeks. Recorders and pipes allow neither.
"""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass

from pydoa.files.source import Source

_MOST_BYTES = 2**24  # of all that comes before the samples, or after them
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_TAG = re.compile(rb"TAG.{125}|ID3[\2-\4]\0.*", re.DOTALL)  # as music players append them


@dataclass(frozen=True)
class Container:
    head: str  # a chunk's name and size, for struct
    first: int  # the offset of the first chunk
    alignment: int
    counts_head: bool = False  # whether a chunk's size includes its head

    def chunk(self, source: Source, offset: int) -> tuple[bytes, int, int] | None:
        """The name, the offset and the size of the content of the chunk there."""
        length = struct.calcsize(self.head)
        if len(head := source.peek(length, offset)) < length:
            return None
        name, size = struct.unpack(self.head, head)
        return name[:4], offset + length, max(size - length * self.counts_head, 0)

    def padding(self, size: int) -> int:
        return -size % self.alignment


_CONTAINERS = {
    **dict.fromkeys([b"RIFF", b"RF64", b"BW64"], Container("<4sI", 12, 2)),
    **dict.fromkeys([b"RIFX", b"FORM"], Container(">4sI", 12, 2)),
    b"riff": Container("<16sQ", 40, 8, counts_head=True),
    b"caff": Container(">4sq", 8, 1),
}
_AU_ORDER = {b".snd": ">", b"dns.": "<"}
_AU_ENCODINGS = {1: "ULAW", 2: "i1", 3: "i2", 4: "i3", 5: "i4", 6: "f4", 7: "f8", 27: "ALAW"}
_AIFF_ENCODINGS = {
    **dict.fromkeys([b"none", b"twos", b"in24", b"in32"], ">i{}"),
    **dict.fromkeys([b"sowt", b"42ni", b"23ni", b"42n1"], "<i{}"),
    b"fl32": ">f4",
    b"fl64": ">f8",
    b"raw ": "u1",
    b"ulaw": "ULAW",
    b"alaw": "ALAW",
}
_PLAIN = re.compile(r"[<>]?(i[12348]|u1|f[48])|[UA]LAW")

_Layout = tuple[int, float, str]  # the channels, the rate and the encoding


@dataclass(frozen=True)
class Header:
    magic: bytes
    channels: int
    rate: float
    encoding: str
    start: int  # the offset of the first sample
    size: int  # the bytes of samples that it claims


def _wave(content: bytes, order: str) -> _Layout:
    tag, channels, rate, _, stride, bits = struct.unpack_from(f"{order}HHIIHH", content)
    if tag == 0xFFFE:
        (tag,) = struct.unpack_from(f"{order}H", content, 24)
    # Some writers get the stride wrong, and some keep 24 bits in four bytes.
    width = 4 if stride == 4 * channels and bits == 24 else (bits + 7) // 8
    whole = "u1" if width == 1 else f"{order}i{width}"
    return channels, rate, {1: whole, 3: f"{order}f{width}", 6: "ALAW", 7: "ULAW"}.get(tag, "")


def _aiff(content: bytes) -> _Layout:
    channels, _, bits, exponent, mantissa = struct.unpack_from(">hIhHQ", content)
    encoding = _AIFF_ENCODINGS.get(content[18:22].lower() or b"none", "")
    return channels, math.ldexp(mantissa, exponent - 16446), encoding.format((bits + 7) // 8)


def _caf(content: bytes) -> _Layout:
    rate, kind, flags, stride, _, channels = struct.unpack_from(">d4s4I", content)
    plain = f"{'<' if flags & 2 else '>'}{'f' if flags & 1 else 'i'}{stride // max(channels, 1)}"
    return channels, rate, {b"lpcm": plain, b"ulaw": "ULAW", b"alaw": "ALAW"}.get(kind, "")


def _au(source: Source, order: str) -> tuple[_Layout, int, int]:
    start, size, code, rate, channels = struct.unpack(f"{order}5I", source.peek(20, 4))
    encoding = _AU_ENCODINGS.get(code, "")
    return (channels, rate, order + encoding if encoding.islower() else encoding), start, size


def _chunked(source: Source, container: Container) -> tuple[_Layout, int, int]:
    layout: _Layout = 0, 0, ""
    offset, long_size = container.first, None
    while offset < _MOST_BYTES and (chunk := container.chunk(source, offset)):
        name, start, size = chunk
        content = source.peek(min(size, 64), start) if name not in (b"data", b"SSND") else b""
        if name == b"fmt ":
            layout = _wave(content, container.head[0])
        elif name == b"COMM":
            layout = _aiff(content)
        elif name == b"desc":
            layout = _caf(content)
        elif name == b"ds64":
            (long_size,) = struct.unpack_from("<Q", content, 8)
        elif name == b"SSND":
            skipped = 8 + struct.unpack(">I", source.peek(4, start))[0]
            return layout, start + skipped, size - skipped
        elif name == b"data":
            skipped = 4 if container is _CONTAINERS[b"caff"] else 0  # its count of edits
            return layout, start + skipped, (size if long_size is None else long_size) - skipped
        offset = start + size + container.padding(size)
    return (0, 0, ""), 0, 0


def read_header(source: Source) -> Header | None:
    """Looks at what comes next. None unless it is one of these containers, and not compressed."""
    magic = source.peek(4)
    try:
        if magic in _AU_ORDER:
            (channels, rate, encoding), start, size = _au(source, _AU_ORDER[magic])
        elif magic in _CONTAINERS:
            (channels, rate, encoding), start, size = _chunked(source, _CONTAINERS[magic])
        else:
            return None
    except (struct.error, OverflowError):
        return None
    if channels < 1 or not 0 < rate < math.inf or start > _MOST_BYTES:
        return None
    size = max(size, 0)
    return (
        Header(magic, channels, rate, encoding, start, size) if _PLAIN.fullmatch(encoding) else None
    )


def trailer_bytes(source: Source, header: Header, size: int) -> int | None:
    """After `size` bytes of samples: the bytes up to the end or the next file's header, if they
    are all chunks of other things. None if the samples go on."""
    container = _CONTAINERS.get(header.magic, _CONTAINERS[b"RIFF"])
    for offset in sorted({container.padding(size), size % 2, 0}):
        while offset < _MOST_BYTES:
            if source.fill(offset + 1) <= offset or source.peek(4, offset) == header.magic:
                return offset
            if _TAG.fullmatch(source.peek(129, offset)):
                return source.fill(_MOST_BYTES)
            chunk = container.chunk(source, offset)
            if not chunk or not _CHUNK_NAME.fullmatch(chunk[0]):
                break
            _, start, length = chunk
            if length > _MOST_BYTES or source.fill(start + length) < start + length:
                break
            offset = start + length + container.padding(length)
    return None
