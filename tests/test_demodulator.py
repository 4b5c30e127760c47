import numpy as np
import pytest

from pydoa._native import ffi, lib
from pydoa.demodulator import Demodulator
from pydoa.reference.demodulator import Demodulator as Reference
from pydoa.settings import backends
from tools import pipeline_figures as figures

BANDS = {  # sample rate, carrier, bandwidth, pulses
    "sonar": (30e3, 6000, 205, False),
    "infrasound": (20, 1, 0.125, False),
    "nearly down to DC": (20, 1, 1.5, False),
    "nearly up to half the rate": (48e3, 23e3, 1800, False),
    "three stages": (2e6, 40e3, 1000, False),
    "beside the mains": (1000, 100, 60, False),
    "pings": (1893939, 43120, 8624, True),
    "pings in one stage": (96e3, 30e3, 6000, True),
}


def noise(length, channels, format="float32", seed=0):
    values = np.random.default_rng(seed).standard_normal((length, channels)) / 8
    return (values * (1 if format == "float32" else np.iinfo(format).max)).astype(format)


@pytest.mark.parametrize("format", ["int16", "int32", "float32"])
@pytest.mark.parametrize("name", BANDS)
def test_agrees_with_the_reference(name, format):
    rate, carrier, width, pulses = BANDS[name]
    demodulator = Demodulator(5, rate, carrier, width, format, pulses, 0.2 / rate)
    reference = Reference(rate, carrier, width, pulses, 0.2 / rate)
    samples = noise(demodulator.band.length + 20 * demodulator.band.decimation, 5, format)
    expected = reference.demodulate(samples)
    assert expected.shape == (5, 21)
    np.testing.assert_allclose(demodulator.push(samples), expected, atol=2e-5 * expected.std())
    assert demodulator.independent(50) == pytest.approx(reference.independent(50), rel=0.04)


@pytest.mark.parametrize("pulses", [False, True])
@pytest.mark.parametrize("width", [3, 200, 2400, 7000])
def test_complex_samples_agree_with_the_reference(width, pulses):
    demodulator = Demodulator(5, 10e3, 433e6, width, "complex64", pulses)
    samples = noise(demodulator.band.length + 20 * demodulator.band.decimation, 10).view("F")
    expected = Reference(10e3, 433e6, width, pulses, real=False).demodulate(samples)
    np.testing.assert_allclose(demodulator.push(samples), expected, atol=2e-5 * expected.std())
    assert demodulator.clipped(20) == ()


@pytest.mark.parametrize("backend", backends())
def test_every_back_end_and_channel_count_agrees(backend):
    samples = noise(2500, 35)
    expected = Reference(30e3, 6000, 205).demodulate(samples)
    for count in range(1, 36):
        snapshots = Demodulator(count, 30e3, 6000, 205, backend=backend).push(samples[:, :count])
        np.testing.assert_allclose(snapshots, expected[:count], atol=2e-5 * expected.std())


@pytest.mark.parametrize("name", BANDS)
def test_snapshots_do_not_depend_on_the_cuts(name):
    rate, carrier, width, pulses = BANDS[name]
    demodulator = Demodulator(3, rate, carrier, width, pulses=pulses)
    samples = noise(2 * demodulator.band.length, 3)
    whole = demodulator.push(samples)
    demodulator.reset()
    cuts = np.sort(np.random.default_rng(1).integers(len(samples), size=300))
    pieces = [demodulator.push(piece) for piece in np.split(samples, cuts)]
    assert np.array_equal(np.hstack(pieces), whole)


def test_a_tone_gives_its_own_amplitude_and_phase_even_after_a_long_time():
    cycle = np.arange(1_000_000) % 5
    tone = (0.5 * np.cos(2 * np.pi * cycle / 5 + 1.0) * 32768).round().astype("int16")[:, None]
    snapshots = Demodulator(1, 30e3, 6000, 20, "int16").push(tone)
    np.testing.assert_allclose(snapshots, 0.5 * np.exp(1j), atol=5e-5)


def test_rejection_and_flatness():
    worst = figures.rejection(np.random.default_rng(2), bands=25)
    assert worst["outside_db"] < -110
    assert worst["hum_db"] < -110
    assert worst["ripple_db"] < 0.4


def test_the_filter_for_pulses_is_short_and_rejects_as_well():
    demodulator = Demodulator(64, 192e3, 30e3, 6000, pulses=True)
    assert demodulator.band.length / 192e3 < 0.5e-3
    outside = np.concatenate([np.linspace(0, 15e3, 32), np.linspace(45e3, 96e3, 32)])
    assert figures.gain_db(demodulator, 192e3, outside).max() < -110
    assert figures.gain_db(demodulator, 192e3, np.linspace(27e3, 33e3, 64)).min() > -3.1


@pytest.mark.parametrize("pulses", [False, True])
def test_independent_count_gives_the_variance_of_the_power(pulses):
    demodulator = Demodulator(40, 1000, 200, 80, pulses=pulses)
    power = np.abs(demodulator.push(noise(30_000, 40))[:, :4000]) ** 2
    means = power.reshape(-1, 20).mean(axis=1)
    assert means.mean() ** 2 / means.var() == pytest.approx(demodulator.independent(20), rel=0.06)
    assert demodulator.independent(1) == 1


def test_memory_stays_small_at_any_ratio():
    assert Demodulator(4, 10e6, 1e6, 1.0).workspace_bytes < 12_000
    with pytest.raises(ValueError, match="limit"):
        Demodulator(4, 10e6, 1e6, 0.5)


def clipped_channels(samples, bits=None):
    demodulator = Demodulator(samples.shape[1], 30e3, 6000, 205, samples.dtype.name, bits=bits)
    return demodulator.clipped(demodulator.push(samples).shape[1])


@pytest.mark.parametrize("format", ["int16", "int32", "float32"])
def test_clipping_is_found_at_any_level_and_on_either_side(format):
    samples = noise(6000, 8, format)
    level = samples.std().astype(format)
    samples[:, 1] = samples[:, 1].clip(-level, level)
    samples[:, 4] = samples[:, 4].clip(-level, None)
    samples[:, 6] = level  # stuck, which is not clipped
    assert clipped_channels(samples) == (1, 4)


def test_clipping_at_full_scale_is_found_on_all_channels_at_once():
    samples = (noise(6000, 4) * 4 * 32768).clip(-32768, 32767).astype("int16")
    assert clipped_channels(samples) == (0, 1, 2, 3)


@pytest.mark.parametrize("steps", [0, 0.3, 1, 3, 30])
@pytest.mark.parametrize("amplitude", [0, 100, 20_000])
def test_a_periodic_or_coarse_signal_is_not_clipped(amplitude, steps):
    rng = np.random.default_rng(3)
    tone = amplitude * np.cos(2 * np.pi * np.arange(60_000)[:, None] / 5 + rng.uniform(0, 7, 24))
    samples = (tone + steps * rng.standard_normal(tone.shape)).round().astype("int16")
    assert clipped_channels(samples) == ()


@pytest.mark.parametrize("format", ["int16", "int32", "float32"])
@pytest.mark.parametrize("rails", [(0, 4095), (-2048, 2047), (-700, 1500)])
@pytest.mark.parametrize("gain", [1.5, 10])
def test_clipping_is_found_when_every_channel_clips_below_full_scale(format, rails, gain):
    rng = np.random.default_rng(4)
    tone = np.cos(2 * np.pi * np.arange(6000)[:, None] / 5 + rng.uniform(0, 7, 4))
    volts = np.mean(rails) + gain * np.ptp(rails) / 2 * tone + rng.normal(0, 3, tone.shape)
    assert clipped_channels(volts.round().clip(*rails).astype(format)) == (0, 1, 2, 3)


@pytest.mark.parametrize("middle", [0, 2048])
def test_with_the_bits_a_touch_of_the_rails_is_found_and_full_scale_is_1(middle):
    counts = noise(30_000, 4) * [4, 18, 4, 0.02] * 512
    counts = (counts.round().clip(-2048, 2047) + middle).astype("int16")
    assert clipped_channels(counts, bits=12) == (1,)
    tone = middle + 1024 * np.cos(2 * np.pi * np.arange(9000)[:, None] / 5)
    demodulator = Demodulator(1, 30e3, 6000, 205, "int16", bits=12)
    np.testing.assert_allclose(
        demodulator.push(tone.round().astype("uint32" if middle else "int64")), 0.5, atol=1e-3
    )
    with pytest.raises(ValueError, match="4096, which is no count of 12 bits"):
        demodulator.push([[4096]])


@pytest.mark.parametrize("amplitude", [30, 100, 300, 1000])
def test_a_faint_channel_with_few_values_is_not_clipped(amplitude):
    rng = np.random.default_rng(5)
    for _ in range(20):
        tone = np.cos(2 * np.pi * np.arange(9000)[:, None] / 5 + rng.uniform(0, 7, 4))
        samples = amplitude * (tone + rng.normal(0, 0.05, tone.shape)) * [1, 1, 0.01, 1]
        assert clipped_channels(samples.round().astype("int16")) == ()


def test_clipping_is_forgotten_once_it_has_left_the_filter():
    samples = noise(30_000, 4)
    samples[:3000, 2] = samples[:3000, 2].clip(-0.1, 0.1)
    assert clipped_channels(samples) == (2,)
    demodulator = Demodulator(4, 30e3, 6000, 205)
    demodulator.push(samples)
    assert demodulator.clipped(50) == ()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((4, 30e3, 16e3, 100), "half the sample rate, 15000 Hz"),
        ((4, 30e3, 1000, 2000), "band of 2000 Hz"),
        ((4, 30e3, 6000, 0), "does not fit"),
        ((4, np.nan, 6000, 100), "argument"),
        ((0, 30e3, 6000, 100), "argument"),
        ((2000, 30e3, 6000, 100), "limit"),
        ((4, 30e3, 6000, 100, "frames"), "format"),
        ((4, 30e3, 6000, 100, "int16", False, 1.0), "argument"),
        ((4, 30e3, 6000, 100, "int16", False, 0.0, "helium"), "back end"),
    ],
)
def test_bad_settings_name_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Demodulator(*arguments)


def test_bad_blocks_name_the_cause():
    demodulator = Demodulator(4, 30e3, 6000, 100, "int16")
    with pytest.raises(ValueError, match=r"\(samples, channels\)"):
        demodulator.push(np.zeros((4, 100), "int16"))
    with pytest.raises(ValueError, match="int32 but the format is int16"):
        demodulator.push(np.zeros((100, 4), "int32"))


def test_blocks_may_be_misaligned_strided_or_big_endian():
    samples = noise(3000, 4, "int32")
    shifted = np.frombuffer(b"-" + samples.tobytes(), "int32", offset=1).reshape(-1, 4)
    blocks = samples, shifted, np.asfortranarray(samples), samples.astype(">i4")
    plain, *others = (Demodulator(4, 30e3, 6000, 205, "int32").push(block) for block in blocks)
    assert all(np.array_equal(other, plain) for other in others)


def test_memory_may_be_misaligned_but_not_short():
    config = ffi.new("doa_demodulator_config *", [3, lib.DOA_FORMAT_INT16, 30e3, 6000, 200])
    size, handle = ffi.new("size_t *"), ffi.new("doa_demodulator **")
    assert lib.doa_demodulator_size(config, size, ffi.NULL) == lib.DOA_OK
    memory = ffi.new("char[]", size[0] + 1)
    assert lib.doa_demodulator_init(config, memory, size[0] - 1, handle) == lib.DOA_ERROR_WORKSPACE
    assert lib.doa_demodulator_init(config, memory + 1, size[0], handle) == lib.DOA_OK
    assert lib.doa_demodulate(handle[0], ffi.NULL, 1, size, ffi.NULL) == lib.DOA_ERROR_ARGUMENT
