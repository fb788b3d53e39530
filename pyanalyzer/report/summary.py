"""The figures that `analyze` reports, one section per analysis."""

from __future__ import annotations

from collections import Counter
from typing import Any

from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.prune.pruner import Changes
from pyanalyzer.analyses.prune.reads import REPORT
from pyanalyzer.analyses.shapes.results import shape_report
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.errors import InputError


def summarise(session: Session, plan: MemoryPlan | InputError) -> dict[str, Any]:
    reasoner = session.reasoner
    reasoner.derive(*REPORT, "unknown_op", "tied_bytes")
    summary = {"model": _model(reasoner), "liveness": _liveness(reasoner), "shapes": shape_report(session)}
    summary["memory"] = {"streams": len({stream for _, stream in reasoner.rows("on_stream")}), "plan": None}
    if reasoner.rows("placement"):
        verdict = check(session.lenient.reasoner)
        summary["memory"]["plan"] = {"valid": verdict.holds, **verdict.details}
    return summary | {"arena": _arena(plan)}


def quick_plan(session: Session) -> MemoryPlan | InputError:
    """With no search and no check; or why there is none."""
    from pyanalyzer.analyses.memory.results import unchecked_plan

    try:
        return unchecked_plan(session.safe_reasoner, PlanRequest(seconds=0), session.settings.schedule)
    except InputError as error:
        return error


def _arena(plan: MemoryPlan | InputError) -> dict[str, Any]:
    if isinstance(plan, InputError):
        return {"reason": str(plan)}
    return {"bytes": plan.arena_bytes, "lower_bound_bytes": plan.lower_bound_bytes, "peak": dict(plan.peak)}


def _model(reasoner: Reasoner) -> dict[str, Any]:
    model = reasoner.model
    initializers = {value for (value,) in model.rows("initializer")}
    functions = model.rows("function_graph")
    copies = {value for value, definition in model.rows("value_definition") if value != definition}
    sizes: dict[int, int] = dict(model.rows("stored_bytes"))
    sizes.update(reasoner.derive("tied_bytes")["tied_bytes"])
    return {
        "description": model.description,
        "nodes": model.count(NODE),
        "values": model.count(VALUE),
        "inputs": sum(value not in initializers for (value,) in model.rows("model_input")),
        "outputs": len(model.rows("model_output")),
        "subgraphs": model.count(GRAPH) - len(functions),
        "functions": len({function for _, function in functions}),
        "initializers": len(initializers - copies),
        "initializer_bytes": sum(sizes.get(value, 0) for value in initializers),
        "operators": dict(Counter(op for _, op in model.rows("node_op")).most_common()),
    }


def _liveness(reasoner: Reasoner) -> dict[str, Any]:
    changes = Changes.of(reasoner)
    unknown = Counter(op for _, op in sorted(reasoner.derive("unknown_op")["unknown_op"]))
    return {
        "dead_nodes": len(changes.nodes),
        "dead_initializers": len(changes.initializers),
        "dead_functions": len(changes.functions),
        "dead_inner_parameters": len(changes.inner_parameters),
        "dead_inner_results": len(changes.inner_results),
        "dead_weight_bytes": changes.weight_bytes,
        "unknown_operators": dict(unknown.most_common()),
    }
