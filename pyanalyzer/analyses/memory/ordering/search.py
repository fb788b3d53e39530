"""Lowers the peak of an order and raises a bound on the peak of every order, until the two meet."""

from __future__ import annotations

import random
from bisect import bisect_right

import numpy as np

from pyanalyzer.analyses.memory.ordering.exact_search import ExactOrderSearch
from pyanalyzer.analyses.memory.ordering.min_cut import least_live
from pyanalyzer.analyses.memory.ordering.problem import OrderProblem, inverse
from pyanalyzer.packing.problem import Ints
from pyanalyzer.packing.work import Resumable, limit_work

_FIRST_BUDGET = 4_000
_MOST_BUDGET = 1_024_000
"""The work of one exact search. Its states are kept, so this bounds the memory too."""
_SMALL_PART = 24
"""A part with up to this many steps is searched exactly before anything else is tried."""
_LARGE_PART = 4_096
"""A part with more steps than this is never searched whole."""
_FIRST_WIDTH = 8
_MOVES_PER_VARIANT = 8


class OrderSearch:
    """Holds the best `order` so far, and a `bound` below which no order has its peak.

    A part is a stretch of places that holds the same steps in every order, so it can be searched alone.
    """

    def __init__(self, problem: OrderProblem, order: Ints) -> None:
        self.problem, self.order = problem, order
        self._live = problem.live(inverse(order))
        # What outlasts the run is all live at its end.
        self.bound = problem.resident + sum(block.size for block in problem.blocks if not block.ends)
        self._part_boundaries = _part_boundaries(problem, order)
        self._cut_steps: set[int] = set()

    @property
    def peak(self) -> int:
        """The most bytes that are live at once in `order`."""
        return int(self._live.max())

    def run(self) -> Resumable:
        """Search until the order is proved the best, and yield the work, in units of a few microseconds."""
        budget, rng = _FIRST_BUDGET, random.Random(0)
        while self.bound < self.peak:
            order = self.order
            for work in self._work_on_peak(int(self._live.argmax()), budget):
                yield work
                if self.order is not order or self.bound >= self.peak:
                    break
            else:
                budget *= 4
            if budget > _MOST_BUDGET:
                # Nothing more comes of this order, so start again from another with no higher peak.
                self.order = self.variant(self.order, highest_peak=self.peak, rng=rng)
                budget = _FIRST_BUDGET
                self._live = self.problem.live(inverse(self.order))

    def _work_on_peak(self, at: int, budget: int) -> Resumable:
        """Try to lower the peak at place `at`, or to prove that no order can, cheapest means first."""
        part = self._part_at(at)
        if len(part) <= _SMALL_PART:
            yield from self._reorder(part, self.bound, budget)
        yield from self._bound_by_cut(at)
        width = _FIRST_WIDTH
        while width < len(part) and width * width <= budget:
            window = range(max(at - width, part.start), min(at + width, part.stop))
            yield from self._reorder(window, self.bound, budget // 4)
            yield from self._reorder(window, self.peak - 1, budget // 4)
            yield from self._bound_by_relaxation(at, part, 2 * width, budget)
            width *= 2
        if len(part) <= min(budget, _LARGE_PART):
            for backwards in (True, False):
                yield from self._reorder(part, self.bound, budget, backwards=backwards)
                yield from self._reorder(part, self.peak - 1, budget // 2, backwards=backwards)
        yield from limit_work(self._bound_by_other_cuts(), budget)

    def _part_at(self, at: int) -> range:
        """Return the places of the part that holds place `at`."""
        index = bisect_right(self._part_boundaries, at)
        return range(self._part_boundaries[index - 1], self._part_boundaries[index])

    def _reorder(self, places: range, floor: int, budget: int, *, backwards: bool = False) -> Resumable:
        """Search the steps at `places` exactly, for a peak of `floor` or the lowest above it."""
        is_whole_part = places == self._part_at(places.start)
        window = self.problem.window(inverse(self.order), places)
        search = ExactOrderSearch(window, floor=floor, ceiling=self.peak, backwards=backwards)
        yield self._pass_work
        for work in limit_work(search.run(), budget):
            # What runs before and after a part is the same in every order.
            if is_whole_part and search.level > floor:
                self.bound = max(self.bound, search.level)
            if search.order:
                order = self.order.copy()
                order[places.start : places.stop] = order[places.start : places.stop][search.order]
                self._offer(order)
            yield work

    def _bound_by_relaxation(self, at: int, part: range, count: int, budget: int) -> Resumable:
        """Raise the bound by an exact search that sees only `count` large blocks near place `at`."""
        problem = self.problem.window(inverse(self.order), part)
        lower, upper = problem.lifetimes(np.arange(len(part)))
        at -= part.start
        distance = np.maximum(np.maximum(lower - at, at - upper + 1), 0)
        kept = np.argsort(-problem.size / (1 + distance), kind="stable")[:count]
        relaxed = problem.relaxed(kept.tolist())
        search = ExactOrderSearch(relaxed, floor=self.bound, ceiling=self.peak)
        yield 4 * len(part)
        for work in limit_work(search.run(), budget):
            self.bound = max(self.bound, search.level)
            yield work

    def _bound_by_cut(self, at: int) -> Resumable:
        """Raise the bound to the least that can be live at the step at `at`, and try such an order."""
        step = int(self.order[at])
        self._cut_steps.add(step)
        cut = yield from least_live(self.problem, inverse(self.order), step)
        self.bound = max(self.bound, cut.bytes)
        if self.bound < self.peak and cut.bytes < self._live[at]:
            # The steps ahead of the cut go first, then this step, and then the rest.
            rank = np.full(len(self.order), 2)
            rank[list(cut.before)] = 0
            rank[step] = 1
            self._offer(self.order[np.argsort(rank[self.order], kind="stable")])
        yield self._pass_work

    def _bound_by_other_cuts(self) -> Resumable:
        """Try a cut at each step that has more live bytes than the bound, as only those can raise it."""
        for at in np.argsort(-self._live, kind="stable").tolist():
            if self._live[at] > self.bound and self.order[at] not in self._cut_steps:
                yield from self._bound_by_cut(at)

    def _offer(self, order: Ints) -> None:
        """Take `order` if it has a lower peak, or fewer places at the same one."""
        live, peak = self.problem.live(inverse(order)), self.peak
        new_score = live.max(), np.count_nonzero(live == peak)
        if new_score < (peak, np.count_nonzero(self._live == peak)):
            self.order, self._live = order, live

    @property
    def _pass_work(self) -> int:
        """The work of one pass over the whole order with numpy."""
        return 50 + len(self.order) // 40

    def variant(self, order: Ints, highest_peak: int, rng: random.Random) -> Ints:
        """Return `order` after random moves of one step each, which keep the peak within `highest_peak`."""
        earlier, later = self.problem.earlier, self.problem.later
        for _ in range(_MOVES_PER_VARIANT):
            place, step = inverse(order), rng.randrange(len(order))
            first = max((place[each] + 1 for each in earlier[step]), default=0)
            stop = min((place[each] for each in later[step]), default=len(order))
            moved = np.insert(np.delete(order, place[step]), rng.randrange(first, stop), step)
            if self.problem.live(inverse(moved)).max() <= highest_peak:
                order = moved
        return order

    @property
    def has_one_order(self) -> bool:
        """Whether the edges allow no other order."""
        return len(self._part_boundaries) == len(self.order) + 1


def _part_boundaries(problem: OrderProblem, order: Ints) -> list[int]:
    """List the places at which the graph splits: every order has the same steps before each.

    They lie on both sides of each separator, a step that all earlier ones lead to and all later ones follow
    from.
    """
    place, steps = inverse(order).tolist(), len(order)
    place_of = place.__getitem__
    next_user = [min(map(place_of, problem.later[step]), default=steps) for step in order.tolist()]
    last_source = [max(map(place_of, problem.earlier[step]), default=-1) for step in order.tolist()]
    places = np.arange(steps)
    all_lead_to = np.maximum.accumulate([0, *next_user[:-1]]) <= places
    all_follow = np.minimum.accumulate([steps, *reversed(last_source[1:])])[::-1] >= places
    separators = np.flatnonzero(all_lead_to & all_follow).tolist()
    return sorted({0, steps, *separators, *(separator + 1 for separator in separators)})
