"""What a user should know of a recording of samples, beyond its reports."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.demodulator import REAL_FORMATS
from pydoa.pipeline import PipelineSettings
from pydoa.report import Report

PROMINENCE = 30.0  # of a line over the spectrum around it
MAINS_REACH = 70.0  # Hz


class Survey:
    """Watches the samples and the reports, on the host, to say why a recording gave no bearings."""

    def __init__(self, settings: PipelineSettings) -> None:
        self.settings = settings
        self._samples = self._reports = self._found = 0
        cycle = (settings.sample_rate or 1.0) / settings.carrier
        self._segment = 2 ** int(np.clip(np.log2(64 * cycle), 10, 16))  # samples in one spectrum
        self._peaks = np.zeros(self._segment // 2 + 1)
        self._means = np.zeros_like(self._peaks)
        self._rest: NDArray[np.float32] = np.zeros((2, 0), np.float32)
        channels = settings.estimator.channel_map
        used = channels[channels >= 0]
        self._channels = [used[0], used[-1]]  # two, in case one is dead

    def add(self, samples: ArrayLike) -> None:
        """Takes the next block, shaped (samples, channels)."""
        block = np.asarray(samples)
        self._samples += len(block)
        # A stray report is no proof that the carrier is right, but a few are.
        if self.settings.format not in REAL_FORMATS or self._found >= 3 + self._reports // 20:
            return
        pair = np.concatenate([self._rest, block[:, self._channels].T], axis=1, dtype=np.float32)
        whole = pair.shape[1] // self._segment * self._segment
        self._rest = pair[:, whole:]
        if whole:
            self._add_spectra(pair[:, :whole].reshape(2, -1, self._segment))

    def note(self, report: Report) -> None:
        self._reports += 1
        self._found += report.to_c().result.count > 0

    def strongest_frequency(self) -> float | None:
        """In Hz: the loudest line seen at any time, hum aside, or None if nothing stands out."""
        if not self._peaks.any() and self._rest.shape[1] >= 16:
            self._add_spectra(self._rest[:, None])
        rate = self.settings.sample_rate or 0.0
        step = rate / self._segment
        first = 3 + (int(MAINS_REACH / step) if self.settings.carrier > 2 * MAINS_REACH else 0)
        peaks = self._peaks + 1e-12 * self._peaks.max()
        # Ambient noise is often loudest at the bottom, but it has no line.
        lines = [
            k
            for k in range(first, len(peaks) - 1)
            if peaks[k] > max(peaks[k - 1], peaks[k + 1])
            and peaks[k] > PROMINENCE / 10 * np.median(peaks[max(k - 32, 0) : k + 33])
            and peaks[k] > PROMINENCE * np.median(self._means[max(k - 32, 0) : k + 33])
        ]
        if not lines:
            return None
        k = max(lines, key=peaks.__getitem__)
        below, at, above = np.log(peaks[k - 1 : k + 2])
        return float((k + (below - above) / (2 * (below + above) - 4 * at)) * step)

    def warnings(self) -> list[str]:
        """Sentences for the user, once the recording has ended."""
        if not self.settings.is_filtered:
            return []
        return [text for text in (self._on_the_length(), self._on_the_carrier()) if text]

    def _add_spectra(self, segments: NDArray[np.float32]) -> None:
        centred = np.nan_to_num(segments - segments.mean(axis=-1, keepdims=True), False, 0, 0, 0)
        window = np.hanning(segments.shape[-1]).astype(np.float32)
        powers = np.square(np.abs(np.fft.rfft(centred * window, self._segment)), dtype=float).sum(
            axis=0
        )
        np.maximum(self._peaks, powers.max(axis=0), out=self._peaks)
        self._means += (powers.mean(axis=0) - self._means) * (0.25 if self._means.any() else 1)

    def _on_the_length(self) -> str | None:
        settings, band = self.settings, self.settings.band
        rate = settings.sample_rate or 1.0
        seconds, needed = self._samples / rate, band.length / rate
        if self._samples < band.length:
            return (
                f"the recording lasts {seconds:.3g} s, and one snapshot of a "
                f"{band.bandwidth:.4g} Hz band takes {needed:.3g} s: "
                "record for longer, or widen the band"
            )
        if band != settings.wanted_band:
            return (
                f"the recording is too short for a {settings.wanted_band.bandwidth:.4g} Hz band, "
                f"so the band is {band.bandwidth:.4g} Hz wide"
            )
        if settings.bandwidth and band.bandwidth < 0.999 * settings.bandwidth:
            return f"the band is {band.bandwidth:.4g} Hz wide, the most that this carrier allows"
        if needed > seconds / 4 and not settings.pings:
            return (
                f"the first and last {needed / 2:.3g} s of {seconds:.3g} s only settle the filter: "
                "a wider band would use more of them"
            )
        return None

    def _on_the_carrier(self) -> str | None:
        if self._found > self._reports // 20 or self.settings.format not in REAL_FORMATS:
            return None
        carrier, half = self.settings.carrier, self.settings.band.bandwidth / 2
        strongest = self.strongest_frequency()
        if strongest is None or abs(strongest - carrier) <= half:
            return None
        return (
            f"{'no ping' if self.settings.pings else 'next to nothing'} was found from "
            f"{_hertz(carrier - half)} to {_hertz(carrier + half)} Hz, and "
            f"the strongest frequency is {_hertz(strongest)} Hz: is that the carrier?"
        )


def _hertz(value: float) -> str:
    """With no separator, so that it can be pasted into a command."""
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"
