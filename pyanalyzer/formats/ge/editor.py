"""Apply edits to a copy of a GE model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any

from pyanalyzer.core.edits import (
    AddControlEdges,
    AddInputs,
    Edit,
    RemoveInputs,
    RemoveNodes,
    ReplaceNodes,
    ReplaceUses,
    SetOffsets,
    SetOperator,
    SetOrder,
    SetOutputs,
    SetTypes,
    StubNodes,
    ValueRef,
    ValueType,
    final_substitute,
    of_kind,
)
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.descriptors import set_type
from pyanalyzer.formats.ge.facts import GeFacts
from pyanalyzer.formats.ge.new_inputs import data_ops
from pyanalyzer.formats.ge.new_nodes import GeNodeBuilder
from pyanalyzer.formats.ge.nodes import CONTROL, GeGraph, Node, Nodes, value_of
from pyanalyzer.formats.ge.offsets import set_offsets
from pyanalyzer.formats.ge.peer_fields import update_neighbours
from pyanalyzer.formats.protobuf import remove_items, sort_items

_EDGE_EDITS = (
    AddControlEdges,
    AddInputs,
    RemoveInputs,
    RemoveNodes,
    ReplaceNodes,
    ReplaceUses,
    SetOutputs,
    StubNodes,
)
SUPPORTED_EDITS = (*_EDGE_EDITS, SetOffsets, SetOperator, SetOrder, SetTypes)

_PEER_RANKS = "_src_out_peer_index_for_ge_txt_load"
_OUTPUT_NAMES = "attr_model_out_nodes_name"
_DECLARATION_PREFIXES = ("_ir_", "_input_name_", "_output_name_", "_opt_input", "_preset_output_shapes")
"""The attributes that describe the signature of a node's operator start with one of these."""
_FIELDS_PER_SLOT = (
    "input_desc",
    "output_desc",
    "input_i",
    "output_i",
    "input_name",
    "src_name",
    "src_index",
    "is_input_const",
)
"""The fields of a NetOutput that have one entry per output of the model."""


def edited_proto(model: Any, export: GeFacts, edits: Sequence[Edit]) -> Any:
    """Return a copy of `model`, whose facts are `export`, with the edits applied."""
    return _GeEditor(model, export, edits).apply()


class _GeEditor:
    """Applies one list of edits. An edge is an entry such as `name:0` in the `input` list of its reader."""

    def __init__(self, model: Any, export: GeFacts, edits: Sequence[Edit]) -> None:
        self.export, self.edits = export, edits
        self.copy = deepcopy(model)
        self.ops = [self.copy.graph[node.graph.index].op[node.index] for node in export.nodes]
        """The copy of each node, by id."""
        self.removed = self._removed_nodes()
        self.builder = GeNodeBuilder(export)
        input_types = {
            value: type for edit in of_kind(edits, AddInputs) for value, type in edit.types.items()
        }
        self.new_inputs = data_ops(export, input_types, self.removed)
        """The Data op that now gives each value that becomes an input."""
        self.replacements = [(edit, self.builder.replacement(edit)) for edit in of_kind(edits, ReplaceNodes)]
        self.successors = {
            node: [op.proto for op in new_ops] for edit, new_ops in self.replacements for node in edit.nodes
        }
        """The new ops that stand for each replaced node."""
        self.substitutes: dict[ValueRef, ValueRef] = {
            edit.old: edit.new for edit in of_kind(edits, ReplaceUses)
        }

    def apply(self) -> Any:
        edits = self.edits
        for edit in edits:
            match edit:
                case SetTypes():
                    self._set_types(edit.types)
                case SetOffsets():
                    set_offsets(self.copy, self.export, self.ops, edit)
                case SetOperator():
                    self.ops[edit.node].type = edit.op
                    _remove_declarations(self.ops[edit.node])
        changes_edges = any(isinstance(edit, _EDGE_EDITS) for edit in edits)
        if changes_edges:
            self._change_edges()
        self._arrange_nodes()
        if changes_edges:
            update_neighbours(self.export, self.copy)
        return self.copy

    def _removed_nodes(self) -> set[int]:
        """Collect the nodes that the edits remove, with all that lies in their subgraphs."""
        removed: set[int] = set()
        for edit in self.edits:
            if isinstance(edit, RemoveNodes | ReplaceNodes):
                removed.update(edit.nodes)
            elif isinstance(edit, RemoveInputs):
                removed.update(self.export.producer(value).id for value in edit.values)
        for node in self.export.nodes:  # an owner comes before what it holds
            if node.graph.owner and node.graph.owner.id in removed:
                removed.add(node.id)
        return removed

    def _set_types(self, types: Mapping[int, ValueType | None]) -> None:
        """Write each type into the descriptors of the value's producer and of its readers."""
        for node in self.export.nodes:
            op = self.ops[node.id]
            for value, descriptor in enumerate(op.output_desc, node.first_value):
                if value in types:
                    set_type(descriptor, types[value])
            for source, descriptor in zip(node.inputs, op.input_desc, strict=False):
                if source and value_of(source) in types:
                    set_type(descriptor, types[value_of(source)])

    # --- Edges ---

    def _change_edges(self) -> None:
        kept = [node for node in self.export.nodes if node.id not in self.removed]
        stubs = {node for edit in of_kind(self.edits, StubNodes) for node in edit.nodes}
        for id in stubs:
            _make_stub(self.ops[id], self.export.nodes[id].proto)
        self._write_inputs(kept, stubs)
        self._write_inputs_of_new_ops()
        for graph in (self.export.root, *self.export.graphs):
            proto = self.copy.graph[graph.index]
            proto.input[:] = self._updated_entries(graph, proto.input)
            proto.output[:] = self._updated_entries(graph, proto.output)
        for edit in of_kind(self.edits, SetOutputs):
            self._set_outputs(edit.values)
        for number, node in enumerate(kept):
            self.ops[node.id].id = number
            # A rank among a producer's consumers changes with any of them.
            _remove_attribute(self.ops[node.id], _PEER_RANKS)
        main = self.copy.graph[self.export.root.index]
        if self.export.root.proto.input:
            main.input.extend(map(self._entry_of, self.new_inputs))
        if self.new_inputs or of_kind(self.edits, RemoveInputs):
            self._renumber_model_inputs(kept)

    def _write_inputs(self, kept: Sequence[Node], stubs: set[int]) -> None:
        added_controls = defaultdict(list)
        for edit in of_kind(self.edits, AddControlEdges):
            for before, after in edit.edges:
                added_controls[after].append(before)
        for node in kept:
            entries = []
            if node.id not in stubs:
                entries = [self._data_entry(*source) if source else "" for source in node.inputs]
            if node.controls or node.id in added_controls:
                awaited = [*(before.id for before in node.controls), *added_controls[node.id]]
                entries += self._control_entries(awaited)
            self.ops[node.id].input[:] = entries

    def _write_inputs_of_new_ops(self) -> None:
        for edit, new_ops in self.replacements:
            controls = self._control_entries(edit.awaits)
            for op in new_ops:
                op.proto.input[:] = [*map(self._entry_for_new_op, op.inputs), *controls]

    def _entry_for_new_op(self, value: ValueRef | None) -> str:
        if value is None:
            return ""
        if isinstance(value, int) and self.export.producer(value).id in self.removed:
            value = final_substitute(value, self.substitutes)
        return self._entry_of(value)

    def _data_entry(self, producer: Node, port: int) -> str:
        """Return the entry that now stands for a port of the old model, or an empty one if none does."""
        value = producer.first_value + port
        if value in self.substitutes or value in self.new_inputs or producer.id in self.removed:
            return self._entry_of(final_substitute(value, self.substitutes))
        return f"{self.ops[producer.id].name}:{port}"

    def _entry_of(self, value: ValueRef) -> str:
        if value in self.builder.ports:
            op, port = self.builder.ports[value]
            return f"{op.name}:{port}"
        assert isinstance(value, int), "no edit produces this new value"
        if value in self.new_inputs:
            return f"{self.new_inputs[value].name}:0"
        producer = self.export.producer(value)
        if producer.id in self.removed:
            return ""
        return f"{self.ops[producer.id].name}:{value - producer.first_value}"

    def _control_entries(self, awaited: Iterable[int]) -> list[str]:
        """Return the entries that wait for some nodes. A replaced node stands for all its new ops."""
        ops = []
        for id in awaited:
            if id in self.successors:
                ops += self.successors[id]
            elif id not in self.removed:
                ops.append(self.ops[id])
        return list(dict.fromkeys(f"{op.name}:{CONTROL}" for op in ops))

    def _updated_entries(self, graph: GeGraph, entries: Iterable[str]) -> list[str]:
        """Update a graph's own list of its inputs or outputs. Entries for removed nodes are left out."""
        updated = []
        for entry in entries:
            source = graph.port(entry)
            name, _, port = entry.rpartition(":")
            if source and source[1] != CONTROL:
                updated.append(self._data_entry(*source))
            elif name in graph.nodes and graph.nodes[name].id not in self.removed:
                # The list may also name a node as a whole, or a port that the node does not describe.
                updated.append(f"{self.ops[graph.nodes[name].id].name}:{port}")
        return list(filter(None, updated))

    def _set_outputs(self, values: Sequence[int]) -> None:
        root = self.export.root
        ends = [node for node in root.nodes.values() if node.type == "NetOutput"]
        producers = {value: (node, port) for node, port, value in self.export.tables["node_output"]}
        if len(ends) != 1 or not producers.keys() >= set(values):
            raise InputError(
                "the outputs of a GE graph can only be changed to ports, and only where it has one NetOutput"
            )
        op = self.ops[ends[0].id]
        entries = list(map(self._entry_of, values))
        controls = [entry for entry in op.input if entry.endswith(f":{CONTROL}")]
        op.input[:] = [*entries, *controls]
        for field in _FIELDS_PER_SLOT:
            op.ClearField(field)
        for value in values:
            node, port = producers[value]
            op.input_desc.append(self.ops[node].output_desc[port])
        _remove_declarations(op)
        if root.proto.output:
            self.copy.graph[root.index].output[:] = entries
        # Without this list, GE names the outputs after their producers.
        _remove_attribute(self.copy, _OUTPUT_NAMES)

    def _renumber_model_inputs(self, kept: Sequence[Node]) -> None:
        """Close the gaps that removed inputs leave in the `index` attributes of the others."""
        indices = []
        for node in kept:
            if node.graph is self.export.root and node.type.endswith("Data"):
                indices += [entry.value for entry in self.ops[node.id].attr if entry.key == "index"]
        indices += [entry.value for op in self.new_inputs.values() for entry in op.attr]
        for number, index in enumerate(sorted(indices, key=lambda index: index.i)):
            index.i = number

    # --- The lists of nodes ---

    def _arrange_nodes(self) -> None:
        """Remove, insert and reorder the nodes of each graph, and remove the graphs of removed owners."""
        export = self.export
        ranks = {id: rank for edit in of_kind(self.edits, SetOrder) for rank, id in enumerate(edit.nodes)}
        must_sort = bool(ranks or self.replacements or self.new_inputs)
        inserted: dict[GeGraph, list[tuple[int, Any]]] = defaultdict(list)
        # New inputs follow the old ones where those are listed first, and come before every reader.
        sources = takewhile(lambda node: not any(node.inputs), export.nodes)
        last_source = max((node.id for node in sources), default=-1)
        inserted[export.root] = [(last_source, op) for op in self.new_inputs.values()]
        for edit, new_ops in self.replacements:
            last = max(edit.nodes)
            inserted[export.nodes[last].graph] += [(ranks.get(last, last), op.proto) for op in new_ops]
        for graph in (export.root, *export.graphs):
            ops = self.copy.graph[graph.index].op
            remove_items(ops, {node.index for node in graph.nodes.values() if node.id in self.removed})
            if must_sort:
                as_listed = sorted(graph.nodes.values(), key=lambda node: node.index)
                keys = [ranks.get(node.id, node.id) for node in as_listed if node.id not in self.removed]
                for key, op in inserted[graph]:
                    keys.append(key)
                    ops.append(op)
                sort_items(ops, keys.__getitem__)
        orphans = {graph.index for graph in export.graphs if graph.owner and graph.owner.id in self.removed}
        remove_items(self.copy.graph, orphans)
        if must_sort:
            _number_as_listed(self.copy)


def _number_as_listed(model: Any) -> None:
    """Give the nodes ids that follow the order of the lists, with an owner just before what it holds."""
    for graph in model.graph:
        for op in graph.op:
            op.id = 0  # `Nodes` would go by the old ids if they were still distinct
    for node in Nodes(model).nodes:
        node.proto.id = node.id


def _make_stub(op: Any, original: Any) -> None:
    op.Clear()
    op.name = f"{original.name}_Replaced_NoOp"
    op.type = "NoOp"
    op.stream_id = original.stream_id
    op.output_desc.extend(original.output_desc)


def _remove_attribute(holder: Any, key: str) -> None:
    remove_items(holder.attr, {index for index, entry in enumerate(holder.attr) if entry.key == key})


def _remove_declarations(op: Any) -> None:
    found = {index for index, entry in enumerate(op.attr) if entry.key.startswith(_DECLARATION_PREFIXES)}
    remove_items(op.attr, found)
