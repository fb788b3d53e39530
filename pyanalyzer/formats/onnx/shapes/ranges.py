"""Ranges of integer tensors. Each function gives one per output, or None."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import inf

from pyanalyzer.analyses.shapes.dims import Interval, add_intervals, hull, most, multiply_intervals
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.shapes.groups import REARRANGING
from pyanalyzer.formats.onnx.shapes.symbolic import shape_at
from pyanalyzer.util.dtypes import integer_range

Ranges = Sequence[Interval | None] | None


def _of(node: NodeView, slot: int) -> Interval:
    info = node.input(slot)
    return info.range if info else (-inf, inf)


def _all(node: NodeView, start: int = 0) -> list[Interval]:
    return [_of(node, slot) for slot in range(start, len(node.inputs))]


def _negated(a: Interval) -> Interval:
    return -a[1], -a[0]


def _highest(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def _lowest(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def _clip(node: NodeView) -> Ranges:
    raised = _highest(_of(node, 0), _of(node, 1)) if node.input(1) else _of(node, 0)
    return [_lowest(raised, _of(node, 2)) if node.input(2) else raised]


def _div(node: NodeView) -> Ranges:
    (low, high), (least, _) = _all(node)
    return [(0, high if high == inf else high // least)] if low >= 0 and least > 0 else None


def _mod(node: NodeView) -> Ranges:
    (low, _), (least, high) = _all(node)
    return [(0, high - 1)] if least > 0 and (low >= 0 or not node.attributes.get("fmod")) else None


def _summed(node: NodeView) -> Ranges:
    """A sum has no more terms than the input has elements."""
    first = node.input(0)
    return [multiply_intervals(_of(node, 0), (0, first.most_elements if first else inf))]


def _index(node: NodeView, axis: int | None) -> Interval:
    shape = shape_at(node, 0)
    return (0, max(max(map(most, shape if axis is None else [shape[axis]])) - 1, 0)) if shape else (0, inf)


def _range(node: NodeView) -> Ranges:
    start, limit, step = _all(node)
    return [(start[0], max(limit[1] - 1, start[0])) if step[0] > 0 else hull([start, limit])]


def _closed(info: TensorInfo | None) -> TensorInfo | None:
    """`info` with the ends of its type in place of open ones."""
    whole = integer_range(info.dtype) if info else None
    if info is None or whole is None:
        return info
    low, high = info.range
    return replace(info, content=None, limits=(max(low, whole[0]), min(high, whole[1])))


def _unless_it_wraps(function: Callable[[NodeView], Ranges]) -> Callable[[NodeView], Ranges]:
    """A result that overflows can be any number, so one open end can cost the other as well."""

    def checked(node: NodeView) -> Ranges:
        whole, first = integer_range(node.outputs[0].dtype), node.input(0)
        if whole is None or first is None or node.outputs[0].content is not None:
            return None
        if integer_range(first.dtype):
            (ends, *_) = function(replace(node, inputs=list(map(_closed, node.inputs)))) or [None]
            if ends is None or ends[0] < whole[0] or ends[1] > whole[1]:
                return None
        return function(node)

    return checked


RANGES: dict[str, Callable[[NodeView], Ranges]] = {
    **dict.fromkeys(
        [*REARRANGING, "Cast", "CastLike", "Compress"], lambda node: [_of(node, 0)] * node.output_count
    ),
    # Reducing nothing gives the lowest or highest number of the type.
    **dict.fromkeys(
        ["ReduceMax", "ReduceMin"],
        lambda node: [_of(node, 0)] if node.inputs[0] and node.inputs[0].size else None,
    ),
    **dict.fromkeys(["ArgMax", "ArgMin"], lambda node: [_index(node, node.attributes.get("axis", 0))]),
    **dict.fromkeys(["CumSum", "ReduceSum"], _summed),
    "Abs": lambda node: [_highest((0, 0), _highest(_of(node, 0), _negated(_of(node, 0))))],
    "Add": lambda node: [add_intervals(*_all(node))],
    "Clip": _clip,
    "Concat": lambda node: [hull(_all(node))],
    "Div": _div,
    "Max": lambda node: [reduce(_highest, _all(node))],
    "Min": lambda node: [reduce(_lowest, _all(node))],
    "Mod": _mod,
    "Mul": lambda node: [multiply_intervals(*_all(node))],
    "Neg": lambda node: [_negated(_of(node, 0))],
    "NonZero": lambda node: [_index(node, None)],
    "Range": _range,
    "Relu": lambda node: [_highest(_of(node, 0), (0, 0))],
    "Shape": lambda node: [(0, inf)],
    "Size": lambda node: [(0, inf)],
    "Sub": lambda node: [add_intervals(_of(node, 0), _negated(_of(node, 1)))],
    "TopK": lambda node: [_of(node, 0), _index(node, node.attributes.get("axis", -1))],
    "Unique": lambda node: [_of(node, 0)],
    "Where": lambda node: [hull(_all(node, 1))],
}
RANGES |= {
    op: _unless_it_wraps(RANGES[op])
    for op in ("Abs", "Add", "Cast", "CastLike", "CumSum", "Mul", "Neg", "ReduceSum", "Sub")
}
