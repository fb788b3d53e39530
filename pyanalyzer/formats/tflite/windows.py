"""How a convolution or a pool moves over the rows and the columns of an image."""

from __future__ import annotations

from typing import NamedTuple

from pyanalyzer.formats.tflite.operands import Operands
from pyanalyzer.formats.tflite.tables import members

POOLS = ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
WINDOWED = ("CONV_2D", "DEPTHWISE_CONV_2D", *POOLS)
_OPTIONS_BY_AXIS = {
    1: ("filter_height", "stride_h", "dilation_h_factor"),
    2: ("filter_width", "stride_w", "dilation_w_factor"),
}


class ImageWindow(NamedTuple):
    """The extent and the stride of a kernel along one axis, and the padding that it is given there."""

    size: int
    stride: int
    before: int
    after: int


def same_padding(length: int, size: int, stride: int) -> tuple[int, int]:
    """Return what SAME adds before and after an axis of this length."""
    total = max(size - 1 - (length - 1) % stride, 0)
    return total // 2, total - total // 2


def axis_windows(node: Operands) -> dict[int, ImageWindow]:
    """Return the window along the rows, axis 1, and along the columns, axis 2."""
    is_same = node.option("padding") == members("Padding").index("SAME")
    windows = {}
    for axis, (filter_option, stride_option, dilation_option) in _OPTIONS_BY_AXIS.items():
        if node.operator.op in POOLS:
            size = node.option(filter_option)
        else:
            size = (node.shape(1)[axis] - 1) * node.option(dilation_option) + 1
        stride = node.option(stride_option)
        padding = same_padding(node.shape(0)[axis], size, stride) if is_same else (0, 0)
        windows[axis] = ImageWindow(size, stride, *padding)
    return windows
