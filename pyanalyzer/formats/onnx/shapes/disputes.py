"""Sizes on which ONNX's schemas and ONNX Runtime disagree. Either may be real, so those are only bounded.

A disputed size becomes the interval between the two. A disputed rank takes another pass of inference.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from math import ceil

import numpy as np

from pyanalyzer.analyses.shapes.dims import Cause, Dim, Unknown, divide_up, least, most
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.passes import Semantics
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, sequence_of
from pyanalyzer.formats.onnx.shapes.operands import (
    LARGEST_INTEGERS,
    has_same_padding,
    integer_operand,
    resize_scales,
    scalar_operand,
    shape_at,
    windows,
)


def _resize(node: NodeView) -> dict[int, int]:
    """Multiply in float32, as ONNX Runtime does. There 10 * 0.7 is 7, and not just under."""
    source = shape_at(node, 0)
    if not source:
        return {}
    axes = node.attributes.get("axes", range(len(source)))
    sizes = {}
    for axis, scale in zip(axes, resize_scales(node) or (), strict=False):
        size = source[axis]
        if isinstance(size, int) and scale != int(scale):
            sizes[axis % len(source)] = int(np.float32(size) * np.float32(scale))
    return sizes


def _range(node: NodeView) -> dict[int, int]:
    """Count the elements in float64, as ONNX Runtime does."""
    start, limit, step = (scalar_operand(node, slot) for slot in range(3))
    if isinstance(start, float) and isinstance(limit, float) and isinstance(step, float):
        return {0: max(ceil((limit - start) / step), 0)}
    return {}


def _pool(node: NodeView) -> dict[int, int]:
    """Size a pool as ONNX Runtime does, which works out SAME padding as if there were no dilation.

    With ceil_mode it drops a last window that starts past the input, as the schemas do from opset 22.
    """
    attributes, source = node.attributes, (shape_at(node, 0) or ())[2:]
    ones = [1] * len(source)
    sizes: dict[int, int] = {}
    for index, dim in enumerate(source):
        if not isinstance(dim, int):
            continue
        if has_same_padding(node):
            stride, dilation = (
                attributes.get("strides", ones)[index],
                attributes.get("dilations", ones)[index],
            )
            overhang = (attributes["kernel_shape"][index] - 1) * (dilation - 1)
            lost = overhang // stride if attributes.get("ceil_mode") else divide_up(overhang, stride)
            sizes[index + 2] = max(divide_up(dim, stride) - lost, 0)
        elif attributes.get("ceil_mode") and (axis_windows := windows(node)):
            window = axis_windows[index]
            by_formula = divide_up(window.slack(dim), window.stride) + 1
            starting_inside = divide_up(dim + window.pad_before, window.stride)
            sizes[index + 2] = min(by_formula, starting_inside)
    return sizes


def _conv_transpose(node: NodeView) -> dict[int, int]:
    """Limit the size under SAME padding to input times stride, where the schema adds output_padding."""
    attributes, source = node.attributes, (shape_at(node, 0) or ())[2:]
    kernel = attributes.get("kernel_shape") or (shape_at(node, 1) or ())[2:]
    if not has_same_padding(node) or "output_shape" in attributes:
        return {}
    ones, zeros = [1] * len(source), [0] * len(source)
    sizes = {}
    for index, (dim, width) in enumerate(zip(source, kernel, strict=False)):
        if isinstance(dim, int) and isinstance(width, int):
            stride, dilation = (
                attributes.get("strides", ones)[index],
                attributes.get("dilations", ones)[index],
            )
            unpadded = (dim - 1) * stride + (width - 1) * dilation + 1
            sizes[index + 2] = min(unpadded + attributes.get("output_padding", zeros)[index], dim * stride)
    return sizes


def _slice(node: NodeView) -> dict[int, int]:
    """Take the largest integers to mean "all the way", where the specification clamps them."""
    source = shape_at(node, 0)
    starts, ends, axes, steps = (integer_operand(node, slot) for slot in range(1, 5))
    if not (source and starts and ends and steps) or axes is None:
        return {}
    sizes = {}
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps, strict=True):
        if end in LARGEST_INTEGERS and isinstance(size := source[axis], int):
            first = max(start + size if start < 0 else start, 0)
            length = min(first + 1, size) if step < 0 else max(size - first, 0)
            sizes[axis % len(source)] = divide_up(length, abs(step))
    return sizes


_RUNTIME_SIZES: dict[str, Callable[[NodeView], dict[int, int]]] = {
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], _pool),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "ConvTranspose": _conv_transpose,
    "NonZero": lambda node: {0: 1} if shape_at(node, 0) == () else {},
    "Range": _range,
    "Slice": _slice,
}
"""Each function gives the sizes, by axis, that ONNX Runtime computes for the outputs."""


def _squeeze(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    """Take an empty list of axes as no list, and so remove every axis of size 1."""
    source, axes = shape_at(node, 0), node.input(1)
    is_empty = node.attributes.get("axes") == [] or (axes is not None and axes.size == 0)
    if not is_empty or source is None:
        return None
    may_be_one = [dim for dim in source if least(dim) <= 1 <= most(dim)]
    if not may_be_one:
        return None
    if any(dim != 1 for dim in may_be_one):
        return TensorInfo(output.dtype)
    return TensorInfo(output.dtype, tuple(dim for dim in source if dim != 1))


def _split_to_sequence(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    """Heed keepdims = 0 also when `split` is a scalar. ONNX Runtime then fails unless that is 1."""
    source, split = shape_at(node, 0), node.input(1)
    if node.attributes.get("keepdims", 1) or not source or split is None or split.shape:
        return None
    axis = node.attributes.get("axis", 0) % len(source)
    shape = (*source[:axis], *source[axis + 1 :])
    if output.items is None:
        return replace(output, shape=shape)
    if any(item.shape is None or item.shape[axis] != 1 for item in output.items):
        return None
    return sequence_of([TensorInfo(output.dtype, shape)] * len(output.items), output.dtype)


_RUNTIME_RANKS: dict[str, Callable[[NodeView, TensorInfo], TensorInfo | None]] = {
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
}
"""Each function gives ONNX Runtime's output, if its rank can differ from the schema's."""


def with_rank_of_this_pass(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    """Return `outputs`, or ONNX Runtime's if their rank is disputed and this pass follows the runtime."""
    other = _RUNTIME_RANKS[node.op](node, outputs[0]) if node.op in _RUNTIME_RANKS else None
    if other is not None and node.current_pass.takes_runtime_rank(node.id, Semantics.RUNTIME):
        return [other]
    return outputs


def with_disputed_sizes(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    """Return `outputs` with each disputed size as the interval between the two answers.

    If no size is disputed, the result is the same list.
    """
    if node.op not in _RUNTIME_SIZES:
        return outputs
    sizes = _RUNTIME_SIZES[node.op](node)

    def cover_both(axis: int, dim: Dim) -> Dim:
        if not isinstance(dim, int) or (other := sizes.get(axis, dim)) == dim:
            return dim
        return Unknown(min(dim, other), max(dim, other), frozenset([Cause("disputed", node.id)]))

    shapes = [output.shape and tuple(map(cover_both, count(), output.shape)) for output in outputs]
    if shapes == [output.shape for output in outputs]:
        return outputs
    return [replace(output, shape=shape) for output, shape in zip(outputs, shapes, strict=True)]
