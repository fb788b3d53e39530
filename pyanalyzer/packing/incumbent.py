"""Keeps the best packing and the best lower bound that the searches have found so far."""

import numpy as np

from pyanalyzer.packing.cliques import component_starts
from pyanalyzer.packing.kernels import NEVER
from pyanalyzer.packing.problem import Ints
from pyanalyzer.packing.scaled import ScaledProblem, load_bound


class Incumbent:
    """The best packing so far.

    It falls into components, which are groups of buffers that share no moment of time with the others. So
    each component keeps the best offsets that it has been offered.
    """

    def __init__(self, scaled: ScaledProblem, least_arena: int, capacity: int | None) -> None:
        self.scaled = scaled
        self.bound = max(least_arena, load_bound(scaled))
        self.offsets = np.zeros_like(scaled.rows)  # replaced whole, so Ctrl-C never finds it half written
        self.arena = NEVER
        self.gains = 0  # the number of offers that lowered some component
        self._least_arena, self._capacity = least_arena, capacity
        self._starts = component_starts(scaled.rectangles.first, scaled.rectangles.stop)
        self._counts = np.diff(self._starts, append=len(scaled.rows))
        self._tops = np.full(len(self._starts), NEVER)

    @property
    def has_packing(self) -> bool:
        """Whether any offsets have been offered yet."""
        return self.arena != NEVER

    @property
    def goal(self) -> int:
        """The arena that would end the search: the capacity, or else the bound."""
        return self.bound if self._capacity is None else self._capacity

    @property
    def is_settled(self) -> bool:
        """Whether the goal has been reached, or proved to be out of reach."""
        return self.has_packing and not self.bound <= self.goal < self.arena

    def highest_component(self) -> slice:
        """Return the buffers of the component that reaches the highest address."""
        highest = self._tops.argmax()
        return slice(int(self._starts[highest]), int(self._starts[highest] + self._counts[highest]))

    def top_of(self, component: slice) -> int:
        """Return the bytes that a component needs with its best offsets."""
        return int(self._tops[np.searchsorted(self._starts, component.start)])

    def offer(self, offsets: Ints) -> None:
        """Take these offsets in each component in which they are no worse than the present ones."""
        tops = np.maximum.reduceat(self.scaled.tops(offsets), self._starts)
        is_no_worse = np.repeat(tops <= self._tops, self._counts)
        self.offsets = np.where(is_no_worse, offsets, self.offsets)
        if (tops < self._tops).any():
            self.gains += 1
        self._tops = np.minimum(tops, self._tops)
        self.arena = max(self._least_arena, int(self._tops.max()))

    def offer_part(self, rows: Ints | slice, offsets: Ints) -> None:
        """Offer new offsets for some buffers, with the others where they are."""
        changed = self.offsets.copy()
        changed[rows] = offsets
        self.offer(changed)

    def rule_out(self, arena: int) -> None:
        """Raise the bound, given a proof that no packing fits into `arena` bytes."""
        self.bound = max(self.bound, self.scaled.arena_above(arena))
