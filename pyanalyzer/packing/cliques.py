"""Compresses time to a sequence of maximal cliques, the largest sets of buffers that are live together."""

import numpy as np

from pyanalyzer.packing.problem import Ints


def clique_spans(lower: Ints, upper: Ints) -> tuple[Ints, Ints]:
    """Restate each lifetime as a range `[first, stop)` of cliques. Exactly the same pairs overlap."""
    starts = np.sort(lower)
    # A clique is complete at the last start before some end.
    is_last = np.zeros(len(starts), dtype=bool)
    is_last[np.searchsorted(starts, upper) - 1] = True
    times = starts[is_last]
    return np.searchsorted(times, lower), np.searchsorted(times, upper)


def sum_per_clique(first: Ints, stop: Ints, values: Ints | int) -> Ints:
    """Add up, for each clique, the values of its buffers."""
    changes = np.zeros(stop.max() + 1, dtype=np.int64)
    np.add.at(changes, first, values)
    np.subtract.at(changes, stop, values)
    return changes.cumsum()[:-1]


def max_per_clique(first: Ints, stop: Ints, values: Ints) -> Ints:
    """Find, for each clique, the largest value among its buffers, and at least 0."""
    # Two runs of 2**level cliques cover a span, and each run hands its value down to its halves.
    levels = np.frexp(stop - first)[1] - 1
    most = np.zeros(stop.max(), dtype=np.int64)
    for level in range(levels.max(), -1, -1):
        run, chosen = 1 << level, levels == level
        most[run:] = np.maximum(most[run:], most[:-run])
        np.maximum.at(most, first[chosen], values[chosen])
        np.maximum.at(most, stop[chosen] - run, values[chosen])
    return most


def component_starts(first: Ints, stop: Ints) -> Ints:
    """Find the buffers that overlap none before them, among buffers that are sorted by `first`."""
    return np.flatnonzero(np.append(True, first[1:] >= np.maximum.accumulate(stop)[:-1]))
