"""Make a failed write to standard output say that it was standard output that failed."""

import io
import os
import sys
from typing import Any

from pyanalyzer.errors import WriteError
from pyanalyzer.util.files import writing


class _NamedOutput(io.FileIO):
    """The file behind standard output. A failed write raises a WriteError that names it."""

    def write(self, data: Any) -> int:
        try:
            with writing("standard output"):
                return super().write(data)
        except WriteError:
            # What is still buffered would fail again as Python exits, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            raise


def name_standard_output() -> None:
    """Replace sys.stdout by a stream that behaves alike, and whose errors say which file is full."""
    old: Any = sys.stdout
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_NamedOutput(old.fileno(), "w", closefd=False)),
        encoding=old.encoding,
        errors=old.errors,
        line_buffering=old.line_buffering or old.write_through,
    )
