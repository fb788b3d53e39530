"""Remove the dead code of a model, and report what went."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pyanalyzer.analyses.prune import reads
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.edits import (
    Edit,
    NarrowSignatures,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    SetOutputs,
    SetTypes,
    ValueType,
)
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError, RewriteError


@dataclass(frozen=True)
class Changes:
    """What pruning removed, by name. What lies in a function is named by its first call."""

    nodes: list[str]
    initializers: list[str]
    inputs: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    inner_parameters: list[tuple[str, int]] = field(default_factory=list)
    """The removed parameters of subgraphs and functions, each as its graph and its position."""
    inner_results: list[tuple[str, int]] = field(default_factory=list)
    """Their removed results, in the same form."""
    weight_bytes: int = 0
    replaced_nodes: list[str] = field(default_factory=list)
    """The nodes that became a NoOp."""
    kept_unknown: dict[str, list[str]] = field(default_factory=dict)
    """For each operator that no table lists, the nodes that stay only for that reason."""
    held_starts: dict[str, str] = field(default_factory=dict)
    """The start nodes that stay, each with the reason."""

    @classmethod
    def of(cls, reasoner: Reasoner) -> Changes:
        """Report what one round of pruning would remove from the reasoner's model."""
        reasoner.derive(*reads.REPORT)  # all in one run of the engine
        kept_unknown: dict[str, list[str]] = {}
        for node, op in _with_names(reasoner, "kept_unknown"):
            kept_unknown.setdefault(op, []).append(node)
        return cls(
            nodes=[node for (node,) in _with_names(reasoner, "removed_node")],
            initializers=[value for (value,) in _with_names(reasoner, "removed_initializer")],
            inputs=[value for (value,) in _with_names(reasoner, "removed_input")],
            functions=[function for (function,) in _with_names(reasoner, "removed_function")],
            inner_parameters=list(_with_names(reasoner, "removed_parameter")),
            inner_results=list(_with_names(reasoner, "removed_result")),
            weight_bytes=sum(row.bytes for row in reasoner.read("freed_bytes")["freed_bytes"]),
            kept_unknown=kept_unknown,
        )

    def by_kind(self) -> dict[str, list[str]]:
        """List what was removed, under the noun that messages use for each kind."""
        return {
            "node": self.nodes,
            "initializer": self.initializers,
            "input": self.inputs,
            "function": self.functions,
            "inner parameter": [f"{position} of {graph}" for graph, position in self.inner_parameters],
            "inner result": [f"{position} of {graph}" for graph, position in self.inner_results],
        }

    def __add__(self, later: Changes) -> Changes:
        """Join the reports of two rounds. What stays is taken from the later one."""
        return replace(
            later,
            nodes=self.nodes + later.nodes,
            initializers=self.initializers + later.initializers,
            inputs=self.inputs + later.inputs,
            functions=self.functions + later.functions,
            inner_parameters=self.inner_parameters + later.inner_parameters,
            inner_results=self.inner_results + later.inner_results,
            weight_bytes=self.weight_bytes + later.weight_bytes,
            replaced_nodes=self.replaced_nodes + later.replaced_nodes,
        )


@dataclass(frozen=True)
class Pruning:
    """One round of pruning. `reasoner` holds the request, and `session` the settings for inference."""

    reasoner: Reasoner
    session: Session

    @classmethod
    def of(cls, session: Session, keep: Sequence[str], drop: Sequence[str]) -> Pruning:
        """Make the first round from the names of the values to keep, or of the outputs to drop."""
        if keep and drop:
            raise InputError("name the values to keep or the outputs to drop, not both")
        model, kept_names = session.model, []
        for name in keep:
            if model.is_inner(VALUE, model.id_of(VALUE, name)):
                model, outer_name = model.lifted(name)
                kept_names.append(outer_name)
            else:
                kept_names.append(name)
        # Lifting changes the ids, so they are looked up only now.
        kept = dict.fromkeys((model.id_of(VALUE, name),) for name in kept_names)
        dropped = {(model.id_of(VALUE, name),): name for name in drop}
        for row, name in dropped.items():
            if row not in model.rows("model_output"):
                raise InputError(f"{name!r} is not an output of the model")
        reasoner = session.on(model).reasoner.assuming(kept_value=list(kept), dropped_output=list(dropped))
        return cls(reasoner, session)

    def apply(self) -> Model:
        """Return the pruned model."""
        return self.reasoner.model.edited(self.edits())

    def edits(self) -> list[Edit]:
        """Turn what the rules remove into edits. Raises an error if those would break the model."""
        rows = self.reasoner.derive(*reads.EDITS)
        self._refuse_broken_model()
        return [
            RemoveNodes([node for (node,) in rows["removed_node"]]),
            RemoveInitializers([value for (value,) in rows["removed_initializer"]]),
            RemoveInputs([value for (value,) in rows["removed_input"]]),
            RemoveFunctions([function for (function,) in rows["removed_function"]]),
            NarrowSignatures(
                parameters=rows["removed_parameter"],
                results=rows["removed_result"],
                slots=rows["removed_slot"],
                ports=rows["removed_port"],
            ),
            *self._output_edits({value for (value,) in rows["wanted_output"]}),
        ]

    def changes(self) -> Changes:
        """Report what `apply` removes."""
        return Changes.of(self.reasoner)

    def next_round(self, pruned: Session) -> Pruning | None:
        """Return a round on the pruned model, or None if it would remove nothing.

        Liveness has to guess which slice or port keeps a node valid, and guesses better with no dead code.
        """
        if not self.reasoner.derive("may_prune_more")["may_prune_more"]:
            return None
        reasoner = pruned.reasoner
        if self.reasoner.rows("kept_value"):
            reasoner = reasoner.assuming(kept_value=pruned.model.rows("model_output"))
        if any(reasoner.derive(*reads.REMOVALS).values()):
            return Pruning(reasoner, pruned)
        return None

    def _refuse_broken_model(self) -> None:
        for relation in reads.VIOLATIONS:
            if violations := _with_names(self.reasoner, relation):
                cells = ", ".join(map(repr, violations[0]))
                raise RewriteError(f"the rules would break the model: {relation} holds for {cells}")
        if overwritten := _with_names(self.reasoner, "kept_overwritten"):
            value, writer = overwritten[0]
            raise InputError(
                f"{value} cannot be an output, since {writer} writes over it; "
                "keep a later value, or make the program functional with run_decompositions()"
            )

    def _output_edits(self, wanted: set[int]) -> list[Edit]:
        """Make `wanted` the outputs, in the order of the request, or else in that of the model."""
        model = self.reasoner.model
        current = [value for (value,) in model.rows("model_output")]
        listed = [value for (value,) in self.reasoner.rows("kept_value")] or current
        outputs = [value for value in listed if value in wanted] + sorted(wanted.difference(listed))
        if outputs == current:
            return []
        if not outputs:
            raise InputError("dropping every output would leave no model")
        for value in outputs:
            if model.is_inner(VALUE, value):
                name = model.names(VALUE)[value]
                raise InputError(f"{name} lies in a subgraph, so only --keep can keep it")
        return [SetOutputs(outputs), SetTypes(self._output_types(model.lacking_types(outputs)))]

    def _output_types(self, values: Sequence[int]) -> dict[int, ValueType]:
        """Infer the types of new outputs. Raises InputError if a type or a rank is unknown."""
        if not values:
            return {}
        # The inputs keep their named dims, so the sizes that the user gave must not reach the outputs.
        unsized = Settings(functions=self.session.settings.functions, keep_going=True)
        types = value_types(self.session.changed(reasoner=self.reasoner, settings=unsized), values)
        if unranked := _without_rank(values, types):
            # Those sizes may still reveal a rank.
            sized = self.session.changed(reasoner=self.reasoner).lenient
            for value, type in value_types(sized, unranked).items():
                types[value] = _without_sizes(type)
        if unranked := _without_rank(values, types):
            name = self.reasoner.model.names(VALUE)[unranked[0]]
            raise InputError(
                f"an output needs a type and a rank, and those of {name!r} are unknown; infer says why"
            )
        return types


def declaration_of_purity(op: str) -> str:
    """Return the line for a rule file that lets pruning remove nodes of this operator."""
    return f"op_pure({quote(op)})."


def _with_names(reasoner: Reasoner, relation: str) -> Rows:
    """Derive a relation, sorted and with names in place of ids."""
    return reasoner.named(reasoner.program.relations[relation], reasoner.derive(relation)[relation]).rows


def _without_rank(values: Sequence[int], types: dict[int, ValueType]) -> list[int]:
    """List the values that have no type, or are tensors of unknown rank."""
    ranked = {value for value, type in types.items() if type.shape is not None or type.containers}
    return [value for value in values if value not in ranked]


def _without_sizes(type: ValueType) -> ValueType:
    if type.shape is None:
        return type
    return type._replace(shape=[None] * len(type.shape))
