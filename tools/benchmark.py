"""Times every feature through every interface: python -m tools.benchmark [SECTION...]

The contenders of a table take turns, and each one's least time counts, so that a busy machine
slows them alike. Times are processor time on one thread, but for the rows on threads.
"""

from __future__ import annotations

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any, TypeVar

import click
import numpy as np
import soundfile
from numpy.typing import NDArray

from pydoa.array import Array
from pydoa.bound import cramer_rao
from pydoa.estimator import Estimator
from pydoa.settings import backends
from pydoa.simulate import Scene, benchmark, direction
from tools.accuracy import Score, estimator_for, misses, ring, scattered, solid_scene
from tools.peers import PEERS
from tools.yardsticks import Method, make_esprit, make_music

Key = TypeVar("Key", bound=Hashable)
Work = tuple[Callable[[], object], int]  # what to time, and how many frames it does

ROUNDS = 9
TURN = 0.03  # seconds that a contender's turn should last
SCORED = 500  # frames behind each accuracy, or as many as hold VALUES
VALUES = 4_000_000


def processor_time() -> float:
    """Of this process and the commands that it has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def race(
    contenders: dict[Key, Work], clock: Callable[[], float] = processor_time
) -> dict[Key, float]:
    """The least seconds a frame of each."""
    least = dict.fromkeys(contenders, np.inf)
    for _ in range(ROUNDS):
        for name, (work, frames) in contenders.items():
            start = clock()
            work()
            least[name] = min(least[name], (clock() - start) / frames)
    return least


def each(method: Callable[[NDArray], object], frames: NDArray) -> Work:
    """One call a frame, on as many frames as fill a turn."""
    return in_a_turn(lambda some: [method(frame) for frame in some], frames)


def in_a_turn(run: Callable[[NDArray], object], frames: NDArray) -> Work:
    trial = frames[:8]
    run(trial[:1])
    start = processor_time()
    run(trial)
    fitting = TURN * len(trial) / max(processor_time() - start, 1e-6)
    some = frames[: max(int(fitting), len(trial))]
    return partial(run, some), len(some)


@dataclass
class Case:
    scene: Scene = field(default_factory=benchmark)
    snapshots: int = 50
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def frames(self) -> NDArray:
        count = min(SCORED, VALUES // (len(self.scene.array) * self.snapshots))
        return self.scene.frames(np.random.default_rng(7), count, self.snapshots)

    def make(self) -> Estimator:
        return estimator_for(self.scene, **self.settings)

    def batch(self) -> Work:
        return in_a_turn(self.make().estimate_batch, self.frames)

    def calls(self) -> Work:
        return each(self.make().estimate, self.frames)

    def accuracy(self, method: Method | None = None) -> str:
        """The bound is that of uncorrelated sources on a perfect array in white noise."""
        truth = self.scene.direction
        if method:
            found = [direction(*method(frame)) for frame in self.frames]
        else:
            found = [sources.direction for sources in self.make().estimate_batch(self.frames)]
        right = [directions for directions in found if len(directions) == len(truth)]
        if not len(truth) or not right:
            return f"{len(right) / len(found):6.1%} right"
        error = np.sqrt(np.mean([misses(directions, truth) ** 2 for directions in right]))
        bound = cramer_rao(self.scene, self.snapshots).rms
        return str(Score(len(right) / len(found), error / bound))


def table(*rows: Sequence[str]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows[0], ["-" * width for width in widths], *rows[1:]:
        click.echo(f"| {' | '.join(map(str.ljust, row, widths))} |")


def micro(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f}"


def esprit() -> Work:
    return each(make_esprit(), Case().frames)


def sweep(cases: Iterable[tuple[object, Case]]) -> None:
    named = {str(name): case for name, case in cases}
    contenders = {("ESPRIT", ""): esprit()}
    for name, case in named.items():
        contenders[name, "batch"] = case.batch()
        contenders[name, "call"] = case.calls()
        contenders[name, "make"] = case.make, 1
    times = race(contenders)
    table(
        ["case", "batch, µs", "over ESPRIT's", "one call, µs", "making it, µs", "accuracy"],
        *(
            [
                name,
                micro(times[name, "batch"]),
                f"{times[name, 'batch'] / times['ESPRIT', '']:.2f}",
                micro(times[name, "call"]),
                micro(times[name, "make"]),
                case.accuracy(),
            ]
            for name, case in named.items()
        ),
    )


def rectangle(columns: int, rows: int, **changes: Any) -> Case:
    return Case(benchmark(array=Array.ura(columns, rows, 0.125), **changes))


def with_sources(count: int) -> Case:
    elevation = np.resize([20, -20, 0], count)
    return Case(benchmark(azimuth=np.linspace(-50, 50, count), elevation=elevation))


def command(line: str, folder: str) -> Callable[[], object]:
    arguments = [sys.executable, "-m", "pydoa", *line.split()]
    return partial(subprocess.run, arguments, cwd=folder, check=True, capture_output=True)


def command_line_times() -> dict[str, float]:
    """Seconds for each whole command, with its start-up."""
    scene, rng = benchmark(), np.random.default_rng(7)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/one.npy", scene.snapshots(rng))
        np.save(f"{folder}/many.npy", scene.frames(rng, 2000).astype(np.complex64))
        # The simulated signal is periodic, so it repeats without a seam.
        samples = np.tile(scene.samples(rng, 30000, 6, 200) / 40, (10, 1))
        soundfile.write(f"{folder}/minute.wav", samples, 30000, "PCM_16")
        lines = {"--help": "--help"} | {
            name: f"estimate {name} --array ura:6x4:0.125 --frequency 6000 --format json"
            for name in ("one.npy", "many.npy", "minute.wav")
        }
        return race({name: (command(line, folder), 1) for name, line in lines.items()})


def thread_gain() -> float:
    case = Case()
    run = partial(case.make().estimate_batch, np.tile(case.frames, (8, 1, 1)))
    times = race({n: (partial(run, threads=n), 1) for n in (1, 2)}, time.perf_counter)
    return times[1] / times[2]


def targets() -> None:
    cases = {
        "batch": Case(),
        "irregular": Case(benchmark(array=scattered(np.random.default_rng(7)))),
        "snapshots": Case(snapshots=500),
        "sensors": rectangle(20, 12),
        **{name: Case(settings={"method": name}) for name in ("zoom-fft", "dichotomy")},
    }
    contenders = {name: case.batch() for name, case in cases.items()}
    t = race(contenders | {"ESPRIT": esprit(), "call": Case().calls(), "make": (Case().make, 1)})
    line, yardstick = command_line_times(), t["ESPRIT"]
    rows = [
        ("estimate_batch, times as fast as ESPRIT", yardstick / t["batch"], ">=", 6),
        ("single calls, times as fast", yardstick / t["call"], ">=", 4),
        ("an irregular array, times as fast", yardstick / t["irregular"], ">=", 3),
        ("two threads, times as fast as one", thread_gain(), ">=", 1.7),
        ("10 times the snapshots, times the cost", t["snapshots"] / t["batch"], "<=", 4),
        ("10 times the sensors, times the cost", t["sensors"] / t["batch"], "<=", 20),
        ("zoom-fft, times ESPRIT's time", t["zoom-fft"] / yardstick, "<=", 10),
        ("dichotomy, times ESPRIT's time", t["dichotomy"] / yardstick, "<=", 30),
        ("a 24-channel WAV file, times real time", 60 / line["minute.wav"], ">=", 100),
        ("pydoa --help, s", line["--help"], "<=", 0.3),
        ("making the estimator, ms", t["make"] * 1e3, "<=", 5),
    ]
    click.echo(f"A frame takes {micro(t['batch'])} µs, and ESPRIT's {micro(yardstick)} µs.\n")
    table(
        ["what", "measured", "target", "met"],
        *(
            [what, f"{x:.3g}", f"{sign} {aim}", "yes" if (x >= aim) == (sign == ">=") else "NO"]
            for what, x, sign, aim in rows
        ),
    )


def interfaces() -> None:
    case = Case()
    estimator, single = case.make(), case.frames.astype(np.complex64)
    # The library's own layout is read where it lies, so a batch of it is a loop over doa_estimate.
    interleaved = np.ascontiguousarray(single.swapaxes(1, 2)).swapaxes(1, 2)
    covariances = single @ single.conj().swapaxes(1, 2) / case.snapshots
    contenders = {
        "doa_estimate in C": in_a_turn(estimator.estimate_batch, interleaved),
        "estimate_batch, complex64": in_a_turn(estimator.estimate_batch, single),
        "estimate_batch, complex128": case.batch(),
        "estimate": case.calls(),
        "estimate, and its azimuths": each(lambda y: estimator.estimate(y).azimuth, case.frames),
        "estimate_covariance": each(estimator.estimate_covariance, covariances),
    }
    times, line = race(contenders), command_line_times()
    times["pydoa estimate, a file of one frame"] = line["one.npy"]
    times["pydoa estimate, each further frame"] = (line["many.npy"] - line["one.npy"]) / 1999
    table(["interface", "µs a frame"], *([name, micro(t)] for name, t in times.items()))


def peers() -> None:
    methods: dict[str, Method | None] = {"pydoa, one call a frame": None}
    methods |= {"ESPRIT yardstick": make_esprit(), "MUSIC yardstick": make_music()}
    methods |= {name: make() for name, make in PEERS.items() if find_spec(name)}
    loud, faint = Case(), Case(benchmark(snr_db=-10))
    times = race({n: each(m, loud.frames) if m else loud.calls() for n, m in methods.items()})
    table(
        ["library", "µs a frame", "at 10 dB", "at -10 dB"],
        *([n, micro(times[n]), loud.accuracy(m), faint.accuracy(m)] for n, m in methods.items()),
    )
    click.echo("\nAll but pydoa are told the count.")
    if missing := [name for name in PEERS if name not in methods]:
        click.echo(f"Not installed: {', '.join(missing)}. They come with the [benchmark] extra.")


def methods() -> None:
    line = Scene(Array.ula(16, 0.125), [-17, -4, 12], snr_db=30)
    planar = [(name, Case(settings={"method": name})) for name in ("auto", "dichotomy", "zoom-fft")]
    single = [
        (f"{name}, one snapshot of a line", Case(line, 1, {"method": name}))
        for name in ("auto", "network", "hybrid")
    ]
    sweep(planar + single)


def sensors() -> None:
    sizes = (4, 3), (6, 4), (8, 8), (16, 8), (16, 16)
    small = "2 x 2, one source", rectangle(2, 2, azimuth=20, elevation=5)
    sweep([small, *((f"{y} x {z}", rectangle(y, z)) for y, z in sizes)])


def arrays() -> None:
    rng = np.random.default_rng(7)
    scenes = {
        "rectangle of 24": benchmark(),
        "line of 24": benchmark(array=Array.ula(24, 0.125), elevation=0),
        "ring of 24": benchmark(array=ring()),
        "irregular, 24": benchmark(array=scattered(rng)),
        "irregular, 96": benchmark(array=Array(2 * scattered(rng, 96).positions)),
        "3D, 11": solid_scene(rng),
    }
    sweep((name, Case(scene)) for name, scene in scenes.items())


def data() -> None:
    changes: dict[str, dict[str, Any]] = {
        **{f"clean, {snr} dB": {"snr_db": snr} for snr in (-10, 10, 30, 60)},
        "coherent, against the uncorrelated bound": {"coherent": True},
        "5 degrees and 0.5 dB off, 20 dB": {"snr_db": 20, "phase_error": 5, "gain_error_db": 0.5},
        "unequal noise, 0 dB": {"snr_db": 0, "noise_spread_db": 6},
        "isotropic noise": {"isotropic_db": 0},
        "two dead sensors": {"dead": (3, 14)},
    }
    sweep((name, Case(benchmark(**change))) for name, change in changes.items())


def tool(name: str) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, "-m", f"tools.{name}"], check=True)


SECTIONS: dict[str, Callable[[], object]] = {
    "targets": targets,
    "interfaces": interfaces,
    "peers": peers,
    "methods": methods,
    "backends": lambda: sweep((name, Case(settings={"backend": name})) for name in backends()),
    "sensors": sensors,
    "snapshots": lambda: sweep((n, Case(snapshots=n)) for n in (1, 5, 10, 50, 500, 5000)),
    "sources": lambda: sweep((n, with_sources(n)) for n in (0, 1, 2, 4, 6, 8)),
    "arrays": arrays,
    "data": data,
    "pipeline": tool("pipeline_speed"),
    "link": tool("link_speed"),
}
# These need other runtimes or the Arm toolchain, and run only when they are named.
ON_REQUEST = {"int8": tool("int8_speed"), "cmsis": tool("int8_cores"), "cores": tool("resources")}


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice([*SECTIONS, *ON_REQUEST]))
def main(sections: tuple[str, ...]) -> None:
    if "OPENBLAS_CORETYPE" in os.environ:
        click.echo(
            "OPENBLAS_CORETYPE is set, which may slow the peers and the yardsticks.", err=True
        )
    for name in sections or SECTIONS:
        click.echo(f"\n## {name}\n")
        (SECTIONS | ON_REQUEST)[name]()


if __name__ == "__main__":
    main()
