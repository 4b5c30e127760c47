"""One estimate from start to end: check the input, screen the sensors, search, report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pydoa._native import ffi, lib
from pydoa.array import Array
from pydoa.errors import DoaError, check
from pydoa.frames import as_covariance, as_frame, as_frames, frame_details
from pydoa.reference import report, sensors
from pydoa.reference.frame import Frame
from pydoa.reference.hybrid import Proposer
from pydoa.reference.kernels import Matrix, adjoint, covariance, inner
from pydoa.reference.manifold import Manifold, waves_at
from pydoa.reference.model import Model
from pydoa.reference.search import search
from pydoa.reference.view import View
from pydoa.results import MISFITS, RESULT, Batch, Sources, mask
from pydoa.settings import NETWORK_METHODS, Settings


def _empty_records(count: int) -> Matrix:
    records = np.zeros(count, RESULT)
    records["fit"], records["suspects"] = 1, -1
    return records


def _finite(matrix: Matrix) -> Matrix:
    check(lib.DOA_OK if np.isfinite(matrix).all() else lib.DOA_ERROR_NOT_FINITE)
    return matrix


class Found(Sources):
    is_plain = True  # whether the model has neither shaped noise nor channel errors


class Estimator:
    """`pydoa.Estimator` in NumPy, with the same arguments and no bound on its work.

    It does not model a source's motion or bandwidth, nor more sources than sensors.
    """

    def __init__(self, array: Array, **settings: Any) -> None:
        self.settings = Settings(array, **settings)
        # The library is the one judge of a configuration. A build may lack its FFT; this does not.
        sizes = ffi.new("size_t[2]")
        status = lib.doa_estimator_size(self.settings.to_c(), sizes, sizes + 1)
        check(lib.DOA_OK if status == lib.DOA_ERROR_NO_FFT else status)
        self.manifold = Manifold(self.settings)
        self.view = View(self.manifold)
        self._proposer = Proposer(self.view) if self.settings.method in NETWORK_METHODS else None
        asked = max(self.settings.max_sources or 8, self.settings.sources or 0)
        self.max_sources = min(asked, int(self.manifold.working.sum()) - 1, lib.DOA_MAX_SOURCES)
        self._channels = int(self.settings.channel_count or 0)

    def calibrate(self, gains: ArrayLike | None) -> None:
        self.settings = self.manifold.settings = replace(self.settings, calibration=gains)

    def _at_sensors(self, rows: Matrix) -> Matrix:
        """Each sensor's row of the channels' data, calibrated."""
        working, gains = self.manifold.working[:, None], self.settings.calibration
        rows = np.where(working, rows[self.settings.channel_map], 0).astype(complex)
        return rows if gains is None else rows / np.where(working, gains[:, None], 1)

    def estimate(
        self,
        snapshots: ArrayLike,
        *,
        independent: float | None = None,
        rate: float | None = None,
        bandwidth: float | None = None,
        clipped: Sequence[int] = (),
    ) -> Found:
        data = _finite(self._at_sensors(as_frame(snapshots, self._channels)))
        details = frame_details(self._channels, independent, rate, bandwidth, clipped)
        worth = np.clip(details["independent"] or np.inf, 1, data.shape[1])
        frame = Frame(self.manifold, covariance(data), worth, self.manifold.working, data)
        return self._estimate(frame, details["rate"] * (data.shape[1] > 1), details["clipped"])

    def estimate_covariance(self, matrix: ArrayLike, snapshots: float = 50) -> Found:
        given = as_covariance(matrix, self._channels, snapshots)
        raw = _finite(adjoint(self._at_sensors(adjoint(self._at_sensors(given)))))
        frame = Frame(
            self.manifold, raw, min(snapshots, lib.DOA_MAX_SNAPSHOTS), self.manifold.working
        )
        tolerance = 1e-4 * np.trace(raw).real
        if abs(raw - adjoint(raw)).max() > tolerance or np.linalg.eigvalsh(raw)[0] < -tolerance:
            check(lib.DOA_ERROR_NOT_COVARIANCE)
        return self._estimate(frame, 0, [])

    def estimate_batch(self, frames: ArrayLike, threads: int = 1) -> Batch:
        stack = as_frames(frames, self._channels)
        records, status = _empty_records(len(stack)), np.zeros(len(stack), np.int32)
        for n, frame in enumerate(stack):
            try:
                records[n] = self.estimate(frame).record
            except DoaError as error:
                status[n] = error.status
        return Batch(records, status, self.max_sources)

    def _search(self, frame: Frame) -> tuple[Model, float]:
        return self._proposer.search(frame) if self._proposer else (search(frame), 0)

    def _estimate(self, frame: Frame, rate: float, channels: list[int]) -> Found:
        found = Found(record := _empty_records(1)[0])
        if not frame.raw.any():
            return found
        if not 1e-30 <= np.diag(frame.raw).real.mean() <= 1e30:
            check(lib.DOA_ERROR_RANGE)
        clipped = np.isin(self.settings.channel_map, channels)
        used, stuck, silent = sensors.screen(frame, clipped)
        model, missed = self._search(replace(frame, used=used))
        if (self.settings.sources or 0) >= model.frame.active:
            check(lib.DOA_ERROR_TOO_MANY_SOURCES)
        model = report.complete(model, self.view)
        if rate and model.count and frame.data is not None:
            model = report.measure_frequencies(model, frame.data[model.frame.used], rate)
            model = report.complete(model, self.view)

        sources, _, is_off_speed = report.describe(model, self.view, missed)
        sources = sources[: self.settings.sources or self.max_sources]
        record["count"], record["sources"][: len(sources)] = len(sources), sources
        record["noise_power"] = (
            max(report.unbiased_noise(model) - model.floor, 0) * model.noise.level
        )
        record["fit"] = report.fit_figure(model)
        # Errors far below the noise are as likely the many faint sources of a real sky or sea.
        is_poor = model.error and record["fit"] < 0.85 and model.v[0] > 1 + frame.snapshots / 20
        misfit = "speed" if is_off_speed else "unknown" if is_poor else None
        suspects = np.flatnonzero((silent | (used & ~model.frame.used)) & ~clipped).tolist()
        dead, faults = sensors.diagnose(model, suspects)
        misfit, blamed = faults[0] if faults else (misfit, [])
        record["misfit"], record["suspects"][: len(blamed)] = MISFITS.index(misfit), blamed
        record["dead"] = mask([*dead, *np.flatnonzero(stuck)])
        record["clipped"] = mask(np.flatnonzero(clipped))
        found.is_plain = not (model.noise.is_shaped or model.error)
        return found

    def _waves(self, found: Sources) -> Matrix:
        waves = waves_at(found.direction @ self.manifold.axes.T)
        waves["stretch"] += found.frequency_offset / float(self.settings.frequency or 0)
        waves["curvature"] = self.manifold.radius * self.settings.wavelength / found.range
        return waves

    def waveforms(self, snapshots: ArrayLike, found: Sources) -> Matrix:
        """The model is fitted again, and each source takes the wave most like it, or is added."""
        data, waves = (
            _finite(self._at_sensors(as_frame(snapshots, self._channels))),
            self._waves(found),
        )
        if not (len(found) and data.any()):
            return np.zeros((len(found), data.shape[1]), complex)
        frame = Frame(self.manifold, covariance(data), data.shape[1], self.manifold.working, data)
        used = sensors.screen(frame, np.isin(np.arange(len(data)), found.clipped))[0]
        model = self._search(replace(frame, used=used))[0]
        fitted, phases = model.waves, []
        chosen: list[int] = []
        for wave in waves[:, None]:
            overlaps = inner(self.manifold.steer(wave), self.manifold.steer(fitted))[0] / len(data)
            overlaps[chosen] = 0
            if not np.any(abs(overlaps) ** 2 > 0.5):
                fitted, overlaps = np.append(fitted, wave), np.append(overlaps, 1)
            chosen.append(int(np.argmax(abs(overlaps))))
            phases.append(np.angle(overlaps[chosen[-1]]))
        others = np.delete(fitted, chosen)[: max(model.frame.active - 1 - len(found), 0)]
        filters = Model(model.noise, np.append(fitted[chosen], others)).filters()[: len(found)]
        to_origin = 2 * np.pi * found.direction @ self.manifold.centre * waves["stretch"]
        return np.exp(1j * (phases - to_origin))[:, None] * (filters @ data[model.frame.used])

    def aliases(self, found: Sources) -> list[Matrix]:
        errors = np.c_[found.azimuth_std, found.elevation_std]
        return [
            np.reshape([at for at, _ in self.view.aliases(w["u"], error, w["stretch"])], (-1, 2))
            for w, error in zip(self._waves(found), errors, strict=True)
        ]
