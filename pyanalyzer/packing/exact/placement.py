"""Places buffers, raises the lows of the others, and notices when what is left cannot fit."""

import numpy as np

from pyanalyzer.packing.exact.state import PLACED, PUSHED_UP, QUEUED, TRAIL_END, UNPLACED, WORK, SolverState
from pyanalyzer.packing.kernels import NEVER, kernel, round_up


@kernel
def lowest_admissible(state: SolverState, buffer: int, offset: int) -> int:
    """Return the lowest offset, from `offset` on, that is aligned and clear of fixed buffers."""
    rectangles, limits = state.rectangles, state.limits
    offset = round_up(offset, rectangles.alignment[buffer])
    for at in range(limits.obstacles_from[buffer], limits.obstacles_from[buffer + 1]):
        other = limits.obstacles[at]
        if rectangles.fixed[other] - rectangles.size[buffer] >= offset:
            break
        if rectangles.fixed[other] + rectangles.size[other] > offset:
            offset = round_up(rectangles.fixed[other] + rectangles.size[other], rectangles.alignment[buffer])
    return offset


@kernel
def raise_low(state: SolverState, buffer: int, offset: int, cause: int) -> None:
    """Raise the low of `buffer` to `offset` or above, and record that on the trail."""
    trail, at = state.trail, state.counts[TRAIL_END]
    trail.buffer[at], trail.old_low[at] = buffer, state.low[buffer]
    trail.asked[at], trail.cause[at] = offset, cause
    state.counts[TRAIL_END] = at + 1
    state.low[buffer] = lowest_admissible(state, buffer, offset)
    state.queue.is_moved[buffer] = 1


@kernel
def place(state: SolverState, buffer: int) -> None:
    """Place a buffer at its low, and push up the unplaced buffers that it overlaps."""
    first, stop = state.rectangles.first, state.rectangles.stop
    raise_low(state, buffer, state.low[buffer], PLACED)
    state.is_placed[buffer] = 1
    state.counts[UNPLACED] -= 1
    top = state.low[buffer] + state.rectangles.size[buffer]
    for at in range(state.counts[QUEUED] - 1, -1, -1):
        other = state.queue.order[at]
        if state.low[other] >= top:
            break
        overlaps = first[other] < stop[buffer] and first[buffer] < stop[other]
        if overlaps and other != buffer and other < state.limits.free:
            raise_low(state, other, top, PUSHED_UP)


@kernel
def requeue(state: SolverState) -> None:
    """Sort the few buffers whose lows have changed, and merge them back into the queue."""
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
def has_room(state: SolverState) -> bool:
    """Say whether, in each clique and at each height, the buffers that cannot go lower fit above it.

    If they do, the profile is brought up to date. If not, the current nogood is set.
    """
    rectangles, limits = state.rectangles, state.limits
    floor, load, total = state.profile.floor, state.profile.load, state.profile.total
    for clique in range(len(total)):
        total[clique], floor[clique] = limits.unusable[clique], NEVER
    work = 3 * len(total)
    for at in range(state.counts[QUEUED]):
        buffer = state.queue.order[at]
        low, size, most = state.low[buffer], rectangles.size[buffer], 0
        # Unsigned indices need no check for wrapping, so these loops are vectorised.
        first, stop = np.uint64(rectangles.first[buffer]), np.uint64(rectangles.stop[buffer])
        work += 10 + (rectangles.stop[buffer] - rectangles.first[buffer]) // 4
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
def _explain_overflow(state: SolverState, last: int, load: int) -> None:
    """Set the nogood for a clique on which the queue, up to index `last`, puts too high a `load`.

    One of those buffers must start low enough for all of them to fit.
    """
    rectangles, order = state.rectangles, state.queue.order
    clique = rectangles.first[order[last]]
    while state.profile.total[clique] != load:
        clique += 1
    state.profile.failures[clique] += 1
    for at in range(last + 1):
        buffer = order[at]
        if rectangles.first[buffer] <= clique < rectangles.stop[buffer] and buffer < state.limits.free:
            state.nogoods.current[buffer] = max(0, state.limits.ceiling - load + 1)
