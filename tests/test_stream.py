"""`pydoa stream`, as a user types it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from links import Damage, Meddled, Rebooting

from pydoa.link import device
from pydoa.link.ports import SIMULATOR
from pydoa.simulate import benchmark

pytestmark = pytest.mark.filterwarnings("default")

URA = "--array ura:6x4:0.125 --frequency 6000"
PYDOA = [sys.executable, "-m", "pydoa"]
FRAME = benchmark().snapshots(np.random.default_rng(0)).T.astype("<c8").tobytes()


def assert_agree(got, expected):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        for key in expected:
            assert_agree(got[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_agree(*pair)
    else:
        assert got == (pytest.approx(expected, abs=0.01) if isinstance(got, float) else expected)


def compare(cli, line, more=""):
    streamed, estimated = (
        cli(f"{command} {line} --format json")
        for command in (f"stream --port sim {more}", "estimate")
    )
    got, expected = (
        list(map(json.loads, run.stdout.splitlines())) for run in (streamed, estimated)
    )
    assert any(frame["sources"] for frame in expected)
    assert_agree(got, expected)
    return streamed.stderr


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("a.wav", "--track"),
        ("a.wav", "--snapshots 20 --overlap 10 --method zoom-fft --exclude 3"),
        ("a.npy", "--azimuth=-30,30 --mounting 5,0,0"),
        ("a.npy a.npy", "--sources 2"),
    ],
)
def test_stream_gives_the_answers_of_estimate(cli, file, options):
    cli(f"simulate {file.split()[0]} --seconds 1")
    said = compare(cli, f"{file} {URA} {options}")
    assert "simulator: " in said
    assert "latency" in said
    assert "baud" not in said


def test_whole_frames_as_int16(cli):
    np.save("a.npy", benchmark().frames(np.random.default_rng(0), 5))
    compare(cli, f"a.npy {URA}", "--int16")


@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("lofar", "covariance.npy --covariance --snapshots 195312 --wavelength 4.385535"),
        ("radar", "{mat} --wavelength 1 --variable bv_final"),
        ("infrasound", "arrival.wav --frequency 1 --speed 340"),
        ("infrasound", "as-recorded.wav --frequency 1 --speed 340"),
        *[("pinger", f"run{n} --frequency 43120 --speed 1484 --pings") for n in (1, 2, 3)],
    ],
)
def test_the_real_recordings(cli, recordings, folder, line):
    path = recordings / folder
    mat = next((file.name for file in path.glob("*.mat")), "")
    compare(cli, f"{path}/{line.format(mat=mat)} --array {path}/array.csv")


def test_a_baud_rate_that_is_too_low_is_named(cli):
    cli("simulate a.wav --seconds 0.5")
    slow = cli(f"stream a.wav {URA} --port sim --baud 115200").stderr
    assert "115,200 baud cannot carry this recording in real time. It needs " in slow
    assert "cannot carry" not in cli(f"stream a.wav {URA} --port sim --baud 40000000").stderr


def test_faults_are_recovered_from_and_told(cli, monkeypatch):
    cli("simulate a.wav --seconds 1")
    for port, told in [
        (Meddled(Damage(50_000, 1)), "dropped by the device and sent again, by cause: "),
        (Rebooting(lambda write: write == 12), "the device restarted (1 in all)"),
    ]:
        monkeypatch.setattr(device, "Port", type("Given", (), {"__new__": lambda *_, p=port: p}))
        assert told in compare(cli, f"a.wav {URA}")


def is_running(pid):
    # ps deadlocks when AddressSanitizer is preloaded into it.
    command, plain = ["ps", "-o", "stat=", "-p", str(pid)], os.environ | {"LD_PRELOAD": ""}
    state = subprocess.run(command, env=plain, capture_output=True, text=True, timeout=10)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.fixture
def live(tmp_path):
    """The command on standard input, after three results, and its simulator's process id."""
    started = []

    def start(*more):
        # The shell outlives the simulator, as an emulator would that ignores a closed line.
        script = (
            f"echo $$ >{tmp_path}/shell; exec 3<&0; {SIMULATOR} - <&3 & echo $! >{tmp_path}/sim"
        )
        port = f"sim:sh -c '{script}; exec sleep 100 <&- >&- 3<&-'"
        line = f"stream - {URA} --raw complex64 --format json"
        process = subprocess.Popen(
            [*PYDOA, *line.split(), "--port", port, *more],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        for frame in range(3):  # each result comes before the next frame is given
            process.stdin.write(FRAME)
            assert json.loads(process.stdout.readline())["frame"] == frame
        return process, *(int(Path(tmp_path, name).read_text()) for name in ("shell", "sim"))

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_stream_leaves_no_simulator(live, stop):
    process, shell, simulator = live()
    assert is_running(shell)
    process.send_signal(stop)
    process.wait()
    assert b"Traceback" not in process.stderr.read()
    for _ in range(200):
        if not (running := is_running(shell) or is_running(simulator)):
            break
        time.sleep(0.05)
    assert not running


@pytest.mark.parametrize(
    ("stop", "message"), [(signal.SIGSTOP, b"for 1 s"), (signal.SIGKILL, b"has stopped")]
)
def test_a_silent_or_lost_device_ends_the_stream_with_an_error(live, stop, message):
    process, _, simulator = live("--timeout", "1")
    os.kill(simulator, stop)
    _, said = process.communicate(FRAME)
    assert process.returncode == 1
    assert message in said
    assert b"Traceback" not in said
