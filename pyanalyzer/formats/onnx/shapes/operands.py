"""Read the shapes, numbers and windows that a node is given."""

from __future__ import annotations

from typing import Any

from pyanalyzer.analyses.shapes.dims import Dim, Unknown
from pyanalyzer.analyses.shapes.functions import NodeView
from pyanalyzer.formats.onnx.windows import AxisWindow, axis_windows, weight_slot

LARGEST_INTEGERS = (2**31 - 1, 2**63 - 1)
"""ONNX Runtime takes a Slice that ends at one of these to run all the way, in either direction."""
_MOST_UNKNOWN_ENTRIES = 64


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
    return axis_windows(node.op, node.attributes, shape_at(node, weight_slot(node.op)), source=None)
