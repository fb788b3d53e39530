"""The forms of a model that `fit` starts from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pyanalyzer.analyses.simplify.simplifier import fixed_interface
from pyanalyzer.core.dim_formulas import fixed_sizes
from pyanalyzer.core.edits import LiftConstants
from pyanalyzer.core.history import Round, Step
from pyanalyzer.operations import editing
from pyanalyzer.operations.state import GraphState


def calls_functions(state: GraphState) -> bool:
    """Say whether any node calls a function of the model."""
    owned = {graph for _, _, graph in state.model.rows("subgraph")}
    return any(graph in owned for graph, _ in state.model.rows("function_graph"))


def with_functions_inlined(state: GraphState) -> GraphState:
    """Write out each call. It has shapes of its own, so it can be sliced only then."""
    model = state.model.with_functions_inlined()
    step = Step("fit", [Round.of_one_edit("the inlining of the functions", lambda _: model)])
    return replace(state, session=state.session.on(model), history=(*state.history, step))


def prepared_forms(state: GraphState) -> Iterator[GraphState]:
    """Yield the model with the given sizes fixed in its inputs, each time with less done to it.

    Simplifying can cost memory. What follows from fixed sizes becomes a constant, which is never freed. And a
    node that goes may be what showed inference a bound.
    """
    has_sizes = bool(fixed_sizes(state.settings.dims) or state.settings.shapes)
    if LiftConstants in state.model.supported_edits:  # other formats cannot be simplified
        yield editing.simplify(state, fix_dims=has_sizes)
        if has_sizes:
            yield _with_sizes_fixed(editing.simplify(state, fix_dims=False))
    pruned = editing.prune(state, keep=(), drop=(), start=(), must_delete=False)
    yield _with_sizes_fixed(pruned) if has_sizes and LiftConstants in state.model.supported_edits else pruned


def _with_sizes_fixed(state: GraphState) -> GraphState:
    fixed = editing.edited(state, "fit", fixed_interface(state.session))
    step = replace(fixed.history[-1], fixed_dims=state.settings.dims)
    session = fixed.session.changed(settings=editing.without_fixed_dims(state.settings, fixed.model))
    return GraphState(session, state.source, (*state.history, step))
