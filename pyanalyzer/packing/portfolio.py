"""Improves a greedy packing with a portfolio of four strategies, which share the work."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from pyanalyzer.packing.exact.solver import ExactSolver, SolverOutcome
from pyanalyzer.packing.exact.state import overlapping_pairs
from pyanalyzer.packing.greedy import GreedyPacker
from pyanalyzer.packing.incumbent import Incumbent
from pyanalyzer.packing.runner import KernelRunner
from pyanalyzer.packing.scaled import Rectangles
from pyanalyzer.packing.windows import window_around
from pyanalyzer.packing.work import Resumable

SEED = 0

_TURN_WORK = 10_000_000
_MOST_BUFFERS = 5_000  # in one exact search
_MOST_PAIRS = 1_000_000  # of buffers that overlap in time, in one exact search
_FEWEST_FOR_WINDOWS = 300
_WINDOW_SIZES = (40, 160, 320, 640, 1280)
_FINEST_STEP = 64  # parts of the gap between the arena and the goal


def improve(best: Incumbent, greedy: GreedyPacker, runner: KernelRunner) -> Resumable:
    """Search without end. Each turn goes to the strategy that has had the least of its share of the work."""
    rng = random.Random(SEED)
    strategies = [
        _Strategy(_aim_at_goal(best, runner, rng), least_share=1),
        _Strategy(greedy.turns(rng), least_share=1 / 8),
        _Strategy(_aim_part_way(best, runner, rng), least_share=1 / 2),
        _Strategy(_search_windows(best, runner, rng), least_share=1 / 8),
    ]
    while True:
        strategy = min(strategies, key=lambda strategy: strategy.charged)
        before, cost = best.gains, 0
        for work in next(strategy.turns):
            cost += work
            yield work
        strategy.charge(cost, has_gained=best.gains > before)


@dataclass
class _Strategy:
    """One way to look for a smaller arena. Its share of the work shrinks while it gains nothing."""

    turns: Iterator[Resumable]
    least_share: float
    charged: float = 0  # its work so far, divided by its share
    fruitless_turns: int = 0

    def charge(self, work: int, has_gained: bool) -> None:
        self.fruitless_turns = 0 if has_gained else self.fruitless_turns + 1
        share = max(self.least_share, 8 / (8 + self.fruitless_turns))
        # A strategy that has nothing to do just now must not be asked again at once.
        self.charged += (work or _TURN_WORK) / share


def _is_tractable(rectangles: Rectangles) -> bool:
    """Say whether a problem is small enough for an exact search."""
    return len(rectangles.size) <= _MOST_BUFFERS and overlapping_pairs(rectangles) <= _MOST_PAIRS


class _Repacking:
    """An exact search for a packing within `arena` bytes, on one component after another, highest first."""

    def __init__(self, best: Incumbent, arena: int, runner: KernelRunner, rng: random.Random) -> None:
        self.arena, self.spent = arena, 0
        self._best, self._runner, self._rng = best, runner, rng
        self._solver: ExactSolver | None = None
        self._component = slice(0)

    @property
    def is_open(self) -> bool:
        """Whether its arena has been neither reached nor ruled out."""
        return self._best.bound <= self.arena < self._best.arena

    def turn(self) -> Resumable:
        """Search for one turn, and tell the incumbent of a packing or of a proof that there is none."""
        best = self._best
        if self._solver is None or best.top_of(self._component) <= self.arena:
            self._component = best.highest_component()
            self._solver = self._solver_for(self._component)
        if self._solver is None:
            return
        for work in self._solver.advance(_TURN_WORK):
            if self._solver.outcome is SolverOutcome.PACKED:
                best.offer_part(self._component, self._solver.offsets())
                work += 10 * len(best.offsets)
            elif self._solver.outcome is SolverOutcome.IMPOSSIBLE:
                best.rule_out(self.arena)
            self.spent += work
            yield work

    def _solver_for(self, component: slice) -> ExactSolver | None:
        scaled = self._best.scaled
        rectangles = scaled.rectangles.select(component)
        if not _is_tractable(rectangles):
            return None
        rectangles = rectangles._replace(
            first=rectangles.first - rectangles.first[0], stop=rectangles.stop - rectangles.first[0]
        )
        return ExactSolver(rectangles, scaled.highest_offsets(self.arena)[component], self._runner, self._rng)


def _aim_at_goal(best: Incumbent, runner: KernelRunner, rng: random.Random) -> Iterator[Resumable]:
    """Search exactly for the goal itself. It is often within reach, and a tight ceiling prunes the most."""
    while True:
        attempt = _Repacking(best, best.goal, runner, rng)
        while attempt.is_open:
            yield attempt.turn()


def _intermediate_goal(best: Incumbent, parts: int) -> int:
    """Return the arena that is one of `parts` equal steps from the best one towards the goal."""
    return best.arena - max(1, (best.arena - best.goal) // parts)


def _aim_part_way(best: Incumbent, runner: KernelRunner, rng: random.Random) -> Iterator[Resumable]:
    """Aim halfway to the goal, less far after each failure, and then start over with a larger budget."""
    parts, budget = 2, 4 * _TURN_WORK
    while True:
        attempt = _Repacking(best, _intermediate_goal(best, parts), runner, rng)
        while attempt.is_open and attempt.spent < budget:
            yield attempt.turn()
        if not attempt.is_open:
            continue
        if parts < _FINEST_STEP:
            parts *= 2
        else:
            parts, budget = 2, 2 * budget


def _search_windows(best: Incumbent, runner: KernelRunner, rng: random.Random) -> Iterator[Resumable]:
    """Search exactly in one window after another. This is large neighbourhood search."""
    while True:
        yield _lower_peak(best, runner, rng)


def _lower_peak(best: Incumbent, runner: KernelRunner, rng: random.Random) -> Resumable:
    """Set free the buffers near one that reaches the top of the arena, and try to place them lower."""
    scaled, component = best.scaled, best.highest_component()
    if component.stop - component.start < _FEWEST_FOR_WINDOWS:
        return
    tops = scaled.tops(best.offsets)
    peak = rng.choice((tops == best.arena).nonzero()[0].tolist())
    highest = scaled.highest_offsets(_intermediate_goal(best, rng.choice((1, 2, 4, 16))))
    count = rng.choice(_WINDOW_SIZES)
    window = window_around(peak, count, scaled.rectangles, best.offsets, highest, rng)
    yield 200_000 + 25 * len(tops) + 100 * len(window.highest)
    if not _is_tractable(window.rectangles):
        return
    solver = ExactSolver(window.rectangles, window.highest, runner, rng)
    for work in solver.advance(100 * count * len(window.highest)):
        if solver.outcome is SolverOutcome.PACKED:
            best.offer_part(window.rows, solver.offsets()[: len(window.rows)])
        yield work
