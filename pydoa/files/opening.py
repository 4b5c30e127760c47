"""From paths to recordings: which reader takes each, and which belong side by side."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa.demodulator import REAL_FORMATS, Gap
from pydoa.files import sigmf
from pydoa.files.arrays import from_arrays
from pydoa.files.audio import open_audio
from pydoa.files.containers import CONTAINERS
from pydoa.files.counts import as_samples
from pydoa.files.heard import with_gaps
from pydoa.files.raw import RAW_TYPES, format_of, open_raw
from pydoa.files.recording import (
    STANDARD_INPUT,
    Recording,
    block_length,
    by_number,
    name_of,
    regroup,
    warn_truncated,
)
from pydoa.files.tables import open_table
from pydoa.settings import positive

_TABLES = {".csv", ".tsv", ".tab", ".txt", ".lvm", ".asc"}
_AUDIO = {".wav", ".flac", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".caf", ".au"}


def open_recording(source: str | Path, channels: int, **options: Any) -> Recording:
    """One file, or a folder with a mono file for each channel. Options as for `open_recordings`."""
    recordings = open_recordings([source], channels, **options)
    if len(recordings) > 1:
        raise ValueError(f"{source} holds {len(recordings)} recordings, where one is expected")
    return recordings[0]


def open_recordings(
    sources: Iterable[str | Path],
    channels: int,
    *,
    covariance: bool = False,
    rate: float | None = None,
    raw: str | None = None,
    variable: str | None = None,
    channel_axis: int | None = None,
    or_more: bool = False,
    bits: int | None = None,
    iq: bool = False,
    frequency: float | None = None,
) -> list[Recording]:
    """Opens files, folders of audio files, or "-" for standard input.

    Mono files together are one recording, and a SigMF file gives one for each time that it is
    retuned. `rate` replaces the file's own. `raw` is the type of bare interleaved samples.
    `variable` and `channel_axis` settle what a file of arrays leaves open. With `or_more`, as under
    a channel map, a recording may have more than `channels`. `bits` is the ADC's resolution.
    `iq` takes real channels in pairs, I and then Q. So does a `frequency` that is too high for real
    samples, where there are two channels for each one that is expected.
    """
    if rate is not None:
        positive(rate, "the rate")
    paths = [path for source in sources for path in _expand(Path(source))]

    def stored(path: Path) -> Recording:
        suffix = path.suffix.lower()
        if raw:
            is_real = format_of(RAW_TYPES.get(raw, "f4")) in REAL_FORMATS
            return open_raw(path, channels * (2 if iq and is_real else 1), raw)
        if suffix in CONTAINERS:
            found: Any = CONTAINERS[suffix](path)
        else:
            is_table = suffix in _TABLES
            found = (
                open_table(path, not or_more, rate, covariance) if is_table else open_audio(path)
            )
        if isinstance(found, Recording):
            return found
        return from_arrays(
            path, found, channels, or_more, covariance, variable, channel_axis, rate, iq
        )

    def parts_of(path: Path) -> list[list[Recording]]:
        if not raw and sigmf.NAMES.fullmatch(path.name):
            return sigmf.open_sigmf(path, bits, iq)
        found = stored(path)
        is_paired = found.channels == 2 * channels or (found.channels, len(paths)) == (2, channels)
        is_too_high = frequency and 2 * frequency >= (rate or found.rate or math.inf)
        is_implied = bool(is_paired and is_too_high and found.format in REAL_FORMATS)
        if is_implied and not iq:
            reason = f"real samples at their rate cannot hold {frequency:g} Hz"
            warnings.warn(
                f"the channels are read as pairs of I and Q, since {reason}", stacklevel=1
            )
        return [[with_gaps(as_samples(found, bits, iq or is_implied), path)]]

    opened = []
    for path in paths:
        with _naming(path):
            opened += [
                [_checked(part, path, rate, covariance) for part in parts]
                for parts in parts_of(path)
            ]
    if len(opened) > 1 and all(parts[0].channels == 1 for parts in opened):
        if len({len(parts) for parts in opened}) > 1:
            raise ValueError("the channels' files are not retuned alike")
        opened = [[_side_by_side(list(parts)) for parts in zip(*opened, strict=True)]]
    recordings = [recording for parts in opened for recording in parts]
    for recording in recordings:
        if recording.channels < channels or (recording.channels > channels and not or_more):
            in_pairs = recording.channels in (2, 2 * channels) and recording.format in REAL_FORMATS
            raise ValueError(
                f"{recording.name} has {recording.channels} channels, but the array needs "
                f"{channels}: check the geometry, or give each sensor's channel with --channels"
                + (", or --iq if they are pairs of I and Q" if in_pairs else "")
            )
    return recordings


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None
    except ModuleNotFoundError as error:
        if error.name != "h5py":
            raise
        raise ValueError(f"{name_of(path)} needs h5py: install pydoa's [hdf5] extra") from None


def _checked(recording: Recording, path: Path, rate: float | None, covariance: bool) -> Recording:
    if covariance and recording.format != "frames":
        raise ValueError("covariances are read from NPY, NPZ, MAT, HDF5 or CSV files")
    if recording.length == 0:
        raise ValueError("it holds no samples")

    def pieces() -> Iterator[NDArray]:
        with _naming(path):
            yield from recording.pieces()

    return replace(recording, rate=rate or recording.rate, pieces=pieces)


def _expand(path: Path) -> list[Path]:
    if path != STANDARD_INPUT and not path.exists():
        raise FileNotFoundError(f"{name_of(path)}: no such file")
    if not path.is_dir():
        return [path]
    # Hidden files include the ._ twins that macOS leaves on memory cards.
    files = [f for f in path.iterdir() if f.suffix.lower() in _AUDIO and not f.name.startswith(".")]
    if not files:
        raise ValueError(f"{name_of(path)} is a folder with no audio files in it")
    return sorted(files, key=by_number)


def _side_by_side(parts: list[Recording]) -> Recording:
    """One recording from a mono file for each channel."""
    first, names = parts[0], [part.name for part in parts]
    for part in parts:
        is_alike = math.isclose(part.rate or 0, first.rate or 0, rel_tol=1e-6)
        if not is_alike or (part.format, part.carrier) != (first.format, first.carrier):
            raise ValueError(
                f"{part.name} and {first.name} differ in sample rate, format or tuning"
            )
    if names == sorted(names) != sorted(names, key=by_number):
        raise ValueError(
            "these files are in alphabetical order, which puts channel 10 before channel 2: "
            "list them in the order of the sensors, or give their folder"
        )
    name = f"{first.name} to {parts[-1].name}"

    def blocks() -> Iterator[NDArray]:
        sources = [regroup(part.pieces(), block_length(len(parts))) for part in parts]
        count, shortest = 0, None
        for columns in zip_longest(*sources):
            lengths = [-1 if column is None else len(column) for column in columns]
            gaps = {getattr(column, "missing", None) for column in columns if column is not None}
            if min(lengths) < 0:
                shortest = shortest or names[lengths.index(-1)]
                break
            if shortest or len(gaps) > 1:
                raise ValueError(f"{name}: the channels' files do not have the same gaps")
            if isinstance(columns[0], Gap):
                yield Gap.of(columns[0].missing, len(parts), first.format)
                continue
            count += min(lengths)
            shortest = names[lengths.index(min(lengths))] if len(set(lengths)) > 1 else None
            yield np.hstack([column[: min(lengths)] for column in columns])
        if shortest:
            warn_truncated(shortest, f"every channel is cut to its {count} samples")

    length = min((part.length for part in parts if part.length), default=None)
    files = [file for part in parts for file in part.files]
    return replace(first, name=name, files=files, channels=len(parts), length=length, pieces=blocks)
