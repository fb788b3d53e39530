"""Prune a model, and say what went."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pyanalyzer.analyses.prune import reads
from pyanalyzer.analyses.prune import removals as prune
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.edits import Edits, ValueType
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.datalog.strings import quote
from pyanalyzer.errors import InputError, RewriteError


@dataclass(frozen=True)
class Changes:
    """What pruning removed, by name. What lies in a function is named by its first call."""

    nodes: list[str]
    initializers: list[str]
    inputs: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    inner_parameters: list[tuple[str, int]] = field(default_factory=list)
    inner_results: list[tuple[str, int]] = field(default_factory=list)
    weight_bytes: int = 0
    replaced_nodes: list[str] = field(default_factory=list)
    """Those that became a NoOp."""
    kept_unknown: dict[str, list[str]] = field(default_factory=dict)
    """For each operator that no table lists, the nodes that stay only for that reason."""
    held_starts: dict[str, str] = field(default_factory=dict)
    """The start nodes that stay, each with why."""

    @classmethod
    def of(cls, reasoner: Reasoner) -> Changes:
        derived = reasoner.derive(*reads.REPORT)
        rows: dict[str, Any] = {
            name: list(reasoner.named(reasoner.program.relations[name], derived[name]).rows)
            for name in reads.REPORT
        }
        unknown: dict[str, list[str]] = {}
        for node, op in rows["kept_unknown"]:
            unknown.setdefault(op, []).append(node)
        return cls(
            nodes=[node for (node,) in rows["removed_node"]],
            initializers=[value for (value,) in rows["removed_initializer"]],
            inputs=[value for (value,) in rows["removed_input"]],
            functions=[function for (function,) in rows["removed_function"]],
            inner_parameters=rows["removed_parameter"],
            inner_results=rows["removed_result"],
            weight_bytes=sum(size for _, size in rows["freed_bytes"]),
            kept_unknown=unknown,
        )

    def by_kind(self) -> dict[str, list[str]]:
        return {
            "node": self.nodes,
            "initializer": self.initializers,
            "input": self.inputs,
            "function": self.functions,
            "inner parameter": [f"{position} of {graph}" for graph, position in self.inner_parameters],
            "inner result": [f"{position} of {graph}" for graph, position in self.inner_results],
        }

    def __add__(self, later: Changes) -> Changes:
        names = [each.name for each in fields(self) if not isinstance(getattr(self, each.name), dict)]
        return replace(later, **{name: getattr(self, name) + getattr(later, name) for name in names})


@dataclass(frozen=True)
class Pruning:
    """One round of pruning, with the names of the request resolved."""

    reasoner: Reasoner
    session: Session

    @classmethod
    def of(cls, session: Session, keep: Sequence[str], drop: Sequence[str]) -> Pruning:
        if keep and drop:
            raise InputError("name the values to keep or the outputs to drop, not both")
        model, names = session.model, list(keep)
        for index, name in enumerate(names):
            if model.is_inner(VALUE, model.id_of(VALUE, name)):
                model, names[index] = model.lifted(name)
        reasoner = session.on(model).reasoner
        kept = dict.fromkeys(model.id_of(VALUE, name) for name in names)
        dropped = {model.id_of(VALUE, name): name for name in drop}
        if others := [name for value, name in dropped.items() if (value,) not in model.rows("model_output")]:
            raise InputError(f"{others[0]!r} is not an output of the model")
        return cls(
            reasoner.assuming(kept_value=list(zip(kept)), dropped_output=list(zip(dropped))),
            session,
        )

    def apply(self) -> Model:
        return self.reasoner.model.edited(self.edits())

    def edits(self) -> Edits:
        reasoner, model = self.reasoner, self.reasoner.model
        relations = reasoner.derive(*reads.EDITS)
        for name in reads.VIOLATIONS:
            if relations[name]:
                row = reasoner.named(reasoner.program.relations[name], relations[name]).rows[0]
                raise RewriteError(
                    f"the rules would break the model: {name} holds for {', '.join(map(repr, row))}"
                )
        for value, node in sorted(relations["kept_overwritten"]):
            name, writer = model.names(VALUE)[value], model.names(NODE)[node]
            raise InputError(
                f"{name} cannot be an output, since {writer} writes over it; "
                "keep a later value, or make the program functional with run_decompositions()"
            )
        edits = prune.removals(relations, reasoner.rows("kept_value") or model.rows("model_output"))
        if list(zip(edits.new_outputs or ())) == list(model.rows("model_output")):
            return replace(edits, new_outputs=None)
        if not edits.new_outputs:
            raise InputError("dropping every output would leave no model")
        if inner := [value for value in edits.new_outputs if model.is_inner(VALUE, value)]:
            raise InputError(f"{model.names(VALUE)[inner[0]]} lies in a subgraph, so only --keep can keep it")
        return replace(edits, types=self._types(model.lacking_types(edits.new_outputs)))

    def _types(self, values: Sequence[int]) -> dict[int, ValueType]:
        """The inputs keep their named dims, so the sizes that the user gave do not apply."""
        settings = Settings(functions=self.session.settings.functions, keep_going=True)
        types = (
            value_types(self.session.changed(reasoner=self.reasoner, settings=settings), values)
            if values
            else {}
        )
        if open := _without_rank(values, types):
            sized = value_types(self.session.changed(reasoner=self.reasoner).lenient, open)
            types |= {
                value: type._replace(shape=type.shape and [None] * len(type.shape))
                for value, type in sized.items()
            }
        if open := _without_rank(values, types):
            name = self.reasoner.model.names(VALUE)[open[0]]
            raise InputError(
                f"an output needs a type and a rank, and those of {name!r} are unknown; infer says why"
            )
        return types

    def changes(self) -> Changes:
        return Changes.of(self.reasoner)

    def next_round(self, pruned: Session) -> Pruning | None:
        """Liveness guesses which slice or port keeps a node valid; it does better with no dead code."""
        if not self.reasoner.derive("may_prune_more")["may_prune_more"]:
            return None
        outputs = pruned.model.rows("model_output") if self.reasoner.rows("kept_value") else ()
        following = Pruning(pruned.reasoner.assuming(kept_value=outputs), pruned)
        return following if any(following.reasoner.derive(*reads.REMOVALS).values()) else None


def _without_rank(values: Sequence[int], types: dict[int, ValueType]) -> list[int]:
    return [
        value
        for value in values
        if value not in types or (types[value].shape is None and not types[value].containers)
    ]


def declaration_of_purity(op: str) -> str:
    return f"op_pure({quote(op)})."
