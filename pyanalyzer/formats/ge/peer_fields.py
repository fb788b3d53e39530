"""After an edit, update what the nodes of a built graph repeat about their neighbours."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from pyanalyzer.formats.ge.memory import aliased_slot, input_positions, offset_at
from pyanalyzer.formats.ge.nodes import CONTROL, Node, Nodes, Port

_Key = tuple[str, str]
_Listed = tuple[list[str], list[int]]
"""Names and indices, as in `src_name` and `src_index`."""


def update_neighbours(before: Nodes, model: Any) -> None:
    """Rewrite the names and the offsets of neighbours wherever `model` has other edges than `before`."""
    has_names = any(node.proto.src_name or node.proto.dst_name for node in before.nodes)
    has_offsets = any(node.proto.output_i for node in before.nodes)
    if not has_names and not has_offsets:
        return
    after = Nodes(model)
    if has_names:
        _update_names(before, after)
    if has_offsets:
        old_nodes = {_key(node): node for node in before.nodes}
        lists_inputs = any(node.proto.input_i for node in before.nodes)
        for node in after.nodes:
            if node.proto.input_i or node.proto.output_i:
                _follow_producers(node, old_nodes.get(_key(node)))
            if lists_inputs and not node.proto.input_i:
                node.proto.input_i[:] = [max(_offset(source), 0) for source in filter(None, node.inputs)]


def _key(node: Node) -> _Key:
    return node.graph.proto.name, node.proto.name


def _offset(port: Port) -> int:
    return offset_at(port[0].proto.output_i, port[1])


def _follow_producers(node: Node, old: Node | None) -> None:
    """Move each slot, and each port that is an alias of it, as far as its tensor has moved."""
    if old is None:
        return
    op, positions = node.proto, input_positions(node)
    for slot, (source, old_source) in enumerate(zip(node.inputs, old.inputs, strict=False)):
        if not source or not old_source or min(_offset(source), _offset(old_source)) < 0:
            continue
        if not (distance := _offset(source) - _offset(old_source)):
            continue
        if positions[slot] < len(op.input_i):
            op.input_i[positions[slot]] += distance
        for port in node.ports:
            if port < len(op.output_i) and aliased_slot(node, port) == slot:
                op.output_i[port] += distance


def _update_names(before: Nodes, after: Nodes) -> None:
    old_sources = {_key(node): _sources(node) for node in before.nodes}
    old_readers, readers = _readers(before), _readers(after)
    for node in after.nodes:
        op, key = node.proto, _key(node)
        if not op.src_name or _sources(node) != old_sources.get(key):
            op.src_name[:], op.src_index[:] = _sources(node)
        if not op.dst_name or readers[key] != old_readers[key]:
            op.dst_name[:], op.dst_index[:] = readers[key]


def _sources(node: Node) -> _Listed:
    """One name per connected slot, and then one that joins all the control predecessors."""
    sources = list(filter(None, node.inputs))
    names = [producer.proto.name for producer, _ in sources]
    if node.controls:
        names.append(":".join(each.proto.name for each in node.controls))
    return names, [port for _, port in sources]


def _readers(nodes: Nodes) -> dict[_Key, _Listed]:
    """For the control successors and then each port that is read: the names joined, and the last slot."""
    ends = defaultdict(list)
    for node in nodes.nodes:
        for before in node.controls:
            ends[_key(before), CONTROL].append((node.proto.name, CONTROL))
        for slot, source in enumerate(node.inputs):
            if source:
                ends[_key(source[0]), source[1]].append((node.proto.name, slot))
    listed: dict[_Key, _Listed] = defaultdict(lambda: ([], []))
    for (key, _), readers in sorted(ends.items()):
        listed[key][0].append(":".join(name for name, _ in readers))
        listed[key][1].append(readers[-1][1])
    return listed
