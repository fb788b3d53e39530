"""Prune a model, and say what went."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyanalyzer.datalog.strings import quote
from pyanalyzer.errors import InputError
from pyanalyzer.formats.model import Model
from pyanalyzer.passes import prune
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import VALUE

REPORTED = (*prune.RELATIONS, "freed_bytes", "kept_unknown")


@dataclass(frozen=True)
class Changes:
    """What pruning removed, by name. What lies in a function is named by its first call."""

    nodes: list[str]
    initializers: list[str]
    inputs: list[str]
    functions: list[str]
    inner_parameters: list[tuple[str, int]]
    inner_results: list[tuple[str, int]]
    weight_bytes: int
    kept_unknown: dict[str, list[str]]
    """For each operator that no table lists, the nodes that stay only for that reason."""

    @classmethod
    def of(cls, reasoner: Reasoner) -> Changes:
        derived = reasoner.derive(*REPORTED)
        rows: dict[str, Any] = {
            name: list(reasoner.named(reasoner.program.relations[name], derived[name]).rows)
            for name in REPORTED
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


@dataclass(frozen=True)
class Pruning:
    """A request to prune, with its names resolved."""

    reasoner: Reasoner
    new_outputs: Sequence[int] | None

    @classmethod
    def of(cls, reasoner: Reasoner, keep: Sequence[str], drop: Sequence[str]) -> Pruning:
        if keep and drop:
            raise InputError("name the values to keep or the outputs to drop, not both")
        model, names = reasoner.model, list(keep)
        for index, name in enumerate(names):
            if model.is_inner(VALUE, model.id_of(VALUE, name)):
                model, names[index] = model.lifted(name)
        if model is not reasoner.model:
            reasoner = Reasoner(model, reasoner.program, reasoner.solver)
        kept = list(dict.fromkeys(model.id_of(VALUE, name) for name in names))
        outputs = [value for (value,) in model.rows("model_output")]
        dropped = {model.id_of(VALUE, name): name for name in drop}
        if others := [name for value, name in dropped.items() if value not in outputs]:
            raise InputError(f"{others[0]!r} is not an output of the model")
        left = kept or [value for value in outputs if value not in dropped]
        if dropped and not left:
            raise InputError("dropping every output would leave no model")
        reasoner = reasoner.assuming(kept_value=list(zip(kept)), dropped_output=list(zip(dropped)))
        return cls(reasoner, left if keep or drop else None)

    def apply(self) -> Model:
        return self.reasoner.model.edited(
            prune.removals(self.reasoner.derive(*prune.RELATIONS), self.new_outputs)
        )


def declaration_of_purity(op: str) -> str:
    return f"op_pure({quote(op)})."
