"""The simulator and the bound, against values worked out without them."""

import numpy as np
import pytest

from pydoa import Array
from pydoa.bound import cramer_rao
from pydoa.simulate import Scene, benchmark

LINE = Array.ula(8, 0.125)
SOLID = Array(np.random.default_rng(1).uniform(-0.2, 0.2, (7, 3)))


def covariance(snapshots):
    return snapshots @ snapshots.conj().T / snapshots.shape[1]


def test_snapshots_have_the_stated_phases_and_powers():
    scene = Scene(LINE, azimuth=30, power_db=3, snr_db=0)
    wave = 1j ** np.arange(8)  # a quarter turn a sensor, leading on the side of the source
    expected = 10**0.3 * np.outer(wave, wave.conj()) + np.eye(8)
    measured = covariance(scene.snapshots(np.random.default_rng(0), 40000))
    assert np.allclose(measured, expected, atol=0.06)


def test_coherent_sources_have_rank_one():
    frame = benchmark(coherent=True, snr_db=np.inf).snapshots(np.random.default_rng(0))
    assert np.linalg.matrix_rank(frame) == 1


def test_isotropic_noise_is_correlated_by_distance():
    scene = Scene(Array.ula(3, 0.0625), isotropic_db=0, snr_db=np.inf)
    measured = covariance(scene.snapshots(np.random.default_rng(0), 40000))
    assert np.allclose(measured[0], [1, 2 / np.pi, 0], atol=0.02)


def test_channel_faults_have_the_stated_sizes():
    rng = np.random.default_rng(0)
    scene = Scene(LINE, 0, snr_db=np.inf, phase_error=5, gain_error_db=0.5, dead=(7,))
    frames = scene.frames(rng, 4000, 1)[..., 0]
    ratio = frames[:, 1] / frames[:, 0]
    assert np.degrees(np.angle(ratio)).std() == pytest.approx(5 * np.sqrt(2), rel=0.05)
    assert (20 * np.log10(abs(ratio))).std() == pytest.approx(0.5 * np.sqrt(2), rel=0.05)
    assert not frames[:, 7].any()
    noise = Scene(LINE, snr_db=0, noise_spread_db=6).frames(rng, 20, 2000)
    levels = 10 * np.log10(np.mean(abs(noise) ** 2, axis=-1))
    assert (levels.min(), levels.max()) == pytest.approx((-6, 6), abs=0.5)


@pytest.mark.parametrize("tones", [None, 20.0])
def test_samples_reach_the_nearer_sensor_first(tones):
    # Along the line, 0.125 m is exactly four samples at 48 kHz.
    scene = Scene(LINE, azimuth=90, snr_db=np.inf)
    samples = scene.samples(np.random.default_rng(0), 48000, 1, 2000, tones)
    assert np.allclose(samples[:-4, 1], samples[4:, 0], atol=1e-4)
    assert samples.var() == pytest.approx(0.5, rel=0.08)


def test_the_snr_of_samples_holds_within_the_band():
    samples = Scene(LINE, snr_db=10).samples(np.random.default_rng(0), 30000, 1, 1000)
    amplitudes = np.fft.rfft(samples, axis=0)[5500:6500] * 2 / 30000
    assert np.sum(abs(amplitudes) ** 2, axis=0).mean() == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda rng: Scene(LINE, (1, 2), (1, 2, 3)), "one value for each source"),
        (lambda rng: Scene(LINE, 0, 91), "elevation"),
        (lambda rng: Scene(LINE, 0, speed=0), "positive"),
        (lambda rng: Scene(LINE, 0, snr_db=np.nan), "snr_db"),
        (lambda rng: Scene(LINE, 0, dead=(8,)), "0 to 7"),
        (lambda rng: Scene(LINE, 0).frames(rng, 10**9), "268,435,456"),
        (lambda rng: Scene(LINE, 0).samples(rng, 8000, 1, 100), "half the sample rate"),
        (lambda rng: Scene(LINE, 0).samples(rng, 30001, 0.0007, 1), "1 s or more"),
        (lambda rng: cramer_rao(Scene(LINE)), "1 to 7 sources"),
    ],
)
def test_impossible_scenes_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make(np.random.default_rng(0))


def test_the_bound_of_the_benchmark_scene():
    bound = cramer_rao(benchmark())
    assert np.sqrt(np.mean(bound.azimuth**2)) == pytest.approx(0.092, abs=0.001)
    assert np.sqrt(np.mean(bound.elevation**2)) == pytest.approx(0.109, abs=0.001)


def test_the_bound_of_a_line_has_its_closed_form():
    m, snr = 8, 10
    variance = 6 * (1 + 1 / (m * snr)) / (50 * snr * m * (m**2 - 1))  # of the phase step
    expected = np.degrees(np.sqrt(variance) / (np.pi * np.cos(np.radians(30))))
    level = cramer_rao(Scene(LINE, 30))
    upright = cramer_rao(Scene(Array.ura(1, 8, 0.125), 0, 30))
    assert (level.azimuth[0], upright.elevation[0], level.rms) == pytest.approx([expected] * 3)
    assert np.isnan([level.elevation, upright.azimuth]).all()


def test_the_bound_in_3d_equals_the_inverse_of_a_numerical_fisher_information():
    def model(p):
        a = Scene(SOLID, p[:2], p[2:4]).steering
        waveforms = np.array([[p[4], p[6] + 1j * p[7]], [p[6] - 1j * p[7], p[5]]])
        return a @ waveforms @ a.conj().T + p[8] * np.eye(7)

    truth = np.array([-150, 40, 20, -60, 1, 2, 0.5, 0.7, 0.1])
    slopes = [(model(truth + step) - model(truth - step)) / 2e-5 for step in 1e-5 * np.eye(9)]
    scaled = np.linalg.solve(model(truth), slopes)
    fisher = 50 * np.einsum("iab,jba->ij", scaled, scaled).real
    waveforms = [[1, 0.5 + 0.7j], [0.5 - 0.7j, 2]]
    bound = cramer_rao(Scene(SOLID, truth[:2], truth[2:4]), 50, waveforms)
    expected = np.sqrt(np.diag(np.linalg.inv(fisher)))[:4]
    assert np.allclose([*bound.azimuth, *bound.elevation], expected, rtol=1e-5)
