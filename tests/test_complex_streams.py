"""I/Q samples get the whole front end."""

import numpy as np
import pytest
from scipy.signal import lfilter

import pydoa
from pydoa.demodulator import Gap
from pydoa.link import Device

ARRAY = pydoa.Array.ula(8, 0.125)
RATE = 1000


def wave(azimuth, offset, length=2000, delay=0.0, array=ARRAY):
    """A tone that far from 6 kHz, with the carrier taken off, on channels that are read in turn."""
    lead = array.positions[:, 1] * np.sin(np.radians(azimuth)) / 1500
    time = np.arange(length)[:, None] / RATE + delay * np.arange(len(array))
    return np.exp(2j * np.pi * ((6000 + offset) * lead + offset * time))


def noise(length=2000, channels=8, seed=0):
    return (
        np.random.default_rng(seed).standard_normal((length, 2 * channels)).view(complex) / 2**0.5
    )


def filtered(samples, width, centre=0.0):
    passed = abs(np.fft.fftfreq(len(samples)) - centre) < width / 2
    return np.fft.ifft(np.fft.fft(samples, axis=0) * passed[:, None], axis=0) / width**0.5


def settings(array=ARRAY, rate=RATE, false_alarm=1e-3, **options):
    estimator = pydoa.Settings(array, frequency=6000, false_alarm=false_alarm)
    return pydoa.PipelineSettings(estimator, "complex64", rate, **options)


def azimuths(samples, **options):
    reports = list(pydoa.Pipeline(settings(**options)).run([samples]))
    assert len(reports) > 2
    return [sorted(report.sources.azimuth) for report in reports[:-1]]


def share_right(found, truth, degrees):
    return np.mean([one == pytest.approx(truth, abs=degrees) for one in found])


def test_each_source_has_its_own_frequency():
    samples = wave(50, 200) + wave(-30, -330) + 0.01 * noise()
    assert share_right(azimuths(samples), [-30, 50], 0.2) >= 0.9


@pytest.mark.parametrize("level", [0.7, 100])
def test_a_tone_is_measured_at_any_rate_and_a_white_source_keeps_the_carrier(level):
    white = level * wave(50, 0) * noise(channels=1, seed=1) + noise()
    assert azimuths(white, rate=30_000) == [
        pytest.approx(a, abs=0.05) for a in azimuths(white, rate=None)
    ]
    tone = level * wave(50, 400)[:1] * np.exp(2j * np.pi * np.arange(2000) / 75)[:, None] + noise()
    found = [one[0] for one in azimuths(tone, rate=30_000) if one]
    assert np.median(found) == pytest.approx(50, abs=1)


def test_a_wavelength_alone_names_no_carrier():
    samples = wave(50, 0) * 1j ** np.arange(2000)[:, None] + 0.01 * noise()
    stream = pydoa.PipelineSettings(pydoa.Settings(ARRAY, wavelength=0.25), "complex64", 4000)
    found = [list(report.sources.azimuth) for report in pydoa.Pipeline(stream).run([samples])]
    assert share_right(found, [50], 0.1) >= 0.9


@pytest.mark.parametrize("bandwidth", [40, 150, 280])
def test_a_band_keeps_a_louder_station_out(bandwidth):
    samples = wave(20, 15, 9000) + 100 * wave(-40, 300, 9000) + 0.1 * noise(9000)
    assert share_right(azimuths(samples, bandwidth=bandwidth), [20], 0.3) >= 0.9


@pytest.mark.parametrize("delay", [1 / 8000, -1 / 8000, 1 / 1000])
@pytest.mark.parametrize(("offsets", "bandwidth"), [((250, -370), None), ((90, -40), 200)])
def test_channels_that_are_read_in_turn(delay, offsets, bandwidth):
    samples = wave(-25, offsets[0], delay=delay) + wave(10, offsets[1], delay=delay)
    samples += 0.02 * noise()
    assert share_right(azimuths(samples, bandwidth=bandwidth), [-25, 10], 0.2) == 0
    found = azimuths(samples, bandwidth=bandwidth, channel_delay=delay)
    assert share_right(found, [-25, 10], 0.2) >= 0.9


RECEIVERS = {
    "white": lambda samples: samples,
    "half": lambda samples: filtered(samples, 0.5),
    "a quarter": lambda samples: filtered(samples, 0.25),
    "a tenth, off the centre": lambda samples: filtered(samples, 0.1, 0.3),
    "two sidebands": lambda samples: filtered(samples, 0.15, 0.25) + filtered(samples, 0.15, -0.25),
    "one pole": lambda samples: lfilter([1], [1, -0.8], samples, axis=0),
}


@pytest.mark.parametrize("receiver", RECEIVERS)
@pytest.mark.parametrize(("sensors", "snapshots"), [(4, 50), (8, 50), (16, 200), (8, 10)])
def test_filtered_noise_is_no_source(receiver, sensors, snapshots):
    samples = RECEIVERS[receiver](noise(300 * snapshots, sensors))
    array = pydoa.Array.ula(sensors, 0.125)
    found = azimuths(samples, array=array, rate=None, snapshots=snapshots)
    assert np.mean([len(one) > 0 for one in found]) < 0.02


@pytest.mark.parametrize(
    ("receiver", "worth"), [("white", 50), ("half", 25.6), ("a quarter", 13.2)]
)
@pytest.mark.parametrize("level", [0, 0.3, 100])
def test_dependence_is_the_noises_and_not_a_tones(receiver, worth, level):
    pipeline = pydoa.Pipeline(settings())
    pipeline.push(RECEIVERS[receiver](noise()) + level * (wave(20, 30) + wave(-35, 0)))
    assert 0.8 * worth < pipeline.last_details()["independent"] <= 1.1 * worth


def test_a_bad_frame_leaves_no_trace_in_the_measure():
    samples, pipeline = filtered(noise(), 0.25), pydoa.Pipeline(settings())
    samples[120, 3], samples[300:400] = np.nan, 0
    assert [report.frame for report in pipeline.push(samples) if report.error] == [2]
    assert pipeline.last_details()["independent"] == pytest.approx(12.5, rel=0.2)


def test_a_device_gives_the_same_reports_across_a_gap_however_the_stream_is_cut():
    stream = settings(bandwidth=300, channel_delay=1e-4)
    samples = wave(20, 60, delay=1e-4) + 0.1 * filtered(noise(), 0.2)
    gap = Gap.of(5000, 8, "complex64")
    expected = list(pydoa.Pipeline(stream).run([samples[:900], gap, samples[900:]]))
    with Device("sim") as device:
        device.configure(stream)
        pieces = [*np.array_split(samples[:900], 13), gap, *np.array_split(samples[900:], 7)]
        assert [r.nmea() for r in device.run(pieces)] == [r.nmea() for r in expected]
    assert expected[-1].time > 6.8
