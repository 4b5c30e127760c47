"""The single-snapshot network: its features in float64 and its layers in exact integers."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pydoa.network.model import TOP, Design, Layer, Model, Stack

LOADINGS = (1e-4, 1e-2)  # of the covariance: one spectrum for a high SNR and one for a low


def features(design: Design, snapshots: NDArray[np.complexfloating]) -> NDArray[np.floating]:
    """The network's inputs before rounding, from 0 to TOP, for snapshots shaped (n, sensors).

    They do not depend on a snapshot's scale or common phase.
    """
    low, high = np.sin(np.radians(design.field))
    y = snapshots * np.exp(-1j * np.pi * (low + high) * design.positions)  # centres the field
    y = _unit_power(y)
    if not design.beams:
        parts = (y * np.exp(-1j * np.angle(y[:, :1]))).view(np.float64)
        parts[:, 1] = 0  # which rounding errors must not tip to the level below
        parts = np.pad(parts, [(0, 0), (0, design.inputs - parts.shape[1])])
        return TOP * np.clip(0.5 + parts / 5, 0, 1)

    sines = 0.6 * (high - low) * np.linspace(-1, 1, design.beams)
    beams = np.abs(y @ np.exp(-2j * np.pi * np.outer(design.positions, sines))) / y.shape[1]

    # Forward-backward smoothing. Sums and differences of mirrored sensors make it all real.
    line = _unit_power(y @ design.interpolation.T)
    half = (line.shape[1] + 1) // 3
    windows = sliding_window_view(line, 2 * half, axis=1)
    upper, lower = windows[..., half:], windows[..., half - 1 :: -1]
    folded = np.concatenate([upper + lower, -1j * (upper - lower)], axis=2)
    folded = np.concatenate([folded.real, folded.imag], axis=1)
    covariance = folded.swapaxes(1, 2) @ folded / folded.shape[1]

    offsets = (np.arange(half) + 0.5) * np.ptp(design.positions) / (line.shape[1] - 1)
    phases = 2 * np.pi * np.outer(offsets, 0.525 * (high - low) * np.linspace(-1, 1, design.points))
    steering = np.sqrt(2) * np.concatenate([np.cos(phases), np.sin(phases)])
    products = (steering[:, None] * steering).reshape(-1, design.points)
    spectra = []
    for loading in LOADINGS:
        inverse = np.linalg.inv(covariance + loading * np.eye(2 * half))
        spectra.append(np.log(inverse.reshape(len(y), -1) @ products) / np.log(2 * half / loading))
    return TOP * np.clip(np.concatenate([beams, *spectra], axis=1), 0, 1)


def _unit_power(y: NDArray[np.complex128]) -> NDArray[np.complex128]:
    return y / np.sqrt(np.mean(np.abs(y) ** 2, axis=1, keepdims=True) + 1e-300)


def quantise(inputs: NDArray[np.floating]) -> NDArray[np.int8]:
    return np.floor(inputs + 0.5).astype(np.int8)


def sums(layer: Layer, inputs: NDArray[np.int8]) -> NDArray[np.int32]:
    # Whole numbers of this size are exact in float64, where NumPy's product is fast.
    return (inputs.astype(float) @ layer.weights.T.astype(float)).astype(np.int32) + layer.bias


def activations(layer: Layer, inputs: NDArray[np.int8]) -> NDArray[np.int8]:
    """The rounding rule: sum x multiplier / 2^32 to the nearest whole number, halves upward."""
    scaled = (sums(layer, inputs).astype(np.int64) * layer.multiplier + (1 << 31)) >> 32
    return np.clip(scaled, 0, TOP).astype(np.int8)


def forward(stack: Stack, inputs: NDArray[np.int8]) -> NDArray[np.int32]:
    for layer in stack.layers[:-1]:
        inputs = activations(layer, inputs)
    return sums(stack.layers[-1], inputs)


def outputs(model: Model, snapshots: NDArray[np.complexfloating]) -> NDArray[np.float64]:
    """A score for each count, then the angles from broadside for one source, for two, ..."""
    inputs = quantise(features(model.design, snapshots))
    return forward(model.network, inputs) * model.network.scales
