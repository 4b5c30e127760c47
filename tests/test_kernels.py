"""Each C kernel against the float64 reference, on every back end and for every tail length."""

import numpy as np
import pytest

from pydoa import DoaError, kernels
from pydoa._native import ffi, lib
from pydoa.errors import status_text
from pydoa.reference import kernels as reference
from pydoa.settings import BACKENDS, backends

every_backend = pytest.mark.parametrize("backend", backends())
SIZES = [*range(1, 27), 33, 57]


def gaussian(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal((*shape, 2)).view(complex)[..., 0]


def assert_close(found, expected, tolerance):
    assert abs(found - expected).max() <= tolerance * abs(expected).max()


@every_backend
@pytest.mark.report("CMSIS_5 258, 1475")
def test_products_agree_in_buffers_of_the_exact_size(backend):
    for rows in SIZES:
        for columns, depth in (1, 1), (2, 7), (4, 16), (7, 3), (9, rows):
            a, b = gaussian(rows, depth), gaussian(depth, columns, seed=1)
            assert_close(kernels.multiply(a, b, backend), a @ b, 2e-6)
            assert_close(kernels.inner(a.conj().T, b, backend), a @ b, 2e-6)


@every_backend
def test_covariance_agrees_and_is_exactly_hermitian(backend):
    for sensors in SIZES:
        for snapshots in 1, 50, 600:
            y = gaussian(sensors, snapshots)
            found = kernels.covariance(y, backend)
            assert_close(found, reference.covariance(y), 2e-6)
            assert np.array_equal(found, found.conj().T)


@every_backend
def test_inputs_and_what_lies_past_the_output_are_left_alone(backend):
    a, b = (np.ascontiguousarray(gaussian(*shape), np.complex64) for shape in ((3, 11), (5, 3)))
    before, c = (a.copy(), b.copy()), np.full(11 * 5 + 16, 7, np.complex64)
    buffers = [ffi.from_buffer("doa_complex[]", each) for each in (a, b, c)]
    assert lib.doa_matrix_multiply(BACKENDS.index(backend), 11, 5, 3, *buffers) == lib.DOA_OK
    assert np.array_equal(a, before[0]) and np.array_equal(b, before[1]) and np.all(c[55:] == 7)


@pytest.mark.parametrize("size", [1, 2, 5, 12, 13, 24, 57])
def test_cholesky_and_its_solves_agree(size):
    matrix, b = reference.covariance(gaussian(size, 3 * size)), gaussian(size, 3)
    factor = reference.cholesky(matrix)
    assert_close(kernels.cholesky(matrix), factor, 2e-6)
    assert_close(kernels.cholesky_invert(factor), reference.cholesky_invert(factor), 2e-6)
    assert_close(kernels.cholesky_solve(factor, b), reference.cholesky_solve(factor, b), 5e-6)


@pytest.mark.report("CMSIS-DSP 172")
@pytest.mark.parametrize(
    "matrix",
    [[[1, 1], [1, 1]], [[0.1, 0.3], [0.3, 0.9]], [[1, 2], [2, 1]], [[0, 0], [0, 0]]]
    + [[[1, 0], [bad, 1]] for bad in (np.nan, np.inf)]
    + [[[1, 0], [0, bad]] for bad in (np.nan, np.inf)],
)
def test_cholesky_refuses_what_is_not_positive_definite(matrix):
    with pytest.raises(DoaError, match="not positive definite") as caught:
        kernels.cholesky(np.array(matrix))
    assert caught.value.status == lib.DOA_ERROR_NOT_POSITIVE


def test_solves_refuse_a_singular_factor_and_nan():
    with pytest.raises(DoaError, match="not positive definite"):
        kernels.cholesky_invert(np.zeros((2, 2)))
    with pytest.raises(DoaError, match="NaN"):
        kernels.cholesky_solve(np.eye(3), np.array([[1], [1], [np.nan]]))


@every_backend
@pytest.mark.parametrize(("sensors", "sources"), [(3, 1), (13, 4), (24, 9), (57, 17)])
def test_posterior_and_criterion_agree(backend, sensors, sources):
    steering, ridge = gaussian(sensors, sources), np.linspace(0.1, 2, sources)
    root, basis = reference.posterior(steering, ridge)
    for found, expected in zip(
        kernels.posterior(steering, ridge, backend), (root, basis), strict=True
    ):
        assert_close(found, expected, 5e-6)
    projector = np.eye(sensors) - basis @ basis.conj().T
    residual = projector @ reference.covariance(gaussian(sensors, 50)) @ projector
    for points in 1, 7, 24, 31:
        grid = gaussian(sensors, points, seed=2)
        expected = reference.grid_criterion(residual, basis, grid)
        assert_close(kernels.grid_criterion(residual, basis, grid, backend), expected, 1e-5)


def test_the_kernels_are_the_papers_equations():
    a, y, grid = gaussian(8, 2), gaussian(8, 20), gaussian(8, 5)
    beta, alpha = 4.0, np.array([0.5, 2.0])
    root, basis = kernels.posterior(a, alpha / beta)
    sigma = np.linalg.inv(np.diag(alpha) + beta * a.conj().T @ a)
    assert_close(root.conj().T @ root / beta, sigma, 1e-5)  # (9)
    assert_close(root.conj().T @ basis.conj().T @ y, beta * sigma @ a.conj().T @ y, 1e-5)

    whitened = np.linalg.solve(np.eye(8) / beta + a / alpha @ a.conj().T, grid)
    s = np.sum(grid.conj() * whitened, axis=0).real  # (12)
    p = np.mean(abs(whitened.conj().T @ y) ** 2, axis=1)  # (13)
    h = np.eye(8) - basis @ basis.conj().T
    assert_close(
        beta * kernels.grid_criterion(h @ kernels.covariance(y) @ h, basis, grid), p / s, 1e-5
    )


@pytest.mark.parametrize("reach", [(1, 1), (1, 0)])
def test_dichotomy_finds_a_peak_anywhere_in_its_reach(reach):
    for peak in np.random.default_rng(0).uniform(-1.9, 1.9, (10, 2)) * reach:

        def objective(points, peak=peak):
            return -np.sum((points - peak) ** 2, axis=1)

        found, _ = kernels.dichotomy(objective, (0, 0), reach, 15)
        assert found == pytest.approx(peak, abs=2**-14)
        assert found == pytest.approx(
            reference.dichotomy(objective, (0, 0), reach, 15)[0], abs=1e-6
        )


def test_dichotomy_passes_on_its_objectives_failure():
    with pytest.raises(ZeroDivisionError):
        kernels.dichotomy(lambda _: 1 / 0, (0, 0), (1, 1), 2)
    with pytest.raises(DoaError, match="NaN"):
        kernels.dichotomy(lambda points: points[:, 0] * np.nan, (0, 0), (1, 1), 2)


@pytest.mark.usefixtures("fft")
@pytest.mark.parametrize(("width", "height"), [(6, 4), (2, 2), (16, 1), (5, 9)])
def test_zoom_fft_finds_the_source_that_the_basis_leaves(width, height):
    places = np.array([(i, j) for i in range(width) for j in range(height)])
    cycles = np.array([(-0.31, 0.12), (0.173, -0.266)]) * (1, height > 1)
    steering = np.exp(2j * np.pi * places @ cycles.T)
    basis = reference.posterior(steering[:, :1], np.array([1e-3]))[1]
    h = np.eye(len(places)) - basis @ basis.conj().T
    residual = h @ (steering @ steering.conj().T + 0.01 * np.eye(len(places))) @ h
    lags = [reference.lag_sums(matrix, places) for matrix in (residual, h)]
    peak, value = kernels.zoom_fft(*lags, (0.5, 0.5))
    expected_peak, expected_value = reference.zoom_fft(*lags, (0.5, 0.5))
    assert peak == pytest.approx(cycles[1], abs=1e-3)
    assert peak == pytest.approx(expected_peak, abs=1e-3)
    assert value == pytest.approx(expected_value, rel=1e-5)


def test_bad_arguments_give_a_status():
    null, one, sizes = ffi.NULL, ffi.new("doa_complex[1]", [(1, 0)]), ffi.new("size_t[2]")
    missing = next(code for code in range(1, len(BACKENDS)) if not lib.doa_backend_available(code))
    for backend, status in (0, lib.DOA_ERROR_ARGUMENT), (missing, lib.DOA_ERROR_BACKEND):
        assert lib.doa_matrix_multiply(backend, 1, 1, 1, one, null, one) == status
        assert lib.doa_matrix_inner(backend, 0, 1, 1, one, one, one) == status
        assert lib.doa_covariance(backend, 1, -1, one, one) == status
        assert lib.doa_posterior(backend, 1, 1, one, null, one, one) == status
        assert lib.doa_grid_criterion(backend, 1, one, 1, one, 1, one, one, null) == status
    assert lib.doa_cholesky(0, one, one) == lib.DOA_ERROR_ARGUMENT
    assert lib.doa_cholesky_solve(1, null, 1, one, one) == lib.DOA_ERROR_ARGUMENT
    assert lib.doa_dichotomy(null, null, (1, 1), 1, null, null) == lib.DOA_ERROR_ARGUMENT
    assert lib.doa_zoom_size(2**30, 2**30, sizes, sizes + 1) != lib.DOA_OK
    with pytest.raises(ValueError, match="shaped"):
        kernels.multiply(np.eye(2), np.eye(3))


def test_every_status_has_a_text_of_its_own():
    statuses = ffi.typeof("doa_status").elements
    texts = {status_text(status) for status in [*statuses, len(statuses)]}
    assert len(texts) == len(statuses) + 1
