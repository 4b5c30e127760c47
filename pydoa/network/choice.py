"""The model that an estimator's settings stand for."""

from __future__ import annotations

from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from pydoa._native import ffi, lib
from pydoa.errors import DoaError
from pydoa.network.model import SHIPPED, Model

if TYPE_CHECKING:
    from pydoa.settings import Settings


@cache
def shipped() -> Model:
    return Model.load(SHIPPED)


def as_model(given: Any) -> Model:
    if isinstance(given, str | PathLike):
        return Model.load(given)
    if isinstance(given, bytes):
        return Model.from_bytes(given)
    if not isinstance(given, Model):
        raise ValueError(f"model must be a path or a pydoa.network.Model, not {type(given)}")
    return given


def check_match(settings: Settings) -> None:
    """Says what the model is for, and which of the settings goes beyond that."""
    config, sizes = settings.to_c(), ffi.new("size_t[2]")

    def mismatched() -> bool:
        return bool(
            lib.doa_estimator_size(config, sizes, sizes + 1) == lib.DOA_ERROR_MODEL_MISMATCH
        )

    if not mismatched():
        return
    design = (settings.model or shipped()).design
    config.sources = 0
    purpose = f"up to {design.sources} sources, not {settings.sources}"
    if mismatched():
        config.azimuth = config.elevation = (0, 0)
        low, high = design.field
        purpose = f"a field of view from {low:g}° to {high:g}° off broadside, and no wider"
        if mismatched():
            gaps = np.diff(design.positions)
            apart = f"{gaps.min():.3g}" + (f" to {gaps.max():.3g}" if np.ptp(gaps) > 1e-3 else "")
            purpose = f"another array, a line of {len(gaps) + 1} sensors {apart} wavelengths apart"
    name = "the model" if settings.model else "the shipped model"
    raise DoaError(
        lib.DOA_ERROR_MODEL_MISMATCH,
        f"{name} was trained for {purpose}: make one that fits with `pydoa train`",
    )
