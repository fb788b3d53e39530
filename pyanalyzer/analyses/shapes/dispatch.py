"""Find the function that the relation `picked_function` names for a node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pyanalyzer.analyses.shapes import reads
from pyanalyzer.analyses.shapes.functions import Function, UserFunction
from pyanalyzer.analyses.shapes.mirrors import has_exactly
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError

MIRRORED_RULES = {
    reads.PICKED_FUNCTION: {
        "picked_function(Node, Kind, Source) :- "
        "node_function(Node, Kind, Source), node_pick(Node, Kind, Source).",
        "picked_function(Node, Kind, Source) :- "
        "node_pick(Node, Kind, Source), !node_function(Node, Kind, Source).",
        "picked_function(Node, Kind, Source) :- "
        "node_op(Node, Op), op_pick(Op, Kind, Source), !node_pick(Node, Kind, _).",
        'picked_function(Node, "shape", "declared") :- '
        "lacks_shape_function(Node), has_declared_output(Node).",
        'picked_function(Node, "shape", "unknown") :- '
        "lacks_shape_function(Node), !has_declared_output(Node).",
    },
}
"""The rules that `Dispatch.source` mirrors."""
_NO_FUNCTION = ("", "declared", "unknown")
"""The picks that name no function. The empty one stands for a node with no row."""


class FunctionTable:
    """The functions that exist. Where the user gives two for the same purpose, the later one counts."""

    def __init__(self, shape_functions: ShapeFunctions, user_functions: Sequence[UserFunction]) -> None:
        self._built_in, self._model = shape_functions, shape_functions.model
        self.custom: dict[tuple[str, str], UserFunction] = {}
        """The user's functions for whole operators, by operator and kind."""
        self.attached: dict[tuple[int, str], UserFunction] = {}
        """The user's functions for single nodes, by node and kind."""
        for function in user_functions:
            if function.op:
                self.custom[function.op, function.kind] = function
            if function.node:
                self.attached[self._model.id_of(NODE, function.node), function.kind] = function

    def op_function_rows(self) -> Iterator[Row]:
        """List the rows of `op_function` for the operators that the model uses."""
        ops = dict.fromkeys(op for _, op in self._model.rows("node_op"))
        for op in ops:
            for kind, source in self._built_in.functions(op):
                yield op, kind, source
        for op, kind in self.custom:
            if op in ops:
                yield op, kind, "custom"

    def find(self, node: int, op: str, kind: str, source: str) -> Function | None:
        """Return the function of this kind that `source` has for a node, if it has one."""
        if source == "custom":
            return self.custom.get((op, kind))
        if source == "attached":
            return self.attached.get((node, kind))
        return self._built_in.functions(op).get((kind, source))

    def has_shape_function(self, op: str) -> bool:
        """Say whether any source has a shape function for an operator."""
        return (op, "shape") in self.custom or any(
            kind == "shape" for kind, _ in self._built_in.functions(op)
        )


class Dispatch:
    """The picks of the rules, kept as one pick per operator and the exceptions to those."""

    def __init__(self, table: FunctionTable, ops: Sequence[str], reasoner: Reasoner) -> None:
        self._table, self._ops, self._model = table, ops, reasoner.model
        rows = reasoner.read(*reads.SMALL_RELATIONS)
        self._by_op = {(row.op, row.kind): row.source for row in rows["op_pick"]}
        self._by_node = {(row.node, row.kind): row.source for row in rows["node_pick"]}
        self._own_shape_sources = {
            (row.node, row.source) for row in rows["node_function"] if row.kind == "shape"
        }
        self.picked_unknown: set[int] = set()
        """The nodes for which changed rules pick "unknown", so that their declared types do not apply."""
        if not has_exactly(reasoner.program, MIRRORED_RULES):
            self._follow_picked_function(reasoner)
        elif len(self._by_op) < len(rows["op_pick"]) or len(self._by_node) < len(rows["node_pick"]):
            raise InputError("the rules pick two functions of one kind; see op_pick and node_pick")

    def source(self, node: int, kind: str) -> str:
        """Return the source that is picked for a node: its own pick, or else that of its operator."""
        return str(self._by_node.get((node, kind)) or self._by_op.get((self._ops[node], kind), ""))

    def _follow_picked_function(self, reasoner: Reasoner) -> None:
        """Derive `picked_function`, and record each place where it departs from the default."""
        picked: dict[tuple[int, str], set[str]] = defaultdict(set)
        for row in reasoner.read(reads.PICKED_FUNCTION)[reads.PICKED_FUNCTION]:
            picked[row.node, row.kind].add(row.source)
        kinds = {kind for _, kind in (*picked, *self._by_op, *self._by_node)}
        for node in range(len(self._ops)):
            for kind in kinds:
                source = self._only_source(node, kind, picked[node, kind])
                if source != self.source(node, kind):
                    self._by_node[node, kind] = source or "declared"
                if (kind, source) == ("shape", "unknown"):
                    self.picked_unknown.add(node)

    def _only_source(self, node: int, kind: str, sources: set[str]) -> str:
        """Choose among the rows for one node and kind. An added row counts before the built-in one."""
        if len(sources) > 1:
            sources = sources - {self.source(node, kind) or "declared"}
        if len(sources) > 1:
            raise InputError(
                f"the rules pick {len(sources)} {kind} functions for {self._model.names(NODE)[node]} "
                f"({', '.join(sorted(sources))}); see picked_function"
            )
        return next(iter(sources), "")

    def function(self, node: int, kind: str) -> Function | None:
        """Return the function of this kind that runs at a node, if any does."""
        return self._table.find(node, self._ops[node], kind, self.source(node, kind))

    def follows_subgraphs(self, node: int) -> bool:
        """Say whether the results of a node's subgraphs give the shapes of its outputs."""
        source = self.source(node, "shape")
        if (node, "body") in self._own_shape_sources:
            return source == "body"
        if source in _NO_FUNCTION:
            # A branch or a loop needs no function, unless it has one and the rules turned that down.
            return not self._table.has_shape_function(self._ops[node])
        return not isinstance(self.function(node, "shape"), UserFunction)

    def individual_nodes(self) -> set[int]:
        """List the nodes that may give other results than a like node with the same inputs."""
        nodes = {node for node, _ in self._by_node}
        custom_ops = {op for op, _ in self._table.custom}
        if custom_ops:
            nodes.update(node for node, op in enumerate(self._ops) if op in custom_ops)
        return nodes
