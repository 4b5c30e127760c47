from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import click
from click.core import ParameterSource

from pydoa.cli import inputs
from pydoa.cli.job import Job
from pydoa.cli.options import (
    COUNT,
    OUTPUT,
    estimator_options,
    file_options,
    option,
    pipeline_options,
)
from pydoa.cli.stream import PORT_HELP, link_options
from pydoa.files import output
from pydoa.link import Device, LinkError
from pydoa.link.device import DEFAULT_BAUD
from pydoa.validate import Check, check_kernels, check_recordings, check_scenes, junit
from pydoa.validate.checks import HEADER

_FRAMES_HERE, _FRAMES_ON_A_LINE = 5, 2


def _checks(
    device: Device | None, job: Job | None, frames: int | None, seed: int
) -> Iterator[Check]:
    yield from check_kernels(device, seed)
    if not job:
        is_fast = not device or device.capabilities.name == "simulator"
        yield from check_scenes(
            device, frames or (_FRAMES_HERE if is_fast else _FRAMES_ON_A_LINE), seed
        )
        return

    recordings = list(zip(job.pipelines, map(job.data, job.recordings, job.pipelines), strict=True))
    yield from check_recordings(device, "recording", recordings, job.averaged, frames)


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True))
@option("--port", "PORT", str, f"{PORT_HELP}  [default: the library in this process]")
@link_options
@option("--frames", "N", COUNT, "To compare.  [default: 2 to 5 a scene; all of FILE]")
@option("--seed", "N", click.IntRange(min=0), "Of the generated data.", default=0)
@option("--junit", "FILE", OUTPUT, "Write the checks as JUnit XML too.")
@estimator_options
@pipeline_options
@file_options
def command(
    port: str | None,
    baud: int | None,
    timeout: float,
    frames: int | None,
    seed: int,
    **options: Any,
) -> None:
    """Check the C kernels and the estimator against the Python reference.

    With FILE, the estimator is checked on that recording in place of generated scenes, and the
    options from --array on are those of `pydoa estimate`. A miss gives exit status 1.
    """
    path, source = options.pop("junit"), click.get_current_context().get_parameter_source
    if options["files"] and not options["array"]:
        raise click.UsageError("a recording needs --array")
    given = [
        name for name in options if source(name) is ParameterSource.COMMANDLINE and name != "files"
    ]
    if given and not options["files"]:
        raise click.UsageError(
            f"--{given[0].replace('_', '-')} describes a recording: give FILE too"
        )
    job = Job(**options) if options["files"] else None

    target, checks = port or "this process", []
    with ExitStack() as stack:
        protected = inputs.input_paths(options, job.recordings if job else ())
        partial = path and stack.enter_context(output(path, protected))
        try:
            device = (
                stack.enter_context(Device(port, baud or DEFAULT_BAUD, timeout)) if port else None
            )
            click.echo(HEADER)
            for check in _checks(device, job, frames, seed):
                checks.append(check)
                click.echo(check)
        except LinkError as error:
            checks.append(Check("link", "answers", error=str(error)))
            click.echo(checks[-1])
        if partial:
            partial.write_bytes(junit(checks, target))
    missed = sum(not check.passed for check in checks)
    if missed:
        raise click.ClickException(f"{missed} of {len(checks)} checks missed on {target}")
    passed = sum(not check.skipped for check in checks)
    click.echo(f"All {passed} checks passed on {target}.", err=True)


next(param for param in command.params if param.name == "array").required = False
