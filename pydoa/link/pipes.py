"""The line to a child process on Windows, which has no pseudo-terminals."""

from __future__ import annotations

import io
import subprocess
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread
from typing import IO

_READ_BYTES = 1 << 16
_WAITING_READS = 256  # after which the child must wait, so that memory stays flat


class Pipes:
    """Windows cannot wait on a pipe for a limited time, so a thread tends each of the two."""

    def __init__(self, command: list[str] | str, said: IO[bytes], env: dict[str, str]) -> None:
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=said,
            env=env,
            # Ctrl-C is for this process, which then ends the child in good order.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.is_open = True
        self._arrived: Queue[bytes] = Queue(_WAITING_READS)
        self._leaving: Queue[bytes | None] = Queue()
        Thread(target=self._receive, args=[self._child.stdout], daemon=True).start()
        Thread(target=self._transmit, args=[self._child.stdin], daemon=True).start()

    def _receive(self, pipe: io.BufferedReader) -> None:
        with pipe:
            while self.is_open and (data := pipe.read1(_READ_BYTES)):
                self._arrived.put(data)
        self._arrived.put(b"")

    def _transmit(self, pipe: io.BufferedWriter) -> None:
        with suppress(OSError), pipe:  # the reader tells of a child that has gone
            for data in iter(self._leaving.get, None):
                pipe.write(data)
                pipe.flush()

    def read(self, wait: float) -> bytes:
        try:
            data = self._arrived.get(timeout=wait) if self.is_open else b""
        except Empty:
            return b""
        if not data:
            raise BrokenPipeError("the pipe is closed")
        return data

    def write(self, data: bytes) -> None:
        self._leaving.put(data)

    def close(self) -> None:
        self.is_open = False
        self._leaving.put(None)
        self._child.kill()
        self._child.wait()
        while not self._arrived.empty():  # so that the thread can end
            self._arrived.get()
