"""The C library's statuses as exceptions."""

from __future__ import annotations

from pydoa._native import ffi, lib


def status_text(status: int) -> str:
    return str(ffi.string(lib.doa_status_text(status)).decode())


class DoaError(ValueError):
    """Input that the library refuses. `status` is the doa_status."""

    def __init__(self, status: int, message: str | None = None) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[1] or status_text(self.status))


def check(status: int) -> None:
    if status != lib.DOA_OK:
        raise DoaError(status)
