"""Read the shapes, numbers and windows that a node is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyanalyzer.analyses.shapes.dims import Dim, Unknown
from pyanalyzer.analyses.shapes.functions import NodeView

LARGEST_INTEGERS = (2**31 - 1, 2**63 - 1)
"""ONNX Runtime takes a Slice that ends at one of these to run all the way, in either direction."""
_MOST_UNKNOWN_ENTRIES = 64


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


def shape_at(node: NodeView, slot: int) -> tuple[Dim, ...] | None:
    """Return the shape of an input, or None if its rank is unknown or the slot is empty."""
    info = node.input(slot)
    return info.shape if info else None


def operand(node: NodeView, slot: int, attribute: str = "") -> list[Any] | None:
    """Return the numbers that a node takes as an input, or in older opsets as an attribute.

    The list is empty if the operand is left out, and is None if not even its length is known.
    """
    if attribute in node.attributes:
        value = node.attributes[attribute]
        return list(value) if isinstance(value, list) else [value]
    info = node.input(slot)
    if info is None:
        return []
    if (
        info.content is None
        and "int" in info.dtype
        and info.size is not None
        and info.size <= _MOST_UNKNOWN_ENTRIES
    ):
        return [Unknown(*info.range) for _ in range(info.size)]
    return info.entries()


def integer_operand(node: NodeView, slot: int, attribute: str = "") -> list[int] | None:
    """Return an operand as `operand` does, but only if each entry is a known integer."""
    entries = operand(node, slot, attribute)
    if entries is None or not all(isinstance(entry, int) for entry in entries):
        return None
    return entries


def scalar_operand(node: NodeView, slot: int, default: Any = None) -> Any:
    """Return the first entry of an operand, or `default` if it has none that is known."""
    entries = operand(node, slot)
    return entries[0] if entries else default


def resize_scales(node: NodeView) -> list[Any] | None:
    """Return the scales of a Resize or an Upsample. Their slot moved from 1 to 2 in opset 11."""
    return operand(node, min(len(node.inputs), 3) - 1, "scales")


def has_same_padding(node: NodeView) -> bool:
    """Say whether `auto_pad` is SAME_UPPER or SAME_LOWER."""
    return bool(node.attributes.get("auto_pad", "").startswith("SAME"))


def weight_slot(op: str) -> int:
    """Return the slot of a convolution's weights."""
    return 3 if op == "QLinearConv" else 1


def windows(node: NodeView) -> list[AxisWindow] | None:
    """Return the window on each spatial axis, or None if it is not the same for all sizes and runtimes."""
    return axis_windows(node.op, node.attributes, shape_at(node, weight_slot(node.op)), source=None)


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
