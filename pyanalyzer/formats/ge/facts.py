"""Transcribe a GE model as facts. Data and NetOutput stay nodes, and stand for a graph's interface."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.ge import memory
from pyanalyzer.formats.ge.descriptors import attribute_text, field_of, origin_of
from pyanalyzer.formats.ge.nodes import CONTROL, GeGraph, Node, Nodes, is_dynamic, value_of

INPUT_TYPES = ("Data", "RefData", "AippData", "AnnData", "PlaceHolder", "InnerData")
OUTPUT_TYPES = ("NetOutput", "InnerNetOutput", "End")
CONSTANT_TYPES = ("Const", "Constant", "FileConstant")
_LOOPS = ("While", "_While", "StatelessWhile")
_BRANCHES = ("If", "_If", "StatelessIf", "Case", "_Case", "StatelessCase")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "Init", "Main", "DeInit")


class GeFacts(Nodes):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.extra_values: list[tuple[Node, str]] = []
        """Parameters and workspaces, which follow the ports; each with what stands for its port number."""
        for node in self.nodes:
            self._node(node)
        for graph in (self.root, *self.graphs):
            self._interface(graph)
        memory.export_aliases(self)
        memory.export_plan(self, model)

    def add(self, relation: str, *row: Any) -> None:
        self.tables[relation].append(row)

    def new_value(self, node: Node, label: str) -> int:
        self.extra_values.append((node, label))
        return self.value_count + len(self.extra_values) - 1

    def _node(self, node: Node) -> None:
        id, found, tables = node.id, node.attributes, self.tables
        self.add("node_op", id, node.type)
        tables["node_input"] += [
            (id, slot, value_of(source)) for slot, source in enumerate(node.inputs) if source
        ]
        tables["node_output"] += [(id, port, node.first_value + port) for port in node.ports]
        tables["control_edge"] += [(before.id, id) for before in dict.fromkeys(node.controls)]
        tables["subgraph"] += [(id, graph.proto.name, graph.id) for graph in node.graphs]
        if node.proto.stream_id:
            self.add("node_stream", id, max(node.proto.stream_id, -1))
        if node.graph.id is not None:
            self.add("node_scope", id, node.graph.id)
        if node.type in ("Send", "Recv") and (event := node.number("event_id")) is not None:
            self.add("sends_event" if node.type == "Send" else "awaits_event", id, event)
        if (slot := node.number("ReleaseResourceIndex")) is not None:
            self.add("releases_slot", id, slot)
        if label := found.get("_batch_label"):
            self.add("node_batch", id, str(label))
        if node.graphs and node.type not in (*_LOOPS, *_CALLS):
            tables["steering_slot"] += [
                (id, slot) for slot in range(1 if node.type in _BRANCHES else len(node.inputs))
            ]
        if (
            node.graphs
            and found.get("_is_unknown_shape")
            and (node.graph.id is None or is_dynamic(node.graph))
        ):
            self.add("dynamic_owner", id)

    def _interface(self, graph: GeGraph) -> None:
        owner, counts = graph.owner, Counter[str]()
        if owner and owner.type in (*_BRANCHES, *_LOOPS):
            self.add("branch_graph" if owner.type in _BRANCHES else "loop_graph", graph.id)
        parameters: dict[int, int] = {}
        for node in graph.nodes.values():
            slot = node.number("index" if node.type == "InnerData" else "_parent_node_index")
            if owner and slot is not None and node.ports and not any(node.inputs):
                if not 0 <= slot < len(owner.inputs):
                    raise node.error(f"stands for slot {slot} of its owner, which has no such slot")
                self._parameter(node, counts["parameters"], slot)
                parameters[slot] = counts["parameters"]
                counts["parameters"] += 1
            elif not owner and node.type in INPUT_TYPES and node.ports:
                self.add("interface_node", node.id)
                self.add("model_input", node.first_value)
        is_body = owner is not None and owner.type in _LOOPS and graph is owner.graphs[-1]
        if owner and is_body:
            # A loop carries every slot, even one that only its condition reads and so has no Data here.
            for slot in sorted(set(range(len(owner.inputs))) - parameters.keys()):
                parameters[slot] = counts["parameters"]
                counts["parameters"] += 1
                self._declare_parameter(graph, parameters[slot], slot, self.new_value(owner, f"in{slot}"))
        for node in (node for node in graph.nodes.values() if node.type in OUTPUT_TYPES):
            self.add("interface_node", node.id)
            for slot, source in ((slot, source) for slot, source in enumerate(node.inputs) if source):
                self.add("returns_slot", node.id, slot)
                if not owner:
                    self.add("model_output", value_of(source))
                    continue
                position, port = counts["results"], _port_of(node, slot, is_body)
                counts["results"] += 1
                self.add("graph_result", graph.id, position, value_of(source))
                if port is not None and port in owner.ports:
                    self.add("result_port", graph.id, position, port)
                if is_body and port in parameters:
                    self.add("result_carried", graph.id, position, parameters[port or 0])
        if not owner and not self.tables["model_output"]:
            ends = filter(None, map(graph.port, graph.proto.output))
            self.tables["model_output"] = [(value_of(end),) for end in ends if end[1] != CONTROL]

    def _parameter(self, node: Node, position: int, slot: int) -> None:
        """An inner Data reads the parameter at its slot 0, which GE leaves unconnected."""
        value = self.new_value(node, "in")
        self.add("interface_node", node.id)
        self.add("node_input", node.id, 0, value)
        self.add("output_aliases", node.id, 0, 0)
        self._declare_parameter(node.graph, position, slot, value)

    def _declare_parameter(self, graph: GeGraph, position: int, slot: int, value: int) -> None:
        self.add("value_scope", value, graph.id)
        self.add("graph_parameter", graph.id, position, value)
        self.add("parameter_slot", graph.id, position, slot)


def _port_of(node: Node, slot: int, is_body: bool) -> int | None:
    descriptors = node.proto.input_desc
    marked = node.number("_parent_node_index", descriptors[slot]) if slot < len(descriptors) else None
    return slot if marked is None and (is_body or node.type == "InnerNetOutput") else marked


def side_files(node: Node) -> list[str]:
    """The files that hold a constant's weight, as the node names them."""
    if node.type not in CONSTANT_TYPES:
        return []
    given = (node.attributes.get(name) for name in ("location", "file_path"))
    return [each for each in given if isinstance(each, str) and each]


def _attributes(node: Node) -> Iterator[Row]:
    for name, value in node.attributes.items():
        if name != "value" or node.type not in CONSTANT_TYPES:
            yield node.id, name, attribute_text(value)


def _declared_attributes(node: Node) -> Iterator[Row]:
    return ((node.id, name) for name in node.listed("_ir_attr_names", str))


def _stored_bytes(node: Node) -> Iterator[Row]:
    if node.type in CONSTANT_TYPES and node.ports:
        held = len(getattr(node.attributes.get("value"), "data", b""))
        yield node.first_value, held or max(field_of(node.proto.output_desc[0], "size"), 0)


def _origins(node: Node) -> Iterator[Row]:
    for value, (shape, format) in enumerate(map(origin_of, node.proto.output_desc), node.first_value):
        if shape is not None:
            yield value, ",".join(str(dim) if dim >= 0 else "?" for dim in shape), format


ON_REQUEST = {
    "node_attribute": _attributes,
    "declared_attribute": _declared_attributes,
    "stored_bytes": _stored_bytes,
    "value_origin": _origins,
}
"""The relations that few questions need, each with what gives its rows for one node."""
