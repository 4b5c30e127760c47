"""A stack of layers in PyTorch, and its int8 form."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn import functional

from pydoa.network.model import TOP, Layer, Stack, whole_tiles

UNIT = 1 / 32  # the value of one step of an activation


class FloatStack(nn.Module):
    """Fully connected layers, each with batch normalisation and a ReLU that stops at TOP.

    The outputs are those of one more linear layer, times `scale`, plus `offset`.
    """

    def __init__(self, widths: tuple[int, ...], scale: ArrayLike, offset: ArrayLike) -> None:
        super().__init__()
        self.scale, self.offset = torch.tensor(scale).float(), torch.tensor(offset).float()
        self.linears = nn.ModuleList(nn.Linear(*pair, bias=False) for pair in pairwise(widths))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])
        self.last = nn.Linear(widths[-1], len(self.scale))
        self.last.weight.data *= 0.1

    def forward(self, inputs: Tensor, rounded: bool = False, bfloat16: bool = False) -> Tensor:
        """With `rounded`, weights and activations are those of int8, unseen by the gradient."""

        def weights(linear: nn.Linear) -> Tensor:
            if not rounded:
                return linear.weight
            whole, step = _round_rows(linear.weight.detach())
            return linear.weight + (whole * step[:, None] - linear.weight).detach()

        with torch.autocast("cpu", enabled=bfloat16):
            x = (inputs.float() - TOP // 2) * UNIT
            for linear, norm in zip(self.linears, self.norms, strict=True):
                x = functional.hardtanh(norm(functional.linear(x, weights(linear))), 0, TOP * UNIT)
                if rounded:
                    x.data.div_(UNIT).round_().mul_(UNIT)
        x = functional.linear(x.float(), weights(self.last), self.last.bias)
        return x * self.scale + self.offset

    @torch.no_grad()
    def run(self, inputs: NDArray[np.floating]) -> NDArray[np.float32]:
        return self.eval()(torch.from_numpy(inputs)).numpy()

    @torch.no_grad()
    def quantise(self) -> Stack:
        """Folds each batch normalisation into its layer, and rounds to a scale for each output."""
        layers: list[Layer] = []
        for linear, norm in zip(self.linears, self.norms, strict=True):
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            shift = norm.bias - gain * norm.running_mean
            if not layers:  # the inputs were centred
                whole, step = _round_rows(linear.weight)
                shift -= gain * step * whole.sum(dim=1) * (TOP // 2) * UNIT
            layers.append(_layer(linear.weight, gain, shift)[0])
        shift = self.last.bias * self.scale + self.offset
        last, scales = _layer(self.last.weight, self.scale, shift)
        return Stack((*layers, last), scales)


def _round_rows(weights: Tensor) -> tuple[Tensor, Tensor]:
    step = weights.abs().amax(dim=1).clamp(min=1e-12) / TOP
    return (weights / step[:, None]).round(), step


def _layer(weights: Tensor, gain: Tensor, shift: Tensor) -> tuple[Layer, NDArray[np.float64]]:
    """The integer form of gain * (weights @ x) + shift, and the value of one step of its sums."""
    whole, step = _round_rows(weights * gain[:, None])
    # An output that hardly depends on its inputs gets a coarser step, so that its bias fits.
    scale = torch.maximum(step * UNIT, shift.abs() / 2**24)
    whole = (whole * (step * UNIT / scale)[:, None]).round()
    rows = (0, whole_tiles(len(whole)) - len(whole))
    multiplier = (scale.double() / UNIT * 2**32).round().clamp(max=2**31 - 1)
    return Layer(
        np.pad(whole.numpy().astype(np.int8), [rows, (0, 0)]),
        np.pad((shift / scale).round().numpy().astype(np.int32), rows),
        np.pad(multiplier.numpy().astype(np.int32), rows),
    ), np.pad(scale.double().numpy(), rows)
