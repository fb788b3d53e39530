"""Shapes of ONNX Runtime's common contrib operators, which the onnx package has no schemas for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyanalyzer.analyses.shapes.dims import Dim, Unknown, broadcast, most
from pyanalyzer.analyses.shapes.functions import Function, NodeView
from pyanalyzer.analyses.shapes.passes import Follows
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.shapes.symbolic import operand, windows
from pyanalyzer.formats.onnx.value_types import dtype_name


class _UnknownInputError(Exception):
    pass


def _shape(node: NodeView, slot: int) -> tuple[Dim, ...]:
    info = node.input(slot)
    if info is None or info.shape is None:
        raise _UnknownInputError
    return info.shape


def _like(node: NodeView, slot: int, shape: Sequence[Dim] | None) -> TensorInfo:
    return TensorInfo((node.input(slot) or TensorInfo()).dtype, None if shape is None else tuple(shape))


def _same(node: NodeView) -> list[TensorInfo]:
    return [_like(node, 0, _shape(node, 0))]


def _product(left: Sequence[Dim], right: Sequence[Dim]) -> tuple[Dim, ...]:
    if len(left) < 2 or len(right) < 2:
        return (*left[:-1], *right[:-2], *right[len(right) - 1 :][: len(right) - 1])
    return (*broadcast(tuple(left[:-2]), tuple(right[:-2])), left[-2], right[-1])


def _factor(node: NodeView, slot: int, letter: str) -> list[Dim]:
    dims = list(_shape(node, slot))
    if node.attributes.get(f"transBatch{letter}"):
        dims = [*dims[1:-1], dims[0], dims[-1]]
    return [*dims[:-2], *dims[-2:][::-1]] if node.attributes.get(f"trans{letter}") else dims


def _fused_matmul(node: NodeView) -> list[TensorInfo]:
    return [_like(node, 0, _product(_factor(node, 0, "A"), _factor(node, 1, "B")))]


def _quantized_gemm(node: NodeView) -> list[TensorInfo]:
    shape = _product(_factor(node, 0, "A"), _factor(node, 3, "B"))
    return [_like(node, 8, shape) if node.input(8) else TensorInfo("float32", shape)]


def _convolution(node: NodeView) -> list[TensorInfo] | None:
    is_last, source, attributes = "Nhwc" in node.op, _shape(node, 0), node.attributes
    sizes = source[1:-1] if is_last else source[2:]
    if attributes.get("auto_pad", "").startswith("SAME"):
        strides = attributes.get("strides", [1] * len(sizes))
        dims = [(dim + (stride - 1)) // stride for dim, stride in zip(sizes, strides, strict=True)]
    elif (found := windows(node)) is None or (is_last and "kernel_shape" not in attributes):
        return None
    else:
        pairs = zip(sizes, found, strict=True)
        dims = [(dim + (before + after - size)) // stride + 1 for dim, (size, stride, before, after) in pairs]
    channels = _shape(node, 1)[0]
    return [_like(node, 0, (source[0], *dims, channels) if is_last else (source[0], channels, *dims))]


def _four_bit_product(node: NodeView) -> list[TensorInfo]:
    """The weights are N by K, and are transposed unless transB is 0."""
    width = node.attributes["N" if node.attributes.get("transB", 1) else "K"]
    return [_like(node, 0, (*_shape(node, 0)[:-1], width))]


def _quantized_lstm(node: NodeView) -> list[TensorInfo]:
    length, batch, _ = _shape(node, 0)
    directions = 2 if node.attributes.get("direction") == "bidirectional" else 1
    state = (directions, batch, node.attributes["hidden_size"])
    return [_like(node, 0, (length, *state)), _like(node, 0, state), _like(node, 0, state)]


def _skip_norm(node: NodeView) -> list[TensorInfo]:
    statistics = TensorInfo("float32", (*_shape(node, 0)[:-1], 1))
    return [*_same(node), statistics, statistics, *_same(node)]


def _simplified_norm(node: NodeView) -> list[TensorInfo]:
    source = _shape(node, 0)
    axis = node.attributes.get("axis", -1) % len(source)
    stashed = dtype_name(node.attributes.get("stash_type", 1))
    return [_like(node, 1, source), TensorInfo(stashed, (*source[:axis], *[1] * (len(source) - axis)))]


def _layer_norm(node: NodeView) -> list[TensorInfo]:
    output, statistics = _simplified_norm(node)
    # With no kernel for the stash type, ONNX Runtime runs a body that gives scalars for axis 0.
    is_whole = node.attributes.get("axis", -1) % len(_shape(node, 0)) == 0
    if is_whole and statistics.dtype != "float32" and node.current_pass.departs(node.id, Follows.RUNTIME):
        statistics = TensorInfo(statistics.dtype, ())
    return [output, statistics, statistics]


def _embed_norm(node: NodeView) -> list[TensorInfo]:
    hidden = _like(node, 2, (*_shape(node, 0), _shape(node, 2)[1]))
    return [hidden, TensorInfo("int32", _shape(node, 0)[:1]), hidden]


def _cache(node: NodeView, slot: int, added: Dim) -> TensorInfo:
    """A cache that grows along its last axis but one, unless it is a buffer of fixed size."""
    past = _shape(node, slot)
    is_fixed = node.attributes.get("past_present_share_buffer") or (
        node.op.endswith("MultiHeadAttention") and node.input(8)
    )
    return _like(node, slot, (*past[:-2], past[-2] + (0 if is_fixed else added), past[-1]))


def _attention(node: NodeView) -> list[TensorInfo]:
    is_quantized = node.op.endswith("QAttention")
    batch, length, _ = _shape(node, 0)
    width = node.attributes.get("qkv_hidden_sizes", [_shape(node, 1)[1] // 3])[-1]
    past, heads = 8 if is_quantized else 4, node.attributes["num_heads"]
    output = _like(node, 2 * is_quantized, (batch, length, width))
    if node.input(past):
        return [output, _cache(node, past, length)]
    return [output, TensorInfo(output.dtype, (2, batch, heads, length, width // heads))]


def _multi_head_attention(node: NodeView) -> list[TensorInfo]:
    query, heads = _shape(node, 0), node.attributes["num_heads"]
    value = _shape(node, 2) if node.input(2) else _shape(node, 1) if node.input(1) else query
    width = value[-1] if len(value) == 3 else heads * value[-1]
    output = _like(node, 0, (*query[:2], width))
    if len(value) == 5:  # packed, which leaves no keys and values to hand on
        return [output]
    if len(value) == 4:  # the keys and values are caches already
        caches = [_like(node, 0, _shape(node, slot)) for slot in (1, 2)]
        total = value[2]
    else:
        total = (_cache(node, 6, value[1]).shape or ())[2] if node.input(6) else value[1]
        caches = [_like(node, 0, (query[0], heads, total, size // heads)) for size in (query[-1], width)]
    if node.input(8):  # a buffer of fixed size, of which the data says how much is used
        total = Unknown(0, most(total), on_data=True)
    return [output, *caches, _like(node, 0, (query[0], heads, query[1], total))]


def _group_query_attention(node: NodeView) -> list[TensorInfo]:
    batch, length, width = _shape(node, 0)
    heads, cached = node.attributes["num_heads"], node.attributes["kv_num_heads"]
    size = width // (heads if node.input(1) else heads + 2 * cached)
    past = _shape(node, 3) if node.input(3) else (batch, cached, 0, size)
    # The cache is either grown or written in place, which only the caller's buffers decide.
    added = _shape(node, 1)[1] if node.input(1) else length
    kept = Unknown(0, most(past[2] + added), on_data=True)
    (total,) = operand(node, 6) or [Unknown()]
    present = _like(node, 3 if node.input(3) else 0, (batch, cached, kept, past[3]))
    scores = _like(node, 0, (batch, heads, length, total))
    return [_like(node, 0, (batch, length, heads * size)), present, present, scores]


def _global_pool(node: NodeView) -> list[TensorInfo]:
    source = _shape(node, 0)
    ones = [1] * (len(source) - 2)
    return [
        _like(
            node,
            0,
            (source[0], *ones, source[-1]) if node.attributes.get("channels_last") else (*source[:2], *ones),
        )
    ]


def _quantized_concat(node: NodeView) -> list[TensorInfo]:
    shapes, axis = [_shape(node, slot) for slot in range(2, len(node.inputs), 3)], node.attributes["axis"]
    dims = list(shapes[0])
    dims[axis] = sum(shape[axis] for shape in shapes)
    return [_like(node, 1, dims)]


_RULES: dict[str, Callable[[NodeView], Any]] = {
    **dict.fromkeys(
        [
            "BiasAdd",
            "BiasGelu",
            "BiasSoftmax",
            "FastGelu",
            "Gelu",
            "GroupNorm",
            "Inverse",
            "MoE",
            "QLinearLeakyRelu",
            "QLinearSigmoid",
            "QLinearSoftmax",
            "QMoE",
            "QuickGelu",
            "RotaryEmbedding",
            "Trilu",
        ],
        _same,
    ),
    **dict.fromkeys(["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"], _skip_norm),
    **dict.fromkeys(["FusedGemm", "FusedMatMul", "GemmFastGelu", "TransposeMatMul"], _fused_matmul),
    **dict.fromkeys(["FusedConv", "NhwcConv", "NhwcFusedConv"], _convolution),
    **dict.fromkeys(["Attention", "QAttention"], _attention),
    **dict.fromkeys(
        ["QLinearAdd", "QLinearMul"], lambda n: [_like(n, 0, broadcast(_shape(n, 0), _shape(n, 3)))]
    ),
    "BiasSplitGelu": lambda n: [_like(n, 0, (*_shape(n, 0)[:-1], _shape(n, 0)[-1] // 2))],
    "DequantizeLinear": lambda n: [_like(n, 1, _shape(n, 0))],
    "DynamicQuantizeLSTM": _quantized_lstm,
    "DynamicQuantizeMatMul": lambda n: [_like(n, 0, _product(_shape(n, 0), _shape(n, 1)))],
    "EmbedLayerNormalization": _embed_norm,
    "GroupQueryAttention": _group_query_attention,
    "MatMulBnb4": _four_bit_product,
    "MatMulIntegerToFloat": lambda n: [_like(n, 2, _product(_shape(n, 0), _shape(n, 1)))],
    "MatMulNBits": lambda n: [_like(n, 0, (*_shape(n, 0)[:-1], n.attributes["N"]))],
    "MultiHeadAttention": _multi_head_attention,
    "QGemm": _quantized_gemm,
    "QLinearConcat": _quantized_concat,
    "QLinearGlobalAveragePool": _global_pool,
    "QuantizeLinear": lambda n: [
        _like(n, 2, _shape(n, 0)) if n.input(2) else TensorInfo("uint8", _shape(n, 0))
    ],
}


def _when_ranks_are_known(rule: Callable[[NodeView], Any]) -> Function:
    def function(node: NodeView) -> Any:
        try:
            return rule(node)
        except _UnknownInputError:
            return None

    return function


SHAPES = {f"com.microsoft.{name}": _when_ranks_are_known(rule) for name, rule in _RULES.items()}
SHAPES["SimplifiedLayerNormalization"] = _when_ranks_are_known(_simplified_norm)
SHAPES["LayerNormalization"] = _when_ranks_are_known(_layer_norm)  # before opset 17, which has a schema
