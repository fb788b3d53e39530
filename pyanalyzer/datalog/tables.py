"""Relations as delimited text files, by Soufflé's conventions."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyanalyzer.datalog import subset
from pyanalyzer.datalog.syntax import BYTES, MOST_BYTES, NUMBER, SYMBOL, Directive, Place, Relation, Row, Rows
from pyanalyzer.util.files import read_text
from pyanalyzer.util.messages import suggestion

_OPTIONS = ("IO", "filename", "delimiter", "headers", "rfc4180", "columns")


@dataclass(frozen=True)
class TableLayout:
    delimiter: str = "\t"
    headers: bool = False
    quoted: bool = False
    """Whether fields are quoted as in RFC 4180. Otherwise nothing is escaped."""
    columns: tuple[int, ...] = ()
    """Which field of a line fills each column."""


QUOTED_TABS = TableLayout(quoted=True)
QUOTED_TABS_OPTIONS = r'rfc4180=true, delimiter="\t"'


def layout_of(directive: Directive) -> TableLayout:
    options, place = directive.options, directive.place
    for key in options.keys() - _OPTIONS:
        raise place.error(f"the option {key} is not supported{suggestion(key, _OPTIONS)}")
    if options.get("IO", "file") not in (("file",) if directive.action == "input" else ("file", "stdout")):
        raise place.error(subset.refusal("sources and targets other than files", f"IO={options['IO']}"))
    if not re.fullmatch(r"\d{1,9}(:\d{1,9})*", options.get("columns", "0")):
        raise place.error("columns takes field numbers such as 0:2:1")
    quoted = options.get("rfc4180") == "true"
    delimiter = options.get("delimiter", "," if quoted else "\t")
    if not delimiter or (quoted and len(delimiter) > 1):
        raise place.error("the delimiter must not be empty, and with rfc4180 it is one character")
    columns = tuple(map(int, options["columns"].split(":"))) if "columns" in options else ()
    return TableLayout(delimiter, options.get("headers") == "true", quoted, columns)


def records(path: Path, layout: TableLayout) -> Iterator[tuple[int, list[str]]]:
    """The fields of each record, after its line number."""
    text = read_text(path)
    if not layout.quoted:
        lines = text.removesuffix("\n").split("\n") if text else []
        yield from enumerate((line.removesuffix("\r").split(layout.delimiter) for line in lines), 1)
        return
    yield from quoted_records(text, path, layout.delimiter)


def quoted_records(
    text: str, path: Path, delimiter: str, skipinitialspace: bool = False
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(sys.maxsize)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=skipinitialspace)
    try:
        yield from ((reader.line_num, fields) for fields in reader)
    except csv.Error as error:
        raise Place(str(path), reader.line_num, "").error(f"bad quoting ({error})") from None


def parse_column(cells: Sequence[str], kind: str) -> Sequence[int | str]:
    """Cells of a named kind stay text. Raises ValueError."""
    if kind not in (NUMBER, BYTES):
        return cells
    numbers = list(map(int, cells))
    if not (0 if kind == BYTES else -MOST_BYTES) <= min(numbers) <= max(numbers) <= MOST_BYTES:
        raise ValueError
    return numbers


def parse_rows(source: str, lines: Sequence[tuple[int, Sequence[str]]], relation: Relation) -> list[Row]:
    """`lines` holds the fields of each record, after its line number."""
    if not lines or not relation.columns:
        return [()] if lines else []
    try:
        columns = zip(*(fields for _, fields in lines), strict=True)
        return list(
            zip(*(parse_column(*each) for each in zip(columns, relation.kinds, strict=True)), strict=True)
        )
    except ValueError:
        line, fields, cause = next((*each, cause) for each in lines if (cause := _fault(each[1], relation)))
        raise Place(source, line, " | ".join(fields)).error(cause) from None


def _fault(fields: Sequence[str], relation: Relation) -> str:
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
    return folder / directive.options.get("filename", f"{directive.relation}.facts")


def read_input(directive: Directive, relation: Relation, folder: Path) -> list[Row]:
    """The rows that `.input` asks for. As in Soufflé, fields beyond the last column are ignored."""
    layout = layout_of(directive)
    path = input_path(directive, folder)
    wanted = (layout.columns or range(len(relation.columns)))[: len(relation.columns)]
    is_text = set(relation.kinds) == {SYMBOL}
    lines = [
        (line, [fields[i] for i in wanted if i < len(fields)])
        for line, fields in list(records(path, layout))[layout.headers :]
        # Blank fields are strings only where they make a whole row.
        if any(map(str.strip, fields)) or (is_text and len(fields) >= len(wanted))
    ]
    return parse_rows(str(path), lines, relation)


def format_rows(rows: Rows, width: int, layout: TableLayout) -> str:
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
