"""Prune backwards from chosen nodes, all or nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyanalyzer.analyses.prune import cut_edits
from pyanalyzer.analyses.prune.pruner import Changes
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.errors import RewriteError


@dataclass(frozen=True)
class Cutting:
    reasoner: Reasoner
    must_delete: bool

    @classmethod
    def of(cls, reasoner: Reasoner, start: Sequence[str], must_delete: bool) -> Cutting:
        return cls(
            reasoner.assuming(cut_start=[(reasoner.id_of(NODE, name),) for name in start]), must_delete
        )

    def apply(self) -> Model:
        relations = self.reasoner.derive(*cut_edits.RELATIONS)
        if self.must_delete and (held := self._held()):
            raise RewriteError("; ".join(f"cannot delete {node}, since {why}" for node, why in held.items()))
        return self.reasoner.model.edited(cut_edits.deletions(relations))

    def next_round(self, pruned: object) -> None:
        """The rules have found the fixpoint."""

    def _held(self) -> dict[str, str]:
        relations, names = self.reasoner.derive(*cut_edits.RELATIONS), self.reasoner.model.names(NODE)
        left = set(self.reasoner.rows("cut_start")).difference(
            relations["cut_node"], relations["stubbed_node"]
        )
        held = {names[node]: "a graph's result or a table of the model needs it" for (node,) in sorted(left)}
        for node, reason, holder in sorted(
            self.reasoner.derive("cut_refused")["cut_refused"] if left else (),
            key=lambda row: (row[1] == "it is part of", row),
        )[::-1]:
            held[names[node]] = reason if holder == node else f"{reason} {names[holder]}"
        return held

    def changes(self) -> Changes:
        relations, model = self.reasoner.derive(*cut_edits.RELATIONS, "cut_bytes"), self.reasoner.model

        def named(relation: str, kind: str = NODE) -> list[str]:
            return [model.names(kind)[id] for (id,) in sorted(relations[relation])]

        weights = sum(size for _, size in relations["cut_bytes"])
        return Changes(
            named("cut_node"),
            named("cut_initializer", VALUE),
            weight_bytes=weights,
            replaced_nodes=named("stubbed_node"),
            held_starts=self._held(),
        )
