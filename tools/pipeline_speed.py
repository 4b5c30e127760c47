"""Times the pipeline on one core, by CPU time: python -m tools.pipeline_speed [MINUTES]

MINUTES is the length of the WAV file that goes through the command line. An hour takes 5.2 GB.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from pydoa.array import Array
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import benchmark

CASES = {  # columns, rows, carrier, sample rate, other settings
    "24 channels, 30 kHz": (6, 4, 6e3, 30e3, {}),
    "24 channels, 30 kHz, tracked": (6, 4, 6e3, 30e3, {"track": True}),
    "7 channels, 48 kHz": (7, 1, 3e3, 48e3, {}),
    "128 channels, 96 kHz": (16, 8, 20e3, 96e3, {}),
    "4 channels, 192 kHz, pings": (2, 2, 30e3, 192e3, {"pings": True}),
    "4 channels, 2 MHz, pings": (2, 2, 40e3, 2e6, {"pings": True}),
}

# A child's peak memory starts at its parent's, so a small process starts the command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def best_of_three(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(3))


def recording(array: Array, carrier: float, rate: float, seconds: float) -> np.ndarray:
    scene = benchmark(array=array, frequency=carrier)
    return (500 * scene.samples(np.random.default_rng(0), rate, seconds, 200)).astype("int16")


def time_in_python() -> None:
    for name, (columns, rows, carrier, rate, others) in CASES.items():
        array = Array.ura(columns, rows, 750 / carrier)
        seconds = 2**22 // len(array) / rate
        samples = recording(array, carrier, rate, seconds)
        pipeline = Pipeline(
            PipelineSettings(Settings(array, frequency=carrier), "int16", rate, **others)
        )
        spent = best_of_three(lambda p=pipeline, x=samples: p.push(x))
        each = spent / samples.size * 1e9
        print(f"{name}: {each:.2f} ns a value, {seconds / spent:.0f} x real time")


def time_the_command(minutes: int) -> None:
    piece = recording(benchmark().array, 6000, 30e3, 5)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.wav")
        with soundfile.SoundFile(path, "w", 30_000, 24, "PCM_16", format="RF64") as file:
            for _ in range(12 * minutes):
                file.write(piece)
        command = [sys.executable, "-m", "pydoa", "estimate", str(path), "--format=json"]
        command += ["--array=ura:6x4:0.125", "--frequency=6000"]
        meter = [sys.executable, "-S", "-c", METER, *command]
        spent, peak = map(float, subprocess.check_output(meter).split())
    speed = 60 * minutes / spent
    print(f"pydoa estimate, {minutes} min: {speed:.0f} x real time, {peak / 1024:.0f} MB")


if __name__ == "__main__":
    time_the_command(int(sys.argv[1]) if sys.argv[1:] else 1)
    time_in_python()
