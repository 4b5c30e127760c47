"""One estimate from start to end: condition, learn, attend to the sensors, report."""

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
from pydoa.reference import report
from pydoa.reference.detect import Model
from pydoa.reference.fit import Fit, Frame, waves_at
from pydoa.reference.hybrid import Proposer
from pydoa.reference.kernels import Matrix, adjoint, covariance, inner
from pydoa.reference.learn import learn
from pydoa.reference.manifold import Manifold
from pydoa.reference.sensors import Faults, Sensors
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


class Estimator:
    """`pydoa.Estimator` in NumPy: the same arguments, and the same results."""

    def __init__(self, array: Array, **settings: Any) -> None:
        self.settings = Settings(array, **settings)
        # The library is the one judge of a configuration. A build may lack its FFT; this does not.
        sizes = ffi.new("size_t[2]")
        status = lib.doa_estimator_size(self.settings.to_c(), sizes, sizes + 1)
        check(lib.DOA_OK if status == lib.DOA_ERROR_NO_FFT else status)
        self.manifold = Manifold(self.settings)
        self.view = View(self.manifold)
        self._proposer = Proposer(self.view) if self.settings.method in NETWORK_METHODS else None
        asked = max(self.settings.max_sources, self.settings.sources or 0)
        self.max_sources = min(asked, int(self.manifold.working.sum()) - 1, lib.DOA_MAX_SOURCES)
        self._channels = int(self.settings.channel_count or 0)

    def calibrate(self, gains: ArrayLike | None) -> None:
        self.settings = self.manifold.settings = replace(self.settings, calibration=gains)

    def _at_sensors(self, rows: Matrix) -> Matrix:
        """Each sensor's row of the channels' data, calibrated."""
        working, gains = self.manifold.working[:, None], self.settings.calibration
        rows = np.where(working, rows[self.settings.channel_map], 0).astype(complex)
        return rows if gains is None else rows / np.where(working, gains[:, None], 1)

    def _frame(self, raw: Matrix, snapshots: float, **more: Any) -> Frame:
        weights = self.manifold.working.astype(float)
        return Frame(self.manifold, raw, snapshots, weights, np.ones(len(weights)), **more)

    def estimate(
        self,
        snapshots: ArrayLike,
        *,
        independent: float | None = None,
        rate: float | None = None,
        bandwidth: float | None = None,
        clipped: Sequence[int] = (),
    ) -> Sources:
        data = _finite(self._at_sensors(as_frame(snapshots, self._channels)))
        details = frame_details(self._channels, independent, rate, bandwidth, clipped)
        worth = np.clip(details["independent"] or np.inf, 1, data.shape[1])
        frame = self._frame(covariance(data), worth, data=data, bandwidth=details["bandwidth"])
        return self._estimate(frame, details["rate"] * (data.shape[1] > 1), details["clipped"])

    def estimate_covariance(self, matrix: ArrayLike, snapshots: float = 50) -> Sources:
        given = as_covariance(matrix, self._channels, snapshots)
        raw = _finite(adjoint(self._at_sensors(adjoint(self._at_sensors(given)))))
        frame = self._frame(raw, min(snapshots, lib.DOA_MAX_SNAPSHOTS))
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

    def _learn(self, frame: Frame) -> Model:
        return self._proposer.learn(frame) if self._proposer else learn(frame)

    def _estimate(self, frame: Frame, rate: float, clipped: list[int]) -> Sources:
        if not frame.raw.any():
            return Sources(_empty_records(1)[0])
        if not 1e-30 <= np.diag(frame.raw).real.mean() <= 1e30:
            check(lib.DOA_ERROR_RANGE)
        sensors = Sensors(frame, np.isin(self.settings.channel_map, clipped))
        model = sensors.learn(frame, self._learn)
        if (self.settings.sources or 0) >= model.frame.active:
            check(lib.DOA_ERROR_TOO_MANY_SOURCES)
        model = report.complete(model, self.view)
        if rate and model.count:
            model = report.complete(report.measure_frequencies(model, rate), self.view)
        return self._result(model, sensors)

    def _result(self, model: Model, sensors: Sensors) -> Sources:
        poor = "unknown" if model.fits_poorly else None
        faults = Faults(misfit="speed" if report.wrong_speed(model) else poor)
        sensors.diagnose(model, faults)
        sources = report.sources_in_view(model, self.view)[0]
        record = _empty_records(1)[0]
        record["count"], record["fit"] = len(sources), model.fit_figure
        noise = max(model.left / model.fit.freedom - model.misfit, 0)
        record["noise_power"] = noise * model.frame.noise_scale
        record["misfit"] = MISFITS.index(faults.misfit)
        record["suspects"][: len(faults.suspects)] = faults.suspects
        record["dead"], record["clipped"] = mask(faults.dead), mask(np.flatnonzero(sensors.clipped))
        record["sources"][: len(sources)] = sources
        return Sources(record)

    def _waves(self, found: Sources) -> Matrix:
        waves = waves_at(found.direction @ self.manifold.axes.T)
        waves["stretch"] += found.frequency_offset / float(self.settings.frequency or 0)
        return waves

    def waveforms(self, snapshots: ArrayLike, found: Sources) -> Matrix:
        data = _finite(self._at_sensors(as_frame(snapshots, self._channels)))
        frame, waves = self._frame(covariance(data), 1), self._waves(found)
        left_out = np.isin(np.arange(len(data)), found.dead + found.suspects)
        frame = replace(frame, weights=np.where(left_out, 0, frame.weights))
        fit = Fit(frame, waves, 0, found.noise_power / frame.noise_scale / found.power)
        at_origin = np.exp(-2j * np.pi * found.direction @ self.manifold.centre * waves["stretch"])
        return at_origin[:, None] * inner(fit.basis @ fit.root, frame.conditioner @ data)

    def aliases(self, found: Sources) -> list[Matrix]:
        errors = np.c_[found.azimuth_std, found.elevation_std]
        return [
            np.reshape([angles for angles, _ in self.view.aliases(u, error, stretch)], (-1, 2))
            for (u, stretch, _), error in zip(self._waves(found), errors, strict=True)
        ]
