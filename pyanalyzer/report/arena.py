"""A plan as the data of a map: one rectangle of bytes and steps for each piece of memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pyanalyzer.formats.buffers import BufferList
from pyanalyzer.memory.planned import MemoryPlan, Placed
from pyanalyzer.memory.plans import MAIN
from pyanalyzer.memory.timeline import Timeline, live_bytes
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import NODE, VALUE
from pyanalyzer.texts import printable


def map_of_plan(reasoner: Reasoner, plan: MemoryPlan) -> dict[str, Any]:
    model = reasoner.model
    if isinstance(model, BufferList):
        times = dict(zip(model.times, range(len(model.times)), strict=True))
        tensors = [each._replace(lower=times[each.lower], upper=times[each.upper]) for each in plan.tensors]
        return _map(reasoner, tensors, tensors, {MAIN: plan.arena_bytes}, (), ())
    # A view has the place and the lifetime of its base, or none at all.
    views, first = {name for name, _ in plan.views}, dict[object, str]()
    holders = {}
    for each in sorted(plan.tensors, key=lambda each: each.name in views):
        same = first.setdefault((each.space, each.offset, each.lower, each.upper), each.name)
        holders[each.name] = same if each.name in views else each.name
    for view, base in plan.views:
        holders.setdefault(view, holders.get(base, view))
    tensors = [each for each in plan.tensors if holders[each.name] == each.name]
    counted = [*plan.buffers, *(each for each in tensors if each.space != MAIN)]
    return _map(
        reasoner, tensors, counted, {MAIN: plan.arena_bytes, **plan.spaces}, plan.steps, holders.items()
    )


def map_of_check(reasoner: Reasoner) -> dict[str, Any]:
    """`reasoner` holds the plan under test."""
    found = reasoner.derive("occupant", "needed_by", "lasts", "runs_in_place", "holds")
    timeline, names = Timeline.of(reasoner), reasoner.model.names(VALUE)
    ends = timeline.ends_of(reasoner) | {value: len(timeline.nodes) for value, _ in found["lasts"]}
    tensors = {
        value: Placed(names[value], offset, size, max(place, 0), max(ends.get(value, 0), place + 1), space)
        for value, space, offset, size, place in sorted(found["occupant"])
    }
    # What is written over in place is not counted beside what replaces it.
    replaced = {origin for _, origin, _ in found["runs_in_place"]}
    counted = [each._replace(upper=each.upper - (value in replaced)) for value, each in tensors.items()]
    sizes = dict(
        [*((MAIN, *row) for row in sorted(reasoner.rows("arena_size"))[:1]), *reasoner.rows("space_size")]
    )
    aliases = [(names[value], names[origin]) for origin, value in sorted(found["holds"])]
    return _map(reasoner, list(tensors.values()), counted, sizes, timeline.nodes, aliases)


def _map(
    reasoner: Reasoner,
    tensors: Sequence[Placed],
    counted: Sequence[Placed],
    sizes: Mapping[str, int],
    steps: Sequence[int],
    aliases: Iterable[tuple[str, str]],
) -> dict[str, Any]:
    """`counted` adds up to the live bytes. Each alias comes with the tensor whose memory it is."""
    model, other_names = reasoner.model, defaultdict[str, list[str]](list)
    for alias, holder in aliases:
        other_names[holder] += [printable(alias)] * (alias != holder)
    names, nodes = model.names(VALUE), model.names(NODE)
    ops: dict[int, str] = dict(model.rows("node_op"))
    makers = {names[value]: ops[node] for node, _, value in model.rows("node_output")}
    shapes: dict[int, str] = dict(reasoner.rows("value_shape"))
    types = {
        names[value]: f"{dtype}[{shapes[value]}]" if value in shapes else dtype
        for value, dtype in reasoner.rows("value_dtype")
    }
    labels = [f"{nodes[node]} ({ops[node]})" for node in steps]
    labels += [f"time {time}" for time in model.times] if isinstance(model, BufferList) else []
    spaces = []
    for space in dict.fromkeys(sorted((each.space for each in tensors), key=lambda space: space != MAIN)):
        own = [each for each in tensors if each.space == space]
        _, _, size, lower, upper, _ = map(
            np.array, zip(*(x for x in counted if x.space == space), strict=True)
        )
        spaces.append(
            {
                "name": printable(space),
                "bytes": sizes.get(space) or max(each.offset + each.bytes for each in own),
                "live": live_bytes(lower, upper, size, len(labels)).tolist(),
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
    return {"steps": list(map(printable, labels)), "spaces": spaces, "clashes": [], "faults": []}
