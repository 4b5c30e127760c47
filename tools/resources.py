"""Flash, workspace, stack and instructions on the emulated Cortex-M cores.

python -m tools.resources --core cortex-m4f --case auto --profile
"""

from __future__ import annotations

import re
import shlex
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from pydoa.array import Array
from pydoa.link import Device
from pydoa.link.ports import qemu_command
from pydoa.pipeline import PipelineSettings
from pydoa.settings import METHODS, Settings
from pydoa.simulate import Scene, benchmark
from tools import instruction_profile
from tools.builds import CORES, ROOT, build, run

PAGE = ROOT / "docs" / "resources.md"
CASES = (*METHODS, "pipeline")
RATE, SECONDS = 30_000, 2
DRIFT = 0.05  # that a figure may have from the page's

KB = 1024
LIMITS = {
    **{(core, "auto", "workspace"): 40 * KB for core in CORES},
    **{(core, "auto", "stack"): 5 * KB // 2 for core in CORES},
    **{(core, "small", "estimator"): 64 * KB for core in CORES},
    ("cortex-m4f", "auto", "typical"): 600_000,
    ("cortex-m7", "auto", "typical"): 600_000,
    ("cortex-m55", "auto", "typical"): 275_000,
    ("cortex-m4f", "pipeline", "typical"): 40_000_000,
}

ESTIMATOR = "doa_estimator_size", "doa_estimator_init", "doa_estimate"
PIPELINE = "doa_pipeline_size", "doa_pipeline_init", "doa_pipeline_push", "doa_pipeline_process"


@dataclass
class Use:
    workspace: int
    stack: int
    typical: int
    worst: int


@dataclass
class Flash:
    estimator: int
    pipeline: int
    image: int


def scenes(case: str) -> list[Scene]:
    """The scene whose cost is typical, then harder ones."""
    if case in ("network", "hybrid"):
        usual = Scene(Array.ula(16, 0.125), (-19.0, -7.5, 4.0, 17.5), snr_db=30)
        crowded = replace(usual, azimuth=(-3.0, -1.0, 1.5, 4.0))
    else:
        usual = benchmark()
        crowded = benchmark(azimuth=np.linspace(-56, 56, 8), elevation=[25, -20] * 4)
    return [
        usual,
        crowded,
        replace(usual, snr_db=-10),
        replace(usual, snr_db=60),
        replace(usual, snr_db=30, phase_error=10, gain_error_db=1),
        replace(usual, isotropic_db=0),
    ]


def measure_frames(device: Device, method: str, frames: int, hard: bool) -> Use:
    rng, costs = np.random.default_rng(1), []
    usual, *others = scenes(method)
    device.configure(Settings(usual.array, frequency=usual.frequency, method=method))
    initialising = device.cost.stack
    snapshots = 1 if method in ("network", "hybrid") else 50
    for scene, count in [
        (usual, frames),
        *((scene, max(frames // 7, 1)) for scene in others if hard),
    ]:
        for frame in scene.frames(rng, count, snapshots):
            if error := device.estimate(frame).error:
                raise RuntimeError(f"{method} failed on the device: {error}")
            costs.append(device.cost)
    counts = [cost.instructions or 0 for cost in costs]
    stack = max(initialising, *(cost.stack for cost in costs))
    return Use(device.workspace_bytes, stack, statistics.median_low(counts[:frames]), max(counts))


def measure_pipeline(device: Device, hard: bool) -> Use:
    """Instructions a second of signal, with the demodulator and the tracker."""
    rng, counts, stack = np.random.default_rng(1), [], 0
    for scene in scenes("auto")[: None if hard else 1]:
        estimator = Settings(scene.array, frequency=scene.frequency)
        settings = PipelineSettings(estimator, "int16", RATE, track=True)
        samples = scene.samples(rng, RATE, SECONDS, settings.band.bandwidth)
        device.configure(settings)
        before, stack = device.statistics.computing, max(stack, device.cost.stack)
        for _ in device.run([np.rint(samples * 30_000 / np.abs(samples).max()).astype(np.int16)]):
            stack = max(stack, device.cost.stack)
        counts.append(device.port.instructions((device.statistics.computing - before) / SECONDS))
    return Use(device.workspace_bytes, stack, counts[0] or 0, max(filter(None, counts)))


def measure(image: Path, case: str, frames: int, profile: bool, hard: bool) -> Use:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        logging = [*instruction_profile.LOG_OPTIONS, str(log)] if profile else []
        with Device("sim:" + shlex.join(qemu_command(image) + logging), timeout=300) as device:
            if case == "pipeline":
                use = measure_pipeline(device, hard)
            else:
                use = measure_frames(device, case, frames, hard)
        if profile:
            counts = instruction_profile.executed(image, log, skip=1)  # initialisation
            per = SECONDS if case == "pipeline" else frames
            print(instruction_profile.table(image, counts, per), file=sys.stderr)
    return use


def build_small(core: str) -> Path:
    return build(core, "DOA_SMALL=ON", folder=ROOT / "build" / f"{core}-small")


def measure_flash(folder: Path) -> Flash:
    def size(path: Path) -> int:
        text, data = run("arm-none-eabi-size", path).splitlines()[1].split()[:2]
        return int(text) + int(data)

    def reached_from(functions: tuple[str, ...]) -> int:
        roots = [f"--undefined={function}" for function in functions]
        with tempfile.NamedTemporaryFile() as part:
            library = folder / "csrc" / "libdoa.a"
            run("arm-none-eabi-ld", "-r", "--gc-sections", *roots, library, "-o", part.name)
            return size(Path(part.name))

    return Flash(reached_from(ESTIMATOR), reached_from(PIPELINE), size(folder / "uart.elf"))


def as_tables(rows: dict[tuple[str, str], Use | Flash]) -> str:
    def table(header: str, lines: list[list[object]]) -> str:
        cells = [[f"{c:,}" if isinstance(c, int) else str(c) for c in line] for line in lines]
        names = header.split(", ")
        rule = ["---:" if isinstance(cell, int) else "---" for cell in lines[0]]
        return "".join(f"| {' | '.join(row)} |\n" for row in [names, rule, *cells])

    uses, flashes = [
        [[*key, *vars(row).values()] for key, row in rows.items() if isinstance(row, kind)]
        for kind in (Use, Flash)
    ]
    return "\n".join(
        [
            table("core, case, workspace, stack, typical instructions, worst seen", uses),
            table("core, build, estimator, pipeline, whole image", flashes),
        ]
    )


def problems(rows: dict[tuple[str, str], Use | Flash], page: str) -> list[str]:
    """The figures that are over their limit, or are no longer those of the page."""
    found = []
    for (core, case), row in rows.items():
        line = re.search(rf"(?m)^\| {core} \| {case} \|(.*)\|$", page)
        stated = [int(cell.replace(",", "")) for cell in line[1].split("|")] if line else []
        for index, (name, value) in enumerate(vars(row).items()):
            if value > (limit := LIMITS.get((core, case, name), value)):
                found.append(f"{core} {case} {name}: {value:,} is over the limit of {limit:,}")
            if not stated or abs(value - stated[index]) > DRIFT * stated[index]:
                found.append(f"{core} {case} {name}: {value:,} is not the page's; run with --write")
    return found


@click.command(help=__doc__)
@click.option("--core", "cores", type=click.Choice(CORES), multiple=True, default=CORES)
@click.option("--case", "cases", type=click.Choice(CASES), multiple=True, default=CASES)
@click.option("--profile", is_flag=True, help="Show where the typical scene's instructions go.")
@click.option("--check", is_flag=True, help="Fail on a limit, or if the page is out of date.")
@click.option("--write", is_flag=True, help="Put the tables into docs/resources.md.")
def main(
    cores: tuple[str, ...], cases: tuple[str, ...], profile: bool, check: bool, write: bool
) -> None:
    if write and (profile or (cores, cases) != (CORES, CASES)):
        raise click.UsageError("--write needs the whole report")
    rows: dict[tuple[str, str], Use | Flash] = {}
    for core in cores:
        folder = build(core)
        rows[core, "full"] = measure_flash(folder)
        rows[core, "small"] = measure_flash(build_small(core))
        for case in cases:
            frames = 3 if profile or case in ("dichotomy", "zoom-fft") else 21
            rows[core, case] = measure(
                folder / "semihosting.elf", case, frames, profile, not profile
            )
    print(tables := as_tables(rows))
    page = PAGE.read_text("utf-8") if check or write else ""
    if write:
        page = re.sub(r"(?s)(<!-- tables -->\n).*(<!-- end -->)", rf"\g<1>{tables}\2", page)
        PAGE.write_text(page, "utf-8")
    if check and (found := problems(rows, page)):
        raise SystemExit("\n".join(found))


if __name__ == "__main__":
    main()
