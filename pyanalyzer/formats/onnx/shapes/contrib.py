"""Shapes of ONNX Runtime's common contrib operators, which the onnx package has no schemas for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyanalyzer.analyses.shapes.dims import Dim, Unknown, broadcast, divide_up, most
from pyanalyzer.analyses.shapes.functions import Function, NodeView
from pyanalyzer.analyses.shapes.passes import Semantics
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.formats.onnx.shapes.operands import has_same_padding, scalar_operand, windows
from pyanalyzer.formats.onnx.value_types import dtype_name


class _UnknownRankError(Exception):
    """An input that a function needs is absent or has no known rank."""


def _shape(node: NodeView, slot: int) -> tuple[Dim, ...]:
    info = node.input(slot)
    if info is None or info.shape is None:
        raise _UnknownRankError
    return info.shape


def _typed_like(node: NodeView, slot: int, shape: Sequence[Dim] | None) -> TensorInfo:
    """Describe an output that has `shape`, and the dtype of the input at `slot`."""
    return TensorInfo((node.input(slot) or TensorInfo()).dtype, None if shape is None else tuple(shape))


def _same_as_input(node: NodeView) -> list[TensorInfo]:
    return [_typed_like(node, 0, _shape(node, 0))]


def _matmul_shape(left: Sequence[Dim], right: Sequence[Dim]) -> tuple[Dim, ...]:
    """Return the shape of a matrix product, in which a vector contributes no axis."""
    if len(right) < 2:
        return tuple(left[:-1])
    if len(left) < 2:
        return (*right[:-2], right[-1])
    return (*broadcast(tuple(left[:-2]), tuple(right[:-2])), left[-2], right[-1])


def _transposed_factor(node: NodeView, slot: int, letter: str) -> list[Dim]:
    """Return the shape of the factor A or B, after the transposes that the attributes ask for."""
    dims = list(_shape(node, slot))
    if node.attributes.get(f"transBatch{letter}"):
        dims = [*dims[1:-1], dims[0], dims[-1]]
    if node.attributes.get(f"trans{letter}"):
        dims[-2:] = reversed(dims[-2:])
    return dims


def _fused_matmul(node: NodeView) -> list[TensorInfo]:
    return [
        _typed_like(
            node, 0, _matmul_shape(_transposed_factor(node, 0, "A"), _transposed_factor(node, 1, "B"))
        )
    ]


def _quantized_gemm(node: NodeView) -> list[TensorInfo]:
    shape = _matmul_shape(_transposed_factor(node, 0, "A"), _transposed_factor(node, 3, "B"))
    return [_typed_like(node, 8, shape) if node.input(8) else TensorInfo("float32", shape)]


def _convolution(node: NodeView) -> list[TensorInfo] | None:
    source, is_channels_last = _shape(node, 0), "Nhwc" in node.op
    spatial = source[1:-1] if is_channels_last else source[2:]
    if has_same_padding(node):
        strides = node.attributes.get("strides", [1] * len(spatial))
        dims = [divide_up(dim, stride) for dim, stride in zip(spatial, strides, strict=True)]
    else:
        axis_windows = windows(node)
        # Without kernel_shape, `windows` reads the weights as channels first.
        if axis_windows is None or (is_channels_last and "kernel_shape" not in node.attributes):
            return None
        dims = [
            window.slack(dim) // window.stride + 1 for dim, window in zip(spatial, axis_windows, strict=True)
        ]
    batch, channels = source[0], _shape(node, 1)[0]
    shape = (batch, *dims, channels) if is_channels_last else (batch, channels, *dims)
    return [_typed_like(node, 0, shape)]


def _four_bit_matmul(node: NodeView) -> list[TensorInfo]:
    """Multiply by weights that are N by K, and are transposed unless transB is 0."""
    width = node.attributes["N" if node.attributes.get("transB", 1) else "K"]
    return [_typed_like(node, 0, (*_shape(node, 0)[:-1], width))]


def _quantized_lstm(node: NodeView) -> list[TensorInfo]:
    length, batch, _ = _shape(node, 0)
    directions = 2 if node.attributes.get("direction") == "bidirectional" else 1
    state = (directions, batch, node.attributes["hidden_size"])
    return [_typed_like(node, 0, (length, *state)), _typed_like(node, 0, state), _typed_like(node, 0, state)]


def _skip_norm(node: NodeView) -> list[TensorInfo]:
    statistics = TensorInfo("float32", (*_shape(node, 0)[:-1], 1))
    return [*_same_as_input(node), statistics, statistics, *_same_as_input(node)]


def _simplified_norm(node: NodeView) -> list[TensorInfo]:
    source = _shape(node, 0)
    axis = node.attributes.get("axis", -1) % len(source)
    stashed = dtype_name(node.attributes.get("stash_type", 1))
    return [_typed_like(node, 1, source), TensorInfo(stashed, (*source[:axis], *[1] * (len(source) - axis)))]


def _layer_norm(node: NodeView) -> list[TensorInfo]:
    output, statistics = _simplified_norm(node)
    # With no kernel for the stash type, ONNX Runtime runs a body that gives scalars for axis 0.
    is_whole = node.attributes.get("axis", -1) % len(_shape(node, 0)) == 0
    if (
        is_whole
        and statistics.dtype != "float32"
        and node.current_pass.takes_runtime_rank(node.id, Semantics.RUNTIME)
    ):
        statistics = TensorInfo(statistics.dtype, ())
    return [output, statistics, statistics]


def _embed_norm(node: NodeView) -> list[TensorInfo]:
    hidden = _typed_like(node, 2, (*_shape(node, 0), _shape(node, 2)[1]))
    return [hidden, TensorInfo("int32", _shape(node, 0)[:1]), hidden]


def _grown_cache(node: NodeView, slot: int, added: Dim) -> TensorInfo:
    """Describe a cache that grows along its last axis but one, unless it is a buffer of fixed size."""
    past = _shape(node, slot)
    is_fixed = node.attributes.get("past_present_share_buffer") or (
        node.op.endswith("MultiHeadAttention") and node.input(8)
    )
    return _typed_like(node, slot, (*past[:-2], past[-2] + (0 if is_fixed else added), past[-1]))


def _attention(node: NodeView) -> list[TensorInfo]:
    is_quantized = node.op.endswith("QAttention")
    batch, length, _ = _shape(node, 0)
    width = node.attributes.get("qkv_hidden_sizes", [_shape(node, 1)[1] // 3])[-1]
    heads = node.attributes["num_heads"]
    past_slot = 8 if is_quantized else 4
    float_slot = 2 if is_quantized else 0  # of a quantized node's inputs, the bias has the output's dtype
    output = _typed_like(node, float_slot, (batch, length, width))
    if node.input(past_slot):
        return [output, _grown_cache(node, past_slot, length)]
    return [output, TensorInfo(output.dtype, (2, batch, heads, length, width // heads))]


def _multi_head_attention(node: NodeView) -> list[TensorInfo]:
    query, heads = _shape(node, 0), node.attributes["num_heads"]
    # The values may be packed with the keys, and both of those with the queries.
    value = _shape(node, next(slot for slot in (2, 1, 0) if node.input(slot)))
    width = value[-1] if len(value) == 3 else heads * value[-1]
    output = _typed_like(node, 0, (*query[:2], width))
    if len(value) == 5:  # packed, which leaves no keys and values to hand on
        return [output]
    if len(value) == 4:  # the keys and values are caches already
        caches = [_typed_like(node, 0, _shape(node, slot)) for slot in (1, 2)]
        key_length = value[2]
    else:
        key_length = value[1]
        if node.input(6):  # the past keys
            key_length = (_grown_cache(node, 6, added=key_length).shape or ())[2]
        caches = [
            _typed_like(node, 0, (query[0], heads, key_length, size // heads)) for size in (query[-1], width)
        ]
    if node.input(8):  # a buffer of fixed size, of which the data says how much is used
        key_length = Unknown(0, most(key_length), on_data=True)
    return [output, *caches, _typed_like(node, 0, (query[0], heads, query[1], key_length))]


def _group_query_attention(node: NodeView) -> list[TensorInfo]:
    batch, length, width = _shape(node, 0)
    heads, kv_heads = node.attributes["num_heads"], node.attributes["kv_num_heads"]
    is_packed = node.input(1) is None  # the first input then holds the keys and the values too
    head_size = width // (heads + 2 * kv_heads if is_packed else heads)
    past = _shape(node, 3) if node.input(3) else (batch, kv_heads, 0, head_size)
    # The cache is either grown or written in place, which only the caller's buffers decide.
    added = length if is_packed else _shape(node, 1)[1]
    cache_length = Unknown(0, most(past[2] + added), on_data=True)
    key_length = scalar_operand(node, 6, default=Unknown())
    present = _typed_like(node, 3 if node.input(3) else 0, (batch, kv_heads, cache_length, past[3]))
    scores = _typed_like(node, 0, (batch, heads, length, key_length))
    return [_typed_like(node, 0, (batch, length, heads * head_size)), present, present, scores]


def _global_pool(node: NodeView) -> list[TensorInfo]:
    source = _shape(node, 0)
    ones = [1] * (len(source) - 2)
    shape = (source[0], *ones, source[-1]) if node.attributes.get("channels_last") else (*source[:2], *ones)
    return [_typed_like(node, 0, shape)]


def _quantized_binary(node: NodeView) -> list[TensorInfo]:
    return [_typed_like(node, 0, broadcast(_shape(node, 0), _shape(node, 3)))]


def _bias_split_gelu(node: NodeView) -> list[TensorInfo]:
    source = _shape(node, 0)
    return [_typed_like(node, 0, (*source[:-1], source[-1] // 2))]


def _quantize(node: NodeView) -> list[TensorInfo]:
    zero_point = node.input(2)
    return [TensorInfo(zero_point.dtype if zero_point else "uint8", _shape(node, 0))]


def _dequantize(node: NodeView) -> list[TensorInfo]:
    return [_typed_like(node, 1, _shape(node, 0))]


def _dynamic_quantize_matmul(node: NodeView) -> list[TensorInfo]:
    return [_typed_like(node, 0, _matmul_shape(_shape(node, 0), _shape(node, 1)))]


def _matmul_to_float(node: NodeView) -> list[TensorInfo]:
    return [_typed_like(node, 2, _matmul_shape(_shape(node, 0), _shape(node, 1)))]


def _n_bit_matmul(node: NodeView) -> list[TensorInfo]:
    return [_typed_like(node, 0, (*_shape(node, 0)[:-1], node.attributes["N"]))]


def _quantized_concat(node: NodeView) -> list[TensorInfo]:
    # After the output's scale and zero point, each tensor comes with a scale and a zero point of its own.
    shapes = [_shape(node, slot) for slot in range(2, len(node.inputs), 3)]
    axis = node.attributes["axis"]
    dims = list(shapes[0])
    dims[axis] = sum(shape[axis] for shape in shapes)
    return [_typed_like(node, 1, dims)]


_FUNCTIONS: dict[str, Callable[[NodeView], Any]] = {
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
        _same_as_input,
    ),
    **dict.fromkeys(["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"], _skip_norm),
    **dict.fromkeys(["FusedGemm", "FusedMatMul", "GemmFastGelu", "TransposeMatMul"], _fused_matmul),
    **dict.fromkeys(["FusedConv", "NhwcConv", "NhwcFusedConv"], _convolution),
    **dict.fromkeys(["Attention", "QAttention"], _attention),
    **dict.fromkeys(["QLinearAdd", "QLinearMul"], _quantized_binary),
    "BiasSplitGelu": _bias_split_gelu,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLSTM": _quantized_lstm,
    "DynamicQuantizeMatMul": _dynamic_quantize_matmul,
    "EmbedLayerNormalization": _embed_norm,
    "GroupQueryAttention": _group_query_attention,
    "MatMulBnb4": _four_bit_matmul,
    "MatMulIntegerToFloat": _matmul_to_float,
    "MatMulNBits": _n_bit_matmul,
    "MultiHeadAttention": _multi_head_attention,
    "QGemm": _quantized_gemm,
    "QLinearConcat": _quantized_concat,
    "QLinearGlobalAveragePool": _global_pool,
    "QuantizeLinear": _quantize,
}


def _skipping_unknown_ranks(function: Callable[[NodeView], Any]) -> Function:
    """Wrap a function so that it returns None where it lacks the rank of an input."""

    def wrapped(node: NodeView) -> Any:
        try:
            return function(node)
        except _UnknownRankError:
            return None

    return wrapped


SHAPES = {f"com.microsoft.{name}": _skipping_unknown_ranks(function) for name, function in _FUNCTIONS.items()}
SHAPES["SimplifiedLayerNormalization"] = _skipping_unknown_ranks(_simplified_norm)
SHAPES["LayerNormalization"] = _skipping_unknown_ranks(_layer_norm)  # before opset 17, which has a schema
