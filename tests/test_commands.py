"""The commands, as a user types them."""

import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pynmea2
import pytest
import soundfile

from pydoa import Array
from pydoa.calibration import Calibration
from pydoa.cli import COMMANDS
from pydoa.simulate import Scene, benchmark

pytestmark = pytest.mark.filterwarnings("default")

URA = "--array ura:6x4:0.125 --frequency 6000"
TRUTH = [(-37.5, 9.5), (-12.6, -0.5), (8.2, -10.5), (32.6, -20.6)]
PYDOA = [sys.executable, "-m", "pydoa"]


def has_sources(frame, truth=TRUTH, within=1.0):
    found = sorted((source["azimuth"], source["elevation"]) for source in frame["sources"])
    return len(found) == len(truth) and np.allclose(found, truth, atol=within)


def snapshots(count=50, seed=0, **changes):
    return benchmark(**changes).snapshots(np.random.default_rng(seed), count)


def test_help_lists_the_commands_without_loading_numpy():
    script = "import sys; sys.modules['numpy'] = None; from pydoa.cli import main; main(['-h'])"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"  {name} " in printed for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_command_and_option(cli, name):
    manual = "".join(
        page.read_text("utf-8") for page in Path(__file__).parents[1].glob("docs/*.md")
    )
    options = {
        word.strip(",.]") for word in cli(f"{name} --help").stdout.split() if word[:2] == "--"
    }
    assert [word for word in [f"pydoa {name}", *options - {"--help"}] if word not in manual] == []


def test_demo_shows_estimates_beside_the_truth(cli):
    printed = cli("demo").stdout
    rows = [line.replace("+-", "").split() for line in printed.splitlines() if "+-" in line]
    table = np.array(rows, float)
    assert np.array_equal(table[:, [0, 3]], TRUTH)
    assert np.allclose(table[:, [1, 4]], TRUTH, atol=0.5)
    assert "microseconds a frame" in printed


@pytest.mark.parametrize("name", ["a.npy", "a.NPZ", "a.mat", "a.wav"])
def test_what_simulate_writes_estimate_reads(cli, estimate, name):
    assert cli(f"simulate {name} --frames 3 --seconds 0.6").stdout.splitlines()[1] == "-37.5,9.5,0"
    frames = estimate(f"{name} {URA}")
    assert [frame["frame"] for frame in frames[:3]] == [0, 1, 2]
    assert all(map(has_sources, frames[:3]))
    assert (frames[0]["time"] is None) == (name != "a.wav")


def test_simulate_takes_a_scene(cli, estimate):
    line = "--array ula:8:0.5 --wavelength 1"
    cli(f"simulate a.npy {line} --source -20 --source 35,0,-6 --snr 20 --snapshots 500 --frames 1")
    (frame,) = estimate(f"a.npy {line} --snapshots 500")
    assert [s["azimuth"] for s in frame["sources"]] == pytest.approx([-20, 35], abs=0.2)
    assert [s["power_db"] for s in frame["sources"]] == pytest.approx([0, -6], abs=0.6)
    assert [s["elevation"] for s in frame["sources"]] == [None, None]
    cli("simulate b.npy --noise-only --frames 1")
    assert "no source" in cli(f"estimate b.npy {URA}").stdout


def test_the_formats_agree_and_a_remainder_is_a_frame(cli, estimate):
    np.save("a.npy", snapshots(120).T)
    frames = estimate(f"a.npy {URA} --rate 10")
    assert [frame["time"] for frame in frames] == [0, 5, 10]
    azimuths = [source["azimuth"] for frame in frames for source in frame["sources"]]
    line = f"estimate a.npy {URA} --rate 10"
    rows = csv.DictReader(cli(f"{line} --format csv").stdout.splitlines())
    assert [float(row["azimuth"]) for row in rows] == azimuths
    table = [float(row.split()[2]) for row in cli(line).stdout.splitlines()[1:]]
    assert table == pytest.approx(azimuths, abs=0.006)
    sentences = cli(f"{line} --format nmea").stdout.split()
    assert len([pynmea2.parse(sentence, check=True) for sentence in sentences]) == len(azimuths)


def test_a_bad_frame_is_marked_and_the_rest_are_processed(cli, estimate):
    frames = np.stack([snapshots(seed=seed) for seed in range(4)])
    frames[1, 3, 7], frames[2] = np.nan, 0
    np.save("a.npy", frames)
    first, bad, silent, last = estimate(f"a.npy {URA}")
    assert has_sources(first) and has_sources(last)
    assert "NaN" in bad["error"]
    assert bad["sources"] == silent["sources"] == [] and "error" not in silent
    assert "Warning (1 of 4 frames)" in cli(f"estimate a.npy {URA}").stderr
    np.save("a.npy", frames[1])
    assert "NaN" in cli(f"estimate a.npy {URA}", status=1).stderr


def test_covariances_and_frames_of_a_stack(cli, estimate):
    y = snapshots(200)
    np.save("r.npy", y @ y.conj().T / 200)
    (frame,) = estimate(f"r.npy {URA} --covariance --snapshots 200 --plot map.svg")
    assert has_sources(frame, within=0.3)
    assert "without --snapshots" in cli(f"estimate r.npy {URA} --covariance").stderr
    assert "add --covariance" in cli(f"estimate r.npy {URA}", status=1).stderr
    np.save("stack.npy", np.stack([y, y]))
    assert len(estimate(f"stack.npy {URA} --snapshots 80")) == 6


def test_a_wavelength_is_not_bent_by_a_rate(estimate):
    scene = benchmark(azimuth=40, elevation=0, snr_db=np.inf)
    np.save("a.npy", scene.steering * 1j ** np.arange(50) + snapshots(azimuth=(), elevation=()) / 9)
    (frame,) = estimate("a.npy --array ura:6x4:0.125 --wavelength 0.25 --rate 4000")
    assert has_sources(frame, [(40, 0)], 0.1)


@pytest.mark.report("seeed-voicecard 309")
def test_a_channel_map_puts_a_wrong_order_right(cli, estimate):
    order = np.random.default_rng(1).permutation(26)
    np.save("a.npy", np.vstack([snapshots(snr_db=20), np.ones((2, 50))])[np.argsort(order)])
    (frame,) = estimate(f"a.npy {URA} --channels {','.join(map(str, order[:24]))}")
    assert has_sources(frame) and frame["fit"] > 0.95
    np.save("b.npy", snapshots(azimuth=20, elevation=9, snr_db=20)[order[order < 24]])
    assert "order" in cli(f"estimate b.npy {URA}").stderr


def test_a_dead_sensor_is_reported_once_for_the_file(cli, estimate):
    np.save("a.npy", snapshots(500, dead=(7,)))
    (warning,) = cli(f"estimate a.npy {URA}").stderr.splitlines()
    assert "10 of 10 frames" in warning and "7" in warning
    assert estimate(f"a.npy {URA}")[0]["dead"] == [7]
    assert cli(f"estimate a.npy {URA} --exclude 7").stderr == ""


def test_field_of_view_and_mounting(estimate):
    np.save("a.npy", snapshots())
    assert has_sources(estimate(f"a.npy {URA} --azimuth -20,20")[0], TRUTH[1:3])
    turned = [(azimuth + 90, elevation) for azimuth, elevation in TRUTH]
    assert has_sources(estimate(f"a.npy {URA} --mounting 90,0,0")[0], turned)


def test_aliases_are_listed(cli, estimate):
    np.save("a.npy", Scene(Array.ula(8, 0.25), 20, snr_db=30).snapshots(np.random.default_rng(0)))
    line = "a.npy --array ula:8:0.25 --frequency 6000"
    (source,) = estimate(line)[0]["sources"]
    alias = np.degrees(np.arcsin(np.sin(np.radians(20)) - 1))
    assert source["aliases"] == [{"azimuth": pytest.approx(alias, abs=0.1), "elevation": None}]
    assert f"or {source['aliases'][0]['azimuth']:.1f}" in cli(f"estimate {line}").stdout


@pytest.mark.report("ODAS 280")
@pytest.mark.parametrize("suffix", ["npy", "wav"])
def test_a_noise_recording_removes_a_motor(cli, estimate, suffix):
    cli(f"simulate motor.{suffix} --source -50,10,10 --frames 40 --seconds 3 --seed 1")
    cli(f"simulate a.{suffix} --source -50,10,10 --source 20,0 --frames 3 --seconds 0.6")
    assert has_sources(estimate(f"a.{suffix} {URA}")[0], [(-50, 10), (20, 0)])
    frames = estimate(f"a.{suffix} {URA} --noise motor.{suffix}")
    assert all(has_sources(frame, [(20, 0)]) for frame in frames[:3])


def test_tracks_keep_their_sources_and_frames_overlap(cli, estimate):
    np.save("a.npy", snapshots(300))
    frames = estimate(f"a.npy {URA} --track --overlap 25")
    assert len(frames) == 11
    ids = [
        [source["track"] for source in sorted(frame["sources"], key=lambda s: s["azimuth"])]
        for frame in frames[-3:]
    ]
    assert ids[0] == ids[1] == ids[2] and len(set(ids[0])) == 4
    *_, row = csv.DictReader(cli(f"estimate a.npy {URA} --track --format csv").stdout.splitlines())
    assert float(row["track_azimuth"]) == pytest.approx(float(row["azimuth"]), abs=0.5)


def test_tracks_go_on_from_file_to_file(estimate):
    for n in range(6):
        np.save(f"{n}.npy", snapshots(100, seed=n, azimuth=n / 10, elevation=0))
    frames = estimate(f"{' '.join(f'{n}.npy' for n in range(6))} {URA} --track --rate 100")
    assert len({frame["sources"][0]["track"] for frame in frames[4:]}) == 1


def test_the_real_recordings(estimate, recordings):
    def strongest(name, file, options, count):
        folder = recordings / name
        frames = estimate(f"{folder / file} --array {folder / 'array.csv'} {options}")
        return [[s["azimuth"] for s in frame["sources"][:count]] for frame in frames]

    (radar,) = strongest("radar", "snapshot.mat", "--wavelength 1", 2)
    assert sorted(radar) == pytest.approx([0, 7], abs=0.5)
    options = "--frequency 68359375 --speed 299792458 --covariance --snapshots 195312"
    (sky,) = strongest("lofar", "covariance.npy", options, 3)
    assert sky == pytest.approx([150.02, 154, -7.63], abs=1)
    (volcano,) = strongest("infrasound", "arrival.wav", "--frequency 1 --speed 340", 1)
    assert volcano == pytest.approx([25.07], abs=3)
    pings = strongest("pinger", "run2", "--frequency 43120 --speed 1484 --pings", 1)
    assert np.median([ping[0] for ping in pings if ping]) == pytest.approx(8.1, abs=5)


def test_standard_input_gives_the_results_of_the_file(cli, estimate):
    samples = benchmark().samples(np.random.default_rng(0), 30000, 0.5, 100)
    pcm = (samples * 3000).astype("<i2")
    soundfile.write("a.wav", pcm, 30000)
    expected = estimate(f"a.wav {URA}")
    assert estimate(f"- {URA} --raw int16 --rate 30000", stdin=pcm.tobytes()) == expected
    command = [*PYDOA, "estimate", "-", *URA.split(), "--format", "json"]
    piped = subprocess.check_output(command, input=Path("a.wav").read_bytes())
    assert list(map(json.loads, piped.splitlines())) == expected


def test_several_files_are_named_and_a_name_stays_text_in_a_spreadsheet(cli):
    for name in "=1+1.npy", 'b,"c".npy':
        np.save(name, snapshots(azimuth=5, elevation=0))
    line = f"""estimate =1+1.npy 'b,"c".npy' {URA}"""
    cli(f"{line} -o out.csv")
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["file"] for row in rows] == ["./=1+1.npy", 'b,"c".npy']
    assert "=1+1.npy:" in cli(line).stdout


def test_plots_are_written(cli):
    cli("simulate a.wav --seconds 0.5")
    cli(f"estimate a.wav {URA} --plot time.png")
    cli(f"estimate a.wav {URA} --snapshots 5000 --plot map.png")
    printed = cli("array ula:4:125mm --frequency 6000 --plot array.png").stdout
    assert printed.splitlines()[-1] == "3,0,0.375,0"
    assert [path.read_bytes()[1:4] for path in Path().glob("*.png")] == [b"PNG"] * 3


def test_calibrate_undoes_channel_errors_from_tones_off_the_carrier(cli, estimate):
    rng = np.random.default_rng(3)
    gains = 10 ** (rng.normal(0, 1, 24) / 20) * np.exp(1j * np.radians(rng.normal(0, 10, 24)))
    for name, azimuth in ("left", 40), ("right", -25):
        tone = benchmark(azimuth=azimuth, elevation=5, frequency=6060).steering[:, 0] * gains
        sound = np.outer(np.exp(2j * np.pi * 6060 * np.arange(15000) / 30000), tone).real
        soundfile.write(f"{name}.wav", sound / 4 + rng.normal(0, 0.02, sound.shape), 30000)
    cli(f"calibrate left.wav right.wav --direction 40,5 --direction -25,5 {URA} -o c.json")
    ratio = Calibration.load("c.json").gains / gains
    assert np.abs(ratio / ratio.mean() - 1).max() < 0.01
    np.save("a.npy", gains[:, None] * snapshots(snr_db=30))
    assert has_sources(estimate(f"a.npy {URA} --calibration c.json")[0], within=0.05)


def test_calibrate_takes_the_first_arrival_of_pings(cli):
    rng, array = np.random.default_rng(4), Array.ura(2, 2, 0.025)
    gains, time = np.exp(1j * np.radians([0, 20, -15, 5])), np.arange(100000) / 200000
    sound = rng.normal(0, 0.003, (len(time), 4))
    for start, elevation, level in (0.1, 0, 0.3), (0.1015, 40, 0.2), (0.3, 0, 0.3):
        wave = Scene(array, 10, elevation, frequency=30000).steering[:, 0] * gains
        burst = level * np.exp(2j * np.pi * 30000 * time) * (abs(time - start - 0.002) < 0.002)
        sound += np.outer(burst, wave).real
    soundfile.write("a.wav", sound, 200000)
    cli("calibrate a.wav --direction 10 --array ura:2x2:0.025 --frequency 30000 --pings -o c.json")
    phase = Calibration.load("c.json").phase
    assert phase - phase[0] == pytest.approx([0, 20, -15, 5], abs=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("estimate a.npy --array ura:6x4:0.125", "--frequency or --wavelength"),
        (f"estimate a.npy {URA} --wavelength 1", "--frequency or --wavelength"),
        (f"estimate nowhere.wav {URA}", "nowhere.wav: no such file"),
        (f"estimate real.npy {URA}", "must be complex"),
        (f"estimate a.wav {URA}", "2 channels, but the array needs 24"),
        ("estimate a.npy --array ura:6x4:125 --frequency 6000", "millimetres"),
        (f"estimate a.npy {URA} --speed nan", "not a positive number"),
        (f"estimate a.npy {URA} --azimuth 5", "LOW,HIGH"),
        (f"estimate a.npy {URA} --exclude 1;2", "such as 0-3,7"),
        (f"estimate a.npy {URA} --sources 30", "sources"),
        (f"estimate a.npy {URA} --raw int16 --channels 0-23", "--channel-count"),
        (f"estimate a.npy {URA} -o a.npy", "also an input"),
        (f"estimate a.npy {URA} --plot a.npy", "also an input"),
        (f"estimate a.npy {URA} --plot a.xyz", ".png"),
        (f"estimate a.npy {URA} --plot b.png -o b.png", "same file"),
        (f"calibrate a.npy {URA} --direction 0 -o c.json", "no one source"),
        (f"calibrate a.npy {URA} --direction 0 --direction 1 -o c.json", "once for each"),
        ("simulate a.txt", "must end in"),
        ("simulate a.npy --source 0,100", "elevation"),
    ],
)
def test_a_mistake_names_its_cause_and_changes_no_file(cli, line, cause):
    np.save("a.npy", snapshots())
    np.save("real.npy", snapshots().real)
    soundfile.write("a.wav", np.zeros((99, 2)), 30000)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(line, status=(1, 2))
    assert cause in result.stderr and result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_terminal_gets_a_progress_bar_and_every_result(cli, monkeypatch):
    from pydoa.cli import display, main

    np.save("a.npy", snapshots(150))
    expected = cli(f"estimate a.npy {URA}").stdout.splitlines()
    monkeypatch.setattr(display, "_PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = pty.openpty()
    with os.fdopen(writer, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(sys, "stderr", terminal)
        main(["estimate", "a.npy", *URA.split()], standalone_mode=False)
    screen = b""
    with suppress(OSError), os.fdopen(reader, "rb", buffering=0) as source:
        while text := source.read(4096):
            screen += text
    assert b"%" in screen and b"\x1b[" in screen
    assert all(line.encode() in screen for line in expected)
