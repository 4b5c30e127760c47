"""`pydoa validate` passes on a sound library, and fails on each kind of fault."""

import struct
from xml.etree import ElementTree

import numpy as np
import pytest

from pydoa._native import lib
from pydoa.link import Device
from pydoa.link.messages import Reply
from pydoa.settings import backends
from pydoa.simulate import benchmark

URA = "--array ura:6x4:0.125 --frequency 6000"


@pytest.mark.parametrize("port", ["", "--port sim"])
def test_the_library_passes(cli, port):
    printed = cli(f"validate {port} --frames 2 --junit out.xml").stdout
    assert all(f"kernels, {backend} " in printed for backend in backends())
    cases = ElementTree.parse("out.xml").findall("testsuite/testcase")
    assert len(cases) == len(printed.splitlines()) - 1 > 30
    assert not any(case.findall("failure") for case in cases)


@pytest.mark.parametrize(("file", "port"), [("a.wav", "--port sim"), ("a.npy", ""), ("b.npy", "")])
def test_a_recording_takes_the_place_of_the_scenes(cli, file, port):
    if file == "b.npy":
        frames = benchmark().frames(np.random.default_rng(0), 5)
        frames[1, 0, 0] = np.nan  # which both sides refuse
        np.save(file, frames)
    else:
        cli(f"simulate {file} --seconds 1")
    printed = cli(f"validate {file} {URA} {port} --frames 4").stdout
    assert f"of {3 if file == 'b.npy' else 4} frames" in printed
    assert "6 x 4" not in printed


def shifted(value):
    return struct.pack("<f", struct.unpack_from("<f", value, 20)[0] + 0.01).join(
        [value[:20], value[24:]]
    )


@pytest.mark.parametrize(
    ("name", "change", "told"),
    [
        ("found", shifted, "direction"),
        ("found", lambda value: value[:28] + struct.pack("<f", np.nan) + value[32:], "power"),
        ("result", lambda value: struct.pack("<i", 3) + value[4:], "count"),
        ("report", lambda v: v[:28] + struct.pack("<i", lib.DOA_ERROR_LIMIT) + v[32:], "differs"),
        ("data", lambda value: value[:-1] + b"\0", "wrote past"),
        ("data", lambda value: b"\xff" * len(value), "nan"),
    ],
)
def test_a_wrong_answer_is_a_miss(cli, monkeypatch, name, change, told):
    read = Reply.__init__

    def misread(self, message):
        read(self, message)
        self.fields = [(key, change(value) if key == name else value) for key, value in self.fields]
        if name == "result" and self.get("found"):  # a count comes with that many sources
            self.fields.remove(("found", self.get("found")))

    monkeypatch.setattr(Reply, "__init__", misread)
    cli("simulate a.npy --frames 1")
    done = cli(f"validate a.npy {URA} --port sim --junit out.xml", status=1)
    assert any(line.startswith("MISS") and told in line for line in done.stdout.splitlines())
    assert "checks missed on sim" in done.stderr
    assert ElementTree.parse("out.xml").findall(".//failure")


def test_a_device_that_is_lost_is_a_failure_in_the_report(cli, monkeypatch):
    monkeypatch.setattr(Device, "configure", lambda device, _: device.close() or device.dropped())
    cli("validate --port sim --junit out.xml", status=1)
    assert "been closed" in ElementTree.parse("out.xml").find(".//failure").get("message")


def test_options_that_would_be_ignored_are_refused(cli):
    assert "give FILE too" in cli(f"validate {URA}", status=2).stderr
    assert "needs --array" in cli("validate a.npy", status=2).stderr
