"""MiniMalloc's CSV: a list of buffers with lifetimes, and no graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple, NoReturn

from pyanalyzer.core.csv_files import read_sheet, whole_number
from pyanalyzer.core.edits import Edit
from pyanalyzer.core.model import BufferTable, Model
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import MOST_BYTES, Place, Rows
from pyanalyzer.errors import InputError

_REQUIRED_COLUMNS = ("id", "lower", "upper", "size")
_COLUMNS = (*_REQUIRED_COLUMNS, "alignment", "offset")
_LIMIT = MOST_BYTES // 4
"""The most that a time or the sum of all sizes may be, so that arithmetic on them cannot overflow."""
_NO_GRAPH = "a list of buffers has no graph; plan and check are the commands for it"


class Buffer(NamedTuple):
    """A block of memory that is in use from the time `lower` to before `upper`."""

    name: str
    lower: int
    upper: int
    size: int
    alignment: int | None = None
    offset: int | None = None
    """Set if the buffer's place is fixed."""


def read_buffers(path: Path) -> Iterator[Buffer]:
    """Read the buffers of a CSV or TSV file. Raises InputError, with the line, at a bad row."""
    names: set[str] = set()
    total_size = total_padding = 0
    required = len(_REQUIRED_COLUMNS)
    for place, row in read_sheet(path, _COLUMNS, required, by_position=required):
        name = row["id"]
        lower = whole_number(row["lower"], "lower end", place, -_LIMIT)
        upper = whole_number(row["upper"], "upper end", place, -_LIMIT)
        size = whole_number(row["size"], "size", place)
        if lower >= upper:
            raise place.error("the upper end must be above the lower one, since it is not in the lifetime")
        if name.lower() in ("total", "sum") and size == total_size:
            raise place.error("this row sums the others; remove it")
        if name in names:
            raise place.error(f"the id {name} is used twice")
        names.add(name)
        alignment = _optional_number(row, "alignment", place, least=1)
        offset = _optional_number(row, "offset", place, least=0)
        total_size += size
        total_padding += alignment or 0
        if total_size + total_padding > _LIMIT or upper > _LIMIT:
            raise place.error("times, and the sum of the sizes, must stay below 2^61")
        yield Buffer(name, lower, upper, size, alignment, offset)


def _optional_number(row: Mapping[str, str], column: str, place: Place, *, least: int) -> int | None:
    return whole_number(row[column], column, place, least) if row.get(column) else None


class BufferList(Model):
    """A model whose values are buffers. It has no nodes, so it can only be planned and checked."""

    format_name = operators = "none"
    description = "a list of buffers"
    alignment = block_alignment = 1

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self._names, lowers, uppers, sizes, alignments, offsets = zip(*buffers, strict=True)
        times = sorted({*lowers, *uppers})
        self.buffers = BufferTable(lower=lowers, upper=uppers, size=sizes, times=times)
        # The rules get the rank of each time, since a time may not fit into their 32 bits.
        rank_of = {time: rank for rank, time in enumerate(times)}.__getitem__
        fixed = [(value, offset) for value, offset in enumerate(offsets) if offset is not None]
        self._tables: dict[str, Rows] = {
            "buffer_life": list(zip(count(), map(rank_of, lowers), map(rank_of, uppers))),
            "reservation": [(value, "main", size) for value, size in enumerate(sizes)],
            "value_alignment": [(value, each) for value, each in enumerate(alignments) if each],
            "fixed_offset": fixed,
            "placement": [(value, "main", offset, sizes[value]) for value, offset in fixed],
        }

    def table(self, relation: str) -> Rows:
        return self._tables.get(relation, ())

    def count(self, kind: str) -> int:
        return len(self.names(kind))

    def names(self, kind: str) -> Sequence[str]:
        return self._names if kind == VALUE else []

    def edit_refusal(self, kind: type[Edit]) -> str:
        return _NO_GRAPH

    def apply_edits(self, edits: Sequence[Edit]) -> NoReturn:
        raise InputError(_NO_GRAPH)

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> NoReturn:
        raise InputError(_NO_GRAPH)

    def save(self, path: Path) -> NoReturn:
        raise InputError(_NO_GRAPH)
