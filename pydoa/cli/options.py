"""The options that commands share, in groups that stack as decorators."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pydoa.array import MAX_SENSORS
from pydoa.files.raw import RAW_TYPES
from pydoa.settings import METHODS

Options = dict[str, Any]
Decorator = Callable[[Any], Any]


class Numbers(click.ParamType):
    """Finite numbers with commas between them, such as -60,60."""

    name = "numbers"

    def __init__(self, *counts: int) -> None:
        self.counts = counts

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        numbers = tuple(click.FLOAT(part, param, ctx) for part in re.split("[,:]", value))
        if len(numbers) not in self.counts or not all(map(math.isfinite, numbers)):
            self.fail(f"expected {param.metavar}, not {value!r}", param, ctx)
        return numbers


class Indices(click.ParamType):
    """Numbers from 0 and ranges of them, such as 0-3,7."""

    name = "list"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        indices: list[int] = []
        for part in value.split(","):
            ends = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
            first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (MAX_SENSORS, 0)
            if max(first, last) >= MAX_SENSORS:
                self.fail(f"expected a list such as 0-3,7, below {MAX_SENSORS}, not {value!r}")
            step = 1 if first <= last else -1
            indices += range(first, last + step, step)
        return tuple(indices)


class Positive(click.ParamType):
    name = "number"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        number = click.FLOAT(value, param, ctx)
        if not 0 < number < math.inf:
            self.fail(f"{value} is not a positive number", param, ctx)
        return number


POSITIVE = Positive()
COUNT = click.IntRange(min=1)
INPUT = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def option(names: str, metavar: str | None, kind: Any, text: str, **more: Any) -> Decorator:
    """An option on one line. Without a type it is a flag."""
    more |= {"type": kind, "metavar": metavar} if kind else {"is_flag": True}
    return click.option(*names.split(), help=text, show_default="default" in more, **more)


def group(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


ARRAY_HELP = "ura:6x4:0.125, ula:16:0.125, or a file of positions (CSV, XLSX, JSON, XML, NPY)."

wave_options = group(
    option("--frequency", "HZ", POSITIVE, "The carrier."),
    option("--speed", "M_PER_S", POSITIVE, "Of the wave.", default=1500.0),
    option("--wavelength", "M", POSITIVE, "In place of --frequency."),
)

array_options = group(option("--array", "ARRAY", str, ARRAY_HELP, required=True), wave_options)

channel_options = group(
    option("--channels", "LIST", Indices(), "Each sensor's channel, from 0, as in 3,2,4-7."),
    option("--channel-count", "N", COUNT, "Channels in all, where the input does not say."),
)

view_options = group(
    option("--azimuth", "LOW,HIGH", Numbers(2), "The field of view, in degrees."),
    option("--elevation", "LOW,HIGH", Numbers(2), "The field of view, in degrees."),
    option("--facing", "X,Y,Z", Numbers(3), "Toward the front of a flat or line array."),
    option("--mounting", "YAW,PITCH,ROLL", Numbers(3), "Of the array on its vehicle, in degrees."),
)

estimator_options = group(
    array_options,
    option("--method", None, click.Choice(METHODS), "See docs/methods.md.", default="auto"),
    option("--model", "FILE", INPUT, "For network and hybrid, in place of the shipped one."),
    option("--sources", "N", COUNT, "The count of sources, if it is known."),
    option("--max-sources", "N", COUNT, "The most sources in a frame.  [default: 8]"),
    option("--false-alarm", "CHANCE", POSITIVE, "Of a false source in a frame.  [default: 0.001]"),
    option("--effort", "X", POSITIVE, "Scales the bound on a frame's work.  [default: 1]"),
    view_options,
    channel_options,
    option("--exclude", "LIST", Indices(), "Sensors to leave out, from 0."),
    option("--calibration", "FILE", INPUT, "From `pydoa calibrate`."),
    option("--noise", "FILE", INPUT, "A recording of noise alone, such as the vehicle's own."),
)

band_options = group(
    option("--rate", "HZ", POSITIVE, "Samples a second, where the input does not say."),
    option("--bandwidth", "HZ", POSITIVE, "Around the carrier.  [default: from the array's size]"),
    option(
        "--channel-delay", "S", float, "From each channel to the next, if they are read in turn."
    ),
    option(
        "--bits", "N", click.IntRange(2, 32), "Of the ADC, if they are fewer than the format's."
    ),
    option("--pings", None, None, "Use only the first arrival of each ping."),
)

pipeline_options = group(
    band_options,
    option("--snapshots", "N", COUNT, "In a frame, or averaged in a covariance.  [default: 50]"),
    option("--overlap", "N", click.IntRange(min=0), "Snapshots shared with the frame before."),
    option("--track", None, None, "Follow and smooth the sources from frame to frame."),
)

file_options = group(
    option("--covariance", None, None, "The input holds covariance matrices."),
    option(
        "--raw", "TYPE", click.Choice(list(RAW_TYPES)), f"Bare samples: {', '.join(RAW_TYPES)}."
    ),
    option("--iq", None, None, "The real channels are pairs: I, then Q."),
    option("--variable", "NAME", str, "The array to read from NPZ, MAT or HDF5; or A,B,C."),
    option("--channel-axis", "AXIS", click.IntRange(0, 2), "Where the shape leaves it open."),
)

files_argument = click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True)
)

output_options = group(
    option(
        "--format",
        None,
        click.Choice(["table", "csv", "json", "nmea"]),
        "[default: table, or by the suffix of --output]",
    ),
    option("--output -o", "FILE", OUTPUT, "In place of standard output."),
    option("--plot", "FILE", OUTPUT, "A map of one frame, or bearings against time."),
)

estimate_options = group(
    files_argument, estimator_options, pipeline_options, file_options, output_options
)
