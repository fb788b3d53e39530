"""The nodes, values and subgraphs of a model, in lists that are quick to index."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

from pyanalyzer.core.model import Model, once_per_model
from pyanalyzer.core.rulebook import GRAPH
from pyanalyzer.core.structure import run_order
from pyanalyzer.datalog.syntax import Rows

# A list by value has two spare places at its end, so that an empty slot or port needs no test.
NO_INPUT, NO_OUTPUT = -1, -2
SPARE_VALUES = 2


class SubgraphKind(Enum):
    """How a node runs a graph that it owns."""

    FUNCTION = auto()
    BRANCH = auto()
    LOOP = auto()
    OPAQUE = auto()
    """The facts do not say."""


@dataclass
class Subgraph:
    """A graph, and how it connects to its owner. Each mapping is by position of parameter or result."""

    graph: int
    kind: SubgraphKind = SubgraphKind.OPAQUE
    role: str = ""
    parameters: dict[int, int] = field(default_factory=dict)
    """The value that each parameter is."""
    results: dict[int, int] = field(default_factory=dict)
    """The value that each result is."""
    slots: dict[int, int] = field(default_factory=dict)
    """The owner's input slot that feeds each parameter."""
    ports: dict[int, int] = field(default_factory=dict)
    """The owner's output port that each result feeds."""
    carried: dict[int, int] = field(default_factory=dict)
    """The position of the parameter that each result becomes in the next iteration."""
    sliced: set[int] = field(default_factory=set)
    """The parameters that get one slice of their argument per iteration."""


class Wiring:
    """The operator, inputs, outputs and subgraphs of each node, and the order in which nodes run."""

    def __init__(self, model: Model) -> None:
        self.ops: list[str] = [op for _, op in sorted(model.rows("node_op"))]
        self.inputs = _values_by_node(model.rows("node_input"), len(self.ops), gap=NO_INPUT)
        self.outputs = _values_by_node(model.rows("node_output"), len(self.ops), gap=NO_OUTPUT)
        self.order = run_order(model)
        subgraphs = _read_subgraphs(model)
        owned: dict[int, list[Subgraph]] = defaultdict(list)
        for node, role, graph in model.rows("subgraph"):
            subgraphs[graph].role = role
            owned[node].append(subgraphs[graph])
        self.subgraphs = dict(owned)
        """The graphs of each node that has any."""
        with_owner = {graph for _, _, graph in model.rows("subgraph")}
        self.unowned = [each for each in subgraphs if each.graph not in with_owner]
        """The graphs that no node runs, such as a function that is never called."""


@once_per_model
def wiring_of(model: Model) -> Wiring:
    """Return the wiring of a model, which all analyses share."""
    return Wiring(model)


def _values_by_node(rows: Rows, node_count: int, gap: int) -> list[list[int]]:
    """List the values of each node by position, with `gap` where a position has none."""
    lists: list[list[int]] = [[] for _ in range(node_count)]
    for node, position, value in sorted(rows):
        values = lists[node]
        if len(values) < position:
            values += [gap] * (position - len(values))
        values.append(value)
    return lists


def _read_subgraphs(model: Model) -> list[Subgraph]:
    subgraphs = [Subgraph(graph) for graph in range(model.count(GRAPH))]
    for graph, _ in model.rows("function_graph"):
        subgraphs[graph].kind = SubgraphKind.FUNCTION
    for (graph,) in model.rows("branch_graph"):
        subgraphs[graph].kind = SubgraphKind.BRANCH
    for (graph,) in model.rows("loop_graph"):
        subgraphs[graph].kind = SubgraphKind.LOOP
    for graph, position, value in model.rows("graph_parameter"):
        subgraphs[graph].parameters[position] = value
    for graph, position, value in model.rows("graph_result"):
        subgraphs[graph].results[position] = value
    for graph, position, slot in model.rows("parameter_slot"):
        subgraphs[graph].slots[position] = slot
    for graph, position, port in model.rows("result_port"):
        subgraphs[graph].ports[position] = port
    for graph, position, parameter in model.rows("result_carried"):
        subgraphs[graph].carried[position] = parameter
    for graph, position in model.rows("parameter_sliced"):
        subgraphs[graph].sliced.add(position)
    return subgraphs
