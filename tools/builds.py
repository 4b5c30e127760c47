"""Builds the library and the device application for another target, under build/."""

from __future__ import annotations

import fcntl
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORES = "cortex-m4f", "cortex-m7", "cortex-m55"
MORE_CORES = "cortex-m33", "cortex-m3", "cortex-m0plus", "rv32imafc", "rv32imac"


def run(*command: str | Path, **options: object) -> str:
    """The output of a command, which is shown only if it fails."""
    done = subprocess.run(  # type: ignore[call-overload]
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-8000:]}")
    return done.stdout


def build(name: str, *definitions: str, source: Path = ROOT, folder: Path | None = None) -> Path:
    """Brings build/NAME up to date, with the toolchain file of that name if there is one."""
    folder = folder or ROOT / "build" / name
    folder.mkdir(parents=True, exist_ok=True)
    options = [f"-D{definition}" for definition in definitions]
    if (toolchain := ROOT / "cmake" / "toolchains" / f"{name}.cmake").exists():
        options.append(f"-DCMAKE_TOOLCHAIN_FILE={toolchain}")
    for fetched in (ROOT / "build" / "python").glob("csrc/kissfft/kissfft-*/kiss_fft.c"):
        options.append(f"-DKISSFFT_SOURCE_DIR={fetched.parent}")
    # Flags for the host's sanitizers or coverage would break a cross build.
    environment = {key: value for key, value in os.environ.items() if not key.endswith("FLAGS")}
    environment.pop("LD_PRELOAD", None)
    with (folder / "lock").open("w") as lock:  # tests in other processes share the folder
        fcntl.flock(lock, fcntl.LOCK_EX)
        run("cmake", "-S", source, "-B", folder, *options, env=environment)
        run("cmake", "--build", folder, "--parallel", "2", env=environment)
    return folder
