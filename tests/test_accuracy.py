"""Counts and errors on simulated scenes. tools/accuracy.py measures them on more frames."""

import numpy as np
import pytest

from pydoa import Array
from pydoa.simulate import Scene, benchmark
from tools import accuracy


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("snr", [-10, 0, 10, 20, 40, 60])
def test_the_count_is_right_and_the_error_at_the_bound(rng, snr):
    score = accuracy.fixed(benchmark(snr_db=snr), rng, 1000)
    assert score.right >= (0.98 if snr < 0 else 0.99)
    assert 0.9 < score.error <= (1.15 if snr in (-10, 60) else 1.1)


@pytest.mark.usefixtures("fft")
@pytest.mark.parametrize("method", ["dichotomy", "zoom-fft"])
def test_the_papers_methods_reach_the_bound(rng, method):
    score = accuracy.fixed(benchmark(), rng, 200, method=method)
    assert score.right >= 0.99 and score.error <= 1.15


@pytest.mark.parametrize("snapshots", [1, 10, 50])
def test_noise_alone_gives_the_false_alarms_asked_for(rng, snapshots):
    rate = accuracy.false_alarms(benchmark(), rng, 4000, snapshots, false_alarm=0.02)
    assert 0.02 / 3 < rate < 0.02 * 3


@pytest.mark.parametrize(
    "array", [Array.ura(2, 2, 0.125), Array.ula(8, 0.125), Array.ura(4, 4, 0.03)]
)
@pytest.mark.parametrize("snapshots", [1, 5, 50])
def test_small_arrays_keep_to_the_false_alarm_rate(rng, array, snapshots):
    assert (
        accuracy.false_alarms(benchmark(array=array), rng, 2000, snapshots, false_alarm=0.01) < 0.03
    )


@pytest.mark.parametrize("method", ["auto", "dichotomy"])
def test_a_false_alarm_rate_of_one_is_the_papers_rule(rng, method):
    assert accuracy.false_alarms(benchmark(), rng, 3, 50, false_alarm=1, method=method) == 1


@pytest.mark.parametrize(
    ("array", "snapshots"),
    [
        (lambda _: benchmark().array, 50),
        (lambda _: benchmark().array, 10),
        (lambda _: accuracy.ring(), 50),
        (accuracy.scattered, 50),
    ],
    ids=["rectangle", "few snapshots", "ring", "random"],
)
def test_coherent_sources(rng, array, snapshots):
    score = accuracy.varied(
        lambda rng: benchmark(array=array(rng), coherent=True), rng, 1000, snapshots
    )
    assert score.right >= 0.97 and score.error <= 1.25


def test_a_false_first_peak_does_not_hide_all_the_echoes(rng):
    scenes = [benchmark(array=accuracy.scattered(rng), coherent=True) for _ in range(2000)]
    assert all(len(accuracy.estimator_for(s).estimate(s.snapshots(rng, 10))) != 1 for s in scenes)


@pytest.mark.parametrize("snapshots", [1, 2])
def test_sources_that_hide_each_other_are_not_all_lost(rng, snapshots):
    scene = benchmark(snr_db=40, coherent=True)
    counts = accuracy.estimator_for(scene).estimate_batch(scene.frames(rng, 500, snapshots)).count
    assert counts.min() > 0 and np.mean(counts == 4) >= 0.99


def test_a_solid_array_searches_the_whole_sphere(rng):
    score = accuracy.varied(accuracy.solid_scene, rng, 400)
    assert score.right >= 0.97 and score.error <= 1.2


@pytest.mark.parametrize(("angle", "apart"), [("azimuth", 3), ("elevation", 4)])
def test_close_sources_are_resolved(rng, angle, apart):
    assert accuracy.resolved(angle, apart, rng, 400) >= 0.95


@pytest.mark.parametrize(
    "faults",
    [
        {"phase_error": 5, "gain_error_db": 0.5, "snr_db": 10},
        {"phase_error": 5, "gain_error_db": 0.5, "snr_db": 40},
        {"phase_error": 10, "gain_error_db": 1, "snr_db": 20},
        {"noise_spread_db": 6, "snr_db": 0},
        {"isotropic_db": 0},
        {"power_db": (0, 0, -40, 0), "snr_db": 50},
    ],
    ids=str,
)
def test_imperfect_data_gives_no_ghosts_and_hides_nothing(rng, faults):
    assert accuracy.fixed(benchmark(**faults), rng, 400).right >= 0.97


TETRAHEDRON = Array(np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]) * 0.04)
SPARSE = Array(np.random.default_rng(4).random((7, 3)) * 0.3)


@pytest.mark.parametrize(
    ("scene", "snapshots"),
    [
        (Scene(Array.ula(8, 0.125), (-45, 42), coherent=True, phase_error=5, snr_db=25), 50),
        (Scene(TETRAHEDRON, 5, 20, noise_spread_db=6, snr_db=0), 1000),
        (Scene(TETRAHEDRON, 5, 20, isotropic_db=0), 1000),
        (Scene(SPARSE, -25, 5, isotropic_db=-10, snr_db=20), 400),
    ],
    ids=["multipath and channel errors", "unequal noise", "isotropic noise", "a sparse array"],
)
def test_ghosts_cannot_hide_their_cause_on_a_small_array(rng, scene, snapshots):
    batch = accuracy.estimator_for(scene).estimate_batch(scene.frames(rng, 200, snapshots))
    assert np.mean(batch.count == len(scene.power)) >= 0.95


@pytest.mark.parametrize(
    "array",
    [TETRAHEDRON, Array.ura(2, 2, 0.125), Array.ula(6, 0.125), accuracy.ring(8), SPARSE],
    ids=["tetrahedron", "square", "line", "ring", "sparse"],
)
@pytest.mark.parametrize("snapshots", [50, 2000])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_unequal_noise_makes_no_ghosts_beside_loud_sources(rng, array, snapshots, count):
    scene = Scene(array, (-25, 20)[:count], (5, -15)[:count], noise_spread_db=6, snr_db=20)
    batch = accuracy.estimator_for(scene).estimate_batch(scene.frames(rng, 100, snapshots))
    assert np.mean(batch.count == count) >= 0.95


@pytest.mark.parametrize("array", [TETRAHEDRON, Array.ula(4, 0.125), accuracy.ring(6)])
@pytest.mark.parametrize("count", [0, 1])
def test_one_hissing_channel_makes_no_ghosts(rng, array, count):
    scene = Scene(array, (-25,)[:count], snr_db=20)
    frames = scene.frames(rng, 100, 400)
    frames[:, 1] += 0.4 * rng.standard_normal((100, 800)).view(complex)  # 15 dB over the others
    assert np.mean(accuracy.estimator_for(scene).estimate_batch(frames).count == count) >= 0.95


def test_dead_channels_cost_little(rng):
    score = accuracy.fixed(benchmark(dead=(0, 13), snr_db=20), rng, 400)
    assert score.right >= 0.97 and score.error <= 1.4


def test_isotropic_noise_alone_is_no_source(rng):
    assert accuracy.false_alarms(benchmark(isotropic_db=0, snr_db=np.inf), rng, 200, 400) <= 0.02


@pytest.mark.parametrize("changes", [{"snr_db": -5}, {}, {"phase_error": 5, "gain_error_db": 0.5}])
def test_the_intervals_cover_the_truth(rng, changes):
    assert 0.92 <= accuracy.coverage(benchmark(**changes), rng, 400) <= 0.98


@pytest.mark.parametrize("snr", [20, 60, np.inf])
def test_one_snapshot_of_one_source_gives_one_source(rng, snr):
    for azimuth in np.linspace(-60, 60, 41):
        scene = benchmark(array=Array.ula(16, 0.125), azimuth=azimuth, elevation=0, snr_db=np.inf)
        noise = 10 ** (-snr / 20) * rng.standard_normal(32).view(complex)
        found = accuracy.estimator_for(scene).estimate(scene.steering[:, 0] + noise)
        assert found.azimuth == pytest.approx([azimuth], abs=1 if snr == 20 else 0.01)
