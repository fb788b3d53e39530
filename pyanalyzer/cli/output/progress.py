"""Show on a terminal that a long command is at work: a spinner, the time so far, and a bar for many models.

Rich draws it. Rich is imported only once a command has run for a while, so quick ones do not pay for it.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

DELAY_SECONDS = 1.0
"""How long a command runs before its progress is shown."""
_BAR_WIDTH = 24


class _ProgressDisplay(threading.Timer):
    """A timer that starts Rich's live display, unless it is closed first."""

    def __init__(self) -> None:
        super().__init__(DELAY_SECONDS, self._open)
        self.daemon = True
        self.done, self.total = 0, 0
        self._start_time = time.monotonic()
        self._live: Live | None = None

    def close(self) -> None:
        """Erase the display, and never show it again."""
        self.cancel()
        self.join()
        if self._live:
            with suppress(OSError):  # the terminal has gone, which must not change the exit status
                self._live.stop()

    def _open(self) -> None:
        if _is_background_job():
            return
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.spinner import Spinner
        from rich.table import Table

        spinner = Spinner("line")

        def render() -> RenderableType:
            elapsed = timedelta(seconds=int(time.monotonic() - self._start_time))
            cells: list[RenderableType] = [spinner, str(elapsed)]
            if self.done < self.total:
                cells.append(ProgressBar(total=self.total, completed=self.done, width=_BAR_WIDTH))
                cells.append(f"{self.done:,} of {self.total:,}")
            line = Table.grid(padding=(0, 1))
            line.add_row(*cells)
            return line

        # Rich prints what others write above the display. What is meant for a file or a pipe must go there.
        console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
        self._live = Live(
            get_renderable=render,
            console=console,
            transient=True,
            refresh_per_second=10,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._live.start(refresh=True)
        console.show_cursor()  # or a command that is killed or suspended would leave it hidden


_display: _ProgressDisplay | None = None


@contextmanager
def shown() -> Iterator[None]:
    """Show progress during the block, if standard error is a terminal."""
    global _display
    if sys.stderr.isatty():
        display = _ProgressDisplay()
        display.start()
        _display = display
    try:
        yield
    finally:
        stop()


def stop() -> None:
    """Erase the progress for the rest of the command."""
    global _display
    if _display:
        _display.close()
        _display = None


def show_count(done: int, total: int) -> None:
    """Show a bar for how many of the models are done."""
    if _display:
        _display.done, _display.total = done, total


def _is_background_job() -> bool:
    """Say whether another program has the terminal, so that the display would write over its lines."""
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) != os.getpgrp()
    except OSError:  # it is not this process's controlling terminal
        return False
