"""Sizes on which ONNX's schemas and ONNX Runtime disagree. Either may be real, so those are only bounded.

Each function gives ONNX Runtime's sizes, by axis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np

from pyanalyzer.inference.dims import Cause, Dim, Unknown
from pyanalyzer.inference.functions import NodeView
from pyanalyzer.inference.info import Info
from pyanalyzer.inference.onnx.shapes import operand, scales_of, shape_at, windows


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
    """With ceil_mode it drops a last window that starts past the input, as the schemas do from opset 22."""
    attributes, source = node.attributes, (shape_at(node, 0) or ())[2:]
    sizes: dict[int, int] = {}
    for at, dim in enumerate(source if attributes.get("ceil_mode") else ()):
        if not isinstance(dim, int):
            continue
        if attributes.get("auto_pad", "").startswith("SAME"):
            sizes[at + 2] = _rounded_up(dim, attributes.get("strides", [1] * len(source))[at])
        elif found := windows(node):
            size, stride, before, after = found[at]
            padded = dim + before + after
            sizes[at + 2] = min(_rounded_up(padded - size, stride) + 1, _rounded_up(dim + before, stride))
    return sizes


def _rounded_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


_RUNTIME_SIZES: dict[str, Callable[[NodeView], dict[int, int]]] = {
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], _pool),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "NonZero": lambda node: {0: 1} if shape_at(node, 0) == () else {},
    "Range": _range,
}


def opened(node: NodeView, outputs: list[Info]) -> list[Info]:
    """`outputs`, with each disputed size as the interval between the two opinions."""
    if node.op not in _RUNTIME_SIZES:
        return outputs
    sizes = _RUNTIME_SIZES[node.op](node)

    def either(axis: int, dim: Dim) -> Dim:
        if not isinstance(dim, int) or (other := sizes.get(axis, dim)) == dim:
            return dim
        return Unknown(min(dim, other), max(dim, other), frozenset([Cause("disputed", node.id)]))

    return [
        replace(output, shape=output.shape and tuple(either(*each) for each in enumerate(output.shape)))
        for output in outputs
    ]
