"""Each format, written by its own library or by hand from its specification, reads back right."""

import io
import json
import os
import pickle
import struct
import sys
import tarfile
import wave

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile

from pydoa.files import open_recording, open_recordings, output

RNG = np.random.default_rng(5)
PCM = RNG.integers(-100, 100, (300, 4)).astype(np.int16) * 256  # (samples, channels)
SNAPSHOTS = RNG.standard_normal((4, 60)).view(complex)  # (channels, snapshots)
FRAMES = RNG.standard_normal((7, 4, 10)).view(complex)
COVARIANCE = SNAPSHOTS @ SNAPSHOTS.conj().T


def scaled(recording):
    values = recording.read()
    assert values.dtype == recording.format
    return values / (-np.iinfo(values.dtype).min if values.dtype.kind == "i" else 1)


def save_mat73(path, **arrays):
    """MATLAB's -v7.3: a 512-byte user block, reversed axes, and complex numbers as compounds."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            stored = np.atleast_2d(array).T
            if np.iscomplexobj(array):
                stored = np.rec.fromarrays([stored.real, stored.imag], names="real,imag")
            file.create_dataset(name, data=stored).attrs["MATLAB_class"] = np.bytes_("double")
        file.create_dataset("note", data=np.ones((9, 4), "u2")).attrs["MATLAB_class"] = b"char"
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[f"run/{name}"] = array


SAVERS = {
    "a.npz": lambda path, **arrays: np.savez_compressed(path, **arrays),
    "a.mat": lambda path, **arrays: scipy.io.savemat(path, arrays),
    "struct.mat": lambda path, **arrays: scipy.io.savemat(path, {"s": {**arrays, "note": "a"}}),
    "v73.mat": save_mat73,
    "a.h5": save_hdf5,
}


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *[("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
        ("WAVEX", "PCM_24"),
        ("RF64", "PCM_16"),
        ("FLAC", "PCM_24"),
    ],
)
def test_audio_of_any_sample_format(tmp_path, kind, subtype):
    soundfile.write(tmp_path / "a.WAV", PCM / 32768, 48000, subtype, format=kind)
    recording = open_recording(tmp_path / "a.WAV", 4)
    assert (recording.rate, recording.length) == (48000, 300)
    assert np.allclose(scaled(recording), PCM / 32768, atol=1e-4)


def test_wav_from_another_writer(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((4, 2, 8000, 0, "NONE", ""))
        file.writeframes(PCM.tobytes())
    assert np.array_equal(open_recording(tmp_path / "a.wav", 4).read(), PCM)


@pytest.mark.parametrize("kind", ["WAV", "RF64", "FLAC"])
def test_truncated_audio_yields_what_it_holds_and_says_so(tmp_path, kind):
    path, samples = tmp_path / "a.wav", RNG.integers(-9999, 9999, (60000, 4), np.int16)
    soundfile.write(path, samples, 48000, format=kind)
    os.truncate(path, path.stat().st_size // 2 + 1)
    with pytest.warns(UserWarning, match="truncated"):
        values = open_recording(path, 4).read()
    assert len(values) > 24000
    assert np.array_equal(values, samples[: len(values)])


@pytest.mark.parametrize("riff", [0, 36, 2**32 - 1])
def test_a_wav_whose_recorder_never_wrote_the_sizes(tmp_path, riff):
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 4, 8000, 64000, 8, 16)
    size = struct.pack("<I", riff if riff > 36 else 0)
    header = b"RIFF" + struct.pack("<I", riff) + b"WAVE" + layout + b"data" + size
    (tmp_path / "a.wav").write_bytes(header + PCM.tobytes())
    with pytest.warns(UserWarning, match="truncated"):
        assert np.array_equal(open_recording(tmp_path / "a.wav", 4).read(), PCM)


def test_a_mono_file_for_each_sensor(tmp_path):
    paths = [tmp_path / f"ch{n}.wav" for n in (1, 2, 10, 11)]
    for path, channel in zip(paths, PCM.T, strict=True):
        soundfile.write(path, channel, 8000)
    (tmp_path / "._ch1.wav").write_bytes(b"resource fork")
    assert np.array_equal(open_recording(tmp_path, 4).read(), PCM)
    assert np.array_equal(open_recordings(paths[::-1], 4)[0].read(), PCM[:, ::-1])
    with pytest.raises(ValueError, match="channel 10 before channel 2"):
        open_recordings(sorted(paths), 4)
    soundfile.write(paths[1], PCM[:200, 1], 8000)
    with pytest.warns(UserWarning, match="ch2.wav is truncated"):
        assert np.array_equal(open_recording(tmp_path, 4).read(), PCM[:200])
    soundfile.write(paths[1], PCM[:, 1], 9000)
    with pytest.raises(ValueError, match="differ in sample rate"):
        open_recording(tmp_path, 4)


@pytest.mark.parametrize(
    ("raw", "data"),
    [
        ("int16", PCM.tobytes()),
        ("uint16", (PCM.astype(int) + 32768).astype("<u2").tobytes()),
        ("uint8", (PCM // 256 + 128).astype("u1").tobytes()),
        ("int24", b"".join(b"\0" + struct.pack("<h", value) for value in PCM.flat)),
        ("float64", (PCM / 32768).tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_samples_from_a_file_and_from_standard_input(tmp_path, monkeypatch, raw, data):
    (tmp_path / "a.bin").write_bytes(data)
    assert np.array_equal(scaled(open_recording(tmp_path / "a.bin", 4, raw=raw)), PCM / 32768)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data[:-1])))
    with pytest.warns(UserWarning, match="standard input is truncated"):
        assert np.array_equal(scaled(open_recording("-", 4, raw=raw)), PCM[:-1] / 32768)


def test_raw_integer_pairs_are_complex(tmp_path):
    PCM.tofile(tmp_path / "a.iq")
    values = open_recording(tmp_path / "a.iq", 2, raw="cint16").read()
    assert np.array_equal(values, PCM[:, ::2] + 1j * PCM[:, 1::2])


@pytest.mark.parametrize(
    ("datatype", "stored", "expected"),
    [
        ("cf32_le", SNAPSHOTS.T.astype("<c8"), SNAPSHOTS.T),
        ("ci16_be", PCM.astype(">i2"), (PCM[:, ::2] + 1j * PCM[:, 1::2]) / 32768),
        ("ri16_le", PCM, PCM / 32768),
    ],
)
def test_multichannel_sigmf(tmp_path, datatype, stored, expected):
    channels = expected.shape[1]
    fields = {
        "datatype": datatype,
        "num_channels": channels,
        "sample_rate": 5e3,
        "version": "1.2.0",
    }
    meta = {
        "global": {f"core:{key}": value for key, value in fields.items()},
        "captures": [{"core:sample_start": 0}],
        "annotations": [],
    }
    (tmp_path / "a.sigmf-meta").write_text(json.dumps(meta))
    (tmp_path / "a.sigmf-data").write_bytes(stored.tobytes())
    with tarfile.open(tmp_path / "b.sigmf", "w") as archive:
        for suffix in "meta", "data":
            archive.add(tmp_path / f"a.sigmf-{suffix}", f"b/b.sigmf-{suffix}")
    for name in "a.sigmf-meta", "a.sigmf-data", "b.sigmf":
        recording = open_recording(tmp_path / name, channels)
        assert recording.rate == 5000
        assert np.allclose(recording.read(), expected)
    (tmp_path / "a.sigmf-data").write_bytes(stored.tobytes()[:-3])
    with pytest.warns(UserWarning, match="truncated"):
        assert np.allclose(
            open_recording(tmp_path / "a.sigmf-meta", channels).read(), expected[:-1]
        )


@pytest.mark.parametrize("name", SAVERS)
def test_containers_in_either_orientation_beside_other_variables(tmp_path, name):
    path = tmp_path / name
    for stored in SNAPSHOTS, SNAPSHOTS.T:
        SAVERS[name](path, positions=np.ones((4, 3)), y=stored, fs=250.0)
        recording = open_recording(path, 4)
        assert (recording.format, recording.rate) == ("complex64", 250)
        assert np.allclose(recording.read(), SNAPSHOTS.T)
        del recording


@pytest.mark.parametrize("name", SAVERS)
def test_a_covariance_is_never_transposed(tmp_path, name):
    stack = np.stack([COVARIANCE, 2 * COVARIANCE])
    SAVERS[name](tmp_path / name, one=COVARIANCE, first=stack, last=stack.transpose(1, 2, 0))
    prefix = {"struct.mat": "s/", "a.h5": "/run/"}.get(name, "")
    for variable, expected in ("one", stack[:1]), ("first", stack), ("last", stack):
        recording = open_recording(tmp_path / name, 4, covariance=True, variable=prefix + variable)
        assert np.array_equal(recording.read(), expected)


@pytest.mark.filterwarnings("ignore:.*is read as")
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (1, 2, 0)])
def test_stacks_of_frames(tmp_path, axes):
    np.save(tmp_path / "a.npy", FRAMES.transpose(axes))
    assert np.array_equal(open_recording(tmp_path / "a.npy", 4).read(), FRAMES)


@pytest.mark.parametrize("shape", [(4,), (1, 4), (4, 1)])
def test_one_snapshot(tmp_path, shape):
    np.save(tmp_path / "a.npy", SNAPSHOTS[:, 0].reshape(shape).astype(">c16"))
    assert np.allclose(open_recording(tmp_path / "a.npy", 4).read(), SNAPSHOTS[:, :1].T)


def test_a_long_array_comes_in_blocks_that_join_up(tmp_path):
    samples = RNG.integers(-99, 99, (4, 150000), np.int16)
    np.save(tmp_path / "a.npy", samples)
    blocks = list(open_recording(tmp_path / "a.npy", 4).pieces())
    assert len(blocks) > 2
    assert np.array_equal(np.concatenate(blocks), samples.T)


def test_a_truncated_npy_yields_its_whole_rows(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES)
    os.truncate(tmp_path / "a.npy", (tmp_path / "a.npy").stat().st_size - 8)
    with pytest.warns(UserWarning, match="6 of its 7 rows"):
        assert np.array_equal(open_recording(tmp_path / "a.npy", 4).read(), FRAMES[:6])


def test_acoular_hdf5_states_its_rate_in_an_attribute(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("time_data", data=PCM.astype("f4")).attrs["sample_freq"] = 51200.0
    recording = open_recording(tmp_path / "a.h5", 4)
    assert (recording.format, recording.rate) == ("float32", 51200)
    assert open_recording(tmp_path / "a.h5", 4, rate=8000).rate == 8000


def test_csv_samples(tmp_path):
    path = tmp_path / "a.csv"
    for header in "", "a,b,c,d", "0,1,2,3":
        np.savetxt(path, PCM, "%d", ",", header=header, comments="")
        assert np.array_equal(open_recording(path, 4).read(), PCM)
    np.savetxt(path, np.c_[np.arange(300), PCM], "%d", ",", header=",0,1,2,3", comments="")
    assert np.array_equal(open_recording(path, 4).read(), PCM)
    path.write_text("n/a,1,2,3\n4,5,6,7\n")
    with pytest.raises(ValueError, match="line 1, column 1"):
        open_recording(path, 4)
    np.savetxt(path, np.c_[np.arange(300) / 500, PCM], "%g", ";", header="Time (s);a;b;c;d")
    recording = open_recording(path, 4)
    assert recording.rate == pytest.approx(500)
    assert np.array_equal(recording.read(), PCM)
    path.write_text("\n".join(",".join(f"{v:.8f}"[:-1] + "i" for v in row) for row in SNAPSHOTS))
    assert np.allclose(open_recording(path, 4).read(), SNAPSHOTS.T)


def test_a_square_array_needs_its_channel_axis(tmp_path):
    np.save(tmp_path / "a.npy", SNAPSHOTS[:, :4])
    with pytest.raises(ValueError, match="cannot be told from the geometry"):
        open_recording(tmp_path / "a.npy", 4)
    values = open_recording(tmp_path / "a.npy", 4, channel_axis=0).read()
    assert np.allclose(values, SNAPSHOTS[:, :4].T)


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"y": SNAPSHOTS[:3]}, {}, r"\(3, 30\) matches the array's 4 sensors"),
        ({"y": SNAPSHOTS, "z": SNAPSHOTS}, {}, r"y \(4, 30\), z \(4, 30\).*--variable"),
        ({"y": SNAPSHOTS}, {"variable": "z"}, "no variable 'z'"),
        ({"y": SNAPSHOTS}, {"covariance": True}, r"\(channels, channels\), not \(4, 30\)"),
        ({"y": SNAPSHOTS}, {"channel_axis": 2}, "no axis 2"),
        ({"y": FRAMES.real}, {}, "must be complex"),
        ({"y": FRAMES[None]}, {}, "up to three axes"),
        ({"y": np.ones((0, 4))}, {}, "no array of numbers"),
    ],
)
def test_an_array_that_does_not_fit_names_the_cause(tmp_path, arrays, options, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        open_recording(tmp_path / "a.npz", 4, **options)


@pytest.mark.parametrize("suffix", ["wav", "raw", "npy", "npz", "mat", "h5", "csv", "sigmf-meta"])
@pytest.mark.parametrize("content", [b"", b"{}", b"junk" * 99], ids=len)
def test_junk_gets_an_error_that_names_the_file(tmp_path, suffix, content):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"a.{suffix}: "):
        open_recording(tmp_path / f"a.{suffix}", 4)


def test_damage_inside_a_file_is_named(tmp_path):
    np.save(tmp_path / "a.npy", SNAPSHOTS)
    save_hdf5(tmp_path / "a.h5", y=SNAPSHOTS)
    for name, old, new in ("a.npy", b"}", b"{"), ("a.h5", b"TREE", b"tree"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(old, new))
        with pytest.raises(ValueError, match=f"{name}: .*(damaged|cannot be read)"):
            open_recording(tmp_path / name, 4)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_reader_unpickles(tmp_path):
    trap = np.array([Touches(tmp_path / "ran")] * 4)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", y=trap)
    (tmp_path / "b.npy").write_bytes(pickle.dumps(trap))
    for name in "a.npy", "a.npz", "b.npy":
        with pytest.raises(ValueError, match=name):
            open_recording(tmp_path / name, 4)
    assert not (tmp_path / "ran").exists()


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    save_hdf5(tmp_path / "a.h5", y=SNAPSHOTS)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ValueError, match=r"\[hdf5\] extra"):
        open_recording(tmp_path / "a.h5", 4)


def test_output_replaces_a_file_only_when_it_is_whole(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    path.chmod(0o640)
    with pytest.raises(KeyboardInterrupt), output(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    with output(path) as partial:
        partial.write_text("whole")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]
    assert path.stat().st_mode & 0o777 == 0o640


def test_output_can_keep_the_results_so_far(tmp_path):
    with (
        pytest.warns(UserWarning, match="results so far"),
        pytest.raises(TimeoutError),
        output(tmp_path / "out.csv", keep_partial=True) as partial,
    ):
        partial.write_text("half")
        raise TimeoutError
    assert list(tmp_path.iterdir()) == [partial]


def test_output_refuses_an_input_under_any_name_and_a_place_it_cannot_write(tmp_path):
    (tmp_path / "in.npy").write_text("data")
    (tmp_path / "link").symlink_to("in.npy")
    for name, cause in ("link", "also an input"), (".", "folder"), ("no/a", "cannot write"):
        with (
            pytest.raises((ValueError, OSError), match=cause),
            output(tmp_path / name, [None, tmp_path / "in.npy"]),
        ):
            pass
