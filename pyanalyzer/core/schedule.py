"""The streams and the order that a user gives for a model's nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.core.csv_files import read_sheet, whole_number
from pyanalyzer.datalog.syntax import Place
from pyanalyzer.util.files import PathLike

ANY = "any"
"""What a user gives in place of a file, to say that nodes may run in any order."""
NO_STREAM = -1
"""The stream of a node that is on none."""


class ScheduledNode(NamedTuple):
    """One row of a schedule file."""

    place: Place
    node: str
    stream: int


@dataclass(frozen=True)
class Schedule:
    """When the nodes of a model run. By default, that is as the model itself says."""

    is_any: bool = False
    """Whether the nodes may run in any order that their edges allow."""
    listed: Sequence[ScheduledNode] = ()
    """The nodes of a schedule file, which run on their streams in this order."""
    order: Sequence[int] = ()
    """The order of the main graph's nodes, as a plan gives it."""
    order_source: str = ""
    """The plan that `order` comes from, for messages."""

    @classmethod
    def of(cls, source: PathLike | None) -> Schedule:
        """Make the schedule that a user names: a CSV file of nodes and streams, "any", or None."""
        if source is None:
            return cls()
        if source == ANY:
            return cls(is_any=True)
        listed = []
        for place, row in read_sheet(Path(source), ("node", "stream"), required=2, by_position=2):
            stream = whole_number(row["stream"], "stream", place, lowest=NO_STREAM)
            listed.append(ScheduledNode(place, row["node"], stream))
        return cls(listed=listed)
