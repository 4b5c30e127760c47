"""Text, tables and JSON as spreadsheets save them and people type them."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 2**24

_SEPARATORS = ";\t|, "  # in order of preference: the first three leave the comma free for decimals
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2000  # of each
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Thousands marks that cannot be decimal ones, since another mark follows or they are spaces.
_GROUPED = re.compile(
    r"[-+]?\d{1,3}(?:(?:(,)\d{3})+\.\d+|(?:(\.)\d{3})+,\d+|(?:([\xa0\u202f'’])\d{3})+(?:[.,]\d+)?)"
)
# Full-width forms, the typographic minus, and what editors leave that is not seen.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "−", "-", "\ufeff\u200b\x1a"
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def decoded(data: bytes) -> tuple[str, str]:
    """The text and its encoding: UTF-8, Excel's UTF-16, or Windows-1252."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if not found.original_encoding or "\0" in (found.unicode_markup or ""):
        raise ValueError("the file is empty, or is not text: save it as CSV or JSON, in UTF-8")
    return found.unicode_markup or "", found.original_encoding


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_TEXT_BYTES + 1)


def as_text(data: bytes) -> str:
    if len(data) > MAX_TEXT_BYTES:
        raise ValueError(
            f"a geometry or other description may hold up to {MAX_TEXT_BYTES >> 20} MiB"
        )
    text = decoded(data)[0].lstrip("\ufeff")
    if not text.strip():
        raise ValueError("the file is empty")
    return text


def read_text(path: Path) -> str:
    return as_text(read_bytes(path))


def parse_json(data: bytes) -> Any:
    try:
        return json.loads(as_text(data))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}), "
            "which allows no comments and no comma after a last item"
        ) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path))


def json_number(value: Any, place: str) -> float:
    """A finite number, which may have been stored as text."""
    text = str(value).translate(_PLAIN).strip()
    if is_number(text) and "," not in text and math.isfinite(parse_number(text)):
        return parse_number(text)
    raise ValueError(f"{place} is {json.dumps(value)}, which is not a finite number")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def parse_number(cell: str) -> float:
    return float(cell.replace(",", "."))


def words(text: str) -> list[str]:
    """In lower case, and apart however they were joined: "PosX (µm)" is pos, x and um."""
    text = re.sub(r"(?<=[a-z])(?=[XYZ](?![a-z]))", " ", text.translate(_PLAIN)).lower()
    return re.findall(r"[^\W_]+", re.sub("[µμ]", "u", text))


@dataclass
class Row:
    line: int
    cells: list[str]  # stripped, with no empty ones at the end

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def numbers(self) -> int:
        return sum(map(is_number, self.cells))


def _plain(cell: str) -> str:
    cell = (cell if cell.isascii() and "\x1a" not in cell else cell.translate(_PLAIN)).strip()
    grouped = _GROUPED.fullmatch(cell)
    return cell.replace(grouped[grouped.lastindex or 0], "") if grouped else cell


def as_rows(table: Iterable[Iterable[str]], first_line: int = 1) -> list[Row]:
    """Those that are not blank."""
    rows = []
    for number, line in enumerate(table, start=first_line):
        cells = list(map(_plain, line))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
    return rows


def split(lines: Iterable[str], separator: str, first_line: int = 1) -> list[Row]:
    def cells(line: str) -> list[str]:
        if separator == " " and '"' not in line:
            return line.split()
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))

    try:
        return as_rows(map(cells, lines), first_line)
    except csv.Error as error:
        raise ValueError(f"this is not a table: {error}") from None


def find_separator(lines: Sequence[str], is_value: Callable[[str], bool]) -> str:
    """The one that gives the most rows of several values, with the least else in them."""
    sample = [line[:_SAMPLE_CHARACTERS] for line in lines if line.strip()][-_SAMPLE_LINES:]

    def merit(separator: str) -> tuple[int, int]:
        counts = [(sum(map(is_value, r.cells)), len(r.cells)) for r in split(sample, separator)]
        several = [(values, cells) for values, cells in counts if values >= 2]
        return len(several), sum(values - cells for values, cells in several)

    return max(_SEPARATORS, key=merit)


def join_heading(cells: list[str]) -> list[str]:
    """Where spaces separate the columns, "# x (m) y (m)" is still two cells."""
    return re.sub(r" (?=[(\[])", "", " ".join(cells)).lstrip("#%").split()


def decimal_mark(cells: Iterable[tuple[int, str]], separator: str) -> str | None:
    """Of numbers, each with its line. None if they are all whole."""
    marked = [(line, cell) for line, cell in cells if "," in cell or "." in cell]
    commas = [(line, cell) for line, cell in marked if "," in cell]
    if commas and (
        len(commas) < len(marked)
        or (separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas))
    ):
        raise ValueError(
            f"line {commas[0][0]}: the comma in {commas[0][1]!r} could mark decimals or thousands: "
            "write every number with a decimal point and no thousands mark"
        )
    return "," if commas else "." if marked else None


def not_a_number(row: Row, column: int, name: object) -> ValueError:
    found = f"{row[column]!r} is not a number" if row[column] else "the value is missing"
    return ValueError(f"line {row.line}, column {name}: {found}")


def is_summary(cell: str) -> bool:
    """Whether this labels a row that a spreadsheet has computed from the others."""
    names = "total totals sum subtotal mean average avg median min max minimum maximum std stdev "
    names += "count centroid summe gesamt mittelwert somme moyenne"
    found = set(words(cell)) - {"grand", "of", "all"}
    return bool(found) and found <= set(names.split())
