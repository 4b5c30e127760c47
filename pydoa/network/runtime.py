"""The bare int8 network, run by the C library."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa._native import ffi, lib
from pydoa.errors import check
from pydoa.network.model import TOP, Model

_CACHE_LINE = 64
_BATCH = 24  # inputs that doa_int8_forward takes through a layer together

# Looked up once: a forward pass takes only a few times as long as these do.
_INT8, _INT32 = np.dtype(np.int8), np.dtype(np.int32)
_BYTES, _WORDS = ffi.typeof("int8_t[]"), ffi.typeof("int32_t[]")
_buffer, _forward = ffi.from_buffer, lib.doa_int8_forward


def aligned(data: bytes) -> NDArray[np.uint8]:
    """A copy that starts on a cache line, where vector loads are fastest."""
    room = np.empty(len(data) + _CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % _CACHE_LINE :][: len(data)]
    copy[:] = np.frombuffer(data, np.uint8)
    return copy


class Network:
    """A model's layers and outputs, with no check of the answer against the data.

    It has one scratch buffer, so each thread needs a Network of its own.
    """

    def __init__(self, model: Model, backend: int = lib.DOA_BACKEND_BEST) -> None:
        self.model = model
        self._backend = backend
        self._file = ffi.from_buffer(aligned(model.data))
        self._view = ffi.new("doa_model *")
        check(lib.doa_model_open(self._file, len(self._file), self._view))
        self._stack = ffi.addressof(self._view, "network")
        sizes, handle = ffi.new("size_t[2]"), ffi.new("doa_network **")
        check(lib.doa_network_size(self._view, sizes, sizes + 1))
        self._tables = ffi.new("char[]", sizes[0])
        check(lib.doa_network_init(backend, self._view, self._tables, sizes[0], handle))
        self._network = handle[0]
        self._room = max(sizes[1], 2 * _BATCH * self._stack.widest)
        self._scratch = ffi.from_buffer(aligned(bytes(self._room)))
        self._inputs, self._outputs = model.design.inputs, len(model.network.scales)

    def forward(self, inputs: NDArray[np.int8]) -> NDArray[np.int32]:
        """The last layer's sums, for int8 inputs shaped (count, inputs)."""
        count, width = inputs.shape
        if width != self._inputs or inputs.dtype != _INT8:
            raise ValueError(f"the inputs must be int8, shaped (count, {self._inputs})")
        sums = np.empty((count, self._outputs), _INT32)
        given, written = _buffer(_BYTES, inputs.ravel()), _buffer(_WORDS, sums)
        if _forward(self._backend, self._stack, count, given, self._scratch, self._room, written):
            raise ValueError(f"the inputs must run from 0 to {TOP}")
        return sums

    def outputs(self, snapshot: ArrayLike) -> NDArray[np.float32]:
        """A score for each count, then the angles from broadside for one source, for two, ..."""
        design = self.model.design
        snapshot = np.ascontiguousarray(snapshot, np.complex64)
        if snapshot.shape != design.positions.shape:
            raise ValueError(f"a snapshot is shaped {design.positions.shape}, not {snapshot.shape}")
        outputs = np.empty(design.outputs, np.float32)
        given = ffi.from_buffer("doa_complex[]", snapshot)
        written = ffi.from_buffer("float[]", outputs)
        check(lib.doa_network_run(self._network, given, self._scratch, self._room, written))
        return outputs
