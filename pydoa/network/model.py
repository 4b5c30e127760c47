"""The model file. docs/network.md gives its layout, and csrc/network/model.c reads it in place."""

from __future__ import annotations

import math
import struct
import zlib
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa._native import ffi, lib
from pydoa.errors import DoaError

SHIPPED = Path(__file__).with_name("ula16.doan")
MAGIC = b"DOAN"
VERSION = 1
MAX_BYTES: int = lib.DOA_MODEL_MAX_BYTES
MAX_SENSORS: int = lib.DOA_MODEL_MAX_SENSORS
MAX_SOURCES: int = lib.DOA_MODEL_MAX_SOURCES
MAX_LAYERS: int = lib.DOA_MODEL_MAX_LAYERS
MAX_WIDTH: int = lib.DOA_INT8_MAX_WIDTH
TILE: int = lib.DOA_INT8_TILE
TOP = 127  # the largest activation

_PREFIX = struct.Struct("<4s3I")  # magic, version, length, CRC-32 of the rest
_SHAPE = struct.Struct("<7I2f")
_ALIGNMENT = 64


def whole_tiles(count: float) -> int:
    return TILE * math.ceil(count / TILE)


@dataclass(frozen=True, eq=False)
class Design:
    """What a network is for, and so what its inputs and outputs are."""

    positions: NDArray[np.float64]  # along the line, in wavelengths from the mean, ascending
    field: tuple[float, float]  # degrees from broadside, toward the ascending positions
    sources: int
    beams: int  # points of the beamformer's spectrum; with none, the input is the snapshot itself
    points: int  # of each of the two Capon spectra
    interpolation: NDArray[np.float64]  # from the sensors to a uniform line of the same length

    @classmethod
    def plan(
        cls, positions: NDArray[np.float64], field: tuple[float, float], sources: int, spectra: bool
    ) -> Design:
        """Sizes the features by the number of beamwidths in the field."""
        positions = np.sort(positions - positions.mean())
        if not spectra:
            return cls(positions, field, sources, 0, 0, np.empty((0, len(positions))))
        span = np.ptp(np.sin(np.radians(field)))
        beamwidths = np.ptp(positions) * span + 1
        line_count = min(len(positions), math.ceil(beamwidths) + 8)
        line = np.linspace(positions[0], positions[-1], line_count)
        # The least-squares interpolator for sources anywhere in the field, 50 dB over the noise.
        among = np.sinc(span * np.subtract.outer(positions, positions))
        across = np.sinc(span * np.subtract.outer(positions, line))
        interpolation = np.linalg.solve(among + 1e-5 * np.eye(len(positions)), across).T
        beams, points = whole_tiles(4 * beamwidths), whole_tiles(6 * beamwidths)
        return cls(positions, field, sources, beams, points, interpolation)

    @property
    def inputs(self) -> int:
        return self.beams + 2 * self.points if self.beams else whole_tiles(2 * len(self.positions))

    @property
    def outputs(self) -> int:
        """A score for each count, then 1 + 2 + ... angles."""
        return self.first_angle(self.sources + 1)

    @property
    def evidence(self) -> int:
        """The judge's inputs: five for each count, and six for each of its sources."""
        return whole_tiles(5 * self.sources + 6 * (self.outputs - self.sources))

    def first_angle(self, count: Any) -> Any:
        """Where the angles for this count of sources start among the outputs."""
        return self.sources + count * (count - 1) // 2

    def decode(self, outputs: NDArray[np.floating], count: int | None = None) -> NDArray[Any]:
        """The angles for a count of sources, or without one, the likeliest count."""
        if count is None:
            return 1 + np.argmax(outputs[..., : self.sources], axis=-1)
        return outputs[..., self.first_angle(count) :][..., :count]


@dataclass(frozen=True, eq=False)
class Layer:
    weights: NDArray[np.int8]  # (outputs, inputs)
    bias: NDArray[np.int32]
    multiplier: NDArray[np.int32]  # each output's scale, in units of 2^-32

    @classmethod
    def from_c(cls, layer: Any) -> Layer:
        count = layer.outputs * layer.inputs
        data = bytes(ffi.buffer(layer.data, count + 8 * layer.outputs))
        tiles = np.frombuffer(data, np.int8, count).reshape(layer.outputs // TILE, -1, TILE, TILE)
        bias, multiplier = np.frombuffer(data, "<i4", offset=count).reshape(2, -1)
        return cls(tiles.swapaxes(1, 2).reshape(layer.outputs, -1), bias, multiplier)

    def to_bytes(self) -> bytes:
        tiles = self.weights.reshape(len(self.bias) // TILE, TILE, -1, TILE).swapaxes(1, 2)
        return tiles.tobytes() + np.array([self.bias, self.multiplier], "<i4").tobytes()


def _floats(pointer: Any, count: int) -> NDArray[np.float64]:
    return np.frombuffer(ffi.buffer(pointer, 4 * count), "<f4").astype(np.float64)


@dataclass(frozen=True, eq=False)
class Stack:
    """Layers one after another."""

    layers: tuple[Layer, ...]
    scales: NDArray[np.float64]  # from the last layer's sums to scores and degrees

    @classmethod
    def from_c(cls, stack: Any) -> Stack:
        layers = tuple(map(Layer.from_c, stack.layers[0 : stack.layer_count]))
        return cls(layers, _floats(stack.scales, len(layers[-1].bias) if layers else 0))


NO_JUDGE = Stack((), np.empty(0))


@dataclass(frozen=True, eq=False)
class Model:
    """A trained int8 network with the line array and the field of view that it was trained for."""

    design: Design
    network: Stack
    judge: Stack = NO_JUDGE  # picks the count for `hybrid`, from the fits for every count

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Model:
        with Path(path).open("rb") as file:
            return cls.from_bytes(file.read(MAX_BYTES + 1), str(path))

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the model") -> Model:
        view = ffi.new("doa_model *")
        if status := lib.doa_model_open(data, len(data), view):
            raise DoaError(status, f"{name} {_fault(data)}")
        sensors = view.sensor_count
        interpolation = _floats(view.interpolation, view.line_count * sensors).reshape(-1, sensors)
        positions, field = _floats(view.positions, sensors), (view.field[0], view.field[1])
        design = Design(positions, field, view.max_sources, view.beams, view.points, interpolation)
        return cls(design, Stack.from_c(view.network), Stack.from_c(view.judge))

    @cached_property
    def data(self) -> bytes:
        """The contents of the model's file."""
        design, network, judge = self.design, self.network, self.judge
        layers = network.layers + judge.layers
        counts = len(design.positions), design.sources, design.beams, design.points
        depths = len(network.layers), len(judge.layers)
        tables = design.positions, design.interpolation.ravel(), network.scales, judge.scales
        body = _SHAPE.pack(*counts, len(design.interpolation), *depths, *design.field)
        body += np.array([len(layer.bias) for layer in layers], "<u4").tobytes()
        body += np.concatenate(tables).astype("<f4").tobytes()
        body += bytes(-(_PREFIX.size + len(body)) % _ALIGNMENT)
        body += b"".join(layer.to_bytes() for layer in layers)
        return _PREFIX.pack(MAGIC, VERSION, _PREFIX.size + len(body), zlib.crc32(body)) + body


def _fault(data: bytes) -> str:
    """Words for a refusal by doa_model_open."""
    if len(data) < _PREFIX.size or not data.startswith(MAGIC):
        return "is not a model file: `pydoa train` writes one"
    _, version, length, crc = _PREFIX.unpack_from(data)
    if version != VERSION:
        return f"has format version {version}, and this release reads version {VERSION}"
    if len(data) > MAX_BYTES:
        return f"is over the limit of {MAX_BYTES >> 20} MiB for a model"
    if len(data) != length:
        return f"is damaged: it has {len(data)} bytes, and should have {length}; copy it again"
    if zlib.crc32(data[_PREFIX.size :]) != crc:
        return "is damaged: its checksum is wrong; copy it again"
    return "is damaged: its sizes or tables contradict each other; train it again"
