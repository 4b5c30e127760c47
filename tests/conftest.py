"""Fixtures that several test files share."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

# Tests run side by side on small matrices, where BLAS threads only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_itemcollected(item):
    if "program" in item.fixturenames:
        item.add_marker("toolchain")


def unavailable(reason):
    """A developer may lack a toolchain or the recordings. CI may not."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def seed():
    """Of the statistical tests, which must pass with any value of PYDOA_SEED."""
    return int(os.environ.get("PYDOA_SEED", "11"))


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings."""
    folder = os.environ.get("PYDOA_RECORDINGS")
    if not folder:
        pytest.skip("PYDOA_RECORDINGS names no folder of real recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def program():
    """Gives the path of a program that the test cannot do without."""
    return lambda name: shutil.which(name) or unavailable(f"{name} is not installed")


@pytest.fixture(scope="session")
def installed_library(program, tmp_path_factory):
    """The prefix under which csrc/ was built on its own and installed, without KISS FFT."""
    build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
    source = Path(__file__).parents[1] / "csrc"
    options = "-DDOA_KISSFFT=OFF", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_INSTALL_LIBDIR=lib"
    for arguments in [
        ["-S", source, "-B", build, *options],
        ["--build", build, "--parallel", "2"],
        ["--install", build, "--prefix", prefix],
    ]:
        subprocess.run([program("cmake"), *arguments], check=True)
    return prefix


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a `pydoa` command line in a scratch folder, and checks its exit status."""
    from pydoa.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
        assert result.exit_code in (status if isinstance(status, tuple) else [status]), (
            result.output
        )
        return result

    return run


@pytest.fixture
def estimate(cli):
    """Runs `pydoa estimate`, and gives its frames."""

    def run(line, **options):
        printed = cli(f"estimate {line} --format json", **options).stdout
        return [json.loads(frame) for frame in printed.splitlines()]

    return run


@pytest.fixture(params=["c", "reference"])
def estimator_class(request):
    """Runs a test on the C estimator and on its twin."""
    import pydoa

    return pydoa.Estimator if request.param == "c" else pydoa.reference.Estimator


@pytest.fixture(scope="session")
def fft():
    """For tests of zoom-fft, which a build without KISS FFT lacks."""
    from pydoa._native import ffi, lib

    if lib.doa_zoom_size(2, 2, ffi.new("size_t *"), ffi.new("size_t *")) != lib.DOA_OK:
        unavailable("this build has no KISS FFT")
