"""The order with the lowest peak, by a search over the sets of steps that can have run."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.memory.order_problem import OrderProblem
from pyanalyzer.packing.kernels import Steps

_WORK_PER_TURN = 2_000


class _State(NamedTuple):
    """A run so far. Sets of steps are bit masks."""

    done: int
    held: int
    """The bytes that are live between its last step and the next."""
    step: int
    """Its last step."""
    before: _State | None
    ready_before: tuple[int, ...]
    """The steps that were ready when its last step was chosen."""


class _Use(NamedTuple):
    """A step starts or ends a block at `moment`, and `steps` are all that do so."""

    steps: int
    size: int
    moment: int


class ExactOrder:
    """Explores every run that stays within `level` bytes, and raises the level only when none gets through.

    So a level above `floor` is a proof that no order has a lower peak. The search ends with an `order` that
    stays within the level, or with the level at `ceiling`.

    It is quickest when it meets the hard place early, so it can also go `backwards` from the last step.
    """

    def __init__(self, problem: OrderProblem, floor: int, ceiling: int, backwards: bool = False) -> None:
        self._backwards = backwards
        if backwards:
            problem = problem.mirrored()
        self.level, self.order = floor, list[int]()
        self._problem, self._ceiling = problem, ceiling
        self._needs = list(map(_mask, problem.earlier))
        self._starts: list[list[_Use]] = [[] for _ in problem.earlier]
        self._ends: list[list[_Use]] = [[] for _ in problem.earlier]
        self._overwrites: list[list[_Use]] = [[] for _ in problem.earlier]
        for size, starts, ends in problem.blocks:
            for moments, uses in ((starts, self._starts), (ends, self._ends)):
                steps = _mask(moments)
                for step, moment in moments.items():
                    uses[step].append(_Use(steps, size, moment))
        for step, moment, saved, input, _ in problem.overwrites:
            users = problem.blocks[input].starts if backwards else problem.blocks[input].ends
            self._overwrites[step].append(_Use(_mask(users), saved, moment))
        self._rises: dict[tuple[int, tuple[_Use, ...], tuple[_Use, ...]], int] = {}
        self._work = 3 * len(problem)
        self._choice_work = 1 + len(problem) // 512  # long masks take more time and memory

    def steps(self) -> Steps:
        problem, serial = self._problem, count()
        held = problem.resident + sum(block.size for block in problem.blocks if not block.starts)
        first = tuple(step for step, sources in enumerate(problem.earlier) if not sources)
        within, seen = [_State(0, held, -1, None, first)], set[int]()
        above: list[tuple[int, int, _State]] = []
        while within or above:
            if not within:
                self.level, _, state = heapq.heappop(above)
                within.append(state)
            state = within.pop()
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
                    within.append(following)
                elif peak < self._ceiling:
                    heapq.heappush(above, (peak, -next(serial), following))
            if self._work >= _WORK_PER_TURN:
                yield self._work
                self._work = 0
        else:
            self.level = self._ceiling
        yield self._work

    def _ready(self, state: _State) -> tuple[int, ...]:
        if state.before is None:
            return state.ready_before
        needs, done = self._needs, state.done
        ready = [each for each in self._problem.later[state.step] if needs[each] & done == needs[each]]
        ready += state.ready_before
        ready.remove(state.step)
        return tuple(sorted(ready))

    def _choices(self, state: _State, ready: tuple[int, ...]) -> list[tuple[int, _State]]:
        """The steps worth running next: the peak during each, and the state after it."""
        choices = []
        self._work += 2
        for step in ready:
            self._work += self._choice_work
            done = state.done | 1 << step
            started = [use for use in self._starts[step] if not use.steps & state.done]
            ended = [use for use in self._ends[step] if use.steps & done == use.steps]
            new = sum([use.size for use in started])
            growth = new - sum([use.size for use in ended])
            peak = state.held + new + self._rise(step, done, started, ended)
            choice = peak, _State(done, state.held + growth, step, state, ready)
            if growth <= 0 and peak <= self.level:
                # Running it now raises no later peak, so nothing else need be tried.
                return [choice]
            choices.append(choice)
        return choices

    def _rise(self, step: int, done: int, started: list[_Use], ended: list[_Use]) -> int:
        """How far the peak of `step` is above the bytes that it finds or starts. It can be below them."""
        scratch = self._problem.scratch[step]
        if self._backwards:
            overwritten = [use for use in self._overwrites[step] if use.steps & done == 1 << step]
        else:
            overwritten = [use for use in self._overwrites[step] if use.steps & done == use.steps]
        if len(scratch) == 1:
            return scratch[0] - max([use.size for use in overwritten], default=0)
        key = step, tuple(started), tuple(ended)
        if key not in self._rises:
            live, saved = np.array(scratch, np.int64), np.zeros(len(scratch), np.int64)
            for use in started:
                live[: use.moment] -= use.size
            for use in ended:
                live[use.moment + 1 :] -= use.size
            for use in overwritten:
                saved[use.moment] = max(saved[use.moment], use.size)
            self._rises[key] = int((live - saved).max())
        return self._rises[key]


def _mask(steps: Iterable[int]) -> int:
    return sum(1 << step for step in steps)


def _order_of(state: _State) -> list[int]:
    order = []
    while state.before is not None:
        order.append(state.step)
        state = state.before
    return order[::-1]
