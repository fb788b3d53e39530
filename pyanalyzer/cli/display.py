"""Results as text. Names come from the model, so they must not act as terminal codes."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pyanalyzer.util.messages import printable, printable_json


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{printable(line)}\n" for line in lines)


def print_headed(lines: Iterable[tuple[str, str]]) -> None:
    print_lines(f"{heading:<11}{text}" for heading, text in lines)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def save(result: Any, path: Path) -> None:
    tell_saved(path, result.save(path) or ())


def tell_saved(path: Path, notes: Iterable[str]) -> None:
    for note in (*notes, f"wrote {path}"):
        tell(note)


def json_text(data: object) -> str:
    return printable_json(json.dumps(data, indent=1, ensure_ascii=False))


def write_json(data: object) -> None:
    print(json_text(data))


def table_lines(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in cells]
