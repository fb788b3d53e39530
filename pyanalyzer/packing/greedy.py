"""Whole packings made in one pass each."""

import itertools
import random
from collections.abc import Generator, Iterator

from pyanalyzer.packing import orders
from pyanalyzer.packing.first_fit import FirstFit
from pyanalyzer.packing.incumbent import Incumbent
from pyanalyzer.packing.kernels import Runner, Steps
from pyanalyzer.packing.problem import FREE, Ints
from pyanalyzer.packing.skyline import fill_valleys

_OPENING_WORK = 10_000_000
_MOST_PASS_WORK = 500_000_000
_SORTING_WORK = 150  # per buffer
_FLIPS = 2


class Greedy:
    def __init__(self, best: Incumbent, runner: Runner) -> None:
        self._best, self._runner, self._pieces = best, runner, best.layout.pieces
        self._first_fit = FirstFit(self._pieces, runner)
        self._has_fixed = bool((self._pieces.fixed != FREE).any())
        self._is_first_fit_slow = False

    def opening(self) -> Steps:
        """First fit by size, then other orders while they are cheap. It never gives up before one packing."""
        spent = 0
        for order in (orders.by_size, orders.by_area, orders.by_width, orders.by_start):
            for work in self._fit_and_flip(order(self._pieces), 1 + _FLIPS):
                spent += work
                yield work
                if self._best.has_packing and spent > _OPENING_WORK:
                    return
            if not self._best.has_packing:
                yield from self._fill_and_flip(orders.by_width(self._pieces))
                return

    def turns(self, chance: random.Random) -> Iterator[Steps]:
        pieces = self._pieces
        for order in (orders.by_width, orders.by_area, orders.by_start, orders.by_size, orders.by_end):
            yield self._fill_and_flip(order(pieces))
        for turn in itertools.count():
            shuffled = orders.at_random(pieces, chance)
            if turn % 3 == 2 and not self._is_first_fit_slow:
                yield self._fit_and_flip(shuffled, 1 + _FLIPS)
            else:
                yield self._fill_and_flip(shuffled)

    def _fill_and_flip(self, order: Ints) -> Steps:
        offsets = yield from fill_valleys(self._pieces, order, self._runner)
        if not self._has_fixed:
            self._best.offer(offsets)
        yield _SORTING_WORK * len(order)
        yield from self._fit_and_flip(orders.descending(offsets + self._pieces.size), _FLIPS)

    def _fit_and_flip(self, order: Ints, passes: int) -> Steps:
        """Each pass puts first what the last left on top, which turns the packing over and closes gaps."""
        for _ in range(passes):
            offsets = yield from self._fit(order)
            if offsets is None:
                return
            self._best.offer(offsets)
            yield _SORTING_WORK * len(order)
            order = orders.descending(offsets + self._pieces.size)

    def _fit(self, order: Ints) -> Generator[int, None, Ints | None]:
        """None where first fit is too slow and the skyline can stand in for it."""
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
