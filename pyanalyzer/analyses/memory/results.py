"""From a request to a named plan, for a model or a list of buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyanalyzer.analyses.memory.arrangements import Arrangement
from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.plan import MemoryPlan, Placed
from pyanalyzer.analyses.memory.plan_files import MAIN, read_plan
from pyanalyzer.analyses.memory.planner import MemoryPlanner
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.timeline import live_bytes
from pyanalyzer.core.edits import Edits
from pyanalyzer.core.model import BufferTable, Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError
from pyanalyzer.packing.problem import FREE, Buffers, Packing


def unchecked_plan(reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> MemoryPlan:
    if reasoner.model.buffers:
        return _for_buffers(reasoner, reasoner.model.buffers, request)
    planner = MemoryPlanner(reasoner, request, schedule)
    return _named(planner, *planner.search())


def confirm(reasoner: Reasoner, plan: MemoryPlan) -> None:
    _refuse_unless(check(reasoner, read_plan(plan.data)), "no safe plan was found")


def for_written_model(plan: MemoryPlan, model: Model) -> MemoryPlan:
    """The same plan for `model`, which is `plan.model` in the plan's order, and so has other ids."""

    def new_ids(kind: str) -> list[int]:
        id_of = {name: id for id, name in enumerate(model.names(kind))}
        return [id_of[name] for name in plan.model.names(kind)]

    nodes, values = new_ids(NODE), new_ids(VALUE)
    return replace(
        plan,
        model=model,
        order=list(range(len(plan.order))),
        steps=[nodes[node] for node in plan.steps],
        edits=Edits(
            offsets={values[value]: offset for value, offset in plan.edits.offsets.items()},
            sizes={
                values[value]: size for value, size in plan.edits.sizes.items() if value in plan.edits.offsets
            },
        ),
    )


def _refuse_unless(verdict: Any, what: str) -> None:
    if not verdict:
        raise InputError(f"{what}: {verdict.reason.splitlines()[1]}")


def _for_buffers(reasoner: Reasoner, table: BufferTable, request: PlanRequest) -> MemoryPlan:
    model = reasoner.model
    fixed = model.rows("placement")
    if fixed:
        only_fixed = reasoner.assuming(outside_plan=model.rows("value"))
        _refuse_unless(
            check(only_fixed, None, PlanRequest(alignment=request.alignment)),
            "the fixed offsets are not safe",
        )
    offsets = np.full(model.count(VALUE), FREE)
    offsets[[value for value, *_ in fixed]] = [offset for _, _, offset, _ in fixed]
    alignment = request.alignment or 1
    own: dict[int, int] = dict(model.rows("value_alignment"))
    alignments = np.array([own.get(value, alignment) for value in range(len(offsets))], np.int64)
    lower, upper, size = (np.array(column, np.int64) for column in (table.lower, table.upper, table.size))
    packing = request.pack(Buffers(lower, upper, size, alignments, offsets))
    placed = list(
        map(Placed, model.names(VALUE), packing.offsets.tolist(), table.size, table.lower, table.upper)
    )
    _, first, end = np.array(model.rows("buffer_life")).T
    live = live_bytes(first, end, size, len(table.times))
    peak = _peak(table.times[int(live.argmax())], int(live.max()), placed)
    return MemoryPlan(
        *(packing.arena, packing.lower_bound, alignment, placed, placed, peak, model, Edits()),
        capacity=request.capacity,
        is_interrupted=packing.interrupted,
    )


def _peak(step: int, size: int, tensors: Sequence[Placed]) -> dict[str, Any]:
    held = sorted((each for each in tensors if each.lower <= step < each.upper), key=lambda each: -each.bytes)
    return {"step": step, "bytes": size, "tensors": [each.name for each in held if each.bytes]}


def _named(planner: MemoryPlanner, arrangement: Arrangement, packings: Mapping[str, Packing]) -> MemoryPlan:
    model, timeline, sizes, main = planner.model, arrangement.timeline, planner.sizes, packings[MAIN]
    names, nodes = model.names(VALUE), model.names(NODE)
    offsets = {
        value: offset + start
        for space, blocks in arrangement.blocks.items()
        for block, offset in zip(blocks, packings[space].offsets.tolist(), strict=True)
        for value, start in block.members.items()
    }
    groups = list(dict.fromkeys(planner.block_of.values()))
    lower, upper = (each.tolist() for each in timeline.lifetimes(groups))
    tensors = {
        value: Placed(names[value], offsets[value], sizes[value], first, end, group.space)
        for group, first, end in zip(groups, lower, upper, strict=True)
        for value in group.members
        if value in sizes
    }
    whole = arrangement.buffers[MAIN]
    columns = (main.offsets, whole.size, whole.lower, whole.upper)
    labels = [names[min(block.members)] for block in arrangement.blocks[MAIN]]
    inner = {node for node, _ in model.rows("node_scope")}
    position = {node: at for at, node in enumerate(node for node in range(len(nodes)) if node not in inner)}
    step = int(arrangement.live.argmax()) if timeline.nodes else 0
    peak = _peak(step, arrangement.peak, [tensors[value] for value in _occupants(planner, arrangement, step)])
    is_reordered = timeline.nodes != planner.timeline.nodes
    return MemoryPlan(
        main.arena,
        main.lower_bound,
        planner.alignment,
        [tensors[value] for value in sorted(tensors)],
        list(map(Placed, labels, *(column.tolist() for column in columns))),
        {"node": nodes[timeline.nodes[step]] if timeline.nodes else None, **peak},
        model,
        Edits(order=timeline.main_nodes if is_reordered else None, offsets=offsets, sizes=sizes),
        order=[] if planner.schedule.listed else [position[node] for node in timeline.main_nodes],
        steps=timeline.nodes,
        is_reordered=is_reordered,
        is_order_chosen=planner.chooses_order,
        views=[(names[view], names[base]) for base, view in sorted(planner.found["planned_view"])],
        in_place=[(nodes[node], names[output], names[input]) for node, input, output in arrangement.in_place],
        in_place_kernels=list(planner.request.in_place),
        spaces={space: packing.arena for space, packing in packings.items() if space != MAIN},
        outside=_outside(planner),
        capacity=planner.request.capacity,
        is_interrupted=main.interrupted,
    )


def _occupants(planner: MemoryPlanner, arrangement: Arrangement, step: int) -> list[int]:
    """The tensors that fill the main memory at `step`. Of those that share bytes, the last written counts."""
    start, buffers = arrangement.timeline.start, arrangement.buffers[MAIN]
    written: dict[int, int] = {}
    for origin, node in planner.found["used_from"]:
        written[origin] = min(start[node], written.get(origin, start[node]))
    occupants: list[int] = []
    for index in np.flatnonzero((buffers.lower <= step) & (step < buffers.upper)).tolist():
        members = arrangement.blocks[MAIN][index].members
        origins = sorted((each for each in members if each in written), key=written.__getitem__)
        # A block that is in use before its first write, or has none, still needs a name.
        present = [each for each in origins if written[each] <= step] or origins[:1] or [min(members)]
        occupants += {members[each]: each for each in present if each in planner.sizes}.values()
    return sorted(occupants)


def _outside(planner: MemoryPlanner) -> dict[str, int | None]:
    sizes: dict[str, list[Any]] = {"inputs": [], "weights": [], "constants": []}
    counted = planner.sizes | dict(planner.reasoner.derive("tied_bytes")["tied_bytes"])
    for value, kind in planner.found["outside_arena"]:
        sizes[kind].append(counted.get(value))
    return {kind: None if None in each else sum(each) for kind, each in sizes.items()}
