"""Collect the changes to one ONNX graph or function, and apply them to its copy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from pyanalyzer.core.edits import (
    ValueType,
)
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.borders import scan_states
from pyanalyzer.formats.onnx.new_nodes import new_attribute
from pyanalyzer.formats.onnx.protos import GraphProto, NodeProto, TensorProto
from pyanalyzer.formats.onnx.value_types import declare
from pyanalyzer.formats.protobuf import remove_items, sort_items


class Insertion(NamedTuple):
    """A new node, and where it goes."""

    node: NodeProto
    anchor: int
    """The position of the existing node that it stands next to."""
    is_before: bool


class BodyEditor:
    """Collects the changes to one graph or function, and then applies them to `proto`, its copy."""

    def __init__(self, body: Body, proto: Any) -> None:
        self.body, self.proto = body, proto
        # What to remove, by position. Slots and ports are listed under the position of their node.
        self.nodes: set[int] = set()
        self.parameters: set[int] = set()
        self.results: set[int] = set()
        self.slots: dict[int, set[int]] = defaultdict(set)
        self.ports: dict[int, set[int]] = defaultdict(set)
        self.initializers: set[str] = set()
        self.given_up: set[str] = set()
        """The values whose ports now give others."""
        # What to set or add.
        self.provided: set[str] = set()
        """The values that a new initializer, or the port of an old node, now gives."""
        self.ops: dict[int, str] = {}
        self.types: dict[str, ValueType | None] = {}
        self.ranks: dict[int, int] = {}
        """The new position of each node, if the body is reordered."""
        self.insertions: list[Insertion] = []
        self.replaced: set[str] = set()
        """The values whose readers now read something else."""

    @cached_property
    def removed(self) -> set[str]:
        """The values that lose their producer. It is read only once all removals are recorded."""
        body = self.body
        names = {name for index in self.nodes for name in body.outputs[index]}
        names.update(
            self.initializers, self.given_up, (body.parameters[position] for position in self.parameters)
        )
        for index, ports in self.ports.items():
            names.update(name for port, name in enumerate(body.outputs[index]) if port in ports)
        return names

    def store(self, name: str, tensor: TensorProto) -> None:
        """Add a copy of a tensor as an initializer."""
        stored = self.proto.initializer.add()
        stored.CopyFrom(tensor)
        stored.name = name
        self.provided.add(name)

    def apply(self) -> None:
        proto = self.proto
        gone = self.removed - {name for insertion in self.insertions for name in insertion.node.output}
        gone -= self.provided
        for index in {*self.slots, *self.ports}:
            _narrow_node(proto.node[index], self.body.ops[index], self.slots[index], self.ports[index])
        for index, op in self.ops.items():
            _set_operator(proto.node[index], op)
        if self.types:
            declare(proto, self.types, self.body.initializers)
            untyped = {index for index, value in enumerate(proto.value_info) if not value.HasField("type")}
            remove_items(proto.value_info, untyped)
        if self.nodes or self.ranks or self.insertions:
            self._arrange_nodes()
        remove_items(proto.input, self.parameters)
        remove_items(proto.output, self.results)
        if gone:
            self._refuse_lost_results(gone & self.replaced)
            forget_values(proto, gone)

    def _arrange_nodes(self) -> None:
        """Insert, reorder and remove nodes in one stable sort, which copies no node."""
        nodes, old_count = self.proto.node, len(self.body.nodes)
        # Each old node has three keys: one for what goes before it, its own, and one for what goes after.
        keys = [3 * self.ranks.get(index, index) + 1 for index in range(old_count)]
        for insertion in self.insertions:
            keys.append(keys[insertion.anchor] + (-1 if insertion.is_before else 1))
            nodes.append(insertion.node)
        for index in self.nodes:
            keys[index] = 3 * old_count
        sort_items(nodes, keys.__getitem__)
        del nodes[len(nodes) - len(self.nodes) :]

    def _refuse_lost_results(self, lost: set[str]) -> None:
        """Refuse to return a value that is gone. `ReplaceUses` does not rename the results of a graph."""
        for result in self.proto.output:
            name = result.name if isinstance(self.proto, GraphProto) else result
            if name in lost:
                raise RewriteError(f"{text(name)} is a result of its graph, so it needs a producer")


def _set_operator(node: NodeProto, op: str) -> None:
    node.domain, _, node.op_type = op.rpartition(".")
    node.ClearField("attribute")
    node.ClearField("overload")


def set_attribute(node: NodeProto, name: str, value: Any) -> None:
    """Give a node an attribute, or remove it if `value` is None."""
    remove_named(node.attribute, [attribute.name for attribute in node.attribute], [name])
    if value is not None:
        node.attribute.append(new_attribute(name, value))


def _narrow_node(node: NodeProto, op: str, slots: set[int], ports: set[int]) -> None:
    """Remove slots and ports from a node that owns a subgraph or calls a function."""
    if op == "Scan":
        _narrow_scan_attributes(node, slots, ports)
    if op in ("If", "Loop", "Scan") and node.output and ports.issuperset(range(len(node.output))):
        raise RewriteError(
            f"the rules keep the {op} node {node.name or node.output[0]!r}, but none of its outputs"
        )
    remove_items(node.input, slots)
    remove_items(node.output, ports)


def _narrow_scan_attributes(node: NodeProto, slots: set[int], ports: set[int]) -> None:
    """Update the attributes of a Scan that count or describe its scanned inputs and outputs."""
    states = scan_states(node)
    scanned_inputs = {slot - states for slot in slots if slot >= states}
    scanned_outputs = {port - states for port in ports if port >= states}
    for attribute in node.attribute:
        if attribute.name in ("scan_input_axes", "scan_input_directions"):
            remove_items(attribute.ints, scanned_inputs)
        elif attribute.name in ("scan_output_axes", "scan_output_directions"):
            remove_items(attribute.ints, scanned_outputs)
        elif attribute.name == "num_scan_inputs":
            attribute.i -= len(scanned_inputs)
    # A list of axes or directions cannot be empty.
    emptied = {index for index, each in enumerate(node.attribute) if each.type == each.INTS and not each.ints}
    remove_items(node.attribute, emptied)


def forget_values(proto: Any, gone: Collection[str]) -> None:
    """Remove the declarations, stored tensors and annotations of values that no longer exist."""
    remove_named(proto.value_info, (value.name for value in proto.value_info), gone)
    if isinstance(proto, GraphProto):
        remove_named(proto.initializer, (tensor.name for tensor in proto.initializer), gone)
        sparse = proto.sparse_initializer
        remove_named(sparse, (tensor.values.name for tensor in sparse), gone)
        annotations = proto.quantization_annotation
        remove_named(annotations, (annotation.tensor_name for annotation in annotations), gone)


def remove_named(items: Any, names: Iterable[str], gone: Collection[str]) -> None:
    """Remove the items of a repeated field whose names, given in the same order, are in `gone`."""
    remove_items(items, {index for index, name in enumerate(names) if name in gone})
