"""Refuse facts that describe no graph at all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Any

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.errors import InputError


def check_acyclic(model: Model) -> None:
    edges = sibling_edges(model)
    if any(before >= after for before, after in edges):
        _refuse_cycle(edges, model.names(NODE), "the graph has a cycle")


def run_order(model: Model) -> dict[int | None, list[int]]:
    """The nodes of each graph, the main one under None: in file order, but after what they wait for."""
    nodes = sorted_nodes(model.count(NODE), sibling_edges(model))
    scope: dict[int, int] = dict(model.table("node_scope"))
    order: dict[int | None, list[int]] = defaultdict(list, {} if scope else {None: nodes})
    for node in nodes if scope else ():
        order[scope.get(node)].append(node)
    return order


def sorted_nodes(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """The lowest node that can run goes next. Raises CycleError."""
    if all(before < after for before, after in edges):
        return list(range(count))
    sorter = _sorter([*edges, *((-1, node) for node in range(count))])
    sorter.prepare()
    ready: list[int] = []
    nodes = []
    while sorter.is_active():
        for node in sorter.get_ready():
            heappush(ready, node)
        nodes.append(heappop(ready))
        sorter.done(nodes[-1])
    return nodes[1:]


def sibling_edges(model: Model) -> list[tuple[int, int]]:
    """Pairs of nodes of one graph where the second, or something inside it, waits for the first."""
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
    """For facts that users wrote. The other formats cannot spell most of these faults."""
    table = model.table
    _once(model, NODE, [node for node, _ in table("node_op")], "row in node_op", at_least=True)
    given = {
        row[-1]
        for name in ("model_input", "initializer", "graph_parameter", "workspace")
        for row in table(name)
    }
    interface = {node for (node,) in table("interface_node")}
    given -= {value for node, _, value in (table("node_output") if interface else ()) if node in interface}
    _once(model, VALUE, [*given, *(value for *_, value in table("node_output"))], "producer", at_least=True)
    _once(model, GRAPH, [graph for *_, graph in table("subgraph")], "owner")
    for kind, name in ((NODE, "node_scope"), (NODE, "node_stream"), (VALUE, "value_scope")):
        _once(model, kind, [row[0] for row in table(name)], f"row in {name}")
    for kind, name in (
        (NODE, "node_input"),
        (NODE, "node_output"),
        (GRAPH, "graph_parameter"),
        (GRAPH, "graph_result"),
    ):
        for (id, position), rows in Counter(row[:2] for row in table(name)).most_common(1):
            if rows > 1:
                raise InputError(
                    f"{name} has {rows} rows for position {position} of {model.names(kind)[id]!r}"
                )
    scope: dict[int, int] = dict(table("node_scope"))
    nesting = [(scope[node], graph) for node, _, graph in table("subgraph") if node in scope]
    _refuse_cycle(nesting, model.names(GRAPH), "a graph lies inside itself")
    check_acyclic(model)


def _once(model: Model, kind: str, ids: Sequence[Any], what: str, *, at_least: bool = False) -> None:
    counts = Counter(ids)
    if len(counts) < len(ids):
        name = model.names(kind)[counts.most_common(1)[0][0]]
        raise InputError(f"the {kind.lower()} {name!r} has more than one {what}")
    if at_least and len(counts) < model.count(kind):
        name = next(name for id, name in enumerate(model.names(kind)) if id not in counts)
        raise InputError(f"the {kind.lower()} {name!r} has no {what}")


def _sorter(edges: Iterable[tuple[int, int]]) -> TopologicalSorter[int]:
    earlier = defaultdict(list)
    for before, after in edges:
        earlier[after].append(before)
    return TopologicalSorter(earlier)


def cycle_text(cycle: Sequence[int], names: Sequence[str]) -> str:
    steps = [names[id] for id in cycle]
    return " -> ".join(steps if len(steps) <= 8 else [*steps[:5], "...", *steps[-2:]])


def _refuse_cycle(edges: Iterable[tuple[int, int]], names: Sequence[str], cause: str) -> None:
    try:
        _sorter(edges).prepare()
    except CycleError as error:
        raise InputError(f"{cause}: {cycle_text(error.args[1], names)}") from None
