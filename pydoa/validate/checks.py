"""The outcome of a check, and its forms for people and for CI."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree


@dataclass(frozen=True)
class Check:
    group: str
    name: str
    deviation: float = 0.0  # the worst one; NaN fails
    tolerance: float = 0.0
    unit: str = ""
    error: str | None = None  # why there is no deviation to give
    skipped: str | None = None  # why the check does not apply

    @property
    def passed(self) -> bool:
        return not self.error and self.deviation <= self.tolerance

    @property
    def outcome(self) -> str:
        figures = f"{self.deviation:9.2g} {self.tolerance:9.2g}  {self.unit}"
        return self.error or self.skipped or figures

    def __str__(self) -> str:
        verdict = "skip" if self.skipped else "ok" if self.passed else "MISS"
        return f"{verdict:4}  {self.group:26} {self.name:13} {self.outcome}".rstrip()


HEADER = f"{'':4}  {'check':40} {'worst':>9} tolerance"


def junit(checks: Sequence[Check], target: str) -> bytes:
    suite = ElementTree.Element(
        "testsuite",
        name=f"pydoa validate: {_printable(target)}",
        tests=str(len(checks)),
        failures=str(sum(not check.passed for check in checks)),
        errors="0",
        skipped=str(sum(bool(check.skipped) for check in checks)),
    )
    for check in checks:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_printable(check.group), name=check.name
        )
        figures = f"worst {check.deviation:.3g}, tolerance {check.tolerance:.3g} ({check.unit})"
        text = _printable(check.error or check.skipped or figures)
        if check.skipped or not check.passed:
            ElementTree.SubElement(case, "skipped" if check.skipped else "failure", message=text)
        else:
            ElementTree.SubElement(case, "system-out").text = text
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "utf-8", xml_declaration=True)


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(character if character.isprintable() else "?" for character in text)
