"""The pydoa command. Each subcommand is the `command` of the module with its name."""

from __future__ import annotations

import io
import sys
import warnings
from importlib import import_module
from typing import Any

import click

# The summaries stand here so that --help imports none of the modules.
COMMANDS = {
    "demo": "Estimate a simulated scene, and show the truth and the time taken.",
    "estimate": "Find the sources in each frame of a recording.",
    "stream": "The same, computed by a device on a serial port.",
    "listen": "The same, live from a device's own ADC.",
    "validate": "Check the C library, here or on a device, against the reference.",
    "export": "Write the settings as a C header for firmware, and the library as two files.",
    "simulate": "Write a simulated recording.",
    "array": "Check a geometry, and plot its beam pattern.",
    "calibrate": "Measure each sensor's gain and phase.",
    "train": "Train a single-snapshot model for a line array.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"pydoa.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda text, *_: click.echo(f"Warning: {text}", err=True)
                return super().invoke(ctx)
        except MemoryError as error:
            raise click.ClickException(f"there is not enough memory. {error}") from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pydoa-sonar")
def main() -> None:
    """Find the directions of the sources that a sensor array hears."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # or Windows adds a second CR to NMEA's own
