"""Reads MAT files before version 7.3 in a process of their own, since damage can crash SciPy."""

from __future__ import annotations

import atexit
import math
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NUMBERS = re.compile(r"double|single|u?int\d+")  # among MATLAB's classes

_turn = threading.Lock()


def _arrays(path: str, name: str) -> Iterator[tuple[str, NDArray]]:
    """A variable, or the arrays of numbers in its fields and cells."""
    from scipy.io import loadmat

    def inside(name: str, value: Any) -> Iterator[tuple[str, NDArray]]:
        if not isinstance(value, np.ndarray):
            return
        if value.dtype.names and value.size == 1:
            for key in value.dtype.names:
                yield from inside(f"{name}/{key}", value[key].item())
        elif value.dtype.kind in "iufc":
            yield name, value

    with Path(path).open("rb") as file:
        return inside(name, loadmat(file, variable_names=[name])[name])


def _catalogue(path: str, most: int) -> dict[str, Any]:
    """Each array's shape and type, or itself if it is one number. One over `most` is not loaded."""
    from scipy.io import whosmat

    with Path(path).open("rb") as file:
        listed = whosmat(file)
    found: dict[str, Any] = {}
    for name, shape, kind in listed:
        if NUMBERS.fullmatch(kind) and math.prod(shape) > most:
            found[name] = shape, np.dtype(float)
        elif NUMBERS.fullmatch(kind) or kind == "struct":
            found |= {k: v if v.size == 1 else (v.shape, v.dtype) for k, v in _arrays(path, name)}
    return found


def _load(path: str, name: str) -> NDArray:
    return dict(_arrays(path, name.partition("/")[0]))[name]


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    with suppress(EOFError, BrokenPipeError):
        while True:
            task, *arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = {"catalogue": _catalogue, "load": _load}[task](*arguments)  # type: ignore[operator]
            except Exception as error:
                answer = str(error) or type(error).__name__
            pickle.dump(answer, sys.stdout.buffer, protocol=5)
            sys.stdout.buffer.flush()
            del answer


def _end(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


@cache
def _worker(_: int) -> Any:
    """One for each process, so that a fork does not share its parent's."""
    script = "import runpy, sys; _, me, *sys.path = sys.argv; runpy.run_path(me, {}, '__main__')"
    command = [sys.executable, "-c", script, __file__, *sys.path]
    pipe = subprocess.PIPE
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    atexit.register(_end, worker)
    return worker


def ask(task: str, path: Path, argument: Any) -> Any:
    """Has the worker make a "catalogue" of a file, or "load" an array."""
    with _turn:
        worker = _worker(os.getpid())
        try:
            pickle.dump((task, str(path.resolve()), argument), worker.stdin)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
        except BaseException as error:
            _worker.cache_clear()
            _end(worker)
            if not isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise
            answer = "it made SciPy's reader stop"
    if isinstance(answer, str):
        raise ValueError(f"the MAT file is damaged or truncated: {answer}")
    return answer


if __name__ == "__main__":
    _serve()
