"""Arrays from a short description, a table, a workbook, a file of arrays, JSON or XML."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pydoa.array import MAX_SENSORS, Array
from pydoa.files import text, units
from pydoa.files.containers import CONTAINERS
from pydoa.files.geometry_axes import axes_of, question_degrees
from pydoa.files.geometry_columns import Located, holds_number
from pydoa.files.geometry_documents import from_json, from_xml
from pydoa.files.geometry_table import from_rows
from pydoa.files.recording import as_damage, name_of

_DESCRIPTION = re.compile(r"(?:ura:(\d+)x(\d+)|ula:(\d+)):([-+.\de]+) ?([^\W\d]*)")
_UNIT_IN_NAME = re.compile(r".*[^\W\d_][\W_]+(mm|cm|inch|inches)\W*")  # bow_mm, but not bow_25_mm
_QUOTED = re.compile(r'(?<![^,;\t\r\n])"[^"]*"(?![^,;\t\r\n])')  # a cell, which may break its line
_MOST_CELLS = 2 * MAX_SENSORS  # along either side of a sheet


def read_array(
    source: str | Path, wavelength: float | None = None, facing: ArrayLike | None = None
) -> Array:
    """An array from `ura:6x4:0.125`, `ula:16:0.125` or a geometry file.

    Positions that state no unit and look like millimetres are refused: here if the wavelength is
    given, or else by the estimator.
    """
    path = Path(source)
    try:
        found = _from_file(path) if path.exists() else _from_description(str(source))
        array = Array(found.positions, found.facing if facing is None else facing)
        array.has_unit = found.has_unit
        if not found.has_unit:
            question_degrees(array.positions)
        if wavelength:
            array.question_unit(wavelength)
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None
    return array


def _from_description(description: str) -> Located:
    if not (match := _DESCRIPTION.fullmatch(description.lower())):
        raise ValueError("no such file, and no description like ura:6x4:0.125 or ula:16:0.125")
    columns, rows, line, spacing, unit = match.groups()
    array = Array.ura(int(columns or line), int(rows or 1), float(spacing))
    return Located.scaled(array.positions, units.metres(unit) if unit else None)


def _from_file(path: Path) -> Located:
    readers: dict[str, Callable[[Path], Located]] = {".json": from_json, ".xml": from_xml}
    readers |= dict.fromkeys([".xlsx", ".xlsm"], _from_workbook)
    readers |= dict.fromkeys(CONTAINERS, _from_arrays)
    found = readers.get(path.suffix.lower(), _from_table)(path)
    if not found.has_unit and (named := _UNIT_IN_NAME.fullmatch(path.stem.lower())):
        return Located.scaled(found.positions, units.METRES[named[1]])._replace(facing=found.facing)
    return found


def _from_table(path: Path) -> Located:
    lines = _QUOTED.sub(lambda cell: " ".join(cell[0].split()), text.read_text(path)).splitlines()
    separator = text.find_separator(lines, holds_number)
    return from_rows(text.split(lines, separator), separator)


def _sheets(path: Path) -> dict[str, list[text.Row]]:
    from openpyxl import load_workbook

    def rows(sheet: Any) -> list[text.Row]:
        values = sheet.iter_rows(max_row=_MOST_CELLS, max_col=_MOST_CELLS, values_only=True)
        return text.as_rows(["" if v is None else str(v) for v in row] for row in values)

    with as_damage("workbook"), closing(load_workbook(path, True, data_only=True)) as book:
        return {s.title: rows(s) for s in book.worksheets if s.sheet_state == "visible"}


def _from_workbook(path: Path) -> Located:
    """Of several sheets with numbers, the one whose header names axes."""
    sheets = _sheets(path)
    filled = [title for title, rows in sheets.items() if sum(r.numbers >= 2 for r in rows) >= 2]
    headed = [title for title in filled if any(axes_of(row.cells) for row in sheets[title])]
    if not (titles := headed or filled):
        raise ValueError("no sheet holds positions: give one row of x, y, z for each sensor")
    if len(titles) > 1:
        raise ValueError(f"the sheets {', '.join(titles)} all hold positions: keep one")
    return from_rows([text.Row(0, [f"# {titles[0]}"]), *sheets[titles[0]]], "\t")


def _from_arrays(path: Path) -> Located:
    arrays = CONTAINERS[path.suffix.lower()](path).values()
    tables = [array for array in arrays if len(array.shape) == 2 and 3 in array.shape]
    likely = [array for array in tables if 3 < array.size <= 3 * MAX_SENSORS]
    if len(likely) != 1:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(f"expected one array shaped (sensors, 3) or (3, sensors), not {shapes}")
    values = likely[0].read()
    return Located(values if values.shape[1] == 3 else values.T, False)
