"""Turn a memory plan into the rows of the relations that facts/plan.dl declares."""

from __future__ import annotations

from collections import Counter
from itertools import accumulate

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.memory.results import confirm, unchecked_plan
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError


def plan_tables(session: Session) -> dict[str, Rows]:
    """Make and check the default plan, and return its rows by relation. A relation with none is left out."""
    try:
        plan = unchecked_plan(session.safe_reasoner, PlanRequest(), session.settings.schedule)
        if plan.is_interrupted:  # its rows would pass for those of the whole search
            raise KeyboardInterrupt
        confirm(session.safe_reasoner, plan)
        if session.reasoner is not session.safe_reasoner:
            confirm(session.reasoner, plan)
    except InputError as error:
        return {"plan_unknown": [(str(error),)]}
    if not plan.tensors and session.rows("outside_plan"):  # an empty arena would pass any budget
        return {"plan_unknown": [("the model keeps all its tensors in memory that no plan covers",)]}
    ids = {name: value for value, name in enumerate(session.model.names(VALUE))}
    return {
        "plan_arena": [(plan.arena_bytes,)],
        "plan_offset": [(ids[each.name], each.offset) for each in plan.tensors],
        "plan_space": [(ids[each.name], each.space) for each in plan.tensors],
        "plan_lifetime": [(ids[each.name], each.lower, each.upper) for each in plan.tensors],
        "plan_step": [(node, step) for step, node in enumerate(plan.steps)],
        "plan_live_bytes": list(live_bytes_by_step(plan).items()),
        "plan_peak": [(plan.peak["step"], plan.peak["bytes"])],
    }


def live_bytes_by_step(plan: MemoryPlan) -> dict[int, int]:
    """Return the arena's live bytes at each step. A list of buffers has its times as steps."""
    changes: Counter[int] = Counter()
    for buffer in plan.buffers:
        changes[buffer.lower] += buffer.bytes
        changes[buffer.upper] -= buffer.bytes
    steps = plan.model.buffers.times if plan.model.buffers else range(len(plan.steps))
    return dict(zip(steps, accumulate(changes[step] for step in steps), strict=True))
