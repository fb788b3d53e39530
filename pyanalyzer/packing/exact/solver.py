"""The search loop, with restarts."""

import random
from enum import IntEnum

import numpy as np

from pyanalyzer.packing.exact.backjumping import backjump
from pyanalyzer.packing.exact.branching import choose
from pyanalyzer.packing.exact.nogoods import may_rise
from pyanalyzer.packing.exact.placement import admissible, has_room, requeue, rest
from pyanalyzer.packing.exact.state import (
    FAILURES_LEFT,
    QUEUED,
    REASONS_END,
    TRAIL_END,
    UNPLACED,
    WORK,
    State,
    new_state,
)
from pyanalyzer.packing.kernels import STEP_WORK, Runner, Steps, kernel
from pyanalyzer.packing.layout import Pieces
from pyanalyzer.packing.orders import log_scale, noise
from pyanalyzer.packing.problem import FREE, Ints

_FAILURES_PER_RUN = 100
_RESTART_WORK = 30_000
_SETUP_WORK = 200_000
_SMALL = 40  # buffers; such a problem is often settled in plain Python before numba would have loaded
_SMALL_STEP_WORK = 50_000


class Outcome(IntEnum):
    OPEN = 0
    PACKED = 1
    IMPOSSIBLE = 2


@kernel
def _restart(state: State) -> bool:
    """Takes back every decision. False if some buffer has no place at all."""
    counts, free = state.counts, state.limits.free
    counts[QUEUED] = counts[TRAIL_END] = counts[REASONS_END] = 0
    counts[UNPLACED] = free
    for buffer in range(len(state.low)):
        state.low[buffer] = admissible(state, buffer, 0) if buffer < free else state.pieces.fixed[buffer]
        state.is_placed[buffer] = state.nogoods.current[buffer] = 0
        state.queue.is_moved[buffer] = 1
        if buffer < free and state.low[buffer] > state.limits.highest[buffer]:
            return False
    return True


@kernel
def _is_consistent(state: State, changes_from: int) -> bool:
    for at in range(changes_from, state.counts[TRAIL_END]):
        if not may_rise(state, state.trail.buffer[at]):
            return False
    requeue(state)
    return has_room(state)


@kernel
def _is_out_of_memory(state: State) -> bool:
    spare_changes = len(state.trail.buffer) - state.counts[TRAIL_END]
    spare_words = len(state.trail.reasons) - state.counts[REASONS_END]
    return bool(min(spare_changes, spare_words // 2) <= len(state.low))


def _search(state: State, restart: bool, work: int) -> int:
    """Goes on until there is an outcome, the work is done, or no failures are left to this run."""
    counts = state.counts
    if restart and not _restart(state):
        return Outcome.IMPOSSIBLE.value
    changes_from = counts[TRAIL_END]
    while counts[FAILURES_LEFT]:
        if _is_out_of_memory(state):
            counts[FAILURES_LEFT] = 0
        elif not _is_consistent(state, changes_from):
            if not backjump(state):
                return Outcome.IMPOSSIBLE.value
            counts[FAILURES_LEFT] -= 1
            changes_from = counts[TRAIL_END] - 1
        elif not counts[UNPLACED]:
            return Outcome.PACKED.value
        elif counts[WORK] >= work:
            break
        else:
            changes_from = counts[TRAIL_END]
            rest(state, choose(state))
    return Outcome.OPEN.value


def _luby(run: int) -> int:
    """1, 1, 2, 1, 1, 2, 4..."""
    while run & (run + 1):
        run -= (1 << (run.bit_length() - 1)) - 1
    return (run + 1) // 2


class ExactSolver:
    """Looks for offsets of the free pieces that are no higher than `highest`."""

    def __init__(self, pieces: Pieces, highest: Ints, runner: Runner, chance: random.Random) -> None:
        self.outcome = Outcome.OPEN
        self._rows = np.argsort(pieces.fixed, kind="stable")
        pieces = pieces.select(self._rows)
        self._state = new_state(pieces, np.where(pieces.fixed == FREE, highest[self._rows], pieces.fixed))
        self._width, self._size = log_scale(pieces.stop - pieces.first), log_scale(pieces.size)
        self._runner, self._chance, self._runs = runner, chance, 0

    def offsets(self) -> Ints:
        offsets = np.empty_like(self._rows)
        offsets[self._rows] = self._state.low
        return offsets

    def advance(self, work: int) -> Steps:
        """Searches for about this much work more, or until there is an outcome."""
        state = self._state
        while work > 0 and self.outcome is Outcome.OPEN:
            restart = not state.counts[FAILURES_LEFT]
            overhead = self._begin_run() if restart else 0
            is_small = len(self._rows) <= _SMALL and self._runs <= 2
            step = min(work, _SMALL_STEP_WORK if is_small else STEP_WORK)
            run = self._runner.run_small if is_small else self._runner.run
            state.counts[WORK] = 0
            self.outcome = Outcome(run(_search, state, restart, step))
            done = overhead + int(state.counts[WORK])
            work -= done
            yield done

    def _begin_run(self) -> int:
        """Runs take turns to prefer wide buffers, large sizes and large areas. Returns its own work."""
        self._runs += 1
        state, width, size = self._state, self._width, self._size
        preference = (width + size, width, size)[self._runs % 3]
        # Every other run cares less for a snug fit, which misleads on some problems.
        state.appeal[:] = (preference + noise(self._chance, len(size))) * (1 if self._runs % 2 else 4)
        state.counts[FAILURES_LEFT] = max(_FAILURES_PER_RUN, state.limits.free // 2) * _luby(self._runs)
        return _SETUP_WORK if self._runs == 1 else _RESTART_WORK
