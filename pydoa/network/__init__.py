"""The int8 network for single snapshots of a line array: its model file, runtime and training."""

from pydoa.network.model import SHIPPED, Model
from pydoa.network.runtime import Network

__all__ = ["SHIPPED", "Model", "Network"]
