"""What a serial line can carry of a live ADC."""

from __future__ import annotations

import math

from pydoa._native import ffi, lib
from pydoa.link.adc import Adc
from pydoa.link.channel import BITS_A_BYTE
from pydoa.link.replay import frame_hop
from pydoa.pipeline import PipelineSettings

_FIELD_HEAD = 8
_EMPTY_PACKET = lib.DOA_WIRE_HEADER_BYTES + 7 + _FIELD_HEAD + ffi.sizeof("doa_wire_stream")
_COBS = 255 / 254
_SPARE = 1.03  # so that a backlog drains
_PACKETS_A_SECOND = 10  # at the least, as the device cuts them
_PINGS_A_SECOND = 2  # that there must be room for
_FASTER = "If the line is faster than that, as USB is, say so with the baud rate"


def _baud(bytes_a_second: float) -> int:
    return math.ceil(bytes_a_second * _COBS * _SPARE * BITS_A_BYTE)


def samples_baud(adc: Adc) -> int:
    """The baud rate that carries every sample."""
    count = max(
        min(lib.DOA_SENDER_DATA_BYTES // adc.sample_bytes, adc.rate // _PACKETS_A_SECOND), 1
    )
    return _baud(adc.rate * (adc.sample_bytes + (_EMPTY_PACKET + _FIELD_HEAD) / count))


def reports_baud(settings: PipelineSettings) -> int:
    """The baud rate that carries every report, with one source unless the count is known."""
    each = _FIELD_HEAD + ffi.sizeof("doa_source")
    each += (_FIELD_HEAD + ffi.sizeof("doa_track")) * settings.track
    fixed = 2 * _FIELD_HEAD + ffi.offsetof("doa_report", "result", "dead")
    frames = (
        _PINGS_A_SECOND if settings.pings else (settings.sample_rate or 0) / frame_hop(settings)
    )
    return _baud(frames * (_EMPTY_PACKET + fixed + each * (settings.estimator.sources or 1)))


def shortfall(adc: Adc, baud: float, taken: int = 0) -> str:
    """Says what would fit a line that cannot carry the samples beside `taken` baud of reports."""
    share = max(baud - taken, 0) / samples_baud(adc)
    return (
        f"{baud:,.0f} baud cannot carry {adc}, which needs {samples_baud(adc) + taken:,} baud. "
        f"It would carry these channels at {math.floor(share * adc.rate):,} Hz"
    )


def choose(adc: Adc, settings: PipelineSettings, baud: float, reports: bool, samples: bool) -> int:
    """What to ask of a device, as bits of doa_wire_send. Raises if nothing useful fits."""
    taken = reports_baud(settings) if reports else 0
    if taken > baud:
        raise ValueError(
            f"{baud:,.0f} baud cannot carry these results, which need {taken:,} baud. It would "
            f"with frames that are {math.ceil(taken / baud)} times as long. {_FASTER}"
        )
    send = lib.DOA_SEND_REPORTS if reports else 0
    if not samples:
        return send
    if taken + samples_baud(adc) <= baud:
        return send | lib.DOA_SEND_SAMPLES
    if settings.pings:
        return send | lib.DOA_SEND_PINGS
    raise ValueError(
        f"{shortfall(adc, baud, taken)}, or the device's results alone, or the samples around "
        f"pings. {_FASTER}"
    )
