"""Work out where GE puts the parts of a continuous input or output within their block.

A node with continuous inputs, such as a concat that runs no task, needs them side by side in memory.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT
from pyanalyzer.formats.ge.descriptors import field_of, rounded_up, shape_bytes, size_of, type_of
from pyanalyzer.formats.ge.fact_tables import FactTables
from pyanalyzer.formats.ge.nodes import Node, value_of

# Attributes that list a number of bytes for each port or slot.
FUSED_DISTANCES = "_output_offset_for_buffer_fusion"
OUTPUT_STARTS = "_output_offset_list_for_continuous"
INPUT_STARTS = "_input_offset_list_for_continuous"


class _Part(NamedTuple):
    """One tensor of a continuous block."""

    start: int
    """Its distance from the start of the block, in bytes."""
    value: int
    size: int
    unbroken_bytes: int
    """The bytes that it surely fills from its start, before a row of another part may follow."""


def add_continuous_blocks(facts: FactTables) -> dict[int, int]:
    """Add the facts of the continuous blocks. Returns the bytes that each interleaved part spans."""
    aliases = defaultdict(list)
    for node_id, port, slot in facts.tables["output_aliases"]:
        aliases[node_id].append((port, slot))
    requested_starts = _starts_requested_by_readers(facts)
    spans: dict[int, int] = {}
    # Backwards, since the whole of one block can be a part of a later one.
    for node in reversed(facts.nodes):
        output_is_input = (0, 0) in aliases.get(node.id, ())
        if _is_continuous(node, "input") and any(node.inputs):
            _add_input_block(facts, node, spans, whole=node.first_value if output_is_input else None)
        else:
            for port, slot in aliases.get(node.id, ()):
                if node.first_value + port in spans and (source := node.inputs[slot]):
                    spans[value_of(source)] = spans[node.first_value + port]
        if _is_continuous(node, "output") and node.ports:
            source = node.inputs[0] if output_is_input else None
            _add_output_block(facts, node, requested_starts, whole=value_of(source) if source else None)
    return spans


def _add_input_block(facts: FactTables, node: Node, spans: dict[int, int], whole: int | None) -> None:
    """Add the block of a node's inputs. `whole` is the value that stands for all of it, if there is one."""
    parts = _input_parts(node)
    _add_distances(facts, parts, whole)
    if _joins_inputs(node):
        facts.tables["continuous_part"] += [(node.id, "inputs", part.value) for part in parts]
        _add_interleaving(facts, node, parts, whole, spans)


def _add_output_block(
    facts: FactTables, node: Node, requested_starts: dict[int, int], whole: int | None
) -> None:
    """Add the block of a node's outputs. `whole` is the value that stands for all of it, if there is one."""
    parts = _output_parts(node, requested_starts)
    _add_distances(facts, parts, whole)
    if node.attributes.get("_no_padding_continuous_output"):
        facts.tables["continuous_part"] += [(node.id, "outputs", part.value) for part in parts]


def _is_continuous(node: Node, side: str) -> bool:
    return bool(
        node.attributes.get(f"continuous_{side}") or node.attributes.get(f"_no_padding_continuous_{side}")
    )


def _joins_inputs(node: Node) -> bool:
    """Say whether GE's dependency analyzer takes the continuous inputs of `node` for one tensor."""
    is_fused = any(FUSED_DISTANCES in producer.attributes for producer, _ in filter(None, node.inputs))
    return bool(node.attributes.get("_no_padding_continuous_input") or is_fused)


def _input_parts(node: Node) -> list[_Part]:
    """Place the inputs. A producer's fused distance counts first, then its listed start, then its size."""
    parts = []
    next_start = 0
    for producer, port in filter(None, node.inputs):
        descriptor = producer.proto.output_desc[port]
        value = producer.first_value + port
        size = size_of(descriptor, padded=False)
        if (distance := _listed_bytes(producer, FUSED_DISTANCES, port)) is not None:
            parts.append(_Part(next_start, value, size, unbroken_bytes=min(max(distance, 1), size)))
            next_start += distance
        elif (start := _listed_bytes(producer, OUTPUT_STARTS, port)) is not None:
            unbroken = min(_distance(node, "input", descriptor), _row_bytes(node, descriptor) or size)
            parts.append(_Part(start, value, size, unbroken_bytes=unbroken))
        else:
            distance = _distance(node, "input", descriptor)
            parts.append(_Part(next_start, value, size, unbroken_bytes=min(distance, size)))
            next_start += distance
    return sorted(parts, key=lambda part: part.start)


def _output_parts(node: Node, requested_starts: dict[int, int]) -> list[_Part]:
    """Place the outputs. If any reader asks for a start, GE spaces none of them by their sizes."""
    values = [node.first_value + port for port in node.ports]
    is_requested = node.attributes.get("_no_padding_continuous_output") and requested_starts.keys() & values
    parts = []
    next_start = 0
    for value, descriptor in zip(values, node.proto.output_desc, strict=True):
        size = size_of(descriptor, padded=False)
        start = requested_starts.get(value, 0) if is_requested else next_start
        parts.append(_Part(start, value, size, unbroken_bytes=size))
        next_start += _distance(node, "output", descriptor)
    return sorted(parts, key=lambda part: part.start)


def _starts_requested_by_readers(facts: FactTables) -> dict[int, int]:
    """Find, for each value, the start within its block that the first of its readers lists."""
    starts: dict[int, int] = {}
    for node in facts.nodes:
        for slot, source in enumerate(node.inputs):
            if source and (start := _listed_bytes(node, INPUT_STARTS, slot)) is not None:
                starts.setdefault(value_of(source), start)
    return starts


def _listed_bytes(node: Node, attribute: str, index: int) -> int | None:
    """Return an attribute's entry for a port or a slot, or None if the node has no such attribute."""
    if not node.attributes.get(attribute):
        return None
    if (offset := node.entry(attribute, index, default=-1)) < 0:
        raise node.error(f"has no offset at position {index} of {attribute}")
    return offset


def _distance(node: Node, side: str, descriptor: Any) -> int:
    """Return the bytes from the start of a part to the start of the next."""
    if node.attributes.get(f"continuous_{side}"):
        return rounded_up(size_of(descriptor, padded=True), BLOCK_ALIGNMENT)
    first_axis = max(node.number("_reuse_input_on_dim_index") or 0, 0)
    if first_axis and first_axis >= len(descriptor.shape.dim) and field_of(descriptor, "size") > 0:
        raise node.error(f"has _reuse_input_on_dim_index = {first_axis}, and a part with no such axis")
    row_bytes = shape_bytes(descriptor, first_axis) if first_axis else 0
    return row_bytes or size_of(descriptor, padded=False)


def _row_bytes(node: Node, descriptor: Any) -> int:
    """Return the bytes of a part from the first axis on which it differs from the whole; 0 if unknown."""
    shape = type_of(descriptor).shape
    whole_shape = type_of(node.proto.output_desc[0]).shape if node.ports else None
    if shape is None or whole_shape is None or len(shape) != len(whole_shape):
        return 0
    first_axis = next((axis for axis, dim in enumerate(shape) if dim != whole_shape[axis]), 0)
    return shape_bytes(descriptor, first_axis)


def _add_distances(facts: FactTables, parts: list[_Part], whole: int | None) -> None:
    """Add the distance from each part to the next, and that between the whole and its first part."""
    for part, following in pairwise(parts):
        facts.add("laid_after", part.value, following.value, following.start - part.start)
    if whole is None:
        return
    first = parts[0]
    if first.start:
        facts.add("laid_after", whole, first.value, first.start)
    else:
        facts.add("laid_after", first.value, whole, 0)


def _add_interleaving(
    facts: FactTables, node: Node, parts: list[_Part], whole: int | None, spans: dict[int, int]
) -> None:
    """Mark the parts as interleaved if they start closer than their sizes, and record their spans.

    Such parts take turns row by row, so each may reach the end of the block.
    """
    distances = [(part, following.start - part.start) for part, following in pairwise(parts)]
    outer_span = 0 if whole is None else spans.get(whole, 0)
    is_interleaved = outer_span or any(distance < part.size for part, distance in distances)
    rows_overlap = any(distance < part.unbroken_bytes for part, distance in distances)
    if not is_interleaved or rows_overlap:
        return
    whole_size = 0 if whole is None else size_of(node.proto.output_desc[0], padded=False)
    end = max(outer_span, whole_size, parts[0].start + sum(part.size for part in parts))
    for part in parts:
        facts.add("interleaved_part", node.id, part.value)
        spans[part.value] = max(end - part.start, part.size)
