"""MiniMalloc's CSV: buffers with lifetimes, and no graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pyanalyzer.datalog.syntax import MOST_BYTES, Row, Rows
from pyanalyzer.edits import Edits
from pyanalyzer.errors import InputError
from pyanalyzer.formats.model import Model
from pyanalyzer.rulebook import VALUE
from pyanalyzer.sheets import read_sheet, whole_number

_COLUMNS = ("id", "lower", "upper", "size", "alignment", "offset")
_MOST = MOST_BYTES // 4


class BufferList(Model):
    operators, description, alignment, block_alignment = "none", "a list of buffers", 1, 1

    def __init__(self, path: Path) -> None:
        self._ids_in_file: dict[str, int] = {}
        self._tables: dict[str, list[Row]] = defaultdict(list)
        self.lower: list[int] = []
        self.upper: list[int] = []
        self.size: list[int] = []
        total = 0
        for value, (place, row) in enumerate(read_sheet(path, _COLUMNS, 4, by_position=4)):
            lower, upper = (whole_number(row[end], f"{end} end", place, -_MOST) for end in ("lower", "upper"))
            size = whole_number(row["size"], "size", place)
            if lower >= upper:
                raise place.error(
                    "the upper end must be above the lower one, since it is not in the lifetime"
                )
            if row["id"].lower() in ("total", "sum") and size == sum(self.size):
                raise place.error("this row sums the others; remove it")
            if self._ids_in_file.setdefault(row["id"], value) != value:
                raise place.error(f"the id {row['id']} is used twice")
            if row.get("alignment"):
                alignment = whole_number(row["alignment"], "alignment", place, 1)
                self._tables["value_alignment"].append((value, alignment))
                total += alignment
            if row.get("offset"):
                offset = whole_number(row["offset"], "offset", place)
                self._tables["fixed_offset"].append((value, offset))
                self._tables["placement"].append((value, "main", offset, size))
            if (total := total + size) > _MOST or upper > _MOST:
                raise place.error("times, and the sum of the sizes, must stay below 2^61")
            self.lower.append(lower)
            self.upper.append(upper)
            self.size.append(size)
        self.times = sorted({*self.lower, *self.upper})
        rank = dict(zip(self.times, range(len(self.times)), strict=True)).__getitem__
        values = range(len(self.size))
        self._tables["buffer_life"] = list(
            zip(values, map(rank, self.lower), map(rank, self.upper), strict=True)
        )
        self._tables["reservation"] = [(value, "main", size) for value, size in enumerate(self.size)]
        self._names = list(self._ids_in_file)

    def table(self, relation: str) -> Rows:
        return self._tables.get(relation, ())

    def count(self, kind: str) -> int:
        return len(self.names(kind))

    def names(self, kind: str) -> Sequence[str]:
        return self._names if kind == VALUE else []

    def edited(self, edits: Edits) -> NoReturn:
        raise InputError("a list of buffers has no graph; plan and check are the commands for it")

    def save(self, path: Path) -> NoReturn:
        self.edited(Edits())
