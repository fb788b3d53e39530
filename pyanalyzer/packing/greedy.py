"""Makes whole packings in one pass each, by first fit or with a skyline."""

import itertools
import random
from collections.abc import Generator, Iterator

from pyanalyzer.packing import orders
from pyanalyzer.packing.first_fit import FirstFit
from pyanalyzer.packing.incumbent import Incumbent
from pyanalyzer.packing.problem import FREE, Ints
from pyanalyzer.packing.runner import KernelRunner
from pyanalyzer.packing.skyline import fill_valleys
from pyanalyzer.packing.work import Resumable

_OPENING_WORK = 10_000_000
_MOST_PASS_WORK = 500_000_000
_SORTING_WORK = 150  # per buffer
_FLIPS = 2
"""How often a packing is turned over, by placing its top buffers first."""


class GreedyPacker:
    """Offers greedy packings, made in many orders, to the incumbent."""

    def __init__(self, best: Incumbent, runner: KernelRunner) -> None:
        self._best, self._runner, self._rectangles = best, runner, best.scaled.rectangles
        self._first_fit = FirstFit(self._rectangles, runner)
        self._has_fixed = bool((self._rectangles.fixed != FREE).any())
        self._is_first_fit_slow = False

    def opening(self) -> Resumable:
        """Run first fit by size, then other orders while they are cheap. This always gives a packing."""
        spent = 0
        for order in (orders.by_size, orders.by_area, orders.by_width, orders.by_start):
            for work in self._fit_and_flip(order(self._rectangles), 1 + _FLIPS):
                spent += work
                yield work
                if self._best.has_packing and spent > _OPENING_WORK:
                    return
            if not self._best.has_packing:
                yield from self._fill_and_flip(orders.by_width(self._rectangles))
                return

    def turns(self, rng: random.Random) -> Iterator[Resumable]:
        """Yield one attempt after another without end, in the standard orders and then in random ones."""
        rectangles = self._rectangles
        for order in (orders.by_width, orders.by_area, orders.by_start, orders.by_size, orders.by_end):
            yield self._fill_and_flip(order(rectangles))
        for turn in itertools.count():
            shuffled = orders.at_random(rectangles, rng)
            if turn % 3 == 2 and not self._is_first_fit_slow:
                yield self._fit_and_flip(shuffled, 1 + _FLIPS)
            else:
                yield self._fill_and_flip(shuffled)

    def _fill_and_flip(self, order: Ints) -> Resumable:
        """Pack with the skyline, and improve on that by first fit. The skyline ignores fixed offsets."""
        offsets = yield from fill_valleys(self._rectangles, order, self._runner)
        if not self._has_fixed:
            self._best.offer(offsets)
        yield _SORTING_WORK * len(order)
        yield from self._fit_and_flip(orders.descending(offsets + self._rectangles.size), _FLIPS)

    def _fit_and_flip(self, order: Ints, passes: int) -> Resumable:
        """Run first fit several times, each from the top of the last packing down, which closes its gaps."""
        for _ in range(passes):
            offsets = yield from self._fit(order)
            if offsets is None:
                return
            self._best.offer(offsets)
            yield _SORTING_WORK * len(order)
            order = orders.descending(offsets + self._rectangles.size)

    def _fit(self, order: Ints) -> Generator[int, None, Ints | None]:
        """Run first fit once. Return None if it is too slow and the skyline can stand in for it."""
        steps, spent = self._first_fit.place(order), 0
        while not self._is_first_fit_slow:
            try:
                work = next(steps)
            except StopIteration as end:
                offsets: Ints = end.value
                return offsets
            spent += work
            self._is_first_fit_slow = spent > _MOST_PASS_WORK and not self._has_fixed
            yield work
        return None
