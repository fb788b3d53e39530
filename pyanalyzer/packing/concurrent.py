"""Packing when lifetimes are only partly ordered, as on several streams."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyanalyzer.packing.gaps import lowest_offset
from pyanalyzer.packing.problem import Buffers, Ints, Packing

Ticks = Mapping[int, int]
"""A tick for each of some clocks."""
_NEVER = np.iinfo(np.int32).max
_RUN = 64
"""This many buffers in a row are passed over at once if all of them have ended."""
_FLIPS = 8
_FLIP_PLACEMENTS, _DEFAULT_PLACEMENTS = 20_000, 2_000
"""With no time limit, this many buffers are placed again while that gains, and whether it gains or not."""
_CLIQUES_PER_TURN = 8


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


class Conflicts(NamedTuple):
    """Buffers that cannot share memory if their `lifetimes` overlap, except for the `exempt` pairs."""

    size: Ints
    lifetimes: Lifetimes
    exempt: Sequence[tuple[int, int]] = ()


def pack_concurrent(
    buffers: Buffers,
    lifetimes: Lifetimes,
    conflicts: Conflicts | None,
    *,
    least_arena: int,
    capacity: int | None = None,
    seconds: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Packing:
    """The smallest packing that first fit finds in many orders.

    The bound is `least_arena`, or a larger clique of `conflicts`. By default the effort is a fixed amount of
    work. With `seconds` the search goes on for that long, unless it settles `capacity` or reaches the bound
    first. Ctrl-C returns the best packing so far.
    """
    deadline = time.monotonic() + (seconds or 0)
    chance = np.random.default_rng(0)
    packings = _packings(buffers, lifetimes, chance)
    cliques = _cliques(conflicts, chance) if conflicts else iter(())
    best, bound, reported, has_gained = next(packings), least_arena, (0, 0), True
    most_flips = min(_FLIPS, _FLIP_PLACEMENTS // max(len(buffers.size), 1))
    least_turns = 0 if seconds == 0 else min(4 * _FLIPS, _DEFAULT_PLACEMENTS // max(len(buffers.size), 1))
    try:
        for turn in count():
            for clique in islice(cliques, _CLIQUES_PER_TURN if bound < best.arena else 0):
                bound = max(bound, clique)
            if progress and reported != (best.arena, bound):
                reported = (best.arena, bound)
                progress(*reported)
            is_open = bound <= (bound if capacity is None else capacity) < best.arena
            is_due = turn < least_turns or (has_gained and turn < most_flips) or time.monotonic() < deadline
            if not (is_open and is_due):
                break
            packing = next(packings)
            if has_gained := packing.arena < best.arena:
                best = packing
    except KeyboardInterrupt:
        return replace(best, lower_bound=bound, interrupted=True)
    return replace(best, lower_bound=bound)


def _packings(buffers: Buffers, lifetimes: Lifetimes, chance: np.random.Generator) -> Iterator[Packing]:
    """Never ends. First fit goes by size, and later by sizes with some noise."""
    order = np.argsort(-buffers.size, kind="stable")
    while True:
        for _ in range(1 + _FLIPS):
            packing = _first_fit(buffers, lifetimes, order)
            yield packing
            # Putting first what lay on top turns a packing over and closes its gaps.
            order = np.argsort(-(packing.offsets + buffers.size), kind="stable")
        order = np.argsort(-_jittered(buffers.size, chance))


def _cliques(conflicts: Conflicts, chance: np.random.Generator) -> Iterator[int]:
    """Never ends. Each large buffer starts a clique in its turn, and the others join by size or at random."""
    partners = defaultdict(list)
    for one, other in conflicts.exempt:
        partners[one].append(other)
        partners[other].append(one)
    by_size = np.argsort(-conflicts.size, kind="stable")
    for first in cycle(by_size.tolist()):
        yield _clique(conflicts, partners, [first, *by_size.tolist()])
        yield _clique(conflicts, partners, np.argsort(-_jittered(conflicts.size, chance)).tolist())


def _jittered(size: Ints, chance: np.random.Generator) -> NDArray[np.float64]:
    return size * chance.lognormal(sigma=chance.choice((0.1, 0.5, 2)), size=len(size))


def _first_fit(buffers: Buffers, lifetimes: Lifetimes, order: Ints) -> Packing:
    size, offsets, is_placed = buffers.size, np.zeros_like(buffers.size), np.zeros(len(order), bool)
    for buffer in order.tolist():
        near = lifetimes.overlapping(buffer, is_placed)
        starts = offsets[near]
        offsets[buffer] = lowest_offset(size[buffer], buffers.alignment[buffer], starts, starts + size[near])
        is_placed[buffer] = True
    return Packing(offsets, int((offsets + size).max(initial=0)), 0)


def _clique(conflicts: Conflicts, partners: Mapping[int, list[int]], order: Sequence[int]) -> int:
    """The bytes of some buffers that all conflict with each other, taken greedily in `order`."""
    size, lifetimes, _ = conflicts
    left, total = size > 0, 0
    for buffer in order:
        if left[buffer]:
            total += int(size[buffer])
            near = lifetimes.overlapping(buffer, left)
            left[:], left[near] = False, True
            left[[buffer, *partners[buffer]]] = False
    return total
