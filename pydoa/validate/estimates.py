"""Whole estimates against the reference's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import islice, tee, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from pydoa import reference
from pydoa.array import Array
from pydoa.errors import DoaError
from pydoa.link.device import Device, TooLarge
from pydoa.pipeline import FRAME_SNAPSHOTS, Pipeline, PipelineSettings
from pydoa.reference.estimator import Found
from pydoa.report import Report
from pydoa.results import Sources
from pydoa.settings import METHODS, Settings
from pydoa.simulate import Scene, benchmark
from pydoa.validate.checks import Check

ANGLE_SHARE = 0.1  # of a source's standard error
# Where the model has shaped noise or channel errors, or the frame was cut short, the C stops its
# noise fit early, and may lie a whole standard error from the minimum.
EARLY_SHARE = 1.0
LEAST_DEGREES = 0.01
POWER_DB = 0.1
NETWORK_DEGREES, NETWORK_DB = 0.5, 1.0  # a rounding in single precision can tip an int8 input
ONE_FRAME_IN = 100  # may differ, since a decision that lies at its threshold can fall either way
_PING_FALSE_ALARM = 0.3


def check_scenes(device: Device | None, frames: int, seed: int = 0) -> Iterator[Check]:
    """Each method and each kind of array and input, on generated scenes."""

    def check(
        name: str, settings: PipelineSettings, data: Any, averaged: int | None = None
    ) -> Iterator[Check]:
        try:
            yield from check_recordings(device, name, [(settings, data)], averaged)
        except TooLarge as reason:
            yield Check(name, "estimate", skipped=str(reason))

    rng = np.random.default_rng(seed)
    methods = device.capabilities.methods if device else METHODS
    for name, scene, snapshots, chosen in _scenes(rng):
        settings = Settings(scene.array, frequency=scene.frequency, **chosen)
        try:
            pipeline = PipelineSettings(settings, "frames")
            if settings.method not in methods:
                raise ValueError("the device was built without this method")
        except ValueError as error:
            yield Check(name, "estimate", skipped=str(error))
            continue
        data = scene.frames(rng, frames, snapshots)
        yield from check(name, pipeline, data)

    scene = benchmark()
    data = scene.frames(rng, frames)
    whole = PipelineSettings(Settings(scene.array, frequency=scene.frequency), "frames")
    matrices = data @ data.conj().swapaxes(1, 2) / FRAME_SNAPSHOTS
    yield from check("covariances", whole, matrices, FRAME_SNAPSHOTS)

    scene = Scene(Array.ura(2, 2, 0.125), 25, -10, snr_db=20)
    raw = PipelineSettings(
        Settings(scene.array, frequency=scene.frequency), "int16", 16_000, 1000, 25
    )
    length = raw.band.length + (25 * frames - 1) * raw.band.decimation
    samples = scene.samples(rng, 16_000, length / 16_000, 400)
    yield from check("raw samples", raw, [(4000 * samples).astype(np.int16)])


def _scenes(rng: np.random.Generator) -> Iterator[tuple[str, Scene, int, dict[str, Any]]]:
    for method in METHODS[:3]:
        yield f"6 x 4, {method}", benchmark(), 20, {"method": method}
    yield "6 x 4, channel faults", benchmark(snr_db=20, phase_error=5, dead=(9,)), 30, {}
    yield "6 x 4, noise alone", benchmark(azimuth=(), elevation=()), 10, {}
    cloud = Array(rng.uniform(-0.2, 0.2, (11, 3)))
    yield "3D", Scene(cloud, (130, -40), (35, -50)), 30, {}
    # One waveform gives the sources like amplitudes, as the shipped model expects.
    line = Scene(Array.ula(16, 0.125), (-20.0, -7.0, 5.0, 18.0), snr_db=35, coherent=True)
    for method in "auto", *METHODS[3:]:
        yield f"line, {method}", line, 1, {"method": method}


def check_recordings(
    device: Device | None,
    name: str,
    recordings: Sequence[tuple[PipelineSettings, Iterable[NDArray[Any]]]],
    averaged: float | None = None,
    most_frames: int | None = None,
) -> Iterator[Check]:
    """Each recording is blocks of samples, whole frames, or covariances of `averaged` snapshots."""

    def pairs() -> Iterator[tuple[Any, Any]]:
        for settings, data in recordings:
            ours, theirs = tee(data)
            computed = _computed(device, settings, ours, averaged)
            yield from zip_longest(computed, _expected(settings, theirs, averaged))

    is_network = recordings[0][0].estimator.method == "network"
    try:
        yield from _compare(name, islice(pairs(), most_frames), is_network)
    except DoaError as error:
        yield Check(name, "estimate", error=str(error))


def _computed(
    device: Device | None, settings: PipelineSettings, data: Iterable[Any], averaged: float | None
) -> Iterator[Report]:
    if device:
        device.configure(settings)
    engine = device or Pipeline(settings)
    if settings.format != "frames":
        return engine.run(data)
    if averaged:
        return (engine.estimate_covariance(matrix, averaged) for matrix in data)
    return map(engine.estimate, data)


def _expected(
    settings: PipelineSettings, data: Iterable[Any], averaged: float | None
) -> Iterator[Found | ValueError]:
    chosen = {key.name: getattr(settings.estimator, key.name) for key in fields(Settings)}
    if settings.pings and not chosen["sources"]:  # the pipeline's rule: a ping is one source
        has_view = chosen["azimuth"] or chosen["elevation"]
        chosen |= {"false_alarm": _PING_FALSE_ALARM} if has_view else {"sources": 1}
        chosen["max_sources"] = 1
    estimator = reference.Estimator(**chosen)
    whole: Iterable[tuple[Any, dict[str, Any]]] = ((frame, {}) for frame in data)
    for frame, facts in whole if settings.format == "frames" else _cut(settings, data):
        try:
            if averaged:
                yield estimator.estimate_covariance(frame, averaged)
            else:
                yield estimator.estimate(frame, **facts)
        except ValueError as refusal:
            yield refusal


def _cut(settings: PipelineSettings, blocks: Iterable[Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A stream's frames, from this process's front end, whose filter is checked as a kernel."""
    pipeline, band = Pipeline(replace(settings, track=False)), settings.band
    # Only the latest frame is kept, so a piece must be too short to end two.
    step = min((settings.snapshots or FRAME_SNAPSHOTS) - settings.overlap, 8) * band.decimation

    def reports() -> Iterator[Report]:
        for block in blocks:
            for piece in np.split(block, range(step, len(block), step)) if len(block) else [block]:
                yield from pipeline.push(piece)
        yield from pipeline.flush()

    for _ in reports():
        yield pipeline.last_snapshots(), pipeline.last_details()


def _deviations(found: Sources, expected: Found, least: float, least_db: float) -> list[float]:
    """The angle and the power in dB that are worst for their tolerances, each with its own."""
    chords = np.linalg.norm(found.direction[:, None] - expected.direction, axis=2)
    ours, theirs = linear_sum_assignment(np.nan_to_num(chords, nan=2))
    angles = np.degrees(chords[ours, theirs])
    errors = np.nan_to_num([expected.azimuth_std, expected.elevation_std])
    errors[0] *= np.cos(np.radians(np.nan_to_num(expected.elevation)))
    share = ANGLE_SHARE if expected.is_plain and not found.cut_short else EARLY_SHARE
    allowed = np.maximum(share * np.hypot(*errors)[theirs], least)
    decibels = np.abs(10 * np.log10(found.power[ours] / expected.power[theirs]))
    # A move toward a neighbour trades amplitude with it, by the move's share of their gap.
    gaps = np.linalg.norm(expected.direction[:, None] - expected.direction, axis=2)
    np.fill_diagonal(gaps, np.inf)
    traded = np.radians(allowed) / np.maximum(gaps.min(axis=1)[theirs], 1e-9)
    allowed_db = least_db + 20 * np.log10(1 + traded)
    a, p = np.argmax(angles / allowed), np.argmax(decibels / allowed_db)
    return [angles[a], allowed[a], decibels[p], allowed_db[p]]


def _compare(name: str, pairs: Iterable[tuple[Any, Any]], is_network: bool) -> Iterator[Check]:
    compared, differing, rows = 0, 0, []
    for frame, (report, expected) in enumerate(pairs):
        refused = isinstance(expected, ValueError)
        if report is None or expected is None or refused != bool(report.error):
            yield Check(name, "estimate", error=f"frame {frame} differs: {report}, not {expected}")
            return
        compared += not refused
        if refused:
            continue
        if (len(report.sources), report.sources.dead) != (len(expected), expected.dead):
            differing += 1
        elif len(expected):
            least = (NETWORK_DEGREES, NETWORK_DB) if is_network else (LEAST_DEGREES, POWER_DB)
            rows.append(_deviations(report.sources, expected, *least))
    if not compared:
        yield Check(name, "estimate", error="there is no good frame to compare")
        return
    yield Check(name, "count", differing, compared // ONE_FRAME_IN, f"of {compared:,} frames")
    if rows:
        angles, allowed, decibels, allowed_db = np.transpose(rows)
        spared = 0 if np.isnan(rows).any() else len(rows) // ONE_FRAME_IN
        note = f", sparing {spared:,} of {len(rows):,} frames" if spared else ""
        worst = np.argsort(angles / allowed)[-1 - spared]  # NaN sorts last
        yield Check(name, "direction", angles[worst], allowed[worst], f"degrees{note}")
        worst = np.argsort(decibels / allowed_db)[-1 - spared]
        yield Check(name, "power", decibels[worst], allowed_db[worst], f"dB{note}")
