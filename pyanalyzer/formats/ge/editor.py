"""Apply edits to a copy of a GE model."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any

from pyanalyzer.core.edits import Edits
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.descriptors import set_type
from pyanalyzer.formats.ge.facts import GeFacts
from pyanalyzer.formats.ge.fusion import fuse
from pyanalyzer.formats.ge.nodes import CONTROL, Node, Nodes, edges, value_of
from pyanalyzer.formats.ge.offsets import set_offsets
from pyanalyzer.formats.ge.peer_fields import update_neighbours
from pyanalyzer.formats.protobuf import remove_items

_PEER_RANKS = "_src_out_peer_index_for_ge_txt_load"
_OUTPUT_NAMES = "attr_model_out_nodes_name"
_DECLARATIONS = ("_ir_", "_input_name_", "_output_name_", "_opt_input", "_preset_output_shapes")


def edited_proto(model: Any, export: GeFacts, edits: Edits) -> Any:
    copy = deepcopy(model)
    ops = [copy.graph[node.graph.index].op[node.index] for node in export.nodes]
    _set_types(export, ops, edits)
    if edits.offsets:
        set_offsets(copy, export, ops, edits)
    for id, op in edits.new_ops.items():
        ops[id].type = op
        remove_items(
            ops[id].attr, {i for i, each in enumerate(ops[id].attr) if each.key.startswith(_DECLARATIONS)}
        )
    inputs = set(edits.inputs)
    gone = {*edits.nodes, *(node for node, _, value in export.tables["node_output"] if value in inputs)}
    for node in export.nodes:  # an owner comes before what it holds
        gone.update([node.id] if node.graph.owner and node.graph.owner.id in gone else ())
    changes_edges = (
        gone or edits.fusions or edits.stubs or edits.control_edges or edits.new_outputs is not None
    )
    if changes_edges:
        _rewire(export, ops, gone, edits)
        if edits.new_outputs is not None:
            _set_outputs(export, ops, edits.new_outputs)
            # Without this list, GE names the outputs after their producers.
            remove_items(copy.attr, {i for i, each in enumerate(copy.attr) if each.key == _OUTPUT_NAMES})
        _remove(copy, export, ops, gone, edits)
    if edits.fusions or edits.order is not None:
        for rank, id in enumerate(edits.order or ()):
            ops[id].id = rank
        for graph in copy.graph:
            graph.op.sort(key=attrgetter("id"))
        fuse(copy, export, edits.fusions)
        _renumber(copy)
    if changes_edges:
        update_neighbours(export, copy)
    return copy


def _renumber(model: Any) -> None:
    """In the order of the lists."""
    for op in (op for graph in model.graph for op in graph.op):
        op.id = 0
    for node in Nodes(model).nodes:
        node.proto.id = node.id


def _set_types(export: GeFacts, ops: Sequence[Any], edits: Edits) -> None:
    for node in export.nodes if edits.types else ():
        ends = [(each, node.first_value + port) for port, each in enumerate(ops[node.id].output_desc)]
        ends += [
            (each, value_of(source))
            for each, source in zip(ops[node.id].input_desc, node.inputs, strict=False)
            if source
        ]
        for descriptor, value in ends:
            if value in edits.types:
                set_type(descriptor, edits.types[value])


def _rewire(export: GeFacts, ops: Sequence[Any], gone: set[int], edits: Edits) -> None:
    stubs = set(edits.stubs)
    for id in stubs:
        name, old = f"{ops[id].name}_Replaced_NoOp", export.nodes[id].proto
        ops[id].Clear()
        ops[id].MergeFrom(
            type(old)(name=name, type="NoOp", stream_id=old.stream_id, output_desc=old.output_desc)
        )
    added: dict[int, list[int]] = {}
    for before, after in edits.control_edges:
        added.setdefault(after, []).append(before)
    for node in export.nodes:
        kept = [
            (source.id if source and source.id not in gone else None, port) for source, port in edges(node)
        ]
        data = [edge for edge in kept if edge[1] != CONTROL and node.id not in stubs]
        controls = dict.fromkeys(
            [*(id for id, port in kept if port == CONTROL and id is not None), *added.get(node.id, ())]
        )
        entries = [
            "" if id is None else f"{ops[id].name}:{port}"
            for id, port in (*data, *((id, CONTROL) for id in controls))
        ]
        ops[node.id].input[:] = entries


def _set_outputs(export: GeFacts, ops: Sequence[Any], values: Sequence[int]) -> None:
    ends = [node for node in export.root.nodes.values() if node.type == "NetOutput"]
    producers = {value: (node, port) for node, port, value in export.tables["node_output"]}
    if len(ends) != 1 or not producers.keys() >= set(values):
        raise InputError(
            "the outputs of a GE graph can only be changed to ports, and only where it has one NetOutput"
        )
    op, sources = ops[ends[0].id], [producers[value] for value in values]
    controls = [entry for entry in op.input if entry.endswith(f":{CONTROL}")]
    op.input[:] = [*(f"{ops[node].name}:{port}" for node, port in sources), *controls]
    for name in (
        "input_desc",
        "output_desc",
        "input_i",
        "output_i",
        "input_name",
        "src_name",
        "src_index",
        "is_input_const",
    ):
        op.ClearField(name)
    op.input_desc.extend(ops[node].output_desc[port] for node, port in sources)
    remove_items(op.attr, {i for i, each in enumerate(op.attr) if each.key.startswith(_DECLARATIONS)})


def _remove(copy: Any, export: GeFacts, ops: Sequence[Any], gone: set[int], edits: Edits) -> None:
    left = [node for node in export.nodes if node.id not in gone]
    for number, node in enumerate(left):
        ops[node.id].id = number
        # A rank among a producer's consumers changes with any of them.
        remove_items(
            ops[node.id].attr, {i for i, each in enumerate(ops[node.id].attr) if each.key == _PEER_RANKS}
        )
    if edits.inputs:
        _renumber_inputs([node for node in left if node.graph is export.root], ops)
    for graph in (export.root, *export.graphs):
        proto = copy.graph[graph.index]
        names = {name: ops[node.id].name for name, node in graph.nodes.items() if node.id not in gone}
        for listed in (proto.input, proto.output):
            ends = (entry.rpartition(":") for entry in listed)
            listed[:] = [f"{names[name]}:{port}" for name, _, port in ends if name in names]
        if graph is export.root and edits.new_outputs is not None and graph.proto.output:
            end = next(op for op in proto.op if op.type == "NetOutput")
            proto.output[:] = end.input[: len(edits.new_outputs)]
        remove_items(proto.op, {node.index for node in graph.nodes.values() if node.id in gone})
    remove_items(
        copy.graph, {graph.index for graph in export.graphs if graph.owner and graph.owner.id in gone}
    )


def _renumber_inputs(nodes: Sequence[Node], ops: Sequence[Any]) -> None:
    entries = [
        entry
        for node in nodes
        if node.type.endswith("Data")
        for entry in ops[node.id].attr
        if entry.key == "index"
    ]
    for number, entry in enumerate(sorted(entries, key=lambda entry: entry.value.i)):
        entry.value.i = number
