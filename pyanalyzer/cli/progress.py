"""One line on a terminal that shows that a long command is at work, and for how long."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import cycle
from typing import Any, TextIO

QUIET_SECONDS = 1.0
"""The line appears when nothing has been printed for this long."""
_FRAME_SECONDS = 0.1
_STDERR = 2
_BAR_WIDTH = 24


class _Spinner:
    def __init__(self) -> None:
        self.note, self.width, self.is_mid_line = "", 0, False
        self.started = self.last_message = time.monotonic()
        self.lock, self.ended = threading.RLock(), threading.Event()

    def spin(self) -> None:
        for frame in cycle("|/-\\"):
            time.sleep(_FRAME_SECONDS)
            with self.lock:
                now = time.monotonic()
                if self.ended.is_set():
                    return
                if now - self.last_message >= QUIET_SECONDS and not self.is_mid_line and not _in_background():
                    self.draw(f"{frame} {now - self.started:.0f} s  {self.note}")

    def draw(self, line: str) -> None:
        """In place of the last line. The cursor stays at the start, so that an echoed ^C is covered too."""
        if line or self.width:
            with suppress(OSError):  # the terminal has gone
                os.write(_STDERR, f"\r{line:<{self.width}}\r".encode())
        self.width = len(line)

    def end(self) -> None:
        with self.lock:
            self.ended.set()
            self.draw("")


class _Stream:
    def __init__(self, stream: TextIO, spinner: _Spinner) -> None:
        self._stream, self._spinner = stream, spinner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Messages(_Stream):
    """A message takes the place of the line, which comes back below it."""

    def write(self, text: str) -> int:
        spinner = self._spinner
        with spinner.lock:
            spinner.draw("")
            if text:
                spinner.last_message, spinner.is_mid_line = time.monotonic(), not text.endswith("\n")
            return self._stream.write(text)


class _Results(_Stream):
    """The first result ends the line: a pipe may bring it to the terminal at any later time."""

    def write(self, text: str) -> int:
        self._spinner.end()
        return self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self._spinner.end()
        self._stream.writelines(lines)

    @property
    def buffer(self) -> Any:
        self._spinner.end()
        return self._stream.buffer


_spinner = _Spinner()


@contextmanager
def shown() -> Iterator[None]:
    if not os.isatty(_STDERR):
        yield
        return
    results: Any = _Results(sys.stdout, _spinner)
    messages: Any = _Messages(sys.stderr, _spinner)
    threading.Thread(target=_spinner.spin, daemon=True).start()
    try:
        with redirect_stdout(results), redirect_stderr(messages):
            yield
    finally:
        _spinner.end()


def show_count(done: int, total: int) -> None:
    bar = "#" * (_BAR_WIDTH * done // max(total, 1))
    _spinner.note = f"[{bar:.<{_BAR_WIDTH}}] {done:,} of {total:,}" if done < total else ""


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(_STDERR) != os.getpgrp()
    except OSError:  # it is not this process's own terminal
        return False
