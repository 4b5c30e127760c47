import csv
import math

import pytest

from pydoa import Array, Estimator
from pydoa._native import ffi, lib
from pydoa.cli import formats
from pydoa.export import header
from pydoa.report import Report
from pydoa.settings import Settings

LINE = Array.ula(4, 0.5)


def test_every_format_carries_ranges_echoes_and_a_short_search():
    report = Report.of(0, None)
    result = report.to_c().result
    result.count, result.cut_short = 2, 1
    result.sources[0] = {"range": 12.5, "range_std": 0.25, "echo_of": -1}
    result.sources[1] = {"range": math.inf, "range_std": math.inf, "echo_of": 0}
    assert report.sources.cut_short and report.sources.echo_of.tolist() == [-1, 0]
    assert report.sources.range.tolist() == [12.5, math.inf]

    record = formats.as_record(report, None, False)
    near, echo = record["sources"]
    assert (near["range"], near["range_std"], echo["echo_of"]) == (12.5, 0.25, 0)
    assert record["cut_short"] and "echo_of" not in near and "range" not in echo
    rows = csv.reader(formats.Csv(set())(record).splitlines())
    assert [row[-4:] for row in rows] == [["12.5", "0.25", "", "True"], ["", "", "0", "True"]]
    first, second = formats.Table(set())(record).splitlines()
    assert "range 12.50 +- 0.25 m" in first and "echo of source 0  cut short" in second


def test_the_effort_is_exported():
    assert ".effort = 2.5f" in header(Settings(LINE, wavelength=1, effort=2.5))


@pytest.mark.parametrize("effort", [-1, math.inf, math.nan])
def test_a_bad_effort_is_refused_by_python_and_by_c(effort):
    with pytest.raises(ValueError, match="effort"):
        Estimator(LINE, wavelength=1, effort=effort)
    config, sizes = Settings(LINE, wavelength=1).to_c(), ffi.new("size_t[2]")
    config.effort = effort
    assert lib.doa_estimator_size(config, sizes, sizes + 1) != lib.DOA_OK
