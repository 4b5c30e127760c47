"""The five simulations. Every method sees the same frames, and each point is one task."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import pydoa
from pydoa.bound import cramer_rao
from pydoa.simulate import Scene, benchmark, direction
from tools.first_paper.comparators import Angles, Fgml, SamvRelax

METHODS = "auto", "dichotomy", "zoom-fft", "SAMV-RELAX", "FGML"
BOUND = "bound"

Figures = dict[str, float]


@dataclass(frozen=True)
class Case:
    """One point of a simulation. With `apart`, two sources are that far apart in (az, el)."""

    snr_db: float = 10
    snapshots: int = 50
    grid_step: float = 2
    apart: tuple[float, float] | None = None
    random_array: bool = False

    def scene(self, rng: np.random.Generator) -> Scene:
        changes: dict = {"snr_db": self.snr_db}
        if self.random_array:  # within 3 by 2 wavelengths, and the same in every trial
            positions = np.random.default_rng(5).uniform(0, (0, 0.75, 0.5), (24, 3))
            changes["array"] = pydoa.Array(positions)
        if self.apart:
            centre = rng.uniform(-0.5, 0.5) * np.sign(self.apart)  # off the grid
            changes["azimuth"], changes["elevation"] = (
                centre + np.outer((-0.5, 0.5), self.apart)
            ).T
        return benchmark(**changes)


@dataclass(frozen=True)
class Simulation:
    variable: str
    cases: dict[float, Case]
    methods: tuple[str, ...] = METHODS


SIMULATIONS = {
    "1-snr": Simulation("SNR, dB", {snr: Case(snr_db=snr) for snr in range(-10, 21, 5)}),
    "2-snapshots": Simulation("snapshots", {n: Case(snapshots=n) for n in (10, 50, 100, 200, 300)}),
    "3-azimuth": Simulation("degrees apart", {d: Case(apart=(d, 0)) for d in (2, 3, 4, 6, 8, 10)}),
    "3-elevation": Simulation(
        "degrees apart", {d: Case(apart=(0, d)) for d in (2, 3, 4, 6, 8, 10)}
    ),
    "4-grid": Simulation(
        "grid interval, degrees",
        {step: Case(grid_step=step) for step in (1, 1.5, 2, 2.5, 3, 3.5, 4)},
        ("dichotomy", "SAMV-RELAX"),
    ),
    "5-random-array": Simulation(
        "SNR, dB", {0: Case(snr_db=0, random_array=True)}, ("auto", "dichotomy", "SAMV-RELAX")
    ),
}


def make_method(name: str, case: Case, scene: Scene) -> Callable[[NDArray], Angles]:
    positions = scene.array.positions / scene.wavelength
    if name == "SAMV-RELAX":
        return SamvRelax(positions, case.grid_step)
    if name == "FGML":
        return Fgml(positions, len(scene.power))
    estimator = pydoa.Estimator(
        scene.array,
        wavelength=scene.wavelength,
        method=name,
        grid_step=case.grid_step,
        elevation=(-60, 60),
    )

    def estimate(frame: NDArray) -> Angles:
        found = estimator.estimate(frame)
        return found.azimuth, found.elevation

    return estimate


def _errors(scene: Scene, found: Angles) -> NDArray:
    """Each source against its nearest estimate: (2, sources). Broadside stands in for none."""
    estimates = np.array(found) if len(found[0]) else np.zeros((2, 1))
    nearest = np.argmax(scene.direction @ direction(*estimates).T, axis=1)
    return estimates[:, nearest] - [scene.azimuth, scene.elevation]


def _is_resolved(scene: Scene, found: Angles, axis: int) -> bool:
    """The paper's (33), on the two strongest estimates."""
    truth, estimates = np.array([scene.azimuth, scene.elevation][axis]), np.sort(found[axis][:2])
    return len(estimates) == 2 and np.abs(estimates - truth).sum() < np.ptp(truth)


def measure(method: str, case: Case, trials: int, seed: int) -> Figures:
    rng = np.random.default_rng(seed)
    scenes = [case.scene(rng) for _ in range(trials)]
    frames = [scene.snapshots(rng, case.snapshots) for scene in scenes]
    estimate = make_method(method, case, scenes[0])
    start = time.process_time()
    results = list(zip(scenes, map(estimate, frames), strict=True))
    milliseconds = (time.process_time() - start) / trials * 1e3
    if case.apart:
        axis = int(np.argmax(case.apart))
        return {"resolved, %": 100 * float(np.mean([_is_resolved(*r, axis) for r in results]))}
    right = np.mean([len(found[0]) == len(scene.power) for scene, found in results])
    return _rmse(np.array([_errors(*result) for result in results])) | {
        "right count, %": 100 * float(right),
        "time a frame, ms": milliseconds,
    }


def _rmse(errors: NDArray) -> Figures:
    azimuth, elevation = np.sqrt(np.mean(errors**2, axis=(0, 2)))
    return {"azimuth RMSE, degrees": azimuth, "elevation RMSE, degrees": elevation}


def run(simulation: Simulation, trials: int, seed: int, executor: Executor) -> dict[str, list]:
    """For each method, the figures at each of the simulation's cases."""
    cases = list(simulation.cases.values())
    futures = {
        method: [executor.submit(measure, method, case, trials, seed) for case in cases]
        for method in simulation.methods
    }
    results = {method: [future.result() for future in row] for method, row in futures.items()}
    if not cases[0].apart:
        rng = np.random.default_rng(seed)
        bounds = [cramer_rao(case.scene(rng), case.snapshots) for case in cases]
        results[BOUND] = [_rmse(np.array([[b.azimuth, b.elevation]])) for b in bounds]
    return results
