"""Makes a new plan for a model or a list of buffers, and has the checker confirm it."""

from __future__ import annotations

from dataclasses import replace

from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.limits import advice_on_limits
from pyanalyzer.analyses.memory.plan import MemoryPlan, RuntimeFigures
from pyanalyzer.analyses.memory.plan_files import read_plan
from pyanalyzer.analyses.memory.planning.buffer_lists import plan_buffer_list
from pyanalyzer.analyses.memory.planning.naming import named_plan
from pyanalyzer.analyses.memory.planning.planner import MemoryPlanner
from pyanalyzer.analyses.memory.planning.sharing import SharingPlanner
from pyanalyzer.analyses.memory.request import PlanRequest, without_persistent
from pyanalyzer.analyses.memory.schedule import main_graph_nodes
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.runtime_arena import RuntimeArena
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError


def unchecked_plan(reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> MemoryPlan:
    """Search for a plan. Pass it to `confirm` before its offsets are given to a user.

    If the model's runtime has a planner of its own, the plan is never worse than that one's, unless the
    request asks for more than that planner does. The capacity then covers the runtime's own memory too.
    """
    if reasoner.model.buffers:
        if request.share:
            raise InputError("a list of buffers has no inputs and outputs to share")
        return plan_buffer_list(reasoner, reasoner.model.buffers, request)
    unaided = reasoner.model.runtime_arena({})
    if unaided is None:
        return _searched_plan(reasoner, request, schedule)
    plan = _plan_for_runtime(reasoner, without_persistent(request, unaided), schedule, unaided)
    return replace(plan, capacity=request.capacity)


def _plan_for_runtime(
    reasoner: Reasoner, request: PlanRequest, schedule: Schedule, unaided: RuntimeArena
) -> MemoryPlan:
    """Plan for a runtime that has a planner of its own, whose result is `unaided`."""
    plan = _searched_plan(reasoner, request, schedule)
    if plan.alignment != reasoner.model.block_alignment:
        raise InputError(
            f"this model's runtime aligns to {reasoner.model.block_alignment} bytes, and to nothing else"
        )
    figures = RuntimeFigures(unaided.bytes, unaided.persistent_bytes, list(unaided.unknown_kernels))
    if schedule != Schedule():
        return replace(plan, runtime=figures, new_order=_main_order(plan))
    plan = _with_offsets(plan, reasoner.model.runtime_arena(plan.offsets, plan.new_order) or unaided)
    if plan.arena_bytes > unaided.bytes and not request.share:
        # This plan has the lifetimes that the runtime's own offsets go with.
        plain = PlanRequest(in_place=(), views=False, keep_order=True, capacity=request.capacity, seconds=0)
        fallback = replace(
            _searched_plan(reasoner, plain, schedule),
            lower_bound_bytes=plan.lower_bound_bytes,
            is_order_chosen=plan.is_order_chosen,
            is_interrupted=plan.is_interrupted,
        )
        plan = _with_offsets(fallback, unaided)
    return replace(plan, runtime=figures)


def _searched_plan(reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> MemoryPlan:
    with advice_on_limits(reasoner, "making a plan"):
        if not request.share:
            planner = MemoryPlanner(reasoner, request, schedule)
            return named_plan(planner, *planner.search(), planner.timeline)
        sharing = SharingPlanner(reasoner, request, schedule)
        plan = named_plan(sharing, *sharing.search(), sharing.given_timeline)
        return replace(plan, shared=sharing.shared_outputs(), is_storable=sharing.is_storable)


def _main_order(plan: MemoryPlan) -> list[int]:
    main = set(main_graph_nodes(plan.model))
    return [node for node in plan.steps if node in main]


def _with_offsets(plan: MemoryPlan, arena: RuntimeArena) -> MemoryPlan:
    """Restate a plan with the offsets that its runtime will really use."""
    names = plan.model.names(VALUE)
    offsets = {value: arena.offsets.get(value, offset) for value, offset in plan.offsets.items()}
    by_name = {names[value]: offset for value, offset in offsets.items()}
    return replace(
        plan,
        arena_bytes=arena.bytes,
        lower_bound_bytes=min(plan.lower_bound_bytes, arena.bytes),
        offsets=offsets,
        tensors=[each._replace(offset=by_name[each.name]) for each in plan.tensors],
        buffers=[each._replace(offset=by_name[each.name]) for each in plan.buffers],
    )


def confirm(reasoner: Reasoner, plan: MemoryPlan, refusal: str = "no safe plan was found") -> None:
    """Check a plan as its file would hold it. If it fails, raise InputError with `refusal` and the fault."""
    verdict = check(reasoner, read_plan(plan.data))
    if not verdict:
        raise InputError(f"{refusal}: {verdict.problems[0]}")


def for_written_model(plan: MemoryPlan, model: Model) -> MemoryPlan:
    """Restate a plan for `model`, which is `plan.model` written in the plan's order, and so has other ids."""

    def new_ids(kind: str) -> list[int]:
        id_of = {name: id for id, name in enumerate(model.names(kind))}
        return [id_of[name] for name in plan.model.names(kind)]

    nodes, values = new_ids(NODE), new_ids(VALUE)
    return replace(
        plan,
        model=model,
        order=list(range(len(plan.order))),
        steps=[nodes[node] for node in plan.steps],
        new_order=None,
        offsets={values[value]: offset for value, offset in plan.offsets.items()},
        sizes={values[value]: size for value, size in plan.sizes.items() if value in plan.offsets},
    )
