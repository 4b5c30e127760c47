"""Arrays from a short description, a table, a workbook, an array file, JSON or acoular's XML."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from pydoa.array import MAX_SENSORS, Array
from pydoa.files import containers, text, units
from pydoa.files.geometry_axes import axis_of, question_degrees
from pydoa.files.geometry_columns import holds_number
from pydoa.files.geometry_table import from_rows
from pydoa.files.recording import as_damage, name_of

_DESCRIPTION = re.compile(r"(?:ura:(\d+)x(\d+)|ula:(\d+)):([-+.\de]+) ?([^\W\d]*)")
_QUOTED = re.compile(r'(?<![^,;\t\r\n])"[^"]*"(?![^,;\t\r\n])')  # a cell, which may break its line
_MOST_CELLS = 2 * MAX_SENSORS  # along either side of a sheet


class _Geometry(NamedTuple):
    positions: ArrayLike  # in metres
    has_unit: bool  # whether the source says so
    facing: ArrayLike | None = None


def read_array(
    source: str | Path, wavelength: float | None = None, facing: ArrayLike | None = None
) -> Array:
    """An array from `ura:6x4:0.125`, `ula:16:0.125` or a geometry file.

    Positions that state no unit and look like millimetres are refused: here if the wavelength is
    given, or else by the estimator.
    """
    path = Path(source)
    try:
        if path.exists():
            found = _READERS.get(path.suffix.lower(), _from_table)(path)
            # A name such as array_mm.csv states the unit too.
            last = (text.words(path.stem) or [""])[-1]
            if (
                not found.has_unit
                and last in ("mm", "cm", "inch", "inches")
                and not re.search(r"\d[ _-]?[a-z]+$", path.stem.lower())
            ):
                found = _scaled(found.positions, units.METRES[last], found.facing)
        else:
            found = _from_description(str(source))
        array = Array(found.positions, found.facing if facing is None else facing)
        array.has_unit = found.has_unit
        if not found.has_unit:
            question_degrees(array.positions)
        if wavelength:
            array.question_unit(wavelength)
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None
    return array


def _scaled(
    positions: ArrayLike, metres: float | None, facing: ArrayLike | None = None
) -> _Geometry:
    return _Geometry(np.multiply(positions, metres or 1), metres is not None, facing)


def _from_description(description: str) -> _Geometry:
    if not (match := _DESCRIPTION.fullmatch(description.lower())):
        raise ValueError("no such file, and no description like ura:6x4:0.125 or ula:16:0.125")
    columns, rows, line, spacing, unit = match.groups()
    array = Array.ura(int(columns or line), int(rows or 1), float(spacing))
    return _scaled(array.positions, units.metres(unit) if unit else None)


def _from_table(path: Path) -> _Geometry:
    lines = _QUOTED.sub(lambda cell: " ".join(cell[0].split()), text.read_text(path)).splitlines()
    separator = text.find_separator(lines, holds_number)
    return _Geometry(*from_rows(text.split(lines, separator), separator))


def _from_workbook(path: Path) -> _Geometry:
    import openpyxl

    with (
        as_damage("workbook"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        sheets = {
            sheet.title: text.as_rows(
                ["" if value is None else str(value) for value in row]
                for row in sheet.iter_rows(
                    max_row=_MOST_CELLS, max_col=_MOST_CELLS, values_only=True
                )
            )
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
    tables = {
        title: rows for title, rows in sheets.items() if sum(r.numbers >= 2 for r in rows) >= 2
    }
    found = {}
    for title, rows in tables.items():
        with suppress(*[ValueError] * (len(tables) > 1)):
            found[title] = from_rows([text.Row(0, [f"# {title}"]), *rows], "\t")
    if len(found) != 1:
        raise ValueError(
            f"the sheets {', '.join(found)} all hold positions: keep one"
            if found
            else "no sheet holds positions: give one row of x, y, z for each sensor"
        )
    return _Geometry(*found.popitem()[1])


def _from_arrays(read: Callable[[Path], containers.Variables], path: Path) -> _Geometry:
    arrays = read(path)
    likely = [
        v
        for v in arrays.values()
        if len(v.shape) == 2 and 3 in v.shape and 3 < v.size <= 3 * MAX_SENSORS
    ]
    if len(likely) != 1:
        shapes = ", ".join(str(array.shape) for array in arrays.values())
        raise ValueError(f"expected one array shaped (sensors, 3) or (3, sensors), not {shapes}")
    values = likely[0].read()
    return _Geometry(values if values.shape[1] == 3 else values.T, False)


def _from_xml(path: Path) -> _Geometry:
    content = text.read_text(path)
    if "<!ENTITY" in content:
        raise ValueError("XML that declares entities is not read")
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise ValueError(f"this is not valid XML: {error}") from None
    if not (sensors := [element.attrib for element in root.iter("pos")]):
        raise ValueError('expected a <pos x="" y="" z=""/> for each sensor')
    notes = re.findall(r"(?s)<!--(.*?)-->", content) + _notes(root.attrib)
    return _from_objects(sensors, notes)


def _notes(fields: dict[str, Any]) -> list[str]:
    """What may state a unit: the fields that are text, also within objects such as "metadata"."""
    notes = [f"{key}: {value}" for key, value in fields.items() if isinstance(value, str)]
    return notes + [
        note for value in fields.values() if isinstance(value, dict) for note in _notes(value)
    ]


def _point(value: Any, name: str) -> list[float]:
    if isinstance(value, dict):
        value = [{key.strip().lower(): v for key, v in value.items()}.get(axis) for axis in "xyz"]
    if not isinstance(value, list) or len(value) != 3:
        raise ValueError(f"{name} must be [x, y, z], or an object with those keys")
    return [text.json_number(v, f"{axis} of {name}") for axis, v in zip("xyz", value, strict=True)]


def _from_objects(sensors: list[Any], notes: list[str]) -> _Geometry:
    """Each is [x, y, z], or has keys that read as a table's headings."""
    if not sensors or not all(isinstance(sensor, dict) for sensor in sensors):
        points = [_point(sensor, f"sensor {n}") for n, sensor in enumerate(sensors)]
        return _scaled(points, units.stated_in(notes))
    sensors = [{key.strip().lower(): value for key, value in sensor.items()} for sensor in sensors]
    keys = list(
        {key: 0 for sensor in sensors for key in sensor if axis_of(key) or key in ("unit", "units")}
    )
    rows = [text.Row(0, [f"# {note}"]) for note in notes] + [text.Row(0, keys)]
    rows = [text.Row(-n, row.cells) for n, row in enumerate(rows)]
    for n, sensor in enumerate(sensors):
        for key in filter(axis_of, keys):
            if not re.search(r"\d ?[°º]|\d ?[^\W\deE]+$", str(sensor.get(key))):
                text.json_number(sensor.get(key), f"{key} of sensor {n}")
        rows.append(text.Row(n + 1, [str(sensor.get(key, "")).strip() for key in keys]))
    if len(keys) < 2:
        raise ValueError("each sensor must be [x, y, z], or an object with those keys")
    return _Geometry(*from_rows(rows, "\t"))


def _from_json(path: Path) -> _Geometry:
    document = text.read_json(path)
    fields = (
        {k.strip().lower(): v for k, v in document.items()}
        if isinstance(document, dict)
        else {"positions": document}
    )
    notes, sensors = _notes(fields), None
    for key, value in fields.items():
        if set(text.words(key)) - set(units.METRES) in ({"positions"}, {"sensors"}) and (
            sensors is None or "positions" in key
        ):
            sensors, notes = value, notes + [f"unit: {word}" for word in text.words(key)[1:][-1:]]
    columns = {
        key: value for key, value in fields.items() if axis_of(key) and isinstance(value, list)
    }
    if sensors is None and len(columns) >= 2:
        if len(set(map(len, columns.values()))) > 1:
            raise ValueError(f"the lists {', '.join(columns)} differ in length")
        sensors = [
            dict(zip(columns, point, strict=True)) for point in zip(*columns.values(), strict=True)
        ]
    if not isinstance(sensors, list):
        raise ValueError('expected {"positions": [[x, y, z], ...]}')
    facing = fields.get("facing")
    return _from_objects(sensors, notes)._replace(
        facing=None if facing is None else _point(facing, "facing")
    )


_READERS: dict[str, Callable[[Path], _Geometry]] = {
    ".json": _from_json,
    ".xml": _from_xml,
    **dict.fromkeys([".xlsx", ".xlsm"], _from_workbook),
    ".npy": lambda path: _from_arrays(containers.open_npy, path),
    ".npz": lambda path: _from_arrays(containers.open_npz, path),
    ".mat": lambda path: _from_arrays(containers.open_mat, path),
}
