"""Provides the relations that are arithmetic on a plan's offsets."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.checking.address_map import AddressMap
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.syntax import Rows


@dataclass
class Geometry:
    """Provides `off_alignment` and `memory_neighbour` for the plan that `reasoner` has as facts."""

    reasoner: Reasoner
    alignment: int
    """The alignment, in bytes, of a value that states none of its own."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of one of the two relations."""
        placements = self.reasoner.rows("placement")
        if relation == "off_alignment":
            own: dict[int, int] = dict(self.reasoner.rows("value_alignment"))
            return [(value,) for value, _, offset, _ in placements if offset % own.get(value, self.alignment)]
        return self._neighbours if placements else ()

    @cached_property
    def address_map(self) -> AddressMap:
        """The addresses of the plan's tensors."""
        return AddressMap(self.reasoner.derive(*reads.GEOMETRY)["occupant"])

    @cached_property
    def _neighbours(self) -> Rows:
        return list(self.address_map.neighbours())
