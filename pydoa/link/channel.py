"""Requests and their replies, in order and once each, over a line that may damage any byte.

The device answers every good packet, in the order sent. So a late reply is never guessed to be
lost: an empty packet asks, and its answer is the reply or the place to go on from.
"""

from __future__ import annotations

import secrets
from collections import deque
from dataclasses import dataclass
from time import monotonic

from pydoa._native import lib
from pydoa.link.ports import Port
from pydoa.link.wire import Decoder, LinkError, Packet, encode

WINDOW: int = lib.DOA_WIRE_WINDOW
BITS_A_BYTE = 10  # with the start and stop bits
SHORTEST_PART = 64  # that every device takes
_SEQUENCES, _TICKETS = 1 << 32, 1 << 16
_FIRST_ASK, _LAST_ASK = 0.001, 0.25  # the bounds on the seconds between two asks
_UNANSWERED_PARTS = 8  # so that little is sent in vain after a loss
_MOST_HEARD = 1 << 14  # packets of a live ADC that are kept while a reply is awaited


class Restarted(Exception):
    """The device has lost the session, and with it its configuration."""


@dataclass
class Statistics:
    """What the link has carried. Times are in seconds."""

    sent: int = 0  # bytes
    received: int = 0
    requests: int = 0  # that were answered
    retries: int = 0  # times that part of a request was sent again
    restarts: int = 0
    latency: float = 0.0  # summed over the requests, from the first byte to the reply
    worst_latency: float = 0.0
    computing: float = 0.0  # on frames and samples, by the device's clock


@dataclass
class _Request:
    type: int
    message: bytes
    started: float = 0.0
    reply: bytes | None = None


class Channel:
    """A position is (request, offset), with requests counted from the session's HELLO."""

    def __init__(self, port: Port, timeout: float) -> None:
        self.port, self.timeout = port, timeout
        self.statistics = Statistics()
        self._decoder = Decoder()
        self._heard: deque[Packet] = deque(maxlen=_MOST_HEARD)
        self._ticket = 0
        self._round_trip = 0.02
        self.new_session()

    def new_session(self) -> None:
        """Forgets every request. The next one must be HELLO."""
        self._base = secrets.randbelow(_SEQUENCES)  # so that no earlier session's packet fits
        self._requests: deque[_Request] = deque()
        self._oldest = 0
        self._cursor = self._reached = (0, 0)
        # For each packet without an answer: its ticket, the position after it, its size and time.
        self._flight: deque[tuple[int, tuple[int, int], int, float]] = deque()
        self.set_limits(SHORTEST_PART, 0)

    def set_limits(self, part_bytes: int, receive_room: int) -> None:
        self._part = self._longest_part = part_bytes
        self._room = receive_room

    def submit(self, kind: int, message: bytes) -> None:
        """Queues a request, and sends as much of it as the device has room for."""
        self._requests.append(_Request(kind, message))
        self._send()

    def collect(self) -> bytes:
        """The reply to the oldest request. Raises Restarted, or LinkError after the time-out."""
        request = self._requests[0]
        heard = self.statistics.received
        progressed = monotonic()
        pause = min(_FIRST_ASK + 2 * self._round_trip, _LAST_ASK)
        ask_at = progressed + pause
        while request.reply is None:
            self._send()
            if not self._flight or monotonic() >= ask_at:
                self._transmit(request, self._oldest, 0, b"")
                ask_at, pause = monotonic() + pause, min(2 * pause, _LAST_ASK)
            reached, damaged = self._reached, self._decoder.damaged
            answers = [self._take(packet) for packet in self._receive(max(ask_at - monotonic(), 0))]
            now = monotonic()
            if any(answers):
                pause = min(_FIRST_ASK + 2 * self._round_trip, _LAST_ASK)
                ask_at = now + pause
            elif self._decoder.damaged > damaged:  # probably an answer, so ask soon
                ask_at = min(ask_at, now + _FIRST_ASK)
            if self._reached > reached:
                progressed, heard = now, self.statistics.received
            elif request.reply is None and now - progressed > self._patience():
                raise self._silence(self.statistics.received - heard)
        self._requests.popleft()
        self._oldest += 1
        return request.reply

    def prompt(self, kind: int) -> None:
        """Sends STATUS or STOP, which are outside the sequence."""
        self.port.write(encode(Packet(kind, 0, 0, 0, 0, b"")))

    def first_packet(self) -> Packet:
        """Waits for any packet of a device's, or of a sender's, which answers nothing."""
        deadline, ask_at = monotonic() + self.timeout, 0.0
        while monotonic() < deadline:
            if monotonic() >= ask_at:
                self.prompt(lib.DOA_WIRE_STATUS)
                ask_at = monotonic() + _LAST_ASK
            packets = [p for p in self._receive(_LAST_ASK) if p.type & lib.DOA_WIRE_REPLY]
            self._heard.extend(p for p in packets if p.type == lib.DOA_WIRE_HEARD)
            if packets:
                return packets[0]
        raise self._silence(self.statistics.received)

    def hear(self, wait: float) -> list[Packet]:
        """The packets of a live ADC, after at most `wait` seconds. Raises Restarted."""
        packets = list(self._heard) or self._receive(wait)
        self._heard.clear()
        heard = [packet for packet in packets if packet.type == lib.DOA_WIRE_HEARD]
        if not heard and any(packet.type == lib.DOA_WIRE_NO_SESSION for packet in packets):
            raise Restarted
        return heard

    def _receive(self, wait: float) -> list[Packet]:
        data = self.port.read(wait)
        self.statistics.received += len(data)
        return self._decoder.feed(data)

    def _patience(self) -> float:
        """The time-out, and the time that the line needs for the packet that is awaited."""
        awaited = self._flight[0][2] if self._flight else 0
        return self.timeout + (0 if self.port.simulated else awaited * BITS_A_BYTE / self.port.baud)

    def _silence(self, heard: int) -> LinkError:
        if self._heard:
            advice = "it sends samples and takes no requests, so use `pydoa listen`"
        elif heard:
            advice = (
                f"{heard} bytes came, but no reply: check that the baud rate is {self.port.baud}, "
                "that the line is sound and that the device runs this firmware"
            )
        else:
            advice = "check its power and wiring, or give a slow device a longer time-out"
        return LinkError(
            f"the device on {self.port.name} has not answered for {self.timeout:g} s; {advice}"
        )

    def _send(self) -> None:
        while (index := self._cursor[0] - self._oldest) < min(len(self._requests), WINDOW):
            request, (number, offset) = self._requests[index], self._cursor
            end = min(offset + self._part, len(request.message))
            if self._flight:  # the device is taking in the first packet; the others must wait there
                waiting = sum(sent[2] for sent in self._flight) - self._flight[0][2]
                encoded = (end - offset + lib.DOA_WIRE_HEADER_BYTES) * 255 // 254 + 8
                if waiting + encoded > min(self._room, _UNANSWERED_PARTS * self._part):
                    return
            request.started = request.started or monotonic()
            self._cursor = (number, end) if end < len(request.message) else (number + 1, 0)
            self._transmit(request, number, offset, request.message[offset:end])

    def _transmit(self, request: _Request, number: int, offset: int, part: bytes) -> None:
        self._ticket = (self._ticket + 1) % _TICKETS
        sequence = (self._base + number) % _SEQUENCES
        data = encode(
            Packet(request.type, self._ticket, sequence, len(request.message), offset, part)
        )
        self._flight.append((self._ticket, self._cursor, len(data), monotonic()))
        self.statistics.sent += len(data)
        self.port.write(data)

    def _take(self, packet: Packet) -> bool:
        """Acts on an answer. Says whether it was to a packet still in flight."""
        if not packet.type & lib.DOA_WIRE_REPLY:
            return False  # an echo of our own
        if packet.type == lib.DOA_WIRE_HEARD:
            self._heard.append(packet)
            return False
        number = self._oldest + (packet.sequence - self._base - self._oldest) % _SEQUENCES
        is_reply = packet.type < lib.DOA_WIRE_POSITION
        if is_reply and number - self._oldest < len(self._requests):
            self._accept(number, packet)
        if all(sent[0] != packet.ticket for sent in self._flight):
            return False
        while (sent := self._flight.popleft())[0] != packet.ticket:
            pass
        # An ask that is answered at once measures the line, and a part the device's work too.
        self._round_trip += (monotonic() - sent[3] - self._round_trip) / 8
        if is_reply:
            return True
        if packet.type == lib.DOA_WIRE_NO_SESSION or number > self._oldest + len(self._requests):
            raise Restarted
        position = (number, packet.offset)
        self._advance(position)
        if position < sent[1]:
            self._cursor = position
            self._flight.clear()
            self._part = max(self._part // 2, SHORTEST_PART)
            self.statistics.retries += 1
        return True

    def _accept(self, number: int, packet: Packet) -> None:
        request = self._requests[number - self._oldest]
        if request.reply is None and packet.type == request.type | lib.DOA_WIRE_REPLY:
            request.reply = packet.part
            if request.type == lib.DOA_WIRE_HELLO:  # which has ended any earlier listening
                self._heard.clear()
            latency = monotonic() - request.started
            self.statistics.requests += 1
            self.statistics.latency += latency
            self.statistics.worst_latency = max(self.statistics.worst_latency, latency)
            self._advance((number + 1, 0))

    def _advance(self, position: tuple[int, int]) -> None:
        """Notes what the device has. Parts grow while they arrive, and halve when one is lost."""
        if position > self._reached:
            self._reached = position
            self._cursor = max(self._cursor, position)
            self._part = min(self._part + self._part // 8, self._longest_part)
