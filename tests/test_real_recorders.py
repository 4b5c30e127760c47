"""Time that jumps, ADC counts, I/Q pairs and damage, as the commands meet them."""

import gzip
import json
import lzma
import os
import resource
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import sigmf
import soundfile

import pydoa
from pydoa.demodulator import Gap
from pydoa.files import open_recording, open_recordings
from pydoa.files.gaps import mended

pytestmark = pytest.mark.filterwarnings("default")

LINE = "--array ula:4:0.1 --frequency 6000"
ALONG = 0.1 * np.arange(4)


def tone(seconds=1.0, rate=48000, noise=0.02, frequency=6000, azimuth=20):
    time = np.arange(round(seconds * rate))[:, None] / rate
    wave = np.cos(2 * np.pi * frequency * (time + ALONG * np.sin(np.radians(azimuth)) / 1500))
    return wave + np.random.default_rng(0).normal(0, noise, wave.shape)


def baseband(frequency=6000, offset=0, length=2000, rate=1000, azimuth=20):
    """A source at `offset` from the receiver's frequency."""
    lead = ALONG * np.sin(np.radians(azimuth)) / 1500
    turns = (frequency + offset) * lead + offset * np.arange(length)[:, None] / rate
    noise = np.random.default_rng(1).normal(0, 0.005, (length, 8)).view(complex)
    return (0.4 * np.exp(2j * np.pi * turns) + noise).astype(np.complex64)


def assert_right(frames, share=0.95, degrees=0.4):
    found = [[source["azimuth"] for source in frame["sources"]] for frame in frames]
    assert np.mean([one == pytest.approx([20], abs=degrees) for one in found]) >= share, found


@pytest.mark.parametrize("loss", ["one piece", "scattered", "packets"])
@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_lost_rows_change_neither_bearings_nor_times(cli, estimate, loss, suffix):
    index = np.arange(48000)
    lost = {
        "one piece": (index > 20000) & (index < 24800),
        "scattered": np.random.default_rng(2).random(48000) < 0.05,
        "packets": index % 640 >= 512,
    }[loss]
    time, samples = index[~lost] / 48000, 30 + tone()[~lost]  # on an offset, which a hole cuts
    if suffix == "csv":
        np.savetxt("a.csv", np.c_[time, samples], "%.7f", ",", header="time,a,b,c,d")
    else:
        np.savez("a.npz", t=time, y=samples)
    frames = estimate(f"a.{suffix} {LINE}")
    assert_right(frames, 0.9)
    assert len(frames) > 15
    assert frames[-1]["time"] > 0.9
    assert (
        f"samples missing: {lost[: np.flatnonzero(~lost)[-1]].sum():,}"
        in cli(f"estimate a.{suffix} {LINE}").stderr
    )


@pytest.mark.parametrize("command", ["estimate", "stream --port sim"])
def test_a_dropout_is_a_gap_and_makes_no_click(cli, command):
    samples = 0.3 + 0.3 * tone(2, frequency=9000, azimuth=-50, noise=0) + 0.003 * tone(2)
    samples[:700] = samples[30_000:30_100] = samples[50_000:70_000] = 0
    soundfile.write("a.wav", samples, 48000, "PCM_24")
    frames = list(map(json.loads, cli(f"{command} a.wav {LINE} --format json").stdout.splitlines()))
    assert_right(frames)
    times = np.array([frame["time"] for frame in frames]) * 48000
    assert times[-1] > 90_000 and not ((times > 50_000) & (times < 70_000)).any()


def test_silence_around_short_sounds_stays_and_the_cuts_make_no_difference():
    settings = pydoa.PipelineSettings(
        pydoa.Settings(pydoa.Array.ula(4, 0.1), frequency=6000), "float32", 48000
    )
    bursts = (tone() * (np.arange(48000) % 9000 < 400)[:, None]).astype("f")
    assert np.array_equal(np.concatenate(list(mended([bursts], settings))), bursts)
    samples = tone().astype("f")
    samples[:40] = samples[9000:9020] = samples[20_000:29_000] = 0
    cuts = np.sort(np.random.default_rng(3).integers(48000, size=3000))
    for blocks in [samples], [block for block in np.split(samples, cuts) if len(block)]:
        pieces = list(mended(blocks, settings))
        assert sum(piece.missing for piece in pieces if isinstance(piece, Gap)) == 9040
        assert np.array_equal(
            np.concatenate(pieces), np.delete(samples, np.r_[:40, 20_000:29_000], 0)
        )


def write_sigmf(stem, captures, header=b"", channels=4, **common):
    """Each capture is its samples and its fields."""
    starts = np.cumsum([0, *(len(samples) for samples, _ in captures)])
    common = {"datatype": "cf32_le", "num_channels": channels, "sample_rate": 1000} | common
    listed = [
        {"sample_start": int(start), "header_bytes": len(header)} | fields
        for start, (_, fields) in zip(starts, captures, strict=False)
    ]
    meta = {
        "global": {f"core:{key}": value for key, value in common.items()},
        "captures": [{f"core:{key}": value for key, value in one.items()} for one in listed],
    }
    Path(f"{stem}.sigmf-meta").write_text(json.dumps(meta))
    data = b"".join(header + samples.tobytes() for samples, _ in captures)
    Path(common.get("dataset", f"{stem}.sigmf-data")).write_bytes(
        data + bytes(common.get("trailing_bytes", 0))
    )


@pytest.mark.parametrize("wave", ["--frequency 6000", "--wavelength 0.25", ""])
def test_a_retuned_capture_has_its_own_carrier_and_its_true_time(estimate, wave):
    first, second = (
        {"frequency": 6000, "global_index": 70},
        {"frequency": 3000, "global_index": 2120},
    )
    write_sigmf("a", [(baseband(), first), (baseband(3000), second)])
    frames = estimate(f"a.sigmf-meta --array ula:4:0.1 {wave} --track")
    assert_right(frames)
    assert [frame["frame"] for frame in frames] == list(range(80))
    assert [frames[n]["time"] for n in (39, 40)] == [1.95, 2.05]
    assert {track["id"] for frame in frames for track in frame["tracks"]} == {1}


@pytest.mark.parametrize(
    ("stamps", "time"),
    [
        ([{"global_index": 0}, {"global_index": 2025}], 2.025),
        ([{"datetime": "2026-03-01T23:59:59.000Z"}, {"datetime": "2026-03-02T00:00:09.5Z"}], 10.5),
        ([{"datetime": "2026-03-01T10:00:00.0000Z"}, {"datetime": "2026-03-01T10:00:02.0003Z"}], 2),
        ([{}, {}], 2),
    ],
)
def test_a_gap_between_captures_with_headers(estimate, stamps, time):
    captures = [(baseband(), fields) for fields in stamps]
    write_sigmf("a", captures, b"header!", dataset="a.dat", trailing_bytes=5)
    frames = estimate(f"a.sigmf-meta {LINE}")
    assert_right(frames, 0.97)
    assert (len(frames), frames[40]["time"]) == (80, time)


def test_a_frequency_within_a_capture_is_a_station_there(cli, estimate):
    samples = baseband(offset=300, length=9000) + 2 * baseband(length=9000, azimuth=-40)
    write_sigmf("a", [(samples, {"frequency": 6000})])
    assert_right(estimate("a.sigmf-meta --array ula:4:0.1 --frequency 6300 --bandwidth 100"), 0.9)
    write_sigmf("b", [(baseband(), {"frequency": 70e6})])
    assert_right(estimate(f"b.sigmf-meta {LINE}"))
    assert "70000000 Hz, is taken as 6000" in cli(f"estimate b.sigmf-meta {LINE}").stderr


def test_every_recording_of_an_archive_however_it_is_packed(estimate):
    for stem, length in ("r2", 500), ("r10", 1000):
        write_sigmf(stem, [(baseband(length=length), {})])
    with tarfile.open("a.sigmf", "w") as tar, zipfile.ZipFile("a.sigmf.zip", "w") as zipped:
        for path in sorted(Path().glob("r*")):
            tar.add(path, f"{path.stem}/{path}")
            zipped.write(path, f"{path.stem}/{path}")
    Path("a.sigmf.gz").write_bytes(gzip.compress(Path("a.sigmf").read_bytes()))
    Path("a.sigmf.xz").write_bytes(lzma.compress(Path("a.sigmf").read_bytes()))
    for name in "a.sigmf", "a.sigmf.gz", "a.sigmf.xz", "a.sigmf.zip":
        frames = estimate(f"{name} {LINE}")
        assert_right(frames, 0.9)
        assert [frame["file"] for frame in frames] == [f"{name}:r2"] * 10 + [f"{name}:r10"] * 20


def test_a_collection_is_a_recording_for_each_sensor(estimate):
    for name, channel in zip("dcba", baseband().T, strict=True):
        write_sigmf(
            name, [(channel[:1000], {}), (channel[1000:], {"global_index": 4000})], channels=1
        )
    streams = [{"name": name, "hash": ""} for name in "dcba"]
    Path("all.sigmf-collection").write_text(json.dumps({"collection": {"core:streams": streams}}))
    frames = estimate(f"all.sigmf-collection {LINE}")
    assert_right(frames)
    assert frames[20]["time"] == 4


def test_an_archive_that_sigmfs_own_library_wrote(cli):
    baseband().tofile("a.sigmf-data")
    common = {"core:datatype": "cf32_le", "core:num_channels": 4, "core:sample_rate": 1000}
    file = sigmf.SigMFFile(data_file="a.sigmf-data", global_info=common)
    file.add_capture(0, {"core:frequency": 6000})
    file.archive("b.sigmf")
    recording = open_recording("b.sigmf", 4)
    assert (recording.rate, recording.carrier) == (1000, 6000)
    assert np.array_equal(recording.read(), baseband())


def test_pairs_of_i_and_q(cli, estimate):
    pairs = baseband(offset=150, rate=20000).view("f")
    soundfile.write("a.wav", pairs, 20000)
    assert "--iq" in cli(f"estimate a.wav {LINE}", status=1).stderr
    np.save("a.npy", pairs.T)
    (pairs * 127 + 128).round().astype("u1").tofile("a.u8")
    (pairs * 2047 + 2048).round().astype("u2").tofile("a.u16")
    for n in range(4):
        soundfile.write(f"{n}.wav", pairs[:, 2 * n : 2 * n + 2], 20000)
    for files in (
        "a.wav",
        "a.npy",
        "0.wav 1.wav 2.wav 3.wav",
        "a.u8 --raw uint8",
        "a.u16 --raw uint16 --bits 12",
    ):
        frames = estimate(f"{files} {LINE} --iq --rate 20000")
        assert_right(frames)
        assert frames[0]["sources"][0]["power_db"] == pytest.approx(-8, abs=0.3)
    # Real samples at this rate could not hold the carrier, so these must be pairs.
    soundfile.write("b.wav", baseband(offset=150).view("f"), 1000)
    assert_right(estimate(f"b.wav {LINE}"))
    assert "read as pairs" in cli(f"estimate b.wav {LINE}").stderr


def test_a_complex_stream_that_is_too_short_for_its_filter_says_so(cli, estimate):
    np.save("a.npy", baseband(length=200))
    assert_right(estimate(f"a.npy {LINE} --rate 1000 --bandwidth 20"))
    assert "too short" in cli(f"estimate a.npy {LINE} --rate 1000 --bandwidth 20").stderr
    np.save("a.npy", baseband(length=20))
    assert "record for" in cli(f"estimate a.npy {LINE} --rate 1000 --channel-delay 1e-4").stderr


@pytest.mark.parametrize("kind", ["i2", "u2", "i4", "u4", ">u4", "i8", "u8", "f8"])
def test_twelve_bit_counts_in_any_wider_type(cli, estimate, kind):
    np.save("a.npy", (2048 + 1024 * tone(noise=0.001)).round().astype(kind))
    assert_right(estimate(f"a.npy {LINE} --rate 48000"))
    assert "gain" not in cli(f"estimate a.npy {LINE} --rate 48000").stderr
    frames = estimate(f"a.npy {LINE} --rate 48000 --bits 12")
    assert frames[0]["sources"][0]["power_db"] == pytest.approx(-6, abs=0.1)
    assert (
        "no count of 10 bits"
        in cli(f"estimate a.npy {LINE} --rate 48000 --bits 10", status=1).stderr
    )


@pytest.mark.parametrize(
    ("subtype", "shift"),
    [("PCM_16", 16), ("PCM_16", 20), ("PCM_24", 8), ("PCM_24", 20), ("PCM_32", 0)],
)
def test_counts_at_either_end_of_a_word(cli, estimate, subtype, shift):
    soundfile.write("a.wav", (1024 * tone()).round().astype("i4") << shift, 48000, subtype)
    frames = estimate(f"a.wav {LINE} --bits 12")
    assert frames[0]["sources"][0]["power_db"] == pytest.approx(-6, abs=0.1)
    soundfile.write("a.wav", tone() / 2, 48000, "FLOAT")
    assert "not whole numbers" in cli(f"estimate a.wav {LINE} --bits 12", status=1).stderr


def test_unsigned_counts_that_use_their_whole_type(estimate):
    np.save("a.npy", (2**31 + 1000 * tone()).astype("u4"))
    assert_right(estimate(f"a.npy {LINE} --rate 48000"))


def test_a_variable_for_each_channel(cli, estimate):
    samples = tone(0.3)
    named = {f"ch{n}": column for n, column in zip((1, 2, 10, 11), samples.T, strict=True)}
    scipy.io.savemat("a.mat", {"t": np.arange(len(samples)) / 48000} | dict(sorted(named.items())))
    assert_right(estimate(f"a.mat {LINE}"), 0.85)
    scipy.io.savemat("b.mat", dict(zip("ABCD", samples.T, strict=True)) | {"Tinterval": 1 / 48000})
    assert_right(estimate(f"b.mat {LINE}"), 0.85)
    np.savez(
        "c.npz",
        fs=48000,
        **dict(zip(["port", "mid", "centre", "starboard"], samples.T, strict=True)),
    )
    assert "--variable a,b,c" in cli(f"estimate c.npz {LINE}", status=1).stderr
    assert_right(estimate(f"c.npz {LINE} --variable port,mid,centre,starboard"), 0.85)


def test_an_npy_file_that_is_shorter_or_longer_than_it_says(cli):
    samples = tone(0.1).astype("f")
    np.save("a.npy", np.ascontiguousarray(samples.T))
    os.truncate("a.npy", Path("a.npy").stat().st_size - 4 * 800 - 1)
    with pytest.warns(UserWarning, match="after 3999 of 4800"):
        assert np.array_equal(open_recording("a.npy", 4).read(), samples[:3999])
    os.truncate("a.npy", 30_000)
    with pytest.raises(ValueError, match="2 of its 4 rows are gone"):
        open_recording("a.npy", 4)
    with Path("b.npy").open("wb") as file:
        np.save(file, samples[:100])
        file.write(samples[100:].tobytes())
    assert np.array_equal(open_recording("b.npy", 4).read(), samples)


def test_a_name_that_is_not_utf8_is_read_and_printed(cli):
    soundfile.write("a.wav", tone(0.1) / 2, 48000)
    Path(name := os.fsdecode(b"r\xe9seau.wav")).write_bytes(Path("a.wav").read_bytes())
    cli(f"estimate a.wav {name} {LINE} -o out.csv")
    assert r"r\xe9seau.wav" in Path("out.csv").read_text("utf-8")


def test_many_files_cost_what_one_does(cli):
    samples = tone(0.5)
    for n in range(12):
        scipy.io.savemat(f"{n}.mat", {"s": {"y": samples, "fs": 48000}})
        np.savez(f"{n}.npz", y=samples)
    for n in range(60):
        with h5py.File(f"{n}.h5", "w") as file:
            file["y"] = samples[:100]
    open_recording("0.mat", 4).read()
    limits, in_use = (
        resource.getrlimit(resource.RLIMIT_NOFILE),
        len(list(Path("/proc/self/fd").iterdir())),
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + 30, limits[1]))
    tracemalloc.start()
    try:
        recordings = open_recordings(Path().iterdir(), 4)
        assert sum(len(recording.read()) for recording in recordings) == 24 * len(samples) + 6000
        assert tracemalloc.get_traced_memory()[1] < 6 * samples.nbytes
    finally:
        tracemalloc.stop()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "suffix", ["mat", "npz", "npy", "wav", "aiff", "caf", "au", "flac", "csv", "sigmf"]
)
def test_damage_anywhere_gives_samples_or_a_message(cli, suffix):
    samples, path = tone(0.002) / 2, Path(f"a.{suffix}")
    write_sigmf(
        "b",
        [(baseband(length=20), {"frequency": 6000}), (baseband(length=9), {"global_index": 99})],
    )
    with tarfile.open("a.sigmf", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add("b.sigmf-meta"), archive.add("b.sigmf-data")
    scipy.io.savemat("a.mat", {"y": samples, "fs": 48000})
    np.savez_compressed("a.npz", y=samples), np.save("a.npy", samples)
    np.savetxt("a.csv", np.c_[np.arange(96) / 48e3, samples], "%g", ",", header="t,a,b,c,d")
    if not path.exists():
        soundfile.write(path, samples, 48000)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(4), 0
    for _ in range(150):
        data = bytearray(whole)
        data[
            rng.integers(1100 if suffix == "sigmf" else 200) * rng.choice([1, -1], p=[0.8, 0.2])
        ] = rng.integers(256)
        path.write_bytes(data)
        try:
            open_recording(path, 4).read()
        except ValueError as error:
            assert path.name in str(error)
            refused += 1
    assert 0 < refused < 150


def test_damage_that_crashes_scipy_is_a_message(cli):
    scipy.io.savemat("a.mat", {"y": tone(0.01)})
    whole = Path("a.mat").read_bytes()
    Path("b.mat").write_bytes(whole[:176] + b"\xff\x7f" + whole[178:])  # the numbers' type
    assert "MAT file is damaged" in cli(f"estimate b.mat {LINE}", status=1).stderr
    assert len(open_recording("a.mat", 4).read()) == 480


@pytest.mark.parametrize("name", ["a.wav", "a.npy", "a.npz", "a.mat"])
def test_a_full_disk_is_a_message_and_leaves_nothing(tmp_path, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [sys.executable, "-B", "-m", "pydoa", "simulate", name, "--seconds", "0.2"]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert (
        done.stderr.startswith(f"Error: cannot write {name}") and len(done.stderr.splitlines()) == 1
    )
