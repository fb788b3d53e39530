"""One of the two models of a search for pairs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from pyanalyzer.analyses.diff.colours import Edge, Numbers, Structure
from pyanalyzer.analyses.diff.parts import SCOPE, Part


class Side(Structure):
    """One model, with the pairs found so far."""

    def __init__(self, parts: Sequence[Part], numbers: Numbers, *, is_old: bool) -> None:
        super().__init__(parts, numbers)
        self.is_old = is_old
        self.partners: dict[int, int] = {}
        self.stable: Sequence[int] = ()
        self._members_key = -numbers[SCOPE, 0]

    def open_edges(self, part: int) -> list[Edge]:
        """List the edges of a part that lead to unpaired ones. To lie in the same graph is no evidence."""
        return [
            edge
            for edge in self.edges[part]
            if edge.other not in self.partners and edge.key != self._members_key
        ]

    def unpaired(self) -> list[int]:
        """List the parts that have no partner yet."""
        return [part for part in range(len(self.parts)) if part not in self.partners]

    def attachments(self, edges: Iterable[Edge]) -> Hashable:
        """Describe those edges that lead to paired parts, in terms that are the same for both models."""
        return frozenset(
            (key, other if self.is_old else self.partners[other])
            for key, other, _ in edges
            if other in self.partners
        )
