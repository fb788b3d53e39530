"""The splits of the operators that resize or pad an axis, or that merge it with others.

Each finder takes the node, the shape of its first input, and the shape of its first output.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyanalyzer.analyses.shapes.common_splits import Shape, growing_split, reshaped_splits, shrinking_split
from pyanalyzer.analyses.shapes.dims import Dim
from pyanalyzer.analyses.shapes.functions import NodeView, Split
from pyanalyzer.formats.onnx.shapes.operands import integer_operand, resize_scales, shape_at

_SHIFTABLE_COORDINATES = ("asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
"""In these modes of Resize, an output's place does not depend on the length of the axis."""
_NEIGHBOURS = {"nearest": 1, "linear": 1, "cubic": 2}
"""How many inputs to either side an output can depend on."""


def reshaping(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split the axes that an operator keeps, merges or divides."""
    if node.op == "Reshape" and node.input(1) is None:  # before opset 5, the shape was an attribute
        return
    target = node.input(1) if node.op == "Reshape" else None
    copying = {axis for axis, entry in enumerate((target and target.entries()) or ()) if entry == 0}
    for split in reshaped_splits(source, output):
        # A 0 must not copy a length between the cut axis and another.
        if split.axis == split.inputs[0] or copying.isdisjoint((split.axis, split.inputs[0])):
            yield split


def transposed_convolution(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split the batch, and each spatial axis whose padding removes only outputs that lack some input."""
    yield Split(axis=0, inputs={0: 0})
    attributes = node.attributes
    kernel = attributes.get("kernel_shape") or (shape_at(node, 1) or ())[2:]
    if "output_shape" in attributes or attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return
    ones, zeros = [1] * len(kernel), [0] * len(kernel)
    pads = attributes.get("pads", zeros * 2)
    for index, length in enumerate(kernel):
        if not isinstance(length, int):
            continue
        stride = attributes.get("strides", ones)[index]
        overlap = (length - 1) * attributes.get("dilations", ones)[index] + 1 - stride
        before, after = (
            pads[index],
            pads[index + len(kernel)] - attributes.get("output_padding", zeros)[index],
        )
        if stride == 1:  # with a longer kernel, a part would need other padding
            if overlap == before == after == 0:
                yield Split(index + 2, inputs={0: index + 2})
        elif 0 <= before <= overlap and after <= overlap:
            yield growing_split(index + 2, index + 2, stride, size=overlap + 1, pad=overlap - before)


def resizing(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split the axes that keep their length, and those that grow by a whole factor."""
    attributes = node.attributes
    is_old = node.op == "Upsample" or len(node.inputs) < 3
    coordinates = attributes.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    mode, scales = attributes.get("mode", "nearest"), resize_scales(node)
    is_plain = "axes" not in attributes and attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    if not is_plain or mode not in _NEIGHBOURS or scales is None:
        return
    rounding = attributes.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    only_repeats = (
        mode == "nearest" and (rounding == "floor") == (coordinates == "asymmetric") and rounding != "ceil"
    )
    for axis, (length, new_length) in enumerate(zip(source, output, strict=True)):
        factor = _whole_factor(length, new_length)
        if factor is None or (scales and scales[axis] != factor):
            continue
        if factor == 1 and coordinates in (*_SHIFTABLE_COORDINATES, "align_corners"):
            yield Split(axis, inputs={0: axis})
        elif factor > 1 and coordinates in _SHIFTABLE_COORDINATES:
            # For other factors, rounding decides which input is nearest to an output between two.
            if mode == "nearest" and factor.bit_count() > 1 and not only_repeats:
                continue
            reach = 0 if only_repeats else _NEIGHBOURS[mode] * factor
            yield growing_split(axis, axis, factor, size=2 * reach + 1, pad=reach)


def _whole_factor(length: Dim, new_length: Dim) -> int | None:
    if length == new_length:
        return 1
    if isinstance(length, int) and isinstance(new_length, int) and length and new_length % length == 0:
        return new_length // length
    return None


def padding(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split the axes that are not padded, and those that are padded with a constant."""
    pads = integer_operand(node, 1, "pads")
    if not pads or len(pads) != 2 * len(source) or node.input(3):
        return
    for axis in range(len(source)):
        before, after = pads[axis], pads[axis + len(source)]
        if before == after == 0:
            yield Split(axis, inputs={0: axis})
        elif node.attributes.get("mode", "constant") == "constant" and min(pads) >= 0 and len(pads) <= 16:
            yield Split(axis, inputs={0: axis}, window=(1, 1, before))


def moving_blocks(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split the batch and the spatial axes of a DepthToSpace or a SpaceToDepth."""
    yield Split(axis=0, inputs={0: 0})
    block = node.attributes["blocksize"]
    for axis in (2, 3):
        if node.op == "DepthToSpace":
            yield growing_split(axis, axis, block)
        else:
            yield shrinking_split(axis, axis, block)
