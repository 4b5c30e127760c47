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
        self.axis = "frame"
        self.span: tuple[float, float] | None = None
        self._latest, self._count, self._restarted = -np.inf, 0, False
        # Rows of time, azimuth, elevation, power, track (0 for an estimate) and place in order.
        self._frames: list[NDArray[np.float64]] = []
        self._points = self._offered = 0
        self._stride = 1
        for report in reports:
            self.add(report)

    def add(self, report: Report) -> None:
        start, duration = report.frame if report.time is None else report.time, report.duration or 0
        self._restarted |= start <= self._latest
        self._latest, order = start, self._count
        self._count += 1
        if self._restarted:  # several recordings, whose times would lie on top of each other
            self.axis, self.span = "frame or ping, in order", (0, order)
        else:
            self.axis = "frame" if report.time is None else "time (s)"
            self.span = (self.span[0] if self.span else start), start + duration
        c, tracks = report.to_c(), report.tracks
        if not (c.result.count or tracks):
            return
        self._offered += 1
        if (self._offered - 1) % self._stride:
            return
        time, sources = start + duration / 2, c.result.sources[0 : c.result.count]
        rows = [(time, s.azimuth, s.elevation, s.power, 0, order) for s in sources]
        rows += [(time, t.azimuth, t.elevation, t.power, t.id, order) for t in tracks]
        self._frames.append(np.array(rows))
        self._points += len(rows)
        if self._points > MAX_POINTS:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
            self._points = sum(map(len, self._frames))

    def rows(self) -> NDArray[np.float64]:
        """Place on the axis, azimuth, elevation, power and track."""
        rows = np.concatenate([np.empty((0, 6)), *self._frames])
        return rows[:, [5 if self._restarted else 0, 1, 2, 3, 4]]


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
    panels[-1].set_xlabel(history.axis)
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
