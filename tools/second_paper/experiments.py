"""The second paper's experiments. Each gives, for each method, a figure at each SNR."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import pydoa
from pydoa.network import SHIPPED, Model, scenes
from pydoa.network.model import TOP
from pydoa.network.recipe import PRESETS, Recipe
from pydoa.network.scenes import PERFECT, ChannelErrors
from pydoa.reference import network as reference
from tools.second_paper.comparators import Comparators, information_count

SNRS = (0, 10, 20, 30, 40)
MODEL = Model.load(SHIPPED)
POSITIONS, FIELD = MODEL.design.positions, MODEL.design.field
MEDIUM, HIGH = ChannelErrors(phase=5, crosstalk=30), ChannelErrors(phase=10, crosstalk=20)

_DEEP = PRESETS["paper"][0]
SHAPES = {
    "6 x 256 on spectra": PRESETS["default"],
    "4 x 96 on spectra": PRESETS["small"],
    "the paper's 8 layers": PRESETS["paper"],
    "its first 6 layers": (_DEEP[:6], False),
    "its layers cut to 400": (tuple(min(width, 400) for width in _DEEP), False),
}

# A method gives the angles for a count of sources, or the counts when it is given None.
Method = Callable[[NDArray, int | None], NDArray]
Curves = dict[str, list[float]]


def estimator(name: str) -> Method:
    def method(snapshots: NDArray, count: int | None) -> NDArray:
        array = pydoa.Array.ula(len(POSITIONS), 0.5)
        made = pydoa.Estimator(array, wavelength=1, method=name, sources=count, azimuth=FIELD)
        batch = made.estimate_batch(snapshots[..., None])
        return batch.azimuth[:, :count] if count else batch.count

    return method


def unrounded(model: Model, snapshots: NDArray) -> NDArray:
    """The same weights in floating point, with neither inputs nor activations rounded."""
    x = reference.features(model.design, snapshots)
    for layer in model.network.layers[:-1]:
        x = np.clip((x @ layer.weights.T + layer.bias) * (layer.multiplier / 2**32), 0, TOP)
    return (
        x @ model.network.layers[-1].weights.T + model.network.layers[-1].bias
    ) * model.network.scales


def bare(outputs: Callable[[NDArray], NDArray]) -> Method:
    return lambda snapshots, count: MODEL.design.decode(outputs(snapshots), count)


def ours() -> dict[str, Method]:
    return {
        "bare network, float": bare(partial(unrounded, MODEL)),
        "bare network, int8": bare(partial(reference.outputs, MODEL)),
        **{name: estimator(name) for name in ("network", "hybrid", "auto")},
    }


def errors(
    methods: dict[str, Method],
    size: int,
    seed: int,
    count: int = 4,
    field: tuple[float, float] = FIELD,
    impairment: ChannelErrors = PERFECT,
    spread: float = 0.5,
    reverse: bool = False,
) -> Curves:
    curves: Curves = {name: [] for name in methods}
    for snr in SNRS:
        rng = np.random.default_rng([seed, snr, 0])
        drawn = scenes.draw(rng, POSITIONS, field, np.full(size, count), snr, impairment, spread)
        snapshots = at_any_scale(rng, drawn.snapshots)
        for name, method in methods.items():
            pair = drawn.angles, method(snapshots, count)
            curves[name].append(scenes.nearest_error(*pair[:: -1 if reverse else 1]))
    return curves


def right_counts(methods: dict[str, Method], size: int, seed: int) -> Curves:
    curves: Curves = {name: [] for name in methods}
    for snr in SNRS:
        rng = np.random.default_rng([seed, snr, 1])
        drawn = scenes.draw(rng, POSITIONS, FIELD, rng.integers(1, 5, size), snr)
        snapshots = at_any_scale(rng, drawn.snapshots)
        for name, method in methods.items():
            curves[name].append(100 * float(np.mean(method(snapshots, None) == drawn.counts)))
    return curves


def at_any_scale(rng: np.random.Generator, snapshots: NDArray) -> NDArray:
    return snapshots * 10 ** rng.uniform(-6, 6, (len(snapshots), 1))


def two_sources(size: int, seed: int) -> Curves:
    field = (-10.0, 10.0)
    search = {"maximum likelihood": Comparators(POSITIONS, field).maximum_likelihood}
    return errors(ours() | search, size, seed, count=2, field=field, spread=0)


def four_sources(size: int, seed: int, impairment: ChannelErrors = PERFECT) -> Curves:
    comparators = Comparators(POSITIONS, FIELD)
    methods = ours() | {"alternating projections": comparators.alternating_projections}
    if impairment == PERFECT:
        methods |= {"OMP": comparators.orthogonal_matching_pursuit, "MUSIC": comparators.music}
    return errors(methods, size, seed, impairment=impairment)


def counts(size: int, seed: int) -> Curves:
    criteria = {name: lambda y, _, n=name: information_count(y, n) for name in ("MDL", "AIC")}
    return right_counts(ours() | criteria, size, seed)


def shapes(size: int, seed: int, steps: int, folder: Path) -> Curves:
    """Trains each shape for the same number of steps. Checkpoints stay in the folder."""
    from pydoa.network.training import train

    methods = {}
    for n, (name, (widths, spectra)) in enumerate(SHAPES.items()):
        recipe = Recipe(tuple(POSITIONS.tolist()), FIELD, 4, widths, spectra, steps=steps)
        model, floating = train(recipe, folder / f"shape-{n}-{steps}.checkpoint")
        methods[f"{name}, float"] = bare(floating)
        methods[f"{name}, int8"] = bare(partial(reference.outputs, model))
    return errors(methods, size, seed)
