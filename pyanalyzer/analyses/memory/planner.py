"""Make a plan for a model. Rules say what lies together and who uses it; this picks order and offsets."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from pyanalyzer.analyses.memory import blocks, concurrency
from pyanalyzer.analyses.memory.arrangements import Arrangement
from pyanalyzer.analyses.memory.blocks import InPlace
from pyanalyzer.analyses.memory.order_problem import GraphSteps
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.plan_search import PlanSearch
from pyanalyzer.analyses.memory.request import PlanRequest, kernel_rows
from pyanalyzer.analyses.memory.schedule import ORDER, Order
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE, is_built_in
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.structure import sibling_edges
from pyanalyzer.datalog.syntax import MOST_BYTES
from pyanalyzer.errors import InputError
from pyanalyzer.packing.concurrent import pack_concurrent
from pyanalyzer.packing.problem import Packing
from pyanalyzer.packing.search import pack

_RELATIONS = (
    *blocks.RELATIONS,
    *(
        "runs",
        "runs_in_parallel",
        "is_compiled",
        "keeps_turn",
        "planned_option",
        "plan_refused",
        "outside_arena",
        "is_window",
    ),
)


class MemoryPlanner:
    def __init__(self, reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> None:
        self.request, self.schedule, self.model = request, schedule, reasoner.model
        self.alignment = request.alignment or self.model.block_alignment
        settings = ["new plan", *["no views"] * (not request.views)]
        settings += ["every node runs"] * (
            request.runs_dead_nodes or request.keep_order or schedule != Schedule()
        )
        # A fact folder may have offsets and no reservations.
        reserved = reasoner.rows("reservation") or [
            (value, space, size) for value, space, _, size in reasoner.rows("placement")
        ]
        given = {"plan_setting": list(zip(settings)), "reservation": reserved, "placement": ()}
        self.reasoner = replace(reasoner, given=given | kernel_rows(reasoner, request.in_place))
        wanted = list(_RELATIONS)
        if request.in_place and reasoner.rows("on_stream"):
            # It shares this run of the engine. With no streams it waits until chains have been found.
            wanted.append("may_run_in_place")
        self.found = self.reasoner.derive(*wanted)
        for node, why in sorted(self.found["plan_refused"]):
            raise InputError(f"no plan can be made, since {self.model.names(NODE)[node]} {why}")
        self.sizes = self._sizes()
        values = sorted(value for (value,) in self.found["arena_value"])
        self.block_of = blocks.blocks_of(
            self.reasoner, {value: self.sizes.get(value, 0) for value in values}, self.alignment
        )
        if sum(block.size for block in set(self.block_of.values())) > MOST_BYTES // 4:
            raise InputError("no plan can be made, since the tensors together take more than 2^61 bytes")
        self.options: list[InPlace] = sorted(self.found["planned_option"]) if request.in_place else []

    def _sizes(self) -> dict[int, int]:
        rows = self.reasoner.rows
        sizes: dict[int, int] = dict(rows("value_most_bytes"))
        sizes |= {value: max(size, sizes.get(value, 0)) for value, _, size in rows("reservation") if size}
        for (value,) in self.found["is_window"]:
            sizes.pop(value, None)
        # A view of unknown size has the bytes of its base.
        unknown = {value for value, _ in self.found["used_from"]} - sizes.keys()
        if not unknown:
            return sizes
        causes = Counter(cause for value, cause in rows("value_waits") if value in unknown)
        cause = causes.most_common(1)[0][0] if causes else None
        first = min(
            (value for value, each in rows("value_waits") if each == cause and value in unknown),
            default=min(unknown),
        )
        more = f" (and {len(unknown) - 1:,} more)" * (len(unknown) > 1)
        dtype = dict(rows("value_dtype")).get(first)
        why = (
            f"{cause}: {dict(rows('cause_advice'))[cause]}"
            if cause
            else f"its type, {dtype or 'none'}, has no fixed size"
        )
        raise InputError(f"the size of {self.model.names(VALUE)[first]}{more} is unknown, since {why}")

    @cached_property
    def timeline(self) -> Timeline:
        """In the order that the model or the schedule gives."""
        return Timeline.of(self.reasoner, {node for (node,) in self.found["runs"]})

    @property
    def chooses_order(self) -> bool:
        is_fixed = self.request.keep_order or self.schedule != Schedule() or self.found["is_compiled"]
        return not (is_fixed or self.found["runs_in_parallel"])

    def search(self) -> tuple[Arrangement, dict[str, Packing]]:
        """The best arrangement found, and its offsets in each memory.

        The main memory's lower bound holds for every order and in-place operator that could be chosen.
        """
        if self.found["runs_in_parallel"]:
            return self._in_parallel()
        if self.chooses_order:
            arrangement, main = self._in_best_order()
        else:
            legal = self._allowed(self.reasoner)
            arrangement, main = self._searched(None, legal, self.request)
        return arrangement, {
            space: main if space == MAIN else pack(buffers) for space, buffers in arrangement.buffers.items()
        }

    def _in_best_order(self) -> tuple[Arrangement, Packing]:
        start = self.timeline.start
        turns = sorted((node for (node,) in self.found["keeps_turn"] if node in start), key=start.__getitem__)
        edges = [*sibling_edges(self.model), *pairwise(turns)]
        options, request, bounds = self.options, self.request, []
        deadline = time.monotonic() + (request.seconds or 0)
        while True:
            graph = GraphSteps(self.timeline, self.block_of, options, edges)
            # With no steps, nothing that runs uses the arena, and every order is as good.
            arrangement, packing = self._searched(graph if len(graph.problem) else None, options, request)
            bounds.append(packing.lower_bound)
            refused = self._refused(arrangement)
            if refused.isdisjoint(arrangement.in_place):
                # An option that one order cannot have may be legal in another, so the first bound stands.
                return arrangement, replace(packing, lower_bound=bounds[0])
            # A user's rules are stricter than the search foresaw.
            options = [each for each in options if each not in refused]
            if packing.interrupted:
                request = replace(request, seconds=0)
            elif request.seconds:
                request = replace(request, seconds=max(deadline - time.monotonic(), request.seconds / 4))

    def _searched(
        self, graph: GraphSteps | None, options: Sequence[InPlace], request: PlanRequest
    ) -> tuple[Arrangement, Packing]:
        has_optional_views = bool(self.found["planned_view"]) and not self.found["is_compiled"]
        search = PlanSearch(
            self.timeline, graph, self.block_of, options, request, self.alignment, has_optional_views
        )
        packing = search.run()
        return search.arrangement, packing

    def _allowed(self, reasoner: Reasoner) -> list[InPlace]:
        """The options that the rules allow in the order that `reasoner` has."""
        if not self.options:
            return []
        legal = set(reasoner.derive("may_run_in_place")["may_run_in_place"])
        return [each for each in self.options if each in legal]

    def _refused(self, arrangement: Arrangement) -> set[InPlace]:
        """The options that the search took to be legal in the arrangement's order, and the rules do not."""
        # Asking about a second order adds a third to the time of a plan. The built-in rules need not be asked
        # about what they allow in the model's order, as their only condition on order is the one foreseen.
        rules = self.reasoner.program.rules_for(["may_run_in_place"])
        are_built_in = all(map(is_built_in, {rule.place.file: rule for rule in rules}.values()))
        if are_built_in and set(arrangement.in_place).issubset(self._allowed(self.reasoner)):
            return set()
        timeline = arrangement.timeline
        foreseen = timeline.coming_last(self.options, self.block_of)
        return set(foreseen).difference(self.allowed_in(timeline))

    def allowed_in(self, timeline: Timeline) -> list[InPlace]:
        """The options that the rules allow when the nodes run as in `timeline`."""
        order = Order(self.model, Schedule(order=timeline.main_nodes))
        return self._allowed(self.reasoner.with_provider(ORDER.name, order))

    def _in_parallel(self) -> tuple[Arrangement, dict[str, Packing]]:
        busy = {node for _, node in self.found["used_until"]}
        reasoner = concurrency.with_chains(self.reasoner, self.timeline, busy)
        clocks = concurrency.Clocks(reasoner, self.timeline)
        legal = self._allowed(reasoner)
        arrangement = Arrangement.of(self.timeline, legal, self.block_of, self.alignment)
        packings = {}
        for space, buffers in arrangement.buffers.items():
            lifetimes = clocks.lifetimes(arrangement.blocks[space])
            if space == MAIN:
                # The timeline is one of the runs that the plan must be safe for.
                peak = self.timeline.least_peak(self.block_of, legal)
                packings[space] = pack_concurrent(
                    buffers,
                    lifetimes,
                    clocks.conflicts(self.block_of, legal),
                    least_arena=peak,
                    capacity=self.request.capacity,
                    seconds=self.request.seconds,
                    progress=self.request.progress,
                )
            else:
                packings[space] = pack_concurrent(buffers, lifetimes, None, least_arena=0)
        return arrangement, packings
