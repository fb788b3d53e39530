"""A local search for an order with a lower peak. It is quick on large graphs, and proves nothing.

Each move takes a block off the peak: it writes the block later, or reads it for the last time earlier.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pyanalyzer.analyses.memory.order_problem import Edges, OrderProblem, inverse, with_the_rest
from pyanalyzer.packing.problem import Ints

_MOST_BLOCKS_TRIED = 12
_MOST_WORK = 6_000_000
"""In steps looked at. Counting work, not time, makes the result repeatable."""


def lower_peak_order(problem: OrderProblem) -> Ints:
    """The steps in an order with a lower peak, or else as they are numbered."""
    return inverse(_Search(problem).run())


class _Search:
    def __init__(self, cost: OrderProblem) -> None:
        self.cost, self.earlier, self.later, self.work = cost, cost.earlier, cost.later, 0

    def run(self) -> Ints:
        """The best place for each step."""
        place = best = np.arange(len(self.earlier))
        live = self.cost.live(place)
        lowest = live.max()
        # Moves of one block each would take long to undo an order that starts many things at once.
        ends = [step for step, readers in enumerate(self.later) if not readers]
        on_demand = np.argsort(with_the_rest(ends, dict(enumerate(self.earlier))))
        if (after := self.cost.live(on_demand)).max() < lowest:
            place, best, live, lowest = on_demand, on_demand, after, after.max()
        while self.work < _MOST_WORK and (found := self._improved(place, live)):
            place, live = found
            if live.max() < lowest:
                best, lowest = place, live.max()
        return best

    def _improved(self, place: Ints, live: Ints) -> tuple[Ints, Ints] | None:
        """The first move that leaves a lower peak, or fewer steps at it."""
        peak = live.max()
        score = peak, np.count_nonzero(live == peak)
        for moved in self._moves(place, int(live.argmax())):
            self.work += len(place) // 8
            after = self.cost.live(moved)
            if (after.max(), np.count_nonzero(after == peak)) < score:
                return moved, after
        return None

    def _moves(self, place: Ints, at: int) -> Iterator[Ints]:
        cost, places = self.cost, place.tolist()
        peak = places.index(at)
        needed, needing = self._reach([peak], self.earlier), self._reach([peak], self.later)
        lower, upper = cost.lifetimes(place)
        held = np.flatnonzero((lower <= at) & (at < upper))
        tried = 0
        for block in held[np.argsort(-cost.size[held], kind="stable")].tolist():
            _, starts, ends = cost.blocks[block]
            writers = [each for each in starts if places[each] <= at]
            readers = [each for each in ends if places[each] > at]
            may_delay = bool(writers) and needed.isdisjoint(writers)
            may_hasten = bool(readers) and needing.isdisjoint(readers)
            if may_delay:
                core = self._reach(writers, self.later, places, range(at))
                yield self._shifted(places, core, self.later, 1)
                yield self._shifted(places, self._grown(core, places, range(at), needed, 1), self.later, 1)
            if may_hasten:
                beyond = range(at + 1, len(places))
                core = self._reach(readers, self.earlier, places, beyond)
                yield self._shifted(places, core, self.earlier, -1)
                yield self._shifted(places, self._grown(core, places, beyond, needing, -1), self.earlier, -1)
            tried += may_delay or may_hasten
            if tried == _MOST_BLOCKS_TRIED:
                return

    def _reach(
        self, starts: Sequence[int], edges: Edges, places: Sequence[int] = (), within: range | None = None
    ) -> set[int]:
        seen, waiting = set(starts), list(starts)
        for step in waiting:
            for other in edges[step]:
                if other not in seen and (within is None or places[other] in within):
                    seen.add(other)
                    waiting.append(other)
        self.work += len(seen)
        return seen

    def _grown(
        self, core: set[int], places: Sequence[int], within: range, fixed: set[int], way: int
    ) -> set[int]:
        """With all that feeds a delayed `core`, or follows from a hastened one, and can move with it."""
        ahead, behind = (self.later, self.earlier) if way > 0 else (self.earlier, self.later)
        seen, waiting = set(core), list(core)
        for step in waiting:
            for other in (*ahead[step], *behind[step]):
                if other not in seen and other not in fixed and places[other] in within:
                    seen.add(other)
                    waiting.append(other)
        self.work += len(seen)
        return seen

    def _shifted(self, places: Sequence[int], steps: set[int], edges: Edges, way: int) -> Ints:
        """The places after `steps` have gone as late as they can, or for a `way` of -1, as early."""
        keys, nearest = list(places), min if way > 0 else max
        for step in sorted(steps, key=places.__getitem__, reverse=way > 0):
            keys[step] = nearest([keys[other] for other in edges[step]], default=way * len(places))
        moved = np.empty(len(places), np.int64)
        moved[np.lexsort((places, keys))] = np.arange(len(places))
        return moved
