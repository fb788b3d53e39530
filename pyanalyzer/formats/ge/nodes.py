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
"""The port number of a control edge, as in `name:-1`."""
_MOST_PORT_DIGITS = 18
T = TypeVar("T")


@dataclass(eq=False)
class GeGraph:
    """One graph of a model: the root, or a subgraph of some node."""

    proto: Any
    index: int
    """Its position among the graphs in the file."""
    id: int | None
    """Its id in the facts. The root has none."""
    owner: Node | None
    nodes: dict[str, Node] = field(default_factory=dict)

    def port(self, entry: str) -> tuple[Node, int] | None:
        """Find the node and the port that an entry such as `name:0` stands for, if there are such."""
        name, _, number = entry.rpartition(":")
        node = self.nodes.get(name)
        if node is None or len(number) > _MOST_PORT_DIGITS or not number.removeprefix("-").isdecimal():
            return None
        return (node, int(number)) if CONTROL <= int(number) < len(node.ports) else None


@dataclass(eq=False)
class Node:
    """One operator of a graph, with its attributes decoded and its edges resolved."""

    proto: Any
    graph: GeGraph
    index: int
    """Its position among the nodes of its graph in the file."""
    id: int
    """Its id in the facts."""
    first_value: int
    """The id of the value at its port 0. Those of its other ports follow."""
    attributes: dict[str, Any]
    inputs: list[tuple[Node, int] | None] = field(default_factory=list)
    """The producer and the port that each slot reads, or None for an unconnected slot."""
    controls: list[Node] = field(default_factory=list)
    """The nodes from which it has a control edge."""
    graphs: list[GeGraph] = field(default_factory=list)
    """The subgraphs that it owns."""

    @property
    def type(self) -> str:
        """The name of its operator."""
        return str(self.proto.type)

    @property
    def ports(self) -> range:
        """The numbers of its outputs."""
        return range(len(self.proto.output_desc))

    def error(self, cause: str) -> InputError:
        """Make an error that names this node. `cause` continues the sentence."""
        return InputError(f"the node {self.proto.name!r} of the graph {self.graph.proto.name!r} {cause}")

    def number(self, name: str, holder: Any = None) -> int | None:
        """Return an integer attribute of the node, or of its descriptor `holder`; None if it is absent."""
        value = (self.attributes if holder is None else attributes(holder)).get(name)
        if value is not None and not isinstance(value, int):
            raise self.error(f"has {name} = {value!r}, which is no integer")
        return value

    def listed(self, name: str, kind: builtins.type[T]) -> list[T]:
        """Return an attribute that is a list of `kind`. An absent one is an empty list."""
        items = self.attributes.get(name, [])
        if not is_list_of(items, kind):
            raise self.error(f"has {name} = {one_line(items, 60)}, which is no list of {kind.__name__}")
        return items

    def entry(self, name: str, index: int, default: int) -> int:
        """Return one item of an attribute that lists an integer per port, slot or workspace."""
        items = self.listed(name, int) if name in self.attributes else ()
        return items[index] if index < len(items) else default


Port = tuple[Node, int]


class Nodes:
    """Numbers the nodes, ports and subgraphs of a model. A node comes before those of its subgraphs."""

    def __init__(self, model: Any) -> None:
        self.nodes: list[Node] = []
        self.graphs: list[GeGraph] = []
        """The subgraphs, by id."""
        self.value_count = 0
        """The number of ports."""
        if not model.graph:
            raise InputError("it has no graph")
        self._unvisited = {graph.name: (index, graph) for index, graph in enumerate(model.graph)}
        if len(self._unvisited) < len(model.graph):
            ((repeated, _),) = Counter(graph.name for graph in model.graph).most_common(1)
            raise InputError(f"two graphs are called {repeated!r}")
        # Once GE has numbered all the nodes, their ids give the order in which they run.
        ids = sorted(op.id for graph in model.graph for op in graph.op)
        self._is_numbered = ids == list(range(len(ids)))
        self.root = self._visit(model.graph[0].name, owner=None, depth=0)
        for node in self.nodes:
            self._connect(node)

    def producer(self, value: int) -> Node:
        """Return the node that has `value` among its ports."""
        return self.nodes[bisect_right(self.nodes, value, key=attrgetter("first_value")) - 1]

    def _visit(self, name: str, owner: Node | None, depth: int) -> GeGraph:
        if owner and name not in self._unvisited:
            raise owner.error(f"owns {name!r}, which is missing or has another owner")
        check_depth(depth)
        index, proto = self._unvisited.pop(name)
        graph = GeGraph(proto, index, id=len(self.graphs) if owner else None, owner=owner)
        if owner:
            self.graphs.append(graph)
        ops = dict(enumerate(proto.op))
        order = sorted(ops, key=lambda position: ops[position].id) if self._is_numbered else list(ops)
        for position in order:
            op = ops[position]
            node = Node(
                op,
                graph,
                index=position,
                id=len(self.nodes),
                first_value=self.value_count,
                attributes=attributes(op),
            )
            if graph.nodes.setdefault(op.name, node) is not node:
                raise node.error("is defined twice")
            self.nodes.append(node)
            self.value_count += len(op.output_desc)
            node.graphs = [
                self._visit(subgraph, node, depth + 1) for subgraph in op.subgraph_name if subgraph
            ]
        return graph

    def _connect(self, node: Node) -> None:
        for producer, port in edges(node):
            if producer is None:
                node.inputs.append(None)
            elif port == CONTROL:
                node.controls.append(producer)
            else:
                node.inputs.append((producer, port))


def edges(node: Node) -> Iterator[tuple[Node | None, int]]:
    """Yield the producer and the port of each entry of the node's `input`. An empty one has no producer."""
    for entry in node.proto.input:
        found = node.graph.port(entry) if entry else (None, 0)
        if found is None:
            raise node.error(f"reads {entry!r}, which has no producer")
        yield found


def value_of(source: Port) -> int:
    """Return the id of the value at a port."""
    producer, port = source
    return producer.first_value + port


def is_dynamic(graph: GeGraph) -> bool:
    """Say whether a graph's shapes, and so its offsets, are only settled at run time."""
    stated = attributes(graph.proto)
    if stated.get("_graph_unknown_flag") or stated.get("_dynamic_shape_partitioned"):
        return True
    return bool(graph.owner and graph.owner.attributes.get("_is_unknown_shape"))
