"""Going back from a failure to the latest decision that had a part in it."""

from pyanalyzer.packing.exact.nogoods import remember
from pyanalyzer.packing.exact.placement import lift
from pyanalyzer.packing.exact.state import COVERED, REASONS_END, RESTED, TRAIL_END, UNPLACED, WORK, State
from pyanalyzer.packing.kernels import NEVER, kernel

# In a reason, in place of an offset: the buffer that was put off must lie above one of these.
_CULPRIT = -1


@kernel
def backjump(state: State) -> bool:
    """Undoes changes until the current nogood no longer applies, and puts off the buffer to blame.

    False if the nogood applies with nothing decided, so that there is no packing.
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
        if cause == COVERED:
            if mattered:
                culprit, harmful_top = buffer, max(harmful_top, needed)
                lowest_top = min(lowest_top, state.low[buffer] + state.pieces.size[buffer])
        elif cause == RESTED:
            state.is_placed[buffer] = 0
            state.counts[UNPLACED] += 1
            if culprit >= 0:
                if is_derived:
                    remember(state, culprit)
                _put_off(state, buffer, harmful_top, lowest_top)
                return True
        else:
            if mattered:
                _replace_by_reason(state, buffer, needed, cause)
                is_derived = True
            state.counts[REASONS_END] = cause
    return False


@kernel
def _put_off(state: State, buffer: int, harmful_top: int, lowest_top: int) -> None:
    """With all the culprits above `buffer` the nogood would apply, so one of them lies below it."""
    current, reasons = state.nogoods.current, state.trail.reasons
    current[buffer] = max(current[buffer], harmful_top - state.pieces.size[buffer])
    start = end = state.counts[REASONS_END]
    for other in range(state.limits.free):
        if current[other] > 0:
            reasons[end] = other
            reasons[end + 1] = _CULPRIT if current[other] > state.low[other] else current[other]
            current[other] = 0
            end += 2
    state.counts[REASONS_END] = end
    state.counts[WORK] += 4 * state.limits.free
    lift(state, buffer, lowest_top, start)


@kernel
def _replace_by_reason(state: State, buffer: int, needed: int, start: int) -> None:
    """Restates "`buffer` is at `needed` or above" as the lows that forced it there."""
    current, reasons = state.nogoods.current, state.trail.reasons
    current[buffer] = 0
    for at in range(start, state.counts[REASONS_END], 2):
        other, offset = reasons[at], reasons[at + 1]
        if offset == _CULPRIT:
            offset = needed - state.pieces.size[other]
        current[other] = max(current[other], offset)
