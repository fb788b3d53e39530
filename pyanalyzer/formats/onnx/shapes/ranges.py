"""Bound the elements of integer tensors. Each function gives a range per output, or None."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import inf

from pyanalyzer.analyses.shapes.dims import Interval, add_intervals, hull, most, multiply_intervals
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.shapes.groups import REARRANGING
from pyanalyzer.formats.onnx.shapes.operands import shape_at
from pyanalyzer.util.dtypes import integer_range

Ranges = Sequence[Interval | None] | None


def _input_range(node: NodeView, slot: int) -> Interval:
    info = node.input(slot)
    return info.range if info else (-inf, inf)


def _input_ranges(node: NodeView, start: int = 0) -> list[Interval]:
    return [_input_range(node, slot) for slot in range(start, len(node.inputs))]


def _negated(a: Interval) -> Interval:
    return -a[1], -a[0]


def _maximum(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def _minimum(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def _clip(node: NodeView) -> Ranges:
    raised = (
        _maximum(_input_range(node, 0), _input_range(node, 1)) if node.input(1) else _input_range(node, 0)
    )
    return [_minimum(raised, _input_range(node, 2)) if node.input(2) else raised]


def _div(node: NodeView) -> Ranges:
    (low, high), (least_divisor, _) = _input_ranges(node)
    if low < 0 or least_divisor <= 0:
        return None
    return [(0, inf if high == inf else high // least_divisor)]


def _mod(node: NodeView) -> Ranges:
    (low, _), (least_divisor, most_divisor) = _input_ranges(node)
    may_be_negative = low < 0 and node.attributes.get("fmod")  # fmod keeps the sign of the dividend
    if least_divisor <= 0 or may_be_negative:
        return None
    return [(0, most_divisor - 1)]


def _sum(node: NodeView) -> Ranges:
    """Bound a sum, which has no more terms than the input has elements."""
    first = node.input(0)
    return [multiply_intervals(_input_range(node, 0), (0, first.most_elements if first else inf))]


def _index_range(node: NodeView, axis: int | None) -> Interval:
    """Bound an index into an axis of the first input, or into any axis for None."""
    shape = shape_at(node, 0)
    if not shape:
        return 0, inf
    dims = shape if axis is None else [shape[axis]]
    longest = max(map(most, dims))
    return 0, max(longest - 1, 0)


def _range(node: NodeView) -> Ranges:
    start, limit, (least_step, _) = _input_ranges(node)
    if least_step <= 0:
        return [hull([start, limit])]
    (least_start, _), (_, most_limit) = start, limit
    return [(least_start, max(most_limit - 1, least_start))]


def _same_as_input(node: NodeView) -> Ranges:
    return [_input_range(node, 0)] * node.output_count


def _reduce_to_extreme(node: NodeView) -> Ranges:
    """Keep the input's range if it has elements. Reducing none gives an end of the dtype."""
    data = node.input(0)
    return [data.range] if data and data.size else None


def _abs(node: NodeView) -> Ranges:
    source = _input_range(node, 0)
    return [_maximum((0, 0), _maximum(source, _negated(source)))]


def _with_closed_range(info: TensorInfo | None) -> TensorInfo | None:
    """Return `info` with the ends of its dtype in place of open ones."""
    dtype_range = integer_range(info.dtype) if info else None
    if info is None or dtype_range is None:
        return info
    low, high = info.range
    return replace(info, content=None, limits=(max(low, dtype_range[0]), min(high, dtype_range[1])))


def _unless_overflow(function: Callable[[NodeView], Ranges]) -> Callable[[NodeView], Ranges]:
    """Wrap a range function so that it says nothing where the result may overflow.

    Such a result can be any number, so one open end can cost the other as well.
    """

    def checked(node: NodeView) -> Ranges:
        dtype_range, first = integer_range(node.outputs[0].dtype), node.input(0)
        if dtype_range is None or first is None or node.outputs[0].content is not None:
            return None
        if integer_range(first.dtype):
            extremes = function(replace(node, inputs=list(map(_with_closed_range, node.inputs))))
            ends = extremes[0] if extremes else None
            if ends is None or ends[0] < dtype_range[0] or ends[1] > dtype_range[1]:
                return None
        return function(node)

    return checked


RANGES: dict[str, Callable[[NodeView], Ranges]] = {
    **dict.fromkeys([*REARRANGING, "Cast", "CastLike", "Compress"], _same_as_input),
    **dict.fromkeys(["ReduceMax", "ReduceMin"], _reduce_to_extreme),
    **dict.fromkeys(["ArgMax", "ArgMin"], lambda node: [_index_range(node, node.attributes.get("axis", 0))]),
    **dict.fromkeys(["CumSum", "ReduceSum"], _sum),
    "Abs": _abs,
    "Add": lambda node: [add_intervals(*_input_ranges(node))],
    "Clip": _clip,
    "Concat": lambda node: [hull(_input_ranges(node))],
    "Div": _div,
    "Max": lambda node: [reduce(_maximum, _input_ranges(node))],
    "Min": lambda node: [reduce(_minimum, _input_ranges(node))],
    "Mod": _mod,
    "Mul": lambda node: [multiply_intervals(*_input_ranges(node))],
    "Neg": lambda node: [_negated(_input_range(node, 0))],
    "NonZero": lambda node: [_index_range(node, axis=None)],
    "Range": _range,
    "Relu": lambda node: [_maximum(_input_range(node, 0), (0, 0))],
    "Shape": lambda node: [(0, inf)],
    "Size": lambda node: [(0, inf)],
    "Sub": lambda node: [add_intervals(_input_range(node, 0), _negated(_input_range(node, 1)))],
    "TopK": lambda node: [_input_range(node, 0), _index_range(node, node.attributes.get("axis", -1))],
    "Unique": lambda node: [_input_range(node, 0)],
    "Where": lambda node: [hull(_input_ranges(node, start=1))],
}
RANGES |= {
    op: _unless_overflow(RANGES[op])
    for op in ("Abs", "Add", "Cast", "CastLike", "CumSum", "Mul", "Neg", "ReduceSum", "Sub")
}
