"""Transcribe a GE model as facts. Data and NetOutput stay nodes, and stand for a graph's interface."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any

from pyanalyzer.core.provenance import module_of_scoped_name
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.ge import memory
from pyanalyzer.formats.ge.descriptors import attribute_text, field_of, origin_of, type_of
from pyanalyzer.formats.ge.fact_tables import FactTables
from pyanalyzer.formats.ge.nodes import CONTROL, GeGraph, Node, is_dynamic, value_of
from pyanalyzer.formats.ge.schema import is_list_of
from pyanalyzer.util.dtypes import byte_size

INPUT_TYPES = ("Data", "RefData", "AippData", "AnnData", "PlaceHolder", "InnerData")
OUTPUT_TYPES = ("NetOutput", "InnerNetOutput", "End")
CONSTANT_TYPES = ("Const", "Constant", "FileConstant")
_LOOPS = ("While", "_While", "StatelessWhile")
_BRANCHES = ("If", "_If", "StatelessIf", "Case", "_Case", "StatelessCase")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "Init", "Main", "DeInit")


class GeFacts(FactTables):
    """The facts of one model, apart from those in ON_REQUEST."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        for node in self.nodes:
            self._add_node(node)
        self._add_model_interface()
        for graph in self.graphs:
            self._add_subgraph_interface(graph)
        if model.version:
            self.add("model_ir_version", model.version)
        memory.add_aliases(self)
        memory.add_plan(self, model)

    def _add_node(self, node: Node) -> None:
        id, tables = node.id, self.tables
        self.add("node_op", id, node.type)
        tables["node_input"] += [
            (id, slot, value_of(source)) for slot, source in enumerate(node.inputs) if source
        ]
        tables["node_output"] += [(id, port, node.first_value + port) for port in node.ports]
        tables["control_edge"] += [(before.id, id) for before in dict.fromkeys(node.controls)]
        if node.proto.stream_id:
            self.add("node_stream", id, max(node.proto.stream_id, -1))
        if node.graph.id is not None:
            self.add("node_scope", id, node.graph.id)
        if node.type in ("Send", "Recv") and (event := node.number("event_id")) is not None:
            self.add("sends_event" if node.type == "Send" else "awaits_event", id, event)
        if (slot := node.number("ReleaseResourceIndex")) is not None:
            self.add("releases_slot", id, slot)
        if label := node.attributes.get("_batch_label"):
            self.add("node_batch", id, str(label))
        if node.graphs:
            self._add_owner(node)

    def _add_owner(self, node: Node) -> None:
        """Add the subgraphs of a node, and the slots that decide which of them run."""
        self.tables["subgraph"] += [(node.id, graph.proto.name, graph.id) for graph in node.graphs]
        if node.type in _BRANCHES:
            self.add("steering_slot", node.id, 0)
        elif node.type not in (*_LOOPS, *_CALLS):  # an unknown owner may decide by any of its inputs
            self.tables["steering_slot"] += [(node.id, slot) for slot in range(len(node.inputs))]
        if node.attributes.get("_is_unknown_shape") and (node.graph.id is None or is_dynamic(node.graph)):
            self.add("dynamic_owner", node.id)

    def _add_model_interface(self) -> None:
        """Add the inputs and outputs of the root graph."""
        for node in self.root.nodes.values():
            if node.type in INPUT_TYPES and node.ports:
                self.add("interface_node", node.id)
                self.add("model_input", node.first_value)
        outputs = [value for _, _, value in self._add_output_nodes(self.root)]
        if not outputs:  # before GE adds a NetOutput, the graph lists its outputs by name
            listed = filter(None, map(self.root.port, self.root.proto.output))
            outputs = [node.first_value + port for node, port in listed if port != CONTROL]
        self.tables["model_output"] = [(value,) for value in outputs]

    def _add_subgraph_interface(self, graph: GeGraph) -> None:
        """Add the parameters and results of a subgraph, and how they line up with its owner."""
        owner = graph.owner
        assert owner is not None
        if owner.type in _BRANCHES:
            self.add("branch_graph", graph.id)
        elif owner.type in _LOOPS:
            self.add("loop_graph", graph.id)
        is_loop_body = owner.type in _LOOPS and graph is owner.graphs[-1]
        parameter_of_slot = self._add_parameters(graph, owner, is_loop_body)
        for position, (node, slot, value) in enumerate(self._add_output_nodes(graph)):
            self.add("graph_result", graph.id, position, value)
            port = _owner_port(node, slot, is_loop_body)
            if port is None:
                continue
            if port in owner.ports:
                self.add("result_port", graph.id, position, port)
            if is_loop_body and port in parameter_of_slot:
                self.add("result_carried", graph.id, position, parameter_of_slot[port])

    def _add_parameters(self, graph: GeGraph, owner: Node, is_loop_body: bool) -> dict[int, int]:
        """Add the parameters of a subgraph. Returns the position of the one for each slot of the owner."""
        parameters = []
        for node in graph.nodes.values():
            slot = node.number("index" if node.type == "InnerData" else "_parent_node_index")
            if slot is None or not node.ports or any(node.inputs):
                continue
            if not 0 <= slot < len(owner.inputs):
                raise node.error(f"stands for slot {slot} of its owner, which has no such slot")
            # An inner Data reads the parameter at its slot 0, which GE leaves unconnected.
            value = self.new_value(node, "in")
            self.add("interface_node", node.id)
            self.add("node_input", node.id, 0, value)
            self.add("output_aliases", node.id, 0, 0)
            parameters.append((slot, value))
        if is_loop_body:
            # A loop carries every slot, even one that only its condition reads and so has no Data here.
            unread = set(range(len(owner.inputs))) - {slot for slot, _ in parameters}
            parameters += [(slot, self.new_value(owner, f"in{slot}")) for slot in sorted(unread)]
        for position, (slot, value) in enumerate(parameters):
            self.add("value_scope", value, graph.id)
            self.add("graph_parameter", graph.id, position, value)
            self.add("parameter_slot", graph.id, position, slot)
        return {slot: position for position, (slot, _) in enumerate(parameters)}

    def _add_output_nodes(self, graph: GeGraph) -> list[tuple[Node, int, int]]:
        """Mark the output nodes of a graph. Returns the node, the slot and the value of each result."""
        results = []
        for node in graph.nodes.values():
            if node.type not in OUTPUT_TYPES:
                continue
            self.add("interface_node", node.id)
            for slot, source in enumerate(node.inputs):
                if source:
                    self.add("returns_slot", node.id, slot)
                    results.append((node, slot, value_of(source)))
        return results


def _owner_port(node: Node, slot: int, is_loop_body: bool) -> int | None:
    """Return the port of the owner at which a slot of an output node comes out, if it comes out at all."""
    descriptors = node.proto.input_desc
    if slot < len(descriptors) and (port := node.number("_parent_node_index", descriptors[slot])) is not None:
        return port
    return slot if is_loop_body or node.type == "InnerNetOutput" else None


def side_files(node: Node) -> list[str]:
    """List the files that hold a constant's weight, as the node names them."""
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
        data_bytes = len(getattr(node.attributes.get("value"), "data", b""))
        descriptor = node.proto.output_desc[0]
        yield (
            node.first_value,
            data_bytes or max(field_of(descriptor, "size"), 0) or _bytes_of_type(descriptor),
        )


def _bytes_of_type(descriptor: Any) -> int:
    """A dump may leave the data out, and only a compiled graph states sizes."""
    _, dtype, shape = type_of(descriptor)
    sizes = [dim for dim in shape or () if isinstance(dim, int)]
    if shape is None or len(sizes) < len(shape):
        return 0
    return byte_size(dtype, prod(sizes)) or 0


def _origins(node: Node) -> Iterator[Row]:
    for value, descriptor in enumerate(node.proto.output_desc, node.first_value):
        dims, layout = origin_of(descriptor)
        if dims is not None:
            yield value, ",".join(str(dim) if dim >= 0 else "?" for dim in dims), layout


def _module(node: Node) -> Iterator[Row]:
    # A fused node has the names of all its parts run together as its own.
    original_names = node.attributes.get("_datadump_original_op_names")
    name = original_names[0] if original_names and is_list_of(original_names, str) else node.proto.name
    if module := module_of_scoped_name(name):
        yield node.id, module


ON_REQUEST = {
    "node_module": _module,
    "node_attribute": _attributes,
    "declared_attribute": _declared_attributes,
    "stored_bytes": _stored_bytes,
    "value_origin": _origins,
}
"""The relations that few questions need, each with what gives its rows for one node."""
