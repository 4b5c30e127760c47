"""Times the serial link to the simulator against the same work in this process.

python -m tools.link_speed
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from pydoa.array import Array
from pydoa.link import Device
from pydoa.link.channel import BITS_A_BYTE
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.report import Report
from pydoa.settings import Settings
from pydoa.simulate import benchmark

BAUD = 3_000_000
Work = Callable[[Device | Pipeline], Iterable[Report]]


def whole_frames(frames: np.ndarray, int16: bool, engine: Device | Pipeline) -> Iterable[Report]:
    if isinstance(engine, Device):
        return engine.frames(frames, int16)
    return map(engine.estimate, frames)


def cases() -> Iterator[tuple[str, PipelineSettings, Work]]:
    rng = np.random.default_rng(0)
    for columns, rows, snapshots, count, int16 in [
        (2, 2, 1, 2000, False),
        (6, 4, 50, 1000, False),
        (6, 4, 50, 1000, True),
        (6, 4, 5000, 20, False),
        (16, 16, 50, 50, False),
    ]:
        scene = benchmark(array=Array.ura(columns, rows, 0.125))
        # Laid out as the library takes them, so that neither side spends its time on a copy.
        frames = scene.frames(rng, count, snapshots).astype(np.complex64).swapaxes(1, 2).copy()
        work = partial(whole_frames, frames.swapaxes(1, 2), int16)
        name = f"{columns * rows} sensors x {snapshots:,} snapshot" + "s" * (snapshots > 1)
        name += ", int16" * int16
        yield (
            name,
            PipelineSettings(Settings(scene.array, frequency=scene.frequency), "frames"),
            work,
        )

    scene = benchmark()
    samples = (2000 * scene.samples(rng, 30_000, 10, 200)).astype(np.int16)
    settings = PipelineSettings(Settings(scene.array, frequency=scene.frequency), "int16", 30_000)
    yield "24 channels of int16 at 30 kHz", settings, lambda engine: engine.run([samples])


def seconds_each(work: Work, engine: Device | Pipeline) -> tuple[float, int]:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        count = sum(1 for _ in work(engine))
        times.append((time.perf_counter() - start) / count)
    return min(times), 3 * count


def main() -> None:
    print(f"| a frame of | in process | through `sim` | bytes sent | on a line at {BAUD:,} baud |")
    print("| --- | ---: | ---: | ---: | ---: |")
    with Device("sim") as device:
        for name, settings, work in cases():
            device.configure(settings)
            before = device.statistics.sent
            linked, count = seconds_each(work, device)
            sent = (device.statistics.sent - before) / count
            here, _ = seconds_each(work, Pipeline(settings))
            line = sent * BITS_A_BYTE / BAUD
            print(
                f"| {name} | {1e3 * here:.3f} ms | {1e3 * linked:.3f} ms | {sent:,.0f} "
                f"| {1e3 * line:,.1f} ms |"
            )


if __name__ == "__main__":
    main()
