"""Search for a node order with a lower peak.

Each move takes a block off the peak: it writes the block later, or reads it for the last time earlier.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from pyanalyzer.memory.blocks import Block, InPlace
from pyanalyzer.memory.timeline import Timeline, live_bytes
from pyanalyzer.packing.problem import Ints

_MOST_BLOCKS_TRIED = 12
_MOST_WORK = 6_000_000
"""In steps looked at. Counting work, not time, makes the result repeatable."""
Edges = Sequence[Sequence[int]]


def lower_peak_order(
    timeline: Timeline,
    block_of: Mapping[int, Block],
    options: Sequence[InPlace],
    edges: Iterable[tuple[int, int]],
) -> list[int] | None:
    """The main graph's nodes in a better order, if one is found. Each of `edges` stays in order."""
    nodes = timeline.main_nodes
    earlier: dict[int, list[int]] = {node: [] for node in nodes}
    for before, after in edges:
        if after in earlier and before in earlier:
            earlier[after].append(before)
    cost = _Cost(timeline, block_of, options, earlier)
    order = _Search(cost).run()
    return None if order is None else _with_the_rest([cost.nodes[step] for step in order], earlier)


def _with_the_rest(order: Sequence[int], earlier: Mapping[int, list[int]]) -> list[int]:
    """Nodes that the search left out go just before the first node that needs them."""
    placed: dict[int, None] = {}
    for last in chain(order, earlier):
        waiting = [last]
        while waiting:
            if missing := [node for node in earlier[waiting[-1]] if node not in placed]:
                waiting += sorted(missing, reverse=True)
            else:
                placed[waiting.pop()] = None
    return list(placed)


class _Cost:
    """The main graph's nodes that touch the arena, numbered as steps, and the bytes live at each."""

    def __init__(
        self,
        timeline: Timeline,
        block_of: Mapping[int, Block],
        options: Sequence[InPlace],
        earlier: Mapping[int, list[int]],
    ) -> None:
        outermost: dict[int, int] = {}
        for node in timeline.nodes:
            outermost[node] = outermost[timeline.owners[node]] if node in timeline.owners else node
        blocks = [block for block in dict.fromkeys(block_of.values()) if block.size and block.writers]
        touching = {outermost[node] for block in blocks for node in block.users}
        step: dict[int, int] = {}
        self.earlier: list[list[int]] = []
        for node, sources in earlier.items():
            if (known := [step[each] for each in sources if each in step]) or node in touching:
                step[node] = len(step)
                self.earlier.append(known)
        self.nodes = list(step)
        step_of = {node: step[outer] for node, outer in outermost.items() if outer in step}.__getitem__
        self.scratch = np.zeros(len(step), np.int64)
        if timeline.owners:
            blocks = self._without_inner(blocks, timeline, outermost)
        self.size = np.array([block.size for block in blocks], np.int64)
        self.lasts = np.array([block.lasts for block in blocks], bool)
        self.writer = np.array([step_of(block.writers[0]) for block in blocks], np.int64)
        self.users = [list(map(step_of, block.users)) for block in blocks]
        self._all_users = np.fromiter(chain.from_iterable(self.users), np.int64)
        self._user_starts = np.cumsum([0, *map(len, self.users)])[:-1]
        index = dict(zip(blocks, range(len(blocks)), strict=True))
        pairs = [
            (step[node], index[block_of[input]])
            for node, input, _ in options
            if node in step and block_of[input] in index
        ]
        self._in_place, self._overwritten = np.array(pairs, np.int64).reshape(-1, 2).T

    def _without_inner(
        self, blocks: list[Block], timeline: Timeline, outermost: Mapping[int, int]
    ) -> list[Block]:
        """What lives within one node counts as scratch memory of that node."""
        is_inner = [not block.lasts and len(set(map(outermost.get, block.users))) == 1 for block in blocks]
        inner = [block for block, flag in zip(blocks, is_inner, strict=True) if flag]
        sizes = np.array([block.size for block in inner], np.int64)
        live = live_bytes(*timeline.lifetimes(inner), sizes, len(timeline.nodes))
        self.scratch[:] = [live[timeline.start[node] : timeline.end[node] + 1].max() for node in self.nodes]
        return [block for block, flag in zip(blocks, is_inner, strict=True) if not flag]

    def lifetimes(self, place: Ints) -> tuple[Ints, Ints]:
        last = np.maximum.reduceat(place[self._all_users], self._user_starts)
        return place[self.writer], np.where(self.lasts, len(place), last + 1)

    def live(self, place: Ints) -> Ints:
        """By place, when each step is at its `place`."""
        lower, upper = self.lifetimes(place)
        live = live_bytes(lower, upper, self.size, len(place))
        live[place] += self.scratch
        is_last = upper[self._overwritten] == place[self._in_place] + 1
        live[place[self._in_place[is_last]]] -= self.size[self._overwritten[is_last]]
        return live


class _Search:
    def __init__(self, cost: _Cost) -> None:
        self.cost, self.earlier, self.work = cost, cost.earlier, 0
        self.later: list[list[int]] = [[] for _ in self.earlier]
        for step, sources in enumerate(self.earlier):
            for source in sources:
                self.later[source].append(step)

    def run(self) -> list[int] | None:
        if not len(self.cost.size):
            return None
        place, best = np.arange(len(self.earlier)), None
        live = self.cost.live(place)
        lowest = live.max()
        # Moves of one block each would take long to undo an order that starts many things at once.
        ends = [step for step, readers in enumerate(self.later) if not readers]
        on_demand = np.argsort(_with_the_rest(ends, dict(enumerate(self.earlier))))
        if (after := self.cost.live(on_demand)).max() < lowest:
            place, best, live, lowest = on_demand, on_demand, after, after.max()
        while self.work < _MOST_WORK and (found := self._improved(place, live)):
            place, live = found
            if live.max() < lowest:
                best, lowest = place, live.max()
        return None if best is None else list(np.argsort(best).tolist())

    def _improved(self, place: Ints, live: Ints) -> tuple[Ints, Ints] | None:
        """The first move that leaves a lower peak, or fewer steps at it."""
        peak = live.max()
        score = peak, np.count_nonzero(live == peak)
        for moved in self._moves(place, int(live.argmax())):
            self.work += len(place) // 8
            after = self.cost.live(moved)
            if (after.max(), np.count_nonzero(after == peak)) < score:
                return moved, after
        return None

    def _moves(self, place: Ints, at: int) -> Iterator[Ints]:
        cost, places = self.cost, place.tolist()
        peak = places.index(at)
        needed, needing = self._reach([peak], self.earlier), self._reach([peak], self.later)
        lower, upper = cost.lifetimes(place)
        held = np.flatnonzero((lower <= at) & (at < upper))
        tried = 0
        for block in held[np.argsort(-cost.size[held], kind="stable")].tolist():
            writer, readers = (
                int(cost.writer[block]),
                [each for each in cost.users[block] if places[each] > at],
            )
            may_delay = writer not in needed
            may_hasten = bool(readers) and needing.isdisjoint(readers) and not cost.lasts[block]
            if may_delay:
                core = self._reach([writer], self.later, places, range(at))
                yield self._shifted(places, core, self.later, 1)
                yield self._shifted(places, self._grown(core, places, range(at), needed, 1), self.later, 1)
            if may_hasten:
                beyond = range(at + 1, len(places))
                core = self._reach(readers, self.earlier, places, beyond)
                yield self._shifted(places, core, self.earlier, -1)
                yield self._shifted(places, self._grown(core, places, beyond, needing, -1), self.earlier, -1)
            tried += may_delay or may_hasten
            if tried == _MOST_BLOCKS_TRIED:
                return

    def _reach(
        self, starts: Sequence[int], edges: Edges, places: Sequence[int] = (), within: range | None = None
    ) -> set[int]:
        seen, waiting = set(starts), list(starts)
        for step in waiting:
            for other in edges[step]:
                if other not in seen and (within is None or places[other] in within):
                    seen.add(other)
                    waiting.append(other)
        self.work += len(seen)
        return seen

    def _grown(
        self, core: set[int], places: Sequence[int], within: range, fixed: set[int], way: int
    ) -> set[int]:
        """With all that feeds a delayed `core`, or follows from a hastened one, and can move with it."""
        ahead, behind = (self.later, self.earlier) if way > 0 else (self.earlier, self.later)
        seen, waiting = set(core), list(core)
        for step in waiting:
            for other in (*ahead[step], *behind[step]):
                if other not in seen and other not in fixed and places[other] in within:
                    seen.add(other)
                    waiting.append(other)
        self.work += len(seen)
        return seen

    def _shifted(self, places: Sequence[int], steps: set[int], edges: Edges, way: int) -> Ints:
        """The places after `steps` have gone as late as they can, or for a `way` of -1, as early."""
        keys, nearest = list(places), min if way > 0 else max
        for step in sorted(steps, key=places.__getitem__, reverse=way > 0):
            keys[step] = nearest([keys[other] for other in edges[step]], default=way * len(places))
        moved = np.empty(len(places), np.int64)
        moved[np.lexsort((places, keys))] = np.arange(len(places))
        return moved
