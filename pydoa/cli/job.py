"""All that `estimate` and `stream` share. They differ only in the engine that computes."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import click
import numpy as np
from numpy.typing import NDArray

from pydoa.cli import formats, inputs
from pydoa.cli.display import Display
from pydoa.cli.pictures import picture
from pydoa.demodulator import Gap
from pydoa.estimator import Estimator
from pydoa.files import Recording, output
from pydoa.files.gaps import mended
from pydoa.pipeline import Pipeline, PipelineSettings, Tracker
from pydoa.report import Report
from pydoa.settings import Settings
from pydoa.survey import Survey

_WARNINGS_KEPT, _WARNINGS_SHOWN = 1000, 8
_FORMAT_OF_SUFFIX = {".csv": "csv", ".json": "json", ".jsonl": "json", ".nmea": "nmea"}
_MAP_VALUES = 2**24  # input that is kept in case it proves to be one frame, to be mapped


@dataclass
class Task:
    """One recording, for an engine to turn into reports.

    `data` yields blocks shaped (samples, channels). If the settings' format is "frames" it yields
    frames, (channels, snapshots), or else covariances of `averaged` snapshots each.
    """

    recording: Recording
    settings: PipelineSettings
    data: Iterator[NDArray]
    averaged: int | None


Engine = Callable[[Task], Iterator[Report]]


def compute_here(task: Task) -> Iterator[Report]:
    """The engine that calls the library in this process."""
    pipeline = Pipeline(task.settings)
    if task.settings.format != "frames":
        return pipeline.run(task.data)
    if task.averaged:
        return (pipeline.estimate_covariance(matrix, task.averaged) for matrix in task.data)
    return map(pipeline.estimate, task.data)


@lru_cache(maxsize=1)
def _estimator(settings: Settings) -> Estimator:
    return Estimator(**vars(settings))


class Job:
    """Opens and checks everything that the options name. `run` then does the work."""

    def __init__(self, live: Recording | None = None, **options: Any) -> None:
        """`live` stands in for the files, where the engine has a source of its own."""
        self.options, self.live = options, live
        array = inputs.array_from(options)
        self.recordings = (
            [live] if live else inputs.recordings_from(options, array, options["files"])
        )
        first = self.recordings[0]
        self.settings = inputs.settings_from(options, array, first.channels)
        # Each recording has a pipeline of its own, so tracks that span several are kept here.
        self.tracker = Tracker() if options["track"] and len(self.recordings) > 1 else None
        each = options | {"track": False} if self.tracker else options
        self.pipelines = [inputs.pipeline_from(each, self.settings, r) for r in self.recordings]
        self.is_one_file = (
            len(options.get("files", ())) <= 1 and len({r.name for r in self.recordings}) == 1
        )
        self.averaged = inputs.averaged_from(options)
        self.frames = 0
        self.kept: list[NDArray] = []
        self.last: tuple[Report, Task]
        self.errors: Counter[str] = Counter()
        self.warnings: Counter[str] = Counter()
        self.remarks: Counter[str] = Counter()  # on a recording as a whole

    def run(self, engine: Engine, watch: Any = None) -> None:
        """`watch` is a rich renderable with `add(report)`, to show above the progress bar."""
        protected = inputs.input_paths(self.options, self.recordings)
        plot, path = self.options["plot"], self.options["output"]
        if plot and path and plot.resolve() == path.resolve():
            raise click.UsageError("--plot and --output name the same file")
        with ExitStack() as stack:
            listeners = [watch] if watch else []
            if plot:
                from pydoa.plots import History

                save = stack.enter_context(picture(plot, protected))
                listeners.append(history := History())
            with ExitStack() as writing:
                results: IO[str] = sys.stdout
                if path:
                    partial = writing.enter_context(output(path, protected, keep_partial=True))
                    results = writing.enter_context(partial.open("w", encoding="utf-8", newline=""))
                writing.callback(self._sum_up)
                lengths = (
                    [0] if self.live else [recording.length or 0 for recording in self.recordings]
                )
                with Display(results, sum(lengths) if all(lengths) else None, watch) as display:
                    self._write_all(engine, display, listeners)
                if self.errors and self.errors.total() == self.frames:
                    raise ValueError(self.errors.most_common(1)[0][0])
            if plot:
                save(self._figure(history))

    def _write_all(self, engine: Engine, display: Display, listeners: list[Any]) -> None:
        header, as_text = self._format()
        for recording, settings in zip(self.recordings, self.pipelines, strict=True):
            before = self.last[1].recording if self.frames else recording
            # The parts of a retuned recording count their frames on.
            is_part = recording.carrier != before.carrier and recording.name == before.name
            first = self.last[0].frame + 1 if is_part else 0
            survey = Survey(settings) if settings.is_filtered and not self.live else None
            task = Task(
                recording, settings, self._read(recording, settings, display, survey), self.averaged
            )
            for report in engine(task):
                report.to_c().number += first
                if self.tracker:
                    self.tracker.update(report, self._elapsed(report))
                self._count(report, recording, settings)
                display.write(header + as_text(report, recording))
                header = ""
                for listener in listeners:
                    listener.add(report)
                if survey:
                    survey.note(report)
            self.remarks.update(survey.warnings() if survey else ())
        display.write(header)

    def data(
        self,
        recording: Recording,
        settings: PipelineSettings,
        pieces: Iterable[NDArray] | None = None,
    ) -> Iterator[NDArray]:
        """The recording as an engine takes it: --snapshots may split a whole frame."""
        length = self.options["snapshots"]
        for piece in mended(recording.pieces() if pieces is None else pieces, settings):
            if recording.format == "frames" and length and not self.averaged:
                yield from np.split(piece, range(length, piece.shape[1], length), axis=1)
            else:
                yield piece

    def _watched(self, recording: Recording, display: Display, survey: Any) -> Iterator[NDArray]:
        gaps = missing = samples = 0
        for piece in recording.pieces():
            if isinstance(piece, Gap) and samples:
                gaps, missing = gaps + 1, missing + piece.missing
            if survey:
                survey.add(piece)
            yield piece
            samples += len(piece)
            display.advance(1 if recording.format == "frames" else len(piece))
        if gaps:
            counts = f"breaks: {gaps:,}; samples missing: {missing:,}"
            self.remarks[f"{recording.name} is not continuous ({counts})"] += 1

    def _read(
        self, recording: Recording, settings: PipelineSettings, display: Display, survey: Any
    ) -> Iterator[NDArray]:
        self.kept = []
        values = 0
        for piece in self.data(recording, settings, self._watched(recording, display, survey)):
            values += piece.size
            if self.options["plot"] and values <= _MAP_VALUES and self.frames <= 1:
                self.kept.append(piece)
            yield piece

    def _format(self) -> tuple[str, Callable[[Report, Recording], str]]:
        options, path = self.options, self.options["output"]
        name = options["format"] or (path and _FORMAT_OF_SUFFIX.get(path.suffix.lower()))
        if name == "nmea":
            return "", lambda report, _: report.nmea()
        wanted = {
            "file": len(self.recordings) > 1 and not self.is_one_file,
            "time": any(settings.sample_rate for settings in self.pipelines),
            "snr_db": options["pings"],
            **dict.fromkeys(["track", "track_azimuth", "track_elevation"], options["track"]),
        }
        without = {key for key, is_wanted in wanted.items() if not is_wanted}
        layout: Any = formats.as_json
        if name != "json":
            layout = (formats.Csv if name == "csv" else formats.Table)(without)

        def as_text(report: Report, recording: Recording) -> str:
            record = formats.as_record(report, self._aliases, options["track"])
            return layout(record | {"file": recording.name} if wanted["file"] else record)

        return getattr(layout, "header", ""), as_text

    def _aliases(self, sources: Any) -> list[NDArray]:
        return _estimator(self.last[1].settings.estimator).aliases(sources)

    def _elapsed(self, report: Report) -> float:
        """Since the report before. Files join up, but captures of pings are a second apart."""
        before = self.last[0] if self.frames else report
        if report.frame and report.time and before.time is not None:
            return report.time - before.time
        return 1.0 if self.options["pings"] else before.duration or 1.0

    def _count(self, report: Report, recording: Recording, settings: PipelineSettings) -> None:
        self.frames += 1
        self.last = report, Task(recording, settings, iter(self.kept), self.averaged)
        if report.error:
            self.errors[report.error] += 1
        for sentence in report.warnings:
            if sentence in self.warnings or len(self.warnings) < _WARNINGS_KEPT:
                self.warnings[sentence] += 1

    def _sum_up(self) -> None:
        unit = "pings" if self.options["pings"] else "frames"
        errors = self.errors if self.errors.total() < self.frames else Counter()
        for counts, total, name in [
            (errors, self.frames, unit),
            (self.warnings, self.frames, unit),
            (self.remarks, len(self.recordings), "files"),
        ]:
            for sentence, count in counts.most_common(_WARNINGS_SHOWN):
                share = f" ({count:,} of {total:,} {name})" if total > 1 else ""
                click.echo(f"Warning{share}: {sentence}", err=True)

    def _figure(self, history: Any) -> Any:
        from pydoa import plots

        if self.frames != 1 or not self.kept:
            return plots.bearing_time(history)
        report, task = self.last
        if task.settings.format == "frames":
            data: dict[str, Any] = {"covariance" if self.averaged else "snapshots": next(task.data)}
            return plots.direction_map(self.settings, report.sources, **data)
        # A device does not send its snapshots back, so they are made again.
        pipeline = Pipeline(task.settings)
        if not list(pipeline.run(task.data)):
            return plots.bearing_time(history)
        return plots.direction_map(
            task.settings.estimator, report.sources, pipeline.last_snapshots()
        )
