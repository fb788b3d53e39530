"""Along which axes a node can work in parts, and how its inputs are cut for that.

Each finder takes the node, the shape of its first input, and the shape of its first output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pyanalyzer.analyses.shapes.common_splits import Shape, all_axes, broadcast_splits, reduced_splits
from pyanalyzer.analyses.shapes.functions import NodeView, Split
from pyanalyzer.formats.onnx.shapes import groups, scaled_splits, transformer_splits
from pyanalyzer.formats.onnx.shapes.node_reader import opset_of
from pyanalyzer.formats.onnx.shapes.operands import integer_operand, shape_at
from pyanalyzer.formats.onnx.windows import WINDOWED, AxisWindow, axis_windows, weight_slot

Finder = Callable[[NodeView, Shape, Shape], Iterable[Split]]
_BY_BATCH = Split(axis=0, inputs={0: 0})
_BY_CHANNEL = Split(axis=1, inputs={0: 1})
_SINGLE_ELEMENT = AxisWindow(size=1, stride=1, pad_before=0, pad_after=0)


def find_splits(node: NodeView) -> list[Split]:
    """List the splits of a node. An axis of size 1 has none."""
    finder, source = finder_of(node.op), shape_at(node, 0)
    if finder is None or source is None or not node.outputs or node.outputs[0].containers:
        return []
    output = node.outputs[0].shape
    can_widen_scalar = groups.is_broadcasting(node.op) or node.op == "Expand"
    if not output or not (source or can_widen_scalar):
        return []
    return [split for split in finder(node, source, output) if output[split.axis] != 1]


def finder_of(op: str) -> Finder | None:
    """Return the function that finds the splits of an operator, if it has one."""
    if groups.is_broadcasting(op):
        return _broadcasting
    if groups.is_elementwise(op):
        return _pointwise
    return _FINDERS.get(op)


def permutation(attributes: Mapping[str, Any], rank: int) -> Iterable[int]:
    """Return, for each axis of a Transpose's output, the axis of the input that it is."""
    return attributes.get("perm") or reversed(range(rank))


def _pointwise(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return all_axes(source)


def _broadcasting(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    if "axis" in node.attributes:  # before opset 7, this aligned the inputs in another way
        return ()
    return broadcast_splits(node, output, slots=range(len(node.inputs)), axes=range(len(output)))


def _repeating(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return broadcast_splits(node, output, slots=[0], axes=range(len(output)))


def _matmul(node: NodeView, left: Shape, output: Shape) -> Iterator[Split]:
    right = shape_at(node, 1)
    if right and len(left) > 1 and len(right) > 1:
        yield from broadcast_splits(node, output, slots=(0, 1), axes=range(len(output) - 2))
        yield Split(axis=len(output) - 2, inputs={0: len(left) - 2})
        yield Split(axis=len(output) - 1, inputs={1: len(right) - 1})
    elif right and len(right) == 1:
        yield from all_axes(left, but=[-1])


def _gemm(node: NodeView, left: Shape, output: Shape) -> Iterator[Split]:
    if len(output) != 2:  # newer schemas accept a vector, whose product has no rows
        return
    rows_of_left = {0: node.attributes.get("transA", 0)}
    columns_of_right = {1: 1 - node.attributes.get("transB", 0)}
    for bias_split in broadcast_splits(node, output, slots=[2], axes=(0, 1)):
        factor_cut = rows_of_left if bias_split.axis == 0 else columns_of_right
        yield Split(bias_split.axis, {**factor_cut, **bias_split.inputs})


def _windowed(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    if node.output_count > 1:  # MaxPool's indices count from the start of the whole input
        return
    yield _BY_BATCH
    if "Pool" in node.op:
        yield _BY_CHANNEL
    elif node.op == "Conv" and node.attributes.get("group", 1) == 1:
        yield Split(axis=1, inputs={slot: 0 for slot in (1, 2) if node.input(slot)})  # weights and bias
    weights = shape_at(node, weight_slot(node.op))
    for axis, window in enumerate(axis_windows(node.op, node.attributes, weights, source) or (), start=2):
        if window == _SINGLE_ELEMENT:
            yield Split(axis, inputs={0: axis})
        else:
            yield Split(axis, inputs={0: axis}, window=(window.size, window.stride, window.pad_before))


def _reducing(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    axes = [node.attributes.get("axis", 0)] if node.op.startswith("Arg") else integer_operand(node, 1, "axes")
    if axes is None:
        return ()
    if not axes:
        return all_axes(source) if node.attributes.get("noop_with_empty_axes") else ()
    return reduced_splits(source, output, axes)


def _softmax(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    if opset_of(node) < 13:  # it then flattens all axes from `axis` on
        first = node.attributes.get("axis", 1) % len(source)
        return all_axes(source, but=range(first, len(source)))
    return all_axes(source, but=[node.attributes.get("axis", -1)])


def _layer_norm(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    first_normalized = node.attributes.get("axis", -1) % len(source)
    return broadcast_splits(node, output, slots=range(len(node.inputs)), axes=range(first_normalized))


def _batch_norm(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    if node.output_count > 1 or node.attributes.get("training_mode") or not node.attributes.get("spatial", 1):
        return ()
    # The scale, the bias, the mean and the variance have one entry per channel.
    return [*all_axes(source, but=[1]), Split(axis=1, inputs={0: 1, 1: 0, 2: 0, 3: 0, 4: 0})]


def _instance_norm(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return [_BY_BATCH, Split(axis=1, inputs={0: 1, 1: 0, 2: 0})]


def _transpose(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    for axis, source_axis in enumerate(permutation(node.attributes, len(source))):
        yield Split(axis, inputs={0: source_axis})


def _gather(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split every axis. The axes of the indices stand in the output in place of the gathered one."""
    gathered = node.attributes.get("axis", 0) % len(source)
    index_rank = len(output) - len(source) + 1
    for axis in range(len(output)):
        if axis < gathered:
            yield Split(axis, inputs={0: axis})
        elif axis < gathered + index_rank:
            yield Split(axis, inputs={1: axis - gathered})
        else:
            yield Split(axis, inputs={0: axis - index_rank + 1})


def _slice(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    """Split the axes that the node leaves as they are."""
    axes, starts_shape = integer_operand(node, 3, "axes"), shape_at(node, 1)
    count = starts_shape[0] if starts_shape else len(node.attributes.get("starts", ()))
    if axes is None or not isinstance(count, int):
        return ()
    steps = integer_operand(node, 4)
    has_unit_steps = all(step == 1 for step in steps) if steps else node.input(4) is None
    changed = [axis for axis in axes or range(count) if not has_unit_steps or source[axis] != output[axis]]
    return all_axes(source, but=changed)


def _concat(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return all_axes(source, but=[node.attributes.get("axis", 1)], slots=range(len(node.inputs)))


def _constant_of_shape(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    return [Split(axis, inputs={}) for axis in range(len(output))]


def _dropout(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    """Split every axis, unless the node may be in training mode."""
    if opset_of(node) < 7 and not node.attributes.get("is_test"):
        return ()
    training_mode = node.input(2)
    return all_axes(source) if training_mode is None or training_mode.entries() == [False] else ()


def _quantizing(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    scale = node.input(1)
    if not scale or node.attributes.get("block_size"):
        return ()
    return all_axes(source, but=[] if scale.size == 1 else [node.attributes.get("axis", 1)])


_FINDERS: Mapping[str, Finder] = {
    **dict.fromkeys(WINDOWED, _windowed),
    **dict.fromkeys([*groups.REDUCING, "ArgMax", "ArgMin"], _reducing),
    **dict.fromkeys(["Softmax", "LogSoftmax", "Hardmax"], _softmax),
    **dict.fromkeys(["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"], _layer_norm),
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], scaled_splits.reshaping),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], _quantizing),
    **dict.fromkeys(["Expand", "Tile"], _repeating),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], lambda *_: [_BY_BATCH, _BY_CHANNEL]),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], scaled_splits.moving_blocks),
    **dict.fromkeys(["Resize", "Upsample"], scaled_splits.resizing),
    **dict.fromkeys(["MatMulInteger", "QLinearMatMul"], transformer_splits.quantized_matmul),
    "Attention": transformer_splits.attention,
    "BatchNormalization": _batch_norm,
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "ConvTranspose": scaled_splits.transposed_convolution,
    "Dropout": _dropout,
    "Gather": _gather,
    "Gemm": _gemm,
    "GroupNormalization": lambda *_: [_BY_BATCH],
    "InstanceNormalization": _instance_norm,
    "LRN": lambda node, source, _: all_axes(source, but=[1]),
    "LpNormalization": lambda node, source, _: all_axes(source, but=[node.attributes.get("axis", -1)]),
    "MatMul": _matmul,
    "Pad": scaled_splits.padding,
    "Slice": _slice,
    "Split": lambda node, source, _: all_axes(source, but=[node.attributes.get("axis", 0)]),
    "Transpose": _transpose,
    "com.microsoft.Attention": transformer_splits.projecting_attention,
    "com.microsoft.BiasGelu": transformer_splits.gelu,
    "com.microsoft.FastGelu": transformer_splits.gelu,
    "com.microsoft.Gelu": _pointwise,
    "com.microsoft.MatMulNBits": lambda node, source, _: all_axes(source, but=[-1]),
    "com.microsoft.QuickGelu": _pointwise,
    "com.microsoft.SkipLayerNormalization": transformer_splits.skip_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": transformer_splits.skip_norm,
}
