"""Sensor positions in JSON and in acoular's XML."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydoa.files import units
from pydoa.files.geometry_axes import axis_of
from pydoa.files.geometry_columns import Body, Located, holds_number
from pydoa.files.text import Row, is_number, json_number, read_json, read_text, words

_UNIT_KEYS = "unit", "units"
_ABOUT_THE_FILE = re.compile("meta|info|about|header")


def _lower_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}


def _notes(fields: dict[str, Any]) -> list[str]:
    """The unit, or else the text that may state it."""
    for key, value in list(fields.items()):
        if isinstance(value, dict) and _ABOUT_THE_FILE.search(key):
            fields = _lower_keys(value) | fields
    for key in _UNIT_KEYS:
        if fields.get(key) is not None:
            units.metres(fields[key])
            return [f"unit: {fields[key]}"]
    return [f"{key}: {value}" for key, value in fields.items() if isinstance(value, str)]


def _point(value: Any, name: str) -> list[float]:
    if isinstance(value, dict):
        value = [_lower_keys(value).get(axis) for axis in "xyz"]
    if not isinstance(value, list) or len(value) != 3:
        raise ValueError(f"{name} must be [x, y, z], or an object with those keys")
    return [json_number(v, f"{axis} of {name}") for axis, v in zip("xyz", value, strict=True)]


def _located(sensors: list[Any], notes: list[str]) -> Located:
    """Each is [x, y, z], or an object whose keys read as a table's headings."""
    if not sensors or not all(isinstance(sensor, dict) for sensor in sensors):
        points = [_point(sensor, f"sensor {n}") for n, sensor in enumerate(sensors)]
        return Located.scaled(points, units.stated_in(notes))
    sensors = list(map(_lower_keys, sensors))
    axes = list({key: None for sensor in sensors for key in sensor if axis_of(key)})
    if len(axes) < 2:
        raise ValueError("each sensor must be [x, y, z], or an object with those keys")
    keys, rows = [*axes, *(key for key in _UNIT_KEYS if key in sensors[0])], []
    for n, sensor in enumerate(sensors):
        rows.append(Row(n + 1, [str(sensor.get(key, "")).strip() for key in keys]))
        for key, cell in zip(axes, rows[-1].cells, strict=False):
            if is_number(cell) or not holds_number(cell):  # the rest have a unit, or are angles
                json_number(sensor.get(key), f"{key} of sensor {n}")
    return Body(rows, notes, "\t").under(Row(0, keys))


def from_xml(path: Path) -> Located:
    text = read_text(path)
    if "<!ENTITY" in text:
        raise ValueError("XML that declares entities is not read")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"this is not valid XML: {error}") from None
    if not (sensors := [element.attrib for element in root.iter("pos")]):
        raise ValueError('expected a <pos x="" y="" z=""/> for each sensor')
    return _located(
        sensors, re.findall(r"(?s)<!--(.*?)-->", text) + _notes(_lower_keys(root.attrib))
    )


def _sensors(fields: dict[str, Any]) -> tuple[Any, list[str]]:
    """The list of them, and the unit if its key has one, as "positions_mm" does."""
    for name in "positions", "sensors":
        for key, value in fields.items():
            match words(key):
                case [first, *unit] if first == name and set(unit) <= set(units.METRES):
                    return value, [f"unit: {word}" for word in unit]
    columns = {
        key: value for key, value in fields.items() if axis_of(key) and isinstance(value, list)
    }
    if len(set(map(len, columns.values()))) > 1:
        raise ValueError(f"the lists {', '.join(columns)} differ in length")
    points = zip(*columns.values(), strict=True)
    return [dict(zip(columns, point, strict=True)) for point in points] or None, []


def from_json(path: Path) -> Located:
    document = read_json(path)
    fields = _lower_keys(document) if isinstance(document, dict) else {"positions": document}
    sensors, unit = _sensors(fields)
    if not isinstance(sensors, list):
        raise ValueError('expected {"positions": [[x, y, z], ...]}')
    facing = None if fields.get("facing") is None else _point(fields["facing"], "facing")
    return _located(sensors, unit or _notes(fields))._replace(facing=facing)
