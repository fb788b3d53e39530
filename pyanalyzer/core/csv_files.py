"""CSV files as people save them: with or without a header, in any case, with commas, semicolons or tabs."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from pyanalyzer.datalog.syntax import MOST_BYTES, Place
from pyanalyzer.datalog.tables import quoted_records
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_text

_SYNONYMS = ({"size", "bytes"}, {"name", "tensor", "id"})
# Where semicolons or tabs are the custom, a spreadsheet starts a cell after those too.
_CELL_START, _FORMULA = r"(?:^|(?<=[;\t\r\n]))", r"""(?=['" ]*[-=+@\t\r\n])"""
_SUSPECT = re.compile(r"[-=+@\t\r\n]")
"""Far quicker to look for."""
_TO_GUARD, _GUARD = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")


def read_sheet(
    path: Path, columns: Sequence[str], required: int, by_position: int
) -> Iterator[tuple[Place, dict[str, str]]]:
    """Each row by column. The first `required` must be filled; with no header, there are `by_position`."""
    text = read_text(path)
    first_line = re.search(r".*[^\s,;].*", text)
    delimiter = max("\t;,", key=(first_line[0] if first_line else "").count)
    rows = (
        (line, cells)
        for line, raw in quoted_records(text, path, delimiter, skipinitialspace=True)
        if any(cells := [cell.strip() for cell in raw])
    )
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} is empty")
    known = {word: column for words in _SYNONYMS for column in words & set(columns) for word in words}
    names = [known.get(cell.lower(), cell.lower()) for cell in first[1]]
    if not set(columns[:required]) <= set(names):
        names = list(columns[:by_position])
    elif twice := [column for column in columns if names.count(column) > 1]:
        raise Place(str(path), first[0], delimiter.join(first[1])).error(f"two columns give the {twice[0]}")
    elif (first := next(rows, None)) is None:
        raise InputError(f"{path} has a header and no rows")
    others = [name for name in names if name and name not in columns]
    for line, cells in chain([first], rows):
        place, row = Place(str(path), line, delimiter.join(cells)), dict(zip(names, cells, strict=False))
        if any(cells[len(names) :]) or not all(map(row.get, columns[:required])):
            raise place.error(f"expected the columns {', '.join(columns[:by_position])}")
        # Notes are harmless, but a number may be a size or an order under another name.
        for name in (name for name in others if row.get(name, "").isdecimal()):
            raise place.error(f"the column {name!r} is none of {', '.join(columns)}; rename or remove it")
        if "'" in row[columns[0]]:
            row[columns[0]] = _GUARD.sub("", row[columns[0]])
        yield place, row


def write_sheet(
    header: Sequence[str], rows: Iterable[Sequence[Any]], out: TextIO, ending: str = "\r\n"
) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    csv.writer(out, lineterminator=ending).writerows(
        [_guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in chain([header], rows)
    )


def _guarded(text: str) -> str:
    return _TO_GUARD.sub("'", text) if _SUSPECT.search(text) else text


def whole_number(text: object, what: str, place: Place, lowest: int = 0) -> int:
    if type(text) is int and lowest <= text <= MOST_BYTES:
        return text
    spelled = str(text).removesuffix(".0")
    if not spelled.isdecimal() and re.fullmatch("0[xX][0-9a-fA-F]{1,16}", spelled):
        spelled = str(int(spelled, 16))
    if not (
        spelled.removeprefix("-").isdecimal() and len(spelled) < 30 and lowest <= int(spelled) <= MOST_BYTES
    ):
        least = f" of {lowest} or more" * (lowest >= -1)
        raise place.error(f"the {what} {text!r} is not a whole number{least}")
    return int(spelled)
