"""Draws the pictures of the manual: python -m tools.pictures"""

from __future__ import annotations

from pathlib import Path

import numpy as np

import pydoa
from pydoa import plots
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.simulate import benchmark

FOLDER = Path(__file__).parent.parent / "docs" / "images"


def passing_ships(rng: np.random.Generator, frames: int = 480) -> list[np.ndarray]:
    """Three sources below the noise at each sensor. Two cross, and one comes and goes."""
    blocks = []
    for step in np.linspace(0, 1, frames):
        azimuth = [35 * np.arctan(4 * step - 2), 30 - 65 * step, 48 + 6 * np.sin(7 * step)]
        elevation = [12 - 8 * step, 2 + 11 * step, -14 + 4 * step]
        count = 3 if 0.15 < step < 0.7 else 2
        power_db = [0, -2, -4][:count]
        scene = benchmark(
            azimuth=azimuth[:count], elevation=elevation[:count], power_db=power_db, snr_db=-4
        )
        blocks.append(scene.snapshots(rng).T)
    return blocks


def main() -> None:
    rng, scene = np.random.default_rng(1), benchmark()
    estimator = pydoa.Estimator(scene.array, frequency=6000)
    settings, snapshots = estimator.settings, scene.snapshots(rng)
    tracker = Pipeline(PipelineSettings(settings, "complex64", 400, track=True))
    truth = scene.azimuth, scene.elevation
    pictures = {
        "direction-map": plots.direction_map(
            settings, estimator.estimate(snapshots), snapshots, truth=truth
        ),
        "bearing-time": plots.bearing_time(tracker.run(passing_ships(rng))),
        "array-pattern": plots.array_pattern(settings),
    }
    FOLDER.mkdir(exist_ok=True)
    for name, figure in pictures.items():
        figure.savefig(FOLDER / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
