"""Plans a model's memory. The rules say what lies together and who uses it; this picks order and offsets."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.blocks import InPlace, blocks_of, distinct_blocks
from pyanalyzer.analyses.memory.ordering.graph_steps import GraphSteps
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.planning.arrangement import Arrangement
from pyanalyzer.analyses.memory.planning.clocks import VectorClocks, with_chains
from pyanalyzer.analyses.memory.planning.plan_search import PlanSearch
from pyanalyzer.analyses.memory.request import (
    ALL_INSIDE,
    COPIES_VIEWS,
    MAKES_NEW_PLAN,
    RUNS_EVERY_NODE,
    RUNS_NOTHING_IN_PLACE,
    PlanRequest,
    kernel_rows,
)
from pyanalyzer.analyses.memory.schedule import ORDER, OrderProvider
from pyanalyzer.analyses.memory.shared_pairs import shared_pairs
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE, load_rules
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.structure import sibling_edges
from pyanalyzer.datalog.syntax import MOST_BYTES, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.packing.concurrent import pack_concurrent
from pyanalyzer.packing.problem import Packing
from pyanalyzer.packing.search import load_compiled_code, pack

_FEWEST_NODES_FOR_COMPILED_CODE = 8_000
"""A graph this large mostly needs the packer's compiled code, and keeps clingo busy while that loads."""


class MemoryPlanner:
    """Asks the rules what a plan must respect, and then searches for one.

    Making a planner raises InputError if no plan can be made, for example because a size is unknown.
    """

    def __init__(self, reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> None:
        self.request, self.schedule, self.model = request, schedule, reasoner.model
        self.alignment = request.alignment or self.model.block_alignment
        self.reasoner = replace(reasoner, given=_request_facts(reasoner, request, schedule))
        wanted = list(reads.PLANNER)
        if request.in_place and reasoner.rows("on_stream") and not self._is_order_likely_free():
            # This shares the run of the engine. With no streams it must wait until chains have been found.
            wanted += reads.IN_PLACE
        self.derived = self.reasoner.derive(*wanted, meanwhile=self._work_ahead)
        if self.derived["plan_refused"]:
            node, why = min(self.derived["plan_refused"])
            raise InputError(f"no plan can be made, since {self.model.names(NODE)[node]} {why}")
        self.sizes = self._value_sizes()
        arena_sizes = {value: self.sizes.get(value, 0) for (value,) in sorted(self.derived["arena_value"])}
        self.block_of = blocks_of(self.reasoner, arena_sizes, self.alignment)
        if sum(block.size for block in distinct_blocks(self.block_of)) > MOST_BYTES // 4:
            raise InputError("no plan can be made, since the tensors together take more than 2^61 bytes")
        self.options: list[InPlace] = []
        """The ways to run in place that are legal in some order."""
        if request.in_place:
            self.options = list(map(InPlace._make, sorted(self.derived["planned_option"])))

    def _is_order_likely_free(self) -> bool:
        """Guess `chooses_order` before the main run of the engine. A wrong guess only costs another run."""
        if self.request.keep_order or self.schedule != Schedule() or not self.reasoner.rows("is_sequential"):
            return False
        return not self.reasoner.derive(*reads.FIXED_ORDER)["keeps_node_order"]

    def _work_ahead(self) -> None:
        """Prepare what the search and the plan will need and the rules have no part in."""
        self.model.names(NODE)
        self.model.names(VALUE)
        self.model.rows("node_module")
        if self.request.seconds != 0 and self.model.count(NODE) >= _FEWEST_NODES_FOR_COMPILED_CODE:
            load_compiled_code()

    def _value_sizes(self) -> dict[int, int]:
        """Return the bytes that each value needs: those of its shape, or more if the model reserves more."""
        sizes: dict[int, int] = dict(self.reasoner.rows("value_most_bytes"))
        for value, _, reserved in self.reasoner.rows("reservation"):
            if reserved:
                sizes[value] = max(reserved, sizes.get(value, 0))
        for (value,) in self.derived["is_window"]:
            sizes.pop(value, None)
        # Only values that are written need a size. A view of unknown size has the bytes of its base.
        written = {row[0] for row in (*self.derived["used_from"], *self.derived["arena_input"])}
        if unknown := written - sizes.keys():
            raise _unknown_size_error(self.reasoner, unknown)
        return sizes

    @cached_property
    def timeline(self) -> Timeline:
        """The nodes that run, in the order that the model or the schedule gives."""
        return Timeline.of(self.reasoner, {node for (node,) in self.derived["runs"]})

    @property
    def chooses_order(self) -> bool:
        """Whether the planner is free to reorder the main graph."""
        if self.request.keep_order or self.schedule != Schedule():
            return False
        return not (self.derived["keeps_node_order"] or self.derived["runs_in_parallel"])

    @property
    def _has_optional_views(self) -> bool:
        """Whether the plan has views that another plan could make copies."""
        return bool(self.derived["planned_view"]) and not self.derived["makes_only_stated_views"]

    def search(self) -> tuple[Arrangement, dict[str, Packing]]:
        """Return the best arrangement found, and its offsets in each memory space.

        The main space's lower bound holds for every order and in-place operator that could be chosen.
        """
        if self.derived["runs_in_parallel"]:
            return self._search_on_several_streams()
        if self.chooses_order:
            arrangement, main = self._search_in_any_order()
        else:
            arrangement, main = self._run_search(None, self._legal_options(self.reasoner), self.request)
        packings = {MAIN: main}
        for space, buffers in arrangement.buffers.items():
            if space != MAIN:
                packings[space] = pack(buffers)
        return arrangement, packings

    def order_edges(self) -> list[tuple[int, int]]:
        """List the pairs of nodes that every order must keep: the graph's edges, and each effect to the next.

        The second kind mirrors the rule `out_of_turn`, which the check of the plan then applies.
        """
        start = self.timeline.start
        keeping_turn = [node for (node,) in self.derived["keeps_turn"] if node in start]
        keeping_turn.sort(key=start.__getitem__)
        return [*sibling_edges(self.model), *pairwise(keeping_turn)]

    def _search_in_any_order(self) -> tuple[Arrangement, Packing]:
        """Search for an order too, and start again whenever the rules refuse an in-place operator of it."""
        edges, options, request = self.order_edges(), self.options, self.request
        deadline = time.monotonic() + (request.seconds or 0)
        bound = None
        while True:
            graph = GraphSteps(self.timeline, self.block_of, options, edges)
            # With no steps, nothing that runs uses the arena, and every order is as good.
            arrangement, packing = self._run_search(graph if len(graph.problem) else None, options, request)
            if bound is None:
                # An option that one order cannot have may be legal in another, so the first bound stands.
                bound = packing.lower_bound
            refused = self._refused_options(arrangement)
            if refused.isdisjoint(arrangement.in_place):
                return arrangement, replace(packing, lower_bound=bound)
            # A user's rules are stricter than the search assumed.
            options = [option for option in options if option not in refused]
            if packing.interrupted:
                request = replace(request, seconds=0)
            elif request.seconds:
                request = replace(request, seconds=max(deadline - time.monotonic(), request.seconds / 4))

    def _run_search(
        self, graph: GraphSteps | None, options: Sequence[InPlace], request: PlanRequest
    ) -> tuple[Arrangement, Packing]:
        search = PlanSearch(
            timeline=self.timeline,
            graph=graph,
            block_of=self.block_of,
            options=options,
            request=request,
            alignment=self.alignment,
            has_optional_views=self._has_optional_views,
        )
        packing = search.run()
        return search.arrangement, packing

    def _legal_options(self, reasoner: Reasoner) -> list[InPlace]:
        """List the options that the rules allow in the order that `reasoner` has."""
        if not self.options:
            return []
        legal = set(reasoner.derive(*reads.IN_PLACE)["may_run_in_place"])
        return [option for option in self.options if option in legal]

    def legal_options_in(self, timeline: Timeline) -> list[InPlace]:
        """List the options that the rules allow when the nodes run as in `timeline`."""
        provider = OrderProvider(self.model, Schedule(order=timeline.main_nodes))
        return self._legal_options(self.reasoner.with_provider(ORDER.name, provider))

    def _refused_options(self, arrangement: Arrangement) -> set[InPlace]:
        """Find the options that the search took to be legal in its order, and that the rules refuse."""
        # Asking adds a third to the time of a plan. The built-in rules need not be asked, as the search
        # mirrors their only condition on order, and the check of the plan would find the clash.
        if self._has_built_in_rules_for_in_place():
            return set()
        assumed = arrangement.timeline.coming_last(self.options, self.block_of)
        return set(assumed).difference(self.legal_options_in(arrangement.timeline))

    def _has_built_in_rules_for_in_place(self) -> bool:
        """Say whether the user has changed no rule about running in place, and reads no rows from a file."""
        program, built_in = self.reasoner.program, load_rules(self.model.operators)
        has_same_rules = program.rules_for(reads.IN_PLACE) == built_in.rules_for(reads.IN_PLACE)
        return has_same_rules and program.inputs == built_in.inputs

    def _search_on_several_streams(self) -> tuple[Arrangement, dict[str, Packing]]:
        """Search for offsets that are safe however the streams interleave."""
        arena_users = {node for _, node in self.derived["used_until"]}
        reasoner = with_chains(self.reasoner, self.timeline, arena_users)
        clocks = VectorClocks(reasoner, self.timeline)
        legal = self._legal_options(reasoner)
        arrangement = Arrangement.of(self.timeline, legal, self.block_of, self.alignment)
        packings = {}
        for space, buffers in arrangement.buffers.items():
            lifetimes = clocks.lifetimes(arrangement.blocks[space])
            if space == MAIN:
                packings[space] = pack_concurrent(
                    buffers,
                    lifetimes,
                    conflicts=clocks.conflicts(self.block_of, legal),
                    # The timeline is one of the runs that the plan must be safe for.
                    least_arena=self.timeline.least_peak(self.block_of, legal),
                    capacity=self.request.capacity,
                    seconds=self.request.seconds,
                    progress=self.request.progress,
                )
            else:
                packings[space] = pack_concurrent(buffers, lifetimes, conflicts=None, least_arena=0)
        return arrangement, packings


def _request_facts(reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> dict[str, Rows]:
    """Make the facts that tell the rules what kind of plan is wanted, and hide the model's own offsets."""
    settings = [MAKES_NEW_PLAN]
    if not request.views:
        settings.append(COPIES_VIEWS)
    if not request.in_place:
        settings.append(RUNS_NOTHING_IN_PLACE)
    if request.all_inside:
        settings.append(ALL_INSIDE)
    if request.runs_dead_nodes or request.keep_order or schedule != Schedule():
        settings.append(RUNS_EVERY_NODE)
    reservations = reasoner.rows("reservation")
    if not reservations:
        # A fact folder may have offsets and no reservations.
        reservations = [(value, space, size) for value, space, _, size in reasoner.rows("placement")]
    return {
        "plan_setting": [(setting,) for setting in settings],
        "reservation": reservations,
        "placement": (),
        "shared_output": shared_pairs(reasoner.model, request.share),
        **kernel_rows(reasoner, request.in_place),
    }


def _unknown_size_error(reasoner: Reasoner, unknown: set[int]) -> InputError:
    """Make an error that names the commonest cause of the unknown sizes, and the first value that has it."""
    causes = [(value, cause) for value, cause in reasoner.rows("value_waits") if value in unknown]
    if causes:
        commonest, _ = Counter(cause for _, cause in causes).most_common(1)[0]
        first = min(value for value, cause in causes if cause == commonest)
        why = f"{commonest}: {dict(reasoner.rows('cause_advice'))[commonest]}"
    else:
        first = min(unknown)
        dtypes: dict[int, str] = dict(reasoner.rows("value_dtype"))
        why = f"its type, {dtypes.get(first) or 'none'}, has no fixed size"
    subject = reasoner.model.names(VALUE)[first]
    if len(unknown) > 1:
        subject += f" (and {len(unknown) - 1:,} more)"
    return InputError(f"the size of {subject} is unknown, since {why}")
