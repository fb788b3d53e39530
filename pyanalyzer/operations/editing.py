"""Make an edited graph, and record the step in its history so that verification can replay it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.analyses.memory.replanner import with_safe_plan
from pyanalyzer.analyses.prune.cutter import Cutting
from pyanalyzer.analyses.prune.new_inputs import settings_after_cut
from pyanalyzer.analyses.prune.pruner import Changes, Pruning
from pyanalyzer.analyses.shapes import results as shape_results
from pyanalyzer.core.dim_formulas import dims_among, fixed_sizes
from pyanalyzer.core.edits import Edit, SetTypes
from pyanalyzer.core.history import Round, Step
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.operations.state import GraphState


def prune(
    state: GraphState,
    *,
    keep: Sequence[str],
    drop: Sequence[str],
    start: Sequence[str],
    must_delete: bool,
    inputs: Sequence[str] = (),
    will_list_changes: bool = False,
) -> GraphState:
    """Remove dead code, round after round, until none is left.

    A caller that is going to ask what was removed saves a run of the engine by setting `will_list_changes`.
    """
    if (start and (keep or drop or inputs)) or (must_delete and not start):
        raise InputError("--from goes with --must-delete, and not with --keep, --drop or --input")
    first: Cutting | Pruning
    if start:
        first = Cutting.of(state.reasoner, start, must_delete)
    else:
        first = Pruning.of(state.session, keep, drop, inputs)
    if will_list_changes:
        first.changes()  # the same run of the engine finds the edits
    pruned = state.session.on(first.apply())
    later_rounds = []
    following = first.next_round(pruned)
    while following:
        later_rounds.append(following)
        pruned = state.session.on(following.apply())
        following = following.next_round(pruned)

    if keep or inputs:
        settings = settings_after_cut(state.session, pruned.model, has_new_inputs=bool(inputs))
        pruned = pruned.changed(settings=settings)

    def changes() -> Changes:
        return sum((each.changes() for each in later_rounds), first.changes())

    rounds = _one_round("the removal of dead code by prune", pruned.model)
    # A runtime may repack a stored weight, and then rounds otherwise than if it is given as an input.
    frees_weights = any(state.model.tensor(state.model.id_of(VALUE, name)) for name in inputs)
    step = Step("prune", rounds, is_exact=not frees_weights, report=changes)
    return _after_changing_nodes(state, step, pruned)


def simplify(state: GraphState, *, fix_dims: bool) -> GraphState:
    """Fold constants, merge equal values and remove needless nodes, until nothing changes."""
    from pyanalyzer.analyses.simplify.simplifier import simplified  # this imports numpy, which is slow

    model, rounds, report = simplified(state.session, fix_dims=fix_dims)
    fixed_dims = state.settings.dims if fix_dims else {}
    step = Step("simplify", rounds, is_exact=False, report=lambda: report, fixed_dims=fixed_dims)
    session = state.session
    if fix_dims:
        session = session.changed(settings=without_fixed_dims(state.settings, model))
    return _after_changing_nodes(state, step, session.on(model))


def without_fixed_dims(settings: Settings, fixed: Model) -> Settings:
    """Restate the settings for a model that has the given sizes in its inputs, in place of their names."""
    sizes = fixed_sizes(settings.dims)
    open_names = set(fixed.dim_names()) - sizes.keys()
    bounds = {name: bound for name, bound in settings.bounds.items() if name not in sizes}
    return replace(settings, dims=dims_among(settings.dims, open_names), bounds=bounds)


def rewrite(
    state: GraphState,
    patterns: Sequence[object],
    *,
    opset: int | None,
    outline: bool,
    tolerance: float,
    max_rounds: int,
) -> GraphState:
    """Replace the matches of patterns, until none is left."""
    from pyanalyzer.analyses.patterns import api

    model, step = api.rewrite(state.session, patterns, opset, outline, tolerance, max_rounds)
    return _after_changing_nodes(state, step, state.session.on(model))


def with_op(state: GraphState, node: str, op: str) -> GraphState:
    """Give one node another operator."""
    changed = shape_results.with_op(state.session, node, op)
    rounds = _one_round(f"the change of {node!r} to {op}", changed.model)
    return _after_changing_nodes(state, Step("with_op", rounds, is_exact=False), changed)


def with_inferred_shapes(state: GraphState) -> GraphState:
    """Write the inferred types and shapes into the model."""
    return edited(state, "infer", SetTypes(shape_results.value_types(state.session)))


def edited(state: GraphState, command: str, *edits: Edit) -> GraphState:
    """Apply edits that neither add nor remove a node. `command` names the method that asked for them."""

    def apply(model: Model) -> Model:
        return model.edited(edits)

    step = Step(command, [Round.of_one_edit(f"that of {command}()", apply)])
    return GraphState(state.session.on(apply(state.model)), state.source, (*state.history, step))


def _one_round(description: str, result: Model) -> list[Round]:
    """Describe a step as a single edit, which is replayed by taking its result."""
    return [Round.of_one_edit(description, lambda _: result)]


def _after_changing_nodes(state: GraphState, step: Step, result: Session) -> GraphState:
    """Record a step that changed nodes. If the model holds a memory plan, the new one gets a safe plan."""
    settings = replace(state.settings, schedule=Schedule(), keep_going=True)

    def reasoner_for(model: Model) -> Reasoner:
        return state.session.changed(settings=settings).on(model).safe_reasoner

    model, plan_note = with_safe_plan(state.model, result.model, reasoner_for)
    return GraphState(result.on(model), state.source, (*state.history, step), plan_note)
