"""Packs buffers whose lifetimes are only partly ordered, as they are on several streams."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyanalyzer.packing.lowest_gap import lowest_offset
from pyanalyzer.packing.problem import Buffers, Ints, Packing

Ticks = Mapping[int, int]
"""A tick for each of some clocks."""
_LAST_TICK = np.iinfo(np.int32).max
_GROUP = 64
"""This many buffers in a row are passed over at once if all of them have ended."""
_FLIPS = 8
"""A flip places the buffers again, from the top of the last packing down, which closes its gaps."""
_FLIP_PLACEMENTS, _DEFAULT_PLACEMENTS = 20_000, 2_000
"""With no time limit, this many buffers are placed again while that gains, and whether it gains or not."""
_CLIQUES_PER_TURN = 8


class ClockLifetimes:
    """Lifetimes that are measured by vector clocks.

    Buffer `i` starts after the ticks `starts[i]`, and has ended after those of any one of `ends[i]`.
    """

    def __init__(self, starts: Sequence[Ticks], ends: Sequence[Sequence[Ticks]]) -> None:
        self.starts, self.ends = starts, ends
        all_ticks = chain(starts, chain.from_iterable(ends))
        clocks = 1 + max(chain.from_iterable(all_ticks), default=0)
        self._start_ticks = np.full((clocks, len(starts)), -1, np.int32)
        for buffer, ticks in enumerate(starts):
            self._start_ticks[list(ticks), buffer] = list(ticks.values())
        # One column per buffer and way to end, padded with ticks that are always past.
        depth = max(map(len, ends), default=0)
        width = max((len(ticks) for ways in ends for ticks in ways), default=0)
        self._end_clocks = np.zeros((depth, width, len(ends)), np.intp)
        self._end_ticks = np.full((depth, width, len(ends)), _LAST_TICK, np.int32)
        for buffer, ways in enumerate(ends):
            for way, ticks in enumerate(ways):
                self._end_clocks[way, : len(ticks), buffer] = list(ticks)
                padding = [-1] * (width - len(ticks))
                self._end_ticks[way, :, buffer] = [*ticks.values(), *padding]
        self._horizon = self._horizons()
        self._group_horizon = np.maximum.reduceat(self._horizon, np.arange(0, len(ends), _GROUP))

    def _horizons(self) -> Ints:
        """Find, for each buffer, a later one from which on all buffers start after it has ended."""
        least = np.minimum.accumulate(self._start_ticks[:, ::-1], axis=1)[:, ::-1]
        first = np.zeros(self._end_ticks.shape, np.int64)
        for clock, ticks in enumerate(least):
            is_own = self._end_clocks == clock
            first[is_own] = np.searchsorted(ticks, self._end_ticks[is_own])
        horizons = first.max(axis=1, initial=0).min(axis=0, initial=len(self.ends))
        return np.asarray(np.maximum(horizons, np.arange(len(self.ends)) + 1))

    def overlapping(self, buffer: int, among: NDArray[np.bool_]) -> Ints:
        """List the buffers of the mask `among` that may be in use at the same time as `buffer`."""
        groups = np.flatnonzero(self._group_horizon[: (self._horizon[buffer] - 1) // _GROUP + 1] > buffer)
        near = (groups[:, None] * _GROUP + np.arange(_GROUP)).ravel()
        near = near[near < self._horizon[buffer]]
        near = near[among[near] & (self._horizon[near] > buffer)]
        # These have ended, in some way, before `buffer` starts. One tick rules out most of the others.
        apart = self._have_ended(near, buffer, width=1)
        apart[apart] = self._have_ended(near[apart], buffer, width=None)
        # The loop adds those that start after `buffer` has ended.
        for ticks in self.ends[buffer]:
            apart |= np.logical_and.reduce(
                [self._start_ticks[clock, near] >= tick for clock, tick in ticks.items()]
            )
        return np.asarray(near[~apart])

    def _have_ended(self, others: Ints, buffer: int, width: int | None) -> NDArray[np.bool_]:
        """Say of each of `others` whether the first `width` ticks of some end of it precede `buffer`."""
        clocks, ticks = self._end_clocks[:, :width, others], self._end_ticks[:, :width, others]
        return np.asarray((self._start_ticks[:, buffer][clocks] >= ticks).all(axis=1).any(axis=0))


class Conflicts(NamedTuple):
    """Buffers that cannot share memory if their `lifetimes` overlap, except for the `exempt` pairs."""

    size: Ints
    lifetimes: ClockLifetimes
    exempt: Sequence[tuple[int, int]] = ()


def pack_concurrent(
    buffers: Buffers,
    lifetimes: ClockLifetimes,
    conflicts: Conflicts | None,
    *,
    least_arena: int,
    capacity: int | None = None,
    seconds: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Packing:
    """Return the smallest packing that first fit finds in many orders.

    The bound is `least_arena`, or a larger clique of `conflicts`. By default the effort is a fixed amount of
    work. With `seconds` the search goes on for that long, unless it settles `capacity` or reaches the bound
    first. Ctrl-C returns the best packing so far.
    """
    deadline = time.monotonic() + (seconds or 0)
    rng = np.random.default_rng(0)
    packings = _first_fit_packings(buffers, lifetimes, rng)
    cliques = _clique_sizes(conflicts, rng) if conflicts else iter(())
    best, bound = next(packings), least_arena
    reported, has_gained = (0, 0), True
    most_flips = min(_FLIPS, _FLIP_PLACEMENTS // max(len(buffers.size), 1))
    least_turns = 0 if seconds == 0 else min(4 * _FLIPS, _DEFAULT_PLACEMENTS // max(len(buffers.size), 1))
    try:
        for turn in count():
            if bound < best.arena:
                for clique_bytes in islice(cliques, _CLIQUES_PER_TURN):
                    bound = max(bound, clique_bytes)
            if progress and reported != (best.arena, bound):
                reported = (best.arena, bound)
                progress(*reported)
            goal = bound if capacity is None else capacity
            has_effort_left = (
                turn < least_turns or (has_gained and turn < most_flips) or time.monotonic() < deadline
            )
            if not (bound <= goal < best.arena and has_effort_left):
                break
            packing = next(packings)
            has_gained = packing.arena < best.arena
            if has_gained:
                best = packing
    except KeyboardInterrupt:
        return replace(best, lower_bound=bound, interrupted=True)
    return replace(best, lower_bound=bound)


def _first_fit_packings(
    buffers: Buffers, lifetimes: ClockLifetimes, rng: np.random.Generator
) -> Iterator[Packing]:
    """Yield packings without end. First fit goes by size at first, and later by sizes with noise."""
    order = np.argsort(-buffers.size, kind="stable")
    while True:
        for _ in range(1 + _FLIPS):
            packing = _first_fit(buffers, lifetimes, order)
            yield packing
            order = np.argsort(-(packing.offsets + buffers.size), kind="stable")
        order = np.argsort(-_with_noise(buffers.size, rng))


def _clique_sizes(conflicts: Conflicts, rng: np.random.Generator) -> Iterator[int]:
    """Yield the bytes of cliques without end.

    Each buffer, largest first, starts a clique that the others join by size. A random clique follows each.
    """
    exempt_with = defaultdict(list)
    for one, other in conflicts.exempt:
        exempt_with[one].append(other)
        exempt_with[other].append(one)
    by_size = np.argsort(-conflicts.size, kind="stable")
    for first in cycle(by_size.tolist()):
        yield _greedy_clique_bytes(conflicts, exempt_with, [first, *by_size.tolist()])
        yield _greedy_clique_bytes(
            conflicts, exempt_with, np.argsort(-_with_noise(conflicts.size, rng)).tolist()
        )


def _with_noise(size: Ints, rng: np.random.Generator) -> NDArray[np.float64]:
    return size * rng.lognormal(sigma=rng.choice((0.1, 0.5, 2)), size=len(size))


def _first_fit(buffers: Buffers, lifetimes: ClockLifetimes, order: Ints) -> Packing:
    size = buffers.size
    offsets, is_placed = np.zeros_like(size), np.zeros(len(order), bool)
    for buffer in order.tolist():
        near = lifetimes.overlapping(buffer, is_placed)
        starts = offsets[near]
        offsets[buffer] = lowest_offset(size[buffer], buffers.alignment[buffer], starts, starts + size[near])
        is_placed[buffer] = True
    return Packing(offsets, arena=int((offsets + size).max(initial=0)), lower_bound=0)


def _greedy_clique_bytes(
    conflicts: Conflicts, exempt_with: Mapping[int, list[int]], order: Sequence[int]
) -> int:
    """Add up the bytes of buffers that all conflict with each other, taken greedily in `order`."""
    size, lifetimes = conflicts.size, conflicts.lifetimes
    candidates, total = size > 0, 0
    for buffer in order:
        if candidates[buffer]:
            total += int(size[buffer])
            near = lifetimes.overlapping(buffer, candidates)
            candidates[:] = False
            candidates[near] = True
            candidates[[buffer, *exempt_with[buffer]]] = False
    return total
