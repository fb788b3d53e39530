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
    function_of,
    interval,
    larger,
    most,
    product,
    smaller,
)
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.formats.onnx.shapes.groups import WINDOWED
from pyanalyzer.formats.onnx.shapes.reshape import reshaped

Shapes = Sequence[Sequence[Dim] | None] | None
LARGEST_INTEGERS = (2**31 - 1, 2**63 - 1)
"""ONNX Runtime takes a Slice that ends at one of these to run all the way, in either direction."""
_LONGEST = 2**62
"""No axis that holds elements is this long, so a Slice to here or beyond runs to the end."""


def shape_at(node: NodeView, slot: int) -> tuple[Dim, ...] | None:
    info = node.input(slot)
    return info.shape if info else None


def operand(node: NodeView, slot: int, attribute: str = "") -> list[Any] | None:
    """The numbers that a node takes as an input, or in older opsets as an attribute. Empty if absent."""
    if attribute in node.attributes:
        value = node.attributes[attribute]
        return list(value) if isinstance(value, list) else [value]
    info = node.input(slot)
    if info and info.content is None and info.size is not None and info.size <= 64 and "int" in info.dtype:
        return [Unknown(*info.range) for _ in range(info.size)]
    return info.entries() if info else []


def plain_operand(node: NodeView, slot: int, attribute: str = "") -> list[int] | None:
    entries = operand(node, slot, attribute)
    return entries if entries is not None and all(isinstance(each, int) for each in entries) else None


def _reshape(node: NodeView) -> Shapes:
    source, target = shape_at(node, 0), operand(node, 1, "shape")
    if target is None:
        return None
    return [reshaped(node, source, target)]


def _expand(node: NodeView) -> Shapes:
    source, target = shape_at(node, 0), operand(node, 1)
    return None if source is None or target is None else [broadcast(source, tuple(target))]


def _range(node: NodeView) -> Shapes:
    start, limit, step = ((operand(node, slot) or [Unknown(-inf)])[0] for slot in range(3))
    if isinstance(start, float) and isinstance(step, float) and step > 0 and (end := node.input(1)):
        count = (end.range[1] - start) / step
        return (
            [[Unknown(0, max(floor(count) + 1, 0))]] if isfinite(count) else None
        )  # a step spare for rounding
    if not isinstance(step, int) or not step or isinstance(start, float) or isinstance(limit, float):
        return None
    return [[_steps(limit - start if step > 0 else start - limit, abs(step))]]


def _steps(distance: Dim, step: int) -> Dim:
    return (larger(distance, 0) + (step - 1)) // step


def _slice(node: NodeView) -> Shapes:
    source, starts, ends = shape_at(node, 0), operand(node, 1, "starts"), operand(node, 2, "ends")
    axes, steps = plain_operand(node, 3, "axes"), operand(node, 4)
    if source is None:
        return None
    if axes is None or starts is None or ends is None or steps is None:
        return [[Unknown(0, most(dim)) for dim in source]]
    dims = list(source)
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        dims[axis] = _sliced(source[axis], start, end, step)
    return [dims]


def _sliced(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    def place(index: Dim) -> Dim | None:
        low, high = interval(index)
        if low >= _LONGEST and not isinstance(size, int):
            return size
        return smaller(index, size) if low >= 0 else larger(index + size, 0) if high < 0 else None

    first, last = place(start), place(end)
    if step == -1 and (start == -1 or interval(start)[0] >= _LONGEST) and most(end) <= -_LONGEST:
        return size
    is_disputed = end in LARGEST_INTEGERS and most(end) < min(most(size), _LONGEST)
    if not isinstance(step, int) or step < 0 or first is None or last is None or is_disputed:
        return function_of([size, start, end, step], 0, most(size))
    length = _steps(last - first, step)
    return (
        function_of([size, start, end], 0, min(most(length), most(size)))
        if isinstance(length, Unknown)
        else length
    )


def _tile(node: NodeView) -> Shapes:
    source, repeats = shape_at(node, 0), operand(node, 1)
    return (
        None if source is None or repeats is None else [[a * b for a, b in zip(source, repeats, strict=True)]]
    )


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
        each = whole // parts
        is_even = each * parts == whole
        sizes = [each if is_even else function_of([whole], 0, most(whole)) for _ in range(parts)]
        if isinstance(whole, int) and not is_even:  # the schema knows how that is shared out
            return None
    return [(*source[:axis], size, *source[axis + 1 :]) for size in sizes]


def einsum(node: NodeView) -> tuple[Dim, ...] | None:
    """Operands broadcast, where the schema takes each size from the first one that has it."""
    terms, arrow, result = node.attributes["equation"].replace(" ", "").partition("->")
    sizes: dict[str, tuple[Dim, ...]] = {}
    for slot, term in enumerate(terms.replace("...", ".").split(",")):
        if (shape := shape_at(node, slot)) is None:
            return None
        start = 0
        for label in term:
            end = start + (len(shape) - len(term) + 1 if label == "." else 1)
            sizes[label], start = broadcast(sizes.get(label, ()), shape[start:end]), end
    if not arrow:
        result = "." + "".join(sorted(label for label in sizes if label != "." and terms.count(label) == 1))
    return tuple(dim for label in result.replace("...", ".") for dim in sizes.get(label, ()))


def _flatten(node: NodeView) -> Shapes:
    source, axis = shape_at(node, 0), node.attributes.get("axis", 1)
    return None if source is None else [[product(source[:axis]), product(source[axis:])]]


def _pad(node: NodeView) -> Shapes:
    source, pads, axes = shape_at(node, 0), operand(node, 1, "pads"), plain_operand(node, 3)
    if source is None or not pads or axes is None:
        return None
    dims = list(source)
    for axis, before, after in zip(axes or range(len(source)), pads, pads[len(pads) // 2 :], strict=False):
        dims[axis] += before + after
    return [dims]


def scales_of(node: NodeView) -> list[Any] | None:
    return operand(node, min(len(node.inputs), 3) - 1, "scales")


def _resize(node: NodeView) -> Shapes:
    source, sizes, attributes = shape_at(node, 0), operand(node, 3), node.attributes
    if "axes" in attributes or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    scales = scales_of(node)
    if sizes or source is None or not scales:
        return [sizes] if sizes else None
    is_cropped = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    return [
        [
            dim * int(scale) if scale == int(scale) and not is_cropped else Unknown()
            for dim, scale in zip(source, scales, strict=True)
        ]
    ]


def _top_k(node: NodeView) -> Shapes:
    source, k = shape_at(node, 0), operand(node, 1, "k")
    if source is None:
        return None
    dims, axis = list(source), node.attributes.get("axis", -1)
    count = k[0] if k else Unknown()
    dims[axis] = count if most(count) <= most(source[axis]) else function_of([count], 0, most(source[axis]))
    return [dims, dims]


def _picked(at_most: Dim) -> Unknown:
    return Unknown(0, most(at_most), on_data=True)


def _non_zero(node: NodeView) -> Shapes:
    source = shape_at(node, 0)
    return [[len(source), _picked(product(source))]] if source else None


def _along_axis_or_flat(node: NodeView) -> tuple[list[Dim], int] | None:
    source, axis = shape_at(node, 0), node.attributes.get("axis")
    return None if source is None else ([product(source)], 0) if axis is None else (list(source), axis)


def _compress(node: NodeView) -> Shapes:
    if (found := _along_axis_or_flat(node)) is None:
        return None
    dims, axis = found
    dims[axis] = _picked(smaller(dims[axis], product(shape_at(node, 1) or [Unknown()])))
    return [dims]


def _unique(node: NodeView) -> Shapes:
    if (found := _along_axis_or_flat(node)) is None:
        return None
    dims, axis = found
    whole, dims[axis] = dims[axis], _picked(dims[axis])
    return [dims, [dims[axis]], [whole], [dims[axis]]]


def _non_max_suppression(node: NodeView) -> Shapes:
    batches, classes, boxes = shape_at(node, 1) or [Unknown()] * 3
    per_class = operand(node, 2)
    return [[_picked(batches * classes * smaller(boxes, larger(per_class[0], 0) if per_class else boxes)), 3]]


def windows(node: NodeView) -> list[tuple[int, int, int, int]] | None:
    """Per spatial axis: the window's size with its dilation, the stride, and the padding at each end."""
    attributes, weights = node.attributes, shape_at(node, 3 if node.op == "QLinearConv" else 1)
    kernel = attributes.get("kernel_shape") or (weights or ())[2:]
    if not kernel or not all(isinstance(size, int) for size in kernel):
        return None
    ones = [1] * len(kernel)
    sizes = [
        (size - 1) * dilation + 1
        for size, dilation in zip(kernel, attributes.get("dilations", ones), strict=True)
    ]
    strides, pads = attributes.get("strides", ones), attributes.get("pads", [0] * 2 * len(kernel))
    if (mode := attributes.get("auto_pad", "")).startswith("SAME"):
        if strides != ones:  # the padding then depends on the size
            return None
        if node.op.endswith("Pool") and sizes != list(kernel):  # runtimes differ on that padding
            return None
        halves = [(size - 1) // 2 for size in sizes], [size // 2 for size in sizes]
        pads = [*halves[mode == "SAME_LOWER"], *halves[mode != "SAME_LOWER"]]
    return list(zip(sizes, strides, pads, pads[len(kernel) :], strict=False))


def _windowed(node: NodeView) -> Shapes:
    source, found = shape_at(node, 0), windows(node)
    if source is None or found is None:
        return None
    pairs = zip(source[2:], found, strict=True)
    dims = [
        dim + (before + after - size + 1) if stride == 1 else Unknown()
        for dim, (size, stride, before, after) in pairs
    ]
    return [[Unknown(), Unknown(), *dims]] * 2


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
