"""Make a graph fit: simplify it, slice the regions around its peak, and say what that did."""

from __future__ import annotations

from dataclasses import replace

from pyanalyzer.analyses.memory.results import confirm
from pyanalyzer.analyses.slicing.floor import Floor
from pyanalyzer.analyses.slicing.report import Fitting, Footprint
from pyanalyzer.analyses.slicing.request import FitRequest
from pyanalyzer.analyses.slicing.slicer import Slicer, footprint_of
from pyanalyzer.core.edits import LiftConstants
from pyanalyzer.core.history import Round, Step
from pyanalyzer.core.model import Model
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.operations import editing
from pyanalyzer.operations.state import GraphState


def fit(state: GraphState, request: FitRequest) -> GraphState:
    """Return the graph that meets the capacity with the least slicing, or else needs the least memory."""
    state.model.require_edit(RunInParts)
    if state.settings.schedule != Schedule():
        raise InputError("fit chooses the order of the nodes itself, so it takes no schedule")
    before = footprint_of(state.session, request)
    prepared = _simplified(state)
    slicer = _run_slicer(prepared, request)
    # Each call of a function has its own shapes, so it can be sliced only once it is written out.
    if _calls_functions(prepared) and not _is_settled(slicer, request):
        inlined = _simplified(_with_functions_inlined(state))
        other = _run_slicer(inlined, request)
        if other.best.regions and other.best.footprint.bytes < slicer.best.footprint.bytes:
            prepared, slicer = inlined, other
    best = slicer.best
    confirm(best.session.safe_reasoner, best.footprint.plan)
    report = _report(before, prepared, slicer, request, state.settings)
    session, rounds = best.session, list(best.rounds)
    if best.footprint.plan.runtime:  # such a runtime takes the plan from the file
        planned = session.model.edited(best.footprint.plan.edits)
        session = session.on(planned)
        rounds.append(Round.of_one_edit("the plan that fit stored", lambda _: planned))
    is_exact = session.format.part_support(state.model).is_exact
    step = Step("fit", rounds, is_exact=is_exact, report=lambda: report, is_measured=True)
    return GraphState(session, state.source, (*prepared.history, step))


def _calls_functions(state: GraphState) -> bool:
    owned = {graph for _, _, graph in state.model.rows("subgraph")}
    return any(graph in owned for graph, _ in state.model.rows("function_graph"))


def _simplified(state: GraphState) -> GraphState:
    if LiftConstants not in state.model.supported_edits:  # such a format can only be pruned
        return editing.prune(state, keep=(), drop=(), start=(), must_delete=False)
    return editing.simplify(state, fix_dims=bool(state.settings.dims or state.settings.shapes))


def _with_functions_inlined(state: GraphState) -> GraphState:
    model = state.model.with_functions_inlined()
    step = Step("fit", [Round.of_one_edit("the inlining of the functions", lambda _: model)])
    return replace(state, session=state.session.on(model), history=(*state.history, step))


def _run_slicer(state: GraphState, request: FitRequest) -> Slicer:
    slicer = Slicer(state.session, footprint_of(state.session, request), request)
    slicer.run()
    return slicer


def _is_settled(slicer: Slicer, request: FitRequest) -> bool:
    fits = request.capacity is not None and slicer.best.footprint.bytes <= request.capacity
    return fits or slicer.is_interrupted


def _operators(model: Model) -> set[str]:
    return {op for _, op in model.rows("node_op")}


def _report(
    before: Footprint, prepared: GraphState, slicer: Slicer, request: FitRequest, settings: Settings
) -> Fitting:
    best = slicer.best
    plan = best.footprint.plan
    floor = Floor(best.session, best.footprint, prepared.model)
    tensors = floor.tensors()
    return Fitting(
        before=before,
        after=best.footprint,
        regions=best.regions,
        new_operators=sorted(_operators(plan.model) - _operators(before.plan.model)),
        peak_node=plan.peak["node"],
        peak_tensors=tensors,
        advice=[*slicer.advice, *floor.advice(tensors)],
        capacity=request.capacity,
        is_interrupted=slicer.is_interrupted,
        settings=settings,
    )
