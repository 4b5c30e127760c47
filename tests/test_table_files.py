"""Recordings in tables, as instruments write them. The instruments' layouts are imitations."""

import tracemalloc

import numpy as np
import pytest

from pydoa.demodulator import Gap
from pydoa.files import open_recording, open_recordings, tables

VOLTS = np.random.default_rng(0).normal(0, 0.3, (3000, 4)).round(4)
RATE = 50_000


def rows(pattern, values=VOLTS, rate=RATE):
    return "".join(
        pattern.format(
            *row, n=n, t=n / rate - 0.01, ms=1000 * n / rate, s=n / rate, mv=1000 * row[1]
        )
        + "\n"
        for n, row in enumerate(values)
    )


def beside(preamble, table):
    lines = table.splitlines()
    return "\n".join(a + b for a, b in zip([*preamble, *[",,,"] * len(lines)], lines, strict=False))


PLAIN = rows("{t:.6e},{},{},{},{}")
LABVIEW = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t.\n"
    "Date\t2026/03/01\nTime\t10:00:00.5\n***End_of_Header***\t\n\t\n"
)
SEGMENT = (
    "Channels\t4\t\t\t\t\nSamples\t3000\t3000\t3000\t3000\t\nTime" + "\t10:00:00.5" * 4 + "\n"
    "X0" + "\t0.0E+0" * 4 + "\nDelta_X" + "\t2.0E-5" * 4 + "\n***End_of_Header***\t\t\t\t\t\n"
    "X_Value\tVoltage_0\tVoltage_1\tVoltage_2\tVoltage_3\tComment\n"
)
EXPORTS = {
    "Keysight": "x-axis,1,2,3,4\nsecond,Volt,Volt,Volt,Volt\n-1.002E-02,,,,\n"
    + rows("{t:+E},{:+E},{:+E},{:+E},{:+E}"),
    "Keysight Infiniium": "Revision:,0\nPoints:,3000,3000,3000,3000\nXInc:,2e-5,2e-5,2e-5,2e-5\n"
    "Time Tags (Channel 1),Channel 1,Channel 2,Channel 3,Channel 4\n" + PLAIN,
    "Tektronix": "Model,MSO54\nSample Interval,2e-05\nProbe Attenuation,1,1,1,1\n,,,,\nLabel,,,,\n"
    "TIME,CH1,CH2,CH3,CH4\n" + PLAIN,
    "Tektronix TDS": beside(
        ["Record Length,3.0e+03,,", "Sample Interval,2.0e-05,,", ",,,", "Source,CH1,,"],
        rows("{t:12.9f},{:9.5f},{:9.5f},{:9.5f},{:9.5f},"),
    ),
    "Rigol": "X,CH1,CH2,CH3,CH4,Start,Increment,\nSequence,Volt,Volt,Volt,Volt,-1e-02,2.0e-05\n"
    + rows("{n},{},{},{},{},"),
    "Rigol with no time": "CH1V,CH2V,CH3V,CH4V,t0 =-1.0e-02, tInc = 2.0e-05,\n"
    + rows("{},{},{},{},,"),
    "PicoScope": "Time,Channel A,Channel B,Channel C,Channel D\n(ms),(V),(mV),(V),(V)\n\n"
    + rows("{ms:.8f},{0},{mv:.1f},{2},{3}"),
    "PicoScope in Germany": (
        "Zeit;Kanal A;Kanal B;Kanal C;Kanal D\n(ms);(V);(V);(V);(V)\n\n"
        + rows("{ms:.8f};{};{};{};{}")
    ).replace(".", ","),
    "Siglent": "Record Length,Analog:3000\nSample Interval,CH1:0.00002 CH2:0.00002\n"
    "Source,CH1,CH2,CH3,CH4\nSecond,Value,Value,Value,Value\n" + PLAIN,
    "LabVIEW": LABVIEW + SEGMENT + rows("{s:.6f}\t{}\t{}\t{}\t{}"),
    "LabVIEW with no time": LABVIEW + SEGMENT + rows("\t{}\t{}\t{}\t{}"),
    "LabVIEW in segments": LABVIEW
    + "".join(SEGMENT + rows("\t{}\t{}\t{}\t{}", part) for part in np.split(VOLTS, 2)),
    "a time for each channel": "X_Value,a,X_Value,b,X_Value,c,X_Value,d\n"
    + rows("{s},{},{s},{},{s},{},{s},{}"),
    "pandas": ",time_ms,a,b,c,d\n" + rows("{n},{ms},{},{},{},{}"),
    "pandas with dates": ",0,1,2,3\n" + rows("2026-03-01 10:00:{s:09.6f},{},{},{},{}"),
    "a DAQ": '"Scan Rate: 50000"\n"Sample","Date/Time","AI0 (V)","AI1 (V)","AI2 (V)","AI3 (V)"\n'
    + rows('"{n}","3/1/2026 1:00:{s:09.6f} PM","{}","{}","{}","{}"'),
    "a rate in a comment": "# Sample rate: 50 kHz\n# a b c d\n" + rows("{} {} {} {}"),
    "aligned": "  time (us)   a   b   c   d\n" + rows("{ms:9.3f}e3 {:9} {:9} {:9} {:9}"),
    "seconds since 1970": "timestamp,a,b,c,d\n"
    + rows("1772359200{s:.6f},{},{},{},{}").replace("2000.", "200."),
    "units in the cells": "t (ms),a,b,c,d\n" + rows("{ms:.3f} ms,{0} V,{mv:.1f}mV,{2}V,{3} V"),
    "typographic minus": "t,a,b,c,d\n" + PLAIN.replace("-", "−"),
    "no header": PLAIN,
    "Unicode text": ("Time (µs)\ta\tb\tc\td\n" + rows("{ms:.3f}e3\t{}\t{}\t{}\t{}")).encode(
        "utf-16"
    ),
    "Windows-1252": ("Time (µs),a,b,c,d\r\n" + rows("{ms:.3f}e3,{},{},{},{}\r")).encode("cp1252"),
    "notes below": "t,a,b,c,d\n" + PLAIN + "\nMean,0,0,0,0\nEnd of data\n",
}


@pytest.fixture(params=[2**20, 9000], ids=["one chunk", "many chunks"])
def opened(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK", request.param)

    def open(content, channels=4, **options):
        (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return open_recording(tmp_path / "a.csv", channels, **options)

    return open


def places(recording):
    """The index that each row has once the gaps are counted."""
    found, position = [], 0
    for piece in recording.pieces():
        position += piece.missing if isinstance(piece, Gap) else 0
        found += range(position, position := position + len(piece))
    return found


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export(opened, name):
    recording = opened(EXPORTS[name])
    assert recording.rate == pytest.approx(RATE, rel=1e-4)
    np.testing.assert_allclose(recording.read(), VOLTS, atol=1e-6)
    assert places(recording) == list(range(len(VOLTS)))


LOSSES = {
    "none": [],
    "one row": [1500],
    "one piece": range(100, 700),
    "scattered": np.random.default_rng(1).choice(range(1, 2999), 150, replace=False),
    "every twentieth": range(10, 3000, 20),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("rate", "style"),
    [(48e3, ".18e"), (48e3, ".6f"), (44100, "g"), (192e3, ".6f"), (1000, ".6f"), (48e3, ".5f")],
)
def test_rows_that_are_missing_are_gaps_and_leave_the_rate_as_it_is(opened, loss, rate, style):
    kept = np.delete(np.arange(3000), np.array(LOSSES[loss], int))
    lines = rows(f"{{s:{style}}},{{}},{{}},{{}},{{}}", rate=rate).splitlines()
    recording = opened("\n".join(["time,a,b,c,d", *(lines[n] for n in kept)]))
    assert recording.rate == pytest.approx(rate, rel=2e-4)
    assert places(recording) == list(kept)


@pytest.mark.parametrize(("style", "jitter"), [(".3f", 0), (".4f", 0), (".7f", 0.4), (".7f", 2)])
def test_coarse_or_jittery_stamps_are_no_gaps(tmp_path, style, jitter):
    times = (np.arange(30_000) + np.random.default_rng(2).uniform(0, jitter, 30_000)) / 48e3
    times[20_000:] += 1
    values = np.c_[times, np.tile(VOLTS, (10, 1))]
    np.savetxt(tmp_path / "a.csv", values, [f"%{style}"] + ["%g"] * 4, ",", header="t,a,b,c,d")
    recording = open_recording(tmp_path / "a.csv", 4)
    assert recording.rate == pytest.approx(48e3, rel=1e-4)
    (gap,) = [piece for piece in recording.pieces() if isinstance(piece, Gap)]
    assert gap.missing == pytest.approx(48e3, abs=50)


def test_stamps_that_fit_two_rates_need_the_right_one(opened):
    table = "t,a,b,c,d\n" + rows("{s:.5f},{},{},{},{}", rate=96e3)
    with pytest.raises(ValueError, match=r"fit a rate of 9[56]\d{3}.* 100000 with rows missing"):
        opened(table)
    assert places(opened(table, rate=96e3)) == list(range(3000))


def test_a_counter_that_skips_midnight_and_a_second_capture(opened):
    lines = rows("{n},{},{},{},{}").splitlines()
    assert places(opened("\n".join(["sample,a,b,c,d", *lines[:99], *lines[200:]])))[99] == 200
    night = rows("23:59:59.97{n:04},{},{},{},{}", VOLTS[:1]) + rows("00:00:{s:09.6f},{},{},{},{}")
    assert places(opened(night))[1] == 1500
    twice = opened("t,a,b,c,d\n" + PLAIN + "t,a,b,c,d\n" + PLAIN)
    assert [piece.missing for piece in twice.pieces() if isinstance(piece, Gap)] == [0]
    assert len(twice.read()) == 6000


def test_empty_cells_are_a_gap_and_values_out_of_range_are_clipped(opened):
    lines = ("t,a,b,c,d\n" + PLAIN).splitlines()
    lines[2001] = "0.03,,0,0,0"
    lines[2501] = "0.04,∞,0,0,-Infinity"
    recording = opened("\n".join(lines))
    assert places(recording)[1999:2001] == [1999, 2001]
    over, _, _, under = recording.read()[2499]
    assert 0.5 < over <= VOLTS.max() and VOLTS.min() <= under < -0.5


@pytest.mark.parametrize(
    "tail", ["5.0e-02,0.1,0.", "5.0e-02,0.1,0.2,0.3,-", "5.0e-02,0.1,0.2,0.3,1e"]
)
def test_a_last_row_that_is_cut(opened, tail):
    with pytest.warns(UserWarning, match="last row"):
        np.testing.assert_allclose(opened("t,a,b,c,d\n" + PLAIN + tail).read(), VOLTS, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN + "0.05,1,oops,3,4\n" + PLAIN, "line 3001, column 3: 'oops'"),
        (PLAIN + "0.05,1,5,2,3,4\n", "line 3001 has more values"),
        (PLAIN.replace(",", ";") + "0.05;1,5;2;3;4\n", "decimals or thousands"),
        ("time,a,b,c,d\n" + rows("0,{},{},{},{}"), "does not rise"),
        (
            "time,a,b,c,d\n" + PLAIN + rows("{s:.6f},{},{},{},{}", np.tile(VOLTS, (20, 1)), 70e3),
            "rate changes",
        ),
        ("t,a,b,c,d\nabout 0,1,1,1,1\n" + PLAIN, "line 2, column 1"),
        ("t,ch1,ch10,ch2,ch3\n" + PLAIN, "not in the order of their numbers"),
        (rows("{t},{},{},{}"), "has 3 channels"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_what_is_wrong_is_named(opened, content, cause):
    with pytest.raises(ValueError, match=cause):
        opened(content).read()


def test_a_file_for_each_channel_and_a_row_for_each(tmp_path, opened):
    for n in range(4):
        (tmp_path / f"ch{n}.csv").write_text(
            beside(["Record Length,3000,,"], rows(f"{{t}},{{{n}}},"))
        )
    (recording,) = open_recordings(sorted(tmp_path.glob("ch*")), 4)
    np.testing.assert_allclose(recording.read(), VOLTS, atol=1e-6)
    for values in VOLTS, np.tile(VOLTS, (9, 1)):
        table = "".join(
            f"ch{n}," + ",".join(map(str, row)) + "\n" for n, row in enumerate(values.T)
        )
        np.testing.assert_allclose(opened(table).read(), values, atol=1e-6)


def test_memory_does_not_grow_with_the_table(tmp_path):
    peaks = []
    for copies in 50, 250:
        (tmp_path / "a.csv").write_text(rows("{},{},{},{}") * copies)
        tracemalloc.start()
        assert sum(map(len, open_recording(tmp_path / "a.csv", 4).pieces())) == 3000 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
