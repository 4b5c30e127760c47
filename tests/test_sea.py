"""The sea's noise, real arrays' faults, and the bound on work. tools/sea.py has more scenes."""

import numpy as np
import pytest

from pydoa import Array, Estimator, Settings
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.simulate import Scene, benchmark, direction
from tools import sea
from tools.accuracy import estimator_for, misses
from tools.sea import gaussian, line, ring, unit

PANEL = sea.ARRAYS["panel"][0]
LEAST_RIGHT = {"coupling": 0.85, "mixed": 0.8} | dict.fromkeys([*sea.NOISES[1:], "moving"], 0.95)


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


def make(positions, **settings):
    return Estimator(Array(positions), wavelength=1, **settings)


def steer(positions, u):
    return np.exp(2j * np.pi * positions @ u.T)


def finds(found, truth, degrees):
    return len(found) == len(truth) and misses(found.direction, truth).max() < degrees


def spaced(rng, count, low, high, gap):
    values = np.sort(rng.uniform(0, high - low - gap * (count - 1), count))
    return low + values + gap * np.arange(count)


@pytest.mark.parametrize("condition", sea.CONDITIONS)
def test_the_sources_are_found_whatever_the_sea_and_the_array_do(rng, condition):
    """The arrays are pooled, since each has too few scenes here to be held to the limit alone."""
    cells = [sea.measure(rng, array, condition, 60) for array in sea.ARRAYS.values()]
    assert np.mean([cell.right for cell in cells]) >= LEAST_RIGHT.get(condition, 0.98)
    assert max(cell.work.max() for cell in cells) <= 1
    if condition not in ("coupling", "mixed"):
        assert np.median([cell.covered for cell in cells]) >= 0.9


@pytest.mark.parametrize("condition", sea.OTHER_CONDITIONS)
def test_other_arrays_noises_and_motions(rng, condition):
    cells = [sea.measure(rng, array, condition, 60) for array in sea.OTHER_ARRAYS.values()]
    assert np.mean([cell.right for cell in cells]) >= 0.92


def test_multipath_is_named_as_such_and_no_sensor_is_blamed(rng):
    positions, hits = line(range(6)), []
    estimator = make(positions)
    for _ in range(400):
        u = unit(np.degrees(np.arcsin(spaced(rng, 2, -0.75, 0.75, 0.35))), 0)
        signature = steer(positions, u) @ np.exp(2j * np.pi * rng.random((2, 1)))
        found = estimator.estimate(10 * signature * gaussian(rng, 50) + gaussian(rng, 6, 50))
        hits.append(finds(found, u, 5) and not found.warnings and list(found.echo_of) == [-1, 0])
    assert np.mean(hits) >= 0.985


def test_unrelated_and_far_sources_have_no_echo_and_no_range(rng):
    batch = estimator_for(benchmark()).estimate_batch(benchmark().frames(rng, 200))
    assert np.mean(batch.echo_of[:, :4] == -1) > 0.99
    assert np.mean(np.isinf(batch.range[:, :4])) > 0.99


def test_five_sources_on_a_ring_of_eight(rng):
    positions, hits = ring(8, 0.59), []
    estimator = make(positions)
    for _ in range(150):
        u = unit(spaced(rng, 5, -165, 165, 30), rng.uniform(10, 45, 5))
        data = 30 * steer(positions, u) @ gaussian(rng, 5, 500) + gaussian(rng, 8, 500)
        hits.append(finds(estimator.estimate(data), u, 5))
    assert np.mean(hits) >= 0.96


def test_sources_outnumber_the_sensors_only_if_asked(rng):
    positions, hits = line([0, 1, 2, 3, 7, 11]), []
    estimator = make(positions, max_sources=8)
    assert (estimator.max_sources, make(positions).max_sources) == (8, 5)
    assert make(line(range(6)), max_sources=8).max_sources == 5
    for _ in range(100):
        sines = np.linspace(-0.75, 0.75, 7) + rng.uniform(-0.03, 0.03, 7)
        u = unit(np.degrees(np.arcsin(sines)), 0)
        data = 10 * steer(positions, u) @ gaussian(rng, 7, 500) + gaussian(rng, 6, 500)
        found = estimator.estimate(data)
        hits.append(finds(found, u, 3) and np.allclose(found.power, 100, rtol=0.4))
    assert np.mean(hits) >= 0.92
    assert estimator.waveforms(data, found).shape == (len(found), 500)


def test_an_overcrowded_frame_holds_real_sources(rng):
    estimator, hits = make(PANEL), []
    for _ in range(60):
        u = unit(rng.uniform(-60, 60, 12), rng.uniform(-45, 45, 12))
        found = estimator.estimate(
            10 * steer(PANEL, u) @ gaussian(rng, 12, 50) + gaussian(rng, 24, 50)
        )
        nearest = np.degrees(np.arccos(np.clip(found.direction @ u.T, -1, 1))).min(axis=1)
        hits.append(len(found) >= 6 and np.median(nearest) < 4)
    assert np.mean(hits) >= 0.9


def test_a_near_source_has_its_range_within_its_standard_error(rng):
    positions, scores = line(np.arange(32) - 15.5), []
    estimator = make(positions)
    for _ in range(150):
        u, distance = unit(rng.uniform(-45, 45), 0), rng.uniform(2, 10) * 15.5
        paths = np.linalg.norm(positions - distance * u, axis=1, keepdims=True)
        wave = distance / paths * np.exp(-2j * np.pi * paths)
        found = estimator.estimate(10 * wave * gaussian(rng, 50) + gaussian(rng, 32, 50))
        if finds(found, u, 0.1) and abs(found.range[0] / distance - 1) < 0.05:
            scores.append((found.range[0] - distance) / found.range_std[0])
    assert len(scores) >= 145 and 0.75 < np.std(scores) < 1.3


def test_a_source_that_fills_the_band_is_one_source(rng):
    positions, hits = line(range(16)), []
    estimator, u = make(positions), unit(50, 0)
    for _ in range(50):
        offsets = rng.uniform(-0.02, 0.02, 100)
        waves = steer(positions, u * (1 + offsets[:, None])) * gaussian(rng, 100)
        data = 30 * waves + gaussian(rng, 16, 100)
        hits.append(finds(estimator.estimate(data, bandwidth=0.04 * 1500), u, 1))
    assert np.mean(hits) >= 0.9


def test_recorded_noise_combines_with_new_ambient_noise(rng):
    motor, u, hits = 10 * steer(PANEL, unit(60, -40)), unit(-20, 10), []
    estimator = make(PANEL, noise=motor * gaussian(rng, 5000) + gaussian(rng, 24, 5000))
    for _ in range(30):
        data = motor * gaussian(rng, 200) + 2 * sea.noise(rng, PANEL, ["surface"], 200)
        data += 10 * steer(PANEL, u) * gaussian(rng, 200) + gaussian(rng, 24, 200)
        hits.append(finds(estimator.estimate(data), u, 1))
    assert np.mean(hits) >= 0.9


def test_a_waveform_is_free_of_an_interferer_that_is_out_of_view(rng):
    positions, waves = line(range(16)), gaussian(rng, 2, 200) * [[1], [30]]
    data = steer(positions, unit([5, 37], 0)) @ waves + 0.03 * gaussian(rng, 16, 200)
    estimator = make(positions, azimuth=(-20, 20))
    error = estimator.waveforms(data, estimator.estimate(data))[0] - waves[0]
    assert np.mean(abs(error) ** 2) < 1e-3


def test_a_waveform_leaves_out_a_clipped_channel(rng):
    tone = np.exp(0.3j * np.arange(50))
    data = steer(PANEL, unit(20, 5)) * tone + 0.03 * gaussian(rng, 24, 50)
    data[3] = 30 * np.sign(data[3].real)
    estimator = make(PANEL)
    error = estimator.waveforms(data, estimator.estimate(data, clipped=[3]))[0] - tone
    assert np.mean(abs(error) ** 2) < 1e-3


def test_a_low_effort_cuts_hard_frames_short_and_leaves_easy_ones_right(rng):
    quick, usual = make(PANEL, effort=0.02), make(PANEL)
    assert np.mean(quick.estimate_batch(benchmark().frames(rng, 500)).count == 4) >= 0.99
    frames = np.array([sea.noise(rng, PANEL, ["shipping"], 50) for _ in range(30)])
    short = quick.estimate_batch(frames)
    assert short.cut_short.mean() > 0.5 > usual.estimate_batch(frames).cut_short.mean()
    assert short.work.max() < min(2e6, quick.work_bound(50)) < usual.work_bound(50)


def test_a_stream_carries_steady_noise_from_frame_to_frame(rng):
    u = unit([-20, 25], [5, -10])
    data = sea.noise(rng, PANEL, ["surface"], 3000) + 3 * steer(PANEL, u) @ gaussian(rng, 2, 3000)
    settings = PipelineSettings(Settings(Array(PANEL), wavelength=1), "complex64")
    reports = list(Pipeline(settings).run([data.T.astype(np.complex64)]))
    assert np.mean([finds(report.sources, u, 2) for report in reports]) >= 0.95
    assert np.median([report.sources.work for report in reports]) < 2e6


@pytest.mark.parametrize("array", [Array.ura(6, 4, 0.125), Array.ura(2, 2, 0.125)])
def test_snapping_shrimp_start_no_track_and_hide_no_target(rng, array):
    rate, seconds = 30_000, 8
    settings = PipelineSettings(Settings(array, frequency=6000), "float32", rate, track=True)
    samples = Scene(array, 20, 5, snr_db=10).samples(rng, rate, seconds, settings.band.bandwidth)
    level = samples.std()
    for start in rng.uniform(0.01, seconds - 0.01, 20 * seconds):
        u = direction(rng.uniform(-80, 80), rng.uniform(-60, 60))
        span = round(start * rate) + np.arange(-30, 30)
        local = span[:, None] / rate - start + array.positions @ u / 1500
        snap = np.exp(-0.5 * (local / 6e-5) ** 2) * np.cos(2 * np.pi * 6000 * local)
        samples[span] += level * 10 ** (rng.normal(25, 5) / 20) * snap
    reports = list(Pipeline(settings).run([samples / (2 * abs(samples).max())]))
    assert len({track.id for report in reports for track in report.tracks}) == 1
    assert np.mean([any(abs(report.sources.azimuth - 20) < 5) for report in reports]) >= 0.85
