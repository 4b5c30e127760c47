import io
import sys

import numpy as np
import pytest
from rich.console import Console

import pydoa
from pydoa import plots
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.plots import history
from pydoa.plots.live import LiveView
from pydoa.report import Report
from pydoa.simulate import benchmark
from tools.pipeline_scenes import moving

TURN = np.arange(12) * np.pi / 6
RING = pydoa.Array(0.2 * np.c_[np.cos(TURN), np.sin(TURN), 0 * TURN])
SOLID = pydoa.Array(np.random.default_rng(0).uniform(-0.2, 0.2, (11, 3)))
PANEL = benchmark().array
SETTINGS = pydoa.Settings(PANEL, frequency=6000)


def line(*axis):
    return pydoa.Array(np.outer(np.arange(10) * 0.12, axis))


def estimate(array, azimuth, elevation, /, **options):
    scene = benchmark(array=array, azimuth=azimuth, elevation=elevation, snr_db=30)
    snapshots = scene.snapshots(np.random.default_rng(1))
    estimator = pydoa.Estimator(array, frequency=6000, **options)
    return estimator.settings, estimator.estimate(snapshots), snapshots


@pytest.mark.parametrize(
    ("array", "azimuth", "elevation", "options"),
    [
        (PANEL, 30, -20, {}),
        (PANEL, 30, -20, {"mounting": (170, 20, 40), "exclude": [3]}),
        (PANEL, 10, 5, {"mounting": (175, 0, 0), "azimuth": (150, -150), "elevation": (-30, 30)}),
        (RING, -140, 40, {}),
        (SOLID, 120, -50, {}),
    ],
)
def test_the_maps_peak_is_under_the_estimate(array, azimuth, elevation, options):
    settings, found, snapshots = estimate(array, azimuth, elevation, **options)
    axes = plots.direction_map(settings, found, snapshots).axes[0]
    level, (left, right, low, high) = axes.images[0].get_array(), axes.images[0].get_extent()
    row, column = np.unravel_index(level.argmax(), level.shape)
    peak = np.linspace(left, right, level.shape[1])[column], np.linspace(low, high, len(level))[row]
    assert peak == pytest.approx(tuple(axes.lines[0].get_xydata()[0]), abs=1.5)
    assert level.max() == pytest.approx(10 * np.log10(found.power[0]), abs=0.1)


@pytest.mark.parametrize("axis", [(0, 1, 0), (1, 0, 0), (0, 0, 1), (0, 0.6, 0.8), (0.6, 0.8, 0)])
def test_a_lines_curve_peaks_at_the_estimate(axis):
    settings, found, snapshots = estimate(line(*axis), 40, 10)
    covariance = snapshots @ snapshots.conj().T / 50
    figure = plots.direction_map(settings, found, covariance=covariance, truth=(40, 10))
    angles, level = figure.axes[0].lines[0].get_data()
    measured = np.nansum([found.azimuth, found.elevation])
    assert angles[level.argmax()] == pytest.approx(measured, abs=1)


def test_an_empty_frame_still_draws_and_a_missing_one_is_refused():
    zeros = np.zeros((24, 5), complex)
    found = pydoa.Estimator(PANEL, frequency=6000).estimate(zeros)
    figure = plots.direction_map(SETTINGS, found, zeros, truth=(10, 5))
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.axes[0].get_title("left") == "No sources"
    with pytest.raises(ValueError, match="snapshots or its covariance"):
        plots.direction_map(SETTINGS, found)


@pytest.mark.parametrize("array", [PANEL, SOLID, line(0, 1, 0)])
def test_the_pattern_shows_every_sensor_and_peaks_at_0_db(array):
    layout, pattern = plots.array_pattern(pydoa.Settings(array, frequency=6000)).axes[:2]
    assert [text.get_text().strip() for text in layout.texts] == list(map(str, range(len(array))))
    level = pattern.images[0].get_array() if pattern.images else pattern.lines[0].get_ydata()
    assert level.max() == pytest.approx(0, abs=0.05)


@pytest.fixture(scope="module")
def reports():
    """A source that crosses the seam, behind the vehicle."""
    settings = pydoa.Settings(PANEL, frequency=6000, mounting=(180, 0, 0))
    pipeline = Pipeline(PipelineSettings(settings, "complex64", 500, track=True))
    return list(pipeline.run(moving(np.random.default_rng(2), np.c_[-20:20], 5)))


def test_bearing_time_draws_estimates_and_breaks_a_track_at_the_seam(reports):
    azimuth = plots.bearing_time(reports).axes[0]
    assert len(azimuth.collections[0].get_offsets()) == 40
    assert np.isnan(azimuth.lines[0].get_ydata()).sum() == 1
    assert plots.bearing_time([Report.of(0, None)]).axes[0].get_title("left") == "No sources"


def test_several_recordings_are_drawn_one_after_another(reports):
    history = plots.History(reports[:2] * 3)
    assert history.rows()[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert "in order" in history.axis


def test_a_long_history_is_thinned_evenly(reports, monkeypatch):
    monkeypatch.setattr(history, "MAX_POINTS", 30)
    rows = plots.History(reports).rows()
    assert 10 < len(rows) <= 30
    assert np.diff(np.unique(rows[:, 0])) == pytest.approx(0.4)


@pytest.mark.parametrize("width", [40, 100])
def test_the_live_view(reports, width):
    view = LiveView(pydoa.Settings(PANEL, frequency=6000, mounting=(180, 0, 0)))
    view.status = "[port] is 12% busy"
    for report in reports:
        view.add(report)
    console = Console(file=io.StringIO(), width=width)
    console.print(view)
    lines = console.file.getvalue().splitlines()
    assert max(map(len, lines)) <= width
    assert lines[1].index("1", 10) == pytest.approx(10 + (width - 12) * 109 / 180, abs=1)
    assert f"{reports[-1].tracks[0].azimuth:.2f}" in "".join(lines)
    assert lines[-1] == view.status


def test_without_matplotlib_the_error_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ValueError, match="pip install matplotlib"):
        plots.bearing_time([])
