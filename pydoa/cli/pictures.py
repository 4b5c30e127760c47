"""Picture files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydoa.files import output


@contextmanager
def picture(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Callable[[Any], None]]:
    """Checks, before the work starts, that a figure can be saved. Gives the function that does."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ModuleNotFoundError:
        raise ValueError("--plot needs matplotlib: install pydoa's [plot] extra") from None
    with output(path, inputs) as partial:
        if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise ValueError(f"{path} must end in the picture's format, such as .png, .svg or .pdf")
        yield lambda figure: figure.savefig(partial)
