from __future__ import annotations

from typing import Any

import click

from pydoa.cli import inputs
from pydoa.cli.options import OUTPUT, option, view_options, wave_options
from pydoa.cli.pictures import picture
from pydoa.files import read_array


@click.command()
@click.argument("array")
@wave_options
@view_options
@option("--plot", "FILE", OUTPUT, "The layout and the beam pattern.")
def command(**options: Any) -> None:
    """Print the positions in ARRAY as they were read, in metres."""
    tuned = options["frequency"] or options["wavelength"] or options["plot"]
    array = inputs.array_from(options) if tuned else read_array(options["array"])
    click.echo("sensor,x,y,z")
    for sensor, (x, y, z) in enumerate(array.positions):
        click.echo(f"{sensor},{x:.9g},{y:.9g},{z:.9g}")
    if options["plot"]:
        with picture(options["plot"], inputs.input_paths(options)) as save:
            from pydoa.plots import array_pattern

            save(array_pattern(inputs.settings_from(options, array)))
