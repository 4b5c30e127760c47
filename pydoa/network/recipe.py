"""The choices that make a training run. Importing this does not need PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pydoa._native import ffi, lib
from pydoa.estimator import Estimator
from pydoa.network import model
from pydoa.network.scenes import PERFECT, ChannelErrors

DEFAULT_FIELD = (-25.0, 25.0)
# The paper's text gives its depth and its widest layer; the other widths are ours.
PRESETS = {
    "default": ((256,) * 6, True),
    "small": ((96,) * 4, True),
    "paper": ((256, 512, 1024, 2048, 1024, 512, 256, 128), False),
}
JUDGE_WIDTHS = (64, 64, 64)


def line_of(estimator: Estimator) -> tuple[tuple[float, ...], tuple[float, float]]:
    """A recipe's positions and field, in the sense along the line that the estimator takes."""
    settings = estimator.settings
    positions, field = np.empty(len(settings.array), np.float32), ffi.new("float[2]")
    if lib.pydoa_line(estimator._c, ffi.from_buffer("float[]", positions), field):
        raise ValueError("the network is for line arrays, and these sensors are not on one line")
    in_wavelengths = positions[settings.channel_map >= 0].astype(float) / (settings.wavelength or 1)
    low, high = (round(edge, 3) for edge in field)
    rounded = tuple(np.sort(in_wavelengths).round(5).tolist())  # drops single precision's noise
    return rounded, DEFAULT_FIELD if np.isnan(low) else (low, high)


@dataclass(frozen=True)
class Recipe:
    positions: tuple[float, ...]  # along the line, in wavelengths
    field: tuple[float, float]  # degrees from broadside, toward the larger positions
    sources: int = 4
    widths: tuple[int, ...] = PRESETS["default"][0]
    spectra: bool = True  # as inputs, in place of the snapshot itself
    errors: ChannelErrors = PERFECT
    steps: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        """Refuses now what would make a model that cannot be loaded."""
        sensors = len(self.positions)
        if not 3 <= sensors <= model.MAX_SENSORS:
            raise ValueError(f"a model is for 3 to {model.MAX_SENSORS} sensors, not {sensors}")
        if not (np.diff(np.sort(self.positions)) > 1e-3).all():
            raise ValueError("no two sensors may be within a thousandth of a wavelength")
        # A snapshot is 2 M numbers. A source takes 3 of them, and the noise needs 2.
        if not 1 <= self.sources <= (most := min(model.MAX_SOURCES, 2 * (sensors - 1) // 3)):
            raise ValueError(f"a model for {sensors} sensors finds 1 to {most} sources")
        if not -90 <= self.field[0] < self.field[1] <= 90:
            raise ValueError("the field must rise, within 90 degrees either side of broadside")
        if not 1 <= len(self.widths) < model.MAX_LAYERS:
            raise ValueError(f"a model has 1 to {model.MAX_LAYERS - 1} hidden layers")
        if any(width % model.TILE or not 0 < width <= model.MAX_WIDTH for width in self.widths):
            raise ValueError(f"a width is a multiple of {model.TILE}, up to {model.MAX_WIDTH}")
        design = self.design()
        if design.inputs > model.MAX_WIDTH:
            raise ValueError("the field is too many beamwidths wide: check the wavelength")
        widths = design.inputs, *self.widths, model.whole_tiles(design.outputs)
        size = sum((a + 8) * b for a, b in pairwise(widths))
        size += 4 * sensors * (sensors + 1) + 28_000  # the tables and the judge, at most
        if size > model.MAX_BYTES:
            raise ValueError(f"the model would be over the limit of {model.MAX_BYTES >> 20} MiB")

    @property
    def judge_steps(self) -> int:
        return max(self.steps // 8, min(self.steps, 400))

    def design(self) -> model.Design:
        return model.Design.plan(np.array(self.positions), self.field, self.sources, self.spectra)
