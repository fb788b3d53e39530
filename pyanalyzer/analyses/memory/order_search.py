"""Lowers the peak of an order and raises a bound on the peak of every order, until the two meet."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from pyanalyzer.analyses.memory.exact_order import ExactOrder
from pyanalyzer.analyses.memory.order_cuts import least_live
from pyanalyzer.analyses.memory.order_problem import OrderProblem, inverse
from pyanalyzer.packing.kernels import Steps
from pyanalyzer.packing.problem import Ints

_FIRST_PATIENCE = 4_000
_MOST_PATIENCE = 1_024_000
"""The work of one exact search. Its states are kept, so this bounds the memory too."""
_SMALL_PART, _LARGE_PART = 24, 4_096
_FIRST_WIDTH = 8
_MOVES_PER_VARIANT = 8


class OrderSearch:
    """`order` has the lowest `peak` so far, and no order has a peak below `bound`."""

    def __init__(self, problem: OrderProblem, order: Ints) -> None:
        self.problem, self.order = problem, order
        self._live = problem.live(inverse(order))
        # What outlasts the run is all live at its end.
        self.bound = problem.resident + sum(block.size for block in problem.blocks if not block.ends)
        self._borders = _borders(problem, order)
        self._cut_steps: set[int] = set()

    @property
    def peak(self) -> int:
        return int(self._live.max())

    def steps(self) -> Steps:
        """Yields its work, in units of a few microseconds. It ends when the order is proved the best."""
        patience, chance = _FIRST_PATIENCE, random.Random(0)
        while self.bound < self.peak:
            order = self.order
            for work in self._attack(int(self._live.argmax()), patience):
                yield work
                if self.order is not order or self.bound >= self.peak:
                    break
            else:
                patience *= 4
            if patience > _MOST_PATIENCE:
                # Nothing more comes of this order, so start again from another with no higher peak.
                self.order, patience = self.variant(self.order, self.peak, chance), _FIRST_PATIENCE
                self._live = self.problem.live(inverse(self.order))

    def _attack(self, at: int, patience: int) -> Steps:
        """Tries to lower the peak at place `at`, or to prove that no order can, cheapest means first."""
        part = self._part_at(at)
        if len(part) <= _SMALL_PART:
            yield from self._reorder(part, self.bound, patience)
        yield from self._cut(at)
        width = _FIRST_WIDTH
        while width < len(part) and width * width <= patience:
            window = range(max(at - width, part.start), min(at + width, part.stop))
            yield from self._reorder(window, self.bound, patience // 4)
            yield from self._reorder(window, self.peak - 1, patience // 4)
            yield from self._relax(at, part, 2 * width, patience)
            width *= 2
        if len(part) <= min(patience, _LARGE_PART):
            for backwards in (True, False):
                yield from self._reorder(part, self.bound, patience, backwards=backwards)
                yield from self._reorder(part, self.peak - 1, patience // 2, backwards=backwards)
        yield from _limited(self._other_cuts(), patience)

    def _part_at(self, at: int) -> range:
        index = bisect_right(self._borders, at)
        return range(self._borders[index - 1], self._borders[index])

    def _reorder(self, places: range, floor: int, patience: int, *, backwards: bool = False) -> Steps:
        """Searches the steps at `places` exactly, for a peak of `floor` or the lowest above it."""
        is_whole_part = places == self._part_at(places.start)
        search = ExactOrder(self.problem.window(inverse(self.order), places), floor, self.peak, backwards)
        yield self._pass_work
        for work in _limited(search.steps(), patience):
            # What runs before and after a part is the same in every order.
            if is_whole_part and search.level > floor:
                self.bound = max(self.bound, search.level)
            if search.order:
                order = self.order.copy()
                order[places.start : places.stop] = order[places.start : places.stop][search.order]
                self._offer(order)
            yield work

    def _relax(self, at: int, part: range, count: int, patience: int) -> Steps:
        """Raises the bound by an exact search that sees only `count` large blocks near place `at`."""
        problem = self.problem.window(inverse(self.order), part)
        lower, upper = problem.lifetimes(np.arange(len(part)))
        at -= part.start
        distance = np.maximum(np.maximum(lower - at, at - upper + 1), 0)
        kept = np.argsort(-problem.size / (1 + distance), kind="stable")[:count]
        relaxed = problem.relaxed(kept.tolist())
        search = ExactOrder(relaxed, self.bound, self.peak)
        yield 4 * len(part)
        for work in _limited(search.steps(), patience):
            self.bound = max(self.bound, search.level)
            yield work

    def _cut(self, at: int) -> Steps:
        """Raises the bound to the least that can be live at the step at `at`, and tries such an order."""
        step = int(self.order[at])
        self._cut_steps.add(step)
        cut = yield from least_live(self.problem, inverse(self.order), step)
        self.bound = max(self.bound, cut.bytes)
        if self.bound < self.peak and cut.bytes < self._live[at]:
            rank = np.full(len(self.order), 2)
            rank[list(cut.before)], rank[step] = 0, 1
            self._offer(self.order[np.argsort(rank[self.order], kind="stable")])
        yield self._pass_work

    def _other_cuts(self) -> Steps:
        """Only a step with more live than the bound can raise it."""
        for at in np.argsort(-self._live, kind="stable").tolist():
            if self._live[at] > self.bound and self.order[at] not in self._cut_steps:
                yield from self._cut(at)

    def _offer(self, order: Ints) -> None:
        """Takes `order` if it has a lower peak, or fewer places at the same one."""
        live, peak = self.problem.live(inverse(order)), self.peak
        if (live.max(), np.count_nonzero(live == peak)) < (peak, np.count_nonzero(self._live == peak)):
            self.order, self._live = order, live

    @property
    def _pass_work(self) -> int:
        """The work of one pass over the whole order with numpy."""
        return 50 + len(self.order) // 40

    def variant(self, order: Ints, most: int, chance: random.Random) -> Ints:
        """`order` after some random moves of one step each, of those that keep the peak within `most`."""
        earlier, later = self.problem.earlier, self.problem.later
        for _ in range(_MOVES_PER_VARIANT):
            place, step = inverse(order), chance.randrange(len(order))
            first = max((place[each] + 1 for each in earlier[step]), default=0)
            stop = min((place[each] for each in later[step]), default=len(order))
            moved = np.insert(np.delete(order, place[step]), chance.randrange(first, stop), step)
            if self.problem.live(inverse(moved)).max() <= most:
                order = moved
        return order

    @property
    def has_one_order(self) -> bool:
        return len(self._borders) == len(self.order) + 1


def _borders(problem: OrderProblem, order: Ints) -> list[int]:
    """The places at which the graph splits: every order has the same steps before each.

    They lie on both sides of each step that all the steps before it lead to, and all after it follow from.
    """
    place, steps = inverse(order).tolist(), len(order)
    place_of = place.__getitem__
    next_user = [min(map(place_of, problem.later[step]), default=steps) for step in order.tolist()]
    last_source = [max(map(place_of, problem.earlier[step]), default=-1) for step in order.tolist()]
    places = np.arange(steps)
    all_lead_to = np.maximum.accumulate([0, *next_user[:-1]]) <= places
    all_follow = np.minimum.accumulate([steps, *last_source[:0:-1]])[::-1] >= places
    joints = np.flatnonzero(all_lead_to & all_follow).tolist()
    return sorted({0, steps, *joints, *(joint + 1 for joint in joints)})


def _limited(steps: Iterator[int], most_work: int) -> Steps:
    for work in steps:
        yield work
        most_work -= work
        if most_work <= 0:
            return
