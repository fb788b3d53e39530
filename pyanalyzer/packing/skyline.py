"""Bottom-up placement: fill a valley of the skyline with the best buffer inside it, or level it.

Its cost hardly depends on how many buffers are live together, so it also serves where first fit is too slow.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.kernels import NEVER, STEP_WORK, Array, Runner, kernel, round_up
from pyanalyzer.packing.layout import Pieces
from pyanalyzer.packing.problem import Ints

_GROUP = 64
_AT, _WAITING = range(2)


class Waiting(NamedTuple):
    """The buffers not placed yet. A summary per group of them lets a scan skip most groups."""

    starting_at: Array  # per clique, the first buffer that starts there or later
    rank: Array  # lower goes first; NEVER once placed
    stop: Array  # NEVER once placed
    best_rank: Array
    earliest_stop: Array


class Skyline(NamedTuple):
    """Level stretches, each named by its first clique."""

    height: Array
    stop: Array
    previous: Array
    state: Array


@kernel
def _best_inside(waiting: Waiting, first: int, stop: int) -> tuple[int, int]:
    """The buffer, or -1, and the work of finding it."""
    start, end = waiting.starting_at[first], waiting.starting_at[stop]
    best, best_rank, work = -1, NEVER, 100 + (end - start) // _GROUP
    for group in range(start // _GROUP, -(-end // _GROUP)):
        if waiting.best_rank[group] < best_rank and waiting.earliest_stop[group] <= stop:
            work += _GROUP
            for buffer in range(max(start, group * _GROUP), min(end, (group + 1) * _GROUP)):
                if waiting.rank[buffer] < best_rank and waiting.stop[buffer] <= stop:
                    best, best_rank = buffer, waiting.rank[buffer]
    return best, work


@kernel
def _remove(waiting: Waiting, buffer: int) -> None:
    waiting.rank[buffer] = waiting.stop[buffer] = best_rank = earliest_stop = NEVER
    group = buffer // _GROUP
    for other in range(group * _GROUP, min(len(waiting.rank), (group + 1) * _GROUP)):
        best_rank = min(best_rank, waiting.rank[other])
        earliest_stop = min(earliest_stop, waiting.stop[other])
    waiting.best_rank[group], waiting.earliest_stop[group] = best_rank, earliest_stop


@kernel
def _link(skyline: Skyline, left: int, right: int) -> None:
    skyline.stop[left], skyline.previous[right] = right, left


@kernel
def _split(skyline: Skyline, stretch: int, at: int) -> None:
    if stretch < at < skyline.stop[stretch]:
        skyline.height[at] = skyline.height[stretch]
        _link(skyline, at, skyline.stop[stretch])
        _link(skyline, stretch, at)


def _fill_some(pieces: Pieces, waiting: Waiting, skyline: Skyline, offsets: Array) -> int:
    height, state = skyline.height, skyline.state
    at, work = state[_AT], 0
    while state[_WAITING] and work < STEP_WORK:
        before, after = skyline.previous[at], skyline.stop[at]
        left, right = height[before] if at else NEVER, height[after]
        if left <= height[at]:
            at = before
        elif right == height[at]:
            _link(skyline, at, skyline.stop[after])
        elif right < height[at]:
            at = after
        else:
            buffer, cost = _best_inside(waiting, at, after)
            work += cost
            if buffer < 0:
                height[at] = min(left, right)
                continue
            offsets[buffer] = round_up(height[at], pieces.alignment[buffer])
            _split(skyline, at, pieces.stop[buffer])
            _split(skyline, at, pieces.first[buffer])
            height[pieces.first[buffer]] = offsets[buffer] + pieces.size[buffer]
            _remove(waiting, buffer)
            state[_WAITING] -= 1
    state[_AT] = at
    return work


def fill_valleys(pieces: Pieces, order: Ints, runner: Runner) -> Generator[int, None, Ints]:
    """Yields its work and returns the offsets. It treats fixed buffers as free."""
    count, cliques = len(order), int(pieces.stop.max())
    rank = np.empty(count, dtype=np.int64)
    rank[order] = np.arange(count)
    groups = np.arange(0, count, _GROUP)
    waiting = Waiting(
        np.searchsorted(pieces.first, np.arange(cliques + 1)),
        rank,
        pieces.stop.copy(),
        np.minimum.reduceat(rank, groups),
        np.minimum.reduceat(pieces.stop, groups),
    )
    height, stop, previous = np.zeros((3, cliques + 1), dtype=np.int64)
    height[cliques], stop[0] = NEVER, cliques
    skyline = Skyline(height, stop, previous, np.array([0, count]))
    offsets = np.zeros(count, dtype=np.int64)
    while skyline.state[_WAITING]:
        yield runner.run(_fill_some, pieces, waiting, skyline, offsets)
    return offsets
