"""Bounds the peak of every order from below, by the fewest bytes that can be live during one step.

Some steps must have run by then, and some cannot have. Choosing among the others is a minimum cut problem: a
block costs its size if a step that starts it has run and a step that ends it has not.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.memory.ordering.problem import BlockEvents, OrderProblem, reachable
from pyanalyzer.packing.kernels import NEVER
from pyanalyzer.packing.problem import Ints
from pyanalyzer.packing.work import Resumable

_HAS_RUN, _UNDECIDED, _TO_RUN = 0, 1, 2
_SOURCE, _SINK = -1, -2


class MinimumCut(NamedTuple):
    """The fewest bytes that can be live during a step, and how an order can achieve that."""

    bytes: int
    before: set[int]
    """The steps that run ahead of the given one, in an order that has only these bytes live there."""


def least_live(problem: OrderProblem, place: Ints, step: int) -> Generator[int, None, MinimumCut]:
    """Find the fewest bytes that any order has live during `step`, and yield the work done on the way.

    `place` is the present order. It picks the busiest moment of the step, and the cut stays close to it.
    """
    moment = problem.busiest_moment(place, step)
    ancestors = reachable(problem.earlier[step], problem.earlier)
    descendants = reachable(problem.later[step], problem.later)
    side = np.full(len(problem), _UNDECIDED)
    side[list(ancestors)] = _HAS_RUN
    side[[step, *descendants]] = _TO_RUN
    undecided = set(np.flatnonzero(side == _UNDECIDED).tolist())

    # The side of each block's first start, and of its last end.
    start_sides = _event_sides(problem.starts, np.append(side, _HAS_RUN), step, moments_past=moment + 1)
    end_sides = _event_sides(problem.ends, np.append(side, _TO_RUN), step, moments_past=moment)
    first, last = problem.starts.block_minimum(start_sides), problem.ends.block_maximum(end_sides)
    is_surely_live = (first == _HAS_RUN) & (last == _TO_RUN)
    may_be_live = (first != _TO_RUN) & (last != _HAS_RUN) & ~is_surely_live
    sure_bytes = problem.resident + problem.scratch[step][moment] + int(problem.size[is_surely_live].sum())

    network = _FlowNetwork(len(problem))
    for each in undecided:
        for source in undecided.intersection(problem.earlier[each]):
            network.add_edge(each, source, NEVER)  # a step cannot have run unless its sources have
    for index in np.flatnonzero(may_be_live).tolist():
        block = problem.blocks[index]
        network.add_cost(
            writers=[_SOURCE] if first[index] == _HAS_RUN else undecided.intersection(block.starts),
            users=[_SINK] if last[index] == _TO_RUN else undecided.intersection(block.ends),
            size=block.size,
        )
    overwrites = [
        each
        for each in problem.overwrites_at.get(step, ())
        if each.moment == moment and descendants.isdisjoint(problem.blocks[each.input].ends)
    ]
    sure_bytes -= max((each.saved for each in overwrites), default=0)
    if len(overwrites) == 1:
        # The saving is lost again if another user of the input has yet to run.
        (overwrite,) = overwrites
        other_users = undecided.intersection(problem.blocks[overwrite.input].ends)
        network.add_cost(writers=[_SOURCE], users=other_users, size=overwrite.saved)
    yield len(problem) // 4 + 3 * len(undecided) + 100

    yield from network.saturate()
    have_run = network.source_side(each for each in undecided if place[each] < place[step])
    return MinimumCut(bytes=sure_bytes + network.flow, before=ancestors | (have_run & undecided))


def _event_sides(events: BlockEvents, side: Ints, step: int, *, moments_past: int) -> Ints:
    """Give each event the side of its step. Within `step` itself, the first `moments_past` have run."""
    is_past = (events.step == step) & (events.moment < moments_past)
    return np.where(is_past, _HAS_RUN, side[events.step])


class _FlowNetwork:
    """A flow network. The steps that have run are on the source's side of a cut."""

    def __init__(self, steps: int) -> None:
        self.flow = 0
        self._residual: dict[int, dict[int, int]] = defaultdict(dict)
        self._next_vertex = steps

    def add_edge(self, tail: int, head: int, capacity: int) -> None:
        self._residual[tail][head] = self._residual[tail].get(head, 0) + capacity
        self._residual[head].setdefault(tail, 0)

    def add_cost(self, writers: Iterable[int], users: Iterable[int], size: int) -> None:
        """Make a cut cost `size` if one of `writers` is on the source's side, and one of `users` is not."""
        entry, exit = self._next_vertex, self._next_vertex + 1
        self._next_vertex += 2
        self.add_edge(entry, exit, size)
        for writer in writers:
            self.add_edge(writer, entry, NEVER)
        for user in users:
            self.add_edge(exit, user, NEVER)

    def saturate(self) -> Resumable:
        """Find the maximum flow. Each breadth-first tree is used for all the paths that it holds."""
        residual = self._residual
        while True:
            parent = self._search_tree([_SOURCE])
            work = len(parent)
            if _SINK not in parent:
                return
            for last in [each for each in residual[_SINK] if each in parent]:
                path = [(last, _SINK)]
                tail, head = last, _SINK
                # An earlier path may have filled an edge of this one, which then carries nothing.
                while tail != _SOURCE and residual[tail][head]:
                    tail, head = parent[tail], tail
                    path.append((tail, head))
                amount = min(residual[tail][head] for tail, head in path)
                for tail, head in path:
                    residual[tail][head] -= amount
                    residual[head][tail] += amount
                self.flow += amount
                work += len(path)
            yield work // 2

    def _search_tree(self, roots: list[int]) -> dict[int, int]:
        """Return the parent of each vertex that unsaturated edges lead to, without passing the sink."""
        parent, queue = {root: root for root in roots}, list(roots)
        for tail in queue:
            for head, residual in self._residual[tail].items():
                if residual and head not in parent:
                    parent[head] = tail
                    if head != _SINK:
                        queue.append(head)
        return parent

    def source_side(self, wanted: Iterable[int]) -> set[int]:
        """Return the source's side of a minimum cut, with as many of `wanted` as such a cut can have."""
        residual, queue, reaches_sink = self._residual, [_SINK], {_SINK}
        for head in queue:
            for tail in residual[head]:
                if residual[tail][head] and tail not in reaches_sink:
                    reaches_sink.add(tail)
                    queue.append(tail)
        return set(self._search_tree([_SOURCE, *(each for each in wanted if each not in reaches_sink)]))
