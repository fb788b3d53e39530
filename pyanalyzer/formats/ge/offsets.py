"""Write a memory plan into a GE model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pyanalyzer.core.edits import Edits
from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT
from pyanalyzer.formats.ge.descriptors import field_of, rounded_up, shape_bytes
from pyanalyzer.formats.ge.facts import GeFacts
from pyanalyzer.formats.ge.memory import input_positions, offset_at
from pyanalyzer.formats.ge.nodes import Node, value_of
from pyanalyzer.formats.ge.spaces import FIRST_OFFSETS, MAIN, ZERO_COPY, Totals, memory_links


def set_offsets(model: Any, export: GeFacts, ops: Sequence[Any], edits: Edits) -> None:
    """Give `ops`, the copies of the nodes in `model`, the offsets and sizes of a plan."""
    space_of = _spaces(export, edits.offsets)
    sizes: dict[str, int] = {}
    for value, space in space_of.items():
        end = rounded_up(edits.offsets[value] + edits.sizes.get(value, 0), BLOCK_ALIGNMENT)
        sizes[space] = max(sizes.get(space, 0), end)
    # The zero-copy region is planned by itself, and lies after the rest of the main memory.
    starts = {**FIRST_OFFSETS, ZERO_COPY: sizes.get(MAIN, 0)}
    offsets = {value: starts.get(space, 0) + edits.offsets[value] for value, space in space_of.items()}
    old_sizes = {value: size for value, _, _, size in export.tables["placement"]}
    parameters = {node.id: value for value, (node, label) in _extra_values(export) if label == "in"}
    for node in export.nodes:
        op = ops[node.id]
        _set_outputs(node, op, offsets, edits.sizes, space_of)
        _set_inputs(node, op, offsets, old_sizes)
        if parameters.get(node.id) in offsets:
            op.input_i[:] = [offsets[parameters[node.id]]] * len(op.input_i)
        _move_zero_copy_bases(node, op)
    for value, (owner, label) in _extra_values(export):
        if value in offsets and label.startswith("workspace"):
            op = ops[owner.id]
            _put(op.workspace, int(label.removeprefix("workspace")), len(op.workspace_bytes), offsets[value])
    Totals(model).write(sizes)


def _extra_values(export: GeFacts) -> list[tuple[int, tuple[Node, str]]]:
    return list(enumerate(export.extra_values, export.value_count))


def _spaces(export: GeFacts, offsets: Mapping[int, int]) -> dict[int, str]:
    """The memory of each planned value. An alias with no reservation is in that of its block."""
    spaces = {value: space for value, space, _ in export.tables["reservation"] if value in offsets}
    links, waiting = memory_links(export), list(spaces)
    for value in waiting:
        for other in links.get(value, ()):
            if other in offsets and other not in spaces:
                spaces[other] = spaces[value]
                waiting.append(other)
    return {value: spaces.get(value, MAIN) for value in offsets}


def _set_outputs(
    node: Node, op: Any, offsets: Mapping[int, int], sizes: Mapping[int, int], space_of: Mapping[int, str]
) -> None:
    for port, descriptor in enumerate(op.output_desc):
        value = node.first_value + port
        if value not in offsets:
            continue
        # A Data repeats its offset at its unconnected slot.
        if not any(node.inputs) and op.input_i[:1] == op.output_i[:1] != []:
            op.input_i[0] = offsets[value]
        _put(op.output_i, port, len(op.output_desc), offsets[value])
        is_too_small = field_of(descriptor, "size") < max(shape_bytes(descriptor), 1)
        if is_too_small:
            descriptor.size = max(sizes.get(value, 0), descriptor.size)
        for entry in descriptor.attr:
            if entry.key == "size" and is_too_small:
                entry.value.i = descriptor.size
            elif entry.key == "_is_zero_copy_block":
                entry.value.b = space_of[value] == ZERO_COPY


def _set_inputs(node: Node, op: Any, offsets: Mapping[int, int], old_sizes: Mapping[int, int]) -> None:
    """A slot that reads from the middle of a tensor goes on doing so."""
    positions = input_positions(node)
    for slot, position in positions.items():
        source = node.inputs[slot]
        if not source or (value := value_of(source)) not in offsets:
            continue
        if value in old_sizes:
            shift = offset_at(node.proto.input_i, position) - offset_at(source[0].proto.output_i, source[1])
            shift = shift if 0 < shift < old_sizes[value] else 0
        elif slot < len(op.input_desc):
            shift = node.number("_inner_offset", op.input_desc[slot]) or 0
        else:
            shift = 0
        _put(op.input_i, position, len(positions), offsets[value] + shift)


def _move_zero_copy_bases(node: Node, op: Any) -> None:
    """A Data or a NetOutput may repeat its offsets in an attribute."""
    if bases := node.listed("_zero_copy_basic_offset", int):
        moved = dict(zip(node.proto.input_i, op.input_i, strict=False))
        moved.update(zip(node.proto.output_i, op.output_i, strict=False))
        for entry in op.attr:
            if entry.key == "_zero_copy_basic_offset":
                entry.value.list.i[:] = [moved.get(base, base) for base in bases]


def _put(numbers: Any, index: int, length: int, number: int) -> None:
    numbers.extend([0] * (length - len(numbers)))
    numbers[index] = number
