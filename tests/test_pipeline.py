import pickle
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import pydoa
from pydoa._native import ffi, lib
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.report import Report
from pydoa.simulate import benchmark
from pydoa.survey import Survey
from tools import pipeline_figures as figures

RATE = 30e3
ESTIMATOR = pydoa.Settings(benchmark().array, frequency=6000)
RAW = PipelineSettings(ESTIMATOR, "float32", RATE)
STREAM = PipelineSettings(ESTIMATOR, "complex64")


def tone(seconds=0.5, azimuth=25.0, speed=1500.0, delay=0.0, noise=1e-3):
    """From time delays alone: a sensor that is further toward the source hears it sooner."""
    lead = benchmark().array.positions[:, 1] * np.sin(np.radians(azimuth)) / speed
    time = np.arange(round(seconds * RATE))[:, None] / RATE + delay * np.arange(24)
    wave = np.cos(2 * np.pi * 6000 * (time + lead))
    return (wave + noise * np.random.default_rng(0).standard_normal(wave.shape)).astype("f")


def snapshots(count):
    return benchmark().snapshots(np.random.default_rng(1), count).T.astype("F", order="C")


def run(settings, *blocks):
    return list(Pipeline(settings).run(blocks))


def digest(reports):
    return [(r.frame, r.sample, r.snapshots, r.sources.azimuth.tolist(), r.tracks) for r in reports]


def test_a_tone_gives_its_bearing_and_power_in_every_frame():
    reports = run(RAW, tone())
    assert [report.snapshots for report in reports] == [50, 50, 50, 33]
    for report in reports:
        assert report.sources.azimuth == pytest.approx([25], abs=0.01)
        assert report.sources.power == pytest.approx([1], abs=0.01)
        assert (report.error, report.snr_db, report.warnings) == (None, None, [])


def test_the_default_band_follows_the_array_and_the_sample_rate():
    assert RAW.band.bandwidth == pytest.approx(0.1 * 1500 / np.hypot(0.625, 0.375))
    tiny = pydoa.Settings(pydoa.Array.ura(2, 2, 0.002), frequency=14_000)
    assert PipelineSettings(tiny, "int16", RATE).band.bandwidth == pytest.approx(2000 / 1.5)


@pytest.mark.parametrize("overlap", [0, 30])
def test_reports_do_not_depend_on_the_cuts(overlap):
    settings = replace(RAW, overlap=overlap, track=True)
    samples = benchmark().samples(np.random.default_rng(2), RATE, 1.0, 200)
    cuts = np.sort(np.random.default_rng(3).integers(len(samples), size=500))
    assert digest(run(settings, *np.split(samples, cuts))) == digest(run(settings, samples))


def test_overlapping_frames_are_the_frames_that_the_estimator_would_get():
    data, estimator = snapshots(115), pydoa.Estimator(benchmark().array, frequency=6000)
    reports = run(replace(STREAM, overlap=20), data)
    assert [(r.sample, r.snapshots) for r in reports] == [(0, 50), (30, 50), (60, 50), (90, 25)]
    for report in reports:
        expected = estimator.estimate(data[report.sample :][:50].T)
        assert np.array_equal(report.sources.azimuth, expected.azimuth)
    assert len(run(replace(STREAM, overlap=20), data[:110])) == 3  # nothing new is left


def test_whole_frames_and_covariances_are_numbered_and_tracked():
    pipeline = Pipeline(PipelineSettings(ESTIMATOR, "frames", 100.0, track=True))
    frames = benchmark().frames(np.random.default_rng(4), 4, 80)
    reports = [pipeline.estimate(frame) for frame in frames[:3]]
    reports.append(pipeline.estimate_covariance(frames[3] @ frames[3].conj().T / 80, 80))
    assert [report.time for report in reports] == pytest.approx([0, 0.8, 1.6, 2.4])
    assert [len(report.tracks) for report in reports] == [0, 0, 4, 4]
    assert "covariance" in pipeline.estimate_covariance(-np.eye(24, dtype=complex), 80).error
    assert pipeline.last_snapshots() is None
    with pytest.raises(ValueError, match="frames"):
        pipeline.push(frames[0].T)
    with pytest.raises(ValueError, match="frames"):
        Pipeline(RAW).estimate(frames[0])


def test_times_allow_for_the_filter():
    samples = tone(1.0)
    samples[:12_000] = samples[24_000:] = 0
    pipeline, heard = Pipeline(replace(RAW, snapshots=1)), []
    for block in np.split(samples, 500):
        heard += [
            r.time for r in pipeline.push(block) if abs(pipeline.last_snapshots()[0, 0]) > 0.5
        ]
    assert (heard[0], heard[-1]) == pytest.approx((0.4, 0.8), abs=1 / RAW.band.rate)


def test_a_gap_ends_the_frame_and_keeps_a_64_bit_count():
    pipeline = Pipeline(RAW)
    before = pipeline.push(tone(0.2)) + pipeline.gap(2**40)
    after = list(pipeline.run([tone(0.2, azimuth=-40)]))
    assert [report.frame for report in before + after] == [0, 1, 2, 3]
    assert after[0].sample - before[0].sample == 2**40 + 6000
    assert after[0].sources.azimuth == pytest.approx([-40], abs=0.01)


def test_a_bad_sample_spoils_only_the_frames_that_hold_it():
    samples = tone(0.7)
    samples[8200, 5] = np.nan
    reports = run(RAW, samples)
    assert [report.frame for report in reports if report.error] == [1, 2]
    assert all(len(report.sources) == (not report.error) for report in reports)


def test_dc_hum_and_a_loud_neighbour_are_no_source_even_at_the_ends():
    time = np.arange(15_000)[:, None] / RATE
    common = 1 + np.cos(2 * np.pi * 50 * time) + np.cos(2 * np.pi * 6210 * time)
    samples = common + 1e-3 * np.random.default_rng(5).standard_normal((len(time), 24))
    assert [len(report.sources) for report in run(RAW, samples)] == [0, 0, 0, 0]


def test_a_multiplexed_adc_needs_its_delay():
    delay = 1 / RATE / 24
    assert abs(run(RAW, tone(delay=delay))[0].sources.azimuth[0] - 25) > 2
    found = run(replace(RAW, channel_delay=delay), tone(delay=delay))[0].sources
    assert (found.azimuth[0], found.elevation[0]) == pytest.approx((25, 0), abs=0.01)


def test_speed_and_calibration_change_in_mid_stream():
    pipeline, gains = Pipeline(RAW), (-1.0) ** (np.arange(24) // 4)
    assert pipeline.push(tone(speed=1450))[-1].sources.azimuth[0] > 25.5
    pipeline.set_speed(1450)
    assert pipeline.push(tone(speed=1450))[-1].sources.azimuth == pytest.approx([25], abs=0.01)
    pipeline.calibrate(gains)
    found = pipeline.push(tone(speed=1450) * gains)[-1].sources
    assert found.azimuth == pytest.approx([25], abs=0.01)
    assert [len(aliases) for aliases in pipeline.aliases(found)] == [0]
    with pytest.raises(ValueError, match="10%"):
        pipeline.set_speed(340)


def test_clipped_channels_are_left_out_unless_most_are():
    samples = tone(noise=0.1)
    samples[:, 7] = samples[:, 7].clip(-0.5, 0.5)
    assert {report.sources.clipped for report in run(RAW, samples)} == {(7,)}
    for report in run(RAW, (3 * samples).clip(-1, 1)):
        assert report.sources.azimuth[0] == pytest.approx(25, abs=0.3)
        assert "lower the gain" in report.warnings[-1]


def test_false_alarms_through_the_demodulator():
    assert figures.false_alarms(np.random.default_rng(6), 1500, 0.02)["over_asked"] < 2


def test_sources_that_fill_the_band():
    assert min(figures.filled_band(np.random.default_rng(7), 6, (10, 40)).values()) >= 0.95


def test_a_tone_anywhere_in_the_band():
    measured = figures.tones(np.random.default_rng(8), 7)
    assert measured["worst_degrees"] < 0.1
    assert measured["right_count"] == 1


def test_dead_stuck_and_clipped_channels():
    assert min(figures.faults(np.random.default_rng(9), 5).values()) >= 0.97


def test_infrasound(recordings):
    assert abs(figures.infrasound(recordings)["error_at_1.0_hz"]) < 3


def surveyed(settings, samples):
    survey, pipeline = Survey(settings), Pipeline(settings)
    survey.add(samples)
    reports = list(pipeline.run([samples]))
    for report in reports:
        survey.note(report)
    return reports, " ".join(survey.warnings())


@pytest.mark.parametrize("bandwidth", [None, 100])
def test_a_short_recording_gets_a_wider_band_and_says_so(bandwidth):
    reports, said = surveyed(replace(RAW, bandwidth=bandwidth, length=600), tone(0.02))
    assert reports[0].sources.azimuth == pytest.approx([25], abs=0.05)
    assert "too short for a" in said


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.02, "record for longer"), (0.15, "only settle the filter")]
)
def test_samples_that_give_no_snapshots_are_owned_up_to(seconds, text):
    assert text in surveyed(RAW, tone(seconds))[1]


def test_a_wrong_carrier_is_told_the_strongest_frequency():
    wrong = replace(RAW, estimator=pydoa.Settings(ESTIMATOR.array, frequency=5000))
    hum = 10 * np.cos(2 * np.pi * 50 * np.arange(15_000)[:, None] / RATE)
    assert "strongest frequency is 6000 Hz" in surveyed(wrong, tone() + hum)[1]
    assert surveyed(RAW, tone())[1] == ""
    assert surveyed(RAW, tone(noise=1e3))[1] == ""


def test_memory_does_not_grow_with_the_stream():
    pipeline, block, peaks = Pipeline(replace(STREAM, track=True)), snapshots(500), []
    for blocks in 5, 200:
        tracemalloc.start()
        assert sum(1 for _ in pipeline.run(block for _ in range(blocks))) == 10 * blocks
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_settings_and_reports_can_be_pickled():
    reports = run(pickle.loads(pickle.dumps(replace(STREAM, track=True))), snapshots(200))
    assert digest(pickle.loads(pickle.dumps(reports))) == digest(reports)
    copy = Report.of(3, reports[0].sources, sample=150, span=50, sample_rate=100)
    assert (copy.time, copy.duration) == (1.5, 0.5)
    assert np.array_equal(copy.sources.azimuth, reports[0].sources.azimuth)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": "int24"}, "format must be"),
        ({"sample_rate": None}, "need their sample rate"),
        ({"sample_rate": 11_000}, "half the sample rate, 5500 Hz"),
        ({"bandwidth": -1}, "bandwidth must be a positive"),
        ({"bandwidth": 20_000}, "band of 20000 Hz"),
        ({"snapshots": 0}, "snapshots must be"),
        ({"snapshots": 16_000_000}, "limit"),
        ({"overlap": 50}, "from 0 to 49"),
        ({"overlap": 5, "pings": True}, "cannot overlap"),
        ({"format": "frames", "pings": True}, "stream of samples"),
        ({"channel_delay": 1.4}, "in seconds"),
        ({"format": "complex64", "bandwidth": 40_000}, "wider than the sample rate"),
        ({"format": "complex64", "sample_rate": None, "bandwidth": 10}, "need their sample rate"),
        ({"format": "frames", "channel_delay": 1e-6}, "stream of samples"),
        ({"format": "frames", "overlap": 5}, "stream of samples"),
        ({"format": "int16", "bits": 17}, "from 2 to 16"),
        ({"format": "complex64", "bits": 12}, "real samples"),
    ],
)
def test_bad_settings_name_the_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        replace(RAW, **changes)


class Firmware:
    """The C interface, used as a handler and a main loop would."""

    def __init__(self, settings, queue):
        self.config, size, handle = settings.to_c(), ffi.new("size_t *"), ffi.new("doa_pipeline **")
        self.config.queue = queue
        assert lib.doa_pipeline_size(self.config, size, ffi.NULL) == lib.DOA_OK
        self.memory = ffi.new("char[]", size[0] + 1)
        short = lib.doa_pipeline_init(self.config, self.memory, size[0] - 1, handle)
        assert short == lib.DOA_ERROR_WORKSPACE
        assert lib.doa_pipeline_init(self.config, self.memory + 1, size[0], handle) == lib.DOA_OK
        self.c = handle[0]

    def push(self, block):
        return lib.doa_pipeline_push(self.c, ffi.from_buffer(block), len(block))

    def collect(self):
        report = ffi.new("doa_report *")
        while lib.doa_pipeline_process(self.c, report) == lib.DOA_OK:
            yield Report.from_c(report)


def test_overruns_are_counted_and_leave_the_other_frames_whole():
    settings, data = replace(STREAM, overlap=10), snapshots(290)
    device, expected = Firmware(settings, queue=2), digest(run(settings, data))
    assert device.push(data[:210]) == lib.DOA_ERROR_OVERRUN
    reports = list(device.collect())
    assert device.push(data[210:]) == lib.DOA_OK
    reports += device.collect()
    assert digest(reports) == [expected[frame] for frame in (0, 1, 5, 6)]
    assert reports[-1].overruns == 3


def test_pushing_and_processing_at_the_same_time():
    data = snapshots(50_000)
    device, expected, reports = Firmware(STREAM, queue=3), digest(run(STREAM, data)), []
    handler = threading.Thread(target=lambda: [device.push(b) for b in np.array_split(data, 3001)])
    handler.start()
    while handler.is_alive():
        reports += device.collect()
    reports += device.collect()
    assert len(reports) + reports[-1].overruns == len(expected)
    assert digest(reports) == [expected[report.frame] for report in reports]


def test_bad_c_arguments_give_a_status():
    null, device, size = ffi.NULL, Firmware(STREAM, queue=1), ffi.new("size_t *")
    statuses = [
        lib.doa_pipeline_size(null, size, null),
        lib.doa_pipeline_init(device.config, null, 0, null),
        lib.doa_pipeline_push(device.c, null, 1),
        lib.doa_pipeline_gap(null, 0),
        lib.doa_pipeline_process(device.c, null),
        lib.doa_pipeline_feed(device.c, null, 0, null, null),
        lib.doa_pipeline_last_frame(device.c, null),
        lib.doa_pipeline_frame(device.c, null, null),
        lib.doa_pipeline_covariance(device.c, null, 1, null),
    ]
    assert set(statuses) == {lib.DOA_ERROR_ARGUMENT}
