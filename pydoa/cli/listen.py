from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from pydoa.cli import inputs
from pydoa.cli.job import Job, Task
from pydoa.cli.options import (
    INPUT,
    OUTPUT,
    POSITIVE,
    estimator_options,
    file_options,
    option,
    output_options,
    pipeline_options,
)
from pydoa.cli.stream import PORT_HELP, link_options
from pydoa.files import Recording
from pydoa.files.heard import notes_path
from pydoa.link import Listener
from pydoa.plots.live import LiveView
from pydoa.report import Report
from pydoa.survey import Survey


@contextmanager
def _stopped_by_signals(listener: Listener) -> Iterator[None]:
    """Ctrl-C is the normal end, so it lets the files be finished. A second one does not wait."""

    def stop(number: int, _: object) -> None:
        listener.stop()
        signal.signal(number, signal.default_int_handler)

    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


def _as_recording(listener: Listener, played: Recording | None, options: Any) -> Recording:
    """Describes the ADC to a Job. A short run then gets the band that a file would."""
    adc, name = listener.adc, listener.name
    rate, seconds = options["rate"] or adc.rate, options["seconds"]
    lengths = [played.length if played else None, seconds and max(round(seconds * rate), 1)]
    length = min(filter(None, lengths), default=None)
    files, bits = (played.files, played.bits) if played else ([], options["bits"])
    return Recording(
        name, files, adc.format, adc.channels, length, rate, lambda: iter(()), bits=bits
    )


def _check_record(record: Path, others: list[Path | None]) -> None:
    for own in record, notes_path(record):
        if any(other and other.resolve() == own.resolve() for other in others):
            raise ValueError(f"{own} is also an input or an output: choose another name to record")


def _status(listener: Listener) -> str:
    restarts = listener.losses.restarts
    again = f"; the device restarted ({restarts:,} in all)" if restarts else ""
    return f"{listener.seconds:,.1f} s heard; lost: {listener.losses}{again}"


def _listen(listener: Listener, job: Job, view: LiveView, task: Task) -> Iterator[Report]:
    options, survey = job.options, Survey(task.settings)
    has_samples = options["on_host"] or options["record"] or listener.is_sender
    try:
        for report in listener.run(
            task.settings,
            on_host=options["on_host"],
            record=options["record"],
            seconds=options["seconds"],
            on_samples=(lambda _, block: survey.add(block)) if has_samples else None,
        ):
            survey.note(report)
            view.status = _status(listener)
            yield report
        if has_samples and not listener.around_pings:
            job.remarks.update(survey.warnings())
    finally:
        if listener.around_pings:
            job.remarks["the line is too slow for all samples, so only those around pings came"] = 1


@click.command()
@option("--port", "PORT", str, PORT_HELP, required=True)
@link_options
@option("--record", "FILE", OUTPUT, "Keep the samples in this WAV file.")
@option("--on-host", None, None, "Compute on this computer, from the device's samples.")
@option("--seconds", "S", POSITIVE, "End after so long.  [default: at Ctrl-C]")
@option("--adc", "FILE", INPUT, "A recording for the ADC of a simulated port to play.")
@estimator_options
@pipeline_options
@output_options
@file_options
def command(port: str, baud: int | None, timeout: float, **options: Any) -> None:
    """Find the sources that a device's own ADC hears, until Ctrl-C.

    The options and the results are those of `pydoa estimate`. What the line loses is counted, and a
    device that restarts is set up again. The options after --plot describe --adc and --noise.
    """
    array, played = inputs.array_from(options), None
    if options["adc"]:
        played, *more = inputs.recordings_from(options, array, [options["adc"]])
        if more:
            raise ValueError(f"{options['adc']} holds several recordings, and an ADC plays one")
    if options["record"]:
        read = inputs.input_paths(options, [played] if played else [])
        _check_record(options["record"], [*read, options["output"], options["plot"]])
    with Listener(port, baud, timeout, played) as listener:
        if not options["channels"] and listener.adc.channels != len(array):
            raise ValueError(
                f"{listener.name} has {listener.adc.channels} channels, but the array needs "
                f"{len(array)}: check the geometry, or give each sensor's channel with --channels"
            )
        job = Job(live=_as_recording(listener, played, options), **options)
        view = LiveView(job.settings)
        with _stopped_by_signals(listener):
            click.echo(f"Listening to {listener.name}: {listener.adc}. Ctrl-C ends.", err=True)
            try:
                job.run(lambda task: _listen(listener, job, view, task), view)
            finally:
                if listener.start:
                    since = f"from {listener.start:%Y-%m-%d %H:%M:%S} UTC"
                    click.echo(f"{job.frames:,} results {since}; {_status(listener)}", err=True)
