"""Input past a limit is refused at once, under a cap on memory and on processor time."""

import os
import resource
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy

pytestmark = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer reserves terabytes"
)

URA = "--array ura:6x4:0.125 --frequency 6000"


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    np.save(folder / "a.npy", np.ones((24, 50), complex))
    np.save(folder / "line.npy", np.ones(16, complex))
    (folder / "many.csv").write_text("".join(f"0,{n},0\n" for n in range(1025)))
    for name in "huge.csv", "huge.model":
        with (folder / name).open("wb") as file:
            file.truncate(2**32)
    with zipfile.ZipFile(folder / "claims.npz", "w") as archive, archive.open("y.npy", "w") as file:
        header = {"descr": "<c16", "fortran_order": False, "shape": (24, 10**10)}
        npy.write_array_header_1_0(file, header)
    with h5py.File(folder / "claims.h5", "w") as file:
        file.create_dataset("y", (2, 24, 10**10), np.complex64, chunks=(1, 24, 100))
    return folder


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("estimate a.npy --array ura:99999x99999:0.1 --wavelength 1", "1024"),
        ("estimate a.npy --array many.csv --wavelength 1", "1024"),
        ("estimate a.npy --array huge.csv --wavelength 1", "16 MiB"),
        (f"estimate a.npy {URA} --calibration huge.csv", "16 MiB"),
        (f"estimate a.npy {URA} --channels 0-99999999999", "1024"),
        (f"estimate a.npy {URA} --snapshots 99999999999", "16777216"),
        (f"estimate a.npy {URA} --sources 33", "is 23"),
        ("estimate a.npy --array ura:6x4:1000m --wavelength 0.01", "too many wavelengths wide"),
        (f"estimate claims.npz {URA}", "536,870,912"),
        (f"estimate claims.h5 {URA}", "268,435,456"),
        (
            "estimate line.npy --array ula:16:0.5 --wavelength 1 --method network "
            "--model huge.model",
            "model",
        ),
        ("simulate b.wav --seconds 1e9", "268,435,456"),
    ],
)
def test_the_refusal_names_the_limit(folder, line, limit):
    command = [sys.executable, "-m", "pydoa", *line.split()]
    result = subprocess.run(command, cwd=folder, preexec_fn=cap, capture_output=True, text=True)
    error = result.stderr.splitlines()[-1]
    assert result.returncode in (1, 2)
    assert error.startswith("Error: ") and limit in error and "not enough memory" not in error
