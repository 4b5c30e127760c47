"""Bytes from a file or a pipe, read alike."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydoa.files.recording import STANDARD_INPUT

_READ_BYTES = 2**20


class Source:
    """A stream that can be looked ahead in. `held` has the bytes from `position` on."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.held = bytearray()
        self.position = 0

    def fill(self, count: int) -> int:
        """Waits for that many bytes, or the end. Gives the number held, which may be more."""
        # read1 returns what a live source has sent so far, rather than wait for a whole block.
        while len(self.held) < count and (more := self.stream.read1(_READ_BYTES)):
            self.held += more
        return len(self.held)

    def peek(self, count: int, offset: int = 0) -> bytes:
        self.fill(offset + count)
        return bytes(self.held[offset : offset + count])

    def take(self, count: int) -> bytearray:
        """Up to that many of the bytes that are held."""
        data = self.held[:count]
        del self.held[:count]
        self.position += len(data)
        return data

    def leap(self, count: int) -> int:
        """Passes over bytes of a file without reading them. Gives how many were there."""
        end = os.fstat(self.stream.fileno()).st_size
        count = max(min(count, end - self.position), 0)
        self.held.clear()
        self.position = self.stream.seek(self.position + count)
        return count


class Input:
    """Opens a path again and again, so that many files can wait their turn. A pipe opens once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_file = path != STANDARD_INPUT and path.is_file()
        if not self.is_file:
            self._pipe = Source(sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb"))
            if path != STANDARD_INPUT and self._pipe.stream.isatty():
                self._pipe.stream.close()
                raise ValueError(
                    "one byte lost on a serial line would shift the channels of all later samples: "
                    "have the board frame them with the sender, and use `pydoa listen`"
                )

    @contextmanager
    def open(self) -> Iterator[Source]:
        if self.is_file:
            with self.path.open("rb") as stream:
                yield Source(stream)
        else:
            yield self._pipe
