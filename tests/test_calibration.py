"""Calibration: what it measures, what it refuses, and its file."""

import json
from pathlib import Path

import numpy as np
import pytest

import pydoa
from pydoa.bound import cramer_rao
from pydoa.calibration import Calibration, calibrate
from pydoa.simulate import benchmark

ARRAY = benchmark().array
AZIMUTH, ELEVATION = [-30, 0, 25], [0, 15, -10]


def channel_errors(rng):
    return 10 ** (rng.normal(0, 1, 24) / 20) * np.exp(1j * np.radians(rng.normal(0, 10, 24)))


def record(rng, gains, **changes):
    scenes = [
        benchmark(azimuth=azimuth, elevation=elevation, **{"snr_db": 20, **changes})
        for azimuth, elevation in zip(AZIMUTH, ELEVATION, strict=True)
    ]
    return [gains[:, None] * scene.snapshots(rng, 500) for scene in scenes]


def measure(recordings, azimuth=AZIMUTH):
    return calibrate(ARRAY, recordings, azimuth, ELEVATION, wavelength=0.25)


def test_an_array_with_ten_degree_errors_is_back_near_the_bound():
    rng, scene = np.random.default_rng(11), benchmark(snr_db=20)
    before, after, counts = [], [], []
    for _ in range(8):
        gains = channel_errors(rng)
        frames = gains[:, None] * scene.frames(rng, 50)
        for misses, calibration in (before, None), (after, measure(record(rng, gains))):
            estimator = pydoa.Estimator(ARRAY, wavelength=0.25, calibration=calibration)
            batch = estimator.estimate_batch(frames)
            misses.append(scene.misses(batch.azimuth, batch.elevation))
        counts.append(batch.count)
    bound = cramer_rao(scene).rms
    assert np.sqrt(np.mean(np.square(before))) > 5 * bound
    assert np.sqrt(np.mean(np.square(after))) < 1.2 * bound
    assert np.mean(np.equal(counts, 4)) > 0.97


def test_unequal_noise_a_reversed_sensor_and_a_dead_one_do_not_bend_the_gains():
    rng = np.random.default_rng(12)
    gains = channel_errors(rng)
    gains[3] *= -1
    with pytest.warns(UserWarning, match="sensor 7"):
        result = measure(record(rng, gains, snr_db=3, noise_spread_db=6, dead=(7,)))
    ratio = np.delete(result.gains / gains, 7)
    assert np.abs(ratio / ratio.mean() - 1).max() < 0.1
    assert result.gains[7] == 1
    assert result.gain_db.mean() == pytest.approx(0, abs=1e-9)


def test_recordings_that_cannot_calibrate_are_refused():
    rng = np.random.default_rng(13)
    good = record(rng, channel_errors(rng))
    for recordings, azimuth, cause in [
        (good, [-30, 0, -25], "recording 2 differ"),
        (good[:2], AZIMUTH, "a direction for each"),
        ([good[0].T, *good[1:]], AZIMUTH, r"complex \(24, snapshots\)"),
        ([good[0], good[1] * np.nan, good[2]], AZIMUTH, "recording 1 holds NaN"),
        ([good[0] + good[1], *good[1:]], AZIMUTH, "no one source"),
        (record(rng, np.ones(24), snr_db=-40), AZIMUTH, "no one source"),
    ]:
        with pytest.raises(ValueError, match=cause):
            measure(recordings, azimuth)


@pytest.fixture
def saved(tmp_path):
    calibration = Calibration(channel_errors(np.random.default_rng(14)), ARRAY.positions, 0.25)
    calibration.save(tmp_path / "c.json")
    return calibration, tmp_path / "c.json"


def test_the_file_survives_an_editor(saved):
    calibration, path = saved
    assert np.allclose(Calibration.load(path), calibration, atol=1e-4)
    document = json.loads(path.read_text(), parse_float=str, parse_int=float)
    path.write_text(json.dumps(document, indent=3, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert np.allclose(Calibration.load(path), calibration, atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version is 2"),
        ("pydoa-calibration", "other", "not a calibration"),
        ('"phase"', '"angle"', "sensor 0 needs"),
        ("[0.0, 0.0, 0.125]", "[0.0, null, 0.125]", "y of sensor 1 is null"),
        ('"wavelength": 0.25', '"wavelength": 0', "positive wavelength"),
        ("\n]}", "", "not valid JSON"),
    ],
)
def test_a_damaged_or_unknown_file_is_refused(saved, old, new, cause):
    _, path = saved
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"c.json: .*{cause}"):
        Calibration.load(path)


def test_a_calibration_knows_its_array_and_wavelength(saved):
    calibration, _ = saved
    calibration.check(pydoa.Array(ARRAY.positions + 1), 0.26)
    with pytest.raises(ValueError, match="24 sensors, not 8"):
        calibration.check(pydoa.Array.ula(8, 0.125), 0.25)
    with pytest.raises(ValueError, match="another geometry"):
        calibration.check(pydoa.Array.ura(4, 6, 0.125), 0.25)
    with pytest.warns(UserWarning, match="may not hold at 0.5 m"):
        calibration.check(ARRAY, 0.5)


def test_every_way_to_a_calibration_refuses_another_arrays():
    line, grid = pydoa.Array.ula(8, 0.5), pydoa.Array.ura(4, 2, 0.5)
    made = Calibration(np.ones(8, complex), line.positions, 1.0)
    stream = pydoa.PipelineSettings(pydoa.Settings(grid, wavelength=1), "complex64")
    for use in (
        lambda: pydoa.Estimator(grid, wavelength=1, calibration=made),
        lambda: pydoa.Estimator(grid, wavelength=1).calibrate(made),
        lambda: pydoa.Pipeline(stream).calibrate(made),
    ):
        with pytest.raises(ValueError, match="another geometry"):
            use()
    with pytest.warns(UserWarning, match="may not hold"):
        pydoa.Estimator(line, wavelength=2, calibration=made)


def test_a_file_of_the_first_release_opens_whole():
    loaded = Calibration.load(Path(__file__).with_name("data") / "calibration-version-1.json")
    assert loaded.wavelength == 0.25
    assert np.array_equal(loaded.positions, pydoa.Array.ura(2, 2, 0.125).positions)
    assert loaded.gain_db == pytest.approx([1, -1, 0.5, -0.5], abs=1e-3)
    assert loaded.phase == pytest.approx([10, -10, 5, -5], abs=1e-2)
