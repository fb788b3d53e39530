"""Read and write relations as delimited text files, by Soufflé's conventions."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pyanalyzer.datalog import subset
from pyanalyzer.datalog.syntax import BYTES, MOST_BYTES, NUMBER, SYMBOL, Directive, Place, Relation, Row, Rows
from pyanalyzer.util.files import read_text
from pyanalyzer.util.messages import suggestion
from pyanalyzer.util.separator_line import split_separator_line

_OPTIONS = ("IO", "filename", "delimiter", "headers", "rfc4180", "columns")


@dataclass(frozen=True)
class TableLayout:
    """How the rows of a relation are laid out in a file."""

    delimiter: str = "\t"
    headers: bool = False
    quoted: bool = False
    """Whether fields are quoted as in RFC 4180. Otherwise nothing is escaped."""
    columns: tuple[int, ...] = ()
    """Which field of a line fills each column."""


QUOTED_TABS = TableLayout(quoted=True)
QUOTED_TABS_OPTIONS = r'rfc4180=true, delimiter="\t"'


def layout_of(directive: Directive) -> TableLayout:
    """Return the layout that the options of a directive ask for. Raises InputError for a bad option."""
    options, place = directive.options, directive.place
    if unknown := options.keys() - _OPTIONS:
        key = min(unknown)
        raise place.error(f"the option {key} is not supported{suggestion(key, _OPTIONS)}")
    supported_io = ("file",) if directive.action == "input" else ("file", "stdout")
    if options.get("IO", "file") not in supported_io:
        raise place.error(subset.refusal("sources and targets other than files", f"IO={options['IO']}"))
    if not re.fullmatch(r"\d{1,9}(:\d{1,9})*", options.get("columns", "0")):
        raise place.error("columns takes field numbers such as 0:2:1")
    quoted = options.get("rfc4180") == "true"
    delimiter = options.get("delimiter", "," if quoted else "\t")
    if not delimiter or (quoted and len(delimiter) > 1):
        raise place.error("the delimiter must not be empty, and with rfc4180 it is one character")
    columns = tuple(map(int, options["columns"].split(":"))) if "columns" in options else ()
    return TableLayout(delimiter, headers=options.get("headers") == "true", quoted=quoted, columns=columns)


def records(path: Path, layout: TableLayout) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each record in a file."""
    text = read_text(path)
    if layout.delimiter != "\t" or path.suffix.lower() == ".csv":
        stated_delimiter, text = split_separator_line(text)
        if stated_delimiter:
            found = _records_in(text, path, replace(layout, delimiter=stated_delimiter))
            return islice(found, 1, None)
    return _records_in(text, path, layout)


def _records_in(text: str, path: Path, layout: TableLayout) -> Iterator[tuple[int, list[str]]]:
    if not layout.quoted:
        lines = text.removesuffix("\n").split("\n") if text else []
        yield from enumerate((line.removesuffix("\r").split(layout.delimiter) for line in lines), 1)
        return
    yield from quoted_records(text, path, layout.delimiter)


def quoted_records(
    text: str, path: Path, delimiter: str, skipinitialspace: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each record in CSV text. `path` is for messages."""
    csv.field_size_limit(sys.maxsize)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=skipinitialspace)
    try:
        yield from ((reader.line_num, fields) for fields in reader)
    except csv.Error as error:
        raise Place(str(path), reader.line_num, "").error(f"bad quoting ({error})") from None


def parse_column(cells: Sequence[str], kind: str) -> Sequence[int | str]:
    """Convert the cells of a column. Names stay text. Raises ValueError for a bad number."""
    if kind not in (NUMBER, BYTES):
        return cells
    numbers = list(map(int, cells))
    lowest = 0 if kind == BYTES else -MOST_BYTES
    if min(numbers) < lowest or max(numbers) > MOST_BYTES:
        raise ValueError
    return numbers


def parse_rows(source: str, lines: Sequence[tuple[int, Sequence[str]]], relation: Relation) -> list[Row]:
    """Convert records, each a line number and its fields, to rows. Raises InputError at the first bad one."""
    if not lines:
        return []
    if not relation.columns:
        return [()]
    try:
        columns = zip(*(fields for _, fields in lines), strict=True)
        parsed = [parse_column(cells, kind) for cells, kind in zip(columns, relation.kinds, strict=True)]
    except ValueError:
        # Whole columns convert faster, so the bad line is looked for only now.
        for line, fields in lines:
            if cause := _what_is_wrong(fields, relation):
                raise Place(source, line, " | ".join(fields)).error(cause) from None
        raise
    return list(zip(*parsed, strict=True))


def _what_is_wrong(fields: Sequence[str], relation: Relation) -> str:
    if len(fields) != len(relation.columns):
        names = ", ".join(column.name for column in relation.columns)
        hint = "; is the delimiter a tab?" if len(fields) == 1 else ""
        return f"expected {len(relation.columns)} fields ({names}), found {len(fields)}{hint}"
    for cell, column in zip(fields, relation.columns, strict=True):
        try:
            parse_column([cell], column.kind)
        except ValueError:
            lowest = "0" if column.kind == BYTES else "-(2^63-1)"
            return f"the {column.name} {cell!r} is not a whole number from {lowest} to 2^63-1"
    return ""


def input_path(directive: Directive, folder: Path) -> Path:
    """Return the file that an `.input` directive reads."""
    return folder / directive.options.get("filename", f"{directive.relation}.facts")


def read_input(directive: Directive, relation: Relation, folder: Path) -> list[Row]:
    """Read the rows of an `.input` directive. As in Soufflé, fields beyond the last column are ignored."""
    layout = layout_of(directive)
    path = input_path(directive, folder)
    width = len(relation.columns)
    wanted = layout.columns[:width] or range(width)
    is_all_text = set(relation.kinds) == {SYMBOL}
    found = records(path, layout)
    if layout.headers:
        next(found, None)
    lines = []
    for line, fields in found:
        # Blank fields are strings only where they make a whole row.
        if any(map(str.strip, fields)) or (is_all_text and len(fields) >= len(wanted)):
            lines.append((line, [fields[i] for i in wanted if i < len(fields)]))
    return parse_rows(str(path), lines, relation)


def format_rows(rows: Rows, width: int, layout: TableLayout) -> str:
    """Write rows as text. Fields are quoted only if the layout allows it and some field needs it."""
    if not width:
        return "()\n" if rows else ""
    line = layout.delimiter.replace("%", "%%").join(["%s"] * width) + "\n"
    text = "".join(map(line.__mod__, rows))
    separators = text.count(layout.delimiter) + text.count("\n")
    is_plain = separators == len(rows) * width and not ('"' in text or "\r" in text or "\ufeff" in text)
    if not layout.quoted or (is_plain and "\n\n" not in f"\n{text}"):
        return text
    buffer = io.StringIO()
    csv.writer(
        buffer, delimiter=layout.delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    ).writerows(rows)
    return buffer.getvalue()
