from __future__ import annotations

from typing import Any

import click

from pydoa.cli.job import Job, compute_here
from pydoa.cli.options import estimate_options


@click.command()
@estimate_options
def command(**options: Any) -> None:
    """Find the sources in each frame of a recording.

    FILE holds an ADC's real samples or complex snapshots: WAV, FLAC, NPY, NPZ, MAT, HDF5, SigMF,
    CSV, raw bytes, or - for standard input. Mono files together are one recording; other files are
    taken one after another. A folder stands for the audio files in it.
    """
    Job(**options).run(compute_here)
