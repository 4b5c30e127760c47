"""pydoa.Device gives what a pipeline in this process gives, whatever the link does."""

import fcntl
import itertools
import os
import socket
import subprocess
import threading
from contextlib import closing, suppress

import numpy as np
import pytest
import serial
from links import Damage, Meddled, Rebooting
from serial.rfc2217 import PortManager

import pydoa
from pydoa._native import ffi
from pydoa.link import Device, LinkError
from pydoa.link.ports import SIMULATOR, Port
from pydoa.link.wire import TAGS
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import Scene, benchmark

TIOCGEXCL = 0x80045440  # Linux's, which Python does not name
SCENE = benchmark()
SETTINGS = Settings(SCENE.array, frequency=SCENE.frequency)
FRAMES = SCENE.frames(np.random.default_rng(0), 40).astype(np.complex64)
SMALL = Scene(pydoa.Array.ura(2, 2, 0.025), 20, -10, frequency=30_000, snr_db=30)


def here(settings=SETTINGS, **more):
    return Pipeline(PipelineSettings(settings, "frames", **more))


def summary(report):
    found = report.sources
    return report.frame, report.sample, report.status, found.dead, found.clipped, len(found)


def assert_same(reports, expected, degrees=1e-3):
    reports, expected = list(reports), list(expected)
    assert expected
    assert list(map(summary, reports)) == list(map(summary, expected))
    for name, tolerance in ("azimuth", degrees), ("elevation", degrees), ("power", degrees / 10):
        got, wanted = (
            np.concatenate([getattr(report.sources, name) for report in side])
            for side in (reports, expected)
        )
        np.testing.assert_allclose(got, wanted, atol=tolerance)


@pytest.fixture
def device():
    with pydoa.Device("sim") as device:
        device.configure(SETTINGS)
        yield device


def test_the_handshake_and_the_timing(device):
    assert device.capabilities.name == "simulator"
    assert {"auto", "hybrid"} <= set(device.capabilities.methods)
    assert device.workspace_bytes == PipelineSettings(SETTINGS, "frames").workspace_bytes
    assert len(device.estimate(FRAMES[0]).sources) == 4
    assert 0 < device.cost.seconds < 10
    assert device.cost.instructions is None


def test_frames_covariances_and_a_bad_frame(device):
    frames, pipeline = FRAMES[:6].copy(), here()
    frames[2, 0, 0], frames[3], frames[4, 7] = np.nan, 0, 0
    reports = list(device.frames(frames))
    assert_same(reports, map(pipeline.estimate, frames))
    assert "NaN" in reports[2].error
    assert reports[4].sources.dead == (7,)
    matrix = FRAMES[0] @ FRAMES[0].conj().T / 50
    assert_same(
        [device.estimate_covariance(matrix, 50)], [pipeline.estimate_covariance(matrix, 50)]
    )


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_int16_frames_take_half_the_bytes(device, scale):
    frames, before = scale * FRAMES[:9], device.statistics.sent
    frames[7], frames[8, 3, 3] = 0, np.inf
    reports = list(device.frames(frames, int16=True))
    assert device.statistics.sent - before < 0.65 * frames.nbytes
    for report, expected in zip(reports, map(here().estimate, frames), strict=True):
        assert summary(report) == summary(expected)
        np.testing.assert_allclose(report.sources.azimuth, expected.sources.azimuth, atol=0.01)
        np.testing.assert_allclose(report.sources.power, expected.sources.power, rtol=1e-3)


def test_every_member_of_the_configuration_has_a_tag():
    members = {
        name for kind in ("config", "pipeline_config") for name in dir(ffi.new(f"doa_{kind} *"))
    }
    assert members - set(TAGS) == {"estimator", "sensor_count", "model_bytes"}


def test_every_setting_reaches_the_device(device):
    rng = np.random.default_rng(1)
    gains, order = np.exp(1j * rng.uniform(-1, 1, 24)), rng.permutation(26)[:24]
    frames = rng.standard_normal((3, 26, 100)).view(complex) * 0.01
    frames[:, order] += gains[:, None] * FRAMES[:3]
    noise = rng.standard_normal((26, 800)).view(complex) * rng.uniform(0.7, 1.4, (26, 1))
    settings = Settings(
        pydoa.Array(SCENE.array.positions, facing=(-1, 0, 0)),
        frequency=6000,
        speed=1490,
        method="dichotomy",
        grid_step=3,
        max_sources=5,
        false_alarm=0.01,
        azimuth=(170, -100),
        elevation=(-60, 60),
        mounting=(10, 5, -3),
        channels=order,
        channel_count=26,
        exclude=[5],
        calibration=gains,
        noise=noise,
    )
    device.configure(settings)
    reports = list(device.frames(frames))
    assert_same(reports, map(here(settings).estimate, frames))
    assert all(0 < len(report.sources) < 4 for report in reports)


def test_speed_and_calibration_change_in_mid_stream_and_outlast_a_restart():
    port, pipeline, gains = Rebooting(lambda _: False), here(), np.exp(0.3j * np.arange(24))
    with Device(port) as device:
        device.configure(SETTINGS)
        stream = device.frames(FRAMES[:4])
        assert_same([next(stream)], [pipeline.estimate(FRAMES[0])])
        expected = [pipeline.estimate(FRAMES[1])]  # it was on its way already
        for engine in device, pipeline:
            engine.set_speed(1450)
            engine.calibrate(gains)
        port.reboot()
        assert_same(stream, expected + [pipeline.estimate(frame) for frame in FRAMES[2:4]])
        for engine in device, pipeline:
            engine.calibrate(None)
        with pytest.raises(ValueError):
            device.set_speed(340)
        port.reboot()
        assert_same([device.estimate(FRAMES[5])], [pipeline.estimate(FRAMES[5])])
        assert device.statistics.restarts == 2


def recording(kind, **more):
    samples = SMALL.samples(np.random.default_rng(2), 100_000, 0.3, 2000) / 16
    if more.get("pings"):
        burst = (np.arange(len(samples)) % 5000 // 400 == 5)[:, None]
        tone = SMALL.samples(np.random.default_rng(3), 100_000, 0.3, 2000, tones=[0]) / 4
        samples = np.where(burst, tone, 0) + np.random.default_rng(4).normal(0, 3e-3, tone.shape)
    if kind == "complex64":
        samples = SMALL.snapshots(np.random.default_rng(2), 2020).T
    elif kind != "float32":
        samples = samples * np.iinfo(kind).max
    settings = PipelineSettings(Settings(SMALL.array, frequency=30_000), kind, 100_000, **more)
    return settings, samples.astype(kind)


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("int16", {"track": True}),
        ("int16", {"pings": True}),
        ("int32", {"snapshots": 20, "overlap": 19, "bandwidth": 1000}),
        ("float32", {"channel_delay": 2e-7}),
        ("complex64", {}),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_samples_give_the_pipelines_reports(kind, more, restarts):
    settings, samples = recording(kind, **more)
    port = Rebooting(lambda _: False)

    def blocks():
        for index, block in enumerate(np.array_split(samples, 37)):
            if restarts and index in (0, 11, 12, 30):
                port.reboot()
            yield block

    with Device(port) as device:
        device.configure(settings)
        reports, expected = list(device.run(blocks())), list(Pipeline(settings).run([samples]))
    assert len(expected) > 5
    assert_same(reports, expected, 0.01)
    if more.get("track") and restarts:
        assert [track.id for track in reports[-1].tracks] > [1]
    else:
        assert [report.tracks for report in reports] == [report.tracks for report in expected]


@pytest.mark.parametrize(
    ("count", "spacing"), [(10_000, 50_000), (200, 2000), (3, 300)], ids=["rare", "often", "dire"]
)
def test_a_damaging_link_loses_doubles_and_falsifies_nothing(count, spacing):
    down, up = Damage(spacing, 1), Damage(min(spacing, 3000), 2)
    pipeline = here()
    expected = [pipeline.estimate(frame).sources.azimuth.tolist() for frame in FRAMES]
    with Device(Meddled(down, up)) as device:
        device.configure(SETTINGS)
        reports = device.frames(itertools.islice(itertools.cycle(FRAMES), count))
        got = [(report.frame, report.sample, report.sources.azimuth.tolist()) for report in reports]
        dropped = device.dropped()
    # The sample index is the device's own count, so it shows a frame that was run twice.
    assert got == [(n, 50 * n, expected[n % len(FRAMES)]) for n in range(count)]
    assert min(down.faults, up.faults) > count / 10
    assert all(dropped[cause] for cause in ("framing", "checksum", "order", "repeat"))


@pytest.mark.report("pyserial 729")
def test_reboots_with_boot_text_in_the_handshake_and_in_mid_stream():
    with Device(Rebooting(lambda write: write in (1, 2, 10, 12, 25, 40))) as device:
        device.configure(SETTINGS)
        assert_same(device.frames(FRAMES), map(here().estimate, FRAMES))
        assert device.statistics.restarts >= 3


def test_a_device_that_always_restarts_is_given_up():
    class Crashing(Rebooting):
        def write(self, data):
            self.at = lambda _: len(data) > 1000 or self.writes > 500
            super().write(data)

    with Device(Crashing(None)) as device:
        device.configure(SETTINGS)
        device.port.at = None
        with pytest.raises(LinkError, match="restarts again and again"):
            device.estimate(FRAMES[0])


@pytest.mark.report("pyserial 182")
def test_replies_may_trickle_but_noise_does_not_extend_the_time_out():
    held = bytearray()

    class Trickling(Port):
        def read(self, wait):
            held.extend(super().read(0 if held else wait))
            return bytes([held.pop(0)]) if held else b""

    with Device(Trickling("sim", 115200, 10)) as device:
        device.configure(SETTINGS)
        assert_same(device.frames(FRAMES[:3]), map(here().estimate, FRAMES[:3]))
    with pytest.raises(LinkError, match=r"not answered for 1 s; \d+ bytes came.*baud rate"):
        Device(Meddled(up=lambda _: b"U"), timeout=1)


def test_a_device_that_comes_back_after_an_error_goes_on():
    port, pipeline = Meddled(), here()
    with Device(port, timeout=1) as device:
        device.configure(SETTINGS)
        port.down = lambda _: b""
        for frame in FRAMES[:2]:  # the second time, it is the new handshake that fails
            pipeline.estimate(frame)
            with pytest.raises(LinkError, match="not answered"):
                device.estimate(frame)
        port.down = bytes
        assert_same([device.estimate(FRAMES[2])], [pipeline.estimate(FRAMES[2])])


@pytest.mark.parametrize(
    ("port", "message"),
    [
        ("sim:sleep 60", "not answered for 1 s; check its power"),
        ("loop://", "bytes came, but no reply"),
        ("sim:sh -c 'echo out of order >&2'", "has stopped:\nout of order"),
        ("/dev/no-such-port", "cannot open the port /dev/no-such-port"),
        ("nonsense://x", "cannot open the port"),
        ("sim:no-such-program", "cannot open the port"),
        ("qemu:", "name the image"),
        (f"qemu:{__file__}", "not an ELF image"),
    ],
)
def test_a_port_without_a_device_gives_a_clear_error(port, message):
    with pytest.raises((LinkError, ValueError), match=message):
        Device(port, timeout=1)


@pytest.fixture
def simulator():
    """One that runs on its own, and the path of its pseudo-terminal."""
    with subprocess.Popen([SIMULATOR], stdout=subprocess.PIPE, text=True) as process:
        yield process, process.stdout.readline().strip()
        process.kill()


def test_a_device_path_is_held_exclusively_and_serves_host_after_host(simulator):
    for _ in range(2):
        with Device(simulator[1]) as device:
            device.configure(SETTINGS)
            assert next(device.frames(FRAMES)).frame == 0  # and a reply is left behind
            with pytest.raises(LinkError, match="lock"):
                Device(simulator[1])


def test_a_held_port_keeps_out_programs_that_ask_for_no_lock(simulator):
    def is_exclusive():
        return int.from_bytes(fcntl.ioctl(other, TIOCGEXCL, bytes(4)), "little")

    with os.fdopen(os.open(simulator[1], os.O_RDONLY | os.O_NOCTTY)) as other:
        with Device(simulator[1]):
            assert is_exclusive()
        assert not is_exclusive()


@pytest.mark.report("pyserial 86")
def test_an_unplugged_device_ends_in_an_error_after_the_earlier_results(simulator):
    process, path = simulator
    reports = []
    with Device(path) as device, pytest.raises(LinkError, match="unplugged"):
        device.configure(SETTINGS)
        for report in device.frames(FRAMES):
            reports.append(report)
            if len(reports) == 5:
                process.kill()
                process.wait()
    assert len(reports) >= 5
    assert_same(reports, map(here().estimate, FRAMES[: len(reports)]))


def test_a_socket_url():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                subprocess.run([SIMULATOR, "-"], stdin=connection, stdout=connection, timeout=60)

        (thread := threading.Thread(target=serve)).start()
        with Device(f"socket://127.0.0.1:{server.getsockname()[1]}") as device:
            device.configure(SETTINGS)
            assert_same(device.frames(FRAMES), map(here().estimate, FRAMES))
        thread.join()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial")
def test_an_rfc2217_url():
    def serve():
        simulated = Port("sim", 115200, 10)
        with server.accept()[0] as connection, closing(simulated), suppress(ConnectionError):
            connection.setblocking(False)
            manager = PortManager(serial.serial_for_url("loop://"), connection.makefile("wb", 0))
            while True:
                with suppress(BlockingIOError):
                    if not (data := connection.recv(4096)):
                        return
                    simulated.write(b"".join(manager.filter(data)))
                if answer := simulated.read(0.002):
                    connection.sendall(b"".join(manager.escape(answer)))

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=serve)).start()
        with Device(f"rfc2217://127.0.0.1:{server.getsockname()[1]}") as device:
            device.configure(SETTINGS)
            assert_same(device.frames(FRAMES[:2]), map(here().estimate, FRAMES[:2]))
        thread.join()


def test_the_next_frame_is_sent_before_the_last_is_answered(device):
    for read_ahead, expected in (True, 2), (False, 1):
        device.read_ahead, frames = read_ahead, iter(FRAMES)
        next(device.frames(frames))
        assert len(FRAMES) - len(list(frames)) == expected


def test_results_that_are_due_come_before_the_sources_error(device):
    reports = []
    with pytest.raises(ValueError, match="transpose"):
        reports.extend(device.frames([*FRAMES[:3], FRAMES[3].T]))
    assert len(reports) == 3


def test_misuse_is_named(device):
    with pytest.raises(ValueError, match="takes estimate"):
        device.run([])
    with pytest.raises(ValueError, match="must be positive"):
        Device("sim", timeout=0)
    with Device("sim") as fresh, pytest.raises(ValueError, match="call configure first"):
        fresh.estimate(FRAMES[0])
