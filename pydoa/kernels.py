"""The C kernels on NumPy arrays, with the names and arguments of `pydoa.reference.kernels`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa._native import ffi, lib
from pydoa.errors import check
from pydoa.settings import BACKENDS

Matrix = NDArray[Any]


def _given(matrix: Matrix, rows: int, columns: int) -> Any:
    if np.shape(matrix) != (rows, columns):
        raise ValueError(f"a matrix must be shaped {(rows, columns)}, not {np.shape(matrix)}")
    return ffi.from_buffer("doa_complex[]", np.require(matrix.T, np.complex64, ["C", "A"]))


def _empty(rows: int, columns: int) -> tuple[Matrix, Any]:
    transposed = np.empty((columns, rows), np.complex64)
    return transposed.T, ffi.from_buffer("doa_complex[]", transposed)


def _product(kernel: Any, backend: str, a: Any, rows: int, depth: int, b: Matrix) -> Matrix:
    columns = b.shape[1]
    c, output = _empty(rows, columns)
    check(
        kernel(BACKENDS.index(backend), rows, columns, depth, a, _given(b, depth, columns), output)
    )
    return c


def multiply(a: Matrix, b: Matrix, backend: str = "best") -> Matrix:
    return _product(lib.doa_matrix_multiply, backend, _given(a, *a.shape), len(a), a.shape[1], b)


def inner(a: Matrix, b: Matrix, backend: str = "best") -> Matrix:
    return _product(lib.doa_matrix_inner, backend, _given(a, *a.shape), a.shape[1], len(a), b)


def covariance(snapshots: Matrix, backend: str = "best") -> Matrix:
    sensors, count = snapshots.shape
    matrix, output = _empty(sensors, sensors)
    given = _given(snapshots, sensors, count)
    check(lib.doa_covariance(BACKENDS.index(backend), sensors, count, given, output))
    return matrix


def _square(kernel: Any, matrix: Matrix) -> Matrix:
    size = len(matrix)
    result, output = _empty(size, size)
    check(kernel(size, _given(matrix, size, size), output))
    return result


def cholesky(matrix: Matrix) -> Matrix:
    return _square(lib.doa_cholesky, matrix)


def cholesky_invert(factor: Matrix) -> Matrix:
    return _square(lib.doa_cholesky_invert, factor)


def cholesky_solve(factor: Matrix, b: Matrix) -> Matrix:
    size, columns = b.shape
    x, output = _empty(size, columns)
    check(
        lib.doa_cholesky_solve(
            size, _given(factor, size, size), columns, _given(b, *b.shape), output
        )
    )
    return x


def posterior(steering: Matrix, ridge: Matrix, backend: str = "best") -> tuple[Matrix, Matrix]:
    sensors, sources = steering.shape
    (root, root_output), (basis, basis_output) = _empty(sources, sources), _empty(sensors, sources)
    ridges = np.broadcast_to(ridge, sources).tolist()
    given = BACKENDS.index(backend), sensors, sources, _given(steering, sensors, sources), ridges
    check(lib.doa_posterior(*given, root_output, basis_output))
    return root, basis


def grid_criterion(
    residual: Matrix, basis: Matrix, steering: Matrix, backend: str = "best"
) -> Matrix:
    (sensors, points), sources = steering.shape, basis.shape[1]
    values = np.empty(points, np.float32)
    check(
        lib.doa_grid_criterion(
            *(BACKENDS.index(backend), sensors, _given(residual, sensors, sensors)),
            *(sources, _given(basis, sensors, sources)),
            *(points, _given(steering.T, points, sensors)),
            *(_empty(lib.DOA_CRITERION_SCRATCH, points)[1], ffi.from_buffer("float[]", values)),
        )
    )
    return values


def dichotomy(
    objective: Callable[[Matrix], Matrix], point: Any, reach: Any, iterations: int
) -> tuple[Matrix, float]:
    failures: list[BaseException] = []

    def evaluate(_: Any, count: int, points: Any, values: Any) -> None:
        given = np.array([(each.x, each.y) for each in points[0:count]])
        values[0:count] = np.asarray(objective(given), float).tolist()

    callback = ffi.callback("doa_objective", evaluate, onerror=lambda _, e, __: failures.append(e))
    best, value = ffi.new("doa_point *", list(point)), ffi.new("float *")
    status = lib.doa_dichotomy(callback, ffi.NULL, list(reach), iterations, best, value)
    if failures:
        raise failures[0]
    check(status)
    return np.array([best.x, best.y]), value[0]


def zoom_fft(residual_lags: Matrix, projector_lags: Matrix, reach: Any) -> tuple[Matrix, float]:
    width, height = len(residual_lags), (residual_lags.shape[1] + 1) // 2
    sizes, plan = ffi.new("size_t[2]"), ffi.new("doa_zoom_plan **")
    check(lib.doa_zoom_size(width, height, sizes, sizes + 1))
    memory, scratch = ffi.new("char[]", sizes[0]), ffi.new("char[]", sizes[1])
    check(lib.doa_zoom_init(width, height, memory, sizes[0], plan))
    lags = [_given(each.T, 2 * height - 1, width) for each in (residual_lags, projector_lags)]
    peak, value = ffi.new("doa_point *"), ffi.new("float *")
    check(lib.doa_zoom_fft(plan[0], *lags, list(reach), scratch, sizes[1], peak, value))
    return np.array([peak.x, peak.y]), value[0]
