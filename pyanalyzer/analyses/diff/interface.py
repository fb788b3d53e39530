"""The types of a model's inputs and outputs, in a form that renaming a dim does not change."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache, cached_property
from typing import Any

from pyanalyzer.analyses.diff.parts import TYPE, Part, type_text
from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session


def inferred_types(session: Session) -> dict[int, ValueType]:
    """Return the type of each value of which inference knows anything."""
    dtypes: dict[int, str] = dict(session.lenient.rows("value_dtype"))
    shapes: dict[int, str] = dict(session.lenient.rows("value_shape"))
    parse = cache(ValueType.parse)
    return {value: parse(dtypes.get(value, ""), shapes.get(value)) for value in dtypes | shapes}


class Interface:
    """The inputs and outputs of one model, with their types.

    Sizes that the user gave play no part in declared types. A fact folder holds only inferred ones, so a
    model that is compared with one must use those too.
    """

    def __init__(self, session: Session, *, as_declared: bool) -> None:
        model = session.model
        self._functions = inference_of(session).shape_functions if as_declared else ShapeFunctions(model)
        self._session, self._as_declared = session, as_declared
        stored = {value for (value,) in model.rows("initializer")}
        frozen = {value for (value,) in model.rows("frozen_input")}
        listed = [value for (value,) in model.rows("model_input") if value not in frozen]
        self.inputs: list[int] = [value for value in listed if value not in stored]
        self.optional_inputs: list[int] = [value for value in listed if value in stored]
        """The weights that a caller may override."""
        self.outputs: list[int] = [value for (value,) in model.rows("model_output")]
        names = model.names(VALUE)
        self.input_names = {names[value] for value in listed}
        self.output_names = {names[value] for value in self.outputs}
        self._numbers: dict[str, int] = {}

    @cached_property
    def _types(self) -> dict[int, ValueType]:
        ends = [*self.inputs, *self.optional_inputs, *self.outputs]
        if not self._as_declared:
            inferred = inferred_types(self._session)
            return {value: inferred[value] for value in ends if value in inferred}
        declared = self._functions.declared()
        types = {}
        for value in ends:
            if info := declared.get(value):
                written: Any = info.shape  # a declared dim may be a string
                dims = written and tuple(dim if isinstance(dim, int | str) else None for dim in written)
                types[value] = ValueType(info.containers, info.dtype, dims)
        return types

    @cached_property
    def dim_names(self) -> set[str]:
        """The names that occur in the declared sizes."""
        dims = (dim for type in self._types.values() for dim in type.shape or () if isinstance(dim, str))
        return {name for dim in dims for name in self._names_in(dim)}

    def describe(self, part: Part, value: int, shared_names: Collection[str]) -> None:
        """Give a part the declared type of a value, with the range of each named dim that has one.

        A dim whose name the other model lacks was renamed, and is compared by where it first occurs.
        """
        type = self._types.get(value)
        if type is None:
            return
        dims = [
            self._numbered(dim, shared_names) if isinstance(dim, str) else dim for dim in type.shape or ()
        ]
        part.set(TYPE, type_text(type._replace(shape=type.shape and dims)))
        part.shown[TYPE] = type_text(type)
        ranges = self._functions.dim_ranges()
        for axis, dim in enumerate(type.shape or ()):
            if isinstance(dim, str) and dim in ranges:
                low, high = ranges[dim]
                part.set(f"range of axis {axis}", f"{low} to {high}")

    def _names_in(self, dim: str) -> list[str]:
        factors = (
            factor.strip() for name in self._functions.names_in(dim) for factor in re.split("[+*]", name)
        )
        return [factor for factor in factors if factor and not factor.removeprefix("-").isdecimal()]

    def _numbered(self, dim: str, shared_names: Collection[str]) -> str:
        renamed = [name for name in self._names_in(dim) if name not in shared_names]
        if not renamed:
            return dim
        for name in renamed:
            self._numbers.setdefault(name, len(self._numbers))
        choices = "|".join(map(re.escape, sorted(renamed, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{choices})(?!\w)", lambda found: f"#{self._numbers[found[0]]}", dim)
