"""Goes back from a failure to the latest decision that had a part in it."""

from pyanalyzer.packing.exact.nogoods import store_nogood
from pyanalyzer.packing.exact.placement import raise_low
from pyanalyzer.packing.exact.state import (
    PLACED,
    PUSHED_UP,
    REASONS_END,
    TRAIL_END,
    UNPLACED,
    WORK,
    SolverState,
)
from pyanalyzer.packing.kernels import NEVER, kernel

# In a reason, in place of an offset: the buffer that was deferred must lie above one of these.
_CULPRIT = -1


@kernel
def backjump(state: SolverState) -> bool:
    """Undo changes until the current nogood no longer applies, and defer the buffer that is to blame.

    Return False if the nogood applies with nothing decided, so that there is no packing.
    """
    trail, current = state.trail, state.nogoods.current
    is_derived, culprit, harmful_top, lowest_top = False, -1, 0, NEVER
    while state.counts[TRAIL_END]:
        state.counts[TRAIL_END] -= 1
        at = state.counts[TRAIL_END]
        buffer, cause = trail.buffer[at], trail.cause[at]
        state.low[buffer] = trail.old_low[at]
        state.queue.is_moved[buffer] = 1
        mattered = current[buffer] > state.low[buffer]
        needed = min(current[buffer], trail.asked[at])
        if cause == PUSHED_UP:
            if mattered:
                culprit, harmful_top = buffer, max(harmful_top, needed)
                lowest_top = min(lowest_top, state.low[buffer] + state.rectangles.size[buffer])
        elif cause == PLACED:
            state.is_placed[buffer] = 0
            state.counts[UNPLACED] += 1
            if culprit >= 0:
                if is_derived:
                    store_nogood(state, culprit)
                _defer(state, buffer, harmful_top, lowest_top)
                return True
        else:
            if mattered:
                _replace_by_reason(state, buffer, needed, cause)
                is_derived = True
            state.counts[REASONS_END] = cause
    return False


@kernel
def _defer(state: SolverState, buffer: int, harmful_top: int, lowest_top: int) -> None:
    """Raise `buffer` to the lowest top of the culprits, which are the buffers that it had pushed up.

    With all of them above it the nogood would apply, so one of them must lie below it.
    """
    current, reasons = state.nogoods.current, state.trail.reasons
    current[buffer] = max(current[buffer], harmful_top - state.rectangles.size[buffer])
    start = end = state.counts[REASONS_END]
    for other in range(state.limits.free):
        if current[other] > 0:
            reasons[end] = other
            reasons[end + 1] = _CULPRIT if current[other] > state.low[other] else current[other]
            current[other] = 0
            end += 2
    state.counts[REASONS_END] = end
    state.counts[WORK] += 4 * state.limits.free
    raise_low(state, buffer, lowest_top, start)


@kernel
def _replace_by_reason(state: SolverState, buffer: int, needed: int, start: int) -> None:
    """Restate "`buffer` is at `needed` or above", in the current nogood, as the lows that forced it there."""
    current, reasons = state.nogoods.current, state.trail.reasons
    current[buffer] = 0
    for at in range(start, state.counts[REASONS_END], 2):
        other, offset = reasons[at], reasons[at + 1]
        if offset == _CULPRIT:
            offset = needed - state.rectangles.size[other]
        current[other] = max(current[other], offset)
