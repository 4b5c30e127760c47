"""SigMF recordings and archives, capture by capture."""

from __future__ import annotations

import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pydoa.demodulator import Gap
from pydoa.files import raw
from pydoa.files.counts import as_samples
from pydoa.files.recording import Recording, as_damage, by_number, name_of, warn_truncated
from pydoa.files.text import MAX_TEXT_BYTES, json_number, parse_json, read_json

NAMES = re.compile(r".*\.sigmf(-meta|-data|-collection|\.gz|\.xz|\.zip)?", re.IGNORECASE)

_DATATYPE = re.compile(r"([rc])(f32|f64|[iu](?:8|16|32))(?:_([lb])e)?")
_CHUNK_BYTES = 2**20
_CLOCK_SLACK = 1e-3  # seconds by which a host's time stamps may miss

_Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass
class _Dataset:
    name: str
    files: list[Path]
    meta: Any
    size: int
    open: _Opener


@dataclass
class _Capture:
    offset: int  # of its first sample, in bytes
    length: int
    start: int  # in samples since the recording began, with those that are missing
    carrier: float | None


def _number(fields: dict[str, Any], key: str, default: Any = None) -> Any:
    value = fields.get(f"core:{key}")
    return default if value is None else json_number(value, f"core:{key}")


def _missing(before: dict[str, Any], after: dict[str, Any], length: int, rate: float | None) -> int:
    """The samples lost between two captures, of which the first holds `length`."""
    if "core:global_index" in after:
        index = _number(before, "global_index", _number(before, "sample_start", 0))
        return max(int(_number(after, "global_index") - index) - length, 0)
    stamps = [str(capture.get("core:datetime", "")).rstrip("Z") for capture in (before, after)]
    if not rate or not all(stamps):
        return 0
    times = np.array(stamps, "datetime64[ns]")
    seconds = (times[1] - times[0]) / np.timedelta64(1, "s") - length / rate
    resolution = min(10.0 ** -len(stamp.partition(".")[2]) for stamp in stamps)
    return round(seconds * rate) if seconds >= max(resolution, _CLOCK_SLACK) else 0


def _captures(dataset: _Dataset, stride: int, rate: float | None) -> Iterator[_Capture]:
    common = dataset.meta["global"]
    listed = sorted(
        dataset.meta.get("captures") or [{}], key=lambda c: _number(c, "sample_start", 0)
    )
    starts = [int(_number(capture, "sample_start", 0)) for capture in listed]
    origin = int(_number(common, "offset", 0))
    starts = [0, *(start - origin * (starts[0] >= origin) for start in starts[1:])]
    end = dataset.size - int(_number(common, "trailing_bytes", 0))
    offset = start = length = 0
    carrier = None
    for n, capture in enumerate(listed):
        offset += length * stride + int(_number(capture, "header_bytes", 0))
        start += length + (_missing(listed[n - 1], capture, length, rate) if n else 0)
        room = max(end - offset, 0)
        length = starts[n + 1] - starts[n] if n + 1 < len(listed) else room // stride
        carrier = _number(capture, "frequency", carrier) or None
        yield _Capture(offset, min(length, room // stride), start, carrier)
        if length > room // stride or (n + 1 == len(listed) and room % stride):
            warn_truncated(dataset.name)
            return


def _chunks(stream: IO[bytes], offset: int, size: int) -> Iterator[bytes]:
    with as_damage("SigMF data"):
        stream.seek(offset)
        while size and (chunk := stream.read(min(size, _CHUNK_BYTES))):
            size -= len(chunk)
            yield chunk


def _as_floats(recording: Recording) -> Recording:
    """With full scale at 1, as SigMF's own tools give integers."""
    scale = np.float32(-1 / np.iinfo(recording.format).min)

    def blocks() -> Iterator[NDArray]:
        for block in recording.pieces():
            yield block if isinstance(block, Gap) else block.astype(np.float32) * scale

    return replace(recording, format="float32", pieces=blocks)


def _recordings(dataset: _Dataset, bits: int | None, iq: bool) -> list[Recording]:
    """One for each run of captures at one frequency."""
    common = dataset.meta["global"]
    if not (datatype := _DATATYPE.fullmatch(str(common["core:datatype"]))):
        raise ValueError(f"the datatype {common['core:datatype']!r} is unknown")
    kind, number, order = datatype.groups()
    encoding = f"{'>' if order == 'b' else '<'}{number[0]}{int(number[1:]) // 8}"
    width = int(_number(common, "num_channels", 1)) * (2 if kind == "c" else 1)
    stride, rate = width * raw.bytes_of(encoding), _number(common, "sample_rate")
    if width < 1:
        raise ValueError("core:num_channels must be 1 or more")

    def blocks(captures: list[_Capture]) -> Iterator[NDArray]:
        position = 0
        with dataset.open() as stream:
            for capture in captures:
                if capture.start > position:
                    yield Gap.of(capture.start - position, width, "float32")
                chunks = _chunks(stream, capture.offset, capture.length * stride)
                yield from raw.decode(chunks, width, encoding)
                position = capture.start + capture.length

    recordings = []
    filled = (capture for capture in _captures(dataset, stride, rate) if capture.length)
    for carrier, run in groupby(filled, key=lambda capture: capture.carrier):
        captures = list(run)
        length, form = sum(capture.length for capture in captures), raw.format_of(encoding)
        pieces = partial(blocks, captures)
        stored = Recording(dataset.name, dataset.files, form, width, length, rate, pieces, carrier)
        recording = as_samples(stored, bits, iq or kind == "c")
        recordings.append(
            recording if bits or "int" not in recording.format else _as_floats(recording)
        )
    return recordings


def _beside(path: Path) -> _Dataset:
    meta = path.with_suffix(".sigmf-meta")
    document = read_json(meta)
    other = PurePosixPath(document["global"].get("core:dataset", "")).name
    data = path.with_name(other) if other else path.with_suffix(".sigmf-data")
    if not data.is_file():
        raise ValueError(f"its samples belong in {name_of(data)}, which is not there")
    return _Dataset(
        name_of(path), [meta, data], document, data.stat().st_size, lambda: data.open("rb")
    )


def _in_archive(path: Path) -> list[_Dataset]:
    is_zip = path.suffix.lower() == ".zip"

    @contextmanager
    def member(entry: Any) -> Iterator[Any]:
        with zipfile.ZipFile(path) if is_zip else tarfile.open(path) as archive:
            yield (
                archive.open(entry)
                if isinstance(archive, zipfile.ZipFile)
                else archive.extractfile(entry)
            )

    def document(name: str) -> Any:
        with as_damage("SigMF archive"), member(entries[name][0]) as stream:
            data = stream.read(MAX_TEXT_BYTES + 1)
        return parse_json(data)

    entries: dict[str, tuple[Any, int]]
    with as_damage("SigMF archive"):
        if is_zip:
            with zipfile.ZipFile(path) as zipped:
                entries = {e.filename: (e, e.file_size) for e in zipped.infolist()}
        else:
            with tarfile.open(path) as archive:
                entries = {e.name: (e, e.size) for e in archive if e.isfile()}
    stems = [
        name.removesuffix("-data")
        for name in sorted(entries, key=by_number)
        if name.endswith(".sigmf-data") and not PurePosixPath(name).name.startswith("._")
    ]
    for name in entries:
        if name.endswith(".sigmf-collection"):
            order = _streams(document(name))
            named = {PurePosixPath(stem).stem: stem for stem in stems}
            stems = [named.pop(stream) for stream in order] + list(named.values())
    datasets = []
    for stem in stems:
        entry, size = entries[f"{stem}-data"]
        name = name_of(path) + (f":{PurePosixPath(stem).stem}" if len(stems) > 1 else "")
        datasets.append(
            _Dataset(name, [path], document(f"{stem}-meta"), size, partial(member, entry))
        )
    return datasets


def _streams(collection: Any) -> list[str]:
    """The names of a collection's recordings, in order."""
    streams = collection["collection"]["core:streams"]
    return [PurePosixPath(s["name"] if isinstance(s, dict) else s[0]).name for s in streams]


def open_sigmf(path: Path, bits: int | None, iq: bool) -> list[list[Recording]]:
    """For each recording in the file, its parts at one frequency each."""
    try:
        if path.suffix.lower() == ".sigmf-collection":
            names = _streams(read_json(path))
            datasets = [_beside(path.with_name(f"{name}.sigmf-meta")) for name in names]
        else:
            datasets = [_beside(path)] if "-" in path.suffix else _in_archive(path)
        found = [_recordings(dataset, bits, iq) for dataset in datasets]
    except (LookupError, TypeError, AttributeError) as problem:
        raise ValueError(f"this is not valid SigMF: {problem} is missing or wrong") from None
    if not any(found):
        raise ValueError("it holds no samples")
    return [parts for parts in found if parts]
