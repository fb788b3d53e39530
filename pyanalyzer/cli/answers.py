"""Rows as a table, CSV, JSON or Parquet. They come a piece at a time, so that all need not fit in memory."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pyanalyzer.cli import display
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import new_file
from pyanalyzer.util.messages import printable

if TYPE_CHECKING:
    from pyanalyzer.core.reasoner import Answer

_ALIGNED_ROWS = 100_000


class RowFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    PARQUET = "parquet"


def format_of(suffix: str) -> RowFormat:
    if suffix not in ("", "txt", *RowFormat):
        raise InputError(
            f"cannot write a .{suffix} file; use .csv, .json, .parquet or .txt, or give --format"
        )
    return RowFormat(suffix) if suffix in list(RowFormat) else RowFormat.TABLE


def write_file(answers: Iterator["Answer"], format: RowFormat, path: Path) -> int:
    """Returns the number of rows."""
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
                write_text(counting(), format, file)
    return total


def _write_parquet(answers: Iterator["Answer"], path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    first = next(answers).table()
    with parquet.ParquetWriter(path, first.schema) as writer:
        waiting = [first]
        for answer in answers:
            waiting.append(answer.table())
            if sum(map(len, waiting)) >= _ALIGNED_ROWS:
                writer.write_table(pa.concat_tables(waiting))
                waiting = [first.slice(0, 0)]
        writer.write_table(pa.concat_tables(waiting))


def write_text(answers: Iterator["Answer"], format: RowFormat, out: TextIO) -> None:
    first = next(answers)
    columns = first.columns
    rows: Iterator[Any] = chain(first.rows, chain.from_iterable(each.rows for each in answers))
    if format == RowFormat.TABLE:
        lines = _table_lines(columns, rows) if columns else ["yes" if first.rows else "no"]
        out.writelines(f"{line}\n" for line in lines)
        return
    if not columns:
        columns, rows = ["holds"], iter([(True,)] * len(first.rows))
    if format == RowFormat.CSV:
        from pyanalyzer.core.csv_files import write_sheet

        if out.isatty():
            rows = ([printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        write_sheet(columns, rows, out)
        return
    separator = "["
    while piece := [dict(zip(columns, row, strict=True)) for row in islice(rows, 1000)]:
        out.write(separator + display.json_text(piece)[1:-2])
        separator = ","
    out.write("[]\n" if separator == "[" else "\n]\n")


def _table_lines(columns: list[str], rows: Iterator[Any]) -> Iterator[str]:
    yield from display.table_lines(columns, list(islice(rows, _ALIGNED_ROWS)))
    while piece := list(islice(rows, _ALIGNED_ROWS)):
        yield from display.table_lines(columns, piece)[1:]
