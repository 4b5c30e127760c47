"""The benchmark runs, and its contenders are set up fairly. No time is asserted."""

import pytest
from click.testing import CliRunner

from tools import benchmark, yardsticks


@pytest.mark.parametrize("make", [yardsticks.make_esprit, yardsticks.make_music])
def test_a_yardstick_is_near_the_bound(make):
    share, _, error, *_ = benchmark.Case().accuracy(make()).split()
    assert share == "100.0%" and 0.9 < float(error) < 1.3


@pytest.mark.slow
def test_every_section_prints_its_table(monkeypatch):
    monkeypatch.setattr(benchmark, "ROUNDS", 1)
    monkeypatch.setattr(benchmark, "SCORED", 10)
    names = [name for name in benchmark.SECTIONS if name not in ("pipeline", "link")]
    printed = CliRunner().invoke(benchmark.main, names, catch_exceptions=False).stdout
    assert printed.count("\n| ---") == len(names)
