"""Give nodes, values and graphs unique, readable names. Inner ones start with the name of their scope."""

from __future__ import annotations

from collections import Counter

from pyanalyzer.core.model import made_unique
from pyanalyzer.formats.onnx.bodies import Body, text, texts
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope


def node_and_graph_names(facts: OnnxFacts) -> tuple[list[str], list[str]]:
    """Name each node and each graph, by id. A graph is named after its owner, so they go together."""
    nodes: list[str] = []
    graphs: list[str] = []
    local_names: dict[Body, list[str]] = {}
    for scope in facts.scopes:
        if scope.graph is not None:
            graphs.append(_graph_name(scope, nodes))
        if scope.body not in local_names:
            local_names[scope.body] = _local_node_names(scope.body)
        prefix = _prefix(scope, graphs)
        nodes += [prefix + name for name in local_names[scope.body]]
    return made_unique(nodes), made_unique(graphs)


def value_names(facts: OnnxFacts, graphs: list[str]) -> list[str]:
    """Name each value, by id, given the names of the graphs."""
    names = []
    for scope in facts.scopes:
        prefix = _prefix(scope, graphs)
        names += [prefix + name for name in texts(scope.defined)]
    return made_unique(names)


def _graph_name(scope: Scope, nodes: list[str]) -> str:
    if scope.owner is None:
        return scope.role
    if scope.is_function:
        return nodes[scope.owner]
    return f"{nodes[scope.owner]}/{scope.role}"


def _prefix(scope: Scope, graphs: list[str]) -> str:
    return "" if scope.graph is None else f"{graphs[scope.graph]}/"


def _local_node_names(body: Body) -> list[str]:
    """Name the nodes of one body. A node with no name, or a shared one, is told by its first output."""
    given = texts([node.name for node in body.nodes])
    counts = Counter(given)
    names = []
    for name, op, outputs in zip(given, body.ops, body.outputs, strict=True):
        if name and counts[name] == 1:
            names.append(name)
            continue
        output = text(next(filter(None, outputs), op))
        if name or output in counts:
            names.append(f"{name or op}@{output}")
        else:
            names.append(output)
    return made_unique(names)
