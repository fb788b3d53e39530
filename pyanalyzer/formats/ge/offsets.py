"""Write a memory plan into a GE model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyanalyzer.edits import Edits
from pyanalyzer.formats.ge.descriptors import field_of
from pyanalyzer.formats.ge.export import Export
from pyanalyzer.formats.ge.memory import BLOCK_ALIGNMENT


def set_offsets(model: Any, export: Export, ops: Sequence[Any], edits: Edits) -> None:
    offsets, tables = edits.offsets, export.tables
    old = {value: (offset, size) for value, _, offset, size in tables["placement"]}
    for node, port, value in (row for row in tables["node_output"] if row[2] in offsets):
        op = ops[node]
        # A Data repeats its offset at its unconnected slot.
        if not any(export.nodes[node].inputs) and op.input_i[:1] == op.output_i[:1] != []:
            op.input_i[0] = offsets[value]
        _put(op.output_i, port, len(op.output_desc), offsets[value])
    for node, slot, value in (row for row in tables["node_input"] if row[2] in offsets):
        inputs, listed = export.nodes[node].inputs, export.nodes[node].proto.input_i
        if not any(inputs):
            ops[node].input_i[:] = [offsets[value]] * len(listed)
            continue
        # Unconnected slots have no entry, unless the list is long enough for all.
        connected = [each for each, source in enumerate(inputs) if source or len(listed) >= len(inputs)]
        index, (start, size) = connected.index(slot), old.get(value, (0, 0))
        within = listed[index] - start if index < len(listed) and 0 < listed[index] - start < size else 0
        _put(ops[node].input_i, index, len(connected), offsets[value] + within)
    for value, (owner, label) in enumerate(export.extra_values, export.value_count):
        if value in offsets and label.startswith("workspace"):
            op = ops[owner.id]
            _put(op.workspace, int(label.removeprefix("workspace")), len(op.workspace_bytes), offsets[value])
    reserved = {value: space for value, space, _ in tables["reservation"] if value in offsets}
    for node, port, value in (row for row in tables["node_output"] if row[2] in reserved):
        if field_of(ops[node].output_desc[port], "size") <= 0:
            ops[node].output_desc[port].size = edits.sizes.get(value, 0)
    ends = [
        offsets[value] + edits.sizes.get(value, 0) for value, space in reserved.items() if space == "main"
    ]
    for entry in model.attr:
        if entry.key == "memory_size" and entry.value.i:
            entry.value.i = -(-max(ends, default=0) // BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT


def _put(numbers: Any, index: int, length: int, number: int) -> None:
    numbers.extend([0] * (length - len(numbers)))
    numbers[index] = number
