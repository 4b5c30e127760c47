"""Fixtures that several test files share."""

import os
import shutil
from pathlib import Path

import pytest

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
