"""The splits of the fused and the quantised operators that exports of transformers use.

Each finder takes the node, the shape of its first input, and the shape of its first output.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pyanalyzer.analyses.shapes.common_splits import Shape, all_axes, broadcast_splits
from pyanalyzer.analyses.shapes.functions import NodeView, Split
from pyanalyzer.formats.onnx.shapes.operands import shape_at

_MASK_SLOT = 3
_SAME_FOR_EACH_ROW = {
    "kv_num_heads",
    "q_num_heads",
    "qk_matmul_output_mode",
    "scale",
    "softcap",
    "softmax_precision",
}
"""The attributes of Attention whose effect on a query does not depend on its position."""


def quantized_matmul(node: NodeView, left: Shape, output: Shape) -> Iterator[Split]:
    """Split the rows, and the batch axes along which the right factor is repeated."""
    # These slots have the scales and the zero points of the left factor and of the output.
    right_slot, parameter_slots = (3, (1, 2, 6, 7)) if node.op == "QLinearMatMul" else (1, (2,))
    is_per_tensor = all(info.size == 1 for info in map(node.input, parameter_slots) if info)
    if not is_per_tensor or len(left) < 2 or len(shape_at(node, right_slot) or ()) < 2:
        return
    for split in broadcast_splits(node, output, slots=(0, right_slot), axes=range(len(output) - 2)):
        if right_slot not in split.inputs:
            yield split
    yield Split(axis=len(output) - 2, inputs={0: len(left) - 2})


def gelu(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    """Split every axis, but not the last if a bias is added along it."""
    return all_axes(source, but=[-1] if node.input(1) else [])


def skip_norm(node: NodeView, source: Shape, output: Shape) -> Iterable[Split]:
    """Split the batch and the rows of the input and of the skip."""
    return broadcast_splits(node, output, slots=(0, 1), axes=range(len(output) - 1))


def attention(node: NodeView, queries: Shape, output: Shape) -> Iterator[Split]:
    """Split the batch of an Attention that has no cache, and its rows if it treats them all alike."""
    keys, values = shape_at(node, 1), shape_at(node, 2)
    if not keys or not values or node.output_count > 1 or any(node.inputs[_MASK_SLOT + 1 :]):
        return
    row_axis = len(queries) - 2
    # The mask broadcasts to the batch, the heads, the queries and the keys. Only two of those matter here.
    scores = (queries[0], 1, queries[row_axis], 1)
    for mask_split in broadcast_splits(node, scores, slots=[_MASK_SLOT], axes=(0, 2)):
        if mask_split.axis == 0 and queries[0] == keys[0] == values[0]:
            yield Split(axis=0, inputs={0: 0, 1: 0, 2: 0, **mask_split.inputs})
        elif mask_split.axis == 2 and _treats_rows_alike(node):
            yield Split(row_axis, inputs={0: row_axis, **mask_split.inputs})


def _treats_rows_alike(node: NodeView) -> bool:
    others = {name: value for name, value in node.attributes.items() if name not in _SAME_FOR_EACH_ROW}
    return not others.pop("is_causal", 0) and all(
        name.endswith("window_size") and value == -1 for name, value in others.items()
    )


def projecting_attention(node: NodeView, source: Shape, output: Shape) -> Iterator[Split]:
    """Split the batch of onnxruntime's own Attention. It makes its keys from all the rows of its input."""
    if node.output_count > 1 or any(node.inputs[_MASK_SLOT + 1 :]):
        return
    mask = shape_at(node, _MASK_SLOT)
    if node.input(_MASK_SLOT) is None:
        yield Split(axis=0, inputs={0: 0})
    elif mask and mask[0] == source[0]:
        yield Split(axis=0, inputs={0: 0, _MASK_SLOT: 0})
