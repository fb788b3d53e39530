"""Makes a new plan for a model or a list of buffers, and has the checker confirm it."""

from __future__ import annotations

from dataclasses import replace

from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.memory.plan_files import read_plan
from pyanalyzer.analyses.memory.planning.buffer_lists import plan_buffer_list
from pyanalyzer.analyses.memory.planning.naming import named_plan
from pyanalyzer.analyses.memory.planning.planner import MemoryPlanner
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError


def unchecked_plan(reasoner: Reasoner, request: PlanRequest, schedule: Schedule) -> MemoryPlan:
    """Search for a plan. Pass it to `confirm` before its offsets are given to a user."""
    if reasoner.model.buffers:
        return plan_buffer_list(reasoner, reasoner.model.buffers, request)
    planner = MemoryPlanner(reasoner, request, schedule)
    arrangement, packings = planner.search()
    return named_plan(planner, arrangement, packings)


def confirm(reasoner: Reasoner, plan: MemoryPlan) -> None:
    """Check a plan as its file would hold it, and raise InputError if it is not safe."""
    verdict = check(reasoner, read_plan(plan.data))
    if not verdict:
        raise InputError(f"no safe plan was found: {verdict.problems[0]}")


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
