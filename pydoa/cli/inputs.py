"""From a command's options to settings and open recordings.

A command may have only some of the groups in `options`: the rest keep their defaults.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from pydoa.array import Array
from pydoa.cli.options import Options
from pydoa.demodulator import REAL_FORMATS
from pydoa.files import Recording, open_recordings, read_array
from pydoa.files.gaps import mended
from pydoa.files.recording import regroup
from pydoa.files.tuning import tuned
from pydoa.pipeline import FRAME_SNAPSHOTS, Pipeline, PipelineSettings
from pydoa.settings import Settings

_TONAL = 0.2  # the correlation of successive snapshots, below which their turn is mostly chance


def _given(options: Options, names: str) -> dict[str, Any]:
    return {name: options[name] for name in names.split() if options.get(name) is not None}


def wavelength_from(options: Options) -> float:
    if (options["frequency"] is None) == (options["wavelength"] is None):
        raise click.UsageError("give either --frequency or --wavelength")
    return options["wavelength"] or options["speed"] / options["frequency"]


def array_from(options: Options) -> Array:
    """Where there are files, the frequency may yet come from them."""
    is_open = options.get("files") and not (options["frequency"] or options["wavelength"])
    wavelength = None if is_open else wavelength_from(options)
    return read_array(options["array"], wavelength, options.get("facing"))


def input_paths(options: Options, recordings: Iterable[Recording] = ()) -> list[Path]:
    """The files that no output may replace."""
    named = [Path(path) for path in _given(options, "array calibration noise model").values()]
    inside = [file for path in named if path.is_dir() for file in path.iterdir()]
    return named + inside + [file for recording in recordings for file in recording.files]


def recordings_from(options: Options, array: Array, files: Iterable[str | Path]) -> list[Recording]:
    """If the options name no frequency, they get the first recording's own."""
    mapped = options.get("channels")
    if mapped and options.get("raw") and not options.get("channel_count"):
        raise click.UsageError("with --channels, raw samples need --channel-count")
    recordings = open_recordings(
        files,
        options.get("channel_count") or (max(mapped) + 1 if mapped else len(array)),
        or_more=bool(mapped) and not options.get("channel_count"),
        **_given(options, "covariance rate raw variable channel_axis bits iq frequency"),
    )
    for recording in recordings:
        if recording.channels != recordings[0].channels:
            raise ValueError(f"{recording.name} and {recordings[0].name} differ in their channels")
        if recording.format in REAL_FORMATS and not recording.rate:
            raise ValueError(
                f"{recording.name} holds real numbers, and snapshots must be complex. "
                "If these are an ADC's samples, give their rate with --rate"
            )
    centre = recordings[0].carrier if recordings[0].format == "complex64" else None
    if options["wavelength"] and centre:  # it is that of the first capture
        scale = options["speed"] / options["wavelength"] / centre
        return [replace(r, carrier=r.carrier and r.carrier * scale) for r in recordings]
    if not options["wavelength"]:
        options["frequency"] = options["frequency"] or centre
    frequency = options["speed"] / wavelength_from(options)
    return tuned(recordings, options["frequency"] or frequency, bool(options.get("bandwidth")))


def settings_from(
    options: Options, array: Array | None = None, channel_count: int | None = None
) -> Settings:
    """The estimator's settings, with the calibration and the noise recording read in."""
    array = array or array_from(options)
    chosen = _given(
        options,
        "frequency speed wavelength method model sources max_sources false_alarm effort "
        "azimuth elevation mounting channels channel_count exclude",
    )
    if channel_count:
        chosen["channel_count"] = channel_count
    if options.get("calibration"):
        from pydoa.calibration import Calibration

        chosen["calibration"] = Calibration.load(options["calibration"])
    settings = Settings(array, **chosen)
    if not options.get("noise"):
        return settings

    recordings = recordings_from(options, array, [options["noise"]])
    noise = measure(options, settings, recordings)
    return Settings(array, **chosen, noise=noise.covariance, noise_snapshots=noise.snapshots)


def pipeline_from(options: Options, settings: Settings, recording: Recording) -> PipelineSettings:
    chosen = _given(options, "bandwidth snapshots overlap pings track channel_delay")
    if recording.format == "frames":
        chosen.pop("snapshots", None)  # which cuts the frames before the pipeline has them
        return PipelineSettings(settings, format="frames", **chosen)
    if recording.carrier and not math.isclose(recording.carrier, settings.frequency or 0):
        settings = replace(settings, frequency=recording.carrier, wavelength=None)
    if options["wavelength"] and recording.format in REAL_FORMATS:
        carrier, speed = options["speed"] / options["wavelength"], options["speed"]
        warnings.warn(f"the carrier is taken as {carrier:g} Hz, from {speed:g} m/s", stacklevel=1)
    return PipelineSettings(
        settings,
        format=recording.format,
        sample_rate=recording.rate,
        length=recording.length,
        bits=recording.bits,
        **chosen,
    )


def averaged_from(options: Options) -> int | None:
    """The snapshots in each covariance, or None if the input holds none."""
    if not options.get("covariance"):
        return None
    if not options.get("snapshots"):
        message = f"without --snapshots, a covariance is taken to average {FRAME_SNAPSHOTS}"
        warnings.warn(message, stacklevel=1)
    return options.get("snapshots") or FRAME_SNAPSHOTS


@dataclass
class Measurement:
    """Whole recordings, summed up."""

    covariance: NDArray[np.complex128]  # of the channels
    snapshots: float  # how many independent ones it is worth
    frequency: float  # of the strongest signal, in Hz, or else the carrier


def measure(
    options: Options, settings: Settings, recordings: list[Recording], pings_only: bool = False
) -> Measurement:
    if len({recording.carrier for recording in recordings}) > 1:
        raise ValueError(f"{recordings[-1].name} is retuned: give a recording at one frequency")
    total = np.zeros((recordings[0].channels,) * 2, np.complex128)
    count, independent, turn = 0, 0.0, 0j
    for recording in recordings:
        pipeline = pipeline_from(options, settings, recording)
        blocks: Iterable[NDArray] = recording.pieces()
        worth: Callable[[int], float] = float
        if pings_only:
            blocks = _first_arrivals(pipeline, mended(blocks, pipeline))
        elif pipeline.is_filtered:
            demodulator = pipeline.demodulator()
            blocks, worth = map(demodulator.push, mended(blocks, pipeline)), demodulator.independent
        elif recording.format == "complex64":
            blocks = (block.T for block in blocks)
        before, share = count, None
        for block in blocks:
            if recording.format == "complex64" and share is None and block.size:
                share = _independent_share(settings, block)
            block = block.astype(np.complex128)
            total += block if options.get("covariance") else block @ block.conj().T
            count += 1 if options.get("covariance") else block.shape[1]
            turn += np.vdot(block[:, :-1], block[:, 1:])
        if taken := count - before:
            independent += min(worth(taken), taken * (share or 1)) * (averaged_from(options) or 1)
    if not count or not np.isfinite(total).all():
        lacks = "no ping" if pings_only else "too few samples"
        raise ValueError(f"{recordings[0].name} holds {'NaN or infinity' if count else lacks}")
    frequency = pipeline.carrier
    is_timed = pipeline.sample_rate and (pipeline.format in REAL_FORMATS or settings.knows_carrier)
    if is_timed and abs(turn) > _TONAL * np.trace(total).real:
        frequency += float(np.angle(turn)) * pipeline.band.rate / (2 * np.pi)
    return Measurement(total / count, independent, frequency)


def _independent_share(settings: Settings, snapshots: NDArray) -> float:
    """What a receiver's filter has left of the snapshots' worth, from the first of them."""
    pipeline = Pipeline(PipelineSettings(settings, "complex64", snapshots=256))
    *_, report = pipeline.run([snapshots.T[:1024]])
    return float(pipeline.last_details()["independent"]) / report.snapshots


def _first_arrivals(settings: PipelineSettings, blocks: Iterable[NDArray]) -> Iterator[Any]:
    pipeline = Pipeline(replace(settings, track=False))
    # Only the latest ping's snapshots are kept, so a block must be too short to end two.
    for block in regroup(blocks, 16 * settings.band.decimation):
        if pipeline.push(block):
            yield pipeline.last_snapshots()
    if pipeline.flush():
        yield pipeline.last_snapshots()
