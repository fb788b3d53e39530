"""CSV files as people save them: with or without a header, in any case, with commas, semicolons or tabs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyanalyzer.datalog.syntax import MOST_BYTES, Place
from pyanalyzer.datalog.tables import Layout, records
from pyanalyzer.errors import InputError
from pyanalyzer.files import read_text
from pyanalyzer.formats.model import Model

_SYNONYMS = {"bytes": "size", "tensor": "name"}


def read_sheet(path: Path, columns: Sequence[str], required: int) -> Iterator[tuple[Place, dict[str, str]]]:
    """Each row by column. The first `required` columns must be filled."""
    first = next((line for line in read_text(path).splitlines() if line.strip(" ,;\t")), "")
    delimiter = max("\t;,", key=first.count)
    rows = [
        (line, [cell.strip() for cell in cells])
        for line, cells in records(path, Layout(delimiter, quoted=True))
    ]
    rows = [row for row in rows if any(row[1])]
    if not rows:
        raise InputError(f"{path} is empty")
    header = [_SYNONYMS.get(cell.lower(), cell.lower()) for cell in rows[0][1]]
    has_header = set(columns[:required]) <= set(header)
    if has_header and len(rows) == 1:
        raise InputError(f"{path} has a header and no rows")
    for line, cells in rows[has_header:]:
        place, names = Place(str(path), line, delimiter.join(cells)), header if has_header else columns
        row = dict(zip(names, cells, strict=False))
        if any(cells[len(names) :]) or not all(map(row.get, columns[:required])):
            raise place.error(f"expected the columns {', '.join(columns)}")
        # Notes are harmless, but a number may be a size or an order under another name.
        for name in (name for name in row if name and name not in columns and row[name].isdecimal()):
            raise place.error(f"the column {name!r} is none of {', '.join(columns)}; rename or remove it")
        yield place, row


def named_id(model: Model, kind: str, name: str, place: Place) -> int:
    try:
        return model.id_of(kind, name)
    except InputError as error:
        raise place.error(str(error)) from None


def whole_number(text: object, what: str, place: Place, lowest: int = 0) -> int:
    spelled = str(text).removesuffix(".0")
    if re.fullmatch("0[xX][0-9a-fA-F]{1,16}", spelled):
        spelled = str(int(spelled, 16))
    if not (
        spelled.removeprefix("-").isdecimal() and len(spelled) < 30 and lowest <= int(spelled) <= MOST_BYTES
    ):
        raise place.error(f"the {what} {text!r} is not a whole number of {lowest} or more")
    return int(spelled)
