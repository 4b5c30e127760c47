"""Pictures of one frame and of the array itself, over the plain beamformer's map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.plots.canvas import new_figure
from pydoa.plots.sky import Real, Sky
from pydoa.results import Sources
from pydoa.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DEPTH_DB = 30  # the most that a map shows below its peak
MARK = "#e8231a"


def direction_map(
    settings: Settings,
    found: Sources,
    snapshots: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    truth: tuple[ArrayLike, ArrayLike] | None = None,
) -> Figure:
    """The estimates and their 95% error ellipses, over the beamformer's map of the same frame.

    Give the frame as snapshots, shaped (channels, n), or as their covariance. `truth` holds the
    true azimuths and elevations.
    """
    sky = Sky(settings)
    if snapshots is not None:
        frame = np.asarray(snapshots, complex).reshape(len(np.asarray(snapshots)), -1)
        covariance = frame @ frame.conj().T / frame.shape[1]
    if covariance is None:
        raise ValueError("a direction map needs the frame's snapshots or its covariance")
    matrix = np.nan_to_num(np.asarray(covariance, complex)[np.ix_(sky.channels, sky.channels)])
    weights = ~np.isin(sky.sensors, [*found.dead, *found.clipped]) / sky.gains
    powers, modes = np.linalg.eigh(matrix * np.outer(weights, weights.conj()))
    kept = powers >= 1e-6 * powers[-1]
    root = modes[:, kept] * np.sqrt(np.abs(powers[kept])) / max(np.count_nonzero(weights), 1)

    figure = new_figure(8, 5.2)
    axes = figure.add_subplot()
    _draw_beams(axes, sky, root, "beamformer's power (dB)")
    if sky.azimuth and sky.elevation:
        _mark_on_map(axes, sky, found, truth)
    else:
        _mark_on_line(axes, sky, found, truth)
    axes.set_title(f"{len(found) or 'No'} source{'' if len(found) == 1 else 's'}", loc="left")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderpad=0)
    return figure


def array_pattern(settings: Settings, look: tuple[float, float] | None = None) -> Figure:
    """The sensors' layout, and the beam pattern toward an azimuth and elevation, or the front."""
    sky = Sky(settings)
    figure = new_figure(11, 4.4)
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 3), wspace=0.12)
    solid = np.sum(np.ptp(sky.positions, axis=0) > 1e-3 * np.ptp(sky.positions)) == 3
    layout: Any = figure.add_subplot(grid[0], projection="3d" if solid else None)
    shown = sorted(np.argsort(-np.ptp(sky.positions, axis=0), kind="stable")[: 3 if solid else 2])
    if not solid and np.ptp(sky.positions[:, 0]) == 0:
        shown = [1, 2]
    places = sky.positions[:, shown] + sky.centre[shown]
    layout.plot(*places.T, "o", markersize=7 if len(places) <= 64 else 3)
    if len(places) <= 64:
        for sensor, place in zip(sky.sensors, places, strict=True):
            layout.text(*place, f"  {sensor}", fontsize=8, va="bottom")
    for axis, coordinate in zip("xyz", shown, strict=False):
        layout.set(**{f"{axis}label": f"{'xyz'[coordinate]} (m)"})
    layout.margins(0.12)
    layout.set_aspect("equal", adjustable="box" if solid else "datalim")
    layout.set_title(f"{len(places)} sensors, wavelength {sky.wavelength:.3g} m", loc="left")

    towards = sky.front if look is None else sky.directions(*look)
    pattern = figure.add_subplot(grid[1])
    _draw_beams(pattern, sky, sky.steering(towards)[:, None] / len(places), "response (dB)")
    pattern.set_title("Beam pattern", loc="left")
    return figure


def _steps(sky: Sky, span: tuple[float, float] | None, most: int) -> Real:
    if span is None:
        return np.zeros(1)
    return np.linspace(*span, int(np.clip(12 * (span[1] - span[0]) / sky.beamwidth, 181, most)))


def _draw_beams(axes: Axes, sky: Sky, root: NDArray[np.complex128], label: str) -> None:
    """Draws a^H R a, where R = root root^H."""
    most = 480 if sky.azimuth and sky.elevation else 4000
    azimuth, elevation = _steps(sky, sky.azimuth, most), _steps(sky, sky.elevation, most)
    rows = (sky.directions(azimuth, height) for height in elevation)
    power = np.array([np.sum(np.abs(sky.steering(u).conj() @ root) ** 2, axis=1) for u in rows])
    level = 10 * np.log10(np.maximum(power, 1e-30))
    top, bottom = level.max(), max(level.max() - DEPTH_DB, level.min() - 1e-3)
    if sky.azimuth and sky.elevation:
        if sky.dimensions == 2:
            level[sky.directions(azimuth, elevation[:, None]) @ sky.front < -0.02] = np.nan
        extent = *sky.azimuth, *sky.elevation
        image = axes.imshow(
            level, "viridis", aspect="auto", vmin=bottom, vmax=top, origin="lower", extent=extent
        )
        axes.figure.colorbar(image, label=label, pad=0.02)
        axes.set(xlabel="azimuth (°)", ylabel="elevation (°)", xlim=sky.azimuth, ylim=sky.elevation)
    else:
        axes.plot(azimuth if sky.azimuth else elevation, level.ravel(), color="#35507a")
        axes.set(xlabel="azimuth (°)" if sky.azimuth else "elevation (°)", ylabel=label)
        axes.set(xlim=sky.azimuth or sky.elevation, ylim=(bottom - 1, top + 3))
        axes.grid(alpha=0.3)
    if sky.azimuth:
        axes.xaxis.set_major_formatter(lambda angle, _: f"{180 - (180 - angle) % 360:g}")


def _mark_on_map(
    axes: Axes, sky: Sky, found: Sources, truth: tuple[ArrayLike, ArrayLike] | None
) -> None:
    if truth is not None:
        axes.plot(sky.unwrap(truth[0]), truth[1], "k.", ms=5, label="truth", zorder=3)
    if not len(found):
        return
    azimuth, errors = sky.unwrap(found.azimuth), np.array([found.azimuth_std, found.elevation_std])
    axes.plot(azimuth, found.elevation, "+", color=MARK, ms=9, clip_on=False, label="estimate")
    # True ellipses are often smaller than a pixel, so all grow by one round factor.
    radii = 2.448 * np.minimum(errors, 180)
    wanted = np.ptp(axes.get_xlim()) / 22 / max(radii.max(), 1e-9)
    factor = max([1, *(f * 10**e for e in range(7) for f in (1, 2, 5) if f * 10**e <= wanted)])
    turn = np.linspace(0, 2 * np.pi, 65)[:, None]
    rings = axes.plot(
        azimuth + factor * radii[0] * np.cos(turn),
        found.elevation + factor * radii[1] * np.sin(turn),
        color=MARK,
        linewidth=1.2,
    )
    rings[0].set_label("95% ellipse" + (f", enlarged ×{factor}" if factor > 1 else ""))


def _mark_on_line(
    axes: Axes, sky: Sky, found: Sources, truth: tuple[ArrayLike, ArrayLike] | None
) -> None:
    if truth is not None:
        for index, angle in enumerate(np.ravel(sky.unwrap(truth[0]) if sky.azimuth else truth[1])):
            axes.axvline(angle, color="black", ls=":", label=None if index else "truth")
    if len(found):
        angles = sky.unwrap(found.azimuth) if sky.azimuth else found.elevation
        errors = 1.96 * (found.azimuth_std if sky.azimuth else found.elevation_std)
        level = 10 * np.log10(found.power)
        axes.errorbar(angles, level, None, errors, "o", color=MARK, label="estimate, 95% interval")
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, level.min() - 2), max(high, level.max() + 2))
