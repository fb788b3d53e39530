"""States the choice of an order in numbers: steps, what each waits for, and the blocks that they use.

A step is a node of the main graph. It lasts one moment, and one more for each node inside it. An order is an
array of steps, and its inverse gives the place of each step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.memory.timeline import live_bytes
from pyanalyzer.packing.problem import Ints

Adjacency = Sequence[Sequence[int]]
"""For each step, the steps that its edges lead to."""


class Lifetime(NamedTuple):
    """The size of a block, which is live from the first of `starts` to the last of `ends`.

    Both map a step to the moment in it at which the block starts or ends.
    """

    size: int
    starts: Mapping[int, int]
    """Empty if the block is there before the first step."""
    ends: Mapping[int, int]
    """Empty if the block outlasts the last step."""


class Overwrite(NamedTuple):
    """A chance to run in place, which saves bytes at one moment if `step` is the last to use `input`."""

    step: int
    moment: int
    saved: int
    input: int
    output: int | None
    """None if the output is scratch memory of the step."""


class BlockEvents:
    """Holds the starts, or the ends, of all blocks as flat arrays with one entry per event.

    A block that has none gets one at the step `absent`, which callers map to the start or the end of the run.
    """

    def __init__(self, moments: Sequence[Mapping[int, int]], absent: int) -> None:
        filled = [each or {absent: 0} for each in moments]
        self.step = np.fromiter(chain.from_iterable(filled), np.int64)
        self.moment = np.fromiter(chain.from_iterable(each.values() for each in filled), np.int64)
        self._first_rows = np.cumsum([0, *map(len, filled)])[:-1]

    def block_minimum(self, values: Ints) -> Ints:
        """Reduce one value per event to the minimum for each block."""
        return np.minimum.reduceat(values, self._first_rows)

    def block_maximum(self, values: Ints) -> Ints:
        """Reduce one value per event to the maximum for each block."""
        return np.maximum.reduceat(values, self._first_rows)


@dataclass(frozen=True)
class OrderProblem:
    """A scheduling problem: find the order of steps with the lowest peak of live bytes.

    The steps are numbered in one possible order.
    """

    earlier: Adjacency
    """For each step, the steps that it waits for."""
    scratch: Sequence[Sequence[int]]
    """For each step and moment, the bytes that are live only within the step, less its sure savings."""
    blocks: Sequence[Lifetime]
    overwrites: Sequence[Overwrite]
    resident: int = 0
    """Bytes that are live throughout."""

    def __len__(self) -> int:
        return len(self.earlier)

    @cached_property
    def later(self) -> Adjacency:
        """For each step, the steps that wait for it."""
        later: list[list[int]] = [[] for _ in self.earlier]
        for step, sources in enumerate(self.earlier):
            for source in sources:
                later[source].append(step)
        return later

    @cached_property
    def size(self) -> Ints:
        """The bytes of each block."""
        return np.array([block.size for block in self.blocks], np.int64)

    @cached_property
    def starts(self) -> BlockEvents:
        """The events that start the blocks."""
        return BlockEvents([block.starts for block in self.blocks], len(self))

    @cached_property
    def ends(self) -> BlockEvents:
        """The events that end the blocks."""
        return BlockEvents([block.ends for block in self.blocks], len(self))

    @cached_property
    def overwrites_at(self) -> Mapping[int, Sequence[Overwrite]]:
        """The overwrites of each step that has some."""
        by_step = defaultdict(list)
        for overwrite in self.overwrites:
            by_step[overwrite.step].append(overwrite)
        return dict(by_step)

    @cached_property
    def _overwrite_columns(self) -> Ints:
        rows = [(each.step, each.moment, each.saved, each.input) for each in self.overwrites]
        return np.array(rows, np.int64).reshape(-1, 4).T

    @cached_property
    def _scratch_columns(self) -> Ints:
        rows = [
            (step, moment, size)
            for step, sizes in enumerate(self.scratch)
            for moment, size in enumerate(sizes)
            if size
        ]
        return np.array(rows, np.int64).reshape(-1, 3).T

    @cached_property
    def _lengths(self) -> Ints:
        return np.array(list(map(len, self.scratch)), np.int64)

    def lifetimes(self, place: Ints) -> tuple[Ints, Ints]:
        """Return the first place of each block, and the place after its last."""
        lower = self.starts.block_minimum(np.append(place, 0)[self.starts.step])
        last = self.ends.block_maximum(np.append(place, len(self) - 1)[self.ends.step])
        return lower, last + 1

    def live(self, place: Ints) -> Ints:
        """Return the most bytes that are live at each place, given the place of each step."""
        live, firsts = self._live_by_moment(place)
        return live if len(live) == len(self) else np.maximum.reduceat(live, firsts)

    def busiest_moment(self, place: Ints, step: int) -> int:
        """Return the moment of `step` at which the most bytes are live."""
        if len(self.scratch[step]) == 1:
            return 0
        live, firsts = self._live_by_moment(place)
        first = firsts[place[step]]
        return int(live[first : first + len(self.scratch[step])].argmax())

    def _live_by_moment(self, place: Ints) -> tuple[Ints, Ints]:
        """Return the live bytes at every moment of the run, and the first moment of each place."""
        lengths = np.empty_like(place)
        lengths[place] = self._lengths
        firsts, total = lengths.cumsum() - lengths, int(lengths.sum())
        first = firsts[place]
        lower = self.starts.block_minimum(np.append(first, 0)[self.starts.step] + self.starts.moment)
        last = self.ends.block_maximum(np.append(first, total - 1)[self.ends.step] + self.ends.moment)
        live = live_bytes(lower, last + 1, self.size, total) + self.resident
        step, moment, size = self._scratch_columns
        live[first[step] + moment] += size
        step, moment, saved, input = self._overwrite_columns
        at, savings = first[step] + moment, np.zeros_like(live)
        np.maximum.at(savings, at, np.where(last[input] == at, saved, 0))
        return live - savings, firsts

    def window(self, place: Ints, places: range) -> OrderProblem:
        """Return the problem of ordering only the steps at `places`, numbered from 0 as they stand."""
        steps = inverse(place)[places.start : places.stop].tolist()
        new_number = {step: at for at, step in enumerate(steps)}
        first = self.starts.block_minimum(np.append(place, -1)[self.starts.step])
        last = self.ends.block_maximum(np.append(place, len(self))[self.ends.step])
        is_there, outlasts = first < places.start, last >= places.stop
        kept = np.flatnonzero((first < places.stop) & (last >= places.start) & ~(is_there & outlasts))
        blocks = {
            block: Lifetime(
                self.blocks[block].size,
                {} if is_there[block] else _renumbered(self.blocks[block].starts, new_number),
                {} if outlasts[block] else _renumbered(self.blocks[block].ends, new_number),
            )
            for block in kept.tolist()
        }
        earlier = [[new_number[each] for each in self.earlier[step] if each in new_number] for step in steps]
        overwrites = []
        for step in steps:
            overwrites += [each for each in self.overwrites_at.get(step, ()) if not outlasts[each.input]]
        resident = int(self.size[is_there & outlasts].sum())
        return self._subproblem(new_number, earlier, blocks, overwrites, resident=resident)

    def relaxed(self, kept: Iterable[int]) -> OrderProblem:
        """Return the problem with only the blocks `kept` and their steps.

        No order has a higher peak in it than in this one, so its best peak is a lower bound.
        """
        blocks = {block: self.blocks[block] for block in kept}
        steps = sorted({step for block in blocks.values() for step in (*block.starts, *block.ends)})
        new_number = {step: at for at, step in enumerate(steps)}
        # A step that is left out passes on what it waits for.
        passed: list[set[int]] = []
        earlier = []
        for step, sources in enumerate(self.earlier):
            waits = set[int]().union(*(passed[each] for each in sources))
            if step in new_number:
                earlier.append(sorted(waits))
                waits = {new_number[step]}
            passed.append(waits)
        for block, (size, starts, ends) in blocks.items():
            blocks[block] = Lifetime(size, _renumbered(starts, new_number), _renumbered(ends, new_number))
        overwrites = [
            each
            for each in self.overwrites
            if each.input in blocks and (each.output is None or each.output in blocks)
        ]
        return self._subproblem(new_number, earlier, blocks, overwrites, resident=0)

    def mirrored(self) -> OrderProblem:
        """Return the problem with time running backwards.

        Only `ExactOrderSearch` can use it, since an overwrite then needs the first use of its input, not the
        last.
        """
        last = len(self) - 1

        def mirror(moments: Mapping[int, int]) -> dict[int, int]:
            return {last - step: len(self.scratch[step]) - 1 - moment for step, moment in moments.items()}

        return OrderProblem(
            earlier=[[last - each for each in steps] for steps in reversed(self.later)],
            scratch=[sizes[::-1] for sizes in reversed(self.scratch)],
            blocks=[
                Lifetime(size, starts=mirror(ends), ends=mirror(starts)) for size, starts, ends in self.blocks
            ],
            overwrites=[
                each._replace(step=last - each.step, moment=len(self.scratch[each.step]) - 1 - each.moment)
                for each in self.overwrites
            ],
            resident=self.resident,
        )

    def _subproblem(
        self,
        new_number: Mapping[int, int],
        earlier: Adjacency,
        blocks: Mapping[int, Lifetime],
        overwrites: Sequence[Overwrite],
        resident: int,
    ) -> OrderProblem:
        """Make a smaller problem. `new_number` renumbers the steps that stay; `blocks` has the old keys."""
        index: dict[int | None, int] = {block: at for at, block in enumerate(blocks)}
        overwrites = [
            Overwrite(new_number[step], moment, saved, index[input], index.get(output))
            for step, moment, saved, input, output in overwrites
        ]
        scratch = [self.scratch[step] for step in new_number]
        return OrderProblem(earlier, scratch, list(blocks.values()), overwrites, self.resident + resident)


def _renumbered(moments: Mapping[int, int], new_number: Mapping[int, int]) -> dict[int, int]:
    return {new_number[step]: moment for step, moment in moments.items() if step in new_number}


def inverse(permutation: Ints) -> Ints:
    """Turn an order into the place of each step, or those places back into the order."""
    result = np.empty_like(permutation)
    result[permutation] = np.arange(len(permutation))
    return result


def reachable(starts: Iterable[int], edges: Adjacency) -> set[int]:
    """Return `starts`, and all the steps that edges lead to from them."""
    pending = list(starts)
    seen = set(pending)
    for step in pending:
        for other in edges[step]:
            if other not in seen:
                seen.add(other)
                pending.append(other)
    return seen


def completed_order(order: Sequence[int], earlier: Mapping[int, Sequence[int]]) -> list[int]:
    """Complete `order`: each node that it leaves out goes just before the first node that needs it."""
    placed: dict[int, None] = {}
    for last in chain(order, earlier):
        pending = [last]
        while pending:
            if missing := [node for node in earlier[pending[-1]] if node not in placed]:
                pending += sorted(missing, reverse=True)
            else:
                placed[pending.pop()] = None
    return list(placed)
