"""Read the shapes, numbers and windows that a node is given."""

from __future__ import annotations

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


def windows(node: NodeView) -> list[AxisWindow] | None:
    """Return the window on each spatial axis, or None if it is not the same for all sizes and runtimes."""
    attributes = node.attributes
    weights = shape_at(node, 3 if node.op == "QLinearConv" else 1)
    kernel = attributes.get("kernel_shape") or (weights or ())[2:]
    if not kernel or not all(isinstance(size, int) for size in kernel):
        return None
    ones = [1] * len(kernel)
    strides, dilations = attributes.get("strides", ones), attributes.get("dilations", ones)
    sizes = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    if has_same_padding(node):
        if strides != ones:  # the padding then depends on the size
            return None
        if node.op.endswith("Pool") and sizes != list(kernel):  # runtimes differ on that padding
            return None
        before, after = [(size - 1) // 2 for size in sizes], [size // 2 for size in sizes]
        if attributes["auto_pad"] == "SAME_LOWER":
            before, after = after, before
    else:
        pads = attributes.get("pads", [0] * 2 * len(kernel))
        before, after = pads[: len(kernel)], pads[len(kernel) :]
    return list(map(AxisWindow, sizes, strides, before, after))
