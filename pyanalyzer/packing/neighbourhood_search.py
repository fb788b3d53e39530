"""What follows the opening: several ways to a smaller arena, which share the work."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from pyanalyzer.packing import windows
from pyanalyzer.packing.exact.solver import ExactSolver, Outcome
from pyanalyzer.packing.exact.state import overlapping_pairs
from pyanalyzer.packing.greedy import Greedy
from pyanalyzer.packing.incumbent import Incumbent
from pyanalyzer.packing.kernels import Runner, Steps
from pyanalyzer.packing.layout import Pieces

SEED = 0

_TURN_WORK = 10_000_000
_MOST_BUFFERS, _MOST_PAIRS = 5_000, 1_000_000  # in one exact search
_FEWEST_FOR_WINDOWS = 300
_WINDOW_SIZES = (40, 160, 320, 640, 1280)
_FINEST_STEP = 64  # parts of the gap between the arena and the goal


def improve(best: Incumbent, greedy: Greedy, runner: Runner) -> Steps:
    """Never ends. Each turn goes to the way that has had the least of its share of the work."""
    chance = random.Random(SEED)
    ways = [
        _Way(_at_goal(best, runner, chance), least_share=1),
        _Way(greedy.turns(chance), least_share=1 / 8),
        _Way(_descending(best, runner, chance), least_share=1 / 2),
        _Way(_in_windows(best, runner, chance), least_share=1 / 8),
    ]
    while True:
        way = min(ways, key=lambda way: way.charged)
        before, cost = best.gains, 0
        for work in next(way.turns):
            cost += work
            yield work
        way.charge(cost, best.gains > before)


@dataclass
class _Way:
    """Its share shrinks while it gains nothing."""

    turns: Iterator[Steps]
    least_share: float
    charged: float = 0
    fruitless_turns: int = 0

    def charge(self, work: int, has_gained: bool) -> None:
        self.fruitless_turns = 0 if has_gained else self.fruitless_turns + 1
        share = max(self.least_share, 8 / (8 + self.fruitless_turns))
        # A way that has nothing to do just now must not be asked again at once.
        self.charged += (work or _TURN_WORK) / share


def _is_tractable(pieces: Pieces) -> bool:
    return len(pieces.size) <= _MOST_BUFFERS and overlapping_pairs(pieces) <= _MOST_PAIRS


class _Repacking:
    """Exact search for one arena, on one component after another, highest first."""

    def __init__(self, best: Incumbent, arena: int, runner: Runner, chance: random.Random) -> None:
        self.arena, self.spent = arena, 0
        self._best, self._runner, self._chance = best, runner, chance
        self._solver: ExactSolver | None = None
        self._component = slice(0)

    @property
    def is_open(self) -> bool:
        return self._best.bound <= self.arena < self._best.arena

    def turn(self) -> Steps:
        best = self._best
        if self._solver is None or best.top_of(self._component) <= self.arena:
            self._component = best.highest_component()
            self._solver = self._solver_for(self._component)
        if self._solver is None:
            return
        for work in self._solver.advance(_TURN_WORK):
            if self._solver.outcome is Outcome.PACKED:
                best.offer_part(self._component, self._solver.offsets())
                work += 10 * len(best.offsets)
            elif self._solver.outcome is Outcome.IMPOSSIBLE:
                best.rule_out(self.arena)
            self.spent += work
            yield work

    def _solver_for(self, component: slice) -> ExactSolver | None:
        layout = self._best.layout
        pieces = layout.pieces.select(component)
        if not _is_tractable(pieces):
            return None
        pieces = pieces._replace(first=pieces.first - pieces.first[0], stop=pieces.stop - pieces.first[0])
        return ExactSolver(pieces, layout.highest_offsets(self.arena)[component], self._runner, self._chance)


def _at_goal(best: Incumbent, runner: Runner, chance: random.Random) -> Iterator[Steps]:
    """The goal is often within reach, and a tight ceiling prunes the most."""
    while True:
        attempt = _Repacking(best, best.goal, runner, chance)
        while attempt.is_open:
            yield attempt.turn()


def _part_way(best: Incumbent, parts: int) -> int:
    return best.arena - max(1, (best.arena - best.goal) // parts)


def _descending(best: Incumbent, runner: Runner, chance: random.Random) -> Iterator[Steps]:
    """Aims halfway to the goal, less far after each failure, and then starts over with more patience."""
    parts, patience = 2, 4 * _TURN_WORK
    while True:
        attempt = _Repacking(best, _part_way(best, parts), runner, chance)
        while attempt.is_open and attempt.spent < patience:
            yield attempt.turn()
        if attempt.is_open:
            parts, patience = (2 * parts, patience) if parts < _FINEST_STEP else (2, 2 * patience)


def _in_windows(best: Incumbent, runner: Runner, chance: random.Random) -> Iterator[Steps]:
    while True:
        yield _lower_peak(best, runner, chance)


def _lower_peak(best: Incumbent, runner: Runner, chance: random.Random) -> Steps:
    layout, component = best.layout, best.highest_component()
    if component.stop - component.start < _FEWEST_FOR_WINDOWS:
        return
    tops = layout.tops(best.offsets)
    peak = chance.choice((tops == best.arena).nonzero()[0].tolist())
    highest = layout.highest_offsets(_part_way(best, chance.choice((1, 2, 4, 16))))
    count = chance.choice(_WINDOW_SIZES)
    window = windows.around(peak, count, layout.pieces, best.offsets, highest, chance)
    yield 200_000 + 25 * len(tops) + 100 * len(window.highest)
    if not _is_tractable(window.pieces):
        return
    solver = ExactSolver(window.pieces, window.highest, runner, chance)
    for work in solver.advance(100 * count * len(window.highest)):
        if solver.outcome is Outcome.PACKED:
            best.offer_part(window.rows, solver.offsets()[: len(window.rows)])
        yield work
