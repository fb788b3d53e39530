"""Read CSV files as people save them, and write CSV files that are safe to open in a spreadsheet.

A file may have a header or none, in upper or lower case, and commas, semicolons or tabs between its cells.
Its first line may state the delimiter, as in `sep=;`.
"""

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
from pyanalyzer.util.separator_line import split_separator_line

_SYNONYMS = ({"size", "bytes"}, {"name", "tensor", "id"})
"""Groups of headings that mean the same column."""
_MOST_DIGITS = 29

# A spreadsheet runs a cell that starts with one of these characters as a formula, unless an apostrophe
# comes first. Where semicolons or tabs are the custom, it also starts a cell after those.
_FORMULA_CHARACTER = re.compile(r"[-=+@\t\r\n]")
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_BEFORE_FORMULA = rf"""(?=['" ]*{_FORMULA_CHARACTER.pattern})"""
_FORMULA_START = re.compile(_CELL_START + _BEFORE_FORMULA)
_ESCAPING_APOSTROPHE = re.compile(f"{_CELL_START}'{_BEFORE_FORMULA}")


def read_sheet(
    path: Path, columns: Sequence[str], required: int, by_position: int, *, may_have_no_rows: bool = False
) -> Iterator[tuple[Place, dict[str, str]]]:
    """Yield the place of each row of a CSV file, and its cells by column.

    The first `required` of the `columns` must be filled in every row, and the very first holds a name.
    A file with no header is taken to have the first `by_position` of them, in that order.
    If that is 0, the file needs a header.
    """
    records = _records(path)
    first = next(records, None)
    if first is None:
        raise InputError(f"{path} is empty")
    required_columns = columns[:required]
    headings = _header(*first, columns, required_columns)
    if headings is None and not by_position:
        raise first[0].error(f"expected a header, with columns among {', '.join(columns)}")
    if headings is None:
        headings = list(columns[:by_position])
    else:
        first = next(records, None)
        if first is None and may_have_no_rows:
            return
        if first is None:
            raise InputError(f"{path} has a header and no rows")
    name_column = columns[0]
    unknown_headings = [heading for heading in headings if heading and heading not in columns]
    for place, cells in chain([first], records):
        row = dict(zip(headings, cells, strict=False))
        if any(cells[len(headings) :]) or not all(map(row.get, required_columns)):
            raise place.error(f"expected the columns {', '.join(columns[:by_position] or headings)}")
        for name in unknown_headings:
            # Notes are harmless, but a number may be a size or an order under another name.
            if row.get(name, "").isdecimal():
                raise place.error(f"the column {name!r} is none of {', '.join(columns)}; rename or remove it")
        if "'" in row[name_column]:
            row[name_column] = _ESCAPING_APOSTROPHE.sub("", row[name_column])
        yield place, row


def _records(path: Path) -> Iterator[tuple[Place, list[str]]]:
    """Yield the cells of each line that has any. The delimiter is stated, or the first line's commonest."""
    stated_delimiter, text = split_separator_line(read_text(path))
    found = re.search(r".*[^\s,;].*", text)
    first_line = found[0] if found else ""
    delimiter = stated_delimiter or max("\t;,", key=first_line.count)
    file = str(path)
    for line, raw_cells in quoted_records(text, path, delimiter, skipinitialspace=True):
        cells = [cell.strip() for cell in raw_cells]
        if any(cells):
            yield Place(file, line, delimiter.join(cells)), cells


def _header(
    place: Place, cells: Sequence[str], columns: Sequence[str], required_columns: Sequence[str]
) -> list[str] | None:
    """Return the column that each cell names, or None if these cells are no header."""
    column_of = {}
    for synonyms in _SYNONYMS:
        for column in synonyms.intersection(columns):
            column_of.update(dict.fromkeys(synonyms, column))
    column_of.update((column, column) for column in columns)
    headings = [column_of.get(cell.lower(), cell.lower()) for cell in cells]
    if not set(required_columns) <= set(headings):
        return None
    for column in columns:
        if headings.count(column) > 1:
            raise place.error(f"two columns give the {column}")
    return headings


def write_sheet(
    header: Sequence[str], rows: Iterable[Sequence[Any]], out: TextIO, ending: str = "\r\n"
) -> None:
    """Write rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    csv.writer(out, lineterminator=ending).writerows(
        [_escaped(cell) if isinstance(cell, str) else cell for cell in row] for row in chain([header], rows)
    )


def _escaped(text: str) -> str:
    if not _FORMULA_CHARACTER.search(text):  # the usual case, and far quicker to test
        return text
    return _FORMULA_START.sub("'", text)


def whole_number(text: object, what: str, place: Place, lowest: int = 0) -> int:
    """Parse a cell as a whole number, in decimal or hex. `what` names the cell in the error."""
    if type(text) is int and lowest <= text <= MOST_BYTES:
        return text
    digits = str(text).removesuffix(".0")
    number = None
    if digits.removeprefix("-").isdecimal() and len(digits) <= _MOST_DIGITS:
        number = int(digits)
    elif re.fullmatch("0[xX][0-9a-fA-F]{1,16}", digits):
        number = int(digits, 16)
    if number is not None and lowest <= number <= MOST_BYTES:
        return number
    message = f"the {what} {text!r} is not a whole number"
    if lowest >= -1:  # a lower limit than that is only the range of the type
        message += f" of {lowest} or more"
    raise place.error(message)
