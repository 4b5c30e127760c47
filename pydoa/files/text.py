"""Tables and JSON as spreadsheets save them and people type them."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 2**24

_SEPARATORS = ";\t, "  # in order of preference: the first two leave the comma free for decimals
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"a text file may hold up to {MAX_TEXT_BYTES >> 20} MiB")
    # Only names and titles can be in another encoding, and they are not used.
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("this is not UTF-8 text: save it as CSV or JSON, in UTF-8")
    if not text.strip():
        raise ValueError("the file is empty")
    return text


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}), "
            "which allows no comments and no comma after a last item"
        ) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def json_number(value: Any, place: str) -> float:
    """A finite number, which may have been stored as text."""
    text = str(value).strip()
    if is_number(text) and "," not in text and math.isfinite(_parse(text)):
        return _parse(text)
    raise ValueError(f"{place} is {json.dumps(value)}, which is not a finite number")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _parse(cell: str) -> float:
    return float(cell.replace("−", "-").replace(",", "."))


@dataclass
class Row:
    line: int
    cells: list[str]  # stripped, with no empty ones at the end

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def numbers(self) -> int:
        return sum(map(is_number, self.cells))


def _split(lines: Iterable[str], separator: str) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, start=1):
        (cells,) = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
    return rows


class Table:
    """The rows of a text file that are not blank, split at the separator that yields numbers."""

    def __init__(self, path: Path) -> None:
        lines = read_text(path).splitlines()
        sample = lines[:_SAMPLE_LINES]
        try:
            self.separator = max(
                _SEPARATORS, key=lambda s: sum(row.numbers >= 2 for row in _split(sample, s))
            )
            self.rows = _split(lines, self.separator)
        except csv.Error as error:
            raise ValueError(f"this is not a table: {error}") from None

    def values(self, rows: list[Row], columns: dict[str, int]) -> list[list[float]]:
        """The numbers in the named columns. The decimal mark may be a point or a comma."""
        cells = [(row, name, row[column]) for row in rows for name, column in columns.items()]
        for row, name, cell in cells:
            if not is_number(cell):
                found = f"{cell!r} is not a number" if cell else "the value is missing"
                raise ValueError(f"line {row.line}, column {name}: {found}")
        commas = [(row, cell) for row, _, cell in cells if "," in cell]
        if commas and (
            any("." in cell for *_, cell in cells)
            or (self.separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(c) for _, c in commas))
        ):
            row, cell = commas[0]
            raise ValueError(
                f"line {row.line}: the comma in {cell!r} could mark decimals or thousands: "
                "write every number with a decimal point and no thousands mark"
            )
        return [[_parse(row[column]) for column in columns.values()] for row in rows]
