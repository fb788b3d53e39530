"""Random nodes of onnxruntime's contrib operators. Each maker gives inputs, output count and attributes.

An input is an array, or None for an empty slot. Not every node is valid: onnxruntime decides.
"""

import numpy as np

SCALE = np.float32(0.1)
OTHER_ATTRIBUTES = {
    **dict.fromkeys(
        [
            "activation_alpha",
            "activation_beta",
            "activation_gamma",
            "alpha",
            "beta",
            "clip",
            "epsilon",
            "k_norm_epsilon",
            "mask_filter_value",
            "q_norm_epsilon",
            "qk_norm_epsilon",
            "scale",
            "softcap",
            "swiglu_limit",
        ],
        (0.5,),
    ),
    **dict.fromkeys(
        [
            "accuracy_level",
            "causal",
            "input_forget",
            "interleaved",
            "is_packed_batching",
            "mask_index_type",
            "normalize_routing_weights",
            "rotary_interleaved",
            "smooth_softmax",
            "swiglu_limit_after_activation",
            "training_mode",
            "unidirectional",
            "upper",
            "use_sparse_mixer",
            "weight_prepacked",
            "weights_prepacked",
        ],
        (0, 1),
    ),
}
"""The values to try for an attribute that an operator's maker does not set."""


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def sizes(random, count):
    return [random.randint(1, 5) for _ in range(count)]


def maybe(random, value):
    return random.choice([value, None])


def flags(random, *names):
    return {name: random.randint(0, 1) for name in names}


def quantized(dtype, *shape):
    return [ones(*shape, dtype=dtype), SCALE, np.zeros((), dtype)]


def byte_type(random):
    return random.choice(["uint8", "int8"])


def tensor(random):
    return ones(*sizes(random, random.randint(1, 4)))


def with_bias(random):
    x = tensor(random)
    return [x, ones(x.shape[-1])], 1, {}


def factors(random):
    rows, inner, columns, batch = sizes(random, 4)
    left = random.choice([(inner,), (rows, inner), (batch, rows, inner), (2, 1, rows, inner)])
    return left, random.choice([(inner,), (inner, columns), (batch, inner, columns)])


def turned(shape, last_two, batch=False):
    shape = (*shape[:-2], *shape[-2:][::-1]) if last_two else shape
    return (shape[-2], *shape[:-2], shape[-1]) if batch and len(shape) > 2 else shape


def matmul(random, *more):
    attributes = flags(random, "transA", "transB", *more)
    shapes = factors(random)
    if attributes.get("transBatchA") or attributes.get("transBatchB"):
        rows, inner, columns, *batch = sizes(random, random.randint(4, 5))
        shapes = (*batch, rows, inner), (*batch, inner, columns)
    inputs = [
        ones(*turned(shape, attributes[f"trans{x}"], attributes.get(f"transBatch{x}")))
        for shape, x in zip(shapes, "AB", strict=True)
    ]
    return inputs, 1, attributes


def gemm_factors(random):
    (rows, inner, columns), attributes = sizes(random, 3), flags(random, "transA", "transB")
    return (
        turned((rows, inner), attributes["transA"]),
        turned((inner, columns), attributes["transB"]),
        attributes,
    )


def fused_gemm(random):
    left, right, attributes = gemm_factors(random)
    activation = random.choice(["Relu", "LeakyRelu", "HardSigmoid", "Selu"])
    return [ones(*left), ones(*right), maybe(random, ones(1))], 1, {**attributes, "activation": activation}


def quantized_gemm(random):
    left, right, attributes = gemm_factors(random)
    dtype = byte_type(random)
    result = random.choice([[], quantized(dtype)[1:]])
    return [*quantized(dtype, *left), *quantized(dtype, *right), None, *result], 1, attributes


def dynamic_matmul(random):
    left, right = factors(random)
    return [ones(*left), *quantized(byte_type(random), *right)], 1, {}


def integer_matmul(random):
    left, right = factors(random)
    return [ones(*left, dtype="uint8"), ones(*right, dtype=byte_type(random)), SCALE, SCALE], 1, {}


def convolution(random):
    rank, group = random.randint(1, 3), random.randint(1, 2)
    kernel, strides, dilations = ([random.randint(1, most) for _ in range(rank)] for most in (3, 3, 2))
    attributes = {"group": group, "strides": strides, "activation": "LeakyRelu", "activation_params": [0.1]}
    attributes["auto_pad"] = random.choice(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    attributes["pads"] = sizes(random, 2 * rank) if attributes["auto_pad"] == "NOTSET" else None
    attributes |= {"kernel_shape": maybe(random, kernel), "dilations": maybe(random, dilations)}
    image = ones(2, 2 * group, *(size + 5 for size in sizes(random, rank)))
    return [image, ones(3 * group, 2, *kernel)], 1, attributes


def norm(random, outputs):
    shape, dtype = sizes(random, 3), random.choice(["float16", "float32", "float64"])
    axis = random.randint(-3, 2)
    attributes = {"axis": axis, "stash_type": random.choice([None, 1, 11])}
    return [ones(*shape, dtype=dtype), ones(*shape[axis:], dtype=dtype)], outputs, attributes


def skip_norm(random):
    shape, dtype = sizes(random, random.randint(2, 3)), random.choice(["float16", "float32"])
    skip = random.choice([shape, shape[-2:]])
    return [ones(*each, dtype=dtype) for each in (shape, skip, shape[-1:])], 4, {}


def embed_norm(random):
    batch, length, width = sizes(random, 3)
    ids = ones(batch, length, dtype="int32")
    tables = [ones(9, width), ones(9, width), None]
    return [ids, None, *tables, ones(width), ones(width), maybe(random, ids)], 3, {}


def attention(random):
    batch, length, heads, width, past = sizes(random, 5)
    widths = [heads * 4, heads * 4, heads * random.choice([2, 4])]
    cache = maybe(random, ones(2, batch, heads, past + 5, 4))
    attributes = {"num_heads": heads, "qkv_hidden_sizes": widths if widths[2] != widths[0] else None}
    attributes |= {"do_rotary": 0, "rotary_embedding_dim": maybe(random, 32)}
    attributes |= flags(random, "past_present_share_buffer")
    inputs = [ones(batch, length, width), ones(width, sum(widths)), ones(sum(widths)), None, cache]
    used = [None, np.int32([past])] if attributes["past_present_share_buffer"] else []
    return [*inputs, *used], random.randint(1, 2), attributes


def quantized_attention(random):
    batch, length, heads, width, past = sizes(random, 5)
    weights = [ones(width, 12 * heads, dtype=byte_type(random)), ones(12 * heads), SCALE, SCALE]
    cache = maybe(random, ones(2, batch, heads, past, 4))
    attributes = {"num_heads": heads, "do_rotary": 0, **flags(random, "past_present_share_buffer")}
    inputs = [ones(batch, length, width, dtype="uint8"), *weights, None, None, None, cache]
    return inputs, random.randint(1, 2), attributes


def multi_head_attention(random):
    batch, length, heads, keys, past = sizes(random, 5)
    size = random.choice([2, 4])
    query, cache = ones(batch, length, heads * 4), ones(batch, heads, past + 5, 4)
    plain = [query, ones(batch, keys, heads * 4), ones(batch, keys, heads * size)]
    inputs = random.choice(
        [
            plain,
            [*plain, None, None, None, cache, cache],
            [query, query, query, None, None, None, cache, cache, np.int32([past])],
            [query, ones(batch, heads, keys, 4), ones(batch, heads, keys, size)],
        ]
    )
    return inputs, random.choice([1, 3, 4]), {"num_heads": heads}


def group_query_attention(random):
    length, cached, past = random.choice([1, 1, 3]), random.randint(1, 2), random.choice([0, 4])
    heads, total = 2 * cached, past + length
    key = ones(1, length, cached * 16)
    inputs = random.choice(
        [[ones(1, length, heads * 16), key, key], [ones(1, length, (heads + 2 * cached) * 16), None, None]]
    )
    attributes = {"num_heads": heads, "kv_num_heads": cached, "qk_output": random.choice([0, 0, 1, 2])}
    attributes |= {"local_window_size": maybe(random, 4), "sliding_window_cache": random.choice([0, 0, 1])}
    attributes |= flags(random, "do_rotary")
    bits = random.choice([None, None, 8, 4]) if past else None
    dtype, width = {None: ("float32", 16), 8: ("int8", 16), 4: ("uint8", 8)}[bits]
    cache = ones(1, cached, random.choice([past, 12]), width, dtype=dtype) if past else None
    inputs += [cache, cache, np.int32([total - 1]), np.int32(total + random.choice([0, 0, 9]))]
    inputs += [ones(32, 8), ones(32, 8)] if attributes["do_rotary"] else [None, None]
    if bits:
        inputs += [None, None, None, ones(1), ones(1)]
        attributes |= {"kv_cache_bit_width": bits, "k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    return inputs, 4 if attributes["qk_output"] else 3, attributes


def rotary_embedding(random):
    batch, length, heads = sizes(random, 3)
    x = random.choice([ones(batch, length, heads * 8), ones(batch, heads, length, 8)])
    turning = random.choice([4, 8])
    inputs = [x, ones(batch, length, dtype="int64"), ones(9, turning // 2), ones(9, turning // 2)]
    return inputs, 1, {"num_heads": heads, "rotary_embedding_dim": turning}


def n_bit_product(random):
    bits, block, columns = random.choice([2, 4, 8]), random.choice([16, 32]), random.randint(1, 5)
    weights = ones(columns, 32 // block, block * bits // 8, dtype="uint8")
    inputs = [ones(*sizes(random, random.randint(0, 2)), 32), weights, ones(columns * 32 // block)]
    return inputs, 1, {"K": 32, "N": columns, "bits": bits, "block_size": block}


def four_bit_product(random):
    attributes = {"K": 32, "N": 16, "block_size": 16, **flags(random, "quant_type", "transB")}
    x = ones(*sizes(random, random.randint(1, 2)), 32 if attributes["transB"] else 16)
    return [x, ones(256, dtype="uint8"), ones(32)], 1, attributes


def experts(random, is_quantized):
    rows, is_gated = sizes(random, random.randint(1, 2)), random.choice([True, True, False])
    attributes = {"k": random.randint(1, 2), "activation_type": "swiglu" if is_gated else "relu"}
    attributes["swiglu_fusion"] = int(is_gated)
    inputs, inner = [ones(*rows, 32), ones(int(np.prod(rows)), 4)], 64 if is_gated else 32
    if not is_quantized:
        return [*inputs, ones(4, inner, 32), None, ones(4, 32, 32)], 1, attributes
    bits, block = random.choice([4, 8]), maybe(random, 16)
    for width in (inner, 32):
        inputs += [
            ones(4, width, 4 * bits, dtype="uint8"),
            ones(4, width, 2) if block else ones(4, width),
            None,
        ]
    attributes |= {"expert_weight_bits": bits, "block_size": block, "quant_type": "int"}
    return inputs, 1, attributes | {f"fc{layer}_expert_weight_bits": maybe(random, bits) for layer in "123"}


def quantized_lstm(random):
    length, batch, width, hidden = sizes(random, 4)
    direction, dtype = random.choice(["forward", "reverse", "bidirectional"]), byte_type(random)
    count = 2 if direction == "bidirectional" else 1
    weights = [ones(count, rows, 4 * hidden, dtype=dtype) for rows in (width, hidden)]
    scales = [ones(count), np.zeros(count, dtype)] * 2
    attributes = {"hidden_size": hidden, "direction": direction}
    attributes["activations"] = maybe(random, ["Sigmoid", "Tanh", "Tanh"] * count)
    attributes |= {"activation_alpha": maybe(random, [0.5]), "activation_beta": maybe(random, [0.5])}
    return [ones(length, batch, width), *weights, *[None] * 5, *scales], random.randint(1, 3), attributes


def quantized_unary(random, **attributes):
    dtype = byte_type(random)
    return [*quantized(dtype, *sizes(random, random.randint(3, 4))), *quantized(dtype)[1:]], 1, attributes


def quantized_binary(random):
    dtype, (rows, columns) = byte_type(random), sizes(random, 2)
    return [*quantized(dtype, rows, 1), *quantized(dtype, 2, 1, columns), *quantized(dtype)[1:]], 1, {}


def quantized_concat(random):
    dtype, axis = byte_type(random), random.randint(-2, 1)
    shapes = [(size, 3) if axis % 2 == 0 else (3, size) for size in sizes(random, 3)]
    parts = [each for shape in shapes for each in quantized(dtype, *shape)]
    return [*quantized(dtype)[1:], *parts], 1, {"axis": axis}


def quantization(random, is_forward):
    shape, axis = sizes(random, 3), random.randint(-1, 2)
    dtype = random.choice(["uint8", "int8", "uint16", "int16"])
    x = ones(*shape, dtype="float32" if is_forward else dtype)
    return [x, ones(shape[axis]), maybe(random, ones(shape[axis], dtype=dtype))], 1, {"axis": axis}


MAKERS = {
    **dict.fromkeys(["Gelu", "QuickGelu"], lambda random: ([tensor(random)], 1, {})),
    **dict.fromkeys(["BiasGelu", "FastGelu"], with_bias),
    **dict.fromkeys(["QLinearAdd", "QLinearMul"], quantized_binary),
    **dict.fromkeys(["QLinearLeakyRelu", "QLinearSigmoid"], quantized_unary),
    **dict.fromkeys(["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"], skip_norm),
    "Attention": attention,
    "DequantizeLinear": lambda random: quantization(random, is_forward=False),
    "DynamicQuantizeLSTM": quantized_lstm,
    "DynamicQuantizeMatMul": dynamic_matmul,
    "EmbedLayerNormalization": embed_norm,
    "FusedConv": convolution,
    "FusedGemm": fused_gemm,
    "FusedMatMul": lambda random: matmul(random, "transBatchA", "transBatchB"),
    "GroupQueryAttention": group_query_attention,
    "Inverse": lambda random: ([ones(*sizes(random, random.randint(0, 2)), 3, 3)], 1, {}),
    "LayerNormalization": lambda random: norm(random, 3),
    "MatMulBnb4": four_bit_product,
    "MatMulIntegerToFloat": integer_matmul,
    "MatMulNBits": n_bit_product,
    "MoE": lambda random: experts(random, is_quantized=False),
    "MultiHeadAttention": multi_head_attention,
    "QAttention": quantized_attention,
    "QGemm": quantized_gemm,
    "QLinearConcat": quantized_concat,
    "QLinearGlobalAveragePool": lambda random: quantized_unary(random, **flags(random, "channels_last")),
    "QLinearSoftmax": lambda random: quantized_unary(
        random, axis=random.randint(-1, 2), opset=random.choice([11, 13])
    ),
    "QMoE": lambda random: experts(random, is_quantized=True),
    "QuantizeLinear": lambda random: quantization(random, is_forward=True),
    "RotaryEmbedding": rotary_embedding,
    "SimplifiedLayerNormalization": lambda random: norm(random, 2),
    "TransposeMatMul": matmul,
    "Trilu": lambda random: ([ones(*sizes(random, random.randint(2, 4)))], 1, {}),
}
