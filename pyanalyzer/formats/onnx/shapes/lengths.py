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
from pyanalyzer.formats.onnx.shapes.symbolic import plain_operand, shape_at

# A narrower type could change a length.
_WIDE_TYPES = ("int32", "int64", "uint32", "uint64", "float32", "float64")


class EntryUse(NamedTuple):
    """A row of `entry_use`, less the node."""

    slot: int
    position: int
    use: str
    target: int = 0


def entry_uses(node: NodeView) -> Iterable[EntryUse]:
    if node.op not in _FINDERS or not node.outputs or node.outputs[0] is None:
        return ()
    return _FINDERS[node.op](node)


def _count(info: TensorInfo | None) -> int:
    """The number of entries of a tensor that is small enough to hold a shape, and otherwise 0."""
    return info.size if info and info.size and info.size <= MOST_RANK else 0


def _picked(count: int, positions: Iterable[int]) -> Iterator[EntryUse]:
    """The output consists of these of the `count` entries of the first input."""
    picked = list(positions)
    for target, position in enumerate(picked):
        yield EntryUse(0, position, "copies", target)
    for position in range(count):
        if position not in picked:
            yield EntryUse(0, position, "ignores")


def _shape(node: NodeView) -> Iterable[EntryUse]:
    rank = len(shape_at(node, 0) or ())
    return _picked(rank, range(rank)[node.attributes.get("start", 0) : node.attributes.get("end")])


def _size(node: NodeView) -> Iterable[EntryUse]:
    """Size multiplies the lengths, unless there is only one."""
    return _picked(1, [0]) if len(shape_at(node, 0) or ()) == 1 else ()


def _unchanged(node: NodeView) -> Iterable[EntryUse]:
    count = _count(node.input(0))
    return _picked(count, range(count)) if node.outputs[0].dtype in _WIDE_TYPES else ()


def _vector_length(node: NodeView) -> int:
    """The number of entries of the first input if that is a small vector, and otherwise 0."""
    return _count(node.input(0)) if len(shape_at(node, 0) or ()) == 1 else 0


def _gather(node: NodeView) -> Iterable[EntryUse]:
    count = _vector_length(node)
    if not count or not _count(node.input(1)) or (indices := plain_operand(node, 1)) is None:
        return ()
    return _picked(count, [index % count for index in indices])


def _slice(node: NodeView) -> Iterable[EntryUse]:
    count = _vector_length(node)
    starts, ends = plain_operand(node, 1, "starts"), plain_operand(node, 2, "ends")
    if not (count and starts and ends and plain_operand(node, 4) in ([], [1])):
        return ()
    return _picked(count, range(count)[starts[0] : ends[0]])


def _concat(node: NodeView) -> Iterator[EntryUse]:
    if not _count(node.outputs[0]) or len(node.outputs[0].shape or ()) != 1:
        return
    entries = [(slot, position) for slot, info in enumerate(node.inputs) for position in range(_count(info))]
    for target, (slot, position) in enumerate(entries):
        yield EntryUse(slot, position, "copies", target)


def _operand_entries(node: NodeView, slot: int) -> list[object]:
    """The entries of an operand, one for each entry of the output. Empty if they are unknown."""
    info, count = node.input(slot), _count(node.outputs[0])
    if not info or info.content is None or info.content.size not in (1, count):
        return []
    return list(np.broadcast_to(info.content.ravel(), count).tolist())


def _equal(node: NodeView) -> Iterator[EntryUse]:
    """No length is negative. Exporters compare a shape with -1 before they give it to Expand."""
    for slot in (0, 1):
        if _count(node.input(slot)) == _count(node.outputs[0]):
            for position, other in enumerate(_operand_entries(node, 1 - slot)):
                if isinstance(other, int) and other < 0:
                    yield EntryUse(slot, position, "ignores")


def _where(node: NodeView) -> Iterator[EntryUse]:
    for slot, chosen_if in ((1, True), (2, False)):
        if _count(node.input(slot)) == _count(node.outputs[0]):
            for position, condition in enumerate(_operand_entries(node, 0)):
                yield EntryUse(slot, position, "copies" if condition == chosen_if else "ignores", position)


def _sizing(node: NodeView, slot: int) -> Iterator[EntryUse]:
    """The entries at `slot` are the lengths of the last axes of the output."""
    info, shape = node.input(slot), node.outputs[0].shape
    if not info or shape is None:
        return
    count = _count(info)
    for position, entry in enumerate((info.entries() or [None] * count)[:count]):
        axis = len(shape) - count + position
        yield EntryUse(slot, position, "sizes", axis)
        if isinstance(entry, int) and entry > 1:
            yield EntryUse(slot, position, "fixes", axis)


def _reshape(node: NodeView) -> Iterable[EntryUse]:
    return [*_unchanged(node), *_sizing(node, 1)]


def _tile(node: NodeView) -> Iterable[EntryUse]:
    """A number of repeats is a length where the input has one element."""
    source = shape_at(node, 0) or ()
    return [each for each in _sizing(node, 1) if source[each.target : each.target + 1] == (1,)]


_FINDERS: Mapping[str, Callable[[NodeView], Iterable[EntryUse]]] = {
    **dict.fromkeys(["Cast", "CastLike", "Flatten", "Identity", "Squeeze", "Unsqueeze"], _unchanged),
    "Concat": _concat,
    "ConstantOfShape": lambda node: _sizing(node, 0),
    "Equal": _equal,
    "Expand": lambda node: _sizing(node, 1),
    "Gather": _gather,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": _size,
    "Slice": _slice,
    "Tile": _tile,
    "Where": _where,
}
