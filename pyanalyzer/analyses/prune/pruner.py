"""Remove the dead code of a model, and report what went."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pyanalyzer.analyses.prune import reads
from pyanalyzer.analyses.prune.interface_types import interface_types
from pyanalyzer.analyses.prune.new_inputs import cut_at, with_inputs_in_main_graph
from pyanalyzer.core.edits import (
    AddInputs,
    Edit,
    NarrowSignatures,
    RemoveFunctions,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    SetOutputs,
    SetTypes,
)
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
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
    new_inputs: list[str] = field(default_factory=list)
    """The values that were asked for as inputs, by their names in the original."""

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
            new_inputs=self.new_inputs + later.new_inputs,
        )


@dataclass(frozen=True)
class Pruning:
    """One round of pruning. `reasoner` holds the request, and `session` the settings for inference."""

    reasoner: Reasoner
    session: Session
    new_inputs: Sequence[int] = ()
    """The values that this round is asked to make inputs."""

    @classmethod
    def of(
        cls, session: Session, keep: Sequence[str], drop: Sequence[str], inputs: Sequence[str] = ()
    ) -> Pruning:
        """Make the first round from the names of the values to keep, to drop and to have as inputs."""
        if keep and drop:
            raise InputError("name the values to keep or the outputs to drop, not both")
        model, kept_names = session.model, []
        if inputs:
            model, inputs = with_inputs_in_main_graph(session, inputs)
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
        new_inputs = [model.id_of(VALUE, name) for name in inputs]
        if new_inputs:
            reasoner = cut_at(reasoner, new_inputs)
        return cls(reasoner, session, new_inputs)

    def apply(self) -> Model:
        """Return the pruned model."""
        return self.reasoner.model.edited(self.edits())

    def edits(self) -> list[Edit]:
        """Turn what the rules remove into edits. Raises an error if those would break the model."""
        rows = self.reasoner.derive(*reads.EDITS)
        self._refuse_broken_model()
        self._refuse_unused_inputs()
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
            *self._interface_edits({value for (value,) in rows["wanted_output"]}),
        ]

    def changes(self) -> Changes:
        """Report what `apply` removes."""
        names = self.reasoner.model.names
        return replace(Changes.of(self.reasoner), new_inputs=[names(VALUE)[each] for each in self.new_inputs])

    def next_round(self, pruned: Session) -> Pruning | None:
        """Return a round on the pruned model, or None if it would remove nothing.

        Liveness has to guess which slice or port keeps a node valid, and guesses better with no dead code.
        """
        if not self.reasoner.derive("may_prune_more")["may_prune_more"]:
            return None
        reasoner = pruned.reasoner
        if self.reasoner.rows("kept_value"):
            reasoner = reasoner.assuming(kept_value=pruned.model.rows("model_output"))
        if self.reasoner.rows("new_input"):
            reasoner = reasoner.assuming(new_input=pruned.model.rows("model_input"))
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

    def _refuse_unused_inputs(self) -> None:
        """Refuse a new input that pruning would remove at once, since that is a mistake in the request."""
        removed = self.reasoner.derive("removed_input")["removed_input"]
        for value in self.new_inputs:
            if (value,) in removed:
                name = self.reasoner.model.names(VALUE)[value]
                raise InputError(f"{name} would be an input with no use: no output needs it after the cut")

    def _interface_edits(self, wanted: set[int]) -> list[Edit]:
        """Add the new inputs, and make `wanted` the outputs. One run of inference gives the types of both."""
        model = self.reasoner.model
        outputs = self._new_outputs(wanted)
        if not outputs and not self.new_inputs:
            return []
        given = set(model.rows("model_input")).difference(model.rows("frozen_input"))
        inputs = [value for value in self.new_inputs if (value,) not in given]
        untyped = model.lacking_types(outputs)
        types = interface_types(self.session.changed(reasoner=self.reasoner), [*inputs, *untyped])
        edits: list[Edit] = [AddInputs({value: types[value] for value in inputs})]
        if outputs:
            edits += [SetOutputs(outputs), SetTypes({value: types[value] for value in untyped})]
        return edits

    def _new_outputs(self, wanted: set[int]) -> list[int]:
        """List `wanted` in the order of the request, or else of the model. It is empty if nothing changes."""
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
        return outputs


def declaration_of_purity(op: str) -> str:
    """Return the line for a rule file that lets pruning remove nodes of this operator."""
    return f"op_pure({quote(op)})."


def _with_names(reasoner: Reasoner, relation: str) -> Rows:
    """Derive a relation, sorted and with names in place of ids."""
    return reasoner.named(reasoner.program.relations[relation], reasoner.derive(relation)[relation]).rows
