"""Write a memory plan into a GE model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyanalyzer.core.edits import SetOffsets
from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT
from pyanalyzer.formats.ge.descriptors import field_of, rounded_up, shape_bytes
from pyanalyzer.formats.ge.facts import GeFacts
from pyanalyzer.formats.ge.memory import input_positions, offset_at
from pyanalyzer.formats.ge.nodes import Node, value_of
from pyanalyzer.formats.ge.spaces import FIRST_OFFSETS, MAIN, ZERO_COPY, Totals, memory_links

_ZERO_COPY_BASES = "_zero_copy_basic_offset"


def set_offsets(model: Any, export: GeFacts, ops: Sequence[Any], plan: SetOffsets) -> None:
    """Give `ops`, the copies of the nodes in `model`, the offsets and sizes of a plan."""
    spaces = _memory_spaces(export, plan.offsets)
    totals: dict[str, int] = {}
    for value, space in spaces.items():
        end = rounded_up(plan.offsets[value] + plan.sizes.get(value, 0), BLOCK_ALIGNMENT)
        totals[space] = max(totals.get(space, 0), end)
    # The zero-copy region is planned by itself, and lies after the rest of the main memory.
    starts = {**FIRST_OFFSETS, ZERO_COPY: totals.get(MAIN, 0)}
    offsets = {value: starts.get(space, 0) + plan.offsets[value] for value, space in spaces.items()}

    old_sizes = {value: size for value, _, _, size in export.tables["placement"]}
    for node in export.nodes:
        _set_output_offsets(node, ops[node.id], offsets, plan.sizes, spaces)
        _set_input_offsets(node, ops[node.id], offsets, old_sizes)
    _set_offsets_of_extra_values(export, ops, offsets)
    for node in export.nodes:
        _move_zero_copy_bases(node, ops[node.id])
    Totals(model).write(totals)


def _memory_spaces(export: GeFacts, planned: Collection[int]) -> dict[int, str]:
    """Find the memory space of each planned value. An alias with no reservation is in that of its block."""
    spaces = {value: space for value, space, _ in export.tables["reservation"] if value in planned}
    links, queue = memory_links(export), list(spaces)
    for value in queue:
        for alias in links.get(value, ()):
            if alias in planned and alias not in spaces:
                spaces[alias] = spaces[value]
                queue.append(alias)
    return {value: spaces.get(value, MAIN) for value in planned}


def _set_output_offsets(
    node: Node, op: Any, offsets: Mapping[int, int], sizes: Mapping[int, int], spaces: Mapping[int, str]
) -> None:
    """Set the offset of each planned output, and its size where the descriptor states too little."""
    for port, descriptor in enumerate(op.output_desc):
        value = node.first_value + port
        if value not in offsets:
            continue
        # A Data repeats its offset at its unconnected slot.
        if not any(node.inputs) and op.input_i and op.input_i[:1] == op.output_i[:1]:
            op.input_i[0] = offsets[value]
        _set_item(op.output_i, port, offsets[value], length=len(op.output_desc))
        is_too_small = field_of(descriptor, "size") < max(shape_bytes(descriptor), 1)
        if is_too_small:
            descriptor.size = max(sizes.get(value, 0), descriptor.size)
        for entry in descriptor.attr:
            if entry.key == "size" and is_too_small:
                entry.value.i = descriptor.size
            elif entry.key == "_is_zero_copy_block":
                entry.value.b = spaces[value] == ZERO_COPY


def _set_input_offsets(node: Node, op: Any, offsets: Mapping[int, int], old_sizes: Mapping[int, int]) -> None:
    """Set the offset of each planned input. A slot that reads from the middle of a tensor still will."""
    positions = input_positions(node)
    for slot, position in positions.items():
        source = node.inputs[slot]
        if not source or (value := value_of(source)) not in offsets:
            continue
        shift = 0
        if value in old_sizes:
            producer, port = source
            distance = offset_at(node.proto.input_i, position) - offset_at(producer.proto.output_i, port)
            if 0 < distance < old_sizes[value]:
                shift = distance
        elif slot < len(op.input_desc):
            shift = node.number("_inner_offset", op.input_desc[slot]) or 0
        _set_item(op.input_i, position, offsets[value] + shift, length=len(positions))


def _set_offsets_of_extra_values(export: GeFacts, ops: Sequence[Any], offsets: Mapping[int, int]) -> None:
    """Set the offsets of the values that are no ports: the parameters of subgraphs, and workspaces."""
    for value, (node, label) in enumerate(export.extra_values, export.value_count):
        if value not in offsets:
            continue
        op = ops[node.id]
        if label == "in":
            op.input_i[:] = [offsets[value]] * len(op.input_i)
        elif label.startswith("workspace"):
            index = int(label.removeprefix("workspace"))
            _set_item(op.workspace, index, offsets[value], length=len(op.workspace_bytes))


def _move_zero_copy_bases(node: Node, op: Any) -> None:
    """Update the attribute in which a Data or a NetOutput may repeat its offsets."""
    bases = node.listed(_ZERO_COPY_BASES, int)
    if not bases:
        return
    new_offsets = dict(zip(node.proto.input_i, op.input_i, strict=False))
    new_offsets.update(zip(node.proto.output_i, op.output_i, strict=False))
    for entry in op.attr:
        if entry.key == _ZERO_COPY_BASES:
            entry.value.list.i[:] = [new_offsets.get(base, base) for base in bases]


def _set_item(numbers: Any, index: int, number: int, *, length: int) -> None:
    """Set one item of a repeated field, after padding the field with zeros to `length`."""
    numbers.extend([0] * (length - len(numbers)))
    numbers[index] = number
