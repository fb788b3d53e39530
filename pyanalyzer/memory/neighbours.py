"""Which tensors of a plan follow each other at some address. This is geometry alone."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter

from pyanalyzer.datalog.syntax import Rows

Pair = tuple[int, int]


class Layout:
    """`occupants` are rows of the relation `occupant`."""

    def __init__(self, occupants: Rows) -> None:
        self.spaces: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for value, space, offset, size, _ in sorted(occupants, key=itemgetter(4, 0)):
            if size:
                self.spaces[space].append((value, offset, offset + size))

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

    def overlapping(self, values: Iterable[int]) -> Iterator[Pair]:
        """Every pair with one of `values` in it that shares a byte, the earlier first."""
        wanted = set(values)
        for tensors in self.spaces.values():
            for turn, (value, start, end) in enumerate(tensors):
                for other_turn, (other, low, high) in enumerate(tensors if value in wanted else ()):
                    if low < end and start < high and other != value:
                        yield (value, other) if turn < other_turn else (other, value)
