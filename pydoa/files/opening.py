"""From paths to recordings: which reader, which variable, and which axis holds the channels."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa.files import containers, streams
from pydoa.files.containers import Variable, Variables
from pydoa.files.recording import (
    BLOCK_VALUES,
    Recording,
    as_samples,
    block_length,
    regroup,
    sample_format,
    to_complex,
    warn_truncated,
)

MAX_FRAME_VALUES = 2**28  # channels x snapshots in a frame of a three-dimensional array

_CONTAINERS = {
    ".npy": containers.open_npy,
    ".npz": containers.open_npz,
    ".mat": containers.open_mat,
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], containers.open_hdf5),
    **dict.fromkeys([".csv", ".tsv", ".txt"], containers.open_csv),
}
_SIGMF = {".sigmf", ".sigmf-meta", ".sigmf-data"}
_AUDIO = {".wav", ".flac", ".rf64", ".w64", ".aif", ".aiff", ".caf"}
_EXTRAS = {"h5py": "hdf5", "sigmf": "sigmf"}
_RATE_NAME = re.compile(r"(.*/)?(fs|sr|rate|sampl(e|ing)_?(rate|freq|frequency))", re.IGNORECASE)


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
) -> list[Recording]:
    """Opens files, folders of audio files, or "-" for standard input.

    Mono files together are one recording. `rate` replaces the file's own. `raw` is the type of bare
    interleaved samples. `variable` and `channel_axis` settle what a file of arrays leaves open.
    With `or_more`, as under a channel map, a recording may have more than `channels`.
    """
    paths = [path for source in sources for path in _expand(Path(source))]
    recordings = []
    for path in paths:
        suffix = path.suffix.lower()
        try:
            if raw:
                recording = streams.open_raw(path, channels, raw)
            elif suffix in _CONTAINERS:
                variables = _CONTAINERS[suffix](path)
                array = _choose(variables, variable, channels, or_more)
                axis = _channel_axis(array, channels, or_more, covariance, channel_axis)
                recording = _from_array(path, array, axis, covariance)
                recording.rate = _stated_rate(variables)
            else:
                recording = (streams.open_sigmf if suffix in _SIGMF else streams.open_audio)(path)
            if covariance and recording.format != "frames":
                raise ValueError("covariances are read from NPY, NPZ, MAT, HDF5 or CSV files")
            if recording.length == 0:
                raise ValueError("it holds no samples")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        except ModuleNotFoundError as error:
            extra = _EXTRAS.get(error.name or "")
            raise ValueError(
                f"{path} needs {error.name}: install pydoa's [{extra}] extra"
            ) from None
        recordings.append(replace(recording, rate=rate or recording.rate))

    if len(recordings) > 1 and all(recording.channels == 1 for recording in recordings):
        recordings = [_side_by_side(recordings)]
    for recording in recordings:
        if recording.channels < channels or (recording.channels > channels and not or_more):
            raise ValueError(
                f"{recording.name} has {recording.channels} channels, but the array needs "
                f"{channels}: check the geometry, or give each sensor's channel with --channels"
            )
    return recordings


def _by_number(path: Path) -> list[Any]:
    """The key that sorts ch2 before ch10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(path)))]


def _expand(path: Path) -> list[Path]:
    if path != streams.STANDARD_INPUT and not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if not path.is_dir():
        return [path]
    # Hidden files include the ._ twins that macOS leaves on memory cards.
    files = [f for f in path.iterdir() if f.suffix.lower() in _AUDIO and not f.name.startswith(".")]
    if not files:
        raise ValueError(f"{path} is a folder with no audio files in it")
    return sorted(files, key=_by_number)


def _side_by_side(parts: list[Recording]) -> Recording:
    """One recording from a mono file for each channel."""
    first, paths = parts[0], [part.files[0] for part in parts]
    for part in parts:
        if (part.rate, part.format) != (first.rate, first.format):
            raise ValueError(f"{part.name} and {first.name} differ in sample rate or sample format")
    if paths == sorted(paths) != sorted(paths, key=_by_number):
        raise ValueError(
            "these files are in alphabetical order, which puts channel 10 before channel 2: "
            "list them in the order of the sensors, or give their folder"
        )
    shortest = min(parts, key=lambda part: part.length or math.inf)
    if any(part.length != shortest.length for part in parts):
        warn_truncated(shortest.name, f"every channel is cut to its {shortest.length} samples")

    def blocks() -> Iterator[NDArray]:
        sources = [regroup(part.pieces(), block_length(len(parts))) for part in parts]
        for columns in zip(*sources, strict=False):
            length = min(map(len, columns))
            yield np.hstack([column[:length] for column in columns])

    name = f"{first.name} to {parts[-1].name}"
    return Recording(name, paths, first.format, len(parts), shortest.length, first.rate, blocks)


def _stated_rate(variables: Variables) -> float | None:
    rates = {
        float(variable.read((slice(1),) * len(variable.shape)).real.item())
        for name, variable in variables.items()
        if _RATE_NAME.fullmatch(name) and math.prod(variable.shape) == 1
    }
    return rates.pop() if len(rates) == 1 else None


def _choose(variables: Variables, name: str | None, channels: int, or_more: bool) -> Variable:
    arrays = {key: v for key, v in variables.items() if math.prod(v.shape) > 1}
    listing = ", ".join(f"{key} {v.shape}" for key, v in arrays.items()) or "no array of numbers"
    if name is not None and "" not in arrays:  # NPY and CSV hold one array, which has no name
        if name.lstrip("/") not in arrays:
            raise ValueError(f"there is no variable {name!r}: the file holds {listing}")
        return arrays[name.lstrip("/")]

    def could_be_data(array: Variable) -> bool:
        if channels not in array.shape and not (or_more and max(array.shape) > channels):
            return False
        # A few real numbers a sensor are positions or gains.
        return math.prod(array.shape) > 3 * channels or sample_format(array.dtype) == "complex64"

    likely = list(arrays.values() if len(arrays) == 1 else filter(could_be_data, arrays.values()))
    if len(likely) != 1:
        raise ValueError(
            f"the file holds {listing}: name the recording of {channels} channels with --variable"
        )
    return likely[0]


def _channel_axis(
    array: Variable, channels: int, or_more: bool, covariance: bool, given: int | None
) -> int:
    shape = array.shape
    if len(shape) > 3:
        raise ValueError(f"expected up to three axes, (frames, channels, snapshots), not {shape}")
    if covariance:
        # The first axis of the matrix: stacks are (frames, n, n) or, from MATLAB, (n, n, frames).
        squares = [axis for axis in (1, 0) if shape[axis + 1 : axis + 2] == shape[axis:][:1] != ()]
        if not squares:
            raise ValueError(
                f"a covariance is (channels, channels), not {shape}: "
                "for snapshots, leave out --covariance"
            )
        return squares[0]
    if given is not None:
        if not 0 <= given < len(shape):
            raise ValueError(f"the shape {shape} has no axis {given}")
        return given
    axes = [axis for axis, length in enumerate(shape) if length == channels]
    if or_more and not axes:
        axes = [axis for axis, length in enumerate(shape) if channels < length <= 1024]
    if len(shape) == 3 and len(axes) > 1:
        axes = [axis for axis in axes if axis]  # frames come first
    if not axes and (len(shape) == 1 or (len(shape) == 2 and 1 in shape)):
        return -1  # perhaps one channel of several files
    if not axes:
        raise ValueError(
            f"no axis of the shape {shape} matches the array's {channels} sensors: expected "
            "(sensors, snapshots) or its transpose. For more channels than sensors, use --channels"
        )
    if len(axes) > 1:
        raise ValueError(
            f"the sensor axis of the shape {shape} cannot be told from the geometry: give it with "
            "--channel-axis or, if this is a covariance, add --covariance"
        )
    return axes[0]


def _from_array(path: Path, array: Variable, axis: int, covariance: bool) -> Recording:
    shape, form = array.shape, sample_format(array.dtype)
    if len(shape) < 3 and not covariance:
        channels = 1 if axis < 0 else shape[axis]
        time = int(np.argmax(shape)) if axis < 0 else 1 - axis
        length = math.prod(shape) // channels

        def blocks() -> Iterator[NDArray]:
            step = block_length(channels)
            for start in range(0, length, step):
                block = array.read(_along(len(shape), time, start, step))
                yield as_samples((block.T if time else block).reshape(-1, channels))

        return Recording(str(path), [path], form, channels, length, None, blocks)

    if form != "complex64" and not covariance:
        raise ValueError(f"the frames {shape} are real, but snapshots must be complex")
    stack = 0 if axis else 2  # the axis that counts the frames
    count = shape[stack] if len(shape) == 3 else 1
    if (values := math.prod(shape) // count) > MAX_FRAME_VALUES:
        raise ValueError(f"a frame may hold {MAX_FRAME_VALUES:,} values, and these hold {values:,}")
    if len(shape) == 3 and axis != 1 and not covariance:
        order = "frames, snapshots, channels" if axis else "channels, snapshots, frames"
        warnings.warn(f"{path}: the shape {shape} is read as ({order})", stacklevel=1)

    def frames() -> Iterator[NDArray]:
        step = max(BLOCK_VALUES // values, 1)
        for start in range(0, count, step):
            block = np.atleast_3d(to_complex(array.read(_along(len(shape), stack, start, step))))
            yield from np.moveaxis(block, (stack, axis), (0, 1)).astype(np.complex128)

    return Recording(str(path), [path], "frames", shape[axis], count, None, frames)


def _along(axes: int, axis: int, start: int, length: int) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) if n == axis else slice(None) for n in range(axes))
