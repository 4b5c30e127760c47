"""Results and progress on their way out, which may share one terminal."""

from __future__ import annotations

import sys
import time
from contextlib import ExitStack
from typing import IO, Any

_REFRESH = 0.1  # seconds
_PATIENCE = 0.5  # seconds of work before a progress bar is worth showing


class Display(ExitStack):
    """Writes results as they come. On a terminal it adds a progress bar, under `watch` if given."""

    def __init__(self, results: IO[str], total: int | None, watch: Any = None) -> None:
        super().__init__()
        self.results, self.total, self.watch = results, total, watch
        self.done = 0
        self.live: Any = None
        self.held: list[str] = []
        self.due = time.monotonic() + (0 if watch else _PATIENCE)
        self.on_terminal = sys.stderr.isatty()

    def write(self, text: str) -> None:
        if self.live and self.results.isatty():
            self.held.append(text)  # each print redraws the bar, so lines go out in bunches
        else:
            self.results.write(text)
            self.results.flush()
        self.advance(0)

    def advance(self, amount: int) -> None:
        self.done += amount
        if self.on_terminal and time.monotonic() >= self.due:
            self.due = time.monotonic() + _REFRESH
            if not self.live:
                self._start()
            self.bar.update(self.task, completed=self.done)
            self._release()

    def _start(self) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress import Progress

        self.bar = Progress()
        self.task = self.bar.add_task("", total=self.total)
        parts = [self.watch, self.bar] if self.watch else [self.bar]
        live = Live(
            Group(*parts), console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        self.live = self.enter_context(live)
        self.callback(self._release)

    def _release(self) -> None:
        if self.held:
            self.live.console.out("".join(self.held), end="", highlight=False)
            self.held.clear()
