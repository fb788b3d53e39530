"""Plan a graph's memory, reorder its nodes, and check a plan.

The planner is imported on first use, since most commands do not need it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyanalyzer.analyses.memory.checker import under_test, verdict_on
from pyanalyzer.analyses.memory.plan import MemoryPlan, Remedy
from pyanalyzer.analyses.memory.plan_files import read_plan
from pyanalyzer.analyses.memory.request import ELEMENTWISE, PlanRequest, without_persistent
from pyanalyzer.analyses.memory.shared_pairs import shared_pairs
from pyanalyzer.core.edits import SetOrder
from pyanalyzer.operations.editing import edited
from pyanalyzer.operations.state import GraphState
from pyanalyzer.report.checks import PlanVerdict
from pyanalyzer.report.notebook import plan_html
from pyanalyzer.util.arguments import listed
from pyanalyzer.util.files import PathLike, recording_reads


def in_place_kernels(in_place: bool | str | Iterable[str]) -> list[str]:
    """List the kernels that the argument `in_place` allows. Naming any also allows the elementwise ones."""
    if in_place is False:
        return []
    if in_place is True:
        return [ELEMENTWISE]
    return list(dict.fromkeys([ELEMENTWISE, *listed(in_place)]))


def check(
    state: GraphState, plan: PathLike | Mapping[str, Any] | MemoryPlan | None, request: PlanRequest
) -> PlanVerdict:
    """Check a plan, or the model's own offsets if none is given."""
    if isinstance(plan, MemoryPlan):
        plan = plan.data
    with recording_reads() as plan_files:
        given_plan = None if plan is None else read_plan(plan)
    runtime = None if request.capacity is None else state.model.runtime_arena({})
    if runtime:
        request = without_persistent(request, runtime)
    sharing = state.reasoner.assuming(shared_output=shared_pairs(state.model, request.share))
    reasoner = under_test(sharing, given_plan, request)
    verdict = verdict_on(reasoner)
    if runtime:
        note = (
            f"The capacity leaves {request.capacity:,} bytes for the arena, "
            f"after an estimated {runtime.persistent_bytes:,} persistent bytes."
        )
        details = {**verdict.details, "estimated_persistent_bytes": runtime.persistent_bytes}
        verdict = replace(verdict, reason=f"{verdict.reason}\n{note}", details=details)
    return PlanVerdict(
        **vars(verdict),
        title=state.title,
        settings=state.settings,
        capacity=request.capacity,
        reasoner=reasoner,
        protected=[*state.files(), *plan_files],
    )


def plan(state: GraphState, request: PlanRequest) -> MemoryPlan:
    """Search for a plan, and check it before returning it."""
    found = _search(state, request)
    _confirm(state, found)
    return replace(found, protected=state.files(), draw=partial(plan_html, state.session))


def with_stored_plan(state: GraphState, found: MemoryPlan) -> GraphState:
    """Put the order and the offsets of a plan into its model, as a step that verification can replay."""
    return edited(state, "plan", *found.edits)


def reordered(state: GraphState, request: PlanRequest) -> GraphState:
    """Put the nodes in the order of the best plan. The same state is returned if that is their order."""
    return _in_order_of(state, _search(state, request))


def reordered_with_plan(state: GraphState, request: PlanRequest) -> tuple[GraphState, MemoryPlan]:
    """Put the nodes in the order of the best plan, and return that plan as one for the new model."""
    from pyanalyzer.analyses.memory.results import for_written_model

    found = _search(state, request)
    ordered = _in_order_of(state, found)
    if found.is_reordered:
        found = for_written_model(found, ordered.model)
    _confirm(ordered, found)
    return ordered, replace(found, protected=state.files(), draw=partial(plan_html, ordered.session))


def _search(state: GraphState, request: PlanRequest) -> MemoryPlan:
    from pyanalyzer.analyses.memory.results import unchecked_plan

    found = unchecked_plan(state.session.safe_reasoner, request, state.settings.schedule)
    if found.fits:
        return found
    return replace(found, find_remedies=partial(_remedies, state, request))


def _remedies(state: GraphState, request: PlanRequest, missed: MemoryPlan) -> Sequence[Remedy]:
    from pyanalyzer.operations.remedies import find_remedies

    return find_remedies(state, request, missed)


def _in_order_of(state: GraphState, found: MemoryPlan) -> GraphState:
    if not found.is_reordered:
        return state
    return edited(state, "reordered", SetOrder(found.new_order or ()))


def _confirm(state: GraphState, found: MemoryPlan) -> None:
    """Raise unless the safe rules pass the plan, and also those of the user's profile."""
    from pyanalyzer.analyses.memory.results import confirm

    confirm(state.session.safe_reasoner, found)
    if state.reasoner is not state.session.safe_reasoner:
        refusal = f"the plan is safe, but the profile {state.settings.profile} rejects it"
        confirm(state.reasoner, found, refusal)
