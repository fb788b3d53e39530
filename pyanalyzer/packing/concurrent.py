"""Packing when lifetimes are only partly ordered, as on several streams."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyanalyzer.packing.gaps import lowest_offset
from pyanalyzer.packing.problem import Buffers, Ints, Packing

Ticks = Mapping[int, int]
"""A tick for each of some clocks."""
_NEVER = np.iinfo(np.int32).max
_RUN = 64
"""This many buffers in a row are passed over at once if all of them have ended."""


class Lifetimes:
    """Buffer `i` starts after the ticks `starts[i]`, and has ended after those of any one of `ends[i]`."""

    def __init__(self, starts: Sequence[Ticks], ends: Sequence[Sequence[Ticks]]) -> None:
        self.starts, self.ends = starts, ends
        clocks = 1 + max((max(ticks, default=0) for each in (starts, *ends) for ticks in each), default=0)
        self._known = np.full((clocks, len(starts)), -1, np.int32)
        for buffer, ticks in enumerate(starts):
            self._known[list(ticks), buffer] = list(ticks.values())
        # One column per buffer and way to end, padded with ticks that are always past.
        depth = max(map(len, ends), default=0)
        width = max((len(ticks) for ways in ends for ticks in ways), default=0)
        self._clock = np.zeros((depth, width, len(ends)), np.intp)
        self._tick = np.full((depth, width, len(ends)), _NEVER, np.int32)
        for buffer, ways in enumerate(ends):
            for way, ticks in enumerate(ways):
                self._clock[way, : len(ticks), buffer] = list(ticks)
                self._tick[way, :, buffer] = [*ticks.values(), *[-1] * (width - len(ticks))]
        self._horizon = self._horizons()
        self._farthest = np.maximum.reduceat(self._horizon, np.arange(0, len(ends), _RUN))

    def _horizons(self) -> Ints:
        """For each buffer, a later one from which on all start after it has ended."""
        least = np.minimum.accumulate(self._known[:, ::-1], axis=1)[:, ::-1]
        first = np.zeros(self._tick.shape, np.int64)
        for clock, ticks in enumerate(least):
            is_own = self._clock == clock
            first[is_own] = np.searchsorted(ticks, self._tick[is_own])
        horizons = first.max(axis=1, initial=0).min(axis=0, initial=len(self.ends))
        return np.asarray(np.maximum(horizons, np.arange(len(self.ends)) + 1))

    def overlapping(self, buffer: int, among: NDArray[np.bool_]) -> Ints:
        """Those of `among` that may be in use at the same time."""
        runs = np.flatnonzero(self._farthest[: (self._horizon[buffer] - 1) // _RUN + 1] > buffer)
        near = (runs[:, None] * _RUN + np.arange(_RUN)).ravel()
        near = near[near < self._horizon[buffer]]
        near = near[among[near] & (self._horizon[near] > buffer)]
        apart = (
            (self._known[:, buffer][self._clock[:, :, near]] >= self._tick[:, :, near])
            .all(axis=1)
            .any(axis=0)
        )
        for ticks in self.ends[buffer]:
            apart |= np.logical_and.reduce(
                [self._known[clock, near] >= tick for clock, tick in ticks.items()]
            )
        return np.asarray(near[~apart])


def pack_concurrent(buffers: Buffers, lifetimes: Lifetimes, packed: Callable[[Buffers], Packing]) -> Packing:
    """`buffers` holds the lifetimes of one possible run, and `packed` gives the bound for those."""
    size = buffers.size
    bound = max(packed(buffers).lower_bound, _clique(size, lifetimes))
    best = _first_fit(buffers, lifetimes, np.argsort(-size, kind="stable"))
    for _ in range(min(8, 20_000 // max(len(size), 1))):
        if best.arena <= bound:
            break
        again = _first_fit(buffers, lifetimes, np.argsort(-(best.offsets + size), kind="stable"))
        if again.arena >= best.arena:
            break
        best = again
    return replace(best, lower_bound=bound)


def _first_fit(buffers: Buffers, lifetimes: Lifetimes, order: Ints) -> Packing:
    size, offsets, is_placed = buffers.size, np.zeros_like(buffers.size), np.zeros(len(order), bool)
    for buffer in order.tolist():
        near = lifetimes.overlapping(buffer, is_placed)
        starts = offsets[near]
        offsets[buffer] = lowest_offset(size[buffer], buffers.alignment[buffer], starts, starts + size[near])
        is_placed[buffer] = True
    return Packing(offsets, int((offsets + size).max(initial=0)), 0)


def _clique(size: Ints, lifetimes: Lifetimes) -> int:
    """The bytes of some large buffers that all overlap each other."""
    left, total = size > 0, 0
    for buffer in np.argsort(-size, kind="stable").tolist():
        if left[buffer]:
            total += int(size[buffer])
            near = lifetimes.overlapping(buffer, left)
            left[:], left[near] = False, True
    return total
