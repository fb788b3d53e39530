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


class ContradictionError(ValueError):
    """A function inferred another shape than the one that the model requires of it."""


class Declarations:
    """`infos` is the list, by value, that inference is filling in."""

    def __init__(self, presets: Presets, infos: Sequence[TensorInfo | None]) -> None:
        self.library, self.model, self.infos = presets.library, presets.model, infos
        self.declared, self.dims = presets.declared, presets.dims
        self.required = self.library.required_shapes()
        self.overruled: dict[int, TensorInfo] = {}
        """What was inferred for the values whose declarations stand against it."""

    def applied(self, value: int, inferred: TensorInfo, stale_sizes: Iterable[int] = ()) -> TensorInfo:
        """What is known of `value` from both. Declared sizes among `stale_sizes` are ignored."""
        declared = self.declared.get(value)
        if declared is None:
            return inferred
        if declared.shape and (stale := set(stale_sizes)):
            dims = tuple(Unknown() if dim in stale else dim for dim in declared.shape)
            declared = replace(declared, shape=dims)
        if not _fits(inferred.shape, self.required.get(value)):
            raise ContradictionError(self._contrast(value, inferred))
        if not _is_possible(declared, inferred):
            if not self.library.declarations_stand:
                return inferred
            self.overruled[value] = inferred
            inferred = TensorInfo("" if declared.dtype else inferred.dtype, _agreeing(inferred, declared))
        shape = self._shape(declared, inferred)
        if shape == inferred.shape and inferred.dtype:
            return inferred
        typed = inferred if inferred.dtype else declared
        return replace(inferred, dtype=typed.dtype, shape=shape, containers=typed.containers)

    def _shape(self, declared: TensorInfo, inferred: TensorInfo) -> tuple[Dim, ...] | None:
        if declared.shape is None or inferred.size is not None:
            return inferred.shape
        if inferred.shape is None:
            if self._may_fill(inferred.blame, declared):
                return tuple(map(self._dim, declared.shape))
            # Editing the sizes of the inputs leaves the ranks as they were.
            if any(map(self._is_blind_spot, inferred.blame)):
                return tuple(Unknown() for _ in declared.shape)
            return None
        return tuple(
            self._finer(dim, stated)
            if not isinstance(dim, int) and self._may_fill_dim(dim, inferred, declared)
            else dim
            for dim, stated in zip(inferred.shape, declared.shape, strict=True)
        )

    def _may_fill_dim(self, dim: Dim, inferred: TensorInfo, declared: TensorInfo) -> bool:
        if isinstance(dim, Unknown) and dim.on_data:
            return self.library.declarations_narrow
        return self._may_fill(causes_of([dim]) or inferred.blame, declared)

    def _may_fill(self, causes: Causes, declared: TensorInfo) -> bool:
        """Whether what is unknown for `causes` is beyond inference.

        If it also follows from a dim of the inputs, the declaration must name that dim: one that does
        not may be older than the dim.
        """
        if self.library.declarations_narrow or not causes:
            return True
        others = [cause for cause in causes if not self._is_blind_spot(cause)]
        if len(others) == len(causes):
            return False
        return causes_of(map(self._dim, declared.shape or ())).issuperset(others)

    def _is_blind_spot(self, cause: Cause) -> bool:
        """Whether inference lacks the means here. The other causes are sizes that differ between runs."""
        if cause.kind == "rank":
            info = self.infos[cause.subject]
            return cause.subject not in self._given and not (info and info.containers)
        if cause.kind == "content":  # such as a constant whose file is absent
            return cause.subject in self._constants
        return cause.kind in ("function", "partial", "failure", "idle")

    @cached_property
    def _given(self) -> set[int]:
        rows = self.model.rows
        return {value for (value,) in rows("model_input")} - {value for (value,) in rows("frozen_input")}

    @cached_property
    def _constants(self) -> set[int]:
        return {value for (value,) in self.model.rows("initializer")} - self._given

    def _dim(self, declared: Any) -> Dim:
        if not isinstance(declared, str):
            return declared if isinstance(declared, int) else Unknown()
        return self.dims[declared] if declared in self.dims else self.library.size_of(declared, self.dims)

    def _finer(self, inferred: Dim, declared: Any) -> Dim:
        """Exporters reuse names carelessly, so a name counts only where not even a bound is known."""
        if isinstance(declared, int):
            return declared
        if isinstance(inferred, Unknown):
            is_blank = not (inferred.causes or inferred.on_data)
        else:
            is_blank = not self.library.declarations_narrow
        named = self._dim(declared)
        if is_blank and most(inferred) == inf and not isinstance(named, Unknown):
            return named
        return inferred

    def stale_sizes(self, values: Iterable[int]) -> Iterator[int]:
        """The sizes that are declared for `values`, and that inference does not confirm."""
        for value in values:
            declared, inferred = self.declared.get(value), self.infos[value]
            if declared and inferred and not self.library.declarations_narrow:
                yield from _unconfirmed_sizes(declared, inferred)

    def findings(self) -> Iterator[tuple[int, str]]:
        """Each value whose declaration says something else, or more, than inference does."""
        for value, declared in sorted(self.declared.items()):
            if value in self.overruled:
                yield value, f"{self._contrast(value, self.overruled[value])}; the declaration stands"
            elif (inferred := self.infos[value]) and (
                not _is_possible(declared, inferred) or _unconfirmed_sizes(declared, inferred)
            ):
                yield value, self._contrast(value, inferred)

    def _contrast(self, value: int, inferred: TensorInfo) -> str:
        name = self.model.names("Value")[value]
        return f"{name!r} is declared as {self.declared[value]!r} but inferred as {inferred!r}"


def _unconfirmed_sizes(declared: TensorInfo, inferred: TensorInfo) -> list[int]:
    """It is no fault to declare the most that a size can be, or what one of two runtimes gives."""
    if inferred.containers:
        return []
    return [
        stated
        for stated, dim in zip(declared.shape or (), inferred.shape or (), strict=False)
        if isinstance(stated, int)
        and stated != most(dim)
        and not (isinstance(dim, Polynomial) and all(each.kind == "disputed" for each in causes_of([dim])))
    ]


def _is_possible(declared: TensorInfo, inferred: TensorInfo) -> bool:
    """Whether a value can have both types."""
    is_typed = bool(inferred.dtype and declared.dtype)
    return (not is_typed or _plain(inferred) == _plain(declared)) and _fits(inferred.shape, declared.shape)


def _plain(info: TensorInfo) -> tuple[str, ...]:
    """A value may stand where an optional one is declared."""
    return *(each for each in info.containers if each != "optional"), info.dtype


def _fits(shape: Sequence[Dim] | None, declared: Sequence[Any] | None) -> bool:
    if shape is None or declared is None:
        return True
    return len(shape) == len(declared) and all(map(_can_be, shape, declared))


def _can_be(dim: Dim, declared: Any) -> bool:
    if not isinstance(declared, int):
        return True
    low, high = interval(dim)
    return low <= declared <= high


def _agreeing(inferred: TensorInfo, declared: TensorInfo) -> tuple[Dim, ...] | None:
    """The inferred shape, unless the declared one is another."""
    return inferred.shape if _fits(inferred.shape, declared.shape) else None
