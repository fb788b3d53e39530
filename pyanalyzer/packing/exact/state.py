"""What the search holds between calls."""

from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.cliques import max_per_clique
from pyanalyzer.packing.kernels import Array
from pyanalyzer.packing.layout import Pieces
from pyanalyzer.packing.problem import FREE, Ints

# Slots of `State.counts`.
WORK, FAILURES_LEFT, QUEUED, UNPLACED, TRAIL_END, REASONS_END, NOGOODS_END = range(7)

# A change's cause is one of these or, for a buffer that was put off, where its reason starts.
RESTED, COVERED = -2, -1

_MOST_WORDS = 1 << 20


class SearchLimits(NamedTuple):
    free: int  # how many buffers are free; the fixed ones follow them, by offset
    ceiling: int
    highest: Array  # per buffer, its highest offset
    unusable: Array  # per clique, the room under the ceiling that none of its buffers may reach
    obstacles_from: Array  # per free buffer, where its part of `obstacles` starts
    obstacles: Array  # the fixed buffers that it meets


class Queue(NamedTuple):
    order: Array  # the buffers that are not placed, highest low first
    is_moved: Array  # per buffer, whether its place in `order` is out of date
    scratch: Array


class Profile(NamedTuple):
    """Per clique."""

    floor: Array  # the lowest low
    load: Array  # what must fit between the floor and the ceiling
    total: Array
    choices: Array  # how many buffers could rest on the floor
    failures: Array


class Trail(NamedTuple):
    buffer: Array
    old_low: Array
    asked: Array  # the new low, before alignment and obstacles
    cause: Array
    reasons: Array  # pairs of a buffer and an offset


class Nogoods(NamedTuple):
    current: Array  # per buffer, its offset in the nogood being traced, or 0
    watching: Array  # per buffer, the first stored nogood that waits for it to rise, or -1
    store: Array


class State(NamedTuple):
    pieces: Pieces
    limits: SearchLimits
    low: Array
    is_placed: Array
    appeal: Array  # per buffer; the most appealing is tried first
    queue: Queue
    profile: Profile
    trail: Trail
    nogoods: Nogoods
    counts: Array


def overlapping_pairs(pieces: Pieces) -> int:
    ended_before = np.searchsorted(np.sort(pieces.stop), pieces.first, side="right")
    return len(ended_before) * (len(ended_before) - 1) // 2 - int(ended_before.sum())


def new_state(pieces: Pieces, highest: Ints) -> State:
    """The fixed pieces must come last, by offset."""

    def zeros(length: int) -> Ints:
        return np.zeros(length, dtype=np.int64)

    count, cliques = len(highest), int(pieces.stop.max())
    changes = overlapping_pairs(pieces) + 64 * count
    words = min(_MOST_WORDS, 4096 * count)
    return State(
        pieces,
        _limits(pieces, highest),
        zeros(count),
        zeros(count),
        np.zeros(count),
        Queue(zeros(count), zeros(count), zeros(count)),
        Profile(zeros(cliques), zeros(cliques), zeros(cliques), zeros(cliques + 1), zeros(cliques)),
        Trail(zeros(changes), zeros(changes), zeros(changes), zeros(changes), zeros(2 * words)),
        Nogoods(zeros(count), zeros(count) - 1, zeros(words)),
        zeros(7),
    )


def _limits(pieces: Pieces, highest: Ints) -> SearchLimits:
    first, stop = pieces.first, pieces.stop
    free = int((pieces.fixed == FREE).sum())
    room = max_per_clique(first, stop, highest + pieces.size)
    meets = (first[:free, None] < stop[free:]) & (first[free:] < stop[:free, None])
    obstacles_from = np.append(0, meets.sum(axis=1).cumsum())
    return SearchLimits(
        free, int(room.max()), highest, room.max() - room, obstacles_from, meets.nonzero()[1] + free
    )
