"""Unique, readable names. Those of the main graph stay bare; inner ones start with their scope."""

from __future__ import annotations

from collections import Counter

from pyanalyzer.core.model import made_unique
from pyanalyzer.formats.onnx.bodies import Body, text, texts
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope


def node_and_graph_names(export: OnnxFacts) -> tuple[list[str], list[str]]:
    nodes: list[str] = []
    graphs: list[str] = []
    local_names: dict[Body, list[str]] = {}
    for scope in export.scopes:
        if scope.graph is not None:
            owner = [] if scope.owner is None else [nodes[scope.owner]]
            graphs.append("/".join(owner if owner and scope.is_function else [*owner, scope.role]))
        if scope.body not in local_names:
            local_names[scope.body] = _local_node_names(scope.body)
        prefix = _prefix(scope, graphs)
        nodes += [prefix + name for name in local_names[scope.body]]
    return made_unique(nodes), made_unique(graphs)


def value_names(export: OnnxFacts, graphs: list[str]) -> list[str]:
    prefixes = [_prefix(scope, graphs) for scope in export.scopes]
    pairs = zip(export.scopes, prefixes, strict=True)
    return made_unique([prefix + name for scope, prefix in pairs for name in texts(scope.defined)])


def _prefix(scope: Scope, graphs: list[str]) -> str:
    return "" if scope.graph is None else f"{graphs[scope.graph]}/"


def _local_node_names(body: Body) -> list[str]:
    """A nameless node goes by its first output. That is added to a name which several nodes have."""
    given = texts([node.name for node in body.nodes])
    holders = Counter(given)
    names = []
    for name, op, outputs in zip(given, body.ops, body.outputs, strict=True):
        if not name or holders[name] > 1:
            output = text(next(filter(None, outputs), op))
            name = f"{name or op}@{output}" if name or output in holders else output
        names.append(name)
    return made_unique(names)
