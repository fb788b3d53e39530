"""From a tensor's origin shape to the shape in which GE stores it."""

from __future__ import annotations

from collections.abc import Sequence

from pyanalyzer.analyses.shapes.dims import Dim
from pyanalyzer.util.dtypes import element_bits

_BLOCK = 16


def storage_shape(shape: Sequence[Dim], dtype: str, origin: str, layout: str) -> tuple[Dim, ...] | None:
    """None for a pair of formats that is not known here."""
    if origin == layout or layout == "ND":
        return tuple(shape)
    inner = 2 * _BLOCK if element_bits(dtype) == 8 else _BLOCK
    if layout == "FRACTAL_NZ" and len(shape) > 1:
        return (*shape[:-2], _blocks(shape[-1], inner), _blocks(shape[-2], _BLOCK), _BLOCK, inner)
    axes = dict(zip(origin, shape, strict=False))
    if len(origin) != len(shape):
        return None
    if sorted(origin) == sorted(layout):
        return tuple(axes[letter] for letter in layout)
    if layout == "NC1HWC0" and axes.keys() == set("NCHW"):
        return axes["N"], _blocks(axes["C"], inner), axes["H"], axes["W"], inner
    return None


def _blocks(size: Dim, block: int) -> Dim:
    return (size + (block - 1)) // block
