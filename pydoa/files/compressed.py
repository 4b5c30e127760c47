"""FLAC, and whatever else libsndfile decodes."""

from __future__ import annotations

import io
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numpy.typing import NDArray

from pydoa.files.recording import Recording, name_of, warn_truncated
from pydoa.files.source import Input, Source

_FORMATS = {
    "PCM_S8": "int16",
    "PCM_U8": "int16",
    "PCM_16": "int16",
    "PCM_24": "int32",
    "PCM_32": "int32",
}
_BLOCK = 4096  # samples: a decoder that fails loses the block that it was in
_LOOK_AHEAD = 2**17  # bytes, which is more than a block takes
_UNKNOWN = 2**62


class _EndlessFlac:
    """FLAC as a file that claims no length, so that libsndfile reads forward until it ends."""

    def __init__(self, source: Source) -> None:
        self.source, self.position = source, 0
        source.fill(_LOOK_AHEAD)
        field = int.from_bytes(source.held[21:26], "big")  # the count of samples has 36 bits
        self.claimed = field % 2**36
        source.held[21:26] = (field - self.claimed).to_bytes(5, "big")

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, _UNKNOWN)[whence]
        return self.position

    def read(self, count: int) -> bytes:
        offset = self.position - self.source.position
        data = self.source.peek(count, offset) if 0 <= offset < 2**28 else b""
        self.position += len(data)
        return data

    def advance(self) -> None:
        """Waits for a pipe here, where Ctrl-C is heard, and not inside the decoder."""
        self.source.take(self.position - self.source.position)
        self.source.fill(_LOOK_AHEAD)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """An exception in a callback from C is lost, so Ctrl-C waits for the call's end."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held = []
    handler = signal.signal(signal.SIGINT, lambda *_: held.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _decoder(source: Source) -> Iterator[tuple[Any, _EndlessFlac | None]]:
    import soundfile

    class Forward(soundfile.SoundFile):
        def seekable(self) -> bool:
            return False  # or soundfile seeks after each read

    flac = _EndlessFlac(source) if source.peek(4) == b"fLaC" else None
    # Only bytes can hold every name that a POSIX system allows.
    file = flac or (os.fsencode if os.name == "posix" else str)(source.stream.name)
    try:
        with _interrupts_held():
            sound = Forward(file)
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: it is named *.raw
        reason = getattr(error, "error_string", "It has no header.")
        raise ValueError(
            "this is no WAV, FLAC, NPY, NPZ, MAT, HDF5, SigMF or CSV file that can be read "
            f"({reason}) For bare interleaved samples, give their type with --raw"
        ) from None
    with sound:
        yield sound, flac


def _blocks(
    sound: Any, flac: _EndlessFlac | None, form: str, name: str | None
) -> Iterator[NDArray]:
    import soundfile

    count = 0
    try:
        while True:
            if flac:
                flac.advance()
            with _interrupts_held():
                block = sound.read(_BLOCK, form, always_2d=True)
            if not len(block):
                break
            count += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        warn_truncated(name, f"it is read up to the damage ({error.error_string})")
    else:
        if flac and count < flac.claimed:
            warn_truncated(name)


def open_compressed(file: Input) -> Recording:
    name = name_of(file.path)
    with ExitStack() as stack:
        source = stack.enter_context(file.open())
        if not file.is_file and source.peek(4) != b"fLaC":
            raise ValueError(
                "a pipe may carry WAV, RF64, W64, AIFF, CAF or AU that is not compressed, or FLAC. "
                "For bare interleaved samples, give their type with --raw"
            )
        sound, flac = stack.enter_context(_decoder(source))
        form = _FORMATS.get(sound.subtype, "float32")
        channels, rate = sound.channels, sound.samplerate
        length = ((flac.claimed or None) if flac else sound.frames) if file.is_file else None

    def blocks() -> Iterator[NDArray]:
        with file.open() as source, _decoder(source) as (sound, flac):
            yield from _blocks(sound, flac, form, name)

    return Recording(name, [file.path], form, channels, length, rate, blocks)
