"""Measures the estimator's counts and errors: python -m tools.accuracy

Error is the great-circle RMSE over the frames that are right, over the stochastic
Cramér-Rao bound of a perfect array in white noise.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from pydoa.array import Array
from pydoa.bound import cramer_rao
from pydoa.estimator import Estimator
from pydoa.results import Batch
from pydoa.simulate import Scene, benchmark

ASTRAY = 5  # degrees, and ten times the bound, from which a source is another one


@dataclass
class Score:
    right: float  # share of frames with the right count, and no source astray
    error: float  # over the bound

    def __str__(self) -> str:
        return f"{self.right:6.1%} right, {self.error:.2f} times the bound"


def estimator_for(scene: Scene, **settings: Any) -> Estimator:
    return Estimator(scene.array, frequency=scene.frequency, speed=scene.speed, **settings)


def misses(found: NDArray[np.float64], truth: NDArray[np.float64]) -> NDArray[np.float64]:
    """The angle in degrees from each true direction to its match."""
    chords = np.linalg.norm(truth[:, None] - found, axis=-1)
    return np.degrees(2 * np.arcsin(chords[linear_sum_assignment(chords**2)] / 2))


def score(runs: list[tuple[Scene, Batch, float]]) -> Score:
    """Each run is a scene, its estimates and its bound."""
    squares, bounds, frames = [], [], 0
    for scene, batch, bound in runs:
        count, frames = len(scene.power), frames + len(batch)
        for found in batch.direction[batch.count == count, :count]:
            errors = misses(found, scene.direction)
            if errors.max() < max(ASTRAY, 10 * bound):
                squares.append(np.mean(errors**2))
                bounds.append(bound**2)
    return Score(
        len(squares) / frames, float(np.sqrt(np.sum(squares) / (np.sum(bounds) or np.nan)))
    )


def fixed(scene: Scene, rng: Generator, frames: int, snapshots: int = 50, **settings: Any) -> Score:
    batch = estimator_for(scene, **settings).estimate_batch(scene.frames(rng, frames, snapshots))
    return score([(scene, batch, cramer_rao(scene, snapshots).rms)])


def varied(
    draw: Callable[[Generator], Scene], rng: Generator, frames: int, snapshots: int = 50
) -> Score:
    """A new scene, and new phases for coherent sources, every five frames."""
    runs = []
    for _ in range(frames // 5):
        scene = draw(rng)
        phases = np.exp(2j * np.pi * rng.random(len(scene.power)))
        if scene.coherent:
            noise = replace(scene, azimuth=(), elevation=0, power_db=0).frames(rng, 5, snapshots)
            waveform = rng.standard_normal((5, 1, 2 * snapshots)).view(complex) / np.sqrt(2)
            data = (scene.steering @ phases)[:, None] * waveform + noise
        else:
            data = scene.frames(rng, 5, snapshots)
        covariance = np.outer(phases, phases.conj()) if scene.coherent else None
        bound = cramer_rao(scene, snapshots, covariance).rms
        runs.append((scene, estimator_for(scene).estimate_batch(data), bound))
    return score(runs)


def ring(sensors: int = 24) -> Array:
    """Half a wavelength apart, in the y-z plane."""
    turn = 2 * np.pi * np.arange(sensors) / sensors
    return Array(np.c_[0 * turn, np.cos(turn), np.sin(turn)] * sensors * 0.125 / (2 * np.pi))


def scattered(rng: Generator, sensors: int = 24) -> Array:
    """The first paper's Simulation 5: uniform over three by two wavelengths."""
    return Array(rng.random((sensors, 3)) * (0, 0.75, 0.5))


def solid_scene(rng: Generator) -> Scene:
    """Eleven sensors in a cube of two wavelengths, and three sources at least 25° apart."""
    while True:
        azimuth, elevation = rng.uniform(-180, 180, 3), np.degrees(np.arcsin(rng.uniform(-1, 1, 3)))
        scene = Scene(Array(rng.random((11, 3)) * 0.5), azimuth, elevation)
        if np.triu(scene.direction @ scene.direction.T, 1).max() < np.cos(np.radians(25)):
            return scene


def small_array_ghosts(rng: Generator, frames: int, snapshots: int, **faults: Any) -> float:
    """The share of frames with a source too many: 4 to 12 sensors in a cube of 1.2 wavelengths,
    and up to two sources at 20 dB."""
    ghosts = []
    for _ in range(frames // 5):
        array, count = Array(rng.random((rng.integers(4, 13), 3)) * 0.3), rng.integers(3)
        scene = Scene(array, (-25, 20)[:count], (5, -15)[:count], snr_db=20, **faults)
        batch = estimator_for(scene).estimate_batch(scene.frames(rng, 5, snapshots))
        ghosts.append(batch.count > count)
    return float(np.mean(ghosts))


def false_alarms(
    scene: Scene, rng: Generator, frames: int, snapshots: int, **settings: Any
) -> float:
    """The share of frames of the scene's noise alone that hold a source."""
    quiet = replace(scene, azimuth=(), elevation=0, power_db=0)
    estimator = estimator_for(scene, **settings)
    parts = [min(500, frames - first) for first in range(0, frames, 500)]
    counts = [estimator.estimate_batch(quiet.frames(rng, n, snapshots)).count for n in parts]
    return float(np.mean(np.concatenate(counts) > 0))


def resolved(angle: str, apart: float, rng: Generator, frames: int, **settings: Any) -> float:
    """The share of frames in which two sources are resolved, by the first paper's (33)."""
    successes = 0
    for _ in range(frames // 10):
        truth = np.array([-apart, apart]) / 2 + rng.uniform(-0.5, 0.5)
        scene = benchmark(**{"azimuth": 0, "elevation": 0, angle: truth})
        batch = estimator_for(scene, **settings).estimate_batch(scene.frames(rng, 10))
        errors = abs(np.sort(getattr(batch, angle)[:, :2]) - truth).sum(axis=1)
        successes += np.sum((batch.count == 2) & (errors < apart))
    return successes / (frames // 10 * 10)


def coverage(scene: Scene, rng: Generator, frames: int) -> float:
    """The share of 95% intervals that hold the truth."""
    batch = estimator_for(scene).estimate_batch(scene.frames(rng, frames))
    right = batch.count == len(scene.power)
    order = np.argsort(batch.azimuth[right], axis=1)[:, : len(scene.power)]
    inside = []
    for angle in "azimuth", "elevation":
        found, error = (
            np.take_along_axis(getattr(batch, name)[right], order, axis=1)
            for name in (angle, f"{angle}_std")
        )
        inside.append(abs(found - getattr(scene, angle)) < 1.96 * error)
    return float(np.mean(inside))


def cases() -> Iterator[tuple[str, Callable[[Generator, int], Score | float]]]:
    for snr in -10, 0, 10, 20, 30, 40, 50, 60:
        yield f"clean, {snr} dB", partial(fixed, benchmark(snr_db=snr))
    for method in "dichotomy", "zoom-fft":
        yield f"{method}, 10 dB", partial(fixed, benchmark(), method=method)
    arrays = {"6 x 4": lambda _: benchmark().array, "ring": lambda _: ring(), "random": scattered}
    for name, array in arrays.items():
        for kind in "coherent", "uncorrelated":

            def draw(rng: Generator, array: Any = array, kind: str = kind) -> Scene:
                return benchmark(array=array(rng), coherent=kind == "coherent")

            for snapshots in 50, 10:
                yield (
                    f"{kind}, {name}, {snapshots} snapshots",
                    partial(varied, draw, snapshots=snapshots),
                )
    yield "3D array", partial(varied, solid_scene)
    yield "resolved at 3° in azimuth", partial(resolved, "azimuth", 3)
    yield "resolved at 4° in elevation", partial(resolved, "elevation", 4)
    for snapshots in 1, 10, 50:
        yield (
            f"false alarms, {snapshots} snapshots",
            lambda rng, frames, n=snapshots: false_alarms(benchmark(), rng, 10 * frames, n),  # type: ignore[misc]
        )
    for phase, gain, snr in [(5, 0.5, snr) for snr in (10, 20, 30, 40)] + [(10, 1, 20)]:
        faulty = benchmark(phase_error=phase, gain_error_db=gain, snr_db=snr)
        yield f"channel errors of {phase}° and {gain} dB, {snr} dB", partial(fixed, faulty)
    yield "noise spread ±6 dB, 0 dB", partial(fixed, benchmark(noise_spread_db=6, snr_db=0))
    yield "two dead channels, 20 dB", partial(fixed, benchmark(dead=(5, 14), snr_db=20))
    yield "isotropic noise at 0 dB", partial(fixed, benchmark(isotropic_db=0))
    ambient = benchmark(isotropic_db=0, snr_db=np.inf)
    yield "false alarms, isotropic noise alone", partial(false_alarms, ambient, snapshots=400)
    yield (
        "a source 40 dB down, 50 dB",
        partial(fixed, benchmark(power_db=(0, 0, -40, 0), snr_db=50)),
    )
    for snr in -10, 10, 40:
        yield f"95% intervals, {snr} dB", partial(coverage, benchmark(snr_db=snr))
    faulty = benchmark(phase_error=5, gain_error_db=0.5, snr_db=20)
    yield "95% intervals with channel errors", partial(coverage, faulty)
    faults: dict[str, dict[str, float]] = {
        "noise spread": {"noise_spread_db": 6},
        "isotropic noise": {"isotropic_db": -10},
        "channel errors": {"phase_error": 5, "gain_error_db": 0.5},
    }
    faults["all three"] = {name: size for one in faults.values() for name, size in one.items()}
    for name, changes in faults.items():
        for snapshots in 50, 2000:
            yield (
                f"ghosts, small arrays, {name}, {snapshots}",
                partial(small_array_ghosts, snapshots=snapshots, **changes),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="", help="only the cases that contain this")
    parser.add_argument("--frames", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for index, (name, measure) in enumerate(cases()):
        if options.name in name:
            figure = measure(np.random.default_rng([options.seed, index]), options.frames)
            print(
                f"{name:48}{figure if isinstance(figure, Score) else f'{figure:7.2%}'}", flush=True
            )


if __name__ == "__main__":
    main()
