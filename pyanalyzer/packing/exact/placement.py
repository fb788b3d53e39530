"""Raising lows, and noticing when what is left cannot fit."""

import numpy as np

from pyanalyzer.packing.exact.state import COVERED, QUEUED, RESTED, TRAIL_END, UNPLACED, WORK, State
from pyanalyzer.packing.kernels import NEVER, kernel, round_up


@kernel
def admissible(state: State, buffer: int, offset: int) -> int:
    """The lowest offset from this one on that is aligned and clear of fixed buffers."""
    pieces, limits = state.pieces, state.limits
    offset = round_up(offset, pieces.alignment[buffer])
    for at in range(limits.obstacles_from[buffer], limits.obstacles_from[buffer + 1]):
        other = limits.obstacles[at]
        if pieces.fixed[other] - pieces.size[buffer] >= offset:
            break
        if pieces.fixed[other] + pieces.size[other] > offset:
            offset = round_up(pieces.fixed[other] + pieces.size[other], pieces.alignment[buffer])
    return offset


@kernel
def lift(state: State, buffer: int, offset: int, cause: int) -> None:
    trail, at = state.trail, state.counts[TRAIL_END]
    trail.buffer[at], trail.old_low[at] = buffer, state.low[buffer]
    trail.asked[at], trail.cause[at] = offset, cause
    state.counts[TRAIL_END] = at + 1
    state.low[buffer] = admissible(state, buffer, offset)
    state.queue.is_moved[buffer] = 1


@kernel
def rest(state: State, buffer: int) -> None:
    """Places a buffer that no waiting neighbour could fit under."""
    first, stop = state.pieces.first, state.pieces.stop
    lift(state, buffer, state.low[buffer], RESTED)
    state.is_placed[buffer] = 1
    state.counts[UNPLACED] -= 1
    top = state.low[buffer] + state.pieces.size[buffer]
    for at in range(state.counts[QUEUED] - 1, -1, -1):
        other = state.queue.order[at]
        if state.low[other] >= top:
            break
        overlaps = first[other] < stop[buffer] and first[buffer] < stop[other]
        if overlaps and other != buffer and other < state.limits.free:
            lift(state, other, top, COVERED)


@kernel
def requeue(state: State) -> None:
    """Sorts the few buffers that moved, and merges them back among the others."""
    order, is_moved, scratch = state.queue
    low, kept, moved = state.low, 0, 0
    for at in range(state.counts[QUEUED]):
        order[kept] = order[at]
        kept += 1 - is_moved[order[at]]
    for buffer in range(len(low)):
        if is_moved[buffer] and not state.is_placed[buffer]:
            at = moved
            while at and low[scratch[at - 1]] < low[buffer]:
                scratch[at] = scratch[at - 1]
                at -= 1
            scratch[at] = buffer
            moved += 1
        is_moved[buffer] = 0
    state.counts[QUEUED] = kept + moved
    state.counts[WORK] += 200 + 4 * len(low) + 20 * moved
    while moved:
        if kept and low[order[kept - 1]] < low[scratch[moved - 1]]:
            kept -= 1
            order[kept + moved] = order[kept]
        else:
            moved -= 1
            order[kept + moved] = scratch[moved]


@kernel
def has_room(state: State) -> bool:
    """Whether, in each clique and at each height, the buffers that cannot go lower fit above it.

    Brings the profile up to date if so, and otherwise sets the current nogood.
    """
    pieces, limits = state.pieces, state.limits
    floor, load, total = state.profile.floor, state.profile.load, state.profile.total
    for clique in range(len(total)):
        total[clique], floor[clique] = limits.unusable[clique], NEVER
    work = 3 * len(total)
    for at in range(state.counts[QUEUED]):
        buffer = state.queue.order[at]
        low, size, most = state.low[buffer], pieces.size[buffer], 0
        # Unsigned indices need no check for wrapping, so these loops are vectorised.
        first, stop = np.uint64(pieces.first[buffer]), np.uint64(pieces.stop[buffer])
        work += 10 + (pieces.stop[buffer] - pieces.first[buffer]) // 4
        if buffer >= limits.free:
            for inside in range(first, stop):
                total[inside] += size
            continue
        for inside in range(first, stop):
            above = total[inside] + size
            total[inside], load[inside], floor[inside] = above, above, low
            most = max(most, above)
        if most > limits.ceiling - low:
            state.counts[WORK] += work
            _explain_overflow(state, at, most)
            return False
    state.counts[WORK] += work
    return True


@kernel
def _explain_overflow(state: State, last: int, load: int) -> None:
    """The queue up to `last` puts `load` on one clique, so one of those buffers must start low enough."""
    pieces, order = state.pieces, state.queue.order
    clique = pieces.first[order[last]]
    while state.profile.total[clique] != load:
        clique += 1
    state.profile.failures[clique] += 1
    for at in range(last + 1):
        buffer = order[at]
        if pieces.first[buffer] <= clique < pieces.stop[buffer] and buffer < state.limits.free:
            state.nogoods.current[buffer] = max(0, state.limits.ceiling - load + 1)
