"""Finds the lowest free gap for one buffer. This is a step of first fit, for lifetimes of any kind."""

import numpy as np

from pyanalyzer.packing.problem import Ints


def lowest_offset(size: int, alignment: int, starts: Ints, ends: Ints) -> int:
    """Return the lowest aligned offset at which `size` bytes miss every `[start, end)`, in any order."""
    taken = starts < ends
    if size == 0 or not taken.any():
        return 0
    # Sorted apart, the k-th end and the next start still enclose exactly the gaps.
    candidates = np.concatenate(([0], -(-np.sort(ends[taken]) // alignment) * alignment))
    fits = np.append(np.sort(starts[taken]) - candidates[:-1] >= size, True)
    return int(candidates[fits.argmax()])
