"""Checks a memory plan: the model's own, or one from a file."""

from __future__ import annotations

from collections.abc import Mapping

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.checking.clashes import Placement, describe_clashes, find_clashes
from pyanalyzer.analyses.memory.checking.geometry import Geometry
from pyanalyzer.analyses.memory.checking.plan_facts import with_plan
from pyanalyzer.analyses.memory.limits import advice_on_limits
from pyanalyzer.analyses.memory.messages import MemoryWording, Verdict
from pyanalyzer.analyses.memory.plan_files import PlanFile
from pyanalyzer.analyses.memory.request import ACCEPTS_UNLISTED_IN_PLACE, ALL_INSIDE, PlanRequest, kernel_rows
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.session import Computation
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import paragraph

_TASK = "checking a plan"

GEOMETRY = Computation(
    name="geometry",
    reads=reads.GEOMETRY,
    start=lambda session: Geometry(session.reasoner, session.model.alignment),
)


def check(reasoner: Reasoner, plan: PlanFile | None = None, request: PlanRequest | None = None) -> Verdict:
    """Say whether `plan`, or else the model's own plan, is safe."""
    return verdict_on(under_test(reasoner, plan, request))


def under_test(reasoner: Reasoner, plan: PlanFile | None, request: PlanRequest | None) -> Reasoner:
    """Return a reasoner whose facts include the plan and the user's request.

    The kernels in `request` may run in place even where the plan does not list that.
    """
    request = request or PlanRequest(in_place=())
    kernels = list(request.in_place)
    alignment, all_inside = request.alignment, request.all_inside
    if plan is None:
        _require_own_plan(reasoner)
    else:
        with advice_on_limits(reasoner, _TASK):
            reasoner = with_plan(reasoner, plan)
        kernels += plan.in_place_kernels
        alignment = alignment or plan.alignment
        all_inside |= plan.all_inside
    settings = []
    if request.in_place:
        settings.append((ACCEPTS_UNLISTED_IN_PLACE,))
    if all_inside:
        settings.append((ALL_INSIDE,))
    # A model's own plan may come with kernels that were declared when it was made.
    declared = {*reasoner.rows("declared_in_place"), *kernel_rows(reasoner, kernels)["declared_in_place"]}
    arena_sizes = list(reasoner.rows("arena_size"))
    if request.capacity is not None:
        arena_sizes.append((request.capacity,))
    reasoner = reasoner.assuming(
        arena_size=arena_sizes, plan_setting=settings, declared_in_place=sorted(declared)
    )
    return reasoner.with_provider(GEOMETRY.name, Geometry(reasoner, alignment or reasoner.model.alignment))


def _require_own_plan(reasoner: Reasoner) -> None:
    if reasoner.rows("placement") or reasoner.rows("malformed_plan"):
        return
    if reasoner.rows("buffer_life"):
        raise InputError("the list has no offsets; plan gives it some")
    raise InputError(
        "the model has no memory plan; make one with plan, give one with --plan, "
        "or use a GE dump of the stage Build with static shapes"
    )


def verdict_on(reasoner: Reasoner) -> Verdict:
    """Report every fault and clash of the plan that `reasoner` has as facts."""
    with advice_on_limits(reasoner, _TASK):
        return _verdict_on(reasoner)


def _verdict_on(reasoner: Reasoner) -> Verdict:
    geometry = reasoner.providers[GEOMETRY.name]
    assert isinstance(geometry, Geometry)
    # The first clashes are asked for here, so that they share a run of the engine with the faults.
    found = reasoner.read(*reads.FAULTS, *reads.CLASHES)
    clash_pairs, is_complete = find_clashes(reasoner, geometry.address_map)
    placements = {value: Placement(offset, size) for value, _, offset, size in reasoner.rows("placement")}
    wording = MemoryWording(reasoner)

    faults, problems = [], []
    for row in sorted(found["plan_fault"]):
        name = wording.value(row.value)
        faults.append({"tensor": name, "fault": row.fault})
        problems.append(f"{name}{_location(row.value, placements)} {row.fault}")
    for row in sorted(found["total_fault"]):
        faults.append({"tensor": row.total, "fault": row.fault})
        problems.append(f"{row.total} {row.fault}")
    clashes = describe_clashes(reasoner, wording, clash_pairs, placements)
    for clash in clashes:
        problems.append("{later} overwrites {earlier} in bytes {start:,} to {end:,}: {why}".format_map(clash))
    if not is_complete:
        problems.append("There are more clashes than were searched for.")

    arena_bytes = max((each.end for each in placements.values()), default=0)
    outcome = "invalid" if problems else "valid"
    headline = f"The plan is {outcome}: {len(placements):,} tensors in {arena_bytes:,} bytes."
    # The clashes beyond direct neighbours were found with further pairs, so their proofs need those too.
    pairs = {*reasoner.rows("memory_neighbour"), *clash_pairs} if clash_pairs else ()
    return Verdict(
        holds=not problems,
        reason=paragraph([headline, *problems]),
        details={
            "tensors": len(placements),
            "bytes": arena_bytes,
            "faults": faults,
            "clashes": clashes,
            "complete": is_complete,
        },
        problems=[paragraph([problem]) for problem in problems],
        basis=reasoner.assuming(memory_neighbour=list(pairs)),
    )


def _location(value: int, placements: Mapping[int, Placement]) -> str:
    if value not in placements:
        return ""
    return f" (offset {placements[value].offset:,}, {placements[value].size:,} bytes)"
