"""From samples to complex snapshots of one band."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pydoa._native import ffi, lib
from pydoa.errors import DoaError, check
from pydoa.settings import BACKENDS, whole

FORMATS = {
    "int16": lib.DOA_FORMAT_INT16,
    "int32": lib.DOA_FORMAT_INT32,
    "float32": lib.DOA_FORMAT_FLOAT,
    "complex64": lib.DOA_FORMAT_COMPLEX,
    "frames": lib.DOA_FORMAT_FRAMES,
}
REAL_FORMATS = ("int16", "int32", "float32")
STREAM_FORMATS = (*REAL_FORMATS, "complex64")


class Band(NamedTuple):
    """Snapshot n is made of `length` samples from n * `decimation` on. The rest is in Hz."""

    bandwidth: float
    noise_bandwidth: float
    rate: float
    decimation: int
    length: int

    @classmethod
    def from_c(cls, band: Any) -> Band:
        return cls(*(getattr(band, name) for name in cls._fields))


class Gap(np.ndarray):
    """An empty block that says the stream breaks there, and that `missing` samples never came."""

    missing = 0

    @classmethod
    def of(cls, missing: int, channel_count: int, format: DTypeLike) -> Gap:
        gap = np.empty((0, channel_count), format).view(cls)
        gap.missing = int(missing)
        return gap


def channels_in(mask: Any, channel_count: int) -> tuple[int, ...]:
    """The members of a `doa_mask *`."""
    return tuple(c for c in range(channel_count) if mask.words[c // 32] >> c % 32 & 1)


def check_bits(bits: int | None, format: str) -> None:
    if bits is None:
        return
    if format not in REAL_FORMATS:
        raise ValueError(f"bits are those of an ADC's real samples, and the format is {format}")
    whole(bits, f"the bits in {format}", 2, 8 * np.dtype(format).itemsize)


def as_block(
    samples: ArrayLike, channel_count: int, format: str, bits: int | None = None
) -> NDArray[Any]:
    """The samples as C takes them. Without `bits`, an integer's type sets its full scale, so it
    must be the format's."""
    block = np.asarray(samples)
    if block.ndim != 2 or block.shape[1] != channel_count:
        raise ValueError(
            f"a block must be shaped (samples, channels) with {channel_count} channels, "
            f"not {block.shape}"
        )
    kind, size = np.dtype(format).kind, np.dtype(format).itemsize
    if bits and block.dtype.kind in "iuf":
        most = min(2**bits - 1, np.iinfo(format).max if kind == "i" else np.inf)
        if (beyond := block[(block < -(2 ** (bits - 1))) | (block > most)]).size:
            raise ValueError(
                f"a sample is {beyond[0]}, which is no count of {bits} bits in {format}"
            )
    elif block.dtype.kind != kind or (kind == "i" and block.dtype.itemsize != size):
        raise ValueError(
            f"the samples are {block.dtype} but the format is {format}: make them agree"
            + (", or give the ADC's bits" if block.dtype.kind in "iu" else "")
        )
    return np.require(block, format, ["C", "A"])


def check_band(status: int, sample_rate: float, carrier: float, bandwidth: float | None) -> None:
    """Raises for a status, with the numbers filled in if the band is at fault."""
    if status != lib.DOA_ERROR_BAND:
        check(status)
        return
    band = f"a band of {bandwidth:g} Hz around " if bandwidth else ""
    raise DoaError(
        status,
        f"{band}{carrier:g} Hz does not fit between 0 and half the sample rate, "
        f"{sample_rate / 2:g} Hz: check the frequency, the bandwidth and the sample rate",
    )


class Demodulator:
    """The C demodulator alone. Re{y exp(j 2 pi carrier t)} gives y, and full scale is 1.

    Complex samples are centred on the carrier already, and are only filtered.
    """

    def __init__(
        self,
        channel_count: int,
        sample_rate: float,
        carrier: float,
        bandwidth: float,
        format: str = "float32",
        pulses: bool = False,
        channel_delay: float = 0.0,
        backend: str = "best",
        bits: int | None = None,
    ) -> None:
        if format not in STREAM_FORMATS:
            raise ValueError(f"format must be one of {', '.join(STREAM_FORMATS)}, not {format!r}")
        check_bits(bits, format)
        self.channel_count, self.format, self.bits = channel_count, format, bits
        config = ffi.new(
            "doa_demodulator_config *",
            {
                "channel_count": channel_count,
                "format": FORMATS[format],
                "sample_rate": sample_rate,
                "carrier": carrier,
                "bandwidth": bandwidth,
                "channel_delay": channel_delay,
                "pulses": pulses,
                "backend": BACKENDS.index(backend),
                "bits": bits or 0,
            },
        )
        size, band = ffi.new("size_t *"), ffi.new("doa_band *")
        check_band(lib.doa_demodulator_size(config, size, band), sample_rate, carrier, bandwidth)
        self.band = Band.from_c(band)
        self.workspace_bytes: int = size[0]
        self._memory = ffi.new("char[]", size[0])
        handle = ffi.new("doa_demodulator **")
        check(lib.doa_demodulator_init(config, self._memory, size[0], handle))
        self._c = handle[0]

    def push(self, samples: ArrayLike) -> NDArray[np.complex64]:
        """Takes (samples, channels), and gives the snapshots they complete as (channels, n)."""
        if isinstance(samples, Gap):
            self.reset()
        block = as_block(samples, self.channel_count, self.format, self.bits)
        room = len(block) // self.band.decimation + 2
        snapshots = np.empty((room, self.channel_count), np.complex64)
        source, target = ffi.from_buffer(block), ffi.from_buffer("doa_complex[]", snapshots)
        step, used = block.itemsize * self.channel_count, ffi.new("size_t *")
        taken = made = 0
        while taken < len(block):
            rest, snapshot = source + taken * step, target + made * self.channel_count
            status = lib.doa_demodulate(self._c, rest, len(block) - taken, used, snapshot)
            made += status == lib.DOA_OK
            taken += used[0]
        return snapshots[:made].T

    def reset(self) -> None:
        """Forgets all samples, as between two recordings."""
        lib.doa_demodulator_reset(self._c)

    def independent(self, snapshots: int) -> float:
        """How many independent snapshots a run of that many is worth."""
        return float(lib.doa_demodulator_independent(self._c, snapshots))

    def clipped(self, snapshots: int) -> tuple[int, ...]:
        """The channels that were clipped within that many of the latest snapshots."""
        mask = ffi.new("doa_mask *")
        lib.doa_demodulator_clipped(self._c, snapshots, mask)
        return channels_in(mask, self.channel_count)
