"""Scenes of far-field sources, as complex snapshots or as the samples of an ADC."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from pydoa.array import Array, real_array

MAX_VALUES = 2**28  # made by one call, all held in memory

Complex = NDArray[np.complex128]


def direction(azimuth: ArrayLike, elevation: ArrayLike) -> NDArray[np.float64]:
    """Unit vectors, shaped (..., 3), for angles in degrees."""
    az, el = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    return np.stack([np.cos(el) * np.cos(az), np.cos(el) * np.sin(az), np.sin(el)], axis=-1)


def _gaussian(rng: Generator, *shape: int) -> Complex:
    return rng.standard_normal((*shape, 2)).view(np.complex128)[..., 0] * np.sqrt(0.5)


def _check_size(*shape: int) -> None:
    if min(shape) < 1 or np.prod(shape, dtype=float) > MAX_VALUES:
        raise ValueError(
            f"a simulation makes 1 to {MAX_VALUES:,} values, not {' x '.join(map(str, shape))}"
        )


@dataclass(frozen=True, eq=False)
class Scene:
    """Sources, noise and the faults of an array. Decibels are relative to a power of 1.

    `azimuth`, `elevation` and `power_db` each hold one value for each source, or one for all.
    Channel errors and the noise spread are drawn anew for each frame or recording.
    """

    array: Array
    azimuth: ArrayLike = ()
    elevation: ArrayLike = 0.0
    power_db: ArrayLike = 0.0
    snr_db: float = 10.0  # of a 0 dB source over the white noise at one sensor; inf for no noise
    frequency: float = 6000.0
    speed: float = 1500.0
    coherent: bool = False  # all sources share one waveform, each with a random phase
    phase_error: float = 0.0  # standard deviation over the channels, in degrees
    gain_error_db: float = 0.0  # standard deviation over the channels
    noise_spread_db: float = 0.0  # each channel's white noise is up to this much higher or lower
    isotropic_db: float | None = None  # the power of ambient noise from all directions
    dead: tuple[int, ...] = ()  # sensors that give zeros

    def __post_init__(self) -> None:
        names = "azimuth", "elevation", "power_db"
        values = [real_array(getattr(self, name), name).ravel() for name in names]
        if len({len(value) for value in values} - {1}) > 1:
            raise ValueError("azimuth, elevation and power_db need one value for each source")
        for name, value in zip(names, np.broadcast_arrays(*values), strict=True):
            object.__setattr__(self, name, value.copy())
        if np.any(np.abs(self.elevation) > 90):
            raise ValueError("elevation must lie between -90 and 90 degrees")
        if not (0 < self.frequency < np.inf and 0 < self.speed < np.inf):
            raise ValueError("frequency and speed must be positive")
        if not self.snr_db > -np.inf:
            raise ValueError("snr_db must be a number, or inf for no noise")
        if not all(0 <= sensor < len(self.array) for sensor in self.dead):
            raise ValueError(f"dead must name sensors from 0 to {len(self.array) - 1}")

    @property
    def wavelength(self) -> float:
        return self.speed / self.frequency

    @property
    def direction(self) -> NDArray[np.float64]:
        return direction(self.azimuth, self.elevation)

    @property
    def power(self) -> NDArray[np.float64]:
        return 10 ** (np.asarray(self.power_db) / 10)

    @property
    def noise_power(self) -> float:
        return 10 ** (-self.snr_db / 10)

    @property
    def steering(self) -> Complex:
        """The array's response to each source, shaped (sensors, sources)."""
        return np.exp(2j * np.pi * self.array.positions @ self.direction.T / self.wavelength)

    def snapshots(self, rng: Generator, count: int = 50) -> Complex:
        """One frame, shaped (sensors, count)."""
        return self.frames(rng, 1, count)[0]

    def frames(self, rng: Generator, frames: int, snapshots: int = 50) -> Complex:
        """Independent frames, shaped (frames, sensors, snapshots)."""
        shape = frames, len(self.array), snapshots
        _check_size(*shape)
        field = self.steering @ self._waveforms(rng, frames, snapshots)
        field += self._ambient(rng, frames, snapshots)
        return self._gains(rng, frames) * field + self._floor(rng, frames) * _gaussian(rng, *shape)

    def samples(
        self,
        rng: Generator,
        rate: float,
        seconds: float,
        bandwidth: float,
        tones: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """Real samples with true time delays, shaped (samples, sensors).

        The sources are noise that fills `bandwidth` around the carrier, or else `tones` at the
        given offsets from it in Hz. The noise is white, and `snr_db` holds within the band.
        """
        length = round(float(real_array(rate * seconds, "rate and seconds")))
        _check_size(length, len(self.array))
        if not 0 < bandwidth / 2 < min(self.frequency, rate / 2 - self.frequency):
            raise ValueError(
                f"a band of {bandwidth:g} Hz around {self.frequency:g} Hz must lie between 0 and "
                f"half the sample rate, {rate / 2:g} Hz"
            )
        bins = np.arange(length) * rate / length
        band = np.flatnonzero(np.abs(bins - self.frequency) <= bandwidth / 2)
        if not len(band):
            raise ValueError(f"a band of {bandwidth:g} Hz needs {1 / bandwidth:g} s or more")

        leads = self.array.positions @ self.direction.T / self.speed
        spectra = self._ambient(rng, 1, len(band))[0]
        if tones is None:
            for lead, waveform in zip(leads.T, self._waveforms(rng, 1, len(band))[0], strict=True):
                spectra += np.exp(2j * np.pi * np.outer(lead, bins[band])) * waveform
        else:
            pitch = self.frequency + np.broadcast_to(real_array(tones, "tones"), self.power.shape)
            amplitude = np.sqrt(self.power) * np.exp(2j * np.pi * rng.random(len(pitch)))
            waves = np.exp(2j * np.pi * np.outer(pitch, np.arange(length) / rate))

        gains = self._gains(rng, 1).ravel()
        # A real signal has half its snapshots' power, and white noise spreads over rate / 2.
        floor = self._floor(rng, 1).ravel() * np.sqrt(rate / (4 * bandwidth))
        samples = np.empty((length, len(self.array)), np.float32)
        spectrum = np.zeros(length // 2 + 1, np.complex128)
        for sensor, gain in enumerate(gains):
            spectrum[band] = gain * spectra[sensor] * length / (2 * np.sqrt(len(band)))
            signal = np.fft.irfft(spectrum, length)
            if tones is not None:
                phasors = gain * amplitude * np.exp(2j * np.pi * pitch * leads[sensor])
                signal += (phasors @ waves).real
            samples[:, sensor] = signal + floor[sensor] * rng.standard_normal(length)
        return samples

    def misses(self, azimuth: ArrayLike, elevation: ArrayLike) -> NDArray[np.float64]:
        """The angle in degrees from each source to the nearest estimate, shaped (..., sources).

        The estimates are shaped (..., estimates), and may be padded with NaN.
        """
        chords = direction(azimuth, elevation)[..., None, :, :] - self.direction[:, None]
        nearest = np.fmin.reduce(np.linalg.norm(chords, axis=-1), axis=-1, initial=2)
        return np.degrees(2 * np.arcsin(nearest / 2))

    def _waveforms(self, rng: Generator, frames: int, count: int) -> Complex:
        sources = len(self.power)
        if self.coherent:
            phases = np.exp(2j * np.pi * rng.random((frames, sources, 1)))
            return np.sqrt(self.power)[:, None] * phases * _gaussian(rng, frames, 1, count)
        return np.sqrt(self.power)[:, None] * _gaussian(rng, frames, sources, count)

    def _ambient(self, rng: Generator, frames: int, count: int) -> Complex:
        positions = self.array.positions
        if self.isotropic_db is None:
            return np.zeros((frames, len(positions), count), np.complex128)
        distance = np.linalg.norm(positions[:, None] - positions, axis=-1)
        powers, modes = np.linalg.eigh(np.sinc(2 * distance / self.wavelength))
        mixing = modes * np.sqrt(np.maximum(powers, 0) * 10 ** (self.isotropic_db / 10))
        return mixing @ _gaussian(rng, frames, len(positions), count)

    def _alive(self) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(len(self.array)), self.dead)[:, None]

    def _gains(self, rng: Generator, frames: int) -> Complex:
        gain, phase = rng.standard_normal((2, frames, len(self.array), 1))
        errors = 10 ** (self.gain_error_db * gain / 20)
        return self._alive() * errors * np.exp(1j * np.radians(self.phase_error) * phase)

    def _floor(self, rng: Generator, frames: int) -> NDArray[np.float64]:
        """The amplitude of each channel's white noise."""
        spread = self.noise_spread_db * rng.uniform(-1, 1, (frames, len(self.array), 1))
        return self._alive() * np.sqrt(self.noise_power) * 10 ** (spread / 20)


def benchmark(**changes: Any) -> Scene:
    """Four sources on a 6 x 4 half-wavelength array at 6 kHz: the first paper's Simulation 1."""
    scene = Scene(Array.ura(6, 4, 0.125), (-37.5, -12.6, 8.2, 32.6), (9.5, -0.5, -10.5, -20.6))
    # One power stands for all, so that a change to the count of sources need not name it.
    return replace(scene, **{"power_db": 0.0, **changes})
