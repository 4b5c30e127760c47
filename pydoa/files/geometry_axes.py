"""What a column's heading says it holds, and how that becomes x, y and z."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pydoa.files.text import is_number, parse_number, words
from pydoa.files.units import METRES

# Each family of names, in order of preference, with the axis and the sign of each name.
# In the earth's frame x is north and y is west.
_FAMILIES = {
    "letters": {"x": (0, 1), "y": (1, 1), "z": (2, 1)},
    "vehicle": {"forward": (0, 1), "aft": (0, -1), "port": (1, 1), "starboard": (1, -1)},
    "compass": {"north": (0, 1), "south": (0, -1), "west": (1, 1), "east": (1, -1)},
    "globe": {"latitude": (0, 1), "longitude": (1, 1)},
    "vertical": {"up": (2, 1), "down": (2, -1)},
}
_SYNONYMS = {
    word: name
    for name, others in {
        "forward": "fwd fore",
        "port": "left",
        "starboard": "stbd right",
        "north": "northing",
        "east": "easting",
        "latitude": "lat",
        "longitude": "lon long lng",
        "up": "height alt altitude elev elevation",
        "down": "depth",
    }.items()
    for word in others.split()
}
_NAMES = {name: place for family in _FAMILIES.values() for name, place in family.items()}
_FILLER = {"pos", "position", "coord", "coordinate", "offset", "axis", "positive", "local"}
_FILLER |= {"sensor", "mic", "hydrophone", "element", "deg", "degrees", "dd", "wgs84", "utm"}
# A letter's own direction is forward, left or up. These turn it round.
_REVERSED = {("x", "aft"), ("y", "starboard"), ("y", "east"), ("z", "down")}
_KEPT = {("x", "forward"), ("y", "port"), ("z", "up")}
_KEPT |= {("x", "north"), ("y", "west"), ("x", "east"), ("y", "north")}
_INITIALS = {"e": "east", "n": "north", "u": "up", "d": "down"}
_INITIAL = re.compile(r"^\W*([enud])(?![a-z])")
_ANGLE = re.compile(
    r"(-?)(\d+(?:[.,]\d+)?)[°º ]*(?:(\d+(?:[.,]\d+)?)['′’ ]*(?:(\d+(?:[.,]\d+)?)[\"″”' ]*)?)?"
)


class Axis(NamedTuple):
    family: str
    along: int  # 0 for x, 1 for y or 2 for z
    sign: int
    unit: str | None


def axis_of(heading: str) -> Axis | None:
    """For a heading such as "X", "pos_x", "x [mm]", "z (down)", "Depth (m)" or "lat"."""
    found = [_SYNONYMS.get(word, word) for word in words(heading) if word not in _FILLER]
    unit = next((word for word in reversed(found) if word in METRES), None)
    names = [word for word in found if word not in METRES]
    if names[:1] in (["latitude"], ["longitude"]) and names[1:] in (["n"], ["e"]):
        names = names[:1]
    pair = tuple(sorted(names, key=len))
    if not (len(names) == 1 and names[0] in _NAMES) and pair not in _REVERSED | _KEPT:
        return None
    family = next(key for key, members in _FAMILIES.items() if pair[0] in members)
    index, sign = _NAMES[pair[0]]
    return Axis(family, index, -1 if pair in _REVERSED else sign, unit)


def axes_of(headings: list[str]) -> dict[int, Axis]:
    """The columns that a header names, or none if these cells are no header."""
    if {"e", "n"} <= {word for cell in headings for word in words(cell)[:1]}:
        headings = [_INITIAL.sub(lambda m: _INITIALS[m[1]], cell.lower()) for cell in headings]
    named = {n: axis for n, cell in enumerate(headings) if (axis := axis_of(cell))}
    for family in _FAMILIES:
        chosen = {n: axis for n, axis in named.items() if axis.family == family}
        if chosen and not any(axis.along == 2 for axis in chosen.values()):
            chosen |= dict([(n, axis) for n, axis in named.items() if axis.along == 2][:1])
        if len({axis.along for axis in chosen.values()}) >= 2:
            return chosen
    return {}


def degrees(cell: str) -> float | None:
    """As 51.5, 51.5 N, N51 30.0 or 51°30'00"N."""
    if is_number(cell):
        return parse_number(cell)
    if not (match := _ANGLE.fullmatch(cell.strip("NSEW "))):
        return None
    minus, *parts = match.groups()
    size = sum(parse_number(part or "0") / 60**n for n, part in enumerate(parts))
    return -size if minus or set(cell) & set("SW") else size


def from_globe(places: NDArray[np.float64]) -> NDArray[np.float64]:
    """From latitude, longitude and height on WGS 84 to north, west and up from their middle."""
    import pymap3d

    latitude, longitude, height = places.T
    if abs(latitude).max() > 90 or abs(longitude).max() > 360:
        raise ValueError("latitudes lie within ±90 degrees, and longitudes within ±360")
    middle = np.degrees(np.angle(np.exp(1j * np.radians(longitude)).mean()))
    east, north, up = pymap3d.geodetic2enu(latitude, longitude, height, latitude.mean(), middle, 0)
    return np.column_stack([north, -east, up])


def question_degrees(positions: NDArray[np.float64]) -> None:
    """Refuses bare numbers that lie as a site's latitudes and longitudes do: close together, far
    from zero, and to many decimals."""
    level = positions[:, :2]
    offset, spread = abs(level).max(), np.ptp(level, axis=0).max()
    is_fine = abs(level - level.round(3)).max() > 1e-9
    if is_fine and 0 < 200 * spread < offset <= 360 and spread < 0.5 and abs(level[0]).min() <= 90:
        raise ValueError(
            "these numbers look like degrees: head the columns latitude, longitude and height, "
            'or else state their unit, as in "x (m)"'
        )
