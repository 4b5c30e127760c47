"""pydoa train"""

from __future__ import annotations

import sys
from functools import partial
from importlib.util import find_spec
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from pydoa.cli import inputs
from pydoa.cli.options import COUNT, OUTPUT, POSITIVE, Indices, array_options, option, view_options
from pydoa.estimator import Estimator
from pydoa.files.writing import output
from pydoa.network import scenes
from pydoa.network.recipe import PRESETS, Recipe, line_of
from pydoa.reference import network as reference

SNRS = 10, 20, 30, 40


@click.command()
@click.argument("file", type=OUTPUT)
@array_options
@view_options
@option("--exclude", "LIST", Indices(), "Sensors to leave out, from 0.")
@option("--sources", "N", COUNT, "The most sources in a snapshot.", default=4)
@option("--phase-error", "DEGREES", POSITIVE, "Of each channel, as a standard deviation.")
@option("--gain-error", "DB", POSITIVE, "Of each channel, as a standard deviation.")
@option("--crosstalk", "DB", POSITIVE, "By which each leak is below the channel it comes from.")
@option("--preset", None, click.Choice(list(PRESETS)), "The network's shape.", default="default")
@option("--steps", "N", COUNT, "Of 2,048 snapshots each.", default=10_000)
@option("--seed", "N", click.IntRange(0, 2**63 - 1), "Of every random choice.", default=0)
def command(**options: Any) -> None:
    """Train a model for a line array, for the methods network and hybrid.

    The field of view is 25 degrees either side of broadside unless one is given. An interrupted
    run resumes from FILE.checkpoint when the same command is given again.
    """
    wave = {name: options[name] for name in ("frequency", "speed", "wavelength")}
    view = {name: options[name] for name in ("azimuth", "elevation", "mounting")}
    estimator = Estimator(
        inputs.array_from(options), **wave, **view, exclude=options["exclude"] or ()
    )
    errors = scenes.ChannelErrors(
        options["phase_error"] or 0.0, options["gain_error"] or 0.0, options["crosstalk"]
    )
    positions, field = line_of(estimator)
    widths, spectra = PRESETS[options["preset"]]
    sources, steps, seed, file = (options[name] for name in ("sources", "steps", "seed", "file"))
    recipe = Recipe(positions, field, sources, widths, spectra, errors, steps, seed)
    if not find_spec("torch"):
        raise ValueError('training needs PyTorch: in the checkout, run pip install ".[train]"')
    from pydoa.network.training import train

    checkpoint = file.with_name(file.name + ".checkpoint")
    total = recipe.steps + recipe.judge_steps
    columns = *Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("steps")
    with (
        output(file, inputs.input_paths(options)) as path,
        Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as bar,
    ):
        task = bar.add_task("starting", total=total)

        def show(done: int, loss: float) -> None:
            state = f"{'network' if done <= steps else 'judge'}, loss {loss:.3f}"
            bar.update(task, completed=done, description=state)
            if bar.disable:
                click.echo(f"step {done} of {total}: {state}", err=True)

        model, floating = train(recipe, checkpoint, show)
        path.write_bytes(model.data)
    checkpoint.unlink()

    click.echo(f"{file}: {len(model.data):,} bytes. The bare network, on fresh scenes:")
    click.echo(f"{'SNR':>5}{'':7}right count  error, {sources} sources  to the nearest source")
    for snr in SNRS:
        for name, run in ("float", floating), ("int8", partial(reference.outputs, model)):
            right, error, reverse = scenes.evaluate(model.design, run, snr, errors, seed)
            click.echo(f"{snr} dB  {name:5}{right:11.1%}{error:17.2f}°{reverse:22.2f}°")
