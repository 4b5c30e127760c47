"""Ports that misbehave on the way to a real simulator."""

import numpy as np

from pydoa.link.ports import Port
from pydoa.link.wire import Packet, encode

BOOT_TEXT = b"\r\nets Jul 29 2019 12:21:46\r\nrst:0x1 (POWERON_RESET)\0\0\xff\xfe ready\r\n"
ASK_BYTES = len(encode(Packet(0, 0, 0, 0, 0, b"")))


class Damage:
    """Flips, drops, repeats and inserts bytes, one fault in `spacing` bytes on average."""

    def __init__(self, spacing, seed):
        self.rng, self.spacing = np.random.default_rng(seed), spacing
        self.until = self.rng.geometric(1 / spacing)
        self.faults = 0

    def __call__(self, data):
        pieces, rng = [], self.rng
        while self.until < len(data):
            before, data = data[: self.until], data[self.until :]
            run = int(rng.choice([1, 1, 3, 40, 600]))
            kind = rng.integers(6)
            if kind == 0:
                data = bytes([data[0] ^ 1 << rng.integers(8)]) + data[1:]
            elif kind == 1:
                data = data[run:]
            elif kind == 2:
                before += before[-run:]
            elif kind == 3:
                before += rng.bytes(run)
            elif kind == 4:
                before += bytes(run)
            else:  # whole packets twice
                before = before + data + before
            pieces.append(before)
            self.until = rng.geometric(1 / self.spacing)
            self.faults += 1
        self.until -= len(data)
        return b"".join([*pieces, data])


class Meddled(Port):
    """Passes what goes to the device through `down`, and what comes back through `up`."""

    def __init__(self, down=bytes, up=bytes, name="sim", adc=None):
        super().__init__(name, 115200, 10, adc)
        self.down, self.up = down, up

    def read(self, wait):
        return self.up(super().read(wait))

    def write(self, data):
        super().write(self.down(data))


class Rebooting(Port):
    """A simulator that is replaced by a new one part of the way through some of the writes.

    The host's asks are not counted, since their number depends on the machine's load.
    """

    def __init__(self, at):
        super().__init__("sim", 115200, 10)
        self.at, self.writes, self.text = at, 0, b""

    def reboot(self):
        self.close()
        super().__init__("sim", 115200, 10)
        self.text = BOOT_TEXT

    def read(self, wait):
        text, self.text = self.text, b""
        return text + super().read(wait)

    def write(self, data):
        counts = not self.writes or len(data) > ASK_BYTES
        self.writes += counts
        if counts and self.at(self.writes):
            self.reboot()
            data = data[len(data) // 2 :]
        super().write(data)
