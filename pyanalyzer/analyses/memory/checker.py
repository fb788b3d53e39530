"""Check a memory plan: the model's own, or one from a file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from math import inf
from typing import Any

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.messages import MemoryWording, Verdict
from pyanalyzer.analyses.memory.neighbours import AddressMap
from pyanalyzer.analyses.memory.plan_files import MAIN, PlanFile
from pyanalyzer.analyses.memory.request import PlanRequest, kernel_rows
from pyanalyzer.analyses.memory.schedule import ORDER, Order
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Computation
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import paragraph

MOST_EXTRA_PAIRS = 100_000
_MOST_SUSPECTS = 200
_ALWAYS = -inf, inf


@dataclass
class Geometry:
    """Gives the relations that are arithmetic on a plan's offsets."""

    reasoner: Reasoner
    alignment: int

    def rows(self, relation: str) -> Rows:
        placements = self.reasoner.rows("placement")
        if relation == "off_alignment":
            own: dict[int, int] = dict(self.reasoner.rows("value_alignment"))
            return [(value,) for value, _, offset, _ in placements if offset % own.get(value, self.alignment)]
        return self._neighbours if placements else ()

    @cached_property
    def layout(self) -> AddressMap:
        return AddressMap(self.reasoner.derive("occupant")["occupant"])

    @cached_property
    def _neighbours(self) -> Rows:
        return list(self.layout.neighbours())


GEOMETRY = Computation(
    "geometry", reads.GEOMETRY, lambda session: Geometry(session.reasoner, session.model.alignment)
)


def with_plan(reasoner: Reasoner, plan: PlanFile) -> Reasoner:
    model, rows = reasoner.model, {}
    if plan.is_buffer_list and not model.rows("buffer_life"):
        raise InputError(
            f"{plan.source} lists buffers with their lifetimes; check it alone, or give the plan as JSON"
        )
    needed: dict[int, int] = dict(reasoner.rows("value_most_bytes"))
    needed |= {value: size for value, _, size in reasoner.rows("reservation") if size}
    typed = {value for value, _ in reasoner.rows("value_dtype")}
    for place, name, offset, size, space in plan.tensors:
        value = model.id_at(VALUE, name, place)
        if value in rows:
            raise place.error(f"{name} is placed twice")
        if value not in needed and (size is None or value in typed):
            raise place.error(f"the size of {name} is unknown, so the plan cannot be checked; infer says why")
        rows[value] = (value, space, offset, needed[value] if size is None else size)
    inner = {node for node, _ in model.rows("node_scope")}
    main = [node for node in range(model.count(NODE)) if node not in inner]
    if max(plan.order, default=-1) >= len(main) or len(set(plan.order)) < len(plan.order):
        raise InputError(f"{plan.source}: the order must list positions below {len(main)}, each once")
    order = [main[position] for position in plan.order]
    ordering = reasoner.providers[ORDER.name]
    assert isinstance(ordering, Order)
    if order and ordering.schedule.listed:
        raise InputError(f"{plan.source} has an order, and so has the schedule; give only one")
    if order != sorted(order):
        _refuse_other_turns(reasoner, order, plan.source)
    if order:
        schedule = replace(ordering.schedule, order=order, order_source=plan.source)
        reasoner = reasoner.with_provider(ORDER.name, Order(model, schedule))
    given: dict[str, Rows] = {
        "placement": list(rows.values()),
        "arena_size": [(size,) for space, size in plan.arenas if space == MAIN],
        "space_size": [each for each in plan.arenas if each[0] != MAIN],
        # These describe the model's own offsets, which the plan replaces.
        "stated_total": (),
        "arena_region": (),
        "shifted_read": (),
    }
    for relation, pairs in (("listed_view", plan.views), ("listed_in_place", plan.in_place)):
        given[relation] = [tuple(model.id_at(VALUE, name, at) for name in names) for at, *names in pairs]
    return replace(reasoner, given=given)


def _refuse_other_turns(reasoner: Reasoner, order: list[int], source: str) -> None:
    turns = {node for (node,) in reasoner.derive("keeps_turn")["keeps_turn"]}
    places: dict[int, int] = dict(reasoner.rows("node_place") if turns else ())
    for first, second in pairwise(node for node in order if node in turns):
        if places[first] > places[second]:
            one, other = (reasoner.model.names(NODE)[node] for node in (first, second))
            raise InputError(f"{source}: the order runs {one} before {other}, which may change what they do")


def check(reasoner: Reasoner, plan: PlanFile | None = None, request: PlanRequest | None = None) -> Verdict:
    return verdict_on(under_test(reasoner, plan, request))


def under_test(reasoner: Reasoner, plan: PlanFile | None, request: PlanRequest | None) -> Reasoner:
    """With the plan as facts. The kernels in `request` may run in place where the plan does not list that."""
    request = request or PlanRequest(in_place=())
    if plan is None and not reasoner.rows("placement"):
        raise InputError(
            "the list has no offsets; plan gives it some"
            if reasoner.rows("buffer_life")
            else "the model has no memory plan; give one with --plan, or use a GE dump of the stage Build "
            "with static shapes"
        )
    reasoner = with_plan(reasoner, plan) if plan else reasoner
    arenas = [*reasoner.rows("arena_size"), *[(request.capacity,)] * (request.capacity is not None)]
    reasoner = reasoner.assuming(
        arena_size=arenas,
        plan_setting=[("unlisted in place",)] * bool(request.in_place),
        **kernel_rows(reasoner, [*request.in_place, *(plan.in_place_kernels if plan else ())]),
    )
    geometry = Geometry(reasoner, request.alignment or (plan and plan.alignment) or reasoner.model.alignment)
    return reasoner.with_provider(GEOMETRY.name, geometry)


def verdict_on(reasoner: Reasoner) -> Verdict:
    geometry = reasoner.providers[GEOMETRY.name]
    assert isinstance(geometry, Geometry)
    found = reasoner.derive("plan_fault", "total_fault", "plan_clash", "in_the_way")
    clashes, is_complete = _all_clashes(reasoner, geometry.layout, found)
    placements = {value: row for value, *row in reasoner.rows("placement")}
    wording = MemoryWording(reasoner)
    faults = [
        {"tensor": wording.value(value), "fault": fault} for value, fault in sorted(found["plan_fault"])
    ]
    lines = [
        _fault_line(wording, value, fault, placements.get(value))
        for value, fault in sorted(found["plan_fault"])
    ]
    for total, fault in sorted(found["total_fault"]):
        faults.append({"tensor": total, "fault": fault})
        lines.append(f"{total} {fault}")
    described = list(_described(reasoner, wording, clashes, placements))
    lines += [
        f"{each['later']} overwrites {each['earlier']} in bytes {each['start']:,} to {each['end']:,}: "
        f"{each['why']}"
        for each in described
    ]
    lines += ["There are more clashes than were searched for."] * (not is_complete)
    end = max((offset + size for _, offset, size in placements.values()), default=0)
    summary = f"{len(placements):,} tensors in {end:,} bytes"
    details = {
        "tensors": len(placements),
        "bytes": end,
        "faults": faults,
        "clashes": described,
        "complete": is_complete,
    }
    return Verdict(
        not lines, paragraph([f"The plan is {'invalid' if lines else 'valid'}: {summary}.", *lines]), details
    )


def _all_clashes(reasoner: Reasoner, layout: AddressMap, found: dict[str, Rows]) -> tuple[list[Row], bool]:
    """Neighbours show whether there is a clash. Where two are out of order, more may lie beyond them."""
    clashes, asked, followed = set(found["plan_clash"]), set(reasoner.rows("memory_neighbour")), set[int]()
    room, windows = MOST_EXTRA_PAIRS, _windows(reasoner) if found["in_the_way"] else {}
    while suspects := sorted({value for pair in found["in_the_way"] for value in pair} - followed):
        if clashes and (room <= 0 or len({*followed, *suspects} - windows.keys()) > _MOST_SUSPECTS):
            return sorted(clashes), False
        followed.update(suspects)
        fresh = (
            pair
            for pair in layout.overlapping({x: windows.get(x, _ALWAYS) for x in suspects})
            if pair not in asked
        )
        pairs = set(islice(fresh, room if clashes else None))
        if not pairs:
            break
        asked, room = asked | pairs, room - len(pairs)
        found = reasoner.assuming(memory_neighbour=list(pairs)).derive("plan_clash", "in_the_way")
        clashes.update(found["plan_clash"])
    return sorted(clashes), room > 0 or not clashes


def _windows(reasoner: Reasoner) -> dict[int, tuple[float, float]]:
    """Where nodes take turns, a value can only be overwritten between these places."""
    from pyanalyzer.analyses.memory.timeline import Timeline

    found = reasoner.derive("runs_in_parallel", "occupant", "needed_by", "lasts", "goes_round")
    if found["runs_in_parallel"]:
        return {}
    ends = Timeline.of(reasoner).ends_of(reasoner)
    unbounded = {value for value, *_ in (*found["lasts"], *found["goes_round"])}
    return {
        value: (place, ends.get(value, inf))
        for value, *_, place in found["occupant"]
        if value not in unbounded
    }


def _fault_line(wording: MemoryWording, value: int, fault: str, placement: Any) -> str:
    where = f" (offset {placement[1]:,}, {placement[2]:,} bytes)" if placement else ""
    return f"{wording.value(value)}{where} {fault}"


def _described(
    reasoner: Reasoner, wording: MemoryWording, clashes: Rows, placements: dict[int, Any]
) -> Iterator[dict[str, Any]]:
    if not clashes:
        return
    found = reasoner.assuming(memory_neighbour=clashes).derive("clash_reason", "lasts", "unlisted_in_place")
    model, unlisted = reasoner.model, set(found["unlisted_in_place"])
    reasons = {
        (earlier, later): pair for earlier, later, *pair in sorted(found["clash_reason"], reverse=True)
    }
    lasting: dict[int, str] = dict(sorted(found["lasts"]))
    for earlier, later in clashes:
        (_, start, size), (_, other_start, other_size) = placements[earlier], placements[later]
        if earlier in lasting:
            why, data = f"{wording.value(earlier)} is {lasting[earlier]}", dict[str, Any]()
        elif model.buffers:
            why, data = f"both are live at {model.buffers.lower[later]}", {}
        elif (earlier, later) not in reasons:
            # A profile or a user's rule can find a clash that the built-in rules have no reason for.
            why, data = "the rules in use find that the two clash", {}
        else:
            why, data = wording.conflict(later, earlier, *reasons[earlier, later])
            why += "; if its kernel can, list it as in place, or pass --in-place elementwise" * (
                (earlier, later) in unlisted
            )
        shared = {"start": max(start, other_start), "end": min(start + size, other_start + other_size)}
        yield {"earlier": wording.value(earlier), "later": wording.value(later), **shared, "why": why, **data}
