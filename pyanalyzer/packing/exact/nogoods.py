"""Stores nogoods, and notices when one applies. Each watches one of its buffers that is still too low."""

from pyanalyzer.packing.exact.state import NOGOODS_END, WORK, SolverState
from pyanalyzer.packing.kernels import kernel

# A stored nogood is this header, then pairs of a buffer and an offset.
_NEXT, _WATCHED_OFFSET, _END, _PAIRS = range(4)


@kernel
def _watch(state: SolverState, nogood: int, buffer: int, offset: int) -> None:
    """Have a stored nogood looked at again once `buffer` has risen to `offset`."""
    _, watching, store = state.nogoods
    store[nogood + _NEXT], store[nogood + _WATCHED_OFFSET] = watching[buffer], offset
    watching[buffer] = nogood


@kernel
def store_nogood(state: SolverState, watched: int) -> None:
    """Store the current nogood. A full store is emptied first, since old nogoods seldom apply again."""
    current, watching, store = state.nogoods
    nogood = state.counts[NOGOODS_END]
    if nogood + _PAIRS + 2 * len(current) > len(store):
        nogood = 0
        for buffer in range(len(watching)):
            watching[buffer] = -1
    end = nogood + _PAIRS
    for buffer in range(state.limits.free):
        if current[buffer] > 0:
            store[end], store[end + 1] = buffer, current[buffer]
            end += 2
    store[nogood + _END] = state.counts[NOGOODS_END] = end
    _watch(state, nogood, watched, current[watched])


@kernel
def may_rise(state: SolverState, buffer: int) -> bool:
    """Say whether the buffer's new low is allowed. If it is not, set the current nogood."""
    current, watching, store = state.nogoods
    if state.low[buffer] > state.limits.highest[buffer]:
        current[buffer] = state.limits.highest[buffer] + 1
        state.profile.failures[state.rectangles.first[buffer]] += 1
        return False
    previous, nogood, work = -1, watching[buffer], 0
    while nogood >= 0:
        following, end = store[nogood + _NEXT], store[nogood + _END]
        work += 8
        if state.low[buffer] < store[nogood + _WATCHED_OFFSET]:
            previous, nogood = nogood, following
            continue
        at = nogood + _PAIRS
        while at < end and state.low[store[at]] >= store[at + 1]:
            at += 2
        work += at - nogood
        if at == end:
            for at in range(nogood + _PAIRS, end, 2):
                current[store[at]] = store[at + 1]
            break
        if previous < 0:
            watching[buffer] = following
        else:
            store[previous + _NEXT] = following
        _watch(state, nogood, store[at], store[at + 1])
        nogood = following
    state.counts[WORK] += work
    return bool(nogood < 0)
