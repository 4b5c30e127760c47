from __future__ import annotations

from typing import Any

import click

from pydoa.cli import inputs
from pydoa.cli.options import OUTPUT, estimator_options, file_options, option, pipeline_options
from pydoa.demodulator import FORMATS
from pydoa.export import DEFAULT_NAME, header
from pydoa.files import output
from pydoa.pipeline import PipelineSettings

_INPUT_HELP = "What the firmware gives the pipeline.  [default: int16 with --rate, or else frames]"
_OF_A_STREAM = "bandwidth", "snapshots", "overlap", "pings", "track", "channel_delay"


@click.command()
@estimator_options
@pipeline_options
@option("--input", None, click.Choice(list(FORMATS)), _INPUT_HELP)
@option("--name", "NAME", str, "The start of each name in the header.", default=DEFAULT_NAME)
@option("--output -o", "FILE", OUTPUT, "In place of standard output.")
@file_options
def command(**options: Any) -> None:
    """Write the settings as a C header, with the exact size of their workspace.

    The calibration, the noise covariance and a network's model become constant arrays. The options
    after --output describe the --noise file.
    """
    settings = PipelineSettings(
        inputs.settings_from(options),
        format=options["input"] or ("int16" if options["rate"] else "frames"),
        sample_rate=options["rate"],
        **{name: options[name] for name in _OF_A_STREAM if options[name] is not None},
    )
    text = header(settings, options["name"])
    if options["output"]:
        with output(options["output"], inputs.input_paths(options)) as partial:
            partial.write_text(text, encoding="ascii")
    else:
        click.echo(text, nl=False)
    click.echo(f"The workspace is {settings.workspace_bytes:,} bytes.", err=True)
