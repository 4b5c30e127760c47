from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from pydoa.cli import inputs
from pydoa.cli.options import OUTPUT, estimator_options, file_options, option, pipeline_options
from pydoa.demodulator import FORMATS
from pydoa.export import DEFAULT_NAME, LIBRARY_FILES, header, work_bound, write_library
from pydoa.files import output
from pydoa.pipeline import PipelineSettings

_INPUT_HELP = "What the firmware gives the pipeline.  [default: int16 with --rate, or else frames]"
_FOLDER = click.Path(file_okay=False, path_type=Path)
_OF_A_STREAM = "bandwidth", "snapshots", "overlap", "pings", "track", "channel_delay", "bits"


@click.command()
@estimator_options
@pipeline_options
@option("--input", None, click.Choice(list(FORMATS)), _INPUT_HELP)
@option("--name", "NAME", str, "The start of each name in the header.", default=DEFAULT_NAME)
@option("--output -o", "FILE", OUTPUT, "In place of standard output.")
@option("--library", "FOLDER", _FOLDER, "Also write the library there, as doa.c and doa.h.")
@file_options
def command(**options: Any) -> None:
    """Write the settings as a C header, with the exact size of their workspace.

    The calibration, the noise covariance and a network's model become constant arrays. The options
    after --library describe the --noise file. With --library and no --array, only the library is
    written.
    """
    library, path = options["library"], options["output"]
    if not options["array"]:
        if not library or path:
            raise click.UsageError("Missing option '--array'.")
        write_library(library)
        return
    settings = PipelineSettings(
        inputs.settings_from(options),
        format=options["input"] or ("int16" if options["rate"] else "frames"),
        sample_rate=options["rate"],
        **{name: options[name] for name in _OF_A_STREAM if options[name] is not None},
    )
    include = "doa/pipeline.h"
    if library:
        if path and path.resolve() in [(library / name).resolve() for name in LIBRARY_FILES]:
            raise click.UsageError(f"--output names one of the library's own files, {path}")
        include = Path(os.path.relpath(library, path.parent) if path else "", "doa.h").as_posix()
    text = header(settings, options["name"], include)
    if library:
        write_library(library)
    if path:
        with output(path, inputs.input_paths(options)) as partial:
            partial.write_text(text, encoding="utf-8")
    else:
        click.echo(text, nl=False)
    click.echo(f"The workspace is {settings.workspace_bytes:,} bytes.", err=True)
    bound = work_bound(settings)
    click.echo(f"A frame takes at most {bound:,.0f} units of work (about instructions).", err=True)


# The other commands cannot do without it, so the shared option is a required one.
next(parameter for parameter in command.params if parameter.name == "array").required = False
