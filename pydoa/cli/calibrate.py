from __future__ import annotations

from typing import Any

import click
import numpy as np

from pydoa.calibration import calibrate
from pydoa.cli import inputs
from pydoa.cli.options import (
    OUTPUT,
    Numbers,
    array_options,
    band_options,
    channel_options,
    file_options,
    files_argument,
    option,
)
from pydoa.files import output


@click.command()
@files_argument
@option(
    "--direction",
    "AZIMUTH[,ELEVATION]",
    Numbers(1, 2),
    "Of the source, in the array's frame: once for each FILE, or once for all.",
    multiple=True,
    required=True,
)
@option("--output -o", "FILE", OUTPUT, "The calibration, as JSON.", required=True)
@array_options
@channel_options
@band_options
@file_options
def command(**options: Any) -> None:
    """Measure each sensor's gain and phase from a source at known directions.

    Each FILE, or folder, holds one far source. Give the result to other commands as --calibration.
    """
    array, files, directions = inputs.array_from(options), options["files"], options["direction"]
    if len(directions) not in (1, len(files)):
        raise click.UsageError(f"give --direction once, or once for each of the {len(files)} files")
    groups = [files] if len(directions) == 1 else [[file] for file in files]
    takes = [inputs.recordings_from(options, array, group) for group in groups]
    options["snapshots"] = 1 if options["covariance"] else None  # the count plays no part here

    protected = inputs.input_paths(options, [recording for take in takes for recording in take])
    with output(options["output"], protected) as partial:
        matrices, wavelengths = [], []
        for take in takes:
            settings = inputs.settings_from(options, array, take[0].channels)
            heard = inputs.measure(options, settings, take, pings_only=options["pings"])
            sensors = options["channels"] or range(len(array))
            matrices.append(heard.covariance[np.ix_(sensors, sensors)])
            wavelengths.append(options["speed"] / heard.frequency)
        azimuth, elevation = np.transpose([(*angles, 0)[:2] for angles in directions])
        result = calibrate(
            array, matrices, azimuth, elevation, wavelength=wavelengths, covariance=True
        )
        result.save(partial)

    click.echo("sensor  gain dB    phase")
    for sensor, (gain, phase) in enumerate(zip(result.gain_db, result.phase, strict=True)):
        click.echo(f"{sensor:6} {gain:8.2f} {phase:8.1f}")
