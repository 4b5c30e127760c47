"""An estimator's configuration: checked once, then shared by C, the reference and devices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa._native import ffi, lib
from pydoa.array import MAX_SENSORS, Array, finite_array, real_array
from pydoa.network import choice
from pydoa.network.runtime import aligned

METHODS = "auto", "dichotomy", "zoom-fft", "network", "hybrid"  # in the order of doa_method
NETWORK_METHODS = METHODS[3:]
BACKENDS = "best", "portable", "avx2", "avx512", "neon", "helium"  # in the order of doa_backend


def backends() -> list[str]:
    """The back ends that this build can run on this processor."""
    return [name for code, name in enumerate(BACKENDS) if code and lib.doa_backend_available(code)]


def positive(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def whole(value: Any, name: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def _choice(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True, eq=False)
class Settings:
    """What an `Estimator` takes. Angles are in degrees, and sensors and channels count from 0.

    Once made, `frequency` and `wavelength` are both set, `channel_count` is a number, and `noise`
    is a covariance.
    """

    array: Array
    _: KW_ONLY
    frequency: float | None = None  # in Hz, or give the wavelength in metres
    speed: float = 1500.0
    wavelength: float | None = None
    method: str = "auto"
    sources: int | None = None  # the count, if it is known
    max_sources: int | None = None  # 8, lowered to what the array can support
    false_alarm: float = 1e-3  # chance that a frame reports a source which is not there
    azimuth: Sequence[float] | None = None  # the field of view, as (low, high)
    elevation: Sequence[float] | None = None
    mounting: Sequence[float] | None = None  # the array's yaw, pitch and roll on the vehicle
    grid_step: float = 2.0  # of the dichotomy's grid
    channels: Sequence[int] | None = None  # each sensor's channel
    channel_count: int | None = None  # in the data; by default up to the last one that is used
    exclude: Sequence[int] = ()  # sensors to leave out
    calibration: Any = None  # each sensor's complex gain
    noise: Any = None  # snapshots of noise alone, or their covariance with noise_snapshots
    noise_snapshots: float | None = None
    model: Any = None  # for the network methods: a path or a model
    backend: str = "best"
    knows_carrier: bool | None = None  # by default, whether the frequency was given
    effort: float = 1.0  # scales the bound on a frame's work

    def __post_init__(self) -> None:
        if not isinstance(self.array, Array):
            raise ValueError("the array must be a pydoa.Array: make one with Array(positions)")
        _choice(self.method, "method", METHODS)
        _choice(self.backend, "backend", BACKENDS)
        positive(self.grid_step, "grid_step")
        self._set("effort", 1.0 if self.effort == 0 else positive(self.effort, "effort"))
        if not 1e-30 <= positive(self.false_alarm, "false_alarm") <= 1:
            raise ValueError(f"false_alarm is a chance, from 1e-30 to 1, not {self.false_alarm}")
        self._check_wave()
        self._check_angles()
        self._check_channels()
        self._check_counts()
        self._check_calibration()
        self._check_noise()
        self._check_model()

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_wave(self) -> None:
        speed = positive(self.speed, "speed")
        if self.frequency is None and self.wavelength is None:
            raise ValueError("give the frequency (with the speed) or the wavelength")
        if self.knows_carrier is None:
            self._set("knows_carrier", self.frequency is not None)
        if self.frequency is None:
            self._set("frequency", speed / positive(self.wavelength, "wavelength"))
        wavelength = speed / positive(self.frequency, "frequency")
        if self.wavelength is None:
            self._set("wavelength", wavelength)
        elif abs(positive(self.wavelength, "wavelength") / wavelength - 1) > 1e-9:
            raise ValueError("give the frequency or the wavelength, not both: they disagree")
        self.array.question_unit(wavelength)

    def _check_angles(self) -> None:
        for name, limit in ("azimuth", 360), ("elevation", 90):
            if getattr(self, name) is None:
                continue
            view = real_array(getattr(self, name), name)
            if view.shape != (2,) or abs(view).max() > limit or view[0] == view[1]:
                raise ValueError(f"{name} must be (low, high) in degrees, within ±{limit}")
            # A low end above the high one crosses the seam, or more likely is a slip.
            if view[0] > view[1] and (name == "elevation" or view[0] - view[1] < 180):
                raise ValueError(f"{name} must be (low, high): {view[0]:g} is above {view[1]:g}")
            self._set(name, tuple(view.tolist()))
        if self.mounting is not None:
            mounting = real_array(self.mounting, "mounting")
            if mounting.shape != (3,):
                raise ValueError("mounting must be (yaw, pitch, roll) in degrees")
            self._set("mounting", tuple(mounting.tolist()))

    def _check_channels(self) -> None:
        sensors = len(self.array)
        excluded = np.atleast_1d(np.asarray(self.exclude, object))
        self._set(
            "exclude", tuple(whole(m, "a sensor to exclude", 0, sensors - 1) for m in excluded)
        )
        if self.channels is not None:
            if np.shape(self.channels) != (sensors,):
                raise ValueError(f"channels must name one channel for each of {sensors} sensors")
            channels = tuple(whole(n, "a channel", -1, MAX_SENSORS - 1) for n in self.channels)
            if twice := [n for n in channels if n >= 0 and channels.count(n) > 1]:
                raise ValueError(f"channel {twice[0]} is given to two sensors")
            self._set("channels", channels)
        needed = sensors if self.channels is None else max(self.channels) + 1
        count = needed if self.channel_count is None else self.channel_count
        self._set("channel_count", whole(count, "channel_count", needed, MAX_SENSORS))

    def _check_counts(self) -> None:
        working = int((self.channel_map >= 0).sum())
        if working < 2:
            raise ValueError("at least two sensors must remain: exclude fewer")
        if self.max_sources is not None:
            whole(self.max_sources, "max_sources", 1, 2**31 - 1)
        limit = min(working - 1, lib.DOA_MAX_SOURCES)
        if self.sources is not None and whole(self.sources, "sources", 1, 2**31 - 1) > limit:
            raise ValueError(
                f"too many sources: the limit for {working} sensors is {limit}, not {self.sources}"
            )

    def _check_calibration(self) -> None:
        if hasattr(self.calibration, "check"):  # a Calibration, which knows its own array
            self.calibration.check(self.array, self.wavelength)
        if self.calibration is not None:
            self._set("calibration", finite_array(self.calibration, "calibration", np.complex128))
            if self.calibration.shape != (len(self.array),):
                raise ValueError(
                    f"calibration must hold one gain for each of {len(self.array)} sensors, "
                    f"not the shape {self.calibration.shape}"
                )

    def _check_noise(self) -> None:
        if self.noise is None:
            return
        noise, channels = finite_array(self.noise, "noise", np.complex128), self.channel_count
        columns = "snapshots" if self.noise_snapshots is None else channels
        if (
            noise.ndim != 2
            or len(noise) != channels
            or columns not in ("snapshots", noise.shape[1])
        ):
            raise ValueError(f"noise must be shaped ({channels}, {columns}), not {noise.shape}")
        count = noise.shape[1] if self.noise_snapshots is None else self.noise_snapshots
        if not (isinstance(count, Real) and float(count) >= 2 * len(self.array)):
            raise ValueError(
                f"the noise recording is too short: it needs {2 * len(self.array)} independent "
                f"snapshots or more, not {count!r} (with a covariance, give noise_snapshots)"
            )
        if not noise.any():
            raise ValueError("the noise recording is all zeros")
        if self.noise_snapshots is None:
            noise = noise @ noise.conj().T / noise.shape[1]
        self._set("noise", noise)
        self._set("noise_snapshots", float(count))

    def _check_model(self) -> None:
        if self.method in NETWORK_METHODS:
            self._set("model", None if self.model is None else choice.as_model(self.model))
            choice.check_match(self)
        elif self.model is not None:
            raise ValueError(f"a model is for the methods network and hybrid, not {self.method}")

    @property
    def channel_map(self) -> NDArray[np.int16]:
        """Each sensor's channel, or -1 where it is left out."""
        given = range(len(self.array)) if self.channels is None else self.channels
        channels = np.array(given, np.int16)
        channels[list(self.exclude)] = -1
        return channels

    @property
    def positions(self) -> NDArray[np.float64]:
        """The array's, moved to the origin where they lie too far off for single precision."""
        positions = self.array.positions
        centre = positions.mean(axis=0)
        far = abs(centre).max() > 30 * abs(positions - centre).max()
        return positions - centre if far else positions

    def to_c(self) -> Any:
        """A `doa_config *`, which keeps alive what it points to."""
        config = ffi.new("doa_config *")
        kept: list[Any] = []

        def point(field: str, kind: str, values: ArrayLike, dtype: type) -> None:
            kept.append(ffi.from_buffer(f"{kind}[]", np.ascontiguousarray(values, dtype)))
            setattr(config, field, kept[-1])

        config.sensor_count = len(self.array)
        point("positions", "float", self.positions, np.float32)
        for name in "frequency", "speed", "sources", "max_sources", "false_alarm", "grid_step":
            setattr(config, name, getattr(self, name) or 0)
        for name in "azimuth", "elevation", "mounting":
            setattr(config, name, getattr(self, name) or ())
        config.effort = self.effort
        config.method = METHODS.index(self.method)
        config.backend = BACKENDS.index(self.backend)
        config.channel_count = self.channel_count
        if self.array.facing is not None:
            config.facing = (self.array.facing / abs(self.array.facing).max()).tolist()
        if self.channels is not None or self.exclude:
            point("channels", "int16_t", self.channel_map, np.int16)
        if self.calibration is not None:
            point("calibration", "doa_complex", self.calibration, np.complex64)
        if self.noise is not None:
            point("noise", "doa_complex", self.noise / abs(self.noise).max(), np.complex64)
            config.noise_snapshots = min(self.noise_snapshots or 0, 1e30)
        if self.method in NETWORK_METHODS:
            file = aligned((self.model or choice.shipped()).data)
            point("model", "uint8_t", file, np.uint8)
            config.model_bytes = len(file)
        return ffi.gc(config, lambda _: kept.clear())
