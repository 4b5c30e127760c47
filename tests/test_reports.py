"""Faults that users reported of similar software. Each has a test, here or beside its topic."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

REPORTS = [
    "pyroomacoustics 121",
    "pyroomacoustics 140",
    "pyArgus 3",
    "arlpy 30",
    "krakensdr_docs 27",
    "gr-doa 9",
    "gr-doa 26",
    "seeed-voicecard 309",
    "ODAS 280",
    "ODAS 206",
    "uf-mil mil2 549",
    "CMSIS-DSP 172",
    "CMSIS_5 258, 1475",
    "CMSIS-NN 214",
    "tflite-micro 2602",
    "kissfft 40",
    "pyserial 729",
    "pyserial 182",
    "pyserial 86",
    "ping-protocol 124",
]


def test_every_report_has_a_test():
    code = "".join(path.read_text("utf-8") for path in Path(__file__).parent.rglob("*.py"))
    assert set(re.findall(r'mark\.report\("([^"]+)"\)', code)) == set(REPORTS)


@pytest.mark.report("krakensdr_docs 27")
@pytest.mark.parametrize(
    ("place", "azimuth", "elevation"),
    [
        ((1000, 0, 0), 0, 0),  # ahead
        ((1000, 1000, 0), 45, 0),  # ahead and to the left
        ((0, -1000, 1000), -90, 45),  # to the right and above
        ((-3000, 4000, -5000), 126.87, -45),  # behind, to the left and below
    ],
)
def test_the_angles_of_a_sound_from_a_place_follow_the_manual(cli, place, azimuth, elevation):
    """Nothing of the project's makes this recording: only distances and the speed of sound."""
    sensors = np.array([(0, 0, 0), (0.07, 0, 0), (0, 0.07, 0), (0, 0, 0.07), (-0.05, -0.03, 0.02)])
    delays = np.linalg.norm(place - sensors, axis=1) / 1500
    sound = 0.5 * np.sin(2 * np.pi * 6000 * (np.arange(24000)[:, None] / 48000 - delays))
    soundfile.write("a.wav", sound + np.random.default_rng(0).normal(0, 0.01, sound.shape), 48000)
    np.savetxt("array.csv", sensors, delimiter=",")
    printed = cli("estimate a.wav --array array.csv --frequency 6000 --format json").stdout
    (source,) = json.loads(printed.splitlines()[0])["sources"]
    assert (source["azimuth"], source["elevation"]) == pytest.approx((azimuth, elevation), abs=0.2)
    assert source["power_db"] == pytest.approx(-6.02, abs=0.3)
