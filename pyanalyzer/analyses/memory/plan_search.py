"""The search for a plan on one stream: it shares the effort among order, in-place operators and offsets."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyanalyzer.analyses.memory.arrangements import Arrangement
from pyanalyzer.analyses.memory.blocks import Block, InPlace
from pyanalyzer.analyses.memory.local_order import lower_peak_order
from pyanalyzer.analyses.memory.order_problem import GraphSteps
from pyanalyzer.analyses.memory.order_search import OrderSearch
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.packing.kernels import Steps
from pyanalyzer.packing.problem import Ints, Packing
from pyanalyzer.packing.search import pack

# Without a time limit the effort is counted in work, of a few microseconds a unit, so that plans repeat.
_QUICK_WORK, _QUICK_WORK_PER_STEP = 10_000, 4
_DEFAULT_WORK = 200_000
_CAPACITY_WORK = 2_000_000
_VARIANT_WORK = 30_000
_SMALL_GAP = 0.005
"""In a large graph, a gap below this gets only the quick effort unless the user asks for more."""
_MOST_NODES_OF_SMALL_GRAPH = 100
_SHORTEST_TURN = 0.02
_SHARE_NOT_IN_PLACE = 0.15


class PlanSearch:
    """Finds `arrangement` and `packing`, and a `bound` that holds for every choice that it could make.

    With no `graph`, the order is that of `timeline`, and all of `options` must be legal in it.
    """

    arrangement: Arrangement

    def __init__(
        self,
        timeline: Timeline,
        graph: GraphSteps | None,
        block_of: Mapping[int, Block],
        options: Sequence[InPlace],
        request: PlanRequest,
        alignment: int,
        has_optional_views: bool,
    ) -> None:
        self._timeline, self._graph, self._block_of, self._options = timeline, graph, block_of, options
        self._request, self._alignment = request, alignment
        self._orders = OrderSearch(graph.problem, lower_peak_order(graph.problem)) if graph else None
        self._order_steps: Steps = self._orders.steps() if self._orders else iter(())
        self._variant_steps = self._variants()
        self._has_choices = bool(options) or not (self._orders is None or self._orders.has_one_order)
        self._is_packer_bound_valid = not self._has_choices and not has_optional_views
        self._bound = 0 if graph else timeline.least_peak(block_of, options)
        self._packing: Packing | None = None
        self._candidates: list[Arrangement] = []
        """Arrangements that deserve a search for offsets, the one with the lowest peak first."""
        self._least_arenas: dict[Arrangement, int] = {}
        """What the packer has proved of each candidate."""
        self._searched: Arrangement | None = None
        """One that has had the packer's default effort."""
        self._is_small = len(timeline.nodes) <= _MOST_NODES_OF_SMALL_GRAPH
        self._order_tried: Ints | None = None
        self._reported = (0, 0)

    @property
    def bound(self) -> int:
        return max(self._bound, self._orders.bound if self._orders else 0)

    def run(self) -> Packing:
        """The offsets for `arrangement`, with the bound. Ctrl-C returns the best so far, if there is one."""
        deadline = time.monotonic() + (self._request.seconds or 0)
        is_interrupted = False
        try:
            self._open()
            if self._request.seconds is None:
                self._improve_by_default()
            else:
                self._improve_until(deadline)
        except KeyboardInterrupt:
            if self._packing is None:
                raise
            is_interrupted = True
        assert self._packing is not None
        return replace(self._packing, lower_bound=self.bound, interrupted=is_interrupted)

    @property
    def _arena(self) -> int:
        assert self._packing is not None
        return self._packing.arena

    @property
    def _goal(self) -> int:
        return self.bound if self._request.capacity is None else self._request.capacity

    @property
    def _is_settled(self) -> bool:
        return not self.bound <= self._goal < self._arena

    def _open(self) -> None:
        """A short search for an order, and first offsets. The model's own order wins a tie."""
        given = self._arranged(self._timeline)
        self._candidates = [given]
        if orders := self._orders:
            self._note_order()
            size = len(orders.order)
            _spend(self._order_steps, _QUICK_WORK + _QUICK_WORK_PER_STEP * size)
            is_worth_more = self._is_small or orders.peak > orders.bound * (1 + _SMALL_GAP)
            if is_worth_more and self._request.seconds != 0:
                _spend(self._order_steps, _DEFAULT_WORK)
            self._note_order()
        lowest, *others = self._candidates
        if self._request.seconds is None and not self._is_small:
            # The search opens greedily itself, and on a large graph that is too slow to do twice.
            self._place(lowest, None, self._request.capacity)
            self._searched = lowest
        else:
            self._place_greedily(lowest)
        for each in others:
            if each.peak <= self._arena:
                self._place_greedily(each)

    def _improve_by_default(self) -> None:
        if self._request.capacity is not None and self._needs_better_order:
            _spend(self._steps_to_goal(), _CAPACITY_WORK)
            self._try_new_order()
        if self._has_choices and any(map(self._is_promising, self._candidates)):
            _spend(self._variant_steps, _VARIANT_WORK)
        for each in self._candidates:
            if each is not self._searched and self._is_promising(each):
                self._place(each, None, self._request.capacity)

    def _steps_to_goal(self) -> Steps:
        """The search for an order, for as long as it can settle something."""
        for work in self._order_steps:
            self._report()
            yield work
            if not self._needs_better_order:
                return

    def _improve_until(self, deadline: float) -> None:
        """Each turn takes a share of the time that is left, and passes on what it does not need."""

        def share(part: float) -> float:
            left = deadline - time.monotonic()
            return max(min(left, _SHORTEST_TURN), part * left, 0)

        while not self._is_settled and share(1):
            if self._needs_better_order:
                _run_for(self._steps_to_goal(), share(1 / 2))
                self._try_new_order()
            if self._has_choices:
                _run_for(self._variant_steps, share(1 / 16))
            if promising := next(filter(self._is_promising, self._candidates), None):
                self._place(promising, share(7 / 8 if self._has_choices else 1), self._request.capacity)
            elif not self._has_choices:
                return

    @property
    def _needs_better_order(self) -> bool:
        """Whether the goal lies between the bound and the lowest peak so far."""
        return self._orders is not None and self.bound <= self._goal < self._orders.peak

    def _is_promising(self, arrangement: Arrangement) -> bool:
        """Whether other offsets for it could make a better answer."""
        capacity = self._request.capacity
        most = self._arena - 1 if capacity is None else capacity
        return not self._is_settled and self._least_arenas.get(arrangement, arrangement.peak) <= most

    def _arranged(self, timeline: Timeline) -> Arrangement:
        return Arrangement.of(timeline, self._legal(timeline), self._block_of, self._alignment)

    def _legal(self, timeline: Timeline) -> Sequence[InPlace]:
        return timeline.coming_last(self._options, self._block_of) if self._graph else self._options

    def _note_order(self) -> bool:
        """Makes the best order so far a candidate, if it has a lower peak than all others."""
        assert self._orders and self._graph
        if self._orders.order is self._order_tried or self._orders.peak >= self._candidates[0].peak:
            return False
        self._order_tried = self._orders.order
        found = self._arranged(self._graph.timeline(self._orders.order))
        if found.peak >= self._candidates[0].peak:
            return False
        self._candidates.insert(0, found)
        return True

    def _try_new_order(self) -> None:
        if self._note_order():
            self._place_greedily(self._candidates[0])

    def _variants(self) -> Steps:
        """Tries other orders and in-place choices, since one with no lower peak can leave fewer holes."""
        chance, timeline = random.Random(0), self._timeline
        order = best_order = None
        while not self._is_settled:
            if self._orders and self._graph:
                if best_order is not self._orders.order:
                    order = best_order = self._orders.order
                assert order is not None
                # Half of the moves stay at the lowest peak, and the others may go up to the arena.
                most = chance.choice((self._orders.peak, self._arena - 1))
                order = self._orders.variant(order if chance.random() < 0.9 else best_order, most, chance)
                timeline = self._graph.timeline(order)
            legal = list(self._legal(timeline))
            chance.shuffle(legal)
            if chance.random() < 0.5:
                legal = [each for each in legal if chance.random() > _SHARE_NOT_IN_PLACE]
            variant = Arrangement.of(timeline, legal, self._block_of, self._alignment)
            if variant.peak < self._arena:
                self._place_greedily(variant)
            yield 500 + 30 * len(timeline.nodes)

    def _place_greedily(self, arrangement: Arrangement) -> None:
        capacity = self._request.capacity
        if capacity is None and self._request.seconds != 0:
            # With a capacity, the packer does not stop just short of the peak.
            capacity = arrangement.peak
        self._place(arrangement, 0, capacity)

    def _place(self, arrangement: Arrangement, seconds: float | None, capacity: int | None) -> None:
        packing = pack(
            arrangement.buffers[MAIN],
            capacity=capacity,
            seconds=seconds,
            progress=(lambda found: self._offer(arrangement, found)) if self._request.progress else None,
        )
        self._offer(arrangement, packing)
        if arrangement in self._candidates:
            self._least_arenas[arrangement] = packing.lower_bound
        if packing.interrupted:
            raise KeyboardInterrupt

    def _offer(self, arrangement: Arrangement, packing: Packing) -> None:
        # What the packer proves is true of these buffers, and other choices give other buffers.
        if self._is_packer_bound_valid:
            self._bound = max(self._bound, packing.lower_bound)
        is_own_order = arrangement is self._candidates[-1]
        if (
            self._packing is None
            or packing.arena < self._arena
            or (is_own_order and packing.arena == self._arena)
        ):
            self.arrangement, self._packing = arrangement, packing
        self._report()

    def _report(self) -> None:
        if self._request.progress and self._reported != (self._arena, self.bound):
            self._reported = (self._arena, self.bound)
            self._request.progress(*self._reported)


def _spend(steps: Steps, work: int) -> None:
    """Goes on with a search until it ends or has done this much more work."""
    for spent in steps:
        work -= spent
        if work <= 0:
            return


def _run_for(steps: Steps, seconds: float) -> None:
    end = time.monotonic() + seconds
    for _ in steps:
        if time.monotonic() >= end:
            return
