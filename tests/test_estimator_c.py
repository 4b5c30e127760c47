"""The estimator's C interface as firmware calls it: memory, statuses and changes at run time."""

import numpy as np
import pytest

from pydoa import Settings, Sources
from pydoa._native import ffi, lib
from pydoa.simulate import benchmark

SCENE = benchmark(snr_db=30)


class Firmware:
    """An estimator in buffers of the exact size, which start at any offset."""

    def __init__(self, offset=0, scene=SCENE, **settings):
        self.config = Settings(scene.array, frequency=6000, **settings).to_c()
        sizes, made = ffi.new("size_t[2]"), ffi.new("doa_estimator **")
        assert lib.doa_estimator_size(self.config, sizes, sizes + 1) == lib.DOA_OK
        self.memory = [np.full(offset + size, 0xFF, np.uint8) for size in sizes]
        self.tables, self.scratch = (ffi.from_buffer(each[offset:]) for each in self.memory)
        assert lib.doa_estimator_init(self.config, self.tables, sizes[0], made) == lib.DOA_OK
        self.estimator, self.result = made[0], ffi.new("doa_result *")

    def frame(self, snapshots):
        self.data = np.ascontiguousarray(snapshots.T, np.complex64)
        return ffi.new("doa_frame *", [ffi.from_buffer("doa_complex[]", self.data), len(self.data)])

    def call(self, frame, short=0):
        return lib.doa_estimate(
            self.estimator, frame, self.scratch, len(self.scratch) - short, self.result
        )

    def azimuths(self, snapshots):
        assert self.call(self.frame(snapshots)) == lib.DOA_OK
        return np.sort(Sources.from_c(self.result).azimuth)


@pytest.fixture
def snapshots():
    return SCENE.snapshots(np.random.default_rng(0))


@pytest.mark.report("kissfft 40")
@pytest.mark.parametrize("method", ["auto", "dichotomy", "zoom-fft"])
@pytest.mark.parametrize("offset", [0, 1, 3, 17, 63])
@pytest.mark.usefixtures("fft")
def test_memory_may_be_misaligned_but_not_one_byte_short(snapshots, method, offset):
    firmware, made = Firmware(offset, method=method), ffi.new("doa_estimator **")
    assert firmware.azimuths(snapshots) == pytest.approx(SCENE.azimuth, abs=0.05)
    assert firmware.call(firmware.frame(snapshots), short=1) == lib.DOA_ERROR_WORKSPACE
    assert firmware.result.count == 0
    for size in 10, len(firmware.tables) - 1:
        status = lib.doa_estimator_init(firmware.config, firmware.tables, size, made)
        assert (status, made[0]) == (lib.DOA_ERROR_WORKSPACE, ffi.NULL)


def test_an_estimate_changes_neither_the_frame_nor_the_tables(snapshots):
    firmware = Firmware()
    tables, first = firmware.memory[0].copy(), firmware.azimuths(snapshots)
    assert np.array_equal(firmware.data, snapshots.T.astype(np.complex64))
    firmware.azimuths(snapshots[::-1, :3])
    assert np.array_equal(firmware.memory[0], tables)
    assert np.array_equal(firmware.azimuths(snapshots), first)


def test_the_speed_and_the_calibration_change_in_place():
    firmware, gains = Firmware(), np.exp(1j * np.arange(24) ** 2).astype(np.complex64)
    snapshots = gains[:, None] * benchmark(speed=1420, snr_db=30).snapshots(
        np.random.default_rng(1)
    )
    calibration = ffi.from_buffer("doa_complex[]", gains)
    assert lib.doa_estimator_set_speed(firmware.estimator, 1420) == lib.DOA_OK
    assert lib.doa_estimator_set_calibration(firmware.estimator, calibration) == lib.DOA_OK
    gains[3] = 0
    assert lib.doa_estimator_set_speed(firmware.estimator, 340) == lib.DOA_ERROR_ARGUMENT
    assert (
        lib.doa_estimator_set_calibration(firmware.estimator, calibration)
        == lib.DOA_ERROR_CALIBRATION
    )
    assert firmware.azimuths(snapshots) == pytest.approx(SCENE.azimuth, abs=0.05)


@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        ("sensor_count", 1, "ARGUMENT"),
        ("sensor_count", 5000, "LIMIT"),
        ("positions", ffi.NULL, "ARGUMENT"),
        ("positions", ffi.new("float[72]"), "COINCIDENT_SENSORS"),
        ("positions", ffi.new("float[72]", [np.nan]), "NOT_FINITE"),
        ("frequency", np.nan, "ARGUMENT"),
        ("speed", np.inf, "NOT_FINITE"),
        ("method", 99, "ARGUMENT"),
        ("backend", 99, "BACKEND"),
        ("sources", 24, "TOO_MANY_SOURCES"),
        ("false_alarm", -1, "ARGUMENT"),
        ("azimuth", [5, 5], "FIELD_OF_VIEW"),
        ("elevation", [np.nan, 5], "FIELD_OF_VIEW"),
        ("channel_count", 23, "CHANNELS"),
        ("channels", ffi.new("int16_t[24]"), "CHANNELS"),
        ("channels", ffi.new("int16_t[]", [-1] * 24), "CHANNELS"),
    ],
)
def test_a_bad_configuration_gives_its_status(field, value, status):
    config, sizes = Settings(SCENE.array, frequency=6000).to_c(), ffi.new("size_t[2]")
    setattr(config, field, value)
    assert lib.doa_estimator_size(config, sizes, sizes + 1) == getattr(lib, f"DOA_ERROR_{status}")


def test_null_and_bad_frames_give_a_status(snapshots):
    firmware, null, refused = Firmware(), ffi.NULL, lib.DOA_ERROR_ARGUMENT
    for field, value, status in [
        ("snapshots", null, refused),
        ("snapshot_count", 0, refused),
        ("snapshot_count", 2**30, lib.DOA_ERROR_LIMIT),
        ("rate", np.nan, refused),
    ]:
        frame = firmware.frame(snapshots)
        setattr(frame, field, value)
        assert firmware.call(frame) == status
    assert firmware.call(null) == refused
    assert lib.doa_estimate(null, null, null, 0, null) == refused
    assert lib.doa_estimate_covariance(null, null, 1, null, 0, null) == refused
    assert (
        lib.doa_estimate_covariance(firmware.estimator, null, 1, null, 0, firmware.result)
        == refused
    )
    assert lib.doa_waveforms(null, null, null, null, 0, null) == refused
    assert lib.doa_alias(null, null, 0, null) == refused
    assert lib.doa_estimator_init(null, null, 0, null) == refused
