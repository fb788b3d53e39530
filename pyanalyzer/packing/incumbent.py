"""The best packing and the best bound so far."""

import numpy as np

from pyanalyzer.packing.cliques import component_starts
from pyanalyzer.packing.kernels import NEVER
from pyanalyzer.packing.layout import Layout, load_bound
from pyanalyzer.packing.problem import Ints


class Incumbent:
    """Components share no moment of time, so each keeps the best offsets that it has been offered."""

    def __init__(self, layout: Layout, least_arena: int, capacity: int | None) -> None:
        self.layout = layout
        self.bound = max(least_arena, load_bound(layout))
        self.offsets = np.zeros_like(layout.rows)  # replaced whole, so Ctrl-C never finds it half written
        self.arena = NEVER
        self.gains = 0  # offers that lowered some component
        self._least_arena, self._capacity = least_arena, capacity
        self._starts = component_starts(layout.pieces.first, layout.pieces.stop)
        self._counts = np.diff(self._starts, append=len(layout.rows))
        self._tops = np.full(len(self._starts), NEVER)

    @property
    def has_packing(self) -> bool:
        return self.arena != NEVER

    @property
    def goal(self) -> int:
        return self.bound if self._capacity is None else self._capacity

    @property
    def is_settled(self) -> bool:
        return self.has_packing and not self.bound <= self.goal < self.arena

    def highest_component(self) -> slice:
        highest = self._tops.argmax()
        return slice(int(self._starts[highest]), int(self._starts[highest] + self._counts[highest]))

    def top_of(self, component: slice) -> int:
        return int(self._tops[np.searchsorted(self._starts, component.start)])

    def offer(self, offsets: Ints) -> None:
        tops = np.maximum.reduceat(self.layout.tops(offsets), self._starts)
        self.offsets = np.where(np.repeat(tops <= self._tops, self._counts), offsets, self.offsets)
        self.gains += bool((tops < self._tops).any())
        self._tops = np.minimum(tops, self._tops)
        self.arena = max(self._least_arena, int(self._tops.max()))

    def offer_part(self, rows: Ints | slice, offsets: Ints) -> None:
        changed = self.offsets.copy()
        changed[rows] = offsets
        self.offer(changed)

    def rule_out(self, arena: int) -> None:
        self.bound = max(self.bound, self.layout.arena_above(arena))
