"""The library's structures as messages, and messages as the library's structures."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pydoa._native import ffi, lib
from pydoa.link.adc import Adc
from pydoa.link.wire import LinkError, field, fields
from pydoa.report import Report
from pydoa.results import MISFITS
from pydoa.settings import BACKENDS, METHODS

DROP_CAUSES = tuple(
    name.removeprefix("DOA_DROP_").lower()
    for _, name in sorted(ffi.typeof("doa_wire_drop").elements.items())
)[: lib.DOA_DROP_CAUSES]

_DTYPES = {"float": "<f4", "int16_t": "<i2", "doa_complex": "<c8", "void": "u1"}


# Where each field of a report lies in a doa_report, and its bytes there.
_PLACES = {
    "report": (0, ffi.offsetof("doa_report", "result")),
    "result": (ffi.offsetof("doa_report", "result"), ffi.offsetof("doa_result", "dead")),
    "dead": (ffi.offsetof("doa_report", "result", "dead"), ffi.sizeof("doa_mask")),
    "clipped": (ffi.offsetof("doa_report", "result", "clipped"), ffi.sizeof("doa_mask")),
    "found": (ffi.offsetof("doa_report", "result", "sources"), ffi.sizeof("doa_source")),
    "tracks": (ffi.offsetof("doa_report", "tracks", "tracks"), ffi.sizeof("doa_track")),
}
_MOST = {"found": lib.DOA_MAX_SOURCES, "tracks": lib.DOA_MAX_TRACKS}  # of the others, one
_MASKS = "dead", "clipped"  # whose last words are left out where they are zero


def members(config: Any) -> dict[str, NDArray[Any]]:
    """The members of a doa_config or doa_pipeline_config that are not left at zero, as arrays."""
    found = {}
    for name, member in ffi.typeof(config).fields:
        kind, value = member.type.kind, getattr(config, name)
        if kind == "pointer" and value:
            dtype = np.dtype(_DTYPES[member.type.item.cname])
            count = {
                "positions": 3 * config.sensor_count,
                "noise": (config.channel_count or config.sensor_count) ** 2,
                "model": config.model_bytes,
            }.get(name, config.sensor_count)
            found[name] = np.frombuffer(ffi.buffer(value, count * dtype.itemsize), dtype).copy()
        elif kind == "array" and any(value):
            found[name] = np.array(list(value), "<f4")
        elif kind in ("primitive", "enum") and value:
            found[name] = np.array(value, "<f4" if isinstance(value, float) else "<i4")
    return found


def config_message(config: Any, built_in_model: bool = False) -> bytes:
    """A CONFIGURE request for a doa_pipeline_config."""
    values = members(config.estimator) | members(config[0])
    if built_in_model:
        values["model"] = np.empty(0)
    implied = "sensor_count", "model_bytes"
    return b"".join(field(name, values[name].tobytes()) for name in values if name not in implied)


def float_field(name: str, value: float | None) -> bytes:
    return b"" if value is None else field(name, np.float32(value).tobytes())


def snapshot_fields(frame: NDArray[Any], int16: bool) -> bytes:
    """A frame shaped (channels, snapshots), as floats or scaled to fill 16 bits."""
    snapshots = np.ascontiguousarray(frame.T, "<c8")
    if int16:
        parts = snapshots.view("<f4")
        scale = np.abs(parts).max() / np.float32(32767)
        if np.finfo(np.float32).tiny < scale < np.inf:  # the device judges any other frame as it is
            integers = np.rint(parts / scale).astype("<i2")
            return field("data_int16", integers.tobytes()) + float_field("scale", scale)
    return field("data", snapshots.tobytes())


def read_reports(found: Iterable[tuple[str, bytes]]) -> list[Any]:
    """The reports among a message's fields, as doa_report pointers."""
    groups: list[list[tuple[str, bytes]]] = []
    for name, value in found:
        if name == "report" or (name in _PLACES and not groups):
            groups.append([])
        if name in _PLACES:
            groups[-1].append((name, value))
    return list(map(_read_report, groups))


def _read_report(records: list[tuple[str, bytes]]) -> Any:
    """What a later firmware has added at the end of a record is skipped."""
    report, counts = ffi.new("doa_report *"), dict.fromkeys(_PLACES, 0)
    memory = ffi.buffer(report)
    for name, value in records:
        start, size = _PLACES[name]
        if counts[name] == _MOST.get(name, 1) or (len(value) < size and name not in _MASKS):
            raise LinkError(f"the device's report is malformed in the field {name.upper()}")
        start += counts[name] * size
        memory[start : start + min(size, len(value))] = value[:size]
        counts[name] += 1
    result, report.tracks.count = report.result, counts["tracks"]
    usable = 0 if report.status else result.count
    if not (counts["report"] and counts["result"] and result.count == counts["found"]) or any(
        track.source >= usable for track in report.tracks.tracks[0 : counts["tracks"]]
    ):
        raise LinkError("the device's report is malformed: its records do not fit each other")
    if not 0 <= result.misfit < len(MISFITS):
        result.misfit = lib.DOA_MISFIT_UNKNOWN
    return report


class Reply:
    """The device's answer to one request."""

    def __init__(self, message: bytes) -> None:
        self.fields = list(fields(message))
        self.status, self.ticks, self.stack = self.words("outcome", 3)
        self.admitted: list[Report] = []  # the reports that are for the caller

    def get(self, name: str) -> bytes:
        return next((value for key, value in reversed(self.fields) if key == name), b"")

    def words(self, name: str, count: int) -> tuple[int, ...]:
        value = self.get(name)
        if len(value) < 4 * count:
            raise LinkError(f"the device's reply is malformed: it lacks the field {name.upper()}")
        return struct.unpack_from(f"<{count}I", value)

    def reports(self) -> list[Any]:
        """Each report, as a doa_report pointer."""
        return read_reports(self.fields)


class Cost(NamedTuple):
    """What the library spent on one request."""

    seconds: float  # by the device's clock
    instructions: int | None  # under QEMU
    stack: int  # bytes, or 0 if the port does not measure it


@dataclass(frozen=True)
class Capabilities:
    """What a device says of itself. Sizes are in bytes."""

    name: str
    part_bytes: int
    receive_room: int
    reply_bytes: int
    memory: int  # for the configuration, its workspace and one request
    clock_hz: int
    methods: tuple[str, ...]
    backends: tuple[str, ...]
    max_sensors: int
    max_sources: int
    model_crc: int | None  # of the model that is built in
    adc: Adc | None

    @classmethod
    def from_reply(cls, reply: Reply) -> Capabilities:
        part, room, longest, memory, hz, methods, backends, *most = reply.words("capabilities", 9)
        if not (part and hz):
            raise LinkError("the device's port gives no part length or no clock rate")
        return cls(
            reply.get("name").decode("ascii", "replace"),
            part,
            room,
            longest,
            memory,
            hz,
            tuple(name for bit, name in enumerate(METHODS) if methods >> bit & 1),
            tuple(name for bit, name in enumerate(BACKENDS) if backends >> bit & 1),
            most[0],
            most[1],
            reply.words("model_crc", 1)[0] if reply.get("model_crc") else None,
            Adc.from_bytes(reply.get("adc")) if reply.get("adc") else None,
        )
