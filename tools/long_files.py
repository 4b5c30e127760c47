"""Time and memory of `pydoa estimate` on a long table and a long stream.

python -m tools.long_files [GIGABYTES_OF_CSV [GIBIBYTES_OF_WAV]]
"""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tempfile
import wave
from collections.abc import Iterable
from pathlib import Path

import numpy as np

RATE = 48_000
OPTIONS = "--frequency 6000 --snapshots 500 --format json"
READ = (
    "import sys, pydoa.files as f; print(sum(map(len, f.open_recording(sys.argv[1], 4).pieces())))"
)
LOADTXT = "import sys, numpy; print(len(numpy.loadtxt(sys.argv[1], delimiter=',', skiprows=1)))"
# A child's peak memory starts from that of its parent, so a small process stands between.
METER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
use = resource.getrusage(resource.RUSAGE_CHILDREN)
print(use.ru_utime + use.ru_stime, use.ru_maxrss * 1024 / 1e6)"""


def second_of_tone(channels: int) -> np.ndarray:
    lead = 0.1 * np.arange(channels) * np.sin(np.radians(20)) / 1500
    tone = np.cos(2 * np.pi * 6000 * (np.arange(RATE)[:, None] / RATE + lead))
    return 0.5 * tone + np.random.default_rng(0).normal(0, 0.05, tone.shape)


def measure(name: str, *arguments: str | Path, fed: Iterable[bytes] = ()) -> None:
    command = [sys.executable, "-c", METER, sys.executable, *map(os.fspath, arguments)]
    with tempfile.TemporaryFile() as printed:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=printed) as child:
            assert child.stdin
            child.stdin.writelines(fed)
        printed.seek(0)
        *_, last, use = printed.read().decode().splitlines()
    end = json.loads(last)
    if isinstance(end, dict):
        end = f"{end['sources'][0]['azimuth']:.2f} degrees at {end['time']:.1f} s"
    seconds, megabytes = map(float, use.split())
    print(f"{name:28} {seconds:6.1f} s of CPU {megabytes:6.0f} MB   ends with {end}", flush=True)


def table(gigabytes: float) -> None:
    lines = [
        f"{n / RATE:.8f}"[1:] + "".join(f",{value:.6e}" for value in row) + "\n"
        for n, row in enumerate(second_of_tone(4))
    ]
    with tempfile.TemporaryDirectory() as folder:
        path, seconds = Path(folder, "long.csv"), 0
        with path.open("w") as file:
            file.write("Time (s),CH1,CH2,CH3,CH4\n")
            while file.tell() < gigabytes * 1e9:
                file.write(str(seconds).join(["", *lines]))
                seconds += 1
        print(f"{path.stat().st_size / 1e9:.2f} GB of CSV: {seconds} s of 4 channels")
        measure("numpy.loadtxt", "-c", LOADTXT, path)
        measure("open_recording", "-c", READ, path)
        measure(
            "pydoa estimate",
            "-m",
            "pydoa",
            "estimate",
            path,
            "--array",
            "ula:4:0.1",
            *OPTIONS.split(),
        )


def stream(gibibytes: float) -> None:
    second = (32767 * second_of_tone(24)).astype("<i2").tobytes()
    seconds, header = int(np.ceil(gibibytes * 2**30 / len(second))), io.BytesIO()
    with wave.open(header, "wb") as file:
        file.setparams((24, 2, RATE, 0, "NONE", ""))
    unknown = header.getvalue()[:40] + (0x7FFFF000).to_bytes(4, "little")  # as sox writes it
    print(f"{seconds * len(second) / 2**30:.2f} GiB of WAV on a pipe: {seconds} s of 24 channels")
    line = f"-m pydoa estimate - --array ula:24:0.1 {OPTIONS}"
    measure("pydoa estimate", *line.split(), fed=[unknown, *[second] * seconds])


if __name__ == "__main__":
    sizes = [*map(float, sys.argv[1:]), *(1, 5)[len(sys.argv) - 1 :]]
    table(sizes[0])
    stream(sizes[1])
