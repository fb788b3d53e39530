"""Infer the types of values that become inputs or outputs of a model."""

from __future__ import annotations

from collections.abc import Sequence

from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError


def interface_types(session: Session, values: Sequence[int]) -> dict[int, ValueType]:
    """Return a type for each value, in their order. Raises InputError if a type or a rank is unknown."""
    if not values:
        return {}
    # The inputs keep their named dims, so the sizes that the user gave must not reach the new types.
    unsized = Settings(functions=session.settings.functions, keep_going=True)
    types = value_types(session.changed(settings=unsized), values)
    if unranked := _without_rank(values, types):
        # Those sizes may still reveal a rank.
        for value, type in value_types(session.lenient, unranked).items():
            types[value] = _without_sizes(type)
    if unranked := _without_rank(values, types):
        name = session.model.names(VALUE)[unranked[0]]
        raise InputError(
            f"an input or an output needs a type and a rank, and those of {name!r} are unknown; "
            "infer says why"
        )
    return {value: types[value] for value in values}


def _without_rank(values: Sequence[int], types: dict[int, ValueType]) -> list[int]:
    """List the values that have no type, or are tensors of unknown rank."""
    ranked = {value for value, type in types.items() if type.shape is not None or type.containers}
    return [value for value in values if value not in ranked]


def _without_sizes(type: ValueType) -> ValueType:
    if type.shape is None:
        return type
    return type._replace(shape=[None] * len(type.shape))
