"""The arrays that the exact search keeps between calls."""

from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.cliques import max_per_clique
from pyanalyzer.packing.kernels import Array
from pyanalyzer.packing.problem import FREE, Ints
from pyanalyzer.packing.scaled import Rectangles

# The slots of `SolverState.counts`.
_SLOT_COUNT = 7
WORK, FAILURES_LEFT, QUEUED, UNPLACED, TRAIL_END, REASONS_END, NOGOODS_END = range(_SLOT_COUNT)

# A change's cause is one of these or, for a buffer that was deferred, where its reason starts.
PLACED, PUSHED_UP = -2, -1

_MOST_WORDS = 1 << 20


class SearchLimits(NamedTuple):
    """What stays the same throughout a search."""

    free: int  # how many buffers are free; the fixed ones follow them, by offset
    ceiling: int
    highest: Array  # per buffer, its highest offset
    unusable: Array  # per clique, the room under the ceiling that none of its buffers may reach
    obstacles_from: Array  # per free buffer, where its part of `obstacles` starts
    obstacles: Array  # the fixed buffers that it meets


class BufferQueue(NamedTuple):
    """The buffers that are not placed yet, sorted by their lows."""

    order: Array  # the buffers that are not placed, highest low first
    is_moved: Array  # per buffer, whether its place in `order` is out of date
    scratch: Array


class CliqueProfile(NamedTuple):
    """What the unplaced buffers need of each clique."""

    floor: Array  # the lowest low
    load: Array  # what must fit between the floor and the ceiling
    total: Array  # a running sum, which only `has_room` uses
    choices: Array  # how many buffers could be placed on the floor
    failures: Array


class Trail(NamedTuple):
    """Every change to a low since the last restart, in order, so that changes can be undone and explained."""

    buffer: Array
    old_low: Array
    asked: Array  # the new low, before alignment and obstacles
    cause: Array
    reasons: Array  # pairs of a buffer and an offset


class Nogoods(NamedTuple):
    """The combinations of lows that are known to lead to no packing."""

    current: Array  # per buffer, its offset in the nogood being traced, or 0
    watching: Array  # per buffer, the first stored nogood that waits for it to rise, or -1
    store: Array


class SolverState(NamedTuple):
    """Everything that the kernels of the exact search read and write."""

    rectangles: Rectangles
    limits: SearchLimits
    low: Array  # per buffer, the least offset that is still open to it
    is_placed: Array
    priority: Array  # per buffer; the highest is tried first
    queue: BufferQueue
    profile: CliqueProfile
    trail: Trail
    nogoods: Nogoods
    counts: Array


def overlapping_pairs(rectangles: Rectangles) -> int:
    """Count the pairs of rectangles that overlap in time."""
    ended_before = np.searchsorted(np.sort(rectangles.stop), rectangles.first, side="right")
    return len(ended_before) * (len(ended_before) - 1) // 2 - int(ended_before.sum())


def new_state(rectangles: Rectangles, highest: Ints) -> SolverState:
    """Make the state for a new search. The fixed rectangles must come last, sorted by offset."""

    def zeros(length: int) -> Ints:
        return np.zeros(length, dtype=np.int64)

    count, cliques = len(highest), int(rectangles.stop.max())
    changes = overlapping_pairs(rectangles) + 64 * count
    words = min(_MOST_WORDS, 4096 * count)
    return SolverState(
        rectangles=rectangles,
        limits=_limits(rectangles, highest),
        low=zeros(count),
        is_placed=zeros(count),
        priority=np.zeros(count),
        queue=BufferQueue(order=zeros(count), is_moved=zeros(count), scratch=zeros(count)),
        profile=CliqueProfile(
            floor=zeros(cliques),
            load=zeros(cliques),
            total=zeros(cliques),
            choices=zeros(cliques + 1),
            failures=zeros(cliques),
        ),
        trail=Trail(
            buffer=zeros(changes),
            old_low=zeros(changes),
            asked=zeros(changes),
            cause=zeros(changes),
            reasons=zeros(2 * words),
        ),
        nogoods=Nogoods(current=zeros(count), watching=zeros(count) - 1, store=zeros(words)),
        counts=zeros(_SLOT_COUNT),
    )


def _limits(rectangles: Rectangles, highest: Ints) -> SearchLimits:
    first, stop = rectangles.first, rectangles.stop
    free = int((rectangles.fixed == FREE).sum())
    room = max_per_clique(first, stop, highest + rectangles.size)
    meets = (first[:free, None] < stop[free:]) & (first[free:] < stop[:free, None])
    obstacles_from = np.append(0, meets.sum(axis=1).cumsum())
    return SearchLimits(
        free=free,
        ceiling=int(room.max()),
        highest=highest,
        unusable=room.max() - room,
        obstacles_from=obstacles_from,
        obstacles=meets.nonzero()[1] + free,
    )
