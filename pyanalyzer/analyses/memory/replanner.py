"""Keeps the memory plan that a model holds safe through an edit."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.checker import check
from pyanalyzer.analyses.memory.request import ELEMENTWISE, PlanRequest
from pyanalyzer.core.edits import SetOffsets, SetTypes, ValueType
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import InputError, RewriteError

ReasonerFor = Callable[[Model], Reasoner]
"""Gives a reasoner for a model, with the default profile and the model's own streams."""


class SafeModel(NamedTuple):
    """An edited model whose plan, if it holds one, passes `check`."""

    model: Model
    note: str | None
    """What became of the plan, for the user. None if the model holds no plan."""


def with_safe_plan(original: Model, edited: Model, reasoner_for: ReasonerFor) -> SafeModel:
    """Return `edited` with a plan that passes `check`, if `original` held a plan.

    The offsets stay if they still hold. If they do not and no new ones can be found, this raises
    RewriteError, or InputError where the plan was unsafe before the edit.
    """
    if not original.rows("placement"):
        return SafeModel(edited, None)
    reasoner = reasoner_for(edited)
    flaw = _first_flaw(reasoner) or _new_loose_value(reasoner_for(original), reasoner)
    if flaw is None:
        return SafeModel(edited, "kept the memory plan, which still passes check")
    try:
        typed = _with_missing_types(reasoner)
        planned, arena_bytes = _with_new_plan(reasoner_for(typed))
        # The plan was checked as a list of offsets. This checks what the format made of it.
        if remaining := _first_flaw(reasoner_for(planned)):
            raise InputError(f"{edited.description} cannot hold a new one: {remaining}")
    except InputError as error:
        if old_flaw := _first_flaw(reasoner_for(original)):
            raise InputError(f"the model's memory plan is unsafe ({old_flaw}), and {error}") from None
        raise RewriteError(f"the edit would leave an unsafe memory plan ({flaw}), and {error}") from None
    note = f"planned the memory anew, in {arena_bytes:,} bytes, since the old plan would not do: {flaw}"
    return SafeModel(planned, note)


def _first_flaw(reasoner: Reasoner) -> str | None:
    """Describe the first thing that is wrong with the model's own plan, or return None if it is safe."""
    if not reasoner.rows("placement"):
        return "no tensor of the edited model has an offset" if reasoner.rows("reservation") else None
    verdict = check(reasoner)
    return None if verdict else verdict.problems[0]


def _new_loose_value(before: Reasoner, after: Reasoner) -> str | None:
    """Describe a value that the edit left with no offset, or apart from what it is an alias of."""
    loose = _loose_names(after)
    if loose and (new := loose - _loose_names(before)):
        return f"{min(new)} has no offset that fits its input"
    return None


def _loose_names(reasoner: Reasoner) -> set[str]:
    names = reasoner.model.names(VALUE)
    return {names[row.value] for row in reasoner.read(*reads.LOOSE_VALUES)["loosely_placed"]}


def _with_missing_types(reasoner: Reasoner) -> Model:
    """Write the inferred types of new tensors into the model, so that its format can pad their sizes."""
    unsized = {value for value, _, size in reasoner.rows("reservation") if not size}
    if not unsized:
        return reasoner.model
    shapes: dict[int, str] = dict(reasoner.rows("value_shape"))
    types = {
        value: ValueType.parse(dtype, shapes[value])
        for value, dtype in reasoner.rows("value_dtype")
        if value in unsized and value in shapes
    }
    return reasoner.model.edited([SetTypes(types)])


def _with_new_plan(reasoner: Reasoner) -> tuple[Model, int]:
    """Return the model with new offsets for its present order, and the bytes of their arena."""
    # Imported late, since the search brings numpy and most edits need none.
    from pyanalyzer.analyses.memory.results import confirm, unchecked_plan

    # Most models have no way to say that an operator runs in place.
    kernels = [ELEMENTWISE] if reasoner.derive(*reads.OWN_PLAN)["stores_only_offsets"] else []
    plan = unchecked_plan(reasoner, PlanRequest(in_place=kernels, keep_order=True), Schedule())
    confirm(reasoner, plan)
    return reasoner.model.edited([SetOffsets(plan.offsets, plan.sizes)]), plan.arena_bytes
