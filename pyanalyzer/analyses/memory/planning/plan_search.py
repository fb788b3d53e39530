"""Searches for a plan on one stream, and shares the effort among order, in-place operators and offsets."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from pyanalyzer.analyses.memory.blocks import Block, InPlace
from pyanalyzer.analyses.memory.ordering.graph_steps import GraphSteps
from pyanalyzer.analyses.memory.ordering.local_search import lower_peak_order
from pyanalyzer.analyses.memory.ordering.search import OrderSearch
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.planning.arrangement import Arrangement
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.packing.problem import Ints, Packing
from pyanalyzer.packing.search import pack
from pyanalyzer.packing.work import Resumable, spend_seconds, spend_work

# Without a time limit the effort is counted in work, of a few microseconds a unit, so that plans repeat.
_QUICK_WORK, _QUICK_WORK_PER_STEP = 10_000, 4
_DEFAULT_WORK = 200_000
_CAPACITY_WORK = 2_000_000
_VARIANT_WORK = 30_000
_SMALL_GAP = 0.005
"""In a large graph, a gap below this gets only the quick effort unless the user asks for more."""
_MOST_NODES_OF_SMALL_GRAPH = 100
_SHORTEST_TURN = 0.02  # seconds
_SHARE_NOT_IN_PLACE = 0.15
"""Half of the variants give up this share of the in-place operators."""
_CHANCE_TO_WALK_ON = 0.9
"""The chance that a variant starts from the last one, and not from the best order."""


class PlanSearch:
    """Finds an `arrangement` with its offsets, and a `bound` that holds for every choice it could make.

    With no `graph`, the order is that of `timeline`, and all of `options` must be legal in it.
    """

    arrangement: Arrangement
    """The arrangement that has the smallest arena so far."""
    _given: Arrangement
    """The arrangement in the model's own order."""

    def __init__(
        self,
        *,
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
        self._order_search: OrderSearch | None = None
        self._order_run: Resumable = iter(())
        self._has_choices = bool(options)
        """Whether another order, or other in-place operators, could give other buffers."""
        if graph:
            self._order_search = OrderSearch(graph.problem, lower_peak_order(graph.problem))
            self._order_run = self._order_search.run()
            self._has_choices |= not self._order_search.has_one_order
            self._bound = 0
        else:
            self._bound = timeline.least_peak(block_of, options)
        self._variant_run = self._search_variants()
        self._is_packer_bound_valid = not self._has_choices and not has_optional_views
        self._packing: Packing | None = None
        self._candidates: list[Arrangement] = []
        """Arrangements that deserve a search for offsets, the one with the lowest peak first."""
        self._least_arenas: dict[Arrangement, int] = {}
        """What the packer has proved of each candidate."""
        self._fully_packed: Arrangement | None = None
        """The candidate that has had the packer's default effort."""
        self._is_small = len(timeline.nodes) <= _MOST_NODES_OF_SMALL_GRAPH
        self._order_tried: Ints | None = None
        self._reported = (0, 0)

    @property
    def bound(self) -> int:
        """The bytes below which no arena is possible."""
        return max(self._bound, self._order_search.bound if self._order_search else 0)

    def run(self) -> Packing:
        """Return the offsets for `arrangement`, with the bound. Ctrl-C returns the best so far, if any."""
        deadline = time.monotonic() + (self._request.seconds or 0)
        is_interrupted = False
        try:
            self._find_first_plan()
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
        """The arena that would end the search: the user's capacity, or else the bound."""
        return self.bound if self._request.capacity is None else self._request.capacity

    @property
    def _is_settled(self) -> bool:
        """Whether the goal has been reached, or proved to be out of reach."""
        return not self.bound <= self._goal < self._arena

    def _find_first_plan(self) -> None:
        """Search briefly for an order, and find the first offsets."""
        self._given = self._arranged(self._timeline)
        self._candidates = [self._given]
        if search := self._order_search:
            self._add_best_order()
            size = len(search.order)
            spend_work(self._order_run, _QUICK_WORK + _QUICK_WORK_PER_STEP * size)
            is_worth_more = self._is_small or search.peak > search.bound * (1 + _SMALL_GAP)
            if is_worth_more and self._request.seconds != 0:
                spend_work(self._order_run, _DEFAULT_WORK)
            self._add_best_order()
        lowest, *others = self._candidates
        if self._request.seconds is None and not self._is_small:
            # The search opens greedily itself, and on a large graph that is too slow to do twice.
            self._pack(lowest, seconds=None, capacity=self._request.capacity)
            self._fully_packed = lowest
        else:
            self._pack_greedily(lowest)
        for each in others:
            if each.peak <= self._arena:
                self._pack_greedily(each)

    def _improve_by_default(self) -> None:
        """Improve the plan for a fixed amount of work."""
        if self._request.capacity is not None and self._needs_better_order:
            spend_work(self._search_order_to_goal(), _CAPACITY_WORK)
            self._try_new_order()
        if self._has_choices and any(map(self._is_promising, self._candidates)):
            spend_work(self._variant_run, _VARIANT_WORK)
        for each in self._candidates:
            if each is not self._fully_packed and self._is_promising(each):
                self._pack(each, seconds=None, capacity=self._request.capacity)

    def _search_order_to_goal(self) -> Resumable:
        """Go on with the search for an order, for as long as it can settle something."""
        for work in self._order_run:
            self._report()
            yield work
            if not self._needs_better_order:
                return

    def _improve_until(self, deadline: float) -> None:
        """Improve the plan in turns. Each takes a share of the time left, and passes on what it saves."""

        def share(part: float) -> float:
            left = deadline - time.monotonic()
            return max(min(left, _SHORTEST_TURN), part * left, 0)

        while not self._is_settled and share(1) > 0:
            if self._needs_better_order:
                spend_seconds(self._search_order_to_goal(), share(1 / 2))
                self._try_new_order()
            if self._has_choices:
                spend_seconds(self._variant_run, share(1 / 16))
            if promising := next(filter(self._is_promising, self._candidates), None):
                seconds = share(7 / 8 if self._has_choices else 1)
                self._pack(promising, seconds=seconds, capacity=self._request.capacity)
            elif not self._has_choices:
                return

    @property
    def _needs_better_order(self) -> bool:
        """Whether the goal lies between the bound and the lowest peak so far."""
        return self._order_search is not None and self.bound <= self._goal < self._order_search.peak

    def _is_promising(self, arrangement: Arrangement) -> bool:
        """Say whether other offsets for this arrangement could make a better answer."""
        capacity = self._request.capacity
        most = self._arena - 1 if capacity is None else capacity
        return not self._is_settled and self._least_arenas.get(arrangement, arrangement.peak) <= most

    def _arranged(self, timeline: Timeline) -> Arrangement:
        return Arrangement.of(timeline, self._legal(timeline), self._block_of, self._alignment)

    def _legal(self, timeline: Timeline) -> Sequence[InPlace]:
        """List the in-place options that are legal in the order of `timeline`."""
        return timeline.coming_last(self._options, self._block_of) if self._graph else self._options

    def _add_best_order(self) -> bool:
        """Make the best order so far a candidate if it has the lowest peak of all, and say whether it has."""
        assert self._order_search and self._graph
        if (
            self._order_search.order is self._order_tried
            or self._order_search.peak >= self._candidates[0].peak
        ):
            return False
        self._order_tried = self._order_search.order
        found = self._arranged(self._graph.timeline(self._order_search.order))
        if found.peak >= self._candidates[0].peak:
            return False
        self._candidates.insert(0, found)
        return True

    def _try_new_order(self) -> None:
        if self._add_best_order():
            self._pack_greedily(self._candidates[0])

    def _search_variants(self) -> Resumable:
        """Try other orders and in-place choices, since one with no lower peak can leave fewer holes."""
        rng, timeline = random.Random(0), self._timeline
        order = best_order = None
        while not self._is_settled:
            if self._order_search and self._graph:
                if best_order is not self._order_search.order:
                    order = best_order = self._order_search.order
                assert order is not None
                # Half of the moves stay at the lowest peak, and the others may go up to the arena.
                highest_peak = rng.choice((self._order_search.peak, self._arena - 1))
                start = order if rng.random() < _CHANCE_TO_WALK_ON else best_order
                order = self._order_search.variant(start, highest_peak, rng)
                timeline = self._graph.timeline(order)
            legal = list(self._legal(timeline))
            rng.shuffle(legal)
            if rng.random() < 0.5:
                legal = [each for each in legal if rng.random() > _SHARE_NOT_IN_PLACE]
            variant = Arrangement.of(timeline, legal, self._block_of, self._alignment)
            if variant.peak < self._arena:
                self._pack_greedily(variant)
            yield 500 + 30 * len(timeline.nodes)

    def _pack_greedily(self, arrangement: Arrangement) -> None:
        capacity = self._request.capacity
        if capacity is None and self._request.seconds != 0:
            # With a capacity, the packer does not stop just short of the peak.
            capacity = arrangement.peak
        self._pack(arrangement, seconds=0, capacity=capacity)

    def _pack(self, arrangement: Arrangement, *, seconds: float | None, capacity: int | None) -> None:
        """Search for offsets for an arrangement, and keep them if they are the best so far."""
        progress = partial(self._keep_if_better, arrangement) if self._request.progress else None
        packing = pack(arrangement.buffers[MAIN], capacity=capacity, seconds=seconds, progress=progress)
        self._keep_if_better(arrangement, packing)
        if arrangement in self._candidates:
            self._least_arenas[arrangement] = packing.lower_bound
        if packing.interrupted:
            raise KeyboardInterrupt

    def _keep_if_better(self, arrangement: Arrangement, packing: Packing) -> None:
        # What the packer proves is true of these buffers, and other choices give other buffers.
        if self._is_packer_bound_valid:
            self._bound = max(self._bound, packing.lower_bound)
        if self._packing is None or packing.arena < self._arena:
            self.arrangement, self._packing = arrangement, packing
        elif packing.arena == self._arena and arrangement is self._given:
            self.arrangement, self._packing = arrangement, packing  # the model's own order wins a tie
        self._report()

    def _report(self) -> None:
        if self._request.progress and self._reported != (self._arena, self.bound):
            self._reported = (self._arena, self.bound)
            self._request.progress(*self._reported)
