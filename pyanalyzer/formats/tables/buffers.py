"""MiniMalloc's CSV: buffers with lifetimes, and no graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple, NoReturn

from pyanalyzer.core.csv_files import read_sheet, whole_number
from pyanalyzer.core.edits import Edits
from pyanalyzer.core.model import BufferTable, Model
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import MOST_BYTES, Rows
from pyanalyzer.errors import InputError

_COLUMNS = ("id", "lower", "upper", "size", "alignment", "offset")
_MOST = MOST_BYTES // 4


class Buffer(NamedTuple):
    """In use from `lower` to before `upper`."""

    name: str
    lower: int
    upper: int
    size: int
    alignment: int | None = None
    offset: int | None = None


def read_buffers(path: Path) -> Iterator[Buffer]:
    names, sizes, padding = set[str](), 0, 0
    for place, row in read_sheet(path, _COLUMNS, 4, by_position=4):
        lower, upper = (whole_number(row[end], f"{end} end", place, -_MOST) for end in ("lower", "upper"))
        size = whole_number(row["size"], "size", place)
        if lower >= upper:
            raise place.error("the upper end must be above the lower one, since it is not in the lifetime")
        if row["id"].lower() in ("total", "sum") and size == sizes:
            raise place.error("this row sums the others; remove it")
        if row["id"] in names:
            raise place.error(f"the id {row['id']} is used twice")
        names.add(row["id"])
        alignment = whole_number(row["alignment"], "alignment", place, 1) if row.get("alignment") else None
        offset = whole_number(row["offset"], "offset", place) if row.get("offset") else None
        sizes, padding = sizes + size, padding + (alignment or 0)
        if sizes + padding > _MOST or upper > _MOST:
            raise place.error("times, and the sum of the sizes, must stay below 2^61")
        yield Buffer(row["id"], lower, upper, size, alignment, offset)


class BufferList(Model):
    format_name = operators = "none"
    description = "a list of buffers"
    alignment = block_alignment = 1

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self._names, lower, upper, size, alignments, offsets = zip(*buffers, strict=True)
        times = sorted({*lower, *upper})
        self.buffers = BufferTable(lower, upper, size, times)
        rank = dict(zip(times, range(len(times)), strict=True)).__getitem__
        fixed = [(value, offset) for value, offset in enumerate(offsets) if offset is not None]
        self._tables: dict[str, Rows] = {
            "buffer_life": list(zip(count(), map(rank, lower), map(rank, upper))),
            "reservation": [(value, "main", each) for value, each in enumerate(size)],
            "value_alignment": [(value, each) for value, each in enumerate(alignments) if each],
            "fixed_offset": fixed,
            "placement": [(value, "main", offset, size[value]) for value, offset in fixed],
        }

    def table(self, relation: str) -> Rows:
        return self._tables.get(relation, ())

    def count(self, kind: str) -> int:
        return len(self.names(kind))

    def names(self, kind: str) -> Sequence[str]:
        return self._names if kind == VALUE else []

    def edited(self, edits: Edits) -> NoReturn:
        raise InputError("a list of buffers has no graph; plan and check are the commands for it")

    def refuse_name(self, path: Path) -> NoReturn:
        self.edited(Edits())

    def save(self, path: Path) -> NoReturn:
        self.edited(Edits())
