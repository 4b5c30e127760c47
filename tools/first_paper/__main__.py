"""Reproduces the first paper's simulations as plots and tables: python -m tools.first_paper"""

from __future__ import annotations

import os

# Set before NumPy loads: times are for one thread, and the trials are spread over processes.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure

from tools.first_paper.simulations import BOUND, METHODS, SIMULATIONS, Simulation, make_method, run

Results = dict[str, list[dict[str, float]]]


def series(results: Results) -> dict[str, dict[str, list[float]]]:
    """The same figures by quantity, then by method."""
    table: dict[str, dict[str, list[float]]] = {}
    for method, points in results.items():
        for quantity in points[0]:
            table.setdefault(quantity, {})[method] = [point[quantity] for point in points]
    return table


def markdown(name: str, simulation: Simulation, results: Results) -> str:
    lines = []
    for quantity, methods in series(results).items():
        rows = [[simulation.variable, *(f"{x:g}" for x in simulation.cases)]]
        rows.append(["---"] * len(rows[0]))
        rows += [[method, *(f"{y:.3g}" for y in values)] for method, values in methods.items()]
        lines += [f"## {name}: {quantity}", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join(lines) + "\n"


def style(method: str) -> dict:
    if method == BOUND:
        return {"color": "black", "linestyle": "--", "label": "Cramér-Rao bound"}
    n = METHODS.index(method)
    return {"color": f"C{n}", "marker": "osD^v"[n], "fillstyle": "none", "label": method}


def curves(simulation: Simulation, results: Results) -> Figure:
    table = series(results)
    figure = Figure(figsize=(3.2 * len(table) + 2, 3.4), layout="constrained")
    for n, (quantity, methods) in enumerate(table.items()):
        axes = figure.add_subplot(1, len(table), n + 1, xlabel=simulation.variable, title=quantity)
        axes.set_yscale("linear" if "%" in quantity else "log")
        axes.grid(alpha=0.3)
        for method, values in methods.items():
            axes.plot(list(simulation.cases), values, **style(method))
    figure.legend(handles=figure.axes[0].lines, loc="outside right upper", fontsize="small")
    return figure


def one_trial(simulation: Simulation, seed: int) -> Figure:
    (case,) = simulation.cases.values()
    rng = np.random.default_rng(seed)
    scene = case.scene(rng)
    frame = scene.snapshots(rng, case.snapshots)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    layout, sky = figure.subplots(1, 2)
    layout.plot(*(scene.array.positions[:, 1:] / scene.wavelength).T, "ko")
    layout.set(xlabel="y, wavelengths", ylabel="z, wavelengths", aspect="equal", title="sensors")
    sky.plot(scene.azimuth, scene.elevation, "k+", markersize=14, label="truth")
    for method in simulation.methods:
        sky.plot(*make_method(method, case, scene)(frame), linestyle="none", **style(method))
    sky.set(xlabel="azimuth, degrees", ylabel="elevation, degrees", title="one trial")
    sky.legend(fontsize="small")
    return figure


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(SIMULATIONS)))
@click.option("--trials", default=200, type=click.IntRange(1), show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--jobs", type=click.IntRange(1), help="Processes.  [default: one a core]")
@click.option("--out", default="build/first-paper", type=Path, show_default=True)
def main(names: tuple[str, ...], trials: int, seed: int, jobs: int | None, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(jobs) as executor:
        for name in names or SIMULATIONS:
            simulation = SIMULATIONS[name]
            results = run(simulation, trials, seed, executor)
            table = markdown(name, simulation, results)
            click.echo(table, nl=False)
            (out / f"{name}.md").write_text(table, "utf-8")
            swept = len(simulation.cases) > 1
            figure = curves(simulation, results) if swept else one_trial(simulation, seed)
            figure.savefig(out / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
