"""How a convolution or a pool moves along the spatial axes of its input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyanalyzer.analyses.shapes.dims import Dim

WINDOWED = frozenset(["AveragePool", "Conv", "ConvInteger", "LpPool", "MaxPool", "QLinearConv"])
"""The operators that slide a window over the spatial axes."""


class AxisWindow(NamedTuple):
    """How a convolution or a pool moves along one spatial axis."""

    size: int
    """The extent of the kernel, with its dilation."""
    stride: int
    pad_before: int
    pad_after: int

    def slack(self, length: Dim) -> Dim:
        """Return how far the window can move on an axis of this length."""
        return length + (self.pad_before + self.pad_after - self.size)


def weight_slot(op: str) -> int:
    """Return the slot of a convolution's weights."""
    return 3 if op == "QLinearConv" else 1


def axis_windows(
    op: str, attributes: Mapping[str, Any], weights: Sequence[Dim] | None, source: Sequence[Dim | None] | None
) -> list[AxisWindow] | None:
    """Return the windows for an input of the shape `source`, or None if that does not settle them."""
    kernel = attributes.get("kernel_shape") or (weights or ())[2:]
    if not kernel or not all(isinstance(size, int) for size in kernel):
        return None
    ones = [1] * len(kernel)
    strides, dilations = attributes.get("strides", ones), attributes.get("dilations", ones)
    sizes = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    auto_pad = attributes.get("auto_pad", "")
    if not auto_pad.startswith("SAME"):
        pads = attributes.get("pads", [0] * 2 * len(kernel))
        return list(map(AxisWindow, sizes, strides, pads[: len(kernel)], pads[len(kernel) :]))
    if op.endswith("Pool") and sizes != list(kernel):  # runtimes differ on that padding
        return None
    found = []
    for size, stride, length in zip(
        sizes, strides, source[2:] if source else [None] * len(kernel), strict=True
    ):
        if stride > 1 and not isinstance(length, int):  # the padding then depends on the length
            return None
        total = size - 1 - ((length - 1) % stride if isinstance(length, int) else 0)
        if total < 0:  # runtimes differ on where the windows then lie
            return None
        before = (total + 1) // 2 if auto_pad == "SAME_LOWER" else total // 2
        found.append(AxisWindow(size, stride, before, total - before))
    return found
