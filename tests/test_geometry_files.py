"""A geometry gives the same array however it was saved or typed, or a message with the cause."""

import json

import numpy as np
import pytest

from pydoa.files import read_array

POSITIONS = [[0, 0.125, -1.5], [0.5, -0.25, 2], [1, 0, 0.75]]
CLEAN = "x,y,z\n0,0.125,-1.5\n0.5,-0.25,2\n1,0,0.75\n"
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def columns(header, pattern):
    rows = [pattern.format(*position, n=n) for n, position in enumerate(POSITIONS, start=1)]
    return "\n".join([header, *rows])


def read(tmp_path, content, name="array.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_array(path, **options)


TABLES = {
    "clean": CLEAN,
    "no header": BODY,
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "aligned with spaces": CLEAN.replace(",", "    "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "numpy.savetxt": "# x y z\n" + BODY.replace(",", " "),
    "spaces and units": "x (m)  y (m)  z (m)\n" + BODY.replace(",", "  "),
    "commented header": "# " + columns("z,y,x", "{2},{1},{0}"),
    "title": "Bow array, 2 of 3,,\n\n" + CLEAN,
    "title, no header": "Bow array\n" + BODY,
    "details above": "Sensors,3,Spacing,0.5\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "Windows-1252 title": "Réseau 1\n".encode("cp1252") + CLEAN.encode(),
    "upper case": CLEAN.upper(),
    "blank rows": CLEAN.replace("\n", "\n,,\n \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "comments and a note": CLEAN.replace("\n1,", "\n# 9,9,9\n1,") + "Measured in the pool\n",
    "names": columns("Name,X,Y,Z", "Hydrophone {n},{},{},{}"),
    "names with a hash": columns("Name,X,Y,Z", "#{n},{},{},{}"),
    "names, no header": columns("", "H{n},{},{},{}"),
    "numbers, no header": columns("", "{n},{},{},{}"),
    "pandas index": columns(",x,y,z", "{n},{},{},{}"),
    "empty first column": columns(",x,y,z", ",{},{},{}"),
    "other order and more columns": columns("gain,Z [m],pos_y,PosX", "9,{2},{1},{0}"),
    "millimetres": columns("x (mm),y (mm),z (mm)", "{}e3,{}e3,{}e3"),
    "row of units": columns("x,y,z\ncm,cm,m", "{}e2,{}e2,{}"),
    "column of units": columns("x,y,z,unit", "{}e3,{}e3,{}e3,mm"),
    "typographic minus": CLEAN.replace("-", "−"),
    "a row for each axis": "x,0,0.5,1\ny,0.125,-0.25,0\nz,-1.5,2,0.75\n",
}


@pytest.mark.parametrize("variant", TABLES)
def test_a_table_as_people_save_it_gives_the_same_array(tmp_path, variant):
    assert np.allclose(read(tmp_path, TABLES[variant]).positions, POSITIONS)


@pytest.mark.parametrize(
    "document",
    [
        POSITIONS,
        {"Positions": POSITIONS},
        {"sensors": [{"name": "a", "X": x, "Y": str(y), "Z": z} for x, y, z in POSITIONS]},
        dict(zip("xyz", np.transpose(POSITIONS).tolist(), strict=True)),
        {"unit": "mm", "positions": (np.array(POSITIONS) * 1000).tolist()},
    ],
)
def test_json_layouts_give_the_same_array(tmp_path, document):
    array = read(tmp_path, "\ufeff" + json.dumps(document), "array.JSON")
    assert np.allclose(array.positions, POSITIONS)


def test_json_may_give_the_facing_and_the_caller_may_overrule_it(tmp_path):
    text = json.dumps({"positions": POSITIONS, "facing": [0, 0, -1]})
    assert read(tmp_path, text, "a.json").facing.tolist() == [0, 0, -1]
    assert read(tmp_path, text, "a.json", facing=(1, 0, 0)).facing.tolist() == [1, 0, 0]


def test_acoular_xml(tmp_path):
    rows = columns(
        '<?xml version="1.0" encoding="utf-8"?><MicArray>', '<pos x="{}" y=" {}" z="{}"/>'
    )
    assert np.allclose(read(tmp_path, rows + "</MicArray>", "a.xml").positions, POSITIONS)


def test_a_missing_axis_is_zero_and_is_mentioned(tmp_path):
    with pytest.warns(UserWarning, match="no column x"):
        assert read(tmp_path, "y,z\n1,2\n3,4\n").positions.tolist() == [[0, 1, 2], [0, 3, 4]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "x,y,z\n", "no positions"),
        ("a.csv", CLEAN.encode("utf-16"), "UTF-8"),
        ("a.csv", CLEAN.replace("0.5,", "n/a,"), "line 3, column x: 'n/a'"),
        ("a.csv", CLEAN.replace("0.5,", "#N/A,"), "line 3, column x: '#N/A'"),
        ("a.csv", BODY.replace("0,", "nan,", 1), "line 1, column x: 'nan'"),
        ("a.csv", CLEAN.replace("-0.25", ""), "line 3, column y: the value is missing"),
        ("a.csv", CLEAN.replace(".", ","), "line 2 has more values"),
        ("a.csv", EUROPEAN.replace("0,5", "0.5"), "decimals or thousands"),
        ("a.csv", 'x,y,z\n0,0,0\n0,"1,250",0\n', "line 3: the comma in '1,250'"),
        ("a.csv", "0,1\n2,3\n", "2 columns"),
        ("a.csv", "lat,lon,alt\n" + BODY, "not lat, lon, alt"),
        ("a.csv", "x (λ),y (λ),z (λ)\n" + BODY, "must name the columns"),
        ("a.csv", "x,y,depth\n" + BODY, "what is 'depth'"),
        ("a.csv", "x,y,X\n" + BODY, "twice"),
        ("a.csv", "x (m),y (mm),z\n" + BODY, "mixes units"),
        ("a.csv", "x,y,z\nyd,yd,yd\n" + BODY, "'yd' is unknown"),
        ("a.csv", "channel,x,y,z\n2,0,0,0\n1,0,1,0\n", "order of the column 'channel'"),
        ("a.csv", CLEAN + "1,0,0.75\n", "sensors 2 and 3 are coincident"),
        ("a.json", "[[0, 0, 0], [0, 1, 0],]", "line 1, column 23"),
        ("a.json", "[[0, 0, 0], [0, null, 0]]", "y of sensor 1 is null"),
        ("a.json", "[[0, 0, 0], [0, NaN, 0]]", "y of sensor 1 is NaN"),
        ("a.json", "[[0, 0], [0, 1]]", r"sensor 0 must be \[x, y, z\]"),
        ("a.json", '{"x": [0, 1], "y": [0], "z": [0]}', "differ in length"),
        ("a.json", '{"microphones": 4}', "positions"),
        ("a.json", "[" * 100000, "nested"),
        ("a.xml", "<a>", "not valid XML"),
        ("a.xml", "<a/>", "<pos"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_is_ambiguous_or_wrong_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(tmp_path, content, name)


def test_descriptions():
    assert read_array("ura:6x4:0.125").positions[5].tolist() == [0, 0.125, 0.125]
    assert read_array("ULA:16:125mm").positions[15].tolist() == [0, 1.875, 0]
    with pytest.raises(ValueError, match="no such file"):
        read_array("ura:6:0.125")


def test_millimetres_are_questioned_unless_the_unit_is_stated(tmp_path):
    table = "x,y,z\n0,0,0\n0,125,0\n"
    with pytest.raises(ValueError, match=r"500 wavelengths.*millimetres"):
        read(tmp_path, table, wavelength=0.25)
    assert read(tmp_path, table.replace("y", "y (m)"), wavelength=0.25).positions[1, 1] == 125
