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
_STATE_IT = 'State it in the header, as in "x (mm)"'
_UNREAD = re.compile(r"(?:\bin |[(\[])(wavelengths?|λ|lambda|yd|yards?|mils?|fathoms)\b", re.I)
# A unit right after a number belongs to that number, and one in a ratio to another quantity.
_QUANTITY = re.compile(r"\d[ -]?(?!in \w)[^\W\d]+\b|\w+ ?/ ?\w+")
_DECLARED = re.compile(r"(?:^\W*|\w\W+)units?\b\W*[:=,;\t]\W*([^\W\d]+)\W*$", re.IGNORECASE)
# The shortest names are also a preposition and an initial, so they count only at a phrase's end.
_MARKED = re.compile(
    r"(?:\b(?:in|are|units?)\W+|[(\[]|[:=] *|^\W*(?=\w+\W*$))"
    r"(?=((?:in|m)(?=\.? *(?:[)\],;.]|$))|(?-i:m)(?= )|(?!in\b|m\b)[^\W\d]+)\b)",
    re.IGNORECASE,
)
_ABOUT_OTHERS = re.compile("depth|cable|wavelength|range|spacing|pitch|radius|diameter|aperture")
_ABOUT_POSITIONS = re.compile(r"position|coordinate|dimension|offset|\ball\b|unit|\bx\b")


def metres(unit: Any) -> float:
    names = words(str(unit).replace('"', "in"))
    if len(names) != 1 or names[0] not in METRES:
        raise ValueError(f"the unit {unit!r} is unknown: use m, cm, mm, µm, km, in or ft")
    return METRES[names[0]]


def _named_in(note: str) -> set[float]:
    if declared := _DECLARED.search(note) or _UNREAD.search(note):
        return {1.0 if declared[1] == "SI" else metres(declared[1])}
    text = _QUANTITY.sub(" ", note.replace("_", " "))
    is_about_positions = _ABOUT_POSITIONS.search(text.lower())
    is_about_others = not is_about_positions and _ABOUT_OTHERS.search(text.lower())
    if is_about_others and re.search(r"\d", text):
        return set()  # as in "Radius (cm), 5"
    named = words(" ".join(_MARKED.findall(text)))
    named += [word for word in words(text) if word not in ("m", "in") and is_about_positions]
    found = {METRES[word] for word in named if word in METRES}
    if (found and is_about_others) or (not found and re.search(r"\b[cm]m\b(?![-.]\w)", text)):
        raise ValueError(f"{note!r} may or may not give the positions' unit. {_STATE_IT}")
    return found


def stated_in(notes: Iterable[str]) -> float | None:
    """The metres in the unit that titles and comments name, as in "Positions in cm"."""
    named = {note: units for note in notes if (units := _named_in(note))}
    units = set().union(*named.values())
    if len(units) > 1:
        raise ValueError(
            f"{' and '.join(map(repr, named))}: that is more than one unit. {_STATE_IT}"
        )
    return units.pop() if units else None
