"""Follow the tensors of a sequence one by one. ONNX's schemas only know what all of them share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, common, sequence_of
from pyanalyzer.formats.onnx.shapes.symbolic import operand, plain_operand, shape_at

_MOST_ITEMS = 4096


def _items(node: NodeView) -> list[TensorInfo] | None:
    sequence = node.input(0)
    return None if sequence is None or sequence.items is None else list(sequence.items)


def _split(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    source, sizes = shape_at(node, 0), operand(node, 1)
    if source is None or sizes is None:
        return None
    axis = node.attributes.get("axis", 0) % len(source)
    whole, is_dropped = source[axis], not node.input(1) and not node.attributes.get("keepdims", 1)
    if not shape_at(node, 1):  # one length for all parts
        each = sizes[0] if sizes else 1
        if not isinstance(whole, int) or not isinstance(each, int) or not 0 <= whole <= each * _MOST_ITEMS:
            return None
        sizes = [min(each, whole - start) for start in range(0, whole, each)]
    shapes = [(*source[:axis], *[size] * (not is_dropped), *source[axis + 1 :]) for size in sizes]
    return sequence_of([TensorInfo(output.dtype, shape) for shape in shapes], output.dtype)


def _at(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    items, position = _items(node), plain_operand(node, 1)
    return None if not items else items[position[0]] if position else common(items)


def _edited(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    is_insert = node.op == "SequenceInsert"
    items, position = _items(node), plain_operand(node, 1 + is_insert)
    if items is None or position is None or len(items) >= _MOST_ITEMS:
        return replace(output, shape=(node.inputs[1] or output).shape) if is_insert and items == [] else None
    if is_insert:
        items.insert(position[0] if position else len(items), node.inputs[1] or TensorInfo())
    else:
        del items[position[0] if position else -1]
    return sequence_of(items, output.dtype)


def _concatenated(node: NodeView, output: TensorInfo) -> TensorInfo | None:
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
    "ConcatFromSequence": _concatenated,
    "SequenceAt": _at,
    "SequenceConstruct": lambda node, output: sequence_of(list(filter(None, node.inputs)), output.dtype),
    "SequenceEmpty": lambda _, output: sequence_of([], output.dtype),
    "SequenceErase": _edited,
    "SequenceInsert": _edited,
    "SequenceLength": _length,
    "SplitToSequence": _split,
}
