"""Chooses the buffer to place next.

The floor of a clique is the lowest low in it. Only a valley of the floor is safe, since nothing can go under
a buffer that is placed there.
"""

from pyanalyzer.packing.exact.state import QUEUED, SolverState
from pyanalyzer.packing.kernels import NEVER, kernel

_LEAST_SLACK = 0.005  # of the ceiling, so that failures still tell full cliques apart
_TOUCHES_WALL = 3.0
_LEVEL_WITH_WALL = 2.0


@kernel
def _count_choices(state: SolverState) -> None:
    """Count, for each clique, the buffers that could be placed on its floor."""
    floor, choices = state.profile.floor, state.profile.choices
    for clique in range(len(choices)):
        choices[clique] = 0
    for at in range(state.counts[QUEUED]):
        buffer = state.queue.order[at]
        first, stop = state.rectangles.first[buffer], state.rectangles.stop[buffer]
        if state.low[buffer] == floor[first] and state.low[buffer] == floor[stop - 1]:
            choices[first] += 1
            choices[stop] -= 1
    for clique in range(len(floor)):
        choices[clique + 1] += choices[clique]


@kernel
def _hardest_clique(state: SolverState) -> int:
    """Find the clique in a valley that has the most failures, the least slack and the fewest choices."""
    floor, load, _, choices, failures = state.profile
    ceiling = state.limits.ceiling
    hardest, most, first = -1, -1.0, 0
    while first < len(floor):
        height, stop = floor[first], first + 1
        while stop < len(floor) and floor[stop] == height:
            stop += 1
        left = floor[first - 1] if first else NEVER
        right = floor[stop] if stop < len(floor) else NEVER
        if height < min(left, right):
            for clique in range(first, stop):
                slack = ceiling - height - load[clique] + ceiling * _LEAST_SLACK
                hardness = (failures[clique] + 1) / (slack * choices[clique])
                if hardness > most:
                    hardest, most = clique, hardness
        first = stop
    return hardest


@kernel
def _fit_bonus(state: SolverState, buffer: int, beside: int) -> float:
    """Score how well `buffer` fits against the wall that the floor of the clique `beside` makes."""
    floor, low = state.profile.floor, state.low[buffer]
    wall = floor[beside] if 0 <= beside < len(floor) else NEVER
    if wall == low + state.rectangles.size[buffer]:
        return _TOUCHES_WALL + _LEVEL_WITH_WALL
    return _TOUCHES_WALL if wall > low else 0.0


@kernel
def choose_buffer(state: SolverState) -> int:
    """Return the buffer with the best priority and fit among those on the hardest clique's floor."""
    _count_choices(state)
    clique = _hardest_clique(state)
    floor = state.profile.floor[clique]
    best, most = -1, 0.0
    for at in range(state.counts[QUEUED] - 1, -1, -1):
        buffer = state.queue.order[at]
        if state.low[buffer] > floor:
            break
        first, stop = state.rectangles.first[buffer], state.rectangles.stop[buffer]
        if first <= clique < stop and buffer < state.limits.free:
            priority = (
                state.priority[buffer]
                + _fit_bonus(state, buffer, first - 1)
                + _fit_bonus(state, buffer, stop)
            )
            if best < 0 or priority > most:
                best, most = buffer, priority
    return best
