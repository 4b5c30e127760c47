"""Opens what a PORT argument names: a serial device, a pyserial URL, a simulator or QEMU."""

from __future__ import annotations

import io
import os
import select
import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import serial

from pydoa import _native
from pydoa.link.wire import LinkError

SIMULATOR = Path(_native.__file__).with_name("pydoa-sim")
BOARDS = ("mps2-an386", "mps2-an500", "mps3-an547")
_SECONDS_AN_INSTRUCTION = 128e-9  # QEMU's -icount shift=7
_READ_BYTES = 1 << 16
_SECONDS_TO_END = 0.5


def qemu_command(image: Path) -> list[str]:
    """Runs an image on the board that it was built for, with its link on standard I/O."""
    content = image.read_bytes()
    boards = [board for board in BOARDS if board.encode() + b"\0" in content]
    if not content.startswith(b"\x7fELF") or not boards:
        raise ValueError(f"{image} is not an ELF image built for one of {', '.join(BOARDS)}")
    if b":tt\0" in content:
        link = "-serial none -semihosting-config enable=on,target=native"
    else:
        link = "-chardev stdio,id=link,signal=off -serial chardev:link"
    options = "-display none -monitor none -nic none -icount shift=7,align=off,sleep=off"
    return [*f"qemu-system-arm -M {boards[0]} {options} {link} -kernel".split(), str(image)]


def _command(name: str) -> list[str] | None:
    kind, _, rest = name.partition(":")
    if kind not in ("sim", "qemu"):
        return None
    if os.name != "posix":
        raise ValueError(f"the port {kind} needs pseudo-terminals, which this system lacks")
    if kind == "sim":
        return shlex.split(rest) or [str(SIMULATOR), "-"]
    if not rest:
        raise ValueError("name the image too, as in qemu:build/cortex-m7/uart.elf")
    return qemu_command(Path(rest).expanduser())


class Port:
    """Bytes to and from a device. Each failure is a LinkError."""

    def __init__(self, name: str, baud: int, timeout: float) -> None:
        self.name, self.baud = name, baud
        command = _command(name)
        self._counts_instructions = bool(command and "-icount" in command)
        self.simulated = command is not None
        with ExitStack() as self._cleanup:
            try:
                if command:
                    self._start(command, timeout)
                else:
                    self._open(name, timeout)
            except (OSError, ValueError) as error:
                raise LinkError(f"cannot open the port {name}: {error}") from error
            self._cleanup = self._cleanup.pop_all()

    def _open(self, url: str, timeout: float) -> None:
        # Changing a time-out reconfigures the port, so reads never wait in pyserial. Its RFC 2217
        # client refuses any time-out for writes.
        self._serial = self._cleanup.enter_context(
            serial.serial_for_url(
                url,
                baudrate=self.baud,
                timeout=0,
                write_timeout=None if url.lower().startswith("rfc2217:") else timeout,
                exclusive=True,
            )
        )
        try:
            self._descriptor = self._serial.fileno()
        except io.UnsupportedOperation:  # Windows, and some URLs
            self._descriptor = None
        if url.lower().startswith("socket:"):  # pyserial leaves Nagle's delay of 40 ms on
            with socket.socket(fileno=socket.dup(self._serial.fileno())) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _start(self, command: list[str], timeout: float) -> None:
        near, far = os.openpty()
        try:
            self._open(os.ttyname(far), timeout)
            # QEMU warns of harmless things, so what the child says is shown only if it stops.
            self._said = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            child = subprocess.Popen(
                command, stdin=near, stdout=near, stderr=self._said, start_new_session=True
            )
        finally:
            os.close(near)
            os.close(far)
        # The guard's input ends when the port closes or this process dies, even by SIGKILL.
        guard = ["sh", "-c", f"read _; kill -s KILL -- -{child.pid} 2>/dev/null"]
        self._cleanup.callback(child.wait)
        self._cleanup.enter_context(
            subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True)
        )
        if not self._counts_instructions:  # QEMU does not notice that its line has closed
            self._cleanup.callback(self._hang_up, child)

    def _hang_up(self, child: subprocess.Popen[bytes]) -> None:
        self._serial.close()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_END)

    def instructions(self, seconds: float) -> int | None:
        """Under QEMU, the instructions that the device's clock gave as these seconds."""
        return round(seconds / _SECONDS_AN_INSTRUCTION) if self._counts_instructions else None

    def read(self, wait: float) -> bytes:
        """What has arrived, after at most `wait` seconds for the first byte."""
        try:
            if self._descriptor is not None:
                select.select([self._descriptor], [], [], wait)
                return self._serial.read(_READ_BYTES)
            if not self._serial.in_waiting:
                time.sleep(min(wait, 0.001))
            return self._serial.read(self._serial.in_waiting)
        except OSError as error:
            raise self._lost(error) from error

    def write(self, data: bytes) -> None:
        try:
            self._serial.write(data)
        except serial.SerialTimeoutException as error:
            raise LinkError(
                f"the device on {self.name} has taken no input for {self._serial.write_timeout:g} s"
            ) from error
        except OSError as error:
            raise self._lost(error) from error

    def _lost(self, error: OSError) -> LinkError:
        if not self._serial.is_open:
            return LinkError(f"the port {self.name} has been closed")
        if not self.simulated:
            return LinkError(f"the device on {self.name} was unplugged or has gone: {error}")
        self._said.seek(0)
        said = self._said.read(_READ_BYTES).decode(errors="replace").strip()
        return LinkError(f"the device on {self.name} has stopped" + (f":\n{said}" if said else ""))

    def close(self) -> None:
        self._cleanup.close()
