"""The HTML with which graphs, plans, diffs and pages show themselves in a notebook."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.report.made_with import made_with
from pyanalyzer.report.page import Page, rendered
from pyanalyzer.util.messages import counted, size_text

_MOST_ITEMS = 8
_MOST_DRAWN_TENSORS = 10_000
"""A notebook stores its outputs, and the map of a larger plan would take megabytes."""


def graph_html(title: str, model: Model) -> str:
    """Show what the model's file says. This infers nothing and runs no rules, so it is quick."""
    names = model.names(VALUE)
    weights = {value for (value,) in model.rows("initializer")}
    inputs = [names[value] for (value,) in model.rows("model_input") if value not in weights]
    operators = Counter(op for _, op in model.rows("node_op")).most_common()
    sizes = [counted(model.count(NODE), "node"), counted(len(names), "value")]
    if weights:
        sizes.append(counted(len(weights), "weight"))
    if model.count(GRAPH):
        sizes.append(counted(model.count(GRAPH), "inner graph"))
    rows = {
        "Model": model.description,
        "Size": ", ".join(sizes),
        "Inputs": _first_items(inputs),
        "Named dims": _first_items(model.dim_names()),
        "Outputs": _first_items([names[value] for (value,) in model.rows("model_output")]),
        "Operators": _first_items([f"{count:,} {op}" for op, count in operators]),
    }
    return rendered("notebook.html", title=title, rows=rows, sections=())


def plan_html(session: Session, plan: MemoryPlan) -> str:
    """Show the figures of a plan, and the map of its arena."""
    from pyanalyzer.report.arena import map_of_plan

    quality = "it is the smallest possible"
    if not plan.is_optimal:
        quality = f"{plan.gap:.1%} above the lower bound of {plan.lower_bound_bytes:,}"
    rows = {
        "Arena": f"{plan.arena_bytes:,} bytes; {quality}",
        "Tensors": f"{len(plan.tensors):,}, with {counted(len(plan.views), 'view')} "
        f"and {len(plan.in_place):,} written in place",
        "Peak": f"{size_text(plan.peak['bytes'])} at {plan.peak.get('node') or plan.peak['step']}",
        "Live there": _first_items(plan.peak["tensors"]),
    }
    if plan.capacity is not None:
        outcome = {True: "the plan fits", False: "no plan can fit", None: "this plan does not fit"}[plan.fits]
        rows["Capacity"] = f"{plan.capacity:,} bytes; {outcome}"
    if len(plan.tensors) > _MOST_DRAWN_TENSORS:
        rows["Map"] = "too large to draw here; frame() lists the tensors"
        return rendered("notebook.html", title="Memory plan", rows=rows, sections=())
    drawn = map_of_plan(session.reasoner, plan)
    page = Page(rendered("plan.html", title="Memory plan", made_with=made_with(session.settings), map=drawn))
    return rendered("notebook.html", title="Memory plan", rows=rows, sections=()) + page.framed()


def diff_html(verdict: str, sections: Sequence[tuple[str, Sequence[str]]]) -> str:
    """Show the verdict of a diff, and its sections, each of which can be folded."""
    return rendered("notebook.html", title=verdict, rows={}, sections=sections)


def _first_items(items: Sequence[str]) -> str:
    text = ", ".join(items[:_MOST_ITEMS])
    return f"{text} and {len(items) - _MOST_ITEMS:,} more" if len(items) > _MOST_ITEMS else text
