"""Trains a model on simulated snapshots. Only this file, layers.py and muon.py need PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pydoa._native import ffi, lib
from pydoa.array import Array
from pydoa.errors import check
from pydoa.estimator import Estimator
from pydoa.files.writing import output
from pydoa.network import scenes
from pydoa.network.layers import FloatStack
from pydoa.network.model import Design, Model
from pydoa.network.muon import Muon
from pydoa.network.recipe import JUDGE_WIDTHS, Recipe
from pydoa.reference import network as reference

BATCH = 2048
# A scene's inputs cost as much as its step, so each block of scenes is used a few times.
BLOCK_BATCHES, BLOCK_PASSES = 25, 4
BLOCK_STEPS = BLOCK_BATCHES * BLOCK_PASSES
ROUNDED_SHARE = 0.15  # the last steps see the rounding that the device will do

Batch = tuple[Tensor, ...]  # inputs, counts and angles
Inputs = Callable[[NDArray[np.complex64]], NDArray[np.int8]]


class _Mix(NamedTuple):
    """The scenes that a stack learns from."""

    odds: NDArray[np.float64]  # of each count
    snr: tuple[float, float, float]  # a triangular distribution, in dB
    uneven: float  # as in scenes.draw


def _loss(design: Design, outputs: Tensor, counts: Tensor, angles: Tensor) -> Tensor:
    """Cross-entropy for the count, and two errors of the angles for the true count.

    The paper's error (3) lets spare outputs wander; the error between the sorted angles holds them.
    """
    present = ~angles.isnan()
    place = torch.minimum(torch.arange(angles.shape[1]), counts[:, None] - 1)
    unit = float(np.ptp(design.field)) / 50  # a degree, in the paper's field
    found = outputs.gather(1, design.first_angle(counts)[:, None] + place) / unit
    truth = angles.nan_to_num() / unit

    def error(squares: Tensor, floor: float) -> Tensor:
        return ((squares * present).sum(dim=1) / counts + floor**2).sqrt().mean()

    nearest = ((truth[:, :, None] - found[:, None, :]) ** 2).amin(dim=2)
    count_loss = functional.cross_entropy(outputs[:, : design.sources], counts - 1)
    return 2 * count_loss + error((truth - found) ** 2, 0.1) + 2 * error(nearest, 0.5)


def _count_loss(outputs: Tensor, counts: Tensor, angles: Tensor) -> Tensor:
    return functional.cross_entropy(outputs, counts - 1)


def _evidence(model: Model) -> Inputs:
    """The judge learns from the very fits that it will see: those of the C library."""
    array = Array(np.outer(model.design.positions, [0, 1, 0]))
    estimator = Estimator(array, wavelength=1, method="hybrid", model=model)

    def inputs(snapshots: NDArray[np.complex64]) -> NDArray[np.int8]:
        found = np.empty((len(snapshots), model.design.evidence), np.int8)
        given, written = ffi.from_buffer("doa_complex[]", snapshots), ffi.from_buffer(found)
        check(lib.pydoa_evidence(estimator._c, len(found), given, found.shape[1], written))
        return found

    return inputs


def _block(recipe: Recipe, inputs: Inputs, mix: _Mix, seed: list[int]) -> list[Batch]:
    """The batches of one block, with each count as often as its odds say."""
    rng, design = np.random.default_rng(seed), recipe.design()
    parts = []
    for _ in range(BLOCK_BATCHES):
        counts = 1 + rng.choice(design.sources, BATCH, p=mix.odds / mix.odds.sum())
        counts[0] = design.sources  # gives every batch the same shape
        snr = rng.triangular(*mix.snr, BATCH)
        drawn = scenes.draw(
            rng, design.positions, design.field, counts, snr, recipe.errors, uneven=mix.uneven
        )
        parts.append((inputs(drawn.snapshots), counts, drawn.angles))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.concatenate([rng.permutation(len(columns[0])) for _ in range(BLOCK_PASSES)])
    return [tuple(torch.from_numpy(c[rows]) for c in columns) for rows in order.reshape(-1, BATCH)]


class _Learner:
    """A stack, its optimisers, and how far it is through its steps."""

    def __init__(self, stack: FloatStack, loss: Callable[..., Tensor], steps: int) -> None:
        self.stack, self.loss, self.steps, self.done = stack, loss, steps, 0
        self.bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        self.optimisers: list[torch.optim.Optimizer] = [
            Muon(stack.linears.parameters(), torch.bfloat16 if self.bfloat16 else torch.float32),
            torch.optim.AdamW(
                [*stack.norms.parameters(), *stack.last.parameters()], weight_decay=0
            ),
        ]
        self.parts = [stack, *self.optimisers]

    def step(self, batch: Batch) -> float:
        left = 1 - self.done / self.steps
        peak = min(1.0, (3000 / self.steps) ** 0.3)  # a longer run does better with smaller steps
        rounded = left < ROUNDED_SHARE
        self.stack.train(not rounded)  # a batch's own statistics are noisier than int8
        self.stack.zero_grad()
        loss = self.loss(self.stack(batch[0], rounded, self.bfloat16), *batch[1:])
        loss.backward()
        self.done += 1
        for optimiser, rate in zip(self.optimisers, (0.03, 0.004), strict=True):
            optimiser.param_groups[0]["lr"] = rate * peak * min(self.done / 20, left**1.5)
            optimiser.step()
        return float(loss.item())


def _save(checkpoint: Path, recipe: Recipe, learners: list[_Learner]) -> None:
    states = [(one.done, [part.state_dict() for part in one.parts]) for one in learners]
    with output(checkpoint) as path:
        torch.save({"recipe": repr(recipe), "states": states}, path)


def _resume(checkpoint: Path, recipe: Recipe, learners: list[_Learner]) -> None:
    try:
        saved = torch.load(checkpoint, weights_only=True)  # which runs no code from the file
        made_by, states = saved["recipe"], saved["states"]
    except Exception as error:  # torch.load has no one type for a bad file
        raise ValueError(f"{checkpoint} is damaged or is no checkpoint: delete it") from error
    if made_by != repr(recipe):
        raise ValueError(
            f"{checkpoint} is from a run with other settings: repeat them or delete it"
        )
    for learner, (done, parts) in zip(learners, states, strict=True):
        learner.done = done
        for part, state in zip(learner.parts, parts, strict=True):
            part.load_state_dict(state)


def train(
    recipe: Recipe,
    checkpoint: Path | None = None,
    progress: Callable[[int, float], object] = lambda steps, loss: None,
) -> tuple[Model, Callable[[NDArray[np.complex64]], NDArray[np.float32]]]:
    """Gives the int8 model, and the outputs for snapshots of the float network that it came from.

    The state is saved to `checkpoint` as the run goes, and the run resumes from it if it exists.
    """
    design = recipe.design()
    torch.manual_seed(recipe.seed)
    is_angle = np.arange(design.outputs) >= design.sources
    scale, offset = (
        np.where(is_angle, np.ptp(design.field) / 4, 1),
        is_angle * np.mean(design.field),
    )
    network = FloatStack((design.inputs, *recipe.widths), scale, offset)
    even = np.ones(design.sources)
    judge = FloatStack((design.evidence, *JUDGE_WIDTHS), even, 0 * even)
    learners = [
        _Learner(network, partial(_loss, design), recipe.steps),
        _Learner(judge, _count_loss, recipe.judge_steps),
    ]
    if checkpoint and checkpoint.exists():
        _resume(checkpoint, recipe, learners)

    def run(learner: _Learner, inputs: Inputs, mix: _Mix) -> None:
        while learner.done < learner.steps:
            # A block depends on the seed and its number alone, so a resumed run is the same run.
            number = learner.done // BLOCK_STEPS + learners.index(learner) * recipe.steps
            block = _block(recipe, inputs, mix, [recipe.seed, number])
            loss = np.mean([learner.step(batch) for batch in block[: learner.steps - learner.done]])
            if checkpoint:
                _save(checkpoint, recipe, learners)
            progress(sum(one.done for one in learners), float(loss))

    # More sources are harder, so the network sees more of them, and its scores are then put right.
    odds = np.arange(design.sources, dtype=np.float64) + 2
    run(
        learners[0],
        lambda y: reference.quantise(reference.features(design, y)),
        _Mix(odds, (-5, 30, 65), 0),
    )
    network.offset[: design.sources] -= torch.from_numpy(np.log(odds))
    unjudged = Model(design, network.quantise())
    # The count is hardest at a low SNR, and the loop also finds sources that are far weaker.
    run(learners[1], _evidence(unjudged), _Mix(even, (-5, 20, 60), 0.03))
    model = Model(design, unjudged.network, judge.quantise())
    return model, lambda snapshots: network.run(reference.features(design, snapshots))
