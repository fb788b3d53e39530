"""Places buffers from the bottom up: it fills a valley of the skyline with the best buffer, or levels it.

The cost hardly depends on how many buffers are live together, so this also serves where first fit is too
slow.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.kernels import NEVER, STEP_WORK, Array, kernel, round_up
from pyanalyzer.packing.problem import Ints
from pyanalyzer.packing.runner import KernelRunner
from pyanalyzer.packing.scaled import Rectangles

_GROUP = 64
# The slots of `Skyline.state`.
_PRESENT_STRETCH, _UNPLACED_COUNT = range(2)


class Unplaced(NamedTuple):
    """The buffers not placed yet. A summary per group of them lets a scan skip most groups."""

    starting_at: Array  # per clique, the first buffer that starts there or later
    rank: Array  # lower goes first; NEVER once placed
    stop: Array  # NEVER once placed
    best_rank: Array  # per group
    earliest_stop: Array  # per group


class Skyline(NamedTuple):
    """The upper outline of the placed buffers, as level stretches.

    A stretch is named by its first clique.
    """

    height: Array
    stop: Array  # the next stretch
    previous: Array  # the stretch before
    state: Array


@kernel
def _best_inside(unplaced: Unplaced, first: int, stop: int) -> tuple[int, int]:
    """Find the best buffer that lies within these cliques, or -1. Return it with the work done."""
    start, end = unplaced.starting_at[first], unplaced.starting_at[stop]
    best, best_rank, work = -1, NEVER, 100 + (end - start) // _GROUP
    for group in range(start // _GROUP, -(-end // _GROUP)):
        if unplaced.best_rank[group] < best_rank and unplaced.earliest_stop[group] <= stop:
            work += _GROUP
            for buffer in range(max(start, group * _GROUP), min(end, (group + 1) * _GROUP)):
                if unplaced.rank[buffer] < best_rank and unplaced.stop[buffer] <= stop:
                    best, best_rank = buffer, unplaced.rank[buffer]
    return best, work


@kernel
def _remove(unplaced: Unplaced, buffer: int) -> None:
    """Take a placed buffer out of `unplaced`, and bring its group's summary up to date."""
    unplaced.rank[buffer] = unplaced.stop[buffer] = best_rank = earliest_stop = NEVER
    group = buffer // _GROUP
    for other in range(group * _GROUP, min(len(unplaced.rank), (group + 1) * _GROUP)):
        best_rank = min(best_rank, unplaced.rank[other])
        earliest_stop = min(earliest_stop, unplaced.stop[other])
    unplaced.best_rank[group], unplaced.earliest_stop[group] = best_rank, earliest_stop


@kernel
def _link(skyline: Skyline, left: int, right: int) -> None:
    skyline.stop[left], skyline.previous[right] = right, left


@kernel
def _split(skyline: Skyline, stretch: int, at: int) -> None:
    """Start a new stretch at clique `at`, if that lies inside `stretch`."""
    if stretch < at < skyline.stop[stretch]:
        skyline.height[at] = skyline.height[stretch]
        _link(skyline, at, skyline.stop[stretch])
        _link(skyline, stretch, at)


def _fill_some(rectangles: Rectangles, unplaced: Unplaced, skyline: Skyline, offsets: Array) -> int:
    """Place buffers for a while, and return the work done."""
    height, state = skyline.height, skyline.state
    at, work = state[_PRESENT_STRETCH], 0
    while state[_UNPLACED_COUNT] and work < STEP_WORK:
        before, after = skyline.previous[at], skyline.stop[at]
        left = height[before] if at else NEVER
        right = height[after]
        # Walk downhill, joining stretches of equal height, until both sides are higher.
        if left <= height[at]:
            at = before
        elif right == height[at]:
            _link(skyline, at, skyline.stop[after])
        elif right < height[at]:
            at = after
        else:
            buffer, cost = _best_inside(unplaced, at, after)
            work += cost
            if buffer < 0:
                height[at] = min(left, right)
                continue
            offsets[buffer] = round_up(height[at], rectangles.alignment[buffer])
            _split(skyline, at, rectangles.stop[buffer])
            _split(skyline, at, rectangles.first[buffer])
            height[rectangles.first[buffer]] = offsets[buffer] + rectangles.size[buffer]
            _remove(unplaced, buffer)
            state[_UNPLACED_COUNT] -= 1
    state[_PRESENT_STRETCH] = at
    return work


def fill_valleys(rectangles: Rectangles, order: Ints, runner: KernelRunner) -> Generator[int, None, Ints]:
    """Yield the work and return the offsets.

    Buffers that come early in `order` are preferred, and fixed offsets are ignored.
    """
    count, cliques = len(order), int(rectangles.stop.max())
    rank = np.empty(count, dtype=np.int64)
    rank[order] = np.arange(count)
    groups = np.arange(0, count, _GROUP)
    unplaced = Unplaced(
        starting_at=np.searchsorted(rectangles.first, np.arange(cliques + 1)),
        rank=rank,
        stop=rectangles.stop.copy(),
        best_rank=np.minimum.reduceat(rank, groups),
        earliest_stop=np.minimum.reduceat(rectangles.stop, groups),
    )
    height, stop, previous = np.zeros((3, cliques + 1), dtype=np.int64)
    height[cliques], stop[0] = NEVER, cliques
    skyline = Skyline(height, stop, previous, state=np.array([0, count]))
    offsets = np.zeros(count, dtype=np.int64)
    while skyline.state[_UNPLACED_COUNT]:
        yield runner.run(_fill_some, rectangles, unplaced, skyline, offsets)
    return offsets
