"""A live device gives what `estimate` gives of the same samples, and counts what is lost."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
import soundfile
from links import BOOT_TEXT, Damage, Meddled
from test_stream import assert_agree

import pydoa
from pydoa.demodulator import Gap
from pydoa.files import Recording, heard, open_recording
from pydoa.files.gaps import mended
from pydoa.link import LinkError, Listener, ports
from pydoa.link import listener as listener_module
from pydoa.link.adc import write_played
from pydoa.link.channel import Channel, Restarted
from pydoa.link.ports import Port, Unplugged
from pydoa.pipeline import Pipeline, PipelineSettings
from tools.builds import build

pytestmark = pytest.mark.filterwarnings("default")

RATE, CARRIER, AZIMUTH = 48_000, 6000, 20
ARRAY = pydoa.Array.ura(2, 2, 0.1)
SETTINGS = pydoa.Settings(ARRAY, frequency=CARRIER)
SQUARE = f"--array ura:2x2:0.1 --frequency {CARRIER}"


def sound(seconds, pings=False, rate=RATE, carrier=CARRIER, array=ARRAY, seed=0):
    """A tone from AZIMUTH, or a 10 ms ping of it in the middle of each half second."""
    toward = np.cos(np.radians(AZIMUTH)), np.sin(np.radians(AZIMUTH)), 0
    time = np.arange(round(seconds * rate))[:, None] / rate + array.positions @ toward / 1500
    envelope = np.clip((0.005 - abs(time % 0.5 - 0.25)) / 1e-4, 0, 1) if pings else 1
    noise = np.random.default_rng(seed).normal(0, 100, time.shape)
    return np.rint(10_000 * envelope * np.cos(2 * np.pi * carrier * time) + noise).astype(np.int16)


def playing(samples, rate=RATE, repeats=1):
    def pieces():
        return iter([samples] * repeats)

    length, channels = samples.shape
    return Recording("sound", [], samples.dtype.name, channels, length * repeats, rate, pieces)


def results(done):
    return list(map(json.loads, done.stdout.splitlines()))


def gaps_of(path):
    head, *gaps = map(json.loads, heard.notes_path(Path(path)).read_text().splitlines())
    assert head["version"] == 1
    return [(gap["sample"], gap["missing"]) for gap in gaps]


def assert_no_wrong_bearing(reports, least):
    found = [(r.sources.azimuth[0], r.sources.azimuth_std[0]) for r in reports if len(r.sources)]
    assert len(found) >= least
    assert all(abs(azimuth - AZIMUTH) < max(1, 6 * error) for azimuth, error in found)


@pytest.mark.parametrize("where", ["", "--on-host"])
@pytest.mark.parametrize(
    ("subtype", "options"),
    [
        ("PCM_16", "--track"),
        ("PCM_24", "--snapshots 2 --overlap 1 --sources 1 --bandwidth 3000"),
        ("FLOAT", "--pings --track"),
        ("PCM_16", "--channels 3,2,1,0 --rate 48010"),
    ],
)
def test_listen_gives_the_answers_of_estimate_and_the_samples(cli, where, subtype, options):
    pings = "--pings" in options
    soundfile.write("a.wav", sound(2 if pings else 0.3, pings) / 2**15, RATE, subtype)
    line = f"{SQUARE} {options} --format json"
    done = cli(f"listen --port sim --adc a.wav --record b.wav {line} {where}")
    expected = results(cli(f"estimate a.wav {line}"))
    assert len(expected) >= 4 and expected[0]["sources"]
    assert_agree(results(done), expected)
    assert "lost: nothing" in done.stderr
    np.testing.assert_array_equal(soundfile.read("b.wav")[0], soundfile.read("a.wav")[0])
    assert_agree(results(cli(f"estimate b.wav {line}")), expected)


@pytest.mark.parametrize("link", ["uart", "semihosting"])
def test_an_emulated_m4f_gives_the_answers_of_estimate(cli, program, link):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    image = build("cortex-m4f", "CMAKE_COMPILE_WARNING_AS_ERROR=ON") / f"{link}.elf"
    soundfile.write("a,b.wav", sound(0.5), RATE)
    line = f"{SQUARE} --track --format json"
    done = cli(f"listen --port qemu:{image} --timeout 60 --adc a,b.wav --record c.wav {line}")
    assert_agree(results(done), results(cli(f"estimate a,b.wav {line}")))
    np.testing.assert_array_equal(soundfile.read("c.wav", dtype="int16")[0], sound(0.5))


def test_the_simulator_over_pipes_as_on_windows(monkeypatch):
    monkeypatch.setattr(ports, "HAS_TERMINALS", False)
    with Listener("sim", adc=playing(sound(1))) as listener:
        assert_no_wrong_bearing(listener.run(SETTINGS, on_host=True), 40)
    with pytest.raises(LinkError, match="has stopped:\nout of order"):
        pydoa.Device("sim:sh -c 'echo out of order >&2'")


def test_seconds_end_the_run_and_the_recording_says_when_it_began(cli):
    soundfile.write("a.wav", sound(1), RATE)
    soundfile.write("short.wav", sound(1)[:12_000], RATE)
    before = datetime.now(timezone.utc).timestamp()
    done = cli(
        f"listen --port sim --adc a.wav {SQUARE} --seconds 0.25 --record b.wav --format json"
    )
    assert_agree(results(done), results(cli(f"estimate short.wav {SQUARE} --format json")))
    with soundfile.SoundFile("b.wav") as file:
        start = datetime.strptime(file.date, "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
        assert file.frames == 12_000
    assert before - 0.26 < start < datetime.now(timezone.utc).timestamp()


def test_an_earlier_recording_is_never_lost(cli):
    soundfile.write("a.wav", sound(0.1), RATE)
    Path("b.wav").write_text("a dive")
    line = f"listen --port sim --adc a.wav {SQUARE} --record b.wav"
    cli(f"{line} --frequency 30000", status=1)
    assert Path("b.wav").read_text() == "a dive"
    assert "the earlier b.wav is now b.1.wav" in cli(line).stderr
    assert "b.2.wav" in cli(line).stderr
    assert Path("b.1.wav").read_text() == "a dive" and gaps_of("b.2.wav") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--port sim", "has no ADC: give it a recording"),
        ("--port loop:// --adc a.wav", "only a simulated port"),
        ("--port sim --adc iq.npy", "real samples at a known rate"),
        ("--port sim --adc a.wav --record a.wav", "also an input"),
        ("--port sim --adc a.wav --record b.flac", "must end in .wav"),
        ("--port sim --adc a.wav --record no/b.wav", "a folder that exists"),
        ("--port sim --adc a.wav --on-host --baud 115200", r"carry these channels at 1,2"),
        ("--port sim --adc a.wav --baud 9600", "frames that are 12 times as long"),
        ("--port 'sim:sleep 60' --timeout 0.3", "has not answered"),
    ],
)
def test_what_cannot_work_is_named(cli, options, message):
    soundfile.write("a.wav", sound(0.1), RATE)
    np.save("iq.npy", np.ones((4, 100), complex))
    assert message in cli(f"listen {options} {SQUARE}", status=1).stderr


def test_settings_for_other_channels_are_refused():
    other = pydoa.Settings(pydoa.Array.ula(3, 0.1), frequency=CARRIER)
    refusal = pytest.raises(ValueError, match="4 channels of int16 at 48,000 Hz, but")
    with Listener("sim", adc=playing(sound(0.1))) as listener, refusal:
        next(listener.run(other))


@pytest.mark.parametrize("options", ["--record b.wav", "--on-host"])
def test_a_slow_line_gets_the_samples_around_each_ping(cli, options):
    samples = sound(3, pings=True) // 8 + 2048  # as an unsigned ADC of 12 bits gives them
    soundfile.write("a.wav", samples, RATE)
    line = f"{SQUARE} --pings --format json"
    done = cli(f"listen --port sim --baud 115200 --adc a.wav {line} {options}")
    assert "only those around pings" in done.stderr and "lost: nothing" in done.stderr
    expected = results(cli(f"estimate a.wav {line}"))
    heard_again = [results(cli(f"estimate b.wav {line}"))] if "b.wav" in options else []
    for got in [results(done), *heard_again]:
        assert [p["time"] for p in got] == pytest.approx([p["time"] for p in expected], abs=1e-4)
        assert [p["sources"][0]["azimuth"] for p in got] == pytest.approx([AZIMUTH] * 6, abs=0.5)
    if heard_again:
        kept = soundfile.read("b.wav", dtype="int16")[0]
        rows = np.flatnonzero(kept.any(axis=1))
        np.testing.assert_array_equal(kept[rows], samples[rows])
        assert 8 * len(rows) < 3 * 11_520


@pytest.mark.parametrize("on_host", [False, True])
def test_a_damaged_line_gives_counted_gaps_and_no_wrong_bearing(tmp_path, on_host):
    samples, damage = sound(10), Damage(30_000, 1)
    with Listener(Meddled(Damage(2000, 2), damage, adc=playing(samples))) as listener:
        reports = list(listener.run(SETTINGS, on_host=on_host, record=tmp_path / "b.wav"))
    assert_no_wrong_bearing(reports, 300)
    assert np.all(np.diff([report.sample for report in reports]) > 0)
    losses, gaps = listener.losses, gaps_of(tmp_path / "b.wav")
    assert (losses.gaps, losses.samples) == (len(gaps), sum(missing for _, missing in gaps))
    assert damage.faults > 100 and losses.packets >= losses.gaps > 50
    expected = samples.copy()
    for first, missing in gaps:
        expected[first : first + missing] = 0
    np.testing.assert_array_equal(soundfile.read(tmp_path / "b.wav", dtype="int16")[0], expected)
    if on_host:
        settings = PipelineSettings(SETTINGS, "int16", RATE)
        pieces = mended(open_recording(tmp_path / "b.wav", 4).pieces(), settings)
        again = list(Pipeline(settings).run(pieces))
        assert [report.sample for report in again] == [report.sample for report in reports]
    else:
        frames = list(Pipeline(PipelineSettings(SETTINGS, "int16", RATE)).run([samples]))
        assert len(reports) + losses.reports == len(frames)


@pytest.mark.parametrize("on_host", [False, True])
def test_samples_that_the_adc_loses_are_counted(on_host):
    samples = sound(1)
    pieces = [samples[:12_800], Gap.of(2**31 + 7, 4, "int16"), samples[20_000:]]
    settings = PipelineSettings(SETTINGS, "int16", RATE)
    with Listener("sim", adc=replace(playing(samples), pieces=pieces.__iter__)) as listener:
        reports = list(listener.run(settings, on_host=on_host))
    assert [r.nmea() for r in reports] == [r.nmea() for r in Pipeline(settings).run(pieces)]
    assert listener.losses.samples == 2**31 + 7


def test_frames_that_the_device_has_no_time_for_are_counted(monkeypatch):
    monkeypatch.setattr(listener_module, "_queue", lambda *_: 1)
    samples = sound(0.1)
    settings = PipelineSettings(SETTINGS, "int16", RATE, bandwidth=3000, snapshots=2)
    with Listener("sim", adc=playing(samples)) as listener:
        reports = list(listener.run(settings))
    assert listener.losses.overruns > len(reports) > 10
    assert len(reports) + listener.losses.overruns == len(list(Pipeline(settings).run([samples])))


class Restarting(Port):
    """A simulator that is replaced by a new one whenever so many bytes have come from it."""

    def __init__(self, samples, after, times=1, unplugs=False):
        self.arguments = "sim", 115200, 10, playing(samples)
        super().__init__(*self.arguments)
        self.after, self.times, self.unplugs, self.count = after, times, unplugs, 0

    def reopen(self):
        self.close()
        super().__init__(*self.arguments)

    def read(self, wait):
        if self.count < self.after or not self.times:
            data = super().read(wait)
            self.count += len(data)
            return data
        self.count, self.times = 0, self.times - 1
        if self.unplugs:
            raise Unplugged("unplugged")
        self.reopen()
        return BOOT_TEXT


@pytest.mark.parametrize(("on_host", "unplugs"), [(False, False), (True, False), (False, True)])
def test_a_restart_is_recovered_from_and_time_goes_on(tmp_path, on_host, unplugs):
    samples = sound(2)
    settings = PipelineSettings(SETTINGS, "int16", RATE, track=True)
    with Listener(Restarting(samples, 300_000, unplugs=unplugs)) as listener:
        reports = list(listener.run(settings, on_host=on_host, record=tmp_path / "b.wav"))
    assert_no_wrong_bearing(reports, 100)
    assert np.all(np.diff([(report.frame, report.sample) for report in reports], axis=0) > 0)
    ((first, missing),) = gaps_of(tmp_path / "b.wav")
    assert (listener.losses.restarts, listener.losses.samples) == (1, missing)
    assert missing > 0.2 * RATE  # the time that it took to notice
    kept = soundfile.read(tmp_path / "b.wav", dtype="int16")[0]
    np.testing.assert_array_equal(kept[:first], samples[:first])
    np.testing.assert_array_equal(kept[first + missing :], samples)
    assert on_host or reports[-1].tracks[0].id > reports[20].tracks[0].id


def test_a_device_that_restarts_whenever_its_adc_starts_is_given_up(monkeypatch):
    def restart(*_):
        raise Restarted

    with Listener("sim", adc=playing(sound(0.1))) as listener:
        monkeypatch.setattr(Channel, "hear", restart)
        with pytest.raises(LinkError, match="restarts whenever its ADC starts"):
            next(listener.run(SETTINGS))


def test_a_port_that_never_comes_back_ends_in_an_error(tmp_path):
    write_played(playing(sound(1), repeats=20), tmp_path / "adc")
    environment = os.environ | {"PYDOA_ADC": str(tmp_path / "adc")}
    with subprocess.Popen([ports.SIMULATOR], stdout=subprocess.PIPE, env=environment) as board:
        try:
            with Listener(board.stdout.readline().decode().strip(), 10**7) as listener:
                reports = listener.run(SETTINGS, record=tmp_path / "b.wav")
                next(reports)
                board.kill()
                board.wait()
                listener.port.name, listener.timeout = str(tmp_path / "gone"), 0.5
                with pytest.raises(LinkError, match="unplugged"):
                    list(reports)
        finally:
            board.kill()
    assert soundfile.info(tmp_path / "b.wav").frames > 1000


def test_a_device_that_falls_silent_ends_in_an_error_with_a_whole_recording(tmp_path):
    port = Meddled(adc=playing(sound(1), repeats=20))
    with Listener(port) as listener, pytest.raises(LinkError, match="no new samples"):
        for _ in listener.run(SETTINGS, record=tmp_path / "b.wav"):
            port.up, listener.timeout = lambda _: b"", 0.5
    assert soundfile.info(tmp_path / "b.wav").frames > 1000


def test_a_run_may_be_stopped_or_left_and_another_begun():
    with Listener("sim", adc=playing(sound(1), repeats=60)) as listener:
        for _ in listener.run(SETTINGS, on_host=True):
            listener.stop()
        assert 0 < listener.seconds < 60 and str(listener.losses) == "nothing"
        assert next(listener.run(SETTINGS)).frame == 0
        assert_no_wrong_bearing(listener.run(SETTINGS, seconds=1), 40)
        assert listener.seconds == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_completes_the_files_and_a_kill_leaves_the_recording(cli, tmp_path, stop):
    samples = np.tile(sound(1), (60, 1))
    soundfile.write("a.wav", samples, RATE)
    line = f"listen --port sim --adc a.wav {SQUARE} --record b.wav --plot b.png --format json"
    # The command cannot run far ahead of this test, since its results fill the pipe.
    with subprocess.Popen(
        [sys.executable, "-m", "pydoa", *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        lines = [process.stdout.readline() for _ in range(100)]
        process.send_signal(stop)
        lines += process.stdout.readlines()
        said = process.stderr.read()
    kept = soundfile.read("b.wav", dtype="int16")[0]
    np.testing.assert_array_equal(kept, samples[: len(kept)])
    assert json.loads(lines[-2])["time"] - 1 < len(kept) / RATE < 60
    assert not list(tmp_path.glob("pydoa-*"))
    if stop == signal.SIGINT:
        assert process.returncode == 0 and "lost: nothing" in said
        assert Path("b.png").read_bytes().startswith(b"\x89PNG")
        expected = results(cli(f"estimate b.wav {SQUARE} --format json"))
        assert_agree(list(map(json.loads, lines)), expected)


def test_a_recording_grows_past_four_gibibytes(tmp_path):
    samples, far = sound(0.01), 2**29 + 5
    with heard.Recorder(tmp_path / "a.wav", 4, "int16", RATE) as recorder:
        for first in 0, far:
            recorder.write(first, samples, datetime.now(timezone.utc))
    with soundfile.SoundFile(tmp_path / "a.wav") as file:
        assert (file.format, file.frames) == ("RF64", far + len(samples))
        file.seek(far)
        np.testing.assert_array_equal(file.read(dtype="int16"), samples)
    (tmp_path / "a.wav").unlink()


def test_a_recording_is_read_with_its_gaps_and_its_exact_rate(tmp_path):
    path, samples = tmp_path / "a.wav", sound(3)
    with heard.Recorder(path, 4, "int16", 20.83) as recorder:
        for first, end in (3, 100), (101, 60_000), (140_000, 144_000):
            recorder.write(first, samples[first:end], datetime.now(timezone.utc))
        recorder.skip_to(144_005)

    def read():
        recording = open_recording(path, 4)
        return recording.rate, [p.missing for p in recording.pieces() if isinstance(p, Gap)]

    assert read() == (20.83, [3, 1, 80_000, 5])
    kept = np.concatenate([samples[3:100], samples[101:60_000], samples[140_000:]])
    np.testing.assert_array_equal(open_recording(path, 4).read(), kept)

    notes = heard.notes_path(path)
    notes.write_text((text := notes.read_text())[:-4])
    assert read() == (20.83, [3, 1, 80_000])
    for old, new, message in [('n": 1', 'n": 2', "version"), ("60000", "6", "at line 4")]:
        notes.write_text(text.replace(old, new))
        with pytest.raises(ValueError, match=message):
            read()
    soundfile.write(path, samples, RATE)
    assert read() == (RATE, [])


def test_bare_samples_from_a_serial_line_are_refused(cli):
    near, far = os.openpty()
    with os.fdopen(near), os.fdopen(far):
        done = cli(f"estimate {os.ttyname(far)} --raw uint16 --rate {RATE} {SQUARE}", status=1)
    assert "pydoa listen" in done.stderr


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.slow
@pytest.mark.parametrize("on_host", [False, True])
def test_an_hour_over_a_bad_line(on_host):
    rate, array = 8000, pydoa.Array.ura(2, 2, 0.35)
    samples, damage = sound(60, rate=rate, carrier=2000, array=array), Damage(50_000, 3)
    settings = PipelineSettings(pydoa.Settings(array, frequency=2000), "int16", rate)
    arrived, frames, memory = [0], 0, []

    def check(first, block):
        true = samples.take(range(first, first + len(block)), axis=0, mode="wrap")
        assert np.array_equal(block, true)
        arrived[0] += len(block)

    with Listener(Meddled(up=damage, adc=playing(samples, rate, 60))) as listener:
        for report in listener.run(settings, on_host=on_host, on_samples=check):
            assert_no_wrong_bearing([report], 0)
            frames += 1
            if frames % 4000 == 0:
                memory.append(resident_bytes())
    losses = listener.losses
    print(f"{damage.faults} faults, {frames} results, lost {losses}; memory {memory}")
    assert arrived[0] + losses.samples == 3600 * rate and losses.gaps > 2000
    assert on_host or frames + losses.reports == sum(
        1 for _ in Pipeline(settings).run([samples] * 60)
    )
    assert len(memory) > 5 and max(memory) - memory[0] < 8e6
