from dataclasses import replace

import numpy as np
import pytest

import pydoa
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.survey import Survey
from tools import pipeline_figures as figures
from tools.pipeline_scenes import Pinger

PINGER = Pinger(sample_rate=96e3)


def hear(pinger, samples, **changes):
    return list(Pipeline(replace(pinger.settings(), **changes)).run([samples]))


def record(pinger, onset=0.01, seconds=0.05, azimuth=20, seed=0):
    return pinger.record(np.random.default_rng(seed), azimuth, -10, onset, seconds)


@pytest.mark.report("uf-mil mil2 549")
def test_one_result_a_ping_with_the_direct_paths_bearing_and_time():
    measured = figures.pings(np.random.default_rng(1), 40, PINGER)
    assert measured["one_result"] == 1
    assert measured["within_a_degree"] == 1
    assert measured["worst_snapshots_off"] < 1


@pytest.mark.parametrize(
    "changes",
    [
        {"snr_db": 90},
        {"ramp": 2e-4},
        {"offset": 2500},
        {"length": 5e-4},
        {"length": 0.02},
        {"echo_db": 3},
        {"echo_delay": 4e-4},
        {"echo_delay": 0.01, "reverberation": 0},
        {"echo_delay": 0.05, "echo_db": -8, "reverberation": 0},
        {"reverberation": 0.3, "reverberation_db": -3, "snr_db": 50},
        {"frequency": 12e3},
    ],
    ids=str,
)
def test_other_pings_and_waters(changes):
    pinger = replace(PINGER, **changes)
    for seed in range(3):
        (report,) = hear(pinger, record(pinger, seconds=0.4, seed=seed))
        assert report.sources.azimuth == pytest.approx([20], abs=1)
        assert report.sources.elevation == pytest.approx([-10], abs=1)
        assert report.time == pytest.approx(0.01, abs=1 / pinger.settings().band.rate)
        assert report.snr_db == pytest.approx(pinger.snr_db, abs=3)


@pytest.mark.parametrize("frequency", [10e3, 30e3])
def test_a_triggered_capture_with_dc_and_half_a_millisecond_before_the_onset(frequency):
    pinger = replace(PINGER, frequency=frequency)
    for seed in range(20):
        (report,) = hear(pinger, 5 + record(pinger, onset=5e-4, seconds=2e-3, seed=seed))
        assert report.sources.azimuth == pytest.approx([20], abs=1)


def test_a_weak_ping_soon_after_a_loud_one_and_a_quick_train():
    loud = record(replace(PINGER, snr_db=50), seconds=0.6) * 100
    assert len(hear(PINGER, np.vstack([loud, record(replace(PINGER, snr_db=12)) * 1.26]))) == 2
    train = np.vstack([record(replace(PINGER, reverberation=0), seed=seed) for seed in range(10)])
    times = [report.time for report in hear(PINGER, train)]
    assert times == pytest.approx(0.01 + 0.05 * np.arange(10), abs=1e-4)


def test_a_ping_out_of_digital_silence():
    (report,) = hear(PINGER, record(replace(PINGER, snr_db=np.inf, reverberation=0)))
    assert report.sources.azimuth == pytest.approx([20], abs=0.1)
    assert 60 < report.snr_db <= 100.1


def test_a_ping_that_clips_every_channel_keeps_its_bearing():
    pinger = replace(PINGER, sample_rate=500e3, snr_db=50, length=0.01)
    (report,) = hear(pinger, (5 * record(pinger)).clip(-1, 1))
    assert report.sources.azimuth == pytest.approx([20], abs=1)
    assert "lower the gain" in report.warnings[-1]


def test_pings_do_not_depend_on_the_cuts():
    samples = np.vstack([record(PINGER, seconds=0.15, seed=seed) for seed in range(3)])
    cuts = np.sort(np.random.default_rng(2).integers(len(samples), size=3000))
    pieces = Pipeline(PINGER.settings()).run(np.split(samples, cuts))
    assert [report.nmea() for report in pieces] == [r.nmea() for r in hear(PINGER, samples)]


def test_noise_clicks_and_steps_in_the_noise_are_no_pings():
    assert figures.quiet(np.random.default_rng(3), 30) == {"pings": 0, "tracks": 0}
    samples = PINGER.noise(np.random.default_rng(4), 4)
    samples[1000:90_000:3000] += 100
    samples[100_000:200_000] *= 30
    samples[-4800:] = record(PINGER)
    assert [round(report.time, 3) for report in hear(PINGER, samples)] == [3.96]


def train(pinger, seed):
    """Eight pings, a quarter of a second apart from 0.1 s on."""
    return np.vstack([record(pinger, 0.1, 0.25, seed=8 * seed + n) for n in range(8)])


def scaled(start, end, factor):
    def spoil(samples):
        samples[round(96e3 * start) : round(96e3 * end)] *= factor

    return spoil


def glitch(time, value, length=1):
    def spoil(samples):
        samples[round(96e3 * time) :][:length, 1] = value * np.cos(np.arange(length) ** 2)

    return spoil


MISHAPS = {
    "silence at the start": scaled(0, 0.08, 0),
    "a dropout": scaled(0.37, 0.595, 0),
    "a deep fade": scaled(0.37, 0.58, 1e-5),
    "20 dB more gain": scaled(0.55, 2, 10),
    "40 dB more gain": scaled(0.58, 2, 100),
    "more gain in the reverberation": scaled(0.37, 2, 10),
    "40 dB less gain": scaled(0.53, 2, 0.01),
    "a glitch": glitch(0.59, 1e6),
    "a glitch just before a ping": glitch(0.598, 1e6),
    "a glitch at the start": glitch(0.0002, 1e6),
    "a few bad samples": glitch(0.58, 1e6, 40),
    "a burst of garbage": glitch(0.58, 1e6, 200),
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("frequency", [10e3, 30e3])
def test_nothing_but_a_ping_deafens_the_gate(mishap, frequency):
    pinger, right = replace(PINGER, frequency=frequency), 0
    for seed in range(4):
        samples = train(pinger, seed)
        MISHAPS[mishap](samples)
        times = np.array([report.time for report in hear(pinger, samples)])
        assert all(abs(times - onset).min() < 2e-4 for onset in 0.1 + 0.25 * np.arange(8))
        right += len(times) <= 8 + (mishap == "more gain in the reverberation")  # which is a tone
    assert right >= 3  # a sudden rise in the noise may pass for a ping, by chance


def test_the_late_echo_of_a_long_ping_is_no_ping():
    pinger = replace(PINGER, length=0.08, echo_delay=0.1, echo_db=-15, reverberation=0, snr_db=40)
    assert len(hear(pinger, record(pinger, seconds=0.3))) == 1


@pytest.mark.parametrize("middle", [0, 2048])
def test_a_ping_that_overdrives_a_short_adc_is_flagged(middle):
    pinger = replace(PINGER, frequency=25e3, sample_rate=200e3, snr_db=70)
    for seed in range(20):
        volts = record(pinger, onset=0.01 + seed / 2000, azimuth=4 * seed - 40, seed=seed)
        counts = (middle + (20_000 * volts / abs(volts).max()).clip(-2048, 2047)).astype("int16")
        assert "lower the gain" in hear(pinger, counts, format="int16")[0].warnings[-1]


@pytest.mark.parametrize("offset", [5000, -12_000])
def test_another_pinger_is_left_alone_and_its_frequency_is_named(offset):
    samples = record(replace(PINGER, offset=offset, snr_db=60), seconds=0.2)
    assert hear(PINGER, samples) == []
    survey = Survey(PINGER.settings())
    for block in np.array_split(samples, 30):
        survey.add(block)
    assert survey.strongest_frequency() == pytest.approx(30e3 + offset, abs=150)
    assert "no ping was found from 27000 to 33000 Hz" in survey.warnings()[0]


def test_a_channel_that_is_no_sensor_does_not_deafen_the_gate():
    samples = record(PINGER)
    junk = 100 * np.random.default_rng(5).standard_normal((len(samples), 1))
    estimator = pydoa.Settings(PINGER.array, frequency=30e3, channels=[1, 2, 3, 4], channel_count=5)
    (report,) = hear(PINGER, np.hstack([junk, samples]), estimator=estimator)
    assert report.sources.azimuth == pytest.approx([20], abs=1)


def test_a_ping_from_outside_the_field_of_view_has_no_bearing():
    estimator = pydoa.Settings(PINGER.array, frequency=30e3, azimuth=(-30, 30))
    inside, outside = (
        hear(PINGER, record(PINGER, azimuth=a), estimator=estimator) for a in (20, 50)
    )
    assert inside[0].sources.azimuth == pytest.approx([20], abs=1)
    assert len(outside[0].sources) == 0


def test_a_bad_sample_is_reported_once_and_pings_go_on():
    samples = record(PINGER, onset=0.02)
    samples[500, 1] = np.inf
    bad, good = hear(PINGER, samples)
    assert "NaN" in bad.error
    assert good.sources.azimuth == pytest.approx([20], abs=1)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_does_not_matter(scale):
    (plain,), (scaled,) = (hear(PINGER, record(PINGER) * factor) for factor in (1, scale))
    assert (scaled.sample, scaled.snapshots) == (plain.sample, plain.snapshots)
    assert scaled.snr_db == pytest.approx(plain.snr_db, abs=0.01)


@pytest.mark.parametrize("snapshots", [1, 2, 16, 300])
def test_wild_levels_give_reports_in_order_and_within_the_stream(snapshots):
    rng = np.random.default_rng(snapshots)
    levels = np.repeat(10 ** rng.normal(0, 6, 400), rng.geometric(0.01, 400))
    stream = levels[:, None] * (1 + 0.1j * rng.standard_normal((len(levels), 4)))
    settings = PipelineSettings(PINGER.settings().estimator, "complex64", 1e3, None, snapshots)
    pipeline = Pipeline(replace(settings, pings=True, track=True))
    starts, done = [], 0
    for piece in np.array_split(stream, 60):
        done += len(piece)
        for report in pipeline.run([piece]):
            assert 1 <= report.snapshots <= snapshots
            assert report.sample < done
            starts.append(report.sample)
    assert len(starts) > 10
    assert starts == sorted(starts)


def test_pings_in_complex_snapshots():
    settings = PINGER.settings()
    stream = PipelineSettings(settings.estimator, "complex64", settings.band.rate, pings=True)
    (report,) = Pipeline(stream).run([settings.demodulator().push(record(PINGER)).T])
    assert report.sources.azimuth == pytest.approx([20], abs=1)


def test_pings_make_a_track():
    samples = np.vstack([record(PINGER, 0.01, 0.2, azimuth=3 * n, seed=n) for n in range(8)])
    (track,) = hear(PINGER, samples, track=True)[-1].tracks
    assert (track.id, track.azimuth, track.azimuth_rate) == pytest.approx((1, 21, 15), abs=0.9)


def test_the_pool_recordings(recordings):
    measured = figures.pinger_runs(recordings)
    for run, count in {"run1": 15, "run2": 14, "run3": 16}.items():
        assert abs(measured[f"{run}_pings"] - count) <= 1
        assert abs(measured[f"{run}_error"]) < 5
