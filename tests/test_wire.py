"""Packets and fields in C and in Python, and the device's side of docs/protocol.md."""

import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cobs import cobs
from hypothesis import given, settings
from hypothesis import strategies as st

from pydoa._native import ffi, lib
from pydoa.array import Array
from pydoa.estimator import Estimator
from pydoa.link import LinkError
from pydoa.link.messages import DROP_CAUSES, Reply, config_message
from pydoa.link.ports import Port
from pydoa.link.wire import TAGS, VERSION, Decoder, Packet, encode, field
from pydoa.pipeline import PipelineSettings
from pydoa.report import Report
from pydoa.settings import Settings
from pydoa.simulate import Scene

PAGE = (Path(__file__).parent.parent / "docs" / "protocol.md").read_text("utf-8")
HELLO, CONFIGURE, ADJUST, FRAME, SAMPLES, COUNTERS, KERNEL = range(1, 8)
POSITION, NO_SESSION = 254, 255
SETTINGS = Settings(Array.ula(4, 0.125), frequency=6000)
CONFIG = config_message(PipelineSettings(SETTINGS, "frames").to_c())
SNAPSHOT = field("data", np.exp(1j * np.arange(4)).astype("<c8").tobytes())

parts = st.one_of(
    st.binary(max_size=600),
    st.builds(bytes.__mul__, st.sampled_from([b"\0", b"\1"]), st.integers(0, 800)),
)


def whole(kind, sequence, message=b"", ticket=0):
    return Packet(kind, ticket, sequence, len(message), 0, message)


def sealed(plain):
    return b"\0" + cobs.encode(plain + struct.pack("<I", zlib.crc32(plain))) + b"\0"


def decode_in_c(pieces, capacity=1000):
    decoder, buffer = ffi.new("doa_wire_decoder *"), ffi.new("uint8_t[]", capacity)
    lib.doa_wire_decoder_init(decoder, buffer, capacity)
    taken, c, found = ffi.new("size_t *"), ffi.new("doa_wire_packet *"), []
    for piece in pieces:
        while piece:
            if lib.doa_wire_decode(decoder, piece, len(piece), taken, c) == lib.DOA_OK:
                part = ffi.buffer(c.part, c.length)[:]
                found.append(Packet(c.type, c.ticket, c.sequence, c.total, c.offset, part))
            piece = piece[taken[0] :]
    return found, dict(zip(DROP_CAUSES, decoder.dropped, strict=True))


class Raw:
    """The simulator, with no host logic in between."""

    def __init__(self, port):
        self.port, self.decoder, self.sequence = port, Decoder(), 2**32 - 2  # about to wrap

    def send(self, packet):
        self.port.write(packet if isinstance(packet, bytes) else encode(packet))
        for _ in range(100):
            if answers := self.decoder.feed(self.port.read(0.1)):
                (answer,) = answers
                return answer
        raise AssertionError("no answer")

    def next(self):
        self.sequence = (self.sequence + 1) % 2**32
        return self.sequence

    def ask(self, kind, message=b""):
        return Reply(self.send(whole(kind, self.next(), message)).part)


@pytest.fixture
def raw():
    port = Port("sim", 115200, 10)
    yield Raw(port)
    port.close()


@pytest.fixture
def configured(raw):
    assert raw.ask(HELLO).status == raw.ask(CONFIGURE, CONFIG).status == lib.DOA_OK
    return raw


@settings(derandomize=True, max_examples=150, deadline=None)
@given(parts, st.integers(0, 2**32 - 1), st.integers(1, 300))
def test_c_and_python_read_each_others_packets(part, sequence, cut):
    packet = Packet(4, 0xBEEF, sequence, len(part) + 7, 3, part)
    line = encode(packet)
    assert decode_in_c([line[at : at + cut] for at in range(0, len(line), cut)])[0] == [packet]

    held = ffi.new("uint8_t[]", part)
    c = ffi.new("doa_wire_packet *", [*packet[:5], len(part), held])
    capacity = 24 + len(part) + (24 + len(part)) // 254 + 3
    output, size = ffi.new("uint8_t[]", capacity), ffi.new("size_t *")
    assert lib.doa_wire_encode(c, output, capacity - 1, size) == lib.DOA_ERROR_WORKSPACE
    assert lib.doa_wire_encode(c, output, capacity, size) == lib.DOA_OK
    assert Decoder().feed(ffi.buffer(output, size[0])[:]) == [packet]


def test_no_flipped_bit_gives_a_wrong_packet():
    packet = whole(FRAME, 5, SNAPSHOT)
    line = encode(packet)
    for bit in range(8, 8 * len(line) - 8):
        damaged = bytearray(line)
        damaged[bit // 8] ^= 1 << bit % 8
        assert decode_in_c([bytes(damaged) + line])[0] == [packet]
        assert Decoder().feed(bytes(damaged) + line) == [packet]


@pytest.mark.report("ping-protocol 124")
def test_garbage_repeated_delimiters_and_empty_payloads_are_survived():
    empty = whole(COUNTERS, 1)
    line = bytes(500) + b"\1\0\1\1\0\xff\0boot text" + encode(empty) + bytes(3) + encode(empty)
    assert decode_in_c([line])[0] == Decoder().feed(line) == [empty, empty]


def test_the_device_counts_dropped_packets_by_cause(configured):
    def header(version=VERSION, total=0, length=0):
        return struct.pack("<BBHIIII", version, COUNTERS, 0, 0, total, 0, length)

    bad_sum = b"\0" + cobs.encode(header() + b"oops") + b"\0"
    too_long = b"\0" + b"\1" * 70_000 + b"\0"
    configured.port.write(b"short\0" + 2 * too_long + 3 * bad_sum)
    configured.port.write(2 * sealed(header(total=9, length=9)))
    configured.port.write(3 * sealed(header(total=1, length=2) + b"ab"))
    configured.port.write(encode(whole(COUNTERS + 128, 0)))  # an echo gets no answer
    for _ in range(4):
        assert configured.send(sealed(header(version=VERSION + 1))).type == POSITION
    configured.send(whole(CONFIGURE, configured.sequence, CONFIG))
    counts = configured.ask(COUNTERS).words("dropped", 7)
    assert dict(zip(DROP_CAUSES, counts, strict=True)) == {
        "framing": 1,
        "oversize": 2,
        "checksum": 3,
        "version": 4,
        "length": 5,
        "order": 1,
        "repeat": 1,
    }


def test_the_page_gives_the_bytes_and_numbers_of_the_code(raw):
    example = bytes.fromhex(re.search(r"```text\n(.*)\n```", PAGE)[1])
    assert example == encode(whole(HELLO, 0x01020304, ticket=7))
    assert raw.send(example)[:3] == (HELLO + 128, 7, 0x01020304)
    requests, tags = PAGE.split("## Requests")[1].split("### Configuration")
    row = r"(?m)^\| (\d+) \| `([A-Z_0-9]+)` \|"
    assert {name.lower(): int(tag) for tag, name in re.findall(row, tags)} == TAGS
    for number, name in re.findall(row, requests):
        assert getattr(lib, f"DOA_WIRE_{name}") == int(number)


def test_a_repeated_request_is_answered_again_but_run_once(configured):
    first, second = (whole(FRAME, configured.next(), SNAPSHOT) for _ in range(2))
    replies = [configured.send(packet).part for packet in (first, first, second, first, second)]
    assert replies[0] == replies[1] == replies[3] != replies[2] == replies[4]
    assert configured.ask(FRAME, SNAPSHOT).reports()[0].number == 2
    assert configured.send(first).type == POSITION  # too old to be kept, and still not run


def test_parts_are_taken_only_in_order(configured):
    sequence = configured.next()

    def part(start, end, kind=FRAME):
        return configured.send(Packet(kind, 0, sequence, 40, start, SNAPSHOT[start:end]))

    assert part(0, 9)[::2] == (POSITION, sequence, 9)
    assert part(10, 40).offset == part(0, 0).offset == part(9, 20, SAMPLES).offset == 9
    assert configured.send(whole(FRAME, sequence + 1, SNAPSHOT))[::2] == (POSITION, sequence, 9)
    assert Reply(part(5, 40).part).reports()[0].result.count == 1


def test_a_frame_may_carry_what_a_demodulator_knows(configured):
    scene = Scene(SETTINGS.array, 20, snr_db=20)
    data = scene.snapshots(np.random.default_rng(0), 40)
    facts = {"independent": 9, "rate": 400, "bandwidth": 200}
    message = field("data", data.T.astype("<c8").tobytes()) + field("clipped", b"\4" + bytes(127))
    for name, value in zip(
        ["independent", "sample_rate", "bandwidth"], facts.values(), strict=True
    ):
        message += field(name, struct.pack("<f", value))
    found = Report(configured.ask(FRAME, message).reports()[0]).sources
    expected = Estimator(SETTINGS.array, frequency=6000).estimate(data, **facts, clipped=[2])
    assert found.clipped == (2,)
    for name in "azimuth", "azimuth_std", "frequency_offset":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-3)


def test_a_reply_past_the_limit_is_a_status_alone(raw):
    raw.ask(HELLO)
    raw.ask(CONFIGURE, config_message(PipelineSettings(SETTINGS, "complex64", snapshots=1).to_c()))
    data, sequence = field("data", bytes(32 * 20_000)), raw.next()
    for at in range(0, len(data), 60_000):
        answer = raw.send(Packet(SAMPLES, 0, sequence, len(data), at, data[at : at + 60_000]))
    assert [name for name, _ in Reply(answer.part).fields] == ["outcome"]
    assert Reply(answer.part).status == lib.DOA_ERROR_LIMIT


def test_the_simulator_listens_while_it_sends_a_long_reply(configured):
    long = word("kernel", 2, 0, 300, 1, 0) + field("data", bytes(2400))
    first, second = whole(KERNEL, configured.next(), long), whole(COUNTERS, configured.next())
    configured.port.write(encode(first) + bytes(200_000) + encode(second))  # nothing is read yet
    answers = []
    while len(answers) < 2 and (data := configured.port.read(10)):
        answers += configured.decoder.feed(data)
    assert [answer.type for answer in answers] == [KERNEL + 128, COUNTERS + 128]


def test_null_arguments_give_a_status():
    empty = ffi.new("doa_wire_reader *")[0]
    assert {
        lib.doa_wire_decode(ffi.NULL, ffi.NULL, 0, ffi.NULL, ffi.NULL),
        lib.doa_wire_encode(ffi.NULL, ffi.NULL, 0, ffi.NULL),
        lib.doa_wire_read(ffi.NULL, ffi.NULL),
        lib.doa_wire_find(empty, ffi.NULL, 1, ffi.NULL),
        lib.doa_wire_read_config(empty, ffi.NULL),
        lib.doa_wire_run_kernel(empty, ffi.NULL, 0, ffi.NULL),
    } == {lib.DOA_ERROR_ARGUMENT}


def test_a_device_says_when_it_has_no_session_or_no_settings(raw):
    assert raw.send(whole(FRAME, 0, SNAPSHOT)).type == NO_SESSION
    raw.ask(HELLO)
    for kind in ADJUST, FRAME, SAMPLES:
        assert raw.ask(kind).status == lib.DOA_ERROR_NOT_CONFIGURED


def test_a_request_past_the_memory_is_refused_at_its_first_part(configured):
    answer = configured.send(Packet(FRAME, 0, configured.next(), 2**32 - 1, 0, b"abcd"))
    assert Reply(answer.part).status == lib.DOA_ERROR_LIMIT
    assert configured.ask(FRAME, SNAPSHOT).status == lib.DOA_OK


def word(name, *values):
    return field(name, struct.pack(f"<{len(values)}I", *values))


@pytest.mark.parametrize(
    ("kind", "message", "status"),
    [
        (99, b"", "MESSAGE"),
        (FRAME, b"", "MESSAGE"),
        (FRAME, SNAPSHOT[:-4], "MESSAGE"),
        (FRAME, SNAPSHOT + b"\1", "MESSAGE"),
        (FRAME, SNAPSHOT * 2, "MESSAGE"),
        (FRAME, field("data", bytes(24)), "MESSAGE"),
        (FRAME, field("covariance", bytes(32)), "MESSAGE"),
        (FRAME, SNAPSHOT + field("independent", b"1"), "MESSAGE"),
        (SAMPLES, field("data", bytes(3)), "MESSAGE"),
        (ADJUST, b"", "MESSAGE"),
        (ADJUST, field("calibration", bytes(8)), "MESSAGE"),
        (CONFIGURE, CONFIG + struct.pack("<II", 63, 0), "MESSAGE"),
        (CONFIGURE, CONFIG + word("method", 256), "MESSAGE"),
        (CONFIGURE, CONFIG + word("azimuth", 1), "MESSAGE"),
        (CONFIGURE, CONFIG + field("noise", bytes(8)), "MESSAGE"),
        (CONFIGURE, field("positions", bytes(12 * 1025)), "LIMIT"),
        (CONFIGURE, b"", "ARGUMENT"),
        (KERNEL, b"", "MESSAGE"),
        (KERNEL, word("kernel", 99, 0, 1, 1, 1), "MESSAGE"),
        (KERNEL, word("kernel", 0, 9, 1, 1, 1), "BACKEND"),
        (KERNEL, word("kernel", 0, 0, 1, 1, 1), "MESSAGE"),
        (KERNEL, word("kernel", 0, 0, 5000, 1, 1), "LIMIT"),
        (KERNEL, word("kernel", 2, 0, 400, 1, 0) + field("data", bytes(3200)), "LIMIT"),
    ],
    ids=lambda value: f"{len(value)}B" if isinstance(value, bytes) else None,
)
def test_a_malformed_request_gets_a_status(configured, kind, message, status):
    assert configured.ask(kind, message).status == getattr(lib, f"DOA_ERROR_{status}")


def test_the_host_names_another_version():
    with pytest.raises(LinkError, match=f"speaks version 1 .* speaks {VERSION}"):
        Decoder().feed(sealed(struct.pack("<BBHIIII", 1, NO_SESSION, 0, 0, 0, 0, 0)))


def test_the_host_skips_new_fields_and_refuses_broken_ones():
    outcome = word("outcome", 0, 1, 2)
    assert Reply(struct.pack("<III", 999, 1, 0) + outcome).ticks == 1
    for message in outcome[:-1], b"", field("found", bytes(40)) + outcome:
        with pytest.raises(LinkError, match="malformed"):
            Reply(message).reports()
