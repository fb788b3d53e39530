"""Sort a model's nodes by their dependencies, and refuse facts that describe no valid graph."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from pyanalyzer.core.model import Model, once_per_model
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.errors import InputError

_MOST_CYCLE_NAMES = 8
"""A cycle with more steps than this is shortened in a message."""


def check_acyclic(model: Model) -> None:
    """Raise InputError if a node depends on itself."""
    edges = sibling_edges(model)
    if any(before >= after for before, after in edges):
        _refuse_cycle(edges, model.names(NODE), "the graph has a cycle")


def run_order(model: Model) -> dict[int | None, list[int]]:
    """List the nodes of each graph in an order that can run, as near to file order as can be.

    The main graph is under the key None.
    """
    nodes = sorted_nodes(model.count(NODE), sibling_edges(model))
    scope: dict[int, int] = dict(model.table("node_scope"))
    order: dict[int | None, list[int]] = defaultdict(list)
    if not scope:
        order[None] = nodes
        return order
    for node in nodes:
        order[scope.get(node)].append(node)
    return order


def sorted_nodes(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Sort the nodes topologically, always taking the lowest one that can run. Raises CycleError."""
    if all(before < after for before, after in edges):
        return list(range(count))
    sorter = _sorter(edges)
    for node in range(count):
        sorter.add(node)
    sorter.prepare()
    ready: list[int] = []
    nodes = []
    while sorter.is_active():
        for node in sorter.get_ready():
            heappush(ready, node)
        nodes.append(heappop(ready))
        sorter.done(nodes[-1])
    return nodes


@once_per_model
def sibling_edges(model: Model) -> Sequence[tuple[int, int]]:
    """List the pairs of nodes of one graph where the second, or something inside it, waits for the first."""
    producer = {value: node for node, _, value in model.table("node_output")}
    edges = [(producer[value], node) for node, _, value in model.table("node_input") if value in producer]
    edges += model.table("control_edge")
    scope: dict[int, int] = dict(model.table("node_scope"))
    owner = {graph: node for node, _, graph in model.table("subgraph")}
    edges += [
        (producer[value], owner[graph])
        for graph, _, value in model.table("graph_result")
        if value in producer and graph in owner and scope.get(producer[value]) != graph
    ]
    if not scope:
        return edges
    # An edge into a subgraph counts as one to the node that owns the subgraph.
    lifted = []
    for before, reader in edges:
        after = reader
        while scope.get(after) != scope.get(before) and scope.get(after) in owner:
            after = owner[scope[after]]
        if scope.get(after) == scope.get(before):
            lifted.append((before, after))
        elif before in scope:
            names = model.names(NODE)
            raise InputError(
                f"{names[reader]} depends on {names[before]}, which is in a graph that it cannot see"
            )
    return lifted


def check_structure(model: Model) -> None:
    """Raise InputError if facts that a user wrote describe no valid graph.

    The other formats have no way to express most of these faults, so they need only `check_acyclic`.
    """
    table = model.table
    _exactly_once(model, NODE, [node for node, _ in table("node_op")], "row in node_op")
    _exactly_once(model, VALUE, _defined_values(model), "producer")
    _at_most_once(model, GRAPH, [graph for _, _, graph in table("subgraph")], "owner")
    for kind, relation in ((NODE, "node_scope"), (NODE, "node_stream"), (VALUE, "value_scope")):
        _at_most_once(model, kind, [row[0] for row in table(relation)], f"row in {relation}")
    for relation in ("node_input", "node_output"):
        _check_positions(model, NODE, relation)
    for relation in ("graph_parameter", "graph_result"):
        _check_positions(model, GRAPH, relation)
    scope: dict[int, int] = dict(table("node_scope"))
    nesting = [(scope[node], graph) for node, _, graph in table("subgraph") if node in scope]
    _refuse_cycle(nesting, model.names(GRAPH), "a graph lies inside itself")
    check_acyclic(model)


def _defined_values(model: Model) -> list[int]:
    """List each value once for every definition of it: as a node's output, or as given from outside."""
    table = model.table
    given: set[int] = set()
    for relation in ("model_input", "initializer", "graph_parameter", "workspace"):
        given.update(row[-1] for row in table(relation))  # the value is the last column of each
    interface = {node for (node,) in table("interface_node")}
    if interface:  # such a node stands for an input, so its output is not defined twice
        given -= {value for node, _, value in table("node_output") if node in interface}
    return [*given, *(value for _, _, value in table("node_output"))]


def _check_positions(model: Model, kind: str, relation: str) -> None:
    """Refuse two rows for the same position of one node or graph."""
    counts = Counter(row[:2] for row in model.table(relation))
    if not counts:
        return
    (id, position), rows = counts.most_common(1)[0]
    if rows > 1:
        raise InputError(f"{relation} has {rows} rows for position {position} of {model.names(kind)[id]!r}")


def _at_most_once(model: Model, kind: str, ids: Sequence[int], what: str) -> None:
    if len(set(ids)) < len(ids):
        repeated, _ = Counter(ids).most_common(1)[0]
        raise InputError(f"the {kind.lower()} {model.names(kind)[repeated]!r} has more than one {what}")


def _exactly_once(model: Model, kind: str, ids: Sequence[int], what: str) -> None:
    _at_most_once(model, kind, ids, what)
    if len(ids) < model.count(kind):
        missing = min(set(range(model.count(kind))).difference(ids))
        raise InputError(f"the {kind.lower()} {model.names(kind)[missing]!r} has no {what}")


def _sorter(edges: Iterable[tuple[int, int]]) -> TopologicalSorter[int]:
    earlier = defaultdict(list)
    for before, after in edges:
        earlier[after].append(before)
    return TopologicalSorter(earlier)


def cycle_text(cycle: Sequence[int], names: Sequence[str]) -> str:
    """Name the steps of a cycle for a message, leaving out the middle of a long one."""
    steps = [names[id] for id in cycle]
    if len(steps) > _MOST_CYCLE_NAMES:
        steps = [*steps[:5], "...", *steps[-2:]]
    return " -> ".join(steps)


def _refuse_cycle(edges: Iterable[tuple[int, int]], names: Sequence[str], cause: str) -> None:
    try:
        _sorter(edges).prepare()
    except CycleError as error:
        raise InputError(f"{cause}: {cycle_text(error.args[1], names)}") from None
