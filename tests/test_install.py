"""The ways in which users take the project into their own."""

import json
import os
import shlex
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "bearings.c"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_consumer(cmake, folder, line, *options):
    (folder / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.20)
        project(consumer C)
        {line}
        add_executable(bearings "{EXAMPLE}")
        target_link_libraries(bearings doa::doa)
        """
    )
    run(cmake, "-S", folder, "-B", folder / "build", *options)
    run(cmake, "--build", folder / "build", "--parallel", "2")
    return run(folder / "build" / "bearings")


def test_find_package_and_pkg_config(program, installed_library, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={installed_library}"
    printed = build_consumer(program("cmake"), tmp_path, "find_package(doa 0.1 REQUIRED)", prefix)
    assert "azimuth" in printed
    environment = os.environ | {"PKG_CONFIG_PATH": str(installed_library / "lib" / "pkgconfig")}
    flags = run(program("pkg-config"), "--cflags", "--libs", "doa", env=environment)
    run(program("cc"), EXAMPLE, *shlex.split(flags), "-o", tmp_path / "plain")
    assert run(tmp_path / "plain") == printed


@pytest.mark.slow
@pytest.mark.parametrize("folder", [ROOT / "csrc", ROOT], ids=["csrc", "root"])
def test_add_subdirectory(program, tmp_path, folder):
    line = f'add_subdirectory("{folder}" doa)'
    assert "azimuth" in build_consumer(program("cmake"), tmp_path, line)


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


@pytest.mark.slow
def test_the_wheel_has_kiss_ffts_notice(distributions):
    with zipfile.ZipFile(distributions["wheel"]) as wheel:
        (name,) = [name for name in wheel.namelist() if name.endswith("kissfft-notice.txt")]
        assert b"Mark Borgerding" in wheel.read(name)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_commands_work_from_a_plain_install(source, distributions, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python, pydoa = tmp_path / "env/bin/python", tmp_path / "env/bin/pydoa"
    run(python, "-m", "pip", "install", distributions.get(source, f"git+{ROOT.as_uri()}"))

    assert "right count" in run(pydoa, "demo", cwd=tmp_path)
    run(pydoa, "validate", cwd=tmp_path)
    for name in "scene.wav", "scene.mat":
        run(pydoa, "simulate", name, cwd=tmp_path)
        options = [name, "--array", "ura:6x4:0.125", "--frequency", "6000", "--format", "json"]
        for command in ["estimate"], ["stream", "--port", "sim"]:
            first = json.loads(run(pydoa, *command, *options, cwd=tmp_path).splitlines()[0])
            azimuths = sorted(source["azimuth"] for source in first["sources"])
            assert azimuths == pytest.approx([-37.5, -12.6, 8.2, 32.6], abs=1)

    # In the checkout, its own pydoa/ comes first on the path and holds no extension.
    script = "import pydoa; pydoa.Estimator(pydoa.Array.ula(16, .5), wavelength=1, method='hybrid')"
    for folder in tmp_path, ROOT:
        run(python, "-c", script, cwd=folder)
