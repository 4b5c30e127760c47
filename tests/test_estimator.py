"""The estimator's Python interface, its errors, and its agreement with the reference."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.io import loadmat

from pydoa import Array, Batch, DoaError, Estimator, reference
from pydoa.bound import cramer_rao
from pydoa.settings import backends
from pydoa.simulate import Scene, benchmark
from tools.accuracy import estimator_for, misses, ring, solid_scene

SCENE = benchmark()
FRAMES = SCENE.frames(np.random.default_rng(7), 12)
FRAME = FRAMES[0]


@pytest.fixture
def estimator(estimator_class):
    return estimator_class(SCENE.array, frequency=6000, speed=1500)


@pytest.mark.parametrize("backend", backends())
@pytest.mark.parametrize(
    ("scene", "method"),
    [(benchmark(snr_db=snr), "auto") for snr in (-10, 10, 60)]
    + [(SCENE, "dichotomy"), (SCENE, "zoom-fft"), (benchmark(coherent=True), "auto")]
    + [(benchmark(array=ring()), "auto"), (solid_scene(np.random.default_rng(1)), "auto")],
)
@pytest.mark.usefixtures("fft")
def test_c_agrees_with_the_reference_within_a_tenth_of_the_bound(scene, method, backend):
    frames = scene.frames(np.random.default_rng(2), 2 if method == "dichotomy" else 5)
    found = estimator_for(scene, method=method, backend=backend).estimate_batch(frames)
    expected = reference.Estimator(scene.array, frequency=6000, method=method).estimate_batch(
        frames
    )
    assert found.count.tolist() == expected.count.tolist()
    for ours, theirs in zip(found, expected, strict=True):
        assert misses(ours.direction, theirs.direction).max() < 0.1 * cramer_rao(scene).rms
        mine, other = np.argsort(ours.azimuth), np.argsort(theirs.azimuth)
        # The C leaves a correlation of up to 0.02 between waveforms, which moves powers as much.
        assert ours.power[mine] == pytest.approx(theirs.power[other], rel=0.02)
        assert ours.azimuth_std[mine] == pytest.approx(theirs.azimuth_std[other], rel=0.05)
        assert ours.noise_power == pytest.approx(theirs.noise_power, rel=1e-3)


BOWED = Array(ring().positions + np.outer(np.arange(24) % 3, (0.01, 0, 0)))  # flat, but not quite


@pytest.mark.parametrize(
    ("scene", "snapshots"),
    [
        (benchmark(array=Array.ura(12, 10, 0.125)), 19),
        (benchmark(array=Array.ura(12, 10, 0.125), dead=(7,), noise_spread_db=6), 19),
        (benchmark(snr_db=30, coherent=True), 2),
        (benchmark(array=BOWED), 50),
        (Scene(Array.ura(2, 2, 0.125), -25, 5, snr_db=20, noise_spread_db=6), 400),
        (Scene(ring(6), (-25, 20), (5, -15), snr_db=0, noise_spread_db=6, isotropic_db=-10), 400),
    ],
    ids=["few snapshots", "and faults", "two snapshots", "thick", "unequal noise", "and ambient"],
)
def test_c_agrees_with_the_reference_on_each_of_its_paths(scene, snapshots):
    frames = scene.frames(np.random.default_rng(2), 5, snapshots)
    found = estimator_for(scene).estimate_batch(frames)
    expected = reference.Estimator(scene.array, frequency=6000).estimate_batch(frames)
    assert found.count.tolist() == expected.count.tolist() == [len(scene.power)] * 5
    bound = cramer_rao(scene, snapshots).rms
    # Many weights of the patches fit ambient noise alike, and the two stop at different ones.
    share = 0.1 if scene.isotropic_db is None else 0.3
    for ours, theirs in zip(found, expected, strict=True):
        assert misses(ours.direction, theirs.direction).max() < share * bound


def test_sources_come_strongest_first_with_their_powers(estimator):
    scene = benchmark(power_db=(-6, 3, -12, 0), snr_db=20)
    found = estimator.estimate(scene.snapshots(np.random.default_rng(3), 4000))
    assert found.azimuth == pytest.approx(scene.azimuth[[1, 3, 0, 2]], abs=0.1)
    assert 10 * np.log10(found.power) == pytest.approx([3, 0, -6, -12], abs=0.2)
    assert found.noise_power == pytest.approx(0.01, rel=0.02)
    assert "(-12.6" in repr(found)


@pytest.mark.report("arlpy 30")
@pytest.mark.parametrize(
    "array", [Array.ula(2, 0.125), Array.ura(2, 2, 0.125), Array.ura(12, 9, 0.125)]
)
def test_a_unit_wave_has_power_one_on_any_array(estimator_class, array):
    wave = Scene(array, 20).steering * np.exp(1j * np.arange(7))
    found = estimator_class(array, wavelength=0.25).estimate(wave)
    assert found.power == pytest.approx([1], rel=1e-3)


@pytest.mark.parametrize("scale", [1e-9, 1e9, 3e-14, 1e14])
def test_the_scale_changes_only_the_powers(estimator, scale):
    plain, scaled = estimator.estimate(FRAME), estimator.estimate(FRAME * scale)
    assert scaled.azimuth == pytest.approx(plain.azimuth, abs=1e-4)
    assert scaled.power / scale**2 == pytest.approx(plain.power, rel=1e-4)
    assert scaled.noise_power / scale**2 == pytest.approx(plain.noise_power, rel=1e-3)


@pytest.mark.parametrize("snr", [0, 30, 60, np.inf])
def test_a_covariance_gives_what_its_snapshots_give(estimator, snr):
    frame = benchmark(snr_db=snr).snapshots(np.random.default_rng(4))
    found = estimator.estimate_covariance(frame @ frame.conj().T / 50, snapshots=50)
    assert found.azimuth == pytest.approx(estimator.estimate(frame).azimuth, abs=1e-3)


def test_every_layout_and_type_gives_the_same_answer():
    estimator, single = estimator_for(SCENE), FRAME.astype(np.complex64)
    misaligned = np.frombuffer(b"\0" + FRAME.tobytes(), complex, offset=1).reshape(FRAME.shape)
    layouts = [single, np.asfortranarray(single), np.asfortranarray(FRAME), FRAME.astype(">c16")]
    for frame in [*layouts, misaligned, FRAME.tolist(), np.repeat(FRAME, 2, axis=1)[:, ::2]]:
        assert np.array_equal(estimator.estimate(frame).azimuth, estimator.estimate(FRAME).azimuth)


@pytest.mark.parametrize("noise", [None, np.eye(24)])
def test_the_waveforms_are_the_sources_own(estimator_class, noise):
    signals = np.random.default_rng(5).standard_normal((4, 100)).view(complex) * [
        [4],
        [3],
        [2],
        [1],
    ]
    frame = SCENE.steering @ signals + benchmark(azimuth=(), elevation=0, snr_db=40).snapshots(
        np.random.default_rng(6)
    )
    frame[5] = 0
    estimator = estimator_class(SCENE.array, frequency=6000, noise=noise, noise_snapshots=1e6)
    assert abs(estimator.waveforms(frame, estimator.estimate(frame)) - signals).max() < 0.02
    assert estimator.waveforms(frame, estimator.estimate(0 * frame)).shape == (0, 50)


def test_a_batch_marks_bad_frames_and_processes_the_rest(estimator):
    frames = FRAMES[:4].copy()
    frames[1, 3, 4], frames[2] = np.nan, 0
    batch = estimator.estimate_batch(frames)
    assert batch.count.tolist() == [4, 0, 0, 4] and list(batch.errors) == [1]
    assert "NaN" in batch.errors[1] and "1 of them bad" in repr(batch)
    assert np.isnan(batch.noise_power).tolist() == np.isnan(batch.fit).tolist() == [0, 1, 0, 0]
    assert batch.azimuth.shape == (4, 8) and np.isnan(batch.azimuth).sum() == 24
    assert np.array_equal(batch.power[3, :4], estimator.estimate(frames[3]).power)
    assert estimator.estimate_batch(frames[:0]).azimuth.shape == (0, 8)


def test_threads_that_share_an_estimator_get_the_serial_answers():
    estimator = estimator_for(SCENE)
    frames = np.tile(FRAMES, (20, 1, 1))
    serial = estimator.estimate_batch(frames).azimuth
    assert np.array_equal(
        estimator.estimate_batch(frames, threads=3).azimuth, serial, equal_nan=True
    )
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(estimator.estimate, frames), serial, strict=True):
            assert np.array_equal(found.azimuth, expected[: len(found)])


def test_estimators_and_results_survive_pickling(estimator):
    found, batch = estimator.estimate(FRAME), estimator.estimate_batch(FRAMES[:2])
    again, found_again, batch_again = pickle.loads(pickle.dumps((estimator, found, batch)))
    assert np.array_equal(again.estimate(FRAME).azimuth, found.azimuth)
    assert np.array_equal(found_again.power, found.power)
    assert Batch.concatenate([batch, batch_again]).count.tolist() == [4] * 4


def test_max_sources_limits_the_report_but_not_the_fit(estimator_class):
    found = estimator_class(SCENE.array, frequency=6000, max_sources=2).estimate(FRAME)
    assert found.azimuth == pytest.approx(
        estimator_for(SCENE).estimate(FRAME).azimuth[:2], abs=1e-3
    )
    assert estimator_class(Array.ura(2, 2, 0.1), wavelength=1).max_sources == 3


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        pytest.param(
            FRAME.T, r"\(sensors, snapshots\).*transpose", marks=pytest.mark.report("pyArgus 3")
        ),
        (FRAME @ FRAME.conj().T, "estimate_covariance"),
        (FRAME.real, "real"),
        (FRAME[:, :0], "1 to"),
        (FRAME[None], "shaped"),
        (FRAME * np.r_[np.nan, np.ones(49)], "NaN"),
        (FRAME + np.r_[np.inf, np.ones(49)], "infinity"),
        (FRAME * 1e-20, "scale it"),
        (FRAME * 1e-60, "scale it"),
        (FRAME * 1e60, "scale it"),
        ("snapshots", "complex numbers"),
    ],
    ids=range(11),
)
def test_bad_snapshots_are_refused_with_the_cause(estimator, frame, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.estimate(frame)


@pytest.mark.parametrize(
    ("matrix", "snapshots", "cause"),
    [
        (FRAME, 50, r"\(sensors, sensors\)"),
        (FRAME[:, :24], 50, "no covariance"),
        (FRAME @ FRAME.T, 50, "no covariance"),
        (np.diag(np.r_[-1.0, np.ones(23)]), 50, "no covariance"),
        (2 - np.eye(24), 50, "no covariance"),
        (np.eye(24) * np.nan, 50, "NaN"),
        (np.eye(24) * 1e40, 50, "scale it"),
        (np.eye(24), 0.5, "1 or more"),
    ],
    ids=range(8),
)
def test_a_bad_covariance_is_refused_with_the_cause(estimator, matrix, snapshots, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.estimate_covariance(matrix, snapshots=snapshots)


def test_zeros_hold_no_source_even_when_a_count_is_given(estimator_class):
    estimator = estimator_class(SCENE.array, frequency=6000, sources=2)
    assert len(estimator.estimate(np.zeros((24, 5)))) == 0
    assert len(estimator.estimate_covariance(np.zeros((24, 24)), snapshots=5)) == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        pytest.param(
            {"sources": 24},
            "limit for 24 sensors is 23",
            marks=pytest.mark.report("pyroomacoustics 140"),
        ),
        ({"sources": 0}, "sources must be"),
        ({"max_sources": 2.5}, "max_sources"),
        ({"frequency": None}, "frequency"),
        ({"frequency": np.nan}, "positive"),
        ({"frequency": 6e9}, "wavelengths"),
        ({"wavelength": 1}, "not both"),
        ({"speed": -1}, "speed"),
        ({"method": "music"}, "one of auto"),
        ({"false_alarm": 2}, "chance"),
        ({"azimuth": (40, 10)}, "low, high"),
        ({"azimuth": (40, -40)}, "low, high"),
        ({"elevation": (0, 100)}, "within"),
        ({"mounting": (1, 2)}, "yaw"),
        ({"channels": [0] * 24}, "two sensors"),
        ({"channels": [0, 1]}, "each of 24"),
        ({"exclude": range(23)}, "two sensors must remain"),
        ({"calibration": np.ones(3)}, "each of 24"),
        ({"calibration": np.zeros(24)}, "gain is zero"),
        ({"calibration": np.full(24, np.nan)}, "finite"),
        ({"calibration": "none"}, "complex numbers"),
        ({"noise": FRAME[:, :30]}, "too short"),
        ({"noise": FRAME.T}, "shaped"),
        ({"noise": 0 * FRAME}, "all zeros"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_settings_are_refused_with_the_cause(estimator_class, settings, cause):
    with pytest.raises(ValueError, match=cause):
        estimator_class(SCENE.array, **{"frequency": 6000, **settings})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Array([(0, 0, 0), (0, 1, 0), (0, 0, 0)]), "0 and 2 are coincident"),
        (
            lambda: Estimator(Array([(0, 0, 0), (0, 1, 0), (0, 1, 1e-9)]), wavelength=1),
            "coincident",
        ),
        (lambda: Array(np.zeros((3, 5))), r"\(sensors, 3\)"),
        (lambda: Array([(0, 0, 0), (0, np.nan, 0)]), "finite"),
        (lambda: Array(np.eye(3) * 1j), "real numbers"),
        (lambda: Array(np.eye(3), facing=(0, 0, 0)), "facing"),
        (lambda: Array.ura(10**6, 10**6, 1), "2 to 1024"),
        (lambda: Array.ula(2.5, 1), "whole number"),
        (lambda: Array.ula(4, 0), "spacing"),
        (lambda: Estimator(np.eye(3), wavelength=1), "pydoa.Array"),
        (lambda: Estimator(ring(), wavelength=0.25, method="zoom-fft"), "rectangular"),
        (lambda: estimator_for(SCENE).estimate_batch(FRAME), r"\(frames, sensors, snapshots\)"),
        (lambda: estimator_for(SCENE, noise=FRAME[:, :24], noise_snapshots=99), "no covariance"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        make()
    assert not isinstance(caught.value, DoaError) or str(
        pickle.loads(pickle.dumps(caught.value))
    ) == str(caught.value)


def positions_in(folder):
    return np.loadtxt(folder / "array.csv", delimiter=",", skiprows=1)


@pytest.mark.parametrize(("elements", "within"), [(86, 0.5), (32, 0.5), (16, 1), (10, 1.5)])
def test_the_radars_two_reflectors(estimator_class, recordings, elements, within):
    snapshot = loadmat(recordings / "radar/snapshot.mat")["bv_final"][0, :elements]
    array = Array(positions_in(recordings / "radar")[:elements])
    found = estimator_class(array, wavelength=1).estimate(snapshot)
    assert len(found) in (2, 3)
    assert np.sort(found.azimuth[:2]) == pytest.approx([0, 7], abs=within)


def test_the_radio_skys_three_brightest_sources(recordings):
    """The reference's plain noise fit takes over a minute on so many snapshots, and falls short."""
    array = Array(positions_in(recordings / "lofar"))
    estimator = Estimator(array, frequency=68_359_375, speed=299_792_458)
    found = estimator.estimate_covariance(np.load(recordings / "lofar/covariance.npy"), 195_312)
    sky = Scene(array, (150.02, 154.00, -7.63), (68.94, 32.65, 35.17))
    assert misses(found.direction[:3], sky.direction).max() < 1
    assert found.dead == (46,) and found.misfit is None
