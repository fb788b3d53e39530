"""Prune backwards from nodes that the user chooses, as `prune --from` does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyanalyzer.analyses.prune import reads
from pyanalyzer.analyses.prune.pruner import Changes
from pyanalyzer.core.edits import AddControlEdges, RemoveInitializers, RemoveNodes, StubNodes
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.errors import RewriteError


@dataclass(frozen=True)
class Cutting:
    """A request to delete some start nodes, and whatever then has no reader."""

    reasoner: Reasoner
    must_delete: bool
    """Whether it is an error if a start node has to stay."""

    @classmethod
    def of(cls, reasoner: Reasoner, start: Sequence[str], must_delete: bool) -> Cutting:
        """Make the request from the names of the start nodes."""
        starts = [(reasoner.id_of(NODE, name),) for name in start]
        return cls(reasoner.assuming(cut_start=starts), must_delete)

    def apply(self) -> Model:
        """Return the pruned model. Raises RewriteError if a start that must be deleted has to stay."""
        rows = self.reasoner.derive(*reads.CUT_EDITS)
        if self.must_delete and (held := self._held_starts()):
            raise RewriteError("; ".join(f"cannot delete {node}, since {why}" for node, why in held.items()))
        return self.reasoner.model.edited(
            [
                RemoveNodes([node for (node,) in rows["cut_outer_node"]]),
                StubNodes([node for (node,) in rows["stubbed_node"]]),
                RemoveInitializers([value for (value,) in rows["cut_initializer"]]),
                AddControlEdges(sorted(rows["bridged"])),
            ]
        )

    def next_round(self, pruned: object) -> None:
        """Return None, since the rules find all that goes in one round."""

    def changes(self) -> Changes:
        """Report what `apply` removes, and which start nodes stay."""
        rows = self.reasoner.read(*reads.CUT_REPORT)
        names = self.reasoner.model.names
        return Changes(
            nodes=[names(NODE)[row.node] for row in sorted(rows["cut_node"])],
            initializers=[names(VALUE)[row.value] for row in sorted(rows["cut_initializer"])],
            weight_bytes=sum(row.bytes for row in rows["cut_bytes"]),
            replaced_nodes=[names(NODE)[row.node] for row in sorted(rows["stubbed_node"])],
            held_starts=self._held_starts(),
        )

    def _held_starts(self) -> dict[str, str]:
        """Map the name of each start node that stays to the reason."""
        rows = self.reasoner.derive(*reads.CUT_EDITS)
        if {*rows["cut_node"], *rows["stubbed_node"]}.issuperset(self.reasoner.rows("cut_start")):
            return {}  # this saves a run of the engine
        names = self.reasoner.model.names(NODE)
        reasons = {}
        for row in sorted(self.reasoner.read(*reads.CUT_REFUSALS)["held_start"]):
            reason = row.reason if row.holder == row.node else f"{row.reason} {names[row.holder]}"
            reasons[names[row.node]] = reason
        return reasons
