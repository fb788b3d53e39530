"""The streams and the order that a user gives for a model's nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyanalyzer.core.csv_files import read_sheet, whole_number
from pyanalyzer.datalog.syntax import Place
from pyanalyzer.util.files import PathLike

ANY, NO_STREAM = "any", -1


@dataclass(frozen=True)
class Schedule:
    """With `listed`, those nodes run on their streams in that order. With `order`, it is the main graph's."""

    is_any: bool = False
    listed: Sequence[tuple[Place, str, int]] = ()
    order: Sequence[int] = ()
    order_source: str = ""

    @classmethod
    def of(cls, source: PathLike | None) -> Schedule:
        if source is None or source == ANY:
            return cls(is_any=source == ANY)
        rows = read_sheet(Path(source), ("node", "stream"), 2, by_position=2)
        return cls(
            listed=[
                (at, row["node"], whole_number(row["stream"], "stream", at, NO_STREAM)) for at, row in rows
            ]
        )
