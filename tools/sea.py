"""Random scenes as the sea and real hardware make them: python -m tools.sea

Positions are in wavelengths, and z is up. A scene has up to three sources, spread over 10 dB, in
directions that the array can tell apart. It is right when the count is right and each source is
found within a quarter of a beam. The estimator was tuned on ARRAYS and CONDITIONS, and never on
OTHER_ARRAYS and OTHER_CONDITIONS.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from pydoa import Array, Estimator


def gaussian(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5


def unit(azimuth, elevation):
    a, e = np.radians(azimuth), np.radians(elevation)
    return np.c_[np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e) + 0 * a]


def line(places):
    return np.outer(np.asarray(places) / 2, [0, 1, 0])


def ring(count, radius):
    return radius * unit(np.arange(count) * 360 / count, 0)


_Z = 1 - (2 * np.arange(4000) + 1) / 4000
SPHERE = unit(np.arange(4000) * 137.507764, np.degrees(np.arcsin(_Z)))
_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)

# name: positions, the most sources, the largest azimuth, the range of elevations
ARRAYS = {
    "panel": (np.array([(0, y / 2, z / 2) for y in range(6) for z in range(4)]), 3, 55, (-35, 35)),
    "line": (line(range(16)), 3, 55, (0, 0)),
    "sparse": (line([0, 3, 5, 6, 9, 10, 12, 15]), 3, 55, (0, 0)),
    "ring": (ring(8, 0.6), 2, 180, (15, 60)),
    "cube": (_CORNERS * 0.22, 2, 180, (-60, 60)),
    "four": (_CORNERS[_CORNERS.prod(1) > 0] * 0.16, 1, 180, (-60, 60)),
}
_SPIRAL = unit(np.arange(14) * 137.507764, 0) * np.sqrt(np.arange(14) + 0.5)[:, None] * 0.27
OTHER_ARRAYS = {
    "spiral": (_SPIRAL, 3, 180, (15, 60)),
    "cross": (
        np.vstack([line(range(-4, 5)), line([-3, -2, -1, 1, 2, 3])[:, [0, 2, 1]]]),
        3,
        50,
        (-35, 35),
    ),
    "drum": (np.vstack([ring(6, 0.45) + np.array([0, 0, z]) for z in (0, 0.4)]), 2, 180, (-50, 50)),
    "short": (line(range(10)) * 0.85, 2, 55, (0, 0)),
}
FAULTS = ["gains", "positions", "coupling", "uneven"]
NOISES = ["isotropic", "surface", "shipping", "lobe"]
SOURCES = ["echo", "moving", "near"]
CONDITIONS = ["clean", *FAULTS, *NOISES, *SOURCES, "mixed"]
OTHER_NOISES = ["shores", "tilted"]
OTHER_CONDITIONS = [*OTHER_NOISES, "rolling", "swerving"]


@dataclass
class Scene:
    snapshots: np.ndarray  # (sensors, snapshots)
    directions: np.ndarray  # (sources, 3), at the middle of the frame, from the array's centre
    ranges: np.ndarray  # in wavelengths; infinite for a far source


def _density(rng, kind):
    """Ambient noise power by direction."""
    x, y, z = SPHERE.T
    turn = rng.uniform(0, 2 * np.pi)
    if kind == "surface":  # wind and waves overhead, and what the seabed returns
        return abs(z) ** rng.uniform(1, 2) * np.where(z > 0, 1, rng.uniform(0, 0.3))
    if kind == "shipping":  # distant traffic, near the horizon and mostly to one side
        side = 1 + rng.uniform(0, 0.9) * (x * np.cos(turn) + y * np.sin(turn))
        return np.exp(-((z / rng.uniform(0.25, 0.5)) ** 2)) * side
    if kind == "lobe":  # a shore, a reef or the vehicle's own hull
        return 0.1 + np.exp(rng.uniform(1, 4) * (SPHERE @ SPHERE[rng.integers(len(SPHERE))] - 1))
    if kind == "shores":  # two lobes of unequal strength
        centres = SPHERE[rng.integers(len(SPHERE), size=2)]
        return np.exp(rng.uniform(1, 4, 2) * (SPHERE @ centres.T - 1)) @ rng.uniform(0.2, 1, 2)
    if kind == "tilted":  # a noisy horizon, seen from a vehicle that is pitched by up to 15 degrees
        up = unit(np.degrees(turn), rng.uniform(75, 90))[0]
        return 0.05 + np.exp(-((SPHERE @ up / rng.uniform(0.3, 0.5)) ** 2))
    return np.ones(len(SPHERE))


def noise(rng, positions, kinds, snapshots):
    """Of unit mean power at a sensor."""
    count = len(positions)
    own = 10 ** (rng.uniform(-6, 6, count) / 10) if "uneven" in kinds else np.ones(count)
    covariance = np.diag(own / own.mean()).astype(complex)
    for kind in sorted(set(kinds) & set(NOISES + OTHER_NOISES)):
        waves, density = np.exp(2j * np.pi * positions @ SPHERE.T), _density(rng, kind)
        covariance += (waves * density) @ waves.conj().T / density.sum() * rng.uniform(1, 10)
    covariance /= covariance.trace().real / count
    return np.linalg.cholesky(covariance) @ gaussian(rng, count, snapshots)


def _directions(rng, positions, count, widest, elevations):
    while True:
        u = unit(rng.uniform(-widest, widest, count), rng.uniform(*elevations, count))
        waves = np.exp(2j * np.pi * positions @ u.T)
        if np.all(abs(waves.conj().T @ waves) / len(positions) - np.eye(count) < 0.5):
            return u


def draw(rng, array, condition):
    """One scene: 50 or 500 snapshots, and its strongest possible source at 10 to 30 dB."""
    nominal, most, widest, elevations = array
    nominal = nominal - nominal.mean(0)
    sensors, width = len(nominal), 2 * np.linalg.norm(nominal, axis=1).max()
    kinds = [condition]
    if condition == "mixed":
        kinds = [str(rng.choice(group)) for group in (FAULTS, NOISES, SOURCES)]
    snapshots = int(rng.choice([50, 500]))
    count = int(rng.integers(0 if condition in NOISES + OTHER_NOISES else 1, most + 1))
    if "echo" in kinds and most > 1:
        count = max(count, 2)
    u = _directions(rng, nominal, count, widest, elevations)

    waveforms = gaussian(rng, count, snapshots)
    levels = rng.uniform(0, 10, count)
    if "echo" in kinds and count > 1:
        waveforms[1] = waveforms[0] * np.exp(2j * np.pi * rng.random())
        levels[:2] = 0, rng.uniform(0, 6)
    waveforms *= 10 ** ((rng.uniform(10, 30) - levels[:, None]) / 20)

    true = nominal + rng.standard_normal((sensors, 3)) * 0.015 * ("positions" in kinds)
    ranges = width * rng.uniform(3, 20, count) if "near" in kinds else np.full(count, np.inf)
    signal = np.zeros((sensors, snapshots), complex)
    # The whole array turns: steadily about any axis, or about z at a rate that changes.
    times, axis = np.linspace(-0.5, 0.5, snapshots), np.zeros(3)
    course = times + rng.uniform(-2, 2) * times**2 if "swerving" in kinds else times
    if "rolling" in kinds or "swerving" in kinds:
        axis = SPHERE[rng.integers(len(SPHERE)) if "rolling" in kinds else 0]
        axis = axis * rng.uniform(-0.3, 0.3) / max(width, 1)
    for direction, distance, waveform in zip(u, ranges, waveforms, strict=True):
        sweep = rng.uniform(-0.2, 0.2) / max(width, 1) * ("moving" in kinds)  # a fifth of a beam
        path = direction + np.outer(times, np.cross([0, 0, sweep], direction))
        path += np.outer(course, np.cross(axis, direction))
        path /= np.linalg.norm(path, axis=1, keepdims=True)
        lead = 2 * true @ path.T - (true**2).sum(1, keepdims=True) / distance
        spreading = np.sqrt(1 - lead / distance)
        signal += np.exp(2j * np.pi * lead / (1 + spreading)) / spreading * waveform
    if "coupling" in kinds:  # about -20 dB between neighbours
        apart = np.linalg.norm(true[:, None] - true, axis=2) + np.eye(sensors)
        signal += (1 - np.eye(sensors)) * 0.05 / apart * np.exp(-2j * np.pi * apart) @ signal
    data = signal + noise(rng, true, kinds, snapshots)
    if "gains" in kinds:
        data *= 1 + 0.1 * gaussian(rng, sensors, 1)
    return Scene(data, u, ranges)


def _likeness(positions, scene, directions):
    found, true = (np.exp(2j * np.pi * positions @ u.T) for u in (directions, scene.directions))
    return abs(found.conj().T @ true) / len(positions)


def judge(positions, scene, directions):
    """ "right", "ghost" (too many), "missed" (too few) or "off"."""
    if len(directions) != len(scene.directions):
        return "ghost" if len(directions) > len(scene.directions) else "missed"
    likeness = _likeness(positions, scene, directions)
    return "right" if np.all(likeness[linear_sum_assignment(-likeness)] > 0.9) else "off"


@dataclass
class Cell:
    right: float  # the share of scenes
    covered: float  # the share of 95% intervals that hold the truth
    alone: float  # the share of scenes without a source that gave one
    cut_short: float
    seconds: np.ndarray  # of each scene
    work: np.ndarray  # of each scene, over its bound


def _covered(positions, scene, found):
    likeness = _likeness(positions, scene, found.direction)
    x, y, z = scene.directions[linear_sum_assignment(-likeness)[1]].T
    azimuth = (found.azimuth - np.degrees(np.arctan2(y, x)) + 180) % 360 - 180
    elevation = found.elevation - np.degrees(np.arcsin(z))
    errors = np.r_[azimuth / found.azimuth_std, elevation / found.elevation_std]
    return list(abs(errors[np.isfinite(errors)]) < 1.96)


def measure(rng, array, condition, scenes, **settings):
    estimator = Estimator(Array(array[0]), wavelength=1, **settings)
    right, covered, alone, cut_short, seconds, work = ([] for _ in range(6))
    for _ in range(scenes):
        scene = draw(rng, array, condition)
        start = time.thread_time()
        found = estimator.estimate(scene.snapshots)
        seconds.append(time.thread_time() - start)
        work.append(found.work / estimator.work_bound(scene.snapshots.shape[1]))
        cut_short.append(found.cut_short)
        right.append(judge(array[0], scene, found.direction) == "right")
        covered += _covered(array[0], scene, found) if right[-1] else []
        alone += [] if len(scene.directions) else [len(found) > 0]
    shares = (np.mean(each or [0]) for each in (right, covered, alone, cut_short))
    return Cell(*shares, np.array(seconds), np.array(work))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=1000, help="in each cell")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--other", action="store_true", help="the scenes that were not tuned on")
    options = parser.parse_args()
    arrays = OTHER_ARRAYS if options.other else ARRAYS
    rng, cells = np.random.default_rng(options.seed), []
    print("Percentages: right, intervals that hold the truth, and noise alone with a source.")
    print(f"{'':10}", *(f"{name:>15}" for name in arrays))
    for condition in CONDITIONS + OTHER_CONDITIONS * options.other:
        row = [measure(rng, array, condition, options.scenes) for array in arrays.values()]
        shown = (f"{c.right * 100:6.1f} {c.covered * 100:3.0f} {c.alone * 100:4.1f}" for c in row)
        print(f"{condition:10}", *shown, flush=True)
        cells += row
    seconds = np.concatenate([cell.seconds for cell in cells])
    median, slowest = np.quantile(seconds, [0.5, 0.999]) * 1e6
    print(f"median {median:.0f} µs, slowest in a thousand {slowest:.0f} µs")
    print(f"cut short {np.mean([cell.cut_short for cell in cells]):.1%}")
    print(f"most work {max(cell.work.max() for cell in cells):.0%} of the bound")


if __name__ == "__main__":
    main()
