"""Checks the data that an estimator is given, in one place for C and for the reference."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa._native import lib
from pydoa.settings import positive, whole


def _complex(data: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(data)
    if array.dtype.kind != "c":
        if array.dtype.kind not in "fiu":
            raise ValueError(f"{name} must be an array of complex numbers, not {array.dtype}")
        if array.any():
            raise ValueError(
                f"{name} must be complex, but the data is real: demodulate samples first, "
                "as pydoa.Pipeline and `pydoa estimate` do"
            )
    return array


def _check_length(count: int) -> None:
    if not 1 <= count <= lib.DOA_MAX_SNAPSHOTS:
        raise ValueError(f"a frame holds 1 to {lib.DOA_MAX_SNAPSHOTS:,} snapshots, not {count:,}")


def as_frame(snapshots: ArrayLike, channels: int) -> NDArray[Any]:
    """The snapshots, shaped (channels, snapshots)."""
    frame = _complex(snapshots, "snapshots")
    if frame.ndim not in (1, 2) or len(frame) != channels:
        hint = ": transpose them" if frame.ndim == 2 and frame.shape[1] == channels else ""
        raise ValueError(
            f"snapshots must be shaped (sensors, snapshots) with {channels} sensors, "
            f"not {frame.shape}{hint}"
        )
    frame = frame[:, None] if frame.ndim == 1 else frame
    _check_length(frame.shape[1])
    if frame.shape[1] == channels and _is_hermitian(frame):
        raise ValueError(
            "these snapshots are a Hermitian matrix, not (sensors, snapshots): "
            "pass a covariance to estimate_covariance"
        )
    return frame


def _is_hermitian(matrix: NDArray[Any]) -> bool:
    first = complex(matrix[0, 0])
    if abs(first.imag) > 1e-6 * first.real or not np.isfinite(matrix).all():
        return False
    # A real one can be the snapshots of a noiseless wave from broadside.
    size = 1e-6 * abs(matrix).max()
    return bool(abs(matrix - matrix.conj().T).max() <= size < abs(matrix.imag).max())


def as_frames(frames: ArrayLike, channels: int) -> NDArray[Any]:
    """The frames, shaped (frames, channels, snapshots)."""
    stack = _complex(frames, "frames")
    if stack.ndim != 3 or stack.shape[1] != channels:
        raise ValueError(
            f"frames must be shaped (frames, sensors, snapshots) with {channels} sensors, "
            f"not {stack.shape}"
        )
    _check_length(stack.shape[2])
    return stack


def as_covariance(matrix: ArrayLike, channels: int, snapshots: float) -> NDArray[np.complex128]:
    covariance = np.asarray(matrix)
    if covariance.dtype.kind not in "cfiu" or covariance.shape != (channels, channels):
        raise ValueError(
            f"a covariance must hold numbers shaped (sensors, sensors), ({channels}, {channels}), "
            f"not {covariance.dtype} shaped {covariance.shape}"
        )
    if positive(snapshots, "snapshots") < 1:
        raise ValueError(f"snapshots must be 1 or more, not {snapshots}")
    return covariance.astype(np.complex128)


def frame_details(
    channels: int,
    independent: float | None,
    rate: float | None,
    bandwidth: float | None,
    clipped: Iterable[int],
) -> dict[str, Any]:
    """The last four fields of a doa_frame, with zero for what is not known."""
    given = {"independent": independent, "rate": rate, "bandwidth": bandwidth}
    details: dict[str, Any] = {
        name: positive(value, name) if value else 0.0 for name, value in given.items()
    }
    details["clipped"] = [whole(n, "a clipped channel", 0, channels - 1) for n in clipped]
    return details
