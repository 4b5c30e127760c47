"""The C estimator."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa._native import ffi, lib
from pydoa.array import Array
from pydoa.errors import check
from pydoa.frames import as_covariance, as_frame, as_frames, frame_details
from pydoa.results import RESULT, Batch, Sources, mask
from pydoa.settings import Settings, whole

_RESULT_POINTER = ffi.typeof("doa_result *")
_MOST_THREADS = 1024
_PART_FRAMES, _PART_VALUES = 64, 2**16  # at the most, in one call into C


def _for_c(frames: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Frames as contiguous memory and its pydoa_layout, copied only where they must be."""
    if not frames.flags.aligned:
        frames = frames.copy()
    single = frames.dtype.char == "F" and frames.dtype.isnative
    if single and (interleaved := frames.swapaxes(-1, -2)).flags.c_contiguous:
        return interleaved, lib.PYDOA_INTERLEAVED
    if single:
        return np.ascontiguousarray(frames), lib.PYDOA_ROWS_FLOAT
    return np.ascontiguousarray(frames, np.complex128), lib.PYDOA_ROWS_DOUBLE


def aliases_of(estimator: Any, found: Sources) -> list[NDArray[np.float64]]:
    """`Estimator.aliases` for any `doa_estimator *`."""
    result, alias = found.to_c(), ffi.new("doa_source *")

    def angles(source: int, index: int) -> tuple[float, float]:
        check(lib.doa_alias(estimator, result.sources + source, index, alias))
        return alias.azimuth, alias.elevation

    return [
        np.array([angles(source, index) for index in range(count)]).reshape(-1, 2)
        for source, count in enumerate(found.alias_count)
    ]


class Estimator:
    """Finds the sources in frames of snapshots. The keywords are those of `Settings`.

    An estimate depends on its frame alone, and threads may share an estimator.
    """

    def __init__(self, array: Array, **settings: Any) -> None:
        self.__setstate__(Settings(array, **settings))

    def __getstate__(self) -> Settings:
        return self.settings

    def __setstate__(self, settings: Settings) -> None:
        config, sizes = settings.to_c(), ffi.new("size_t[2]")
        check(lib.doa_estimator_size(config, sizes, sizes + 1))
        tables, made = ffi.new("char[]", sizes[0]), ffi.new("doa_estimator **")
        check(lib.doa_estimator_init(config, tables, sizes[0], made))
        kept = [config, tables]
        self.settings = settings
        self.max_sources = int(lib.doa_estimator_max_sources(made[0]))
        self._channels = int(config.channel_count)
        self._scratch_bytes = int(sizes[1])
        self._c = ffi.gc(made[0], lambda _: kept.clear())

    def calibrate(self, gains: ArrayLike | None) -> None:
        """Replaces each sensor's complex gain. Estimates that are running finish with the old."""
        self.__setstate__(replace(self.settings, calibration=gains))

    def work_bound(self, snapshots: int = 50) -> float:
        """The most `work` that a frame of that many snapshots can take."""
        count = whole(snapshots, "snapshots", 0, lib.DOA_MAX_SNAPSHOTS)
        return float(lib.doa_estimator_work_bound(self._c, count))

    def estimate(
        self,
        snapshots: ArrayLike,
        *,
        independent: float | None = None,
        rate: float | None = None,
        bandwidth: float | None = None,
        clipped: Sequence[int] = (),
    ) -> Sources:
        """The sources in complex snapshots, shaped (sensors, snapshots) or (sensors,).

        A demodulator knows more: how many `independent` snapshots they are worth, their `rate` and
        `bandwidth` in Hz, and which channels were `clipped`.
        """
        frame = as_frame(snapshots, self._channels)
        details = ffi.NULL
        if independent or rate or bandwidth or len(clipped):
            fields = frame_details(self._channels, independent, rate, bandwidth, clipped)
            fields["clipped"] = ffi.from_buffer("doa_mask *", mask(fields["clipped"]))
            details = ffi.new("doa_frame *", fields)
        data, layout = _for_c(frame)
        result = ffi.new(_RESULT_POINTER)
        if status := lib.pydoa_estimate(
            self._c, ffi.from_buffer(data), layout, 1, frame.shape[1], details, result, ffi.NULL
        ):
            check(status)
        return Sources.owning(result)

    def estimate_covariance(self, matrix: ArrayLike, snapshots: float = 50) -> Sources:
        """The sources in the mean of y y^H over that many independent snapshots."""
        covariance = as_covariance(matrix, self._channels, snapshots)
        largest = abs(covariance).max()
        if 0 < largest < 1e-30 or 1e30 < largest < np.inf:
            check(lib.DOA_ERROR_RANGE)
        data = ffi.from_buffer("doa_complex[]", np.ascontiguousarray(covariance, np.complex64))
        result, scratch = ffi.new(_RESULT_POINTER), self._scratch()
        count = min(snapshots, lib.DOA_MAX_SNAPSHOTS)
        check(lib.doa_estimate_covariance(self._c, data, count, scratch, len(scratch), result))
        return Sources.owning(result)

    def estimate_batch(self, frames: ArrayLike, threads: int = 1) -> Batch:
        """The sources in frames shaped (frames, sensors, snapshots). A bad frame is marked."""
        stack = as_frames(frames, self._channels)
        threads = whole(threads, "threads", 1, _MOST_THREADS)
        data, layout = _for_c(stack)
        records = np.zeros(len(stack), RESULT)
        status = np.full(len(stack), lib.DOA_ERROR_WORKSPACE, np.int32)
        estimator = self._c

        def run(part: slice) -> None:
            results = ffi.from_buffer("doa_result[]", records[part])
            lib.pydoa_estimate(
                *(estimator, ffi.from_buffer(data[part]), layout, len(results), stack.shape[2]),
                *(ffi.NULL, results, ffi.from_buffer("int32_t[]", status[part])),
            )

        # Ctrl-C is seen only between calls into C, so the parts are short. There are several a
        # thread, since frames differ in cost.
        values = stack.shape[1] * stack.shape[2]
        size = max(min(_PART_VALUES // values, _PART_FRAMES, len(stack) // (4 * threads)), 1)
        parts = [slice(n, n + size) for n in range(0, len(stack), size)]
        if threads == 1:
            list(map(run, parts))
        else:
            with ThreadPoolExecutor(threads) as pool:  # an exception cancels the parts that wait
                list(pool.map(run, parts))
        return Batch(records, status, self.max_sources)

    def waveforms(self, snapshots: ArrayLike, found: Sources) -> NDArray[np.complex128]:
        """The posterior mean of each source found in the snapshots: (sources, snapshots)."""
        data = np.ascontiguousarray(as_frame(snapshots, self._channels).T, np.complex64)
        frame = ffi.new("doa_frame *", [ffi.from_buffer("doa_complex[]", data), len(data)])
        waveforms, scratch = np.zeros((len(data), len(found)), np.complex64), self._scratch()
        output = ffi.from_buffer("doa_complex[]", waveforms)
        check(lib.doa_waveforms(self._c, frame, found.to_c(), scratch, len(scratch), output))
        return waveforms.T.astype(np.complex128)

    def aliases(self, found: Sources) -> list[NDArray[np.float64]]:
        """For each source, the azimuth and elevation of its aliases in view: (aliases, 2)."""
        return aliases_of(self._c, found)

    def _scratch(self) -> Any:
        return ffi.from_buffer(np.empty(self._scratch_bytes, np.uint8))
