"""First fit: each buffer in turn takes the lowest gap that is free throughout its life.

Time is cut into blocks. A block merges the addresses taken in it into runs, so that a tall stack of
long-lived buffers is passed in one hop, and no pair of buffers is ever listed.
"""

import math
from bisect import bisect_right
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.cliques import sum_per_clique
from pyanalyzer.packing.kernels import STEP_WORK, Array, Runner, is_compiler_loaded, kernel, round_up, shift
from pyanalyzer.packing.layout import Pieces
from pyanalyzer.packing.problem import FREE, Ints

# Pairs of a buffer and a block that plain Python gets through before numba would have loaded.
_MOST_PLAIN_VISITS = 100_000


class Runs(NamedTuple):
    """Per block, disjoint address ranges in order, as start, end, start, end..."""

    base: Array
    end: Array
    bounds: Array


class Edges(NamedTuple):
    """Per block, the buffers that cover only part of it, by offset."""

    base: Array
    end: Array
    cursor: Array
    offset: Array
    buffer: Array


class Taken(NamedTuple):
    block_length: int
    sometimes: Runs  # by any buffer that is live in the block
    throughout: Runs  # by those that cover it
    edges: Edges
    offsets: Array
    work: Array


@kernel
def _add_run(runs: Runs, block: int, start: int, stop: int) -> int:
    bounds, end = runs.bounds, runs.end[block]
    left = bisect_right(bounds, start - 1, runs.base[block], end)
    right = bisect_right(bounds, stop, left, end)
    # An odd position is inside a run, whose bound then serves for the new one.
    growth = 2 - (left & 1) - (right & 1) - (right - left)
    if growth:
        shift(bounds, right, end, growth)
        runs.end[block] = end + growth
    if not left & 1:
        bounds[left] = start
    if not right & 1:
        bounds[right + growth - 1] = stop
    return int(40 + (end - right) // 4)


@kernel
def _add_edge(edges: Edges, block: int, buffer: int, offset: int) -> None:
    end = edges.end[block]
    at = bisect_right(edges.offset, offset, edges.base[block], end)
    if at < end:
        shift(edges.offset, at, end, 1)
        shift(edges.buffer, at, end, 1)
    edges.offset[at], edges.buffer[at], edges.end[block] = offset, buffer, end + 1


@kernel
def _above_runs(runs: Runs, block: int, offset: int, size: int, alignment: int, work: Array) -> int:
    bounds, end = runs.bounds, runs.end[block]
    at = start = bisect_right(bounds, offset, runs.base[block], end) & ~1
    while at < end and bounds[at] < offset + size:
        if bounds[at + 1] > offset:
            offset = round_up(bounds[at + 1], alignment)
        at += 2
    work[0] += 20 + at - start
    return offset


@kernel
def _above_edges(pieces: Pieces, edges: Edges, block: int, buffer: int, offset: int, work: Array) -> int:
    """Offsets only rise during one buffer's search, so the scan goes on from where it stopped."""
    firsts, stops, sizes, alignments, _ = pieces
    first, stop, size = firsts[buffer], stops[buffer], sizes[buffer]
    _, ends, cursors, offsets, buffers = edges
    at, end = cursors[block], ends[block]
    while at < end and offsets[at] < offset + size:
        other = buffers[at]
        if firsts[other] < stop and first < stops[other] and offsets[at] + sizes[other] > offset:
            offset = round_up(offsets[at] + sizes[other], alignments[buffer])
        at += 1
    work[0] += 3 * (at - cursors[block])
    cursors[block] = at
    return offset


@kernel
def _place(pieces: Pieces, taken: Taken, buffer: int) -> None:
    length, sometimes, throughout, edges, offsets, work = taken
    first, stop, size = pieces.first[buffer], pieces.stop[buffer], pieces.size[buffer]
    left, right = first // length, (stop - 1) // length
    covered_from, covered_to = -(-first // length), stop // length
    offset = pieces.fixed[buffer]
    if offset == FREE:
        alignment = pieces.alignment[buffer]
        edges.cursor[left], edges.cursor[right] = edges.base[left], edges.base[right]
        offset, block, agreeing = 0, left, 0
        while agreeing <= right - left:
            before = offset
            if covered_from <= block < covered_to:
                offset = _above_runs(sometimes, block, offset, size, alignment, work)
            else:
                gap = -1
                while gap != offset:
                    gap = _above_runs(throughout, block, offset, size, alignment, work)
                    offset = _above_edges(pieces, edges, block, buffer, gap, work)
            agreeing = agreeing + 1 if offset == before else 1
            block = block + 1 if block < right else left
    offsets[buffer] = offset
    for block in range(left, right + 1):
        work[0] += _add_run(sometimes, block, offset, offset + size)
        if covered_from <= block < covered_to:
            work[0] += _add_run(throughout, block, offset, offset + size)
        else:
            _add_edge(edges, block, buffer, offset)


def _place_some(pieces: Pieces, taken: Taken, order: Array, done: int) -> int:
    taken.work[0] = 0
    while done < len(order) and taken.work[0] < STEP_WORK:
        _place(pieces, taken, order[done])
        done += 1
    return done


class FirstFit:
    def __init__(self, pieces: Pieces, runner: Runner) -> None:
        first, stop = pieces.first, pieces.stop
        self._pieces, self._runner = pieces, runner
        # Longer blocks mean fewer to visit for each buffer, but more edges in each.
        self._length = 1 + math.isqrt(16 * int((stop - first).sum()) * int(stop.max()) // len(first) ** 2)
        left, right = first // self._length, (stop - 1) // self._length
        self._visits = sum_per_clique(left, right + 1, 1)
        self._edges = np.bincount(np.concatenate((left, right)))

    def place(self, order: Ints) -> Generator[int, None, Ints]:
        """Yields its work and returns the offsets. Fixed buffers go first, wherever `order` has them."""
        is_free = self._pieces.fixed[order] == FREE
        order = np.concatenate((order[~is_free], order[is_free]))
        plain = self._visits.sum() <= _MOST_PLAIN_VISITS and not is_compiler_loaded()
        taken = self._nothing_taken(plain)
        pieces = Pieces(*(column.tolist() for column in self._pieces)) if plain else self._pieces
        turns = order.tolist() if plain else order
        done = 0
        while done < len(order):
            arguments = (pieces, taken, turns, done)
            done = _place_some(*arguments) if plain else self._runner.run(_place_some, *arguments)
            yield int(taken.work[0])
        return np.asarray(taken.offsets, dtype=np.int64)

    def _nothing_taken(self, plain: bool) -> Taken:
        def zeros(length: int) -> Array:
            return [0] * length if plain else np.zeros(length, dtype=np.int64)

        def bases(room: Ints) -> Array:
            return (room.cumsum() - room).tolist() if plain else room.cumsum() - room

        runs, edges = 2 * self._visits, self._edges
        return Taken(
            self._length,
            Runs(bases(runs), bases(runs), zeros(runs.sum())),
            Runs(bases(runs), bases(runs), zeros(runs.sum())),
            Edges(bases(edges), bases(edges), bases(edges), zeros(edges.sum()), zeros(edges.sum())),
            zeros(len(self._pieces.size)),
            zeros(1),
        )
