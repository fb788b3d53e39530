"""Along which axes an operator can work in parts. The file states every shape, so none is inferred."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from pyanalyzer.analyses.shapes.common_splits import (
    all_axes,
    broadcast_splits,
    growing_split,
    reduced_splits,
    reshaped_splits,
    shrinking_split,
)
from pyanalyzer.analyses.shapes.functions import Function, NodeView, Split
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.core.model import Model
from pyanalyzer.formats.tflite.facts import TfliteFacts
from pyanalyzer.formats.tflite.operands import Operands
from pyanalyzer.formats.tflite.windows import POOLS, WINDOWED, axis_windows

Finder = Callable[[NodeView, Operands], Iterable[Split]]
_MOST_RANK = 5
"""The most axes that SLICE and PAD take."""
_BY_BATCH = Split(axis=0, inputs={0: 0})
_WEIGHTED = ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class TfliteShapeFunctions(ShapeFunctions):
    """Takes the shapes from the file, and adds the splits."""

    def __init__(self, model: Model, facts: TfliteFacts) -> None:
        super().__init__(model)
        self._facts = facts

    def functions(self, op: str) -> Mapping[tuple[str, str], Function]:
        return {("slice", "operator"): self._find_splits} if op in _FINDERS else {}

    def _find_splits(self, node: NodeView) -> list[Split]:
        operands = self._facts.operands(node.id)
        try:
            # A hybrid kernel quantises its input by the range of the whole.
            if node.op in _WEIGHTED and operands.dtype(0) == "float32" != operands.dtype(1):
                return []
            output = operands.output_shape
            splits = [split for split in _FINDERS[node.op](node, operands) if output[split.axis] > 1]
            return [split for split in splits if _can_cut(operands, split)]
        except (LookupError, ZeroDivisionError):  # the runtime refuses an operator with such operands
            return []


def _can_cut(node: Operands, split: Split) -> bool:
    """Say whether stock operators can cut and join the tensors. They cannot divide a list of scales."""
    tensors = [*map(node.tensor, split.inputs), *node.operator.outputs]
    for tensor in map(node.network.tensors.__getitem__, tensors):
        scales = () if tensor["quantization"] is None else tensor["quantization"]["scale"]
        if len(tensor["shape"]) > _MOST_RANK or len(scales) > 1 or tensor["sparsity"] is not None:
            return False
    return bool(split.inputs)


def _pointwise(view: NodeView, node: Operands) -> Iterable[Split]:
    return all_axes(node.shape(0))


def _broadcasting(view: NodeView, node: Operands) -> Iterable[Split]:
    output = node.output_shape
    return broadcast_splits(view, output, slots=range(len(view.inputs)), axes=range(len(output)))


def _windowed(view: NodeView, node: Operands) -> Iterator[Split]:
    yield _BY_BATCH
    if view.op in POOLS:
        yield Split(axis=3, inputs={0: 3})
    windows = axis_windows(node)
    for axis, window in windows.items():
        # A stripe is padded by an operator of its own, and an average would count that padding.
        is_average = view.op in POOLS and view.op != "MAX_POOL_2D"
        if is_average and any(each.before or each.after for each in windows.values()):
            continue
        if window.size == window.stride == 1:
            yield Split(axis, inputs={0: axis})
        else:
            yield Split(axis, inputs={0: axis}, window=(window.size, window.stride, window.before))


def _padding(view: NodeView, node: Operands) -> Iterator[Split]:
    pads = node.integers(1)
    for axis in range(len(node.shape(0))):
        before, after = pads[2 * axis], pads[2 * axis + 1]
        yield Split(axis, inputs={0: axis}, window=(1, 1, before) if before or after else None)


def _concatenation(view: NodeView, node: Operands) -> Iterable[Split]:
    return all_axes(node.output_shape, but=[node.option("axis")], slots=range(len(view.inputs)))


def _transpose(view: NodeView, node: Operands) -> Iterator[Split]:
    for axis, source_axis in enumerate(node.integers(1)):
        yield Split(axis, inputs={0: source_axis % len(node.shape(0))})


def _fully_connected(view: NodeView, node: Operands) -> Iterable[Split]:
    """Split the rows. The operator takes its input as rows of the length that its weights have."""
    source = node.shape(0)
    return reshaped_splits(source[:-1], node.output_shape[:-1]) if source[-1] == node.shape(1)[-1] else ()


def _batch_matmul(view: NodeView, node: Operands) -> Iterator[Split]:
    output, left_rank = node.output_shape, len(node.shape(0))
    yield from broadcast_splits(view, output, slots=(0, 1), axes=range(len(output) - 2))
    yield Split(len(output) - 2, inputs={0: left_rank - 1 if node.option("adj_x") else left_rank - 2})


def _slice(view: NodeView, node: Operands) -> Iterable[Split]:
    """Split the axes that the operator leaves whole."""
    source, output = node.shape(0), node.output_shape
    if not node.integers(1) or not node.integers(2):
        return ()
    if view.op == "STRIDED_SLICE":
        changes_rank = any(map(node.option, ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")))
        if changes_rank or node.option("offset") or set(node.integers(3)) != {1}:
            return ()
    return all_axes(source, but=[axis for axis, size in enumerate(source) if size != output[axis]])


def _resize_nearest(view: NodeView, node: Operands) -> Iterator[Split]:
    yield _BY_BATCH
    yield Split(axis=3, inputs={0: 3})
    for axis in (1, 2):
        factor, rest = divmod(node.output_shape[axis], node.shape(0)[axis])
        # The kernel finds each input with floats, which is exact for a power of two.
        if not node.option("align_corners") and not rest and factor.bit_count() == 1:
            yield growing_split(axis, axis, factor)


def _moving_blocks(view: NodeView, node: Operands) -> Iterator[Split]:
    yield _BY_BATCH
    for axis in (1, 2):
        scaled = growing_split if view.op == "DEPTH_TO_SPACE" else shrinking_split
        yield scaled(axis, axis, node.option("block_size"))


_POINTWISE = """
    ABS CAST CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG QUANTIZE RELU RELU6
    ROUND RSQRT SIN SQRT SQUARE TANH
"""
_BROADCASTING = "ADD ADD_N DIV MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"
_FINDERS: Mapping[str, Finder] = {
    **dict.fromkeys(_POINTWISE.split(), _pointwise),
    **dict.fromkeys(_BROADCASTING.split(), _broadcasting),
    **dict.fromkeys(WINDOWED, _windowed),
    **dict.fromkeys(["PAD", "PADV2"], _padding),
    **dict.fromkeys(["SLICE", "STRIDED_SLICE"], _slice),
    **dict.fromkeys(["DEPTH_TO_SPACE", "SPACE_TO_DEPTH"], _moving_blocks),
    **dict.fromkeys(
        ["L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX"], lambda _, node: all_axes(node.shape(0), but=[-1])
    ),
    **dict.fromkeys(
        ["MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"],
        lambda _, node: reduced_splits(node.shape(0), node.output_shape, node.integers(1)),
    ),
    **dict.fromkeys(
        ["EXPAND_DIMS", "RESHAPE", "SQUEEZE"],
        lambda _, node: reshaped_splits(node.shape(0), node.output_shape),
    ),
    "BATCH_MATMUL": _batch_matmul,
    "CONCATENATION": _concatenation,
    "FULLY_CONNECTED": _fully_connected,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "TRANSPOSE": _transpose,
}
