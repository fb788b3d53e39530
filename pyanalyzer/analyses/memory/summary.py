"""The model's own memory plan and a quick new one, as `analyze` reports them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.core.analysis import AnalysisInput, Figures, SummaryLine
from pyanalyzer.core.session import Session
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.analyses.memory.plan import MemoryPlan

_quick_plans: WeakKeyDictionary[Session, MemoryPlan | str] = WeakKeyDictionary()
"""The summary and the page show the same plan, so it is made once for a session."""


def quick_plan(session: Session) -> MemoryPlan | str:
    """Return a plan made with no search and no check, or the reason why there is none."""
    from pyanalyzer.analyses.memory.results import unchecked_plan

    if session not in _quick_plans:
        try:
            plan = unchecked_plan(session.safe_reasoner, PlanRequest(seconds=0), session.settings.schedule)
            _quick_plans[session] = plan
        except InputError as error:
            _quick_plans[session] = str(error)
    return _quick_plans[session]


def own_plan_figures(session: Session) -> Figures:
    """Count the streams, and check the plan that the model holds, if any."""
    plan = None
    if session.rows("placement"):
        verdict = check(session.lenient.reasoner)
        plan = {"valid": verdict.holds, **verdict.details}
    return {"streams": len({stream for _, stream in session.rows("on_stream")}), "plan": plan}


def own_plan_lines(memory: Figures) -> Iterator[SummaryLine]:
    """Put the figures of the model's own plan into words."""
    plan = memory["plan"]
    if plan:
        verdict = "is valid" if plan["valid"] else "is invalid; check says why"
        text = f"its plan puts {counted(plan['tensors'], 'tensor')} in {plan['bytes']:,} bytes and {verdict}"
    else:
        text = "no plan in the model"
    yield "Memory", f"{counted(memory['streams'], 'stream')}; {text}"


def arena_figures(session: Session) -> Figures:
    """Give the size of a quick plan, or the reason why there is none."""
    plan = quick_plan(session)
    if isinstance(plan, str):
        return {"reason": plan}
    return {"bytes": plan.arena_bytes, "lower_bound_bytes": plan.lower_bound_bytes, "peak": dict(plan.peak)}


def arena_lines(arena: Figures) -> Iterator[SummaryLine]:
    """Put the figures of the quick plan into words."""
    if "reason" in arena:
        yield "Arena", f"none: {arena['reason']}"
        return
    size, peak, bound = arena["bytes"], arena["peak"], arena["lower_bound_bytes"]
    text = f"{size:,} bytes in a quick plan"
    if "node" in peak:
        text += (
            f", whose order peaks at {peak['bytes']:,}; the lower bound over all allowed orders is {bound:,}"
        )
    else:  # a list of buffers has no order to choose
        text += f"; the lower bound is {bound:,}"
    yield "Arena", text


def page_variables(given: AnalysisInput) -> dict[str, Any]:
    """Give the quick plan to the map. It is checked first, since the page shows its offsets."""
    from pyanalyzer.analyses.memory.results import confirm

    plan = quick_plan(given.session)
    if isinstance(plan, str):
        return {"plan": None}
    confirm(given.session.safe_reasoner, plan)
    return {"plan": plan, "reasoner": given.session.lenient.reasoner}
