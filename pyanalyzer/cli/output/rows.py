"""Write rows as a table, CSV, JSON or Parquet.

The rows arrive as a series of answers, at least one, so that they need not all fit in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pyanalyzer.cli.output import text
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import new_file
from pyanalyzer.util.messages import printable

if TYPE_CHECKING:
    from pyanalyzer.core.reasoner import Answer

_GROUP_ROWS = 100_000
"""How many rows of a table are aligned together, and how many make a row group of Parquet."""
_JSON_ROWS = 1000
"""How many rows are turned into JSON at once."""


class RowFormat(StrEnum):
    """The ways to write rows."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    PARQUET = "parquet"


def format_of(path: Path | None) -> RowFormat:
    """Choose the format that a file's suffix names. With no file or no suffix, it is a table."""
    suffix = path.suffix.removeprefix(".").lower() if path else ""
    if suffix in ("", "txt"):
        return RowFormat.TABLE
    if suffix not in list(RowFormat):
        raise InputError(
            f"cannot write a .{suffix} file; use .csv, .json, .parquet or .txt, or give --format"
        )
    return RowFormat(suffix)


def print_rows(answers: Iterator["Answer"], format: RowFormat) -> None:
    """Print the rows on standard output."""
    first = next(answers)  # progress stays on show while this is worked out
    _write_text(chain([first], answers), format, text.result_stream())


def save_rows(answers: Iterator["Answer"], format: RowFormat, path: Path) -> int:
    """Write the rows to a file, and return how many there were."""
    total = 0

    def counting() -> Iterator["Answer"]:
        nonlocal total
        for answer in answers:
            total += len(answer.rows)
            yield answer

    with new_file(path) as scratch:
        if format == RowFormat.PARQUET:
            _write_parquet(counting(), scratch)
        else:
            with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                _write_text(counting(), format, file)
    return total


def _write_parquet(answers: Iterator["Answer"], path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    first = next(answers).table()
    with parquet.ParquetWriter(path, first.schema) as writer:
        unwritten = [first]
        for answer in answers:
            unwritten.append(answer.table())
            if sum(map(len, unwritten)) >= _GROUP_ROWS:
                writer.write_table(pa.concat_tables(unwritten))
                unwritten = [first.schema.empty_table()]
        writer.write_table(pa.concat_tables(unwritten))


def _write_text(answers: Iterator["Answer"], format: RowFormat, out: TextIO) -> None:
    first = next(answers)
    columns = first.columns
    rows: Iterator[Any] = chain(first.rows, chain.from_iterable(each.rows for each in answers))
    if not columns:  # a goal with no variables has one empty row if it holds
        if format == RowFormat.TABLE:
            out.write("yes\n" if first.rows else "no\n")
            return
        columns = ["holds"]
        rows = ((True,) for _ in first.rows)
    if format == RowFormat.TABLE:
        out.writelines(f"{line}\n" for line in _table_lines(columns, rows))
    elif format == RowFormat.CSV:
        _write_csv(columns, rows, out)
    else:
        _write_json(columns, rows, out)


def _table_lines(columns: Sequence[str], rows: Iterator[Any]) -> Iterator[str]:
    yield from text.table_lines(columns, list(islice(rows, _GROUP_ROWS)))
    while group := list(islice(rows, _GROUP_ROWS)):
        _header, *lines = text.table_lines(columns, group)
        yield from lines


def _write_csv(columns: Sequence[str], rows: Iterable[Any], out: TextIO) -> None:
    from pyanalyzer.core.csv_files import write_sheet

    if out.isatty():
        rows = map(_printable_row, rows)
    write_sheet(columns, rows, out)


def _printable_row(row: Sequence[Any]) -> list[Any]:
    return [printable(cell) if isinstance(cell, str) else cell for cell in row]


def _write_json(columns: Sequence[str], rows: Iterator[Any], out: TextIO) -> None:
    """Write one JSON list of objects, by joining the items of many short lists."""
    is_empty = True
    while group := [dict(zip(columns, row, strict=True)) for row in islice(rows, _JSON_ROWS)]:
        out.write("[" if is_empty else ",")
        out.write(text.json_text(group).removeprefix("[").removesuffix("\n]"))
        is_empty = False
    out.write("[]\n" if is_empty else "\n]\n")
