"""Measures the figures of docs/pipeline.md: python -m tools.pipeline_figures [NAME ...]

Each function takes a seeded generator and a size, and the tests call them with smaller sizes.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from pydoa.array import Array
from pydoa.demodulator import Demodulator
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.report import Report
from pydoa.settings import Settings
from pydoa.simulate import benchmark, direction
from tools.pipeline_scenes import Pinger, moving

RATE = 30e3
Figures = dict[str, float]


def benchmark_pipeline(format: str = "float32", track: bool = False, **changes: object) -> Pipeline:
    estimator = Settings(benchmark().array, frequency=6000, **changes)
    return Pipeline(PipelineSettings(estimator, format, RATE, track=track))


def angle_between(azimuth: ArrayLike, elevation: ArrayLike, *other: ArrayLike) -> NDArray:
    chord = np.linalg.norm(direction(azimuth, elevation) - direction(*other), axis=-1)
    return np.degrees(2 * np.arcsin(chord / 2))


def gain_db(demodulator: Demodulator, rate: float, frequencies: NDArray) -> NDArray:
    """The response to cosines of unit amplitude, one on each channel."""
    time = np.arange(demodulator.band.length + 3 * demodulator.band.decimation)[:, None] / rate
    demodulator.reset()
    snapshots = demodulator.push(np.cos(2 * np.pi * frequencies * time))
    return 20 * np.log10(np.abs(snapshots).max(axis=1) + 1e-20)


def rejection(rng: Generator, bands: int = 300) -> Figures:
    """The worst over random bands, from infrasound to ultrasound."""
    outside, hum, ripple = [], [], []
    for _ in range(bands):
        rate = float(np.float32(10 ** rng.uniform(1.3, 6.3)))
        carrier = float(np.float32(rate * rng.uniform(0.02, 0.47)))
        width = min(carrier, (rate - 2 * carrier) / 1.5) * 10 ** rng.uniform(-1.5, 0)
        demodulator = Demodulator(128, rate, carrier, width)
        offsets = width * np.geomspace(1, rate / width, 256)
        tones = np.concatenate([carrier + offsets, carrier - offsets])
        tones = tones[(tones >= 0) & (tones <= rate / 2)]
        outside.append(gain_db(demodulator, rate, rng.choice(tones, 128)).max())
        mains = [f for f in (0, 50, 60) if f < rate / 2 and abs(f - carrier) >= 0.6 * width]
        hum.append(gain_db(demodulator, rate, np.resize(mains, 128)).max())
        passband = carrier + np.linspace(-0.5, 0.5, 128) * width
        ripple.append(np.abs(gain_db(demodulator, rate, passband)).max())
    return {"outside_db": max(outside), "hum_db": max(hum), "ripple_db": max(ripple)}


def false_alarms(rng: Generator, frames: int = 20_000, asked: float = 1e-3) -> Figures:
    """On white noise. A low sample rate makes frames cheap, and leaves their statistics alone."""
    estimator = Settings(benchmark().array, frequency=6000, false_alarm=asked)
    settings = PipelineSettings(estimator, "int16", 14_400, bandwidth=450)
    length = 50 * settings.band.decimation * 20
    blocks = (
        (300 * rng.standard_normal((length, 24), "f")).astype("i2") for _ in range(frames // 20)
    )
    found = [len(report.sources) > 0 for report in Pipeline(settings).run(blocks)]
    return {"over_asked": float(np.mean(found)) / asked}


def filled_band(rng: Generator, seconds: float = 40, snrs: tuple = (10, 20, 30, 40)) -> Figures:
    """The share of frames with the right count, when four sources fill the default band."""
    figures = {}
    for snr in snrs:
        pipeline = benchmark_pipeline()
        samples = benchmark(snr_db=snr).samples(
            rng, RATE, seconds, pipeline.settings.band.bandwidth
        )
        figures[f"right_at_{snr}_db"] = np.mean(
            [len(r.sources) == 4 for r in pipeline.push(samples)]
        )
    return figures


def tones(rng: Generator, count: int = 41) -> Figures:
    """One tone at 40 dB, at even steps across the band: the worst frame."""
    errors, counts = [], []
    for share in np.linspace(-0.5, 0.5, count):
        pipeline, truth = benchmark_pipeline(), (rng.uniform(-60, 60), rng.uniform(-30, 30))
        width = pipeline.settings.band.bandwidth
        scene = benchmark(azimuth=truth[0], elevation=truth[1], snr_db=40)
        for report in pipeline.push(scene.samples(rng, RATE, 0.35, width, tones=share * width)):
            errors.append(
                angle_between(report.sources.azimuth[0], report.sources.elevation[0], *truth)
            )
            counts.append(len(report.sources))
    return {"worst_degrees": max(errors), "right_count": np.mean(np.equal(counts, 1))}


def faults(rng: Generator, seconds: float = 20) -> Figures:
    """At 20 dB, with one channel dead, one stuck, and one clipped at its standard deviation."""
    pipeline = benchmark_pipeline()
    samples = benchmark(snr_db=20).samples(rng, RATE, seconds, pipeline.settings.band.bandwidth)
    samples[:, 3], samples[:, 10] = 0, 0.7
    samples[:, 17] = samples[:, 17].clip(-samples[:, 17].std(), samples[:, 17].std())
    found = [report.sources for report in pipeline.push(samples)]
    return {
        "right_count": np.mean([len(sources) == 4 for sources in found]),
        "all_named": np.mean([(s.dead, s.clipped) == ((3, 10), (17,)) for s in found]),
    }


def pings(rng: Generator, count: int = 1000, pinger: Pinger | None = None) -> Figures:
    """Pings 0.2 s apart, from up to 60° off the array's axis in azimuth and 30° in elevation."""
    pinger = pinger or Pinger()
    pipeline, counts, errors, delays = Pipeline(pinger.settings()), [], [], []
    for index in range(count):
        truth, onset = (rng.uniform(-60, 60), rng.uniform(-30, 30)), rng.uniform(0.01, 0.02)
        reports = pipeline.push(pinger.record(rng, *truth, onset, 0.2))
        counts.append(len(reports))
        for report in reports[:1]:
            errors.append(
                angle_between(report.sources.azimuth[0], report.sources.elevation[0], *truth)
            )
            delays.append((report.time - 0.2 * index - onset) * pipeline.settings.band.rate)
    return {
        "one_result": np.mean(np.equal(counts, 1)),
        "within_a_degree": np.sum(np.less(errors, 1)) / count,
        "worst_snapshots_off": np.abs(delays).max(),
    }


def quiet(rng: Generator, seconds: int = 3600) -> Figures:
    """What noise alone sets off, in the ping gate and in the tracker."""
    pinger = Pinger(sample_rate=96e3)
    gate = Pipeline(pinger.settings(track=True))
    heard = list(gate.run(pinger.noise(rng, 1) for _ in range(seconds)))
    tracker = benchmark_pipeline("complex64", track=True)
    noise = (rng.standard_normal((417, 48), "f").view("F") for _ in range(seconds))
    tracks = {track.id for report in [*heard, *tracker.run(noise)] for track in report.tracks}
    return {"pings": len(heard), "tracks": len(tracks)}


def _follow(
    rng: Generator, azimuth: NDArray, elevation: NDArray, **changes: object
) -> list[Report]:
    pipeline = benchmark_pipeline("complex64", track=True)
    return list(pipeline.run(moving(rng, azimuth, elevation, **changes)))


def crossing(rng: Generator, runs: int = 200, snr_db: float = 10) -> Figures:
    """Two equal sources pass through the same point, at 0.1 to 1 degree a frame each."""
    kept = 0
    for _ in range(runs):
        speeds = 10 ** rng.uniform(-1, 0, 2) * [1, -1]
        half = round(max(12 / np.ptp(speeds), 20))
        steps = np.arange(-half, half + 1)[:, None]
        azimuth = rng.uniform(-20, 20) + steps * speeds
        elevation = rng.uniform(-15, 15) + steps * speeds * rng.uniform(-0.2, 0.2, 2)
        reports, owners = _follow(rng, azimuth, elevation, snr_db=snr_db), []
        for frame in 5, -1:
            tracks = reports[frame].tracks
            nearest = [
                min(tracks, key=lambda t, a=a: abs(t.azimuth - a), default=None)
                for a in azimuth[frame]
            ]
            owners.append([track and track.id for track in nearest])
        kept += owners[0] == owners[1] and len(set(owners[0])) == 2
    return {"identities_kept": kept / runs}


def smoothing(rng: Generator, runs: int = 50) -> Figures:
    """A source at 0 dB that moves 0.05 degrees a frame, over the first 100 frames of its track."""
    raw, smooth = [], []
    for _ in range(runs):
        azimuth = rng.uniform(-40, 40) + 0.05 * np.arange(100)[:, None]
        elevation = np.full_like(azimuth, rng.uniform(-20, 20))
        reports = _follow(rng, azimuth, elevation, snr_db=0)
        for report, truth in zip(reports, np.hstack([azimuth, elevation]), strict=True):
            for track in report.tracks[:1]:
                found = report.sources
                raw.append(angle_between(found.azimuth[0], found.elevation[0], *truth))
                smooth.append(angle_between(track.azimuth, track.elevation, *truth))
    return {"error_ratio": float(np.linalg.norm(smooth) / np.linalg.norm(raw))}


def _array_in(folder: Path) -> Array:
    return Array(np.loadtxt(folder / "array.csv", delimiter=",", skiprows=1))


def pinger_runs(recordings: Path) -> Figures:
    """The count of pings in each run of triggered captures, and the error of its median azimuth."""
    figures = {}
    estimator = Settings(_array_in(recordings / "pinger"), frequency=43120, speed=1484)
    for run, truth in {"run1": -9.7, "run2": 8.1, "run3": 16.8}.items():
        paths = sorted((recordings / "pinger" / run).glob("*.wav"))
        rate = soundfile.info(paths[0]).samplerate
        pipeline = Pipeline(PipelineSettings(estimator, "int16", rate, pings=True))
        captures = (soundfile.read(path, dtype="int16")[0] for path in paths)
        azimuths = [r.sources.azimuth[0] for capture in captures for r in pipeline.run([capture])]
        figures |= {f"{run}_pings": len(azimuths), f"{run}_error": np.median(azimuths) - truth}
    return figures


def infrasound(recordings: Path) -> Figures:
    """The error of the strongest source's azimuth, at three carriers."""
    samples, rate = soundfile.read(recordings / "infrasound" / "arrival.wav", dtype="float32")
    figures = {}
    for carrier in 0.7, 1.0, 1.5:
        estimator = Settings(_array_in(recordings / "infrasound"), frequency=carrier, speed=340)
        settings = PipelineSettings(estimator, "float32", rate, length=len(samples))
        found = [r.sources for r in Pipeline(settings).run([samples]) if len(r.sources)]
        strongest = max(found, key=lambda sources: sources.power[0], default=None)
        figures[f"error_at_{carrier}_hz"] = strongest.azimuth[0] - 25.07 if found else np.nan
    return figures


def main() -> None:
    simulated = (
        rejection,
        false_alarms,
        filled_band,
        tones,
        faults,
        pings,
        quiet,
        crossing,
        smoothing,
    )
    recordings = os.environ.get("PYDOA_RECORDINGS")
    for measure in *simulated, *((pinger_runs, infrasound) if recordings else ()):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            source = np.random.default_rng(3141) if measure in simulated else Path(recordings)
            figures = ", ".join(f"{name} {value:.4g}" for name, value in measure(source).items())
            print(f"{measure.__name__}: {figures}", flush=True)


if __name__ == "__main__":
    main()
