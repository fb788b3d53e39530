"""Finds the order with the lowest peak, by a search over the sets of steps that can have run."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.memory.ordering.problem import OrderProblem
from pyanalyzer.packing.work import Resumable

_WORK_PER_TURN = 2_000


class _PartialOrder(NamedTuple):
    """The start of an order, as a state of the search. Sets of steps are bit masks."""

    done: int
    """The steps that have run."""
    live: int
    """The bytes that are live between its last step and the next."""
    step: int
    """Its last step."""
    previous: _PartialOrder | None
    previously_ready: tuple[int, ...]
    """The steps that were ready when its last step was chosen."""


class _BlockEvent(NamedTuple):
    """The start or end of a block at `moment` of a step. `steps` masks all that start or end it."""

    steps: int
    size: int
    moment: int


class ExactOrderSearch:
    """Explores every order that stays within `level` bytes, and raises the level only if none gets through.

    So a level above `floor` is a proof that no order has a lower peak. The search ends with an `order` that
    stays within the level, or with the level at `ceiling`.

    It is quickest when it meets the hard place early, so it can also go `backwards` from the last step.
    """

    def __init__(self, problem: OrderProblem, floor: int, ceiling: int, *, backwards: bool = False) -> None:
        self._backwards = backwards
        if backwards:
            problem = problem.mirrored()
        self.level = floor
        self.order: list[int] = []
        self._problem, self._ceiling = problem, ceiling
        self._source_masks = list(map(_mask, problem.earlier))
        self._starts: list[list[_BlockEvent]] = [[] for _ in problem.earlier]
        self._ends: list[list[_BlockEvent]] = [[] for _ in problem.earlier]
        self._overwrites: list[list[_BlockEvent]] = [[] for _ in problem.earlier]
        for size, starts, ends in problem.blocks:
            for moments, events in ((starts, self._starts), (ends, self._ends)):
                steps = _mask(moments)
                for step, moment in moments.items():
                    events[step].append(_BlockEvent(steps, size, moment))
        for step, moment, saved, input, _ in problem.overwrites:
            users = problem.blocks[input].starts if backwards else problem.blocks[input].ends
            self._overwrites[step].append(_BlockEvent(_mask(users), saved, moment))
        self._rises: dict[tuple[int, tuple[_BlockEvent, ...], tuple[_BlockEvent, ...]], int] = {}
        self._work = 3 * len(problem)
        self._choice_work = 1 + len(problem) // 512  # long masks take more time and memory

    def run(self) -> Resumable:
        """Search until there is an `order` or the level is at the ceiling, and yield the work done."""
        problem, serial = self._problem, count()
        live = problem.resident + sum(block.size for block in problem.blocks if not block.starts)
        first = tuple(step for step, sources in enumerate(problem.earlier) if not sources)
        # The stack has the states within the level, and the heap has the others, by their peaks.
        stack = [_PartialOrder(done=0, live=live, step=-1, previous=None, previously_ready=first)]
        seen: set[int] = set()
        heap: list[tuple[int, int, _PartialOrder]] = []
        while stack or heap:
            if not stack:
                self.level, _, state = heapq.heappop(heap)
                stack.append(state)
            state = stack.pop()
            if state.done in seen:
                continue
            seen.add(state.done)
            ready = self._ready(state)
            if not ready:
                self.order = _order_of(state)
                if self._backwards:
                    self.order = [len(problem) - 1 - step for step in reversed(self.order)]
                break
            # The stack then has the lowest step on top, so the order stays as it is where it can.
            for peak, following in reversed(self._choices(state, ready)):
                if peak <= self.level:
                    stack.append(following)
                elif peak < self._ceiling:
                    heapq.heappush(heap, (peak, -next(serial), following))
            if self._work >= _WORK_PER_TURN:
                yield self._work
                self._work = 0
        else:
            self.level = self._ceiling
        yield self._work

    def _ready(self, state: _PartialOrder) -> tuple[int, ...]:
        """List the steps that have not run, and whose sources all have."""
        if state.previous is None:
            return state.previously_ready
        needs, done = self._source_masks, state.done
        ready = [each for each in self._problem.later[state.step] if needs[each] & done == needs[each]]
        ready += state.previously_ready
        ready.remove(state.step)
        return tuple(sorted(ready))

    def _choices(self, state: _PartialOrder, ready: tuple[int, ...]) -> list[tuple[int, _PartialOrder]]:
        """List the steps that are worth running next, each as its peak and the state after it."""
        choices = []
        self._work += 2
        for step in ready:
            self._work += self._choice_work
            done = state.done | 1 << step
            started = [event for event in self._starts[step] if not event.steps & state.done]
            ended = [event for event in self._ends[step] if event.steps & done == event.steps]
            allocated = sum([event.size for event in started])
            growth = allocated - sum([event.size for event in ended])
            peak = state.live + allocated + self._rise(step, done, started, ended)
            choice = peak, _PartialOrder(done, state.live + growth, step, state, ready)
            if growth <= 0 and peak <= self.level:
                # Running it now raises no later peak, so nothing else need be tried.
                return [choice]
            choices.append(choice)
        return choices

    def _rise(self, step: int, done: int, started: list[_BlockEvent], ended: list[_BlockEvent]) -> int:
        """Return how far the peak of `step` is above the bytes that it finds live or allocates.

        Running in place can make this negative.
        """
        scratch = self._problem.scratch[step]
        if self._backwards:  # the last user of an input is the first to be met
            overwritten = [event for event in self._overwrites[step] if event.steps & done == 1 << step]
        else:
            overwritten = [event for event in self._overwrites[step] if event.steps & done == event.steps]
        if len(scratch) == 1:
            return scratch[0] - max([event.size for event in overwritten], default=0)
        key = step, tuple(started), tuple(ended)
        if key not in self._rises:
            live = np.array(scratch, np.int64)
            saved = np.zeros(len(scratch), np.int64)
            for event in started:
                live[: event.moment] -= event.size
            for event in ended:
                live[event.moment + 1 :] -= event.size
            for event in overwritten:
                saved[event.moment] = max(saved[event.moment], event.size)
            self._rises[key] = int((live - saved).max())
        return self._rises[key]


def _mask(steps: Iterable[int]) -> int:
    return sum(1 << step for step in steps)


def _order_of(state: _PartialOrder) -> list[int]:
    order = []
    while state.previous is not None:
        order.append(state.step)
        state = state.previous
    return order[::-1]
