"""Puts a live device's packets on one count of samples, and counts what is missing from them."""

from __future__ import annotations

import struct
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from pydoa._native import lib
from pydoa.link.adc import Adc
from pydoa.link.messages import read_reports
from pydoa.link.wire import LinkError, Packet, fields
from pydoa.report import Report

_STREAM = struct.Struct("<QIIII")  # doa_wire_stream, up to its ADC
_WORD = 1 << 32
_REMEMBERED = 256  # packets, by which a line's repeat is told from a sender's restart
_LONGEST_RUN = 1 << 52  # samples


class Stream(NamedTuple):
    """The field with which every packet of a live device starts."""

    sample: int = 0
    reports: int = 0
    skipped: int = 0
    missed: int = 0
    flags: int = 0
    adc: bytes = b""

    @classmethod
    def of(cls, packet: Packet) -> Stream:
        name, value = next(fields(packet.part), ("", b""))
        if name != "stream" or len(value) < _STREAM.size:
            raise LinkError("the device's packet is malformed: it lacks the field STREAM")
        return cls._make((*_STREAM.unpack_from(value), value[_STREAM.size :]))


class Samples(NamedTuple):
    first: int
    data: bytes


@dataclass
class Losses:
    """What was heard and has not reached this computer."""

    samples: int = 0  # in the gaps
    gaps: int = 0
    packets: int = 0  # on the line
    reports: int = 0  # that were in those packets
    overruns: int = 0  # frames or pings that the device had no time for
    pings: int = 0  # whose samples the device could not send
    restarts: int = 0

    def __str__(self) -> str:
        counts = [
            (self.samples, f"samples in {self.gaps:,} gaps"),
            (self.packets, "packets on the line"),
            (self.reports, "results on the line"),
            (self.overruns, "results that the device had no time for"),
            (self.pings, "pings' samples, which came too fast for the line or the device's memory"),
        ]
        return ", ".join(f"{count:,} {what}" for count, what in counts if count) or "nothing"


class Timeline:
    """Sample 0 is the first of the listening. After a restart, the device counts from 0 again, and
    this computer's clock says how long it was away."""

    def __init__(self, adc: Adc, continuous: bool, length: int | None = None) -> None:
        self.adc, self.continuous, self.length = adc, continuous, length or _LONGEST_RUN
        self.losses = Losses()
        self.position = 0  # that the ADC is known to have reached
        self.delivered = 0  # the index after the last sample that was handed out
        self.ended = False
        self._heard_at: float | None = None
        self._recent: deque[int] = deque(maxlen=_REMEMBERED)
        self._next_frame = self._last_track = 0
        self._begin()

    def _begin(self) -> None:
        self._origin: int | None = None
        self._sequence = self._overruns = 0
        self._last = Stream()
        self._first_frame, self._track_base = self._next_frame, self._last_track

    def restart(self) -> None:
        self.losses.restarts += 1
        self._begin()

    def take(self, packet: Packet, now: float) -> list[Samples | Report]:
        """What is new in a HEARD packet, which came at this time in seconds."""
        stream = Stream.of(packet)
        if (adc := Adc.from_bytes(stream.adc)) != self.adc:
            raise LinkError(f"the device's ADC has changed from {self.adc} to {adc}")
        if self.ended or not self._is_new(packet, stream):
            return []
        found = list(fields(packet.part))
        data = dict(found).get("data", b"")
        count, odd = divmod(len(data), self.adc.sample_bytes)
        if odd or stream.sample > _LONGEST_RUN:
            raise LinkError("the device's packet is malformed: it holds no whole samples")
        if self._origin is None:
            self._origin = self._place(packet, stream, now)
        reports = [Report(report) for report in read_reports(found)]
        self._count(packet, stream, len(reports))
        self._heard_at = now

        first = min(self._origin + stream.sample, self.length)
        end = min(first + count, self.length)
        self.position = max(self.position, end)
        self.ended = bool(stream.flags & lib.DOA_STREAM_ENDED) or (
            bool(stream.flags & lib.DOA_STREAM_SENDER) and end == self.length
        )
        events: list[Samples | Report] = []
        if end > first >= self.delivered:
            self._skip_to(first)
            events.append(Samples(first, data[: (end - first) * self.adc.sample_bytes]))
            self.delivered = end
        if self.ended:
            self._skip_to(self.position)
        for report in reports:
            self._renumber(report, self._origin)
        return events + reports

    def _is_new(self, packet: Packet, stream: Stream) -> bool:
        mark = hash(packet)
        if self._origin is not None and (packet.sequence - self._sequence) % _WORD >= _WORD // 2:
            if mark in self._recent or not stream.flags & lib.DOA_STREAM_SENDER:
                return False
            self.restart()  # a sender has no other way to say so
        self._recent.append(mark)
        return True

    def _place(self, packet: Packet, stream: Stream, now: float) -> int:
        """Where the device's sample 0 lies."""
        if self._heard_at is not None:
            away = max(round((now - self._heard_at) * self.adc.rate) - stream.sample, 1)
            if not self.continuous:
                self._lose(away)
            return self.position + away
        if stream.flags & lib.DOA_STREAM_SENDER:  # what it sent before we listened is no loss
            self._sequence = packet.sequence
            return -stream.sample
        return 0

    def _count(self, packet: Packet, stream: Stream, reports: int) -> None:
        self.losses.packets += (packet.sequence - self._sequence) % _WORD
        self.losses.reports += (stream.reports - self._last.reports - reports) % _WORD
        self.losses.pings += (stream.skipped - self._last.skipped) % _WORD
        if not self.continuous:  # or else the holes between the samples show it
            self._lose((stream.missed - self._last.missed) % _WORD)
        self._sequence, self._last = packet.sequence + 1, stream

    def _skip_to(self, index: int) -> None:
        if self.continuous:
            self._lose(index - self.delivered)
        self.delivered = index

    def _lose(self, samples: int) -> None:
        self.losses.samples += samples
        self.losses.gaps += samples > 0

    def _renumber(self, report: Report, origin: int) -> None:
        c = report.to_c()
        self.losses.overruns += (c.overruns - self._overruns) % _WORD
        self._overruns, c.overruns = c.overruns, self.losses.overruns % _WORD
        c.sample = (c.sample + origin) % _WORD**2
        c.number = (c.number + self._first_frame) % _WORD**2
        self._next_frame = c.number + 1
        for track in c.tracks.tracks[0 : c.tracks.count]:
            track.id = (track.id + self._track_base) % _WORD
            self._last_track = max(self._last_track, track.id)
