"""Write a region as stripes: a copy of its nodes for each part, each with its own ranges and padding.

A window makes neighbouring stripes need some of the same rows, which are the halo. Each stripe either
computes those again, or gets them from the stripe before. A "row" is one position along the cut axis.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from pyanalyzer.analyses.slicing.regions import Member, Region, part_storage
from pyanalyzer.core.parts import Join, Padding, Piece, RunNode, Step, Storage, TakeRange, Window

Rows = tuple[int, int]
"""A first row, and the end of the rows."""
_SAME_ROW = Window()


class _Holding(NamedTuple):
    """A piece that holds the rows from `start` to `end` of a value. Its own row 0 is row `origin`."""

    piece: Piece
    origin: int
    start: int
    end: int


def striped(region: Region, parts: int, *, keeps_halos: bool, folds_constants: bool) -> list[Step]:
    """Return the steps that compute the members of a region in `parts` stripes, and join its results."""
    stripes = _kept_stripes(region, parts) if keeps_halos else _recomputed_stripes(region, parts)
    return _StripeWriter(region, stripes, keeps_halos, folds_constants).steps()


class _Geometry:
    """Which rows of its inputs one member needs."""

    def __init__(self, member: Member) -> None:
        self.window = window = member.cut.window or _SAME_ROW
        self.length = member.length
        self.inputs = member.cut_inputs
        self.input_length = min((piece.shape[axis] for piece, axis in self.inputs), default=self.length)
        # A node cannot run on no rows, so rows that see nothing but padding go with a neighbour.
        self._least_end = max(1, -((window.size - 1 - window.pad) // window.stride) + 1)
        self._most_start = (self.input_length * window.factor - 1 + window.pad) // window.stride

    def widened_start(self, start: int) -> int:
        return min(start, self._most_start)

    def widened_end(self, end: int) -> int:
        """Return a valid end from `end` on. Rows that come with the same row of the input are included."""
        end = max(end, self._least_end)
        if self.window.size == 1:
            end += -end % self.window.factor
        return self.length if end > self._most_start else min(end, self.length)

    def input_rows(self, rows: Rows) -> Rows:
        start, end = rows
        return max(self.window.first(start), 0), min(self.window.end(end), self.input_length)


def _even_end(length: int, parts: int, part: int) -> int:
    """Return where a part ends. For a part before the first, that is 0 or less."""
    return length * (part + 1) // parts


def _recomputed_stripes(region: Region, parts: int) -> list[list[Rows | None]]:
    """List the rows that each member computes in each stripe, if stripes share nothing."""
    members, geometries = region.members, list(map(_Geometry, region.members))
    covered = dict.fromkeys(region.results, 0)
    stripes = []
    for part in range(parts):
        length = members[-1].length
        last_rows = _even_end(length, parts, part - 1), _even_end(length, parts, part)
        wanted: dict[Piece, Rows] = dict.fromkeys(members[-1].step.writes, last_rows)
        stripe: list[Rows | None] = []
        for member, geometry in zip(reversed(members), reversed(geometries), strict=True):
            needs = [wanted[piece] for piece in member.step.writes if piece in wanted]
            start = geometry.widened_start(min(start for start, _ in needs))
            end = geometry.widened_end(max(end for _, end in needs))
            # A result needs all its rows, even those that a stride skips.
            for piece in member.step.writes:
                if piece in covered:
                    start = geometry.widened_start(min(start, covered[piece]))
                    end = geometry.length if part == parts - 1 else end
                    covered[piece] = end
            stripe.append((start, end))
            first, last = geometry.input_rows((start, end))
            for piece, _ in geometry.inputs:
                earlier = wanted.get(piece, (first, last))
                wanted[piece] = min(first, earlier[0]), max(last, earlier[1])
        stripes.append(stripe[::-1])
    return stripes


def _kept_stripes(region: Region, parts: int) -> list[list[Rows | None]]:
    """List the rows that each member computes in each stripe, if none is computed twice.

    The first rows of the result need many rows of early members. So that those do not all come at once,
    there are stripes before the first, in which only the early members run.
    """
    geometries = list(map(_Geometry, region.members))
    ends_by_stripe = [_ends(region, geometries, parts, part) for part in range(-parts, parts)]
    done = [0] * len(geometries)
    stripes = []
    for ends in ends_by_stripe:
        stripe = [(start, end) if end > start else None for start, end in zip(done, ends, strict=True)]
        if any(stripe):
            stripes.append(stripe)
        done = list(map(max, done, ends))
    return stripes


def _ends(region: Region, geometries: list[_Geometry], parts: int, part: int) -> list[int]:
    """Return the row up to which each member has run after a stripe. It is negative before its first."""
    last = region.members[-1]
    wanted = dict.fromkeys(last.step.writes, _even_end(last.length, parts, part))
    ends = []
    for member, geometry in zip(reversed(region.members), reversed(geometries), strict=True):
        end = max(wanted[piece] for piece in member.step.writes if piece in wanted)
        if part == parts - 1 and any(piece in region.results for piece in member.step.writes):
            end = geometry.length
        if end > 0:
            end = geometry.widened_end(end)
        ends.append(end)
        input_end = geometry.window.end(end)
        for piece, _ in geometry.inputs:
            wanted[piece] = max(input_end, wanted.get(piece, input_end))
    return ends[::-1]


class _StripeWriter:
    """Turns the rows of each stripe into steps."""

    def __init__(
        self, region: Region, stripes: list[list[Rows | None]], keeps_halos: bool, folds_constants: bool
    ) -> None:
        self._region, self._stripes = region, stripes
        self._keeps_halos, self._folds_constants = keeps_halos, folds_constants
        self._geometries = list(map(_Geometry, region.members))
        self._written = {piece for member in region.members for piece in member.step.writes}
        self._steps: list[Step] = []
        self._holdings: dict[Piece, list[_Holding]] = defaultdict(list)
        self._taken: dict[tuple[Piece, int, int, int], Piece] = {}
        self._joined: dict[tuple[Piece, Rows], Piece] = {}
        self._result_parts: dict[Piece, list[Piece]] = defaultdict(list)
        self._result_ends = dict.fromkeys(region.results, 0)

    def steps(self) -> list[Step]:
        later_needs = self._needs_by_piece() if self._keeps_halos else {}
        for number, stripe in enumerate(self._stripes):
            self._joined.clear()
            if not self._keeps_halos:
                self._holdings.clear()
            for member, geometry, rows in zip(self._region.members, self._geometries, stripe, strict=True):
                if rows is None:
                    continue
                self._run(member, geometry, rows)
                for whole in member.step.writes:
                    # Copying the halo now lets the rest of the stripe be freed.
                    needs = [rows for when, rows in later_needs.get(whole, ()) if when > number]
                    self._set_aside(whole, member.axis, needs)
        for whole, axis in self._region.results.items():
            parts = self._result_parts[whole]
            self._steps.append(Join(reads=parts, writes=[whole], axis=axis))
        return self._steps

    def _needs_by_piece(self) -> dict[Piece, list[tuple[int, Rows]]]:
        """List the rows that are read of each piece, with the stripe that reads them."""
        needs = defaultdict(list)
        for number, stripe in enumerate(self._stripes):
            for geometry, rows in zip(self._geometries, stripe, strict=True):
                if rows:
                    for piece, _ in geometry.inputs:
                        needs[piece].append((number, geometry.input_rows(rows)))
        return needs

    def _run(self, member: Member, geometry: _Geometry, rows: Rows) -> None:
        step, axis = member
        (start, end), window = rows, geometry.window
        first, last = geometry.input_rows(rows)
        inputs = list(step.inputs)
        for slot, input_axis in member.cut.inputs.items():
            if whole := inputs[slot]:
                inputs[slot] = self._rows_of(whole, input_axis, (first, last))
        origin, length, paddings = start, end - start, step.paddings
        if window.factor > 1:
            # The node stays as it is, and so gives every row that its input reaches.
            origin = first * window.factor
            length = geometry.length - (geometry.input_length - (last - first)) * window.factor
        elif member.cut.window:
            paddings += (Padding(axis, before=first - window.first(start), after=window.end(end) - last),)
        reads = [piece for piece in inputs if piece]
        storage = part_storage(reads, self._folds_constants)
        outputs = [whole and whole.resized(axis, length, storage) for whole in step.outputs]
        writes = [piece for piece in outputs if piece]
        self._steps.append(
            RunNode(reads, writes, step.traits, inputs, outputs, (*step.cut_axes, axis), paddings)
        )
        for whole, piece in zip(step.writes, writes, strict=True):
            self._holdings[whole].append(_Holding(piece, origin, start, end))

    def _set_aside(self, whole: Piece, axis: int, needs: list[Rows]) -> None:
        """Take from the newest stripe of a piece what later stripes need, and its share of a result."""
        holding = self._holdings[whole][-1]
        for start, end in needs:
            if start < holding.end and holding.start < end:
                self._take(holding, axis, start, end)
        if whole in self._result_ends and self._result_ends[whole] < holding.end:
            self._result_parts[whole].append(self._take(holding, axis, self._result_ends[whole], holding.end))
            self._result_ends[whole] = holding.end

    def _rows_of(self, whole: Piece, axis: int, rows: Rows) -> Piece:
        start, end = rows
        if whole not in self._written:
            return self._take(_Holding(whole, 0, 0, whole.shape[axis]), axis, start, end)
        holdings = [each for each in self._holdings[whole] if start < each.end and each.start < end]
        pieces = [self._take(holding, axis, start, end) for holding in holdings]
        if len(pieces) == 1:
            return pieces[0]
        if (whole, rows) not in self._joined:
            self._joined[whole, rows] = joined = whole.resized(axis, end - start, Storage.ARENA)
            self._steps.append(Join(reads=pieces, writes=[joined], axis=axis))
        return self._joined[whole, rows]

    def _take(self, holding: _Holding, axis: int, start: int, end: int) -> Piece:
        """Return a piece with those of the rows from `start` to `end` that a holding has."""
        source = holding.piece
        start, end = max(start, holding.start) - holding.origin, min(end, holding.end) - holding.origin
        if end - start == source.shape[axis]:
            return source
        key = (source, axis, start, end)
        if key not in self._taken:
            storage = part_storage([source], self._folds_constants)
            self._taken[key] = source.resized(axis, end - start, storage)
            self._steps.append(TakeRange(reads=[source], writes=[self._taken[key]], axis=axis, start=start))
        return self._taken[key]
