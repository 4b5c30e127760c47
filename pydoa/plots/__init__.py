"""Pictures. Each function returns a matplotlib Figure, which the caller saves or shows."""

from pydoa.plots.beams import array_pattern, direction_map
from pydoa.plots.history import History, bearing_time

__all__ = ["History", "array_pattern", "bearing_time", "direction_map"]
