"""What must hold for any array and any data. The examples are drawn from a fixed seed."""

import resource

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pydoa import Array, DoaError, Estimator
from pydoa.simulate import Scene, benchmark
from tools.accuracy import estimator_for, misses, scattered, solid_scene

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
seeds = st.integers(0, 2**32)


def any_scene(rng):
    return [benchmark(), benchmark(array=scattered(rng)), solid_scene(rng)][rng.integers(3)]


@seeded
@given(seeds, st.floats(-12, 12), st.floats(0, 6.3))
def test_scale_phase_and_sensor_order_change_nothing(seed, decades, phase):
    rng = np.random.default_rng(seed)
    scene = any_scene(rng)
    frame, order = scene.snapshots(rng), rng.permutation(len(scene.array))
    found = estimator_for(scene).estimate(frame)
    shuffled = Estimator(Array(scene.array.positions[order]), wavelength=0.25)
    again = shuffled.estimate(frame[order] * 10**decades * np.exp(1j * phase))
    assert len(again) == len(found)
    assert misses(again.direction, found.direction).max() < 0.01


@seeded
@given(seeds)
def test_the_result_turns_with_the_array(seed):
    rng = np.random.default_rng(seed)
    scene, turn = any_scene(rng), Rotation.from_quat(rng.standard_normal(4)).as_matrix()
    frame = scene.snapshots(rng)
    found = estimator_for(scene).estimate(frame)
    turned = Array(scene.array.positions @ turn.T + rng.standard_normal(3), facing=turn[:, 0])
    again = Estimator(turned, wavelength=0.25).estimate(frame)
    assert len(again) == len(found)
    assert misses(again.direction, found.direction @ turn.T).max() < 0.01


def strange_array(rng):
    spacing, sensors = 0.25 * 10 ** rng.uniform(-2, 0.5), rng.integers(2, 20)
    if rng.random() < 0.4:
        return Array.ura(rng.integers(2, 7), rng.integers(1, 5), spacing)
    return Array(
        rng.random((sensors, 3)) * spacing * rng.choice([0, 1e-3, 1, 1], 3)
        + np.outer(np.arange(sensors), rng.random(3)) * spacing / 9
    )


def strange_frame(rng, array):
    count = rng.integers(0, 6)
    scene = Scene(
        array,
        *rng.uniform(-90, 90, (2, count)),
        power_db=rng.uniform(-40, 40, count),
        snr_db=rng.choice([-10, 20, 80, np.inf]),
        coherent=rng.random() < 0.3,
        phase_error=rng.choice([0, 0, 10, 90]),
        noise_spread_db=rng.choice([0, 0, 30]),
    )
    frame = scene.snapshots(rng, rng.choice([1, 2, 3, 5, 9, 50]))
    rows = rng.random(len(frame)) < rng.choice([0, 0, 0.2, 0.9])
    frame[rows] = rng.choice([0, 1, 1e6j, 1e-20])
    return np.round(frame) if rng.random() < 0.1 else frame


def strange_settings(rng, sensors):
    choices = {
        "method": "dichotomy",
        "sources": int(rng.integers(1, sensors)),
        "max_sources": int(rng.integers(1, 40)),
        "false_alarm": rng.choice([1e-20, 0.5, 1]),
        "azimuth": (-10, rng.choice([-9.9, 60])),
        "noise": rng.standard_normal((sensors, 8 * sensors)).view(complex)
        * rng.random((sensors, 1)) ** 4,
        "calibration": np.exp(rng.standard_normal(2 * sensors).view(complex)),
    }
    return {
        "grid_step": 10,
        **{name: value for name, value in choices.items() if rng.random() < 0.2},
    }


def check_strange_case(seed):
    rng = np.random.default_rng(seed)
    array = strange_array(rng)
    frame, options = strange_frame(rng, array), strange_settings(rng, len(array))
    details = {"rate": 500, "bandwidth": 200, "clipped": [0]} if rng.random() < 0.3 else {}
    try:
        estimator = Estimator(array, frequency=6000, **options)
        found = estimator.estimate(frame, **details)
    except DoaError as error:
        assert any(cause in str(error) for cause in ("behind", "working", "must work", "scale it"))
        return
    assert (
        len(found) <= estimator.max_sources
        and 0 <= found.fit <= 1
        and 0 <= found.noise_power < np.inf
    )
    assert len(found) == options.get("sources", len(found)) * frame.any()
    assert np.linalg.norm(found.direction, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.all((found.power > 0) & (found.power < np.inf)) and np.all(np.diff(found.power) <= 0)
    angles, errors = (
        np.c_[found.azimuth, found.elevation],
        np.c_[found.azimuth_std, found.elevation_std],
    )
    assert np.isfinite(angles).any(axis=1).all() and np.array_equal(
        np.isfinite(angles), errors >= 0
    )
    assert np.isfinite(estimator.waveforms(frame, found)).all()
    assert [len(each) for each in estimator.aliases(found)] == found.alias_count.tolist()


@settings(seeded, max_examples=400)
@given(seeds)
@example(251)  # rounding leaves a waveform's power negative
@example(4471)  # the only loud sensor is clipped
def test_any_input_ends_in_finite_results_or_a_clear_error(seed):
    check_strange_case(seed)


@pytest.mark.slow
def test_a_million_frames_take_no_more_memory():
    estimator, frames = (
        estimator_for(benchmark()),
        benchmark().frames(np.random.default_rng(0), 500),
    )
    peaks = []
    for rounds in 50, 1000:
        for _ in range(rounds):
            right = np.sum(estimator.estimate_batch(frames).count == 4)
            right += sum(len(estimator.estimate(frame)) == 4 for frame in frames)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    assert right >= 990 and peaks[1] < 1.02 * peaks[0]
