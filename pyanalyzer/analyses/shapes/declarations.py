"""Combine the types that a model declares with those that were inferred.

Inference wins. People make a batch dynamic by editing the inputs, and the other declarations stay as they
were, so a declaration only fills in what inference cannot know at all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Dim, Polynomial, Unknown, causes_of, interval, most
from pyanalyzer.analyses.shapes.presets import Presets
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.rulebook import VALUE


class ContradictionError(ValueError):
    """A function inferred another shape than the one that the model requires of it."""


class Declarations:
    """Applies the declared types, and reports those that inference does not confirm.

    `infos` is the list, by value, that inference is filling in.
    """

    def __init__(self, presets: Presets, infos: Sequence[TensorInfo | None]) -> None:
        self._shape_functions, self._model, self._infos = presets.shape_functions, presets.model, infos
        self._declared, self._dims, self._given_inputs = presets.declared, presets.dims, presets.given_inputs
        self._sizes_are_current = presets.trust.sizes_are_current
        self._required = self._shape_functions.required_shapes()
        self._overruled: dict[int, TensorInfo] = {}
        """What was inferred for the values whose declarations stand against it."""

    def apply(self, value: int, inferred: TensorInfo, stale_sizes: Iterable[int] = ()) -> TensorInfo:
        """Return what inference and the declaration say of `value`. Declared `stale_sizes` are ignored."""
        declared = self._declared.get(value)
        if declared is None:
            return inferred
        if declared.shape and (stale := set(stale_sizes)):
            dims = tuple(Unknown() if dim in stale else dim for dim in declared.shape)
            declared = replace(declared, shape=dims)
        if not _shapes_can_agree(inferred.shape, self._required.get(value)):
            raise ContradictionError(self._describe_difference(value, inferred))
        if not _types_can_agree(declared, inferred):
            if not self._shape_functions.declarations_stand:
                return inferred
            self._overruled[value] = inferred
            inferred = _without_contradictions(inferred, declared)
        shape = self._combine_shapes(declared, inferred)
        if shape == inferred.shape and inferred.dtype:
            return inferred
        typed = inferred if inferred.dtype else declared
        return replace(inferred, dtype=typed.dtype, shape=shape, containers=typed.containers)

    def _combine_shapes(self, declared: TensorInfo, inferred: TensorInfo) -> tuple[Dim, ...] | None:
        if declared.shape is None or inferred.size is not None:
            return inferred.shape
        if inferred.shape is None:
            if self._may_fill(inferred.type_causes, declared):
                return tuple(map(self._read_dim, declared.shape))
            # Editing the sizes of the inputs leaves the ranks as they were.
            if any(map(self._is_beyond_inference, inferred.type_causes)):
                return tuple(Unknown() for _ in declared.shape)
            return None
        dims = list(inferred.shape)
        for axis, (dim, stated) in enumerate(zip(inferred.shape, declared.shape, strict=True)):
            if not isinstance(dim, int) and self._may_fill_dim(dim, inferred, declared):
                dims[axis] = self._combine_dims(dim, stated)
        return tuple(dims)

    def _may_fill_dim(self, dim: Dim, inferred: TensorInfo, declared: TensorInfo) -> bool:
        if isinstance(dim, Unknown) and dim.on_data:
            return self._sizes_are_current
        return self._may_fill(causes_of([dim]) or inferred.type_causes, declared)

    def _may_fill(self, causes: Causes, declared: TensorInfo) -> bool:
        """Say whether a declaration may fill in what is unknown for `causes`.

        One of the causes must be beyond inference. If another is a dim of the inputs, the declaration
        must name that dim, since one that does not may be older than the dim.
        """
        if self._sizes_are_current or not causes:
            return True
        varying = [cause for cause in causes if not self._is_beyond_inference(cause)]
        if len(varying) == len(causes):
            return False
        return causes_of(map(self._read_dim, declared.shape or ())).issuperset(varying)

    def _is_beyond_inference(self, cause: Cause) -> bool:
        """Say whether inference lacks the means here. The other causes are sizes that differ between runs."""
        if cause.kind == "rank":
            info = self._infos[cause.subject]
            return cause.subject not in self._given_inputs and not (info and info.containers)
        if cause.kind == "content":  # such as a constant whose file is absent
            return cause.subject in self._fixed_initializers
        return cause.kind in ("function", "partial", "failure", "idle")

    @cached_property
    def _fixed_initializers(self) -> set[int]:
        return {value for (value,) in self._model.rows("initializer")} - self._given_inputs

    def _read_dim(self, declared: Any) -> Dim:
        """Turn a declared dim, which may be a name or a formula, into a Dim."""
        if isinstance(declared, int):
            return declared
        if not isinstance(declared, str):
            return Unknown()
        if declared in self._dims:
            return self._dims[declared]
        return self._shape_functions.size_of(declared, self._dims)

    def _combine_dims(self, inferred: Dim, declared: Any) -> Dim:
        """Choose between an inferred dim that is open and a declared one.

        Exporters reuse names carelessly, so a name counts only where not even a bound is known.
        """
        if isinstance(declared, int):
            return declared
        if isinstance(inferred, Unknown):
            says_nothing = not (inferred.causes or inferred.on_data)
        else:
            says_nothing = not self._sizes_are_current
        named = self._read_dim(declared)
        if says_nothing and most(inferred) == inf and not isinstance(named, Unknown):
            return named
        return inferred

    def stale_sizes(self, values: Iterable[int]) -> Iterator[int]:
        """List the sizes that are declared for `values`, and that inference does not confirm."""
        if self._sizes_are_current:
            return
        for value in values:
            declared, inferred = self._declared.get(value), self._infos[value]
            if declared and inferred:
                yield from _unconfirmed_sizes(declared, inferred)

    def findings(self) -> Iterator[tuple[int, str]]:
        """List each value whose declaration says something else, or more, than inference, with a message."""
        for value, declared in sorted(self._declared.items()):
            inferred = self._infos[value]
            if value in self._overruled:
                difference = self._describe_difference(value, self._overruled[value])
                yield value, f"{difference}; the declaration stands"
            elif inferred and (
                not _types_can_agree(declared, inferred) or _unconfirmed_sizes(declared, inferred)
            ):
                yield value, self._describe_difference(value, inferred)

    def _describe_difference(self, value: int, inferred: TensorInfo) -> str:
        name = self._model.names(VALUE)[value]
        return f"{name!r} is declared as {self._declared[value]!r} but inferred as {inferred!r}"


def _unconfirmed_sizes(declared: TensorInfo, inferred: TensorInfo) -> list[int]:
    """List the declared sizes that inference does not confirm.

    It is no fault to declare the most that a size can be, or what one side of a dispute gives.
    """
    if inferred.containers:
        return []
    return [
        stated
        for stated, dim in zip(declared.shape or (), inferred.shape or (), strict=False)
        if isinstance(stated, int) and stated != most(dim) and not _is_only_disputed(dim)
    ]


def _is_only_disputed(dim: Dim) -> bool:
    return isinstance(dim, Polynomial) and all(cause.kind == "disputed" for cause in causes_of([dim]))


def _types_can_agree(declared: TensorInfo, inferred: TensorInfo) -> bool:
    """Say whether a value can have both types."""
    if inferred.dtype and declared.dtype and _without_optional(inferred) != _without_optional(declared):
        return False
    return _shapes_can_agree(inferred.shape, declared.shape)


def _without_optional(info: TensorInfo) -> tuple[str, ...]:
    """Return the containers and the dtype. A plain value may stand where an optional one is declared."""
    return *(container for container in info.containers if container != "optional"), info.dtype


def _shapes_can_agree(inferred: Sequence[Dim] | None, declared: Sequence[Any] | None) -> bool:
    if inferred is None or declared is None:
        return True
    return len(inferred) == len(declared) and all(map(_dims_can_agree, inferred, declared))


def _dims_can_agree(inferred: Dim, declared: Any) -> bool:
    if not isinstance(declared, int):
        return True
    low, high = interval(inferred)
    return low <= declared <= high


def _without_contradictions(inferred: TensorInfo, declared: TensorInfo) -> TensorInfo:
    """Drop the inferred dtype if one is declared, and the inferred shape if the declared one is another."""
    dtype = "" if declared.dtype else inferred.dtype
    return TensorInfo(dtype, inferred.shape if _shapes_can_agree(inferred.shape, declared.shape) else None)
