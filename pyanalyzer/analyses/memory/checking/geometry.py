"""Provides the relations that are arithmetic on a plan's offsets."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.checking.address_map import AddressMap
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.syntax import Rows

_MANY_NEIGHBOURS = 32


@dataclass
class Geometry:
    """Provides the relations with `provider=geometry`, for the plan that `reasoner` has as facts."""

    reasoner: Reasoner
    alignment: int
    """The alignment, in bytes, of a value that states none of its own."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of one of those relations."""
        placements = self.reasoner.rows("placement")
        if relation == "off_alignment":
            own: dict[int, int] = dict(self.reasoner.rows("value_alignment"))
            return [(value,) for value, _, offset, _ in placements if offset % own.get(value, self.alignment)]
        neighbours = self._neighbours if placements else ()
        if relation == "has_many_neighbours":
            counts = Counter(earlier for earlier, _ in neighbours)
            return [(value,) for value, count in counts.items() if count > _MANY_NEIGHBOURS]
        return neighbours

    @cached_property
    def address_map(self) -> AddressMap:
        """The addresses of the plan's tensors."""
        return AddressMap(self.reasoner.derive(*reads.GEOMETRY)["occupant"])

    @cached_property
    def _neighbours(self) -> Rows:
        return list(self.address_map.neighbours())
