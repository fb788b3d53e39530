"""Find the values that every run of a model computes, as the relation `always_computed` defines them."""

from __future__ import annotations

from pyanalyzer.analyses.shapes import reads
from pyanalyzer.analyses.shapes.mirrors import has_exactly
from pyanalyzer.analyses.shapes.wiring import NO_INPUT, Subgraph, SubgraphKind, Wiring
from pyanalyzer.core.reasoner import Reasoner

MIRRORED_RULES = {
    reads.ALWAYS_COMPUTED: {
        "always_computed(Value) :- kept_value(Value).",
        "always_computed(Value) :- model_output(Value), !dropped_output(Value), !kept_value(_).",
        "always_computed(Value) :- always_computed(Output), node_output(Node, _, Output), "
        "!subgraph(Node, _, _), node_input(Node, _, Value).",
        "always_computed(Value) :- always_computed(Output), node_output(Node, Port, Output), "
        "subgraph(Node, _, Body), function_graph(Body, _), result_port(Body, Position, Port), "
        "graph_result(Body, Position, Value).",
        "always_computed(Value) :- always_computed(Parameter), graph_parameter(Body, Position, Parameter), "
        "function_graph(Body, _), parameter_slot(Body, Position, Slot), subgraph(Node, _, Body), "
        "node_input(Node, Slot, Value).",
    },
}
"""The rules that the walk in this module mirrors."""


def always_computed(wiring: Wiring, reasoner: Reasoner) -> set[int]:
    """Return the values from which a result of the model follows by way of no branch and no loop."""
    if not has_exactly(reasoner.program, MIRRORED_RULES):
        return {row.value for row in reasoner.read(reads.ALWAYS_COMPUTED)[reads.ALWAYS_COMPUTED]}
    results = set(reasoner.rows("kept_value"))
    if not results:
        results = set(reasoner.rows("model_output")) - set(reasoner.rows("dropped_output"))
    values = {value for (value,) in results}
    _add_sources(wiring, None, values)
    values.discard(NO_INPUT)
    return values


def _add_sources(wiring: Wiring, graph: int | None, values: set[int]) -> None:
    """Walk a graph backwards, and add to `values` what they are computed from."""
    inputs, outputs, subgraphs = wiring.inputs, wiring.outputs, wiring.subgraphs
    for node in reversed(wiring.order.get(graph, ())):
        if node in subgraphs:
            for body in subgraphs[node]:
                if body.kind is SubgraphKind.FUNCTION:
                    _add_sources_of_call(wiring, node, body, values)
        elif inputs[node] and not values.isdisjoint(outputs[node]):
            values.update(inputs[node])


def _add_sources_of_call(wiring: Wiring, node: int, body: Subgraph, values: set[int]) -> None:
    arguments, outputs = wiring.inputs[node], wiring.outputs[node]
    for position, port in body.ports.items():
        if port < len(outputs) and outputs[port] in values:
            values.add(body.results[position])
    _add_sources(wiring, body.graph, values)
    for position, slot in body.slots.items():
        if slot < len(arguments) and body.parameters[position] in values:
            values.add(arguments[slot])
