from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from pydoa.cli import inputs
from pydoa.cli.options import (
    ARRAY_HELP,
    COUNT,
    OUTPUT,
    POSITIVE,
    Indices,
    Numbers,
    Options,
    option,
    wave_options,
)
from pydoa.files import output
from pydoa.pipeline import PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import Scene, benchmark

_FAULTS = "snr_db coherent phase_error gain_error_db noise_spread_db isotropic_db dead"


@click.command()
@click.argument("file", type=OUTPUT)
@option("--array", "ARRAY", str, ARRAY_HELP, default="ura:6x4:0.125")
@wave_options
@option("--source", "AZ[,EL[,DB]]", Numbers(1, 2, 3), "Once for each source.", multiple=True)
@option("--noise-only", None, None, "No sources.")
@option("--snr snr_db", "DB", float, "Of a 0 dB source, at one sensor.", default=10.0)
@option("--coherent", None, None, "The sources share one waveform, as echoes do.")
@option("--phase-error", "DEGREES", POSITIVE, "Standard deviation over the channels.")
@option("--gain-error gain_error_db", "DB", POSITIVE, "Standard deviation over the channels.")
@option("--noise-spread noise_spread_db", "DB", POSITIVE, "Channels' noise is up to this far off.")
@option("--isotropic isotropic_db", "DB", float, "The power of ambient noise.")
@option("--dead", "LIST", Indices(), "Sensors that give zeros.")
@option("--frames", "N", COUNT, "Of snapshots.", default=10)
@option("--snapshots", "N", COUNT, "In a frame.", default=50)
@option("--seconds", "S", POSITIVE, "Of samples.", default=2.0)
@option("--rate", "HZ", COUNT, "Of samples.  [default: five times the carrier]")
@option("--bandwidth", "HZ", POSITIVE, "Of the sources.  [default: that of `estimate`]")
@option("--seed", "N", click.IntRange(min=0), "Of the random numbers.", default=0)
def command(file: Path, **options: Any) -> None:
    """Write a simulated recording, and print its sources.

    FILE ends in .wav for real samples, or in .npy, .npz or .mat for complex snapshots. By default
    the scene is the benchmark's: four sources at 6 kHz.
    """
    suffix = file.suffix.lower()
    if suffix not in (".wav", ".npy", ".npz", ".mat"):
        raise click.UsageError("FILE must end in .wav, .npy, .npz or .mat")
    scene, rng = _scene(options), np.random.default_rng(options["seed"])
    with output(file, inputs.input_paths(options)) as partial:
        try:
            if suffix == ".wav":
                _write_samples(partial, scene, rng, options)
            else:
                snapshots = scene.snapshots(rng, options["frames"] * options["snapshots"])
                _write_snapshots(partial, snapshots.astype(np.complex64))
        except OSError as error:
            raise OSError(f"cannot write {file}: {error.strerror or 'is the disk full?'}") from None
    click.echo("azimuth,elevation,power_db")
    for row in np.column_stack([scene.azimuth, scene.elevation, scene.power_db]):
        click.echo(",".join(f"{value:g}" for value in row))


def _scene(options: Options) -> Scene:
    if not options["wavelength"]:
        options["frequency"] = options["frequency"] or benchmark().frequency
    scene = benchmark(
        array=inputs.array_from(options),
        frequency=options["speed"] / inputs.wavelength_from(options),
        speed=options["speed"],
        **{name: options[name] for name in _FAULTS.split() if options[name] is not None},
    )
    if options["source"] and options["noise_only"]:
        raise click.UsageError("give either --source or --noise-only")
    if options["source"] or options["noise_only"]:
        sources = np.reshape([(*source, 0, 0)[:3] for source in options["source"]], (-1, 3))
        return replace(
            scene, azimuth=sources[:, 0], elevation=sources[:, 1], power_db=sources[:, 2]
        )
    return scene


def _write_samples(path: Path, scene: Scene, rng: np.random.Generator, options: Options) -> None:
    from scipy.io import wavfile

    rate = options["rate"] or int(np.ceil(5 * scene.frequency))
    settings = Settings(scene.array, frequency=scene.frequency, speed=scene.speed)
    bandwidth = options["bandwidth"] or PipelineSettings(settings, sample_rate=rate).band.bandwidth
    samples = scene.samples(rng, rate, options["seconds"], bandwidth)
    # Floats keep the powers that were asked for, which would clip as integers.
    wavfile.write(path, rate, samples.astype(np.float32))


def _write_snapshots(path: Path, snapshots: np.ndarray) -> None:
    with io.BytesIO() as file:  # an NPZ archive cannot close itself on a full disk
        if path.suffix.lower() == ".mat":
            from scipy.io import savemat

            savemat(file, {"snapshots": snapshots})
        elif path.suffix.lower() == ".npz":
            np.savez(file, snapshots=snapshots)
        else:
            np.save(file, snapshots)
        path.write_bytes(file.getvalue())
