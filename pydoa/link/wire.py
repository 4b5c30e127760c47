"""Packets and fields as bytes. docs/protocol.md is the specification."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from cobs import cobs

from pydoa._native import ffi, lib

VERSION: int = lib.DOA_WIRE_VERSION
TAGS: dict[str, int] = {
    name.removeprefix("DOA_TAG_").lower(): tag
    for name, tag in ffi.typeof("doa_wire_tag").relements.items()
}
_NAMES = {tag: name for name, tag in TAGS.items()}
_HEADER = struct.Struct("<BBHIIII")
_FIELD = struct.Struct("<II")
_LONGEST = 2 * lib.DOA_WIRE_MAX_PART  # of a run without a delimiter that is worth keeping


class LinkError(OSError):
    """The device cannot be reached, or has stopped answering."""


class Packet(NamedTuple):
    type: int
    ticket: int
    sequence: int
    total: int
    offset: int
    part: bytes


def encode(packet: Packet) -> bytes:
    """The bytes to send. The first delimiter cuts off whatever noise came before."""
    plain = _HEADER.pack(VERSION, *packet[:5], len(packet.part)) + packet.part
    return b"\0%b\0" % cobs.encode(plain + zlib.crc32(plain).to_bytes(4, "little"))


class Decoder:
    """Finds the good packets in bytes that are cut anywhere, and counts the rest."""

    def __init__(self) -> None:
        self.damaged = 0
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[Packet]:
        *ended, rest = data.split(b"\0")
        if ended:
            ended[0] = bytes(self._unfinished) + ended[0]
        if ended or len(self._unfinished) > _LONGEST:
            self._unfinished.clear()
        self._unfinished += rest
        found = [_decode(run) for run in ended if run]
        self.damaged += found.count(None)
        return [packet for packet in found if packet]


def _decode(run: bytes) -> Packet | None:
    try:
        plain = cobs.decode(run)
        version, *header, length = _HEADER.unpack_from(plain)
    except (cobs.DecodeError, struct.error):
        return None
    if zlib.crc32(plain[:-4]) != int.from_bytes(plain[-4:], "little"):
        return None
    if version != VERSION:
        raise LinkError(
            f"the device speaks version {version} of the protocol and this pydoa speaks "
            f"{VERSION}: build the firmware from the same release"
        )
    part = plain[_HEADER.size : -4]
    return Packet._make((*header, part)) if len(part) == length else None


def field(name: str, value: bytes) -> bytes:
    return b"".join((_FIELD.pack(TAGS[name], len(value)), value, bytes(-len(value) % 4)))


def fields(message: bytes) -> Iterator[tuple[str, bytes]]:
    """The names and values in a message. Tags that a later firmware has added are skipped."""
    at = 0
    while at + _FIELD.size <= len(message):
        tag, length = _FIELD.unpack_from(message, at)
        start = at + _FIELD.size
        at = start + length + -length % 4
        if tag in _NAMES and at <= len(message):
            yield _NAMES[tag], message[start : start + length]
    if at != len(message):
        raise LinkError("the device's reply is malformed: its fields do not add up to its length")
