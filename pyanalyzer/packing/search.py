"""The entry point."""

from collections.abc import Callable

import numpy as np

from pyanalyzer.packing.gaps import lowest_offset
from pyanalyzer.packing.problem import FREE, Buffers, Packing


def pack(
    buffers: Buffers,
    *,
    capacity: int | None = None,
    seconds: float | None = None,
    progress: Callable[[Packing], None] | None = None,
) -> Packing:
    """The smallest packing found."""
    lower, upper, size = buffers.lower, buffers.upper, buffers.size
    offsets = buffers.fixed.copy()
    for i in np.argsort(-size, kind="stable"):
        if offsets[i] == FREE:
            near = (offsets != FREE) & (lower < upper[i]) & (upper > lower[i])
            starts = offsets[near]
            offsets[i] = lowest_offset(size[i], buffers.alignment[i], starts, starts + size[near])
    changes = np.concatenate((-size, size))[np.argsort(np.concatenate((upper, lower)), kind="stable")]
    return Packing(offsets, int((offsets + size).max(initial=0)), int(changes.cumsum().max(initial=0)))
