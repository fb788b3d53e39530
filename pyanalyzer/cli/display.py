"""Results as text. Names come from the model, so they must not act as terminal codes or formulas."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from pyanalyzer.errors import counted, printable


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{printable(line)}\n" for line in lines)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def write_json(data: object, out: TextIO | None = None) -> None:
    print(json.dumps(data, indent=1, ensure_ascii=False), file=out)


def table_lines(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in cells]


def size_text(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, 4) if size else 0
    return f"{size / 1024**power:,.1f} {' KMGT'[power]}iB" if power else counted(size, "byte")
