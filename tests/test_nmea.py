from fractions import Fraction

import numpy as np
import pynmea2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pydoa._native import ffi, lib
from pydoa.report import Report
from pydoa.simulate import benchmark
from tools.pipeline_figures import benchmark_pipeline

ANGLES = "azimuth", "elevation", "azimuth_std", "elevation_std"


def parse(report):
    """Each sentence's fields, from a parser that is not ours and that checks the checksum."""
    lines = report.nmea().splitlines(keepends=True)
    assert all(line.endswith("\r\n") and len(line) <= 82 and line.isascii() for line in lines)
    sentences = [pynmea2.parse(line, check=True) for line in lines]
    assert {sentence.manufacturer for sentence in sentences} == {"DOA"}
    return [list(sentence.data) for sentence in sentences]


def test_sentences_hold_the_sources_and_the_tracks():
    data = benchmark().snapshots(np.random.default_rng(0), 300).T
    report = benchmark_pipeline("complex64", track=True).push(data)[-1]
    sentences, found = parse(report), report.sources
    assert [row[:5] for row in sentences] == [
        [kind, "0.008333", "5", "4", str(number)] for kind in "ST" for number in (1, 2, 3, 4)
    ]
    for index, row in enumerate(sentences[:4]):
        expected = [getattr(found, name)[index] for name in ANGLES]
        assert list(map(float, row[5:9])) == pytest.approx(expected, abs=0.0051)
        assert float(row[9]) == pytest.approx(10 * np.log10(found.power[index]), abs=0.051)
        assert row[10:] == ["", "A"]
    for track, row in zip(report.tracks, sentences[4:], strict=True):
        expected = [getattr(track, name) for name in ANGLES]
        assert list(map(float, row[5:9])) == pytest.approx(expected, abs=0.0051)
        assert row[9:] == [str(track.id), "A"]


def test_ranges_echoes_and_a_short_search_get_sentences_of_their_own():
    report = Report.of(3, None)
    result = report.to_c().result
    result.cut_short = 1
    assert parse(report)[1] == ["R", "", "3", "0", "0", "", "", "", "S"]
    result.count, result.cut_short = 2, 0
    result.sources[0] = {"range": 12.5, "range_std": 0.25, "echo_of": -1}
    result.sources[1] = {"range": np.inf, "range_std": np.inf, "echo_of": 0}
    assert [row[4:] for row in parse(report)[2:]] == [
        ["1", "12.50", "0.25", "", "A"],
        ["2", "", "", "1", "A"],
    ]


def test_an_empty_or_bad_frame_still_gives_a_sentence():
    assert parse(Report.of(7, None)) == [["S", "", "7", "0", "0", *[""] * 6, "A"]]
    assert parse(Report.of(7, None, lib.DOA_ERROR_NOT_FINITE))[0][-1] == "V"


@pytest.mark.parametrize(
    ("azimuth", "text"), [(-0.004, "0.00"), (9.996, "10.00"), (-179.999, "180.00"), (np.nan, "")]
)
def test_rounding(azimuth, text):
    report = Report.of(0, None)
    report.to_c().result.count = 1
    report.to_c().result.sources[0].azimuth = azimuth
    assert parse(report)[0][5] == text


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.integers(0, 2**64 - 1), st.floats(2**-10, 2**30, width=32), st.floats(width=32))
def test_any_report_gives_legal_sentences_and_an_exact_time(sample, rate, value):
    report = Report.of(sample, None, sample=sample, sample_rate=rate)
    c = report.to_c()
    c.result.count = c.tracks.count = 32
    c.snr, c.tracks.tracks[31].id = value, 2**32 - 1
    for name in (*ANGLES, "power"):
        setattr(c.result.sources[31], name, value)
        setattr(c.tracks.tracks[31], name, value)
    c.result.sources[31].range = c.result.sources[31].range_std = value
    microseconds = int(sample / Fraction(rate) * 10**6) % 10**14
    assert Fraction(parse(report)[31][1]) == Fraction(microseconds, 10**6)


def test_bad_arguments():
    report, text = ffi.new("doa_report *"), ffi.new("char[]", lib.DOA_NMEA_BYTES)
    assert lib.doa_nmea_write(report, 0, text, len(text) - 1) == lib.DOA_ERROR_WORKSPACE
    assert lib.doa_nmea_write(report, 1, text, len(text)) == lib.DOA_ERROR_ARGUMENT
    report.result.count = 33
    assert lib.doa_nmea_count(report) == 0
