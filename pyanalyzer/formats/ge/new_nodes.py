"""Build the ops that take the place of replaced nodes in a GE model."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from pyanalyzer.core.edits import NewNode, NewValue, NodeTemplate, ReplaceNodes, ValueRef
from pyanalyzer.core.pattern import ABSENT
from pyanalyzer.errors import InputError, RewriteError
from pyanalyzer.formats.ge.continuous import FUSED_DISTANCES, INPUT_STARTS, OUTPUT_STARTS
from pyanalyzer.formats.ge.facts import GeFacts, side_files
from pyanalyzer.formats.ge.nodes import GeGraph, Node
from pyanalyzer.formats.ge.patterns import variable_of
from pyanalyzer.formats.ge.spaces import MAIN, space_of
from pyanalyzer.formats.protobuf import remove_items
from pyanalyzer.util.names import fresh_name

# A pattern may be cut from another dump, whose memory plan and neighbours mean nothing here.
_FIELDS_OF_THE_OLD_PLACE = ("input_i", "output_i", "workspace", "src_name", "dst_name")


class NewOp(NamedTuple):
    """An op that is complete but for its `input` list, which the editor writes from `inputs`."""

    proto: Any
    inputs: Sequence[ValueRef | None]


class GeNodeBuilder:
    """Builds the new ops of one edited model, and keeps track of the values that they produce."""

    def __init__(self, export: GeFacts) -> None:
        self._export = export
        self.ports: dict[ValueRef, tuple[Any, int]] = {}
        """The new op and the port that produce each new or inherited value."""
        self._names_passed_on: set[Node] = set()
        self._taken_names: dict[GeGraph, set[str]] = {}

    def replacement(self, edit: ReplaceNodes) -> list[NewOp]:
        """Build the ops that take the place of some nodes."""
        for node in edit.nodes:
            _refuse_fixed_layout(self._export.nodes[node])
        root = self._export.nodes[edit.root]
        return [NewOp(self._build(new, root), new.inputs) for new in edit.new_nodes]

    def _build(self, new: NewNode, root: Node) -> Any:
        if new.template:
            op = self._from_template(new.template)
        elif new.attributes:
            raise InputError("a new node of a GE graph can take its attributes only from a replacement")
        else:
            op = type(root.proto)(type=new.op)
            for _ in new.outputs:
                op.output_desc.add()
        op.name = self._name(new, root, label=op.name or op.type)
        op.stream_id = root.proto.stream_id
        for port, value in enumerate(new.outputs):
            if isinstance(value, int):
                op.output_desc[port].CopyFrom(self._descriptor(value))
            if value is not None:
                self.ports[value] = op, port
        del op.input_desc[:]
        for value in new.inputs:
            descriptor = op.input_desc.add()
            if value is not None:
                descriptor.MergeFrom(self._descriptor(value))
        return op

    def _descriptor(self, value: ValueRef) -> Any:
        if isinstance(value, NewValue):
            op, port = self.ports[value]
            return op.output_desc[port]
        producer = self._export.producer(value)
        return producer.proto.output_desc[value - producer.first_value]

    def _name(self, new: NewNode, root: Node, label: str) -> str:
        """Name an op after the node whose output it takes over, since GE names a value by its producer."""
        for value in new.outputs:
            if isinstance(value, int) and (old := self._export.producer(value)) not in self._names_passed_on:
                self._names_passed_on.add(old)
                return str(old.proto.name)
        if root.graph not in self._taken_names:
            self._taken_names[root.graph] = set(root.graph.nodes)
        return fresh_name(f"{root.proto.name}/{label}", self._taken_names[root.graph])

    def _from_template(self, template: NodeTemplate) -> Any:
        """Copy a node of a replacement, and give each variable among its attributes its value."""
        node: Node = template.native
        if side_files(node):
            raise node.error("of the replacement has its weight in a side file; give it a value")
        op = deepcopy(node.proto)
        for field in _FIELDS_OF_THE_OLD_PLACE:
            op.ClearField(field)
        absent = set()
        for index, entry in enumerate(op.attr):
            variable = variable_of(node.attributes[entry.key])
            if not variable:
                continue
            binding = template.bindings[variable]
            if binding.text == ABSENT:
                absent.add(index)
            elif binding.node is not None:
                matched = self._export.nodes[binding.node].proto
                entry.value.CopyFrom(next(old.value for old in matched.attr if old.key == binding.attribute))
            elif binding.text.removeprefix("-").isdecimal():
                entry.value.CopyFrom(type(entry.value)(i=int(binding.text)))
            else:
                entry.value.CopyFrom(type(entry.value)(s=binding.text.encode()))
        remove_items(op.attr, absent)
        return op


def _refuse_fixed_layout(node: Node) -> None:
    """Refuse to replace a node that a compiler has told where to read or write. A new one would not know."""
    names = [name for name in (FUSED_DISTANCES, OUTPUT_STARTS, INPUT_STARTS) if node.attributes.get(name)]
    for name in ("_input_memory_type", "_output_memory_type"):
        if any(space_of(memory_type) != MAIN for memory_type in node.listed(name, int)):
            names.append(name)
    if names:
        raise RewriteError(
            f"{node.proto.name} cannot be replaced, since {names[0]} fixes where its tensors lie"
        )
