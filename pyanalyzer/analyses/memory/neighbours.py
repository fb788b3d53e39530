"""Which tensors of a plan follow each other at some address. This is geometry alone."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter

from pyanalyzer.datalog.syntax import Rows

Pair = tuple[int, int]


class AddressMap:
    """`occupants` are rows of the relation `occupant`."""

    def __init__(self, occupants: Rows) -> None:
        self.spaces: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        self.places: dict[str, list[int]] = defaultdict(list)
        for value, space, offset, size, place in sorted(occupants, key=itemgetter(4, 0)):
            if size:
                self.spaces[space].append((value, offset, offset + size))
                self.places[space].append(place)

    def neighbours(self) -> set[Pair]:
        """Paint the tensors over the addresses in the order of writing. Each leaves at most two new edges."""
        pairs: set[Pair] = set()
        for tensors in self.spaces.values():
            edges, owners = [0], [-1]
            for value, start, end in tensors:
                first, last = bisect_right(edges, start) - 1, bisect_left(edges, end)
                pairs.update([(owner, value) for owner in owners[first:last] if owner >= 0])
                is_cut = last == len(edges) or edges[last] > end
                first += edges[first] < start
                owners[first:last] = [value, owners[last - 1]][: 1 + is_cut]
                edges[first:last] = [start, end][: 1 + is_cut]
        return pairs

    def overlapping(self, windows: Mapping[int, tuple[float, float]]) -> Iterator[Pair]:
        """Each of these values with all that share a byte and are written in its window of places.

        The earlier of the two comes first.
        """
        import numpy as np

        for space, tensors in self.spaces.items():
            places = self.places[space]
            values, starts, ends = np.array(tensors, np.uint64).T
            for turn, (value, start, end) in enumerate(tensors):
                if value in windows:
                    first, last = (
                        bisect_left(places, windows[value][0]),
                        bisect_right(places, windows[value][1]),
                    )
                    others = first + np.flatnonzero((starts[first:last] < end) & (start < ends[first:last]))
                    yield from ((other, value) for other in values[others[others < turn]].tolist())
                    yield from ((value, other) for other in values[others[others > turn]].tolist())
