"""The nodes of a GE model in pre-order, with their edges resolved."""

from __future__ import annotations

import builtins
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

from pyanalyzer.core.model import check_depth
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.schema import attributes, is_list_of
from pyanalyzer.util.messages import one_line

CONTROL = -1
T = TypeVar("T")


@dataclass(eq=False)
class GeGraph:
    """`id` is None for the root."""

    proto: Any
    index: int
    id: int | None
    owner: Node | None
    nodes: dict[str, Node] = field(default_factory=dict)

    def port(self, entry: str) -> tuple[Node, int] | None:
        """What `name:0` stands for, if anything."""
        name, _, number = entry.rpartition(":")
        node = self.nodes.get(name)
        if node is None or len(number) > 18 or not number.removeprefix("-").isdecimal():
            return None
        return (node, int(number)) if CONTROL <= int(number) < len(node.ports) else None


@dataclass(eq=False)
class Node:
    proto: Any
    graph: GeGraph
    index: int
    id: int
    first_value: int
    attributes: dict[str, Any]
    inputs: list[tuple[Node, int] | None] = field(default_factory=list)
    controls: list[Node] = field(default_factory=list)
    graphs: list[GeGraph] = field(default_factory=list)

    @property
    def type(self) -> str:
        return str(self.proto.type)

    @property
    def ports(self) -> range:
        return range(len(self.proto.output_desc))

    def error(self, cause: str) -> InputError:
        return InputError(f"the node {self.proto.name!r} of the graph {self.graph.proto.name!r} {cause}")

    def number(self, name: str, holder: Any = None) -> int | None:
        """An integer attribute of the node, or of one of its descriptors."""
        value = (self.attributes if holder is None else attributes(holder)).get(name)
        if value is not None and not isinstance(value, int):
            raise self.error(f"has {name} = {value!r}, which is no integer")
        return value

    def listed(self, name: str, kind: builtins.type[T]) -> list[T]:
        """An attribute that is a list, or else absent."""
        items = self.attributes.get(name, [])
        if not is_list_of(items, kind):
            raise self.error(f"has {name} = {one_line(items, 60)}, which is no list of {kind.__name__}")
        return items

    def entry(self, name: str, index: int, default: int) -> int:
        """One item of an attribute that lists an integer per port, slot or workspace."""
        items = self.listed(name, int) if name in self.attributes else ()
        return items[index] if index < len(items) else default


Port = tuple[Node, int]


class Nodes:
    def __init__(self, model: Any) -> None:
        self.nodes: list[Node] = []
        self.graphs: list[GeGraph] = []
        self.value_count = 0
        self._unvisited = {graph.name: (index, graph) for index, graph in enumerate(model.graph)}
        if not model.graph or len(self._unvisited) < len(model.graph):
            twice = Counter(graph.name for graph in model.graph).most_common(1)
            raise InputError(f"two graphs are called {twice[0][0]!r}" if twice else "it has no graph")
        ids = sorted(op.id for graph in model.graph for op in graph.op)
        self._by_id = ids == list(range(len(ids)))
        self.root = self._visit(model.graph[0].name, None, 0)
        for node in self.nodes:
            self._connect(node)

    def producer(self, value: int) -> Node:
        """The node that has `value` among its ports."""
        return self.nodes[bisect_right(self.nodes, value, key=attrgetter("first_value")) - 1]

    def _visit(self, name: str, owner: Node | None, depth: int) -> GeGraph:
        if owner and name not in self._unvisited:
            raise owner.error(f"owns {name!r}, which is missing or has another owner")
        check_depth(depth)
        index, proto = self._unvisited.pop(name)
        graph = GeGraph(proto, index, len(self.graphs) if owner else None, owner)
        self.graphs += [graph] if owner else []
        for position, op in sorted(enumerate(proto.op), key=lambda each: each[1].id if self._by_id else 0):
            node = Node(op, graph, position, len(self.nodes), self.value_count, attributes(op))
            if graph.nodes.setdefault(op.name, node) is not node:
                raise node.error("is defined twice")
            self.nodes.append(node)
            self.value_count += len(op.output_desc)
            node.graphs = [self._visit(each, node, depth + 1) for each in op.subgraph_name if each]
        return graph

    def _connect(self, node: Node) -> None:
        for source, port in edges(node):
            if source and port == CONTROL:
                node.controls.append(source)
            else:
                node.inputs.append((source, port) if source else None)


def edges(node: Node) -> Iterator[tuple[Node | None, int]]:
    """One per entry of the node's `input`."""
    for entry in node.proto.input:
        found = node.graph.port(entry) if entry else (None, 0)
        if found is None:
            raise node.error(f"reads {entry!r}, which has no producer")
        yield found


def value_of(source: tuple[Node, int]) -> int:
    return source[0].first_value + source[1]


def is_dynamic(graph: GeGraph) -> bool:
    """Whether its shapes, and so its offsets, are only settled at run time."""
    found = attributes(graph.proto)
    if found.get("_graph_unknown_flag") or found.get("_dynamic_shape_partitioned"):
        return True
    return bool(graph.owner and graph.owner.attributes.get("_is_unknown_shape"))
