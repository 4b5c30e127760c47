"""Reproduces the second paper's experiments as plots and tables: python -m tools.second_paper"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from tools.second_paper import experiments
from tools.second_paper.experiments import HIGH, MEDIUM, SNRS, Curves

ERROR, RIGHT = "error, degrees", "right counts, %"
PLOTS = {
    "two": ("Two equal sources in 20°", ERROR),
    "four": ("Four sources in 50°", ERROR),
    "counts": ("One to four sources", RIGHT),
    "medium": ("Four sources; 5° errors, crosstalk at -30 dB", ERROR),
    "high": ("Four sources; 10° errors, crosstalk at -20 dB", ERROR),
    "shapes": ("Network shapes, trained alike", ERROR),
}


def table(title: str, curves: Curves) -> str:
    rows = [["SNR, dB", *map(str, SNRS)], ["---"] * (len(SNRS) + 1)]
    rows += [[name, *(f"{y:.3g}" for y in values)] for name, values in curves.items()]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def plot(results: dict[str, Curves]) -> Figure:
    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(4.6 * columns, 4 * rows), layout="constrained")
    for n, (key, curves) in enumerate(results.items()):
        axes = figure.add_subplot(rows, columns, n + 1, xlabel="SNR, dB", xticks=SNRS)
        axes.set(title=PLOTS[key][0], ylabel=PLOTS[key][1])
        families = list(dict.fromkeys(name.partition(",")[0] for name in curves))
        for name, values in curves.items():
            style = "x:" if name.endswith("float") else ".-"
            colour = f"C{families.index(name.partition(',')[0])}"
            axes.plot(SNRS, values, style, color=colour, label=name)
        if PLOTS[key][1] == ERROR:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
        axes.legend(fontsize="x-small")
    return figure


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*PLOTS, "targets"]))
@click.option("--scenes", type=click.IntRange(1), help="At each SNR.  [default: 2000]")
@click.option("--steps", default=300, show_default=True, help="Of training, for each shape.")
@click.option("--seed", default=2019, show_default=True)
@click.option("--output", type=Path, default="build/second-paper", show_default=True)
def main(names: tuple[str, ...], scenes: int | None, steps: int, seed: int, output: Path) -> None:
    """Runs the named experiments, or all. `shapes` needs PyTorch.

    `targets` prints the shipped model's figures on 10,000 scenes.
    """
    if "targets" in names:
        size, methods = scenes or 10_000, experiments.ours()
        print(table(RIGHT, experiments.right_counts(methods, size, seed)), end="")
        print(table(f"four-source {ERROR}", experiments.errors(methods, size, seed)), end="")
        reverse = experiments.errors(methods, size, seed, reverse=True)
        print(table("the same from each estimate to its nearest source", reverse), end="")
    runs: dict[str, Callable[[int, int], Curves]] = {
        "two": experiments.two_sources,
        "four": experiments.four_sources,
        "counts": experiments.counts,
        "medium": lambda size, seed: experiments.four_sources(size, seed, MEDIUM),
        "high": lambda size, seed: experiments.four_sources(size, seed, HIGH),
        "shapes": lambda size, seed: experiments.shapes(size, seed, steps, output),
    }
    results, text = {}, ""
    for key in (key for key in names or PLOTS if key in runs):
        output.mkdir(parents=True, exist_ok=True)
        results[key] = runs[key](scenes or 2000, seed)
        text += (part := table(": ".join(PLOTS[key]), results[key]))
        print(part, end="", flush=True)
    if results:
        (output / "tables.md").write_text(text, encoding="utf-8")
        plot(results).savefig(output / "second_paper.png", dpi=90)


if __name__ == "__main__":
    main()
