"""Each kernel on each back end against the reference, at sizes that leave every vector tail."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pydoa._native import ffi, lib
from pydoa.errors import DoaError, check
from pydoa.link import Device
from pydoa.link.wire import field, fields
from pydoa.network.model import TOP, Layer
from pydoa.reference import kernels, network
from pydoa.reference.demodulator import Demodulator
from pydoa.settings import BACKENDS, backends
from pydoa.validate.checks import Check

# The largest error, over the largest value of the output.
TOLERANCES = {
    "multiply": 2e-6,
    "inner": 2e-6,
    "covariance": 2e-6,
    "cholesky": 1e-5,
    "solve": 1e-5,
    "invert": 1e-5,
    "posterior": 1e-5,
    "criterion": 2e-5,
    "dichotomy": 1e-4,
    "zoom_fft": 2e-3,
    "int8_layer": 0.0,
    "demodulate": 2e-5,
}
_SAME_ON_EVERY_BACKEND = "cholesky", "solve", "invert", "dichotomy", "zoom_fft"
_WIRE_TYPES = {"c": "<c8", "f": "<f4"}
_GUARD = b"\xff" * lib.DOA_KERNEL_GUARD


def _wire_type(array: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype(_WIRE_TYPES.get(array.dtype.kind, array.dtype))


@dataclass
class Case:
    """One call of a kernel, as docs/protocol.md lists them."""

    kernel: str
    sizes: Sequence[int]
    inputs: Sequence[Any]
    outputs: Sequence[Any]

    def message(self, backend: int) -> bytes:
        code = getattr(lib, f"DOA_KERNEL_{self.kernel.upper()}")
        head = struct.pack("<5I", code, backend, *[*self.sizes, 0, 0][:3])
        arrays = (array.astype(_wire_type(array)) for array in map(np.asarray, self.inputs))
        return field("kernel", head) + b"".join(field("data", a.tobytes("F")) for a in arrays)

    def deviation(self, replies: Sequence[bytes]) -> float:
        errors = []
        for expected, reply in zip(map(np.asarray, self.outputs), replies, strict=True):
            if not reply.endswith(_GUARD):
                raise ValueError(f"it wrote past its output, at the sizes {self.sizes}")
            got = np.frombuffer(reply[: -len(_GUARD)], _wire_type(expected)).astype(complex)
            errors.append(abs(got - expected.ravel("F")).max() / abs(expected).max())
        return float(np.max(errors))


def _gaussian(rng: Generator, *shape: int) -> NDArray[np.complex128]:
    return rng.standard_normal((*shape, 2), np.float32).astype(float).view(complex)[..., 0]


def _matrix_cases(rng: Generator) -> Iterator[Case]:
    for rows, columns, depth in (1, 1, 1), (3, 5, 2), (6, 2, 7), (13, 7, 9), (24, 4, 5), (37, 3, 4):
        a, b = _gaussian(rng, rows, depth), _gaussian(rng, depth, columns)
        yield Case("multiply", (rows, columns, depth), [a, b], [kernels.multiply(a, b)])
        c = _gaussian(rng, rows, columns)
        yield Case("inner", (depth, columns, rows), [a, c], [kernels.inner(a, c)])
    for sensors, snapshots in (2, 1), (7, 13), (19, 6):
        y = _gaussian(rng, sensors, snapshots)
        yield Case("covariance", y.shape, [y], [kernels.covariance(y)])
    for size in 1, 4, 11:
        y, b = _gaussian(rng, size, 3 * size), _gaussian(rng, size, 3)
        matrix = y @ y.conj().T
        factor = kernels.cholesky(matrix)
        yield Case("cholesky", [size], [matrix], [factor])
        yield Case("solve", b.shape, [factor, b], [kernels.cholesky_solve(factor, b)])
        yield Case("invert", [size], [factor], [kernels.cholesky_invert(factor)])


def _learning_cases(rng: Generator) -> Iterator[Case]:
    for width, height, count in (5, 1, 1), (4, 3, 3), (3, 5, 2):
        places = np.indices((width, height)).reshape(2, -1).T
        reach = np.array([0.5, 0.5 * (height > 1)])
        # Sources far apart, all but the last of them already in the model.
        cycles = np.linspace(-0.3, 0.3, count + 1) + rng.uniform(-0.02, 0.02, (2, count + 1))
        waves = np.exp(2j * np.pi * places @ cycles)
        y = waves @ _gaussian(rng, count + 1, 40) + 0.3 * _gaussian(rng, len(places), 40)
        steering, ridge = waves[:, :count], rng.uniform(0.05, 0.2, count)
        root, basis = kernels.posterior(steering, ridge)
        yield Case("posterior", steering.shape, [steering, ridge], [root, basis])

        projector = np.eye(len(places)) - basis @ basis.conj().T
        residual = projector @ y @ y.conj().T @ projector / 40
        grid = np.exp(2j * np.pi * rng.random((len(places), 9)))
        values = kernels.grid_criterion(residual, basis, grid)
        yield Case("criterion", (*basis.shape, 9), [residual, basis, grid.T], [values])

        lags = [kernels.lag_sums(matrix, places) for matrix in (residual, projector)]
        peak, value = kernels.zoom_fft(lags[0], lags[1], reach)
        yield Case("zoom_fft", (width, height), [lags[0].T, lags[1].T, reach], [peak, value])

    for reach in np.array([[1.0, 1.0], [1.0, 0.0]]):
        top, start = rng.uniform(0.3, 0.9, 2), np.zeros(2)

        def dome(points: NDArray[Any], top: NDArray[Any] = top) -> NDArray[Any]:
            x, y = (points - top).T
            return -(2 * x * x + x * y + 3 * y * y)

        point, _ = kernels.dichotomy(dome, start, reach, 8)
        yield Case("dichotomy", [8], [np.concatenate([top, start, reach])], [point])


def _int8_cases(rng: Generator) -> Iterator[Case]:
    for inputs, outputs, count in (16, 16, 1), (80, 32, 1), (48, 32, 7):
        weights = rng.integers(-127, 128, (outputs, inputs), np.int8)
        activations = rng.integers(0, TOP + 1, (count, inputs), np.int8)
        weights[0], weights[1], activations[0] = 127, -127, TOP  # the largest sums of all
        bias = rng.integers(-5000, 5000, outputs, np.int32)
        layer = Layer(weights, bias, rng.integers(2**21, 2**23, outputs, np.int32))
        expected = [step(layer, activations).T for step in (network.sums, network.activations)]
        data = np.frombuffer(layer.to_bytes(), np.uint8)
        yield Case("int8_layer", (inputs, outputs, count), [data, activations.T], expected)


def _demodulator_cases(rng: Generator) -> Iterator[Case]:
    for channels, band in (5, (16_000.0, 4000.0, 1500.0)), (2, (30_000.0, 6000.0, 700.0)):
        demodulator = Demodulator(*band)
        length = len(demodulator.taps) + 3 * demodulator.decimation
        samples = rng.integers(-30_000, 30_000, (length, channels), np.int16)
        expected = demodulator.demodulate(samples)
        yield Case("demodulate", (channels, length, 4), [band, samples.T], [expected])


def cases(rng: Generator) -> list[Case]:
    """All of them, in the order of TOLERANCES."""
    makers = _matrix_cases, _learning_cases, _int8_cases, _demodulator_cases
    made = [case for maker in makers for case in maker(rng)]
    return sorted(made, key=lambda case: list(TOLERANCES).index(case.kernel))


def _run(device: Device | None, message: bytes) -> list[bytes]:
    if device:
        reply = device.request(lib.DOA_WIRE_KERNEL, message).fields
    else:
        request, memory = ffi.new("uint8_t[]", message), ffi.new("uint8_t[]", 1 << 16)
        buffer = ffi.new("uint8_t[]", 1 << 16)
        writer = ffi.new("doa_wire_writer *", [buffer, len(buffer)])
        check(lib.doa_wire_run_kernel([request, len(message)], memory, len(memory), writer))
        reply = list(fields(ffi.buffer(buffer, writer.used)[:]))
    return [value for name, value in reply if name == "data"]


def check_kernels(device: Device | None = None, seed: int = 0) -> Iterator[Check]:
    """One check for each kernel and back end, of the device or else of this process."""
    every_case = cases(np.random.default_rng(seed))
    available = device.capabilities.backends if device else backends()
    for backend in available:
        group, code = f"kernels, {backend}", BACKENDS.index(backend)
        for kernel, its_cases in groupby(every_case, lambda case: case.kernel):
            if backend != available[0] and kernel in _SAME_ON_EVERY_BACKEND:
                continue
            try:
                deviations = [
                    case.deviation(_run(device, case.message(code))) for case in its_cases
                ]
            except ValueError as error:
                if isinstance(error, DoaError) and error.status == lib.DOA_ERROR_NO_FFT:
                    yield Check(group, kernel, skipped="built without KISS FFT")
                else:
                    yield Check(group, kernel, error=str(error))
            else:
                yield Check(group, kernel, np.max(deviations), TOLERANCES[kernel], "relative")
