"""A live recording: a WAV file that is whole at every moment, and the list of its gaps.

A gap is left in the file as silence, so that every program finds each sample at its true time.
"""

from __future__ import annotations

import json
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from itertools import count, islice
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa.demodulator import Gap
from pydoa.files.recording import Recording, as_damage

VERSION = 1
_HEADER_BYTES = 256  # within which the date lies
_NEVER = 2**63
_UNKNOWN = 2**32 - 1  # a size that RF64 gives elsewhere
_PCM, _FLOAT = 1, 3


def notes_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.jsonl")


def _chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body


def with_gaps(recording: Recording, path: Path) -> Recording:
    """The recording with its gaps and its exact rate, if their list lies beside it."""
    if not (path.is_file() and notes_path(path).is_file()):
        return recording
    with path.open("rb") as sound, notes_path(path).open("rb") as notes:
        start = re.search(rb"ICRD....([^\0]+)", sound.read(_HEADER_BYTES), re.DOTALL)
        head = notes.readline()
    if not start or start[1] not in head:  # the list is another file's
        return recording
    facts = json.loads(head)
    if facts.get("version") != VERSION:
        raise ValueError(f"{notes_path(path)} is not of version {VERSION}: upgrade pydoa")

    def pieces() -> Iterator[NDArray]:
        gaps, at = _listed_gaps(notes_path(path)), 0
        first, end = next(gaps)
        for block in recording.pieces():
            while len(block):
                if at == first:
                    yield Gap.of(end - first, recording.channels, recording.format)
                taken = min(len(block), (first if at < first else end) - at)
                if at < first:
                    yield block[:taken]
                block, at = block[taken:], at + taken
                if at == end:
                    first, end = next(gaps)

    return replace(recording, rate=facts.get("rate", recording.rate), pieces=pieces)


def _listed_gaps(path: Path) -> Iterator[tuple[int, int]]:
    """Where each gap starts and ends, and last one that no recording reaches."""
    end = 0
    with path.open("rb") as notes:
        for number, line in islice(enumerate(notes, 1), 1, None):
            if not line.endswith(b"\n"):  # the power failed within it
                break
            with as_damage(f"list of gaps, {path.name}, at line {number},"):
                gap = json.loads(line)
                first, missing = index(gap["sample"]), index(gap["missing"])
                if first < end or missing < 1:
                    raise ValueError("the gaps are not in order")
            yield first, (end := first + missing)
    yield _NEVER, _NEVER


class Recorder(ExitStack):
    """Writes nothing before the first samples, and then moves an earlier recording aside.

    The header is written here because libsndfile finishes its own only when it closes the file.
    """

    def __init__(self, path: str | Path, channels: int, format: str, rate: float) -> None:
        super().__init__()
        self.path, self.channels, self.rate = Path(path), channels, rate
        if self.path.suffix.lower() != ".wav":
            raise ValueError(f"a recording is a WAV file, so {path} must end in .wav")
        if not self.path.parent.is_dir() or (self.path.exists() and not self.path.is_file()):
            raise ValueError(f"cannot write {path}: name a plain file in a folder that exists")
        self._dtype = np.dtype(format)
        self._sample_bytes = channels * self._dtype.itemsize
        self._start = ""
        self._length = 0

    def write(self, first: int, block: NDArray[Any], start: datetime) -> None:
        """Adds samples from the index `first` on. `start` is the time of sample 0."""
        if not self._start:
            self._open(start)
        self.skip_to(first)
        self._file.seek(len(self._header()) + first * self._sample_bytes)
        self._file.write(block.tobytes())
        self._grow(first + len(block))

    def skip_to(self, end: int) -> None:
        """Ends the file in a gap up to this index, unless it is that long already."""
        if self._start and end > self._length:
            self._note(sample=self._length, missing=end - self._length)
            self._file.truncate(len(self._header()) + end * self._sample_bytes)
            self._grow(end)

    def _open(self, start: datetime) -> None:
        if self.path.exists():
            names = (self.path.with_stem(f"{self.path.stem}.{n}") for n in count(1))
            aside = self.path.rename(next(name for name in names if not name.exists()))
            if notes_path(self.path).exists():
                notes_path(self.path).replace(notes_path(aside))
            warnings.warn(f"the earlier {self.path.name} is now {aside}", stacklevel=1)
        self._file = self.enter_context(self.path.open("wb"))
        self._notes = self.enter_context(notes_path(self.path).open("w", encoding="ascii"))
        self._start = start.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._note(version=VERSION, start=self._start, rate=self.rate)
        self._grow(0)

    def _note(self, **facts: Any) -> None:
        print(json.dumps(facts), file=self._notes, flush=True)

    def _grow(self, length: int) -> None:
        self._length = length
        self._file.seek(0)
        self._file.write(self._header())
        self._file.flush()

    def _header(self) -> bytes:
        """Past 4 GiB the file becomes RF64, for whose sizes a JUNK chunk has kept room."""
        rate, kind = max(round(self.rate), 1), _FLOAT if self._dtype.kind == "f" else _PCM
        layout = min(rate * self._sample_bytes, _UNKNOWN), self._sample_bytes
        form = struct.pack("<HHIIHH", kind, self.channels, rate, *layout, 8 * self._dtype.itemsize)
        date = _chunk(b"ICRD", self._start.encode() + b"\0\0")
        chunks = _chunk(b"fmt ", form) + _chunk(b"LIST", b"INFO" + date) + b"data"
        data = self._length * self._sample_bytes
        whole = 44 + len(chunks) + data
        if whole < _UNKNOWN:
            head, sizes = b"RIFF", _chunk(b"JUNK", bytes(28))
        else:
            head, sizes = (
                b"RF64",
                _chunk(b"ds64", struct.pack("<QQQI", whole, data, self._length, 0)),
            )
            whole = data = _UNKNOWN
        return head + struct.pack("<I", whole) + b"WAVE" + sizes + chunks + struct.pack("<I", data)
