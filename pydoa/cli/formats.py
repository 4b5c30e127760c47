"""Reports as text: a table for people, and CSV, JSON and NMEA for programs."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Callable, Iterator
from typing import Any

from pydoa.report import Report
from pydoa.results import Sources

Record = dict[str, Any]

_ALIASES_SHOWN = 3  # in the table; CSV and JSON list all

# The table's columns: a key, its heading, and the width and format of its values.
_TABLE = [
    ("frame", "frame", 6, "d"),
    ("time", "time s", 11, ".4f"),
    ("azimuth", "azimuth", 8, ".2f"),
    ("azimuth_std", "+-", 6, ".2f"),
    ("elevation", "elevation", 10, ".2f"),
    ("elevation_std", "+-", 6, ".2f"),
    ("power_db", "power dB", 9, ".1f"),
    ("snr_db", "SNR dB", 7, ".1f"),
    ("fit", "fit", 5, ".0%"),
    ("track", "track", 6, "d"),
    ("track_azimuth", "azimuth", 8, ".2f"),
    ("track_elevation", "elevation", 10, ".2f"),
]


def _number(value: float | None, steps: float = 1e5) -> float | None:
    """Rounded to so many steps in a unit, or None for NaN."""
    return round(value * steps) / steps if value is not None and math.isfinite(value) else None


def _decibels(power: float) -> float | None:
    return _number(10 * math.log10(power), 1e3) if power > 0 else None


def _angles(of: Any) -> Record:
    return {
        "azimuth": _number(of.azimuth),
        "elevation": _number(of.elevation),
        "azimuth_std": _number(of.azimuth_std),
        "elevation_std": _number(of.elevation_std),
    }


def _source(source: Any) -> Record:
    record = _angles(source) | {"power_db": _decibels(source.power)}
    if math.isfinite(source.range):
        record |= {"range": _number(source.range), "range_std": _number(source.range_std)}
    if source.echo_of >= 0:
        record["echo_of"] = source.echo_of
    return record


def as_record(report: Report, aliases: Callable[[Sources], list[Any]], tracked: bool) -> Record:
    """A report as JSON has it. The other formats but NMEA are made from this."""
    record: Record = {"frame": report.frame, "time": _number(report.time, 1e7), "sources": []}
    if report.error:
        record["error"] = report.error
    else:
        result, found = report.to_c().result, report.sources  # the struct is faster than arrays
        sources = list(result.sources[0 : result.count])
        record["sources"] = list(map(_source, sources))
        if any(source.alias_count for source in sources):
            for source, others in zip(record["sources"], aliases(found), strict=True):
                source["aliases"] = [
                    {"azimuth": _number(azimuth), "elevation": _number(elevation)}
                    for azimuth, elevation in others.tolist()
                ]
        record |= {"noise_db": _decibels(result.noise_power), "fit": _number(result.fit)}
        record |= {name: list(v) for name in ("dead", "clipped") if (v := getattr(found, name))}
        if result.misfit:
            record |= {"misfit": found.misfit, "suspects": list(found.suspects)}
        if result.cut_short:
            record["cut_short"] = True
    if report.snr_db is not None:
        record["snr_db"] = _number(report.snr_db, 1e2)
    if tracked:
        record["tracks"] = []
        for track in report.tracks:
            rates = {
                key: _number(getattr(track, key)) for key in ("azimuth_rate", "elevation_rate")
            }
            record["tracks"].append({"id": track.id} | _angles(track) | rates)
            if track.source is not None:
                record["sources"][track.source]["track"] = track.id
    return record


def _rows(record: Record) -> Iterator[Record]:
    """One for each source. A frame with none has a row too, so that it is seen."""
    tracks = {track["id"]: track for track in record.get("tracks", ())}
    for source in record["sources"] or [{}]:
        row = record | source
        if track := tracks.get(source.get("track")):
            row |= {"track_azimuth": track["azimuth"], "track_elevation": track["elevation"]}
        yield row


def _alias_text(alias: Record) -> str:
    return "/".join(f"{angle:.1f}" for angle in alias.values() if angle is not None)


def as_json(record: Record) -> str:
    return json.dumps(record) + "\n"


class Table:
    """Fixed columns, so that each line can be written as its frame arrives."""

    def __init__(self, without: set[str]) -> None:
        self.columns = [column for column in _TABLE if column[0] not in without]
        self.header = " ".join(f"{title:>{width}}" for _, title, width, _ in self.columns) + "\n"
        self.file = None

    def __call__(self, record: Record) -> str:
        lines = []
        if record.get("file") != self.file:
            self.file = record["file"]
            lines.append(f"{self.file}:")
        for row in _rows(record):
            cells = [
                ("-" if row.get(key) is None else format(row[key], style)).rjust(width)
                for key, _, width, style in self.columns
            ]
            lines.append(" ".join([*cells, *self._notes(row)]))
        return "\n".join(lines) + "\n"

    @staticmethod
    def _notes(row: Record) -> Iterator[str]:
        if not row["sources"]:
            yield f" {row.get('error', 'no source')}"
        if "range" in row:
            error = "" if row["range_std"] is None else f" +- {row['range_std']:.2f}"
            yield f" range {row['range']:.2f}{error} m"
        if "echo_of" in row:
            yield f" echo of source {row['echo_of']}"
        if "cut_short" in row:
            yield " cut short"
        aliases = row.get("aliases", [])
        yield from (f" or {_alias_text(alias)}" for alias in aliases[:_ALIASES_SHOWN])
        if len(aliases) > _ALIASES_SHOWN:
            yield f" or {len(aliases) - _ALIASES_SHOWN} more"


class Csv:
    def __init__(self, without: set[str]) -> None:
        keys = ["file", *(key for key, *_ in _TABLE), "noise_db", "aliases", "error"]
        keys += ["range", "range_std", "echo_of", "cut_short"]
        # A program that reads by position finds time in its place, even where it is empty.
        self.keys = [key for key in keys if key not in without - {"time"}]
        self.header = ",".join(self.keys) + "\n"

    def __call__(self, record: Record) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for row in _rows(record):
            if "aliases" in row:
                row["aliases"] = " ".join(f"({_alias_text(alias)})" for alias in row["aliases"])
            if row.get("file", "").startswith(tuple("=+-@\t\r")):
                row["file"] = "./" + row["file"]  # the same path, and no spreadsheet's formula
            writer.writerow(map(row.get, self.keys))
        return text.getvalue()
