"""Estimates the tail of the runtime's arena, which holds its records, the data of its kernels, and variables.

The numbers were measured in the interpreter, with reference kernels and 64-bit pointers, by repeating one
operator or tensor of a model. What the runtime loses to alignment depends on the order, and is averaged.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from pyanalyzer.formats.tflite.head import Head, padded
from pyanalyzer.formats.tflite.network import MAIN_GRAPH, Network
from pyanalyzer.formats.tflite.operands import Operands
from pyanalyzer.formats.tflite.variables import variable_name

TENSOR_BYTES = 24
"""What each tensor costs, a constant too."""
_BASE_BYTES, _GRAPH_BYTES, _SCRATCH_BYTES = 472, 24, 8
_INTERFACE_BYTES, _QUANTIZATION_BYTES = 72, 32
"""What an input or an output of the model costs on top, and what its quantisation adds."""
_RESOURCE_BYTES = 48
_SOFTMAX_TABLE_BYTES = 2 * 1040
_TRANSPOSED_COPY_BYTES = 48
_UNMEASURED_BYTES = 96
_OPERATORS_BY_BYTES = {
    64: """
        ADD_N CEIL COS EXP EXPAND_DIMS FLOOR LOG LOG_SOFTMAX MAXIMUM MINIMUM NEG READ_VARIABLE ROUND SIN SLICE
        SQRT SQUARE SignalFftAutoScale SignalFilterBankSquareRoot TRANSPOSE
    """,
    68: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    72: "CAST PACK",
    80: """
        ASSIGN_VARIABLE LOGISTIC RELU6 SELECT_V2 SignalEnergy SignalFilterBankLog SignalPCAN SignalWindow TANH
    """,
    84: "CALL_ONCE L2_NORMALIZATION",
    88: "IF WHILE",
    96: "ABS DEQUANTIZE HARD_SWISH PRELU QUANTIZE RELU RSQRT VAR_HANDLE",
    100: "DIV LEAKY_RELU MIRROR_PAD RESHAPE SQUEEZE",
    104: "GATHER",
    112: "BATCH_MATMUL",
    116: "MEAN MUL REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM",
    124: "SVDF",
    128: "PAD PADV2 SignalFilterBankSpectralSubtraction",
    136: "ADD AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D SUB",
    144: "SignalFilterBank",
    148: "SOFTMAX",
    152: "CONCATENATION",
    172: "CONV_2D DEPTHWISE_CONV_2D",
    176: "FULLY_CONNECTED SQUARED_DIFFERENCE TFLite_Detection_PostProcess",
    180: "TRANSPOSE_CONV",
    184: "STRIDED_SLICE",
    320: "ELU",
    400: "SignalRfft",
    768: "UNIDIRECTIONAL_SEQUENCE_LSTM",
}
_FIXED_BYTES = {op: size for size, ops in _OPERATORS_BY_BYTES.items() for op in ops.split()}


def tail_bytes(head: Head) -> int:
    """Estimate the tail for the network of `head`."""
    network = head.network
    total = _BASE_BYTES + _GRAPH_BYTES * len(network.graphs) + TENSOR_BYTES * len(network.tensors)
    total += sum(operator_bytes(head, number) for number in range(len(network.operators)))
    total += sum(padded(network.sizes[tensor] or 0) for tensor in network.variables)
    for tensor in (*network.inputs[MAIN_GRAPH], *network.outputs[MAIN_GRAPH]):
        total += _INTERFACE_BYTES
        if _scale_count(network, tensor):
            total += _QUANTIZATION_BYTES
    return total + sum(_RESOURCE_BYTES + padded(size) for size in _resource_sizes(network).values())


def fixed_operator_bytes(op: str) -> int:
    """Estimate what an operator costs whatever its operands are. For SLICE, PAD and the like that is all."""
    return _FIXED_BYTES.get(op, _UNMEASURED_BYTES)


def operator_bytes(head: Head, number: int) -> int:
    """Estimate what one operator of a network costs, without its tensors. A copy of it costs as much."""
    operator = head.network.operators[number]
    size = fixed_operator_bytes(operator.op) + _SCRATCH_BYTES * len(head.scratch.get(number, ()))
    if operator.op not in _GROWING_KERNELS:
        return size
    try:
        return size + _GROWING_KERNELS[operator.op](Operands(head.network, operator))
    except LookupError:  # the runtime refuses an operator that lacks operands
        return size


def _scale_count(network: Network, tensor: int) -> int:
    quantization = network.tensors[tensor]["quantization"]
    return 0 if quantization is None else len(quantization["scale"])


def _resource_sizes(network: Network) -> dict[bytes, int]:
    """Give the bytes of each resource variable, which are those of what is assigned to it."""
    handles = {each.outputs[:1]: variable_name(each) for each in network.operators if each.op == "VAR_HANDLE"}
    sizes = dict.fromkeys(handles.values(), 0)
    for operator in network.operators:
        if operator.op == "ASSIGN_VARIABLE" and operator.inputs[:1] in handles and len(operator.inputs) > 1:
            sizes[handles[operator.inputs[:1]]] = network.sizes[operator.inputs[1]] or 0
    return sizes


def _multipliers(channels: int) -> int:
    """A convolution keeps a multiplier and a shift for each channel, even if it computes with floats."""
    return 2 * padded(4 * channels)


def _fully_connected(node: Operands) -> int:
    scales = _scale_count(node.network, node.tensor(1))
    return _multipliers(scales) if scales > 1 else 0


def _transposed_copies(node: Operands) -> int:
    """A matrix product keeps a copy of each operand that it must transpose, and that lies in the tail."""
    options = node.operator.table["builtin_options"] or {}
    is_copied = bool(options.get("adj_x")), not options.get("adj_y")
    sizes = [prod(node.shape(slot)) * node.width(slot) for slot in (0, 1) if is_copied[slot]]
    return sum(_TRANSPOSED_COPY_BYTES + padded(size) for size in sizes)


_GROWING_KERNELS: dict[str, Callable[[Operands], int]] = {
    "BATCH_MATMUL": _transposed_copies,
    "CONV_2D": lambda node: _multipliers(node.shape(1)[0]),
    "DEPTHWISE_CONV_2D": lambda node: _multipliers(node.shape(1)[3]),
    "FULLY_CONNECTED": _fully_connected,
    "SOFTMAX": lambda node: _SOFTMAX_TABLE_BYTES if node.dtype(0) == "int16" else 0,
    "SignalFilterBank": lambda node: 8 * prod(node.output_shape),
    "SignalFilterBankSpectralSubtraction": lambda node: 4 * prod(node.output_shape),
    "SignalRfft": lambda node: 5 * node.custom_option("fft_length") * node.width(0) // 2,
    "TRANSPOSE_CONV": lambda node: _multipliers(node.shape(1)[0]),
}
