"""Where GE puts the parts of a continuous input or output within their block."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT
from pyanalyzer.formats.ge.descriptors import (
    field_of,
    rounded_up,
    shape_bytes,
    size_of,
    type_of,
)
from pyanalyzer.formats.ge.nodes import Node, Port, value_of

if TYPE_CHECKING:
    from pyanalyzer.formats.ge.facts import GeFacts

FUSED_DISTANCES = "_output_offset_for_buffer_fusion"
OUTPUT_STARTS = "_output_offset_list_for_continuous"
INPUT_STARTS = "_input_offset_list_for_continuous"


class _Part(NamedTuple):
    start: int
    """In bytes from the start of the block."""
    value: int
    size: int
    run: int
    """The bytes that it surely fills from its start, before another part may have its turn."""


def export_blocks(export: GeFacts) -> dict[int, int]:
    """Export the continuous blocks. Returns the bytes over which each interleaved part is spread."""
    aliases = defaultdict(list)
    for node_id, port, slot in export.tables["output_aliases"]:
        aliases[node_id].append((port, slot))
    listed_starts = _starts_that_readers_ask(export)
    spans: dict[int, int] = {}
    # Backwards, since the whole of one block can be a part of a later one.
    for node in reversed(export.nodes):
        is_aliased = (0, 0) in aliases.get(node.id, ())
        if _is_continuous(node, "input") and any(node.inputs):
            parts = _input_parts(node)
            _export_distances(export, parts, node.first_value if is_aliased else None)
            if _joins_inputs(node):
                export.tables["continuous_part"] += [(node.id, "inputs", part.value) for part in parts]
                _export_interleaving(export, node, parts, is_aliased, spans)
        else:
            for port, slot in aliases.get(node.id, ()):
                if node.first_value + port in spans and (source := node.inputs[slot]):
                    spans[value_of(source)] = spans[node.first_value + port]
        if _is_continuous(node, "output") and node.ports:
            parts, source = _output_parts(node, listed_starts), node.inputs[0] if is_aliased else None
            _export_distances(export, parts, value_of(source) if source else None)
            if node.attributes.get("_no_padding_continuous_output"):
                export.tables["continuous_part"] += [(node.id, "outputs", part.value) for part in parts]
    return spans


def _is_continuous(node: Node, side: str) -> bool:
    return bool(
        node.attributes.get(f"continuous_{side}") or node.attributes.get(f"_no_padding_continuous_{side}")
    )


def _joins_inputs(node: Node) -> bool:
    """Whether GE's dependency analyzer takes the continuous inputs of `node` for one tensor."""
    is_fused = any(source and FUSED_DISTANCES in source[0].attributes for source in node.inputs)
    return bool(node.attributes.get("_no_padding_continuous_input") or is_fused)


def _input_parts(node: Node) -> list[_Part]:
    """A producer's fused distance comes first, then its listed start, and then the size of the part."""
    parts, following = [], 0
    for source in filter(None, node.inputs):
        descriptor = source[0].proto.output_desc[source[1]]
        value, size = value_of(source), size_of(descriptor, padded=False)
        if (distance := _listed_offset(source, FUSED_DISTANCES)) is not None:
            parts.append(_Part(following, value, size, run=min(max(distance, 1), size)))
            following += distance
        elif (start := _listed_offset(source, OUTPUT_STARTS)) is not None:
            run = min(_distance(node, "input", descriptor), _row_bytes(node, descriptor) or size)
            parts.append(_Part(start, value, size, run))
        else:
            distance = _distance(node, "input", descriptor)
            parts.append(_Part(following, value, size, run=min(distance, size)))
            following += distance
    return sorted(parts, key=lambda part: part.start)


def _output_parts(node: Node, listed_starts: dict[int, int]) -> list[_Part]:
    """If any reader lists where its input starts, GE spaces none of the outputs by their sizes."""
    values = [node.first_value + port for port in node.ports]
    is_listed = node.attributes.get("_no_padding_continuous_output") and listed_starts.keys() & values
    parts, following = [], 0
    for value, descriptor in zip(values, node.proto.output_desc, strict=True):
        size = size_of(descriptor, padded=False)
        parts.append(_Part(listed_starts.get(value, 0) if is_listed else following, value, size, size))
        following += _distance(node, "output", descriptor)
    return sorted(parts, key=lambda part: part.start)


def _starts_that_readers_ask(export: GeFacts) -> dict[int, int]:
    starts: dict[int, int] = {}
    for node in export.nodes:
        for slot, source in enumerate(node.inputs):
            if source and (start := _listed_offset((node, slot), INPUT_STARTS)) is not None:
                starts.setdefault(value_of(source), start)
    return starts


def _listed_offset(end: Port, name: str) -> int | None:
    """The entry for a port or a slot in an attribute that lists bytes, unless the node has no such list."""
    node, index = end
    if not node.attributes.get(name):
        return None
    if (offset := node.entry(name, index, -1)) < 0:
        raise node.error(f"has no offset at position {index} of {name}")
    return offset


def _distance(node: Node, side: str, descriptor: Any) -> int:
    """From the start of a part to the start of the next."""
    if node.attributes.get(f"continuous_{side}"):
        return rounded_up(size_of(descriptor, padded=True), BLOCK_ALIGNMENT)
    first_axis = max(node.number("_reuse_input_on_dim_index") or 0, 0)
    if first_axis and first_axis >= len(descriptor.shape.dim) and field_of(descriptor, "size") > 0:
        raise node.error(f"has _reuse_input_on_dim_index = {first_axis}, and a part with no such axis")
    row = shape_bytes(descriptor, first_axis) if first_axis else 0
    return row or size_of(descriptor, padded=False)


def _row_bytes(node: Node, descriptor: Any) -> int:
    """The bytes of a part from the first axis on which it differs from the whole; 0 if that is unknown."""
    shape, whole = type_of(descriptor).shape, type_of(node.proto.output_desc[0]).shape if node.ports else None
    if shape is None or whole is None or len(shape) != len(whole):
        return 0
    return shape_bytes(descriptor, next((axis for axis, dim in enumerate(shape) if dim != whole[axis]), 0))


def _export_distances(export: GeFacts, parts: list[_Part], whole: int | None) -> None:
    for part, following in pairwise(parts):
        export.add("laid_after", part.value, following.value, following.start - part.start)
    if whole is None:
        return
    if parts[0].start:
        export.add("laid_after", whole, parts[0].value, parts[0].start)
    else:
        export.add("laid_after", parts[0].value, whole, 0)


def _export_interleaving(
    export: GeFacts, node: Node, parts: list[_Part], is_aliased: bool, spans: dict[int, int]
) -> None:
    """Parts that start closer than their sizes take turns row by row, so each may reach the block's end."""
    gaps = [(part, following.start - part.start) for part, following in pairwise(parts)]
    outer_span = spans.get(node.first_value, 0) if is_aliased else 0
    is_interleaved = outer_span or any(gap < part.size for part, gap in gaps)
    if not is_interleaved or any(gap < part.run for part, gap in gaps):
        return
    whole = size_of(node.proto.output_desc[0], padded=False) if is_aliased else 0
    end = max(outer_span, whole, parts[0].start + sum(part.size for part in parts))
    for part in parts:
        export.add("interleaved_part", node.id, part.value)
        spans[part.value] = max(end - part.start, part.size)
