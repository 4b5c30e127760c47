"""A geometry gives the same array however it was saved or typed, or a message with the cause."""

import json

import numpy as np
import openpyxl
import pytest
import scipy.io

import pydoa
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
    "thousands marks": 'x (um),y (um),z (um)\n0,"125,000.0","-1,500,000.0"\n'
    "5e5,-250\xa0000,2e6\n1e6,0,75e4",
    "full-width digits": CLEAN.replace("0.5", "０．５"),
    "a line break in a name": columns("Name,X,Y,Z", '"Hydrophone\n{n}",{},{},{}'),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "a unit in the title": columns("Positions in cm\nx,y,z", "{}e2,{}e2,{}e2"),
    "a unit in the title, no header": columns("Bow array (mm)", "{}e3,{}e3,{}e3"),
    "a unit in a title of three words": columns("Positions in cm", "{}e2 {}e2 {}e2"),
    "a unit in a comment": columns("# units: cm\nx,y,z", "{}e2,{}e2,{}e2"),
    "a unit in a row of its own": columns("Unit,mm\nx,y,z", "{}e3,{}e3,{}e3"),
    "a unit in a comment that names the axes": columns("# x y z in mm", "{}e3 {}e3 {}e3"),
    "a unit after the header": columns("# x, y, z [mm]", "{}e3,{}e3,{}e3"),
    "a unit below": columns("x,y,z", "{}e3,{}e3,{}e3") + "\nAll values are millimetres.",
    "a unit in each cell": columns("x,y,z", "{}e3 mm,{}e2cm,{} m"),
    "a unit in the header beats the title": "Converted from inches\nx (m),y (m),z (m)\n" + BODY,
    "lengths in the title": "Built in May by M. Roe, 125 mm pitch, 1500 m/s\n" + CLEAN,
    "words that are no units": "Foot of the pier, Ft. Pierce, MM lab, YYYY-MM-DD\n" + CLEAN,
    "one unit in a row of them": columns("x,y,z\ncm,,", "{}e2,{}e2,{}e2"),
    "sensors named by direction": "north,0,0.125,-1.5\neast,0.5,-0.25,2\nup,1,0,0.75\n",
    "another length beside": columns("cable (ft),x,y,z", "9.5,{},{},{}"),
    "a unit in the corner": columns("Sensor (cm),x,y,z", "H{n},{}e2,{}e2,{}e2"),
    "another length above": "Radius (cm),5\n" + CLEAN,
    "micrometres": columns("x (µm),y (μm),z (um)", "{}e6,{}e6,{}e6"),
    "micrometres in Windows-1252": columns("x (µm),y (µm),z (µm)", "{}e6,{}e6,{}e6").encode(
        "cp1252"
    ),
    "pandas' header": columns("0,1,2", "{:.3f},{:.3f},{:.3f}"),
    "pandas' header and index": columns(",0,1,2", "{n},{},{},{}"),
    "R's header": columns('"","V1","V2","V3"', '"{n}",{},{},{}'),
    "totals": columns("Name,X,Y,Z", "H{n},{},{},{}") + "\nTotal,1.5,-0.125,1.25\nMean,.5,0,.4",
    "totals with no name": columns("Name,X,Y,Z", "H{n},{},{},{}") + "\n,1.5,-0.125,1.25",
    "east, north and up": "east,north,up\n-0.125,0,-1.5\n0.25,0.5,2\n0,1,0.75\n",
    "E, N and U": "E (m),N (m),U (m)\n-0.125,0,-1.5\n0.25,0.5,2\n0,1,0.75\n",
    "a depth": "x,y,Depth (cm)\nm,m,-\n0,0.125,150\n0.5,-0.25,-200\n1,0,-75\n",
    "starboard and down": "x (fwd),y (stbd),z (down)\n0,-0.125,1.5\n0.5,0.25,-2\n1,0,-0.75\n",
    "the site beside the offsets": columns("lat,lon,depth,x,y,z", "54,-3,9,{},{},{}"),
    "a row for each axis": "x,0,0.5,1\ny,0.125,-0.25,0\nz,-1.5,2,0.75\n",
}


@pytest.mark.parametrize("variant", TABLES)
def test_a_table_as_people_save_it_gives_the_same_array(tmp_path, variant):
    assert np.allclose(read(tmp_path, TABLES[variant]).positions, POSITIONS)


def test_a_square_keeps_the_corner_that_is_the_sum_of_the_others(tmp_path):
    assert len(read(tmp_path, "0,0,0\n0,1,0\n0,0,1\n0,1,1\n")) == 4
    assert len(read(tmp_path, "0,0,0\n1,0,0\n2,0,0\n3,0,0\n")) == 4


def test_a_column_for_each_sensor_and_arrays_of_numbers(tmp_path):
    positions = np.random.default_rng(0).uniform(-1, 1, (5, 3))
    for values in positions, positions.T:
        np.savetxt(tmp_path / "a.txt", values)
        np.save(tmp_path / "a.npy", values)
        scipy.io.savemat(tmp_path / "a.mat", {"p": values, "c": 1500})
        for name in "a.txt", "a.npy", "a.mat":
            assert np.allclose(read_array(tmp_path / name).positions, positions)
    np.save(tmp_path / "a.npy", positions[:, :2])
    with pytest.raises(ValueError, match=r"\(sensors, 3\).*not \(5, 2\)"):
        read_array(tmp_path / "a.npy")


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title in "Bow", "Stern":
        sheet = book.create_sheet(title)
        for row in ["Positions in mm"], [], [None, "X", "Y", "Z"]:
            sheet.append(row)
        for n, position in enumerate(POSITIONS):
            sheet.append([f"H{n}", *(1000 * value for value in position)])
        sheet.append(["Sum", "=SUM(B4:B6)", "=SUM(C4:C6)", "=SUM(D4:D6)"])
        book.save(tmp_path / f"{title}.xlsx")
    assert np.allclose(read_array(tmp_path / "Bow.xlsx").positions, POSITIONS)
    with pytest.raises(ValueError, match="Bow, Stern all hold positions"):
        read_array(tmp_path / "Stern.xlsx")


@pytest.mark.parametrize(
    "table",
    [
        "Latitude,Longitude,Depth (ft)\n-60,179.999,0\n-59.999,179.999,0\n-60,-179.999,-10\n",
        "lon (°E);lat (°N);alt\n179,999;-60;0\n179,999;-59,999;0\n180,001;-60;3,048\n",
        "lat,lon,height\n60°S,179°59.94'E,0\n59°59'56.4''S,179°59.94'E,0\n60 S,179.999 W,3.048\n",
    ],
)
def test_latitude_and_longitude_give_north_west_and_up(tmp_path, table):
    positions = read(tmp_path, table).positions
    # At 60 degrees, WGS 84 has 111,412 m in a degree of latitude and 55,800 in one of longitude.
    expected = [[111.412, 0, 0], [0, -111.6, 3.048]]
    assert np.allclose(positions[1:] - positions[0], expected, atol=0.005)


def test_a_unit_in_the_files_name_or_an_xml_comment(tmp_path):
    table = columns("x,y,z", "{}e3,{}e3,{}e3")
    assert np.allclose(read(tmp_path, table, "bow_mm.csv").positions, POSITIONS)
    assert np.allclose(read(tmp_path, CLEAN, "bow_25mm.csv").positions, POSITIONS)
    xml = columns("<a><!-- in mm -->", '<pos x="{}e3" y="{}e3" z="{}e3"/>') + "</a>"
    assert np.allclose(read(tmp_path, xml, "a.xml").positions, POSITIONS)


@pytest.mark.parametrize(
    "document",
    [
        POSITIONS,
        {"Positions": POSITIONS},
        {"sensors": [{"name": "a", "X": x, "Y": str(y), "Z": z} for x, y, z in POSITIONS]},
        dict(zip("xyz", np.transpose(POSITIONS).tolist(), strict=True)),
        {"positions_cm": (np.array(POSITIONS) * 100).tolist()},
        {"about": {"units": "cm"}, "sensors": (np.array(POSITIONS) * 100).tolist()},
        [{"north_mm": 1000 * x, "east_mm": -1000 * y, "depth_m": -z} for x, y, z in POSITIONS],
        {"positions": POSITIONS, "gain": {"unit": "dB"}, "unit": "m", "note": "drawn in cm"},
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
        ("a.csv", bytes(range(256)), "not text"),
        ("a.csv", CLEAN.replace("0.5,", "n/a,"), "line 3, column x: 'n/a'"),
        ("a.csv", CLEAN.replace("0.5,", "#N/A,"), "line 3, column x: '#N/A'"),
        ("a.csv", BODY.replace("0,", "nan,", 1), "line 1, column x: 'nan'"),
        ("a.csv", CLEAN.replace("-0.25", ""), "line 3, column y: the value is missing"),
        ("a.csv", CLEAN.replace(".", ","), "line 2 has more values"),
        ("a.csv", EUROPEAN.replace("0,5", "0.5"), "decimals or thousands"),
        ("a.csv", 'x,y,z\n0,0,0\n0,"1,250",0\n', "line 3: the comma in '1,250'"),
        ("a.csv", "0,1\n2,3\n", "2 columns"),
        ("a.csv", "r,theta,phi\n" + BODY, "not r, theta, phi"),
        ("a.csv", "x (λ),y (λ),z (λ)\n" + BODY, "must name the columns"),
        ("a.csv", "x,y,gain\n" + BODY, "what is 'gain'"),
        ("a.csv", "0,0,0\n1,0.1,0\n2,0,0.1\n3,0.1,0.1\n", "x, or the sensors' numbers"),
        ("a.csv", "0,1,2\n0,0,0\n0,5,0\n0,0,5\n", "a sensor, or the columns' numbers"),
        ("a.csv", "0,0,0\n0,1,0\n0,0,1\n0,1,1\n0,2,2\n", "line 5 is the sum"),
        ("a.csv", "54.1321,-165.9862,0\n54.1329,-165.9871,0\n54.1318,-165.988,0\n", "degrees"),
        ("a.csv", "lat,lon,alt\n100,0,0\n101,0,0\n", "within ±90"),
        ("a.csv", "lat,lon,alt\n10,0,0\nnorth,0,0\n", "line 3, column lat"),
        ("a.csv", "Positions in cm\n" + CLEAN + "All in mm\n", "more than one unit"),
        ("a.csv", "# spacing in cm\n" + CLEAN, "may or may not"),
        ("a.csv", "# good to one mm\n" + CLEAN, "may or may not"),
        ("a.csv", "# units: furlongs\n" + CLEAN, "'furlongs' is unknown"),
        ("a.csv", "Positions in wavelengths\n" + CLEAN, "'wavelengths' is unknown"),
        ("a.xlsx", CLEAN, "workbook is damaged"),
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
        ("a.json", '{"unit": 0.001, "positions": [[0, 0, 0], [0, 1, 0]]}', "0.001 is unknown"),
        ("a.json", '[{"x": 0, "north": 1}, {"x": 1, "north": 0}]', "not x, north"),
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
    with pytest.raises(ValueError, match="millimetres"):
        pydoa.Estimator(read(tmp_path, table), wavelength=0.25)
    assert read(tmp_path, table.replace("y", "y (m)"), wavelength=0.25).positions[1, 1] == 125
