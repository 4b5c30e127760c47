"""Opens what a PORT argument names: a serial device, a pyserial URL, a simulator or QEMU."""

from __future__ import annotations

import io
import os
import select
import shlex
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import serial

from pydoa import _native
from pydoa.files import Recording
from pydoa.link.adc import write_played
from pydoa.link.pipes import Pipes
from pydoa.link.wire import LinkError

DEFAULT_BAUD = 115200
HAS_TERMINALS = os.name == "posix"
SIMULATOR = Path(_native.__file__).with_name(f"pydoa-sim{sysconfig.get_config_var('EXE')}")
BOARDS = {
    **{
        board: f"qemu-system-arm -M {board}"
        for board in ("mps2-an385", "mps2-an386", "mps2-an500", "mps2-an505", "mps3-an547")
    },
    "riscv32-virt": "qemu-system-riscv32 -M virt -bios none",
}
_SECONDS_AN_INSTRUCTION = 128e-9  # QEMU's -icount shift=7
_READ_BYTES = 1 << 16
_DRIVER_BYTES = 1 << 20  # that Windows keeps for us while we compute
_SECONDS_TO_END = 0.5


class Unplugged(LinkError):
    """The port has gone, and may come back."""


def qemu_command(image: Path, played: Path | None = None) -> list[str]:
    """Runs an image on the board that it was built for, with its link on standard I/O."""
    content = image.read_bytes()
    boards = [board for board in BOARDS if board.encode() + b"\0" in content]
    if not content.startswith(b"\x7fELF") or not boards:
        raise ValueError(f"{image} is not an ELF image built for one of {', '.join(BOARDS)}")
    if b":tt\0" in content:
        link = "-serial none"
    else:
        link = "-chardev stdio,id=link,signal=off -serial chardev:link"
    clock = "-icount shift=7,align=off,sleep=off"
    options = f"{BOARDS[boards[0]]} -display none -monitor none -nic none {clock} {link}"
    argument = f",arg={str(played).replace(',', ',,')}" if played else ""
    semihosting = "-semihosting-config", f"enable=on,target=native{argument}"
    return [*options.split(), *semihosting, "-kernel", str(image)]


def _command(name: str, played: Path | None) -> list[str] | str:
    kind, _, rest = name.partition(":")
    if kind == "qemu":
        if not rest:
            raise ValueError("name the image too, as in qemu:build/cortex-m7/uart.elf")
        return qemu_command(Path(rest).expanduser(), played)
    if not rest.strip():
        return [str(SIMULATOR), "-"]
    return rest if sys.platform == "win32" else shlex.split(rest)


class Port:
    """Bytes to and from a device. Each failure is a LinkError.

    `adc` is a recording for the ADC of a simulator or an emulated board to play.
    """

    def __init__(self, name: str, baud: int, timeout: float, adc: Recording | None = None) -> None:
        if not (baud > 0 and 0 < timeout < 1e6):
            raise ValueError(f"the baud rate and time-out must be positive, not {baud}, {timeout}")
        self.name, self.baud, self._timeout = name, baud, timeout
        self.simulated = name.partition(":")[0] in ("sim", "qemu")
        self.has_baud = not (self.simulated or name.lower().startswith("socket:"))
        if adc and not self.simulated:
            raise ValueError(f"only a simulated port can play a recording, and {name} is none")
        self._serial: Any
        with ExitStack() as self._cleanup:
            played = self._write_played(adc) if adc else None
            command = _command(name, played) if self.simulated else []
            self._counts_instructions = "-icount" in command
            try:
                if command:
                    self._start(command, played)
                else:
                    self._open(name)
            except (OSError, ValueError) as error:
                raise LinkError(f"cannot open the port {name}: {error}") from error
            self._cleanup = self._cleanup.pop_all()

    def reopen(self) -> None:
        self.close()
        Port.__init__(self, self.name, self.baud, self._timeout)

    def _write_played(self, recording: Recording) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="pydoa-", ignore_cleanup_errors=True)
        path = Path(self._cleanup.enter_context(folder), "adc")
        write_played(recording, path)
        return path

    def _open(self, url: str) -> None:
        # Changing a time-out reconfigures the port, so reads never wait in pyserial. Its RFC 2217
        # client refuses any time-out for writes.
        self._serial = self._cleanup.enter_context(
            serial.serial_for_url(
                url,
                baudrate=self.baud,
                timeout=0,
                write_timeout=None if url.lower().startswith("rfc2217:") else self._timeout,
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
        elif hasattr(self._serial, "set_buffer_size"):
            self._serial.set_buffer_size(_DRIVER_BYTES)
        elif self._descriptor is not None:
            self._keep_others_out(self._descriptor)

    def _keep_others_out(self, descriptor: int) -> None:
        """pyserial's lock binds only programs that look for it. This one binds all but root's."""
        import fcntl
        import termios

        def release() -> None:
            with suppress(OSError):  # it may have been unplugged
                fcntl.ioctl(descriptor, termios.TIOCNXCL)

        if not self.simulated:
            fcntl.ioctl(descriptor, termios.TIOCEXCL)
            self._cleanup.callback(release)

    def _start(self, command: list[str] | str, played: Path | None) -> None:
        # QEMU warns of harmless things, so what the child says is shown only if it stops.
        self._said = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        env = os.environ | ({"PYDOA_ADC": str(played)} if played else {})
        if not HAS_TERMINALS:
            self._serial = Pipes(command, self._said, env)
            self._cleanup.callback(self._serial.close)
            return
        near, far = os.openpty()
        try:
            self._open(os.ttyname(far))
            child = subprocess.Popen(
                command, stdin=near, stdout=near, stderr=self._said, env=env, start_new_session=True
            )
        finally:
            os.close(near)
            os.close(far)
        # The guard's input ends when the port closes or this process dies, even by SIGKILL.
        script = f"read _; kill -s KILL -- -{child.pid} 2>/dev/null"
        if played:
            script += f"; rm {shlex.quote(str(played))} && rmdir {shlex.quote(str(played.parent))}"
        self._cleanup.callback(child.wait)
        self._cleanup.enter_context(
            subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True)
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
            if isinstance(self._serial, Pipes):
                return self._serial.read(wait)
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
            return Unplugged(f"the device on {self.name} was unplugged or has gone: {error}")
        self._said.seek(0)
        said = self._said.read(_READ_BYTES).decode(errors="replace").strip()
        return LinkError(f"the device on {self.name} has stopped" + (f":\n{said}" if said else ""))

    def close(self) -> None:
        self._cleanup.close()
