"""Make a plan for a model. Rules say what lies together and who uses it; this picks order and offsets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from pyanalyzer.datalog.syntax import MOST_BYTES
from pyanalyzer.errors import InputError
from pyanalyzer.formats.structure import sibling_edges
from pyanalyzer.memory import blocks, concurrency
from pyanalyzer.memory.blocks import Block, InPlace
from pyanalyzer.memory.ordering import lower_peak_order
from pyanalyzer.memory.plans import MAIN
from pyanalyzer.memory.requests import Request, kernel_rows
from pyanalyzer.memory.schedule import Schedule
from pyanalyzer.memory.timeline import Timeline, live_bytes
from pyanalyzer.packing.concurrent import pack_concurrent
from pyanalyzer.packing.problem import FREE, Buffers, Packing
from pyanalyzer.packing.search import pack
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import NODE, VALUE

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


@dataclass
class Arrangement:
    """One order, and the blocks that it leads to in each memory."""

    timeline: Timeline
    in_place: Sequence[InPlace]
    blocks: Mapping[str, Sequence[Block]]
    buffers: Mapping[str, Buffers]

    @cached_property
    def live(self) -> np.ndarray:
        main = self.buffers[MAIN]
        return live_bytes(main.lower, main.upper, main.size, len(self.timeline.nodes))


class Planner:
    def __init__(self, reasoner: Reasoner, request: Request, schedule: Schedule) -> None:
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
        self.found = self.reasoner.derive(*_RELATIONS)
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

    def search(self) -> tuple[Arrangement, dict[str, Packing]]:
        if self.found["runs_in_parallel"]:
            return self._in_parallel()
        given, better = self._in_turn(self.timeline), self._better_order()
        if better is None or better.live.max() >= given.live.max():
            return given, self._packed(given, self.request)
        packings = self._packed(better, self.request)
        if packings[MAIN].arena >= given.live.max():
            plain = self._packed(given, replace(self.request, seconds=0, progress=None))
            if plain[MAIN].arena <= packings[MAIN].arena:
                # The other order may still hold a smaller plan.
                bound = min(each[MAIN].lower_bound for each in (plain, packings))
                return given, plain | {
                    MAIN: replace(plain[MAIN], lower_bound=bound, interrupted=packings[MAIN].interrupted)
                }
        return better, packings

    def _better_order(self) -> Arrangement | None:
        if self.request.keep_order or self.schedule != Schedule() or self.found["is_compiled"]:
            return None
        start = self.timeline.start
        turns = sorted((node for (node,) in self.found["keeps_turn"] if node in start), key=start.__getitem__)
        edges = [*sibling_edges(self.model), *pairwise(turns)]
        order = lower_peak_order(self.timeline, self.block_of, self.options, edges)
        return self._in_turn(self.timeline.reordered(order)) if order else None

    def _in_turn(self, timeline: Timeline) -> Arrangement:
        return self._arranged(timeline, timeline.coming_last(self.options, self.block_of))

    def _arranged(self, timeline: Timeline, legal: Sequence[InPlace]) -> Arrangement:
        in_place = list({each[0]: each for each in legal}.values())
        spaces: dict[str, list[Block]] = defaultdict(list, {MAIN: []})
        for block in blocks.merged(self.block_of, in_place):
            spaces[block.space].append(block)
        buffers = {
            space: Buffers(
                *timeline.lifetimes(each),
                np.array([block.size for block in each], np.int64),
                np.full(len(each), self.alignment),
                np.full(len(each), FREE),
            )
            for space, each in spaces.items()
        }
        return Arrangement(timeline, in_place, spaces, buffers)

    def _packed(self, arrangement: Arrangement, request: Request) -> dict[str, Packing]:
        return {
            space: request.pack(buffers) if space == MAIN else pack(buffers)
            for space, buffers in arrangement.buffers.items()
        }

    def _in_parallel(self) -> tuple[Arrangement, dict[str, Packing]]:
        busy = {node for _, node in self.found["used_until"]}
        reasoner = concurrency.with_chains(self.reasoner, self.timeline, busy)
        clocks = concurrency.Clocks(reasoner, self.timeline)
        legal = set(reasoner.derive("may_run_in_place")["may_run_in_place"])
        arrangement = self._arranged(self.timeline, [each for each in self.options if each in legal])
        quickly: Callable[[Buffers], Packing] = partial(pack, seconds=0)
        return arrangement, {
            space: pack_concurrent(buffers, clocks.lifetimes(arrangement.blocks[space]), quickly)
            for space, buffers in arrangement.buffers.items()
        }
