"""The choice of an order as a problem in numbers: steps, what each waits for, and the blocks that they use.

A step is a node of the main graph. It lasts one moment, and one more for each node that it holds.
An order is an array of steps, and its inverse gives the place of each step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.memory.blocks import Block, InPlace
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline, live_bytes
from pyanalyzer.packing.problem import Ints

Edges = Sequence[Sequence[int]]


class Lifetime(NamedTuple):
    """A block is live from the first of `starts` to the last of `ends`. Each maps a step to its moment."""

    size: int
    starts: Mapping[int, int]
    """Empty if the block is there before the first step."""
    ends: Mapping[int, int]
    """Empty if the block outlasts the last step."""


class Overwrite(NamedTuple):
    """If `step` is the last to use the block `input`, running in place saves bytes at one of its moments."""

    step: int
    moment: int
    saved: int
    input: int
    output: int | None
    """None if the output is scratch memory of the step."""


class Uses:
    """The starts or the ends of all blocks, as arrays. A block that has none gets the step `absent`."""

    def __init__(self, moments: Sequence[Mapping[int, int]], absent: int) -> None:
        filled = [each or {absent: 0} for each in moments]
        self.step = np.fromiter(chain.from_iterable(filled), np.int64)
        self.moment = np.fromiter(chain.from_iterable(each.values() for each in filled), np.int64)
        self._first_rows = np.cumsum([0, *map(len, filled)])[:-1]

    def least(self, values: Ints) -> Ints:
        """Per block, of one value per use."""
        return np.minimum.reduceat(values, self._first_rows)

    def most(self, values: Ints) -> Ints:
        return np.maximum.reduceat(values, self._first_rows)


@dataclass(frozen=True)
class OrderProblem:
    """The steps are numbered in one possible order."""

    earlier: Edges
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
    def later(self) -> Edges:
        later: list[list[int]] = [[] for _ in self.earlier]
        for step, sources in enumerate(self.earlier):
            for source in sources:
                later[source].append(step)
        return later

    @cached_property
    def size(self) -> Ints:
        return np.array([block.size for block in self.blocks], np.int64)

    @cached_property
    def starts(self) -> Uses:
        return Uses([block.starts for block in self.blocks], len(self))

    @cached_property
    def ends(self) -> Uses:
        return Uses([block.ends for block in self.blocks], len(self))

    @cached_property
    def overwrites_at(self) -> Mapping[int, Sequence[Overwrite]]:
        by_step = defaultdict(list)
        for overwrite in self.overwrites:
            by_step[overwrite.step].append(overwrite)
        return dict(by_step)

    @cached_property
    def _overwrite_columns(self) -> Ints:
        return np.array([each[:4] for each in self.overwrites], np.int64).reshape(-1, 4).T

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
        """The first place of each block, and the one after its last."""
        lower = self.starts.least(np.append(place, 0)[self.starts.step])
        return lower, self.ends.most(np.append(place, len(self) - 1)[self.ends.step]) + 1

    def live(self, place: Ints) -> Ints:
        """The most bytes that are live at each place."""
        live, firsts = self._live_by_moment(place)
        return live if len(live) == len(self) else np.maximum.reduceat(live, firsts)

    def busiest_moment(self, place: Ints, step: int) -> int:
        if len(self.scratch[step]) == 1:
            return 0
        live, firsts = self._live_by_moment(place)
        return int(live[firsts[place[step]] :][: len(self.scratch[step])].argmax())

    def _live_by_moment(self, place: Ints) -> tuple[Ints, Ints]:
        """The live bytes at every moment of the run, and the first moment of each place."""
        lengths = np.empty_like(place)
        lengths[place] = self._lengths
        firsts, total = lengths.cumsum() - lengths, int(lengths.sum())
        first = firsts[place]
        lower = self.starts.least(np.append(first, 0)[self.starts.step] + self.starts.moment)
        last = self.ends.most(np.append(first, total - 1)[self.ends.step] + self.ends.moment)
        live = live_bytes(lower, last + 1, self.size, total) + self.resident
        step, moment, size = self._scratch_columns
        live[first[step] + moment] += size
        step, moment, saved, input = self._overwrite_columns
        at, savings = first[step] + moment, np.zeros_like(live)
        np.maximum.at(savings, at, np.where(last[input] == at, saved, 0))
        return live - savings, firsts

    def window(self, place: Ints, places: range) -> OrderProblem:
        """The problem of ordering only the steps at `places`, which it numbers from 0 as they stand."""
        steps = inverse(place)[places.start : places.stop].tolist()
        number = {step: at for at, step in enumerate(steps)}
        first = self.starts.least(np.append(place, -1)[self.starts.step])
        last = self.ends.most(np.append(place, len(self))[self.ends.step])
        is_there, outlasts = first < places.start, last >= places.stop
        kept = np.flatnonzero((first < places.stop) & (last >= places.start) & ~(is_there & outlasts))
        blocks = {
            block: Lifetime(
                self.blocks[block].size,
                {} if is_there[block] else _renumbered(self.blocks[block].starts, number),
                {} if outlasts[block] else _renumbered(self.blocks[block].ends, number),
            )
            for block in kept.tolist()
        }
        earlier = [[number[each] for each in self.earlier[step] if each in number] for step in steps]
        overwrites = [
            each for step in steps for each in self.overwrites_at.get(step, ()) if not outlasts[each.input]
        ]
        return self._part(number, earlier, blocks, overwrites, int(self.size[is_there & outlasts].sum()))

    def relaxed(self, kept: Iterable[int]) -> OrderProblem:
        """The problem with only the blocks `kept`, and their steps. No order has a higher peak in it."""
        blocks = {block: self.blocks[block] for block in kept}
        steps = sorted({step for block in blocks.values() for step in (*block.starts, *block.ends)})
        number = {step: at for at, step in enumerate(steps)}
        # A step that is left out passes on what it waits for.
        passed: list[set[int]] = []
        earlier = []
        for step, sources in enumerate(self.earlier):
            waits = set[int]().union(*(passed[each] for each in sources))
            if step in number:
                earlier.append(sorted(waits))
                waits = {number[step]}
            passed.append(waits)
        for block, (size, starts, ends) in blocks.items():
            blocks[block] = Lifetime(size, _renumbered(starts, number), _renumbered(ends, number))
        overwrites = [
            each
            for each in self.overwrites
            if each.input in blocks and (each.output is None or each.output in blocks)
        ]
        return self._part(number, earlier, blocks, overwrites, 0)

    def mirrored(self) -> OrderProblem:
        """The problem with time running backwards. It is for `ExactOrder`, which mirrors overwrites too."""
        last = len(self) - 1

        def mirror(moments: Mapping[int, int]) -> dict[int, int]:
            return {last - step: len(self.scratch[step]) - 1 - moment for step, moment in moments.items()}

        return OrderProblem(
            [[last - each for each in steps] for steps in reversed(self.later)],
            [sizes[::-1] for sizes in reversed(self.scratch)],
            [Lifetime(size, mirror(ends), mirror(starts)) for size, starts, ends in self.blocks],
            [
                each._replace(step=last - each.step, moment=len(self.scratch[each.step]) - 1 - each.moment)
                for each in self.overwrites
            ],
            self.resident,
        )

    def _part(
        self,
        number: Mapping[int, int],
        earlier: Edges,
        blocks: Mapping[int, Lifetime],
        overwrites: Sequence[Overwrite],
        resident: int,
    ) -> OrderProblem:
        """`number` gives the new number of each step that stays, and `blocks` is keyed by old numbers."""
        index: dict[int | None, int] = {block: at for at, block in enumerate(blocks)}
        overwrites = [
            Overwrite(number[step], moment, saved, index[input], index.get(output))
            for step, moment, saved, input, output in overwrites
        ]
        scratch = [self.scratch[step] for step in number]
        return OrderProblem(earlier, scratch, list(blocks.values()), overwrites, self.resident + resident)


def _renumbered(moments: Mapping[int, int], number: Mapping[int, int]) -> dict[int, int]:
    return {number[step]: moment for step, moment in moments.items() if step in number}


def inverse(permutation: Ints) -> Ints:
    """Turns an order into the place of each step, and back."""
    result = np.empty_like(permutation)
    result[permutation] = np.arange(len(permutation))
    return result


def reach(starts: Iterable[int], edges: Edges) -> set[int]:
    """`starts`, and all that edges lead to from them."""
    waiting = list(starts)
    seen = set(waiting)
    for step in waiting:
        for other in edges[step]:
            if other not in seen:
                seen.add(other)
                waiting.append(other)
    return seen


def with_the_rest(order: Sequence[int], earlier: Mapping[int, Sequence[int]]) -> list[int]:
    """Completes `order`: each node that it leaves out goes just before the first node that needs it."""
    placed: dict[int, None] = {}
    for last in chain(order, earlier):
        waiting = [last]
        while waiting:
            if missing := [node for node in earlier[waiting[-1]] if node not in placed]:
                waiting += sorted(missing, reverse=True)
            else:
                placed[waiting.pop()] = None
    return list(placed)


class GraphSteps:
    """Turns a graph into an `OrderProblem`, and an order of its steps back into a timeline.

    Nodes that run ahead of all that uses the arena, such as constants, are no steps.
    """

    def __init__(
        self,
        timeline: Timeline,
        block_of: Mapping[int, Block],
        options: Sequence[InPlace],
        edges: Iterable[tuple[int, int]],
    ) -> None:
        self._timeline = timeline
        self._earlier: dict[int, list[int]] = {node: [] for node in timeline.main_nodes}
        for before, after in edges:
            if after in self._earlier and before in self._earlier:
                self._earlier[after].append(before)
        self._outermost: dict[int, int] = {}
        for node in timeline.nodes:
            self._outermost[node] = (
                self._outermost[timeline.owners[node]] if node in timeline.owners else node
            )
        blocks = [block for block in dict.fromkeys(block_of.values()) if block.size and block.space == MAIN]
        busy = {self._outermost[node] for block in blocks for node in (*block.writers, *block.users)}
        self._step: dict[int, int] = {}
        earlier = []
        for node, sources in self._earlier.items():
            waits = {self._step[each] for each in sources if each in self._step}
            if waits or node in busy:
                self._step[node] = len(self._step)
                earlier.append(sorted(waits))
        self.problem = self._problem(earlier, blocks, block_of, options)

    def timeline(self, order: Ints) -> Timeline:
        nodes = list(self._step)
        return self._timeline.reordered(
            with_the_rest([nodes[step] for step in order.tolist()], self._earlier)
        )

    def _problem(
        self,
        earlier: Edges,
        blocks: Sequence[Block],
        block_of: Mapping[int, Block],
        options: Sequence[InPlace],
    ) -> OrderProblem:
        start, end = self._timeline.start, self._timeline.end
        inner = [each for each in options if each[0] in self._timeline.owners]
        credit = (
            -self._timeline.hosted_bytes(block_of, self._timeline.coming_last(inner, block_of))
        ).tolist()
        scratch = [credit[start[node] : end[node] + 1] for node in self._step]
        lifetimes, index = list[Lifetime](), dict[Block, int]()
        for block in blocks:
            lifetime = self._lifetime(block)
            step = next(iter(lifetime.starts), None)
            if (
                step is not None
                and len(scratch[step]) > 1
                and {*lifetime.starts} == {*lifetime.ends} == {step}
            ):
                for moment in range(lifetime.starts[step], lifetime.ends[step] + 1):
                    scratch[step][moment] += block.size
            else:
                index[block] = len(lifetimes)
                lifetimes.append(lifetime)
        overwrites, certain = [], defaultdict[tuple[int, int], int](int)
        for node, input, output in options:
            read, written = block_of[input], block_of[output]
            saved = min(read.size, written.size)
            if saved and self._is_last_in_its_step(node, read):
                at = self._moment(node, start)
                if read in index:
                    overwrites.append(Overwrite(*at, saved, index[read], index.get(written)))
                else:
                    certain[at] = max(certain[at], saved)
        for (step, moment), saved in certain.items():
            scratch[step][moment] -= saved
        # A node writes over one input only, so a second one counts for what it saves beyond the first.
        overwrites = [
            each._replace(saved=max(each.saved - certain[each[:2]], 0)) if each[:2] in certain else each
            for each in overwrites
        ]
        return OrderProblem(earlier, scratch, lifetimes, overwrites)

    def _moment(self, node: int, positions: Mapping[int, int]) -> tuple[int, int]:
        """The step that is or holds `node`, and how far into it the node's position lies."""
        outer = self._outermost[node]
        return self._step[outer], positions[node] - self._timeline.start[outer]

    def _lifetime(self, block: Block) -> Lifetime:
        starts, ends = dict[int, int](), dict[int, int]()
        if not block.is_there_before:
            for node in block.writers:
                step, moment = self._moment(node, self._timeline.start)
                starts[step] = min(moment, starts.get(step, moment))
        if not block.lasts:
            for node in block.users:
                step, moment = self._moment(node, self._timeline.end)
                ends[step] = max(moment, ends.get(step, moment))
        return Lifetime(block.size, starts, ends)

    def _is_last_in_its_step(self, node: int, block: Block) -> bool:
        if node not in self._timeline.owners:
            return True
        outer = self._outermost[node]
        return self._timeline.is_last(node, [each for each in block.users if self._outermost[each] == outer])
