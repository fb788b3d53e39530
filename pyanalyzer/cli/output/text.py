"""Print results and messages. Names come from the model, so their control characters are spelled out."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pyanalyzer.cli.output import progress
from pyanalyzer.util.messages import printable, printable_json

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.messages import Verdict


def result_stream() -> TextIO:
    """Return standard output, after erasing the progress display.

    The display does not come back, since a pipe may bring a result to the terminal at any later time.
    """
    progress.stop()
    return sys.stdout


def print_lines(lines: Iterable[str]) -> None:
    """Print lines of a result. A line break inside one of them is spelled out."""
    result_stream().writelines(f"{printable(line)}\n" for line in lines)


def print_paragraph(text: str) -> None:
    """Print a result of several lines."""
    print_lines(text.split("\n"))


def print_headed(lines: Iterable[tuple[str, str]]) -> None:
    """Print pairs of a heading and a text, in two columns."""
    print_lines(f"{heading:<11}{text}" for heading, text in lines)


def print_json(data: object) -> None:
    """Print a result as JSON."""
    print(json_text(data), file=result_stream())


def print_verdict(verdict: "Verdict", as_json: bool) -> None:
    """Print the answer to a yes-or-no question, with its reason."""
    if as_json:
        print_json({"holds": verdict.holds, "reason": verdict.reason, **verdict.details})
    else:
        print_paragraph(verdict.reason)


def tell(message: str) -> None:
    """Print a message that is no result, on standard error."""
    print(printable(message), file=sys.stderr)


def progress_teller(after_seconds: float = 0.0) -> Callable[[str], None]:
    """Make a function that tells a message with the time so far, but not too soon and not too often."""
    least_interval = 0.2 if sys.stderr.isatty() else 1.0
    start = time.monotonic()
    next_time = after_seconds

    def tell_progress(message: str) -> None:
        nonlocal next_time
        elapsed = time.monotonic() - start
        if elapsed >= next_time:
            next_time = elapsed + least_interval
            tell(f"{elapsed:6.1f} s  {message}")

    return tell_progress


def tell_saved(path: Path, notes: Iterable[str] = ()) -> None:
    """Say that a file was written, after any notes about it."""
    for note in notes:
        tell(note)
    tell(f"wrote {path}")


def save_and_tell(result: Any, path: Path) -> None:
    """Save a graph, a plan or a page, and say so."""
    notes = result.save(path)
    tell_saved(path, notes or ())


def json_text(data: object) -> str:
    """Return data as indented JSON that is safe to show on a terminal."""
    return printable_json(json.dumps(data, indent=1, ensure_ascii=False))


def table_lines(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    """Lay out a header and rows in aligned columns. The last column is not padded."""
    cells = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in cells]
