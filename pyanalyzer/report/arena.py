"""A plan as the data of a map: one rectangle of bytes and steps for each piece of memory."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pyanalyzer.analyses.memory.plan import MemoryPlan, Placed
from pyanalyzer.analyses.memory.plan_files import MAIN
from pyanalyzer.analyses.memory.timeline import Timeline, live_bytes
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.report.occupancy import Holding, holdings
from pyanalyzer.report.values import OUTSIDE_READS, ValueRows
from pyanalyzer.util.messages import printable

_Limit = tuple[str, int]
"""What a limit on a memory is called, and its bytes."""


def map_of_plan(reasoner: Reasoner, plan: MemoryPlan) -> dict[str, Any]:
    """Return the map of a plan that the planner made. Its live bytes include padding, as the planner's do."""
    buffers, limits = reasoner.model.buffers, {MAIN: _capacity_limits(plan.capacity)}
    if buffers:
        step_at = {time: step for step, time in enumerate(buffers.times)}
        groups = [
            [each._replace(lower=step_at[each.lower], upper=step_at[each.upper])] for each in plan.tensors
        ]
        return _map(reasoner, groups=groups, limits=limits, steps=(), aliases=())
    holders = _holders(plan)
    # Where the planner lets two live tensors share memory, they start at the same offset.
    at_offset = defaultdict(list)
    for each in _from_their_writers(plan, [each for each in plan.tensors if holders[each.name] == each.name]):
        at_offset[each.space, each.offset].append(each)
    return _map(
        reasoner,
        groups=list(at_offset.values()),
        limits=limits,
        steps=plan.steps,
        aliases=holders.items(),
        buffers=plan.buffers,
    )


def _capacity_limits(capacity: int | None) -> list[_Limit]:
    return [] if capacity is None else [("Capacity", capacity)]


def _holders(plan: MemoryPlan) -> dict[str, str]:
    """Map the name of each tensor to that of the tensor whose memory it is: its base, or itself."""
    views = {name for name, _ in plan.views}
    first_in_rectangle: dict[object, str] = {}
    holders = {}
    # A view has the offset and the lifetime of its base, or is not placed at all.
    for each in sorted(plan.tensors, key=lambda each: each.name in views):
        first = first_in_rectangle.setdefault((each.space, each.offset, each.lower, each.upper), each.name)
        holders[each.name] = first if each.name in views else each.name
    for view, base in plan.views:
        holders.setdefault(view, holders.get(base, view))
    return holders


def _from_their_writers(plan: MemoryPlan, tensors: Sequence[Placed]) -> Iterator[Placed]:
    """Start the result of a later branch where it is written. A plan gives all of them one lifetime."""
    names, step_of = plan.model.names(VALUE), {node: step for step, node in enumerate(plan.steps)}
    written = {names[value]: step_of.get(node, 0) for node, _, value in plan.model.rows("node_output")}
    seen = set()
    for tensor in sorted(tensors, key=lambda each: written.get(each.name, 0)):
        rectangle = tensor.space, tensor.offset, tensor.lower, tensor.upper
        step = written.get(tensor.name, 0)
        if rectangle in seen and tensor.lower < step < tensor.upper:
            yield tensor._replace(lower=step)
        else:
            yield tensor
        seen.add(rectangle)


def map_of_check(reasoner: Reasoner, capacity: int | None) -> dict[str, Any]:
    """Return the map of the plan under test, which `reasoner` holds."""
    found = reasoner.derive("runs_in_place", "alternatives", *OUTSIDE_READS)
    tensors, steps = _occupants(reasoner)
    # Tensors that clash are not paired, so each of them counts in full.
    sharing = [*found["alternatives"], *((origin, output) for _, origin, output in found["runs_in_place"])]
    limits = {space: [("Stated size", size)] for space, size in reasoner.rows("space_size")}
    # The rules get the user's capacity as one more size of the arena.
    stated = {size for (size,) in reasoner.rows("arena_size")} - {capacity}
    stated.update(whole for whole, _ in reasoner.rows("stated_total"))
    limits[MAIN] = [*_capacity_limits(capacity), *(("Stated size", size) for size in sorted(stated))]
    names = reasoner.model.names(VALUE)
    aliases = [(names[value], names[origin]) for origin, value in sorted(found["holds"])]
    return _map(reasoner, groups=_connected(tensors, sharing), limits=limits, steps=steps, aliases=aliases)


def _occupants(reasoner: Reasoner) -> tuple[dict[int, Placed], list[int]]:
    """Return the tensors that the plan under test places, by value, and the node at each step."""
    found = reasoner.derive("occupant", "needed_by", "lasts", "goes_round", "not_run")
    timeline, names = Timeline.of(reasoner), reasoner.model.names(VALUE)
    ends = timeline.ends_of(reasoner) | {value: len(timeline.nodes) for value, _ in found["lasts"]}
    starts = {value: max(place, 0) for value, *_, place in found["occupant"]}
    for value, loop, _ in found["goes_round"]:  # the next iteration needs it from its first step
        if value in starts:
            starts[value] = min(starts[value], timeline.start[loop])
    # As in our own plans, a node that the plan neither runs nor gives memory is no step.
    skipped = sorted({timeline.start[node] for (node,) in found["not_run"]} - set(starts.values()))
    tensors = {}
    for value, space, offset, size, _ in sorted(found["occupant"]):
        places = starts[value], max(ends.get(value, 0), starts[value] + 1)
        lower, upper = (place - bisect_left(skipped, place) for place in places)
        tensors[value] = Placed(names[value], offset, size, lower, upper, space)
    return tensors, np.delete(np.array(timeline.nodes, np.int64), skipped).tolist()


def _connected(tensors: Mapping[int, Placed], pairs: Rows) -> list[list[Placed]]:
    """Group the tensors, so that the two of each pair are in one group."""
    partners = defaultdict(set)
    for one, other in pairs:
        if one in tensors and other in tensors and tensors[one].space == tensors[other].space:
            partners[one].add(other)
            partners[other].add(one)
    groups, seen = [], set[int]()
    for value in tensors:
        if value not in seen:
            members = reachable(partners, [value])
            seen |= members
            groups.append([tensors[member] for member in sorted(members)])
    return groups


def _map(
    reasoner: Reasoner,
    *,
    groups: Sequence[Sequence[Placed]],
    limits: Mapping[str, Sequence[_Limit]],
    steps: Sequence[int],
    aliases: Iterable[tuple[str, str]],
    buffers: Sequence[Placed] = (),
) -> dict[str, Any]:
    """Return the data that the script in templates/map/ draws.

    The tensors of a group may share memory. Each alias comes with the tensor whose memory it is.
    `buffers`, if there are any, add up to the live bytes of the main space.
    """
    model = reasoner.model
    nodes = model.names(NODE)
    ops: dict[int, str] = dict(model.rows("node_op"))
    labels = [printable(f"{nodes[node]} ({ops[node]})") for node in steps]
    # Times are text, since JavaScript would round a large one.
    times = [f"{time:,}" for time in model.buffers.times] if model.buffers else None
    step_count = len(times) - 1 if times else len(labels)
    value_rows = ValueRows(reasoner)
    spaces = []
    for space in sorted({group[0].space for group in groups}, key=lambda space: (space != MAIN, space)):
        own_groups = [group for group in groups if group[0].space == space]
        tensors = [each for group in own_groups for each in group]
        numbers = {each.name: number for number, each in enumerate(tensors)}
        held = list(holdings(own_groups))
        spaces.append(
            {
                "name": printable(space),
                "used": max(each.offset + each.bytes for each in tensors),
                "limits": limits.get(space, ()),
                "live": _live(buffers if buffers and space == MAIN else held, step_count),
                "holdings": [[numbers[each.name], each.bytes, each.lower, each.upper] for each in held],
                "tensors": list(map(value_rows.drawn, tensors)),
            }
        )
    drawn = {tensor.name for group in groups for tensor in group}
    return {
        "steps": labels,
        "times": times,
        "spaces": spaces,
        "others": list(value_rows.others(drawn, aliases)),
        "clashes": [],
        "faults": [],
    }


def _live(pieces: Sequence[Placed | Holding], steps: int) -> list[int]:
    """Add up the bytes that are in use at each step."""
    table = np.array([(each.lower, each.upper, each.bytes) for each in pieces], np.int64).reshape(-1, 3)
    lower, upper, size = table.T
    return list(live_bytes(lower, upper, size, steps).tolist())
