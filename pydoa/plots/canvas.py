"""What the pictures share."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> Figure:
    """A figure that needs no screen and no pyplot state. The size is in inches."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ValueError("pictures need matplotlib: run `pip install matplotlib`") from None
    return Figure(figsize=(width, height), dpi=120, layout="constrained")
