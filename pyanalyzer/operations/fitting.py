"""Make a graph fit: simplify it, slice the regions around its peak, and say what that did."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pyanalyzer.analyses.memory.results import confirm
from pyanalyzer.analyses.slicing.floor import Floor
from pyanalyzer.analyses.slicing.report import Fitting, Footprint
from pyanalyzer.analyses.slicing.request import FitRequest
from pyanalyzer.analyses.slicing.slicer import Slicer, footprint_of
from pyanalyzer.core.history import Round, Step
from pyanalyzer.core.model import Model
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.operations.preparing import calls_functions, prepared_forms, with_functions_inlined
from pyanalyzer.operations.state import GraphState

_NOTABLE_SHARE = 0.2


class _Attempt(NamedTuple):
    """One prepared form of the model, and the search on it."""

    prepared: GraphState
    slicer: Slicer


def fit(state: GraphState, request: FitRequest) -> GraphState:
    """Return the graph that meets the capacity with the least slicing, or else needs the least memory."""
    state.model.require_edit(RunInParts)
    if state.settings.schedule != Schedule():
        raise InputError("fit chooses the order of the nodes itself, so it takes no schedule")
    before = footprint_of(state.session, request)
    attempt = None
    if calls_functions(state) and not request.has_room_for(before.bytes):
        attempt = _best_attempt(with_functions_inlined(state), before, request)
    # Functions are given up only for a gain, but no new search starts after Ctrl-C.
    if attempt is None or not (attempt.slicer.best.regions or attempt.slicer.is_interrupted):
        attempt = _best_attempt(state, before, request)
    try:
        return _result(state, before, attempt, request)
    except KeyboardInterrupt:
        if attempt.slicer.is_interrupted:  # a second Ctrl-C ends the program
            raise
        return _result(state, before, attempt, request)


def _result(state: GraphState, before: Footprint, attempt: _Attempt, request: FitRequest) -> GraphState:
    """Check the plan of the best model, and return that model with its report."""
    prepared, slicer = attempt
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


def _best_attempt(state: GraphState, before: Footprint, request: FitRequest) -> _Attempt:
    """Return the attempt with the smallest model, of those that were made before any Ctrl-C."""
    attempts: list[_Attempt] = []
    try:
        for attempt in _attempts(state, before, request):
            attempts.append(attempt)
        is_interrupted = attempts[-1].slicer.is_interrupted
    except KeyboardInterrupt:
        if not attempts:
            raise
        is_interrupted = True
    best = min(attempts, key=lambda each: each.slicer.best.footprint.bytes)
    best.slicer.is_interrupted = is_interrupted
    return best


def _attempts(state: GraphState, before: Footprint, request: FitRequest) -> Iterator[_Attempt]:
    """Slice the simplified model. If simplifying has cost memory, slice less simplified ones too."""
    refusal = None
    for prepared in prepared_forms(state):
        try:
            unsliced = footprint_of(prepared.session, request)
        except InputError as error:  # simplifying may have removed a value that gave a bound
            refusal = error
            continue
        refusal = None
        slicer = Slicer(prepared.session, unsliced, request)
        slicer.run()
        yield _Attempt(prepared, slicer)
        size = slicer.best.footprint.bytes
        new_constant_bytes = slicer.best.footprint.constant_bytes - before.constant_bytes
        has_cost = unsliced.bytes > before.bytes or new_constant_bytes > _NOTABLE_SHARE * size
        if request.has_room_for(size) or slicer.is_interrupted or not has_cost:
            return
    if refusal:
        raise refusal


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
