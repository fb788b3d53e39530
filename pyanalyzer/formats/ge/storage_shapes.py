"""Convert a tensor's origin shape to the shape in which GE stores it."""

from __future__ import annotations

from collections.abc import Sequence

from pyanalyzer.analyses.shapes.dims import Dim, divide_up
from pyanalyzer.util.dtypes import element_bits

_BLOCK = 16
"""The device pads and tiles axes in blocks of this many elements, or twice as many of one byte each."""


def storage_shape(shape: Sequence[Dim], dtype: str, origin: str, layout: str) -> tuple[Dim, ...] | None:
    """Convert a shape from the layout `origin` to `layout`. Returns None for a pair that is not known."""
    if origin == layout or layout == "ND":
        return tuple(shape)
    innermost = 2 * _BLOCK if element_bits(dtype) == 8 else _BLOCK
    if layout == "FRACTAL_NZ" and len(shape) > 1:
        return (*shape[:-2], divide_up(shape[-1], innermost), divide_up(shape[-2], _BLOCK), _BLOCK, innermost)
    axes = dict(zip(origin, shape, strict=False))
    if len(origin) != len(shape):
        return None
    if sorted(origin) == sorted(layout):
        return tuple(axes[letter] for letter in layout)
    if layout == "NC1HWC0" and axes.keys() == set("NCHW"):
        return axes["N"], divide_up(axes["C"], innermost), axes["H"], axes["W"], innermost
    return None
