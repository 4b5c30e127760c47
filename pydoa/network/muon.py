"""The Muon optimiser: momentum, with each matrix's step made nearly orthogonal.

PyTorch's own always works in bfloat16. On a processor without that, it takes twenty times as long
as all the rest of a training step.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.9, 0.02
QUINTIC = 3.4445, -4.775, 2.0315  # five rounds of it take singular values in (0, 1] close to 1


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        square = x @ x.T
        x = QUINTIC[0] * x + (QUINTIC[1] * square + QUINTIC[2] * square @ square) @ x
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weights in group["params"]:
            mean = self.state[weights].setdefault("mean", torch.zeros_like(weights))
            mean.lerp_(weights.grad, 1 - MOMENTUM)
            ahead = weights.grad.lerp(mean, MOMENTUM)  # Nesterov's
            tallness = max(len(weights) / weights.shape[1], 1)
            direction = _orthogonalised(ahead.to(self.precision)).float() * tallness**0.5
            weights -= group["lr"] * (direction + WEIGHT_DECAY * weights)
