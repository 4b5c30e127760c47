"""The mathematics in plain float64 NumPy, which the C is validated against."""

from pydoa.reference.estimator import Estimator

__all__ = ["Estimator"]
