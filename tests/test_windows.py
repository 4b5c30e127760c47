"""The commands on a Windows Python, under Wine, give what they give here."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from test_listen import RATE, SQUARE, results, sound
from test_stream import assert_agree

from tools import wine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def windows(program):
    """Runs a `pydoa` command line there, and gives the bytes of its output."""
    program("wine"), program("x86_64-w64-mingw32-gcc"), program("micromamba")
    wine.install()
    environment = os.environ | wine.ENVIRONMENT

    def run(line, stdin=b""):
        command = [*wine.PYDOA, *shlex.split(line)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=environment, timeout=600
        )
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout

    yield run
    subprocess.run(["wineserver", "--kill"], env=environment)  # that of our own prefix


def test_the_demo_and_the_validation(windows, cli):
    assert b"right count" in windows("demo")
    assert b"skip" not in windows("validate --port sim --frames 3 --timeout 60")


@pytest.mark.parametrize(
    "command",
    [
        "estimate größe.wav --plot a.png",
        "estimate - --raw int16 --rate 48000",
        "stream größe.wav --port sim --timeout 60",
        "listen --adc größe.wav --port sim --timeout 60",
        "listen --adc größe.wav --port sim --timeout 60 --on-host --record heard.wav",
    ],
)
def test_the_bearings(windows, cli, command):
    samples = sound(1)
    soundfile.write("größe.wav", samples, RATE)
    line = f"{SQUARE} --track --format json"
    printed = windows(f"{command} {line}", samples.tobytes() * ("--raw" in command))
    expected = results(cli(f"estimate größe.wav {line}"))
    assert_agree(list(map(json.loads, printed.splitlines())), expected)
    if "--plot" in command:
        assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    if "--record" in command:
        np.testing.assert_array_equal(soundfile.read("heard.wav", dtype="int16")[0], samples)


def test_nmea_lines_end_as_the_standard_says(windows, cli):
    windows("simulate a.wav --seconds 0.5")
    printed = windows("estimate a.wav --array ura:6x4:0.125 --frequency 6000 --format nmea")
    assert printed.count(b"$") == printed.count(b"\r") == printed.count(b"\r\n") > 0


def test_an_export_is_the_same(windows, cli):
    line = f"export {SQUARE} --rate {RATE} --pings --library {{0}}/library -o {{0}}/sonar.h"
    cli(line.format("here"))
    windows(line.format("there"))
    for name in "sonar.h", "library/doa.c", "library/doa.h":
        assert Path("there", name).read_text() == Path("here", name).read_text()
