from __future__ import annotations

import time

import click
import numpy as np

from pydoa.bound import cramer_rao
from pydoa.estimator import Estimator
from pydoa.simulate import benchmark

_FRAMES = 1000


@click.command()
def command() -> None:
    """Estimate a simulated scene, and show the truth and the time taken."""
    scene = benchmark()
    frames = scene.frames(np.random.default_rng(0), _FRAMES).astype(np.complex64)
    estimator = Estimator(scene.array, frequency=scene.frequency, speed=scene.speed)
    start = time.perf_counter()
    batch = estimator.estimate_batch(frames)
    seconds = time.perf_counter() - start

    click.echo(
        f"A 6 x 4 array hears four sources at {scene.frequency:g} Hz and {scene.snr_db:g} dB, in "
        f"frames of {frames.shape[-1]} snapshots.\nThe estimator is not told how many there are. "
        "The first frame, in degrees:\n\n"
        "  true azimuth         estimate    true elevation         estimate    power dB"
    )
    found = batch[0]
    truth = np.column_stack([scene.azimuth, scene.elevation])
    for n in np.argsort(found.azimuth):
        azimuth, elevation = truth[np.argmax(scene.direction @ found.direction[n])]
        click.echo(
            f"{azimuth:14.2f} {found.azimuth[n]:8.2f} +- {found.azimuth_std[n]:4.2f} "
            f"{elevation:17.2f} {found.elevation[n]:8.2f} +- {found.elevation_std[n]:4.2f} "
            f"{10 * np.log10(found.power[n]):11.1f}"
        )

    right = batch.count == len(truth)
    misses = scene.misses(batch.azimuth[right], batch.elevation[right])
    click.echo(
        f"\nOver {_FRAMES:,} frames:\n"
        f"  right count  {right.mean():.1%}\n"
        f"  rms error    {np.sqrt(np.mean(misses**2)):.3f} degrees; "
        f"the Cramer-Rao bound is {cramer_rao(scene).rms:.3f}\n"
        f"  time         {seconds / _FRAMES * 1e6:.1f} microseconds a frame, on one core"
    )
