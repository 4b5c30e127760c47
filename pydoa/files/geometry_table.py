"""Which rows of a text table or a sheet are its header, its sensors and its notes."""

from __future__ import annotations

import re

from pydoa.files import units
from pydoa.files.geometry_axes import axes_of, axis_of
from pydoa.files.geometry_columns import NAME_THEM, Body, Located, holds_number
from pydoa.files.text import Row, is_summary, join_heading, words

_CORNER = {"sensor", "name", "position", "positions", "unit", "units"}
_UNNAMED = re.compile(r"(v|var|col|column) ?\d", re.IGNORECASE)  # as R and MATLAB head columns


def _numbers(row: Row) -> int:
    return sum(map(holds_number, row.cells))


def _is_comment(row: Row) -> bool:
    # "#3" may be a sensor's name, and "#N/A" is a spreadsheet's error.
    named = re.fullmatch(r"#(\d+|[A-Z/0]+[!?]?)", row[0]) and row.numbers >= 2
    return row[0].startswith(("#", "%", "//", "```")) and not named


def _is_footnote(row: Row, separator: str) -> bool:
    is_prose = len(row.cells) == 1 or separator == " " or "unit" in row[0].lower()
    return is_prose and _numbers(row) < 2 and not re.match(r"[-+.\d]", row[0])


def _turned(rows: list[Row]) -> list[Row]:
    """If there is a row for each axis, those rows become columns."""
    labelled = [row for row in rows if axis_of(row[0]) and row.numbers >= 2]
    axes = axes_of([row[0] for row in labelled]).values()
    # Sensors may be called north and east, or port and starboard.
    are_sensors = all(r.numbers == 3 for r in labelled) and all(a.family != "letters" for a in axes)
    if not axes or are_sensors or any(axes_of(row.cells) for row in rows):
        return rows
    notes = [Row(row.line, ["#", *row.cells]) for row in rows if row not in labelled]
    width = max(len(row.cells) for row in labelled)
    return notes + [Row(labelled[0].line, [row[n] for row in labelled]) for n in range(width)]


def _find_header(rows: list[Row], first: int) -> int | None:
    """Of titles that name axes, the last is the header. A comment is one only above the numbers."""
    naming = [n for n, row in enumerate(rows) if axes_of(row.cells)]
    naming = [n for n in naming if not _is_comment(rows[n])] or [n for n in naming if n < first]
    return max((n for n in naming if n < first), default=min(naming, default=None))


def _as_header(row: Row, width: int, separator: str) -> tuple[Row, str]:
    """The headings, and the words beside them, as in "# positions x y z in mm"."""
    cells = join_heading(row.cells) if separator == " " else row.cells
    if separator == " " and len(cells) > width == len(axes := axes_of(cells)):
        beside = [cell for n, cell in enumerate(cells) if n not in axes]
        return Row(row.line, [cells[n] for n in sorted(axes)]), " ".join(beside)
    # The corner heads the sensors' names, and may hold the unit of the whole table.
    corner = [cell for cell in cells[:1] if set(words(cell)) <= {*units.METRES, *_CORNER}]
    return Row(row.line, cells), " ".join(corner + cells[width:])


def from_rows(rows: list[Row], separator: str) -> Located:
    rows = _turned(rows)
    is_sensor = [_numbers(row) >= 2 and not _is_comment(row) for row in rows]
    first = is_sensor.index(True) if any(is_sensor) else 0
    header = _find_header(rows, first)
    below = rows[first if header is None else header + 1 :]
    body = [row for row in below if not _is_comment(row) and not any(map(is_summary, row.cells))]
    while body and _is_footnote(body[-1], separator):
        body.pop()
    if not any(_numbers(row) >= 2 for row in body):
        raise ValueError("no positions found: give one row of x, y, z for each sensor")

    used, width = set(map(id, body)), max(len(row.cells) for row in body)
    others = [row for n, row in enumerate(rows) if id(row) not in used and n != header]
    notes = [(" " if separator == " " else ", ").join(row.cells) for row in others]
    if header is not None:
        headings, beside = _as_header(rows[header], width, separator)
        return Body(body, [*notes, beside], separator).under(headings)

    # A title with as many cells as the rows have is a header that was not understood.
    title = next((row for row in reversed(rows[:first]) if not _is_comment(row)), Row(0, []))
    is_prose = separator == " " and units.stated_in([" ".join(title.cells)])
    is_generic = all(map(_UNNAMED.fullmatch, title.cells[-3:]))
    if len(title.cells) == width and not is_prose and not is_generic:
        raise ValueError(f"line {title.line} must {NAME_THEM}, not {', '.join(title.cells)}")
    return Body(body, notes, separator).bare()
