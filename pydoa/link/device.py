"""A pipeline that runs on a device."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pydoa._native import ffi, lib
from pydoa.demodulator import Gap, as_block
from pydoa.errors import check
from pydoa.frames import as_covariance, as_frame
from pydoa.link import messages
from pydoa.link.channel import Channel
from pydoa.link.messages import Capabilities, Cost, Reply, float_field
from pydoa.link.ports import DEFAULT_BAUD, Port
from pydoa.link.replay import Replay, gap_field
from pydoa.link.session import Request, Session
from pydoa.link.wire import field
from pydoa.pipeline import PipelineSettings
from pydoa.report import Report
from pydoa.settings import Settings

DEFAULT_TIMEOUT = 10.0
_BLOCK_BYTES = 1 << 16  # of samples in one request
_REPORTS_A_REPLY = 8  # a reply is one packet, which must stay short enough to cross a bad line
_PING_SPACING = 8  # snapshots, at the least
_REPORT_BYTES = ffi.sizeof("doa_report") + 8 * (
    4 + lib.DOA_MAX_SOURCES + lib.DOA_MAX_TRACKS
)  # at the most, with its fields' heads


class TooLarge(ValueError):
    """The device's memory cannot hold the settings or the frame."""


class Device:
    """Opens a port and greets the device there. Use it in a `with` block.

    `port` is a device path, a pyserial URL, "sim", "sim:COMMAND" or "qemu:IMAGE". Damaged bytes
    and restarts are recovered from. A device that makes no progress for `timeout` seconds, or is
    unplugged, raises LinkError. A Device serves one thread at a time.
    """

    def __init__(
        self, port: str | Port, baud: int = DEFAULT_BAUD, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self.port = port if isinstance(port, Port) else Port(str(port), baud, timeout)
        self.read_ahead = True  # turn off for a live source, whose next item may be long in coming
        self.workspace_bytes = 0
        self.cost = Cost(0.0, None, 0)  # of the latest request
        self._settings: PipelineSettings | None = None
        self._setup: dict[str, tuple[int, bytes]] = {}
        self._reports: list[Report] = []  # of samples, and not yet handed out
        self.channel = Channel(self.port, timeout)
        try:
            self._session = Session(self.channel, self._restore)
        except BaseException:
            self.close()
            raise
        self.statistics = self._session.statistics
        self._room = self.capabilities.memory

    def close(self) -> None:
        self.port.close()

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def capabilities(self) -> Capabilities:
        return self._session.capabilities

    def configure(self, settings: Settings | PipelineSettings, queue: int = 0) -> None:
        """Starts a new pipeline. Plain Settings give one that takes whole frames.

        `queue` is the number of frames of the device's own ADC that may wait to be estimated.
        """
        if isinstance(settings, Settings):
            settings = PipelineSettings(settings, format="frames")
        config = settings.to_c()
        config.queue = queue
        model = config.estimator.model and ffi.buffer(
            config.estimator.model, config.estimator.model_bytes
        )
        built_in = bool(model) and zlib.crc32(model) == self.capabilities.model_crc
        message = messages.config_message(config, built_in)
        needed, memory = len(message) + settings.workspace_bytes, self.capabilities.memory
        if needed >= memory:
            raise TooLarge(
                f"these settings need {needed:,} bytes and {self.capabilities.name} has "
                f"{memory:,}: use fewer sensors or snapshots, or build the model into the firmware"
            )
        self._session.settle()
        self._settings, self._setup, self._room = None, {}, memory
        reply = self.request(lib.DOA_WIRE_CONFIGURE, message)
        self.workspace_bytes, self._room = reply.words("memory", 2)
        self._settings, self._setup = settings, {"config": (lib.DOA_WIRE_CONFIGURE, message)}
        self._replay, self._reports = Replay(settings), []

    def set_speed(self, speed: float) -> None:
        """Changes the speed of sound, within 10% of the configured one."""
        self._adjust("speed", float_field("speed", speed))

    def calibrate(self, gains: ArrayLike | None) -> None:
        """Replaces the sensors' complex gains. None is unit gains."""
        config = replace(self._configured().estimator, calibration=gains).to_c()
        checked = messages.members(config[0]).get("calibration", np.empty(0))
        self._adjust("calibration", field("calibration", checked.tobytes()))

    def _adjust(self, name: str, message: bytes) -> None:
        self.request(lib.DOA_WIRE_ADJUST, message)
        self._setup[name] = lib.DOA_WIRE_ADJUST, message

    def dropped(self) -> dict[str, int]:
        """The packets that the device has dropped since it started, by cause."""
        counts = self.request(lib.DOA_WIRE_COUNTERS).words("dropped", len(messages.DROP_CAUSES))
        return dict(zip(messages.DROP_CAUSES, counts, strict=True))

    def estimate(self, snapshots: ArrayLike) -> Report:
        """Reports on one frame, shaped (channels, snapshots)."""
        return next(self.frames([snapshots]))

    def estimate_covariance(self, matrix: ArrayLike, snapshots: float) -> Report:
        return next(self.covariances([matrix], snapshots))

    def frames(self, frames: Iterable[ArrayLike], int16: bool = False) -> Iterator[Report]:
        """Reports on each frame. `int16` halves the traffic, and keeps 90 dB of each frame."""
        channels = self._configured(takes_frames=True).channel_count
        checked = (as_frame(frame, channels) for frame in frames)
        return self._whole(messages.snapshot_fields(frame, int16) for frame in checked)

    def covariances(self, matrices: Iterable[ArrayLike], snapshots: float) -> Iterator[Report]:
        """Reports on each covariance, which is the mean over this many snapshots."""
        channels = self._configured(takes_frames=True).channel_count
        count = float_field("independent", min(snapshots, lib.DOA_MAX_SNAPSHOTS))
        checked = (as_covariance(matrix, channels, snapshots).astype("<c8") for matrix in matrices)
        return self._whole(field("covariance", matrix.tobytes()) + count for matrix in checked)

    def _whole(self, frames: Iterable[bytes]) -> Iterator[Report]:
        return self._stream(
            [Request(lib.DOA_WIRE_FRAME, self._fitting(frame), self._take)] for frame in frames
        )

    def run(self, blocks: Iterable[ArrayLike]) -> Iterator[Report]:
        """Reports on a recording, given in blocks of any length, shaped (samples, channels)."""
        settings = self._configured(takes_frames=False)
        channels = settings.channel_count
        reports = max(min(self.capabilities.reply_bytes // _REPORT_BYTES - 1, _REPORTS_A_REPLY), 1)
        spacing = _PING_SPACING * settings.band.decimation if settings.pings else self._replay.hop
        row = channels * np.dtype(settings.format).itemsize
        step = max(min(reports * spacing, min(self._room - 8, _BLOCK_BYTES) // row), 1)

        def requests(block: ArrayLike) -> Iterator[Request]:
            if isinstance(block, Gap):
                message = gap_field(block.missing)
                yield Request(lib.DOA_WIRE_SAMPLES, message, partial(self._take_block, block))
            samples = as_block(block, channels, settings.format, settings.bits)
            for start in range(0, len(samples), step):
                piece = samples[start : start + step].copy()  # the caller may reuse the block
                message = self._fitting(field("data", piece.tobytes()))
                yield Request(lib.DOA_WIRE_SAMPLES, message, partial(self._take_block, piece))

        end = Gap.of(0, channels, settings.format)
        return self._stream(map(requests, chain(blocks, [end])))

    def _stream(self, groups: Iterable[Iterable[Request]]) -> Iterator[Report]:
        """Each group is the requests for one item of the caller's."""
        pause = [] if self.read_ahead else [None]
        for reply in self._session.stream(r for group in groups for r in chain(group, pause)):
            self._note(reply)
            yield from reply.admitted

    def _take(self, reply: Reply) -> None:
        self._reports += [
            Report(report) for report in reply.reports() if self._replay.admit(report)
        ]
        reply.admitted, self._reports = self._reports, []

    def _take_block(self, block: Any, reply: Reply) -> None:
        self._take(reply)
        if isinstance(block, Gap):
            self._replay.ended(block.missing)
        else:
            self._replay.taken(block)

    def _take_again(self, reply: Reply) -> None:
        self._take(reply)
        self._reports = reply.admitted  # they go out with the next reply's

    def _restore(self) -> Iterator[Request]:
        yield from (Request(*step) for step in self._setup.values())
        if self._settings:
            for message in self._replay.messages():
                yield Request(lib.DOA_WIRE_SAMPLES, message, self._take_again)

    def request(self, kind: int, message: bytes = b"") -> Reply:
        """Makes any request of docs/protocol.md. A status other than DOA_OK raises DoaError."""
        return self._note(self._session.ask(Request(kind, self._fitting(message))))

    def _note(self, reply: Reply) -> Reply:
        check(reply.status)
        seconds = reply.ticks / self.capabilities.clock_hz
        self.cost = Cost(seconds, self.port.instructions(seconds), reply.stack)
        return reply

    def _fitting(self, message: bytes) -> bytes:
        if len(message) > self._room:
            raise TooLarge(
                f"a request of {len(message):,} bytes does not fit in the {self._room:,} that "
                f"{self.capabilities.name} has free: use fewer snapshots in a frame"
            )
        return message

    def _configured(self, takes_frames: bool | None = None) -> PipelineSettings:
        if not self._settings:
            raise ValueError("the device has no settings yet: call configure first")
        if takes_frames not in (None, self._settings.format == "frames"):
            call = "run" if takes_frames else "estimate, frames or covariances"
            raise ValueError(f'the format "{self._settings.format}" takes {call}')
        return self._settings
