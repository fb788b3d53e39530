"""Lowers the peak of an order by local search. This is quick on large graphs, and proves nothing.

Each move takes a block off the peak: it delays the block's writers, or advances its last readers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pyanalyzer.analyses.memory.ordering.problem import (
    Adjacency,
    OrderProblem,
    completed_order,
    inverse,
    reachable,
)
from pyanalyzer.packing.problem import Ints

_MOST_BLOCKS_TRIED = 12
_MOST_WORK = 6_000_000
"""The number of steps to look at. Counting work, not time, makes the result repeatable."""


def lower_peak_order(problem: OrderProblem) -> Ints:
    """Return the steps in an order with a lower peak, or as they are numbered if none is found."""
    return inverse(_LocalSearch(problem).run())


class _LocalSearch:
    def __init__(self, problem: OrderProblem) -> None:
        self._problem = problem
        self._work = 0

    def run(self) -> Ints:
        """Return the best place found for each step."""
        place, live = self._starting_point()
        best_place, lowest_peak = place, live.max()
        while self._work < _MOST_WORK and (improved := self._first_improvement(place, live)):
            place, live = improved
            if live.max() < lowest_peak:
                best_place, lowest_peak = place, live.max()
        return best_place

    def _starting_point(self) -> tuple[Ints, Ints]:
        """Return the places and live bytes of the given order, or of a depth-first one if that is better.

        Moves of one block each would take long to undo an order that starts many things at once.
        """
        problem = self._problem
        given = np.arange(len(problem))
        sinks = [step for step, readers in enumerate(problem.later) if not readers]
        depth_first = np.argsort(completed_order(sinks, dict(enumerate(problem.earlier))))
        given_live, depth_first_live = problem.live(given), problem.live(depth_first)
        if depth_first_live.max() < given_live.max():
            return depth_first, depth_first_live
        return given, given_live

    def _first_improvement(self, place: Ints, live: Ints) -> tuple[Ints, Ints] | None:
        """Make the first move that leaves a lower peak, or fewer steps at it."""
        peak = live.max()
        score = peak, np.count_nonzero(live == peak)
        for moved in self._moves(place, int(live.argmax())):
            self._work += len(place) // 8
            moved_live = self._problem.live(moved)
            if (moved_live.max(), np.count_nonzero(moved_live == peak)) < score:
                return moved, moved_live
        return None

    def _moves(self, place: Ints, peak_place: int) -> Iterator[Ints]:
        """Yield new places for the steps, which each take one block off the peak, the largest first."""
        problem, places = self._problem, place.tolist()
        peak_step = places.index(peak_place)
        ancestors, descendants = (
            reachable([peak_step], problem.earlier),
            reachable([peak_step], problem.later),
        )
        self._work += len(ancestors) + len(descendants)
        before_peak, after_peak = range(peak_place), range(peak_place + 1, len(places))
        lower, upper = problem.lifetimes(place)
        live_blocks = np.flatnonzero((lower <= peak_place) & (peak_place < upper))
        tried = 0
        for index in live_blocks[np.argsort(-problem.size[live_blocks], kind="stable")].tolist():
            block = problem.blocks[index]
            writers = [step for step in block.starts if places[step] <= peak_place]
            readers = [step for step in block.ends if places[step] > peak_place]
            can_delay = bool(writers) and ancestors.isdisjoint(writers)
            can_advance = bool(readers) and descendants.isdisjoint(readers)
            if can_delay:
                steps = self._reachable_within(writers, problem.later, places, before_peak)
                yield self._delayed(places, steps)
                yield self._delayed(places, self._connected(steps, places, before_peak, fixed=ancestors))
            if can_advance:
                steps = self._reachable_within(readers, problem.earlier, places, after_peak)
                yield self._advanced(places, steps)
                yield self._advanced(places, self._connected(steps, places, after_peak, fixed=descendants))
            if can_delay or can_advance:
                tried += 1
                if tried == _MOST_BLOCKS_TRIED:
                    return

    def _reachable_within(
        self, starts: Sequence[int], edges: Adjacency, places: Sequence[int], within: range
    ) -> set[int]:
        """Return `starts`, and the steps that edges lead to from them without leaving the places `within`."""
        seen, queue = set(starts), list(starts)
        for step in queue:
            for other in edges[step]:
                if other not in seen and places[other] in within:
                    seen.add(other)
                    queue.append(other)
        self._work += len(seen)
        return seen

    def _connected(self, steps: set[int], places: Sequence[int], within: range, fixed: set[int]) -> set[int]:
        """Return `steps`, and all that are connected to them in either direction and can move with them."""
        earlier, later = self._problem.earlier, self._problem.later
        seen, queue = set(steps), list(steps)
        for step in queue:
            for other in (*earlier[step], *later[step]):
                if other not in seen and other not in fixed and places[other] in within:
                    seen.add(other)
                    queue.append(other)
        self._work += len(seen)
        return seen

    def _delayed(self, places: Sequence[int], steps: set[int]) -> Ints:
        """Return the places after each of `steps` has moved to just before its first reader."""
        later, targets = self._problem.later, list(places)
        for step in sorted(steps, key=places.__getitem__, reverse=True):
            targets[step] = min([targets[reader] for reader in later[step]], default=len(places))
        return _places_by_target(places, targets)

    def _advanced(self, places: Sequence[int], steps: set[int]) -> Ints:
        """Return the places after each of `steps` has moved to just after its last source."""
        earlier, targets = self._problem.earlier, list(places)
        for step in sorted(steps, key=places.__getitem__):
            targets[step] = max([targets[source] for source in earlier[step]], default=-1)
        return _places_by_target(places, targets)


def _places_by_target(places: Sequence[int], targets: Sequence[int]) -> Ints:
    """Sort the steps by their targets. Those with the same target keep their order, and so their edges."""
    return inverse(np.lexsort((places, targets)))
