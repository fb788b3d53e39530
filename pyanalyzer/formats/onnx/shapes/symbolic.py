"""Shapes that ONNX's schemas leave unknown once a dim is symbolic or depends on the data.

Each function gives a shape per output, or None. It runs after the schema has accepted the node.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import floor, inf, isfinite
from typing import Any

from pyanalyzer.analyses.shapes.dims import (
    Dim,
    Unknown,
    broadcast,
    divide_up,
    function_of,
    interval,
    larger,
    least,
    most,
    product,
    smaller,
)
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.formats.onnx.shapes.operands import (
    LARGEST_INTEGERS,
    integer_operand,
    operand,
    resize_scales,
    scalar_operand,
    shape_at,
    windows,
)
from pyanalyzer.formats.onnx.shapes.reshape import reshape_dims
from pyanalyzer.formats.onnx.windows import WINDOWED

Shapes = Sequence[Sequence[Dim] | None] | None
_LONGEST = 2**62
"""No axis that holds elements is this long, so a Slice to here or beyond runs to the end."""
_ELLIPSIS = "."
"""Stands for the three dots in an equation, so that every label is one character."""


def _reshape(node: NodeView) -> Shapes:
    source, target = shape_at(node, 0), operand(node, 1, "shape")
    if target is None:
        return None
    return [reshape_dims(node, source, target)]


def _expand(node: NodeView) -> Shapes:
    source, target = shape_at(node, 0), operand(node, 1)
    return None if source is None or target is None else [broadcast(source, tuple(target))]


def _range(node: NodeView) -> Shapes:
    start, limit, step = (scalar_operand(node, slot, default=Unknown(-inf)) for slot in range(3))
    if isinstance(start, float) and isinstance(step, float) and step > 0 and (limit_info := node.input(1)):
        _, highest_limit = limit_info.range
        count = (highest_limit - start) / step
        if not isfinite(count):
            return None
        return [[Unknown(0, max(floor(count) + 1, 0))]]  # with a step to spare for rounding
    if not isinstance(step, int) or not step or isinstance(start, float) or isinstance(limit, float):
        return None
    distance = limit - start if step > 0 else start - limit
    return [[_step_count(distance, abs(step))]]


def _step_count(distance: Dim, step: int) -> Dim:
    count: Dim = divide_up(larger(distance, 0), step)
    return count


def _slice(node: NodeView) -> Shapes:
    source, starts, ends = shape_at(node, 0), operand(node, 1, "starts"), operand(node, 2, "ends")
    axes, steps = integer_operand(node, 3, "axes"), operand(node, 4)
    if source is None:
        return None
    if axes is None or starts is None or ends is None or steps is None:
        return [[Unknown(0, most(dim)) for dim in source]]
    dims = list(source)
    axes = axes or list(range(len(starts)))
    steps = steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        dims[axis] = _slice_length(source[axis], start, end, step)
    return [dims]


def _slice_length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    """Return the number of elements that a Slice takes from an axis of this size."""
    starts_at_last = start == -1 or least(start) >= _LONGEST
    if step == -1 and starts_at_last and most(end) <= -_LONGEST:
        return size
    first, last = _clamp_index(start, size), _clamp_index(end, size)
    is_disputed = end in LARGEST_INTEGERS and most(end) < min(most(size), _LONGEST)
    if not isinstance(step, int) or step < 0 or first is None or last is None or is_disputed:
        return function_of([size, start, end, step], 0, most(size))
    length = _step_count(last - first, step)
    if isinstance(length, Unknown):
        longest = -start if isinstance(start, int) and start < 0 else most(size)
        return function_of([size, start, end], 0, min(most(length), most(size), longest))
    return length


def _clamp_index(index: Dim, size: Dim) -> Dim | None:
    """Turn an index into a position from 0 to `size`. Returns None if its sign is not known."""
    low, high = interval(index)
    if low >= _LONGEST and not isinstance(size, int):
        return size
    if low >= 0:
        return smaller(index, size)
    if high < 0:  # it counts from the end
        return larger(index + size, 0)
    return None


def _tile(node: NodeView) -> Shapes:
    source, repeats = shape_at(node, 0), operand(node, 1)
    if source is None or repeats is None:
        return None
    return [[dim * count for dim, count in zip(source, repeats, strict=True)]]


def _concat(node: NodeView) -> Shapes:
    shapes: list[Any] = [shape_at(node, slot) for slot in range(len(node.inputs))]
    if None in shapes:
        return None
    dims, axis = list(shapes[0]), node.attributes.get("axis", 1)
    dims[axis] = sum(shape[axis] for shape in shapes)
    return [dims]


def _split(node: NodeView) -> Shapes:
    source, sizes = shape_at(node, 0), operand(node, 1, "split")
    if source is None or sizes is None:
        return None
    axis, parts = node.attributes.get("axis", 0) % len(source), node.output_count
    if not sizes:
        whole = source[axis]
        part = whole // parts
        if part * parts == whole:
            sizes = [part] * parts
        elif isinstance(whole, int):  # the schema knows how the remainder is shared out
            return None
        else:
            sizes = [function_of([whole], 0, most(whole)) for _ in range(parts)]
    return [(*source[:axis], size, *source[axis + 1 :]) for size in sizes]


def einsum(node: NodeView) -> tuple[Dim, ...] | None:
    """Return the shape of an Einsum. Operands broadcast, where the schema takes the first one's sizes."""
    equation = node.attributes["equation"].replace(" ", "").replace("...", _ELLIPSIS)
    terms, arrow, result = equation.partition("->")
    dims_of_label: dict[str, tuple[Dim, ...]] = {}
    for slot, term in enumerate(terms.split(",")):
        shape = shape_at(node, slot)
        if shape is None:
            return None
        start = 0
        for label in term:
            axis_count = len(shape) - len(term) + 1 if label == _ELLIPSIS else 1
            dims_of_label[label] = broadcast(dims_of_label.get(label, ()), shape[start : start + axis_count])
            start += axis_count
    if not arrow:
        single_labels = [label for label in dims_of_label if label != _ELLIPSIS and terms.count(label) == 1]
        result = _ELLIPSIS + "".join(sorted(single_labels))
    return tuple(dim for label in result for dim in dims_of_label.get(label, ()))


def _flatten(node: NodeView) -> Shapes:
    source, axis = shape_at(node, 0), node.attributes.get("axis", 1)
    return None if source is None else [[product(source[:axis]), product(source[axis:])]]


def _pad(node: NodeView) -> Shapes:
    source, pads, axes = shape_at(node, 0), operand(node, 1, "pads"), integer_operand(node, 3)
    if source is None or not pads or axes is None:
        return None
    dims = list(source)
    for axis, before, after in zip(axes or range(len(source)), pads, pads[len(pads) // 2 :], strict=False):
        dims[axis] += before + after
    return [dims]


def _resize(node: NodeView) -> Shapes:
    source, sizes, attributes = shape_at(node, 0), operand(node, 3), node.attributes
    if "axes" in attributes or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    scales = resize_scales(node)
    if sizes:
        return [sizes]
    if source is None or not scales:
        return None
    is_cropped = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    dims = [
        dim * int(scale) if scale == int(scale) and not is_cropped else Unknown()
        for dim, scale in zip(source, scales, strict=True)
    ]
    return [dims]


def _top_k(node: NodeView) -> Shapes:
    source, k = shape_at(node, 0), operand(node, 1, "k")
    if source is None:
        return None
    dims, axis = list(source), node.attributes.get("axis", -1)
    count = k[0] if k else Unknown()
    dims[axis] = count if most(count) <= most(source[axis]) else function_of([count], 0, most(source[axis]))
    return [dims, dims]


def _data_dependent(at_most: Dim) -> Unknown:
    return Unknown(0, most(at_most), on_data=True)


def _non_zero(node: NodeView) -> Shapes:
    source = shape_at(node, 0)
    return [[len(source), _data_dependent(product(source))]] if source else None


def _dims_and_axis(node: NodeView) -> tuple[list[Dim], int] | None:
    """Return the input's dims and the axis that the node works on. With no axis, it flattens the input."""
    source, axis = shape_at(node, 0), node.attributes.get("axis")
    if source is None:
        return None
    if axis is None:
        return [product(source)], 0
    return list(source), axis


def _compress(node: NodeView) -> Shapes:
    if (found := _dims_and_axis(node)) is None:
        return None
    dims, axis = found
    dims[axis] = _data_dependent(smaller(dims[axis], product(shape_at(node, 1) or [Unknown()])))
    return [dims]


def _unique(node: NodeView) -> Shapes:
    if (found := _dims_and_axis(node)) is None:
        return None
    dims, axis = found
    length = dims[axis]
    distinct = dims[axis] = _data_dependent(length)
    return [dims, [distinct], [length], [distinct]]  # values, indices, inverse indices and counts


def _non_max_suppression(node: NodeView) -> Shapes:
    batches, classes, boxes = shape_at(node, 1) or [Unknown()] * 3
    limit = scalar_operand(node, 2)
    per_class = boxes if limit is None else smaller(boxes, larger(limit, 0))
    return [[_data_dependent(batches * classes * per_class), 3]]


def _windowed(node: NodeView) -> Shapes:
    """Give the spatial sizes where the stride is 1. The schema knows the batch and the channels."""
    source, axis_windows = shape_at(node, 0), windows(node)
    if source is None or axis_windows is None:
        return None
    dims = [
        window.slack(dim) + 1 if window.stride == 1 else Unknown()
        for dim, window in zip(source[2:], axis_windows, strict=True)
    ]
    shape = [Unknown(), Unknown(), *dims]
    return [shape, shape]  # the second is for the indices of MaxPool


SHAPES: dict[str, Callable[[NodeView], Shapes]] = {
    **dict.fromkeys(WINDOWED, _windowed),
    "Compress": _compress,
    "Concat": _concat,
    "ConstantOfShape": lambda node: [operand(node, 0)],
    "Dropout": lambda node: [shape_at(node, 0)] * 2,
    "Expand": _expand,
    "Flatten": _flatten,
    "NonMaxSuppression": _non_max_suppression,
    "NonZero": _non_zero,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "TopK": _top_k,
    "Unique": _unique,
}
