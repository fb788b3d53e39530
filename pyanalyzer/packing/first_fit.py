"""Places buffers by first fit: each in turn takes the lowest gap that is free throughout its life.

Time is cut into periods. Each period merges the addresses that are taken in it into ranges, so that a tall
stack of long-lived buffers is passed in one hop, and no pair of buffers is ever listed.
"""

import math
from bisect import bisect_right
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.cliques import sum_per_clique
from pyanalyzer.packing.kernels import STEP_WORK, Array, kernel, round_up, shift
from pyanalyzer.packing.problem import FREE, Ints
from pyanalyzer.packing.runner import KernelRunner, is_compiler_loaded
from pyanalyzer.packing.scaled import Rectangles

# Pairs of a buffer and a period that plain Python gets through before numba would have loaded.
_MOST_PLAIN_VISITS = 100_000


class AddressRanges(NamedTuple):
    """For each period, disjoint address ranges in order, stored as start, end, start, end and so on."""

    base: Array  # per period, where its part of `bounds` starts
    end: Array  # per period, where the part that is in use ends
    bounds: Array


class PartialBuffers(NamedTuple):
    """For each period, the buffers that are live in only a part of it, sorted by offset."""

    base: Array
    end: Array
    cursor: Array  # per period, how far the search for the present buffer has scanned
    offset: Array
    buffer: Array


class Occupancy(NamedTuple):
    """The addresses that the buffers placed so far take in each period."""

    period_length: int
    sometimes: AddressRanges  # by any buffer that is live in the period
    throughout: AddressRanges  # by those that cover it
    partial: PartialBuffers
    offsets: Array
    work: Array


@kernel
def _add_range(ranges: AddressRanges, period: int, start: int, stop: int) -> int:
    """Mark the addresses `[start, stop)` as taken in a period, and return the work of doing so."""
    bounds, end = ranges.bounds, ranges.end[period]
    left = bisect_right(bounds, start - 1, ranges.base[period], end)
    right = bisect_right(bounds, stop, left, end)
    # An odd position is inside a range, whose bound then serves for the new one.
    growth = 2 - (left & 1) - (right & 1) - (right - left)
    if growth:
        shift(bounds, right, end, growth)
        ranges.end[period] = end + growth
    if not left & 1:
        bounds[left] = start
    if not right & 1:
        bounds[right + growth - 1] = stop
    return int(40 + (end - right) // 4)


@kernel
def _add_partial(partial: PartialBuffers, period: int, buffer: int, offset: int) -> None:
    end = partial.end[period]
    at = bisect_right(partial.offset, offset, partial.base[period], end)
    if at < end:
        shift(partial.offset, at, end, 1)
        shift(partial.buffer, at, end, 1)
    partial.offset[at], partial.buffer[at], partial.end[period] = offset, buffer, end + 1


@kernel
def _above_ranges(
    ranges: AddressRanges, period: int, offset: int, size: int, alignment: int, work: Array
) -> int:
    """Return the lowest offset, from `offset` on, at which `size` units miss the period's ranges."""
    bounds, end = ranges.bounds, ranges.end[period]
    at = start = bisect_right(bounds, offset, ranges.base[period], end) & ~1
    while at < end and bounds[at] < offset + size:
        if bounds[at + 1] > offset:
            offset = round_up(bounds[at + 1], alignment)
        at += 2
    work[0] += 20 + at - start
    return offset


@kernel
def _above_partial(
    rectangles: Rectangles, partial: PartialBuffers, period: int, buffer: int, offset: int, work: Array
) -> int:
    """Return the lowest offset, from `offset` on, at which `buffer` misses the period's partial buffers.

    Offsets only rise during one buffer's search, so the scan goes on from where it stopped.
    """
    firsts, stops = rectangles.first, rectangles.stop
    sizes, alignments = rectangles.size, rectangles.alignment
    first, stop, size = firsts[buffer], stops[buffer], sizes[buffer]
    cursors, offsets, buffers = partial.cursor, partial.offset, partial.buffer
    at, end = cursors[period], partial.end[period]
    while at < end and offsets[at] < offset + size:
        other = buffers[at]
        if firsts[other] < stop and first < stops[other] and offsets[at] + sizes[other] > offset:
            offset = round_up(offsets[at] + sizes[other], alignments[buffer])
        at += 1
    work[0] += 3 * (at - cursors[period])
    cursors[period] = at
    return offset


@kernel
def _place(rectangles: Rectangles, occupancy: Occupancy, buffer: int) -> None:
    """Give `buffer` the lowest free offset, or its fixed one, and mark its addresses as taken."""
    length, sometimes, throughout, partial, offsets, work = occupancy
    first, stop, size = rectangles.first[buffer], rectangles.stop[buffer], rectangles.size[buffer]
    left, right = first // length, (stop - 1) // length
    covered_from, covered_to = -(-first // length), stop // length
    offset = rectangles.fixed[buffer]
    if offset == FREE:
        alignment = rectangles.alignment[buffer]
        partial.cursor[left], partial.cursor[right] = partial.base[left], partial.base[right]
        offset, period, agreeing = 0, left, 0
        while agreeing <= right - left:
            before = offset
            if covered_from <= period < covered_to:
                offset = _above_ranges(sometimes, period, offset, size, alignment, work)
            else:
                gap = -1
                while gap != offset:
                    gap = _above_ranges(throughout, period, offset, size, alignment, work)
                    offset = _above_partial(rectangles, partial, period, buffer, gap, work)
            # The offset is free once every period, one after another, has left it as it is.
            agreeing = agreeing + 1 if offset == before else 1
            period = period + 1 if period < right else left
    offsets[buffer] = offset
    for period in range(left, right + 1):
        work[0] += _add_range(sometimes, period, offset, offset + size)
        if covered_from <= period < covered_to:
            work[0] += _add_range(throughout, period, offset, offset + size)
        else:
            _add_partial(partial, period, buffer, offset)


def _place_some(rectangles: Rectangles, occupancy: Occupancy, order: Array, done: int) -> int:
    """Place the buffers of `order` from index `done` on, for a while, and return how many are done."""
    occupancy.work[0] = 0
    while done < len(order) and occupancy.work[0] < STEP_WORK:
        _place(rectangles, occupancy, order[done])
        done += 1
    return done


class FirstFit:
    """Places one set of buffers by first fit, in any number of orders."""

    def __init__(self, rectangles: Rectangles, runner: KernelRunner) -> None:
        first, stop = rectangles.first, rectangles.stop
        self._rectangles, self._runner = rectangles, runner
        # Longer periods mean fewer to visit for each buffer, but more partial buffers in each.
        self._length = 1 + math.isqrt(16 * int((stop - first).sum()) * int(stop.max()) // len(first) ** 2)
        left, right = first // self._length, (stop - 1) // self._length
        self._visits = sum_per_clique(left, right + 1, 1)
        self._partial_counts = np.bincount(np.concatenate((left, right)))

    def place(self, order: Ints) -> Generator[int, None, Ints]:
        """Yield the work and return the offsets. Fixed buffers go first, wherever `order` has them."""
        is_free = self._rectangles.fixed[order] == FREE
        order = np.concatenate((order[~is_free], order[is_free]))
        is_plain = self._visits.sum() <= _MOST_PLAIN_VISITS and not is_compiler_loaded()
        occupancy = self._empty_occupancy(is_plain)
        rectangles = (
            Rectangles(*(column.tolist() for column in self._rectangles)) if is_plain else self._rectangles
        )
        buffers = order.tolist() if is_plain else order
        done = 0
        while done < len(order):
            arguments = (rectangles, occupancy, buffers, done)
            done = _place_some(*arguments) if is_plain else self._runner.run(_place_some, *arguments)
            yield int(occupancy.work[0])
        return np.asarray(occupancy.offsets, dtype=np.int64)

    def _empty_occupancy(self, is_plain: bool) -> Occupancy:
        def zeros(length: int) -> Array:
            return [0] * length if is_plain else np.zeros(length, dtype=np.int64)

        def bases(room: Ints) -> Array:
            return (room.cumsum() - room).tolist() if is_plain else room.cumsum() - room

        def no_ranges() -> AddressRanges:
            room = 2 * self._visits
            return AddressRanges(base=bases(room), end=bases(room), bounds=zeros(room.sum()))

        counts = self._partial_counts
        return Occupancy(
            period_length=self._length,
            sometimes=no_ranges(),
            throughout=no_ranges(),
            partial=PartialBuffers(
                base=bases(counts),
                end=bases(counts),
                cursor=bases(counts),
                offset=zeros(counts.sum()),
                buffer=zeros(counts.sum()),
            ),
            offsets=zeros(len(self._rectangles.size)),
            work=zeros(1),
        )
