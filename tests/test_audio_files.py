"""Every sample of an audio file is used, in its own channel, whatever its header claims."""

import io
import os
import signal
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
import soundfile

from pydoa.demodulator import Gap
from pydoa.files import open_recording

pytestmark = pytest.mark.filterwarnings("ignore:.*(is truncated|claims)")

SAMPLES = np.random.default_rng(0).uniform(-0.9, 0.9, (20_001, 3))
SUBTYPES = "PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"
KINDS = [
    (kind, subtype, endian)
    for kind in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "FLAC")
    for subtype in SUBTYPES
    for endian in ("FILE", "LITTLE" if kind in ("AIFF", "CAF", "AU") else "BIG")
    if soundfile.check_format(kind, subtype, endian)
    and (endian == "FILE" or subtype[-2:] in ("16", "24", "32"))
]


def encoded(kind="WAV", subtype="PCM_16", endian="FILE", samples=SAMPLES):
    """The bytes, and the samples that libsndfile reads from them."""
    file = io.BytesIO()
    soundfile.write(file, samples, 44100, subtype, endian, kind)
    return file.getvalue(), soundfile.read(io.BytesIO(file.getvalue()))[0][: len(samples)]


class Trickle(io.RawIOBase):
    """A pipe that gives a few bytes at a time, and cannot seek."""

    def __init__(self, chunks):
        self.chunks, self.rest = iter(chunks), b""

    def readable(self):
        return True

    def readinto(self, buffer):
        self.rest = self.rest or memoryview(next(self.chunks, b""))
        count = min(len(buffer), len(self.rest))
        buffer[:count], self.rest = self.rest[:count], self.rest[count:]
        return count


@pytest.fixture(params=["file", "pipe"])
def opened(request, tmp_path, monkeypatch):
    def open(data, channels=3):
        if request.param == "file":
            (tmp_path / "a").write_bytes(data)
            return open_recording(tmp_path / "a", channels)
        pipe = Trickle(data[n : n + 1499] for n in range(0, len(data), 1499))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
        return open_recording("-", channels)

    return open


def values(recording):
    assert recording.rate == 44100
    read = recording.read()
    return read / (-np.iinfo(read.dtype).min if read.dtype.kind == "i" else 1)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize(("kind", "subtype", "endian"), KINDS)
def test_whole_and_truncated(opened, kind, subtype, endian):
    data, expected = encoded(kind, subtype, endian)
    assert_same(values(opened(data)), expected)
    cut = values(opened(data[: len(data) * 3 // 4 + 1]))
    assert len(cut) > (12_000 if kind == "FLAC" else 13_900)
    assert_same(cut, expected[: len(cut)])


def claiming(data, kind, size):
    """The file with another size for its samples."""
    if kind == "FLAC":
        return data[:22] + struct.pack(">I", size % 2**32 // 6) + data[26:]
    name, skip, layout = {
        "WAV": (b"data", 4, "<I"),
        "RF64": (b"ds64", 16, "<Q"),
        "W64": (b"data", 16, "<Q"),
        "AIFF": (b"SSND", 4, ">I"),
        "CAF": (b"data", 4, ">Q"),
        "AU": (b".snd", 8, ">I"),
    }[kind]
    patched = bytearray(data)
    struct.pack_into(
        layout, patched, data.index(name) + skip, size % 256 ** struct.calcsize(layout)
    )
    return bytes(patched)


@pytest.mark.parametrize("size", [0, 1001, 12_000, 0x7FFFF000, -1])
@pytest.mark.parametrize("kind", ["WAV", "RF64", "W64", "AIFF", "CAF", "AU", "FLAC"])
def test_a_length_that_lies(opened, kind, size):
    data, expected = encoded(kind)
    assert_same(values(opened(claiming(data, kind, size))), expected)


def test_a_stale_header_is_mentioned(tmp_path):
    (tmp_path / "a.wav").write_bytes(claiming(encoded()[0], "WAV", 26460))
    with pytest.warns(UserWarning, match="claims 0.1 s and holds 0.4535"):
        assert open_recording(tmp_path / "a.wav", 3).length == len(SAMPLES)


@pytest.mark.parametrize(
    "trailer",
    [
        b"LIST\x05\0\0\0INFOa\0id3 \0\x08\0\0" + bytes(2048),
        b"TAG" + b"a" * 125,
        b"ID3\4\0" + bytes(99),
    ],
    ids=["chunks", "ID3v1", "ID3v2"],
)
@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_what_follows_the_samples_is_not_samples(opened, trailer, subtype):
    data, expected = encoded("WAV", subtype)
    assert_same(values(opened(data + trailer)), expected)


def test_a_list_after_samples_of_unknown_length(opened):
    data, expected = encoded("WAV", "FLOAT")
    assert_same(
        values(opened(claiming(data, "WAV", -1) + b"LIST\x0c\0\0\0INFOISFT\0\0\0\0")), expected
    )


@pytest.mark.parametrize("kind", ["W64", "CAF"])
def test_headers_that_are_written_again_for_want_of_seeking(opened, kind):
    data, expected = encoded(kind, "FLOAT", samples=SAMPLES[:-1])
    header = data[: len(data) - 4 * expected.size]
    assert_same(
        values(opened(claiming(header, kind, 0) + claiming(data, kind, 0) + header)), expected
    )


def test_files_in_a_row_are_read_in_turn(opened):
    data, expected = encoded("WAV", "PCM_24")
    recording = opened(data + data)
    pieces = list(recording.pieces())
    assert sum(isinstance(piece, Gap) for piece in pieces) == 1
    assert_same(np.concatenate(pieces) / 2**31, np.vstack([expected, expected]))
    with pytest.raises(ValueError, match="another format"):
        opened(data + encoded()[0]).read()


@pytest.mark.parametrize("size", [0x7FFFF000, 0x7FFFFFFF, 600, 2**32 - 1])
def test_a_stream_goes_on_past_any_size_that_its_header_can_hold(monkeypatch, size):
    header, block = claiming(encoded()[0], "WAV", size)[:44], np.tile(np.int16([1, 2, 3]), 2**18)
    count = 2**32 // block.nbytes + 20
    pipe = Trickle([header, *[block.tobytes()] * count])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    ends = [(len(piece), *piece[-1]) for piece in open_recording("-", 3).pieces()]
    assert sum(length for length, *_ in ends) == count * 2**18
    assert {tuple(last) for _, *last in ends} == {(1, 2, 3)}


def test_a_file_whose_size_has_wrapped(tmp_path):
    path = tmp_path / "a.wav"
    path.write_bytes(claiming(encoded()[0], "WAV", 602))
    os.truncate(path, 44 + 2**32 + 602)
    with path.open("ab") as file:
        file.write(b"LIST\x0c\0\0\0INFOISFT\0\0\0\0")
    assert open_recording(path, 3).length == (2**32 + 602) // 6


def test_other_compression_comes_from_a_file_alone(opened, request):
    data, expected = encoded("CAF", "ALAC_16")
    if "pipe" in request.node.callspec.id:
        with pytest.raises(ValueError, match="a pipe may carry"):
            opened(data)
    else:
        assert_same(values(opened(data)), expected)


def test_a_named_pipe_and_a_name_that_is_not_utf8(tmp_path):
    data, expected = encoded("RF64")
    os.mkfifo(path := tmp_path / os.fsdecode(b"r\xe9seau.wav"))
    threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    assert_same(values(recording := open_recording(path, 3)), expected)
    assert recording.name.endswith(r"r\xe9seau.wav")


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_live_pipe_gives_results_as_they_come_and_hears_ctrl_c(kind):
    line = "-m pydoa estimate - --array ula:3:0.1 --frequency 6000 --format json"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, *line.split()],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        data = claiming(encoded(kind, samples=np.tile(SAMPLES, (4, 1)))[0], kind, 0)
        child.stdin.write(data)
        child.stdin.flush()
        assert b'"frame": 0' in child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 1
        assert b"Traceback" not in child.stderr.read()
