from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from pydoa.cli.job import Job, Task
from pydoa.cli.options import COUNT, POSITIVE, estimate_options, group, option
from pydoa.link.channel import BITS_A_BYTE
from pydoa.link.device import DEFAULT_TIMEOUT, Device
from pydoa.link.ports import DEFAULT_BAUD
from pydoa.plots.live import LiveView
from pydoa.report import Report

PORT_HELP = "A serial device, a pyserial URL, sim, sim:COMMAND or qemu:IMAGE."
_FRAMING = 1.02  # bytes on the line for each byte of data

link_options = group(
    option("--baud", "N", COUNT, f"Of the serial line.  [default: {DEFAULT_BAUD}]"),
    option("--timeout", "S", POSITIVE, "Give up on a silent device.", default=DEFAULT_TIMEOUT),
)


class _Engine:
    """Computes on the device, and keeps the user told of the link."""

    def __init__(self, device: Device, view: LiveView, int16: bool, has_baud: bool) -> None:
        self.device, self.view, self.int16, self.has_baud = device, view, int16, has_baud
        self.started = time.monotonic()
        self.said: set[str] = set()

    def __call__(self, task: Task) -> Iterator[Report]:
        device = self.device
        device.configure(task.settings)
        device.read_ahead = task.recording.length is not None
        if task.settings.format != "frames":
            self._check_baud(task)
            reports = device.run(task.data)
        elif task.averaged:
            reports = device.covariances(task.data, task.averaged)
        else:
            reports = device.frames(task.data, self.int16)
        for report in reports:
            self.view.status = self.status()
            yield report

    def _check_baud(self, task: Task) -> None:
        row = task.recording.channels * np.dtype(task.settings.format).itemsize
        needed, baud = (
            (task.recording.rate or 0) * row * _FRAMING * BITS_A_BYTE,
            self.device.port.baud,
        )
        warning = (
            f"Warning: {baud:,} baud cannot carry this recording in real time. It needs "
            f"{needed:,.0f} baud, so it will take {needed / baud:,.1f} times as long as it lasts."
        )
        if self.has_baud and needed > baud and warning not in self.said:
            self.said.add(warning)
            click.echo(warning, err=True)

    def status(self) -> str:
        link, port = self.device.statistics, self.device.port
        rate = link.sent / (time.monotonic() - self.started)
        share = f" ({rate * BITS_A_BYTE / port.baud:.0%} of {port.baud:,} baud)"
        return (
            f"link {rate / 1e3:,.1f} kB/s{share if self.has_baud else ''}, latency "
            f"{1e3 * link.latency / link.requests:,.1f} ms "
            f"(worst {1e3 * link.worst_latency:,.1f}), {link.retries:,} retries"
        )

    def summary(self, frames: int) -> Iterator[str]:
        device, link = self.device, self.device.statistics
        each = link.computing / max(frames, 1)
        instructions = device.port.instructions(each)
        cost = f"{1e3 * each:,.3f} ms" if instructions is None else f"{instructions:,} instructions"
        yield f"{device.capabilities.name}: {frames:,} results, {cost} each; {self.status()}"
        if link.restarts:
            yield (
                f"Warning: the device restarted ({link.restarts} in all). The stream went on where "
                "it was, but tracks have new identities from there."
            )
        # A repeat is no fault: the host asks again whenever a reply is slow.
        dropped = {cause: n for cause, n in device.dropped().items() if n and cause != "repeat"}
        if link.retries and dropped:
            counts = ", ".join(f"{cause} {count:,}" for cause, count in dropped.items())
            yield f"Packets dropped by the device and sent again, by cause: {counts}"


@click.command()
@option("--port", "PORT", str, PORT_HELP, required=True)
@link_options
@option("--int16", None, None, "Send whole frames as 16-bit integers, in half the time.")
@estimate_options
def command(port: str, baud: int | None, timeout: float, int16: bool, **options: Any) -> None:
    """Have a device find the sources in each frame of a recording.

    The input, the options and the results are those of `pydoa estimate`. Damaged packets are sent
    again, and a device that restarts is set up again.
    """
    job = Job(**options)
    with Device(port, baud or DEFAULT_BAUD, timeout) as device:
        view = LiveView(job.settings)
        engine = _Engine(device, view, int16, bool(baud) or device.port.has_baud)
        job.run(engine, view)
        for line in engine.summary(job.frames):
            click.echo(line, err=True)
