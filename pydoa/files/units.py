"""Units of length, wherever a file states them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from pydoa.files.text import words

METRES = {
    name: metres
    for names, metres in [
        ("m metre metres meter meters", 1.0),
        ("dm decimetre decimetres decimeter decimeters", 0.1),
        ("cm centimetre centimetres centimeter centimeters zentimeter", 0.01),
        ("mm millimetre millimetres millimeter millimeters", 0.001),
        ("um micrometre micrometres micrometer micrometers micron microns", 1e-6),
        ("km kilometre kilometres kilometer kilometers", 1000.0),
        ("in inch inches", 0.0254),
        ("ft foot feet", 0.3048),
    ]
    for name in names.split()
}
_UNREAD = re.compile(r"(?:\bin |[(\[])(wavelengths?|λ|lambda|yd|yards?|mils?|fathoms)\b", re.I)
# A unit right after a number belongs to that number, and one in a ratio to another quantity.
_QUANTITY = re.compile(r"\d[ -]?[^\W\d]+\b|\w+ ?/ ?\w+")
_DECLARED = re.compile(r"\bunits?\b\W*[:=,;\t]\W*([^\W\d]+)\W*$", re.IGNORECASE)
_ABOUT_OTHERS = re.compile("depth|cable|wavelength|range|spacing|pitch|radius|diameter|aperture")
_ABOUT_POSITIONS = re.compile(r"position|coordinate|\ball\b|unit|\bx\b")


def metres(unit: Any) -> float:
    names = words(str(unit).replace('"', "in"))
    if len(names) != 1 or names[0] not in METRES:
        raise ValueError(f"the unit {unit!r} is unknown: use m, cm, mm, µm, km, in or ft")
    return METRES[names[0]]


def _named_in(note: str) -> set[float]:
    if declared := _DECLARED.search(note):
        return {metres(declared[1])}
    # "Radius (cm), 5" gives the unit of the radius.
    about = _QUANTITY.sub(" ", note.replace("_", " "))
    if unread := _UNREAD.search(note):
        metres(unread[1])
    if (
        _ABOUT_OTHERS.search(note.lower())
        and about == note
        and not _ABOUT_POSITIONS.search(note.lower())
    ):
        return set()
    found = words(about)
    # The shortest names are also a preposition and an initial.
    marked = re.findall(r"(?:\bin +|\bunits?\W+|[(\[]|^\W*)(m|in)\b\.? *(?:[)\],;.]|$)", note, re.I)
    marked += re.findall(r"\bin (m)\b(?![/.-])", note)
    return {METRES[w] for w in found if w in METRES and w not in ("m", "in")} | {
        METRES[w.lower()] for w in marked
    }


def stated_in(notes: Iterable[str]) -> float | None:
    """The metres in the unit that titles and comments name, as in "Positions in cm"."""
    named = {note: units for note in notes if (units := _named_in(note))}
    units = set().union(*named.values())
    if len(units) > 1:
        raise ValueError(
            f"{' and '.join(map(repr, named))}: that is more than one unit. "
            'State it in the header, as in "x (mm)"'
        )
    return units.pop() if units else None
