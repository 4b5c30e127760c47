"""Where the samples are in a table, as oscilloscopes, DAQ programs and pandas write it."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np

from pydoa.files.text import (
    Row,
    decimal_mark,
    is_number,
    is_summary,
    join_heading,
    parse_number,
    words,
)

_RUN = 8  # rows of samples in a row, which no preamble has
_HEADING_ROWS = 3  # at the most: names, units and the like
_COMPLEX = re.compile(r"\(?([-+]?[\d.]+(e[-+]?\d+)? ?)?[-+]? ?[\d.]+(e[-+]?\d+)?[ij]\)?", re.I)
_CLOCK = re.compile(
    r"(?:(\d{4})[-/](\d\d)[-/](\d\d)[T ]+|(\d+) days? |[\d/.-]+ +)?"
    r"(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?) ?([AP]M)?(?:Z|[-+]\d\d:?\d\d)?"
)
_NO_VALUE = re.compile(r"|[-+]?nan|[-+]?(inf|infinity|∞)", re.IGNORECASE)
_ERROR = re.compile(r"n/?a|null|none|-+|#[A-Z/0]+[!?]?", re.IGNORECASE)

_SECONDS = {
    name: seconds
    for names, seconds in [
        ("s sec secs second seconds", 1.0),
        ("ms msec millis millisecond milliseconds", 1e-3),
        ("us usec micros microsecond microseconds", 1e-6),
        ("ns nsec nanosecond nanoseconds", 1e-9),
        ("ps", 1e-12),
        ("min minutes", 60.0),
    ]
    for name in names.split()
}
_VOLTS = {"kv": 1e3, "v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3, "uv": 1e-6}
UNITS = _SECONDS | _VOLTS
_QUANTITY = re.compile(r"(.*\d)\s?([^\W\d_]+)")
_HERTZ = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_TIME_WORDS = {"time", "times", "timestamp", "elapsed", "zeit", "temps", "tiempo", "tempo"}
_TIME_IF_RISING = {"t", "x", *_SECONDS}
_INDEX_WORDS = {
    "sample",
    "samples",
    "index",
    "sequence",
    "scan",
    "row",
    "point",
    "n",
    "no",
    "unnamed",
}
_VALUE = r"([^\d]{0,16}?)(?:CH?\d:)?([-+]?\d[\d.,]*(?:e[-+]?\d+)?) ?([^\W\d]*)"
_STATED_PERIOD = re.compile(
    rf"\b(?:sampl\w*[ _]?(?:interval|period)|delta[ _]?[tx]|[tx] ?inc\w*|increment|dt)\b{_VALUE}",
    re.I,
)
_STATED_RATE = re.compile(
    rf"\b(?:(?:sampl|scan)\w*[ _]?(?:rate|freq\w*)|fs|^\W*rate)\b{_VALUE}", re.IGNORECASE
)


def with_unit(cell: str) -> tuple[str, str] | None:
    """The number and the unit in a cell such as "12 ms"."""
    match = _QUANTITY.fullmatch(cell)
    unit = match and words(match[2])[0]
    return (match[1], unit) if match and unit in UNITS and is_number(match[1]) else None


def is_value(cell: str) -> bool:
    return (
        is_number(cell)
        or with_unit(cell) is not None
        or bool(_COMPLEX.fullmatch(cell) or _CLOCK.fullmatch(cell))
    )


def is_blank(cell: str) -> bool:
    """Whether an instrument wrote that it had no value, or one out of its range."""
    return _NO_VALUE.fullmatch(cell) is not None


def clock_seconds(cell: str) -> float:
    """A date and time, or a time of day. NaN if it is neither."""
    if not (match := _CLOCK.fullmatch(cell.strip())):
        return math.nan
    year, month, day, days, hour, minute, second, half = match.groups()
    days = (
        (date(int(year), int(month), int(day)) - date(2020, 1, 1)).days if year else int(days or 0)
    )
    hours = 24 * days + (int(hour) % 12 + 12 * (half == "PM") if half else int(hour))
    return 3600 * hours + 60 * int(minute) + parse_number(second)


@dataclass
class Layout:
    separator: str
    first_line: int  # of the samples
    width: int  # the columns up to the last with a value
    channels: list[int]  # those that are channels, from 0
    mark: str | None  # of decimals, once one has been seen
    is_complex: bool
    labels: set[str]  # with which the rows above the samples begin; they may come again
    gains: list[float] = field(default_factory=list)  # where the channels' units differ
    axis: int | None = None  # the column that holds each row's time, or its number
    seconds: float | None = None  # in a unit of that column; None for a number
    is_clock: bool = False  # whether it holds times of day
    digits: float = math.inf  # the value of the last digit that it is printed with
    period: float | None = None  # in seconds, as the preamble states it


def _is_numbered(row: Row, columns: tuple[int, ...]) -> bool:
    """Whether the row heads the columns by their numbers, as pandas and Keysight do."""
    cells = [row[n] for n in columns[0 if is_number(row[columns[0]]) else 1 :]]
    if _ERROR.fullmatch(row[columns[0]]) or not cells or not all(map(str.isdecimal, cells)):
        return False
    numbers = list(map(int, cells))
    if len(cells) < len(columns):
        return numbers == sorted(set(numbers)) and numbers[-1] <= 4 * len(numbers)
    return len(cells) > 1 and numbers == list(range(len(cells)))


def _find_samples(rows: list[Row]) -> tuple[int, tuple[int, ...]]:
    """The first row of samples, and the columns that hold values."""
    filled = [tuple(n for n, cell in enumerate(row.cells) if is_value(cell)) for row in rows]
    counts = Counter(columns for columns in filled[-200:] if columns)
    if not counts:
        raise ValueError("no rows of numbers found")
    # A column counts if it is filled in a fair share of the rows that look like samples.
    usual = max(counts, key=lambda columns: (counts[columns], len(columns)))
    wider = [c for c in counts if set(c) > set(usual) and 4 * counts[c] >= counts[usual] > 50]
    columns = max([usual, *wider], key=len)
    is_whole = [set(columns) <= set(own) for own in filled]

    def starts(n: int) -> bool:
        is_bare = all(is_value(cell) or not cell for cell in rows[n].cells)
        return is_whole[n] and (is_bare or all(is_whole[n : n + _RUN]))

    def is_spoilt(index: int) -> bool:
        cells = [rows[index][n] for n in columns]
        above = [rows[index - 1][n] for n in columns] if index else [""]
        others = [cell for cell in cells if not is_value(cell) and not is_blank(cell)]
        if is_value(cells[0]) or (all(above) and not any(map(is_value, above)) and bool(others)):
            return 2 * len(others) <= len(cells)
        return any(map(is_value, cells)) and all(map(_ERROR.fullmatch, others))

    first = next((n for n in range(len(rows)) if starts(n)), is_whole.index(True))
    while first and is_spoilt(first - 1) and not _is_numbered(rows[first - 1], columns):
        first -= 1
    return first + (first + 1 < len(rows) and _is_numbered(rows[first], columns)), columns


def _headings(above: list[Row], columns: tuple[int, ...], separator: str) -> dict[int, list[str]]:
    """For each column, the words of the rows right above the samples."""
    found: dict[int, list[str]] = {n: [] for n in columns}
    for row in reversed(above[-_HEADING_ROWS:]):
        if separator == " ":
            row = Row(row.line, join_heading(row.cells))
        if 2 * sum(bool(row[n]) for n in columns) < len(columns) or (
            any(found.values())
            and any(is_number(row[n]) for n in columns)
            and not _is_numbered(row, columns)
        ):
            break
        for n in columns:
            found[n] += words(row[n])
    return found


def _stated_period(above: list[Row]) -> float | None:
    texts = [" ".join(row.cells) for row in above]
    # Rigol writes the value under its name.
    texts += [
        f"{a} {b}"
        for top, low in pairwise(above)
        for a, b in zip(top.cells, low.cells, strict=False)
    ]
    for text in texts:
        for pattern in _STATED_PERIOD, _STATED_RATE:
            if (
                (match := pattern.search(text))
                and is_number(match[2])
                and parse_number(match[2]) > 0
            ):
                value, units = parse_number(match[2]), f"{match[1]} {match[3]}"
                if pattern is _STATED_PERIOD:
                    return value * next((_SECONDS[w] for w in words(units) if w in _SECONDS), 1)
                if re.fullmatch(r"\d{1,3},\d{3}", match[2]):
                    return None  # decimals or thousands
                prefix = re.search(r"\b([kKMG]) ?(?i:hz|s)", units)
                return 1 / (value * _HERTZ[prefix[1]] if prefix else value)
    return None


def _rises(values: list[float]) -> bool:
    """But for a few restarts, or for jitter."""
    quarter = len(values) // 4
    if quarter > 8 and max(values[:quarter]) < min(values[-quarter:]):
        return True
    return values[-1] != values[0] and bool(np.mean(np.diff(values) >= 0) > 0.95)


def _rises_evenly(values: list[float], least: int) -> bool:
    steps = np.diff(values)
    if len(values) < least or steps.min() < 0 or not steps.any():
        return False
    ticks = steps[steps > 0]
    return len(values) >= 500 or bool(np.median(abs(ticks / np.median(ticks) - 1)) < 0.02)


def _find_axis(
    layout: Layout, body: list[Row], headings: dict[int, list[str]], by_shape: bool
) -> None:
    """Takes the times and the row numbers out of the channels."""
    axes: list[tuple[int, float | None]] = []
    for n in layout.channels:
        names, cells = set(headings[n]), [row[n] for row in body if is_value(row[n])]
        seconds = next((_SECONDS[word] for word in headings[n] if word in _SECONDS), 1.0)
        if _CLOCK.fullmatch(cells[0]) or (names & _TIME_WORDS and n == layout.channels[0]):
            axes.append((n, seconds))
            continue
        is_unnamed = not names and any(headings.values())
        is_named = bool(names & (_INDEX_WORDS | _TIME_WORDS | _TIME_IF_RISING)) or is_unnamed
        if (is_named or (by_shape and n == layout.channels[0])) and all(map(is_number, cells)):
            values = list(map(parse_number, cells))
            is_count = all(v.is_integer() for v in values) and not names & set(_SECONDS)
            if (is_named and _rises(values)) or _rises_evenly(values, 32):
                is_count = is_count and (
                    bool(names & _INDEX_WORDS) or not names & (_TIME_WORDS | _TIME_IF_RISING)
                )
                axes.append((n, None if is_count else seconds))
    layout.channels = [n for n in layout.channels if n not in dict(axes)]
    if not layout.channels:
        raise ValueError("it has times or row numbers, and no column of samples")
    if axes:
        # Seconds are more exact than a time of day, and a time says more than a number.
        layout.axis, layout.seconds = min(
            axes, key=lambda axis: (axis[1] is None, bool(_CLOCK.fullmatch(body[-1][axis[0]])))
        )
        cells = [row[layout.axis] for row in body[-20:] if is_value(row[layout.axis])]
        layout.is_clock = bool(_CLOCK.fullmatch(cells[0]))
        if layout.is_clock:
            layout.seconds = 1.0
        else:
            places = [Decimal(c.replace(",", ".")).as_tuple().exponent for c in cells]
            layout.digits = 10.0 ** min(map(int, places))


def _check_order(names: list[str]) -> None:
    """Columns headed ch2, ch1 may be in the sensors' order, or may have been shuffled."""
    numbers = [tuple(map(int, re.findall(r"\d+", name))) for name in names]
    is_series = len({re.sub(r"\d+", "#", name) for name in names}) == 1
    if is_series and numbers != sorted(numbers):
        raise ValueError(
            f"the columns {', '.join(names)} are not in the order of their numbers: "
            "sort them, or give each sensor's column with --channels"
        )


def find_layout(rows: list[Row], separator: str, by_shape: bool) -> Layout:
    """From a table's first rows. `by_shape` says that no channel map counts the columns: a first
    one that rises evenly is then the time or the row's number, whatever heads it."""
    first, columns = _find_samples(rows)
    above = rows[:first]
    body = [
        row
        for row in rows[first:]
        if not is_summary(row[0]) and any(is_value(row[n]) for n in columns)
    ]
    headings = _headings(above, columns, separator)
    for n in columns:
        if quantity := with_unit(body[0][n]):  # it is read in seconds or volts
            base = "s" if quantity[1] in _SECONDS else "v"
            headings[n] = [base, *headings[n]]
    body = [Row(r.line, [(with_unit(cell) or [cell])[0] for cell in r.cells]) for r in body]
    cells = [(row.line, row[n]) for row in body for n in columns]
    layout = Layout(
        separator,
        rows[first].line,
        columns[-1] + 1,
        list(columns),
        decimal_mark((pair for pair in cells if is_number(pair[1])), separator),
        any(_COMPLEX.fullmatch(cell) for _, cell in cells),
        {row[0] for row in above if row[0] and not is_number(row[0])},
        period=_stated_period(above + [Row(r.line, r.cells[: columns[0]]) for r in body[:20]]),
    )
    _find_axis(layout, body, headings, by_shape)
    if by_shape:
        _check_order([" ".join(headings[n]) for n in layout.channels])
    volts = [next((_VOLTS[w] for w in headings[n] if w in _VOLTS), None) for n in layout.channels]
    if len(set(volts) - {None}) > 1:
        layout.gains = [unit or 1.0 for unit in volts]
    return layout
