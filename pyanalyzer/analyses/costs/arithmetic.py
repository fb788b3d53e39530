"""Count the operations of each node, from the inferred shapes and the formulas in the operator tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, cached_property, partial

from pyanalyzer.analyses.costs.formulas import Operand, Operands, evaluate
from pyanalyzer.analyses.shapes.wiring import NO_INPUT, NO_OUTPUT, Subgraph, SubgraphKind, wiring_of
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.syntax import MOST_BYTES, Rows

_NOTHING, _ONE_PER_ELEMENT = "0", "size(y0)"


def arithmetic_by_node(session: Session) -> dict[int, int]:
    """Return the most operations that each node does in one run of the model, by id.

    These are the rows of `node_arithmetic`, so a node whose count is unknown is left out.
    """
    return _OperationCounter(session).counts()


class _OperationCounter:
    """Applies the formulas to the nodes of one model."""

    def __init__(self, session: Session) -> None:
        self._session, self._model = session, session.model
        self._wiring = wiring_of(self._model)
        self._operands = _largest_operands(session)

    def counts(self) -> dict[int, int]:
        scopes: dict[int, int] = dict(self._model.rows("node_scope"))
        runs_by_graph = self._runs_by_graph(scopes)
        counts = {}
        for node, once in enumerate(self._counts_of_one_run()):
            count = _times(once, runs_by_graph[scopes[node]] if node in scopes else 1)
            if count is not None and count <= MOST_BYTES:
                counts[node] = count
        return counts

    def _counts_of_one_run(self) -> list[int | None]:
        """List what each node does each time that it runs."""
        wiring, operand_of = self._wiring, self._operands.__getitem__
        formula_of, idle_nodes = cache(self._formula), self._idle_nodes()
        results: dict[Hashable, int | None] = {}
        counts: list[int | None] = []
        for node, op in enumerate(wiring.ops):
            formula = formula_of(op)
            if formula is None:
                counts.append(0 if node in idle_nodes else None)
                continue
            inputs, outputs = map(operand_of, wiring.inputs[node]), map(operand_of, wiring.outputs[node])
            operands = Operands(tuple(inputs), tuple(outputs))
            # Most nodes repeat the shapes of others. A formula with quotes in it reads an attribute.
            key = (formula, operands, node if "'" in formula or '"' in formula else None)
            if key not in results:
                results[key] = evaluate(formula, operands, partial(self._attributes_of, node))
            counts.append(0 if node in wiring.subgraphs else results[key])
        return counts

    def _formula(self, op: str) -> str | None:
        function, _, _ = op.rpartition(".")
        for name in (op, f"{function}.*"):
            if name in self._listed_formulas:
                return self._listed_formulas[name]
        return self._implied_formulas.get(op)

    @cached_property
    def _listed_formulas(self) -> dict[str, str]:
        return dict(self._table("op_arithmetic"))

    @cached_property
    def _implied_formulas(self) -> dict[str, str]:
        """The formulas that follow from what the other tables, or the model, say of an operator."""
        elementwise = [*self._table("op_elementwise"), *self._model.rows("op_in_place")]
        formulas = {row[0]: _ONE_PER_ELEMENT for row in elementwise}
        for relation in ("op_view", "op_stores", "op_constant"):
            formulas.update((op, _NOTHING) for (op,) in self._table(relation))
        return formulas

    def _table(self, relation: str) -> Rows:
        """Return an operator table. The engine is needed only if a user has added a rule to it."""
        reasoner = self._session.reasoner
        if relation in reasoner.program.derived:
            return [*reasoner.program.facts.get(relation, ()), *self._rows_from_rules(relation)]
        return [*self._model.rows(relation), *reasoner.program.facts.get(relation, ())]

    def _rows_from_rules(self, relation: str) -> Rows:
        reasoner = self._session.reasoner
        return sorted(
            set(reasoner.derive(relation)[relation]) - set(reasoner.program.facts.get(relation, ()))
        )

    def _idle_nodes(self) -> set[int]:
        """Find the nodes that compute nothing themselves: owners of graphs, the interface, and views."""
        rows = self._model.rows
        views = {node for node, _, _ in rows("output_aliases")} - {node for node, _ in rows("node_writes")}
        return {*self._wiring.subgraphs, *(node for (node,) in rows("interface_node")), *views}

    def _attributes_of(self, node: int) -> Mapping[str, str]:
        return self._attributes[node]

    @cached_property
    def _attributes(self) -> dict[int, dict[str, str]]:
        attributes: dict[int, dict[str, str]] = defaultdict(dict)
        for node, name, text in self._model.rows("node_attribute"):
            attributes[node][name] = text
        return attributes

    def _runs_by_graph(self, scopes: Mapping[int, int]) -> dict[int, int | None]:
        """Say how often each graph runs at most, or None if that has no bound."""
        owned = {
            each.graph: (node, each) for node, graphs in self._wiring.subgraphs.items() for each in graphs
        }

        @cache
        def runs(graph: int) -> int | None:
            if graph not in owned:
                return 0
            owner, subgraph = owned[graph]
            return _times(self._runs_per_call(owner, subgraph), runs(scopes[owner]) if owner in scopes else 1)

        return {graph: runs(graph) for graph in set(scopes.values())}

    def _runs_per_call(self, owner: int, subgraph: Subgraph) -> int | None:
        if subgraph.kind is SubgraphKind.LOOP:
            return min(self._trip_limits(owner, subgraph), default=None)
        if subgraph.kind is SubgraphKind.OPAQUE and (self._wiring.ops[owner],) not in self._table("op_calls"):
            return None
        return 1

    def _trip_limits(self, owner: int, body: Subgraph) -> list[int]:
        """List the bounds on the trips of a loop: the slices that it takes or stacks, and its trip count."""
        inputs, outputs = self._wiring.inputs[owner], self._wiring.outputs[owner]
        wholes_and_slices = [
            (inputs[slot], body.parameters[position])
            for position, slot in body.slots.items()
            if position in body.sliced and slot < len(inputs)
        ]
        wholes_and_slices += [
            (outputs[port], body.results[position])
            for position, port in body.ports.items()
            if position not in body.carried and port < len(outputs)
        ]
        limits = []
        for whole, one_slice in wholes_and_slices:
            operands = Operands([self._operands[whole], self._operands[one_slice]], ())
            # An empty slice says nothing of the number of slices.
            limits.append(evaluate("size(x0) // size(x1)", operands, dict) or None)
        # As in inference, a loop with a condition, which it carries to no output, has its limit at slot 0.
        if inputs and body.carried.keys() - body.ports.keys():
            limits.append(self._highest_elements.get(inputs[0]))
        return [max(limit, 0) for limit in limits if limit is not None]

    @cached_property
    def _highest_elements(self) -> dict[int, int]:
        # Exporters write the largest int64 as the trip count of a loop that only its condition ends.
        return {value: high for value, _, high in self._session.rows("value_range") if high < MOST_BYTES}


def _times(count: int | None, factor: int | None) -> int | None:
    """Multiply two counts, of which None is unknown."""
    if count == 0 or factor == 0:
        return 0
    return None if count is None or factor is None else count * factor


def _largest_operands(session: Session) -> Mapping[int, Operand | None]:
    """Describe each value at its bounds. Where a compiler has padded one, this is its origin shape."""
    shapes: dict[int, list[int | None]] = {value: [None] * rank for value, rank in session.rows("value_rank")}
    for relation in ("value_dim_bound", "value_dim"):
        for value, axis, size in session.rows(relation):
            if axis < len(shapes.get(value, ())):
                shapes[value][axis] = size
    dtypes: dict[int, str] = dict(session.rows("value_dtype"))
    operands: dict[int, Operand | None] = {NO_INPUT: None, NO_OUTPUT: None}
    for value in range(session.model.count(VALUE)):
        operands[value] = Operand(tuple(shapes[value]) if value in shapes else None, dtypes.get(value, ""))
    for value, text, layout in session.model.rows("value_origin"):
        origin = _origin_shape(text, stored=shapes.get(value))
        operands[value] = Operand(origin, dtypes.get(value, ""), layout)
    return operands


def _origin_shape(text: str, stored: Sequence[int | None] | None) -> tuple[int | None, ...]:
    """Read an origin shape. If it differs from the stored one only by being unknown, inference knows more."""
    origin = tuple(dim if isinstance(dim, int) else None for dim in ValueType.parse("", text).shape or ())
    if stored is None or len(stored) != len(origin):
        return origin
    agree = all(dim in (None, size) for dim, size in zip(origin, stored, strict=True))
    return tuple(stored) if agree else origin
