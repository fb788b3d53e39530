"""The fewest bytes that any order has live at one moment of one step: a lower bound on every peak.

Some steps must have run by then, and some cannot have. Which of the others should is a minimum cut: a
block costs its size if a step that starts it has run and a step that ends it has not.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.memory.order_problem import OrderProblem, Uses, reach
from pyanalyzer.packing.kernels import NEVER, Steps
from pyanalyzer.packing.problem import Ints

_HAS_RUN, _OPEN, _TO_RUN = 0, 1, 2
_SOURCE, _SINK = -1, -2


class Cut(NamedTuple):
    bytes: int
    before: set[int]
    """The steps that run ahead of the given one, in an order that has only these bytes live there."""


def least_live(problem: OrderProblem, place: Ints, step: int) -> Generator[int, None, Cut]:
    """Yields its work. The moment is the step's busiest at `place`, and the cut stays close to `place`."""
    moment = problem.busiest_moment(place, step)
    needed = reach(problem.earlier[step], problem.earlier)
    needing = reach(problem.later[step], problem.later)
    side = np.full(len(problem), _OPEN)
    side[list(needed)], side[[step, *needing]] = _HAS_RUN, _TO_RUN
    starts = _sides(problem.starts, np.append(side, _HAS_RUN), step, moment + 1)
    ends = _sides(problem.ends, np.append(side, _TO_RUN), step, moment)
    first, last = problem.starts.least(starts), problem.ends.most(ends)
    is_certain = (first == _HAS_RUN) & (last == _TO_RUN)
    certain = problem.resident + problem.scratch[step][moment] + int(problem.size[is_certain].sum())

    free = set(np.flatnonzero(side == _OPEN).tolist())
    network = _Network(len(problem))
    for each in free:
        for source in free.intersection(problem.earlier[each]):
            network.add(each, source, NEVER)
    for block in np.flatnonzero((first != _TO_RUN) & (last != _HAS_RUN) & ~is_certain).tolist():
        size, writers, users = problem.blocks[block]
        network.charge(
            [_SOURCE] if first[block] == _HAS_RUN else free.intersection(writers),
            [_SINK] if last[block] == _TO_RUN else free.intersection(users),
            size,
        )
    savings = [
        (each.saved, problem.blocks[each.input].ends)
        for each in problem.overwrites_at.get(step, ())
        if each.moment == moment and needing.isdisjoint(problem.blocks[each.input].ends)
    ]
    certain -= max((saved for saved, _ in savings), default=0)
    if len(savings) == 1:
        # The saving is lost again if another user of the input has yet to run.
        saved, users = savings[0]
        network.charge([_SOURCE], free.intersection(users), saved)
    yield len(problem) // 4 + 3 * len(free) + 100

    yield from network.saturate()
    ahead = network.source_side(each for each in free if place[each] < place[step])
    return Cut(certain + network.flow, needed | (ahead & free))


def _sides(uses: Uses, side: Ints, step: int, moments_past: int) -> Ints:
    """For each use, whether it lies in the past. Within `step`, the first `moments_past` moments do."""
    return np.where((uses.step == step) & (uses.moment < moments_past), _HAS_RUN, side[uses.step])


class _Network:
    """A flow network. The steps that have run are on the source's side of a cut."""

    def __init__(self, steps: int) -> None:
        self.flow = 0
        self._room: dict[int, dict[int, int]] = defaultdict(dict)
        self._unused = steps

    def add(self, tail: int, head: int, capacity: int) -> None:
        self._room[tail][head] = self._room[tail].get(head, 0) + capacity
        self._room[head].setdefault(tail, 0)

    def charge(self, writers: Iterable[int], users: Iterable[int], size: int) -> None:
        """Makes a cut cost `size` if it has one of `writers` on the source's side, and one of `users` not."""
        entry, exit = self._unused, self._unused + 1
        self._unused += 2
        self.add(entry, exit, size)
        for writer in writers:
            self.add(writer, entry, NEVER)
        for user in users:
            self.add(exit, user, NEVER)

    def saturate(self) -> Steps:
        """Finds the maximum flow. Each breadth-first tree is used for all the paths that it holds."""
        room = self._room
        while True:
            parent = self._tree([_SOURCE])
            work = len(parent)
            if _SINK not in parent:
                return
            for last in [each for each in room[_SINK] if each in parent]:
                path = [(last, _SINK)]
                while (node := path[-1][0]) != _SOURCE and room[node][path[-1][1]]:
                    path.append((parent[node], node))
                amount = min(room[tail][head] for tail, head in path)
                for tail, head in path:
                    room[tail][head] -= amount
                    room[head][tail] += amount
                self.flow += amount
                work += len(path)
            yield work // 2

    def _tree(self, roots: list[int]) -> dict[int, int]:
        """The parent of each node that can be reached with room to spare. The sink leads nowhere."""
        parent, waiting = {root: root for root in roots}, list(roots)
        for tail in waiting:
            for head, room in self._room[tail].items():
                if room and head not in parent:
                    parent[head] = tail
                    if head != _SINK:
                        waiting.append(head)
        return parent

    def source_side(self, wanted: Iterable[int]) -> set[int]:
        """The source's side of a minimum cut, with as many of `wanted` as one can have."""
        room, waiting, barred = self._room, [_SINK], {_SINK}
        for head in waiting:
            for tail in room[head]:
                if room[tail][head] and tail not in barred:
                    barred.add(tail)
                    waiting.append(tail)
        return set(self._tree([_SOURCE, *(each for each in wanted if each not in barred)]))
