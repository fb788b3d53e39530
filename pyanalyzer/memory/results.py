"""From a request to a named plan, for a model or a list of buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyanalyzer.edits import Edits
from pyanalyzer.errors import InputError
from pyanalyzer.formats.buffers import BufferList
from pyanalyzer.memory.checking import check
from pyanalyzer.memory.planned import MemoryPlan, Placed
from pyanalyzer.memory.planning import Arrangement, Planner
from pyanalyzer.memory.plans import MAIN, read_plan
from pyanalyzer.memory.requests import Request
from pyanalyzer.memory.schedule import Schedule
from pyanalyzer.memory.timeline import live_bytes
from pyanalyzer.packing.problem import FREE, Buffers, Packing
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import NODE, VALUE


def unchecked_plan(reasoner: Reasoner, request: Request, schedule: Schedule) -> MemoryPlan:
    if isinstance(reasoner.model, BufferList):
        return _for_buffers(reasoner, reasoner.model, request)
    planner = Planner(reasoner, request, schedule)
    return _named(planner, *planner.search())


def confirm(reasoner: Reasoner, plan: MemoryPlan) -> None:
    _refuse_unless(check(reasoner, read_plan(plan.data)), "no safe plan was found")


def _refuse_unless(verdict: Any, what: str) -> None:
    if not verdict:
        raise InputError(f"{what}: {verdict.reason.splitlines()[1]}")


def _for_buffers(reasoner: Reasoner, model: BufferList, request: Request) -> MemoryPlan:
    fixed = model.rows("placement")
    if fixed:
        only_fixed = reasoner.assuming(outside_plan=model.rows("value"))
        _refuse_unless(
            check(only_fixed, None, Request(alignment=request.alignment)), "the fixed offsets are not safe"
        )
    offsets = np.full(model.count(VALUE), FREE)
    offsets[[value for value, *_ in fixed]] = [offset for _, _, offset, _ in fixed]
    alignment = request.alignment or 1
    own: dict[int, int] = dict(model.rows("value_alignment"))
    alignments = np.array([own.get(value, alignment) for value in range(len(offsets))], np.int64)
    lower, upper, size = (np.array(column, np.int64) for column in (model.lower, model.upper, model.size))
    packing = request.pack(Buffers(lower, upper, size, alignments, offsets))
    placed = list(
        map(Placed, model.names(VALUE), packing.offsets.tolist(), model.size, model.lower, model.upper)
    )
    _, first, end = np.array(model.rows("buffer_life")).T
    live = live_bytes(first, end, size, len(model.times))
    peak = _peak(model.times[live.argmax()], int(live.max()), placed)
    return MemoryPlan(
        *(packing.arena, packing.lower_bound, alignment, placed, placed, peak, model, Edits()),
        capacity=request.capacity,
        is_interrupted=packing.interrupted,
    )


def _peak(step: int, size: int, tensors: Sequence[Placed]) -> dict[str, Any]:
    held = sorted((each for each in tensors if each.lower <= step < each.upper), key=lambda each: -each.bytes)
    return {"step": step, "bytes": size, "tensors": [each.name for each in held if each.bytes]}


def _named(planner: Planner, arrangement: Arrangement, packings: Mapping[str, Packing]) -> MemoryPlan:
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
    origins = dict.fromkeys(value for value, _ in sorted(planner.found["used_from"]))
    peak = _peak(
        step,
        int(arrangement.live.max(initial=0)),
        [tensors[value] for value in origins if tensors[value].space == MAIN],
    )
    is_reordered = timeline is not planner.timeline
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
        views=[(names[view], names[base]) for base, view in sorted(planner.found["planned_view"])],
        in_place=[(nodes[node], names[output], names[input]) for node, input, output in arrangement.in_place],
        in_place_kernels=list(planner.request.in_place),
        spaces={space: packing.arena for space, packing in packings.items() if space != MAIN},
        outside=_outside(planner),
        capacity=planner.request.capacity,
        is_interrupted=main.interrupted,
    )


def _outside(planner: Planner) -> dict[str, int | None]:
    sizes: dict[str, list[Any]] = {"inputs": [], "weights": [], "constants": []}
    counted = planner.sizes | dict(planner.reasoner.derive("tied_bytes")["tied_bytes"])
    for value, kind in planner.found["outside_arena"]:
        sizes[kind].append(counted.get(value))
    return {kind: None if None in each else sum(each) for kind, each in sizes.items()}
