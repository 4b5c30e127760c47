"""A session with a device, which outlasts the device's restarts."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pydoa._native import lib
from pydoa.errors import check
from pydoa.link.channel import WINDOW, Channel, Restarted
from pydoa.link.messages import Capabilities, Reply
from pydoa.link.wire import LinkError

_MOST_RESTARTS = 5  # in a row, with no request answered in between


@dataclass
class Request:
    type: int
    message: bytes
    then: Callable[[Reply], None] | None = None  # is called as soon as the reply is in
    reply: Reply | None = None


class Session:
    """`restore` gives the requests that bring a restarted device back to where it was."""

    def __init__(self, channel: Channel, restore: Callable[[], Iterable[Request]]) -> None:
        self._channel = channel
        self._restore = restore
        self._unanswered: deque[Request] = deque()
        self.statistics = self._channel.statistics
        self._begin(())
        self._in_step = True

    def _begin(self, requests: Iterable[Request]) -> None:
        self._channel.new_session()
        self._channel.submit(lib.DOA_WIRE_HELLO, b"")
        self.capabilities = Capabilities.from_reply(Reply(self._channel.collect()))
        self._channel.set_limits(self.capabilities.part_bytes, self.capabilities.receive_room)
        for request in requests:
            self._channel.submit(request.type, request.message)
            check(self._finish(request).status)
        for request in self._unanswered:
            self._channel.submit(request.type, request.message)

    def _finish(self, request: Request) -> Reply:
        request.reply = Reply(self._channel.collect())
        if request.type in (lib.DOA_WIRE_FRAME, lib.DOA_WIRE_SAMPLES):
            self.statistics.computing += request.reply.ticks / self.capabilities.clock_hz
        if request.then:
            request.then(request.reply)
        return request.reply

    def _submit(self, request: Request) -> Request:
        self._unanswered.append(request)
        self._channel.submit(request.type, request.message)
        return request

    def _wait(self, request: Request) -> Reply:
        for _ in range(_MOST_RESTARTS):
            # After any exception in here, Ctrl-C too, the next call starts from a known state.
            was_in_step, self._in_step = self._in_step, False
            try:
                if not was_in_step:
                    self._begin(self._restore())
                while request.reply is None:
                    self._finish(self._unanswered[0])
                    self._unanswered.popleft()
            except Restarted:
                self.statistics.restarts += 1
            else:
                self._in_step = True
                return request.reply
        raise LinkError(
            f"the device on {self._channel.port.name} restarts again and again at one request: "
            "look at its watchdog, its stack and its power"
        )

    def ask(self, request: Request) -> Reply:
        return self._wait(self._submit(request))

    def settle(self) -> None:
        """Waits for the replies that an abandoned stream has left due."""
        if self._unanswered:
            self._wait(self._unanswered[-1])

    def stream(self, requests: Iterable[Request | None]) -> Iterator[Reply]:
        """The replies in order. Each request goes out while the one before it is computed.

        None in place of a request says that the next may be long in coming.
        """
        waiting: deque[Request] = deque()
        source = iter(requests)
        while True:
            try:
                request = next(source)
            except Exception as end:  # the replies that are due still count when the source fails
                yield from map(self._wait, waiting)
                if isinstance(end, StopIteration):
                    return
                raise
            if request:
                waiting.append(self._submit(request))
            while len(waiting) >= (WINDOW if request else 1):
                yield self._wait(waiting.popleft())
