"""Sizes on which ONNX's schemas and ONNX Runtime disagree. Either may be real, so those are only bounded.

A disputed size becomes the interval between the two. A disputed rank takes another pass of inference.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np

from pyanalyzer.analyses.shapes.dims import Cause, Dim, Unknown, interval
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.passes import Follows
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, sequence_of
from pyanalyzer.formats.onnx.shapes.symbolic import (
    LARGEST_INTEGERS,
    operand,
    plain_operand,
    scales_of,
    shape_at,
    windows,
)


def _resize(node: NodeView) -> dict[int, int]:
    """It multiplies in float32, where 10 * 0.7 is 7 and not just under."""
    source = shape_at(node, 0) or ()
    return {
        axis % len(source): int(np.float32(size) * np.float32(scale))
        for axis, scale in zip(
            node.attributes.get("axes", range(len(source))), scales_of(node) or (), strict=False
        )
        if source and isinstance(size := source[axis], int) and scale != int(scale)
    }


def _range(node: NodeView) -> dict[int, int]:
    """It subtracts in float64."""
    start, limit, step = ((operand(node, slot) or [None])[0] for slot in range(3))
    if isinstance(start, float) and isinstance(limit, float) and isinstance(step, float):
        return {0: max(ceil((limit - start) / step), 0)}
    return {}


def _pool(node: NodeView) -> dict[int, int]:
    """It works out SAME padding as if there were no dilation.

    With ceil_mode it drops a last window that starts past the input, as the schemas do from opset 22.
    """
    attributes, source = node.attributes, (shape_at(node, 0) or ())[2:]
    ones = [1] * len(source)
    sizes: dict[int, int] = {}
    for at, dim in enumerate(source):
        if not isinstance(dim, int):
            continue
        if attributes.get("auto_pad", "").startswith("SAME"):
            stride, dilation = attributes.get("strides", ones)[at], attributes.get("dilations", ones)[at]
            overhang = (attributes["kernel_shape"][at] - 1) * (dilation - 1)
            lost = overhang // stride if attributes.get("ceil_mode") else _rounded_up(overhang, stride)
            sizes[at + 2] = max(_rounded_up(dim, stride) - lost, 0)
        elif attributes.get("ceil_mode") and (found := windows(node)):
            size, stride, before, after = found[at]
            padded = dim + before + after
            sizes[at + 2] = min(_rounded_up(padded - size, stride) + 1, _rounded_up(dim + before, stride))
    return sizes


def _conv_transpose(node: NodeView) -> dict[int, int]:
    """With SAME padding it gives at most input times stride, where the schema adds output_padding."""
    attributes, source = node.attributes, (shape_at(node, 0) or ())[2:]
    kernel = attributes.get("kernel_shape") or (shape_at(node, 1) or ())[2:]
    if not attributes.get("auto_pad", "").startswith("SAME") or "output_shape" in attributes:
        return {}
    ones, zeros = [1] * len(source), [0] * len(source)
    sizes = {}
    for at, (dim, width) in enumerate(zip(source, kernel, strict=False)):
        if isinstance(dim, int) and isinstance(width, int):
            stride, dilation = attributes.get("strides", ones)[at], attributes.get("dilations", ones)[at]
            unpadded = (dim - 1) * stride + (width - 1) * dilation + 1
            sizes[at + 2] = min(unpadded + attributes.get("output_padding", zeros)[at], dim * stride)
    return sizes


def _slice(node: NodeView) -> dict[int, int]:
    """It takes the largest integers to mean "all the way", where the specification clamps them."""
    source = shape_at(node, 0)
    starts, ends, axes, steps = (plain_operand(node, slot) for slot in range(1, 5))
    if not (source and starts and ends and steps) or axes is None:
        return {}
    sizes = {}
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps, strict=True):
        if end in LARGEST_INTEGERS and isinstance(size := source[axis], int):
            first = max(start + size if start < 0 else start, 0)
            length = min(first + 1, size) if step < 0 else max(size - first, 0)
            sizes[axis % len(source)] = _rounded_up(length, abs(step))
    return sizes


def _rounded_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


_RUNTIME_SIZES: dict[str, Callable[[NodeView], dict[int, int]]] = {
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], _pool),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "ConvTranspose": _conv_transpose,
    "NonZero": lambda node: {0: 1} if shape_at(node, 0) == () else {},
    "Range": _range,
    "Slice": _slice,
}
"""ONNX Runtime's sizes, by axis."""


def _squeezed(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    """It takes an empty list of axes as none, and so removes every axis of size 1."""
    source, axes = shape_at(node, 0), node.input(1)
    is_empty = node.attributes.get("axes") == [] or (axes is not None and axes.size == 0)
    if not is_empty or source is None:
        return None
    single = [dim for dim in source if interval(dim)[0] <= 1 <= interval(dim)[1]]
    if not single:
        return None
    if any(dim != 1 for dim in single):
        return TensorInfo(output.dtype)
    return TensorInfo(output.dtype, tuple(dim for dim in source if dim != 1))


def _split_to_sequence(node: NodeView, output: TensorInfo) -> TensorInfo | None:
    """It heeds keepdims = 0 also when `split` is a scalar, and then fails unless that is 1."""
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
    "Squeeze": _squeezed,
}
"""ONNX Runtime's output, where its rank can be another."""


def of_this_pass(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    """`outputs`, or ONNX Runtime's if their rank is disputed and this pass follows it."""
    other = _RUNTIME_RANKS[node.op](node, outputs[0]) if node.op in _RUNTIME_RANKS else None
    if other is not None and node.current_pass.departs(node.id, Follows.RUNTIME):
        return [other]
    return outputs


def opened(node: NodeView, outputs: list[TensorInfo]) -> list[TensorInfo]:
    """`outputs`, with each disputed size as the interval between the two opinions.

    The same list if no size is disputed.
    """
    if node.op not in _RUNTIME_SIZES:
        return outputs
    sizes = _RUNTIME_SIZES[node.op](node)

    def either(axis: int, dim: Dim) -> Dim:
        if not isinstance(dim, int) or (other := sizes.get(axis, dim)) == dim:
            return dim
        return Unknown(min(dim, other), max(dim, other), frozenset([Cause("disputed", node.id)]))

    shapes = [output.shape and tuple(either(*each) for each in enumerate(output.shape)) for output in outputs]
    if shapes == [output.shape for output in outputs]:
        return outputs
    return [replace(output, shape=shape) for output, shape in zip(outputs, shapes, strict=True)]
