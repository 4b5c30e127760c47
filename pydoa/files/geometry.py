"""Arrays from a short description, a table, JSON or acoular's XML."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from pydoa.array import Array
from pydoa.files.text import Row, Table, is_number, json_number, read_json, read_text

# No array is this sparse, while half a wavelength in centimetres reads as 50 wavelengths.
_SUSPECT_SPACING = 20  # wavelengths from a sensor to its nearest neighbour

_METRES = {
    name: metres
    for names, metres in [
        ("m metre metres meter meters", 1.0),
        ("cm centimetre centimetres centimeter centimeters", 0.01),
        ("mm millimetre millimetres millimeter millimeters", 0.001),
        ("km", 1000.0),
        ("in inch inches", 0.0254),
        ("ft feet", 0.3048),
    ]
    for name in names.split()
}
_FILLER = {"pos", "position", "coord", "coordinate", "offset", "axis", "sensor", "mic"}
_NUMBERING = {"channel", "ch", "sensor", "index", "id", "no", "n", "element", "mic", "hydrophone"}
_DESCRIPTION = re.compile(r"(?:ura:(\d+)x(\d+)|ula:(\d+)):([-+.\de]+) ?([a-z]*)")

# Positions, the metres in each column's unit if that is stated, and the facing if it is given.
_Geometry = tuple[Any, Any, Any]


def read_array(
    source: str | Path, wavelength: float | None = None, facing: ArrayLike | None = None
) -> Array:
    """An array from `ura:6x4:0.125`, `ula:16:0.125` or a geometry file.

    With the wavelength, positions that state no unit and look like millimetres are refused.
    """
    path = Path(source)
    readers = {".json": _from_json, ".xml": _from_xml}
    try:
        if path.exists():
            positions, scale, front = readers.get(path.suffix.lower(), _from_table)(path)
        else:
            positions, scale, front = _from_description(str(source))
        metres = np.multiply(positions, 1 if scale is None else scale)
        array = Array(metres, front if facing is None else facing)
        if wavelength and scale is None:
            _question_unit(array, wavelength)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return array


def _question_unit(array: Array, wavelength: float) -> None:
    distances = np.linalg.norm(array.positions[:, None] - array.positions, axis=-1)
    spacing = np.sort(distances)[:, 1].min()
    if spacing > _SUSPECT_SPACING * wavelength:
        raise ValueError(
            f"the closest sensors are {spacing:g} m apart, which is {spacing / wavelength:.0f} "
            "wavelengths. Are the positions in millimetres, or is the frequency or speed wrong? "
            'State the unit, be it mm, cm or m: as "x (mm)" in a header, "unit": "mm" in JSON, '
            "or ula:8:125mm"
        )


def _metres(unit: Any) -> float:
    if (name := str(unit).strip("()[] ").lower()) not in _METRES:
        raise ValueError(f"the unit {unit!r} is unknown: use m, cm, mm, km, in or ft")
    return _METRES[name]


def _from_description(text: str) -> _Geometry:
    if not (match := _DESCRIPTION.fullmatch(text.lower())):
        raise ValueError("no such file, and no description like ura:6x4:0.125 or ula:16:0.125")
    columns, rows, line, spacing, unit = match.groups()
    array = Array.ura(int(columns or line), int(rows or 1), float(spacing))
    return array.positions, _metres(unit) if unit else None, None


def _from_xml(path: Path) -> _Geometry:
    text = read_text(path)
    if "<!ENTITY" in text:
        raise ValueError("XML that declares entities is not read")
    try:
        sensors = [element.attrib for element in ElementTree.fromstring(text).iter("pos")]
    except ElementTree.ParseError as error:
        raise ValueError(f"this is not valid XML: {error}") from None
    if not sensors:
        raise ValueError('expected a <pos x="" y="" z=""/> for each sensor')
    return [_point(sensor, f"sensor {n}") for n, sensor in enumerate(sensors)], None, None


def _lower_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}


def _point(value: Any, name: str) -> list[float]:
    if isinstance(value, dict):
        value = [_lower_keys(value).get(axis) for axis in "xyz"]
    if not isinstance(value, list) or len(value) != 3:
        raise ValueError(f"{name} must be [x, y, z], or an object with those keys")
    return [json_number(v, f"{axis} of {name}") for axis, v in zip("xyz", value, strict=True)]


def _from_json(path: Path) -> _Geometry:
    document = read_json(path)
    fields = _lower_keys(document) if isinstance(document, dict) else {"positions": document}
    sensors = fields.get("positions", fields.get("sensors"))
    if sensors is None and all(isinstance(fields.get(axis), list) for axis in "xyz"):
        if len({len(fields[axis]) for axis in "xyz"}) > 1:
            raise ValueError("the lists x, y and z differ in length")
        sensors = [list(point) for point in zip(*(fields[axis] for axis in "xyz"), strict=True)]
    if not isinstance(sensors, list):
        raise ValueError('expected {"positions": [[x, y, z], ...]}')
    unit, facing = fields.get("unit", fields.get("units")), fields.get("facing")
    return (
        [_point(sensor, f"sensor {n}") for n, sensor in enumerate(sensors)],
        None if unit is None else _metres(unit),
        None if facing is None else _point(facing, "facing"),
    )


def _words(cell: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[XYZ]\b)", " ", cell).lower())


def _axis(cell: str) -> str | None:
    """The axis that a heading such as "X", "pos_x" or "x [mm]" names."""
    rest = [word for word in _words(cell) if word not in _FILLER and word not in _METRES]
    return rest[0] if rest in (["x"], ["y"], ["z"]) else None


def _is_comment(row: Row) -> bool:
    # "#3" may be a sensor's name, and "#N/A" is a spreadsheet's error.
    named = re.fullmatch(r"#(\d+|[A-Z/0]+[!?]?)", row[0]) and row.numbers >= 2
    return row[0].startswith(("#", "%", "//", "```")) and not named


def _from_table(path: Path) -> _Geometry:
    table = Table(path)
    rows = table.rows
    if table.separator == " ":
        rows = [Row(row.line, _join_heading(row.cells)) for row in rows]
    labelled = [row for row in rows if _axis(row[0]) and row.numbers >= 2]
    if len(labelled) >= 2:  # a row for each axis and a column for each sensor
        width = max(len(row.cells) for row in labelled)
        rows = [Row(labelled[0].line, [row[n] for row in labelled]) for n in range(width)]

    header = next((row for row in rows if len(set(map(_axis, row.cells)) - {None}) >= 2), None)
    body = [row for row in rows[rows.index(header) + 1 if header else 0 :] if not _is_comment(row)]
    while body and len(body[-1].cells) == 1 and not re.match(r"[-+.\d]", body[-1][0]):
        body.pop()  # a note below the table
    if not any(row.numbers >= 2 for row in body):
        raise ValueError("no positions found: give one row of x, y, z for each sensor")
    return _with_header(table, header, body) if header else _without_header(table, body)


def _join_heading(cells: list[str]) -> list[str]:
    """Where spaces separate the columns, "# x (m) y (m)" is still two cells."""
    if not any(map(_axis, cells)):
        return cells
    return re.sub(r" (?=[(\[])", "", " ".join(cells)).lstrip("#%").split()


def _with_header(table: Table, header: Row, body: list[Row]) -> _Geometry:
    columns: dict[str, int] = {}
    for column, cell in enumerate(header.cells):
        if (axis := _axis(cell)) and columns.setdefault(axis, column) != column:
            raise ValueError(f"line {header.line} names the column {axis} twice")
    units = [[word for word in _words(header[n]) if word in _METRES] for n in columns.values()]
    if not body[0].numbers and all(body[0][n] for n in columns.values()):  # a row of units
        units = [
            unit if body[0][n] == "-" else [body[0][n]]
            for unit, n in zip(units, columns.values(), strict=True)
        ]
        body = body[1:]
    for row in body:
        if any(map(is_number, row.cells[len(header.cells) :])):
            raise ValueError(
                f"line {row.line} has more values than line {header.line} has names: "
                "with decimal commas, separate the columns by semicolons"
            )

    others = [n for n in range(len(header.cells)) if n not in columns.values()]
    for column in others:
        heading, cells = set(_words(header[column])), [row[column] for row in body]
        if heading <= _NUMBERING and all(cell.isdecimal() for cell in cells):
            if not _ascends(cells):
                raise ValueError(
                    f"the rows are not in the order of the column {header[column]!r}: "
                    "sort them, since the first row is the recording's first channel"
                )
        elif heading & {"unit", "units"} and len(set(cells)) == 1:
            units = [[cells[0]]] * len(columns)
        elif len(columns) < 3 and any(map(is_number, cells)):
            raise ValueError(
                f"line {header.line} must name x, y and z: what is {header[column]!r}?"
            )

    stated = {_metres(unit[-1]) for unit in units if unit}
    if len(stated) > 1 and not all(units):
        raise ValueError(f"line {header.line} mixes units, so each column must state its own")
    common = next(iter(stated), 1.0)
    positions, scale = np.zeros((len(body), 3)), np.ones(3)
    axes = ["xyz".index(axis) for axis in columns]
    positions[:, axes] = table.values(body, columns)
    scale[axes] = [_metres(unit[-1]) if unit else common for unit in units]
    for axis in set("xyz") - set(columns):
        warnings.warn(f"the geometry has no column {axis}, which is taken as 0", stacklevel=1)
    return positions, scale if stated else None, None


def _ascends(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells]
    return numbers == sorted(set(numbers))


def _without_header(table: Table, rows: list[Row]) -> _Geometry:
    first = next(n for n, row in enumerate(rows) if row.numbers >= 2)
    titles, body = rows[:first], rows[first:]
    width = max(len(row.cells) for row in body)
    columns = [n for n in range(width) if any(is_number(row[n]) for row in body)]
    numbering = [row[columns[0]] for row in body]
    if len(columns) == 4 and all(map(str.isdecimal, numbering)) and _ascends(numbering):
        columns = columns[1:]
    if titles and len(titles[-1].cells) == width:  # no title, then, but a header
        raise ValueError(
            f"line {titles[-1].line} must name the columns x, y and z (forward, left and up), "
            f"not {', '.join(titles[-1].cells)}"
        )
    if len(columns) != 3:
        raise ValueError(
            f"there are {len(columns)} columns of numbers: give one row for each sensor, "
            "under a header that names x, y and z"
        )
    return table.values(body, dict(zip("xyz", columns, strict=True))), None, None
