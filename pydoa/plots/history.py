"""Bearings against time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pydoa.plots.canvas import new_figure
from pydoa.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_POINTS = 40_000
MAX_LABELS = 20
COLOURS = "#d62728", "#1f77b4", "#2ca02c", "#ff7f0e", "#9467bd", "#17becf", "#e377c2", "#8c564b"


class History:
    """Reports for a plot, in bounded memory: a long recording is thinned evenly."""

    def __init__(self, reports: Iterable[Report] = ()) -> None:
        self.timed = False
        self.span: tuple[float, float] | None = None
        # Rows of time, azimuth, elevation, power and track, which is 0 for an estimate.
        self._frames: list[NDArray[np.float64]] = []
        self._points = self._offered = 0
        self._stride = 1
        for report in reports:
            self.add(report)

    def add(self, report: Report) -> None:
        self.timed = report.time is not None
        start, duration = report.frame if report.time is None else report.time, report.duration or 0
        self.span = (self.span[0] if self.span else start), start + duration
        c, tracks = report.to_c(), report.tracks
        if not (c.result.count or tracks):
            return
        self._offered += 1
        if (self._offered - 1) % self._stride:
            return
        time, sources = start + duration / 2, c.result.sources[0 : c.result.count]
        rows = [(time, s.azimuth, s.elevation, s.power, 0) for s in sources]
        rows += [(time, t.azimuth, t.elevation, t.power, t.id) for t in tracks]
        self._frames.append(np.array(rows))
        self._points += len(rows)
        if self._points > MAX_POINTS:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
            self._points = sum(map(len, self._frames))

    def rows(self) -> NDArray[np.float64]:
        return np.concatenate([np.empty((0, 5)), *self._frames])


def bearing_time(history: History | Iterable[Report]) -> Figure:
    """Each estimate as a dot, shaded by its power, and each track as a numbered line."""
    history = history if isinstance(history, History) else History(history)
    rows = history.rows()
    estimates, tracks = rows[rows[:, 4] == 0], rows[rows[:, 4] > 0]
    estimates = estimates[np.argsort(estimates[:, 3])]  # the strongest on top
    columns = [column for column in (1, 2) if np.isfinite(rows[:, column]).any()] or [1]
    figure = new_figure(9, 2.2 + 1.7 * len(columns))
    panels = figure.subplots(
        len(columns), sharex=True, squeeze=False, height_ratios=(3, 2)[: len(columns)]
    )[:, 0]
    level = 10 * np.log10(np.maximum(estimates[:, 3], 1e-30))
    top = level.max(initial=-300)
    bottom = max(min(level.min(initial=0) - 6, top - 10), top - 60)
    for axes, column in zip(panels, columns, strict=True):
        dots = axes.scatter(
            estimates[:, 0],
            estimates[:, column],
            s=float(np.clip(6000 / (len(estimates) + 1), 3, 30)),
            c=level,
            cmap="Greys" if len(tracks) else "viridis_r",
            vmin=bottom,
            vmax=top + 3 * bool(len(tracks)),
            linewidths=0,
        )
        _draw_tracks(axes, tracks, column)
        axes.set_ylabel(("azimuth (°)", "elevation (°)")[column - 1])
        axes.grid(alpha=0.25)
        axes.margins(y=0.12)
        low, high = axes.get_ylim()
        if high - low < 4:
            axes.set_ylim((low + high) / 2 - 2, (low + high) / 2 + 2)
    panels[-1].set_xlabel("time (s)" if history.timed else "frame")
    if history.span and history.span[1] > history.span[0]:
        margin = 0.02 * (history.span[1] - history.span[0])
        panels[-1].set_xlim(history.span[0] - margin, history.span[1] + margin)
    if len(estimates):
        figure.colorbar(dots, ax=list(panels), label="power (dB)", pad=0.015, aspect=30)
    else:
        panels[0].set_title("No sources", loc="left")
    return figure


def _draw_tracks(axes: Axes, tracks: NDArray[np.float64], column: int) -> None:
    ids, lengths = np.unique(tracks[:, 4].astype(int), return_counts=True)
    longest = ids[np.argsort(-lengths, kind="stable")]
    for rank, number in enumerate(longest):
        time, angle = tracks[tracks[:, 4] == number][:, [0, column]].T
        seams = np.flatnonzero(np.abs(np.diff(angle)) > 180) + 1
        colour = COLOURS[(number - 1) % len(COLOURS)]
        axes.plot(np.insert(time, seams, np.nan), np.insert(angle, seams, np.nan), colour, lw=1.4)
        if rank < MAX_LABELS:
            place = time[0], angle[0]
            axes.annotate(
                str(number), place, (0, 9), textcoords="offset points", color=colour, weight="bold"
            )
