import numpy as np
import pytest

from pydoa._native import ffi, lib
from pydoa.pipeline import Tracker
from pydoa.report import Report
from tools import pipeline_figures as figures

STEPS = np.arange(120.0)


def sighted(*bearings, error=0.2):
    report = Report.of(0, None)
    result = report.to_c().result
    result.count = len(bearings)
    for source, (azimuth, elevation) in zip(result.sources, bearings, strict=False):
        source.azimuth, source.elevation = 180 - (180 - azimuth) % 360, elevation
        source.azimuth_std = error / np.cos(np.radians(np.nan_to_num(elevation)))
        source.elevation_std, source.power = error, 1
    return report


def follow(frames, capacity=16, elapsed=1.0, error=0.2):
    """Each frame's tracks, for frames that are lists of (azimuth, elevation)."""
    tracker, reports = Tracker(capacity), [sighted(*frame, error=error) for frame in frames]
    for report, time in zip(reports, np.broadcast_to(elapsed, len(reports)), strict=True):
        tracker.update(report, float(time))
    return [report.tracks for report in reports]


def noisy(azimuth, elevation, error=0.2):
    azimuth, elevation = np.broadcast_arrays(azimuth, elevation)
    east, north = error * np.random.default_rng(0).standard_normal((2, len(azimuth)))
    east /= np.cos(np.radians(elevation))
    return [[bearing] for bearing in zip(azimuth + east, elevation + north, strict=True)]


def ids(history):
    return {track.id for tracks in history for track in tracks}


def test_crossing_sources_keep_their_identities():
    assert figures.crossing(np.random.default_rng(1), 40)["identities_kept"] >= 0.95


def test_a_slow_sources_error_is_halved():
    assert figures.smoothing(np.random.default_rng(2), 8)["error_ratio"] < 0.5


@pytest.mark.parametrize(
    ("azimuth", "elevation", "ratio"),
    [
        pytest.param(170 + 0.2 * STEPS, 20, 0.5, id="across the seam"),
        pytest.param(np.where(STEPS < 60, 20, -160), 89 - abs(STEPS - 59.5) / 2, 1, id="overhead"),
        pytest.param(8 * STEPS, 0, 0.5, id="fast"),
        pytest.param(10 * np.sin(STEPS / 10), 0, 1, id="rolling"),
        pytest.param(1.5 * abs(STEPS - 60), 0, 2, id="turning back"),
    ],
)
def test_one_track_follows_any_path(azimuth, elevation, ratio):
    history = follow(noisy(azimuth, elevation))
    assert ids(history) == {1}
    path = np.array([(tracks[0].azimuth, tracks[0].elevation) for tracks in history[2:]]).T
    assert np.all((path[0] > -180) & (path[0] <= 180))
    errors = figures.angle_between(*path, azimuth[2:], np.broadcast_to(elevation, 120)[2:])
    assert np.sqrt(np.mean(errors**2) / 2) < ratio * 0.2


def test_rates_follow_uneven_intervals():
    elapsed = np.random.default_rng(3).uniform(0.05, 0.15, 120)
    time = np.cumsum(elapsed)
    (track,) = follow(noisy(3 * time, -time), elapsed=elapsed)[-1]
    assert (track.azimuth_rate, track.elevation_rate) == pytest.approx((3, -1), abs=0.15)


def test_a_poor_estimate_counts_for_less():
    tracker, moved = Tracker(), []
    for error in 0.1, 5:
        for _ in range(50):
            tracker.update(sighted((10, 0), error=0.1))
        tracker.update(report := sighted((10.2, 0), error=error))
        moved.append(report.tracks[0].azimuth - 10)
    assert 0 <= moved[1] < moved[0] / 20


def test_an_outlier_moves_nothing():
    frames = noisy(np.full(60, 10.0), 5)
    frames[30] = frames[45] = [(16, 5)]
    history = follow(frames)
    assert ids(history) == {1}
    assert history[30][0].source is None
    frames[30] = frames[45] = []
    assert history == follow(frames)


@pytest.mark.report("ODAS 206")
def test_tracks_are_born_coast_expire_and_free_their_places():
    history = follow([[(10, 0)]] * 10 + [[]] * 5 + [[(10, 0)]] * 5 + [[]] * 12)
    assert [len(tracks) for tracks in history] == [0] * 2 + [1] * 27 + [0] * 3
    assert ids(history) == {1}
    visitors = [[(70.0 * (step // 20), 0)] for step in range(400)]
    assert ids(follow(visitors, capacity=2)) == set(range(1, 21))
    rng = np.random.default_rng(4)
    strays = [[tuple(rng.uniform(-60, 60, 2))] * (rng.random() < 0.01) for _ in range(10_000)]
    assert ids(follow(strays)) == set()


def test_a_source_that_falls_silent_beside_another_expires():
    history = follow([[(10, 0), (13, 0)]] * 20 + [[(10, 0)]] * 20)
    assert [(track.id, round(track.azimuth)) for track in history[-1]] == [(1, 10)]


def test_more_sources_than_places():
    history = follow([[(30.0 * n, 0) for n in range(6)]] * 5, capacity=4)
    assert [track.source for track in history[-1]] == [0, 1, 2, 3]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_line_arrays_other_angle_stays_unknown(axis):
    (track,) = follow([[np.roll((0.3 * step, np.nan), axis)] for step in range(50)])[-1]
    assert (track.azimuth, track.elevation)[axis] == pytest.approx(14.7, abs=0.01)
    assert np.isnan((track.azimuth_rate, track.elevation_rate)[1 - axis])


@pytest.mark.parametrize("error", [0, 1e-9, 1e9, np.inf, np.nan])
def test_extreme_standard_errors_give_finite_tracks(error):
    (track,) = follow([[(10, 89.9999)]] * 30, error=error)[-1]
    assert np.isfinite(track).all()


def test_a_crowd_of_random_sightings_gives_sound_tracks():
    rng, tracker, seen = np.random.default_rng(5), Tracker(32), 0
    for _ in range(1500):
        bearings = rng.normal((175, 80), 10 ** rng.uniform(-2, 1), (rng.integers(33), 2))
        report = sighted(*bearings.clip(None, (999, 90)), error=10 ** rng.uniform(-3, 2))
        tracker.update(report, 10 ** rng.normal(0, 0.7))
        sources = [track.source for track in report.tracks if track.source is not None]
        assert len(set(sources)) == len(sources)
        assert all(np.isfinite(track[2:]).all() for track in report.tracks)
        seen += len(sources)
    assert seen > 1000


def test_bad_arguments():
    with pytest.raises(ValueError, match="1 to 32"):
        Tracker(33)
    with pytest.raises(ValueError, match="elapsed"):
        Tracker().update(sighted(), 0)
    with pytest.raises(ValueError, match="NaN"):
        Tracker().update(sighted((np.nan, np.nan)))
    memory, handle = ffi.new("char[]", 100), ffi.new("doa_tracker **")
    assert lib.doa_tracker_init(4, memory, 100, handle) == lib.DOA_ERROR_WORKSPACE
    assert lib.doa_tracker_init(4, ffi.NULL, 0, handle) == lib.DOA_ERROR_ARGUMENT
    assert lib.doa_tracker_update(ffi.NULL, ffi.NULL, 1, ffi.NULL) == lib.DOA_ERROR_ARGUMENT
