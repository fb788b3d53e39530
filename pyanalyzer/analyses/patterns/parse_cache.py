"""Keep the parsed rules of the pattern library on disk. Parsing them is a large part of a small command."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from pyanalyzer import datalog
from pyanalyzer.util.cache import remembered

T = TypeVar("T")


def parsed_once(request: object, files: Iterable[Path], parse: Callable[[], T]) -> T:
    """Return the result of `parse`, which may depend only on the text of `request` and on `files`."""
    parser_files = sorted(path for path in Path(datalog.__file__).parent.iterdir() if path.is_file())
    digest = sha256(repr((datalog.__file__, request)).encode()).hexdigest()
    return remembered(f"patterns-{digest[:32]}", [*files, *parser_files], parse)
