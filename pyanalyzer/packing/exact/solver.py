"""Runs the exact search, with restarts."""

import random
from enum import IntEnum

import numpy as np

from pyanalyzer.packing.exact.backjumping import backjump
from pyanalyzer.packing.exact.branching import choose_buffer
from pyanalyzer.packing.exact.nogoods import may_rise
from pyanalyzer.packing.exact.placement import has_room, lowest_admissible, place, requeue
from pyanalyzer.packing.exact.state import (
    FAILURES_LEFT,
    QUEUED,
    REASONS_END,
    TRAIL_END,
    UNPLACED,
    WORK,
    SolverState,
    new_state,
)
from pyanalyzer.packing.kernels import STEP_WORK, kernel
from pyanalyzer.packing.orders import log_scale, noise
from pyanalyzer.packing.problem import FREE, Ints
from pyanalyzer.packing.runner import KernelRunner
from pyanalyzer.packing.scaled import Rectangles
from pyanalyzer.packing.work import Resumable

_FAILURES_PER_RUN = 100
_RESTART_WORK = 30_000
_SETUP_WORK = 200_000
_SMALL = 40  # buffers; such a problem is often settled in plain Python before numba would have loaded
_SMALL_STEP_WORK = 50_000


class SolverOutcome(IntEnum):
    """What an exact search has found out so far."""

    OPEN = 0
    PACKED = 1
    IMPOSSIBLE = 2


@kernel
def _restart(state: SolverState) -> bool:
    """Take back every decision. Return False if some buffer has no admissible offset at all."""
    counts, free = state.counts, state.limits.free
    counts[QUEUED] = counts[TRAIL_END] = counts[REASONS_END] = 0
    counts[UNPLACED] = free
    for buffer in range(len(state.low)):
        state.low[buffer] = (
            lowest_admissible(state, buffer, 0) if buffer < free else state.rectangles.fixed[buffer]
        )
        state.is_placed[buffer] = state.nogoods.current[buffer] = 0
        state.queue.is_moved[buffer] = 1
        if buffer < free and state.low[buffer] > state.limits.highest[buffer]:
            return False
    return True


@kernel
def _is_consistent(state: SolverState, changes_from: int) -> bool:
    """Say whether the changes on the trail, from `changes_from` on, leave a packing possible."""
    for at in range(changes_from, state.counts[TRAIL_END]):
        if not may_rise(state, state.trail.buffer[at]):
            return False
    requeue(state)
    return has_room(state)


@kernel
def _is_out_of_memory(state: SolverState) -> bool:
    """Say whether one more decision could overflow the trail."""
    spare_changes = len(state.trail.buffer) - state.counts[TRAIL_END]
    spare_words = len(state.trail.reasons) - state.counts[REASONS_END]
    return bool(min(spare_changes, spare_words // 2) <= len(state.low))


def _search(state: SolverState, restart: bool, work: int) -> int:
    """Search until there is an outcome, the work is done, or this run has no failures left."""
    counts = state.counts
    if restart and not _restart(state):
        return SolverOutcome.IMPOSSIBLE.value
    changes_from = counts[TRAIL_END]
    while counts[FAILURES_LEFT]:
        if _is_out_of_memory(state):
            counts[FAILURES_LEFT] = 0
        elif not _is_consistent(state, changes_from):
            if not backjump(state):
                return SolverOutcome.IMPOSSIBLE.value
            counts[FAILURES_LEFT] -= 1
            changes_from = counts[TRAIL_END] - 1
        elif not counts[UNPLACED]:
            return SolverOutcome.PACKED.value
        elif counts[WORK] >= work:
            break
        else:
            changes_from = counts[TRAIL_END]
            place(state, choose_buffer(state))
    return SolverOutcome.OPEN.value


def _luby(run: int) -> int:
    """Return a term of Luby's sequence of restart lengths: 1, 1, 2, 1, 1, 2, 4 and so on."""
    while run & (run + 1):
        run -= (1 << (run.bit_length() - 1)) - 1
    return (run + 1) // 2


class ExactSolver:
    """Looks for offsets of the free rectangles that are no higher than `highest`."""

    def __init__(
        self, rectangles: Rectangles, highest: Ints, runner: KernelRunner, rng: random.Random
    ) -> None:
        self.outcome = SolverOutcome.OPEN
        self._rows = np.argsort(rectangles.fixed, kind="stable")
        rectangles = rectangles.select(self._rows)
        self._state = new_state(
            rectangles, np.where(rectangles.fixed == FREE, highest[self._rows], rectangles.fixed)
        )
        self._width, self._size = log_scale(rectangles.stop - rectangles.first), log_scale(rectangles.size)
        self._runner, self._rng, self._runs = runner, rng, 0

    def offsets(self) -> Ints:
        """Return the offsets that were found, once the outcome is PACKED."""
        offsets = np.empty_like(self._rows)
        offsets[self._rows] = self._state.low
        return offsets

    def advance(self, work: int) -> Resumable:
        """Search for about this much more work, or until there is an outcome."""
        state = self._state
        while work > 0 and self.outcome is SolverOutcome.OPEN:
            restart = not state.counts[FAILURES_LEFT]
            overhead = self._begin_run() if restart else 0
            is_small = len(self._rows) <= _SMALL and self._runs <= 2
            step = min(work, _SMALL_STEP_WORK if is_small else STEP_WORK)
            run = self._runner.run_small if is_small else self._runner.run
            state.counts[WORK] = 0
            self.outcome = SolverOutcome(run(_search, state, restart, step))
            done = overhead + int(state.counts[WORK])
            work -= done
            yield done

    def _begin_run(self) -> int:
        """Set the priorities and the failure limit for a new run, and return the work of a restart.

        Runs take turns to prefer long lifetimes, large sizes and large areas.
        """
        self._runs += 1
        state, width, size = self._state, self._width, self._size
        preference = (width + size, width, size)[self._runs % 3]
        # Every other run cares less for a snug fit, which misleads on some problems.
        weight = 1 if self._runs % 2 else 4
        state.priority[:] = weight * (preference + noise(self._rng, len(size)))
        state.counts[FAILURES_LEFT] = max(_FAILURES_PER_RUN, state.limits.free // 2) * _luby(self._runs)
        return _SETUP_WORK if self._runs == 1 else _RESTART_WORK
