"""Output files that appear whole or not at all."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def output(
    path: str | Path, inputs: Iterable[str | Path | None] = (), keep_partial: bool = False
) -> Iterator[Path]:
    """Gives a temporary path, with the same suffix, which replaces `path` if all goes well.

    A path that is one of the `inputs` is refused. With `keep_partial`, what was written before a
    failure stays under the temporary name.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name a file to write")
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device, which cannot be replaced
        return
    for source in filter(None, inputs):
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise ValueError(f"{path} is also an input: choose another name for the output")

    target = path.resolve()  # so that a link is written through
    partial = target.with_name(f"{target.stem}.partial-{os.getpid()}{path.suffix}")
    try:
        partial.touch()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except BaseException:
        if keep_partial and partial.stat().st_size:
            warnings.warn(f"the results so far are in {partial}", stacklevel=1)
        else:
            partial.unlink(missing_ok=True)
        raise
