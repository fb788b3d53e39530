"""Validates the caller's buffers, scales them to the form that is searched, and gives a first bound."""

import operator
from typing import NamedTuple

import numpy as np

from pyanalyzer.errors import InputError
from pyanalyzer.packing.cliques import clique_spans, max_per_clique, sum_per_clique
from pyanalyzer.packing.problem import FREE, MOST_BYTES, Buffers, Ints

_MOST_ALIGNMENTS_TRIED = 16


class Rectangles(NamedTuple):
    """Buffers as rectangles: each spans the cliques `[first, stop)` and is `size` units high."""

    first: Ints
    stop: Ints
    size: Ints
    alignment: Ints
    fixed: Ints

    def select(self, rows: Ints | slice) -> "Rectangles":
        """Return only these rectangles."""
        return Rectangles(*(column[rows] for column in self))


class ScaledProblem(NamedTuple):
    """The buffers that have a size, with time in cliques and addresses in a common unit."""

    rectangles: Rectangles  # sorted by `first`, and in an order that does not depend on the caller's
    rows: Ints  # where each rectangle is among the caller's buffers
    bytes: Ints  # each rectangle's size before padding
    unit: int  # in bytes; some optimal packing has only multiples of it as offsets

    def tops(self, offsets: Ints) -> Ints:
        """Return the byte at which each buffer ends, given its offset in units."""
        return offsets * self.unit + self.bytes

    def highest_offsets(self, arena: int) -> Ints:
        """Return the highest offset, in units, at which each buffer fits into `arena` bytes."""
        return (arena - self.bytes) // self.unit

    def arena_above(self, arena: int) -> int:
        """Return the next size above `arena` that an arena can have."""
        return int(self.tops(self.highest_offsets(arena) + 1).min())


def validated(buffers: Buffers) -> Buffers:
    """Return the buffers as int64 arrays, or raise InputError if they make no sense or could overflow."""
    given = (buffers.lower, buffers.upper, buffers.size, buffers.alignment, buffers.fixed)
    try:
        columns = [np.asarray(each, dtype=np.int64) for each in given]
    except OverflowError:
        raise InputError("a buffer has a number that does not fit in 64 bits") from None
    lower, upper, size, alignment, fixed = columns
    if any(column.shape != (lower.size,) for column in columns):
        raise InputError("the buffers' arrays differ in length")
    for wrong, fault in (
        (lower >= upper, "a lifetime that does not end after it starts"),
        (size < 0, "a negative size"),
        (alignment < 1, "an alignment below 1"),
        (fixed < FREE, "a negative offset"),
        ((fixed != FREE) & (fixed % np.maximum(alignment, 1) != 0), "a fixed offset that is not aligned"),
    ):
        if wrong.any():
            raise InputError(f"buffer {wrong.argmax()} has {fault}")
    free = fixed == FREE
    stacked = sum(size[free].tolist()) + sum((alignment[free & (size > 0)] - 1).tolist())
    fixed_tops = map(operator.add, fixed[~free].tolist(), size[~free].tolist())
    if max(fixed_tops, default=0) + stacked > MOST_BYTES:
        raise InputError("the buffers, with their padding and fixed offsets, add up to more than 2^62 bytes")
    return Buffers(*columns)


def scale(buffers: Buffers) -> ScaledProblem:
    """Restate the buffers in the form that is searched. At least one of them must have a size."""
    rows = np.flatnonzero(buffers.size)
    size, fixed = buffers.size[rows], buffers.fixed[rows]
    alignment = np.where(fixed == FREE, buffers.alignment[rows], 1)
    first, stop = clique_spans(buffers.lower[rows], buffers.upper[rows])
    unit = _unit(size, alignment[fixed == FREE], fixed[fixed != FREE])
    order = np.lexsort((fixed, alignment, size, stop, first))
    rectangles = Rectangles(
        first=first,
        stop=stop,
        size=-(-size // unit),
        alignment=np.maximum(alignment // unit, 1),
        fixed=fixed // unit,
    )
    return ScaledProblem(rectangles=rectangles.select(order), rows=rows[order], bytes=size[order], unit=unit)


def _unit(size: Ints, alignments: Ints, fixed: Ints) -> int:
    """Find a divisor of every offset that a buffer can have once it has sunk as far as it can."""
    of_fixed = int(np.gcd.reduce(fixed))
    grain = int(np.gcd.reduce(alignments, initial=of_fixed)) or 1
    of_sizes = int(np.gcd.reduce(-(-size // grain) * grain, initial=of_fixed))
    return int(np.gcd.reduce(alignments[of_sizes % alignments != 0], initial=of_sizes))


def load_bound(scaled: ScaledProblem) -> int:
    """Return the most bytes that are live together, with the padding that no stacking of them avoids."""
    rectangles = scaled.rectangles
    first, stop, alignment, fixed = rectangles.first, rectangles.stop, rectangles.alignment, rectangles.fixed
    bound = int(scaled.tops(fixed)[fixed != FREE].max(initial=0))
    for multiple in sorted({1, *alignment.tolist()})[:_MOST_ALIGNMENTS_TRIED]:
        size = np.where(alignment % multiple == 0, scaled.bytes, 0)
        padding = -size % (multiple * scaled.unit)
        load = sum_per_clique(first, stop, size + padding)
        if padding.any():
            load -= max_per_clique(first, stop, padding)  # the top buffer needs none
        bound = max(bound, int(load.max()))
    return bound
