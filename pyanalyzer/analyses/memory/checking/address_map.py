"""Finds the tensors of a plan that share addresses. Whether they may share is for the rules to say."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

from pyanalyzer.datalog.syntax import Rows

ValuePair = tuple[int, int]
"""Two values that share a byte. The one that is written first comes first."""
Interval = tuple[float, float]
"""The first and the last of a range of places in the order of the nodes. Either may be infinite."""

_NO_OWNER = -1


class AddressMap:
    """Holds the address range of each tensor, from the rows of the relation `occupant`."""

    def __init__(self, occupants: Rows) -> None:
        self._tensors: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        """For each space, the value, start and end of its tensors, in the order of writing."""
        self._places: dict[str, list[int]] = defaultdict(list)
        """For each space, the place at which each of those tensors is written."""
        by_place = sorted(
            [(place, value, space, offset, size) for value, space, offset, size, place in occupants if size]
        )
        for place, value, space, offset, size in by_place:
            self._tensors[space].append((value, offset, offset + size))
            self._places[space].append(place)

    def neighbours(self) -> set[ValuePair]:
        """Find the pairs in which the second tensor is the next to hold some byte of the first.

        This paints the tensors over the addresses in the order of writing. Each one adds at most two
        boundaries, so the number of pairs is linear in the number of tensors.
        """
        pairs: set[ValuePair] = set()
        for tensors in self._tensors.values():
            # owners[i] is the last value that was written from boundaries[i] up to the next boundary.
            boundaries, owners = [0], [_NO_OWNER]
            for value, start, end in tensors:
                first, stop = bisect_right(boundaries, start) - 1, bisect_left(boundaries, end)
                pairs.update([(owner, value) for owner in owners[first:stop] if owner != _NO_OWNER])
                if boundaries[first] < start:
                    first += 1  # the range below keeps its lower part
                if stop == len(boundaries) or boundaries[stop] > end:
                    # The range above keeps its upper part.
                    owners[first:stop] = [value, owners[stop - 1]]
                    boundaries[first:stop] = [start, end]
                else:
                    owners[first:stop] = [value]
                    boundaries[first:stop] = [start]
        return pairs

    def overlapping(self, intervals: Mapping[int, Interval]) -> Iterator[ValuePair]:
        """Pair each of these values with all that share a byte with it and are written in its interval."""
        import numpy as np  # a check of a valid plan never gets here, and starts sooner without it

        for space, tensors in self._tensors.items():
            places = self._places[space]
            values, starts, ends = np.array(tensors, np.uint64).T
            for index, (value, start, end) in enumerate(tensors):
                if value not in intervals:
                    continue
                first_place, last_place = intervals[value]
                first, stop = bisect_left(places, first_place), bisect_right(places, last_place)
                others = first + np.flatnonzero((starts[first:stop] < end) & (start < ends[first:stop]))
                yield from ((other, value) for other in values[others[others < index]].tolist())
                yield from ((value, other) for other in values[others[others > index]].tolist())
