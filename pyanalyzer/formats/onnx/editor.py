"""Apply edits to a copy of the protobuf. Whatever they do not name stays as it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from pyanalyzer.core.edits import Edits, ValueType, last_name
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.borders import scan_states
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.fusion import Fuser
from pyanalyzer.formats.onnx.outputs import declared_outputs
from pyanalyzer.formats.onnx.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from pyanalyzer.formats.onnx.value_types import declare
from pyanalyzer.formats.protobuf import remove_items, sort_items

_FIRST_IR_WITH_FUNCTIONS = 8


@dataclass
class _Changes:
    """What goes from one body, or changes in it, by position or name."""

    nodes: set[int] = field(default_factory=set)
    initializers: set[str] = field(default_factory=set)
    parameters: set[int] = field(default_factory=set)
    results: set[int] = field(default_factory=set)
    slots: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    ports: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    ops: dict[int, str] = field(default_factory=dict)
    types: dict[str, ValueType | None] = field(default_factory=dict)
    ranks: dict[int, int] = field(default_factory=dict)
    """The new position of each node."""
    new_nodes: list[tuple[int, NodeProto]] = field(default_factory=list)
    """Each after the position that it takes."""
    renamed: dict[str, str] = field(default_factory=dict)


def edited_proto(export: OnnxFacts, edits: Edits) -> ModelProto:
    copy = deepcopy(export.model)
    if edits.new_outputs is not None:
        replace_outputs(
            copy.graph,
            declared_outputs(export.model.graph, [export.main.defined[id] for id in edits.new_outputs]),
        )
    # Bodies are found by position, so all are found before anything moves.
    for proto, body, changes in [
        (body.locate(copy), body, each) for body, each in _by_body(export, edits, copy).items()
    ]:
        _edit_body(proto, body, changes)
    if len(copy.functions) > len(export.model.functions):
        from pyanalyzer.formats.onnx.opsets import raise_ir_version

        raise_ir_version(copy, _FIRST_IR_WITH_FUNCTIONS)
    gone = set(edits.functions)
    remove_items(
        copy.functions, {index for index, name in enumerate(export.bodies.functions) if name in gone}
    )
    return copy


def _by_body(export: OnnxFacts, edits: Edits, copy: ModelProto) -> dict[Body, _Changes]:
    changes: dict[Body, _Changes] = defaultdict(_Changes)
    scopes = export.scopes

    def node_place(node: int) -> tuple[_Changes, int]:
        scope = export.scope_of_node(node)
        return changes[scope.body], node - scope.first_node

    for change, index in map(node_place, edits.nodes):
        change.nodes.add(index)
    for node, slot in edits.slots:
        change, index = node_place(node)
        change.slots[index].add(slot)
    for node, port in edits.ports:
        change, index = node_place(node)
        change.ports[index].add(port)
    for value in edits.initializers:
        scope = export.scope_of_value(value)
        changes[scope.body].initializers.add(export.name_of(value))
    for node, op in edits.new_ops.items():
        change, index = node_place(node)
        change.ops[index] = op
    for value, type in edits.types.items():
        scope = export.scope_of_value(value)
        if scope.function is None:  # each call of a function has shapes of its own
            changes[scope.body].types[export.name_of(value)] = type
    for change, index in map(node_place, edits.order or ()):
        change.ranks.setdefault(index, len(change.ranks))
    fuser = Fuser(export, copy) if edits.fusions else None
    for fusion in edits.fusions:
        change, index = node_place(max(fusion.nodes))
        change.nodes.update(node_place(node)[1] for node in fusion.nodes)
        change.new_nodes += [(index, node) for node in fuser.nodes(fusion, change.renamed)] if fuser else []
    # The main graph is scope 0, and its inputs are its first values.
    changes[export.main.body].parameters.update(edits.inputs)
    for graph, position in edits.parameters:
        changes[scopes[graph + 1].body].parameters.add(position)
    for graph, position in edits.results:
        changes[scopes[graph + 1].body].results.add(position)
    return changes


def _edit_body(proto: Any, body: Body, changes: _Changes) -> None:
    gone = {name for index in changes.nodes for name in body.outputs[index]}
    gone |= changes.initializers | {body.parameters[position] for position in changes.parameters}
    for index in {*changes.slots, *changes.ports}:
        node = proto.node[index]
        gone.update(name for port, name in enumerate(node.output) if port in changes.ports[index])
        _narrow_node(node, body.ops[index], changes.slots[index], changes.ports[index])
    for index, op in changes.ops.items():
        node = proto.node[index]
        node.domain, _, node.op_type = op.rpartition(".")
        node.ClearField("attribute")
        node.ClearField("overload")
    if changes.types:
        declare(proto, changes.types, body.initializers)
        remove_items(
            proto.value_info, {i for i, value in enumerate(proto.value_info) if not value.HasField("type")}
        )
    _place_nodes(proto.node, body, changes)
    gone.difference_update(name for _, node in changes.new_nodes for name in node.output)
    remove_items(proto.input, changes.parameters)
    remove_items(proto.output, changes.results)
    if not gone:
        return
    _remove_named(proto.value_info, (value.name for value in proto.value_info), gone)
    if isinstance(proto, GraphProto):
        _remove_named(proto.initializer, (tensor.name for tensor in proto.initializer), gone)
        _remove_named(proto.sparse_initializer, (each.values.name for each in proto.sparse_initializer), gone)
        annotations = proto.quantization_annotation
        _remove_named(annotations, (annotation.tensor_name for annotation in annotations), gone)


def _place_nodes(nodes: Any, body: Body, changes: _Changes) -> None:
    nodes.extend(node for _, node in changes.new_nodes)
    renamed, reads = changes.renamed, [*body.inputs, *(node.input for _, node in changes.new_nodes)]
    for index, names in enumerate(reads if renamed else ()):
        if not renamed.keys().isdisjoint(names):
            nodes[index].input[:] = [last_name(name, renamed) for name in nodes[index].input]
    if changes.nodes or changes.ranks:
        end = len(nodes)
        ranks = [
            end if index in changes.nodes else changes.ranks.get(index, index)
            for index in range(len(body.nodes))
        ]
        sort_items(nodes, [*ranks, *(index for index, _ in changes.new_nodes)].__getitem__)
        del nodes[end - len(changes.nodes) :]


def _narrow_node(node: NodeProto, op: str, slots: set[int], ports: set[int]) -> None:
    if op == "Scan":
        states = scan_states(node)
        scanned = {"scan_input": slots, "scan_output": ports}
        for attribute in node.attribute:
            positions = scanned.get(text(attribute.name).rpartition("_")[0], ())
            remove_items(attribute.ints, {position - states for position in positions})
            if attribute.name == "num_scan_inputs":
                attribute.i -= sum(slot >= states for slot in slots)
        # A list of axes or directions cannot be empty.
        remove_items(
            node.attribute,
            {i for i, each in enumerate(node.attribute) if each.type == each.INTS and not each.ints},
        )
    if node.output and ports.issuperset(range(len(node.output))) and op in ("If", "Loop", "Scan"):
        raise RewriteError(
            f"the rules keep the {op} node {node.name or node.output[0]!r}, but none of its outputs"
        )
    remove_items(node.input, slots)
    remove_items(node.output, ports)


def replace_outputs(graph: GraphProto, outputs: Sequence[ValueInfoProto]) -> None:
    wanted = {value.name for value in outputs}
    _remove_named(graph.value_info, (value.name for value in graph.value_info), wanted)
    del graph.output[:]
    graph.output.extend(outputs)


def _remove_named(items: Any, names: Iterable[str], gone: Collection[str]) -> None:
    remove_items(items, {index for index, name in enumerate(names) if name in gone})
