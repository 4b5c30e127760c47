"""Bearings and samples from a device's own ADC."""

from __future__ import annotations

import math
import struct
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa._native import ffi, lib
from pydoa.demodulator import Gap
from pydoa.errors import DoaError, check
from pydoa.files import Recording
from pydoa.files.gaps import mended
from pydoa.files.heard import Recorder
from pydoa.link import budget
from pydoa.link.adc import Adc
from pydoa.link.channel import Channel, Restarted
from pydoa.link.device import DEFAULT_TIMEOUT, Device, TooLarge
from pydoa.link.ports import DEFAULT_BAUD, Port, Unplugged
from pydoa.link.replay import frame_hop
from pydoa.link.timeline import Losses, Samples, Stream, Timeline
from pydoa.link.wire import LinkError, Packet, field
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.report import Report
from pydoa.settings import Settings, positive

_PROMPT = 0.25  # seconds of silence, after which the device is asked where it is
_SECONDS_TO_STOP = 3.0  # for which the device's last packets are awaited
_MOST_RESTARTS = 5  # in a row, with nothing heard in between
_QUEUE_SECONDS = 0.2  # of frames that may wait on the device while it sends
_PING_QUEUE = 4
_PING_LEAD = 16  # snapshots before an onset, from which the gate learns the noise
_PING_TAIL = 32  # snapshots after it that the gate looks at, beside the first arrival's
_PING_SNAPSHOTS = 16

Block = tuple[int, NDArray]  # the index of its first sample, and (samples, channels)


class Listener:
    """Opens the port of a device with an ADC, or of a sender. Use it in a `with` block.

    `port` and `timeout` are as for a Device. `baud` also says what the line can carry; without it,
    simulators and sockets have no limit. `adc` is a recording for a simulated port to play.
    """

    def __init__(
        self,
        port: str | Port,
        baud: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        adc: Recording | None = None,
    ) -> None:
        if not isinstance(port, Port):
            port = Port(str(port), DEFAULT_BAUD if baud is None else baud, timeout, adc)
        self.port, self.timeout = port, timeout
        self.losses = Losses()  # of the latest run, as are the next three
        self.start: datetime | None = None  # of sample 0, in UTC
        self.seconds = 0.0  # that have been heard
        self.around_pings = False  # whether the line has room only for those samples
        self._limit = port.baud if baud or port.has_baud else math.inf
        self._stopping = False
        try:
            self._channel = Channel(port, timeout)
            first = self._channel.first_packet()
            stream = Stream.of(first) if first.type == lib.DOA_WIRE_HEARD else Stream()
            self.is_sender = bool(stream.flags & lib.DOA_STREAM_SENDER)
            # A sender's first packets wait for the run, and must keep their time.
            self._found_at = datetime.now(timezone.utc) if self.is_sender else None
            if self.is_sender:
                self.name, self.adc = "a sender", Adc.from_bytes(stream.adc)
            else:
                self._greet()
        except BaseException:
            self.close()
            raise

    def _greet(self) -> Device:
        device = Device(self.port, timeout=self.timeout)
        self.name, self._channel = device.capabilities.name, device.channel
        if not device.capabilities.adc:
            advice = "give it a recording to play" if self.port.simulated else "its port needs one"
            raise LinkError(f"{self.name} has no ADC: {advice}")
        self.adc = device.capabilities.adc
        return device

    def close(self) -> None:
        self.port.close()

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stop(self) -> None:
        """Ends the run with what has been heard. Call it from the loop, a signal or a thread."""
        self._stopping = True

    def run(
        self,
        settings: Settings | PipelineSettings,
        *,
        on_host: bool = False,
        record: str | Path | None = None,
        seconds: float | None = None,
        on_samples: Callable[[int, NDArray], None] | None = None,
    ) -> Iterator[Report]:
        """Reports as they come, until `stop`, the `seconds` or the ADC's end.

        They are computed here with `on_host`, as a sender's always are. `record` is a WAV file for
        the samples, and `on_samples` gets each block of them after the index of its first.
        """
        settings = self._fitted(settings)
        on_host = on_host or self.is_sender
        length = None
        if seconds is not None:
            length = max(round(positive(seconds, "seconds") * (settings.sample_rate or 0)), 1)
        send = self._choose(settings, not on_host, bool(on_host or record or on_samples))
        timeline = Timeline(self.adc, bool(send & lib.DOA_SEND_SAMPLES), length)
        self.losses, self.start, self.seconds = timeline.losses, None, 0.0
        self.around_pings = bool(send & lib.DOA_SEND_PINGS)

        with ExitStack() as stack:
            recorder = None
            if record:
                description = self.adc.channels, self.adc.format, settings.sample_rate or 0
                recorder = stack.enter_context(Recorder(record, *description))
            stack.callback(self._hang_up)

            def heard() -> Iterator[Any]:
                """Blocks and gaps to compute from, or else the device's reports."""
                taken = 0
                for event in self._events(timeline, settings, send):
                    if isinstance(event, Report):
                        yield event
                        continue
                    first, block = event
                    if recorder and self.start:
                        recorder.write(first, block, self.start)
                    if on_samples:
                        on_samples(first, block)
                    if on_host and first > taken:
                        yield Gap.of(first - taken, self.adc.channels, self.adc.format)
                    if on_host:
                        yield block
                    taken = first + len(block)
                if recorder and timeline.continuous:
                    recorder.skip_to(timeline.delivered)

            yield from Pipeline(settings).run(mended(heard(), settings)) if on_host else heard()

    def _fitted(self, settings: Settings | PipelineSettings) -> PipelineSettings:
        if isinstance(settings, Settings):
            settings = PipelineSettings(settings, self.adc.format, self.adc.rate)
        if (settings.channel_count, settings.format) != self.adc[:2]:
            raise ValueError(
                f"{self.name} has {self.adc}, but the settings are for {settings.channel_count} "
                f"of {settings.format}: check the geometry, or give each sensor's channel"
            )
        return settings

    def _choose(self, settings: PipelineSettings, reports: bool, samples: bool) -> int:
        if not self.is_sender:
            return budget.choose(self.adc, settings, self._limit, reports, samples)
        if budget.samples_baud(self.adc) > self._limit:
            shortfall = budget.shortfall(self.adc, self._limit)
            warnings.warn(f"{shortfall}. What does not fit becomes gaps", stacklevel=1)
        return lib.DOA_SEND_SAMPLES

    def _begin(self, timeline: Timeline, settings: PipelineSettings, send: int) -> None:
        """Has the device start its ADC."""
        if self.is_sender:
            return
        device = self._greet()
        if send != lib.DOA_SEND_SAMPLES:
            device.configure(settings, _queue(settings, device.capabilities.memory))
        band = settings.band
        after = (settings.snapshots or _PING_SNAPSHOTS) + _PING_TAIL
        around = [n * band.decimation + band.length for n in (_PING_LEAD, after)]
        order = [
            field("send", struct.pack("<I", send)),
            field("length", struct.pack("<Q", max(timeline.length - timeline.position, 1))),
            field("around", struct.pack("<3I", *around, band.decimation)) * self.around_pings,
        ]
        try:
            device.request(lib.DOA_WIRE_LISTEN, b"".join(order))
        except DoaError as error:
            if error.status != lib.DOA_ERROR_WORKSPACE:
                raise
            raise TooLarge(f"{self.name} has too little memory left to hold the samples") from None

    def _hang_up(self) -> None:
        self._stopping = False
        with suppress(LinkError):
            self._prompt(lib.DOA_WIRE_STOP)

    def _prompt(self, kind: int) -> None:
        if not self.is_sender:
            self._channel.prompt(kind)

    def _events(
        self, timeline: Timeline, settings: PipelineSettings, send: int
    ) -> Iterator[Block | Report]:
        restarts = 0
        while True:
            position = timeline.position
            try:
                self._begin(timeline, settings, send)
                for packets in self._arrivals(timeline):
                    yield from self._take(timeline, packets)
                return
            except Restarted:
                timeline.restart()
            except Unplugged as error:  # which is how a board on USB restarts
                if not self._plug_in(error):
                    return
                timeline.restart()
            if self._stopping:
                return
            restarts = restarts + 1 if timeline.position == position else 1
            if restarts > _MOST_RESTARTS:
                raise LinkError(
                    f"the device on {self.port.name} restarts whenever its ADC starts: "
                    "look at its watchdog, its stack and its power"
                )

    def _plug_in(self, error: Unplugged) -> bool:
        """Waits for the port to come back. Gives False if the user stops first."""
        deadline = time.monotonic() + self.timeout
        while not self._stopping:
            time.sleep(_PROMPT)
            with suppress(LinkError):
                self.port.reopen()
                return True
            if time.monotonic() > deadline:
                raise error
        return False

    def _arrivals(self, timeline: Timeline) -> Iterator[list[Packet]]:
        """Packets until the end. A device is prompted when silent, which shows a restart."""
        clock = 0.0  # runs only during reads, since the caller may be slow
        prompt_at, progressed, stop_by = _PROMPT, 0.0, math.inf
        while not timeline.ended:
            if self._stopping and stop_by == math.inf:
                prompt_at, stop_by = clock, clock + (0 if self.is_sender else _SECONDS_TO_STOP)
            if clock >= stop_by:
                return
            if clock >= prompt_at:
                self._prompt(lib.DOA_WIRE_STOP if self._stopping else lib.DOA_WIRE_STATUS)
                prompt_at = clock + _PROMPT
            before, reached = time.monotonic(), (timeline.position, timeline.delivered)
            packets = self._channel.hear(_PROMPT)
            clock += time.monotonic() - before
            yield packets
            if packets and not self._stopping:
                prompt_at = clock + _PROMPT
            if reached != (timeline.position, timeline.delivered):
                progressed = clock
            if clock - progressed > self.timeout and not timeline.ended:
                raise LinkError(
                    f"no new samples have come from {self.name} for {self.timeout:g} s: "
                    "check its ADC, its power and the line"
                )

    def _take(self, timeline: Timeline, packets: list[Packet]) -> Iterator[Block | Report]:
        """The events in the packets. Samples that join up become one block, which is faster."""
        now, reports = time.monotonic(), []
        runs: list[tuple[int, bytearray]] = []
        end = None
        for packet in packets:
            for event in timeline.take(packet, now):
                if isinstance(event, Samples):
                    if event.first != end:
                        runs.append((event.first, bytearray()))
                    runs[-1][1].extend(event.data)
                    end = event.first + len(event.data) // self.adc.sample_bytes
                else:
                    reports.append(event)
        self.seconds = timeline.position / self.adc.rate
        if packets and not self.start:
            heard_at, self._found_at = self._found_at or datetime.now(timezone.utc), None
            self.start = heard_at - timedelta(seconds=self.seconds)
        for first, data in runs:
            yield first, np.frombuffer(data, self.adc.format).reshape(-1, self.adc.channels)
        yield from reports


def _queue(settings: PipelineSettings, memory: int) -> int:
    """How many frames may wait on the device, in at most a quarter of the memory that is spare."""
    frames = _QUEUE_SECONDS * (settings.sample_rate or 0) / frame_hop(settings)
    wanted = min(_PING_QUEUE if settings.pings else 2 + int(frames), lib.DOA_MAX_QUEUE)
    config, size = settings.to_c(), ffi.new("size_t *")
    config.queue = 2
    check(lib.doa_pipeline_size(config, size, ffi.NULL))
    least = settings.workspace_bytes
    return max(min(wanted, 1 + (memory - least) // 4 // (size[0] - least)), 1)
