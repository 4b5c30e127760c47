"""Recordings in CSV and other tables, of any length."""

from __future__ import annotations

import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pydoa.array import MAX_SENSORS
from pydoa.files import text
from pydoa.files.clock import Clock
from pydoa.files.containers import MAX_LOADED_VALUES, Variable, Variables
from pydoa.files.recording import Recording, name_of, warn_truncated
from pydoa.files.table_layout import (
    UNITS,
    Layout,
    clock_seconds,
    find_layout,
    is_blank,
    is_value,
    with_unit,
)

_CHUNK = 2**20  # characters that are parsed at a time
_HEAD_LINES, _HEAD_CHARACTERS = 700, 2**22  # at the most, in which the layout is looked for
_WIDEST = MAX_SENSORS + 8  # columns, past which a row is a channel
_NOT_ASCII = bytes(range(128, 256))  # which may be half a character
_DAY = 86400


class _Table:
    def __init__(self, path: Path, by_shape: bool) -> None:
        self.path = path
        with path.open("rb") as file:
            self.encoding = text.decoded(file.read(2**16).rstrip(_NOT_ASCII))[1]
        lines: list[str] = []
        size = 0
        with self.open() as file:
            while (
                len(lines) < _HEAD_LINES and size < _HEAD_CHARACTERS and (line := file.readline())
            ):
                lines.append(line.rstrip("\n").lstrip("\ufeff")[: 80 * _WIDEST])
                size += len(lines[-1])
        separator = text.find_separator(lines, is_value)
        rows = text.split(lines, separator)
        self.is_wide = max((len(row.cells) for row in rows), default=0) > _WIDEST
        for row in rows if self.is_wide else ():
            del row.cells[64:]
        self.layout = find_layout(rows, separator, by_shape and not self.is_wide)

    def open(self) -> IO[str]:
        return self.path.open(encoding=self.encoding, errors="replace")

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Whole lines, with the number of the first."""
        with self.open() as file:
            line = self.layout.first_line
            for _ in islice(file, line - 1):
                pass
            while chunk := file.read(_CHUNK) + file.readline():
                yield line, chunk.lstrip("\ufeff")
                # This is several times as fast as str.count.
                line += int(np.count_nonzero(np.frombuffer(chunk.encode(), np.uint8) == ord("\n")))


def _parse_quickly(chunk: str, layout: Layout, columns: list[int]) -> NDArray:
    """Raises ValueError or KeyError unless every line is plain."""
    if layout.is_complex or (layout.separator == " " and re.search("  |\t|^ ", chunk[:9999], re.M)):
        if layout.is_complex:
            chunk = re.sub(r"(?<=[\d.])i\b", "j", chunk)
        separator = None if layout.separator == " " else layout.separator
        kind = complex if layout.is_complex else float
        return np.loadtxt(io.StringIO(chunk), kind, None, separator, usecols=columns, ndmin=2)

    import pyarrow
    from pyarrow import csv

    names = [f"f{n}" for n in columns]
    kinds = dict.fromkeys(names, pyarrow.float64())
    if layout.is_clock:
        kinds[names[-1]] = pyarrow.string()
    data = chunk.encode()
    table = csv.read_csv(
        pyarrow.py_buffer(data),
        csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True
        ),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(
            column_types=kinds,
            include_columns=names,
            null_values=[],
            decimal_point=layout.mark or ".",
        ),
        memory_pool=pyarrow.system_memory_pool(),
    )
    values = np.empty((table.num_rows, len(names)))
    for n, column in enumerate(table.columns):
        is_text = column.type == pyarrow.string()
        values[:, n] = list(map(clock_seconds, column.to_pylist())) if is_text else column
    return values


def _cell(row: text.Row, column: int, layout: Layout) -> complex:
    cell, unit = with_unit(row[column]) or (row[column], "")
    if text.is_number(cell):
        layout.mark = layout.mark or text.decimal_mark([(row.line, cell)], layout.separator)
        if (",", ".")[layout.mark == ","] in cell:
            text.decimal_mark([(row.line, cell), (row.line, f"0{layout.mark}0")], layout.separator)
        return text.parse_number(cell) * UNITS.get(unit, 1)
    if is_blank(cell):
        return float(cell.replace("∞", "inf") or "nan")
    if layout.is_clock and column == layout.axis and is_value(cell):
        return clock_seconds(cell)
    if layout.is_complex and is_value(cell):
        return complex(re.sub(r"[iI]", "j", cell).replace(" ", ""))
    raise text.not_a_number(row, column, column + 1)


def _parse_carefully(
    chunk: str, line: int, layout: Layout, columns: list[int], name: str
) -> NDArray:
    """Passes over notes and repeated headings, and names the line of anything else."""
    lines = chunk.split("\n")
    values = []
    for row in text.split(lines, layout.separator, line):
        is_note = row[0].startswith(("#", "%", "//")) and not re.match("#[A-Z]+[/!?]", row[0])
        is_heading = row[0] in layout.labels
        if (
            is_note
            or is_heading
            or text.is_summary(row[0])
            or not any(is_value(row[n]) for n in columns)
        ):
            continue
        is_unfinished = row.line == line + len(lines) - 1 and not all(
            is_value(row[n]) for n in columns
        )
        if is_unfinished:
            warn_truncated(name, f"its last row, on line {row.line}, is left out")
        elif any(map(text.is_number, row.cells[layout.width :])):
            raise ValueError(f"line {row.line} has more values than the rows before it")
        else:
            values.append([_cell(row, column, layout) for column in columns])
    return np.array(values, complex if layout.is_complex else float).reshape(-1, len(columns))


def _pieces(table: _Table) -> Generator[tuple[NDArray, NDArray]]:
    """Each chunk's times or row numbers, and its values."""
    layout, count, days, last = replace(table.layout), 0, 0, None
    columns = layout.channels + ([] if layout.axis is None else [layout.axis])
    for line, chunk in table.chunks():
        values = None
        with suppress(ValueError, KeyError):
            values = _parse_quickly(chunk, layout, columns)
        if values is None:
            values = _parse_carefully(chunk, line, layout, columns, name_of(table.path))
        if layout.axis is None:
            times = np.arange(count, count := count + len(values), dtype=float)
        else:
            times, values = values[:, -1].real, values[:, :-1]
        if layout.is_clock and np.isfinite(times).any():
            values, times = values[np.isfinite(times)], times[np.isfinite(times)]
            # A time of day starts again at midnight.
            is_midnight = np.diff(times, prepend=times[0] if last is None else last) < -_DAY / 2
            last, times = times[-1], times + _DAY * (days + np.cumsum(is_midnight))
            days += is_midnight.sum()
        yield times, values * layout.gains if layout.gains else values


def _present(pieces: Iterator[tuple[NDArray, NDArray]]) -> Iterator[tuple[NDArray, NDArray]]:
    """Without the rows that lack a value. One out of range becomes its channel's most extreme."""
    for times, values in pieces:
        if not (is_finite := np.isfinite(values)).all() or not np.isfinite(times).all():
            kept = ~np.isnan(values).any(axis=1) & np.isfinite(times)
            if values.dtype.kind == "f":
                inside = np.where(is_finite, values, 0)
                values = values.clip(inside.min(axis=0), inside.max(axis=0))
            times, values = times[kept], values[kept]
        yield times, values


def _read_wide(table: _Table) -> NDArray:
    """A row for each channel, a line at a time."""
    layout, rows = table.layout, []
    separator = None if layout.separator == " " else layout.separator
    kind = np.complex64 if layout.is_complex else np.float32
    with table.open() as file:
        for number, line in enumerate(islice(file, layout.first_line - 1, None), layout.first_line):
            line = line.strip("\ufeff \n").rstrip(layout.separator).replace('"', "")
            line = line.replace(",", ".") if layout.mark == "," else line.replace("i", "j")
            if line.strip():
                values = line.split(separator, layout.channels[0])[-1]  # without the row's name
                try:
                    rows.append(np.loadtxt([values], kind, delimiter=separator))
                except ValueError as error:
                    raise ValueError(f"line {number}: {error}") from None
            if len(rows) > MAX_SENSORS or sum(map(np.size, rows)) > MAX_LOADED_VALUES:
                raise ValueError("with a row for each channel it is too large: give each a column")
    length = min(map(len, rows))
    if length < max(map(len, rows)):
        warn_truncated(name_of(table.path), f"every channel is cut to {length} samples")
    return np.array([row[:length] for row in rows])


def open_table(
    path: Path, by_shape: bool, rate: float | None, covariance: bool
) -> Recording | Variables:
    """A stream, or else an array that is short enough for its rows to be the channels."""
    table = _Table(path, by_shape)
    layout = table.layout
    stated: Variables = (
        {"rate": Variable.of(np.array([1 / layout.period]))} if layout.period else {}
    )
    if table.is_wide:
        values = _read_wide(table)
        return {
            "": Variable.loaded_by(values.shape, values.dtype, lambda: _read_wide(table))
        } | stated
    head: list[NDArray] = []
    count, is_whole = 0, True
    with closing(_pieces(table)) as pieces:
        for times, _ in pieces:
            if len(head) >= 2 and count > MAX_SENSORS:
                is_whole = False
                break
            head.append(times)
            count += len(times)
    most_rows = MAX_SENSORS if layout.axis is None else len(layout.channels)
    if covariance or (layout.seconds is None and count <= most_rows and is_whole):
        whole = np.concatenate([values for _, values in _pieces(table)])
        return {"": Variable.of(whole)} | stated

    period = 1 / rate if rate else layout.period
    times = np.concatenate(head)
    times = times[np.isfinite(times)]
    clock = Clock(1.0)
    if layout.seconds and len(times) > 1:
        clock = Clock.of(times, layout.digits, period and period / layout.seconds)
        period = clock.period * layout.seconds
    elif layout.axis is not None and len(times) > 1:
        clock = Clock(max(float(np.median(np.diff(times))), 1.0))
    return Recording(
        name_of(path),
        [path],
        "complex64" if layout.is_complex else "float32",
        len(layout.channels),
        count if is_whole else round(count * path.stat().st_size / (len(head) * _CHUNK)),
        float(f"{1 / period:.7g}") if period else None,
        lambda: clock.cut(_present(_pieces(table))),
    )
