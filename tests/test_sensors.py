"""Faulty channels, calibration, recorded noise and channel maps, in C and in the reference."""

import numpy as np
import pytest

from pydoa import Array, DoaError
from pydoa.simulate import Scene, benchmark, direction

SCENE = benchmark(snr_db=20)
SMALL = Scene(Array(np.random.default_rng(8).random((6, 3)) * (0, 0.25, 0.25)), 20, 10, snr_db=20)


@pytest.fixture
def rng():
    return np.random.default_rng(6)


@pytest.fixture
def make(estimator_class):
    return lambda scene=SCENE, **settings: estimator_class(scene.array, frequency=6000, **settings)


def assert_right(found, scene=SCENE, within=0.3):
    assert np.sort(found.azimuth) == pytest.approx(scene.azimuth, abs=within)


def test_a_sound_array_raises_no_warning(make, rng):
    found = make().estimate(SCENE.snapshots(rng))
    assert found.fit > 0.999 and found.warnings == []


@pytest.mark.parametrize("snapshots", [1, 50])
def test_a_channel_of_zeros_is_dead(make, rng, snapshots):
    scene = benchmark(azimuth=20, elevation=0, snr_db=30, dead=(7,))
    found = make().estimate(scene.snapshots(rng, snapshots))
    assert_right(found, scene, 1)
    assert found.dead == (7,) and "sensor 7" in found.warnings[0]


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_a_channel_of_noise_alone_is_dead(make, rng, noise):
    scene = benchmark(snr_db=-20 * np.log10(noise))
    frame = scene.snapshots(rng, 200)
    frame[9] = noise * rng.standard_normal(400).view(complex) / np.sqrt(2)
    found = make().estimate(frame)
    assert_right(found, within=0.6)
    assert found.dead == (9,)


def test_stuck_and_clipped_channels_are_left_out(make, rng):
    frame = SCENE.snapshots(rng)
    frame[2], frame[20] = 30 + 5j, np.sign(frame[20].real)
    found = make().estimate(frame, clipped=[20])
    assert_right(found)
    assert (found.dead, found.clipped, len(found.warnings)) == ((2,), (20,), 2)


def test_a_sensor_in_a_null_is_not_dead(make, rng):
    line = Scene(Array.ula(9, 0.125), (-10, 10), snr_db=np.inf)
    standing = (line.steering @ (1, -1))[:, None] * rng.standard_normal(100).view(complex)
    found = make(line).estimate(standing + 0.01 * rng.standard_normal((9, 100)).view(complex))
    assert_right(found, line)
    assert found.dead == ()


@pytest.mark.parametrize(("scene", "sensor"), [(SCENE, 0), (SCENE, 13), (SMALL, 1), (SMALL, 4)])
def test_a_reversed_channel_is_named_and_does_no_harm(make, rng, scene, sensor):
    frame = scene.snapshots(rng)
    frame[sensor] *= -1
    found = make(scene).estimate(frame)
    assert_right(found, scene, 1)
    assert (found.misfit, found.suspects) == ("reversed", (sensor,))


def test_swapped_channels_are_named(make, rng):
    frame = SCENE.snapshots(rng)
    frame[[5, 14]] = frame[[14, 5]]
    found = make().estimate(frame)
    assert_right(found)
    assert (found.misfit, found.suspects) == ("swapped", (5, 14))


def test_a_channel_with_a_wrong_phase_is_named(make, rng):
    frame = SCENE.snapshots(rng)
    frame[6] *= 1j
    found = make().estimate(frame)
    assert_right(found)
    assert (found.misfit, found.suspects) == ("unknown", (6,))


def test_a_wrong_order_fits_poorly_and_a_map_repairs_it(make, rng):
    order = rng.permutation(26)[:24]
    frame = np.full((26, 50), np.nan, complex)
    frame[order] = SCENE.snapshots(rng)
    assert_right(make(channels=order, channel_count=26).estimate(frame))
    found = make().estimate(frame[np.sort(order)])
    assert found.fit < 0.85 and "channel order" in found.warnings[0]


def test_an_excluded_sensor_may_hold_anything(make, rng):
    frame = SCENE.snapshots(rng)
    frame[3] = np.nan
    estimator = make(exclude=[3])
    assert_right(estimator.estimate(frame))
    assert_right(estimator.estimate_covariance(frame @ frame.conj().T / 50, snapshots=50))


def test_a_very_noisy_channel_is_weighed_down(make, rng):
    frame = SCENE.snapshots(rng)
    frame[11] += 30 * rng.standard_normal(100).view(complex)
    assert_right(make().estimate(frame))


@pytest.mark.parametrize("shape", [(0.5, 0.5, 0), (0.5, 0.5, 0.5)], ids=["level", "solid"])
def test_a_wrong_speed_is_named(make, rng, shape):
    scene = Scene(Array(rng.random((14, 3)) * shape), 40, 0, snr_db=20, speed=1380)
    found = make(scene).estimate(scene.snapshots(rng))
    assert found.misfit == "speed" and found.azimuth[0] == pytest.approx(40, abs=2)


@pytest.mark.report("gr-doa 26")
def test_a_stale_calibration_fits_poorly_and_can_be_replaced(make, rng):
    old, new = np.exp(1j * rng.normal(0, 0.5, (2, 24))) * rng.uniform(0.7, 1.4, (2, 24))
    estimator, frame = make(calibration=old), new[:, None] * SCENE.snapshots(rng)
    assert estimator.estimate(frame).misfit == "unknown"
    estimator.calibrate(new)
    found = estimator.estimate(frame)
    assert_right(found)
    assert found.misfit is None and found.power == pytest.approx(1, abs=0.4)


def test_recorded_noise_is_whitened_away_even_with_a_dead_channel(make, rng):
    motor = benchmark(azimuth=60, elevation=-40, power_db=25, isotropic_db=0, snr_db=20)
    estimator = make(noise=motor.snapshots(rng, 3000))
    assert len(estimator.estimate(motor.snapshots(rng))) == 0
    frame = motor.snapshots(rng) + benchmark(snr_db=np.inf).snapshots(rng)
    found = estimator.estimate(frame)
    assert_right(found, within=1.5)
    assert found.power == pytest.approx(1, abs=0.5)
    assert found.noise_power == pytest.approx(10**2.5, rel=0.2)
    frame[4] = 0
    assert_right(estimator.estimate(frame), within=1.5)


def test_too_few_working_channels_are_an_error(make, rng):
    frame = SMALL.snapshots(rng)
    frame[0] = 0
    with pytest.raises(DoaError, match="too many sources"):
        make(SMALL, sources=5).estimate(frame)


@pytest.mark.parametrize(
    "array", [SCENE.array, Array(np.random.default_rng(9).random((12, 3)) / 2)]
)
def test_a_tone_off_the_carrier_keeps_its_bearing(make, rng, array):
    tone = Scene(array, 37.5, 20, frequency=6090, snr_db=np.inf)
    frame = tone.steering * np.exp(2j * np.pi * 90 * np.arange(50) / 500)
    frame += 0.003 * rng.standard_normal((len(array), 100)).view(complex)
    found = make(tone).estimate(frame, rate=500, bandwidth=200, independent=30)
    assert [*found.azimuth, *found.elevation] == pytest.approx([37.5, 20], abs=0.03)
    assert found.frequency_offset == pytest.approx([90], abs=0.5)


def test_a_near_source_has_a_range(make, rng):
    centred = SCENE.array.positions - SCENE.array.positions.mean(axis=0)
    metres = np.linalg.norm(centred - 1.5 * direction(20, -10), axis=1)
    wave = np.exp(-2j * np.pi * metres / 0.25) / metres
    frame = np.outer(wave, rng.standard_normal(100).view(complex))
    found = make().estimate(frame + 0.05 * rng.standard_normal((24, 100)).view(complex))
    assert [*found.azimuth, *found.elevation] == pytest.approx([20, -10], abs=0.1)
    assert abs(found.range[0] - 1.5) < 4 * found.range_std[0] < 0.1


def test_an_echo_names_its_source(make, rng):
    paths = benchmark(azimuth=(-20, 25), elevation=(5, -20), power_db=(0, -6), coherent=True)
    other = benchmark(azimuth=50, elevation=30, power_db=-12, snr_db=np.inf)
    found = make().estimate(paths.snapshots(rng, 200) + other.snapshots(rng, 200))
    assert found.azimuth == pytest.approx([-20, 25, 50], abs=1)
    assert found.echo_of.tolist() == [-1, 0, -1]
