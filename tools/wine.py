"""Installs this tree into a Windows Python under build/wine, and runs `pydoa` there with Wine.

python -m tools.wine demo
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

from pydoa import _native
from tools.builds import ROOT, build, run

HOME = ROOT / "build" / "wine"
PYTHON = HOME / "python"
PACKAGES = PYTHON / "Lib" / "site-packages"
VERSION = "3.11"

PYDOA = "wine", str(PYTHON / "python.exe"), "-P", "-m", "pydoa"
ENVIRONMENT = {
    "WINEPREFIX": str(HOME / "prefix"),
    "LC_ALL": "C.UTF-8",  # in which Wine reads the names of files
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "ucrtbase=n,b",  # Wine's own ucrtbase is too little for NumPy
}


def _install_dependencies() -> None:
    # pip reads the markers for this system, so it misses what click needs on Windows.
    wanted = [need for need in requires("pydoa-sonar") or () if "extra" not in need]
    wanted += ["colorama", "matplotlib"]
    stamp = PYTHON / "installed.txt"
    if stamp.exists() and stamp.read_text().splitlines() == wanted:
        return
    shutil.rmtree(PYTHON, ignore_errors=True)
    conda = f"create --yes --platform win-64 --channel conda-forge python={VERSION}"
    run("micromamba", *conda.split(), "--prefix", PYTHON)
    pip = f"-m pip install --platform win_amd64 --python-version {VERSION} --only-binary :all:"
    run(sys.executable, *pip.split(), "--no-compile", "--target", PACKAGES, *wanted)
    stamp.write_text("\n".join(wanted))


def install() -> None:
    _install_dependencies()
    # Wine sets itself up with its own libraries, and is not to look for .NET or a browser.
    booting = os.environ | ENVIRONMENT | {"WINEDLLOVERRIDES": "mscoree,mshtml="}
    subprocess.run(["wine", "wineboot"], env=booting, check=True, stderr=subprocess.DEVNULL)
    folder = build("windows-mingw", "CMAKE_COMPILE_WARNING_AS_ERROR=ON")
    package = PACKAGES / "pydoa"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "pydoa", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(Path(_native.__file__).with_name("two_files"), package / "two_files")
    shutil.copy(folder / "pydoa-sim.exe", package)

    headers = [*ROOT.glob("csrc/include/doa/*.h"), *ROOT.glob("pydoa/glue/*.h")]
    run(sys.executable, ROOT / "cmake" / "generate_extension.py", HOME / "_native.c", *headers)
    run(
        *["x86_64-w64-mingw32-gcc", "-O1", "-shared", "-static-libgcc", "-DMS_WIN64"],
        *(f"-I{path}" for path in (PYTHON / "include", ROOT / "csrc", ROOT / "csrc" / "include")),
        *(HOME / "_native.c", *ROOT.glob("pydoa/glue/*.c"), folder / "csrc" / "libdoa.a"),
        *(f"-L{PYTHON / 'libs'}", "-lpython3", "-o", package / "_native.pyd"),
    )


if __name__ == "__main__":
    install()
    sys.exit(subprocess.call([*PYDOA, *sys.argv[1:]], env=os.environ | ENVIRONMENT))
