"""A terminal view of a running stream."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from pydoa.plots.sky import Sky
from pydoa.report import Report
from pydoa.settings import Settings

COLOURS = "red", "blue", "green", "yellow", "magenta", "cyan"
MARGIN = 10  # columns for the time


class LiveView:
    """A rich renderable: a waterfall of the latest bearings, over a table of the newest ones.

    `add` only stores the report, so drawing costs the same however fast reports come.
    """

    def __init__(self, settings: Settings, rows: int = 12) -> None:
        self.status = ""
        self._sky = Sky(settings)
        self._span = self._sky.azimuth or self._sky.elevation or (-180, 180)
        self._rows = rows
        self._reports: deque[Report] = deque(maxlen=rows)

    def add(self, report: Report) -> None:
        self._reports.append(report)

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        reports = self._reports.copy()  # rich draws from a thread of its own
        width = max(options.max_width - MARGIN - 1, 20)
        yield self._scale(width)
        for report in reversed(reports):
            yield self._line(report, width, "|" if options.ascii_only else "│")
        yield from (Text() for _ in range(self._rows - len(reports)))
        if reports:
            yield _table(reports[-1])
            for note in filter(None, [reports[-1].error, *reports[-1].warnings]):
                yield Text(note, "yellow")
        yield Text(self.status, "dim")

    def _column(self, angle: float, width: int) -> int:
        low, high = self._span
        return round(float(np.clip((angle - low) / (high - low), 0, 1)) * (width - 1))

    def _scale(self, width: int) -> Text:
        low, high = self._span
        steps = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 45, 90)
        step = next((s for s in steps if s * width / (high - low) >= 7), 180)
        cells = [" "] * width
        for tick in range(math.ceil(low / step), math.floor(high / step) + 1):
            label = f"{180 - (180 - tick * step) % 360:g}"
            start = min(
                max(self._column(tick * step, width) - len(label) // 2, 0), width - len(label)
            )
            cells[start : start + len(label)] = label
        name = "azimuth" if self._sky.azimuth else "elevation"
        return Text(f"{name:<{MARGIN}}{''.join(cells)}", "bold", no_wrap=True)

    def _line(self, report: Report, width: int, edge: str) -> Text:
        found, cells = report.sources, [(" ", "")] * width
        bearings = [(a, e, "*", "") for a, e in zip(found.azimuth, found.elevation, strict=True)]
        for track in report.tracks:
            style = f"{'dim' if track.source is None else 'bold'} {_colour(track.id)}"
            bearings.append((track.azimuth, track.elevation, str(track.id % 10), style))
        for azimuth, elevation, mark, style in bearings:
            angle = float(self._sky.unwrap(azimuth)) if self._sky.azimuth else elevation
            if math.isfinite(angle):
                cells[self._column(angle, width)] = mark, style
        when = f"#{report.frame}" if report.time is None else f"{report.time:.2f}s"
        label = f"{when:>{MARGIN - 2}} {edge}"
        return Text.assemble((label, "dim"), *cells, (edge, "dim"), no_wrap=True)


def _colour(track: int) -> str:
    return COLOURS[(track - 1) % len(COLOURS)]


def _angle(value: float, error: float) -> str:
    return f"{value:.2f} ± {error:.2f}" if math.isfinite(value) else "-"


def _table(report: Report) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in "track", "azimuth (°)", "elevation (°)", "power (dB)":
        table.add_column(heading, justify="right")
    c, tracks = report.to_c(), report.tracks
    tracked = {track.source for track in tracks}
    rows = [(str(t.id), f"{'dim ' * (t.source is None)}{_colour(t.id)}", t) for t in tracks]
    rows += [("", "", c.result.sources[s]) for s in range(c.result.count) if s not in tracked]
    for name, style, one in rows:
        azimuth, elevation = (
            _angle(one.azimuth, one.azimuth_std),
            _angle(one.elevation, one.elevation_std),
        )
        power = f"{10 * math.log10(max(one.power, 1e-30)):.1f}"
        table.add_row(name, azimuth, elevation, power, style=style)
    if report.snr_db is not None:
        table.caption = f"ping {report.frame}, SNR {report.snr_db:.0f} dB"
    return table
