"""After an edit, update what the nodes of a built graph repeat about their neighbours."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from pyanalyzer.formats.ge.memory import aliased_slot, input_positions, offset_at
from pyanalyzer.formats.ge.nodes import CONTROL, Node, Nodes, Port

_Key = tuple[str, str]
"""The names of a graph and of a node in it. Unlike an id, they stay the same across an edit."""


class _Peers(NamedTuple):
    """A node's neighbours on one side, as `src_name` and `src_index`, or `dst_name` and `dst_index`."""

    names: list[str]
    indices: list[int]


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


def _offset(source: Port) -> int:
    producer, port = source
    return offset_at(producer.proto.output_i, port)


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


def _sources(node: Node) -> _Peers:
    """List a name for each connected slot, and then one that joins all the control predecessors."""
    sources = list(filter(None, node.inputs))
    names = [producer.proto.name for producer, _ in sources]
    if node.controls:
        names.append(":".join(before.proto.name for before in node.controls))
    return _Peers(names, indices=[port for _, port in sources])


def _readers(nodes: Nodes) -> dict[_Key, _Peers]:
    """List the readers of each node: first its control successors, and then those of each port that is read.

    The readers of one port share an entry, which has their names joined, and the slot of the last one.
    """
    readers_of_port = defaultdict(list)
    for node in nodes.nodes:
        for before in node.controls:
            readers_of_port[_key(before), CONTROL].append((node.proto.name, CONTROL))
        for slot, source in enumerate(node.inputs):
            if source:
                producer, port = source
                readers_of_port[_key(producer), port].append((node.proto.name, slot))
    peers: dict[_Key, _Peers] = defaultdict(lambda: _Peers([], []))
    for (key, _), readers in sorted(readers_of_port.items()):
        _, last_slot = readers[-1]
        peers[key].names.append(":".join(name for name, _ in readers))
        peers[key].indices.append(last_slot)
    return peers
