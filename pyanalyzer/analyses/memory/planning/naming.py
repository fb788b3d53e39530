"""Turns the planner's result, which is in ids and arrays, into a `MemoryPlan` with names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.blocks import distinct_blocks
from pyanalyzer.analyses.memory.plan import MemoryPlan, Placed, describe_peak
from pyanalyzer.analyses.memory.plan_files import MAIN, OUTSIDE_KEYS
from pyanalyzer.analyses.memory.planning.arrangement import Arrangement
from pyanalyzer.analyses.memory.planning.planner import MemoryPlanner
from pyanalyzer.analyses.memory.schedule import main_graph_nodes
from pyanalyzer.analyses.memory.timeline import Timeline
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.packing.problem import Packing


def named_plan(
    planner: MemoryPlanner,
    arrangement: Arrangement,
    packings: Mapping[str, Packing],
    given_timeline: Timeline,
) -> MemoryPlan:
    """Make the plan for an arrangement, given its offsets in each memory space and the model's own order."""
    timeline, main = arrangement.timeline, packings[MAIN]
    names, node_names = planner.model.names(VALUE), planner.model.names(NODE)
    offsets = _value_offsets(arrangement, packings)
    tensors = _placed_tensors(planner, timeline, offsets)
    is_reordered = timeline.nodes != given_timeline.nodes
    return MemoryPlan(
        arena_bytes=main.arena,
        lower_bound_bytes=main.lower_bound,
        alignment=planner.alignment,
        tensors=[tensors[value] for value in sorted(tensors)],
        buffers=_placed_blocks(planner, arrangement, main),
        peak=_peak(planner, arrangement, tensors),
        model=planner.model,
        offsets=offsets,
        sizes=planner.sizes,
        new_order=timeline.main_nodes if is_reordered else None,
        order=_file_positions(planner, timeline),
        steps=timeline.nodes,
        is_reordered=is_reordered,
        is_order_chosen=planner.chooses_order,
        views=[(names[view], names[base]) for base, view in sorted(planner.derived["planned_view"])],
        in_place=[
            (node_names[each.node], names[each.output], names[each.input]) for each in arrangement.in_place
        ],
        in_place_kernels=list(planner.request.in_place),
        spaces={space: packing.arena for space, packing in packings.items() if space != MAIN},
        outside=_bytes_outside(planner),
        all_inside=planner.request.all_inside,
        capacity=planner.request.capacity,
        is_interrupted=main.interrupted,
    )


def _value_offsets(arrangement: Arrangement, packings: Mapping[str, Packing]) -> dict[int, int]:
    offsets = {}
    for space, blocks in arrangement.blocks.items():
        for block, block_offset in zip(blocks, packings[space].offsets.tolist(), strict=True):
            for value, start in block.members.items():
                offsets[value] = block_offset + start
    return offsets


def _placed_tensors(
    planner: MemoryPlanner, timeline: Timeline, offsets: Mapping[int, int]
) -> dict[int, Placed]:
    """Describe each value that has a size. Its lifetime is its block's, before any in-place merging."""
    names, sizes = planner.model.names(VALUE), planner.sizes
    blocks = distinct_blocks(planner.block_of)
    lowers, uppers = timeline.lifetimes(blocks)
    tensors = {}
    for block, lower, upper in zip(blocks, lowers.tolist(), uppers.tolist(), strict=True):
        for value in block.members:
            if value in sizes:
                tensors[value] = Placed(names[value], offsets[value], sizes[value], lower, upper, block.space)
    return tensors


def _placed_blocks(planner: MemoryPlanner, arrangement: Arrangement, packing: Packing) -> list[Placed]:
    """Describe each block of the main space, under the name of its first value or of its shared output."""
    names, buffers = planner.model.names(VALUE), arrangement.buffers[MAIN]
    # A cache that grows has the size of its output, which matters to those who resize the buffers by name.
    shared = {output for output, _ in planner.reasoner.rows("shared_output")}
    labels = [
        names[min(shared.intersection(block.members) or block.members)] for block in arrangement.blocks[MAIN]
    ]
    offsets, sizes = packing.offsets.tolist(), buffers.size.tolist()
    return list(map(Placed, labels, offsets, sizes, buffers.lower.tolist(), buffers.upper.tolist()))


def _file_positions(planner: MemoryPlanner, timeline: Timeline) -> list[int]:
    """List the order as a plan file states it. Under a schedule file, the plan states none."""
    if planner.schedule.listed:
        return []
    position_of = {node: position for position, node in enumerate(main_graph_nodes(planner.model))}
    return [position_of[node] for node in timeline.main_nodes]


def _peak(planner: MemoryPlanner, arrangement: Arrangement, tensors: Mapping[int, Placed]) -> dict[str, Any]:
    step, node_name = 0, None
    if nodes := arrangement.timeline.nodes:
        step = int(arrangement.live.argmax())
        node_name = planner.model.names(NODE)[nodes[step]]
    occupants = [tensors[value] for value in _occupants(planner, arrangement, step)]
    return {"node": node_name, **describe_peak(step, arrangement.peak, occupants)}


def _occupants(planner: MemoryPlanner, arrangement: Arrangement, step: int) -> list[int]:
    """List the values that fill the main space at `step`. Of those that share bytes, the latest counts."""
    start, buffers = arrangement.timeline.start, arrangement.buffers[MAIN]
    first_write = {value: -1 for (value,) in planner.derived["arena_input"]}
    for origin, node in planner.derived["used_from"]:
        first_write[origin] = min(start[node], first_write.get(origin, start[node]))
    occupants: list[int] = []
    for index in np.flatnonzero((buffers.lower <= step) & (step < buffers.upper)).tolist():
        members = arrangement.blocks[MAIN][index].members
        origins = sorted((value for value in members if value in first_write), key=first_write.__getitem__)
        present = [value for value in origins if first_write[value] <= step]
        if not present:
            # A block that is in use before its first write, or has none, still needs a name.
            present = [origins[0] if origins else min(members)]
        latest_by_start = {members[value]: value for value in present if value in planner.sizes}
        occupants += latest_by_start.values()
    return sorted(occupants)


def _bytes_outside(planner: MemoryPlanner) -> dict[str, int | None]:
    """Add up the bytes outside the arena, by the kind that the rules give. An unknown size makes it None."""
    tied = planner.reasoner.read(*reads.TIED_WEIGHTS)["tied_bytes"]
    sizes = planner.sizes | {row.value: row.bytes for row in tied}
    totals: dict[str, int | None] = dict.fromkeys(OUTSIDE_KEYS, 0)
    for value, kind in planner.derived["outside_arena"]:
        total = totals.get(kind, 0)
        if total is None or value not in sizes:
            totals[kind] = None
        else:
            totals[kind] = total + sizes[value]
    return totals
