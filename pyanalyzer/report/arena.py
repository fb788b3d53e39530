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
from pyanalyzer.util.messages import printable


def map_of_plan(reasoner: Reasoner, plan: MemoryPlan) -> dict[str, Any]:
    """The map of a plan that we made. Its live bytes are the planner's, which include padding."""
    model = reasoner.model
    if model.buffers:
        times = dict(zip(model.buffers.times, range(len(model.buffers.times)), strict=True))
        groups = [[each._replace(lower=times[each.lower], upper=times[each.upper])] for each in plan.tensors]
        return _map(reasoner, groups, {MAIN: plan.arena_bytes}, (), ())
    # A view has the place and the lifetime of its base, or none at all.
    views, first = {name for name, _ in plan.views}, dict[object, str]()
    holders = {}
    for each in sorted(plan.tensors, key=lambda each: each.name in views):
        same = first.setdefault((each.space, each.offset, each.lower, each.upper), each.name)
        holders[each.name] = same if each.name in views else each.name
    for view, base in plan.views:
        holders.setdefault(view, holders.get(base, view))
    # Where our plans let two live tensors share memory, those start at the same offset.
    at_offset = defaultdict(list)
    for each in _from_their_writers(plan, [each for each in plan.tensors if holders[each.name] == each.name]):
        at_offset[each.space, each.offset].append(each)
    sizes = {MAIN: plan.arena_bytes, **plan.spaces}
    return _map(reasoner, list(at_offset.values()), sizes, plan.steps, holders.items(), plan.buffers)


def _from_their_writers(plan: MemoryPlan, tensors: Sequence[Placed]) -> Iterator[Placed]:
    """A plan gives the results of all branches one lifetime. Start later ones where they are written."""
    names, step_of = plan.model.names(VALUE), {node: step for step, node in enumerate(plan.steps)}
    written = {names[value]: step_of.get(node, 0) for node, _, value in plan.model.rows("node_output")}
    seen = set()
    for tensor in sorted(tensors, key=lambda each: written.get(each.name, 0)):
        place = tensor.space, tensor.offset, tensor.lower, tensor.upper
        step = written.get(tensor.name, 0)
        yield tensor._replace(lower=step) if place in seen and tensor.lower < step < tensor.upper else tensor
        seen.add(place)


def map_of_check(reasoner: Reasoner) -> dict[str, Any]:
    """The map of the plan under test, which `reasoner` holds."""
    found = reasoner.derive("holds", "runs_in_place", "alternatives")
    tensors, steps = _occupants(reasoner)
    # Tensors that clash are not paired, so each of them counts in full.
    sharing = [*found["alternatives"], *((origin, output) for _, origin, output in found["runs_in_place"])]
    sizes = dict(
        [*((MAIN, *row) for row in sorted(reasoner.rows("arena_size"))[:1]), *reasoner.rows("space_size")]
    )
    names = reasoner.model.names(VALUE)
    aliases = [(names[value], names[origin]) for origin, value in sorted(found["holds"])]
    return _map(reasoner, _connected(tensors, sharing), sizes, steps, aliases)


def _occupants(reasoner: Reasoner) -> tuple[dict[int, Placed], list[int]]:
    """The tensors that the plan under test places, by value, and the node at each step."""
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
    """The tensors in groups, such that the two of each pair are in one group."""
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
    groups: Sequence[Sequence[Placed]],
    sizes: Mapping[str, int],
    steps: Sequence[int],
    aliases: Iterable[tuple[str, str]],
    buffers: Sequence[Placed] = (),
) -> dict[str, Any]:
    """The data that map.js draws.

    The tensors of a group may share memory. Each alias comes with the tensor whose memory it is.
    `buffers`, if there are any, add up to the live bytes of the main space.
    """
    model, other_names = reasoner.model, defaultdict[str, list[str]](list)
    for alias, holder in aliases:
        if alias != holder:
            other_names[holder].append(printable(alias))
    names, nodes = model.names(VALUE), model.names(NODE)
    ops: dict[int, str] = dict(model.rows("node_op"))
    makers = {names[value]: ops[node] for node, _, value in model.rows("node_output")}
    shapes: dict[int, str] = dict(reasoner.rows("value_shape"))
    types = {
        names[value]: f"{dtype}[{shapes[value]}]" if value in shapes else dtype
        for value, dtype in reasoner.rows("value_dtype")
    }
    labels = [f"{nodes[node]} ({ops[node]})" for node in steps]
    if model.buffers:
        labels = [f"time {time}" for time in model.buffers.times]
    spaces = []
    for space in sorted({group[0].space for group in groups}, key=lambda space: (space != MAIN, space)):
        own_groups = [group for group in groups if group[0].space == space]
        own = [each for group in own_groups for each in group]
        numbers = {each.name: number for number, each in enumerate(own)}
        held = list(holdings(own_groups))
        spaces.append(
            {
                "name": printable(space),
                "bytes": sizes.get(space) or max(each.offset + each.bytes for each in own),
                "live": _live(buffers if buffers and space == MAIN else held, len(labels)),
                "holdings": [[numbers[name], *rest] for name, *rest in held],
                "tensors": [
                    [
                        *map(printable, (name, types.get(name, ""), makers.get(name, ""))),
                        *place,
                        other_names[name],
                    ]
                    for name, *place, _ in own
                ],
            }
        )
    return {
        "steps": list(map(printable, labels)),
        "has_order": not model.buffers,
        "spaces": spaces,
        "clashes": [],
        "faults": [],
    }


def _live(pieces: Sequence[Placed | Holding], steps: int) -> list[int]:
    lower, upper, size = np.array([(x.lower, x.upper, x.bytes) for x in pieces], np.int64).reshape(-1, 3).T
    return list(live_bytes(lower, upper, size, steps).tolist())
