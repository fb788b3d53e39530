"""The scratch buffers that the runtime's reference kernels ask for, on a machine with 64-bit pointers."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.network import Network, Operator
from pyanalyzer.formats.tflite.operands import Operands

STOCK_CUSTOM_OPERATORS = frozenset(
    {
        "CIRCULAR_BUFFER",
        "SignalDelay",
        "SignalEnergy",
        "SignalFftAutoScale",
        "SignalFilterBank",
        "SignalFilterBankLog",
        "SignalFilterBankSpectralSubtraction",
        "SignalFilterBankSquareRoot",
        "SignalFramer",
        "SignalIrfft",
        "SignalOverlapAdd",
        "SignalPCAN",
        "SignalRfft",
        "SignalStacker",
        "SignalWindow",
        "TFLite_Detection_PostProcess",
    }
)
"""The custom operators that come with the runtime, so that their needs are known."""
_INT, _POINTER = 4, 8
_LSTM_CELL_STATE = 19
_MOST_BYTES = 2**52


def scratch_sizes(network: Network, operator: Operator) -> list[int]:
    """List the bytes of each scratch buffer of an operator, in the order in which its kernel asks."""
    if operator.op not in _KERNELS:
        return []
    try:
        sizes = _KERNELS[operator.op](Operands(network, operator))
    except LookupError:
        raise InputError(f"an operator {operator.op} lacks an operand or an option that it needs") from None
    if max(sizes, default=0) > _MOST_BYTES:
        raise InputError(f"an operator {operator.op} needs more than 2^52 bytes of scratch memory")
    return [size for size in sizes if size > 0]


def _unpacked_weights(node: Operands) -> list[int]:
    return [prod(node.shape(1))] if node.dtype(1) == "int4" else []


def _reduction(node: Operands) -> list[int]:
    return [_INT * len(node.shape(0)), _INT * prod(node.shape(1))]


def _summing_reduction(node: Operands) -> list[int]:
    if node.dtype(0) in ("int8", "int16"):
        return [_INT * prod(node.output_shape), *_reduction(node)]
    return _reduction(node)


def _transposed_convolution(node: Operands) -> list[int]:
    if node.dtype(2) == "int8":
        return [4 * prod(node.output_shape)]
    if node.dtype(2) != "int16":
        return []
    sizes = [8 * prod(node.output_shape)]
    if node.has(3) and node.dtype(3) == "int16":
        sizes.append(8 * prod(node.shape(3)))
    return sizes


def _svdf(node: Operands) -> list[int]:
    sizes = [4 * node.shape(0)[0] * node.shape(1)[0]]
    if node.dtype(0) == "int8":
        sizes.append(4 * prod(node.output_shape))
    return sizes


def _lstm(node: Operands) -> list[int]:
    return [prod(node.shape(_LSTM_CELL_STATE)) * node.width(_LSTM_CELL_STATE)] * 4


def _detection(node: Operands) -> list[int]:
    boxes, scores = node.shape(0)[1], node.shape(1)[1] * node.shape(1)[2]
    classes, most = node.custom_option("num_classes"), node.custom_option("max_detections")
    per_box = [1, 1, most, most, 1, most, max(classes, most), min(boxes, most)]
    return [boxes, 16 * boxes, 4 * scores, *(4 * count * boxes for count in per_box)]


_KERNELS: dict[str, Callable[[Operands], list[int]]] = {
    "ADD_N": lambda node: [_POINTER * len(node.operator.inputs)],
    "CONV_2D": _unpacked_weights,
    "DEPTHWISE_CONV_2D": _unpacked_weights,
    "FULLY_CONNECTED": _unpacked_weights,
    "MEAN": _summing_reduction,
    "MIRROR_PAD": lambda node: [_INT * len(node.shape(0))] * 2,
    "REDUCE_ALL": _reduction,
    "REDUCE_MAX": _reduction,
    "REDUCE_MIN": _reduction,
    "SUM": _summing_reduction,
    "SVDF": _svdf,
    "SignalRfft": lambda node: [node.custom_option("fft_length") * node.width(0)],
    "TFLite_Detection_PostProcess": _detection,
    "TRANSPOSE_CONV": _transposed_convolution,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
