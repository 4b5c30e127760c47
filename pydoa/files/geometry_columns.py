"""Positions from the rows of a table that are its sensors."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pydoa.files import units
from pydoa.files.geometry_axes import Axis, axes_of, axis_of, degrees, from_globe
from pydoa.files.text import Row, decimal_mark, is_number, not_a_number, parse_number, words

NAME_THEM = "name the columns x, y and z (forward, left and up)"

_NUMBERING = {"channel", "ch", "sensor", "index", "id", "no", "n", "element", "mic", "hydrophone"}
_WITH_UNIT = re.compile(r"(.*\d\.?) ?([^\W\d_]+)")

Values = NDArray[np.float64]


class Located(NamedTuple):
    positions: Values  # in metres
    has_unit: bool  # whether the source states one
    facing: list[float] | None = None

    @classmethod
    def scaled(cls, positions: ArrayLike, metres: float | None) -> Located:
        """From positions in a unit of so many metres, if that is known."""
        return cls(np.multiply(positions, metres or 1.0), metres is not None)


def _length(cell: str) -> tuple[str, str | None]:
    """The number in a cell such as "12.5" or "12.5 mm", and its unit."""
    match = _WITH_UNIT.fullmatch(cell)
    is_length = match and is_number(match[1]) and words(match[2])[0] in units.METRES
    return (match[1], match[2]) if match and is_length else (cell, None)


def holds_number(cell: str) -> bool:
    is_angle = re.search(r"[°º]|\d ?[NSEW]$", cell) and degrees(cell) is not None
    return is_number(_length(cell)[0]) or bool(is_angle)


def _whole_numbers(cells: list[str]) -> list[float]:
    """Or none, unless all of them are."""
    numbers = [parse_number(cell) for cell in cells if is_number(cell)]
    return numbers if len(numbers) == len(cells) and all(map(float.is_integer, numbers)) else []


def _ascends(cells: list[str]) -> bool:
    numbers = _whole_numbers(cells)
    return bool(numbers) and numbers == sorted(set(numbers))


def _counts_up(cells: list[str]) -> bool:
    """Whether these are 0, 1, 2 and so on, or 1, 2, 3."""
    return _whole_numbers(cells) in (list(range(len(cells))), list(range(1, len(cells) + 1)))


@dataclass
class Body:
    rows: list[Row]
    notes: list[str]  # the text around them, which may state the unit
    separator: str

    def under(self, header: Row) -> Located:
        axes = axes_of(header.cells)
        named = [axis.along for axis in axes.values()]
        if not axes:
            raise ValueError(f"{NAME_THEM}, not {', '.join(header.cells)}")
        if len(set(named)) < len(named):
            raise ValueError(f"line {header.line} names an axis twice")
        angles = [n for n, axis in axes.items() if axis.family == "globe"]
        columns = {header[n].lstrip("#% "): n for n in axes if n not in angles}
        stated = [axes[n].unit for n in columns.values()]
        if not any(map(holds_number, (top := self.rows[0]).cells)) and any(top[n] for n in axes):
            stated = [axes[n].unit if top[n] in ("", "-") else top[n] for n in columns.values()]
            del self.rows[0]  # a row of units
        if not angles:
            self._drop_totals(columns)
        by_row = self._check_other_columns(header, axes)

        values, scales = self._lengths(columns)
        for row, column in np.argwhere(np.isnan(scales)):
            if unit := by_row[row] or stated[column]:
                scales[row, column] = units.metres(unit)
        lengths, has_unit, _ = self._in_metres(values, scales)
        positions = np.zeros((len(self.rows), 3))
        for n, along in zip(columns.values(), lengths.T, strict=True):
            positions[:, axes[n].along] += axes[n].sign * along
        for n in angles:
            if bad := [row for row in self.rows if degrees(row[n]) is None]:
                raise not_a_number(bad[0], n, header[n])
            positions[:, axes[n].along] = [degrees(row[n]) for row in self.rows]
        for axis in sorted(set("xyz") - {"xyz"[along] for along in named}):
            warnings.warn(f"the geometry has no column {axis}, which is taken as 0", stacklevel=1)
        return Located(from_globe(positions), True) if angles else Located(positions, has_unit)

    def bare(self) -> Located:
        """With no header, the columns are x, y and z, perhaps after names or numbers."""
        self._drop_column_numbers()
        rows, width = self.rows, max(len(row.cells) for row in self.rows)
        columns = [n for n in range(width) if any(holds_number(row[n]) for row in rows)]
        leading = [row[columns[0]] for row in rows if row[columns[0]]]
        distinct = {tuple(row[n] for n in columns[1:]) for row in rows}
        if len(columns) == 3 and _counts_up(leading) and len(distinct) == len(rows):
            raise ValueError(f"the first column could be x, or the sensors' numbers: {NAME_THEM}")
        if (len(columns) == 4 and _ascends(leading)) or (len(columns) > 4 and _counts_up(leading)):
            del columns[0]
        if len(rows) == 3 and len(columns) > 3:  # a row for each axis
            self.rows = [Row(rows[0].line, [row[n] for row in rows]) for n in columns]
            columns = [0, 1, 2]
        if len(columns) != 3:
            raise ValueError(f"there are {len(columns)} columns of numbers: {NAME_THEM}")
        named = dict(zip("xyz", columns, strict=True))
        self._drop_totals(named)
        return self._in_metres(*self._lengths(named))

    def _drop_column_numbers(self) -> None:
        """pandas heads columns 0, 1, 2, and writes every other number with a decimal mark."""
        top, *others = self.rows
        cells = [cell for cell in top.cells if cell]
        if (
            len(others) < 2
            or len(cells) < 3
            or not ("".join(cells).isdecimal() and _counts_up(cells))
        ):
            return
        below = [cell for row in others for cell in row.cells[-len(cells) :]]
        if (others[0][0] and not top[0]) or not any(cell.lstrip("-").isdecimal() for cell in below):
            self.rows = others
        elif len(cells) == 3:
            raise ValueError(
                f"line {top.line} could be a sensor, or the columns' numbers: {NAME_THEM}"
            )

    def _drop_totals(self, columns: dict[str, int]) -> None:
        """A last row that has no name is told by its values."""
        *others, last = self.rows
        if len(others) < 2 or not all(
            holds_number(r[n]) for r in self.rows for n in columns.values()
        ):
            return
        values, _ = self._lengths(columns)
        rest, own = values[:-1], values[-1]
        slack = 1e-3 * np.ptp(rest, axis=0).max()
        is_sum, is_mean = (
            np.allclose(own, total, 0, slack) for total in (rest.sum(0), rest.mean(0))
        )
        labels = [n for n in range(min(columns.values())) if all(row[n] for row in others)]
        is_outside = (own > rest.max(0) + slack).any() or (own < rest.min(0) - slack).any()
        if labels and not any(last[n] for n in labels) and (is_sum or is_mean):
            self.rows = others
        elif not labels and is_sum and is_outside and len(others) >= 4:
            raise ValueError(
                f"line {last.line} is the sum of the rows above it: delete it or, if it is a "
                "sensor, give the rows a first column of names"
            )

    def _check_other_columns(self, header: Row, axes: dict[int, Axis]) -> list[str]:
        """Gives each row's own unit, which is empty unless there is a column of them."""
        found = [""] * len(self.rows)
        for row in self.rows:
            if any(map(is_number, row.cells[len(header.cells) :])):
                raise ValueError(
                    f"line {row.line} has more values than line {header.line} has names: "
                    "with decimal commas, separate the columns by semicolons"
                )
        for column in set(range(len(header.cells))) - set(axes):
            name, cells = header[column], [row[column] for row in self.rows]
            if set(words(name)) <= _NUMBERING and all(cell.isdecimal() for cell in cells):
                if not _ascends(cells):
                    raise ValueError(
                        f"the rows are not in the order of the column {name!r}: "
                        "sort them, since the first row is the recording's first channel"
                    )
            elif {"unit", "units"} & set(words(name)):
                found = cells
            elif len(axes) < 3 and any(map(is_number, cells)) and not axis_of(name):
                raise ValueError(f"line {header.line} must name x, y and z: what is {name!r}?")
        return found

    def _lengths(self, columns: dict[str, int]) -> tuple[Values, Values]:
        """The numbers in the named columns, and the metres in each one's own unit or else NaN."""
        for row in self.rows:
            for name, column in columns.items():
                if not is_number(_length(row[column])[0]):
                    raise not_a_number(row, column, name)
        cells = [(row.line, *_length(row[n])) for row in self.rows for n in columns.values()]
        decimal_mark([(line, number) for line, number, _ in cells], self.separator)
        values = [parse_number(number) for _, number, _ in cells]
        scales = [units.metres(unit) if unit else np.nan for *_, unit in cells]
        shape = len(self.rows), len(columns)
        return np.reshape(values, shape), np.reshape(scales, shape)

    def _in_metres(self, values: Values, scales: Values) -> Located:
        """A value with no unit takes the one that the others share, or else that of the notes."""
        stated = set(scales[~np.isnan(scales)])
        if len(stated) > 1 and values[np.isnan(scales)].any():
            raise ValueError("the table mixes units, so each column must state its own")
        common = min(stated) if stated else units.stated_in(self.notes)
        return Located(values * np.where(np.isnan(scales), common or 1, scales), common is not None)
