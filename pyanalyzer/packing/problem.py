"""The input and the result of a search for offsets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

FREE = -1
"""In place of a fixed offset, this leaves the offset to the search."""
MOST_BYTES = 2**62


@dataclass(frozen=True)
class Buffers:
    """The buffers to place, as arrays of one length. Buffer `i` is live over `[lower[i], upper[i])`."""

    lower: Ints
    upper: Ints
    size: Ints
    alignment: Ints  # the offset must be a multiple of it
    fixed: Ints  # a given offset, or FREE


@dataclass(frozen=True)
class Packing:
    """An offset for each buffer, such that buffers that are live together do not overlap."""

    offsets: Ints
    arena: int  # the highest offset + size
    lower_bound: int  # no packing is smaller; equal to `arena` exactly when that is proved optimal
    interrupted: bool = False  # Ctrl-C ended the search
