"""Follow the tensors of a sequence one by one. ONNX's schemas only know what all of them share.

Each handler takes the node and the output that the schema inferred, and returns a better one or None.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, common, sequence_of
from pyanalyzer.formats.onnx.shapes.operands import integer_operand, operand, shape_at

_MOST_ITEMS = 4096


def _items(node: NodeView) -> list[TensorInfo] | None:
    """Copy the tensors of the input sequence, if they are known one by one."""
    sequence = node.input(0)
    return None if sequence is None or sequence.items is None else list(sequence.items)


def _split(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    source, sizes = shape_at(node, 0), operand(node, 1)
    if source is None or sizes is None:
        return None
    axis = node.attributes.get("axis", 0) % len(source)
    if not shape_at(node, 1):  # a scalar, or no operand, gives one length for all parts
        length, step = source[axis], sizes[0] if sizes else 1
        if not isinstance(length, int) or not isinstance(step, int) or not 0 <= length <= step * _MOST_ITEMS:
            return None
        sizes = [min(step, length - start) for start in range(0, length, step)]
    before, after = source[:axis], source[axis + 1 :]
    if node.input(1) or node.attributes.get("keepdims", 1):
        shapes = [(*before, size, *after) for size in sizes]
    else:
        shapes = [(*before, *after) for _ in sizes]
    return sequence_of([TensorInfo(output.dtype, shape) for shape in shapes], output.dtype)


def _at(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    items, position = _items(node), integer_operand(node, 1)
    if not items:
        return None
    return items[position[0]] if position else common(items)


def _insert(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    items, position, inserted = _items(node), integer_operand(node, 2), node.input(1)
    if items == [] and position is None:
        return replace(output, shape=(inserted or output).shape)
    if items is None or position is None or len(items) >= _MOST_ITEMS:
        return None
    items.insert(position[0] if position else len(items), inserted or TensorInfo())
    return sequence_of(items, output.dtype)


def _erase(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    items, position = _items(node), integer_operand(node, 1)
    if items is None or position is None or len(items) >= _MOST_ITEMS:
        return None
    del items[position[0] if position else -1]
    return sequence_of(items, output.dtype)


def _concat(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    shapes: list[Any] = [item.shape for item in _items(node) or ()]
    if not shapes or None in shapes:
        return None
    dims, axis = list(shapes[0]), node.attributes["axis"]
    if node.attributes.get("new_axis"):
        dims.insert(axis % (len(dims) + 1), len(shapes))
    else:
        dims[axis] = sum(shape[axis] for shape in shapes)
    return TensorInfo(output.dtype, tuple(dims))


def _length(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    items = _items(node)
    return None if items is None else TensorInfo("int64", (), np.array(len(items), np.int64))


HANDLERS: dict[str, Callable[[NodeView, TensorInfo], TensorInfo | None]] = {
    "ConcatFromSequence": _concat,
    "SequenceAt": _at,
    "SequenceConstruct": lambda node, output: sequence_of(list(filter(None, node.inputs)), output.dtype),
    "SequenceEmpty": lambda _, output: sequence_of([], output.dtype),
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": _length,
    "SplitToSequence": _split,
}
