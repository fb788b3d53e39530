"""What a node does with each entry of a shape, so that the rules can follow the length of one axis.

Only harmless uses are listed. The rules take any other reader of a length to compute with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.model import MOST_RANK
from pyanalyzer.formats.onnx.shapes.operands import integer_operand, shape_at

# A narrower type could change a length.
_WIDE_TYPES = ("int32", "int64", "uint32", "uint64", "float32", "float64")


class EntryUse(NamedTuple):
    """A row of `entry_use`, without the node."""

    slot: int
    position: int
    use: str
    target: int = 0


def entry_uses(node: NodeView) -> Iterable[EntryUse]:
    """List the harmless uses that a node makes of the entries of its inputs."""
    if node.op not in _FINDERS or not node.outputs or node.outputs[0] is None:
        return ()
    return _FINDERS[node.op](node)


def _entry_count(info: TensorInfo | None) -> int:
    """Count the entries of a tensor that is small enough to hold a shape. Any other counts as 0."""
    return info.size if info and info.size and info.size <= MOST_RANK else 0


def _copies_of(count: int, positions: Iterable[int]) -> Iterator[EntryUse]:
    """List the uses for an output made of these `positions` among the first input's `count` entries."""
    copied = list(positions)
    for target, position in enumerate(copied):
        yield EntryUse(slot=0, position=position, use="copies", target=target)
    for position in range(count):
        if position not in copied:
            yield EntryUse(slot=0, position=position, use="ignores")


def _shape(node: NodeView) -> Iterable[EntryUse]:
    rank = len(shape_at(node, 0) or ())
    return _copies_of(rank, range(rank)[node.attributes.get("start", 0) : node.attributes.get("end")])


def _size(node: NodeView) -> Iterable[EntryUse]:
    """List the use of a vector's length. At a higher rank, Size multiplies the lengths."""
    return _copies_of(1, [0]) if len(shape_at(node, 0) or ()) == 1 else ()


def _unchanged(node: NodeView) -> Iterable[EntryUse]:
    count = _entry_count(node.input(0))
    return _copies_of(count, range(count)) if node.outputs[0].dtype in _WIDE_TYPES else ()


def _vector_length(node: NodeView) -> int:
    """Count the entries of the first input if that is a small vector. Anything else counts as 0."""
    return _entry_count(node.input(0)) if len(shape_at(node, 0) or ()) == 1 else 0


def _gather(node: NodeView) -> Iterable[EntryUse]:
    count = _vector_length(node)
    if not count or not _entry_count(node.input(1)) or (indices := integer_operand(node, 1)) is None:
        return ()
    return _copies_of(count, [index % count for index in indices])


def _slice(node: NodeView) -> Iterable[EntryUse]:
    count = _vector_length(node)
    starts, ends = integer_operand(node, 1, "starts"), integer_operand(node, 2, "ends")
    if not (count and starts and ends and integer_operand(node, 4) in ([], [1])):
        return ()
    return _copies_of(count, range(count)[starts[0] : ends[0]])


def _concat(node: NodeView) -> Iterator[EntryUse]:
    if not _entry_count(node.outputs[0]) or len(node.outputs[0].shape or ()) != 1:
        return
    target = 0
    for slot, info in enumerate(node.inputs):
        for position in range(_entry_count(info)):
            yield EntryUse(slot, position, "copies", target)
            target += 1


def _operand_entries(node: NodeView, slot: int) -> list[object]:
    """List an operand's entry for each entry of the output, or nothing if they are unknown."""
    info, count = node.input(slot), _entry_count(node.outputs[0])
    if not info or info.content is None or info.content.size not in (1, count):
        return []
    return list(np.broadcast_to(info.content.ravel(), count).tolist())


def _equal(node: NodeView) -> Iterator[EntryUse]:
    """List comparisons with a negative number, which no length equals. Exporters make them before Expand."""
    for slot in (0, 1):
        if _entry_count(node.input(slot)) == _entry_count(node.outputs[0]):
            for position, other in enumerate(_operand_entries(node, 1 - slot)):
                if isinstance(other, int) and other < 0:
                    yield EntryUse(slot, position, "ignores")


def _where(node: NodeView) -> Iterator[EntryUse]:
    for slot, chosen_if in ((1, True), (2, False)):
        if _entry_count(node.input(slot)) == _entry_count(node.outputs[0]):
            for position, condition in enumerate(_operand_entries(node, 0)):
                use = "copies" if condition == chosen_if else "ignores"
                yield EntryUse(slot, position, use, target=position)


def _sizes_of_axes(node: NodeView, slot: int) -> Iterator[EntryUse]:
    """List the uses of an operand whose entries are the lengths of the last axes of the output."""
    info, shape = node.input(slot), node.outputs[0].shape
    if not info or shape is None:
        return
    count = _entry_count(info)
    for position, entry in enumerate((info.entries() or [None] * count)[:count]):
        axis = len(shape) - count + position
        yield EntryUse(slot, position, "sizes", axis)
        if isinstance(entry, int) and entry > 1:
            yield EntryUse(slot, position, "fixes", axis)


def _reshape(node: NodeView) -> Iterable[EntryUse]:
    return [*_unchanged(node), *_sizes_of_axes(node, slot=1)]


def _tile(node: NodeView) -> Iterable[EntryUse]:
    """List the numbers of repeats that are lengths, because the input has one element on that axis."""
    source = shape_at(node, 0) or ()
    return [
        use for use in _sizes_of_axes(node, slot=1) if use.target < len(source) and source[use.target] == 1
    ]


_FINDERS: Mapping[str, Callable[[NodeView], Iterable[EntryUse]]] = {
    **dict.fromkeys(["Cast", "CastLike", "Flatten", "Identity", "Squeeze", "Unsqueeze"], _unchanged),
    "Concat": _concat,
    "ConstantOfShape": lambda node: _sizes_of_axes(node, slot=0),
    "Equal": _equal,
    "Expand": lambda node: _sizes_of_axes(node, slot=1),
    "Gather": _gather,
    "Reshape": _reshape,
    "Resize": lambda node: () if "axes" in node.attributes else _sizes_of_axes(node, slot=3),
    "Shape": _shape,
    "Size": _size,
    "Slice": _slice,
    "Tile": _tile,
    "Where": _where,
}
