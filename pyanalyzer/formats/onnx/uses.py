"""The names by which the nodes of an edited model read their inputs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from pyanalyzer.core.edits import NewValue, ReplaceUses, ValueRef, final_substitute
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import Body, text
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.util.names import fresh_name


class WrittenValue(NamedTuple):
    """A value as the file has it. In a function, it stands for one id per call."""

    body: Body
    name: str


class ValueUses:
    """Names the values that edits refer to, and works out what `ReplaceUses` changes.

    `removed_from` gives the names of the values of a body that lose their producer.
    """

    def __init__(
        self, export: OnnxFacts, edits: Sequence[ReplaceUses], removed_from: Callable[[Body], Container[str]]
    ) -> None:
        self._export, self._removed_from = export, removed_from
        self._new_names: dict[NewValue, str] = {}
        self._substitutes: dict[WrittenValue | NewValue, WrittenValue | NewValue] = {}
        self.replaced = [self._written(edit.old) for edit in edits]
        for old, edit in zip(self.replaced, edits, strict=True):
            self._substitutes[old] = edit.new if isinstance(edit.new, NewValue) else self._written(edit.new)

    def output_name(self, value: ValueRef | None) -> str:
        """Return the name under which a new node produces a value."""
        if value is None:
            return ""
        if isinstance(value, NewValue):
            return self._new_name(value)
        return self._export.name_of(value)

    def input_name(self, scope: Scope, value: ValueRef | None) -> str:
        """Return the name by which a node in `scope` reads a value that an edit gives it."""
        if value is None:
            return ""
        if isinstance(value, NewValue):
            return self._new_name(value)
        written = self._written(value)
        if written.name in self._removed_from(written.body):
            return self._name_in(scope, final_substitute(written, self._substitutes))
        return self._name_in(scope, written)

    def readers(self) -> Iterator[tuple[Scope, int]]:
        """Yield the scope and position of each node that reads the name of a replaced value."""
        names = {value.name for value in self.replaced}
        if not names:
            return
        for scope in {scope.body: scope for scope in self._export.scopes}.values():
            for index, inputs in enumerate(scope.body.inputs):
                if not names.isdisjoint(inputs):
                    yield scope, index

    def substituted(self, scope: Scope, name: str) -> str:
        """Return the name that an existing node of `scope` reads in place of `name`."""
        if not name:
            return name
        written = self._written(scope[name])
        if written not in self._substitutes:
            return name
        return self._name_in(scope, final_substitute(written, self._substitutes))

    def _written(self, value: int) -> WrittenValue:
        scope = self._export.scope_of_value(value)
        return WrittenValue(scope.body, scope.defined[value - scope.first_value])

    def _name_in(self, scope: Scope, value: WrittenValue | NewValue) -> str:
        """Return the value's name, after checking that it means this value in `scope`."""
        if isinstance(value, NewValue):
            return self._new_name(value)
        definer: Scope | None = scope
        while definer is not None and value.name not in definer:
            definer = definer.visible
        if definer is None or definer.body is not value.body:
            place = text(scope.body.proto.name) or scope.role
            raise RewriteError(
                f"a node of {place} cannot read {text(value.name)}, "
                "since that name means another value there, or none"
            )
        return value.name

    def _new_name(self, value: NewValue) -> str:
        if value not in self._new_names:
            wanted = value.label
            if value.named_after is not None:
                wanted = f"{self._export.name_of(value.named_after)}/{wanted}"
            self._new_names[value] = fresh_name(wanted, self._taken_names)
        return self._new_names[value]

    @cached_property
    def _taken_names(self) -> set[str]:
        return {name for scope in self._export.scopes for name in scope}
