"""From a file's named arrays to a recording: which holds it, and along which axis."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pydoa.files.clock import Clock
from pydoa.files.containers import Reader, Variable, Variables
from pydoa.files.recording import (
    BLOCK_VALUES,
    Recording,
    block_length,
    by_number,
    name_of,
    sample_format,
    to_complex,
)

MAX_FRAME_VALUES = 2**28  # channels x snapshots in a frame of a three-dimensional array

_RATE_NAME = re.compile(r"(.*/)?(fs|sr|rate|sampl(e|ing)_?(rate|freq|frequency))", re.IGNORECASE)
_PERIOD_NAME = re.compile(r"(.*/)?(dt|t_?interval|sampl(e|ing)_?(interval|period))", re.IGNORECASE)
_TIME_NAME = re.compile(r"(.*/)?(t|times?|timestamps?)(_s)?", re.IGNORECASE)


def _stated_rate(variables: Variables) -> float | None:
    for pattern, power in (_RATE_NAME, 1), (_PERIOD_NAME, -1):
        named = [v for name, v in variables.items() if pattern.fullmatch(name) and v.size == 1]
        values = {float(variable.read().real.item()) for variable in named}
        if len(values) == 1 and 0 < min(values) < math.inf:
            return float(values.pop() ** power)
    return None


def _is_vector(array: Variable) -> bool:
    return array.size == max(array.shape)


def _stacked(parts: dict[str, Variable]) -> Variable:
    """(samples, channels), from a vector for each channel."""
    first = next(iter(parts.values()))
    if not all(_is_vector(part) and part.size == first.size for part in parts.values()):
        raise ValueError(f"{', '.join(parts)} must be vectors of one length, to be the channels")

    def open() -> Reader:
        readers = [(part.open(), part.shape) for part in parts.values()]
        return lambda index: np.column_stack(
            [
                read(tuple(index[0] if n > 1 else slice(None) for n in shape)).ravel()
                for read, shape in readers
            ]
        )

    return Variable(
        (first.size, len(parts)), np.result_type(*(p.dtype for p in parts.values())), open
    )


def _choose(
    variables: Variables, name: str | None, channels: int, or_more: bool
) -> tuple[Variable, int | None]:
    """The array that holds the recording, and its channel axis if it was put together here."""
    arrays = {key: v for key, v in variables.items() if v.size > 1}
    listing = ", ".join(f"{key} {v.shape}" for key, v in arrays.items()) or "no array of numbers"
    if name is not None and "" not in arrays:  # NPY and CSV hold one array, which has no name
        names = [name] if name.lstrip("/") in arrays else name.split(",")
        names = [one.strip().lstrip("/") for one in names]
        if unknown := [one for one in names if one not in arrays]:
            raise ValueError(f"there is no variable {unknown[0]!r}: the file holds {listing}")
        if len(names) == 1:
            return arrays[names[0]], None
        return _stacked({one: arrays[one] for one in names}), 1

    def could_be_data(array: Variable) -> bool:
        if channels not in array.shape and not (or_more and max(array.shape) > channels):
            return False
        # A few real numbers a sensor are positions or gains.
        return array.size > 3 * channels or sample_format(array.dtype) == "complex64"

    if len(arrays) > 1:
        arrays = {
            key: v for key, v in arrays.items() if not (_TIME_NAME.fullmatch(key) and _is_vector(v))
        }
    likely = list(arrays.values() if len(arrays) == 1 else filter(could_be_data, arrays.values()))
    longest = max((array.size for array in arrays.values()), default=0)
    vectors = [key for key, v in arrays.items() if _is_vector(v) and v.size == longest > channels]
    # Names such as ch1, ch2 or A, B give the channels' order, and left, right do not.
    stems = {re.sub(r"\d+|(?<![a-zA-Z])[a-zA-Z]$|(?<=[a-z])[A-Z]$", "", key) for key in vectors}
    if (
        len(stems) == 1
        and (len(vectors) == channels or (or_more and len(vectors) > channels))
        and channels > 1
    ):
        return _stacked({key: arrays[key] for key in sorted(vectors, key=by_number)}), 1
    if len(likely) != 1:
        raise ValueError(
            f"the file holds {listing}: name the recording of {channels} channels with --variable, "
            "or one for each channel, as in --variable a,b,c"
        )
    return likely[0], None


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
            read, step = array.open(), block_length(channels)
            for start in range(0, length, step):
                block = read(_along(len(shape), time, start, step))
                yield (block.T if time else block).reshape(-1, channels)

        return Recording(name_of(path), [path], form, channels, length, None, blocks)

    if form != "complex64" and not covariance:
        raise ValueError(f"the frames {shape} are real, but snapshots must be complex")
    stack = 0 if axis else 2  # the axis that counts the frames
    count = shape[stack] if len(shape) == 3 else 1
    if (values := math.prod(shape) // max(count, 1)) > MAX_FRAME_VALUES:
        raise ValueError(f"a frame may hold {MAX_FRAME_VALUES:,} values, and these hold {values:,}")
    if len(shape) == 3 and axis != 1 and not covariance:
        order = "frames, snapshots, channels" if axis else "channels, snapshots, frames"
        warnings.warn(f"{name_of(path)}: the shape {shape} is read as ({order})", stacklevel=1)

    def frames() -> Iterator[NDArray]:
        read, step = array.open(), max(BLOCK_VALUES // values, 1)
        for start in range(0, count, step):
            block = np.atleast_3d(to_complex(read(_along(len(shape), stack, start, step))))
            yield from np.moveaxis(block, (stack, axis), (0, 1)).astype(np.complex128)

    return Recording(name_of(path), [path], "frames", shape[axis], count, None, frames)


def _along(axes: int, axis: int, start: int, length: int) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) if n == axis else slice(None) for n in range(axes))


def _timed(recording: Recording, stamps: Variable, rate: float | None) -> Recording:
    """With the gaps of a vector of times, and its rate unless one is known."""

    def part(read: Reader, start: int, length: int) -> NDArray[np.float64]:
        index = _along(len(stamps.shape), int(np.argmax(stamps.shape)), start, length)
        return read(index).ravel().real.astype(float)

    def pieces() -> Iterator[tuple[NDArray, NDArray]]:
        read, start = stamps.open(), 0
        for block in recording.pieces():
            yield part(read, start, len(block)), block
            start += len(block)

    clock = Clock.of(part(stamps.open(), 0, BLOCK_VALUES), period=rate and 1 / rate)
    if not rate and stamps.dtype.kind == "f" and clock.period != 1:  # or they only count
        rate = float(f"{1 / clock.period:.7g}")
    return replace(recording, rate=rate, pieces=lambda: clock.cut(pieces()))


def from_arrays(
    path: Path,
    variables: Variables,
    channels: int,
    or_more: bool,
    covariance: bool,
    name: str | None,
    axis: int | None,
    rate: float | None,
    iq: bool,
) -> Recording:
    """With `iq`, real numbers have two channels for each of those that are expected."""
    is_real = all(sample_format(v.dtype) != "complex64" for v in variables.values())
    channels *= 2 if iq and is_real else 1
    array, stacked = _choose(variables, name, channels, or_more)
    axis = stacked or _channel_axis(array, channels, or_more, covariance, axis)
    rate = rate or _stated_rate(variables)
    recording = replace(_from_array(path, array, axis, covariance), rate=rate)
    for key, stamps in variables.items():
        is_time = (
            _TIME_NAME.fullmatch(key) and stamps is not array and stamps.size == recording.length
        )
        if is_time and recording.format != "frames" and stamps.size > 1 and _is_vector(stamps):
            return _timed(recording, stamps, rate)
    return recording
