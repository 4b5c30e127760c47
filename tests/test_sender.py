"""The sender alone, and the host's reading of a live device's packets."""

import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from links import Damage
from test_listen import RATE, SETTINGS, assert_no_wrong_bearing, sound

from pydoa._native import ffi, lib
from pydoa.cli import formats
from pydoa.link import Device, LinkError, Listener, budget
from pydoa.link.adc import Adc
from pydoa.link.messages import read_reports
from pydoa.link.ports import Port
from pydoa.link.timeline import Samples, Timeline
from pydoa.link.wire import Decoder, Packet, field, fields
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.report import Report
from tools.builds import build, run

ADC = Adc(4, "int16", RATE)
SAMPLES = sound(2)


class Sender:
    def __init__(self, adc=ADC, ring=4096):
        self.memory = ffi.new("char[]", 1 + lib.DOA_SENDER_STATE_BYTES + ring * adc.sample_bytes)
        made = ffi.new("doa_sender **")
        described = ffi.from_buffer("doa_adc *", bytearray(adc.to_bytes()))
        assert not lib.doa_sender_init(described, self.memory + 1, len(self.memory) - 1, made)
        self.c = made[0]

    def push(self, samples):
        lib.doa_sender_push(self.c, ffi.from_buffer(samples), len(samples))

    def next(self, capacity=lib.DOA_SENDER_PACKET_BYTES):
        buffer, size = ffi.new("uint8_t[]", capacity), ffi.new("size_t *")
        status = lib.doa_sender_next(self.c, buffer, capacity, size)
        assert status in (lib.DOA_OK, lib.DOA_PENDING)
        return ffi.buffer(buffer, size[0])[:]


def sent(samples, packets_a_block=100):
    """The line's bytes for each block of an ADC."""
    sender = Sender()
    for start in range(0, len(samples), 500):
        sender.push(samples[start : start + 500])
        yield b"".join(sender.next() for _ in range(packets_a_block))


class Replayed(Port):
    """A line on which these pieces arrive, and where nobody listens to the host."""

    def __init__(self, pieces, baud=10**7):
        super().__init__("loop://", baud, 10)
        self.pieces = iter(pieces)

    def read(self, wait):
        return next(self.pieces, None) or super().read(min(wait, 0.01))

    def write(self, data):
        pass


def hear(pieces, seconds=1.9, baud=10**7):
    blocks = []
    with Listener(Replayed(pieces, baud)) as listener:
        assert listener.is_sender and listener.adc == ADC
        reports = listener.run(SETTINGS, seconds=seconds, on_samples=lambda *b: blocks.append(b))
        return list(reports), blocks, listener.losses


def test_a_sender_gives_the_answers_of_a_pipeline():
    reports, _, losses = hear(sent(SAMPLES), 1)
    expected = Pipeline(PipelineSettings(SETTINGS, "int16", RATE)).run([SAMPLES[:RATE]])
    assert [r.nmea() for r in reports] == [r.nmea() for r in expected]
    assert str(losses) == "nothing"


def test_lost_bytes_never_shift_the_channels():
    pieces = list(sent(SAMPLES))
    pieces[20] = pieces[20][:700] + pieces[20][702:]
    reports, blocks, losses = hear([pieces[0], *map(Damage(40_000, 0), pieces[1:])])
    assert_no_wrong_bearing(reports, 60)
    for first, block in blocks:
        np.testing.assert_array_equal(block, SAMPLES[first : first + len(block)])
    assert sum(len(block) for _, block in blocks) + losses.samples == 1.9 * RATE
    assert losses.gaps > 5 and losses.restarts == 0


def test_a_line_that_is_too_slow_is_named_and_gets_long_runs():
    with pytest.warns(UserWarning, match="It would carry these channels at 2"):
        reports, blocks, losses = hear(sent(SAMPLES, 2), 1.5, 2_000_000)
    assert_no_wrong_bearing(reports, 20)
    assert sum(len(block) for _, block in blocks) / losses.gaps > 3000 and losses.packets == 0


def test_a_sender_that_is_met_late_and_then_restarts():
    reports, _, losses = hear([*list(sent(SAMPLES))[100:], *sent(sound(30, seed=1))], 25)
    assert_no_wrong_bearing(reports, 100)
    assert (reports[0].time < 0.1, losses.restarts, losses.gaps, losses.packets) == (True, 1, 1, 0)


def test_a_sender_is_no_device():
    with pytest.raises(LinkError, match="use `pydoa listen`"):
        Device(Replayed(sent(SAMPLES)), timeout=0.3)


@pytest.mark.parametrize("adc", [ADC, Adc(3, "float32", 100), Adc(24, "int32", 168e6 / 869)])
def test_the_planned_baud_rate_is_what_the_sender_needs(adc):
    assert Adc.from_bytes(adc.to_bytes()) == adc
    samples = np.ones((2560, adc.channels), adc.format)
    (sender := Sender(adc)).push(samples)
    baud = 10 * len(b"".join(iter(sender.next, b""))) * adc.rate / len(samples)
    assert 1.02 * baud < budget.samples_baud(adc) < 1.05 * baud


def test_the_count_of_samples_goes_past_32_bits():
    sender, timeline, found = Sender(), Timeline(ADC, True), []
    for _ in range(5):
        sender.push(SAMPLES[:128])
        (packet,) = Decoder().feed(sender.next())
        found += timeline.take(packet, 0)
        lib.doa_sender_gap(sender.c, 2**31 - 1000)
    step = 2**31 - 1000 + 128
    assert found == [Samples(n * step, SAMPLES[:128].tobytes()) for n in range(5)]


def test_bad_arguments_and_short_buffers():
    sender, size, made = Sender(), ffi.new("size_t *"), ffi.new("doa_sender **")
    sender.push(SAMPLES[:10_000])  # more than the ring holds
    assert 100 < len(sender.next(120)) <= 120
    assert (
        lib.doa_sender_next(sender.c, ffi.new("uint8_t[90]"), 90, size) == lib.DOA_ERROR_WORKSPACE
    )
    assert lib.doa_sender_next(sender.c, ffi.NULL, 0, size) == lib.DOA_ERROR_ARGUMENT
    for adc, status in [
        ((4, 0, 100), lib.DOA_ERROR_WORKSPACE),
        ((0, 0, 100), lib.DOA_ERROR_ARGUMENT),
        ((4, lib.DOA_FORMAT_COMPLEX, 100), lib.DOA_ERROR_ARGUMENT),
        ((4, 0, 0), lib.DOA_ERROR_ARGUMENT),
    ]:
        assert lib.doa_sender_init(ffi.new("doa_adc *", adc), sender.memory, 130, made) == status


def test_the_sender_is_small_and_needs_no_floating_point(program, tmp_path):
    program("arm-none-eabi-gcc")
    library = build("cortex-m0plus", "CMAKE_COMPILE_WARNING_AS_ERROR=ON") / "csrc" / "libdoa.a"
    roots = [f"-Wl,-u,doa_sender_{name}" for name in ("init", "push", "gap", "next")]
    flags = "-mcpu=cortex-m0plus --specs=nano.specs -nostartfiles -Wl,--gc-sections,-e,0"
    run("arm-none-eabi-gcc", *flags.split(), *roots, library, "-o", tmp_path / "sender")
    text, data, bss = run("arm-none-eabi-size", tmp_path / "sender").splitlines()[1].split()[:3]
    print(f"{text} bytes")
    assert 500 < int(text) < 3000 and int(data) + int(bss) == 0
    assert "__aeabi_f" not in run("arm-none-eabi-nm", tmp_path / "sender")


def report_fields():
    pipeline = Pipeline(PipelineSettings(SETTINGS, "int16", RATE, track=True))
    report, buffer = pipeline.push(SAMPLES[:20_000])[-1], ffi.new("uint8_t[4096]")
    writer = ffi.new("doa_wire_writer *", [buffer, len(buffer)])
    lib.doa_wire_write_report(writer, report.to_c())
    return report, list(fields(ffi.buffer(buffer, writer.used)[:]))


REPORT, RECORDS = report_fields()
STREAM = "stream", struct.pack("<QIIII", 1000, 1, 0, 0, 0) + ADC.to_bytes()


def test_records_may_grow():
    assert [name for name, _ in RECORDS] == ["report", "result", "found", "tracks"]
    message = b"".join(field(name, value + b"and more") for name, value in [STREAM, *RECORDS])
    (report,) = Timeline(ADC, False).take(Packet(lib.DOA_WIRE_HEARD, 0, 0, 0, 0, message), 0)
    assert report.nmea() == REPORT.nmea() and report.tracks == REPORT.tracks
    with pytest.raises(LinkError, match="malformed in the field FOUND"):
        read_reports([(name, value[: -4 if name == "found" else None]) for name, value in RECORDS])


@st.composite
def mangled(draw):
    """A packet whose checksum would pass, with fields lost, repeated, cut or overwritten."""
    whole = [STREAM, ("data", SAMPLES[:4].tobytes()), *RECORDS]
    parts = []
    for name, value in whole:
        at = draw(st.integers(0, len(value)))
        change = draw(st.binary(min_size=1, max_size=8))
        overwritten = value[:at] + change + value[at + len(change) :]
        choices = (
            [[value]] * 6 + [[overwritten]] * 3 + [[], [value] * 2, [value] * 33, [value[:at]]]
        )
        parts += [field(name, each) for each in draw(st.sampled_from(choices))]
    return Packet(lib.DOA_WIRE_HEARD, 0, draw(st.integers(0, 2**32 - 1)), 0, 0, b"".join(parts))


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(mangled(), max_size=4), st.booleans())
def test_no_packet_does_worse_to_the_host_than_a_link_error(packets, continuous):
    timeline, end = Timeline(ADC, continuous), 0
    for packet in packets:
        with suppress(LinkError):
            for event in timeline.take(packet, 0):
                if isinstance(event, Report):
                    record = formats.as_record(
                        event, lambda found: [np.empty((0, 2))] * len(found), True
                    )
                    assert formats.Table(set())(record) and event.nmea()
                    assert all(event.warnings)
                else:
                    assert event.first >= end and len(event.data) % ADC.sample_bytes == 0
                    end = event.first + len(event.data) // ADC.sample_bytes
    assert min(vars(timeline.losses).values()) >= 0
