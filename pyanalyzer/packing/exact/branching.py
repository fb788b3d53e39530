"""Which buffer to rest next. Only a valley of the floor is safe: nothing can go under what rests there."""

from pyanalyzer.packing.exact.state import QUEUED, State
from pyanalyzer.packing.kernels import NEVER, kernel

_LEAST_SLACK = 0.005  # of the ceiling, so that failures still tell full cliques apart
_TOUCHES_WALL = 3.0
_LEVEL_WITH_WALL = 2.0


@kernel
def _count_choices(state: State) -> None:
    floor, choices = state.profile.floor, state.profile.choices
    for clique in range(len(choices)):
        choices[clique] = 0
    for at in range(state.counts[QUEUED]):
        buffer = state.queue.order[at]
        first, stop = state.pieces.first[buffer], state.pieces.stop[buffer]
        if state.low[buffer] == floor[first] and state.low[buffer] == floor[stop - 1]:
            choices[first] += 1
            choices[stop] -= 1
    for clique in range(len(floor)):
        choices[clique + 1] += choices[clique]


@kernel
def _hardest_clique(state: State) -> int:
    """The one in a valley with the most failures, the least slack and the fewest choices."""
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
def _snugness(state: State, buffer: int, beside: int) -> float:
    floor, low = state.profile.floor, state.low[buffer]
    wall = floor[beside] if 0 <= beside < len(floor) else NEVER
    if wall == low + state.pieces.size[buffer]:
        return _TOUCHES_WALL + _LEVEL_WITH_WALL
    return _TOUCHES_WALL if wall > low else 0.0


@kernel
def choose(state: State) -> int:
    _count_choices(state)
    clique = _hardest_clique(state)
    floor = state.profile.floor[clique]
    best, most = -1, 0.0
    for at in range(state.counts[QUEUED] - 1, -1, -1):
        buffer = state.queue.order[at]
        if state.low[buffer] > floor:
            break
        first, stop = state.pieces.first[buffer], state.pieces.stop[buffer]
        if first <= clique < stop and buffer < state.limits.free:
            appeal = (
                state.appeal[buffer] + _snugness(state, buffer, first - 1) + _snugness(state, buffer, stop)
            )
            if best < 0 or appeal > most:
                best, most = buffer, appeal
    return best
